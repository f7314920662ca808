//! What all drains have asked of the API server, and what it answered.
//!
//! It covers the gap between a request and the cache's seeing its effect, and paces retries. A restart empties it,
//! and the first list then shows every effect.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Decision;
use crate::cluster::{
    connection::CALLS_AT_ONCE,
    model::{Budget, Pod, Text},
    retry::Schedule,
};

const RETRY: Schedule = Schedule { first: Duration::from_millis(500), limit: Duration::from_secs(30) };
/// For answers that a watch should overturn first: a budget's refusal, and a success that removed nothing.
const SAFETY_RETRY: SignedDuration = SignedDuration::from_secs(60);
/// Slow webhooks leave a few calls for status writes, and one namespace leaves a few for the others.
const AT_ONCE: usize = CALLS_AT_ONCE - 4;
const AT_ONCE_IN_NAMESPACE: usize = AT_ONCE - 4;
/// The API server gives up on a request after a minute, so by then the cache shows whatever it did.
const DOUBT: SignedDuration = SignedDuration::from_secs(70);

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Evict {
        grace: Option<i64>,
    },
    Delete {
        grace: Option<i64>,
    },
    /// The two steps of a handover, each with its patch.
    Release(Value),
    Restore(Value),
}

impl Action {
    pub fn removes_pod(&self) -> bool {
        matches!(self, Self::Evict { .. } | Self::Delete { .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    /// The pod had gone, or another had taken its name.
    Gone,
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Budget(String),
    MultipleBudgets(String),
    NamespaceTerminating,
    /// By a webhook or an admission policy.
    Denied(String),
    /// The pod changed between the decision and the write.
    Changed,
    Failed(String),
    /// No clear answer: the request may have taken effect.
    Unanswered(String),
}

#[derive(Clone, Debug)]
pub(super) struct Attempt {
    node: Option<Text>,
    kind: std::mem::Discriminant<Action>,
    removes_pod: bool,
    pub in_flight: bool,
    /// The last answer, which stands while a retry is in flight.
    pub outcome: Option<Outcome>,
    pub failures: u32,
    answered: Timestamp,
    /// The pod's readiness and its budgets' versions when it was sent.
    pub circumstances: Circumstances,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Circumstances {
    pub(super) ready: bool,
    pub(super) budgets: Vec<(Text, u64)>,
}

impl Circumstances {
    /// The budget that an eviction spends from.
    fn lane(&self) -> Option<&(Text, u64)> {
        self.budgets.first().filter(|_| self.ready && self.budgets.len() == 1)
    }
}

impl Attempt {
    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.outcome {
            Some(Outcome::Refused(refusal)) => Some(refusal),
            _ => None,
        }
    }

    /// When to try again if nothing changes.
    pub fn retry_at(&self) -> Timestamp {
        match self.refusal() {
            Some(Refusal::Budget(_) | Refusal::MultipleBudgets(_) | Refusal::NamespaceTerminating) | None => {
                self.answered + SAFETY_RETRY
            }
            Some(Refusal::Changed) => self.answered + RETRY.after(self.failures) / 10,
            Some(_) => self.answered + RETRY.after(self.failures),
        }
    }
}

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

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    attempts: HashMap<Text, Attempt>,
    lanes: HashMap<Text, Lane>,
    /// The namespace of each pod that has a request in flight.
    unanswered: HashMap<Text, Text>,
    /// Requests without a clear answer, by pod and by whether they remove it: until when they count as done.
    doubts: HashMap<(Text, bool), Timestamp>,
    /// By node and then by owner, for as long as the node drains.
    returns: HashMap<Text, HashMap<Text, Returns>>,
    peaks: HashMap<Text, HashMap<Text, usize>>,
}

impl Ledger {
    pub(super) fn attempt(&self, pod: &Pod, action: &Action) -> Option<&Attempt> {
        self.attempts.get(&pod.meta.uid).filter(|attempt| attempt.kind == std::mem::discriminant(action))
    }

    pub fn in_flight(&self, pod: &Pod) -> bool {
        self.attempts.get(&pod.meta.uid).is_some_and(|attempt| attempt.in_flight)
    }

    /// A request that has to wait is better planned again than queued, since its claim may be cancelled meanwhile.
    pub fn has_room_for(&self, pod: &Pod) -> bool {
        let neighbours = self.unanswered.values().filter(|namespace| **namespace == pod.meta.namespace);
        self.unanswered.len() < AT_ONCE && neighbours.count() < AT_ONCE_IN_NAMESPACE
    }

    /// Whether the pod may already be on its way out, whatever the cache shows.
    pub fn may_be_going(&self, pod: &Pod) -> bool {
        let sent = self.attempts.get(&pod.meta.uid).filter(|attempt| attempt.in_flight || attempt.refusal().is_none());
        sent.is_some_and(|attempt| attempt.removes_pod) || self.doubts.contains_key(&(pod.meta.uid.clone(), true))
    }

    /// Whether a released pod may already be back with its ReplicaSet, whatever the cache shows.
    pub(super) fn may_be_restored(&self, pod: &Pod) -> bool {
        self.attempt(pod, &Action::Restore(Value::Null)).is_some_and(|attempt| attempt.in_flight)
            || self.doubts.contains_key(&(pod.meta.uid.clone(), false))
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

    pub(super) fn returns(&self, node: &str, owner: &str) -> Option<Returns> {
        self.returns.get(node)?.get(owner).copied()
    }

    pub(super) fn peak(&self, owner: &str) -> usize {
        self.peaks.values().filter_map(|peaks| peaks.get(owner)).copied().max().unwrap_or_default()
    }

    /// Call this under the same lock as the plan that made the decision, before the request is sent.
    pub fn begin(&mut self, decision: &Decision, action: &Action, now: Timestamp) {
        let (pod, circumstances) = (&decision.pod, decision.circumstances.clone());
        if let (Action::Evict { .. }, Some((budget, version))) = (action, circumstances.lane()) {
            let lane = self.lanes.entry(budget.clone()).or_default();
            let spent = if lane.version == *version { lane.spent } else { 0 };
            *lane = Lane { version: *version, spent: spent + 1, occupied: Some((pod.meta.uid.clone(), now)) };
        }
        let peaks = pod.node.as_ref().map(|node| (node, self.peaks.entry(node.clone()).or_default()));
        if let (Some((node, peaks)), Some(maker)) = (peaks, pod.maker()) {
            let peak = peaks.entry(maker.uid.clone()).or_default();
            *peak = decision.replicas.max(*peak);
            if decision.arrived_late && !self.attempts.contains_key(&pod.meta.uid) {
                let returns = self.returns.entry(node.clone()).or_default();
                let count = returns.get(&maker.uid).map_or(0, |returns| returns.count) + 1;
                returns.insert(maker.uid.clone(), Returns { count, last: now });
            }
        }
        let (outcome, failures) =
            self.attempt(pod, action).map_or((None, 0), |last| (last.outcome.clone(), last.failures));
        let attempt = Attempt {
            node: pod.node.clone(),
            kind: std::mem::discriminant(action),
            removes_pod: action.removes_pod(),
            in_flight: true,
            outcome,
            failures,
            answered: now,
            circumstances,
        };
        self.attempts.insert(pod.meta.uid.clone(), attempt);
        self.unanswered.insert(pod.meta.uid.clone(), pod.meta.namespace.clone());
    }

    pub fn finish(&mut self, pod: &Text, outcome: Outcome, now: Timestamp) {
        self.unanswered.remove(pod);
        let Some(attempt) = self.attempts.get_mut(pod) else { return };
        if let Some((budget, version)) = attempt.circumstances.lane()
            && let Some(lane) = self.lanes.get_mut(budget)
        {
            lane.occupied.take_if(|(occupant, _)| occupant == pod);
            if outcome != Outcome::Accepted && attempt.removes_pod && lane.version == *version {
                lane.spent = lane.spent.saturating_sub(1);
            }
        }
        if matches!(outcome, Outcome::Refused(Refusal::Unanswered(_))) {
            self.doubts.insert((pod.clone(), attempt.removes_pod), now + DOUBT);
        }
        attempt.failures = match outcome {
            Outcome::Accepted | Outcome::Gone | Outcome::Refused(Refusal::Budget(_)) => 0,
            Outcome::Refused(_) => attempt.failures + 1,
        };
        (attempt.in_flight, attempt.answered, attempt.outcome) = (false, now, Some(outcome));
    }

    /// A pod or a budget has left the cache.
    pub fn forget(&mut self, uid: &Text, now: Timestamp) {
        self.finish(uid, Outcome::Accepted, now);
        self.attempts.remove(uid);
        self.lanes.remove(uid);
    }

    /// No claim drains the node any more. The next one starts afresh.
    pub fn forget_node(&mut self, node: &Text) {
        self.returns.remove(node);
        if self.peaks.remove(node).is_some() {
            let settled = |attempt: &Attempt| attempt.removes_pod && !attempt.in_flight && attempt.refusal().is_some();
            self.attempts.retain(|_, attempt| !(attempt.node.as_ref() == Some(node) && settled(attempt)));
        }
    }
}
