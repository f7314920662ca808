//! What a claim's status means to someone who is waiting for it. Pure.

use console::Color;
use serde::Serialize;

use super::{claims::claim_name, drain, program, roll, session::shell_word};
use crate::{
    admission::BUDGETS_ONLY,
    api::{
        Blocker, BlockerReason, Phase, PodCounts,
        condition::{self, ADMITTED, Condition, READY, STALLED},
    },
    cluster::model::Claim,
    text::{count, some_of},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Outlook {
    Waiting,
    /// Past its timeout, in the queue or in the drain, and still trying.
    Overdue {
        queued: bool,
        forcing: bool,
        message: String,
    },
    Ready,
    NodeDeleted,
    /// It will not become Ready as it is.
    Failed(String),
}

/// The condition, if it describes the present spec.
fn current<'a>(claim: &'a Claim, kind: &str) -> Option<&'a Condition> {
    condition::find(&claim.status.conditions, kind).filter(|found| found.observed_generation == Some(claim.generation))
}

impl Outlook {
    pub fn of(claim: Option<&Claim>) -> Self {
        let Some(claim) = claim.filter(|claim| claim.meta.deleted.is_none()) else {
            return Self::Failed("someone else deleted its NodeMaintenance".into());
        };
        if claim.is(READY) {
            return Self::Ready;
        }
        let Some(stalled) = current(claim, STALLED).filter(|stalled| stalled.status == "True") else {
            return Self::Waiting;
        };
        let message = status_in_flags(&stalled.message, claim);
        match (missing_flags(&claim.status.blockers), stalled.reason.as_str()) {
            (_, "NodeNotFound" | "NodeReplaced") => Self::NodeDeleted,
            (_, "InvalidSpec" | "ForceForbidden") => Self::Failed(message),
            _ if claim.is_released() => Self::Failed(message),
            (Some(flags), _) => Self::Failed(flags),
            (None, "TimedOut") => Self::Overdue {
                queued: claim.grant().is_none(),
                forcing: message.contains("deleting pods past their budgets"),
                message,
            },
            _ => Self::Waiting,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed(message) => Some(message),
            Self::NodeDeleted => Some("the Node was deleted"),
            _ => None,
        }
    }
}

pub fn missing_flags(blockers: &[Blocker]) -> Option<String> {
    let needs = [
        (BlockerReason::Unmanaged, "pods that no controller would re-create (use --force to evict them)"),
        (BlockerReason::LocalData, "pods with emptyDir data (use --delete-emptydir-data to discard it)"),
    ];
    let clause = |(reason, what)| {
        let pods = some_of(blockers.iter().filter(|blocker| blocker.reason == reason).map(Blocker::subject));
        (!pods.is_empty()).then(|| format!("cannot move {what}: {pods}"))
    };
    Some(needs.into_iter().filter_map(clause).collect::<Vec<_>>().join("; ")).filter(|all| !all.is_empty())
}

/// One node's state, for a progress display or a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub phase: String,
    /// What it waits for, apart from its blockers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodCounts>,
    pub blockers: Vec<Blocker>,
    pub blocker_count: u32,
    pub stalled: bool,
}

impl Row {
    pub fn new(phase: &str, message: impl Into<String>) -> Self {
        Self { phase: phase.into(), message: message.into(), ..Self::default() }
    }

    pub fn of(claim: &Claim) -> Self {
        let status = &claim.status;
        let phase = status.phase.filter(|_| status.observed_generation == Some(claim.generation));
        let Some(phase) = phase else {
            return Self::new(if claim.meta.deleted.is_some() { "Returning" } else { "Pending" }, "");
        };
        let stalled = current(claim, STALLED).filter(|stalled| stalled.status == "True");
        let beyond_blockers = |stalled: &&Condition| status.blockers.is_empty() || stalled.reason == "TimedOut";
        let waiting_for = match phase {
            Phase::Queued => current(claim, ADMITTED),
            Phase::Returning if status.first_blocker.is_some() => current(claim, READY),
            _ => current(claim, READY).filter(|ready| ready.reason == "LoadBalancerDelay"),
        };
        let message = stalled.filter(beyond_blockers).or(waiting_for).map_or("", |it| &it.message);
        Self {
            phase: format!("{phase:?}"),
            message: status_in_flags(message, claim)
                .replace("remove spec.returnWhen", &format!("use `{}`", release_now(claim))),
            pods: status.pods.filter(|_| matches!(phase, Phase::Draining | Phase::Ready)),
            blockers: status.blockers.clone(),
            blocker_count: status.blocker_count,
            stalled: stalled.is_some(),
        }
    }

    /// The pods that have left, and all that have to.
    pub fn moved(&self) -> Option<(u32, u32)> {
        let pods = self.pods?;
        Some((pods.total.saturating_sub(pods.remaining), pods.total))
    }

    pub fn progress(&self) -> Option<String> {
        let (moved, all) = self.moved().filter(|(_, all)| *all > 0)?;
        Some(format!("{moved} of {} moved", count(all as usize, "pod")))
    }

    /// The message without the nodes that use the slots, which change all the time for every node in a queue.
    pub fn gist(&self) -> &str {
        self.message.split(", used by").next().unwrap_or_default()
    }

    pub fn color(&self) -> Color {
        match self.phase.as_str() {
            _ if self.stalled => Color::Red,
            "Failed" | "Released" | "Stale" => Color::Red,
            "Ready" | "Done" => Color::Green,
            "Pending" | "Planned" | "Queued" => Color::Cyan,
            _ => Color::Yellow,
        }
    }
}

/// The command line's way to remove a claim's returnWhen.
fn release_now(claim: &Claim) -> String {
    let is_ours = [drain::DEFAULT_OWNER, roll::OWNER].iter().any(|it| *claim.meta.name == claim_name(&claim.node, it));
    let requestor = claim.spec.requestor.as_ref().filter(|_| !is_ours);
    let whose = requestor.map(|name| format!(" --requestor {}", shell_word(name))).unwrap_or_default();
    format!("{} release --now {}{whose}", program(), claim.node)
}

pub fn blocker_line(blocker: &Blocker) -> String {
    format!("{:?} {}", blocker.reason, Blocker { message: blocker.for_command_line(), ..blocker.clone() })
}

/// The message of a condition, which may quote a blocker, with its remedy as a flag.
fn status_in_flags(message: &str, claim: &Claim) -> String {
    let quoted = claim.status.blockers.iter().find(|blocker| message.ends_with(&blocker.message));
    quoted.map_or_else(|| in_flags(message), |blocker| message.replace(&blocker.message, &blocker.for_command_line()))
}

/// The message of a queued claim, with its remedy as a flag.
pub fn in_flags(message: &str) -> String {
    message.replace(BUDGETS_ONLY, "--budgets-only (BudgetsOnly)")
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::api::condition::Finding;

    fn claim(kind: &str, reason: &str) -> Claim {
        let mut claim = Claim { generation: 1, ..Default::default() };
        claim.status.conditions = vec![Finding::yes(reason, "why").into_condition(kind, &[], 1, Timestamp::UNIX_EPOCH)];
        (claim.status.phase, claim.status.observed_generation) = (Some(Phase::Ready), Some(1));
        claim
    }

    #[test]
    fn ready_counts_only_for_the_present_spec_of_a_claim_that_is_not_deleted() {
        let ready = claim(READY, "Ready");
        assert_eq!(Outlook::of(Some(&ready)), Outlook::Ready);
        let edited = Claim { generation: 2, ..ready.clone() };
        assert_eq!((Outlook::of(Some(&edited)), &*Row::of(&edited).phase), (Outlook::Waiting, "Pending"));
        let mut deleted = ready;
        deleted.meta.deleted = Some(Timestamp::UNIX_EPOCH);
        assert!(Outlook::of(Some(&deleted)).failure().is_some() && Outlook::of(None).failure().is_some());
    }

    #[test]
    fn only_a_stall_that_cannot_clear_is_a_failure() {
        for (reason, fails) in
            [("NodeNotFound", true), ("ForceForbidden", true), ("MultipleBudgets", false), ("TimedOut", false)]
        {
            assert_eq!(Outlook::of(Some(&claim(STALLED, reason))).failure().is_some(), fails, "{reason}");
        }
    }

    #[test]
    fn a_missing_flag_is_forgotten_as_soon_as_the_spec_changes() {
        let mut blocked = claim(STALLED, "Unmanaged");
        blocked.status.blockers = vec![Blocker::new(BlockerReason::Unmanaged, "").object("ci/debug")];
        assert!(Outlook::of(Some(&blocked)).failure().unwrap().contains("--force to evict them): ci/debug"));
        assert_eq!(Outlook::of(Some(&Claim { generation: 2, ..blocked })), Outlook::Waiting);
    }
}
