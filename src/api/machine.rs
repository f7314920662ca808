use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    DrainSpec, GoDuration,
    condition::{self, Condition},
};

pub const BOUND: &str = "Bound";
pub const INSTANCE_OFF: &str = "InstanceOff";
/// The reason of `Stalled` when nothing is in the way, not even something that should pass.
pub const NO_OBSTACLE: &str = "NoObstacle";

/// Machine annotation: a person's word that the instance is off, where no provider can say.
pub const CONFIRMED_OFF: &str = "drydock.dev/confirmed-off";
/// Tells Kubernetes that a node's volumes may be detached without being unmounted.
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

/// The instance behind a node.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "drydock.dev",
    version = "v1alpha1",
    kind = "Machine",
    status = "MachineStatus",
    doc = "The instance behind a node. Deleting this object drains the node, shuts the instance down, and removes the Node once the provider shows the instance off.",
    printcolumn = r#"{"name":"Node","type":"string","jsonPath":".spec.nodeName"}"#,
    printcolumn = r#"{"name":"Provider","type":"string","jsonPath":".status.instance.provider"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.instance.state"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"On delete","type":"string","jsonPath":".spec.onDelete"}"#,
    printcolumn = r#"{"name":"Stalled","type":"string","jsonPath":".status.conditions[?(@.type==\"Stalled\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Instance","type":"string","jsonPath":".status.instance.id","priority":1}"#,
    validation = Rule::new("!has(oldSelf.status) || !has(oldSelf.status.instance) || \
        (has(self.spec.providerID) == has(oldSelf.spec.providerID) && has(self.spec.redfish) == has(oldSelf.spec.redfish) && \
        (!has(self.spec.providerID) || self.spec.providerID == oldSelf.spec.providerID) && \
        (!has(self.spec.redfish) || self.spec.redfish.secretName == oldSelf.spec.redfish.secretName))")
        .message("providerID and redfish.secretName are immutable once the Machine is Bound"),
    validation = Rule::new("!has(oldSelf.status) || !has(oldSelf.status.shutdown) || \
        self.spec.onDelete == oldSelf.spec.onDelete")
        .message("onDelete cannot change once shutdown has started")
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.providerID) || !has(self.redfish)")
    .message("set providerID or redfish, not both"))]
#[x_kube(validation = Rule::new("!has(self.drain) || !has(self.drain.onTimeout) || self.drain.onTimeout != 'Release'")
    .message("onTimeout: Release is refused, because a deleted Machine cannot give its node back"))]
pub struct MachineSpec {
    /// The node that runs on the instance. Immutable.
    #[schemars(length(min = 1, max = 253))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("nodeName is immutable: make another Machine"))]
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')")
        .message("must be a node's name as `kubectl get nodes` prints it"))]
    pub node_name: String,
    /// What deleting this object does. Terminate destroys the instance (a Redfish server is powered off), Stop keeps it
    /// and its disks, Wait leaves the shutdown to someone else, and Forget touches neither the node nor the instance.
    /// It can be changed until shutdown starts.
    pub on_delete: OnDelete,
    /// The instance. Left out: the Node's providerID, which it must not contradict.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub provider_id: Option<String>,
    /// The BMC of a physical server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redfish: Option<Redfish>,
    /// How pods leave, as in a NodeMaintenance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainSpec>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDelete {
    Terminate,
    Stop,
    Wait,
    #[default]
    Forget,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Redfish {
    /// A Secret in the operator's namespace, with the keys url, username and password, and ca.crt for a private CA.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub secret_name: String,
    /// How long a graceful shutdown may take before the power is cut. Default: 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_off_after: Option<GoDuration>,
}

/// What drydock last saw. It also holds all that a restarted operator needs to go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineStatus {
    /// A summary for people. Scripts wait on conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<MachinePhase>,
    /// The instance that the Machine is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<InstanceStatus>,
    /// The Node that the Machine is bound to.
    #[serde(rename = "nodeUID", skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<String>,
    /// Recorded before the provider is asked for anything. From then on the node is not given back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shutdown: Option<Shutdown>,
    /// Bound, Drained, InstanceOff and Stalled.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MachinePhase {
    Pending,
    Running,
    Off,
    Draining,
    ShuttingDown,
    RemovingNode,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstanceStatus {
    /// aws, gce, azure or redfish.
    pub provider: String,
    /// Its providerID, or a server's UUID.
    pub id: String,
    /// Its last known state, in the provider's words.
    pub state: String,
    /// The account, project or resource group in which it was seen. "Not found" counts only there.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub scope: String,
    /// What tells it from a later instance of the same name.
    pub incarnation: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shutdown {
    /// When the node was found drained, or the instance already off.
    pub started_at: MicroTime,
    /// When the provider first accepted the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_at: Option<MicroTime>,
    /// When the instance was first proven off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_at: Option<MicroTime>,
}

impl MachineStatus {
    /// The one message that says most about what is happening.
    pub fn summary(&self) -> &str {
        let obstructed =
            condition::find(&self.conditions, condition::STALLED).is_some_and(|found| found.reason != NO_OBSTACLE);
        let kind = match self.phase {
            _ if obstructed => condition::STALLED,
            None | Some(MachinePhase::Pending) => BOUND,
            Some(MachinePhase::Draining) => condition::DRAINED,
            Some(_) => INSTANCE_OFF,
        };
        condition::find(&self.conditions, kind).map_or("", |found| &found.message)
    }
}
