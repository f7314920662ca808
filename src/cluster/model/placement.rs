//! Which nodes a pod may run on, by the scheduler's hard rules.

use k8s_openapi::api::core::v1::Taint;
use serde::Deserialize;

use super::{Labels, Node};
use crate::api::{Requirement, Selector};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub node_selector: Selector,
    pub node_affinity: Option<NodeSelector>,
    pub tolerations: Vec<Toleration>,
    /// Required terms only.
    pub anti_affinity: Vec<AntiAffinity>,
}

impl Placement {
    pub fn selects(&self, node: &Node) -> bool {
        node.labels.satisfy(&self.node_selector) && self.node_affinity.as_ref().is_none_or(|terms| terms.selects(node))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        taint.effect == "PreferNoSchedule" || self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    pub fn tolerates_cordon(&self) -> bool {
        let (key, effect) = ("node.kubernetes.io/unschedulable".into(), "NoSchedule".into());
        self.tolerates(&Taint { key, effect, ..Default::default() })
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
        self.node_selector_terms.iter().any(|term| {
            // An empty term selects nothing.
            *term != Term::default()
                && term.match_expressions.iter().all(|label| label.admits(node.labels.get(&label.key)))
                && term.match_fields.iter().all(|field| field.admits(Some(&node.meta.name)))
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
    fn covers(&self, taint: &Taint) -> bool {
        let value = taint.value.as_deref().unwrap_or_default();
        let order = || Some(value.parse::<i64>().ok()?.cmp(&self.value.parse().ok()?));
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "Gt" => order().is_some_and(|order| order.is_gt()),
                "Lt" => order().is_some_and(|order| order.is_lt()),
                _ => self.value == value,
            }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AntiAffinity {
    label_selector: Option<Selector>,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
    pub topology_key: String,
}

impl AntiAffinity {
    /// Whether the term keeps pods with these labels, in the pod's own namespace, apart from it.
    pub fn repels(&self, namespace: &str, labels: &Labels) -> bool {
        let covers_namespace = self.namespace_selector.is_some()
            || self.namespaces.is_empty()
            || self.namespaces.iter().any(|listed| listed == namespace);
        covers_namespace && self.label_selector.as_ref().is_some_and(|selector| labels.satisfy(selector))
    }
}
