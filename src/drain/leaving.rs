//! What can still hold a node after its pods were told to go.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::{Decision, Drain, pass::Pass};
use crate::{
    api::{Blocker, BlockerReason},
    cluster::model::Pod,
    text::{quote, some_of},
};

/// How long past its grace period a pod may take before it is called stuck.
const TEARDOWN: SignedDuration = SignedDuration::from_secs(10);
/// Most pods stop sooner than this, and are not worth a line in status.
const WORTH_NAMING: SignedDuration = SignedDuration::from_secs(3);

/// When a terminating pod should be gone at the latest.
pub(super) fn overdue_at(pod: &Pod) -> Option<Timestamp> {
    pod.meta.deleted.map(|due| due.checked_add(TEARDOWN).unwrap_or(Timestamp::MAX))
}

impl Pass<'_> {
    /// The blocker of a pod that is on its way out.
    pub(super) fn lingering(&self, pod: &Pod) -> Option<Blocker> {
        let node = &self.node.meta.name;
        let overdue = overdue_at(pod).is_some_and(|at| self.clock.passed(at));
        if pod.awaits_kubelet() && !self.node.ready {
            let message = format!(
                "node {node} is not Ready, so no kubelet confirms that the pod has stopped. Bring the node back, or retire it with a Machine."
            );
            let blocker = Blocker::new(BlockerReason::NodeUnreachable, message).object(format!("Node {node}"));
            Some(blocker.needs_action(overdue || self.node.unreachable))
        } else if overdue {
            let message = if pod.awaits_kubelet() {
                format!(
                    "its grace period is over and the kubelet has not confirmed its end. See the kubelet's log on {node}."
                )
            } else {
                format!(
                    "it is held by the finalizers {}. Check the controllers that own them.",
                    some_of(pod.finalizers.iter())
                )
            };
            Some(Blocker::new(BlockerReason::StuckTerminating, message).needs_action(true))
        } else if self.namespace_is_terminating(pod) {
            Some(namespace_terminating(pod))
        } else {
            let due = pod.meta.deleted.filter(|_| pod.grace > 0)?;
            let since = due - SignedDuration::from_secs(pod.grace.into());
            let message = || format!("it is stopping. Its grace period ends at {due:.0}.");
            self.clock.passed(since + WORTH_NAMING).then(|| Blocker::new(BlockerReason::Terminating, message()))
        }
    }
}

impl Drain<'_> {
    /// A blocker for each volume that is attached to the node and used by no pod that stays.
    pub(super) fn attached_volumes(&self, decisions: &[Decision]) -> Vec<Blocker> {
        let staying = decisions.iter().filter(|decision| !decision.has_to_leave() && !decision.pod.is_finished());
        let staying: Vec<_> = staying.map(|decision| &decision.pod).collect();
        let in_use: HashSet<_> = staying.iter().flat_map(|pod| self.world.volumes_of(pod)).collect();
        // A disk that is written straight into a pod can't be traced to it.
        let inline_in_use = staying.iter().any(|pod| pod.volumes.single_node_disk.is_some());
        let attachments = self.world.attachments.by(&self.node.meta.name).iter();
        attachments
            .filter(|attachment| attachment.volume.as_ref().map_or(!inline_in_use, |volume| !in_use.contains(volume)))
            .map(|attachment| {
                let volume = attachment.volume.as_ref().unwrap_or(&attachment.meta.name);
                let detail = match &attachment.detach_error {
                    Some(error) => format!("Its storage driver cannot detach it: {}", quote(error)),
                    None => "Waiting for its storage driver to detach it.".into(),
                };
                Blocker::new(
                    BlockerReason::VolumeAttached,
                    format!("volume {volume} is still attached to the node. {detail}"),
                )
                .object(format!("VolumeAttachment {}", attachment.meta))
                .needs_action(attachment.detach_error.is_some())
            })
            .collect()
    }
}

impl Pod {
    /// It is deleted, and what keeps it is not just a finalizer.
    pub(super) fn awaits_kubelet(&self) -> bool {
        self.meta.deleted.is_some() && (self.grace > 0 || self.finalizers.is_empty())
    }
}

pub(super) fn namespace_terminating(pod: &Pod) -> Blocker {
    let namespace = &pod.meta.namespace;
    let message = format!("namespace {namespace} is being deleted, which removes the pod. Waiting for that.");
    Blocker::new(BlockerReason::NamespaceTerminating, message).object(format!("Namespace {namespace}"))
}
