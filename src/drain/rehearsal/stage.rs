//! The copy of the cluster, and what its controllers and scheduler would do. Every change can be taken back.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use internment::ArcIntern;
use jiff::{SignedDuration, Timestamp};

use crate::{
    api::marks::TEMPLATE_HASH,
    cluster::{
        Stored, World,
        model::{Claim, EXCEEDED_QUOTA, Job, Meta, Node, Owner, Pod, PodPhase, ReplicaSet, Text, Trouble, UNSCHEDULED},
    },
    drain::{handover, leaving::overdue_at},
    placement::{Assume, Fit, Scheduler},
    text::{count, some_of},
};

/// Like the scheduler, it stops looking when it has enough nodes to choose from.
const CHOICES: usize = 8;

/// Which of the nodes that fit it a pod gets. The real choice can't be foreseen, and matters where room is scarce.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// The emptiest, as the scheduler tends to.
    Usual,
    /// Large pods first, each on the fullest.
    Tight,
    /// Small pods first, each on the emptiest.
    Loose,
}

type Undo = Box<dyn FnOnce(&mut World)>;

pub struct Rehearsal {
    pub world: World,
    pub(super) now: Timestamp,
    packing: Packing,
    /// Some node has lacked room for some pod.
    pub room_is_scarce: bool,
    /// The UIDs of pods that were not running when it began.
    newcomers: HashSet<Text>,
    /// Replacements that a quota or another refusal keeps from being created.
    uncreated: Vec<Pod>,
    /// By owner, why its replacements may not do as well as they do here.
    doubts: HashMap<Text, String>,
    journal: Vec<Undo>,
    cursor: usize,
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
            let waited = now.duration_since(pod.changed_plus(pod.lifecycle.startup_seconds));
            if overdue_at(pod).is_some_and(|at| at > now) {
                rehearsal.evict(pod);
            } else if pod.is_active() && pod.trouble.is_none() && waited < patience {
                rehearsal.newcomers.insert(pod.meta.uid.clone());
                rehearsal.put(running(Pod::clone(pod)));
            }
        }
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
        let name = node.meta.name.clone();
        self.put(node);
        let nodes = Vec::from_iter(self.world.nodes.named(&name).cloned());
        for pod in self.world.pods.by(&UNSCHEDULED).to_vec() {
            if pod.is_active()
                && let Ok(node) = self.choose(&pod, &nodes)
            {
                self.bind(&pod, node);
            }
        }
    }

    pub fn is_newcomer(&self, pod: &Pod) -> bool {
        self.newcomers.contains(&pod.meta.uid)
    }

    /// Whether it exists only here.
    pub fn is_made_up(pod: &Pod) -> bool {
        pod.meta.uid.ends_with('+')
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

    pub(super) fn release(&mut self, pod: &Pod) {
        let deployment = self.world.replica_set_of(pod).and_then(|set| set.controller.clone());
        self.put(Pod {
            handover: handover::record_of(pod).map(Box::new),
            labels: ArcIntern::new(pod.labels.with(TEMPLATE_HASH, None)),
            owners: ArcIntern::new(Vec::from_iter(deployment)),
            ..pod.clone()
        });
        self.replace(pod);
    }

    pub(super) fn evict(&mut self, pod: &Pod) {
        self.delete::<Pod>(&pod.meta);
        if let Some(job) = pod.maker().and_then(|owner| self.world.jobs.owner(&pod.meta.namespace, owner)) {
            self.put(Job { failed: job.failed + 1, ..Job::clone(job) });
        }
        self.replace(pod);
    }

    pub(super) fn finish(&mut self, pod: &Pod) {
        self.delete::<Pod>(&pod.meta);
    }

    /// On a node without a kubelet, nothing confirms an eviction.
    pub(super) fn leave_terminating(&mut self, pod: &Pod) {
        let meta = Meta { deleted: Some(Timestamp::UNIX_EPOCH), ..pod.meta.clone() };
        self.put(Pod { meta, grace: 1, ..pod.clone() });
    }

    fn replace(&mut self, pod: &Pod) {
        let (world, Some(maker)) = (&self.world, pod.maker()) else { return };
        let own = || world.pods.by(&maker.uid).iter().filter(|other| other.is_active() && other.handover.is_none());
        let owed = self.uncreated.iter().filter(|other| other.maker() == Some(maker)).count();
        let wanted =
            world.replica_set_of(pod).map(|set| set.replicas).or(world.stateful_set_of(pod).map(|set| set.replicas));
        let is_replaced = match wanted {
            Some(replicas) => own().count() + owed < replicas,
            None => pod.is_active() && !world.is_unmanaged(pod) && (!pod.lifecycle.is_task || pod.is_made_by("Job")),
        };
        if is_replaced {
            self.uncreated.push(self.replacement(pod, maker));
        }
    }

    fn replacement(&self, pod: &Pod, maker: &Owner) -> Pod {
        let name = match pod.is_made_by("StatefulSet") {
            true => pod.meta.name.clone(),
            false => format!("{}'s replacement", pod.meta.name).into(),
        };
        Pod {
            meta: Meta { name, uid: replacement_uid(pod), created: self.now, deleted: None, ..pod.meta.clone() },
            node: None,
            labels: if pod.handover.is_some() {
                ArcIntern::new(pod.template_labels().into_owned())
            } else {
                pod.labels.clone()
            },
            owners: if pod.handover.is_some() { ArcIntern::new(vec![maker.clone()]) } else { pod.owners.clone() },
            phase: PodPhase::Pending,
            ready: false,
            grace: 0,
            handover: None,
            // A pod that crashes will do so on the next node too.
            trouble: pod.trouble.clone().filter(|trouble| pod.is_active() && matches!(**trouble, Trouble::Waiting(_))),
            ..pod.clone()
        }
    }

    /// Creates, schedules and starts every pod that can be.
    pub(super) fn settle(&mut self) {
        for pod in std::mem::take(&mut self.uncreated) {
            self.create(pod);
        }
        // Pods that the real scheduler has refused get no node until one comes up.
        let is_open = |pod: &&Arc<Pod>| pod.is_active() && (Self::is_made_up(pod) || pod.trouble.is_none());
        let nodes: Vec<_> = self.world.nodes.iter().filter(|node| node.in_service()).cloned().collect();
        loop {
            let mut waiting: Vec<_> = self.world.pods.by(&UNSCHEDULED).iter().filter(is_open).cloned().collect();
            let size = |pod: &Pod| (pod.placement.requests.get("cpu"), pod.placement.requests.get("memory"));
            match self.packing {
                Packing::Usual => {}
                Packing::Tight => waiting.sort_by_key(|pod| std::cmp::Reverse(size(pod))),
                Packing::Loose => waiting.sort_by_key(|pod| size(pod)),
            }
            let mut has_bound = false;
            for pod in waiting {
                match self.choose(&pod, &nodes) {
                    Ok(node) => {
                        self.bind(&pod, node);
                        has_bound = true;
                    }
                    Err(why) => self.put(Pod { trouble: Some(Trouble::Unschedulable(why).into()), ..Pod::clone(&pod) }),
                }
            }
            // One pod's place can be what another was waiting for.
            if !has_bound {
                return;
            }
        }
    }

    fn create(&mut self, pod: Pod) {
        let (exceeded, set) = (self.world.exceeded_quota(&pod, &[]), self.world.replica_set_of(&pod).cloned());
        if let Some(set) = set.filter(|set| set.failure != exceeded) {
            if let Some(failure) = set.failure.as_ref().filter(|failure| !failure.contains(EXCEEDED_QUOTA)) {
                self.doubts.insert(
                    set.meta.uid.clone(),
                    format!("whether ReplicaSet {} can create pods: {failure}", set.meta),
                );
            }
            self.put(ReplicaSet { failure: exceeded.clone(), ..ReplicaSet::clone(&set) });
        }
        if exceeded.is_some() { self.uncreated.push(pod) } else { self.put(pod) }
    }

    /// A node for the pod, or else why there is none.
    fn choose(&mut self, pod: &Pod, nodes: &[Arc<Node>]) -> Result<Text, String> {
        let world = &self.world;
        let siblings = || pod.maker().into_iter().flat_map(|owner| world.pods.by(&owner.uid));
        let ordinal = |pod: &Pod| pod.meta.name.rsplit('-').next().and_then(|number| number.parse::<u32>().ok());
        if world.stateful_set_of(pod).is_some_and(|set| set.ordered)
            && let Some(earlier) = siblings().find(|other| !other.ready && ordinal(other) < ordinal(pod))
        {
            return Err(format!("its StatefulSet waits for {} first.", earlier.meta));
        }
        let scheduler = Scheduler::new(pod, world, Assume::NOTHING);
        let (mut choices, mut misses) = (Vec::new(), std::collections::BTreeMap::new());
        let (later, earlier) = nodes.split_at(self.cursor.checked_rem(nodes.len()).unwrap_or_default());
        for node in earlier.iter().chain(later) {
            self.cursor += 1;
            match scheduler.fit(node) {
                fit if fit.is_possible() => choices.push((fit, node)),
                miss => *misses.entry(miss).or_insert(0) += 1,
            }
            if choices.len() == CHOICES {
                break;
            }
        }
        self.room_is_scarce |= misses.keys().any(|miss| matches!(miss, Fit::NoRoom(_)));
        let load = |node: &Node| {
            let pods = world.pods.by(&node.meta.name);
            let share = |name| {
                pods.iter().map(|pod| pod.placement.requests.get(name) as f64).sum::<f64>()
                    / node.allocatable.get(name).max(1) as f64
            };
            let load = (((share("cpu") + share("memory")) * 1000.0) as i64, pods.len().cast_signed());
            match self.packing {
                Packing::Tight => (0, (-load.0, -load.1)),
                _ => (
                    pods.iter()
                        .filter(|other| other.maker().map(|it| &it.uid) == pod.maker().map(|it| &it.uid))
                        .count(),
                    load,
                ),
            }
        };
        let Some((fit, node)) =
            choices.into_iter().min_by_key(|(fit, node)| (fit.clone(), load(node), &node.meta.name))
        else {
            let reasons = misses.iter().map(|(miss, nodes)| format!("{miss} on {}", count(*nodes, "node")));
            return Err(if misses.is_empty() { "no other node is in service.".into() } else { some_of(reasons) + "." });
        };
        if let (Fit::Unknown(_), Some(owner)) = (&fit, pod.maker()) {
            self.doubts.insert(owner.uid.clone(), format!("whether {} finds a node: {fit}", pod.meta));
        }
        Ok(node.meta.name.clone())
    }

    fn bind(&mut self, pod: &Pod, node: Text) {
        self.newcomers.insert(pod.meta.uid.clone());
        let mut bound = running(Pod { node: Some(node), ..pod.clone() });
        let siblings = pod.maker().map_or(&[][..], |owner| self.world.pods.by(&owner.uid));
        // Beside a leader whose standby is not Ready, a new pod will be one more standby.
        let has_leader = || {
            siblings.iter().any(|other| self.world.looked_up.lease_held_by(other).is_some() && !Self::is_made_up(other))
        };
        let has_standby =
            || siblings.iter().any(|other| other.phase == PodPhase::Running && !other.ready && other.trouble.is_none());
        if matches!(pod.trouble.as_deref(), Some(Trouble::Waiting(_))) || (has_standby() && has_leader()) {
            (bound.ready, bound.restarted) = (false, false);
            bound.trouble = pod.trouble.clone().filter(|trouble| matches!(**trouble, Trouble::Waiting(_)));
        }
        self.put(bound);
    }
}

fn replacement_uid(pod: &Pod) -> Text {
    format!("{}+", pod.meta.uid).into()
}

/// Ready, and for longer than any minReadySeconds.
fn running(pod: Pod) -> Pod {
    Pod { phase: PodPhase::Running, ready: true, changed: 0, trouble: None, ..pod }
}
