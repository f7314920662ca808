//! Nothing goes down that could stay up, and what cannot is named beforehand.

use drydock_e2e::{audit::Request, prelude::*};

use super::consent::Consent;
use super::floors::Count;
use super::{Act, Findings, Loss};
use crate::record::{Snapshot, is_active};
use crate::scene::{Owner, PATIENCE, app};

pub(super) fn check(act: &Act, request: &Request, findings: &mut Findings) {
    findings.evictions += 1;
    let consent = Consent::of(act.before, act.pod);
    if let Some(text) = broken_rule(act, request, &consent) {
        findings.faults.push(act.fault(&text));
    }
    if act.shape.controller().is_none() || !act.pod.is("Ready") {
        return;
    }
    let count = Count::exact(act);
    if count.left >= count.floor() {
        return;
    }
    let by_rule = consent.waives_floors();
    let exact = if by_rule { Ok(()) } else { judge_loss(act, &count) };
    if let Err(why) = exact {
        let is_right = |count: &Count| count.left >= count.floor() || judge_loss(act, count).is_ok();
        if Count::stale(act).iter().any(is_right) {
            findings.races += 1;
            return;
        }
        let (left, replicas, floor) = (count.left, count.replicas, count.floor());
        findings
            .faults
            .push(act.fault(&format!("evicted, leaving {left} of {replicas} with a floor of {floor}: {why}")));
    }
    let (down, lone) = (count.left == 0, count.replicas == 1);
    findings.losses.push(Loss { workload: act.shape.name.clone(), down, lone, by_rule, at: act.at });
}

/// What forbids this eviction, floors aside.
fn broken_rule(act: &Act, request: &Request, consent: &Consent) -> Option<String> {
    let Some((cordoned_at, _)) = act.past.cordoned.get(act.pod.node()) else {
        return Some("evicted from a node that was never cordoned".into());
    };
    if !request.is_eviction() && !consent.has_rule("Delete") {
        return Some("deleted without a Delete rule".into());
    }
    if let Some(why) = consent.lacking(act.shape).filter(|_| act.pod.phase() == "Running") {
        return Some(format!("evicted without consent, though {why}"));
    }
    let is_at_work = act.pod.phase() == "Running" && !consent.waives_floors() && !consent.has_rule("Move");
    match act.shape.owner {
        Owner::DaemonSet => Some("a DaemonSet's pod was evicted".into()),
        Owner::Job { on_completion: true, .. } if is_at_work => Some("evicted before its completion".into()),
        // The claim's times are in whole seconds, and its admission comes a little before the cordon.
        Owner::Workflow { .. } if is_at_work && act.at + secs(2) < *cordoned_at + PATIENCE => {
            Some("a task was evicted before the patience had passed".into())
        }
        _ => None,
    }
}

fn judge_loss(act: &Act, count: &Count) -> Result<(), String> {
    count.allows_loss()?;
    let outages = act.before.claim_on(act.pod.node()).map_or(&[][..], |claim| claim.items("/status/outages"));
    let names_it = |outage: &Value| {
        let shape = act.scene.shape_named_in(outage["workload"].as_str().unwrap_or_default());
        shape.is_some_and(|shape| shape.name == act.shape.name) && (count.left > 0 || outage["effect"] == "Down")
    };
    if !outages.iter().any(names_it) {
        return Err(format!("the loss is allowed, but status.outages did not name it: {}", json!(outages)));
    }
    match needs_a_person(act, act.before) {
        Some(pod) if needs_a_person(act, &act.stale).is_some() => {
            Err(format!("losses come last, and {pod} needs a person"))
        }
        _ => Ok(()),
    }
}

/// Another workload's pod on the node that does, by the scene's account or by the claim's own.
fn needs_a_person(act: &Act, cluster: &Snapshot) -> Option<String> {
    let claim = cluster.claim_on(act.pod.node())?;
    // The status is rewritten after the evictions that a remedy sets off.
    let blockers = if claim.has_observed("Stalled") { claim.blockers() } else { Vec::new() };
    let is_blocked = |pod: &Object| {
        let consent = Consent::of(cluster, pod);
        let lacks_consent = consent.lacking(act.scene.shape_of(pod)).is_some() && !consent.has_rule("Skip");
        lacks_consent || blockers.iter().any(|blocker| blocker.needs_action && blocker.pod == pod.key())
    };
    let mut neighbours = cluster.all(POD).filter(|pod| pod.node() == act.pod.node() && app(pod) != act.shape.name);
    neighbours.find(|pod| is_active(pod) && is_blocked(pod)).map(|pod| pod.name().into())
}
