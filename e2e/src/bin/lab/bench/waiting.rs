//! What it costs to have nothing to do. These are counts over a fixed time, so they are taken once.

use drydock_e2e::audit::Request;
use drydock_e2e::prelude::*;

use super::report::{at_most, table};
use super::stage::{Stage, clear, settle};

const PERIOD: Duration = secs(30);

/// A row of the table, and the status writes in it.
async fn observe(stage: &Stage, name: &str, user: &str) -> ([String; 5], usize) {
    settle().await;
    let audit = stage.0.audit();
    tokio::time::sleep(PERIOD).await;
    let requests = audit.by(user);
    let count = |test: fn(&Request) -> bool| requests.iter().filter(|request| test(request)).count();
    let writes = count(|request| request.is_write() && request.resource.ends_with("/status"));
    let [all, watches, evictions] =
        [requests.len(), count(|request| request.verb == "watch"), count(Request::is_eviction)];
    ([name.into(), all.to_string(), watches.to_string(), evictions.to_string(), writes.to_string()], writes)
}

async fn blocked_node(stage: &Stage) -> (Lab, String) {
    let lab = stage.0.neighbour().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 10]).create().await;
    lab.budget("web", json!({"maxUnavailable": 0})).await;
    (lab, node)
}

/// Opens the budget, and returns how long it is until the first pod is evicted.
async fn open(lab: &Lab) -> Duration {
    let (audit, start) = (lab.audit(), jiff::Timestamp::now());
    lab.patch(BUDGET, "web", json!({"spec": {"maxUnavailable": 10}})).await;
    let first = audit.until("a pod is evicted", |request| request.is_eviction() && request.succeeded()).await;
    first.answered.duration_since(start).unsigned_abs()
}

pub async fn run(_runs: usize) {
    println!("Requests in {PERIOD:?}: idle, and with 10 pods behind a closed PDB.");
    let stage = Stage::new().await;
    let (idle, idle_writes) = observe(&stage, "drydock, idle", user::OPERATOR).await;

    let (lab, node) = blocked_node(&stage).await;
    lab.claim_budgets_only(&node, json!({})).await.blocked_by("DisruptionBudget").await;
    let (blocked, blocked_writes) = observe(&stage, "drydock, blocked", user::OPERATOR).await;
    let reaction = open(&lab).await;
    clear(lab).await;

    let (lab, node) = blocked_node(&stage).await;
    let _draining = lab.spawn_kubectl(&["drain", &node]);
    let (kubectl, _) = observe(&stage, "kubectl drain, blocked", user::KUBECTL).await;

    table(["", "Requests", "Watches", "Evictions tried", "Status writes"], [idle, blocked, kubectl]);
    at_most("drydock's status writes", (idle_writes + blocked_writes) as f64, 0.0);
    at_most("seconds from opening the PDB to drydock's first eviction", reaction.as_secs_f64(), 1.0);
}
