//! Which queued nodes get the `PreferNoSchedule` taint, so that pods that are moving do not have to move again.
//!
//! The scheduler weighs that taint above spreading, and Karpenter buys a node to avoid it. So it is on few nodes, briefly.

use std::collections::{BTreeMap, HashSet};

use crate::{
    api::{BlockerReason, condition::STALLED},
    cluster::{
        World,
        model::{Claim, Node, Pod, Text},
    },
    placement::suits,
};

/// Each costs two writes for every drain, and nodes further back are drained much later anyway.
const MOST: usize = 16;

/// `queued` is in the order of the queue.
pub(super) fn to_taint<'a>(drains: &[(&Claim, &Node)], queued: &[&'a Node], world: &World) -> HashSet<&'a Text> {
    if queued.is_empty() {
        return HashSet::new();
    }
    let moving = drains.iter().flat_map(|(claim, _)| moving_pods(claim, world));
    let one_per_owner: BTreeMap<_, _> = moving.filter_map(|pod| Some((&pod.maker()?.uid, pod))).collect();
    let attracts_one = |node: &&&Node| node.in_service() && one_per_owner.values().any(|pod| suits(pod, node, world));
    let mut tainted: Vec<&Node> = queued.iter().filter(attracts_one).take(MOST).copied().collect();

    let out: HashSet<_> = drains.iter().map(|(_, node)| &node.meta.name).collect();
    for (owner, pod) in one_per_owner {
        let is_free = |node: &&Node| {
            let is_tainted = || tainted.iter().any(|other| other.meta.name == node.meta.name);
            node.in_service() && !out.contains(&node.meta.name) && !is_tainted() && suits(pod, node, world)
        };
        // With a node for each replica, the taint can't bunch them up.
        let replicas = world.replica_set_of(pod).map_or(world.pods.by(owner).len(), |set| set.replicas);
        let free = world.nodes.iter().map(|node| &**node).filter(is_free).take(replicas).count();
        let mut to_free = if free == 0 { usize::MAX } else { replicas - free };
        while to_free > 0
            && let Some(last) = tainted.iter().rposition(|node| suits(pod, node, world))
        {
            tainted.remove(last);
            to_free -= 1;
        }
    }
    tainted.into_iter().map(|node| &node.meta.name).collect()
}

fn moving_pods<'a>(claim: &'a Claim, world: &'a World) -> impl Iterator<Item = &'a Pod> {
    let is_at_work = (claim.is_draining() || claim.drain_grant().is_none()) && !claim.is(STALLED);
    let is_held = |pod: &Pod| {
        let mut lasting = claim.status.blockers.iter().filter(|blocker| {
            blocker.waits_for_node.is_some() || blocker.reason == BlockerReason::WaitingForCompletion
        });
        lasting.any(|blocker| blocker.subject() == pod.meta.to_string())
    };
    let pods = if is_at_work { world.pods.by(&claim.node) } else { &[] };
    pods.iter()
        .map(|pod| &**pod)
        .filter(move |pod| !pod.is_finished() && !pod.mirror && !world.is_daemon(pod) && !is_held(pod))
}
