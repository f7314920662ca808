use internment::ArcIntern;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;

use super::{Labels, Meta, Object, Parts, Resources, State, Text, Unread, object};
use crate::{api::marks, neighbours};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec, Status>")]
pub struct Node {
    pub meta: Meta,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    pub unschedulable: bool,
    pub taints: Vec<core::Taint>,
    pub provider_id: Option<String>,
    pub allocatable: ArcIntern<Resources>,
    pub ready: bool,
    pub not_ready_since: Option<Timestamp>,
    /// Its kubelet has gone silent.
    pub unreachable: bool,
    /// All but the kubelet's own.
    pub conditions: Vec<State>,
    pub info: NodeInfo,
    pub cordoned_by_us: bool,
    /// When drydock labelled it out of external load balancers.
    pub excluded_at: Option<Timestamp>,
}

impl Object for Node {
    type Api = core::Node;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn node(&self) -> Option<&Text> {
        Some(&self.meta.name)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeInfo {
    #[serde(rename = "bootID")]
    pub boot_id: String,
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
    #[serde(rename = "kubeletVersion")]
    pub kubelet_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<core::Taint>,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    conditions: Vec<State>,
    node_info: NodeInfo,
    allocatable: Resources,
}

impl From<Parts<Spec, Status>> for Node {
    fn from(Parts { metadata, spec, mut status }: Parts<Spec, Status>) -> Self {
        let ready = State::find(&status.conditions, "Ready", "True").is_some();
        let unreachable = State::find(&status.conditions, "Ready", "Unknown").is_some();
        let readiness = status.conditions.iter().find(|condition| condition.kind == "Ready");
        let not_ready_since = readiness.filter(|_| !ready).and_then(|condition| condition.last_transition_time);
        status.conditions.retain(|condition| condition.kind != "Ready" && !condition.kind.ends_with("Pressure"));
        status.conditions.shrink_to_fit();
        Self {
            meta: metadata.meta(),
            cordoned_by_us: metadata.annotation(marks::CORDONED).is_some(),
            excluded_at: metadata.annotation(marks::EXCLUDED_AT).map(|at| at.parse().unwrap_or_default()),
            labels: metadata.labels,
            finalizers: metadata.finalizers,
            unschedulable: spec.unschedulable,
            taints: spec.taints,
            provider_id: spec.provider_id,
            allocatable: ArcIntern::new(status.allocatable),
            ready,
            not_ready_since,
            unreachable,
            conditions: status.conditions,
            info: status.node_info,
        }
    }
}

impl Node {
    pub fn in_service(&self) -> bool {
        self.ready && !self.unschedulable
    }

    /// The taints that will go by themselves.
    pub fn passing_taints(&self) -> impl Iterator<Item = &core::Taint> {
        self.taints.iter().filter(|taint| is_passing(taint))
    }

    pub fn is_control_plane(&self) -> bool {
        ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"]
            .iter()
            .any(|role| self.labels.get(role).is_some())
    }

    /// Its Machine has begun to shut it down.
    pub fn is_shutting_down(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == marks::MACHINE_FINALIZER)
    }
}

pub fn is_passing(taint: &core::Taint) -> bool {
    neighbours::matches(neighbours::PASSING_TAINTS, &taint.key)
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Unread>")]
pub struct Namespace {
    pub meta: Meta,
    pub labels: Labels,
    pub start_guard_off: bool,
}

object!(Namespace, core::Namespace);

impl From<Parts<Unread>> for Namespace {
    fn from(Parts { metadata, .. }: Parts<Unread>) -> Self {
        Self { meta: metadata.meta(), start_guard_off: metadata.turns_start_guard_off(), labels: metadata.labels }
    }
}
