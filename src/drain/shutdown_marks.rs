//! What a Machine puts on its Node from shutdown to removal. Each is a merge patch for the version that it was made from.

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};
use serde_json::{Value, json};

use crate::{
    api::{
        OUT_OF_SERVICE_TAINT,
        marks::{CORDONED, MACHINE_FINALIZER},
    },
    cluster::model::Node,
};

/// Kubernetes reads only the taint's key, which leaves its value to say whose it is.
const OURS: &str = "drydock";

/// Until the proof: cordoned, kept from removal, and not yet declared out of service.
pub fn hold(node: &Node) -> Option<Value> {
    let mut patch = without_taint(node);
    if !node.unschedulable {
        patch["spec"]["unschedulable"] = true.into();
        patch["metadata"]["annotations"][CORDONED] = "true".into();
    }
    // An object that is being deleted can take no new finalizer.
    if !node.is_shutting_down() && node.meta.deleted.is_none() {
        patch["metadata"]["finalizers"] =
            node.finalizers.iter().map(String::as_str).chain([MACHINE_FINALIZER]).collect();
    }
    (!patch.is_null()).then_some(patch)
}

/// After the proof.
pub fn out_of_service(node: &Node, now: Timestamp) -> Option<Value> {
    let (key, value, effect) = (OUT_OF_SERVICE_TAINT.into(), Some(OURS.into()), "NoExecute".into());
    let taint = Taint { key, value, effect, time_added: Some(Time(now)) };
    let present = node.taints.iter().any(|other| other.key == taint.key && other.effect == taint.effect);
    (!present).then(|| json!({"spec": {"taints": node.taints.iter().chain([&taint]).collect::<Vec<_>>()}}))
}

/// Takes the finalizer and the taint off. A node that may be going down keeps its cordon, which stops being drydock's
/// so that nothing lifts it.
pub fn let_go(node: &Node, may_be_going_down: bool) -> Option<Value> {
    let mut patch = without_taint(node);
    if node.is_shutting_down() {
        let others = node.finalizers.iter().filter(|finalizer| *finalizer != MACHINE_FINALIZER);
        patch["metadata"]["finalizers"] = others.map(String::as_str).collect();
        if may_be_going_down {
            patch["metadata"]["annotations"][CORDONED] = Value::Null;
        }
    }
    (!patch.is_null()).then_some(patch)
}

fn without_taint(node: &Node) -> Value {
    let is_ours = |taint: &Taint| taint.key == OUT_OF_SERVICE_TAINT && taint.value.as_deref() == Some(OURS);
    let others: Vec<_> = node.taints.iter().filter(|taint| !is_ours(taint)).collect();
    if others.len() == node.taints.len() { Value::Null } else { json!({"spec": {"taints": others}}) }
}
