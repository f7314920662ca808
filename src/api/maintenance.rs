use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Blocker, DrainSpec, condition::Condition};

/// One requester's claim on one node.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "drydock.dev",
    version = "v1alpha1",
    kind = "NodeMaintenance",
    shortname = "nm",
    category = "drydock",
    status = "NodeMaintenanceStatus",
    doc = "Takes a node out of service. Wait for the condition Ready before touching the node, and delete this object to give it back.",
    printcolumn = r#"{"name":"Node","type":"string","jsonPath":".spec.nodeName"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Pods left","type":"integer","jsonPath":".status.pods.remaining"}"#,
    printcolumn = r#"{"name":"Blocker","type":"string","jsonPath":".status.firstBlocker"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Requestor","type":"string","jsonPath":".spec.requestor","priority":1}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".spec.reason","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NodeMaintenanceSpec {
    /// The node to take out of service. Immutable.
    #[schemars(length(min = 1, max = 253))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("nodeName is immutable: make another claim"))]
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')")
        .message("must be a node's name as `kubectl get nodes` prints it"))]
    pub node_name: String,
    /// Why, for whoever finds the node out of service.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub reason: Option<String>,
    /// Who is asking: a person, a team or a tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub requestor: Option<String>,
    /// How far to go. Planned only shows the blockers to come, Cordon stops new pods, and Drain also moves pods away.
    /// It may only move forward.
    #[serde(default)]
    #[x_kube(validation = Rule::new("self == oldSelf || oldSelf == 'Planned' || self == 'Drain'")
        .message("stage may only move forward (Planned, Cordon, Drain): delete the claim to give the node back"))]
    pub stage: Stage,
    /// How pods leave. A field that is left out comes from the node's policies, or else has its default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainSpec>,
    /// What must hold before the node is given back. Checked on deletion, and only if the claim was ever Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub return_when: Option<ReturnWhen>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    Planned,
    Cordon,
    #[default]
    Drain,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReturnWhen {
    /// The node's bootID has changed since the claim was first Ready, and the node is Ready.
    #[serde(default)]
    pub rebooted: bool,
    /// The node reports this kubelet version, such as v1.34.3, and is Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    #[x_kube(validation = Rule::new("self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+([-+].+)?$')").message("must be a version such as v1.34.3"))]
    pub kubelet_version: Option<String>,
}

/// What drydock last saw. It also holds all that a restarted operator needs to go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeMaintenanceStatus {
    /// A summary for people. Scripts wait on conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The node's pods, counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodCounts>,
    /// What keeps pods on the node: at most 20, those that need action first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<Blocker>,
    /// How many blockers there are, listed or not.
    #[serde(default)]
    pub blocker_count: u32,
    /// What holds the claim up, in a few words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_blocker: Option<String>,
    /// The workloads that the drain takes below their floors. Each is listed before that happens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<Outage>,
    /// Admitted, Cordoned, Drained, Ready and Stalled.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The Node that the claim is bound to. Another Node of the same name is left alone.
    #[serde(rename = "nodeUID", skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<String>,
    /// The slot that the claim holds. It is recorded before the node is cordoned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Grant>,
    /// The UIDs of the claims for whose sake it gave its node back. It stays queued until they have ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub yielded_to: Vec<String>,
    /// The sizes of workloads whose owners state none, for as long as the claim needs them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replica_counts: Vec<ReplicaCount>,
    /// Since when the claim has waited in a queue that is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_since: Option<MicroTime>,
    /// When the claim was first Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_ready_at: Option<MicroTime>,
    /// The node's bootID when the claim was first Ready.
    #[serde(rename = "bootID", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Planned,
    Queued,
    Cordoned,
    Draining,
    Ready,
    Returning,
    Released,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The stage that the claim was admitted to.
    pub stage: Stage,
    /// When. For Drain, the timeout runs from here.
    pub at: MicroTime,
    /// A node that was Ready then keeps its slot while it reboots.
    pub node_was_ready: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PodCounts {
    /// Pods that had to leave, gone or not.
    pub total: u32,
    /// Pods that have to leave and are not gone yet.
    pub remaining: u32,
    /// Pods that stay: DaemonSet, mirror and finished pods, and those that a rule skips.
    pub skipped: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    /// Its kind, namespace and name.
    pub workload: String,
    /// The first of its pods whose leaving has this effect, as namespace/name.
    pub pod: String,
    /// Down: no pod is available. Degraded: fewer are than its floor.
    pub effect: Effect,
    /// What happens, and why.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    Down,
    Degraded,
}

impl Outage {
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.workload, self.effect) == (&other.workload, other.effect)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaCount {
    /// The UID of the pods' owner.
    pub uid: String,
    /// Its kind, namespace and name.
    pub workload: String,
    /// How many pods it had.
    #[schemars(with = "u32")]
    pub replicas: usize,
}
