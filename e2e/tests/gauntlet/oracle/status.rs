//! What a claim says is true, no wait is silent, and no Job fails.

use std::collections::HashMap;

use drydock_e2e::prelude::*;
use jiff::Timestamp;

use super::Fault;
use super::consent::Consent;
use crate::person::Call;
use crate::record::{History, Snapshot};
use crate::scene::{Owner, Probe, Scene};

/// The promised 10 s, and slack. It begins again when the operator has been killed.
const SILENCE: Duration = secs(13);

pub(super) fn check(scene: &Scene, history: &History) -> Vec<Fault> {
    let (mut faults, mut silent_since) = (Vec::new(), HashMap::<String, Timestamp>::new());
    history.replay(|_, write, before| {
        let (new, old) = (&write.object, before.previous(write));
        let becomes = |condition| new.is(condition) && !old.is_some_and(|old| old.is(condition));
        if write.kind == JOB.1 && becomes("Failed") {
            let text = format!("the Job {} failed: {}", new.name(), new.message("Failed"));
            faults.push(Fault::new(text).about(new.name()).at(write.seen));
        }
        if write.kind != CLAIM.1 {
            return;
        }
        if becomes("Ready")
            && let Some(pod) = left_behind(scene, before, new.node())
        {
            let text = format!("{} is Ready with {} still on it", new.node(), pod.name());
            faults.push(Fault::new(text).about(pod.name()).at(write.seen));
        }
        let has_moved = old.is_some_and(|old| old["status"]["pods"] != new["status"]["pods"]);
        if (has_moved || write.gone || !is_silent(new))
            && let Some(since) = silent_since.remove(new.node())
            && awake_since(history, since, write.seen) + SILENCE < write.seen
        {
            let text = format!("{} waited {:#} and named nothing", new.node(), write.seen.duration_since(since));
            faults.push(Fault::new(text).at(write.seen));
        }
        if !write.gone && is_silent(new) {
            silent_since.entry(new.node().into()).or_insert(write.seen);
        }
    });
    faults
}

/// An operator may write a moment before it is seen to be ready.
fn awake_since(history: &History, since: Timestamp, now: Timestamp) -> Timestamp {
    history.restarts.iter().copied().filter(|at| *at < now + secs(1)).fold(since, Ord::max)
}

/// Nobody is called for a healthy workload that has room, unless its budget or its data is the reason.
pub fn check_calls(scene: &Scene, calls: &[Call]) -> Vec<Fault> {
    let is_false_alarm = |call: &&Call| {
        let shape = scene.shape(&call.workload).expect("a workload of the scene");
        let is_healthy = shape.probe == Probe::Passes && !shape.frozen;
        // Nothing tells drydock that a custom controller was scaled down.
        let size_is_known = scene.calm || shape.owner != Owner::ReplicationController;
        let is_about_replacements = call.reason.starts_with("Replacement") || call.reason.starts_with("Waiting");
        // The budget may leave no room for the pods that the constraint shuts out.
        let is_boxed_in = shape.budget.is_some() && shape.has_hard_constraint();
        is_about_replacements && !is_boxed_in && is_healthy && size_is_known && !scene.tight
    };
    let fault = |call: &Call| {
        let text = format!("{} asked for a person without need: {}", call.node, call.message);
        Fault::new(text).about(&call.workload).at(call.at)
    };
    calls.iter().filter(is_false_alarm).map(fault).collect()
}

fn is_silent(claim: &Object) -> bool {
    match claim.phase() {
        "" => true,
        "Queued" => claim.message("Admitted").is_empty(),
        "Cordoned" | "Draining" => claim.blockers().is_empty() && !claim.is("Stalled"),
        _ => false,
    }
}

/// A running pod that has to leave. One that is still Pending may have been bound just after the cordon.
fn left_behind<'a>(scene: &Scene, cluster: &'a Snapshot, node: &str) -> Option<&'a Object> {
    cluster.all(POD).find(|pod| {
        let stays = scene.shape_of(pod).owner == Owner::DaemonSet || Consent::of(cluster, pod).has_rule("Skip");
        pod.node() == node && pod.phase() == "Running" && !stays
    })
}
