//! A claim's drain settings, completed from its policies and the defaults.

use jiff::SignedDuration;

use crate::{
    api::{Availability, Consent, DrainRule, DrainSpec, GoDuration, OnTimeout, RuleAction},
    cluster::{
        World,
        model::{Node, Pod},
    },
};

const DEFAULT_TIMEOUT: GoDuration = GoDuration(SignedDuration::from_mins(30));

#[derive(Clone, Debug)]
pub struct Options {
    pub availability: Availability,
    pub unmanaged_pods: Consent,
    pub empty_dir: Consent,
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
        // Admission refuses such a claim, but it can be edited, or the policy made, afterwards.
        if world.policies_of(node).any(|policy| policy.spec.forbid_force) {
            own.on_timeout.take_if(|action| *action == OnTimeout::Force);
            let deleting = own.rules.iter_mut().filter(|rule| rule.action == RuleAction::Delete);
            deleting.for_each(|rule| rule.action = RuleAction::Evict);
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
            grace_period_seconds: field!(grace_period_seconds, max),
            load_balancer_delay: field!(load_balancer_delay, max).filter(|delay| delay.0.is_positive()),
            timeout: field!(timeout, max).unwrap_or(DEFAULT_TIMEOUT),
            on_timeout: field!(on_timeout, min).unwrap_or_default(),
            policy_rules: policies.iter().map(|policy| policy.rules.clone()).collect(),
            own_rules: own.rules,
        }
    }

    /// The claim's first matching rule, or else the most cautious of each policy's first.
    pub fn rule_for(&self, pod: &Pod) -> Option<&DrainRule> {
        let covers = |rule: &&DrainRule| {
            (rule.namespaces.is_empty() || rule.namespaces.iter().any(|namespace| **namespace == *pod.meta.namespace))
                && rule.pod_selector.as_ref().is_none_or(|selector| pod.labels.satisfy(selector))
        };
        let of_policies = || self.policy_rules.iter().filter_map(|rules| rules.iter().find(covers));
        self.own_rules.iter().find(covers).or_else(|| of_policies().min_by_key(|rule| rule.action))
    }
}
