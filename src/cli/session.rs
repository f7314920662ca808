//! What `drain`, `release` and `roll` share: claiming, waiting for Ready, and saying what is left held.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, bail};
use futures::{
    StreamExt,
    future::{join_all, select_all},
    stream,
};
use kube::Client;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{
    Format,
    claims::{Claims, Tracked, claim_name},
    operator::{self, NoOperator, PATIENCE, Probes},
    outlook::{Outlook, Row},
    program,
    screen::Screen,
    standalone::{self, Standalone},
};
use crate::{
    api::{GoDuration, NodeMaintenance, NodeMaintenanceSpec},
    cluster::{
        connection::Target,
        error,
        model::{Claim, Node},
    },
};

pub const WRITES_AT_ONCE: usize = 16;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where no operator runs, do its work in this process, and install the CRDs if they are missing
    #[arg(long)]
    standalone: bool,
    /// With json, progress goes to standard error and the result to standard output
    #[arg(long, short, value_enum, default_value_t)]
    pub output: Format,
}

pub struct Session {
    pub client: Client,
    pub claims: Claims,
    pub screen: Screen,
    pub probes: Probes,
    standalone: bool,
    is_own_operator: Cell<bool>,
    /// No operator can be running yet.
    crds_are_new: bool,
    /// The flags that a suggested command needs to reach the same cluster in the same way.
    flags: String,
}

/// A claim of this command's.
pub struct Taken {
    pub claim: Tracked,
    pub is_new: bool,
}

impl Session {
    pub async fn open(client: Client, target: &Target, args: &Args) -> anyhow::Result<Self> {
        let screen = Screen::new(args.output);
        let crds_are_new = args.standalone && standalone::install_crds(&client, &screen).await?;
        let claims = Claims::watch(&client).await?.ok_or(NoOperator).context("drydock's CRDs are not installed")?;
        let flags = [
            target.kubeconfig.as_ref().map(|path| format!(" --kubeconfig {}", shell_word(&path.to_string_lossy()))),
            target.context.as_ref().map(|context| format!(" --context {}", shell_word(context))),
            args.standalone.then(|| " --standalone".into()),
        ];
        let flags = flags.into_iter().flatten().collect();
        let (probes, is_own_operator) = Default::default();
        Ok(Self { client, claims, screen, probes, is_own_operator, standalone: args.standalone, crds_are_new, flags })
    }

    /// Runs `work`, beside the controller if this is a standalone run. `node` is any node that the work is about.
    pub async fn run<T>(&self, node: &str, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let outcome = self.run_beside_controller(node, work).await;
        let tidied = self.probes.remove(&self.claims).await;
        outcome.and_then(|done| tidied.map(|()| done))
    }

    async fn run_beside_controller<T>(
        &self,
        node: &str,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let mut standalone = None;
        if self.standalone {
            let mut interrupts = Interrupts::catch()?;
            standalone = tokio::select! {
                decided = Standalone::unless_operator_runs(self, Some(node).filter(|_| !self.crds_are_new)) => decided?,
                () = interrupts.next() => bail!("interrupted"),
            };
        }
        self.is_own_operator.set(standalone.is_some());
        let serving = async {
            if let Some(standalone) = &mut standalone {
                standalone.serve().await?;
                standalone.resign().await;
                self.screen.say("An operator has started, and takes over from here.");
            }
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = operator::minding(&self.client, &self.screen, work) => outcome,
            failure = serving => failure,
        };
        if let Some(standalone) = &mut standalone {
            standalone.resign().await;
        }
        outcome
    }

    pub async fn answered<T>(&self, answer: impl Future<Output = T>) -> Result<T, NoOperator> {
        // It may first have to wait for a dead holder's Lease to run out.
        if self.is_own_operator.get() {
            return Ok(answer.await);
        }
        operator::answered(&self.client, &self.screen, answer).await
    }

    /// Makes or updates `owner`'s claim on each node. Whatever happens, `taken` holds every claim that was written.
    pub async fn take(
        &self,
        nodes: &[Node],
        owner: &str,
        spec: &NodeMaintenanceSpec,
        taken: &mut Vec<Taken>,
    ) -> anyhow::Result<()> {
        let results: Vec<_> =
            stream::iter(nodes).map(|node| self.take_one(node, owner, spec)).buffered(WRITES_AT_ONCE).collect().await;
        let mut outcome = Ok(());
        for result in results {
            outcome = outcome.and(result.map(|one| taken.push(one)));
        }
        outcome
    }

    async fn take_one(&self, node: &Node, owner: &str, spec: &NodeMaintenanceSpec) -> anyhow::Result<Taken> {
        let name = claim_name(&node.meta.name, owner);
        let spec = NodeMaintenanceSpec { node_name: node.meta.to_string(), ..spec.clone() };
        loop {
            match self.claims.create(&NodeMaintenance::new(&name, spec.clone())).await {
                Err(cause) if error::status(&cause).is_some_and(|status| status.code == 409) => {}
                created => return Ok(Taken { claim: created.map_err(error::explained)?, is_new: true }),
            }
            let Some(found) = self.claims.get(&name).await.map_err(error::explained)? else { continue };
            let old = &*found.first;
            if old.node != node.meta.name || old.retires_node() {
                bail!("NodeMaintenance {name} exists and is someone else's");
            }
            let of_predecessor = old.status.node_uid.as_ref().is_some_and(|uid| **uid != *node.meta.uid);
            if old.meta.deleted.is_none() && !old.is_released() && !of_predecessor {
                let claim = self.claims.patch(old, update(old, &spec)).await.map_err(error::explained)?;
                return Ok(Taken { claim, is_new: false });
            }
            if old.spec.return_when.is_some() && old.status.first_ready_at.is_some() && !of_predecessor {
                let command = self.command(&format!("release --now {}", old.node));
                bail!("{} is still returning from an earlier run. Wait for it, or run: {command}", old.node);
            }
            self.claims.delete(old).await.map_err(error::explained)?;
            self.answered(found.gone()).await?;
        }
    }

    /// Returns once an operator has shown itself, and has looked again at each claim that was Ready beforehand.
    pub async fn hear_from_operator(&self, taken: &[Taken]) -> anyhow::Result<()> {
        let is_observed = |claim: &Claim| claim.status.observed_generation == Some(claim.generation);
        let (quiet, due): (Vec<_>, Vec<_>) = taken.iter().map(|one| &one.claim).partition(|it| is_observed(&it.first));
        let doubted = quiet
            .iter()
            .enumerate()
            .filter(|(index, it)| Outlook::of(Some(&it.first)) == Outlook::Ready || (*index == 0 && due.is_empty()));
        let sent = join_all(doubted.map(|(_, it)| self.probes.send(&self.claims, &it.first.node))).await;
        sent.into_iter().try_for_each(|sent| sent)?;
        let answers = async {
            self.probes.answers().await;
            // A new claim gets its finalizer well before a busy operator gets to its status.
            let touched = |it: &Tracked, now: &Claim| is_observed(now) || now.finalizers != it.first.finalizers;
            let waits =
                due.iter().map(|it| Box::pin(it.until(|now| now.is_none_or(|now| touched(it, now)).then_some(()))));
            if !due.is_empty() {
                select_all(waits).await;
            }
        };
        self.answered(answers).await?;
        self.probes.remove(&self.claims).await
    }

    /// Shows the claim's progress until `settles` accepts its outlook.
    pub async fn follow(&self, claim: &Tracked, settles: impl Fn(&Outlook) -> bool) -> Outlook {
        let look = |now: Option<&Claim>| {
            now.into_iter().for_each(|now| self.screen.show(&now.node, Row::of(now)));
            Some(Outlook::of(now)).filter(&settles)
        };
        claim.until(look).await
    }

    /// Shows what a deleted claim waits for, until it is gone.
    pub async fn follow_return(&self, claim: &Tracked) {
        let look = |now: Option<&Claim>| {
            let waiting =
                now.filter(|now| now.meta.deleted.is_some()).map(Row::of).filter(|row| row.phase == "Returning");
            if let Some(row) = waiting.filter(|row| !row.message.is_empty() || !row.blockers.is_empty()) {
                self.screen.show(&claim.first.node, row);
            }
            now.is_none().then_some(())
        };
        claim.until(look).await;
    }

    /// The claim, if a live read shows it Ready. The watch may be behind.
    pub async fn confirm_ready(&self, claim: &Tracked) -> anyhow::Result<Option<Tracked>> {
        let live = persist(async || self.claims.get(&claim.first.meta.name).await).await?;
        let Some(live) = live.filter(|live| live.first.meta.uid == claim.first.meta.uid) else {
            claim.gone().await;
            return Ok(None);
        };
        Ok((Outlook::of(Some(&live.first)) == Outlook::Ready).then_some(live))
    }

    /// Deletes the queued claims before those that hold a slot, so that a freed slot admits none of them.
    pub async fn delete(&self, claims: &[&Tracked]) -> anyhow::Result<()> {
        let (admitted, queued): (Vec<&Tracked>, Vec<_>) =
            claims.iter().partition(|claim| claim.now().is_some_and(|now| now.grant().is_some()));
        for group in [queued, admitted] {
            let deletions = stream::iter(group).map(|claim| persist(async || self.claims.delete(&claim.first).await));
            deletions.buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await.into_iter().try_for_each(|it| it)?;
        }
        Ok(())
    }

    /// Deletes claims that have nothing to wait for.
    pub async fn withdraw(&self, claims: Vec<&Tracked>) -> anyhow::Result<()> {
        self.delete(&claims).await?;
        // They are deleted for good either way, and what lingers is reported.
        _ = tokio::time::timeout(PATIENCE, join_all(claims.into_iter().map(Tracked::gone))).await;
        Ok(())
    }

    /// A command to suggest.
    pub fn command(&self, arguments: &str) -> String {
        format!("{} {arguments}{}", program(), self.flags)
    }
}

/// A merge patch that gives an earlier run's claim this run's options, and no others.
fn update(old: &Claim, spec: &NodeMaintenanceSpec) -> serde_json::Value {
    let mut drain = json!(spec.drain.clone().unwrap_or_default());
    for field in json!(old.spec.drain).as_object().into_iter().flat_map(|fields| fields.keys()) {
        drain[field] = drain[field].take();
    }
    let reason = spec.reason.as_ref().or(old.spec.reason.as_ref());
    json!({"spec": {"drain": drain, "stage": spec.stage, "reason": reason, "returnWhen": null}})
}

/// Repeats a call that is safe to repeat while the API server is away, as it is when its own node reboots.
pub async fn persist<T>(call: impl AsyncFn() -> kube::Result<T>) -> anyhow::Result<T> {
    const LIMIT: Duration = Duration::from_secs(600);
    let began = tokio::time::Instant::now();
    let may_pass = |cause: &kube::Error| match error::status(cause) {
        Some(status) => status.code >= 500 || status.code == 429,
        None => matches!(cause, kube::Error::Service(_) | kube::Error::HyperError(_)),
    };
    loop {
        match call().await {
            Err(cause) if may_pass(&cause) && began.elapsed() < LIMIT => {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            outcome => return outcome.map_err(error::explained),
        }
    }
}

/// Ends `limit` after `began`; never, if that is zero or unset.
pub async fn expiry(limit: Option<GoDuration>, began: tokio::time::Instant) -> GoDuration {
    let Some(limit) = limit.filter(|limit| limit.0.is_positive()) else { return std::future::pending().await };
    tokio::time::sleep(limit.0.unsigned_abs().saturating_sub(began.elapsed())).await;
    limit
}

/// Ctrl-C, and the signal with which a pipeline cancels a job. Neither ends the process while this exists.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

pub fn shell_word(text: &str) -> String {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=,".contains(c));
    if plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Consent, DrainSpec};

    #[test]
    fn a_rerun_drops_the_consents_that_it_does_not_repeat() {
        let mut old = Claim::default();
        old.spec.reason = Some("kernel".into());
        old.spec.drain = Some(DrainSpec { unmanaged_pods: Some(Consent::Evict), ..Default::default() });
        let drain = Some(DrainSpec { empty_dir: Some(Consent::Evict), ..Default::default() });
        let patch = update(&old, &NodeMaintenanceSpec { drain, ..Default::default() });
        assert_eq!(patch["spec"]["drain"], json!({"unmanagedPods": null, "emptyDir": "Evict"}));
        assert_eq!(patch["spec"]["reason"], "kernel");
    }

    #[test]
    fn suggested_commands_can_be_pasted() {
        assert_eq!(shell_word("arn:aws:eks/prod"), "arn:aws:eks/prod");
        assert_eq!(shell_word("it's $HOME"), r"'it'\''s $HOME'");
    }
}
