//! The copy of the cluster. Every change can be taken back.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::{Packing, controllers::replacement_uid, scheduler::running};
use crate::{
    cluster::{
        Stored, World,
        model::{Claim, Meta, Node, Pod, Text, Trouble, UNSCHEDULED},
    },
    drain::leaving::overdue_at,
};

type Undo = Box<dyn FnOnce(&mut World)>;

pub struct Rehearsal {
    pub world: World,
    pub(super) now: Timestamp,
    pub(super) packing: Packing,
    /// Some node has lacked room for some pod.
    pub room_is_scarce: bool,
    /// The UIDs of pods that were not running when it began.
    pub(super) newcomers: HashSet<Text>,
    /// Replacements that a quota or another refusal keeps from being created.
    pub(super) uncreated: Vec<Pod>,
    /// By owner, why its replacements may not do as well as they do here.
    pub(super) doubts: HashMap<Text, String>,
    journal: Vec<Undo>,
    pub(super) cursor: usize,
}

/// A moment to go back to.
pub struct Checkpoint(usize, Vec<Pod>);

impl Rehearsal {
    /// Starts from the cluster as it will be when the pods that are starting or stopping have done so.
    pub fn new(world: &World, patience: SignedDuration, packing: Packing, now: Timestamp) -> Self {
        let mut rehearsal = Self {
            world: world.clone(),
            now,
            packing,
            room_is_scarce: false,
            newcomers: HashSet::new(),
            uncreated: Vec::new(),
            doubts: HashMap::new(),
            journal: Vec::new(),
            cursor: 0,
        };
        let has_kubelet = |pod: &Pod| world.node_of_pod(pod).is_some_and(|node| node.ready);
        for pod in world.pods.iter().filter(|pod| !pod.is_serving() && has_kubelet(pod)) {
            let waited = now.duration_since(pod.ready_due());
            if overdue_at(pod).is_some_and(|at| at > now) {
                rehearsal.evict(pod);
            } else if pod.is_active() && pod.trouble.is_none() && waited < patience {
                rehearsal.newcomers.insert(pod.meta.uid.clone());
                rehearsal.put(running(Pod::clone(pod)));
            }
        }
        rehearsal.retry_refused_pods(&rehearsal.nodes_in_service());
        rehearsal.settle();
        rehearsal
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.journal.len(), self.uncreated.clone())
    }

    pub fn go_back(&mut self, Checkpoint(length, uncreated): Checkpoint) {
        self.journal.drain(length..).rev().for_each(|undo| undo(&mut self.world));
        self.uncreated = uncreated;
    }

    pub fn put<T: Stored>(&mut self, object: T) {
        let meta = object.meta().clone();
        let earlier = T::table_mut(&mut self.world).insert(Arc::new(object));
        self.note_change(meta, earlier);
    }

    pub fn delete<T: Stored>(&mut self, meta: &Meta) {
        let earlier = T::table_mut(&mut self.world).remove(&meta.namespace, &meta.name);
        self.note_change(meta.clone(), earlier);
    }

    fn note_change<T: Stored>(&mut self, meta: Meta, earlier: Option<Arc<T>>) {
        self.journal.push(Box::new(move |world| match earlier {
            Some(object) => drop(T::table_mut(world).insert(object)),
            None => drop(T::table_mut(world).remove(&meta.namespace, &meta.name)),
        }));
    }

    pub fn cordon(&mut self, name: &Text) -> Option<Arc<Node>> {
        let node = self.world.nodes.named(name)?;
        if !node.unschedulable {
            self.put(Node { unschedulable: true, cordoned_by_us: true, ..Node::clone(node) });
        }
        self.world.nodes.named(name).cloned()
    }

    /// The end of a node's maintenance. A cordon that is someone else's stays.
    pub fn give_back(&mut self, name: &Text) {
        for claim in self.world.claims.by(name).to_vec() {
            self.delete::<Claim>(&claim.meta);
        }
        if let Some(node) = self.world.nodes.named(name).filter(|node| node.cordoned_by_us) {
            self.bring_up(Node { unschedulable: false, cordoned_by_us: false, ..Node::clone(node) });
        }
    }

    pub(super) fn bring_up(&mut self, node: Node) {
        let nodes = [Arc::new(node.clone())];
        self.put(node);
        self.retry_refused_pods(&nodes);
    }

    pub fn is_newcomer(&self, pod: &Pod) -> bool {
        self.newcomers.contains(&pod.meta.uid)
    }

    /// The replacement of a pod that has left, if it found no node.
    pub fn stranded_replacement(&self, pod: &Pod) -> Option<&Arc<Pod>> {
        let uid = replacement_uid(pod);
        self.world.pods.by(&UNSCHEDULED).iter().find(|other| other.meta.uid == uid)
    }

    pub(super) fn doubt_about(&self, owner: &Text) -> Option<String> {
        let is_failing =
            |pod: &&Arc<Pod>| pod.is_active() && matches!(pod.trouble.as_deref(), Some(Trouble::Waiting(_)));
        let failing = self.world.pods.by(owner).iter().find(is_failing);
        (failing.map(|pod| format!("whether replacements start, since {} does not", pod.meta)))
            .or(self.doubts.get(owner).cloned())
    }
}
