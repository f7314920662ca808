//! What becomes of a pod in a rehearsal, and what its controller does about that.

use std::sync::Arc;

use internment::ArcIntern;
use jiff::Timestamp;

use super::Rehearsal;
use crate::{
    api::marks::TEMPLATE_HASH,
    cluster::model::{EXCEEDED_QUOTA, Job, Meta, Owner, Pod, PodPhase, ReplicaSet, Text, Trouble},
    drain::handover,
};

impl Rehearsal {
    /// Whether the pod exists only in a rehearsal.
    pub fn is_made_up(pod: &Pod) -> bool {
        pod.meta.uid.ends_with('+')
    }

    pub(super) fn release(&mut self, pod: &Pod) {
        let deployment = self.world.replica_set_of(pod).and_then(|set| set.controller.clone());
        self.put(Pod {
            handover: handover::record_of(pod).map(Box::new),
            labels: ArcIntern::new(pod.labels.with(TEMPLATE_HASH, None)),
            owners: ArcIntern::new(Vec::from_iter(deployment)),
            ..pod.clone()
        });
        self.replace(pod);
    }

    pub(super) fn evict(&mut self, pod: &Pod) {
        self.delete::<Pod>(&pod.meta);
        self.start_those_waiting_for(pod);
        if let Some(job) = pod.maker().and_then(|owner| self.world.jobs.owner(&pod.meta.namespace, owner)) {
            self.put(Job { failed: job.failed + 1, ..Job::clone(job) });
        }
        self.replace(pod);
    }

    /// Replaces pods that have gone, where their ReplicaSets and StatefulSets have yet to.
    pub fn catch_up(&mut self, departed: &[Arc<Pod>]) {
        for pod in departed {
            let has_stated_size = self.world.replica_set_of(pod).is_some() || self.world.stateful_set_of(pod).is_some();
            if has_stated_size && self.world.pods.get(&pod.meta.namespace, &pod.meta.name).is_none() {
                self.replace(pod);
            }
        }
        self.settle();
    }

    pub(super) fn finish(&mut self, pod: &Pod) {
        self.delete::<Pod>(&pod.meta);
    }

    /// On a node without a kubelet, nothing confirms an eviction.
    pub(super) fn leave_terminating(&mut self, pod: &Pod) {
        let meta = Meta { deleted: Some(Timestamp::UNIX_EPOCH), ..pod.meta.clone() };
        self.put(Pod { meta, grace: 1, ..pod.clone() });
    }

    fn replace(&mut self, pod: &Pod) {
        let (world, Some(maker)) = (&self.world, pod.maker()) else { return };
        let own = || world.pods.by(&maker.uid).iter().filter(|other| other.is_active() && other.handover.is_none());
        let owed = self.uncreated.iter().filter(|other| other.maker() == Some(maker)).count();
        let wanted =
            world.replica_set_of(pod).map(|set| set.replicas).or(world.stateful_set_of(pod).map(|set| set.replicas));
        let is_replaced = match wanted {
            Some(replicas) => own().count() + owed < replicas,
            None => pod.is_active() && !world.is_unmanaged(pod) && (!pod.lifecycle.is_task || pod.is_made_by("Job")),
        };
        if is_replaced {
            self.uncreated.push(self.replacement(pod, maker));
        }
    }

    fn replacement(&self, pod: &Pod, maker: &Owner) -> Pod {
        let name = match pod.meta.name.split_once("'s replacement") {
            _ if pod.is_made_by("StatefulSet") => pod.meta.name.clone(),
            Some((original, _)) => format!("{original}'s replacement {}", pod.meta.uid.matches('+').count() + 1).into(),
            None => format!("{}'s replacement", pod.meta.name).into(),
        };
        Pod {
            meta: Meta { name, uid: replacement_uid(pod), created: self.now, deleted: None, ..pod.meta.clone() },
            node: None,
            labels: if pod.handover.is_some() {
                ArcIntern::new(pod.template_labels().into_owned())
            } else {
                pod.labels.clone()
            },
            owners: if pod.handover.is_some() { ArcIntern::new(vec![maker.clone()]) } else { pod.owners.clone() },
            phase: PodPhase::Pending,
            ready: false,
            grace: 0,
            handover: None,
            // A pod that crashes will do so on the next node too.
            trouble: pod.trouble.clone().filter(|trouble| pod.is_active() && matches!(**trouble, Trouble::Waiting(_))),
            ..pod.clone()
        }
    }

    pub(super) fn create(&mut self, pod: Pod) {
        let (exceeded, set) = (self.world.exceeded_quota(&pod, 1), self.world.replica_set_of(&pod).cloned());
        if let Some(set) = set.filter(|set| set.failure != exceeded) {
            if let Some(failure) = set.failure.as_ref().filter(|failure| !failure.contains(EXCEEDED_QUOTA)) {
                self.doubts.insert(
                    set.meta.uid.clone(),
                    format!("whether ReplicaSet {} can create pods: {failure}", set.meta),
                );
            }
            self.put(ReplicaSet { failure: exceeded.clone(), ..ReplicaSet::clone(&set) });
        }
        if exceeded.is_some() { self.uncreated.push(pod) } else { self.put(pod) }
    }
}

pub(super) fn replacement_uid(pod: &Pod) -> Text {
    format!("{}+", pod.meta.uid).into()
}
