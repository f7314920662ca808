//! From a verdict to a request: when it is sent, and sent again, and what its last answer means for the pod.

use jiff::SignedDuration;

use super::{
    Action, ClosedBudget, Obstacle, Refusal, Verdict, Wait, budget,
    clock::Timer,
    handover, leaving,
    ledger::{Attempt, Circumstances, Verb},
    rule::Subject,
};
use crate::{
    api::{Blocker, BlockerReason, Remedy},
    cluster::model::Budget,
};

/// An eviction that takes longer than this is stuck in a webhook or a collision, and no longer holds up its lane.
const LANE_PATIENCE: SignedDuration = SignedDuration::from_millis(100);
/// By then a watch has shown the effect of a request, or a budget has counted a change.
const LAG: SignedDuration = SignedDuration::from_secs(2);

/// What to send, and what holds the pod.
type Step = (Option<Action>, Option<Blocker>);

impl Subject<'_, '_> {
    pub(super) fn request(&self, verdict: &Verdict) -> Step {
        let (pass, pod) = (self.pass, self.pod);
        let release = || handover::release(pod, pass.world);
        match verdict {
            Verdict::Stay(_) | Verdict::GiveBack => (None, None),
            Verdict::Leaving => (None, pass.lingering(pod)),
            Verdict::Delete => self.paced(Some(Action::Delete { grace: pass.options.grace_period_seconds })),
            Verdict::HandOver => self.paced(release()),
            Verdict::Evict(_) => self.evict(),
            _ if self.is_knock(verdict) => {
                let (action, denial) = self.paced(Some(self.eviction()));
                let denial = denial.filter(|blocker| blocker.reason == BlockerReason::EvictionDenied);
                (action.filter(|_| self.lanes_are_free()), denial.or_else(|| self.explain(verdict)))
            }
            Verdict::Wait(Wait::Owner) => (None, self.explain(verdict)),
            Verdict::Wait(_) | Verdict::Stuck(_) => {
                let tries_again = verdict.ends_in_removal() && self.is_worth_another_release();
                (if tries_again { self.paced(release()).0 } else { None }, self.explain_or_quote(verdict))
            }
        }
    }

    /// While it waits for an answer, the last one says more.
    fn explain_or_quote(&self, verdict: &Verdict) -> Option<Blocker> {
        let quoted = match verdict {
            Verdict::Wait(Wait::Answer) => self.last_refusal(Verb::Evict).or_else(|| self.last_refusal(Verb::Release)),
            _ => None,
        };
        quoted.or_else(|| self.explain(verdict))
    }

    /// A budget that nothing is about to open is tried all the same: a webhook may start a migration at the request.
    fn is_knock(&self, verdict: &Verdict) -> bool {
        use ClosedBudget::{AtFullHealth, NotOpened};
        matches!(
            verdict,
            Verdict::Wait(Wait::Operator { .. }) | Verdict::Stuck(Obstacle::Budget(AtFullHealth(_) | NotOpened))
        ) && self.pod.ready
            && self.budgets.iter().all(|covered| covered.budget.allowed() == 0)
    }

    pub(super) fn circumstances(&self, verdict: &Verdict) -> Circumstances {
        let versions =
            self.budgets.iter().map(|covered| (covered.budget.meta.uid.clone(), covered.budget.meta.version));
        Circumstances { ready: self.pod.ready, budgets: versions.collect(), is_knock: self.is_knock(verdict) }
    }

    fn eviction(&self) -> Action {
        let (pass, pod) = (self.pass, self.pod);
        // No floor was asked about, so it must not have become Ready since.
        let only_if_unchanged =
            !pod.ready && !pod.lifecycle.is_task && self.workload.is_some() && pass.is_careful_with(pod);
        Action::Evict { grace: pass.options.grace_period_seconds, only_if_unchanged }
    }

    /// Sends an eviction when the budget's own status agrees with the verdict, since a refusal would only cost time.
    fn evict(&self) -> Step {
        let (pass, pod, ledger) = (self.pass, self.pod, self.pass.ledger);
        let attempt = ledger.attempt(pod, Verb::Evict);
        let is_open = |budget: &Budget| match pod.ready {
            true => ledger.allowance(budget) > 0,
            false => budget::lets_unready_pass(budget, budget.counts.current_healthy),
        };
        let lagging = self.budgets.first().map(|covered| covered.budget).filter(|budget| !is_open(budget));
        if let Some(budget) = lagging.filter(|_| !ledger.is_going(pod)) {
            return self.await_recount(budget);
        }
        let was_closed = |attempt: &Attempt| {
            matches!(attempt.refusal(), Some(Refusal::Budget(_) | Refusal::MultipleBudgets(_)))
                && attempt.circumstances != self.circumstances(&Verdict::Evict(None))
        };
        let (action, blocker) = match attempt {
            Some(attempt) if was_closed(attempt) => ((!ledger.in_flight(pod)).then(|| self.eviction()), None),
            _ => self.paced(Some(self.eviction())),
        };
        let is_ignored = attempt.is_some_and(|it| ledger.is_removed(pod) && pass.clock.passed(it.answered + LAG * 5));
        let ignored = is_ignored.then(|| {
            let message = "its eviction was accepted, and it has not been deleted. See the eviction webhooks.";
            Blocker::new(BlockerReason::EvictionError, message).needs_action(true)
        });
        (action.filter(|_| self.lanes_are_free()), blocker.or(ignored))
    }

    fn await_recount(&self, budget: &Budget) -> Step {
        let (pass, uid) = (self.pass, &self.pod.meta.uid);
        let was_cut_off = budget.counts.disrupted_pods.contains_key(&*self.pod.meta.name);
        if pass.clock.timer(uid, Timer::Recount, LAG).is_some() && !was_cut_off {
            return (None, self.last_refusal(Verb::Evict).filter(|it| it.reason != BlockerReason::DisruptionBudget));
        }
        // Kubernetes itself takes up to two minutes to forget an eviction that spent from the budget in vain.
        let is_overdue = pass.clock.timer(uid, Timer::Recount, SignedDuration::from_secs(150)).is_none();
        (None, Some(self.explain_lag(budget, is_overdue)))
    }

    fn lanes_are_free(&self) -> bool {
        let pass = self.pass;
        let is_free = |budget: &Budget| {
            let occupied_since = pass.ledger.lane_occupied_since(budget);
            !pass.lanes.contains(&budget.meta.uid)
                && occupied_since.is_none_or(|since| pass.clock.passed(since + LANE_PATIENCE))
        };
        !self.pod.ready || self.budgets.iter().all(|covered| is_free(covered.budget))
    }

    /// Sends an action unless one is in flight for the pod, or this one was answered a moment ago.
    pub(super) fn paced(&self, action: Option<Action>) -> Step {
        let (pass, Some(action)) = (self.pass, action) else { return (None, None) };
        let attempt = pass.ledger.attempt(self.pod, action.verb());
        let is_due =
            !pass.ledger.in_flight(self.pod) && attempt.is_none_or(|attempt| pass.clock.passed(attempt.retry_at()));
        let blocker = self.last_refusal(action.verb());
        (is_due.then_some(action), blocker)
    }

    /// The server's last refusal, in its own words.
    fn last_refusal(&self, verb: Verb) -> Option<Blocker> {
        let (pass, pod) = (self.pass, self.pod);
        let attempt = pass.ledger.attempt(pod, verb)?;
        Some(match attempt.refusal()? {
            Refusal::Changed => return None,
            Refusal::NamespaceTerminating => leaving::namespace_terminating(pod),
            Refusal::Budget(words) => Blocker::new(BlockerReason::DisruptionBudget, words),
            Refusal::MultipleBudgets(words) => Blocker::new(BlockerReason::MultipleBudgets, words).needs_action(true),
            Refusal::Denied(words) if verb == Verb::Evict => {
                // It may be moving the pod itself, and does not say for how long.
                let is_overdue = pass.clock.timer(&pod.meta.uid, Timer::Denial, pass.options.patience.0).is_none();
                let message = format!("{words} (tried again until it is allowed, or the pod is gone).");
                let blocker = Blocker::new(BlockerReason::EvictionDenied, message).needs_action(is_overdue);
                self.offer(blocker, is_overdue.then_some(Remedy::DeleteRule))
            }
            Refusal::Denied(words) | Refusal::Failed(words) | Refusal::Unanswered(words) => {
                let is_refused_release =
                    verb == Verb::Release && !matches!(attempt.refusal(), Some(Refusal::Unanswered(_)));
                let reason =
                    if is_refused_release { BlockerReason::HandoverRefused } else { BlockerReason::EvictionError };
                Blocker::new(reason, format!("{words} (tried again with backoff).")).needs_action(attempt.is_hopeless())
            }
        })
    }
}
