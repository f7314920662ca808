//! Which change wakes which node.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::{Controller, fleet::Task};
use crate::{
    cluster::{
        Kind, World,
        cache::{Change, Subscriber},
        model::Text,
    },
    drain::node_marks,
};

/// A pod that is on its way out changes several times, and only the last pod's going is urgent.
pub const BATCH: Duration = Duration::from_millis(50);

impl Subscriber for Controller {
    fn changed(&self, change: &Change, world: &World) {
        let meta = change.meta;
        if matches!(change.kind, Kind::Claim | Kind::Policy | Kind::Node) {
            self.fleet.wake_in(Task::Admit, self.admission.lock().rest());
        }
        if change.removed && matches!(change.kind, Kind::Pod | Kind::Budget | Kind::Job) {
            self.ledger.lock().forget(&meta.uid, Timestamp::now());
        }
        let left_over = match change.kind {
            Kind::Claim => true,
            Kind::Node => world.nodes.named(&meta.name).is_some_and(|node| node_marks::is_marked(node)),
            Kind::Pod => world.pods.get(&meta.namespace, &meta.name).is_some_and(|pod| pod.handover.is_some()),
            _ => false,
        };
        if let Some(node) = change.node.filter(|node| left_over || !world.claims.by(node).is_empty()) {
            let others_are_leaving = || world.pods.by(node).iter().any(|pod| pod.meta.deleted.is_some());
            let can_wait = change.kind == Kind::Pod && meta.deleted.is_some() && others_are_leaving();
            self.nodes.wake_in(node.clone(), if can_wait { BATCH } else { Duration::ZERO });
        }
        if change.kind == Kind::Claim {
            self.wake_heirs(&meta.name, world);
        }
        // A pod can reach the cache before its DaemonSet does, and a DaemonSet can go before its pods.
        if change.kind == Kind::DaemonSet {
            let nodes = world.pods.by(&meta.uid).iter().filter_map(|pod| pod.node.as_ref());
            nodes
                .filter(|node| !world.claims.by(node).is_empty())
                .for_each(|node| self.nodes.wake_in(node.clone(), BATCH));
        }
        self.wake_interested(if change.kind == Kind::Namespace { &meta.name } else { &meta.namespace });
    }
}

impl Controller {
    /// Every node that has a claim, or something that a claim left behind.
    pub(super) fn wake_all(&self) {
        let world = self.cluster.cache.world();
        let claimed = world.claims.iter().map(|claim| &claim.node);
        let marked = world.nodes.iter().filter(|node| node_marks::is_marked(node)).map(|node| &node.meta.name);
        let released = world.pods.iter().filter(|pod| pod.handover.is_some()).filter_map(|pod| pod.node.as_ref());
        let nodes: BTreeSet<_> = claimed.chain(marked).chain(released).collect();
        nodes.into_iter().for_each(|node| self.nodes.wake(node.clone()));
        self.fleet.wake(Task::Admit);
    }

    /// The claimed nodes that will need the replica counts of a claim that is draining.
    fn wake_heirs(&self, claim: &str, world: &World) {
        let counts = world
            .claims
            .named(claim)
            .filter(|it| it.is_draining())
            .into_iter()
            .flat_map(|it| &it.status.replica_counts);
        let nodes = counts.flat_map(|count| world.pods.by(&count.uid)).filter_map(|pod| pod.node.as_ref());
        nodes.filter(|node| !world.claims.by(node).is_empty()).for_each(|node| self.nodes.wake_in(node.clone(), BATCH));
    }

    /// Holds for one change. Call it with the world locked, so that none slips past.
    pub(super) fn take_interest(&self, node: &Text, namespace: &Text, delay: Duration) {
        let mut interests = self.interests.lock();
        let known = interests.entry(namespace.clone()).or_default().entry(node.clone()).or_insert(delay);
        *known = delay.min(*known);
    }

    pub(super) fn wake_interested(&self, namespace: &str) {
        let interested = self.interests.lock().remove(namespace).unwrap_or_default();
        interested.into_iter().for_each(|(node, delay)| self.nodes.wake_in(node, delay));
    }
}
