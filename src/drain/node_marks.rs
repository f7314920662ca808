//! The writes that bring a Node's cordon, taint, label and conditions to what its claims want.
//!
//! Each mark goes on in the same write as the note that it is drydock's, and only a mark with that note comes off.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use crate::{
    api::marks::{CORDONED, EXCLUDE_FROM_BALANCERS, EXCLUDED_AT, NODE_CONDITION_REASON, UPCOMING_TAINT},
    cluster::model::Node,
};

/// The default is a node with nothing of drydock's on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    pub cordoned: bool,
    pub upcoming: bool,
    pub out_of_balancers: bool,
}

impl Marks {
    /// A merge patch, to be sent only for the version of the node that it was made from.
    pub fn patch(self, node: &Node, now: Timestamp) -> Option<Value> {
        let mut patch = Value::Null;
        if self.cordoned && !node.unschedulable {
            patch["spec"]["unschedulable"] = true.into();
            patch["metadata"]["annotations"][CORDONED] = "true".into();
        } else if !self.cordoned && node.cordoned_by_us && !node.is_shutting_down() {
            patch["spec"]["unschedulable"] = Value::Null;
            patch["metadata"]["annotations"][CORDONED] = Value::Null;
        }
        if self.out_of_balancers && node.labels.get(EXCLUDE_FROM_BALANCERS).is_none() {
            patch["metadata"]["labels"][EXCLUDE_FROM_BALANCERS] = "true".into();
            patch["metadata"]["annotations"][EXCLUDED_AT] = node.excluded_at.unwrap_or(now).to_string().into();
        } else if !self.out_of_balancers && node.excluded_at.is_some() && !node.is_shutting_down() {
            patch["metadata"]["labels"][EXCLUDE_FROM_BALANCERS] = Value::Null;
            patch["metadata"]["annotations"][EXCLUDED_AT] = Value::Null;
        }
        if self.upcoming != is_upcoming(node) {
            let ours = Taint { key: UPCOMING_TAINT.into(), effect: "PreferNoSchedule".into(), ..Default::default() };
            let others = node.taints.iter().filter(|taint| taint.key != UPCOMING_TAINT);
            patch["spec"]["taints"] = json!(others.chain(self.upcoming.then_some(&ours)).collect::<Vec<_>>());
        }
        (!patch.is_null()).then_some(patch)
    }
}

pub fn is_upcoming(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == UPCOMING_TAINT)
}

/// What the upstream Node conditions say while a node has claims.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub message: String,
    pub draining: bool,
    pub drained: bool,
    pub in_maintenance: bool,
}

/// The conditions to merge into the Node's status; without `progress`, the removal of drydock's.
pub fn condition_changes(progress: Option<&Progress>, node: &Node, now: Timestamp) -> Vec<Value> {
    let wanted = [
        ("MaintenancePlanned", progress.map(|_| true)),
        ("DrainInProgress", progress.map(|progress| progress.draining)),
        ("Drained", progress.map(|progress| progress.drained)),
        ("MaintenanceInProgress", progress.map(|progress| progress.in_maintenance)),
    ];
    let change = |(kind, holds): (&str, Option<bool>)| {
        let present = node.conditions.iter().find(|condition| condition.kind == kind);
        if present.is_some_and(|present| present.reason != NODE_CONDITION_REASON) {
            return None;
        }
        let Some((holds, progress)) = holds.zip(progress) else {
            return present.map(|_| json!({"type": kind, "$patch": "delete"}));
        };
        let status = if holds { "True" } else { "False" };
        let unchanged = present.filter(|present| present.status == status);
        unchanged.is_none_or(|present| present.message != progress.message).then(|| {
            let since = unchanged.and_then(|present| present.last_transition_time).unwrap_or(now);
            json!({"type": kind, "status": status, "reason": NODE_CONDITION_REASON, "message": progress.message,
                "lastTransitionTime": since, "lastHeartbeatTime": now})
        })
    };
    wanted.into_iter().filter_map(change).collect()
}

/// Whether anything of drydock's is on the node.
pub fn is_marked(node: &Node) -> bool {
    let never = Timestamp::UNIX_EPOCH;
    Marks::default().patch(node, never).is_some() || !condition_changes(None, node, never).is_empty()
}
