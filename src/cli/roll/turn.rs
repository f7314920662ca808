//! One node's turn: wait for Ready, run the command, give the node back.

use std::{cell::Cell, sync::LazyLock, time::Duration};

use anyhow::{anyhow, bail};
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
        session::{expiry, persist},
    },
    cluster::{
        self, error,
        model::{Claim, Node},
    },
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
    /// It left the cluster before its turn.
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
}

/// The label of a claim whose command is running, or whose run was killed.
pub fn heartbeat(claim: &Claim) -> Option<&str> {
    claim.labels.get(ROLL_COMMAND).filter(|state| state.starts_with(RUNNING))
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
        if turn.step.get() == Step::NotStarted {
            loop {
                let Some(ready) = self.stop.run_until_cancelled(self.until_ready(claim)).await else { return Ok(()) };
                let Some(ready) = ready? else {
                    turn.step.set(Step::Deleted);
                    session.screen.finish(node, console::Color::Yellow, "skipped: the Node was deleted");
                    return session.withdraw(vec![claim]).await;
                };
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
            let outcome = tokio::select! {
                outcome = self.command.run(node, &session.screen) => outcome,
                never = self.beat(claim) => never,
            };
            if outcome.is_err() {
                self.stop.cancel();
                // If this write fails too, the next run only waits a little longer.
                _ = session.claims.patch(&claim.first, json!({"metadata": {"labels": {ROLL_COMMAND: FAILED}}})).await;
            }
            outcome?;
            self.record.mark(node).await?;
            turn.step.set(Step::Returning);
        }
        let Some(returned) = self.interrupted.run_until_cancelled(self.give_back(claim)).await else { return Ok(()) };
        returned.map(|()| turn.step.set(Step::Done))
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

    async fn beat<Never>(&self, claim: &Tracked) -> Never {
        let mut was_ready = true;
        loop {
            sleep(HEARTBEAT).await;
            // The command goes on whether or not the API server is there.
            _ = self.session.claims.patch(&claim.first, running()).await;
            let outlook = Outlook::of(claim.now().as_deref());
            let is_ready = matches!(outlook, Outlook::Ready | Outlook::NodeDeleted);
            if std::mem::replace(&mut was_ready, is_ready) && !is_ready {
                self.session.screen.warn(&format!("{}: no longer drained, while its command runs.", claim.first.node));
            }
        }
    }

    async fn give_back(&self, claim: &Tracked) -> anyhow::Result<()> {
        let (session, node) = (self.session, &claim.first.node);
        let returning = async {
            let return_when = self.args.return_when();
            // Set only now, so that a claim that is withdrawn does not wait for a reboot that nobody began.
            let patch = json!({"metadata": {"labels": {ROLL_COMMAND: SUCCEEDED}}, "spec": {"returnWhen": return_when}});
            let end = async || match session.claims.patch(&claim.first, patch.clone()).await {
                Err(cause) if !error::is_outdated(&cause) => Err(cause),
                _ => Ok(()),
            };
            let is_down = async || {
                let live = persist(async || cluster::get::<Node>(&session.client, "", node).await).await?;
                anyhow::Ok(return_when.is_none() && live.is_some_and(|live| !live.ready))
            };
            let ((), mut down) = tokio::try_join!(persist(end), is_down())?;
            while down {
                session.screen.show(node, Row::new("Returning", "Waiting for the node to be Ready."));
                sleep(Duration::from_secs(1)).await;
                down = is_down().await?;
            }
            session.delete(&[claim]).await?;
            session.follow_return(claim).await;
            anyhow::Ok(())
        };
        tokio::select! {
            returned = returning => returned,
            limit = expiry(Some(self.args.return_timeout), Instant::now()) => {
                let deleted = claim.now().filter(|now| now.meta.deleted.is_some());
                let why = deleted.map_or("It is not Ready.".into(), |now| Row::of(&now).message);
                Err(anyhow!("did not come back within {limit}. {why}"))
            }
        }
    }
}

fn running() -> serde_json::Value {
    let beat = format!("{}{}", *OURS, Timestamp::now().as_millisecond());
    json!({"metadata": {"labels": {ROLL_COMMAND: beat}}})
}
