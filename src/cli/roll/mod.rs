//! `drydock roll`: claims a whole pool, and runs a command on each node as the policy lets it out.

mod command;
mod record;
mod resume;
mod returning;
#[cfg(target_os = "linux")]
pub mod tether;
mod turn;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    process::ExitCode,
};

use anyhow::{anyhow, bail};
use console::Color;
use futures::future::join_all;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::turn::{command_state, heartbeat};
use self::{
    command::Command,
    record::Record,
    turn::{Rival, Step, Turn},
};
use super::{
    Format,
    claims::{Tracked, digest},
    flags::{self, DrainFlags},
    nodes::Nodes,
    print_json,
    screen::age,
    session::{self, Interrupts, Session},
};
use crate::{
    api::{GoDuration, ReturnWhen},
    cluster::{connection::Target, model::Node},
    controller::maintenance::still_awaited,
    text::{count, some_of},
};

/// All rolls use one claim for a node, so that a corrected command takes over the node that a failed one kept out.
pub const OWNER: &str = "roll";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    nodes: Nodes,
    /// What to run for each node. {} is the node's name; without it, the name is added as the last argument
    #[arg(last = true, required = true)]
    command: Vec<String>,
    /// After the command, keep the node out until it has rebooted and is Ready
    #[arg(long)]
    wait_for_reboot: bool,
    /// After the command, keep the node out until it is Ready with this kubelet version
    #[arg(long, value_name = "VERSION", value_parser = kubelet_version)]
    wait_for_kubelet: Option<String>,
    /// Fail if a node is not back this long after its command; 0 is no limit
    #[arg(long, value_name = "DURATION", default_value = "30m", allow_hyphen_values = true)]
    return_timeout: GoDuration,
    /// Names the roll, so that it can be resumed with another command [default: made from the nodes and the command]
    #[arg(long, value_parser = flags::short_name)]
    name: Option<String>,
    /// Forget which nodes an earlier run of this roll has done
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    session: session::Args,
    #[command(flatten)]
    flags: DrainFlags,
}

fn kubelet_version(text: &str) -> Result<String, String> {
    let release = text.strip_prefix('v').unwrap_or(text).split(['-', '+']).next().unwrap_or_default();
    let valid = text.len() <= 128 && release.split('.').map(|part| part.parse::<u32>().is_ok()).eq([true; 3]);
    valid.then(|| text.into()).ok_or_else(|| "expected a whole version such as v1.34.3".into())
}

impl Args {
    fn return_when(&self) -> Option<ReturnWhen> {
        let wanted = ReturnWhen { rebooted: self.wait_for_reboot, kubelet_version: self.wait_for_kubelet.clone() };
        (wanted != ReturnWhen::default()).then_some(wanted)
    }

    /// What keeps a node, which had `boot_id` before the command, from being done.
    fn still_awaited(&self, boot_id: &str, node: &Node) -> Option<String> {
        let asked_for = self.return_when().and_then(|wanted| still_awaited(&wanted, Some(boot_id), node));
        asked_for.or_else(|| (!node.ready).then(|| "to be Ready".into()))
    }

    fn identity(&self) -> String {
        let mut names: Vec<_> = self.nodes.names.iter().collect();
        names.sort();
        let what = json!([self.nodes.selector, names, self.command, self.wait_for_kubelet]).to_string();
        self.name.clone().unwrap_or_else(|| digest([&*what]))
    }
}

struct Roll<'a> {
    args: &'a Args,
    session: &'a Session,
    command: Command<'a>,
    record: Record,
    turns: Vec<Turn>,
    failures: RefCell<BTreeMap<String, anyhow::Error>>,
    /// No more commands start.
    stop: CancellationToken,
    /// Nor are returning nodes waited for.
    interrupted: CancellationToken,
    busy_at: Cell<Instant>,
}

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let command = Command(&args.command);
    command.check()?;
    let client = target.connect().await?;
    let nodes = args.nodes.resolve(&client).await?;
    if let Some(code) = args.flags.preflight(&client, &nodes, args.session.output).await? {
        return Ok(code);
    }
    let record = Record::new(&client, args.identity());
    record.check_permission(&nodes[0]).await?;
    let (session, began) = (Session::open(client, target, &args.session).await?, Instant::now());
    let mut roll = Roll {
        args: &args,
        session: &session,
        command,
        record,
        turns: Vec::new(),
        failures: RefCell::default(),
        stop: CancellationToken::new(),
        interrupted: CancellationToken::new(),
        busy_at: Cell::new(began),
    };
    let outcome = session.run(&nodes[0].meta.name, roll.run(&nodes)).await;
    session.screen.close();
    roll.report(&outcome, began)?;
    outcome.map(|()| ExitCode::SUCCESS)
}

impl Roll<'_> {
    async fn run(&mut self, nodes: &[Node]) -> anyhow::Result<()> {
        let session = self.session;
        let (mut interrupts, mut taken) = (Interrupts::catch()?, Vec::new());
        let pending = tokio::select! {
            pending = self.resume(nodes) => pending?,
            () = interrupts.next() => bail!("interrupted"),
        };
        self.args.flags.check_consent(&session.client, &pending).await?;
        let spec = self.args.flags.claim_spec(flags::requestor("roll"));
        let mut claimed = session.take(&pending, OWNER, &spec, &mut taken).await;
        if claimed.is_ok() {
            claimed = tokio::select! {
                heard = session.hear_from_operator(&taken) => heard,
                () = interrupts.next() => Err(anyhow!("interrupted")),
            };
        }
        if claimed.is_err() {
            session.withdraw(taken.iter().filter(|one| one.is_new).map(|one| &one.claim).collect()).await?;
        }
        self.turns.extend(taken.into_iter().map(|one| Turn {
            node: one.claim.first.node.to_string(),
            claim: Some(one.claim),
            step: Cell::new(Step::NotStarted),
            boot_id: None,
        }));
        self.turns.sort_by(|a, b| a.node.cmp(&b.node));
        claimed?;

        let signals = async {
            interrupts.next().await;
            session
                .screen
                .warn("Stopping: no more commands start, and those that run are awaited. Ctrl-C again leaves now.");
            self.stop.cancel();
            self.interrupted.cancel();
            interrupts.next().await;
        };
        tokio::select! {
            worked = self.work() => worked?,
            () = signals => {}
        }
        let failures = self.failures.borrow().iter().map(|(node, why)| format!("{node}: {why:#}")).collect::<Vec<_>>();
        if !failures.is_empty() {
            bail!("the roll stopped at {}", some_of(failures));
        }
        if self.interrupted.is_cancelled() {
            bail!("interrupted");
        }
        self.record.clear().await
    }

    async fn work(&self) -> anyhow::Result<()> {
        let turns = self.turns.iter().filter_map(|turn| Some(self.attend(turn, turn.claim.as_ref()?)));
        let all_turns = async {
            join_all(turns).await;
            self.stop.cancel();
        };
        // At once, not after the commands that still run: each slot that those free would drain another node.
        let withdrawal = async {
            self.stop.cancelled().await;
            self.withdraw_untouched().await
        };
        tokio::join!(all_turns, withdrawal).1?;
        self.withdraw_untouched().await
    }

    async fn withdraw_untouched(&self) -> anyhow::Result<()> {
        // The claims are the other run's now.
        if self.failures.borrow().values().any(|failure| failure.is::<Rival>()) {
            return Ok(());
        }
        let untouched: Vec<_> = self.turns.iter().filter(|turn| turn.is_untouched()).collect();
        untouched.iter().for_each(|turn| self.session.screen.forget(&turn.node));
        self.session.withdraw(untouched.iter().filter_map(|turn| turn.claim.as_ref()).collect()).await
    }

    async fn attend(&self, turn: &Turn, claim: &Tracked) {
        let outcome = self.take_turn(turn, claim).await;
        // The operator needs a moment to pass its slot on, and until then the queue still says that it has not moved.
        self.busy_at.set(Instant::now());
        match outcome {
            Ok(()) if turn.step.get() == Step::Done => {
                let progress = format!("done ({} of {})", self.done(), self.turns.len());
                self.session.screen.finish(&turn.node, Color::Green, &progress);
            }
            Ok(()) if turn.step.get() == Step::Deleted => {
                self.session.screen.finish(&turn.node, Color::Yellow, "skipped: the Node was deleted");
            }
            Ok(()) => {}
            Err(failure) => {
                self.session.screen.finish(&turn.node, Color::Red, &format!("{failure:#}"));
                // A node that never left the queue is withdrawn with the rest.
                if turn.step.get() != Step::NotStarted || claim.now().is_none_or(|now| now.grant().is_some()) {
                    turn.step.set(Step::Failed);
                }
                self.failures.borrow_mut().insert(turn.node.clone(), failure);
                self.stop.cancel();
            }
        }
    }

    fn done(&self) -> usize {
        self.turns.iter().filter(|turn| matches!(turn.step.get(), Step::Done | Step::AlreadyDone)).count()
    }

    fn report(&self, outcome: &anyhow::Result<()>, began: Instant) -> anyhow::Result<()> {
        let (screen, failures) = (&self.session.screen, self.failures.borrow());
        let is_held = |turn: &Turn| turn.claim.as_ref().is_some_and(|claim| claim.now().is_some());
        if !self.turns.is_empty() {
            let all = count(self.turns.len(), "node");
            screen.say(&format!("{} of {all} done in {}.", self.done(), age(began.elapsed().as_secs())));
        }
        let held: Vec<_> = self.turns.iter().filter(|turn| is_held(turn)).map(|turn| &*turn.node).collect();
        if !held.is_empty() && !failures.values().any(|failure| failure.is::<Rival>()) {
            let release = self.session.command(&format!("release --now {}", held.join(" ")));
            screen.say(&format!("Still held: {}. To give back as it is: {release}", some_of(&held)));
        }
        if outcome.is_err() && self.done() > 0 {
            let name = self.args.identity();
            screen.say(&format!("The same command goes on from here. If you change it, add --name {name}."));
        }
        if self.args.session.output == Format::Json {
            let describe = |turn: &Turn| {
                let error = failures.get(&turn.node).map(|failure| format!("{failure:#}"));
                json!({"node": turn.node, "state": turn.step.get(), "held": is_held(turn), "error": error})
            };
            let nodes: Vec<_> = self.turns.iter().map(describe).collect();
            let error = outcome.as_ref().err().map(|failure| format!("{failure:#}"));
            print_json(
                &json!({"name": self.args.identity(), "complete": outcome.is_ok(), "error": error, "nodes": nodes}),
            )?;
        }
        Ok(())
    }
}
