use k8s_openapi::apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString};
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{DrainSpec, Selector, condition::Condition};

/// Limits that bind every claim on the selected nodes.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "drydock.dev",
    version = "v1alpha1",
    kind = "MaintenancePolicy",
    plural = "maintenancepolicies",
    shortname = "mp",
    category = "drydock",
    status = "MaintenancePolicyStatus",
    doc = "Limits how many of a set of nodes may be out of service, and when. A node goes only when every policy that selects it agrees.",
    printcolumn = r#"{"name":"Nodes","type":"integer","jsonPath":".status.nodes"}"#,
    printcolumn = r#"{"name":"Max","type":"integer","jsonPath":".status.maxUnavailable"}"#,
    printcolumn = r#"{"name":"Unavailable","type":"integer","jsonPath":".status.unavailable"}"#,
    printcolumn = r#"{"name":"Queued","type":"integer","jsonPath":".status.queued"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct MaintenancePolicySpec {
    /// The nodes that the policy covers. Left out: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Selector>,
    /// How many of them may be out at once: a number, or a percentage that is rounded up. Default: 25%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "count_or_percentage")]
    pub max_unavailable: Option<IntOrString>,
    /// A node label. If set, only nodes that share one value of it are out at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// When nodes may be admitted. Left out: at any time. Work that has begun goes on after a window closes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub windows: Vec<Window>,
    /// Admit no more nodes. Work that has begun goes on.
    #[serde(default)]
    pub paused: bool,
    /// Refuse claims that have a Delete rule or onTimeout: Force.
    #[serde(default)]
    pub forbid_force: bool,
    /// Cordon a node that has the StartFailures condition, within this policy's limits.
    #[serde(default)]
    pub quarantine: bool,
    /// Defaults for claims on these nodes. Where policies overlap, the more cautious value wins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<DrainSpec>,
}

fn count_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "x-kubernetes-validations": [{
            "rule": "type(self) == int ? self >= 0 && self <= 1000000 : self.matches('^(100|[0-9]{1,2})%$')",
            "message": "must be a number of nodes without quotes, such as 2, or a percentage up to 100%",
        }],
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which the window opens. Left out: every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub days: Vec<Day>,
    /// When it opens, as "HH:MM".
    #[schemars(length(max = 5))]
    #[x_kube(validation = Rule::new("self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')").message("must be a time of day such as 22:00"))]
    pub start: String,
    /// When it closes, as "HH:MM". If that is not after start, it is on the next day.
    #[schemars(length(max = 5))]
    #[x_kube(validation = Rule::new("self.matches('^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')").message("must be a time of day such as 04:00"))]
    pub end: String,
    /// An IANA zone such as Europe/Berlin. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

/// The policy's counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MaintenancePolicyStatus {
    /// The nodes that it selects.
    pub nodes: u32,
    /// The limit, as a number of nodes.
    pub max_unavailable: u32,
    /// Nodes that are in maintenance, cordoned by anyone, or not Ready.
    pub unavailable: u32,
    /// Nodes with an admitted claim.
    pub in_maintenance: u32,
    /// Nodes with a claim that waits to be admitted.
    pub queued: u32,
    /// Open, Paused, OutsideWindow or InvalidPolicy.
    pub state: String,
    /// When the next window opens, while none is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_window: Option<Time>,
    /// Valid. A policy that is not valid admits nothing.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
