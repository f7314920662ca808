//! What a pod's own status says about its start. Unlike an Event, only its kubelet writes that.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Metadata, PodPhase, State, pod::Status};
use crate::api::marks;

/// What the kubelet cannot create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    Sandbox,
    Container,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// Pending with nothing running, in a state that failures of this kind would explain.
    Creating {
        cause: Cause,
        since: Timestamp,
        opted_out: bool,
    },
    Stopped {
        at: Timestamp,
    },
}

impl Start {
    pub(super) fn of(status: &Status, metadata: &Metadata) -> Option<Self> {
        if !matches!(status.phase, PodPhase::Pending | PodPhase::Failed) {
            return None;
        }
        if let Some(at) = metadata.annotation(marks::START_FAILURE_AT).and_then(|at| at.parse().ok()) {
            return Some(Self::Stopped { at });
        }
        if status.phase != PodPhase::Pending || status.containers().any(|container| container.state.running.is_some()) {
            return None;
        }
        let waits = || status.containers().map(|container| container.state.waiting.as_ref()?.reason.as_deref());
        let has_sandbox = State::find(&status.conditions, "PodReadyToStartContainers", "True").is_some();
        let cause = if waits().any(|reason| reason == Some("CreateContainerError")) {
            Cause::Container
        } else if !has_sandbox
            && waits().next().is_some()
            && waits().all(|reason| matches!(reason, Some("ContainerCreating" | "PodInitializing")))
        {
            Cause::Sandbox
        } else {
            return None;
        };
        let since = status.start_time.unwrap_or_default().max(metadata.meta().created);
        Some(Self::Creating { cause, since, opted_out: metadata.turns_start_guard_off() })
    }
}

impl Metadata {
    pub(super) fn turns_start_guard_off(&self) -> bool {
        [self.annotation(marks::START_GUARD), self.labels.get(marks::START_GUARD)].contains(&Some("off"))
    }
}
