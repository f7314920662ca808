//! The smallest MaintenancePolicy that lets blocked pods go: a rule for each workload, with what it gives up.

use std::{collections::BTreeMap, fmt::Write, sync::Arc};

use serde_json::json;

use crate::{
    api::{Blocker, Consent, DrainRule, DrainSpec, Remedy, RuleAction, Selector},
    cluster::{
        World,
        model::{Node, Pod, Policy},
    },
    drain::{Decision, Obstacle, Verdict},
    text::{printable, some_of},
};

const NAME: &str = "drydock-plan";
/// Labels that by convention say which workload a pod belongs to.
const IDENTITY_LABELS: &[&str] = &[
    "app",
    "k8s-app",
    "name",
    "component",
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/component",
];
/// Parts of the keys of labels that change with the next release, or from pod to pod.
const VOLATILE: &[&str] = &["hash", "version", "chart", "pod-name", "index", "controller-uid"];

#[derive(Clone, Default, PartialEq)]
pub(super) struct Suggestion {
    /// By workload, and by whether the rule is about its volumes or about how it leaves.
    lines: BTreeMap<(String, bool), Line>,
    /// Unmanaged pods that no selector can tell from others.
    unlabelled: Vec<String>,
}

#[derive(Clone, PartialEq)]
struct Line {
    remedy: Remedy,
    rule: DrainRule,
    gives_up: String,
}

impl Suggestion {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.unlabelled.is_empty()
    }

    /// Adds the remedy of a blocked pod. Returns whether that allows anything new.
    pub fn add(&mut self, decision: &Decision, world: &World) -> bool {
        let Some(&Blocker { remedy: Some(remedy), reason, .. }) = decision.blocker.as_ref() else { return false };
        let pod = &decision.pod;
        let workload = decision.workload.clone().unwrap_or_else(|| format!("Pod {}", pod.meta));
        let key = (workload.clone(), remedy == Remedy::DiscardEmptyDir);
        let (selector, bystanders) = selector_for(pod, world);
        if remedy == Remedy::EvictUnmanaged && bystanders > 0 {
            let is_new = !self.unlabelled.contains(&workload);
            self.unlabelled.extend(is_new.then_some(workload));
            return is_new;
        }
        let mut rule = DrainRule {
            namespaces: vec![pod.meta.namespace.to_string()],
            pod_selector: selector,
            ..Default::default()
        };
        let (action, cost) = match remedy {
            Remedy::EvictUnmanaged => {
                (Some(RuleAction::Evict), "is gone for good, as with unmanagedPods: Evict".into())
            }
            Remedy::MoveRule => (Some(RuleAction::Move), "is moved, although it asks not to be disrupted".into()),
            Remedy::EvictRule if pod.lifecycle.is_task => (Some(RuleAction::Evict), "loses its unfinished work".into()),
            Remedy::EvictRule => (Some(RuleAction::Evict), "is no longer kept up, and may go down".into()),
            Remedy::SkipRule => (Some(RuleAction::Skip), "stays on its node, and goes down with it".into()),
            Remedy::DeleteRule => (Some(RuleAction::Delete), "is deleted past its budget, and may go down".into()),
            Remedy::DiscardEmptyDir => {
                let earlier = self.lines.get(&key).into_iter().flat_map(|line| &line.rule.volumes);
                let Verdict::Stuck(Obstacle::LocalData(names)) = &decision.verdict else { return false };
                rule.volumes =
                    earlier.chain(names).cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
                rule.empty_dir = Some(Consent::Evict);
                let volumes = pod.volumes.empty_dirs.iter().filter(|volume| rule.volumes.contains(&volume.name));
                (None, format!("loses the data in its emptyDir {}", some_of(volumes)))
            }
        };
        rule.action = action;
        if self.lines.get(&key).is_some_and(|line| line.remedy >= remedy && line.rule.volumes == rule.volumes) {
            return false;
        }
        let also =
            if bystanders > 0 { " No label tells it from other pods here, so this covers those too." } else { "" };
        self.lines.insert(key, Line { remedy, rule, gives_up: format!("For {reason:?}: {workload} {cost}.{also}") });
        true
    }

    pub fn drain_spec(&self) -> DrainSpec {
        DrainSpec {
            unmanaged_pods: (!self.unlabelled.is_empty()).then_some(Consent::Evict),
            rules: self.lines.values().map(|line| line.rule.clone()).collect(),
            ..DrainSpec::default()
        }
    }

    /// Values are written as JSON, which is YAML too, and leaves no doubt about quoting.
    pub fn to_yaml(&self, nodes: &[Node], world: &World) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        // Applying it replaces an earlier suggestion, whose rules have to stay.
        let earlier = world.policies.named(NAME).and_then(|policy| policy.spec.drain.clone()).unwrap_or_default();
        let mut yaml =
            format!("apiVersion: drydock.dev/v1alpha1\nkind: MaintenancePolicy\nmetadata:\n  name: {NAME}\nspec:\n");
        yaml += &scope(nodes, world);
        yaml += "  drain:\n";
        if !self.unlabelled.is_empty() {
            _ = writeln!(yaml, "    # Gone for good: {}, and any other unmanaged pod.", some_of(&self.unlabelled));
        }
        if let Some(consent) = self.drain_spec().unmanaged_pods.or(earlier.unmanaged_pods) {
            _ = writeln!(yaml, "    unmanagedPods: {consent:?}");
        }
        let kept = earlier.rules.iter().map(|rule| ("From an earlier suggestion.", rule));
        let rules: Vec<_> = self.lines.values().map(|line| (line.gives_up.as_str(), &line.rule)).chain(kept).collect();
        if !rules.is_empty() {
            yaml += "    rules:\n";
        }
        for (gives_up, rule) in rules {
            _ = writeln!(yaml, "    # {}", printable(gives_up));
            let fields = json!(rule);
            let present = ["namespaces", "podSelector", "action", "order", "emptyDir", "volumes"].into_iter();
            for (index, (key, value)) in present.filter_map(|key| Some((key, fields.get(key)?))).enumerate() {
                let value = value.as_str().map_or_else(|| value.to_string(), String::from);
                _ = writeln!(yaml, "    {} {key}: {value}", if index == 0 { '-' } else { ' ' });
            }
        }
        Some(yaml)
    }
}

/// A policy is also a limit. This one should neither lift the limits that the nodes have nor add to them.
fn scope(nodes: &[Node], world: &World) -> String {
    let others = || world.policies.iter().filter(|policy| &*policy.meta.name != NAME);
    let covers_all = |policy: &&Arc<Policy>| nodes.iter().all(|node| policy.selects(node));
    let Some(policy) = others().find(covers_all) else {
        return "  # For every node. Like the built-in limit, it lets a quarter of them out at a time.\n  maxUnavailable: 25%\n".into();
    };
    let selector = policy.spec.node_selector.as_ref().map(|selector| format!("  nodeSelector: {}\n", json!(selector)));
    format!(
        "  # For the nodes of MaintenancePolicy {}, whose limit still holds.\n{}  maxUnavailable: 100%\n",
        policy.meta,
        selector.unwrap_or_default()
    )
}

/// The plainest selector for the pod's workload, and how many other pods it would cover.
fn selector_for(pod: &Pod, world: &World) -> (Option<Selector>, usize) {
    let owner_of = |pod: &Pod| match world.deployment_of(pod) {
        Some(deployment) => deployment.meta.uid.clone(),
        None => pod.maker().map_or(&pod.meta.uid, |owner| &owner.uid).clone(),
    };
    let neighbours =
        world.pods.in_namespace(&pod.meta.namespace).filter(|other| !other.is_finished() && !world.is_daemon(other));
    let (siblings, others): (Vec<_>, Vec<_>) = neighbours.partition(|other| owner_of(other) == owner_of(pod));
    let select = |wanted: fn(&str) -> bool| {
        let is_common = |key: &str, value: &str| siblings.iter().all(|sibling| sibling.labels.get(key) == Some(value));
        let labels = pod.labels.iter().filter(|(key, value)| wanted(key) && is_common(key, value));
        let selector = Selector {
            match_labels: labels.map(|(key, value)| (key.into(), value.into())).collect(),
            ..Default::default()
        };
        let bystanders = others.iter().filter(|other| other.labels.satisfy(&selector)).count();
        ((!selector.is_empty()).then_some(selector), bystanders)
    };
    let choices =
        [select(|key| IDENTITY_LABELS.contains(&key)), select(|key| !VOLATILE.iter().any(|part| key.contains(part)))];
    choices.into_iter().min_by_key(|(selector, bystanders)| (*bystanders, selector.is_none())).unwrap_or_default()
}
