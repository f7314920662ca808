//! When a request is sent, and sent again, and what its last answer means for the pod.

use jiff::SignedDuration;

use super::{
    Action, Drain, Ledger, Refusal, budget, leaving,
    ledger::Attempt,
    plan::{Alarm, Pass, Step, Subject},
};
use crate::{
    api::{Blocker, BlockerReason},
    cluster::model::{Budget, Pod},
};

/// An eviction that takes longer than this is stuck in a webhook or a collision, and no longer holds up its lane.
const LANE_PATIENCE: SignedDuration = SignedDuration::from_millis(100);
/// About fifteen seconds of failed tries.
const FAILURES_TOLERATED: u32 = 5;

impl Drain<'_> {
    pub(super) fn evict(&self, subject: &Subject, pass: &mut Pass) -> Step {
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

/// Sends an action that no budget governs, unless it is in flight or was refused a moment ago.
pub(super) fn paced(pod: &Pod, action: Option<Action>, ledger: &Ledger, alarm: &mut Alarm) -> Step {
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
