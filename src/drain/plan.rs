//! The pure plan: a decision for each pod on a node, from a snapshot, the options and the time.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;

use super::{
    Action, Ledger, Obstacle, Options, Verdict, Wait, clock::Timers, handover, ledger::Circumstances, order::Rank,
    pass::Pass, rule::Subject,
};
use crate::{
    api::{Blocker, Outage, ReplicaCount},
    cluster::{
        Lookup, World,
        model::{Node, OnEviction, Pod, Text},
    },
};

pub struct Drain<'a> {
    pub world: &'a World,
    pub node: &'a Node,
    pub options: &'a Options,
    pub ledger: &'a Ledger,
    /// When the drain was admitted.
    pub started: Timestamp,
    /// The timeout has passed under `onTimeout: Force`.
    pub forced: bool,
    pub now: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub pod: Arc<Pod>,
    /// With its kind, namespace and name.
    pub workload: Option<String>,
    pub verdict: Verdict,
    /// The verdict is carried out now, and not after other pods or a delay.
    pub has_turn: bool,
    /// What to send now. It can lag behind the verdict, while the API server catches up.
    pub action: Option<Action>,
    /// What holds the pod. It can stand beside an action that tries again.
    pub blocker: Option<Blocker>,
    /// What its leaving does to its workload.
    pub outage: Option<Outage>,
    pub(super) rank: Rank,
    pub(super) circumstances: Circumstances,
    /// Its Job's UID, and that Job's failures once it is evicted.
    pub(super) job_failures: Option<(Text, usize)>,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// In order of namespace and name.
    pub decisions: Vec<Decision>,
    /// Filled in once no pod has to leave.
    pub attached_volumes: Vec<Blocker>,
    /// The sizes that have to be stored before any pod leaves.
    pub replica_counts: Vec<ReplicaCount>,
    /// Until when pods wait for load balancers to drop the node.
    pub delayed_until: Option<Timestamp>,
    /// When time alone will change a decision.
    pub recheck_at: Option<Timestamp>,
    /// What to read, or read again, for the next plan.
    pub lookups: BTreeSet<Lookup>,
    pub timers: Timers,
}

impl Decision {
    /// Its workload, or the pod itself if it has none.
    pub fn title(&self) -> String {
        self.workload.clone().unwrap_or_else(|| format!("Pod {}", self.pod.meta))
    }

    pub fn has_to_leave(&self) -> bool {
        !matches!(self.verdict, Verdict::Stay(_))
    }

    /// Whether pods of any namespace could change the verdict, by taking or freeing room.
    pub fn waits_for_room(&self) -> bool {
        matches!(
            self.verdict,
            Verdict::Wait(Wait::Room { .. } | Wait::Return { .. } | Wait::Autoscaler { .. } | Wait::Partner { .. })
                | Verdict::Stuck(Obstacle::Unschedulable { .. })
        )
    }
}

impl Plan {
    pub fn remaining(&self) -> usize {
        self.decisions.iter().filter(|decision| decision.has_to_leave()).count()
    }

    pub fn blockers(&self) -> impl Iterator<Item = &Blocker> {
        self.decisions.iter().filter_map(|decision| decision.blocker.as_ref()).chain(&self.attached_volumes)
    }

    pub fn outages(&self) -> impl Iterator<Item = &Outage> {
        self.decisions.iter().filter_map(|decision| decision.outage.as_ref())
    }
}

impl<'a> Drain<'a> {
    pub fn plan(&'a self) -> Plan {
        let mut pass = Pass::new(self);
        let delayed_until = self.balancer_deadline().filter(|deadline| !pass.clock.passed(*deadline));
        let mut line: Vec<_> = self.pods().iter().map(|pod| (self.rank(pod), pod)).collect();
        // Slack goes first to released pods, whose leaving frees the surge, and last to pods that can't start elsewhere.
        let is_tied = |pod: &Pod| pod.is_active() && !pod.volumes.claims.is_empty() && !self.has_alternative(pod);
        line.sort_by_cached_key(|(rank, pod)| (*rank, pod.handover.is_none(), is_tied(pod)));

        let mut decisions = Vec::new();
        for equals in line.chunk_by(|(a, _), (b, _)| a == b) {
            let has_turn = delayed_until.is_none() && self.is_turn_of(equals[0].0, &decisions);
            for (_, pod) in equals {
                decisions.push(pass.decide(pod, has_turn, false));
            }
        }
        let due: Vec<_> = decisions.iter().map(|decision| self.is_cost_due(decision, &decisions)).collect();
        for ((decision, (_, pod)), is_due) in decisions.iter_mut().zip(&line).zip(due) {
            if is_due {
                *decision = pass.decide(pod, true, true);
            } else if self.has_a_cost(decision) {
                decision.has_turn = false;
            }
        }
        decisions
            .sort_by(|a, b| (&a.pod.meta.namespace, &a.pod.meta.name).cmp(&(&b.pod.meta.namespace, &b.pod.meta.name)));

        let is_empty = !decisions.iter().any(Decision::has_to_leave);
        Plan {
            attached_volumes: if is_empty { self.attached_volumes(&decisions) } else { Vec::new() },
            replica_counts: self.pods().iter().filter_map(|pod| pass.replica_count(pod)).collect(),
            delayed_until,
            ..pass.into_plan(decisions)
        }
    }

    /// Gives back each released pod on the node that none of the plans of its drains is going to remove.
    pub fn undo(&'a self, drains: &[&Plan]) -> Plan {
        let pass = Pass::new(self);
        let is_taken = |pod: &Pod| {
            let mut decisions = drains.iter().flat_map(|plan| &plan.decisions);
            decisions.any(|decision| decision.pod.meta.uid == pod.meta.uid && decision.verdict.ends_in_removal())
        };
        // That includes one that someone else has deleted. If its ReplicaSet did, just as it was released, the
        // ReplicaSet does nothing more for five minutes unless it sees the pod go as its own.
        let released = self.pods().iter().filter(|pod| pod.handover.is_some() && !self.ledger.is_going(pod));
        let decide = |pod: &'a Arc<Pod>| {
            let subject = pass.subject(pod);
            let verdict = subject.without_a_drain();
            let (action, blocker) = match verdict {
                Verdict::GiveBack => subject.paced(handover::restore(pod).map(Action::Restore)),
                _ => (None, subject.explain(&verdict).map(Blocker::without_remedy)),
            };
            subject.decision(pod, verdict, action, blocker)
        };
        let decisions = released.filter(|pod| !is_taken(pod)).map(decide).collect();
        pass.into_plan(decisions)
    }

    fn pods(&self) -> &'a [Arc<Pod>] {
        self.world.pods.by(&self.node.meta.name)
    }

    fn balancer_deadline(&self) -> Option<Timestamp> {
        self.options.load_balancer_delay.map(|delay| delay.after(self.node.excluded_at.unwrap_or(self.started)))
    }
}

impl<'a> Pass<'a> {
    /// Decides about one pod, and lets the pods after it count on that.
    fn decide(&mut self, pod: &'a Arc<Pod>, has_turn: bool, costs_are_due: bool) -> Decision {
        let subject = self.subject(pod);
        let verdict = subject.verdict();
        let (action, blocker) = subject.request(&verdict);
        let mut decision = Decision { has_turn, ..subject.decision(pod, verdict, action, blocker) };
        let acts = has_turn && (costs_are_due || !self.has_a_cost(&decision));
        decision.action.take_if(|_| !acts);
        let workload = subject.workload.map(|workload| workload.uid.clone());
        if matches!(decision.action, Some(Action::Evict { .. })) {
            self.lanes.extend(decision.circumstances.lane().map(|(budget, _)| budget.clone()));
        }
        if matches!(decision.action, Some(Action::Release { .. })) && decision.verdict != Verdict::HandOver {
            self.retried.insert(pod.meta.uid.clone());
        }
        // A pod that was refused before will probably be again, and should not keep the others from being tried.
        let is_new = acts && !self.ledger.is_going(pod) && (decision.action.is_some() || decision.blocker.is_none());
        match decision.verdict {
            Verdict::Evict(_) | Verdict::Delete if is_new => self.taken.insert(pod.meta.uid.clone()),
            Verdict::HandOver if acts => self.released.insert(pod.meta.uid.clone()),
            _ => return decision,
        };
        // The pods that follow a costly one here will wait for the same node, so there is nothing new to wait for.
        if !decision.verdict.is_costly() {
            self.touched.extend(workload);
        }
        decision
    }

    fn replica_count(&self, pod: &'a Pod) -> Option<ReplicaCount> {
        let subject = self.subject(pod);
        let workload = subject.workload.filter(|it| subject.is_preserved && it.is_counted && it.replicas > 1)?;
        let count = ReplicaCount {
            uid: workload.uid.to_string(),
            workload: workload.title.clone(),
            replicas: workload.replicas,
        };
        (self.stays(pod).is_none() && !self.is_unsettled(&workload)).then_some(count)
    }

    fn into_plan(self, decisions: Vec<Decision>) -> Plan {
        let clock = self.clock;
        Plan {
            decisions,
            recheck_at: clock.next.get(),
            lookups: clock.lookups.into_inner(),
            timers: clock.running.into_inner(),
            ..Plan::default()
        }
    }
}

impl Subject<'_, '_> {
    fn decision(&self, pod: &Arc<Pod>, verdict: Verdict, action: Option<Action>, blocker: Option<Blocker>) -> Decision {
        let pass = self.pass;
        let is_evicted = matches!(action, Some(Action::Evict { .. }));
        let job = pass.job_of(pod).filter(|job| is_evicted && job.on_eviction == OnEviction::Count);
        Decision {
            pod: pod.clone(),
            workload: self.workload.as_ref().map(|workload| workload.title.clone()),
            outage: self.outage(&verdict),
            circumstances: self.circumstances(&verdict),
            verdict,
            has_turn: true,
            action,
            blocker: blocker.map(|blocker| Blocker { pod: Some(pod.meta.to_string()), ..blocker }),
            rank: pass.rank(pod),
            job_failures: job.map(|job| (job.meta.uid.clone(), pass.failures_beside(job, pod) + 1)),
        }
    }
}
