//! The `StartFailures` condition of a Node, and its quarantine.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    book::{Book, Stuck},
    brake::last_start_on,
    settings::Mode,
};
use crate::{
    api::marks::{QUARANTINE, START_FAILURES},
    cluster::{
        World,
        model::{Meta, Node, State, Text},
    },
    text::some_of,
};

/// One tenant can make its own pods fail wherever it likes.
const NAMESPACES: usize = 2;
/// Stopped pods stay for inspection long after they have ceased to say anything about the node.
const STOPS_COUNT_FOR: SignedDuration = SignedDuration::from_hours(1);

const FAILING: &str = "PodsCannotStart";
/// Written once the claim exists, so a missing claim then means that someone has given the node back.
const QUARANTINED: &str = "Quarantined";
const RECOVERED: &str = "PodsStartAgain";
const RELEASED: &str = "QuarantineLifted";

#[derive(Clone, Debug, PartialEq)]
pub enum NodeStep {
    /// To be merged into its conditions.
    Condition(Value),
    Quarantine,
    /// Delete this claim.
    Lift(Meta),
}

/// A pod that is past the cap, or was stopped for that.
#[derive(Debug)]
pub struct Failure<'a> {
    owner: &'a Text,
    namespace: &'a Text,
    at: Timestamp,
    stopped: bool,
}

pub fn failures_by_node<'a>(
    overdue: &[Stuck<'a>],
    book: &'a Book,
    now: Timestamp,
) -> BTreeMap<&'a Text, Vec<Failure<'a>>> {
    let waiting = overdue.iter().filter_map(|stuck| {
        let (owner, namespace) = (&stuck.pod.controller()?.uid, &stuck.pod.meta.namespace);
        Some((stuck.node, Failure { owner, namespace, at: stuck.since, stopped: false }))
    });
    let recent = book.stops().filter(|(_, stop)| stop.at <= now && now.duration_since(stop.at) < STOPS_COUNT_FOR);
    let stopped = recent.filter_map(|(owner, stop)| {
        Some((stop.node.as_ref()?, Failure { owner, namespace: &stop.namespace, at: stop.at, stopped: true }))
    });
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    waiting.chain(stopped).for_each(|(node, failure)| by_node.entry(node).or_default().push(failure));
    by_node
}

/// The condition, unless another program has written one of that type.
pub fn own_condition(node: &Node) -> Option<&State> {
    condition(node).filter(|found| [FAILING, QUARANTINED, RECOVERED, RELEASED].contains(&found.reason.as_str()))
}

/// What to merge into the Node's conditions to take the guard's off, if it is there.
pub fn condition_removal(node: &Node) -> Option<Value> {
    own_condition(node).map(|_| json!({"type": START_FAILURES, "$patch": "delete"}))
}

fn condition(node: &Node) -> Option<&State> {
    node.conditions.iter().find(|condition| condition.kind == START_FAILURES)
}

pub struct Examiner<'a> {
    world: &'a World,
    mode: Mode,
    braked: bool,
    now: Timestamp,
    /// By owner, the nodes on which it has a Ready pod.
    serving: HashMap<&'a Text, BTreeSet<&'a Text>>,
}

impl<'a> Examiner<'a> {
    pub fn new(world: &'a World, mode: Mode, braked: bool, now: Timestamp) -> Self {
        Self { world, mode, braked, now, serving: HashMap::new() }
    }

    /// The next write. The condition always comes first, so that a crash between the two is not taken for a person.
    pub fn next_step(&mut self, node: &Node, failures: &[Failure<'a>]) -> Option<NodeStep> {
        let present = own_condition(node);
        if present != condition(node) {
            return None;
        }
        let claims = self.world.claims.by(&node.meta.name);
        let claim = claims.iter().find(|claim| claim.labels.get(QUARANTINE) == Some(&node.meta.uid));
        let held = claim.filter(|claim| claim.meta.deleted.is_none());
        let lift = held.map(|claim| NodeStep::Lift(claim.meta.clone()));
        if self.mode == Mode::Off {
            return condition_removal(node).map(NodeStep::Condition).or(lift);
        }
        if present.is_none() && failures.is_empty() {
            return lift;
        }
        let failing = present.filter(|present| present.status == "True");
        if failing.is_some_and(|present| present.reason == QUARANTINED) && held.is_none() {
            return self.set(false, RELEASED, "The quarantine's NodeMaintenance was deleted.", self.now);
        }
        let last_start = last_start_on(&node.meta.name, self.world);
        let excused_until = present.filter(|present| present.reason == RELEASED).map(since);
        let namespaces = self.namespaces_failing_only_on(node, failures, last_start, excused_until);
        let Some(failing) = failing else {
            if namespaces.len() < NAMESPACES || self.braked {
                return lift;
            }
            let message = format!(
                "Pods of the namespaces {} cannot be created here, but run elsewhere. Check the container runtime and the network plugin; `drydock status {}` shows the errors.",
                some_of(namespaces),
                node.meta.name
            );
            return self.set(true, FAILING, &message, self.now);
        };
        // Silence is no recovery: a cordoned node has no failures either.
        if namespaces.len() < NAMESPACES && last_start >= Some(since(failing).as_second()) {
            return self.set(false, RECOVERED, "A pod has started here since.", self.now);
        }
        let wanted = self.mode == Mode::Enforce && self.world.policies_of(node).any(|policy| policy.spec.quarantine);
        let reason = if wanted && held.is_some() { QUARANTINED } else { FAILING };
        match wanted {
            _ if failing.reason != reason => self.set(true, reason, &failing.message, since(failing)),
            true => (claim.is_none() && !self.braked).then_some(NodeStep::Quarantine),
            false => lift,
        }
    }

    fn namespaces_failing_only_on(
        &mut self,
        node: &Node,
        failures: &[Failure<'a>],
        last_start: Option<i64>,
        excused_until: Option<Timestamp>,
    ) -> BTreeSet<&'a Text> {
        let world = self.world;
        let current = failures.iter().filter(|failure| {
            let second = Some(failure.at.as_second());
            (!failure.stopped || second > last_start) && second > excused_until.map(Timestamp::as_second)
        });
        let runs_elsewhere = |failure: &&Failure<'a>| {
            let nodes = self.serving.entry(failure.owner).or_insert_with(|| {
                let serving = world.pods.by(failure.owner).iter().filter(|pod| pod.is_serving());
                serving.filter_map(|pod| pod.node.as_ref()).collect()
            });
            nodes.iter().any(|other| **other != node.meta.name)
        };
        current.filter(runs_elsewhere).map(|failure| failure.namespace).collect()
    }

    fn set(&self, holds: bool, reason: &str, message: &str, since: Timestamp) -> Option<NodeStep> {
        Some(NodeStep::Condition(json!({
            "type": START_FAILURES,
            "status": if holds { "True" } else { "False" },
            "reason": reason,
            "message": message,
            "lastTransitionTime": since,
            "lastHeartbeatTime": self.now,
        })))
    }
}

fn since(condition: &State) -> Timestamp {
    condition.last_transition_time.unwrap_or_default()
}
