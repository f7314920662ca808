//! One request about one pod, and its answer.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Decision;
use crate::cluster::{
    model::{Pod, Text},
    retry::Schedule,
};

const RETRY: Schedule = Schedule { first: Duration::from_millis(500), limit: Duration::from_secs(30) };
/// For answers that a watch should overturn first: a budget's refusal, and a success that removed nothing.
const SAFETY_RETRY: SignedDuration = SignedDuration::from_secs(60);
/// About eight seconds of failed tries.
const FAILURES_TOLERATED: u32 = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Evict {
        grace: Option<i64>,
        only_if_unchanged: bool,
    },
    Delete {
        grace: Option<i64>,
    },
    /// The first step of a handover. It holds only for this generation of the Deployment.
    Release {
        patch: Value,
        deployment: Text,
        generation: i64,
    },
    /// The patch that undoes it.
    Restore(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Verb {
    Evict,
    Delete,
    Release,
    Restore,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    /// The pod had gone, or another had taken its name.
    Gone,
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Budget(String),
    MultipleBudgets(String),
    NamespaceTerminating,
    /// By a webhook or an admission policy.
    Denied(String),
    /// The pod or its Deployment changed between the decision and the write.
    Changed,
    Failed(String),
    /// No clear answer: the request may have taken effect.
    Unanswered(String),
}

#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub pod: Arc<Pod>,
    pub verb: Verb,
    pub in_flight: bool,
    /// This or an earlier try took effect.
    pub was_accepted: bool,
    /// The last answer, which stands while a retry is in flight.
    outcome: Option<Outcome>,
    failures: u32,
    pub answered: Timestamp,
    pub circumstances: Circumstances,
    pub job_failures: Option<(Text, usize)>,
}

/// How things stood when a request was sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Circumstances {
    pub ready: bool,
    /// The UID and version of each.
    pub budgets: Vec<(Text, u64)>,
    /// The budget was known to be closed.
    pub is_knock: bool,
}

impl Action {
    pub(super) fn verb(&self) -> Verb {
        match self {
            Self::Evict { .. } => Verb::Evict,
            Self::Delete { .. } => Verb::Delete,
            Self::Release { .. } => Verb::Release,
            Self::Restore(_) => Verb::Restore,
        }
    }

    pub fn removes_pod(&self) -> bool {
        self.verb().removes_pod()
    }
}

impl Verb {
    pub fn removes_pod(self) -> bool {
        matches!(self, Self::Evict | Self::Delete)
    }
}

impl Refusal {
    /// What was said, by something other than a budget.
    pub(super) fn words(&self) -> Option<&str> {
        match self {
            Self::Denied(words) | Self::Failed(words) | Self::Unanswered(words) => Some(words),
            _ => None,
        }
    }
}

impl Circumstances {
    /// The budget that an eviction spends from.
    pub fn lane(&self) -> Option<&(Text, u64)> {
        self.budgets.first().filter(|_| self.ready && self.budgets.len() == 1)
    }
}

impl Attempt {
    pub fn begin(decision: &Decision, verb: Verb, last: Option<&Self>, now: Timestamp) -> Self {
        Self {
            pod: decision.pod.clone(),
            verb,
            in_flight: true,
            was_accepted: last.is_some_and(|last| last.was_accepted),
            outcome: last.and_then(|last| last.outcome.clone()),
            failures: last.map_or(0, |last| last.failures),
            answered: last.map_or(now, |last| last.answered),
            circumstances: decision.circumstances.clone(),
            job_failures: decision.job_failures.clone(),
        }
    }

    pub fn finish(&mut self, outcome: Outcome, now: Timestamp) {
        self.failures = match outcome {
            Outcome::Accepted | Outcome::Gone | Outcome::Refused(Refusal::Budget(_)) => 0,
            Outcome::Refused(_) => self.failures + 1,
        };
        self.was_accepted |= !matches!(outcome, Outcome::Refused(_));
        (self.in_flight, self.answered, self.outcome) = (false, now, Some(outcome));
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.outcome {
            Some(Outcome::Refused(refusal)) => Some(refusal),
            _ => None,
        }
    }

    /// It is in flight, and whatever refused it before is known to have changed.
    pub fn is_expected_to_pass(&self) -> bool {
        self.in_flight && !self.circumstances.is_knock && self.refusal().and_then(Refusal::words).is_none()
    }

    /// Trying again will not help unless someone changes something.
    pub fn is_hopeless(&self) -> bool {
        matches!(self.refusal(), Some(Refusal::Denied(_))) || self.failures >= FAILURES_TOLERATED
    }

    /// When to try again if nothing changes.
    pub fn retry_at(&self) -> Timestamp {
        match self.refusal() {
            Some(Refusal::Budget(_) | Refusal::MultipleBudgets(_) | Refusal::NamespaceTerminating) | None => {
                self.answered + SAFETY_RETRY
            }
            Some(Refusal::Changed) => self.answered + RETRY.after(self.failures) / 10,
            Some(_) => self.answered + RETRY.after(self.failures),
        }
    }
}
