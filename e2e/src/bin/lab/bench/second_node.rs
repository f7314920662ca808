use drydock_e2e::prelude::*;

use super::drainers::Drainer::BudgetsOnly;
use super::stage::Stage;

async fn alone(lab: &Lab, node: &String) {
    lab.deployment("web").on(&[node; 30]).create().await;
}

async fn beside_a_blocked_drain(lab: &Lab, node: &String) {
    let [first] = lab.nodes().await;
    lab.deployment("stuck").on(&[&first; 10]).create().await;
    lab.budget("stuck", json!({"maxUnavailable": 0})).await;
    lab.claim_budgets_only(&first, json!({})).await.blocked_by("DisruptionBudget").await;
    alone(lab, node).await;
}

pub async fn run(runs: usize) {
    println!("A node with 30 pods, alone and while a closed PDB blocks another node's drain.");
    let contenders = [BudgetsOnly.on(alone).called("alone"), BudgetsOnly.on(beside_a_blocked_drain).called("second")];
    let [alone, second] = Stage::new().await.compare(runs, contenders).await;
    println!("- second over alone: {:.2} (goal: 1, within the ranges above)", second.times(&alone));
}
