//! What the pods on a node use up: resources, host ports and volume attachments.

use std::collections::HashSet;

use super::{Constraint, Fit, Incoming, Shortage};
use crate::cluster::model::{Node, PODS, Pod, Text};

pub(super) fn fit(incoming: &Incoming, node: &Node) -> Fit {
    let present = incoming.pods_on(node);
    match beside(incoming, node, present.clone()) {
        Fit::Fits => Fit::Fits,
        miss => {
            let after_preemption = beside(incoming, node, present.filter(|other| !incoming.could_preempt(other)));
            miss.unless_preempted(after_preemption == Fit::Fits)
        }
    }
}

fn beside<'a>(incoming: &Incoming<'a>, node: &Node, present: impl Iterator<Item = &'a Pod> + Clone) -> Fit {
    let (pod, placement) = (incoming.pod, &incoming.pod.placement);
    for port in &placement.host_ports {
        let holds_it = |other: &&Pod| other.placement.host_ports.iter().any(|held| held.conflicts_with(port));
        match present.clone().find(holds_it) {
            Some(holder) if holder.maker() == pod.maker() => return Fit::Excluded(Constraint::HostPort),
            Some(_) => return Fit::NoRoom(Shortage::HostPort),
            None => {}
        }
    }
    if present.clone().map(|_| 1000).sum::<i64>() >= node.allocatable.get(PODS) {
        return Fit::NoRoom(Shortage::Resource(PODS.into()));
    }
    for (name, wanted) in placement.requests.iter().filter(|(_, wanted)| *wanted > 0) {
        let needed = present.clone().map(|other| other.placement.requests.get(name)).fold(wanted, i64::saturating_add);
        if needed > node.allocatable.get(name) {
            return Fit::NoRoom(Shortage::Resource(name.clone()));
        }
    }
    if exceeds_attachment_limit(incoming, node, present) { Fit::NoRoom(Shortage::Attachments) } else { Fit::Fits }
}

fn exceeds_attachment_limit<'a>(incoming: &Incoming<'a>, node: &Node, present: impl Iterator<Item = &'a Pod>) -> bool {
    let (world, name) = (incoming.world, &node.meta.name);
    let Some(drivers) = world.csi_nodes.named(name).filter(|_| !incoming.pod.volumes.claims.is_empty()) else {
        return false;
    };
    let mut attached: HashSet<&Text> = present.flat_map(|other| world.volumes_of(other)).collect();
    // An attachment counts even if no pod uses it any more, but one of a pod that is taken to be gone goes with it.
    let is_used = |volume: &Text| world.pods.by(name).iter().any(|pod| world.volumes_of(pod).any(|own| own == volume));
    let attachments = world.attachments.by(name).iter().filter_map(|attachment| attachment.volume.as_ref());
    attached.extend(attachments.filter(|volume| !is_used(volume)));
    let added: HashSet<&Text> = world.volumes_of(incoming.pod).filter(|volume| !attached.contains(volume)).collect();
    drivers.limits.iter().any(|(driver, limit)| {
        let is_its = |volume: &&&Text| world.volumes.named(volume).is_some_and(|it| it.driver.as_ref() == Some(driver));
        let added = added.iter().filter(is_its).count();
        added > 0 && attached.iter().filter(is_its).count() + added > *limit
    })
}
