//! Which pods stay, which are left to finish, which need consent, and which the rule decides about.

use jiff::SignedDuration;

use super::{Drain, Obstacle, Stay, Verdict, Wait, rule::Subject};
use crate::{
    api::{Availability, Consent, DrainRule, RuleAction, marks},
    cluster::model::Pod,
};

/// One or two late pods can be the scheduler's race with the cordon. More are a pattern.
const RETURNS_TOLERATED: u32 = 3;
const RETURNS_PAUSE: SignedDuration = SignedDuration::from_mins(5);

impl Subject<'_, '_> {
    pub fn verdict(&self) -> Verdict {
        let (pass, pod) = (self.pass, self.pod);
        if let Some(why) = pass.stays(pod) {
            return Verdict::Stay(why);
        }
        if !pod.is_active() || pass.namespace_is_terminating(pod) {
            return Verdict::Leaving;
        }
        let rule = pass.options.rule_for(pod);
        let action = rule.map(DrainRule::action);
        let is_deleted = pass.forced || action == Some(RuleAction::Delete);
        let removal = if is_deleted { Verdict::Delete } else { Verdict::Evict(None) };
        if pass.ledger.is_removed(pod) || (pass.ledger.is_going(pod) && !is_deleted) {
            return removal;
        }
        if let Some(verdict) = self.left_to_finish(action).filter(|_| !pass.forced) {
            return verdict;
        }
        if let Some(obstacle) = pass.missing_consent(pod).or_else(|| self.keeps_returning()) {
            return Verdict::Stuck(obstacle);
        }
        match &self.workload {
            _ if self.is_to_be_given_back() => Verdict::GiveBack,
            _ if is_deleted => removal,
            Some(workload) if pass.is_careful_with(pod) && pass.is_unsettled(workload) => Verdict::Wait(Wait::Owner),
            Some(workload) if self.is_preserved => self.keep_up(workload),
            _ => self.obey_budget(),
        }
    }

    fn left_to_finish(&self, action: Option<RuleAction>) -> Option<Verdict> {
        let (pass, pod) = (self.pass, self.pod);
        match pass.asked_to_wait(pod, action) {
            None if pass.is_careful_with(pod) => pass.spare_task(pod, !self.budgets.is_empty()),
            asked => asked,
        }
    }

    /// Evicting such a pod restarts it for nothing, and the node would look empty for a moment.
    fn keeps_returning(&self) -> Option<Obstacle> {
        let (pass, pod, world) = (self.pass, self.pod, self.pass.world);
        let pinned_to = (world.replica_set_of(pod).map(|set| &set.pinned_to))
            .or_else(|| world.stateful_set_of(pod).map(|set| &set.pinned_to));
        if pinned_to
            .is_some_and(|to| *to == pod.node || (pod.placement.tolerates_cordon() && !pass.has_alternative(pod)))
        {
            return Some(Obstacle::KeepsReturning { foreseen: true });
        }
        let returns = pass.ledger.returns_before(pod).filter(|returns| returns.count >= RETURNS_TOLERATED)?;
        pass.clock.within(returns.last, RETURNS_PAUSE).map(|_| Obstacle::KeepsReturning { foreseen: false })
    }
}

impl Drain<'_> {
    /// Why the pod may be on the node when it is Ready, if it may.
    pub fn stays(&self, pod: &Pod) -> Option<Stay> {
        // A kubelet sets the final phase before it has unmounted and confirmed a deletion.
        let settled = pod.is_finished() && !(pod.awaits_kubelet() && self.node.ready);
        if pod.mirror {
            Some(Stay::Mirror)
        } else if self.world.is_daemon(pod) {
            Some(Stay::DaemonSet)
        } else if settled {
            Some(Stay::Finished)
        } else if self.options.rule_for(pod).is_some_and(|rule| rule.action() == RuleAction::Skip) {
            Some(Stay::Rule)
        } else if self.is_operator(pod) && pod.is_active() && !self.has_alternative_in_sight(pod) {
            Some(Stay::Operator)
        } else {
            None
        }
    }

    /// Whether more than its budgets protects the pod.
    pub(super) fn is_careful_with(&self, pod: &Pod) -> bool {
        self.options.availability == Availability::Preserve
            && self.options.rule_for(pod).is_none_or(|rule| rule.action() == RuleAction::Move)
    }

    fn missing_consent(&self, pod: &Pod) -> Option<Obstacle> {
        // A rule that covers every pod says how pods leave, not that these ones may be lost.
        let is_named = self.options.rule_for(pod).is_some_and(|rule| {
            matches!(rule.action(), RuleAction::Evict | RuleAction::Delete)
                && (rule.pod_selector.as_ref().is_some_and(|selector| !selector.is_empty())
                    || !rule.namespaces.is_empty())
        });
        if self.world.is_unmanaged(pod) && self.options.unmanaged_pods == Consent::Block && !is_named {
            return Some(Obstacle::Unmanaged);
        }
        let precious = pod.volumes.empty_dirs.iter().filter(|volume| !self.options.may_discard(pod, volume));
        let names: Vec<_> = precious.map(|volume| volume.name.clone()).collect();
        (!names.is_empty()).then_some(Obstacle::LocalData(names))
    }

    pub(super) fn namespace_is_terminating(&self, pod: &Pod) -> bool {
        self.world.namespaces.named(&pod.meta.namespace).is_some_and(|namespace| namespace.meta.deleted.is_some())
    }

    pub(super) fn is_operator(&self, pod: &Pod) -> bool {
        let (key, value) = marks::OPERATOR_LABEL;
        pod.labels.get(key) == Some(value)
    }

    pub(super) fn retires_node(&self) -> bool {
        self.world.claims.by(&self.node.meta.name).iter().any(|claim| claim.retires_node())
    }
}
