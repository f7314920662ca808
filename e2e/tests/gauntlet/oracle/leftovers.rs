//! After a roll nothing of drydock's is left, and every workload is as its owner wants it.

use drydock_e2e::{claim::HANDOVER, prelude::*};
use tokio::time::sleep;

use super::{Fault, replicas};
use crate::owners::set_state;
use crate::record::{Recorder, Snapshot};
use crate::scene::{Owner, Probe, Scene, Shape};
use crate::turmoil::REVISION;

/// Far less than the five minutes for which a confused ReplicaSet does nothing.
const SETTLING: Duration = secs(60);

/// First it takes away what would keep a workload short with or without drydock: lack of room, and broken pods.
pub async fn check(lab: &Lab, scene: &Scene, recorder: &Recorder, first: &Snapshot) -> Vec<Fault> {
    recorder.note("the roll is over: nodes get room, and broken pods are mended");
    for node in &scene.nodes {
        lab.patch_status(NODE, &node.name, json!({"allocatable": {"cpu": "64"}})).await;
    }
    let is_broken = |shape: &&Shape| matches!(shape.probe, Probe::OneCrashLoops | Probe::Replacements(_));
    let deadline = Instant::now() + SETTLING;
    loop {
        let cluster = recorder.present();
        for shape in scene.workloads.iter().filter(is_broken) {
            for pod in cluster.active_pods(&shape.name).into_iter().filter(|pod| Script::of(pod).state != State::Ready)
            {
                set_state(lab, pod, State::Ready).await;
            }
        }
        let mut faults = marks(first, &cluster);
        faults.extend(scene.workloads.iter().filter_map(|shape| unsettled(shape, &cluster)));
        if faults.is_empty() || Instant::now() > deadline {
            return faults;
        }
        sleep(millis(200)).await;
    }
}

/// Claims, and marks on nodes and pods, that were not there at first.
pub fn marks(first: &Snapshot, cluster: &Snapshot) -> Vec<Fault> {
    let mut left: Vec<_> = cluster.all(CLAIM).map(|claim| format!("the claim {} is left", claim.name())).collect();
    for node in cluster.all(NODE) {
        let (was, is) = (node_marks(first.named(NODE, node.name()).expect("no node joins")), node_marks(node));
        if was != is {
            left.push(format!("{} was {was} and is left as {is}", node.name()));
        }
    }
    let mut faults: Vec<_> = left.into_iter().map(Fault::new).collect();
    for pod in cluster.all(POD) {
        let annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
        let is_ours = |key: &str| key == HANDOVER || key.starts_with("descheduler.");
        let ours: Vec<_> = annotations.filter(|(key, _)| is_ours(key)).collect();
        if !ours.is_empty() {
            faults.push(Fault::new(format!("{} is left with {ours:?}", pod.name())).about(pod.name()));
        }
    }
    faults
}

fn node_marks(node: &Object) -> Value {
    let conditions: Vec<_> = node.items("/status/conditions").iter().map(|condition| &condition["type"]).collect();
    let annotations = node["metadata"]["annotations"].as_object().into_iter().flatten();
    // The controller-manager adds and removes its own annotation and taints in its own time.
    let taints = node.items("/spec/taints").iter().filter_map(|taint| taint["key"].as_str());
    let taints: Vec<_> = taints.filter(|key| !key.starts_with("node.kubernetes.io/")).collect();
    let annotations: Vec<_> = annotations.filter(|(key, _)| *key != "node.alpha.kubernetes.io/ttl").collect();
    json!([node.is_cordoned(), taints, node["metadata"]["labels"], annotations, conditions])
}

fn unsettled(shape: &Shape, cluster: &Snapshot) -> Option<Fault> {
    let controller = cluster.named(shape.controller()?, &shape.name).expect("nothing deletes a workload");
    let (pods, replicas) = (cluster.active_pods(&shape.name), replicas(cluster, shape));
    let revision = controller["spec"]["template"]["metadata"]["annotations"][REVISION].as_str();
    let owner = if matches!(shape.owner, Owner::Deployment(_)) { REPLICA_SET } else { shape.controller()? };
    let is_as_wanted =
        |pod: &&Object| pod.annotation(REVISION) == revision && pod.text("/metadata/ownerReferences/0/kind") == owner.1;
    let ready = pods.iter().filter(|pod| pod.is("Ready")).count();
    let wanted_ready = if shape.probe == Probe::LeaderOnly { 1 } else { replicas };
    if pods.len() == replicas && ready == wanted_ready && pods.iter().all(is_as_wanted) {
        return None;
    }
    let pods: Vec<_> = pods.into_iter().map(crate::report::describe_pod).collect();
    let text = format!("{} wants {replicas} pods of revision {revision:?}, and ends with {pods:#?}", shape.name);
    Some(Fault::new(text).about(&shape.name))
}
