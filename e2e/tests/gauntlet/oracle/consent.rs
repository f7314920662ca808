//! What the claim and the policies allow for one pod.

use drydock_e2e::prelude::*;

use crate::record::Snapshot;
use crate::scene::{EmptyDir, Owner, Shape};

pub struct Consent<'a> {
    /// The `drain` of the claim and of each policy.
    options: Vec<&'a Value>,
    /// Those of their rules that match the pod.
    rules: Vec<&'a Value>,
}

impl<'a> Consent<'a> {
    pub fn of(cluster: &'a Snapshot, pod: &Object) -> Self {
        let sources = cluster.claim_on(pod.node()).into_iter().chain(cluster.all(POLICY));
        let options: Vec<_> = sources.map(|source| &source["spec"]["drain"]).collect();
        let rules = options.iter().flat_map(|drain| list(&drain["rules"])).filter(|rule| matches(rule, pod)).collect();
        Self { options, rules }
    }

    pub fn has_rule(&self, action: &str) -> bool {
        self.rules.iter().any(|rule| rule["action"] == action)
    }

    pub fn waives_floors(&self) -> bool {
        self.has_rule("Evict") || self.has_rule("Delete") || self.has_option("availability", "BudgetsOnly")
    }

    /// What a person has yet to agree to before the pod may leave.
    pub fn lacking(&self, shape: &Shape) -> Option<&'static str> {
        let unmanaged = self.has_option("unmanagedPods", "Evict") || self.has_rule("Evict") || self.has_rule("Delete");
        if shape.owner == Owner::None && !unmanaged {
            return Some("nothing would re-create it");
        }
        let data = self.has_option("emptyDir", "Evict") || self.rules.iter().any(|rule| rule["emptyDir"] == "Evict");
        if shape.empty_dir == Some(EmptyDir::Data) && !data {
            return Some("its emptyDir holds data");
        }
        None
    }

    fn has_option(&self, field: &str, value: &str) -> bool {
        self.options.iter().any(|drain| drain[field] == value)
    }
}

fn matches(rule: &Value, pod: &Object) -> bool {
    let (namespaces, selector) = (list(&rule["namespaces"]), &rule["podSelector"]);
    let in_namespace = namespaces.is_empty() || namespaces.iter().any(|namespace| namespace == pod.namespace());
    let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |expression: &Value| {
        let label = pod.label(expression["key"].as_str().unwrap_or_default());
        let listed = list(&expression["values"]).iter().any(|value| value.as_str() == label);
        match expression["operator"].as_str() {
            Some("In") => listed,
            Some("NotIn") => !listed,
            Some("Exists") => label.is_some(),
            _ => label.is_none(),
        }
    };
    in_namespace
        && labels.all(|(key, value)| pod.label(key) == value.as_str())
        && list(&selector["matchExpressions"]).iter().all(holds)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
