use drydock_e2e::prelude::*;
use futures::{StreamExt, stream};

use super::super::report::{at_most, seconds, table};
use super::super::stage::{Stage, settle};
use super::{cpu_time, scaled};

struct Work {
    claims: usize,
    time: Duration,
    cpu: Duration,
    requests: usize,
}

/// Claims every node at once, and gives each back when it is Ready, until none is left.
async fn roll(stage: &Stage, nodes: &[String]) -> Work {
    let (lab, operator) = (&stage.0, stage.0.operator().process().expect("it runs"));
    lab.policy(json!({"maxUnavailable": nodes.len().div_ceil(4)})).await;
    settle().await;
    let (audit, cpu, start) = (lab.audit(), cpu_time(&operator), Instant::now());
    stream::iter(nodes).for_each_concurrent(32, async |node| drop(lab.claim(node, json!({})).await)).await;
    loop {
        let is_due = |claim: &Object| claim.is("Ready") && !claim.is_terminating();
        let any_due = |claims: &[Object]| claims.is_empty() || claims.iter().any(is_due);
        let claims = lab.until_all(CLAIM, Select::All, "a claim is Ready, or all are gone", any_due).await;
        if claims.is_empty() {
            break;
        }
        let due = claims.iter().filter(|claim| is_due(claim));
        stream::iter(due).for_each_concurrent(32, |claim| lab.delete(CLAIM, claim.name())).await;
    }
    let (time, cpu) = (start.elapsed(), cpu_time(&operator) - cpu);
    let requests = audit.by(user::OPERATOR).iter().filter(|request| request.verb != "watch").count();
    Work { claims: nodes.len(), time, cpu, requests }
}

pub async fn many(_runs: usize) {
    let count = scaled(500);
    println!("Claims on empty nodes, all made at once. A quarter may be out, and each is released when it is Ready.");
    let (stage, mut nodes) = (Stage::new().await, Vec::new());
    while nodes.len() < count {
        nodes.extend(stage.0.many_nodes(50.min(count - nodes.len())).await);
    }
    let (few, all) = (roll(&stage, &nodes[..count.div_ceil(5)]).await, roll(&stage, &nodes).await);

    let row = |work: &Work| [work.claims.to_string(), seconds(work.time), seconds(work.cpu), work.requests.to_string()];
    table(["Claims", "Time", "Operator's CPU", "Requests"], [&few, &all].map(row));
    let growth = |of: fn(&Work) -> f64| (of(&all) / all.claims as f64) / (of(&few) / few.claims as f64);
    println!("Linear work makes these 1, and quadratic work 5.");
    at_most("growth of requests per claim", growth(|work| work.requests as f64), 1.5);
    at_most("growth of CPU per claim", growth(|work| work.cpu.as_secs_f64()), 1.5);
}

pub async fn blocked(_runs: usize) {
    let pods = scaled(500);
    println!("One node with {pods} pods behind closed PDBs.");
    let Stage(lab) = &Stage::new().await;
    let [node, _spare] = lab.nodes().await;
    for (number, replicas) in vec![&node; pods].chunks(10).enumerate() {
        lab.deployment(&format!("app{number}")).on(replicas).create().await;
        lab.budget(&format!("app{number}"), json!({"maxUnavailable": 0})).await;
    }
    let (audit, claim) = (lab.audit(), lab.claim_budgets_only(&node, json!({})).await);
    claim.until("every pod is reported", |claim| claim["status"]["blockerCount"] == pods).await;
    settle().await;

    let (status, requests) = (claim.get().await, audit.by(user::OPERATOR));
    let writes = |resource| requests.iter().filter(|it| it.is_write() && it.resource == resource).count();
    let row = [status.blockers().len(), writes("nodemaintenances/status"), writes("events")];
    table(["Blockers listed", "Status writes", "Events"], [row.map(|count| count.to_string())]);
    at_most("KiB of status", status["status"].to_string().len() as f64 / 1024.0, 16.0);
}
