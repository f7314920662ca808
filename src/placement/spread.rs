//! A hard topology spread constraint. Its pods are counted by domain once, and looked up for each node.

use std::{borrow::Cow, collections::HashMap};

use super::Incoming;
use crate::{
    api::Selector,
    cluster::model::{Node, Pod, Spread},
};

pub(super) struct Skew<'a> {
    key: &'a str,
    selector: Option<Cow<'a, Selector>>,
    /// Only the domains that have a pod.
    counts: HashMap<&'a str, usize>,
    /// The most that a domain may have for the incoming pod to join it.
    most: usize,
}

impl<'a> Skew<'a> {
    pub fn of(constraint: &'a Spread, incoming: &Incoming<'a>) -> Self {
        let (world, key) = (incoming.world, constraint.topology_key.as_str());
        let selector = selector(constraint, incoming);
        let mut counts = HashMap::new();
        // The scheduler counts no pod for an empty selector, and none that is terminating.
        if let Some(selector) = selector.as_ref().filter(|selector| !selector.is_empty()) {
            for pod in incoming.selected(selector, world.pods.in_namespace(&incoming.pod.meta.namespace)) {
                if pod.is_active()
                    && let Some(node) = world.node_of_pod(pod)
                    && let Some(domain) = node.labels.get(key)
                    && is_eligible(node, constraint, incoming)
                {
                    *counts.entry(domain).or_default() += 1;
                }
            }
        }
        let is_in_empty_domain = |node: &Node| {
            node.labels.get(key).is_some_and(|domain| !counts.contains_key(domain))
                && is_eligible(node, constraint, incoming)
        };
        let fewest = match counts.values().min() {
            None => 0,
            Some(_) if counts.len() < constraint.min_domains => 0,
            Some(_) if world.nodes.iter().any(|node| is_in_empty_domain(node)) => 0,
            Some(fewest) => *fewest,
        };
        let itself = usize::from(selector.as_ref().is_some_and(|selector| incoming.labels.satisfy(selector)));
        Self { key, selector, counts, most: (fewest + constraint.max_skew).saturating_sub(itself) }
    }

    pub fn allows(&self, incoming: &Incoming, node: &Node, victims: &[&Pod]) -> bool {
        let Some(domain) = node.labels.get(self.key) else { return false };
        // The scheduler takes off even a victim that is terminating, which it had not counted.
        let makes_way = |victim: &Pod| {
            victim.meta.namespace == incoming.pod.meta.namespace
                && self.selector.as_ref().is_some_and(|selector| incoming.is_selected(victim, selector))
        };
        let leaving = victims.iter().filter(|victim| makes_way(victim)).count();
        self.counts.get(domain).is_none_or(|count| *count <= self.most + leaving)
    }
}

/// With its matchLabelKeys, which API servers before 1.34 do not merge into it.
fn selector<'a>(constraint: &'a Spread, incoming: &Incoming) -> Option<Cow<'a, Selector>> {
    let mut selector = Cow::Borrowed(constraint.label_selector.as_ref()?);
    for key in &constraint.match_label_keys {
        if let Some(value) = incoming.labels.get(key) {
            selector.to_mut().match_labels.insert(key.clone(), value.into());
        }
    }
    Some(selector)
}

/// A cordoned node still makes a domain, unless the constraint honors taints.
fn is_eligible(node: &Node, constraint: &Spread, incoming: &Incoming) -> bool {
    let placement = &incoming.pod.placement;
    placement.spread.iter().all(|each| node.labels.get(&each.topology_key).is_some())
        && (!constraint.honors_node_affinity() || placement.selects(node))
        && (!constraint.honors_taints() || incoming.tolerates(node))
}
