//! `drydock uninstall`: takes everything of drydock's off the cluster's objects, with no operator running.

use std::{io::Write, process::ExitCode};

use anyhow::bail;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch},
};
use serde_json::{Value, json};

use super::{
    confirm::confirm,
    operator::{Leader, PATIENCE},
};
use crate::{
    api::marks::{CLAIM_FINALIZER, MACHINE_FINALIZER, ROLLED, TEMPLATE_HASH},
    cluster::{
        self, Cluster,
        connection::Target,
        error::{self, explained},
        leader::LEASE_NAME,
        model::{Claim, Machine, Meta, Node, Object, Pod},
        watch::Wire,
    },
    controller::start_guard,
    drain::{
        handover,
        node_marks::{self, Marks},
        shutdown_marks,
    },
    text::printable,
};

const AT_ONCE: usize = 16;
/// A write that loses a race is tried again from a new list. Only a running operator would outlast this many.
const PASSES: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only list what would be undone
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

/// In the order in which they are undone. Claims go first, so that none says Ready over an uncordoned node.
enum Leftover {
    Machine(Machine),
    Claim(Claim),
    Pod(Box<Pod>, Value),
    Node(Node),
    /// A node on which `drydock roll` has noted its progress.
    Rolled(String),
}

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let cluster = Cluster::new(target.connect().await?);
    let mut stages = find(&cluster.client).await.map_err(explained)?;
    if stages.is_empty() {
        writeln!(std::io::stdout(), "Nothing is held by drydock any more.")?;
        return Ok(ExitCode::SUCCESS);
    }
    for leftover in stages.iter().flatten() {
        writeln!(std::io::stdout(), "{}", printable(&leftover.describe()))?;
    }
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(namespace) = running_operator(&cluster.client).await.map_err(explained)? {
        bail!(
            "the operator is still running: it holds Lease {namespace}/{LEASE_NAME}. Stop it first, or it would put all this back"
        );
    }
    // Without an operator nothing else can lift these marks, so a script needs no flag to get them lifted.
    if !args.yes && std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        confirm("yes").await?;
    }
    for _ in 0..PASSES {
        for stage in &stages {
            if !undo_all(&cluster, stage).await? {
                break;
            }
        }
        stages = find(&cluster.client).await.map_err(explained)?;
        if stages.is_empty() {
            writeln!(std::io::stdout(), "Done. No instance was touched, and the CRDs can now be deleted.")?;
            return Ok(ExitCode::SUCCESS);
        }
    }
    bail!("drydock's marks keep coming back. Stop the operator, and run this again")
}

/// The stages that are not empty.
async fn find(client: &Client) -> kube::Result<Vec<Vec<Leftover>>> {
    let (all, unhashed) = (ListParams::default(), ListParams::default().labels(&format!("!{TEMPLATE_HASH}")));
    let node_api = Api::<Wire<Node>>::all(client.clone());
    let (machines, claims, pods, nodes, annotated) = tokio::try_join!(
        if_installed::<Machine>(client),
        if_installed::<Claim>(client),
        cluster::list::<Pod>(client, "", &unhashed),
        cluster::list::<Node>(client, "", &all),
        node_api.list_metadata(&all),
    )?;
    let is_ours =
        |claim: &Claim| claim.meta.deleted.is_none() || claim.finalizers.iter().any(|name| name == CLAIM_FINALIZER);
    let is_marked = |node: &Node| {
        node_marks::is_marked(node)
            || shutdown_marks::let_go(node, true).is_some()
            || start_guard::condition_removal(node).is_some()
    };
    let stages: [Vec<_>; 5] = [
        machines.into_iter().filter(Machine::is_held).map(Leftover::Machine).collect(),
        claims.into_iter().filter(is_ours).map(Leftover::Claim).collect(),
        pods.into_iter()
            .filter_map(|pod| handover::restore(&pod).map(|patch| Leftover::Pod(pod.into(), patch)))
            .collect(),
        nodes.into_iter().filter(is_marked).map(Leftover::Node).collect(),
        annotated
            .iter()
            .filter(|node| node.annotations().contains_key(ROLLED))
            .map(|node| Leftover::Rolled(node.name_any()))
            .collect(),
    ];
    Ok(stages.into_iter().filter(|stage| !stage.is_empty()).collect())
}

async fn if_installed<T: Object>(client: &Client) -> kube::Result<Vec<T>> {
    let listed = cluster::list(client, "", &ListParams::default()).await;
    listed.or_else(|cause| if error::is_not_found(&cause) { Ok(Vec::new()) } else { Err(cause) })
}

/// The namespace of a leader Lease that is being renewed. A killed operator's looks held, so only a change counts.
async fn running_operator(client: &Client) -> kube::Result<Option<String>> {
    let held = async || -> kube::Result<Vec<Leader>> {
        Ok(Leader::list(client).await?.into_iter().filter(|leader| leader.holder.is_some()).collect())
    };
    let before = held().await?;
    if before.is_empty() {
        return Ok(None);
    }
    tokio::time::sleep(PATIENCE).await;
    Ok(held().await?.into_iter().find(|lease| !before.contains(lease)).map(|lease| lease.namespace))
}

/// False if an object had changed, so that this stage is not finished.
async fn undo_all(cluster: &Cluster, stage: &[Leftover]) -> anyhow::Result<bool> {
    let outcomes = stream::iter(stage).map(|leftover| leftover.undo(cluster)).buffer_unordered(AT_ONCE);
    let failures: Vec<_> = outcomes.collect::<Vec<_>>().await.into_iter().filter_map(Result::err).collect();
    match failures.iter().find(|cause| !error::is_outdated(cause)) {
        Some(cause) => bail!("{}. Run this again to go on", error::explain(cause)),
        None => Ok(failures.is_empty()),
    }
}

impl Leftover {
    fn describe(&self) -> String {
        match self {
            Self::Machine(machine) => {
                format!("Machine {}: remove its finalizer, so that deleting it does nothing", machine.meta)
            }
            Self::Claim(claim) => format!("NodeMaintenance {} on {}: delete it", claim.meta, claim.node),
            Self::Pod(pod, _) => format!("Pod {}: give it back to its ReplicaSet", pod.meta),
            Self::Node(node) if node.is_shutting_down() => {
                format!(
                    "Node {}: remove drydock's marks. It stays cordoned, as its instance may be going down",
                    node.meta
                )
            }
            Self::Node(node) if node.cordoned_by_us => {
                format!("Node {}: uncordon it and remove drydock's marks", node.meta)
            }
            Self::Rolled(node) => format!("Node {node}: remove the record of a roll"),
            Self::Node(node) => format!("Node {}: remove drydock's marks", node.meta),
        }
    }

    async fn undo(&self, cluster: &Cluster) -> kube::Result<()> {
        match self {
            Self::Machine(Machine { meta, finalizers, .. }) => {
                cluster.set_finalizer::<Machine>(meta, finalizers, MACHINE_FINALIZER, false).await
            }
            Self::Claim(Claim { meta, finalizers, .. }) => {
                cluster.set_finalizer::<Claim>(meta, finalizers, CLAIM_FINALIZER, false).await?;
                delete_claim(&cluster.client, meta).await
            }
            Self::Pod(pod, restore) => cluster.patch::<Pod>(&pod.meta, restore.clone()).await.map(drop),
            Self::Rolled(node) => {
                let patch = Patch::Merge(json!({"metadata": {"annotations": {ROLLED: null}}}));
                Api::<Wire<Node>>::all(cluster.client.clone()).patch(node, &Default::default(), &patch).await.map(drop)
            }
            Self::Node(node) => {
                let now = Timestamp::now();
                // What a shutdown kept in place comes off in the next pass.
                if let Some(patch) = shutdown_marks::let_go(node, true).or_else(|| Marks::default().patch(node, now)) {
                    cluster.patch::<Node>(&node.meta, patch).await?;
                }
                let mut conditions = node_marks::condition_changes(None, node, now);
                conditions.extend(start_guard::condition_removal(node));
                if !conditions.is_empty() {
                    cluster.merge_conditions::<Node>(&node.meta, conditions).await?;
                }
                Ok(())
            }
        }
    }
}

async fn delete_claim(client: &Client, meta: &Meta) -> kube::Result<()> {
    match Api::<Wire<Claim>>::all(client.clone()).delete(&meta.name, &DeleteParams::default()).await {
        Err(cause) if !error::is_not_found(&cause) => Err(cause),
        _ => Ok(()),
    }
}
