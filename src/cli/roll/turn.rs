//! One node's turn: wait for Ready, run the command, give the node back.

use std::{cell::Cell, sync::LazyLock, time::Duration};

use anyhow::bail;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::Roll;
use crate::{
    api::marks::ROLL_COMMAND,
    cli::{
        claims::Tracked,
        outlook::{Outlook, Row},
        session::persist,
    },
    cluster::{error, model::Claim},
};

/// While a command runs its claim's label changes this often, which tells a second run that the first is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(2);
const RUNNING: &str = "running-";
const SUCCEEDED: &str = "succeeded";
const FAILED: &str = "failed";
/// How this run's heartbeats begin.
static OURS: LazyLock<String> = LazyLock::new(|| format!("{RUNNING}{:x}-", Timestamp::now().as_nanosecond()));
/// The operator needs a moment to pass a freed slot on.
const QUEUE_GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Step {
    NotStarted,
    Running,
    Returning,
    Done,
    /// By an earlier run.
    AlreadyDone,
    /// It left the cluster before its turn, or before it had come back as asked.
    Deleted,
    Failed,
}

#[derive(Debug, thiserror::Error)]
#[error("another roll is at work on it")]
pub struct Rival;

pub struct Turn {
    pub node: String,
    pub claim: Option<Tracked>,
    pub step: Cell<Step>,
    /// The node's boot ID before an earlier run's command, if that succeeded.
    pub boot_id: Option<String>,
}

/// The label of a claim whose command is running, or whose run was killed.
pub fn heartbeat(claim: &Claim) -> Option<&str> {
    claim.labels.get(ROLL_COMMAND).filter(|state| state.starts_with(RUNNING))
}

/// What a roll's command is doing with the claim's node, for `status`.
pub fn command_state(claim: &Claim) -> Option<&'static str> {
    match claim.labels.get(ROLL_COMMAND)? {
        FAILED => Some("The roll's command failed here. Repair the node, then run the roll again or release the node."),
        SUCCEEDED => Some("The roll's command is done here, and the node has yet to be given back."),
        _ => Some("The roll's command has started here, and has not reported its end."),
    }
}

/// Whether the claim on a node that is recorded as done is the one that did it, and not another roll's.
pub fn is_left_to_return(claim: &Claim) -> bool {
    claim.labels.get(ROLL_COMMAND).is_some_and(|state| state != FAILED)
}

impl Turn {
    /// No run has started a command on it, so it is safe to give back.
    pub fn is_untouched(&self) -> bool {
        let now = self.claim.as_ref().and_then(Tracked::now);
        self.step.get() == Step::NotStarted && now.is_some_and(|now| now.labels.get(ROLL_COMMAND).is_none())
    }
}

impl Roll<'_> {
    /// Returns early, without an error, if the roll stops before the command starts.
    pub(super) async fn take_turn(&self, turn: &Turn, claim: &Tracked) -> anyhow::Result<()> {
        let (session, node) = (self.session, &*turn.node);
        let mut boot_id = turn.boot_id.clone().unwrap_or_default();
        if turn.step.get() == Step::NotStarted {
            loop {
                let Some(ready) = self.stop.run_until_cancelled(self.until_ready(claim)).await else { return Ok(()) };
                let Some(ready) = ready? else {
                    turn.step.set(Step::Deleted);
                    return session.withdraw(vec![claim]).await;
                };
                let live = if self.args.wait_for_reboot { self.read_node(node).await? } else { None };
                boot_id = live.map(|live| live.info.boot_id).or(ready.first.status.boot_id.clone()).unwrap_or_default();
                if self.stop.is_cancelled() {
                    return Ok(());
                }
                // Not withdrawn from here on, even if the roll stops while the label is being written.
                turn.step.set(Step::Running);
                if self.lock(claim, &ready.first).await? {
                    break;
                }
                turn.step.set(Step::NotStarted);
            }
            session.screen.show(node, Row::new("Running", ""));
            let outcome = self.run_command(claim).await;
            if outcome.is_err() {
                self.stop.cancel();
                // If this write fails too, the next run only waits a little longer.
                _ = session.claims.patch(&claim.first, json!({"metadata": {"labels": {ROLL_COMMAND: FAILED}}})).await;
            }
            outcome?;
            tokio::try_join!(self.record.mark_awaited(node, &boot_id), self.note_success(claim))?;
            turn.step.set(Step::Returning);
        } else {
            self.note_success(claim).await?;
        }
        let Some(end) = self.interrupted.run_until_cancelled(self.give_back(claim, &boot_id)).await else {
            return Ok(());
        };
        turn.step.set(end?);
        self.record.mark_done(node).await
    }

    /// Nothing if the Node is deleted first, as an autoscaler may do.
    async fn until_ready(&self, claim: &Tracked) -> anyhow::Result<Option<Tracked>> {
        let has_limit = !self.args.flags.has_no_limit();
        let settles = |outlook: &Outlook| match outlook {
            Outlook::Waiting => false,
            Outlook::Overdue { forcing, .. } => has_limit && !forcing,
            _ => true,
        };
        loop {
            match self.session.follow(claim, settles).await {
                Outlook::Ready => match self.session.confirm_ready(claim).await? {
                    Some(live) => return Ok(Some(live)),
                    None => continue,
                },
                Outlook::NodeDeleted => return Ok(None),
                // A queue that waits for this roll's own slow commands is not stuck.
                Outlook::Overdue { queued: true, .. } if self.idle_for() < QUEUE_GRACE => {
                    tokio::select! {
                        () = sleep(QUEUE_GRACE) => {}
                        _ = self.session.follow(claim, |now| !matches!(now, Outlook::Overdue { queued: true, .. })) => {}
                    }
                }
                Outlook::Overdue { message, .. } => bail!(message),
                other => bail!(other.failure().unwrap_or_default().to_owned()),
            }
        }
    }

    /// For how long none of this roll's nodes has held a slot.
    fn idle_for(&self) -> Duration {
        let claims = self.turns.iter().filter_map(|turn| turn.claim.as_ref()?.now());
        if { claims }.any(|claim| claim.grant().is_some()) {
            self.busy_at.set(Instant::now());
        }
        self.busy_at.get().elapsed()
    }

    /// Labels the claim as running, if it is still as it was when it was seen Ready. Only one run can succeed.
    async fn lock(&self, claim: &Tracked, ready: &Claim) -> anyhow::Result<bool> {
        // It is our own if the answer to an earlier try was lost.
        let is_ours = heartbeat(ready).is_some_and(|beat| beat.starts_with(&*OURS));
        if !is_ours && ready.labels.get(ROLL_COMMAND) != claim.first.labels.get(ROLL_COMMAND) {
            bail!(Rival);
        }
        let mut patch = running();
        patch["metadata"]["resourceVersion"] = ready.meta.version.to_string().into();
        persist(async || match self.session.claims.patch(ready, patch.clone()).await {
            Err(cause) if error::is_outdated(&cause) => Ok(false),
            written => written.map(|_| true),
        })
        .await
    }

    /// Fails if the command does, or if the node was not held empty for all of its time.
    async fn run_command(&self, claim: &Tracked) -> anyhow::Result<()> {
        let (session, node, lapsed) = (self.session, &claim.first.node, Cell::new(None));
        let watch = async {
            let lapse = claim.until(lapse).await;
            lapsed.set(Some(lapse));
            self.stop.cancel();
            session.screen.warn(&format!("{node}: {lapse} while its command runs. The roll stops once that ends."));
        };
        let beat = async {
            loop {
                sleep(HEARTBEAT).await;
                // The command goes on whether or not the API server is there.
                _ = session.claims.patch(&claim.first, running()).await;
            }
        };
        tokio::select! {
            outcome = self.command.run(node, &session.screen) => outcome?,
            _ = futures::future::join(watch, beat) => {}
        }
        // The watch may be behind.
        let live = persist(async || session.claims.get(&claim.first.meta.name).await).await?;
        let live = live.map(|live| live.first).filter(|live| live.meta.uid == claim.first.meta.uid);
        match lapsed.get().or(lapse(live.as_deref())) {
            Some(lapse) => bail!("{lapse} while its command ran, so it does not count as done"),
            None => Ok(()),
        }
    }

    /// returnWhen is set only now, so that a claim that is withdrawn does not wait for a reboot that nobody began.
    async fn note_success(&self, claim: &Tracked) -> anyhow::Result<()> {
        let return_when = self.args.return_when();
        let patch = json!({"metadata": {"labels": {ROLL_COMMAND: SUCCEEDED}}, "spec": {"returnWhen": return_when}});
        persist(async || match self.session.claims.patch(&claim.first, patch.clone()).await {
            Err(cause) if !error::is_outdated(&cause) => Err(cause),
            _ => Ok(()),
        })
        .await
    }
}

/// How a claim that was Ready has stopped keeping its node empty. A command may delete the Node, and an edit of the
/// spec says nothing until the operator has looked at it.
fn lapse(claim: Option<&Claim>) -> Option<&'static str> {
    let Some(claim) = claim.filter(|claim| claim.meta.deleted.is_none()) else {
        return Some("its claim was released");
    };
    let is_judged = claim.status.observed_generation == Some(claim.generation);
    let holds = matches!(Outlook::of(Some(claim)), Outlook::Ready | Outlook::NodeDeleted);
    (is_judged && !holds).then_some("its claim stopped being Ready")
}

fn running() -> serde_json::Value {
    let beat = format!("{}{}", *OURS, Timestamp::now().as_millisecond());
    json!({"metadata": {"labels": {ROLL_COMMAND: beat}}})
}
