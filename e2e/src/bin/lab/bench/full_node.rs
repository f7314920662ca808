use drydock_e2e::prelude::*;

use super::drainers::Drainer::{BudgetsOnly, Floor, Kubectl, Preserve};
use super::report::{at_least, at_most};
use super::stage::Stage;

pub async fn load(lab: &Lab, node: &String) {
    for number in 0..10 {
        lab.deployment(&format!("app{number}")).on(&[node; 11]).create().await;
    }
}

/// Half of each workload is elsewhere, so the node's pods can all go at once under any settings.
async fn half_elsewhere(lab: &Lab, node: &String) {
    let [other] = lab.nodes().await;
    for number in 0..10 {
        lab.deployment(&format!("app{number}")).on(&[node, &other].repeat(11)).create().await;
    }
}

pub async fn run(runs: usize) {
    println!("110 pods of 10 Deployments, no PDB.");
    let contenders = [BudgetsOnly, Floor, Kubectl].map(|drainer| drainer.on(load));
    let stage = Stage::new().await;
    let [drydock, floor, kubectl] = stage.compare(runs, contenders).await;
    at_most("drydock's time over the floor's", drydock.times(&floor), 1.15);
    at_least("kubectl's time over drydock's", kubectl.times(&drydock), 10.0);
    at_most("drydock's requests", drydock.requests as f64, 150.0);

    println!("\nThe same under default settings, with as many pods again on another node, so none needs protecting.");
    let [drydock, floor] = stage.compare(runs, [Preserve, Floor].map(|drainer| drainer.on(half_elsewhere))).await;
    at_most("drydock's time over the floor's", drydock.times(&floor), 1.19);
}
