//! What keeps a pod on its node, and what would let it go.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Blocker {
    /// The kind of obstacle.
    pub reason: BlockerReason,
    /// The pod that it holds, as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// The object in the way, as kind and name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// What is wrong and what to do.
    pub message: String,
    /// True if waiting is unlikely to clear it.
    pub needs_action: bool,
    /// The smallest change to spec.drain that lets the pod go, if there is one. The message ends with the same in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    /// The node whose return from maintenance it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for_node: Option<String>,
    /// When it was first reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum BlockerReason {
    NodeUnreachable,
    MultipleBudgets,
    DisruptionBudget,
    NamespaceTerminating,
    EvictionDenied,
    EvictionError,
    Unmanaged,
    LocalData,
    StuckTerminating,
    KeepsReturning,
    ReplacementUnschedulable,
    ReplacementFailing,
    HandoverRefused,
    WaitingForCompletion,
    WaitingForReplacement,
    Terminating,
    VolumeAttached,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Remedy {
    EvictUnmanaged,
    DiscardEmptyDir,
    MoveRule,
    EvictRule,
    SkipRule,
    DeleteRule,
}

impl Remedy {
    /// For someone who edits the claim.
    fn as_field(self) -> &'static str {
        match self {
            Self::EvictUnmanaged => " Allow that with spec.drain.unmanagedPods: Evict.",
            Self::DiscardEmptyDir => " Allow that with emptyDir: Evict, in spec.drain or in a rule for this pod.",
            Self::MoveRule => " A Move rule in spec.drain.rules overrides that.",
            Self::EvictRule => " An Evict rule in spec.drain.rules lets it go anyway.",
            Self::SkipRule => " A Skip rule in spec.drain.rules leaves it on the node.",
            Self::DeleteRule => " A Delete rule in spec.drain.rules removes it anyway.",
        }
    }

    /// For someone at the command line.
    fn as_flag(self) -> &'static str {
        match self {
            Self::EvictUnmanaged => " Allow that with --force.",
            Self::DiscardEmptyDir => " Allow that with --delete-emptydir-data.",
            Self::MoveRule => " `drydock plan --suggest` prints a policy that overrides that.",
            Self::EvictRule => " --budgets-only lets it go, and keeps no other workload up either.",
            Self::SkipRule => " --pod-selector can leave it on the node.",
            Self::DeleteRule => " --disable-eviction goes past this budget, and every other.",
        }
    }
}

impl Blocker {
    /// A blocker that should clear by itself.
    pub fn new(reason: BlockerReason, message: impl Into<String>) -> Self {
        Self {
            reason,
            pod: None,
            object: None,
            message: message.into(),
            needs_action: false,
            remedy: None,
            waits_for_node: None,
            since: None,
        }
    }

    pub fn object(self, object: impl Into<String>) -> Self {
        Self { object: Some(object.into()), ..self }
    }

    pub fn needs_action(self, needs_action: bool) -> Self {
        Self { needs_action, ..self }
    }

    pub fn remedy(self, remedy: Remedy) -> Self {
        Self { message: self.message + remedy.as_field(), remedy: Some(remedy), ..self }
    }

    pub fn without_remedy(self) -> Self {
        Self { message: self.cause().into(), remedy: None, ..self }
    }

    /// The message, with its remedy as a flag.
    pub fn for_command_line(&self) -> String {
        format!("{}{}", self.cause(), self.remedy.map(Remedy::as_flag).unwrap_or_default())
    }

    fn cause(&self) -> &str {
        self.remedy.and_then(|remedy| self.message.strip_suffix(remedy.as_field())).unwrap_or(&self.message)
    }

    /// The pod that it holds, or else the object in the way.
    pub fn subject(&self) -> &str {
        self.pod.as_deref().or(self.object.as_deref()).unwrap_or_default()
    }
}

impl std::fmt::Display for Blocker {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.pod {
            Some(pod) => write!(f, "{pod}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
