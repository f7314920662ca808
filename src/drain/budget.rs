//! What a cached PodDisruptionBudget can tell: when to ask again, and what to say meanwhile.

use super::workload::Workload;
use crate::{
    api::{Blocker, BlockerReason},
    cluster::model::{Budget, Pod},
    text::some_of,
};

/// How many disruptions the budget allows when every pod is Ready. Unknown until its controller has counted.
pub fn spare_at_full_health(budget: &Budget, workload: &Workload) -> Option<isize> {
    // Replacements that overlap with old pods swell a count of pods for a while.
    let overlap = if budget.counts_pods { workload.members.len().saturating_sub(workload.replicas) } else { 0 };
    let full =
        budget.counts.expected_pods.saturating_sub(overlap).max(workload.replicas.min(budget.counts.expected_pods));
    (budget.current && budget.counts.expected_pods > 0)
        .then(|| full.cast_signed() - budget.counts.desired_healthy.cast_signed())
}

/// Whether the API server would let this pod past without spending from the budget.
pub fn lets_unready_pass(budget: &Budget) -> bool {
    budget.always_allows_unready
        || (budget.counts.current_healthy >= budget.counts.desired_healthy && budget.counts.desired_healthy > 0)
}

/// `no_handover` is why a surge pod can't open the budget.
pub fn closed(
    budget: &Budget,
    pod: &Pod,
    workload: Option<&Workload>,
    no_handover: impl FnOnce() -> Option<String>,
) -> Blocker {
    let counts = &budget.counts;
    let opening = format!(
        "{} allows no disruption ({} of {} pods Ready, needs {}).",
        budget.title(),
        counts.current_healthy,
        counts.expected_pods,
        counts.desired_healthy
    );
    let spare = match workload {
        Some(workload) => spare_at_full_health(budget, workload),
        None => Some(counts.expected_pods.cast_signed() - counts.desired_healthy.cast_signed()),
    };
    let (message, needs_action) = if !budget.current {
        (format!("{} has changed. Waiting for the controller manager to count it.", budget.title()), false)
    } else if counts.expected_pods == 0 {
        (
            format!(
                "{} allows no disruption, as Kubernetes cannot count its pods. Give it minAvailable or maxUnavailable, or see `kubectl describe pdb`.",
                budget.title()
            ),
            true,
        )
    } else if counts.disrupted_pods.contains_key(&*pod.meta.name) {
        (format!("{opening} An eviction of this pod was cut off. Kubernetes frees the budget within 2 minutes."), false)
    } else if pod.handover.is_some() && pod.ready && spare >= Some(0) {
        (format!("{opening} Waiting for it to count the replacement."), false)
    } else if !pod.ready {
        let broken = counts.current_healthy == 0;
        let state =
            if broken { "The workload is broken: none of its pods is Ready." } else { "This pod is not Ready." };
        (format!("{opening} {state} Fix it, or set unhealthyPodEvictionPolicy: AlwaysAllow on the budget."), broken)
    } else if spare <= Some(0) {
        let why = no_handover()
            .filter(|_| spare == Some(0))
            .map(|why| format!(" A handover can't open it: {why}."))
            .unwrap_or_default();
        (format!("{opening} It allows none even at full health: add a replica or relax the budget.{why}"), true)
    } else if let Some(shortfall) = workload.map(|workload| workload.shortfall(&opening)) {
        (shortfall.message, shortfall.needs_action)
    } else {
        (format!("{opening} Waiting for its other pods to become Ready."), false)
    };
    Blocker::new(BlockerReason::DisruptionBudget, message).object(budget.title()).needs_action(needs_action)
}

pub fn overlapping(budgets: &[&Budget]) -> Blocker {
    let names = some_of(budgets.iter().map(|budget| &budget.meta));
    let message = format!(
        "PodDisruptionBudgets {names} all select it, and Kubernetes evicts no pod that has more than one. Remove or narrow all but one."
    );
    Blocker::new(BlockerReason::MultipleBudgets, message)
        .object(format!("PodDisruptionBudget {names}"))
        .needs_action(true)
}
