//! The one rule: whether a replica may leave now.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};

use super::{
    ClosedBudget, Cost, NoHandover, Obstacle, Verdict, Wait,
    budget::Covered,
    clock::Timer,
    pass::Pass,
    places::{Old, Place},
    shortfall::Shortfall,
    workload::Workload,
};
use crate::{
    cluster::{Lookup, model::Pod},
    placement::{Constraint, Fit},
    text::some_of,
};

/// How long the controller manager is given to count a budget's pods.
const RECOUNT: SignedDuration = SignedDuration::from_secs(5);

/// A pod that has to leave, with what one pass knows about it.
pub(super) struct Subject<'p, 'a> {
    pub pass: &'p Pass<'a>,
    pub pod: &'a Pod,
    pub workload: Option<Rc<Workload<'a>>>,
    pub budgets: Vec<Rc<Covered<'a>>>,
    /// Its workload is kept up. Otherwise only its budgets are obeyed.
    pub is_preserved: bool,
}

impl<'a> Subject<'_, 'a> {
    /// For a Ready replica under `availability: Preserve`.
    pub fn keep_up(&self, workload: &Workload<'a>) -> Verdict {
        if let Some(verdict) = self.unusable_budget() {
            return verdict;
        }
        if !self.pass.knows_devices_of(self.pod) {
            return Verdict::Wait(Wait::Answer);
        }
        // 1. Evict it, if its workload stays at its floor and its budget allows.
        let floor = workload.floor(!self.budgets.is_empty());
        if let Some(verdict) = self.evict_if_it_leaves(floor) {
            return verdict;
        }
        // 2. Hand it over, if a rollout would run one more pod.
        let Some(no_handover) = self.no_handover(workload) else { return Verdict::HandOver };
        // 3. Wait for something named.
        if let Some(wait) = self.awaited().or_else(|| self.awaited_surge(workload, &no_handover)) {
            return Verdict::Wait(wait);
        }
        if let Some(budget) = self.closed_budget() {
            return self.held_by(budget, Some(no_handover));
        }
        // 4. Go down to the last floor, if the missing pods only lack this node.
        let shortfall = self.pass.shortfall(workload);
        if self.may_use_last_floor(workload, &shortfall) {
            return Verdict::Evict(Some(Cost::LastFloor));
        }
        // 5. Take a loss that is unavoidable. Any other needs a person.
        match self.unavoidable_loss(workload, &shortfall, &no_handover) {
            Ok(Some(loss)) => Verdict::Evict(Some(loss)),
            Ok(None) => match (shortfall.obstacle(), no_handover) {
                (Some(obstacle), _) => Verdict::Stuck(obstacle),
                (None, NoHandover::Refused { words, for_good }) => refused_handover(words, for_good),
                (None, _) => Verdict::Stuck(Obstacle::NoSurgeLeft),
            },
            Err(wait) => Verdict::Wait(wait),
        }
    }

    /// For every other pod that is evicted.
    pub fn obey_budget(&self) -> Verdict {
        if let Some(verdict) = self.unusable_budget().or_else(|| self.evict_if_it_leaves(0)) {
            return verdict;
        }
        match (self.awaited(), self.closed_budget()) {
            (Some(wait), _) => Verdict::Wait(wait),
            (None, Some(budget)) => self.held_by(budget, None),
            (None, None) => Verdict::Evict(None),
        }
    }

    fn evict_if_it_leaves(&self, floor: usize) -> Option<Verdict> {
        let holds = |is_gone: &dyn Fn(&Pod) -> bool| {
            let of_workload = self.workload.as_ref().map_or(0, |workload| self.left_of(&workload.available, is_gone));
            of_workload >= floor && self.budgets.iter().all(|budget| self.allows(budget, is_gone))
        };
        if holds(&|pod| self.pass.may_be_going(pod)) {
            return Some(Verdict::Evict(None));
        }
        // Only a request in doubt is in the way, which is no reason for a handover or for a call to a person.
        holds(&|pod| self.pass.is_going(pod)).then_some(Verdict::Wait(Wait::Answer))
    }

    fn left_of(&self, pods: &[&Pod], is_gone: &dyn Fn(&Pod) -> bool) -> usize {
        pods.iter().filter(|other| other.meta.uid != self.pod.meta.uid && !is_gone(other)).count()
    }

    fn allows(&self, budget: &Covered, is_gone: &dyn Fn(&Pod) -> bool) -> bool {
        let healthy = if self.is_preserved { &budget.available } else { &budget.serving };
        budget.lets_go(self.pod, self.left_of(healthy, is_gone))
    }

    pub fn closed_budget(&self) -> Option<&Covered<'a>> {
        self.budgets.iter().map(|budget| &**budget).find(|budget| !self.allows(budget, &|pod| self.pass.is_going(pod)))
    }

    /// How many available pods its workload has on other nodes.
    pub fn left_elsewhere(&self, workload: &Workload) -> usize {
        self.left_of(&workload.available, &|pod| pod.node == self.pod.node || self.pass.may_be_going(pod))
    }

    /// The workloads whose missing pods hold this one.
    fn short_workloads(&self) -> impl Iterator<Item = &Rc<Workload<'a>>> {
        self.workload.iter().chain(self.closed_budget().into_iter().flat_map(|budget| &budget.workloads))
    }

    fn awaited(&self) -> Option<Wait> {
        // No pod's arrival opens a budget that wants more than there will ever be.
        if self.closed_budget().is_some_and(|budget| budget.spare_at_full_health < 0 && self.pod.ready) {
            return None;
        }
        self.short_workloads().find_map(|workload| self.pass.shortfall(workload).wait.clone())
    }

    /// With no pod missing, one that is released has its replacement, and is about to go.
    fn awaited_surge(&self, workload: &Workload<'a>, no_handover: &NoHandover) -> Option<Wait> {
        let pass = self.pass;
        if *no_handover != NoHandover::SurgeInUse || pass.shortfall(workload).obstacle().is_some() {
            return None;
        }
        workload.active().find(|pod| pass.may_be_released(pod)).map(|pod| Wait::Surge { pod: pod.meta.to_string() })
    }

    fn may_use_last_floor(&self, workload: &Workload, shortfall: &Shortfall) -> bool {
        let (pass, has_budget) = (self.pass, !self.budgets.is_empty());
        // If the last of its pods here could not follow, the drain would not finish, and the cost would be for nothing.
        self.left_elsewhere(workload) >= workload.last_floor(has_budget)
            && !pass.retires_node()
            && shortfall.is_only_unplaced()
            && shortfall.unplaced.iter().all(|(pod, _)| pass.fits_when_this_node_is_back(pod))
    }

    /// A loss that would happen with every other replica healthy, every other node back and room everywhere.
    fn unavoidable_loss(
        &self,
        workload: &Workload,
        shortfall: &Shortfall,
        no_handover: &NoHandover,
    ) -> Result<Option<Cost>, Wait> {
        let (pass, pod) = (self.pass, self.pod);
        let overdue = shortfall.standing_by.iter().map(|successor| pass.options.patience.after(successor.ready_due()));
        if let Some(since) = overdue.max().filter(|_| shortfall.broken.is_none())
            && let Some(loss) = self.leader_loss(workload, since)?
        {
            return Ok(Some(loss));
        }
        let place = pass.place_for(pod, Old::Leaves);
        pass.await_partner(pod, &place)?;
        let missing_are_tied = shortfall.is_only_unplaced() && shortfall.unplaced.iter().all(|(_, is_tied)| *is_tied);
        let holds_their_volume = || workload.active().any(|other| pass.waits_for_a_volume_held_here(other));
        Ok(match place {
            Place::Nowhere(why) if missing_are_tied => Some(Cost::Tied(why)),
            _ if missing_are_tied && holds_their_volume() => Some(Cost::Tied(Some(Fit::Excluded(Constraint::Volume)))),
            _ if workload.replicas > 1 || !no_handover.is_inherent() => None,
            // What shuts out another replacement may be one that is broken.
            _ if matches!(no_handover, NoHandover::NoPlace(_)) && !shortfall.is_only_unplaced() => None,
            // It would be down until that node is back, instead of for the time that it takes to start.
            Place::Awaited(wait) => return Err(wait),
            _ => Some(Cost::OnlyReplica(no_handover.clone())),
        })
    }

    /// Some controllers are Ready only while they lead, so a successor can't be until this pod has gone.
    pub fn leader_loss(&self, workload: &Workload, suspected_since: Timestamp) -> Result<Option<Cost>, Wait> {
        let pass = self.pass;
        let rollout_would_let_it_go = workload.deployment.is_some_and(|deployment| deployment.max_unavailable > 0);
        if !rollout_would_let_it_go || workload.available.len() > 1 {
            return Ok(None);
        }
        pass.clock.look_up(Lookup::Leases, suspected_since, pass.world).ok_or(Wait::Answer)?;
        Ok(pass.world.looked_up.lease_held_by(self.pod).map(|lease| Cost::Leader { lease: lease.meta.to_string() }))
    }

    /// Budgets under which Kubernetes evicts nothing, however many pods are Ready.
    fn unusable_budget(&self) -> Option<Verdict> {
        let budget = match &self.budgets[..] {
            [] => return None,
            [only] if !self.pod.ready && only.budget.always_allows_unready => return None,
            [only] => only.budget,
            several => {
                let names = some_of(several.iter().map(|covered| &covered.budget.meta));
                return Some(stuck(ClosedBudget::Several(names)));
            }
        };
        if let Some(failure) = &budget.sync_failure {
            return Some(stuck(ClosedBudget::SyncFailed(failure.clone())));
        }
        if budget.current && budget.counts.expected_pods > 0 {
            return None;
        }
        let counting = self.pass.clock.timer(&budget.meta.uid, Timer::Recount, RECOUNT);
        Some(counting.map_or(stuck(ClosedBudget::Uncounted), |_| Verdict::Wait(Wait::Recount)))
    }

    /// No pod is on its way to open the budget.
    fn held_by(&self, budget: &Covered, no_handover: Option<NoHandover>) -> Verdict {
        let pass = self.pass;
        let could_open = budget.spare_at_full_health > 0 || self.pod.handover.is_some();
        let is_broken = self.short_workloads().any(|workload| pass.shortfall(workload).broken.is_some());
        let has_operator = budget.has_operator(self.pod) && !(could_open && is_broken);
        // Some operators open theirs only after the node's other pods have left.
        let since = pass.ledger.last_departure(&pass.node.meta.name).map_or(pass.started, |at| at.max(pass.started));
        if has_operator && let Some(until) = pass.clock.within(since, pass.options.patience.0) {
            return Verdict::Wait(Wait::Operator { until });
        }
        let missing = self.short_workloads().find_map(|workload| pass.shortfall(workload).obstacle());
        match (missing, no_handover) {
            _ if !self.pod.ready => stuck(ClosedBudget::Unhealthy),
            (Some(obstacle), _) if could_open => Verdict::Stuck(obstacle),
            (_, Some(NoHandover::Refused { words, for_good })) => refused_handover(words, for_good),
            (Some(obstacle), Some(NoHandover::SurgeInUse)) => Verdict::Stuck(obstacle),
            _ if has_operator || could_open => stuck(ClosedBudget::NotOpened),
            (_, why) => stuck(ClosedBudget::AtFullHealth(why.filter(NoHandover::is_inherent))),
        }
    }
}

fn stuck(why: ClosedBudget) -> Verdict {
    Verdict::Stuck(Obstacle::Budget(why))
}

fn refused_handover(words: String, for_good: bool) -> Verdict {
    if for_good { Verdict::Stuck(Obstacle::HandoverRefused(words)) } else { Verdict::Wait(Wait::Answer) }
}
