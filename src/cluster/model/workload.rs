//! Controllers that keep a number of replicas.

use k8s_openapi::api::apps::v1 as apps;
use serde::Deserialize;
use serde_json::Value;

use super::{Meta, Object, Owner, Parts, State, Text, object};
use crate::text::quote;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec>")]
pub struct Deployment {
    pub meta: Meta,
    pub replicas: usize,
    /// A rollout would run an old and a new pod at once.
    pub surges: bool,
}

object!(Deployment, apps::Deployment);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec, Status>")]
pub struct ReplicaSet {
    pub meta: Meta,
    pub replicas: usize,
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
    fn index_keys(&self) -> [Option<&Text>; 2] {
        [self.controller.as_ref().map(|owner| &owner.uid), None]
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec>")]
pub struct StatefulSet {
    pub meta: Meta,
    pub replicas: usize,
    pub pinned_to: Option<Text>,
}

object!(StatefulSet, apps::StatefulSet);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: usize,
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
#[serde(default)]
struct Status {
    conditions: Vec<State>,
}

impl From<Parts<Spec>> for Deployment {
    fn from(Parts { metadata, spec, .. }: Parts<Spec>) -> Self {
        let surge = &spec.strategy["rollingUpdate"]["maxSurge"];
        let surges = spec.strategy["type"] != "Recreate" && surge != 0 && surge != "0%";
        Self { meta: metadata.meta(), replicas: spec.replicas, surges }
    }
}

impl From<Parts<Spec, Status>> for ReplicaSet {
    fn from(Parts { metadata, spec, status }: Parts<Spec, Status>) -> Self {
        Self {
            meta: metadata.meta(),
            replicas: spec.replicas,
            controller: Owner::controller_among(&metadata.owner_references).cloned(),
            pinned_to: spec.template.spec.node_name,
            failure: State::find(&status.conditions, "ReplicaFailure", "True").map(|failure| quote(&failure.message)),
        }
    }
}

impl From<Parts<Spec>> for StatefulSet {
    fn from(Parts { metadata, spec, .. }: Parts<Spec>) -> Self {
        Self { meta: metadata.meta(), replicas: spec.replicas, pinned_to: spec.template.spec.node_name }
    }
}
