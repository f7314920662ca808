//! `drydock release`: deletes claims and waits until their nodes are back.

use std::process::ExitCode;

use anyhow::{anyhow, bail};
use console::Color;
use futures::future::{join_all, select_all, try_join_all};
use serde::Serialize;
use serde_json::json;

use super::{
    Format,
    claims::{Tracked, claim_name},
    drain,
    nodes::Nodes,
    outlook::Row,
    print_json, roll,
    session::{self, Interrupts, Session, expiry},
};
use crate::{
    api::{GoDuration, Phase},
    cluster::{
        self,
        connection::Target,
        error,
        model::{Claim, Node},
    },
    text::{quote, some_of},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    nodes: Nodes,
    /// Release the claims of this requestor
    #[arg(long, value_name = "NAME", env = "DRYDOCK_REQUESTOR")]
    requestor: Option<String>,
    /// Release everyone's claims, except a Machine's
    #[arg(long)]
    all: bool,
    /// Do not wait for the reboot or the kubelet version that a claim's returnWhen asks for, nor for a roll's
    /// running command
    #[arg(long)]
    now: bool,
    /// Stop waiting after this long; 0 is no limit. The node still returns when it can
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    timeout: Option<GoDuration>,
    #[command(flatten)]
    session: session::Args,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeReport {
    node: String,
    released: Vec<String>,
    held_by: Vec<String>,
    schedulable: bool,
}

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let session = Session::open(target.connect().await?, target, &args.session).await?;
    let all = session.claims.all();
    let nodes = node_names(&session, &args.nodes, &all).await?;
    let mut chosen = Vec::new();
    for node in &nodes {
        let on_node: Vec<_> = all.iter().filter(|claim| *claim.first.node == **node).collect();
        let claims: Vec<_> = on_node.iter().map(|claim| &*claim.first).collect();
        chosen.extend(on_node.iter().copied().filter(|claim| args.covers(&claim.first, &claims)));
    }
    let at_work = chosen.iter().map(|claim| &claim.first).filter(|claim| roll::heartbeat(claim).is_some());
    let at_work = some_of(at_work.map(|claim| &claim.node));
    if !args.now && !at_work.is_empty() {
        bail!(
            "a roll's command has started on {at_work} and has not ended, so nothing was released. Let it finish, or \
            add --now, which makes that roll fail"
        );
    }
    let outcome = match chosen.first() {
        Some(first) => session.run(&first.first.node, release(&session, &args, &chosen)).await,
        None => Ok(()),
    };
    session.screen.close();
    let reports = try_join_all(nodes.iter().map(|node| report(&session, node, &chosen))).await?;
    if args.session.output == Format::Json {
        print_json(&json!({"nodes": reports}))?;
    }
    outcome?;
    let refused = reports.iter().filter(|report| report.released.is_empty() && !report.held_by.is_empty());
    match some_of(refused.map(|report| &report.node)).as_str() {
        "" => Ok(ExitCode::SUCCESS),
        nodes => {
            bail!("nothing of yours holds {nodes}. --requestor NAME or --all releases others' claims, but no Machine's")
        }
    }
}

/// A claim can outlive its Node, so a name that has one is not looked up.
async fn node_names(session: &Session, nodes: &Nodes, claims: &[Tracked]) -> anyhow::Result<Vec<String>> {
    let (mut names, unclaimed): (Vec<_>, Vec<_>) =
        nodes.names.iter().cloned().partition(|name| claims.iter().any(|claim| *claim.first.node == **name));
    let found = Nodes { names: unclaimed, selector: nodes.selector.clone() }.resolve(&session.client).await?;
    names.extend(found.iter().map(|node| node.meta.to_string()));
    names.sort();
    names.dedup();
    Ok(names)
}

impl Args {
    /// Whether `claim`, one of `on_node`, is to be released.
    fn covers(&self, claim: &Claim, on_node: &[&Claim]) -> bool {
        let is_of = |owner| *claim.meta.name == claim_name(&claim.node, owner);
        !claim.retires_node()
            && match &self.requestor {
                _ if self.all => true,
                Some(name) => claim.spec.requestor.as_ref() == Some(name),
                // With a single claim that no other requestor has signed, there is no doubt which is meant.
                None => {
                    is_of(drain::DEFAULT_OWNER)
                        || (on_node.len() == 1 && (is_of(roll::OWNER) || claim.spec.requestor.is_none()))
                }
            }
    }
}

async fn release(session: &Session, args: &Args, chosen: &[&Tracked]) -> anyhow::Result<()> {
    let (mut interrupts, began) = (Interrupts::catch()?, tokio::time::Instant::now());
    let work = async {
        for claim in chosen.iter().filter(|claim| args.now && claim.first.spec.return_when.is_some()) {
            match session.claims.patch(&claim.first, json!({"spec": {"returnWhen": null}})).await {
                Err(cause) if !error::is_outdated(&cause) => return Err(error::explained(cause)),
                _ => {}
            }
        }
        session.delete(chosen).await?;
        let is_heard = |now: &Claim| {
            now.status.phase == Some(Phase::Returning) && now.status.observed_generation == Some(now.generation)
        };
        let answers = chosen.iter().map(|claim| Box::pin(claim.until(|now| now.is_none_or(is_heard).then_some(()))));
        session.answered(select_all(answers)).await?;
        join_all(chosen.iter().map(|claim| session.follow_return(claim))).await;
        Ok(())
    };
    tokio::select! {
        biased;
        done = work => done,
        () = interrupts.next() => Err(anyhow!("interrupted")),
        limit = expiry(args.timeout, began) => Err(anyhow!("timed out after {limit}")),
    }
}

async fn report(session: &Session, name: &str, chosen: &[&Tracked]) -> anyhow::Result<NodeReport> {
    let node = cluster::get::<Node>(&session.client, "", name).await.map_err(error::explained)?;
    let gone = chosen.iter().filter(|claim| *claim.first.node == *name && claim.now().is_none());
    let released: Vec<_> = gone.map(|claim| claim.first.meta.to_string()).collect();
    let left: Vec<_> = session.claims.all().into_iter().map(|it| it.first).filter(|it| *it.node == *name).collect();
    let holder = |claim: &Claim| match &claim.spec.requestor {
        _ if claim.meta.deleted.is_some() => {
            format!("{} (deleted, and returning). {}", claim.meta, Row::of(claim).message).trim_end().into()
        }
        _ if claim.retires_node() => format!("{} (a Machine is retiring the node)", claim.meta),
        Some(requestor) => format!("{} ({})", claim.meta, quote(requestor)),
        None => claim.meta.to_string(),
    };
    let did = if released.is_empty() { "no claim released".into() } else { format!("released {}", some_of(&released)) };
    let (color, state) = match &node {
        _ if !left.is_empty() => {
            (Color::Yellow, format!("still held by {}", some_of(left.iter().map(|it| holder(it)))))
        }
        None => (Color::Yellow, "the Node no longer exists".into()),
        Some(node) if node.unschedulable => {
            (Color::Yellow, format!("cordoned by someone else. To lift that: kubectl uncordon {name}"))
        }
        Some(node) if !node.ready => (Color::Yellow, "uncordoned, but not Ready".into()),
        Some(_) => (Color::Green, "in service".into()),
    };
    session.screen.finish(name, color, &format!("{did}; {state}"));
    let held_by = left.iter().map(|claim| claim.meta.to_string()).collect();
    Ok(NodeReport { node: name.into(), released, held_by, schedulable: node.is_some_and(|node| !node.unschedulable) })
}
