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

fn volume_claim(incoming: &Incoming, name: &String, node: &Node) -> Fit {
    let (world, namespace) = (incoming.world, &incoming.pod.meta.namespace);
    let claim = world.volume_claims.get(namespace, name);
    let Some((claim, volume)) = claim.and_then(|claim| Some((claim, world.volumes.named(claim.volume.as_ref()?)?)))
    else {
        return Fit::Unknown(Unmodelled::Volume);
    };
    if !volume.node_affinity.as_ref().is_none_or(|affinity| affinity.selects_by_labels(node)) || !in_zone(volume, node)
    {
        return Fit::Excluded(Constraint::Volume);
    }
    let holds_it = |other: &Pod| other.volumes.claims.contains(name) && incoming.sees(other);
    let holder = if claim.exclusive { world.pods.in_namespace(namespace).find(|other| holds_it(other)) } else { None };
    match holder {
        Some(holder) => Fit::Excluded(Constraint::Volume).unless_preempted(incoming.could_preempt(holder)),
        None => Fit::Fits,
    }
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
