//! Pod affinity and anti-affinity. The pods that matter are sorted into domains once, and looked up for each node.

use std::collections::{BTreeSet, HashMap};

use super::{Constraint, Fit, Incoming, Shortage, is_among};
use crate::cluster::{
    World,
    model::{AffinityTerm, Node, Pod, REPELLING, REPELLING_WIDELY},
};

pub(super) struct InterPod<'a> {
    affinity: &'a [AffinityTerm],
    /// The pods that meet all of the incoming pod's affinity.
    wanted: Domains<'a>,
    /// It meets its own affinity, so it may be the first of its kind.
    wants_itself: bool,
    /// The pods that its anti-affinity is about.
    avoided: Domains<'a>,
    /// The pods whose anti-affinity is about it.
    repelling: Domains<'a>,
}

/// Pods by a topology key and their node's value for it.
#[derive(Default)]
struct Domains<'a>(HashMap<(&'a str, &'a str), Vec<&'a Pod>>);

impl<'a> InterPod<'a> {
    pub fn of(incoming: &Incoming<'a>) -> Self {
        let affinity = &incoming.pod.placement.affinity;
        Self {
            affinity,
            wanted: wanted(incoming),
            wants_itself: affinity.iter().all(|term| incoming.is_covered_by(term, incoming.pod)),
            avoided: avoided(incoming),
            repelling: repelling(incoming),
        }
    }

    pub fn fit(&self, node: &Node, victims: &[&Pod]) -> Fit {
        if !self.affinity.iter().all(|term| self.is_met(term, node, victims)) {
            Fit::Excluded(Constraint::Affinity)
        } else if self.avoided.has_pod_near(node, victims) {
            Fit::Excluded(Constraint::AntiAffinity)
        } else if self.repelling.has_pod_near(node, victims) {
            Fit::NoRoom(Shortage::Repelled)
        } else {
            Fit::Fits
        }
    }

    fn is_met(&self, term: &AffinityTerm, node: &Node, victims: &[&Pod]) -> bool {
        let Some(value) = node.labels.get(&term.topology_key) else { return false };
        self.wanted.has_pod_in((&term.topology_key, value), victims)
            || (self.wants_itself && !self.wanted.has_pod(victims))
    }
}

impl<'a> Domains<'a> {
    fn add(&mut self, pod: &'a Pod, key: &'a str, world: &'a World) {
        if let Some(value) = world.node_of_pod(pod).and_then(|node| node.labels.get(key)) {
            self.0.entry((key, value)).or_default().push(pod);
        }
    }

    fn has_pod(&self, victims: &[&Pod]) -> bool {
        self.0.values().flatten().any(|pod| !is_among(pod, victims))
    }

    fn has_pod_in(&self, domain: (&str, &str), victims: &[&Pod]) -> bool {
        self.0.get(&domain).is_some_and(|pods| pods.iter().any(|pod| !is_among(pod, victims)))
    }

    fn has_pod_near(&self, node: &Node, victims: &[&Pod]) -> bool {
        !self.0.is_empty() && node.labels.iter().any(|domain| self.has_pod_in(domain, victims))
    }
}

fn wanted<'a>(incoming: &Incoming<'a>) -> Domains<'a> {
    let (terms, mut domains) = (&incoming.pod.placement.affinity, Domains::default());
    let Some((first, others)) = terms.split_first() else { return domains };
    for pod in incoming.covered(first) {
        if others.iter().all(|term| incoming.covers(term, pod)) {
            terms.iter().for_each(|term| domains.add(pod, &term.topology_key, incoming.world));
        }
    }
    domains
}

fn avoided<'a>(incoming: &Incoming<'a>) -> Domains<'a> {
    let mut domains = Domains::default();
    for term in &incoming.pod.placement.anti_affinity {
        for pod in incoming.covered(term) {
            domains.add(pod, &term.topology_key, incoming.world);
        }
    }
    domains
}

fn repelling<'a>(incoming: &Incoming<'a>) -> Domains<'a> {
    let (pods, mut domains) = (&incoming.world.pods, Domains::default());
    for candidates in [pods.by_in_namespace(&REPELLING, &incoming.pod.meta.namespace), pods.by(&REPELLING_WIDELY)] {
        // Replicas follow each other and share their terms, so the first speaks for all.
        for replicas in candidates.chunk_by(|a, b| a.placement == b.placement && a.meta.namespace == b.meta.namespace) {
            let first = &replicas[0];
            for term in first.placement.anti_affinity.iter().filter(|term| incoming.is_covered_by(term, first)) {
                for pod in replicas.iter().filter(|pod| incoming.sees(pod)) {
                    domains.add(pod, &term.topology_key, incoming.world);
                }
            }
        }
    }
    domains
}

/// Whether `other` is a pod that the required affinity of `pod` asks for.
pub fn is_drawn_to(pod: &Pod, other: &Pod, world: &World) -> bool {
    let asks_for_it = |term: &AffinityTerm| {
        term.label_selector.as_ref().is_some_and(|selector| other.labels.satisfy(selector))
            && reaches(term, pod, &other.meta.namespace, world)
    };
    !pod.placement.affinity.is_empty() && pod.placement.affinity.iter().all(asks_for_it)
}

/// Whether a term of `author`'s is about pods in this namespace.
fn reaches(term: &AffinityTerm, author: &Pod, namespace: &str, world: &World) -> bool {
    if term.is_local() {
        return *author.meta.namespace == *namespace;
    }
    let selects_it = |selector| world.namespaces.named(namespace).is_some_and(|found| found.labels.satisfy(selector));
    term.namespaces.iter().any(|listed| listed == namespace) || term.namespace_selector.as_ref().is_some_and(selects_it)
}

impl<'a> Incoming<'a> {
    fn is_covered_by(&self, term: &AffinityTerm, author: &Pod) -> bool {
        term.label_selector.as_ref().is_some_and(|selector| self.labels.satisfy(selector))
            && reaches(term, author, &self.pod.meta.namespace, self.world)
    }

    fn covers(&self, term: &AffinityTerm, other: &Pod) -> bool {
        term.label_selector.as_ref().is_some_and(|selector| self.is_selected(other, selector))
            && reaches(term, self.pod, &other.meta.namespace, self.world)
    }

    /// The pods that one of its own terms is about.
    fn covered(&self, term: &AffinityTerm) -> Vec<&'a Pod> {
        let Some(selector) = &term.label_selector else { return Vec::new() };
        if term.is_local() {
            return self.selected(selector, self.world.pods.in_namespace(&self.pod.meta.namespace));
        }
        let mut namespaces: BTreeSet<&str> = term.namespaces.iter().map(String::as_str).collect();
        if let Some(selector) = &term.namespace_selector {
            let selected = self.world.namespaces.iter().filter(|namespace| namespace.labels.satisfy(selector));
            namespaces.extend(selected.map(|namespace| &*namespace.meta.name));
        }
        self.selected(selector, namespaces.into_iter().flat_map(|namespace| self.world.pods.in_namespace(namespace)))
    }
}
