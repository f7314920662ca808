//! The pure plan: a decision for each pod on a node, from a snapshot, the options and the time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Action, Ledger, Options, Route, handover, ledger::Circumstances, pacing::paced, workload::Workload};
use crate::{
    api::Blocker,
    cluster::{
        World,
        model::{Budget, Node, Pod, PodPhase, Text},
    },
};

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

    /// Gives back each released pod on the node that none of the plans of its drains is going to remove.
    pub fn undo(node: &str, drains: &[&Plan], world: &World, ledger: &Ledger, now: Timestamp) -> Self {
        let mut alarm = Alarm { now, next: None };
        let is_taken = |pod: &Pod| {
            let mut decisions = drains.iter().flat_map(|plan| &plan.decisions);
            decisions.any(|decision| decision.pod.meta.uid == pod.meta.uid && removes(pod, &decision.route, world))
        };
        let released = world.pods.by(node).iter().filter(|pod| pod.handover.is_some() && pod.is_active());
        let decisions = released.filter(|pod| !is_taken(pod)).map(|pod| {
            let (action, blocker) = match handover::still_needed(pod, world, ledger) {
                Some(blocker) => (None, Some(blocker)),
                None => paced(pod, handover::restore(pod).map(Action::Restore), ledger, &mut alarm),
            };
            decision(pod, Route::Handover, action, blocker)
        });
        Self { decisions: decisions.collect(), recheck_at: alarm.next, ..Default::default() }
    }
}

/// Whether the route ends with drydock's removing the pod. A released pod that its ReplicaSet no longer wants is
/// given back instead, for the ReplicaSet to remove.
fn removes(pod: &Pod, route: &Route, world: &World) -> bool {
    match route {
        Route::Delete => true,
        Route::Evict(..) | Route::Handover => pod.handover.is_none() || handover::is_wanted(pod, world),
        Route::Stay(_) | Route::Leaving | Route::Wait(_) | Route::Refuse(_) => false,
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
pub(super) struct Pass {
    pub alarm: Alarm,
    pub taken_pods: HashSet<Text>,
    pub taken_lanes: HashSet<Text>,
}

/// What to send, and what holds the pod.
pub(super) type Step = (Option<Action>, Option<Blocker>);

impl Drain<'_> {
    pub fn plan(&self) -> Plan {
        let pods = self.world.pods.by(&self.node.meta.name);
        let mut workloads = HashMap::new();
        for pod in pods.iter().filter(|pod| pod.is_active() && !pod.is_made_by("DaemonSet")) {
            if let Some(maker) = pod.maker() {
                let find = || Workload::of(pod, maker, self.world, |owner| self.ledger.peak(owner));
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
        (self.is_operator(pod), pod.is_critical() && order.is_none(), order.unwrap_or_default())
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
        action.take_if(|_| !its_turn);
        if action.as_ref().is_some_and(Action::removes_pod) {
            pass.taken_pods.insert(pod.meta.uid.clone());
            pass.taken_lanes.extend(budgets.iter().filter(|_| pod.ready).map(|budget| budget.meta.uid.clone()));
        }
        let replicas = workload.map_or(0, |workload| workload.replicas);
        Decision { circumstances, replicas, arrived_late, ..decision(pod, route, action, blocker) }
    }

    fn step(&self, subject: &Subject, route: &Route, pass: &mut Pass) -> Step {
        let pod = subject.pod;
        let moves = removes(pod, route, self.world);
        if let Some(blocker) = self.keeps_returning(subject, &mut pass.alarm).filter(|_| moves) {
            return (None, Some(blocker));
        }
        match (route, subject.workload) {
            (Route::Stay(_), _) => (None, None),
            (Route::Leaving, _) => (None, self.lingering(pod, &mut pass.alarm)),
            (Route::Wait(blocker) | Route::Refuse(blocker), _) => (None, Some(blocker.clone())),
            _ if !moves => (None, None),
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
}

/// A pod, with what one pass has looked up about it.
pub(super) struct Subject<'a> {
    pub pod: &'a Pod,
    pub workload: Option<&'a Workload<'a>>,
    pub budgets: &'a [&'a Budget],
    pub circumstances: &'a Circumstances,
    pub arrived_late: bool,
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
