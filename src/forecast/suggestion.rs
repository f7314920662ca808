//! The fewest rules that let blocked pods go: one for each workload, with what it gives up.

use std::collections::{BTreeMap, BTreeSet};

use super::NodeOutage;
use crate::{
    api::{Blocker, Consent, DrainRule, DrainSpec, Effect, Remedy, RuleAction, Selector},
    cluster::{World, model::Pod},
    drain::{Decision, Obstacle, Verdict},
    text::some_of,
};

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
    pub lines: BTreeMap<Key, Line>,
    /// Unmanaged pods that no selector can tell from others.
    pub unlabelled: BTreeSet<String>,
    /// Lines that change nothing, since the claim or another policy is more cautious.
    pub overruled: BTreeSet<Key>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub workload: String,
    /// Otherwise it is about how its pods leave.
    is_about_volumes: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Line {
    pub rule: DrainRule,
    pub gives_up: String,
}

/// What a blocked pod needs a rule to say.
struct Need<'a> {
    key: Key,
    remedy: Remedy,
    action: Option<RuleAction>,
    volumes: &'a [String],
}

impl<'a> Need<'a> {
    fn of(decision: &'a Decision) -> Option<Self> {
        let remedy = decision.blocker.as_ref()?.remedy?;
        let workload = decision.title();
        let action = match remedy {
            Remedy::DiscardEmptyDir => None,
            Remedy::MoveRule => Some(RuleAction::Move),
            Remedy::EvictUnmanaged | Remedy::EvictRule => Some(RuleAction::Evict),
            Remedy::SkipRule => Some(RuleAction::Skip),
            Remedy::DeleteRule => Some(RuleAction::Delete),
        };
        let volumes = if let Verdict::Stuck(Obstacle::LocalData(names)) = &decision.verdict { &names[..] } else { &[] };
        Some(Self { key: Key { workload, is_about_volumes: action.is_none() }, remedy, action, volumes })
    }

    fn cost(&self, pod: &Pod, rule: &DrainRule) -> String {
        let volumes = pod.volumes.empty_dirs.iter().filter(|volume| rule.volumes.contains(&volume.name));
        String::from(match self.remedy {
            Remedy::DiscardEmptyDir => return format!("loses the data in its emptyDir {}", some_of(volumes)),
            Remedy::EvictUnmanaged => "is gone for good, as with unmanagedPods: Evict",
            Remedy::MoveRule => "is moved, although it asks not to be disrupted",
            Remedy::EvictRule if pod.lifecycle.is_task => "loses its unfinished work",
            Remedy::EvictRule => "is no longer kept up, and may go down",
            Remedy::SkipRule => "stays on its node, and goes down with it",
            Remedy::DeleteRule => "is deleted past its budget, all of a node's pods at once, and may go down",
        })
    }
}

impl Suggestion {
    /// Whether it has the remedy of this blocked pod, or a bolder one.
    pub fn covers(&self, decision: &Decision) -> bool {
        let Some(need) = Need::of(decision) else { return false };
        if need.remedy == Remedy::EvictUnmanaged && self.unlabelled.contains(&need.key.workload) {
            return true;
        }
        self.lines.get(&need.key).is_some_and(|Line { rule, .. }| {
            rule.action >= need.action && need.volumes.iter().all(|name| rule.volumes.contains(name))
        })
    }

    pub fn add(&mut self, decision: &Decision, world: &World) {
        let (Some(need), Some(Blocker { reason, .. })) = (Need::of(decision), &decision.blocker) else { return };
        if self.covers(decision) {
            return;
        }
        let (pod, workload) = (&decision.pod, &need.key.workload);
        let (pod_selector, bystanders) = selector_for(pod, world);
        if need.remedy == Remedy::EvictUnmanaged && (bystanders > 0 || pod_selector.is_none()) {
            self.unlabelled.insert(need.key.workload);
            return;
        }
        let earlier = self.lines.get(&need.key).into_iter().flat_map(|line| &line.rule.volumes);
        let rule = DrainRule {
            namespaces: vec![pod.meta.namespace.to_string()],
            pod_selector,
            action: need.action,
            order: None,
            empty_dir: need.key.is_about_volumes.then_some(Consent::Evict),
            volumes: earlier.chain(need.volumes).cloned().collect::<BTreeSet<_>>().into_iter().collect(),
        };
        let also =
            if bystanders > 0 { " No label tells it from other pods here, so this covers those too." } else { "" };
        let gives_up = format!("For {reason:?}: {workload} {}.{also}", need.cost(pod, &rule));
        self.lines.insert(need.key, Line { rule, gives_up });
    }

    /// The pod is still blocked with its remedy in force.
    pub fn note_overruled(&mut self, decision: &Decision) {
        self.overruled.extend(Need::of(decision).map(|need| need.key));
    }

    /// Consent to losing a volume can let a pod go that is then down, which that line does not say by itself.
    pub fn note_outages(&mut self, outages: &[NodeOutage]) {
        for (key, line) in self.lines.iter_mut().filter(|(key, _)| key.is_about_volumes) {
            if outages.iter().any(|it| it.outage.workload == key.workload && it.outage.effect == Effect::Down) {
                line.gives_up += " It also goes down.";
            }
        }
    }

    pub fn drain_spec(&self) -> DrainSpec {
        DrainSpec {
            unmanaged_pods: (!self.unlabelled.is_empty()).then_some(Consent::Evict),
            rules: self.lines.values().map(|line| line.rule.clone()).collect(),
            ..DrainSpec::default()
        }
    }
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
