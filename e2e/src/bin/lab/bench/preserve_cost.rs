use drydock_e2e::prelude::*;

use super::drainers::Drainer::{BudgetsOnly, Preserve};
use super::stage::Stage;

async fn well_spread(lab: &Lab, node: &String) {
    let [second, third] = lab.nodes().await;
    for number in 0..10 {
        lab.deployment(&format!("app{number}")).on(&[node, &second, &third].repeat(5)).create().await;
    }
}

pub async fn run(runs: usize) {
    println!("50 pods of 10 Deployments that have twice as many on other nodes, so none needs protecting.");
    let contenders = [Preserve, BudgetsOnly].map(|drainer| drainer.on(well_spread));
    let [preserve, plain] = Stage::new().await.compare(runs, contenders).await;
    println!("- Preserve over BudgetsOnly: {:.2} (goal: 1, within the ranges above)", preserve.times(&plain));
}
