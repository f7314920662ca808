//! Whether starts fail across the cluster. A replacement would then fail too, and no one node is to blame.

use std::collections::{HashMap, HashSet};

use super::book::Stuck;
use crate::cluster::World;

/// Fewer than this is somebody's broken template.
const WORKLOADS: usize = 3;
/// In a large cluster an outage shows only where new pods happen to land, long before that is most nodes.
const ENOUGH_NODES: usize = 10;

/// When a pod last got a sandbox, a network and a container there, in Unix seconds.
pub fn last_start_on(node: &str, world: &World) -> Option<i64> {
    let networked = world.pods.by(node).iter().filter(|pod| !pod.host_network);
    networked.filter_map(|pod| pod.started).max().map(|second| second.get().into())
}

/// `stuck` is in order of age. Pods count from their first failure, so that the brake is on before any reaches the cap.
pub fn is_cluster_wide(stuck: &[Stuck], world: &World) -> bool {
    let mut last_starts = HashMap::new();
    let nothing_started_since = |stuck: &&Stuck| {
        let last_start = last_starts.entry(stuck.node.clone()).or_insert_with(|| last_start_on(stuck.node, world));
        *last_start <= Some(stuck.since.as_second())
    };
    let failing: Vec<_> = stuck.iter().filter(nothing_started_since).collect();
    let nodes: HashSet<_> = failing.iter().map(|stuck| stuck.node).collect();
    let workloads: HashSet<_> =
        failing.iter().map(|stuck| stuck.pod.controller().map_or(&stuck.pod.meta.uid, |owner| &owner.uid)).collect();
    let ready = || world.nodes.iter().filter(|node| node.ready).map(|node| &node.meta.name);
    if workloads.len() < WORKLOADS || nodes.len() < (ready().count() / 2 + 1).clamp(2, ENOUGH_NODES) {
        return false;
    }
    // The median, so that one pod that has been stuck for weeks does not date the outage.
    let onset = failing[failing.len() / 2].since.as_second();
    let working = ready().filter(|node| !nodes.contains(node) && last_start_on(node, world) > Some(onset));
    working.count() < nodes.len()
}
