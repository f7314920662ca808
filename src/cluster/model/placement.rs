//! What a pod asks of a node and of its neighbours there: the scheduler's hard rules, stored once per template.

use k8s_openapi::api::core::v1::Taint;
use serde::Deserialize;

use super::{Node, Resources, pod_spec::PodSpec};
use crate::api::{Requirement, Selector};

pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub node_selector: Selector,
    pub node_affinity: Option<NodeSelector>,
    pub tolerations: Vec<Toleration>,
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub spread: Vec<Spread>,
    pub host_ports: Vec<HostPort>,
    pub requests: Resources,
    /// Only quotas care.
    pub limits: Resources,
    pub priority: i32,
    pub preempts: bool,
    pub has_own_scheduler: bool,
    /// ResourceClaims that outlive the pod.
    pub device_claims: Vec<String>,
    pub has_device_templates: bool,
}

impl Placement {
    pub(super) fn of(spec: PodSpec) -> Self {
        let ports = spec.lasting_containers().flat_map(|container| &container.ports);
        Self {
            host_ports: ports.filter(|port| port.host_port > 0).cloned().collect(),
            requests: spec.total(|resources| &resources.requests),
            limits: spec.total(|resources| &resources.limits),
            has_device_templates: spec.resource_claims.iter().any(|claim| claim.resource_claim_name.is_none()),
            device_claims: spec.resource_claims.into_iter().filter_map(|claim| claim.resource_claim_name).collect(),
            node_selector: Selector { match_labels: spec.node_selector, ..Default::default() },
            node_affinity: spec.affinity.node_affinity.terms,
            tolerations: spec.tolerations,
            affinity: spec.affinity.pod_affinity.terms,
            anti_affinity: spec.affinity.pod_anti_affinity.terms,
            spread: spec.topology_spread_constraints.into_iter().filter(Spread::is_hard).collect(),
            priority: spec.priority,
            preempts: spec.preemption_policy != "Never",
            has_own_scheduler: !["", "default-scheduler"].contains(&spec.scheduler_name.as_str()),
        }
    }

    pub fn selects(&self, node: &Node) -> bool {
        node.labels.satisfy(&self.node_selector) && self.node_affinity.as_ref().is_none_or(|terms| terms.selects(node))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let value = taint.value.as_deref().unwrap_or_default();
        taint.effect == "PreferNoSchedule"
            || self.tolerations.iter().any(|toleration| toleration.covers(&taint.key, value, &taint.effect))
    }

    pub fn tolerates_cordon(&self) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(CORDON_TAINT, "", "NoSchedule"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Term {
    match_expressions: Vec<Requirement>,
    /// The only field is metadata.name.
    match_fields: Vec<Requirement>,
}

impl NodeSelector {
    pub fn selects(&self, node: &Node) -> bool {
        let has_name = |term: &Term| term.match_fields.iter().all(|field| field.admits(Some(&node.meta.name)));
        self.terms_met_by_labels(node).any(has_name)
    }

    /// For a volume, the scheduler does not look at the node's name.
    pub fn selects_by_labels(&self, node: &Node) -> bool {
        self.terms_met_by_labels(node).next().is_some()
    }

    fn terms_met_by_labels(&self, node: &Node) -> impl Iterator<Item = &Term> {
        self.node_selector_terms.iter().filter(|term| {
            // An empty term selects nothing.
            **term != Term::default()
                && term.match_expressions.iter().all(|label| label.admits(node.labels.get(&label.key)))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Toleration {
    fn covers(&self, key: &str, value: &str, effect: &str) -> bool {
        let order = || Some(value.parse::<i64>().ok()?.cmp(&self.value.parse().ok()?));
        (self.effect.is_empty() || self.effect == effect)
            && (self.key.is_empty() || self.key == key)
            && match self.operator.as_str() {
                "Exists" => true,
                "Gt" => order().is_some_and(|order| order.is_gt()),
                "Lt" => order().is_some_and(|order| order.is_lt()),
                _ => self.value == value,
            }
    }
}

/// A required term of pod affinity or anti-affinity. The API server has merged its matchLabelKeys into the selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AffinityTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: String,
}

impl AffinityTerm {
    /// It is about pods in its own pod's namespace, and no others.
    pub fn is_local(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }
}

/// A topology spread constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spread {
    pub topology_key: String,
    pub max_skew: usize,
    pub min_domains: usize,
    pub label_selector: Option<Selector>,
    pub match_label_keys: Vec<String>,
    when_unsatisfiable: String,
    node_affinity_policy: String,
    node_taints_policy: String,
}

impl Spread {
    fn is_hard(&self) -> bool {
        self.when_unsatisfiable == "DoNotSchedule"
    }

    pub fn honors_node_affinity(&self) -> bool {
        self.node_affinity_policy != "Ignore"
    }

    pub fn honors_taints(&self) -> bool {
        self.node_taints_policy == "Honor"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HostPort {
    host_port: u16,
    #[serde(rename = "hostIP")]
    host_ip: String,
    protocol: String,
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let takes_every_address = |port: &Self| ["", "0.0.0.0"].contains(&port.host_ip.as_str());
        (self.host_port, &self.protocol) == (other.host_port, &other.protocol)
            && (self.host_ip == other.host_ip || takes_every_address(self) || takes_every_address(other))
    }
}
