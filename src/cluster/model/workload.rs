//! Controllers that keep pods running.

use k8s_openapi::api::apps::v1 as apps;
use serde::Deserialize;
use serde_json::Value;

use super::{Meta, Object, Owner, Parts, State, Text, Unread, object};
use crate::text::quote;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec, Status>")]
pub struct Deployment {
    pub meta: Meta,
    pub generation: i64,
    /// Its controller has acted on its present spec.
    pub current: bool,
    pub replicas: usize,
    pub min_ready_seconds: u32,
    pub paused: bool,
    pub recreates: bool,
    /// In pods, as a rollout would work them out.
    pub max_surge: usize,
    pub max_unavailable: usize,
}

object!(Deployment, apps::Deployment);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec, Status>")]
pub struct ReplicaSet {
    pub meta: Meta,
    pub replicas: usize,
    pub min_ready_seconds: u32,
    pub controller: Option<Owner>,
    /// The nodeName in its pod template.
    pub pinned_to: Option<Text>,
    /// Why it can't create pods.
    pub failure: Option<String>,
}

impl Object for ReplicaSet {
    type Api = apps::ReplicaSet;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    /// By its controller's UID.
    fn index_keys(&self) -> impl Iterator<Item = &Text> {
        self.controller.iter().map(|owner| &owner.uid)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec, Status>")]
pub struct StatefulSet {
    pub meta: Meta,
    pub replicas: usize,
    pub min_ready_seconds: u32,
    pub pinned_to: Option<Text>,
    /// It creates a pod only while all those before it are Ready.
    pub ordered: bool,
    /// It has yet to act on its present spec, or has pods left to replace with a new revision.
    pub updating: bool,
}

object!(StatefulSet, apps::StatefulSet);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Unread>")]
pub struct DaemonSet {
    pub meta: Meta,
}

object!(DaemonSet, apps::DaemonSet);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    replicas: usize,
    min_ready_seconds: u32,
    paused: bool,
    pod_management_policy: String,
    #[serde(alias = "updateStrategy")]
    strategy: Value,
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct TemplateSpec {
    node_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    observed_generation: i64,
    conditions: Vec<State>,
    current_revision: String,
    update_revision: String,
    updated_replicas: usize,
}

impl Spec {
    /// A field of the rolling update, in hundredths of a pod. Left out, it is a Deployment's default of 25%.
    fn hundredths(&self, field: &str) -> usize {
        match &self.strategy["rollingUpdate"][field] {
            Value::Number(pods) => usize::deserialize(pods).unwrap_or_default() * 100,
            Value::String(share) => share.trim_end_matches('%').parse::<usize>().unwrap_or_default() * self.replicas,
            _ => 25 * self.replicas,
        }
    }
}

impl From<Parts<Spec, Status>> for Deployment {
    fn from(Parts { metadata, spec, status }: Parts<Spec, Status>) -> Self {
        let recreates = spec.strategy["type"] == "Recreate";
        Self {
            meta: metadata.meta(),
            generation: metadata.generation,
            current: status.observed_generation >= metadata.generation,
            replicas: spec.replicas,
            min_ready_seconds: spec.min_ready_seconds,
            paused: spec.paused,
            recreates,
            max_surge: if recreates { 0 } else { spec.hundredths("maxSurge").div_ceil(100) },
            max_unavailable: if recreates { spec.replicas } else { spec.hundredths("maxUnavailable") / 100 },
        }
    }
}

impl From<Parts<Spec, Status>> for ReplicaSet {
    fn from(Parts { metadata, spec, status }: Parts<Spec, Status>) -> Self {
        Self {
            meta: metadata.meta(),
            replicas: spec.replicas,
            min_ready_seconds: spec.min_ready_seconds,
            controller: Owner::controller_among(&metadata.owner_references).cloned(),
            pinned_to: spec.template.spec.node_name,
            failure: State::find(&status.conditions, "ReplicaFailure", "True").map(|failure| quote(&failure.message)),
        }
    }
}

impl From<Parts<Spec, Status>> for StatefulSet {
    fn from(Parts { metadata, spec, status }: Parts<Spec, Status>) -> Self {
        let partition = usize::deserialize(&spec.strategy["rollingUpdate"]["partition"]).unwrap_or_default();
        let rolls = spec.strategy["type"] != "OnDelete"
            && status.update_revision != status.current_revision
            && status.updated_replicas + partition < spec.replicas;
        Self {
            meta: metadata.meta(),
            replicas: spec.replicas,
            min_ready_seconds: spec.min_ready_seconds,
            pinned_to: spec.template.spec.node_name,
            ordered: spec.pod_management_policy != "Parallel",
            updating: rolls || status.observed_generation < metadata.generation,
        }
    }
}

impl From<Parts<Unread>> for DaemonSet {
    fn from(Parts { metadata, .. }: Parts<Unread>) -> Self {
        Self { meta: metadata.meta() }
    }
}
