use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GoDuration, Selector};

// The enums here are declared most cautious first: where policies overlap, the least value wins.

/// How pods leave the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.timeout) || self.timeout.matches('[1-9]')")
    .message("timeout must be longer than zero").field_path(".timeout"))]
pub struct DrainSpec {
    /// Preserve (the default) keeps workloads up with or without a PodDisruptionBudget. BudgetsOnly obeys
    /// PodDisruptionBudgets alone, as kubectl drain does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub availability: Option<Availability>,
    /// Pods that no controller would re-create: Block (the default) or Evict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmanaged_pods: Option<Consent>,
    /// Pods with an emptyDir on disk, whose data is lost: Block (the default) or Evict. Scratch volumes, such as one
    /// mounted at /tmp, never block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty_dir: Option<Consent>,
    /// Replaces each pod's own termination grace period. 0 is sent as 1, because 0 would remove the pod from the API
    /// before its processes have ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 31_536_000))]
    pub grace_period_seconds: Option<i64>,
    /// If set, the node is labelled out of external load balancers and pods start to leave this much later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_delay: Option<GoDuration>,
    /// How long to wait for something whose end cannot be seen, such as a pod that does not become Ready, a task, or
    /// a PodDisruptionBudget that its operator may open. Default: 2m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patience: Option<GoDuration>,
    /// The time allowed from the start of the drain to the first Ready. Default: 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<GoDuration>,
    /// Hold (the default) reports Stalled and keeps trying. Release gives the node back. Force deletes the remaining
    /// pods past their PodDisruptionBudgets; unmanagedPods and emptyDir still apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_timeout: Option<OnTimeout>,
    /// Exceptions for some pods. The first match wins; a claim's rules come before its policies'.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub rules: Vec<DrainRule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Availability {
    #[default]
    Preserve,
    BudgetsOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Consent {
    #[default]
    Block,
    Evict,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum OnTimeout {
    #[default]
    Hold,
    Release,
    Force,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.volumes) || has(self.emptyDir)")
    .message("volumes narrows emptyDir, so set that too").field_path(".volumes"))]
pub struct DrainRule {
    /// The namespaces that the rule covers. Left out: all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub namespaces: Vec<String>,
    /// The pods that the rule covers. Left out: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<Selector>,
    /// Move (the default) follows availability. Evict obeys PodDisruptionBudgets alone. Delete goes past them. Wait
    /// lets the pod run to completion. Skip leaves it on the node. Evict and Delete also let unmanaged pods go, if the
    /// rule has namespaces or a podSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<RuleAction>,
    /// Pods of a lower order are gone before those of a higher order start to leave. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<i32>,
    /// Whether these pods' emptyDir data may be lost: Evict or Block. A rule with this and neither action nor order
    /// changes nothing else about them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty_dir: Option<Consent>,
    /// The names of the volumes that emptyDir is about. Left out: all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 256))]
    pub volumes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum RuleAction {
    Wait,
    #[default]
    Move,
    // After Move: a skipped pod goes down with the node, whatever its budget says.
    Evict,
    Skip,
    Delete,
}

impl DrainRule {
    pub fn action(&self) -> RuleAction {
        self.action.unwrap_or_default()
    }

    pub fn only_gives_consent(&self) -> bool {
        self.empty_dir.is_some() && self.action.is_none() && self.order.is_none()
    }
}

impl DrainSpec {
    /// Whether this asks to go past PodDisruptionBudgets.
    pub fn uses_force(&self) -> bool {
        self.on_timeout == Some(OnTimeout::Force) || self.rules.iter().any(|rule| rule.action() == RuleAction::Delete)
    }
}
