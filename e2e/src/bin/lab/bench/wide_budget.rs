//! Evictions under one budget all write its status, and the API server retries the losers in steps of 500 ms.

use drydock_e2e::prelude::*;

use super::drainers::Drainer::{BudgetsOnly, Floor, Kubectl, SerialFloor};
use super::stage::Stage;

async fn load(lab: &Lab, node: &String) {
    lab.deployment("web").on(&[node; 40]).create().await;
    lab.budget("web", json!({"maxUnavailable": "100%"})).await;
}

pub async fn run(runs: usize) {
    println!("40 pods behind one PDB that lets all of them go.");
    let contenders = [BudgetsOnly, Floor, SerialFloor, Kubectl].map(|drainer| drainer.on(load));
    let [drydock, parallel, serial, _] = Stage::new().await.compare(runs, contenders).await;
    println!("- all at once over one by one: {:.2}", parallel.times(&serial));
    println!("- drydock over the faster of the two: {:.2}", drydock.times(&parallel).max(drydock.times(&serial)));
}
