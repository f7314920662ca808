use drydock_e2e::prelude::*;

use super::drainers::Drainer::{BudgetsOnly, Floor, Kubectl};
use super::report::{at_least, at_most};
use super::stage::Stage;

async fn load(lab: &Lab, node: &String) {
    lab.deployment("web").on(&[node; 6]).starts_in(secs(1)).create().await;
    lab.budget("web", json!({"maxUnavailable": 1})).await;
}

pub async fn run(runs: usize) {
    println!("6 pods behind `maxUnavailable: 1`; a replacement takes 1 s to become Ready.");
    let contenders = [BudgetsOnly, Floor, Kubectl].map(|drainer| drainer.on(load));
    let [drydock, floor, kubectl] = Stage::new().await.compare(runs, contenders).await;
    at_most("drydock's time over the floor's", drydock.times(&floor), 1.15);
    at_least("kubectl's time over drydock's", kubectl.times(&drydock), 4.0);
    at_most("drydock's requests", drydock.requests as f64, 50.0);
}
