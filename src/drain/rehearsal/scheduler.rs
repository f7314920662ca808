//! Finds nodes for pods in a rehearsal, and starts them there.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::Rehearsal;
use crate::{
    cluster::model::{Node, Pod, PodPhase, Text, Trouble, UNSCHEDULED},
    placement::{Assume, Fit, Scheduler},
    text::{count, some_of},
};

/// Like the real scheduler, it stops looking when it has enough nodes to choose from.
const CHOICES: usize = 8;

/// Which of the nodes that fit it a pod gets. The real choice can't be foreseen, and matters where room is scarce.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// The one with the fewest of its siblings, and then the emptiest, as the scheduler tends to.
    Usual,
    /// Large pods first, each on the fullest.
    Tight,
    /// Small pods first, each as usual.
    Loose,
}

impl Rehearsal {
    pub(super) fn nodes_in_service(&self) -> Vec<Arc<Node>> {
        self.world.nodes.iter().filter(|node| node.in_service()).cloned().collect()
    }

    /// Creates, schedules and starts every pod that can be.
    pub(super) fn settle(&mut self) {
        for pod in std::mem::take(&mut self.uncreated) {
            self.create(pod);
        }
        let nodes = self.nodes_in_service();
        // One pod's place can be what another was waiting for.
        while self.schedule(&nodes) > 0 {}
    }

    /// Returns how many pods found a node. Those that the real scheduler has refused are left alone.
    fn schedule(&mut self, nodes: &[Arc<Node>]) -> usize {
        let is_open = |pod: &&Arc<Pod>| pod.is_active() && (Self::is_made_up(pod) || pod.trouble.is_none());
        let mut waiting: Vec<_> = self.world.pods.by(&UNSCHEDULED).iter().filter(is_open).cloned().collect();
        let size = |pod: &Pod| (pod.placement.requests.get("cpu"), pod.placement.requests.get("memory"));
        match self.packing {
            Packing::Usual => {}
            Packing::Tight => waiting.sort_by_key(|pod| Reverse(size(pod))),
            Packing::Loose => waiting.sort_by_key(|pod| size(pod)),
        }
        let mut bound = 0;
        for pod in waiting {
            match self.choose(&pod, nodes) {
                Ok((node, fit)) => {
                    self.bind(&pod, node, &fit);
                    bound += 1;
                }
                Err(why) => self.put(Pod { trouble: Some(Trouble::Unschedulable(why).into()), ..Pod::clone(&pod) }),
            }
        }
        bound
    }

    /// For when nodes have come up. The real scheduler's refusal stands, unless the pod is known to fit now.
    pub(super) fn retry_refused_pods(&mut self, nodes: &[Arc<Node>]) {
        let mut hopeless = HashSet::new();
        for pod in self.world.pods.by(&UNSCHEDULED).to_vec() {
            let template = (pod.labels.clone(), pod.placement.clone(), pod.volumes.clone());
            if !pod.is_active() || hopeless.contains(&template) {
                continue;
            }
            match self.choose(&pod, nodes) {
                Ok((node, fit)) if fit == Fit::Fits || Self::is_made_up(&pod) => self.bind(&pod, node, &fit),
                _ => _ = hopeless.insert(template),
            }
        }
    }

    /// A node for the pod, or else why there is none.
    fn choose(&mut self, pod: &Pod, nodes: &[Arc<Node>]) -> Result<(Text, Fit), String> {
        if let Some(earlier) = self.earlier_in_its_set(pod) {
            return Err(format!("its StatefulSet waits for {} first.", earlier.meta));
        }
        let scheduler = Scheduler::new(pod, &self.world, Assume::NOTHING);
        let (mut choices, mut misses) = (Vec::new(), BTreeMap::new());
        let (before, from_cursor) = nodes.split_at(self.cursor.checked_rem(nodes.len()).unwrap_or_default());
        for node in from_cursor.iter().chain(before) {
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
        match choices.into_iter().min_by_key(|(fit, node)| (fit.clone(), self.score(pod, node), &node.meta.name)) {
            Some((fit, node)) => Ok((node.meta.name.clone(), fit)),
            None if misses.is_empty() => Err("no other node is in service.".into()),
            None => {
                Err(some_of(misses.iter().map(|(miss, nodes)| format!("{miss} on {}", count(*nodes, "node")))) + ".")
            }
        }
    }

    /// An ordered StatefulSet makes no pod while an earlier one is not Ready.
    fn earlier_in_its_set(&self, pod: &Pod) -> Option<&Arc<Pod>> {
        let set = self.world.stateful_set_of(pod).filter(|set| set.ordered)?;
        let ordinal = |pod: &Pod| pod.meta.name.rsplit('-').next().and_then(|number| number.parse::<u32>().ok());
        self.world.pods.by(&set.meta.uid).iter().find(|other| !other.ready && ordinal(other) < ordinal(pod))
    }

    /// The lowest wins.
    fn score(&self, pod: &Pod, node: &Node) -> (usize, i64, isize) {
        let present = self.world.pods.by(&node.meta.name);
        let thousandths_used = |name| {
            let used = present.iter().map(|other| other.placement.requests.get(name)).fold(0, i64::saturating_add);
            used / (node.allocatable.get(name) / 1000).max(1)
        };
        let (load, pods) =
            (thousandths_used("cpu").saturating_add(thousandths_used("memory")), present.len().cast_signed());
        match self.packing {
            Packing::Tight => (0, -load, -pods),
            Packing::Usual | Packing::Loose => {
                (present.iter().filter(|other| other.owners == pod.owners).count(), load, pods)
            }
        }
    }

    fn bind(&mut self, pod: &Pod, node: Text, fit: &Fit) {
        if let (Fit::Unknown(_), Some(owner)) = (fit, pod.maker()) {
            self.doubts.insert(owner.uid.clone(), format!("whether {} finds a node: {fit}", pod.meta));
        }
        self.newcomers.insert(pod.meta.uid.clone());
        let crash = pod.trouble.clone().filter(|trouble| matches!(**trouble, Trouble::Waiting(_)));
        let started = running(Pod { node: Some(node), restarted: false, ..pod.clone() });
        self.put(Pod { ready: crash.is_none() && !self.would_stand_by(pod), trouble: crash, ..started });
    }

    /// Beside a leader whose standby is not Ready, a new pod will be one more standby.
    fn would_stand_by(&self, pod: &Pod) -> bool {
        let siblings = pod.maker().map_or(&[][..], |owner| self.world.pods.by(&owner.uid));
        let stands_by = |other: &Arc<Pod>| other.phase == PodPhase::Running && !other.ready && other.trouble.is_none();
        let leads = |other: &Arc<Pod>| !Self::is_made_up(other) && self.world.looked_up.lease_held_by(other).is_some();
        siblings.iter().any(stands_by) && siblings.iter().any(leads)
    }
}

/// Ready, and for longer than any minReadySeconds.
pub(super) fn running(pod: Pod) -> Pod {
    Pod { phase: PodPhase::Running, ready: true, changed: 0, started: None, trouble: None, ..pod }
}
