//! The one place that turns a finding into a status condition.

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub const ADMITTED: &str = "Admitted";
pub const CORDONED: &str = "Cordoned";
pub const DRAINED: &str = "Drained";
pub const READY: &str = "Ready";
pub const STALLED: &str = "Stalled";
pub const VALID: &str = "Valid";

/// Whether something holds, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub holds: bool,
    pub reason: String,
    pub message: String,
}

impl Finding {
    pub fn yes(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { holds: true, reason: reason.into(), message: message.into() }
    }

    pub fn no(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { holds: false, ..Self::yes(reason, message) }
    }

    /// The transition time moves only when the status does.
    pub fn into_condition(self, kind: &str, before: &[Condition], generation: i64, now: Timestamp) -> Condition {
        let status = if self.holds { "True" } else { "False" };
        let unchanged = find(before, kind).filter(|before| before.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: self.reason,
            message: self.message,
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(Time(now), |before| before.last_transition_time.clone()),
        }
    }
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(|condition| condition.status == "True")
}

/// True, and not left over from an earlier spec.
pub fn is_true_for(conditions: &[Condition], kind: &str, generation: i64) -> bool {
    find(conditions, kind).is_some_and(|found| found.status == "True" && found.observed_generation == Some(generation))
}
