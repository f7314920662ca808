//! From what is known about a claim to its status. Pure.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};

use super::standing::{Standing, State};
use crate::{
    api::{
        Blocker, Effect, NodeMaintenanceStatus as Status, OnTimeout, Outage, Phase, PodCounts, ReplicaCount, Stage,
        condition::{self, ADMITTED, CORDONED, DRAINED, Finding, READY, STALLED},
    },
    drain::{Plan, node_marks::Progress},
    text::{count, quote, some_of},
};

const BLOCKERS_LISTED: usize = 20;
pub const TIMED_OUT: &str = "TimedOut";

pub struct Facts {
    pub standing: Standing,
    pub plan: Option<Plan>,
    /// A live read, made just now, shows the node cordoned and no pod that has to leave.
    pub proven: bool,
    /// The scheduler may be about to bind one more pod.
    pub binding_late: bool,
    /// Released pods that can't be given back yet.
    pub undo_blockers: Vec<Blocker>,
    pub replica_counts: Vec<ReplicaCount>,
    /// The stored outages whose pods have left, and that no plan shows any more.
    pub departed: Vec<Outage>,
    /// Why the node could not be written or read.
    pub failure: Option<String>,
}

/// How soon a change of status has to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Counts and wording.
    Paced,
    Now,
    /// A slot was taken, or something that a script waits on has stopped being true.
    BeforeNodeChanges,
}

impl Facts {
    pub fn new(standing: Standing) -> Self {
        Self {
            standing,
            plan: None,
            proven: false,
            binding_late: false,
            undo_blockers: Vec::new(),
            replica_counts: Vec::new(),
            departed: Vec::new(),
            failure: None,
        }
    }

    /// The status to write, if it differs from the stored one.
    pub fn change(&self, now: Timestamp) -> Option<(Status, Urgency)> {
        let (old, new) = (&self.standing.claim.status, self.status(now)?);
        let retracts = |kind| condition::is_true(&old.conditions, kind) && !condition::is_true(&new.conditions, kind);
        let outline = |status: &Status| -> Vec<_> {
            status
                .conditions
                .iter()
                .map(|found| (found.status.clone(), found.reason.clone(), found.observed_generation))
                .collect()
        };
        let urgency = if old.admission != new.admission || [CORDONED, DRAINED, READY].into_iter().any(retracts) {
            Urgency::BeforeNodeChanges
        } else if old.phase != new.phase
            || outline(old) != outline(&new)
            || (&old.outages, &old.replica_counts) != (&new.outages, &new.replica_counts)
        {
            Urgency::Now
        } else {
            Urgency::Paced
        };
        (*old != new).then_some((new, urgency))
    }

    /// Whether the cache shows more than the stored status says, so that a live read would let it say so.
    pub fn wants_proof(&self) -> bool {
        let claim = &self.standing.claim;
        !self.binding_late && ((self.looks_drained() && !claim.is(DRAINED)) || (self.looks_ready() && !claim.is(READY)))
    }

    /// When the clock alone will change the status.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.standing.deadline().or_else(|| self.queue_deadline(now)).filter(|deadline| *deadline > now)
    }

    fn looks_drained(&self) -> bool {
        let admitted = matches!(self.standing.state, State::Admitted(_)) && self.standing.holds_node();
        admitted && self.standing.is_cordoned() && self.plan.as_ref().is_some_and(|plan| plan.remaining() == 0)
    }

    fn looks_ready(&self) -> bool {
        let clear = |plan: &Plan| plan.attached_volumes.is_empty() && plan.delayed_until.is_none();
        self.looks_drained() && self.standing.draining_since().is_some() && self.plan.as_ref().is_some_and(clear)
    }

    fn queued_since(&self, now: Timestamp) -> Option<Timestamp> {
        let open = matches!(&self.standing.state, State::Queued(hold) if hold.is_open_queue());
        open.then(|| self.standing.claim.status.queued_since.as_ref().map_or(now, |since| since.0))
    }

    fn queue_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let State::Queued(hold) = &self.standing.state else { return None };
        let since = self.queued_since(now)?;
        Some(self.standing.options.timeout.after(hold.moved_at.map_or(since, |moved| moved.max(since))))
    }

    /// Nothing while admission has yet to speak.
    pub fn status(&self, now: Timestamp) -> Option<Status> {
        let Standing { claim, node, state, .. } = &self.standing;
        let old = &claim.status;
        let (drained, ready) = (self.drained(), self.ready());
        let phase = match state {
            State::Undecided => return None,
            State::Void(..) | State::Planned if claim.spec.stage == Stage::Planned => Phase::Planned,
            State::Void(..) | State::Planned | State::Queued(_) => Phase::Queued,
            State::Admitted(_) if ready.holds => Phase::Ready,
            State::Admitted(grant) if grant.stage == Stage::Drain => Phase::Draining,
            State::Admitted(_) => Phase::Cordoned,
            State::Released => Phase::Released,
            State::Returning(_) => Phase::Returning,
        };
        let admission = match state {
            State::Admitted(grant) => Some(grant.clone()),
            State::Released => None,
            State::Queued(hold) if !hold.yielded_to.is_empty() => None,
            _ => old.admission.clone().filter(|_| node.is_some()),
        };
        let mut blockers = self.blockers(now);
        let stalled = self.stalled(&blockers, ready.holds, now);
        let blocker_count = number(blockers.len());
        blockers.truncate(BLOCKERS_LISTED);
        let first_blocker = match (blockers.first(), state) {
            (Some(blocker), _) => Some(format!("{:?} {}", blocker.reason, blocker.subject())),
            (_, State::Queued(hold)) => Some(format!("{:?}", hold.reason)),
            (_, State::Returning(Some(_))) => Some("returnWhen".into()),
            _ => stalled.holds.then(|| stalled.reason.clone()),
        };
        let first_ready = ready.holds && old.first_ready_at.is_none();
        let findings = [
            (ADMITTED, self.admitted()),
            (CORDONED, self.cordoned()),
            (DRAINED, drained),
            (READY, ready),
            (STALLED, stalled),
        ];
        Some(Status {
            phase: Some(phase),
            pods: self.plan.as_ref().map(|plan| self.pod_counts(plan)).or(old.pods),
            blockers,
            blocker_count,
            first_blocker,
            outages: self.outages(),
            yielded_to: if let State::Queued(hold) = state { hold.yielded_to.clone() } else { Vec::new() },
            replica_counts: self.replica_counts.clone(),
            conditions: findings
                .map(|(kind, finding)| finding.into_condition(kind, &old.conditions, claim.generation, now))
                .into(),
            observed_generation: Some(claim.generation),
            node_uid: old.node_uid.clone().or_else(|| node.as_ref().map(|node| node.meta.uid.to_string())),
            admission,
            queued_since: self.queued_since(now).map(MicroTime),
            first_ready_at: if first_ready { Some(MicroTime(now)) } else { old.first_ready_at.clone() },
            boot_id: if first_ready {
                node.as_ref().map(|node| node.info.boot_id.clone())
            } else {
                old.boot_id.clone()
            },
        })
    }

    fn pod_counts(&self, plan: &Plan) -> PodCounts {
        let (present, remaining) = (number(plan.decisions.len()), number(plan.remaining()));
        let earlier =
            self.standing.claim.status.pods.filter(|_| self.standing.draining_since().is_some()).unwrap_or_default();
        PodCounts { total: earlier.total.max(remaining), remaining, skipped: present - remaining }
    }

    fn blockers(&self, now: Timestamp) -> Vec<Blocker> {
        let claim = &self.standing.claim;
        let planned = self.plan.iter().filter(|_| claim.spec.stage != Stage::Cordon).flat_map(Plan::blockers);
        let mut blockers: Vec<_> = planned.chain(&self.undo_blockers).cloned().collect();
        for blocker in &mut blockers {
            let mut listed = claim.status.blockers.iter();
            let known = listed.find(|known| known.reason == blocker.reason && known.subject() == blocker.subject());
            blocker.since = known.and_then(|known| known.since.clone()).or(Some(Time(now)));
        }
        // Admission finds deadlocks among the blockers that are listed.
        let rank = |blocker: &Blocker| (!blocker.needs_action, blocker.waits_for_node.is_none(), blocker.reason);
        blockers.sort_by(|a, b| (rank(a), a.subject()).cmp(&(rank(b), b.subject())));
        blockers
    }

    /// Why a claim that is not admitted is neither drained nor Ready.
    fn idle(&self) -> Option<Finding> {
        Some(match &self.standing.state {
            State::Admitted(_) => return None,
            State::Void(reason, message) => Finding::no(*reason, message),
            State::Planned => Finding::no("Planned", "Nothing happens until spec.stage is Cordon or Drain."),
            State::Queued(_) | State::Undecided => Finding::no("Queued", "Waiting to be admitted."),
            State::Released => Finding::no(
                "Released",
                "The drain timed out and let go of the node. To try again, delete the claim and make another.",
            ),
            State::Returning(awaited) => {
                Finding::no("Returning", awaited.as_deref().unwrap_or("The claim is being deleted."))
            }
        })
    }

    fn admitted(&self) -> Finding {
        match (&self.standing.state, self.idle()) {
            (State::Queued(hold), _) => Finding::no(format!("{:?}", hold.reason), &hold.message),
            (State::Returning(_), Some(idle)) if self.standing.claim.grant().is_some() => {
                Finding { holds: true, ..idle }
            }
            (_, idle) => idle.unwrap_or_else(|| Finding::yes("Admitted", "Every policy lets the node out.")),
        }
    }

    fn cordoned(&self) -> Finding {
        let was_cordoned = condition::is_true(&self.standing.claim.status.conditions, CORDONED);
        match (&self.standing.node, &self.failure) {
            (Some(node), _) if node.unschedulable => Finding::yes("Cordoned", "The node is unschedulable."),
            (Some(_), Some(failure)) if self.standing.holds_node() => Finding::no("CordonFailed", failure),
            (Some(_), _) if was_cordoned && self.standing.holds_node() => Finding::no(
                "CordonLifted",
                "Someone uncordoned the node, and drydock cordons it again. To give the node back, delete the NodeMaintenance.",
            ),
            _ => self.idle().unwrap_or_else(|| Finding::no("Cordoning", "The node is about to be cordoned.")),
        }
    }

    fn drained(&self) -> Finding {
        let remaining = self.plan.as_ref().map_or(0, Plan::remaining);
        self.idle().unwrap_or_else(|| {
            if self.looks_drained() && (self.proven || self.standing.claim.is(DRAINED)) {
                Finding::yes("Drained", "No pod that has to leave is on the node.")
            } else if remaining > 0 {
                Finding::no("PodsRemaining", format!("{} still to leave.", count(remaining, "pod")))
            } else if self.standing.is_cordoned() {
                Finding::no("Verifying", "Checking with the API server that the node is empty.")
            } else {
                Finding::no("NotCordoned", "The node can still receive pods.")
            }
        })
    }

    fn ready(&self) -> Finding {
        let (claim, drained) = (&self.standing.claim, self.drained());
        let Some(plan) = self.plan.as_ref().filter(|_| self.idle().is_none()) else { return drained };
        if claim.spec.stage != Stage::Drain {
            Finding::no("CordonOnly", "Pods stay until spec.stage is Drain.")
        } else if let Some(until) = plan.delayed_until {
            Finding::no(
                "LoadBalancerDelay",
                format!("Pods stay until {until:.0}, so that load balancers can drop the node."),
            )
        } else if !drained.holds {
            drained
        } else if !plan.attached_volumes.is_empty() {
            Finding::no("VolumeAttached", format!("{} still attached.", count(plan.attached_volumes.len(), "volume")))
        } else if self.looks_ready() && (self.proven || claim.is(READY)) {
            let degraded =
                some_of(self.departed.iter().filter(|it| it.effect == Effect::Degraded).map(|it| &it.workload));
            let cost =
                if degraded.is_empty() { degraded } else { format!(" Until then, {degraded} will be degraded.") };
            Finding::yes(
                "Ready",
                format!("The node may be rebooted. Delete the NodeMaintenance to give it back.{cost}"),
            )
        } else {
            Finding::no("Verifying", "Checking with the API server that the node is empty.")
        }
    }

    fn stalled(&self, blockers: &[Blocker], ready: bool, now: Timestamp) -> Finding {
        let Standing { state, options, claim, .. } = &self.standing;
        let timeout = options.timeout;
        let held_by = || blockers.first().map(|blocker| format!(" {blocker}")).unwrap_or_default();
        let stuck = blockers.iter().find(|blocker| blocker.needs_action);
        match (state, &self.failure, stuck) {
            (State::Void(reason, message), ..) => Finding::yes(*reason, message),
            (_, Some(failure), _) => Finding::yes("RequestFailed", failure),
            (State::Released, ..) => {
                // The blockers go with the plan, so the message is all that will remain of them.
                let said = condition::find(&claim.status.conditions, STALLED).filter(|_| claim.is_released());
                let last = claim.status.blockers.first().map(|blocker| format!(" {blocker}")).unwrap_or_default();
                Finding::yes(
                    TIMED_OUT,
                    said.map_or(format!("Not Ready after {timeout}, so the claim let go of the node.{last}"), |said| {
                        said.message.clone()
                    }),
                )
            }
            (State::Queued(hold), ..) if hold.needs_action() => {
                Finding::yes(format!("{:?}", hold.reason), &hold.message)
            }
            (State::Queued(hold), ..) if self.queue_deadline(now).is_some_and(|deadline| deadline <= now) => {
                Finding::yes(TIMED_OUT, format!("The queue has not moved for {timeout}. {}", hold.message))
            }
            (State::Admitted(_), ..) if !ready && self.standing.timed_out(now) => {
                let next = if options.on_timeout == OnTimeout::Force {
                    "deleting pods past their budgets"
                } else {
                    "still trying"
                };
                Finding::yes(TIMED_OUT, format!("Not Ready after {timeout}; {next}.{}", held_by()))
            }
            (.., Some(blocker)) => Finding::yes(format!("{:?}", blocker.reason), blocker.to_string()),
            _ => Finding::no("NothingToDo", "Nothing needs a person."),
        }
    }
}

fn number(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

pub fn says_ready(status: &Status) -> bool {
    condition::is_true(&status.conditions, READY)
}

/// What the Node's own conditions should say, while any claim concerns it.
pub fn progress(claims: &[Facts], now: Timestamp) -> Option<Progress> {
    let concerned = |facts: &&Facts| {
        facts.standing.node.is_some() && !matches!(facts.standing.state, State::Released | State::Returning(None))
    };
    let claims: Vec<_> = claims.iter().filter(concerned).collect();
    let names = claims.iter().map(|facts| {
        let claim = &facts.standing.claim;
        claim
            .spec
            .reason
            .as_ref()
            .map_or(claim.meta.to_string(), |reason| format!("{} ({})", claim.meta, quote(reason)))
    });
    let statuses: Vec<_> = claims.iter().filter_map(|facts| facts.status(now)).collect();
    let awaits_return = claims.iter().any(|facts| matches!(facts.standing.state, State::Returning(Some(_))));
    (!claims.is_empty()).then(|| Progress {
        message: format!("NodeMaintenance {}", some_of(names)),
        draining: statuses.iter().any(|status| status.phase == Some(Phase::Draining)),
        drained: statuses.iter().any(|status| condition::is_true(&status.conditions, DRAINED)),
        in_maintenance: awaits_return || statuses.iter().any(says_ready),
    })
}
