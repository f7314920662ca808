//! Where a pod's volumes and devices can be used.

use super::{Constraint, Fit, Incoming, Unmodelled};
use crate::cluster::model::{Node, Pod, TOPOLOGY_LABELS, Volume};

pub(super) fn fit(incoming: &Incoming, node: &Node) -> Fit {
    let pod = incoming.pod;
    let mut worst = Fit::Fits;
    if !pod.volumes.ephemeral_claims.is_empty() || pod.volumes.single_node_disk.is_some() {
        worst = Fit::Unknown(Unmodelled::Volume);
    }
    if pod.placement.has_device_templates {
        worst = Fit::Unknown(Unmodelled::Device);
    }
    let volumes = pod.volumes.claims.iter().map(|name| volume_claim(incoming, name, node));
    let devices = pod.placement.device_claims.iter().map(|name| device_claim(incoming, name, node));
    volumes.chain(devices).fold(worst, Fit::max)
}

/// The pods that have a ReadWriteOncePod claim of the incoming pod's.
pub(super) fn exclusive_holders<'a>(incoming: &Incoming<'a>) -> Vec<&'a Pod> {
    let (world, mut holders) = (incoming.world, Vec::new());
    for claim in world.volume_claims_of(incoming.pod).filter(|claim| claim.exclusive) {
        let holds_it =
            |pod: &&Pod| pod.volumes.claims.iter().any(|name| **name == *claim.meta.name) && incoming.sees(pod);
        holders.extend(world.pods.in_namespace(&claim.meta.namespace).map(|pod| &**pod).filter(holds_it));
    }
    holders
}

fn volume_claim(incoming: &Incoming, name: &str, node: &Node) -> Fit {
    let world = incoming.world;
    // The scheduler refuses a claim that is being deleted, but a StatefulSet would make a new one.
    if let Some(claim) = world.volume_claims.get(&incoming.pod.meta.namespace, name)
        && !claim.pending
        && claim.meta.deleted.is_none()
        && let Some(volume) = claim.volume.as_ref().and_then(|name| world.volumes.named(name))
    {
        let has_affinity = volume.node_affinity.as_ref().is_none_or(|affinity| affinity.selects_by_labels(node));
        return if has_affinity && in_zone(volume, node) { Fit::Fits } else { Fit::Excluded(Constraint::Volume) };
    }
    Fit::Unknown(Unmodelled::Volume)
}

fn in_zone(volume: &Volume, node: &Node) -> bool {
    // The scheduler takes a node with none of these labels to be in a cluster of one zone.
    let has_topology = || TOPOLOGY_LABELS.as_flattened().iter().any(|key| node.labels.get(key).is_some());
    volume.topology.iter().all(|(key, values)| {
        let present_name = TOPOLOGY_LABELS.iter().find(|[_, older]| *older == key).map_or(key, |[present, _]| present);
        let value = node.labels.get(key).or(node.labels.get(present_name));
        values.split("__").any(|listed| Some(listed) == value) || !has_topology()
    })
}

fn device_claim(incoming: &Incoming, name: &str, node: &Node) -> Fit {
    let claim = incoming.world.looked_up.device_claim(&incoming.pod.meta.namespace, name);
    match claim.and_then(|claim| claim.allocation.as_ref()) {
        None => Fit::Unknown(Unmodelled::Device),
        Some(allocation) if allocation.node_selector.as_ref().is_none_or(|nodes| nodes.selects(node)) => Fit::Fits,
        Some(_) => Fit::Excluded(Constraint::Device),
    }
}
