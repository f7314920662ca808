//! `drydock drain`: claims nodes and waits until they are Ready. The operator does the evicting.

use std::{cell::Cell, process::ExitCode};

use anyhow::{anyhow, bail};
use console::Color;
use futures::future::try_join_all;
use serde::Serialize;

use super::{
    Format,
    flags::{self, DrainFlags},
    nodes::Nodes,
    operator::NoOperator,
    outlook::{Outlook, Row},
    print_json,
    screen::details,
    session::{self, Interrupts, Session, Taken, expiry},
};
use crate::{
    api::{
        OnTimeout,
        condition::{self, ADMITTED},
    },
    cluster::{
        connection::Target,
        model::{Claim, Node},
    },
    text::{count, some_of},
};

pub const DEFAULT_OWNER: &str = "drain";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    nodes: Nodes,
    /// Hold the nodes under this name, apart from other people's drains. Give release the same name
    #[arg(long, value_name = "NAME", env = "DRYDOCK_REQUESTOR", value_parser = flags::short_name)]
    requestor: Option<String>,
    #[command(flatten)]
    session: session::Args,
    #[command(flatten)]
    flags: DrainFlags,
}

#[derive(Serialize)]
struct Report {
    ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    nodes: Vec<NodeReport>,
}

#[derive(Serialize)]
struct NodeReport {
    node: String,
    claim: String,
    held: bool,
    #[serde(flatten)]
    row: Row,
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let client = target.connect().await?;
    let nodes = args.nodes.resolve(&client).await?;
    if let Some(code) = args.flags.preflight(&client, &nodes, args.session.output).await? {
        return Ok(code);
    }
    if let Err(refusal) = args.flags.check_consent(&client, &nodes).await {
        if args.session.output == Format::Json {
            print_json(&Report { ready: false, error: Some(format!("{refusal:#}")), nodes: Vec::new() })?;
        }
        return Err(refusal);
    }
    let session = Session::open(client, target, &args.session).await?;
    let mut taken = Vec::new();
    let outcome = session.run(&nodes[0].meta.name, drain(&session, &args, &nodes, &mut taken)).await;
    session.screen.close();
    report(&session, &args, &taken, &outcome)?;
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn drain(session: &Session, args: &Args, nodes: &[Node], taken: &mut Vec<Taken>) -> anyhow::Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let owner = args.requestor.as_deref().unwrap_or(DEFAULT_OWNER);
    let spec = args.flags.claim_spec(args.requestor.clone().unwrap_or_else(|| flags::requestor("drain")));
    let began = tokio::time::Instant::now();
    let mut outcome = session.take(nodes, owner, &spec, taken).await;
    if outcome.is_ok() {
        outcome = tokio::select! {
            heard = session.hear_from_operator(taken) => heard,
            () = interrupts.next() => Err(anyhow!(NoOperator).context("interrupted")),
            limit = expiry(args.flags.timeout, began) => Err(anyhow!(NoOperator).context(format!("timed out after {limit}"))),
        };
    }
    if outcome.is_ok() {
        // With release or force the operator acts on the timeout, and the claim shows the result.
        let limit = args.flags.timeout.filter(|_| args.flags.timeout_action() == Some(OnTimeout::Hold));
        outcome = tokio::select! {
            biased;
            ready = all_ready(session, taken) => ready,
            () = interrupts.next() => Err(Interrupted.into()),
            limit = expiry(limit, began) => Err(anyhow!("timed out after {limit}")),
        };
    }
    // New claims without a slot go: a queued one would drain the node later, when nobody expects it.
    if outcome.as_ref().is_err_and(|failure| !failure.is::<Interrupted>()) {
        let unstarted = |one: &&Taken| one.is_new && one.claim.now().is_some_and(|now| now.grant().is_none());
        let unstarted: Vec<_> = taken.iter().filter(unstarted).map(|one| &one.claim).collect();
        let queued: Vec<_> =
            unstarted.iter().filter_map(|claim| claim.now()).filter(|now| !now.is_released()).collect();
        queued.iter().for_each(|claim| session.screen.forget(&claim.node));
        if let Some(first) = queued.first() {
            let nodes = some_of(queued.iter().map(|claim| &claim.node));
            session.screen.warn(&format!("Not started, and withdrawn: {nodes}. {}", Row::of(first).message));
        }
        tokio::select! {
            withdrawn = session.withdraw(unstarted) => withdrawn?,
            () = interrupts.next() => {}
        }
    }
    outcome
}

/// A node that was Ready can stop being so while another is awaited, so they are all confirmed together.
async fn all_ready(session: &Session, taken: &[Taken]) -> anyhow::Result<()> {
    let told = Cell::new(false);
    let settle = async |one: &Taken| {
        let settles = |outlook: &Outlook| {
            if !told.get() && waits_for_itself(taken) {
                told.set(true);
                session.screen.warn(
                    "The policy, or a workload, does not let all of these nodes out at once. The rest wait until \
                    those that are Ready are released. To work through them in turn, use roll.",
                );
            }
            *outlook == Outlook::Ready || outlook.failure().is_some()
        };
        let outlook = session.follow(&one.claim, settles).await;
        match outlook.failure() {
            Some(failure) if !is_emptied_and_deleted(one) => bail!("{}: {failure}", one.claim.first.node),
            _ => Ok(()),
        }
    };
    let confirm = async |one: &Taken| {
        anyhow::Ok(is_emptied_and_deleted(one) || session.confirm_ready(&one.claim).await?.is_some())
    };
    loop {
        try_join_all(taken.iter().map(settle)).await?;
        if !try_join_all(taken.iter().map(confirm)).await?.contains(&false) {
            return Ok(());
        }
    }
}

/// As when an autoscaler removes the nodes of an old pool as they empty.
fn is_emptied_and_deleted(one: &Taken) -> bool {
    let deleted = |claim: &_| Outlook::of(Some(claim)) == Outlook::NodeDeleted;
    one.claim.now().is_some_and(|claim| claim.status.first_ready_at.is_some() && deleted(&claim))
}

/// Every node is Ready or lacks a slot, and there are some of each.
fn waits_for_itself(taken: &[Taken]) -> bool {
    let is_ready = |one: &Taken| Outlook::of(one.claim.now().as_deref()) == Outlook::Ready;
    let lacks_slot = |one: &Taken| {
        let reason =
            |claim: &Claim| condition::find(&claim.status.conditions, ADMITTED).map(|admitted| admitted.reason.clone());
        let reason = one.claim.now().and_then(|claim| reason(&claim)).unwrap_or_default();
        ["MaxUnavailable", "OtherDomain", "ControlPlane", "WorkloadConflict"].contains(&&*reason)
    };
    taken.iter().all(|one| is_ready(one) || lacks_slot(one))
        && taken.iter().any(is_ready)
        && taken.iter().any(lacks_slot)
}

fn report(session: &Session, args: &Args, taken: &[Taken], outcome: &anyhow::Result<()>) -> anyhow::Result<()> {
    let describe = |one: &Taken| {
        let (now, first) = (one.claim.now(), &one.claim.first);
        NodeReport {
            node: first.node.to_string(),
            claim: first.meta.to_string(),
            held: now.as_ref().is_some_and(|now| now.meta.deleted.is_none() && !now.is_released()),
            row: now.map_or(Row::new("Withdrawn", ""), |now| Row::of(&now)),
        }
    };
    let nodes: Vec<_> = taken.iter().map(describe).collect();
    let held: Vec<_> = nodes.iter().filter(|node| node.held).collect();
    for NodeReport { node, claim, row, .. } in &held {
        if outcome.is_ok() {
            let skipped = match row.pods.map_or(0, |pods| pods.skipped as usize) {
                0 => String::new(),
                pods => format!(", {} skipped and still on it", count(pods, "pod")),
            };
            session.screen.finish(&format!("node/{node}"), Color::Green, &format!("drained{skipped}"));
            continue;
        }
        // Without an answer from the operator, the stored phase may be out of date.
        let unanswered = outcome.as_ref().is_err_and(|failure| failure.is::<NoOperator>());
        let phase = if unanswered { "state unknown" } else { &row.phase };
        session.screen.finish(node, Color::Yellow, &format!("still held by NodeMaintenance {claim} ({phase})"));
        details(row, session.screen.width(), usize::MAX).iter().for_each(|line| session.screen.print(line));
    }
    if !held.is_empty() {
        let which = match &args.nodes.selector {
            Some(selector) => format!("-l {}", session::shell_word(selector)),
            None => held.iter().map(|node| &*node.node).collect::<Vec<_>>().join(" "),
        };
        let requestor = args.requestor.as_ref().map(|name| format!(" --requestor {name}")).unwrap_or_default();
        let lead = if outcome.is_ok() {
            "When the work is done"
        } else {
            "The claim stands. Run this again to go on, or undo it"
        };
        session.screen.say(&format!("{lead}: {}", session.command(&format!("release {which}{requestor}"))));
    }
    if args.session.output == Format::Json {
        let error = outcome.as_ref().err().map(|failure| format!("{failure:#}"));
        print_json(&Report { ready: outcome.is_ok(), error, nodes })?;
    }
    Ok(())
}
