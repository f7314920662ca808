//! A pod's workload: how many replicas it should have, and which pods it has.

use std::sync::Arc;

use crate::{
    api::{Blocker, BlockerReason},
    cluster::{
        World,
        model::{Deployment, Owner, Pod, ReplicaSet, Trouble},
    },
};

pub struct Workload<'a> {
    /// Kind, namespace and name.
    pub title: String,
    pub replicas: usize,
    /// Its unfinished pods, released ones included.
    pub members: Vec<&'a Pod>,
    pub deployment: Option<&'a Deployment>,
    replica_sets: &'a [Arc<ReplicaSet>],
    /// Pods that the start guard stopped.
    stopped: Vec<&'a Pod>,
}

impl<'a> Workload<'a> {
    /// `peak` gives the most pods seen so far of an owner whose replica count drydock can't read.
    pub fn of(pod: &'a Pod, maker: &'a Owner, world: &'a World, peak: impl Fn(&str) -> usize) -> Self {
        let namespace = &pod.meta.namespace;
        let replica_set = replica_set(maker, namespace, world);
        // A released pod names its Deployment itself, and may outlive its ReplicaSet.
        let parent =
            if pod.handover.is_some() { pod.controller() } else { replica_set.and_then(|set| set.controller.as_ref()) };
        let parent = parent.filter(|owner| &*owner.kind == "Deployment");
        let deployment = parent.and_then(|owner| {
            world.deployments.get(namespace, &owner.name).filter(|found| found.meta.uid == owner.uid)
        });
        let (top, replica_sets, pods): (_, _, Vec<&Pod>) = match parent.filter(|_| deployment.is_some()) {
            Some(owner) => {
                let sets = world.replica_sets.by(&owner.uid);
                (owner, sets, sets.iter().flat_map(|set| world.pods.by(&set.meta.uid)).map(|pod| &**pod).collect())
            }
            None => {
                let sets = replica_set.map(std::slice::from_ref).unwrap_or_default();
                (maker, sets, world.pods.by(&maker.uid).iter().map(|pod| &**pod).collect())
            }
        };
        let stopped =
            pods.iter().copied().filter(|pod| matches!(pod.trouble.as_deref(), Some(Trouble::Stopped(_)))).collect();
        let members: Vec<_> = pods.into_iter().filter(|pod| !pod.is_finished()).collect();
        let stateful_set = || world.stateful_sets.get(namespace, &maker.name).filter(|set| set.meta.uid == maker.uid);
        let counted = || {
            let active = members.iter().filter(|pod| pod.is_active()).count();
            let ready_or_leaving = members.iter().filter(|pod| pod.ready || !pod.is_active()).count();
            // Leaving pods count only until a peak is known: later they may overlap with their replacements.
            Some(peak(&maker.uid)).filter(|peak| *peak > 0).unwrap_or(ready_or_leaving).max(active)
        };
        let replicas = (deployment.map(|found| found.replicas))
            .or(replica_set.map(|set| set.replicas))
            .or_else(|| stateful_set().map(|set| set.replicas))
            .unwrap_or_else(counted);
        let title = format!("{} {namespace}/{}", top.kind, top.name);
        Self { title, replicas, members, deployment: deployment.map(|found| &**found), replica_sets, stopped }
    }

    /// Why the workload is short of Ready pods, as a blocker on a pod that waits for it. `need` opens the message.
    pub fn shortfall(&self, need: &str) -> Blocker {
        let waiting = || self.members.iter().filter(|pod| pod.is_active() && !pod.ready);
        let troubled = waiting().find_map(|pod| Some((&pod.meta, pod.trouble.as_deref()?)));
        let refused = self
            .replica_sets
            .iter()
            .filter(|set| set.replicas > 0)
            .find_map(|set| Some((&set.meta, set.failure.as_ref()?)));
        let (reason, detail) = match (troubled, refused) {
            (Some((pod, Trouble::Unschedulable(why))), _) => (
                BlockerReason::ReplacementUnschedulable,
                format!("The scheduler finds no node for {pod}: {why} Add capacity, or give another node back."),
            ),
            (Some((pod, Trouble::Waiting(why) | Trouble::Stopped(why))), _) => (
                BlockerReason::ReplacementFailing,
                format!("{pod} does not start ({why}). Fix it, or let this pod go with an Evict rule."),
            ),
            (None, Some((set, why))) => (
                BlockerReason::ReplacementFailing,
                format!("ReplicaSet {set} cannot create a pod: {why}. Lift that limit."),
            ),
            (None, None) => {
                let pod = waiting().next().map_or("a new pod".into(), |pod| pod.meta.to_string());
                (BlockerReason::WaitingForReplacement, format!("Waiting for {pod} to become Ready."))
            }
        };
        let needs_action = reason != BlockerReason::WaitingForReplacement;
        Blocker::new(reason, format!("{need} {detail}")).object(&self.title).needs_action(needs_action)
    }

    /// Set while the workload is short of a pod because the start guard stopped one that was made since `start`.
    pub fn failed_replacement(&self, start: jiff::Timestamp) -> Option<Blocker> {
        let short =
            self.members.iter().filter(|pod| pod.is_serving() && pod.handover.is_none()).count() < self.replicas;
        let pod = self.stopped.iter().find(|pod| short && pod.meta.created.as_second() >= start.as_second())?;
        let Trouble::Stopped(why) = pod.trouble.as_deref()? else { return None };
        let message = format!(
            "{} could not start its replacement {} ({why}), so no more of its pods are taken. Fix that, or let them go with an Evict rule.",
            self.title, pod.meta
        );
        Some(Blocker::new(BlockerReason::ReplacementFailing, message).object(&self.title).needs_action(true))
    }
}

pub fn replica_set<'a>(owner: &Owner, namespace: &str, world: &'a World) -> Option<&'a Arc<ReplicaSet>> {
    world.replica_sets.get(namespace, &owner.name).filter(|set| set.meta.uid == owner.uid)
}
