//! From the facts about a Machine to its status and its one next step. Pure.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    bind::{Refusal, bind, shared_instance},
    evidence::{Answer, Evidence, elapsed},
    proof::{Obstacle, Verdict, judge, judge_by_word},
    report::Report,
};
use crate::{
    api::{
        GoDuration, MachinePhase as Phase, MachineStatus, OnDelete, Shutdown,
        condition::{self, ADMITTED, DRAINED, Finding, STALLED},
    },
    cloud::{Action, ErrorKind, Power, Seen},
    cluster::model::{Claim, Machine, Node, Text},
    drain::shutdown_marks,
    text::{count, quote},
};

const FORCE_OFF_AFTER: GoDuration = GoDuration(SignedDuration::from_mins(5));
/// Metal instances can take this long. Past it the Machine is Stalled, and goes on waiting.
const SLOW_SHUTDOWN: Duration = Duration::from_secs(20 * 60);
/// Kubernetes detaches at once only while the tainted Node exists, so the Node is kept for that, but not for ever.
const DETACH_PATIENCE: Duration = Duration::from_secs(60);

pub struct Facts<'a> {
    pub machine: &'a Machine,
    /// The Node of that name, whichever UID it has.
    pub node: Option<&'a Node>,
    /// Another Machine that is bound to that Node.
    pub rival: Option<Text>,
    /// A Node, other than the Machine's, that claims the same instance.
    pub twin: Option<Text>,
    pub claim: Option<&'a Claim>,
    /// From a live list. Unset until the claim gives cause to make one.
    pub leaving: Option<Leaving>,
    pub attachments: usize,
    pub evidence: &'a Evidence,
    pub now: Timestamp,
}

/// The pods on the node that have to leave it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Leaving {
    pub terminating: usize,
    pub untouched: usize,
    /// The operator's own pod stays, having nowhere else to go.
    pub operator_stays: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Wait,
    /// Make sure that the claim exists and is the right one.
    Drain,
    /// Cordon the Node, and keep it from being removed.
    HoldNode,
    ShutDown(Action),
    /// Free the dead node's pods and volumes.
    Release,
    /// As `Release`, and then delete the Node.
    RemoveNode,
    Finish(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Retired,
    /// The Node now belongs to another instance.
    Succeeded,
    NeverBound,
    Forgotten,
}

/// What deleting the Machine asks of its provider.
pub fn intent(machine: &Machine) -> Option<Action> {
    match machine.spec.on_delete {
        OnDelete::Terminate if machine.spec.redfish.is_none() => Some(Action::Terminate),
        OnDelete::Terminate | OnDelete::Stop => Some(Action::Stop),
        OnDelete::Wait | OnDelete::Forget => None,
    }
}

/// Whether a deletion came from removing the CRD, now or before a reinstall, and not from a wish to retire the node.
pub fn is_uninstall(machine: &Machine, crd_created: Timestamp, crd_deleted: bool) -> bool {
    // Timestamps are whole seconds, so a tie counts if the Machine is the older of the two.
    let outlived_crd =
        |deleted| crd_created > deleted || (crd_created == deleted && machine.meta.created < crd_created);
    crd_deleted || machine.meta.deleted.is_some_and(outlived_crd)
}

/// The status is written before the step is taken.
pub fn decide(facts: &Facts, answer: &Answer) -> (MachineStatus, Step) {
    let machine = facts.machine;
    let mut report = Report::new(machine);
    let (verdict, unbound) = match bind(facts, answer) {
        Ok(binding) => {
            let asked = machine.status.shutdown.as_ref().is_some_and(|shutdown| shutdown.accepted_at.is_some());
            let disabled = answer.reading.as_ref().is_err_and(|error| error.kind == ErrorKind::Disabled);
            let verdict = match &binding.instance {
                Some(instance) if !(disabled && machine.confirmed_off) => {
                    judge(instance, answer, facts.evidence, asked)
                }
                _ => judge_by_word(machine.confirmed_off, facts.evidence),
            };
            report.bound(binding, answer);
            (verdict, false)
        }
        Err(Refusal::Unseen(obstacle)) if machine.confirmed_off => {
            report.unbound(&obstacle);
            // The word is about this Node, and must not carry over to a successor.
            report.status.node_uid = facts.node.map(|node| node.meta.uid.to_string());
            (judge_by_word(true, facts.evidence), true)
        }
        Err(Refusal::Mistaken(obstacle)) if machine.meta.deleted.is_some() => {
            report.unbound(&obstacle);
            return (report.finish(Phase::Pending, facts.now), Step::Finish(Ending::NeverBound));
        }
        Err(Refusal::Mistaken(obstacle) | Refusal::Unseen(obstacle)) => {
            report.unbound(&obstacle);
            return (report.finish(Phase::Pending, facts.now), Step::Wait);
        }
    };
    if is_renewing_proof(facts, &verdict) {
        return (machine.status.clone(), Step::Wait);
    }
    report.verdict(&verdict);
    let node = facts.node.filter(|node| report.status.node_uid.as_deref() == Some(&node.meta.uid));
    let mut sequence = Sequence { facts, node, report };
    let (phase, step) = match machine.meta.deleted {
        _ if unbound && !verdict.is_off() => (Phase::Pending, Step::Wait),
        None => (sequence.idle(&verdict), Step::Wait),
        Some(_) => sequence.retire(&verdict),
    };
    if let Some(shutdown) = sequence.report.status.shutdown.as_mut().filter(|_| phase != Phase::RemovingNode) {
        shutdown.proven_at = None;
    }
    (sequence.report.finish(phase, facts.now), step)
}

/// After a restart, the proof takes some seconds to gather again. Nothing is removed meanwhile, but as long as nothing
/// speaks against the old one, nothing is undone either.
fn is_renewing_proof(facts: &Facts, verdict: &Verdict) -> bool {
    let status = &facts.machine.status;
    let Some(proven) = status.shutdown.as_ref().and_then(|shutdown| shutdown.proven_at.as_ref()) else { return false };
    matches!(verdict, Verdict::Doubt(obstacle) if !obstacle.needs_action)
        && (status.instance.is_some() || facts.machine.confirmed_off)
        && facts.evidence.heartbeat.is_none_or(|heartbeat| heartbeat.renewed <= proven.0)
}

struct Sequence<'a> {
    facts: &'a Facts<'a>,
    /// The Node that the Machine is bound to, if it still exists.
    node: Option<&'a Node>,
    report: Report<'a>,
}

impl Sequence<'_> {
    /// Says now what would stop a deletion later.
    fn idle(&mut self, verdict: &Verdict) -> Phase {
        match verdict {
            Verdict::Up(seen) | Verdict::Stopped(seen) => self.report.obstacle(self.forbidden(seen)),
            Verdict::Succeeded => self.report.obstacle(Some(Obstacle::lasting(
                "InstanceReplaced",
                "Another instance now runs the node. Delete this Machine, which touches neither, and make a new one.",
            ))),
            Verdict::Doubt(_) if self.facts.machine.status.phase == Some(Phase::Off) => return Phase::Off,
            _ => {}
        }
        if verdict.is_off() { Phase::Off } else { Phase::Running }
    }

    fn retire(&mut self, verdict: &Verdict) -> (Phase, Step) {
        let action = intent(self.facts.machine);
        let drained = self.drained(verdict);
        let started = self.report.status.shutdown.is_some();
        let waiting = match (started, self.facts.claim) {
            (true, _) => Phase::ShuttingDown,
            (false, Some(_)) => Phase::Draining,
            (false, None) => self.idle(verdict),
        };
        let seen = match verdict {
            Verdict::Succeeded => return (waiting, Step::Finish(Ending::Succeeded)),
            // A failed delete would otherwise leak a stopped instance.
            Verdict::Stopped(seen) if action == Some(Action::Terminate) => Some(*seen),
            Verdict::Stopped(_) | Verdict::Gone(_) | Verdict::Confirmed => return self.remove(),
            Verdict::Up(seen) => Some(*seen),
            Verdict::Doubt(_) if self.report.status.instance.is_none() => None,
            Verdict::Doubt(_) => {
                return (waiting, if started { self.hold().unwrap_or(Step::Wait) } else { Step::Wait });
            }
        };
        if let Some(obstacle) = seen.and_then(|seen| self.forbidden(seen)) {
            self.report.obstacle(Some(obstacle));
            return (waiting, Step::Wait);
        }
        if !started && !drained {
            return (Phase::Draining, Step::Drain);
        }
        self.start();
        // Every request needs a drained node, not only the first: pods may have come since one that failed.
        let step = self.hold().or((!drained).then_some(Step::Drain));
        let request = action.zip(seen).and_then(|(action, seen)| self.request(action, seen));
        (Phase::ShuttingDown, step.or(request).unwrap_or(Step::Wait))
    }

    /// What rules the shutdown out, so that the node is not drained for nothing.
    fn forbidden(&self, seen: &Seen) -> Option<Obstacle> {
        let action = intent(self.facts.machine).filter(|_| seen.power != Power::Stopping)?;
        match (&seen.protection, seen.power, action) {
            (_, Power::Stopped, Action::Stop) => None,
            (Some(protection), ..) => Some(Obstacle::lasting(
                "Protected",
                format!("The instance is protected: {}, or change onDelete.", quote(protection)),
            )),
            (None, Power::Suspended, Action::Stop) => Some(Obstacle::lasting(
                "Suspended",
                format!(
                    "The instance is {}, so its pods could resume. Resume it, or change onDelete.",
                    quote(&seen.state)
                ),
            )),
            _ => shared_instance(self.facts),
        }
    }

    fn drained(&mut self, verdict: &Verdict) -> bool {
        let finding = match (self.node, self.facts.claim) {
            (None, _) => Finding::yes("NodeGone", "The Node no longer exists."),
            _ if verdict.is_off() && !self.facts.claim.is_some_and(|claim| claim.is(DRAINED)) => {
                Finding::yes("InstanceOff", "The instance is off, so nothing needs draining.")
            }
            (Some(_), None) => Finding::no("NotStarted", "The drain has not started."),
            (Some(node), Some(claim)) => self.drain_progress(node, claim),
        };
        let drained = finding.holds || verdict.is_off();
        self.report.drained = Finding { holds: drained, ..finding };
        drained
    }

    fn drain_progress(&mut self, node: &Node, claim: &Claim) -> Finding {
        let about = |kind| {
            let message = condition::find(&claim.status.conditions, kind).map_or("", |found| &found.message);
            format!("NodeMaintenance {}: {message}", claim.meta)
        };
        let admitted = claim.drain_grant().is_some() && claim.status.node_uid.as_deref() == Some(&node.meta.uid);
        let leaving = self.facts.leaving.filter(|leaving| admitted && node.unschedulable && leaving.untouched == 0);
        match leaving {
            Some(Leaving { operator_stays: true, .. }) => {
                let message =
                    "The operator runs on this node and fits no other, so nothing could finish the job. Add a node.";
                self.report.obstacle(Some(Obstacle::lasting("OperatorOnNode", message)));
                Finding::no("OperatorOnNode", message)
            }
            Some(Leaving { terminating: 0, .. }) if claim.is(DRAINED) => Finding::yes("Drained", about(DRAINED)),
            Some(Leaving { terminating: 1.., .. }) if node.unreachable => {
                Finding::yes("NodeUnreachable", "Every pod has been evicted, and there is no kubelet to confirm it.")
            }
            _ => {
                let stalled = || format!("{} Set spec.drain on the Machine, which its claim follows.", about(STALLED));
                self.report.obstacle(claim.is(STALLED).then(|| Obstacle::lasting("DrainStalled", stalled())));
                if admitted { Finding::no("Draining", about(DRAINED)) } else { Finding::no("Queued", about(ADMITTED)) }
            }
        }
    }

    fn start(&mut self) -> &mut Shutdown {
        let accepted = self.facts.evidence.request.as_ref().and_then(|request| request.accepted);
        let fresh = Shutdown { started_at: MicroTime(self.facts.now), accepted_at: None, proven_at: None };
        let shutdown = self.report.status.shutdown.get_or_insert(fresh);
        shutdown.accepted_at = shutdown.accepted_at.take().or(accepted.map(MicroTime));
        shutdown
    }

    fn hold(&self) -> Option<Step> {
        self.node.and_then(shutdown_marks::hold).map(|_| Step::HoldNode)
    }

    fn request(&mut self, action: Action, seen: &Seen) -> Option<Step> {
        let Facts { machine, evidence, now, .. } = *self.facts;
        let shutdown = self.start();
        let began = shutdown.accepted_at.as_ref().unwrap_or(&shutdown.started_at).0;
        let patience = machine.spec.redfish.as_ref().map(|bmc| bmc.force_off_after.unwrap_or(FORCE_OFF_AFTER));
        let action =
            if patience.is_some_and(|patience| patience.after(began) <= now) { Action::ForceOff } else { action };
        let last = evidence.request.as_ref().filter(|last| last.action == action);
        let under_way = (seen.power == Power::Stopping && action != Action::ForceOff) || evidence.operation().is_some();

        let lasted = elapsed(began, now);
        let failure = last.and_then(|last| last.failure.as_ref()).filter(|_| !under_way);
        self.report.obstacle(failure.map(|failure| Obstacle::of(failure, lasted)));
        self.report.obstacle((lasted >= SLOW_SHUTDOWN).then(|| {
            let message = format!("The instance is still {}. Look at it at its provider.", quote(&seen.state));
            Obstacle::lasting("ShutdownSlow", message)
        }));
        (!under_way && last.is_none_or(|last| last.again_at <= now)).then_some(Step::ShutDown(action))
    }

    fn remove(&mut self) -> (Phase, Step) {
        let Facts { now, attachments, .. } = *self.facts;
        let proven = self.start().proven_at.get_or_insert(MicroTime(now)).0;
        let step = match self.node {
            None => Step::Finish(Ending::Retired),
            Some(_) if attachments > 0 && elapsed(proven, now) < DETACH_PATIENCE => {
                let message = format!("Waiting for {} to detach.", count(attachments, "volume"));
                self.report.obstacle(Some(Obstacle::passing("VolumeAttached", message)));
                Step::Release
            }
            Some(node) if node.meta.deleted.is_some() && !node.is_shutting_down() => {
                let message = format!("The Node is held by {}. Ask its owner.", quote(&node.finalizers.join(", ")));
                let needs_action = elapsed(proven, now) >= 2 * DETACH_PATIENCE;
                self.report.obstacle(Some(Obstacle { reason: "NodeFinalizer", message, needs_action }));
                Step::Release
            }
            Some(_) => Step::RemoveNode,
        };
        (Phase::RemovingNode, step)
    }
}
