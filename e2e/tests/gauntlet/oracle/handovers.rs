//! A handover stays within `maxSurge`, and never misleads a controller into deleting the last pod.

use drydock_e2e::{claim::HANDOVER, prelude::*};

use super::{Act, Fault, Findings, Past, RACE, replicas, resolve};
use crate::record::{History, Snapshot, Write};
use crate::scene::{Owner, Scene, Shape, app};
use crate::turmoil::REVISION;

pub(super) fn max_surge(shape: &Shape, replicas: usize) -> usize {
    match &shape.owner {
        Owner::Deployment(strategy) => resolve(&strategy["rollingUpdate"]["maxSurge"], replicas),
        _ => 0,
    }
}

pub(super) fn check(act: &Act, findings: &mut Findings) {
    findings.handovers += 1;
    if act.shape.volume.is_some() {
        findings.faults.push(act.fault("handed over, though its volume attaches to one node"));
    }
    let pods = act.before.active_pods(&act.shape.name);
    let released = 1 + pods.iter().filter(|pod| pod.annotation(HANDOVER).is_some()).count();
    let excess = |cluster: &Snapshot| {
        let replicas = replicas(cluster, act.shape);
        let sets = cluster.all(REPLICA_SET).filter(|set| app(set) == act.shape.name);
        let wanted: u64 = sets.filter_map(|set| set["spec"]["replicas"].as_u64()).sum();
        let (total, surge) = (wanted as usize + released, max_surge(act.shape, replicas));
        (total > replicas + surge).then(|| {
            format!("handed over: {released} released and {wanted} in ReplicaSets exceed {replicas} + maxSurge {surge}")
        })
    };
    match excess(act.before) {
        Some(text) if excess(&act.stale).is_some() => findings.faults.push(act.fault(&text)),
        Some(_) => findings.races += 1,
        None => {}
    }
}

/// A ReplicaSet that is scaled down keeps a Ready pod, unless the operator has taken away the one that it chose.
pub(super) fn check_controller_deletion(
    scene: &Scene,
    history: &History,
    write: &Write,
    before: &Snapshot,
    past: &Past,
) -> Option<Fault> {
    let (pod, shape) = (before.previous(write)?, scene.shape_of(&write.object));
    let kind = shape.controller().filter(|_| !shape.is_stateful_set())?;
    let serving = before.active_pods(&shape.name).iter().filter(|pod| pod.is_serving()).count();
    if !pod.is_serving() || !write.object.is_terminating() || serving > 1 {
        return None;
    }
    // A rollout may take every pod down by itself.
    if before.named(kind, &shape.name)?["spec"]["template"]["metadata"]["annotations"][REVISION].is_string() {
        return None;
    }
    let touched = past.touched.get(&shape.name)?;
    let mut raced = false;
    history.replay(|_, other, before| {
        let is_owner = other.kind == kind.1 && other.object.name() == shape.name;
        if is_owner && before.previous(other).is_some_and(|old| old["spec"] != other.object["spec"]) {
            let just_before = other.seen <= write.seen && write.seen <= other.seen + secs(3);
            raced |= just_before && touched.iter().any(|at| at.duration_since(other.seen).unsigned_abs() <= RACE);
        }
    });
    let text = format!("{} was the last Ready pod, and its controller deleted it", pod.name());
    (!raced).then(|| Fault::new(text).about(&shape.name).at(write.seen))
}
