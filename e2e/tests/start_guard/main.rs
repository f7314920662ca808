//! The start guard, on simulated kubelets.

mod capping;
mod draining;
mod nodes;
mod restraint;

use drydock_e2e::kubelet::Fault;
use drydock_e2e::operator::Launch;
use drydock_e2e::prelude::*;

const START_FAILURE: &str = "drydock.dev/start-failure";
const EXCEEDED: &str = "StartRetriesExceeded";
const CAP: u32 = 10;

/// An operator for which only the count matters, unless `args` say otherwise.
fn impatient(args: &[&str]) -> Launch {
    Launch::args(args).env("DRYDOCK_START_MIN_AGE", "0s")
}

/// Scenarios take turns on one cluster. What earlier ones left counts for nothing without its Events and nodes.
async fn guarded(args: &[&str]) -> Lab {
    let lab = Lab::with_stopped_operator().await;
    let failures = lab.in_namespace("").list(EVENT, Select::Fields("type=Warning".into())).await;
    for event in failures {
        lab.in_namespace(event.namespace()).delete(EVENT, event.name()).await;
    }
    for node in lab.list(NODE, Select::All).await {
        lab.delete(NODE, node.name()).await;
    }
    // So that failures on a scenario's own nodes are never cluster-wide.
    lab.many_nodes(3).await;
    lab.operator().start_with(impatient(args)).await;
    lab
}

async fn pending(lab: &Lab, name: &str, node: &String) -> Object {
    lab.deployment(name).on(&[node]).state(State::Pending).create_one().await
}

async fn until_stopped(lab: &Lab, pod: &Object) -> Object {
    let api = lab.in_namespace(pod.namespace());
    api.until(POD, pod.name(), "the guard has stopped it", |pod| pod.phase() == "Failed").await
}

async fn is_stopped(lab: &Lab, pod: &Object) -> bool {
    let pod = lab.in_namespace(pod.namespace()).get(POD, pod.name()).await;
    pod.annotation(START_FAILURE).is_some() || !pod["spec"]["activeDeadlineSeconds"].is_null()
}

/// The guard's Event about the pod.
async fn verdict(lab: &Lab, pod: &Object) -> String {
    let ours = |event: &Object| event["reason"] == EXCEEDED && event["involvedObject"]["uid"] == pod.uid();
    lab.event(pod.name(), "the guard has spoken", ours).await.text("/message").into()
}

/// Returns once the guard has judged everything that was written so far, by having it judge a later pod.
async fn caught_up(lab: &Lab, node: &String) {
    let canary = format!("canary-{}", fastrand::u32(..));
    let pod = lab.bare_pod(&canary).on(&[node]).state(State::Pending).create_one().await;
    lab.fail(&pod, Fault::Sandbox, CAP).await;
    verdict(lab, &pod).await;
}

async fn until_metric(lab: &Lab, line: &str) {
    let shown = async || lab.operator().http("/metrics").await?.1.lines().any(|found| found == line).then_some(());
    eventually(line, shown).await;
}
