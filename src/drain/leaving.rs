//! What can still hold a node after its pods were told to go.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::{Decision, Drain, Route, plan::Alarm};
use crate::{
    api::{Blocker, BlockerReason},
    cluster::model::Pod,
    text::{quote, some_of},
};

/// How long past its grace period a pod may take before it is called stuck.
const TEARDOWN: SignedDuration = SignedDuration::from_secs(10);

impl Drain<'_> {
    /// The blocker of a pod on the [`Route::Leaving`], if it is not simply using its grace period.
    pub(super) fn lingering(&self, pod: &Pod, alarm: &mut Alarm) -> Option<Blocker> {
        let node = &self.node.meta.name;
        let overdue =
            pod.meta.deleted.is_some_and(|due| alarm.passed(due.checked_add(TEARDOWN).unwrap_or(Timestamp::MAX)));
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
        } else {
            self.namespace_is_terminating(pod).then(|| namespace_terminating(pod))
        }
    }

    /// A blocker for each volume that is attached to the node and used by no pod that stays.
    pub(super) fn attached_volumes(&self, decisions: &[Decision]) -> Vec<Blocker> {
        let staying =
            decisions.iter().filter(|decision| matches!(decision.route, Route::Stay(_)) && !decision.pod.is_finished());
        let staying: Vec<_> = staying.map(|decision| &decision.pod).collect();
        let claims = staying.iter().flat_map(|pod| {
            let names = pod.volumes.claims.iter().chain(&pod.volumes.ephemeral_claims);
            names.filter_map(|name| self.world.volume_claims.get(&pod.meta.namespace, name))
        });
        let in_use: HashSet<_> = claims.filter_map(|claim| claim.volume.as_ref()).collect();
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
