//! The pure plan: a decision for each pod on a node, from a snapshot, the options and the time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    Action, Guard, Ledger, Options, Refusal, Route, budget, fit, handover, leaving,
    ledger::{Attempt, Circumstances},
    route::KEEPS_RETURNING_REMEDY,
    workload::{Workload, replica_set},
};
use crate::{
    api::{Blocker, BlockerReason},
    cluster::{
        World,
        model::{Budget, Node, Owner, Pod, PodPhase, Text},
    },
};

/// An eviction that takes longer than this is stuck in a webhook or a collision, and no longer holds up its lane.
const LANE_PATIENCE: SignedDuration = SignedDuration::from_millis(100);
/// One or two late pods can be the scheduler's race with the cordon. More are a pattern.
const RETURNS_TOLERATED: u32 = 3;
const RETURNS_PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// About fifteen seconds of failed tries.
const FAILURES_TOLERATED: u32 = 5;

pub struct Drain<'a> {
    pub world: &'a World,
    pub node: &'a Node,
    pub options: &'a Options,
    pub ledger: &'a Ledger,
    /// When the drain was admitted. For a preview, now.
    pub started: Timestamp,
    /// The timeout has passed under `onTimeout: Force`.
    pub forced: bool,
    pub now: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub pod: Arc<Pod>,
    pub route: Route,
    /// What to send now.
    pub action: Option<Action>,
    /// What holds the pod. It can stand beside an action that tries again.
    pub blocker: Option<Blocker>,
    pub(super) circumstances: Circumstances,
    pub(super) replicas: usize,
    pub(super) arrived_late: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub decisions: Vec<Decision>,
    /// Filled in once no pod has to leave.
    pub attached_volumes: Vec<Blocker>,
    /// Until when pods wait for load balancers to drop the node.
    pub delayed_until: Option<Timestamp>,
    /// When time alone will change a decision.
    pub recheck_at: Option<Timestamp>,
}

impl Decision {
    pub fn has_to_leave(&self) -> bool {
        !matches!(self.route, Route::Stay(_))
    }
}

impl Plan {
    pub fn remaining(&self) -> usize {
        self.decisions.iter().filter(|decision| decision.has_to_leave()).count()
    }

    pub fn blockers(&self) -> impl Iterator<Item = &Blocker> {
        self.decisions.iter().filter_map(|decision| decision.blocker.as_ref()).chain(&self.attached_volumes)
    }

    /// For a node that no claim drains: give back every pod that a handover released.
    pub fn undo(node: &str, world: &World, ledger: &Ledger, now: Timestamp) -> Self {
        let mut alarm = Alarm { now, next: None };
        let released = world.pods.by(node).iter().filter(|pod| pod.handover.is_some() && pod.is_active());
        let decisions = released.map(|pod| {
            let (action, blocker) = paced(pod, handover::restore(pod).map(Action::Restore), ledger, &mut alarm);
            decision(pod, Route::Handover, action, blocker)
        });
        Self { decisions: decisions.collect(), recheck_at: alarm.next, ..Default::default() }
    }
}

/// Compares deadlines with the time, and remembers the next one.
pub(super) struct Alarm {
    now: Timestamp,
    next: Option<Timestamp>,
}

impl Alarm {
    pub fn passed(&mut self, deadline: Timestamp) -> bool {
        if deadline > self.now {
            self.next = Some(self.next.map_or(deadline, |next| next.min(deadline)));
        }
        deadline <= self.now
    }
}

/// What one pass has decided so far.
struct Pass {
    alarm: Alarm,
    taken_pods: HashSet<Text>,
    taken_lanes: HashSet<Text>,
}

type Step = (Option<Action>, Option<Blocker>);

impl Drain<'_> {
    pub fn plan(&self) -> Plan {
        let pods = self.world.pods.by(&self.node.meta.name);
        let mut workloads = HashMap::new();
        for pod in pods.iter().filter(|pod| pod.is_active() && !pod.is_made_by("DaemonSet")) {
            if let Some(maker) = pod.maker() {
                let find = || Workload::of(maker, &pod.meta.namespace, self.world, |owner| self.ledger.peak(owner));
                workloads.entry(&maker.uid).or_insert_with(find);
            }
        }
        let workload_of = |pod: &Pod| pod.maker().and_then(|maker| workloads.get(&maker.uid));
        let routes: Vec<_> = pods.iter().map(|pod| (pod, self.route(pod, workload_of(pod)))).collect();
        let leaving = routes.iter().filter(|(_, route)| !matches!(route, Route::Stay(_)));
        let is_empty = leaving.clone().next().is_none();
        // No kubelet will confirm these, and whatever comes after them is just as unreachable.
        let awaited = leaving.filter(|(pod, _)| !(self.node.unreachable && pod.meta.deleted.is_some()));
        let first_in_line = awaited.map(|(pod, _)| self.place_in_line(pod)).min();

        let alarm = Alarm { now: self.now, next: None };
        let mut pass = Pass { alarm, taken_pods: HashSet::new(), taken_lanes: HashSet::new() };
        let delayed_until = self.balancer_deadline().filter(|deadline| !pass.alarm.passed(*deadline));
        let decisions: Vec<_> = (routes.into_iter())
            .map(|(pod, route)| {
                let its_turn = delayed_until.is_none() && Some(self.place_in_line(pod)) == first_in_line;
                self.decide(pod, route, workload_of(pod), its_turn, &mut pass)
            })
            .collect();
        let attached_volumes = if is_empty { self.attached_volumes(&decisions) } else { Vec::new() };
        Plan { decisions, attached_volumes, delayed_until, recheck_at: pass.alarm.next }
    }

    /// The operator's own pod last, and before it system-critical pods that no rule has given an order.
    fn place_in_line(&self, pod: &Pod) -> (bool, bool, i32) {
        let order = self.options.rule_for(pod).and_then(|rule| rule.order);
        (self.is_operator(pod), pod.critical && order.is_none(), order.unwrap_or_default())
    }

    fn balancer_deadline(&self) -> Option<Timestamp> {
        self.options.load_balancer_delay.map(|delay| delay.after(self.node.excluded_at.unwrap_or(self.started)))
    }

    fn decide(
        &self,
        pod: &Arc<Pod>,
        route: Route,
        workload: Option<&Workload>,
        its_turn: bool,
        pass: &mut Pass,
    ) -> Decision {
        // Pending pods pass every budget.
        let budgets = self.world.budgets_of(pod).filter(|_| pod.phase != PodPhase::Pending);
        let budgets: Vec<&Budget> =
            if pod.is_active() { budgets.map(|budget| &**budget).collect() } else { Vec::new() };
        let versions = budgets.iter().map(|budget| (budget.meta.uid.clone(), budget.meta.version)).collect();
        let circumstances = Circumstances { ready: pod.ready, budgets: versions };
        let arrived_late = pod.meta.created.as_second() > self.started.as_second();
        let subject = Subject { pod, workload, budgets: &budgets, circumstances: &circumstances, arrived_late };

        let (mut action, blocker) = self.step(&subject, &route, pass);
        action.take_if(|action| !its_turn && !matches!(action, Action::Restore(_)));
        if action.as_ref().is_some_and(Action::removes_pod) {
            pass.taken_pods.insert(pod.meta.uid.clone());
            pass.taken_lanes.extend(budgets.iter().filter(|_| pod.ready).map(|budget| budget.meta.uid.clone()));
        }
        let replicas = workload.map_or(0, |workload| workload.replicas);
        Decision { circumstances, replicas, arrived_late, ..decision(pod, route, action, blocker) }
    }

    fn step(&self, subject: &Subject, route: &Route, pass: &mut Pass) -> Step {
        let pod = subject.pod;
        let moves = matches!(route, Route::Delete | Route::Evict(..) | Route::Handover);
        if pod.handover.is_some()
            && pod.is_active()
            && !(moves && handover::is_wanted(pod, self.world))
            && *route != Route::Leaving
        {
            return paced(pod, handover::restore(pod).map(Action::Restore), self.ledger, &mut pass.alarm);
        }
        if let Some(blocker) = self.keeps_returning(subject, &mut pass.alarm).filter(|_| moves) {
            return (None, Some(blocker));
        }
        match (route, subject.workload) {
            (Route::Stay(_), _) => (None, None),
            (Route::Leaving, _) => (None, self.lingering(pod, &mut pass.alarm)),
            (Route::Wait(blocker) | Route::Refuse(blocker), _) => (None, Some(blocker.clone())),
            (Route::Delete, _) => {
                let delete = Action::Delete { grace: self.options.grace_period_seconds };
                paced(pod, Some(delete), self.ledger, &mut pass.alarm)
            }
            (Route::Handover, Some(workload)) => self.hand_over(subject, workload, pass),
            (Route::Evict(guard, _), Some(workload)) => match self.guard_objects(pod, *guard, workload, pass) {
                Some(blocker) => (None, Some(blocker)),
                None => self.evict(subject, pass),
            },
            (Route::Evict(..) | Route::Handover, None) => self.evict(subject, pass),
        }
    }

    fn keeps_returning(&self, subject: &Subject, alarm: &mut Alarm) -> Option<Blocker> {
        let pod = subject.pod;
        let untouched = subject.arrived_late && pod.handover.is_none() && !self.ledger.may_be_going(pod);
        let returns = self.ledger.returns(&self.node.meta.name, &pod.maker().filter(|_| untouched)?.uid)?;
        (returns.count >= RETURNS_TOLERATED && !alarm.passed(returns.last + RETURNS_PAUSE)).then(|| {
            let message = format!("its controller keeps putting pods on this node. {KEEPS_RETURNING_REMEDY}");
            Blocker::new(BlockerReason::KeepsReturning, message).needs_action(true)
        })
    }

    /// Whether a pod is Ready and no drain has asked for it.
    fn stays_up(&self, pod: &Pod, pass: &Pass) -> bool {
        pod.is_serving() && !self.ledger.may_be_going(pod) && !pass.taken_pods.contains(&pod.meta.uid)
    }

    fn hand_over(&self, subject: &Subject, workload: &Workload, pass: &mut Pass) -> Step {
        let pod = subject.pod;
        let set = pod.maker().and_then(|maker| replica_set(maker, &pod.meta.namespace, self.world));
        let Some((set, deployment)) = set.and_then(|set| Some((set, set.controller.as_ref()?))) else {
            return (None, None);
        };
        if pod.handover.is_none() {
            // Blocking the owner's deletion would need a permission on Deployments.
            let owner = Owner { block_owner_deletion: None, ..deployment.clone() };
            return paced(pod, handover::release(pod, &owner).map(Action::Release), self.ledger, &mut pass.alarm);
        }
        // Only its own ReplicaSet counts: during a rollout, the pods of another may be about to go.
        let siblings = self.world.pods.by(&set.meta.uid).iter().filter(|other| other.meta.uid != pod.meta.uid);
        if siblings.filter(|other| self.stays_up(other, pass)).count() >= set.replicas {
            return self.evict(subject, pass);
        }
        let waiting = || workload.shortfall("it keeps serving until its replacement is Ready.");
        (None, Some(workload.failed_replacement(self.started).unwrap_or_else(waiting)))
    }

    /// The implicit budgets. They count every drain's evictions.
    fn guard_objects(&self, pod: &Pod, guard: Guard, workload: &Workload, pass: &Pass) -> Option<Blocker> {
        if guard == Guard::None {
            return None;
        }
        if let Some(blocker) = workload.failed_replacement(self.started) {
            return Some(blocker);
        }
        let others = || workload.members.iter().filter(|other| other.meta.uid != pod.meta.uid);
        let others_up = || others().filter(|other| self.stays_up(other, pass)).count();
        let (title, replicas) = (&workload.title, workload.replicas);
        let need = match guard {
            Guard::Half if others_up() < replicas.div_ceil(2) => {
                format!("{title} keeps {} of its {replicas} pods Ready.", replicas.div_ceil(2))
            }
            Guard::OnePod if others_up() + 1 < replicas => format!("{title} gives up one pod at a time."),
            Guard::OneNode => {
                let down: Vec<_> = others().filter(|other| !self.stays_up(other, pass)).collect();
                let has_turn = !down.is_empty() && down.iter().all(|other| self.belongs_here(other));
                if has_turn || others_up() + 1 >= replicas {
                    return None;
                }
                let need = format!("{title} can't move and goes down one node at a time.");
                // The pods that it waits for are unschedulable by design, until their own node is back.
                return Some(Blocker {
                    reason: BlockerReason::WaitingForReplacement,
                    ..workload.shortfall(&need).needs_action(false)
                });
            }
            _ => return None,
        };
        Some(workload.shortfall(&need))
    }

    /// Whether a pod is on this node, or waits for it.
    fn belongs_here(&self, pod: &Pod) -> bool {
        match &pod.node {
            Some(node) => *node == self.node.meta.name,
            None => fit::alternatives(pod, self.node, self.world).next().is_none(),
        }
    }

    fn evict(&self, subject: &Subject, pass: &mut Pass) -> Step {
        let (pod, evict) = (subject.pod, Action::Evict { grace: self.options.grace_period_seconds });
        let attempt = self.ledger.attempt(pod, &evict);
        let refusal = attempt.and_then(Attempt::refusal);
        let by_budget = matches!(refusal, Some(Refusal::Budget(_) | Refusal::MultipleBudgets(_)));
        let (open, closed) = match subject.budgets {
            [] => (true, None),
            [only] if !pod.ready && budget::lets_unready_pass(only) => (true, None),
            [only] if only.allowed() > 0 => (self.ledger.allowance(only) > 0, None),
            [only] => {
                let obstacle = || self.handover_obstacle(pod, subject.workload?);
                (false, Some(budget::closed(only, pod, subject.workload, obstacle)))
            }
            several => (false, Some(budget::overlapping(several))),
        };
        let due = match attempt {
            // A closed budget is tried once all the same: a webhook may start a migration when it sees the request.
            None => open || closed.is_some(),
            Some(attempt) => {
                (by_budget && open && attempt.circumstances != *subject.circumstances)
                    || pass.alarm.passed(attempt.retry_at())
            }
        };
        let lane_is_free = |budget: &&Budget| {
            let occupied_since = self.ledger.lane_occupied_since(budget);
            !pass.taken_lanes.contains(&budget.meta.uid)
                && occupied_since.is_none_or(|since| pass.alarm.passed(since + LANE_PATIENCE))
        };
        let send = due && !self.ledger.in_flight(pod) && (!pod.ready || subject.budgets.iter().all(lane_is_free));
        let blocker = match attempt {
            Some(attempt) if refusal.is_none() && !attempt.in_flight => None,
            Some(attempt) if by_budget => closed.or_else(|| {
                refused(pod, attempt).filter(|_| attempt.circumstances == *subject.circumstances && !attempt.in_flight)
            }),
            _ => attempt.and_then(|attempt| refused(pod, attempt)).or(closed),
        };
        (send.then_some(evict), blocker)
    }
}

/// A pod, with what one pass has looked up about it.
struct Subject<'a> {
    pod: &'a Pod,
    workload: Option<&'a Workload<'a>>,
    budgets: &'a [&'a Budget],
    circumstances: &'a Circumstances,
    arrived_late: bool,
}

fn decision(pod: &Arc<Pod>, route: Route, action: Option<Action>, blocker: Option<Blocker>) -> Decision {
    let blocker = blocker.map(|blocker| Blocker { pod: Some(pod.meta.to_string()), ..blocker });
    Decision {
        pod: pod.clone(),
        route,
        action,
        blocker,
        circumstances: Circumstances::default(),
        replicas: 0,
        arrived_late: false,
    }
}

/// Sends an action that no budget governs, unless it is in flight or was refused a moment ago.
fn paced(pod: &Pod, action: Option<Action>, ledger: &Ledger, alarm: &mut Alarm) -> Step {
    let attempt = action.as_ref().and_then(|action| ledger.attempt(pod, action));
    let due = !ledger.in_flight(pod) && attempt.is_none_or(|attempt| alarm.passed(attempt.retry_at()));
    (action.filter(|_| due), attempt.and_then(|attempt| refused(pod, attempt)))
}

/// The server's last refusal, in its own words.
fn refused(pod: &Pod, attempt: &Attempt) -> Option<Blocker> {
    let lasting = attempt.failures >= FAILURES_TOLERATED;
    Some(match attempt.refusal()? {
        Refusal::Changed => return None,
        Refusal::NamespaceTerminating => leaving::namespace_terminating(pod),
        Refusal::Budget(words) => Blocker::new(BlockerReason::DisruptionBudget, words),
        Refusal::MultipleBudgets(words) => Blocker::new(BlockerReason::MultipleBudgets, words).needs_action(true),
        Refusal::Denied(words) => Blocker::new(
            BlockerReason::EvictionDenied,
            format!("{words} (tried again until it is allowed, or the pod is gone)"),
        ),
        Refusal::Failed(words) | Refusal::Unanswered(words) => {
            Blocker::new(BlockerReason::EvictionError, format!("{words} (tried again with backoff)"))
                .needs_action(lasting)
        }
    })
}
