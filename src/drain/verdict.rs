//! What can be decided about a pod. `messages` puts these into words.

use jiff::Timestamp;

use crate::{cluster::model::Text, placement::Fit};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Stay(Stay),
    /// It has been told to go, or something else is removing it.
    Leaving,
    /// One with a cost goes only when the rest of the node is on its way out.
    Evict(Option<Cost>),
    /// Past its budgets.
    Delete,
    HandOver,
    /// A released pod that its owner no longer wants goes back to its ReplicaSet, which removes it.
    GiveBack,
    Wait(Wait),
    /// Waiting will not help.
    Stuck(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    DaemonSet,
    Mirror,
    Finished,
    Rule,
    /// The operator's own pod, which no other node fits.
    Operator,
}

/// Why a workload goes below its floor. All but the first are unavoidable losses.
#[derive(Clone, Debug, PartialEq)]
pub enum Cost {
    LastFloor,
    /// With what rules out the likeliest other node, if there is any other.
    Tied(Option<Fit>),
    OnlyReplica(NoHandover),
    Leader {
        lease: String,
    },
}

/// Each names what ends it. `pod` is the one that is waited for, as namespace/name.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// A controller that is scaling or rolling the workload settles which pods it keeps.
    Owner,
    /// The workload's controller makes a missing pod.
    Creation,
    Scheduling {
        pod: String,
    },
    Start {
        pod: String,
    },
    MinReadySeconds {
        pod: String,
        until: Timestamp,
    },
    /// A terminating pod goes, which lets its successor be made.
    Stop {
        pod: String,
    },
    /// A released pod leaves, which frees its part of maxSurge.
    Surge {
        pod: String,
    },
    /// Terminating pods on a node go, which makes room there.
    Room {
        node: Text,
    },
    /// The claim on a node is released.
    Return {
        node: Text,
    },
    /// A node becomes Ready, or loses a passing taint.
    Recovery {
        node: Text,
        from: String,
        until: Timestamp,
    },
    Autoscaler {
        pod: String,
        scheduler: String,
        answered: bool,
        until: Timestamp,
    },
    /// A pod that this one must run beside finds its new place.
    Partner {
        pod: String,
    },
    /// The PodDisruptionBudget's operator opens it.
    Operator {
        until: Timestamp,
    },
    /// The controller manager counts the PodDisruptionBudget's pods.
    Recount,
    /// The pod itself finishes, or its time is up.
    Completion {
        why: Task,
        until: Option<Timestamp>,
    },
    /// The API server answers a request that is under way.
    Answer,
}

/// Why a pod is left to finish.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Rule,
    Annotation(&'static str),
    WouldFailJob { job: String },
    MayNotRunAgain,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Unmanaged,
    /// The names of the volumes.
    LocalData(Vec<String>),
    /// `foreseen`: from its template, before any copy has come back.
    KeepsReturning {
        foreseen: bool,
    },
    /// It is left to finish, and is no task.
    NeverFinishes(Task),
    /// It is left to finish, and does not start.
    CannotStart(Task, String),
    Unschedulable {
        pod: String,
        scheduler: String,
    },
    Failing {
        pod: String,
        why: String,
    },
    NotCreated {
        why: Option<String>,
    },
    HandoverRefused(String),
    /// Its workload's one extra pod is in use, and nothing says when that ends.
    NoSurgeLeft,
    Budget(ClosedBudget),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClosedBudget {
    /// Their names.
    Several(String),
    SyncFailed(String),
    Uncounted,
    /// With why one more pod can't open it, if it otherwise would.
    AtFullHealth(Option<NoHandover>),
    /// It holds even this pod, which is not Ready.
    Unhealthy,
    NotOpened,
}

/// Why an old and a new pod can't, or may not, run at once.
#[derive(Clone, Debug, PartialEq)]
pub enum NoHandover {
    NotADeployment,
    Strategy,
    SingleNodeVolume(String),
    SelectsOnHash(String),
    NoPlace(Option<Fit>),
    // The rest are about the moment, and not about the workload.
    AlreadyReleased,
    SurgeInUse,
    WouldNotOpenBudget,
    NoQuota,
    Refused { words: String, for_good: bool },
}

impl NoHandover {
    /// It would hold with every other replica healthy and room everywhere.
    pub fn is_inherent(&self) -> bool {
        use NoHandover::{NoPlace, NotADeployment, SelectsOnHash, SingleNodeVolume, Strategy};
        matches!(self, NotADeployment | Strategy | SingleNodeVolume(_) | SelectsOnHash(_) | NoPlace(_))
    }
}

impl Wait {
    /// Pods are on the move, so it should be over in about the time that one takes to start or stop.
    pub fn is_progress(&self) -> bool {
        !matches!(
            self,
            Self::Return { .. }
                | Self::Recovery { .. }
                | Self::Autoscaler { .. }
                | Self::Partner { .. }
                | Self::Operator { .. }
                | Self::Completion { .. }
        )
    }
}

impl Verdict {
    pub fn is_costly(&self) -> bool {
        matches!(self, Self::Evict(Some(_)))
    }

    /// Whether drydock means to remove the pod itself, sooner or later.
    pub fn ends_in_removal(&self) -> bool {
        use Obstacle::{CannotStart, KeepsReturning, LocalData, NeverFinishes, Unmanaged};
        match self {
            Self::Stay(_) | Self::Leaving | Self::GiveBack | Self::Wait(Wait::Completion { .. }) => false,
            Self::Stuck(Unmanaged | LocalData(_) | KeepsReturning { .. } | NeverFinishes(_) | CannotStart(..)) => false,
            Self::Evict(_) | Self::Delete | Self::HandOver | Self::Wait(_) | Self::Stuck(_) => true,
        }
    }
}
