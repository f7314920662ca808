//! A PodDisruptionBudget, counted by drydock itself: its status lags, and takes a pod for healthy once it is Ready.

use std::rc::Rc;

use super::{pass::Pass, workload::Workload};
use crate::{
    cluster::model::{Budget, Pod},
    neighbours::OPENS_ITS_BUDGET,
};

/// A budget with the pods that it selects.
pub(super) struct Covered<'a> {
    pub budget: &'a Budget,
    pub workloads: Vec<Rc<Workload<'a>>>,
    /// Ready and not terminating, as the budget's own status has it.
    pub serving: Vec<&'a Pod>,
    pub available: Vec<&'a Pod>,
    /// How many pods it could do without if all were available.
    pub spare_at_full_health: isize,
}

impl<'a> Covered<'a> {
    /// `pod` is any one that the budget selects.
    pub fn of(budget: &'a Budget, pod: &'a Pod, pass: &Pass<'a>) -> Self {
        // Most budgets are for one workload, which spares a search of the namespace.
        let only_workload = pass.workload(pod).filter(|workload| {
            let counted = if budget.counts_pods { workload.members.len() } else { workload.replicas };
            budget.counts.expected_pods <= counted && is_whole_under(budget, workload)
        });
        let pods: Vec<&Pod> = match only_workload {
            Some(workload) => workload.members.clone(),
            None => {
                let neighbours = pass.world.pods.in_namespace(&budget.meta.namespace).map(|pod| &**pod);
                neighbours.filter(|pod| !pod.is_finished() && budget.selects(pod)).collect()
            }
        };
        let mut workloads: Vec<_> = pods.iter().filter_map(|pod| pass.workload(pod)).collect();
        workloads.sort_by_key(|workload| workload.uid);
        workloads.dedup_by_key(|workload| workload.uid);

        let bare = || pods.iter().copied().filter(|pod| pod.maker().is_none() && pod.is_active());
        let at_full_health = |workload: &Rc<Workload>| match is_whole_under(budget, workload) {
            true => workload.replicas,
            false => workload.active().filter(|pod| budget.selects(pod)).count(),
        };
        let full = workloads.iter().map(at_full_health).sum::<usize>() + bare().count();
        let managed = workloads.iter().flat_map(|workload| &workload.available).copied();
        Self {
            budget,
            serving: pods.iter().copied().filter(|pod| pod.is_serving()).collect(),
            available: managed.filter(|pod| budget.selects(pod)).chain(bare().filter(|pod| pod.ready)).collect(),
            spare_at_full_health: full.cast_signed() - budget.counts.desired_healthy.cast_signed(),
            workloads,
        }
    }

    /// Whether the budget lets `pod` go if that leaves it with this many healthy ones.
    pub fn lets_go(&self, pod: &Pod, left: usize) -> bool {
        if pod.ready { left >= self.budget.counts.desired_healthy } else { lets_unready_pass(self.budget, left) }
    }

    /// Whether a replacement would count for it, and so open it.
    pub fn opens_with_surge(&self, workload: &Workload) -> bool {
        self.spare_at_full_health >= 0 && is_whole_under(self.budget, workload)
    }

    /// Whether it looks closed on purpose, by an operator that will open it: for a database's primary, say.
    pub fn has_operator(&self, pod: &Pod) -> bool {
        self.budget.has_owner
            || self.workloads.iter().any(|workload| !is_whole_under(self.budget, workload))
            || OPENS_ITS_BUDGET.iter().any(|kind| pod.is_made_by(kind))
    }
}

fn is_whole_under(budget: &Budget, workload: &Workload) -> bool {
    workload.active().all(|pod| budget.selects(pod))
}

/// The API server's rule for a pod that is not Ready.
pub(super) fn lets_unready_pass(budget: &Budget, healthy: usize) -> bool {
    budget.always_allows_unready || healthy >= budget.counts.desired_healthy.max(1)
}
