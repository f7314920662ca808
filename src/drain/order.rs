//! Whose turn it is: orders that rules give, then critical pods, then the operator itself. Costs come after the rest.

use super::{Decision, Drain, Verdict, Wait};
use crate::cluster::model::Pod;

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

    /// Whether a costly eviction may go ahead: a drain that can't finish should cost no outage.
    pub(super) fn is_last_thing_left(&self, costly: &Decision, all: &[Decision]) -> bool {
        let lets_it_go = |other: &Decision| match &other.verdict {
            Verdict::Stay(_) | Verdict::Leaving | Verdict::Wait(Wait::Partner { .. }) => true,
            Verdict::Evict(Some(_)) => other.rank >= costly.rank,
            // A storage operator opens its budget only after the pods that use its volumes have left.
            Verdict::Wait(Wait::Operator { .. }) if !costly.pod.volumes.claims.is_empty() => true,
            _ => self.ledger.is_removed(&other.pod) || other.rank.is_strictly_after(costly.rank),
        };
        costly.has_turn && all.iter().all(|other| !other.needs_a_person() && lets_it_go(other))
    }
}

impl Rank {
    /// Only the built-in place of critical pods gives way, when all that is ahead of them is blocked.
    fn is_strictly_after(self, other: Self) -> bool {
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
