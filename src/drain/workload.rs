//! A pod's workload: how many replicas it should have, which pods it has, and how few it may be left with.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    Drain,
    clock::{Clock, Timer},
    leaving::overdue_at,
    pass::Pass,
};
use crate::cluster::model::{Deployment, Owner, Pod, ReplicaSet, StatefulSet, Text, Trouble};

/// How long a controller that seems about to take its next step is given to take it.
const NEXT_STEP: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Workload<'a> {
    pub uid: &'a Text,
    /// Kind, namespace and name.
    pub title: String,
    pub replicas: usize,
    /// No object that drydock reads states `replicas`, so it is counted, and has to be remembered.
    pub is_counted: bool,
    /// It can't be counted yet: a pod that is stopping may or may not have its successor already.
    is_in_flux: bool,
    /// Its unfinished pods, released ones included.
    pub members: Vec<&'a Pod>,
    /// Those that have been Ready for minReadySeconds and are not terminating, whoever may have asked them to leave.
    pub available: Vec<&'a Pod>,
    /// Pods that the start guard stopped.
    pub stopped: Vec<&'a Pod>,
    pub deployment: Option<&'a Deployment>,
    pub replica_sets: &'a [Arc<ReplicaSet>],
    pub stateful_set: Option<&'a StatefulSet>,
    /// Also true of another API group's StatefulSet.
    is_stateful: bool,
    min_ready_seconds: u32,
}

impl<'a> Workload<'a> {
    pub fn of(pod: &'a Pod, maker: &'a Owner, drain: &Drain<'a>, clock: &Clock) -> Self {
        let world = drain.world;
        let (deployment, replica_set) = (world.deployment_of(pod).map(|found| &**found), world.replica_set_of(pod));
        let stateful_set = world.stateful_set_of(pod).map(|found| &**found);
        let replica_sets = match deployment {
            Some(deployment) => world.replica_sets.by(&deployment.meta.uid),
            None => replica_set.map(std::slice::from_ref).unwrap_or_default(),
        };
        let other_sets = replica_sets.iter().map(|set| &set.meta.uid).filter(|uid| **uid != maker.uid);
        let pods = || other_sets.clone().chain([&maker.uid]).flat_map(|uid| world.pods.by(uid)).map(|pod| &**pod);
        let members: Vec<_> = pods().filter(|pod| !pod.is_finished()).collect();
        let stated = (deployment.map(|found| (found.replicas, found.min_ready_seconds)))
            .or(replica_set.map(|set| (set.replicas, set.min_ready_seconds)))
            .or(stateful_set.map(|set| (set.replicas, set.min_ready_seconds)));
        let remembered = if stated.is_none() { drain.remembered(&maker.uid) } else { None };
        let counted = members.iter().filter(|pod| pod.is_active()).count().max(remembered.unwrap_or_default());
        let (replicas, min_ready_seconds) = stated.unwrap_or((counted, 0));
        let is_stopping = |pod: &&Pod| !pod.lifecycle.is_task && overdue_at(pod).is_some_and(|at| at > drain.now);
        let mut workload = Self {
            uid: deployment.map_or(&maker.uid, |found| &found.meta.uid),
            title: match deployment {
                Some(found) => format!("Deployment {}", found.meta),
                None => format!("{} {}/{}", maker.kind, pod.meta.namespace, maker.name),
            },
            replicas,
            is_counted: stated.is_none(),
            is_in_flux: stated.is_none() && remembered.is_none() && members.iter().any(is_stopping),
            members,
            available: Vec::new(),
            stopped: pods().filter(|pod| matches!(pod.trouble.as_deref(), Some(Trouble::Stopped(_)))).collect(),
            deployment,
            replica_sets,
            stateful_set,
            is_stateful: pod.is_made_by("StatefulSet"),
            min_ready_seconds,
        };
        let is_available = |pod: &Pod| pod.is_serving() && workload.available_at(pod).is_none_or(|at| clock.passed(at));
        workload.available = workload.members.iter().copied().filter(|pod| is_available(pod)).collect();
        workload
    }

    /// When a Ready pod's minReadySeconds are over, if it has any.
    pub fn available_at(&self, pod: &Pod) -> Option<Timestamp> {
        (self.min_ready_seconds > 0).then(|| pod.changed_plus(self.min_ready_seconds))
    }

    pub fn active(&self) -> impl Iterator<Item = &'a Pod> + Clone {
        self.members.iter().copied().filter(|pod| pod.is_active())
    }

    /// The fewest available pods that an eviction may leave. A PodDisruptionBudget has a floor of its own beside this.
    pub fn floor(&self, has_budget: bool) -> usize {
        let floor = match (has_budget, self.is_stateful) {
            (true, _) => 1,
            (false, true) => self.replicas.saturating_sub(1).max(1),
            (false, false) => self.replicas.div_ceil(2),
        };
        floor.min(self.replicas)
    }

    /// The fewest when the rest have nowhere to run until this node is back.
    pub fn last_floor(&self, has_budget: bool) -> usize {
        let majority = self.replicas / 2 + 1;
        if self.is_stateful { majority.min(self.floor(has_budget)) } else { self.floor(has_budget).min(1) }
    }

    /// Whether a rollout has pods of more than one revision in hand.
    pub fn is_rolling_out(&self) -> bool {
        self.deployment.is_some_and(|deployment| !deployment.paused)
            && self.replica_sets.iter().filter(|set| set.replicas > 0).count() > 1
    }
}

impl Pass<'_> {
    /// Whether the workload's controller is removing pods, or about to. It may pick the very ones that a drain counts on.
    pub fn is_unsettled(&self, workload: &Workload) -> bool {
        let patience = self.options.patience.0;
        let own_available = || workload.available.iter().filter(|pod| pod.handover.is_none()).count();
        let is_at_it = workload.is_in_flux
            || workload.deployment.is_some_and(|it| !it.current)
            || workload.replica_sets.iter().any(|set| self.pods_in(set) > set.replicas)
            || workload.stateful_set.is_some_and(|set| workload.active().count() > set.replicas);
        let is_about_to = match (workload.deployment, workload.stateful_set) {
            (Some(it), _) if workload.is_rolling_out() => own_available() + it.max_unavailable > it.replicas,
            (Some(it), _) => !it.paused && workload.replica_sets.iter().any(|set| set.replicas > it.replicas),
            (_, Some(set)) => set.updating && own_available() >= set.replicas,
            _ => false,
        };
        let period = if is_at_it { patience } else { NEXT_STEP.min(patience) };
        (is_at_it || is_about_to) && self.clock.timer(workload.uid, Timer::Owner, period).is_some()
    }
}
