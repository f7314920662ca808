//! Jobs, and what an eviction costs one.

use k8s_openapi::api::batch::v1 as batch;
use serde::Deserialize;

use super::{Meta, Parts, Text, object};

/// How a container ends when it is stopped: by SIGTERM, or by SIGKILL after its grace period.
const EXIT_CODES_OF_AN_EVICTION: [i32; 2] = [143, 137];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec, Status>")]
pub struct Job {
    pub meta: Meta,
    /// How many of its pods may fail before it does.
    pub backoff_limit: usize,
    pub backoff_limit_per_index: Option<usize>,
    pub on_eviction: OnEviction,
    /// Its failed pods, apart from those in `uncounted`.
    pub failed: usize,
    /// The UIDs of failed pods that its controller is about to count.
    pub uncounted: Vec<Text>,
}

object!(Job, batch::Job);

/// What its podFailurePolicy makes of an evicted pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum OnEviction {
    Ignore,
    #[default]
    Count,
    /// FailJob or FailIndex.
    #[serde(other)]
    Fail,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    backoff_limit: usize,
    backoff_limit_per_index: Option<usize>,
    pod_failure_policy: FailurePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct FailureRule {
    action: OnEviction,
    on_exit_codes: Option<batch::PodFailurePolicyOnExitCodesRequirement>,
    on_pod_conditions: Vec<super::State>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    failed: usize,
    uncounted_terminated_pods: Uncounted,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Uncounted {
    failed: Vec<Text>,
}

impl FailureRule {
    /// The exit code can't be known beforehand, so a rule that spares the Job has to cover both, and any other one.
    fn applies_to_an_eviction(&self) -> bool {
        let Some(codes) = &self.on_exit_codes else {
            return super::State::find(&self.on_pod_conditions, "DisruptionTarget", "True").is_some();
        };
        let covered = EXIT_CODES_OF_AN_EVICTION.map(|code| codes.values.contains(&code) == (codes.operator == "In"));
        if self.action == OnEviction::Ignore { !covered.contains(&false) } else { covered.contains(&true) }
    }
}

impl From<Parts<Spec, Status>> for Job {
    fn from(Parts { metadata, spec, status }: Parts<Spec, Status>) -> Self {
        let rule = spec.pod_failure_policy.rules.iter().find(|rule| rule.applies_to_an_eviction());
        Self {
            meta: metadata.meta(),
            backoff_limit: spec.backoff_limit,
            backoff_limit_per_index: spec.backoff_limit_per_index,
            on_eviction: rule.map(|rule| rule.action).unwrap_or_default(),
            failed: status.failed,
            uncounted: status.uncounted_terminated_pods.failed,
        }
    }
}
