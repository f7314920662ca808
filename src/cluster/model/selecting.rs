//! Objects that select pods by label.

use std::collections::BTreeMap;

use k8s_openapi::api::{core::v1 as core, networking::v1 as networking, policy::v1 as policy};
use serde::Deserialize;

use super::{Meta, Parts, Pod, State, Unread, object};
use crate::{
    api::{Selector, marks::TEMPLATE_HASH},
    text::quote,
};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<BudgetSpec, BudgetCounts>")]
pub struct Budget {
    pub meta: Meta,
    pub selector: Option<Selector>,
    /// `minAvailable` is a number, so `expected_pods` counts pods and not replicas.
    pub counts_pods: bool,
    pub always_allows_unready: bool,
    /// Its counts describe its present spec.
    pub current: bool,
    pub counts: BudgetCounts,
    /// Something made it, and may open it.
    pub has_owner: bool,
    /// Why Kubernetes cannot count its pods.
    pub sync_failure: Option<String>,
}

object!(Budget, policy::PodDisruptionBudget);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetCounts {
    observed_generation: i64,
    conditions: Option<Vec<State>>,
    pub disruptions_allowed: usize,
    pub current_healthy: usize,
    pub desired_healthy: usize,
    pub expected_pods: usize,
    /// Pods whose eviction has spent from the budget, until they are seen to go or two minutes pass.
    pub disrupted_pods: BTreeMap<String, Unread>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct BudgetSpec {
    selector: Option<Selector>,
    min_available: serde_json::Value,
    unhealthy_pod_eviction_policy: String,
}

impl From<Parts<BudgetSpec, BudgetCounts>> for Budget {
    fn from(Parts { metadata, spec, mut status }: Parts<BudgetSpec, BudgetCounts>) -> Self {
        let failure = status.conditions.take().into_iter().flatten().find(|condition| condition.reason == "SyncFailed");
        Self {
            meta: metadata.meta(),
            selector: spec.selector,
            counts_pods: spec.min_available.is_number(),
            always_allows_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            current: status.observed_generation >= metadata.generation,
            counts: status,
            has_owner: !metadata.owner_references.is_empty(),
            sync_failure: failure.map(|failure| quote(&failure.message)),
        }
    }
}

impl Budget {
    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_some_and(|selector| pod.labels.satisfy(selector))
    }

    pub fn allowed(&self) -> usize {
        if self.current { self.counts.disruptions_allowed } else { 0 }
    }

    pub fn title(&self) -> String {
        format!("PodDisruptionBudget {}", self.meta)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<ServiceSpec>")]
pub struct Service {
    pub meta: Meta,
    /// Its selector, if that names the label that a handover removes.
    pub hash_selector: Option<Box<Selector>>,
}

object!(Service, core::Service);

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    selector: BTreeMap<String, String>,
}

impl From<Parts<ServiceSpec>> for Service {
    fn from(Parts { metadata, spec, .. }: Parts<ServiceSpec>) -> Self {
        let selector = Selector { match_labels: spec.selector, ..Default::default() };
        Self { meta: metadata.meta(), hash_selector: selector.mentions(TEMPLATE_HASH).then(|| selector.into()) }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<NetworkSpec>")]
pub struct NetworkPolicy {
    pub meta: Meta,
    /// Its selectors that name the label that a handover removes, each with whether it reaches other namespaces.
    pub hash_selectors: Vec<(Selector, bool)>,
}

object!(NetworkPolicy, networking::NetworkPolicy);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NetworkSpec {
    pod_selector: Selector,
    ingress: Vec<NetworkRule>,
    egress: Vec<NetworkRule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NetworkRule {
    #[serde(alias = "to")]
    from: Vec<Peer>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Peer {
    pod_selector: Selector,
    namespace_selector: Option<Selector>,
}

impl From<Parts<NetworkSpec>> for NetworkPolicy {
    fn from(Parts { metadata, spec, .. }: Parts<NetworkSpec>) -> Self {
        let peers = spec.ingress.into_iter().chain(spec.egress).flat_map(|rule| rule.from);
        let selectors = peers.map(|peer| (peer.pod_selector, peer.namespace_selector.is_some()));
        let selectors = selectors.chain([(spec.pod_selector, false)]);
        let hash_selectors = selectors.filter(|(selector, _)| selector.mentions(TEMPLATE_HASH)).collect();
        Self { meta: metadata.meta(), hash_selectors }
    }
}
