//! `drydock retire`: makes the node's Machine, deletes it, and follows it. The operator does the work.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, Preconditions},
    runtime::watcher::{Config, Event},
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};

use super::{Format, confirm::confirm, flags::Consents, nodes::node_name, plan, print_json, screen::Screen};
use crate::{
    api::{
        self, BOUND, CONFIRMED_OFF, GoDuration, INSTANCE_OFF, MachineSpec, OnDelete, Redfish,
        condition::{self, STALLED},
    },
    cluster::{
        self,
        connection::Target,
        error::{self, explained},
        model::{Machine, Node},
        watch::Wire,
    },
    forecast::Request,
    text::printable,
};

/// Longer than a provider's timeout, and than a kubelet takes to be found silent.
const BINDING: Duration = Duration::from_secs(90);
/// Longer than a leader election.
const FIRST_STATUS: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node, as NAME or node/NAME
    #[arg(value_parser = node_name)]
    node: String,
    /// What becomes of the instance [default: what the node's Machine says, or terminate]
    #[arg(long, value_enum, ignore_case = true)]
    on_delete: Option<Fate>,
    /// For a physical server: the Secret, in the operator's namespace, that names its Redfish BMC
    #[arg(long, value_name = "NAME")]
    bmc_secret: Option<String>,
    /// Give your word that the instance is off already, where no provider can show it
    #[arg(long)]
    confirmed_off: bool,
    #[command(flatten)]
    consents: Consents,
    /// Stop following after this long. The retirement goes on [default: no limit]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<GoDuration>,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    /// With json, the plan and progress go to standard error and the result to standard output
    #[arg(long, short, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Fate {
    /// Destroy it
    Terminate,
    /// Power it off, and keep it and its disks
    Stop,
    /// Wait for someone else to shut it down
    Wait,
}

/// The Machine as last seen; `None` once it is gone.
type Feed = watch::Receiver<Option<Machine>>;

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let outcome = retire(&args, target, &Screen::plain(args.output)).await;
    if args.output == Format::Json {
        let error = outcome.as_ref().err().map(|failure| format!("{failure:#}"));
        print_json(&json!({"node": args.node, "retired": outcome.is_ok(), "error": error}))?;
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn retire(args: &Args, target: &Target, screen: &Screen) -> anyhow::Result<()> {
    let client = target.connect().await?;
    let machines = cluster::list::<Machine>(&client, "", &ListParams::default()).await;
    let machines = machines.map_err(|cause| anyhow!(error::explain_collection(&cause)))?;
    let node = cluster::get::<Node>(&client, "", &args.node).await.map_err(explained)?;
    let is_current = |machine: &Machine| node.as_ref().is_some_and(|node| machine.is_bound_to(&node.meta));
    let existing = machines.into_iter().filter(|machine| *machine.node == args.node).max_by_key(is_current);

    // The word would lie in wait, and a network partition could later pass for a shutdown.
    if args.confirmed_off && node.as_ref().is_some_and(|node| node.ready) {
        bail!("--confirmed-off: node {} is still Ready. Shut it down, and run this once it shows NotReady", args.node);
    }
    if let Some(machine) =
        existing.as_ref().filter(|machine| machine.spec.on_delete == OnDelete::Forget && args.on_delete.is_none())
    {
        bail!("Machine {} says onDelete: Forget. To retire the node all the same, pass --on-delete", machine.meta);
    }

    let mut feed = match existing {
        Some(machine) if machine.meta.deleted.is_some() => resume(args, &client, screen, machine).await?,
        existing => start(args, &client, screen, node.as_ref(), existing).await?,
    };
    let limit =
        args.timeout.filter(|limit| limit.0.is_positive()).map_or(Duration::MAX, |limit| limit.0.unsigned_abs());
    let timed_out = |_| anyhow!("timed out. The retirement goes on: run this again to follow it");
    timeout(limit, follow(&mut feed, screen)).await.map_err(timed_out)??;

    let left = cluster::get::<Node>(&client, "", &args.node).await.map_err(explained)?;
    if left.zip(node).is_some_and(|(left, node)| left.meta.uid == node.meta.uid) {
        bail!("the Machine is gone but Node {} is not. See `kubectl get events -n default` for why", args.node);
    }
    screen.say(&format!("{} is retired.", args.node));
    Ok(())
}

/// Follows a retirement that has begun, after changing what the flags ask to change.
async fn resume(args: &Args, client: &Client, screen: &Screen, mut machine: Machine) -> anyhow::Result<Feed> {
    screen.say(&format!("Machine {} is already being deleted. Following it.", machine.meta));
    let spec = args.spec(Some(&machine));
    if spec != machine.spec || (args.confirmed_off && !machine.confirmed_off) {
        screen.say(&consequence(&spec, machine.status.instance.as_ref().map(|instance| instance.id.as_str())));
        if !args.yes {
            confirm(&args.node).await?;
        }
        machine = write(client, spec, args.confirmed_off || machine.confirmed_off, Some(&machine)).await?;
    }
    Ok(feed(client, machine))
}

/// Everything up to the deletion of the Machine, which is the point of no return.
async fn start(
    args: &Args,
    client: &Client,
    screen: &Screen,
    node: Option<&Node>,
    existing: Option<Machine>,
) -> anyhow::Result<Feed> {
    if node.is_none() && existing.is_none() {
        bail!("node {} not found. See `kubectl get nodes`", args.node);
    }
    if let Some((machine, node)) = existing.as_ref().zip(node)
        && machine.status.node_uid.is_some()
        && !machine.is_bound_to(&node.meta)
    {
        bail!(
            "Machine {} stands for an earlier Node of this name. Check its onDelete, and delete it first",
            machine.meta
        );
    }
    let spec = args.spec(existing.as_ref());
    if let Some(node) = node {
        let mut table = Vec::new();
        let request = Request { drain: spec.drain.clone().unwrap_or_default(), retires: true };
        plan::write_text(&plan::make(client, std::slice::from_ref(node), &request).await?, true, &mut table)?;
        String::from_utf8_lossy(&table).lines().for_each(|line| screen.print(line));
    }
    let bound = existing.as_ref().and_then(|machine| Some(machine.status.instance.as_ref()?.id.as_str()));
    screen.say("");
    screen.say(&consequence(&spec, bound.or(node.and_then(|node| node.provider_id.as_deref()))));
    if !args.yes {
        confirm(&args.node).await?;
    }

    let api = Api::<Wire<Machine>>::all(client.clone());
    let machine = write(client, spec, args.confirmed_off, existing.as_ref()).await?;
    let (name, uid, mut feed) = (machine.meta.name.clone(), machine.meta.uid.to_string(), feed(client, machine));
    let only_ours =
        DeleteParams::default().preconditions(Preconditions { uid: Some(uid.clone()), resource_version: None });
    if let Err(refusal) = until_ready(&mut feed).await {
        // Left as it is, the Machine would retire the node whenever someone tidied it away.
        let (on_delete, word) =
            existing.as_ref().map_or((OnDelete::Forget, false), |old| (old.spec.on_delete, old.confirmed_off));
        let metadata = json!({"uid": uid, "annotations": {CONFIRMED_OFF: word.then_some("true")}});
        let undo = Patch::Merge(json!({"metadata": metadata, "spec": {"onDelete": on_delete}}));
        api.patch(&name, &Default::default(), &undo).await.map_err(explained)?;
        if existing.is_none() {
            api.delete(&name, &only_ours).await.map_err(explained)?;
        }
        bail!("{refusal}\nThe node and its instance were not touched.");
    }
    api.delete(&name, &only_ours).await.map_err(explained)?;
    screen.say(&format!("Deleted Machine {name}. Interrupting this command cancels nothing; until shutdown starts, setting its onDelete to Forget does."));
    Ok(feed)
}

impl Args {
    fn spec(&self, existing: Option<&Machine>) -> MachineSpec {
        let mut spec = existing.map(|machine| machine.spec.clone()).unwrap_or_default();
        spec.node_name = self.node.clone();
        spec.on_delete = match (self.on_delete, spec.on_delete) {
            (Some(Fate::Terminate), _) | (None, OnDelete::Forget) => OnDelete::Terminate,
            (Some(Fate::Stop), _) => OnDelete::Stop,
            (Some(Fate::Wait), _) => OnDelete::Wait,
            (None, own) => own,
        };
        if let Some(name) = &self.bmc_secret {
            spec.redfish.get_or_insert_with(Redfish::default).secret_name = name.clone();
        }
        let drain = self.consents.over(spec.drain.clone().unwrap_or_default());
        spec.drain = Some(drain).filter(|drain| *drain != Default::default()).or(spec.drain);
        spec
    }
}

fn consequence(spec: &MachineSpec, id: Option<&str>) -> String {
    let instance = match (&spec.redfish, id) {
        (Some(bmc), _) => format!("the server behind Secret {}", bmc.secret_name),
        (None, Some(id)) => format!("the instance {id}"),
        (None, None) => "its instance".into(),
    };
    let fate = match spec.on_delete {
        OnDelete::Terminate if spec.redfish.is_none() => "destroyed for good",
        OnDelete::Terminate | OnDelete::Stop => "powered off",
        OnDelete::Wait | OnDelete::Forget => "left for someone else to shut down",
    };
    format!("{} will be drained, {instance} will be {fate}, and the Node will then be deleted.", spec.node_name)
}

async fn write(
    client: &Client,
    spec: MachineSpec,
    confirmed_off: bool,
    existing: Option<&Machine>,
) -> anyhow::Result<Machine> {
    let api = Api::<api::Machine>::all(client.clone());
    let mut machine = api::Machine::new(&spec.node_name.clone(), spec);
    machine.metadata.annotations = confirmed_off.then(|| [(CONFIRMED_OFF.into(), "true".into())].into());
    let written = match existing {
        None => api.create(&Default::default(), &machine).await,
        Some(Machine { meta, .. }) => {
            (machine.metadata.name, machine.metadata.uid) = (None, Some(meta.uid.to_string()));
            // A word that was given on an earlier occasion does not carry over.
            let mut patch = json!(machine);
            patch["metadata"]["annotations"][CONFIRMED_OFF] = json!(confirmed_off.then_some("true"));
            api.patch(&meta.name, &Default::default(), &Patch::Merge(patch)).await
        }
    };
    let written: Value = serde_json::to_value(written.map_err(explained)?)?;
    Ok(serde_json::from_value(written)?)
}

/// Watches this very Machine for as long as the command runs.
fn feed(client: &Client, machine: Machine) -> Feed {
    let (client, meta) = (client.clone(), machine.meta.clone());
    let (sender, feed) = watch::channel(Some(machine));
    let mut listed = None;
    tokio::spawn(async move {
        let config = Config::default().fields(&format!("metadata.name={}", meta.name));
        let ours = |wire: Wire<Machine>| wire.object.ok().filter(|machine| machine.meta.uid == meta.uid);
        let refusal = cluster::watch::follow(&client, config, &Arc::default(), |event| match event {
            Event::Init => listed = None,
            Event::InitApply(wire) => listed = ours(wire),
            Event::InitDone => _ = sender.send(listed.take()),
            Event::Apply(wire) => _ = sender.send(ours(wire)),
            Event::Delete(_) => _ = sender.send(None),
        })
        .await;
        eprintln!("{}", printable(&refusal.to_string()));
    });
    feed
}

/// Waits until the operator has found nothing against deleting the Machine.
async fn until_ready(feed: &mut Feed) -> anyhow::Result<()> {
    let is = |machine: &Machine, kind| condition::is_true_for(&machine.status.conditions, kind, machine.generation);
    let answered = feed.wait_for(|seen| seen.as_ref().is_none_or(|machine| machine.status.phase.is_some()));
    if timeout(FIRST_STATUS, answered).await.is_err() {
        bail!("no operator has looked at the Machine. Check that `drydock run` is running, and see its log");
    }
    let ready = |machine: &Machine| !is(machine, STALLED) && (is(machine, BOUND) || is(machine, INSTANCE_OFF));
    // A person's word lifts a stall as soon as the kubelet is found silent.
    let decided = |machine: &Machine| ready(machine) || (is(machine, STALLED) && !machine.confirmed_off);
    _ = timeout(BINDING, feed.wait_for(|seen| seen.as_ref().is_none_or(decided))).await;
    match &*feed.borrow() {
        None => bail!("someone else deleted the Machine"),
        Some(machine) if ready(machine) => Ok(()),
        Some(machine) => bail!("{}", machine.status.summary()),
    }
}

async fn follow(feed: &mut Feed, screen: &Screen) -> anyhow::Result<()> {
    let mut shown = String::new();
    loop {
        let Some(Machine { status, meta, .. }) = feed.borrow_and_update().clone() else { return Ok(()) };
        let stalled = if condition::is_true(&status.conditions, STALLED) { ", stalled" } else { "" };
        let line = status.phase.map(|phase| format!("{phase:?}{stalled}: {}", status.summary()));
        if let Some(line) = line.filter(|line| *line != shown && meta.deleted.is_some()) {
            screen.say(&line);
            shown = line;
        }
        feed.changed().await.map_err(|_| anyhow!("cannot follow the Machine. The retirement goes on"))?;
    }
}
