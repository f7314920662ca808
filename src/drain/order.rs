//! Whose turn it is: orders that rules give, then critical pods, then the operator itself. Costs come after the rest.

use super::{Decision, Drain, Verdict, Wait};
use crate::{api::Availability, cluster::model::Pod};

/// Pods leave in the order of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    is_operator: bool,
    /// It is system-critical, and no rule has given it an order.
    is_critical: bool,
    order: i32,
}

impl Drain<'_> {
    pub(super) fn rank(&self, pod: &Pod) -> Rank {
        let order = self.options.rule_for(pod).and_then(|rule| rule.order);
        Rank {
            is_operator: self.is_operator(pod),
            is_critical: pod.is_critical() && order.is_none(),
            order: order.unwrap_or_default(),
        }
    }

    /// `ahead` are the decisions about all pods of a lower rank.
    pub(super) fn is_turn_of(&self, rank: Rank, ahead: &[Decision]) -> bool {
        // No kubelet will confirm the end of these, and whatever comes after them is just as unreachable.
        let is_awaited = |other: &&Decision| other.has_to_leave() && (!self.node.unreachable || other.pod.is_active());
        let holds_it_up = |other: &Decision| rank.is_strictly_after(other.rank) || other.is_moving();
        !ahead.iter().filter(is_awaited).any(holds_it_up)
    }

    /// Whether its workload goes below its floor, because it has to or because a rule lets it.
    pub(super) fn has_a_cost(&self, decision: &Decision) -> bool {
        let minds_outages = self.options.availability == Availability::Preserve && !self.forced;
        decision.verdict.is_costly() || (minds_outages && decision.outage.is_some())
    }

    /// Whether a removal that has a cost may go ahead: a drain that can't finish should cost no outage.
    pub(super) fn is_cost_due(&self, costly: &Decision, all: &[Decision]) -> bool {
        if !costly.has_turn || !self.has_a_cost(costly) {
            return false;
        }
        // One that keeps failing needs a person, and only another try can show that it no longer does.
        let is_retry = costly.needs_a_person();
        let mut others = all.iter().filter(|other| !(is_retry && self.has_a_cost(other) && other.rank >= costly.rank));
        if costly.verdict.is_costly() {
            return others.all(|other| !other.needs_a_person() && self.lets_a_loss_go(other, costly));
        }
        // What a rule has given up need not wait for pods that are merely slow.
        others.all(|other| !other.needs_a_person() || other.rank.is_strictly_after(costly.rank))
    }

    fn lets_a_loss_go(&self, other: &Decision, costly: &Decision) -> bool {
        let uses_volumes = |decision: &Decision| !decision.pod.volumes.claims.is_empty();
        match &other.verdict {
            Verdict::Stay(_) | Verdict::Leaving | Verdict::Wait(Wait::Partner { .. }) => true,
            Verdict::Evict(Some(_)) => other.rank >= costly.rank,
            // A storage operator opens its budget only after the pods that use its volumes have left.
            Verdict::Wait(Wait::Operator { .. }) if uses_volumes(costly) && !uses_volumes(other) => true,
            _ => self.ledger.is_removed(&other.pod) || other.rank.is_strictly_after(costly.rank),
        }
    }
}

impl Rank {
    /// Only the built-in place of critical pods gives way, when all that is ahead of them is blocked.
    pub fn is_strictly_after(self, other: Self) -> bool {
        self > other && (self.is_operator || self.order > other.order)
    }
}

impl Decision {
    fn needs_a_person(&self) -> bool {
        self.blocker.as_ref().is_some_and(|blocker| blocker.needs_action)
    }

    fn is_moving(&self) -> bool {
        match &self.verdict {
            _ if self.needs_a_person() => false,
            Verdict::Leaving | Verdict::GiveBack => true,
            Verdict::Evict(None) | Verdict::Delete | Verdict::HandOver => self.has_turn && self.blocker.is_none(),
            Verdict::Wait(wait) => self.has_turn && wait.is_progress(),
            Verdict::Stay(_) | Verdict::Evict(Some(_)) | Verdict::Stuck(_) => false,
        }
    }
}
