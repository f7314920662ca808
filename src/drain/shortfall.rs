//! Why a workload has fewer available pods than it should, and whether anything is about to change that.

use jiff::SignedDuration;

use super::{
    Obstacle, Wait,
    clock::Timer,
    leaving::overdue_at,
    pass::Pass,
    places::{Old, Place},
    workload::Workload,
};
use crate::{
    cluster::{
        Lookup,
        model::{EXCEEDED_QUOTA, Pod, PodPhase, Trouble},
    },
    neighbours::SCALING_UP,
    placement::{Assume, Fit, Scheduler},
};

/// The scheduler tries a pod again at most 10 s after something has changed for it.
const SCHEDULER_RETRY: SignedDuration = SignedDuration::from_secs(15);
/// Cluster Autoscaler looks every 10 s, and Karpenter sooner. They get 45 s, from a creation time that is rounded down.
const AUTOSCALER_ANSWER: SignedDuration = SignedDuration::from_secs(46);
/// After this long both of them give up on a node that they asked for.
const NODE_PROVISIONING: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub(super) struct Shortfall<'a> {
    /// Something that will make a missing pod available, or show that it won't be. If set, the rest is incomplete.
    pub wait: Option<Wait>,
    /// Pods that are merely unschedulable, each with whether it is tied to this node.
    pub unplaced: Vec<(&'a Pod, bool)>,
    /// Pods that have run for longer than they should need, without a restart and without becoming Ready.
    pub standing_by: Vec<&'a Pod>,
    pub broken: Option<Obstacle>,
}

impl Shortfall<'_> {
    pub fn is_only_unplaced(&self) -> bool {
        self.broken.is_none() && self.standing_by.is_empty()
    }

    /// The first thing for a person to look at.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let standing_by =
            self.standing_by.first().map(|pod| failing(pod, "it runs, and has not become Ready within patience"));
        let unplaced = self.unplaced.first().map(|(pod, _)| Obstacle::Unschedulable {
            pod: pod.meta.to_string(),
            scheduler: schedulers_words(pod).into(),
        });
        self.broken.clone().or(standing_by).or(unplaced)
    }
}

impl<'a> Pass<'a> {
    pub fn find_shortfall(&self, workload: &Workload<'a>) -> Shortfall<'a> {
        let mut shortfall = Shortfall { broken: self.stopped_by_start_guard(workload), ..Shortfall::default() };
        // Each pod that the start guard stops is followed by a fresh one, which would look as if it were starting.
        if shortfall.broken.is_none() {
            shortfall.wait = self.examine(workload, &mut shortfall).err();
        }
        shortfall
    }

    /// Stops at the first thing worth waiting for.
    fn examine(&self, workload: &Workload<'a>, shortfall: &mut Shortfall<'a>) -> Result<(), Wait> {
        let staying = || workload.active().filter(|pod| !self.is_going(pod));
        let mut unschedulable = Vec::new();
        for pod in staying() {
            let name = || pod.meta.to_string();
            match pod.trouble.as_deref() {
                _ if pod.ready => match workload.available_at(pod) {
                    Some(until) if until > self.now => return Err(Wait::MinReadySeconds { pod: name(), until }),
                    _ => {}
                },
                Some(Trouble::Unschedulable(_)) => unschedulable.push(pod),
                Some(Trouble::Waiting(why) | Trouble::Stopped(why)) => shortfall.broken = Some(failing(pod, why)),
                None if self.waits_for_a_volume_held_here(pod) => shortfall.unplaced.push((pod, true)),
                None if let Some(wait) = self.wait_for_node_of(pod) => return Err(wait),
                None if self.is_starting(pod) => return Err(Wait::Start { pod: name() }),
                None if pod.phase == PodPhase::Running && !pod.restarted => shortfall.standing_by.push(pod),
                None => shortfall.broken = Some(failing(pod, "it has not become Ready within patience")),
            }
        }
        // An ordered StatefulSet makes no pod while an earlier one is not Ready, so that one is the whole story.
        let is_held_back = workload.stateful_set.is_some_and(|set| set.ordered) && staying().any(|pod| !pod.ready);
        let in_replica_sets = workload.replica_sets.iter().map(|set| set.replicas).sum();
        let own = staying().filter(|pod| !self.is_released(pod)).count();
        if own < workload.replicas.max(in_replica_sets) && !is_held_back {
            shortfall.broken = Some(self.await_creation(workload)?);
        }
        // All are asked about, so that their timers run side by side.
        let (mut alike, mut first_wait): (Option<(&Pod, Result<bool, Wait>)>, _) = (None, Ok(()));
        for pod in unschedulable {
            // Replicas of one template have one answer, and finding it may take a look at every node.
            let known =
                alike.take().filter(|(other, _)| (&other.labels, &other.volumes) == (&pod.labels, &pod.volumes));
            let (_, answer) = alike.insert(known.unwrap_or_else(|| (pod, self.await_a_place(pod, workload))));
            match answer {
                Ok(is_tied) => shortfall.unplaced.push((pod, *is_tied)),
                Err(wait) => first_wait = first_wait.and(Err(wait.clone())),
            }
        }
        first_wait
    }

    /// Whether a pod that is not Ready may still become so in the ordinary way.
    pub fn is_starting(&self, pod: &Pod) -> bool {
        !self.clock.passed(self.options.patience.after(pod.ready_due()))
    }

    fn await_creation(&self, workload: &Workload) -> Result<Obstacle, Wait> {
        let refusal = workload.replica_sets.iter().filter(|set| set.replicas > 0).find_map(|set| set.failure.clone());
        // A ReplicaSet does not wait for a pod to stop, unless a quota counts that pod.
        if refusal.is_some() || workload.replica_sets.is_empty() {
            let is_stopping = |pod: &&&Pod| overdue_at(pod).map_or(self.is_going(pod), |at| !self.clock.passed(at));
            if let Some(pod) = workload.members.iter().find(is_stopping) {
                return Err(Wait::Stop { pod: pod.meta.to_string() });
            }
        }
        let is_refused = refusal.as_ref().is_some_and(|refusal| !self.quota_has_room_again(refusal, workload));
        if !is_refused && self.clock.timer(workload.uid, Timer::Creation, self.options.patience.0).is_some() {
            return Err(Wait::Creation);
        }
        let lingering = workload.members.iter().find(|pod| !pod.is_active() && workload.replica_sets.is_empty());
        Ok(lingering.map_or(Obstacle::NotCreated { why: refusal }, |pod| failing(pod, "it is stuck terminating")))
    }

    /// A ReplicaSet goes on reporting a quota's refusal until its next try.
    fn quota_has_room_again(&self, refusal: &str, workload: &Workload) -> bool {
        let Some(pod) = workload.active().next().filter(|_| refusal.contains(EXCEEDED_QUOTA)) else { return false };
        self.clock.look_up(Lookup::Quotas(pod.meta.namespace.clone()), self.started, self.world).is_none_or(|answer| {
            answer.quotas.iter().any(|quota| quota.explains(refusal)) && self.world.exceeded_quota(pod, 1).is_none()
        })
    }

    /// For a pod that the scheduler has refused. If there is nothing to wait for, whether it is tied to this node.
    fn await_a_place(&self, pod: &Pod, workload: &Workload) -> Result<bool, Wait> {
        let place = self.place_for(pod, Old::Leaves);
        match &place {
            Place::Awaited(wait) => return Err(wait.clone()),
            Place::Open(node, _) if !Scheduler::new(pod, self.world, Assume::NOTHING).fit(node).is_possible() => {
                return Err(Wait::Room { node: node.meta.name.clone() });
            }
            Place::Open(_, Fit::Fits)
                if self.clock.timer(&pod.meta.uid, Timer::Scheduling, SCHEDULER_RETRY).is_some() =>
            {
                return Err(Wait::Scheduling { pod: pod.meta.to_string() });
            }
            _ => {}
        }
        self.await_partner(pod, &place)?;
        if self.one_more_node_would_do(pod, &place) {
            self.await_autoscaler(pod, workload)?;
        }
        Ok(matches!(place, Place::Nowhere(_)) && self.belongs_here(pod))
    }

    fn await_autoscaler(&self, pod: &Pod, workload: &Workload) -> Result<(), Wait> {
        let pending = || workload.active().filter(|pod| pod.node.is_none());
        let lookup = Lookup::AutoscalerEvents(pod.meta.namespace.clone());
        let answer = self.clock.look_up(lookup.clone(), self.started, self.world);
        let events = answer.iter().flat_map(|answer| &answer.events);
        let about_them = events.filter(|event| pending().any(|pod| pod.meta.uid == event.pod.uid));
        // A cluster can have both autoscalers, and a no from one does not undo the other's yes.
        let said = about_them.max_by_key(|event| (SCALING_UP.contains(&event.reason.as_str()), event.at));
        let (answered, until) = match said {
            Some(event) if SCALING_UP.contains(&event.reason.as_str()) => {
                // Its author chooses its time, and could keep that in the future.
                let at = if event.at > self.now { event.meta.created } else { event.at };
                (true, at.checked_add(NODE_PROVISIONING).unwrap_or(at))
            }
            Some(_) => return Ok(()),
            None => (false, pending().map(|pod| pod.meta.created).min().unwrap_or(self.now) + AUTOSCALER_ANSWER),
        };
        // Silence counts only in a list that was made after the time was up.
        if self.clock.passed(until) && self.clock.look_up(lookup, until, self.world).is_some() {
            return Ok(());
        }
        Err(Wait::Autoscaler { pod: pod.meta.to_string(), scheduler: schedulers_words(pod).into(), answered, until })
    }

    /// Replicas that share a volume of one node can start elsewhere only when the last of them has left this one.
    pub fn waits_for_a_volume_held_here(&self, pod: &Pod) -> bool {
        let here = &self.node.meta.name;
        let holds = |claim: &str| {
            let mut pods =
                self.world.pods.by(here).iter().filter(|other| other.is_active() && other.maker() == pod.maker());
            pods.any(|other| other.volumes.claims.iter().any(|name| name == claim))
        };
        pod.phase == PodPhase::Pending
            && pod.node.as_ref().is_some_and(|node| node != here)
            && self.world.volume_claims_of(pod).any(|claim| !claim.shared && holds(&claim.meta.name))
    }

    fn stopped_by_start_guard(&self, workload: &Workload) -> Option<Obstacle> {
        let pod = workload.stopped.iter().find(|pod| pod.meta.created.as_second() >= self.started.as_second())?;
        let is_short = workload.active().filter(|pod| pod.ready && pod.handover.is_none()).count() < workload.replicas;
        match pod.trouble.as_deref()? {
            Trouble::Stopped(why) if is_short => Some(failing(pod, why)),
            _ => None,
        }
    }
}

fn failing(pod: &Pod, why: &str) -> Obstacle {
    Obstacle::Failing { pod: pod.meta.to_string(), why: why.into() }
}

fn schedulers_words(pod: &Pod) -> &str {
    match pod.trouble.as_deref() {
        Some(Trouble::Unschedulable(words)) => words,
        _ => "its volume is in use on this node.",
    }
}
