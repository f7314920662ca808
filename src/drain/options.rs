//! A claim's drain settings, completed from its policies and the defaults.

use jiff::SignedDuration;

use crate::{
    api::{Availability, Consent, DrainRule, DrainSpec, GoDuration, OnTimeout, RuleAction},
    cluster::{
        World,
        model::{EmptyDir, Node, Pod},
    },
};

const DEFAULT_TIMEOUT: GoDuration = GoDuration(SignedDuration::from_mins(30));
const DEFAULT_PATIENCE: GoDuration = GoDuration(SignedDuration::from_mins(2));

#[derive(Clone, Debug)]
pub struct Options {
    pub availability: Availability,
    pub unmanaged_pods: Consent,
    empty_dir: Consent,
    pub patience: GoDuration,
    pub forbids_force: bool,
    pub grace_period_seconds: Option<i64>,
    pub load_balancer_delay: Option<GoDuration>,
    pub timeout: GoDuration,
    pub on_timeout: OnTimeout,
    own_rules: Vec<DrainRule>,
    policy_rules: Vec<Vec<DrainRule>>,
}

impl Options {
    pub fn resolve(own: Option<&DrainSpec>, node: &Node, world: &World) -> Self {
        let mut own = own.cloned().unwrap_or_default();
        let forbids_force = world.policies_of(node).any(|policy| policy.spec.forbid_force);
        // Admission refuses such a claim, but it can be edited, or the policy made, afterwards.
        if forbids_force {
            own.on_timeout = own.on_timeout.filter(|action| *action != OnTimeout::Force);
            for rule in own.rules.iter_mut().filter(|rule| rule.action() == RuleAction::Delete) {
                rule.action = Some(RuleAction::Evict);
            }
        }
        let unset = DrainSpec::default();
        let policies: Vec<_> =
            world.policies_of(node).map(|policy| policy.spec.drain.as_ref().unwrap_or(&unset)).collect();
        macro_rules! field {
            ($name:ident, $most_cautious:ident) => {
                own.$name.or_else(|| policies.iter().filter_map(|policy| policy.$name).$most_cautious())
            };
        }
        Self {
            availability: field!(availability, min).unwrap_or_default(),
            unmanaged_pods: field!(unmanaged_pods, min).unwrap_or_default(),
            empty_dir: field!(empty_dir, min).unwrap_or_default(),
            patience: field!(patience, max).unwrap_or(DEFAULT_PATIENCE),
            forbids_force,
            grace_period_seconds: field!(grace_period_seconds, max),
            load_balancer_delay: field!(load_balancer_delay, max).filter(|delay| delay.0.is_positive()),
            timeout: field!(timeout, max).unwrap_or(DEFAULT_TIMEOUT),
            on_timeout: field!(on_timeout, min).unwrap_or_default(),
            policy_rules: policies.iter().map(|policy| policy.rules.clone()).collect(),
            own_rules: own.rules,
        }
    }

    /// As if one more policy with this `drain` selected the node.
    pub fn with_policy(mut self, drain: &DrainSpec) -> Self {
        self.policy_rules.push(drain.rules.clone());
        self.unmanaged_pods = drain.unmanaged_pods.unwrap_or(self.unmanaged_pods);
        self
    }

    /// The rule that says how the pod leaves: the claim's first match, or else the most cautious of each policy's first.
    pub fn rule_for(&self, pod: &Pod) -> Option<&DrainRule> {
        self.first_match(|rule| !rule.only_gives_consent() && covers(rule, pod), DrainRule::action)
    }

    pub fn may_discard(&self, pod: &Pod, volume: &EmptyDir) -> bool {
        let is_about_it = |rule: &DrainRule| {
            rule.empty_dir.is_some()
                && covers(rule, pod)
                && (rule.volumes.is_empty() || rule.volumes.contains(&volume.name))
        };
        match self.first_match(is_about_it, |rule| rule.empty_dir) {
            Some(rule) if rule.empty_dir == Some(Consent::Evict) => true,
            // A rule that names a volume knows better than a guess from its name.
            Some(rule) => volume.scratch && rule.volumes.is_empty(),
            None => volume.scratch || self.empty_dir == Consent::Evict,
        }
    }

    fn first_match<K: Ord>(
        &self,
        test: impl Fn(&DrainRule) -> bool,
        boldness: fn(&DrainRule) -> K,
    ) -> Option<&DrainRule> {
        let of_policies = || self.policy_rules.iter().filter_map(|rules| rules.iter().find(|rule| test(rule)));
        self.own_rules.iter().find(|rule| test(rule)).or_else(|| of_policies().min_by_key(|rule| boldness(rule)))
    }
}

fn covers(rule: &DrainRule, pod: &Pod) -> bool {
    (rule.namespaces.is_empty() || rule.namespaces.iter().any(|namespace| **namespace == *pod.meta.namespace))
        && rule.pod_selector.as_ref().is_none_or(|selector| pod.labels.satisfy(selector))
}
