//! Where a pod's replacement could run. Capacity is left to the scheduler.

use crate::cluster::{
    World,
    model::{Claim, Node, Pod},
};

/// Whether the pod's selectors, node affinity, tolerations and volumes allow this node when it is in service.
pub fn suits(pod: &Pod, node: &Node, world: &World) -> bool {
    let volumes = world.volume_claims_of(pod).filter_map(|claim| world.volumes.named(claim.volume.as_ref()?));
    // These two families follow a node's cordon and health.
    let mut lasting_taints = node.taints.iter().filter(|taint| {
        let passing = ["unschedulable", "not-ready", "unreachable"];
        taint.key.strip_prefix("node.kubernetes.io/").is_none_or(|name| !passing.contains(&name))
    });
    pod.placement.selects(node)
        && lasting_taints.all(|taint| pod.placement.tolerates(taint))
        && volumes.filter_map(|volume| volume.node_affinity.as_ref()).all(|affinity| affinity.selects(node))
}

/// The other nodes that suit the pod, in service or not.
pub fn alternatives<'a>(pod: &'a Pod, here: &'a Node, world: &'a World) -> impl Iterator<Item = &'a Node> {
    let others = world.nodes.iter().filter(|node| node.meta.uid != here.meta.uid && node.meta.deleted.is_none());
    others.map(|node| &**node).filter(move |node| suits(pod, node, world))
}

/// A node that drydock itself has out is worth waiting for: otherwise two drains at once would take down a workload
/// that each alone leaves up.
pub fn has_somewhere_to_go(pod: &Pod, here: &Node, world: &World) -> bool {
    fits_now(pod, here, world) || alternatives(pod, here, world).any(|other| returns_first(other, here, world))
}

fn fits_now(pod: &Pod, here: &Node, world: &World) -> bool {
    alternatives(pod, here, world).any(Node::in_service)
}

/// Whether `other` is drained for maintenance that does not, in turn, wait for `here`.
fn returns_first(other: &Node, here: &Node, world: &World) -> bool {
    let claims = world.claims.by(&other.meta.name);
    let Some(other_turn) = turn(other, world) else { return false };
    let stays_out = !other.cordoned_by_us || claims.iter().any(|claim| claim.retires_node());
    let could_wait_for_us = || {
        let mut movers =
            world.pods.by(&other.meta.name).iter().filter(|pod| pod.is_active() && !pod.is_made_by("DaemonSet"));
        movers.any(|pod| !pod.mirror && suits(pod, here, world) && !fits_now(pod, other, world))
    };
    !stays_out && (turn(here, world).is_none_or(|own_turn| other_turn < own_turn) || !could_wait_for_us())
}

/// A node's place in the order of drains.
fn turn<'a>(node: &'a Node, world: &World) -> Option<(jiff::Timestamp, &'a str)> {
    let claims = world.claims.by(&node.meta.name).iter();
    let admitted = claims.filter_map(|claim| Claim::drain_grant(claim)).map(|grant| grant.at.0).min();
    admitted.map(|at| (at, &*node.meta.name))
}
