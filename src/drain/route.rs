//! How a pod should leave, whatever the moment.

use super::{Drain, budget, fit, handover, workload::Workload, workload::replica_set};
use crate::{
    api::{Availability, Blocker, BlockerReason, Consent, DrainRule, RuleAction, marks},
    cluster::model::Pod,
    text::some_of,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    Stay(Stay),
    /// Something else is already removing it.
    Leaving,
    /// It is left to finish.
    Wait(Blocker),
    /// The request does not allow what moving it would cost.
    Refuse(Blocker),
    /// Past its budgets.
    Delete,
    Evict(Guard, Option<Downtime>),
    Handover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    DaemonSet,
    Mirror,
    Finished,
    Rule,
    /// The operator's own pod, which no other node fits.
    Operator,
}

/// What drydock itself checks before an eviction. A budget, if there is one, still has the last word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// Not even whether replacements start.
    None,
    /// Only that replacements start.
    Starts,
    Half,
    OnePod,
    OneNode,
}

/// Why a pod will be down for a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Downtime {
    NowhereToGo,
    /// With the reason why there is no handover.
    OnlyReplica(String),
}

impl std::fmt::Display for Downtime {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::NowhereToGo => f.write_str("no other node fits it, so it will be down until one does"),
            Self::OnlyReplica(why) => write!(f, "it is the only replica and will be down while it restarts: {why}"),
        }
    }
}

impl Drain<'_> {
    /// Why the pod may be on the node when it is Ready, if it may.
    pub fn stays(&self, pod: &Pod) -> Option<Stay> {
        // A kubelet sets the final phase before it has unmounted and confirmed a deletion.
        let settled = pod.is_finished() && !(pod.awaits_kubelet() && self.node.ready);
        if pod.mirror {
            Some(Stay::Mirror)
        } else if pod.is_made_by("DaemonSet") {
            Some(Stay::DaemonSet)
        } else if settled {
            Some(Stay::Finished)
        } else if self.options.rule_for(pod).is_some_and(|rule| rule.action == RuleAction::Skip) {
            Some(Stay::Rule)
        } else if self.is_operator(pod) && pod.is_active() && !fit::has_somewhere_to_go(pod, self.node, self.world) {
            Some(Stay::Operator)
        } else {
            None
        }
    }

    pub(super) fn route(&self, pod: &Pod, workload: Option<&Workload>) -> Route {
        if let Some(why) = self.stays(pod) {
            return Route::Stay(why);
        }
        if !pod.is_active() || self.namespace_is_terminating(pod) {
            return Route::Leaving;
        }
        let rule = self.options.rule_for(pod);
        let unruled = if pod.lifecycle.do_not_disrupt.is_some() { RuleAction::Wait } else { RuleAction::Move };
        let action = rule.map_or(unruled, |rule| rule.action);
        if action == RuleAction::Wait && !self.forced {
            return Route::Wait(waiting(pod, rule));
        }
        if let Some(blocker) = self.refusal(pod, rule) {
            return Route::Refuse(blocker);
        }
        if self.forced || action == RuleAction::Delete {
            return Route::Delete;
        }
        let Some(workload) = workload.filter(|_| pod.ready && !pod.is_made_by("Job")) else {
            return Route::Evict(Guard::None, None);
        };
        let preserve = action == RuleAction::Move && self.options.availability == Availability::Preserve;
        self.route_replica(pod, workload, preserve)
    }

    /// The availability table, for a Ready pod of a workload.
    fn route_replica(&self, pod: &Pod, workload: &Workload, preserve: bool) -> Route {
        let stateful = pod.is_made_by("StatefulSet");
        let alone = |why: String| (workload.replicas == 1).then_some(Downtime::OnlyReplica(why));
        if preserve && pod.handover.is_some() {
            return Route::Handover;
        }
        if !fit::has_somewhere_to_go(pod, self.node, self.world) {
            let guard = if preserve && stateful { Guard::OneNode } else { Guard::None };
            return Route::Evict(guard, Some(Downtime::NowhereToGo));
        }
        if !preserve {
            return Route::Evict(Guard::None, alone("only its budgets are obeyed".into()));
        }
        let budgets: Vec<_> = self.world.budgets_of(pod).collect();
        let wants_handover = match budgets[..] {
            [] => workload.replicas == 1,
            [only] => match budget::spare_at_full_health(only, workload) {
                Some(..0) => false,
                spare => workload.replicas == 1 || spare == Some(0),
            },
            // No eviction could follow.
            _ => false,
        };
        let mut downtime = None;
        if wants_handover {
            let Some(why) = self.handover_obstacle(pod, workload) else { return Route::Handover };
            downtime = alone(why);
        }
        let guard = match (budgets.is_empty() && workload.replicas > 1, stateful) {
            (false, _) => Guard::Starts,
            (true, true) => Guard::OnePod,
            (true, false) => Guard::Half,
        };
        Route::Evict(guard, downtime)
    }

    pub(super) fn handover_obstacle(&self, pod: &Pod, workload: &Workload) -> Option<String> {
        handover::obstacle(pod, workload, self.node, self.world)
    }

    fn refusal(&self, pod: &Pod, rule: Option<&DrainRule>) -> Option<Blocker> {
        // A rule that covers every pod says how pods leave, not that these ones may be lost.
        let named = rule.is_some_and(|rule| {
            matches!(rule.action, RuleAction::Evict | RuleAction::Delete)
                && (rule.pod_selector.as_ref().is_some_and(|selector| !selector.is_empty())
                    || !rule.namespaces.is_empty())
        });
        let mut precious = pod.volumes.empty_dirs.iter().filter(|volume| !volume.scratch).peekable();
        let (reason, message) = if pod.maker().is_none() && self.options.unmanaged_pods == Consent::Block && !named {
            let message =
                "no controller would re-create it. Allow that with spec.drain.unmanagedPods: Evict, or delete it.";
            (BlockerReason::Unmanaged, message.into())
        } else if precious.peek().is_some() && self.options.empty_dir == Consent::Block {
            let names = some_of(precious.map(|volume| &volume.name));
            (
                BlockerReason::LocalData,
                format!("its emptyDir data ({names}) would be lost. Allow that with spec.drain.emptyDir: Evict."),
            )
        } else if self.would_return(pod) {
            (
                BlockerReason::KeepsReturning,
                format!("its replacement can only run on this node. {KEEPS_RETURNING_REMEDY}"),
            )
        } else {
            return None;
        };
        Some(Blocker::new(reason, message).needs_action(true))
    }

    /// Evicting such a pod restarts it for nothing, and the node would look empty for a moment.
    fn would_return(&self, pod: &Pod) -> bool {
        let (world, namespace) = (self.world, &pod.meta.namespace);
        let pinned_to = pod.maker().and_then(|maker| {
            let stateful_set =
                || world.stateful_sets.get(namespace, &maker.name).filter(|set| set.meta.uid == maker.uid);
            replica_set(maker, namespace, world)
                .map(|set| &set.pinned_to)
                .or_else(|| stateful_set().map(|set| &set.pinned_to))
        });
        pinned_to.is_some_and(|pinned_to| {
            pinned_to.as_ref() == Some(&self.node.meta.name)
                || (pod.placement.tolerates_cordon() && fit::alternatives(pod, self.node, world).next().is_none())
        })
    }

    pub(super) fn namespace_is_terminating(&self, pod: &Pod) -> bool {
        self.world.namespaces.named(&pod.meta.namespace).is_some_and(|namespace| namespace.meta.deleted.is_some())
    }

    pub(super) fn is_operator(&self, pod: &Pod) -> bool {
        let (key, value) = marks::OPERATOR_LABEL;
        pod.labels.get(key) == Some(value)
    }
}

pub(super) const KEEPS_RETURNING_REMEDY: &str =
    "Remove its template's nodeName or its toleration of the cordon, or leave it with a Skip rule.";

fn waiting(pod: &Pod, rule: Option<&DrainRule>) -> Blocker {
    let asked_by = pod
        .lifecycle
        .do_not_disrupt
        .map(|it| it.annotation)
        .filter(|_| rule.is_none())
        .map_or("a Wait rule".into(), |key| format!("its annotation {key}"));
    let endless = ["ReplicaSet", "StatefulSet"].iter().any(|kind| pod.is_made_by(kind));
    let outlook = if endless { ", which a service never does" } else { "" };
    let message =
        format!("{asked_by} asks to wait until it finishes{outlook}. A Move rule in spec.drain.rules overrides that.");
    Blocker::new(BlockerReason::WaitingForCompletion, message).needs_action(endless)
}
