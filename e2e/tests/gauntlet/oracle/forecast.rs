//! `plan` agreed with what happened.

use super::{Fault, Loss};
use crate::person::Call;
use crate::plan::{Plan, needs_consent};
use crate::scene::{EmptyDir, Owner, Probe, Scene};

/// What the default plan must say of a scene, turmoil or not: just the pods that hold data or have no owner need consent.
pub fn check_consent(scene: &Scene, plan: &Plan) -> Vec<Fault> {
    let (mut faults, blockers) = (Vec::new(), plan.blockers());
    for shape in &scene.workloads {
        let needs_it = shape.owner == Owner::None || shape.empty_dir == Some(EmptyDir::Data);
        let is_about_it = |pod: &str| scene.shape_named_in(pod).is_some_and(|named| named.name == shape.name);
        if !needs_it && blockers.iter().any(|(_, blocker)| needs_consent(blocker) && is_about_it(&blocker.pod)) {
            faults.push(Fault::new(format!("the plan asks consent for {}, which needs none", shape.name)));
        }
        for node in shape.nodes.iter().filter(|node| needs_it && scene.rolled.contains(node)) {
            if plan.verdict(node) != "Blocked" {
                faults.push(Fault::new(format!("{} needs consent, and the plan does not block {node}", shape.name)));
            }
        }
    }
    faults
}

/// The default plan names the outages of blocked pods too, so taking its suggestion brings no new one.
pub fn check_suggestion(default: &Plan, plan: &Plan) -> Vec<Fault> {
    let is_new = |(workload, effect): &(&str, &str)| {
        !default.outages().iter().any(|named| named.0 == *workload && [*effect, "Down"].contains(&named.1))
    };
    let fault = |(workload, effect)| {
        Fault::new(format!("{workload} is {effect} with the suggestion, and the default plan did not say so"))
    };
    plan.outages().into_iter().filter(is_new).map(fault).collect()
}

/// For a calm roll that ran to its end. `plan` is the last one before it.
pub fn check(scene: &Scene, plan: &Plan, calls: &[Call], losses: &[Loss]) -> Vec<Fault> {
    let mut faults = check_verdicts(scene, plan, calls);
    // A person's remedy, like a doubt, leads to a cluster that the plan did not play through.
    let is_certain = calls.is_empty() && !plan.has_doubts();
    let effect = |workload: &str| {
        let is_it = |named: &str| scene.shape_named_in(named).is_some_and(|shape| shape.name == workload);
        plan.outages().into_iter().find(|(named, _)| is_it(named)).map(|(_, effect)| effect.to_owned())
    };
    for loss in losses.iter().filter(|loss| !is_lone_leader(scene, &loss.workload)) {
        let was_foreseeable = if loss.by_rule { is_certain && loss.lone } else { is_certain || loss.lone };
        let is_named = effect(&loss.workload).is_some_and(|effect| effect == "Down" || !loss.down);
        if was_foreseeable && !is_named {
            let what = if loss.down { "went down" } else { "went below its floor" };
            let text = format!("{} {what}, and the plan did not say so", loss.workload);
            faults.push(Fault::new(text).about(&loss.workload).at(loss.at));
        }
    }
    for shape in scene.workloads.iter().filter(|shape| is_certain && shape.controller().is_some()) {
        let is_down = effect(&shape.name).as_deref() == Some("Down");
        if is_down && !losses.iter().any(|loss| loss.workload == shape.name) {
            let text = format!("the plan said that {} goes down, and it kept its floor", shape.name);
            faults.push(Fault::new(text).about(&shape.name));
        }
    }
    faults
}

fn check_verdicts(scene: &Scene, plan: &Plan, calls: &[Call]) -> Vec<Fault> {
    let (mut faults, blockers) = (Vec::new(), plan.blockers());
    if plan.is_blocked() && calls.is_empty() {
        let mut fault = Fault::new("the plan was Blocked, and the roll needed nobody".into());
        fault.workload = blockers.first().map(|(_, blocker)| blocker.pod.clone());
        faults.push(fault);
    }
    // Only the first call: its remedy moves pods to nodes that the plan could not know.
    if let Some(call) = calls.first().filter(|call| !is_lone_leader(scene, &call.workload)) {
        let is_it = |pod: &str| scene.shape_named_in(pod).is_some_and(|shape| shape.name == call.workload);
        let was_named = blockers.iter().any(|(_, blocker)| is_it(&blocker.pod));
        if plan.verdict(&call.node) == "Finishes" && !was_named && !plan.has_doubts() {
            let text = format!("the plan said that {} Finishes, and it needed a person: {}", call.node, call.message);
            faults.push(Fault::new(text).about(&call.workload).at(call.at));
        }
    }
    faults
}

/// Until it has a successor, nothing shows that only the holder of its Lease can be Ready.
fn is_lone_leader(scene: &Scene, workload: &str) -> bool {
    scene.shape(workload).is_some_and(|shape| shape.probe == Probe::LeaderOnly && shape.nodes.len() == 1)
}
