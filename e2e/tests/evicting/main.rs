//! Getting single pods off a node: budgets, consent, tasks, rules and webhooks. Floors are in `availability`.

mod budgets;
mod operators;
mod pods;
mod rules;
mod scratch;
mod strays;
mod tasks;
mod timeouts;
mod webhooks;

use drydock_e2e::prelude::*;

/// One pod on `node` under a budget that allows nothing, until [`open_budget`].
async fn guarded_pod(lab: &Lab, app: &str, node: &String) -> Object {
    let pod = lab.deployment(app).on(&[node]).create_one().await;
    lab.budget(app, json!({"minAvailable": 1})).await;
    pod
}

async fn open_budget(lab: &Lab, app: &str) {
    lab.patch(BUDGET, app, json!({"spec": {"minAvailable": 0}})).await;
}
