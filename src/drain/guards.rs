//! What drydock itself waits for before it lets a pod go: handovers and the implicit budgets.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{
    Action, Drain, Guard, fit, handover,
    pacing::paced,
    plan::{Alarm, Pass, Step, Subject},
    route::KEEPS_RETURNING_REMEDY,
    workload::{Workload, replica_set},
};
use crate::{
    api::{Blocker, BlockerReason},
    cluster::model::{Owner, Pod},
};

/// One or two late pods can be the scheduler's race with the cordon. More are a pattern.
const RETURNS_TOLERATED: u32 = 3;
const RETURNS_PAUSE: SignedDuration = SignedDuration::from_mins(5);

impl Drain<'_> {
    pub(super) fn keeps_returning(&self, subject: &Subject, alarm: &mut Alarm) -> Option<Blocker> {
        let pod = subject.pod;
        let untouched = subject.arrived_late && pod.handover.is_none() && !self.ledger.may_be_going(pod);
        let returns = self.ledger.returns(&self.node.meta.name, &pod.maker().filter(|_| untouched)?.uid)?;
        (returns.count >= RETURNS_TOLERATED && !alarm.passed(returns.last + RETURNS_PAUSE)).then(|| {
            let message = format!("its controller keeps putting pods on this node. {KEEPS_RETURNING_REMEDY}");
            Blocker::new(BlockerReason::KeepsReturning, message).needs_action(true)
        })
    }

    /// Whether a pod is Ready and no drain has asked for it.
    fn stays_up(&self, pod: &Pod, pass: &Pass) -> bool {
        pod.is_serving() && !self.ledger.may_be_going(pod) && !pass.taken_pods.contains(&pod.meta.uid)
    }

    /// A ReplicaSet with too many pods is about to delete one, and it may pick the one that a drain counts on.
    fn surplus(&self, pod: &Pod) -> Option<Blocker> {
        let set = replica_set(pod.maker()?, &pod.meta.namespace, self.world)?;
        let own = |pod: &&Arc<Pod>| pod.is_active() && (pod.handover.is_none() || self.ledger.may_be_restored(pod));
        (self.world.pods.by(&set.meta.uid).iter().filter(own).count() > set.replicas).then(|| {
            let message = format!("ReplicaSet {} is scaling down. Waiting to see which pods it keeps.", set.meta);
            Blocker::new(BlockerReason::WaitingForReplacement, message).object(format!("ReplicaSet {}", set.meta))
        })
    }

    pub(super) fn hand_over(&self, subject: &Subject, workload: &Workload, pass: &mut Pass) -> Step {
        let pod = subject.pod;
        let set = pod.maker().and_then(|maker| replica_set(maker, &pod.meta.namespace, self.world));
        let Some((set, deployment)) = set.and_then(|set| Some((set, set.controller.as_ref()?))) else {
            return (None, None);
        };
        if let Some(blocker) = self.surplus(pod) {
            return (None, Some(blocker));
        }
        if pod.handover.is_none() {
            // Blocking the owner's deletion would need a permission on Deployments.
            let owner = Owner { block_owner_deletion: None, ..deployment.clone() };
            return paced(pod, handover::release(pod, &owner).map(Action::Release), self.ledger, &mut pass.alarm);
        }
        // Only its own ReplicaSet counts: during a rollout, the pods of another may be about to go.
        let siblings = self.world.pods.by(&set.meta.uid).iter().filter(|other| other.meta.uid != pod.meta.uid);
        if siblings.filter(|other| self.stays_up(other, pass)).count() >= set.replicas {
            return self.evict(subject, pass);
        }
        let waiting = || workload.shortfall("it keeps serving until its replacement is Ready.");
        (None, Some(workload.failed_replacement(self.started).unwrap_or_else(waiting)))
    }

    /// The implicit budgets. They count every drain's evictions.
    pub(super) fn guard_objects(&self, pod: &Pod, guard: Guard, workload: &Workload, pass: &Pass) -> Option<Blocker> {
        if guard == Guard::None {
            return None;
        }
        if let Some(blocker) = workload.failed_replacement(self.started).or_else(|| self.surplus(pod)) {
            return Some(blocker);
        }
        let others = || workload.members.iter().filter(|other| other.meta.uid != pod.meta.uid);
        let others_up = || others().filter(|other| self.stays_up(other, pass)).count();
        let (title, replicas) = (&workload.title, workload.replicas);
        let need = match guard {
            Guard::Half if others_up() < replicas.div_ceil(2) => {
                format!("{title} keeps {} of its {replicas} pods Ready.", replicas.div_ceil(2))
            }
            Guard::OnePod if others_up() + 1 < replicas => format!("{title} gives up one pod at a time."),
            Guard::OneNode => {
                let down: Vec<_> = others().filter(|other| !self.stays_up(other, pass)).collect();
                let has_turn = !down.is_empty() && down.iter().all(|other| self.belongs_here(other));
                if has_turn || others_up() + 1 >= replicas {
                    return None;
                }
                let need = format!("{title} can't move and goes down one node at a time.");
                // The pods that it waits for are unschedulable by design, until their own node is back.
                return Some(Blocker {
                    reason: BlockerReason::WaitingForReplacement,
                    ..workload.shortfall(&need).needs_action(false)
                });
            }
            _ => return None,
        };
        Some(workload.shortfall(&need))
    }

    /// Whether a pod is on this node, or waits for it.
    fn belongs_here(&self, pod: &Pod) -> bool {
        match &pod.node {
            Some(node) => *node == self.node.meta.name,
            None => fit::alternatives(pod, self.node, self.world).next().is_none(),
        }
    }
}
