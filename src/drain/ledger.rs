//! What all drains have asked of the API server, and what it answered.
//!
//! It covers the gap between a request and the cache's seeing its effect, and paces retries. A restart empties it,
//! and the first list then shows every effect.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

pub(super) use super::attempt::{Attempt, Circumstances, Verb};
use super::{Action, Decision, Outcome, Refusal, clock::Timers};
use crate::{
    api::ReplicaCount,
    cluster::{
        World,
        connection::CALLS_AT_ONCE,
        model::{Budget, Pod, Text},
    },
};

/// Slow webhooks leave a few calls for status writes, and one namespace leaves a few for the others.
const AT_ONCE: usize = CALLS_AT_ONCE - 4;
const AT_ONCE_IN_NAMESPACE: usize = AT_ONCE - 4;
/// The API server gives up on a request after a minute, so by then the cache shows whatever it did.
const DOUBT: SignedDuration = SignedDuration::from_secs(70);
/// By then a controller that is able to has replaced a pod.
const RECREATION: SignedDuration = SignedDuration::from_secs(30);

/// Evictions under one budget. Sent together, they collide in the API server, which then backs off for 500 ms.
#[derive(Clone, Debug, Default)]
struct Lane {
    version: u64,
    /// Evictions sent at that version of the budget and not refused.
    spent: usize,
    /// The pod whose eviction is in flight, and since when.
    occupied: Option<(Text, Timestamp)>,
}

/// Pods of one workload that came back to one node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Returns {
    pub count: u32,
    pub last: Timestamp,
}

/// What is known about a node for as long as it drains.
#[derive(Clone, Debug, Default)]
struct Draining {
    /// The pods that it had at the first request, and later ones that have been counted in `returns`.
    known_pods: HashSet<Text>,
    /// By owner.
    returns: HashMap<Text, Returns>,
    last_departure: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// By pod, the last attempt of each verb.
    attempts: HashMap<Text, Vec<Attempt>>,
    lanes: HashMap<Text, Lane>,
    /// The namespace of each pod that has a request in flight.
    unanswered: HashMap<Text, Text>,
    /// Requests without a clear answer: until when they count as done.
    doubts: HashMap<(Text, Verb), Timestamp>,
    nodes: HashMap<Text, Draining>,
    timers: HashMap<Text, Timers>,
    /// Pods that were asked to leave and have just gone, with when.
    departed: Vec<(Arc<Pod>, Timestamp)>,
    /// By Job, its failures with every accepted eviction.
    job_failures: HashMap<Text, usize>,
    /// Those of claims that have gone, each with until when it is kept for the next.
    replica_counts: Vec<(ReplicaCount, Timestamp)>,
}

impl Ledger {
    fn attempts_of(&self, pod: &Pod) -> &[Attempt] {
        self.attempts.get(&pod.meta.uid).map_or(&[], Vec::as_slice)
    }

    pub(super) fn attempt(&self, pod: &Pod, verb: Verb) -> Option<&Attempt> {
        self.attempts_of(pod).iter().find(|attempt| attempt.verb == verb)
    }

    pub fn in_flight(&self, pod: &Pod) -> bool {
        self.unanswered.contains_key(&pod.meta.uid)
    }

    /// A request that has to wait is better planned again than queued, since its claim may be cancelled meanwhile.
    pub fn has_room_for(&self, pod: &Pod) -> bool {
        let neighbours = self.unanswered.values().filter(|namespace| **namespace == pod.meta.namespace);
        self.unanswered.len() < AT_ONCE && neighbours.count() < AT_ONCE_IN_NAMESPACE
    }

    /// Whether the API server has accepted the pod's eviction or deletion, whatever the cache shows.
    pub fn is_removed(&self, pod: &Pod) -> bool {
        self.attempts_of(pod).iter().any(|attempt| attempt.verb.removes_pod() && attempt.was_accepted)
    }

    /// Whether it has, or is expected to.
    pub fn is_going(&self, pod: &Pod) -> bool {
        self.attempts_of(pod).iter().any(|it| it.verb.removes_pod() && (it.was_accepted || it.is_expected_to_pass()))
    }

    /// Whether it could have.
    pub fn may_be_going(&self, pod: &Pod) -> bool {
        self.is_removed(pod) || self.may_have(pod, Verb::Evict) || self.may_have(pod, Verb::Delete)
    }

    /// A release that was refused before is tried again, but not counted on.
    pub(super) fn is_being_released(&self, pod: &Pod) -> bool {
        self.attempt(pod, Verb::Release).is_some_and(Attempt::is_expected_to_pass)
    }

    pub(super) fn may_be_released(&self, pod: &Pod) -> bool {
        self.may_have(pod, Verb::Release)
    }

    pub(super) fn may_be_restored(&self, pod: &Pod) -> bool {
        self.may_have(pod, Verb::Restore)
    }

    fn may_have(&self, pod: &Pod, verb: Verb) -> bool {
        self.attempt(pod, verb).is_some_and(|attempt| attempt.in_flight)
            || (!self.doubts.is_empty() && self.doubts.contains_key(&(pod.meta.uid.clone(), verb)))
    }

    /// Drops the doubts that a fresh cache has settled by now, and returns when the next one ends.
    pub fn settle_doubts(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.doubts.retain(|_, until| *until > now);
        self.doubts.values().copied().min()
    }

    /// What the budget allows, less what has been spent since it was cached.
    pub(super) fn allowance(&self, budget: &Budget) -> usize {
        let lane = self.lanes.get(&budget.meta.uid).filter(|lane| lane.version == budget.meta.version);
        budget.allowed().saturating_sub(lane.map_or(0, |lane| lane.spent))
    }

    pub(super) fn lane_occupied_since(&self, budget: &Budget) -> Option<Timestamp> {
        self.lanes.get(&budget.meta.uid)?.occupied.as_ref().map(|(_, since)| *since)
    }

    /// For a pod that has arrived since its node's drain began, the others of its owner's that did.
    pub(super) fn returns_before(&self, pod: &Pod) -> Option<Returns> {
        let node = self.nodes.get(pod.node.as_ref()?).filter(|node| !node.known_pods.contains(&pod.meta.uid))?;
        node.returns.get(&pod.maker()?.uid).copied()
    }

    /// When a pod that was asked to leave the node last did.
    pub(super) fn last_departure(&self, node: &str) -> Option<Timestamp> {
        self.nodes.get(node)?.last_departure
    }

    /// Pods that have left so lately that the cache may have no trace of them or of their replacements.
    pub fn departed(&self, now: Timestamp) -> Vec<Arc<Pod>> {
        self.departed
            .iter()
            .filter(|(_, at)| now.duration_since(*at) < RECREATION)
            .map(|(pod, _)| pod.clone())
            .collect()
    }

    pub(super) fn job_failures(&self, job: &str) -> usize {
        self.job_failures.get(job).copied().unwrap_or_default()
    }

    /// Whether a webhook has refused its eviction, and so may be moving it.
    pub fn was_denied(&self, pod: &Pod) -> bool {
        self.attempt(pod, Verb::Evict).is_some_and(|attempt| matches!(attempt.refusal(), Some(Refusal::Denied(_))))
    }

    pub(super) fn timers(&self, node: &str) -> Option<&Timers> {
        self.timers.get(node)
    }

    /// Keeps the timers of a node's latest plans, in place of the earlier ones.
    pub fn set_timers(&mut self, node: &Text, timers: Timers) {
        if timers.is_empty() {
            self.timers.remove(node);
        } else {
            self.timers.insert(node.clone(), timers);
        }
    }

    pub(super) fn replica_counts(&self, now: Timestamp) -> impl Iterator<Item = &ReplicaCount> {
        self.replica_counts.iter().filter(move |(_, until)| *until > now).map(|(count, _)| count)
    }

    /// A script may make its next claim only after its last has gone.
    pub fn keep_replica_counts(&mut self, counts: &[ReplicaCount], now: Timestamp, until: Timestamp) {
        self.replica_counts.retain(|(_, until)| *until > now);
        self.replica_counts.extend(counts.iter().map(|count| (count.clone(), until)));
    }

    /// Call this under the same lock as the plan that made the decision, before the request is sent.
    pub fn begin(&mut self, decision: &Decision, action: &Action, world: &World, now: Timestamp) {
        let (pod, verb) = (&decision.pod, action.verb());
        if let (Verb::Evict, Some((budget, version))) = (verb, decision.circumstances.lane()) {
            let lane = self.lanes.entry(budget.clone()).or_default();
            let spent = if lane.version == *version { lane.spent } else { 0 };
            *lane = Lane { version: *version, spent: spent + 1, occupied: Some((pod.meta.uid.clone(), now)) };
        }
        if let Some(name) = pod.node.as_ref().filter(|_| verb != Verb::Restore) {
            let present = || world.pods.by(name).iter().map(|pod| pod.meta.uid.clone()).collect();
            let node = self
                .nodes
                .entry(name.clone())
                .or_insert_with(|| Draining { known_pods: present(), ..Default::default() });
            if let Some(maker) = pod.maker().filter(|_| node.known_pods.insert(pod.meta.uid.clone())) {
                let count = node.returns.get(&maker.uid).map_or(0, |returns| returns.count) + 1;
                node.returns.insert(maker.uid.clone(), Returns { count, last: now });
            }
        }
        let attempt = Attempt::begin(decision, verb, self.attempt(pod, verb), now);
        let attempts = self.attempts.entry(pod.meta.uid.clone()).or_default();
        // A release and a restore undo each other. Neither undoes an eviction.
        attempts.retain(|other| other.verb != verb && (other.verb.removes_pod() || verb.removes_pod()));
        attempts.push(attempt);
        self.unanswered.insert(pod.meta.uid.clone(), pod.meta.namespace.clone());
    }

    pub fn finish(&mut self, pod: &Text, outcome: Outcome, now: Timestamp) {
        self.unanswered.remove(pod);
        let Some(attempt) = self.attempts.get_mut(pod).and_then(|all| all.iter_mut().find(|it| it.in_flight)) else {
            return;
        };
        let is_accepted = outcome == Outcome::Accepted;
        if let (Verb::Evict, Some((budget, version))) = (attempt.verb, attempt.circumstances.lane())
            && let Some(lane) = self.lanes.get_mut(budget)
        {
            if lane.occupied.as_ref().is_some_and(|(occupant, _)| occupant == pod) {
                lane.occupied = None;
            }
            if !is_accepted && lane.version == *version {
                lane.spent = lane.spent.saturating_sub(1);
            }
        }
        if let Some((job, failures)) = attempt.job_failures.as_ref().filter(|_| is_accepted) {
            let known = self.job_failures.entry(job.clone()).or_default();
            *known = (*known).max(*failures);
        }
        if matches!(outcome, Outcome::Refused(Refusal::Unanswered(_))) {
            self.doubts.insert((pod.clone(), attempt.verb), now + DOUBT);
        }
        attempt.finish(outcome, now);
    }

    /// A pod, a budget or a Job has left the cache.
    pub fn forget(&mut self, uid: &Text, now: Timestamp) {
        self.finish(uid, Outcome::Accepted, now);
        if let Some(Attempt { pod, .. }) = self.attempts.remove(uid).and_then(|mut attempts| attempts.pop()) {
            if let Some(node) = pod.node.as_ref().and_then(|name| self.nodes.get_mut(name)) {
                node.last_departure = Some(now);
            }
            self.departed.retain(|(_, at)| now.duration_since(*at) < RECREATION);
            self.departed.push((pod, now));
        }
        self.lanes.remove(uid);
        self.job_failures.remove(uid);
    }

    /// No claim drains the node any more. The next one starts afresh.
    pub fn forget_node(&mut self, node: &Text) {
        if self.nodes.remove(node).is_some() {
            let is_settled = |it: &Attempt| it.verb != Verb::Restore && !it.in_flight && !it.was_accepted;
            for attempts in self.attempts.values_mut() {
                attempts.retain(|attempt| !(attempt.pod.is_on(node) && is_settled(attempt)));
            }
        }
    }
}
