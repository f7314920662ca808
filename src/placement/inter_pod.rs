//! Pod affinity, anti-affinity and topology spread. Each is counted by domain once, and then asked about for each node.

use std::collections::{HashMap, HashSet};

use super::{Constraint, Fit, Incoming, Shortage};
use crate::cluster::{
    World,
    model::{AffinityTerm, Node, Pod, REPELLING, REPELLING_WIDELY, Spread},
};

/// A topology key, and one of its values.
type Domain<'a> = (&'a str, &'a str);

pub(super) struct Neighbours<'a> {
    affinity: &'a [AffinityTerm],
    /// Where a pod is that meets all of the affinity. Unset if the incoming pod may be the first of its kind.
    attracting: Option<HashSet<Domain<'a>>>,
    /// What anti-affinity, the incoming pod's or another's, makes of a node in each domain.
    repelling: HashMap<Domain<'a>, Fit>,
    spread: Vec<Skew<'a>>,
}

struct Skew<'a> {
    key: &'a str,
    counts: HashMap<&'a str, Count>,
    /// The most that a domain may have for the incoming pod to join it.
    most: usize,
}

#[derive(Clone, Copy, Default)]
struct Count {
    pods: usize,
    preemptible: usize,
}

impl<'a> Neighbours<'a> {
    pub fn of(incoming: &Incoming<'a>) -> Self {
        let placement = &incoming.pod.placement;
        Self {
            affinity: &placement.affinity,
            attracting: attracting(incoming),
            repelling: repelling(incoming),
            spread: placement.spread.iter().map(|constraint| Skew::of(constraint, incoming)).collect(),
        }
    }

    pub fn fit(&self, node: &Node) -> Fit {
        let is_met = |term: &AffinityTerm| {
            let domain = node.labels.get(&term.topology_key).map(|value| (term.topology_key.as_str(), value));
            domain.is_some_and(|domain| self.attracting.as_ref().is_none_or(|domains| domains.contains(&domain)))
        };
        if !self.affinity.iter().all(is_met) {
            return Fit::Excluded(Constraint::Affinity);
        }
        let mut worst = self.spread.iter().map(|skew| skew.fit(node)).fold(Fit::Fits, Fit::max);
        if !self.repelling.is_empty() {
            worst = node.labels.iter().filter_map(|domain| self.repelling.get(&domain).cloned()).fold(worst, Fit::max);
        }
        worst
    }
}

/// Whether `other` is a pod that the required affinity of `pod` asks for.
pub fn is_drawn_to(pod: &Pod, other: &Pod, world: &World) -> bool {
    let (terms, namespace) = (&pod.placement.affinity, &other.meta.namespace);
    !terms.is_empty() && terms.iter().all(|term| covers(term, pod, namespace, |key| other.labels.get(key), world))
}

/// Whether a term of `author`'s is about a pod with this namespace and these labels.
fn covers<'l>(
    term: &AffinityTerm,
    author: &Pod,
    namespace: &str,
    label: impl Fn(&str) -> Option<&'l str>,
    world: &World,
) -> bool {
    let is_selected = |selector| world.namespaces.named(namespace).is_some_and(|found| found.labels.satisfy(selector));
    let in_scope = || match term.is_local() {
        true => *author.meta.namespace == *namespace,
        false => term.namespaces.iter().any(|it| it == namespace) || term.namespace_selector.iter().any(is_selected),
    };
    term.label_selector.as_ref().is_some_and(|selector| selector.matches(label)) && in_scope()
}

impl<'a> Incoming<'a> {
    fn is_covered_by(&self, term: &AffinityTerm, author: &Pod) -> bool {
        covers(term, author, &self.pod.meta.namespace, |key| self.labels.get(key), self.world)
    }

    fn covers(&self, term: &AffinityTerm, other: &Pod) -> bool {
        covers(term, self.pod, &other.meta.namespace, |key| self.label_of(other, key), self.world)
    }

    /// The pods that one of its own terms is about.
    fn covered(&self, term: &AffinityTerm) -> Vec<&'a Pod> {
        let is_covered = |other: &&Pod| self.covers(term, other) && self.sees(other);
        match term.is_local() {
            true => {
                self.world.pods.in_namespace(&self.pod.meta.namespace).map(|pod| &**pod).filter(is_covered).collect()
            }
            false => self.world.pods.iter().map(|pod| &**pod).filter(is_covered).collect(),
        }
    }

    fn domain_of(&self, other: &Pod, key: &'a str) -> Option<Domain<'a>> {
        Some((key, self.world.node_of_pod(other)?.labels.get(key)?))
    }
}

fn attracting<'a>(incoming: &Incoming<'a>) -> Option<HashSet<Domain<'a>>> {
    let terms = &incoming.pod.placement.affinity;
    let mut domains = HashSet::new();
    for other in incoming.covered(terms.first()?) {
        if terms.iter().all(|term| incoming.covers(term, other)) {
            domains.extend(terms.iter().filter_map(|term| incoming.domain_of(other, &term.topology_key)));
        }
    }
    let is_first = domains.is_empty() && terms.iter().all(|term| incoming.is_covered_by(term, incoming.pod));
    (!is_first).then_some(domains)
}

fn repelling<'a>(incoming: &Incoming<'a>) -> HashMap<Domain<'a>, Fit> {
    let mut domains = HashMap::new();
    let mut shut = |other: &Pod, term: &'a AffinityTerm, miss: Fit| {
        if let Some(domain) = incoming.domain_of(other, &term.topology_key) {
            let worst = domains.entry(domain).or_insert(Fit::Fits);
            *worst = miss.unless_preempted(incoming.could_preempt(other)).max(worst.clone());
        }
    };
    for term in &incoming.pod.placement.anti_affinity {
        for other in incoming.covered(term) {
            shut(other, term, Fit::Excluded(Constraint::AntiAffinity));
        }
    }
    let pods = &incoming.world.pods;
    for other in pods.by_in_namespace(&REPELLING, &incoming.pod.meta.namespace).iter().chain(pods.by(&REPELLING_WIDELY))
    {
        for term in &other.placement.anti_affinity {
            if incoming.is_covered_by(term, other) && incoming.sees(other) {
                shut(other, term, Fit::NoRoom(Shortage::Repelled));
            }
        }
    }
    domains
}

impl<'a> Skew<'a> {
    fn of(constraint: &'a Spread, incoming: &Incoming<'a>) -> Self {
        let (world, placement, key) = (incoming.world, &incoming.pod.placement, constraint.topology_key.as_str());
        // A cordoned node is still a domain, unless the constraint honors taints.
        let domain_of = |node: &'a Node| {
            let is_eligible = placement.spread.iter().all(|each| node.labels.get(&each.topology_key).is_some())
                && (!constraint.honors_node_affinity() || placement.selects(node))
                && (!constraint.honors_taints() || incoming.tolerates(node));
            if is_eligible { node.labels.get(key) } else { None }
        };
        let mut selector = constraint.label_selector.clone();
        if let Some(selector) = &mut selector {
            let own = constraint.match_label_keys.iter().filter_map(|key| Some((key, incoming.labels.get(key)?)));
            selector.match_labels.extend(own.map(|(key, value)| (key.clone(), value.into())));
        }
        let mut counts: HashMap<_, Count> =
            world.nodes.iter().filter_map(|node| domain_of(node)).map(|value| (value, Count::default())).collect();
        // The scheduler counts no pod for an empty selector, and none that is terminating.
        let counted = selector.as_ref().filter(|selector| !selector.is_empty());
        for other in world.pods.in_namespace(&incoming.pod.meta.namespace) {
            if counted.is_some_and(|selector| selector.matches(|key| incoming.label_of(other, key)))
                && other.is_active()
                && incoming.sees(other)
                && let Some(value) = world.node_of_pod(other).and_then(|node| domain_of(node))
            {
                let count = counts.entry(value).or_default();
                count.pods += 1;
                count.preemptible += usize::from(incoming.could_preempt(other));
            }
        }
        let fewest = counts.values().map(|count| count.pods).min().filter(|_| counts.len() >= constraint.min_domains);
        let itself = usize::from(selector.is_some_and(|selector| incoming.labels.satisfy(&selector)));
        Self { key, most: (fewest.unwrap_or_default() + constraint.max_skew).saturating_sub(itself), counts }
    }

    fn fit(&self, node: &Node) -> Fit {
        let Some(value) = node.labels.get(self.key) else { return Fit::Excluded(Constraint::Spread) };
        let count = self.counts.get(value).copied().unwrap_or_default();
        if count.pods <= self.most {
            return Fit::Fits;
        }
        Fit::Excluded(Constraint::Spread).unless_preempted(count.pods - count.preemptible <= self.most)
    }
}
