//! What the guard remembers. All of it is read back from Events and pods after a restart.
//!
//! Its size follows the number of Pending pods and of workloads, however many Events there are.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::tally::{Meaning, Tally};
use crate::cluster::{
    World,
    model::{Cause, Pod, PodEvent, PodPhase, Start, Text},
};

/// The reason of the guard's own Events.
pub const EXCEEDED: &str = "StartRetriesExceeded";

/// Not `type=Warning`, since `Pulling` is a Normal Event. The server drops the commonest of the others.
pub const EVENT_SELECTOR: &str = "involvedObject.kind=Pod,reason!=Scheduled,reason!=FailedScheduling,reason!=Pulled,\
    reason!=Created,reason!=Started,reason!=Killing,reason!=Unhealthy,reason!=BackOff";

/// An Event can overtake its pod on the way here, so this many unknown pods get the benefit of the doubt.
pub const MOST_STRAYS: usize = 1024;
/// More than the backoff needs to reach its limit.
const STOPS_PER_OWNER: usize = 16;
const STOPS_KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
pub const LONGEST_NAME: usize = 253;

/// Namespace, name and UID. The namespace is the Event's own, so no tenant can speak for another's pod.
type Key = (Text, Text, Text);

#[derive(Debug, Default)]
pub struct Book {
    tallies: HashMap<Key, Tally>,
    strays: VecDeque<Key>,
    /// By the owner's UID, newest first.
    stops: HashMap<Text, Vec<Stop>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub pod: Text,
    pub at: Timestamp,
    pub namespace: Text,
    /// Unset if only an Event tells of it, which is too little to blame a node.
    pub node: Option<Text>,
}

/// A pod whose Events and status agree that it cannot be created.
#[derive(Clone, Copy, Debug)]
pub struct Stuck<'a> {
    pub pod: &'a Pod,
    pub node: &'a Text,
    pub cause: Cause,
    pub since: Timestamp,
    pub attempts: u32,
    pub last_error: &'a str,
    pub opted_out: bool,
    pub reported: bool,
}

fn key_of(pod: &Pod) -> Key {
    (pod.meta.namespace.clone(), pod.meta.name.clone(), pod.meta.uid.clone())
}

fn find<'a>(world: &'a World, (namespace, name, uid): &Key) -> Option<&'a Pod> {
    world.pods.get(namespace, name).map(|pod| &**pod).filter(|pod| pod.meta.uid == *uid)
}

fn is_pending(pod: &Pod) -> bool {
    pod.phase == PodPhase::Pending && pod.is_active()
}

impl Book {
    /// Returns whether it could change a decision.
    pub fn read_event(&mut self, event: &PodEvent, world: &World) -> bool {
        if event.reason == EXCEEDED {
            self.read_own_event(event, world);
            return false;
        }
        let Some(meaning) = Meaning::of(event) else { return false };
        self.tally_for(event, world).map(|tally| tally.add(meaning, event)).is_some()
    }

    /// A StatefulSet or DaemonSet deletes its stopped pod, and then only this Event is left to back off from.
    fn read_own_event(&mut self, event: &PodEvent, world: &World) {
        let namespace = &event.meta.namespace;
        let Some(owner) = &event.related else {
            return self.tally_for(event, world).into_iter().for_each(|tally| tally.reported = true);
        };
        let is_here = world.pods.by(&owner.uid).first().is_some_and(|pod| pod.meta.namespace == *namespace);
        if is_here && event.pod.uid.len() <= LONGEST_NAME {
            let stop =
                Stop { pod: event.pod.uid.clone(), at: event.meta.created, namespace: namespace.clone(), node: None };
            self.add_stop(&owner.uid, stop);
        }
    }

    fn tally_for(&mut self, event: &PodEvent, world: &World) -> Option<&mut Tally> {
        // The kubelet knows a static pod by a UID of its own, not by its mirror's.
        let mirror = world.pods.get(&event.meta.namespace, &event.pod.name).filter(|pod| pod.mirror);
        let uid = mirror.map_or(&event.pod.uid, |pod| &pod.meta.uid);
        let key = (event.meta.namespace.clone(), event.pod.name.clone(), uid.clone());
        match find(world, &key) {
            Some(pod) if !is_pending(pod) => return None,
            None if key.1.len().max(key.2.len()) > LONGEST_NAME => return None,
            None if !self.tallies.contains_key(&key) => {
                let oldest = (self.strays.len() >= MOST_STRAYS).then(|| self.strays.pop_front()).flatten();
                if let Some(oldest) = oldest.filter(|oldest| find(world, oldest).is_none()) {
                    self.tallies.remove(&oldest);
                }
                self.strays.push_back(key.clone());
            }
            _ => {}
        }
        Some(self.tallies.entry(key).or_default())
    }

    /// Returns whether the book has anything on this pod.
    pub fn read_pod(&mut self, pod: &Pod) -> bool {
        if let Some((Start::Stopped { at }, owner)) = pod.start.as_deref().zip(pod.controller()) {
            let (namespace, node) = (pod.meta.namespace.clone(), pod.node.clone());
            self.add_stop(&owner.uid, Stop { pod: pod.meta.uid.clone(), at: *at, namespace, node });
        }
        match is_pending(pod) {
            true => self.tallies.contains_key(&key_of(pod)),
            false => self.tallies.remove(&key_of(pod)).is_some(),
        }
    }

    pub fn forget_pod(&mut self, key: &Key) {
        self.tallies.remove(key);
    }

    pub fn mark_reported(&mut self, pod: &Pod) {
        self.tallies.entry(key_of(pod)).and_modify(|tally| tally.reported = true);
    }

    fn add_stop(&mut self, owner: &Text, stop: Stop) {
        let stops = self.stops.entry(owner.clone()).or_default();
        match stops.iter_mut().find(|known| known.pod == stop.pod) {
            Some(known) if stop.node.is_some() => *known = stop,
            Some(_) => {}
            None => stops.push(stop),
        }
        stops.sort_by_key(|stop| std::cmp::Reverse(stop.at));
        stops.truncate(STOPS_PER_OWNER);
    }

    pub fn forget_old_stops(&mut self, now: Timestamp) {
        self.stops.retain(|_, stops| {
            stops.retain(|stop| now.duration_since(stop.at).abs() < STOPS_KEPT_FOR);
            !stops.is_empty()
        });
    }

    pub fn stops_of(&self, owner: &str) -> &[Stop] {
        self.stops.get(owner).map_or(&[], Vec::as_slice)
    }

    /// Each with its owner's UID.
    pub fn stops(&self) -> impl Iterator<Item = (&Text, &Stop)> {
        self.stops.iter().flat_map(|(owner, stops)| stops.iter().map(move |stop| (owner, stop)))
    }

    /// Whether any pod that exists has a tally.
    pub fn has_suspects(&self, world: &World) -> bool {
        self.tallies.keys().any(|key| find(world, key).is_some())
    }

    /// The longest stuck first.
    pub fn stuck<'a>(&'a self, world: &'a World) -> Vec<Stuck<'a>> {
        let confirm = |(key, tally): (&Key, &'a Tally)| {
            let pod = find(world, key).filter(|pod| is_pending(pod))?;
            let Start::Creating { cause, since, opted_out } = *pod.start.as_deref()? else { return None };
            let failures = tally.confirming(cause)?;
            Some(Stuck {
                pod,
                node: pod.node.as_ref()?,
                cause,
                since,
                attempts: failures.attempts(),
                last_error: &failures.last_error,
                opted_out: opted_out || world.namespaces.named(&key.0).is_some_and(|found| found.start_guard_off),
                reported: tally.reported,
            })
        };
        let mut stuck: Vec<_> = self.tallies.iter().filter_map(confirm).collect();
        stuck.sort_by_key(|stuck| (stuck.since, &stuck.pod.meta.namespace, &stuck.pod.meta.name));
        stuck
    }

    #[cfg(test)]
    pub fn pods_tallied(&self) -> usize {
        self.tallies.len()
    }
}
