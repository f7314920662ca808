//! What the pods on a node use up: resources, host ports and volume attachments.

use std::collections::HashSet;

use super::{Constraint, Fit, Incoming, Shortage, Unmodelled, is_among};
use crate::cluster::model::{Node, PODS, Pod, Text};

pub(super) fn fit(incoming: &Incoming, node: &Node, victims: &[&Pod]) -> Fit {
    let present: Vec<_> = incoming.pods_on(node).filter(|pod| !is_among(pod, victims)).collect();
    if let Some(conflict) = host_port_conflict(incoming.pod, &present) {
        return conflict;
    }
    if let Some(resource) = lacking_resource(incoming.pod, node, &present) {
        return Fit::NoRoom(Shortage::Resource(resource));
    }
    attachments(incoming, node, &present)
}

fn host_port_conflict(pod: &Pod, present: &[&Pod]) -> Option<Fit> {
    let mut conflict = None;
    for port in &pod.placement.host_ports {
        for other in present {
            if other.placement.host_ports.iter().any(|held| held.conflicts_with(port)) {
                if other.meta.uid == pod.meta.uid || (pod.maker().is_some() && other.maker() == pod.maker()) {
                    return Some(Fit::Excluded(Constraint::HostPort));
                }
                conflict = Some(Fit::NoRoom(Shortage::HostPort));
            }
        }
    }
    conflict
}

fn lacking_resource(pod: &Pod, node: &Node, present: &[&Pod]) -> Option<Text> {
    // Amounts are in thousandths.
    if present.len() as i64 >= node.allocatable.get(PODS) / 1000 {
        return Some(PODS.into());
    }
    for (name, wanted) in pod.placement.requests.iter().filter(|(_, wanted)| *wanted > 0) {
        let needed = present.iter().map(|other| other.placement.requests.get(name)).fold(wanted, i64::saturating_add);
        if needed > node.allocatable.get(name) {
            return Some(name.clone());
        }
    }
    None
}

fn attachments(incoming: &Incoming, node: &Node, present: &[&Pod]) -> Fit {
    let (world, name) = (incoming.world, &node.meta.name);
    if incoming.pod.volumes.claims.is_empty() {
        return Fit::Fits;
    }
    let Some(csi_node) = world.csi_nodes.named(name) else { return Fit::Fits };
    let in_use: HashSet<&Text> = present.iter().flat_map(|pod| world.volumes_of(pod)).collect();
    let added: HashSet<&Text> = world.volumes_of(incoming.pod).filter(|volume| !in_use.contains(volume)).collect();
    // The attachments of a pod that is taken to be gone go with it.
    let gone = world.pods.by(name).iter().filter(|pod| (incoming.assume.gone)(pod));
    let released: HashSet<&Text> = gone.flat_map(|pod| world.volumes_of(pod)).collect();
    let attached = world.attachments.by(name).iter().filter_map(|attachment| attachment.volume.as_ref());
    let lingering = attached.filter(|volume| !in_use.contains(volume) && !released.contains(volume)).collect();

    let mut fit = Fit::Fits;
    for (driver, limit) in &csi_node.limits {
        let is_its = |volume: &str| world.volumes.named(volume).is_some_and(|it| it.driver.as_ref() == Some(driver));
        let count = |volumes: &HashSet<&Text>| volumes.iter().filter(|volume| is_its(volume)).count();
        if count(&added) == 0 {
            continue;
        }
        let needed = count(&in_use) + count(&added);
        if needed > *limit {
            return Fit::NoRoom(Shortage::Attachments);
        }
        // Only newer schedulers count an attachment that no pod uses, and it is probably about to go.
        if needed + count(&lingering) > *limit {
            fit = Fit::Unknown(Unmodelled::Volume);
        }
    }
    fit
}
