//! What applications and their operators do by themselves, on calm seeds too.

use std::collections::HashMap;

use drydock_e2e::{kubelet::SCRIPT, prelude::*};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::record::{Recorder, Snapshot};
use crate::scene::{Budget, Owner, Probe, Scene, Shape};

/// How long an operator takes to open its PodDisruptionBudget after a cordon.
const SWITCHOVER: Duration = secs(2);

/// It never returns.
pub async fn run(lab: &Lab, scene: &Scene, recorder: &Recorder) {
    let mut since: HashMap<String, Instant> = HashMap::new();
    loop {
        sleep(millis(150)).await;
        let cluster = recorder.present();
        for shape in &scene.workloads {
            if let Owner::Job { runs_for, .. } | Owner::Workflow { runs_for } = shape.owner {
                for pod in cluster.active_pods(&shape.name).into_iter().filter(|pod| pod.phase() == "Running") {
                    if since.entry(pod.uid().into()).or_insert_with(Instant::now).elapsed() >= runs_for {
                        set_state(lab, pod, State::Succeeded).await;
                    }
                }
            }
            if shape.probe == Probe::LeaderOnly {
                elect(lab, shape, &cluster).await;
            }
            if shape.budget == Some(Budget::Operated) {
                operate_budget(lab, shape, &cluster, &mut since).await;
            }
        }
        refund_budgets(lab, &cluster).await;
    }
}

/// The pod may be gone by now.
pub async fn set_state(lab: &Lab, pod: &Object, state: State) {
    let script = Script { state, start_ms: 0, ..Script::of(pod) }.annotation();
    let _ = lab.try_patch(POD, pod.name(), json!({"metadata": {"annotations": {SCRIPT: script}}})).await;
}

async fn elect(lab: &Lab, shape: &Shape, cluster: &Snapshot) {
    let pods = cluster.active_pods(&shape.name);
    if pods.iter().any(|pod| Script::of(pod).state == State::Ready) {
        return;
    }
    // The lab's copy may not show the last election yet.
    if lab.pods(&shape.name).await.iter().any(|pod| Script::of(pod).state == State::Ready && !pod.is_terminating()) {
        return;
    }
    if let Some(pod) = pods.iter().find(|pod| pod.phase() == "Running") {
        let spec =
            json!({"holderIdentity": format!("{}_1", pod.name()), "renewTime": format!("{:.6}", Timestamp::now())});
        lab.patch(LEASE, &shape.name, json!({"spec": spec})).await;
        set_state(lab, pod, State::Ready).await;
    }
}

async fn operate_budget(lab: &Lab, shape: &Shape, cluster: &Snapshot, since: &mut HashMap<String, Instant>) {
    let name = format!("{}-0", shape.name);
    let is_asked = cluster.active_pods(&shape.name).iter().any(|pod| cluster.is_cordoned(pod.node()));
    if !is_asked {
        since.remove(&name);
    }
    let open = is_asked && since.entry(name.clone()).or_insert_with(Instant::now).elapsed() >= SWITCHOVER;
    let wanted = u8::from(open);
    if cluster.named(BUDGET, &name).is_some_and(|budget| budget["spec"]["maxUnavailable"] != wanted) {
        lab.patch(BUDGET, &name, json!({"spec": {"maxUnavailable": wanted}})).await;
    }
}

/// An eviction that is cut off or fails its precondition can spend from a budget and leave the pod. Kubernetes gives
/// that back after two minutes; this does so after four seconds.
async fn refund_budgets(lab: &Lab, cluster: &Snapshot) {
    for budget in cluster.all(BUDGET) {
        for (pod, since) in budget["status"]["disruptedPods"].as_object().into_iter().flatten() {
            let since: Timestamp = since.as_str().unwrap().parse().unwrap();
            if Timestamp::now().duration_since(since).as_secs() >= 4 {
                lab.patch_status(BUDGET, budget.name(), json!({"disruptedPods": {pod: null}})).await;
            }
        }
    }
}
