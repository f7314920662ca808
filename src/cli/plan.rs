//! `drydock plan`: what a drain would do, from get and list calls alone.

use std::{collections::BTreeMap, io::Write, process::ExitCode};

use console::{Color, style};
use jiff::Timestamp;
use kube::Client;

use super::{Format, flags::Consents, nodes::Nodes, outlook::in_flags, print_json, program, snapshot};
use crate::{
    admission::HoldReason,
    api::{DrainSpec, Effect},
    cluster::{connection::Target, error, model::Node},
    forecast::{Forecast, NodeForecast, NodeVerdict, Outcome, PodForecast, Request, forecast},
    text::{count, printable, some_of},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    nodes: Nodes,
    #[command(flatten)]
    consents: Consents,
    /// Print only the smallest MaintenancePolicy that would unblock the nodes, if any is blocked
    #[arg(long, conflicts_with = "output")]
    suggest: bool,
    /// List every pod, as is done for a single node
    #[arg(long)]
    pods: bool,
    /// A table for people, or JSON for scripts
    #[arg(long, short, value_enum, default_value_t)]
    output: Format,
}

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let client = target.connect().await?;
    let request = Request { drain: args.consents.over(DrainSpec::default()), retires: false };
    let plan = make(&client, &args.nodes.resolve(&client).await?, &request).await?;
    if !args.suggest {
        return print(&plan, args.output, args.pods);
    }
    match &plan.suggestion {
        Some(policy) => std::io::stdout().write_all(policy.as_bytes())?,
        None if plan.blocked => eprintln!("No policy would unblock these nodes. Leave out --suggest to see why."),
        None => eprintln!("Nothing blocks, so no policy is needed."),
    }
    Ok(ExitCode::from(u8::from(plan.blocked)))
}

pub async fn make(client: &Client, nodes: &[Node], request: &Request) -> anyhow::Result<Forecast> {
    let world = snapshot::whole(client).await.map_err(error::explained)?;
    Ok(forecast(&world, nodes, request, Timestamp::now()))
}

/// Exit code 1 means that a node is blocked.
pub fn print(plan: &Forecast, format: Format, every_pod: bool) -> anyhow::Result<ExitCode> {
    match format {
        Format::Json => print_json(plan)?,
        Format::Text => write_text(plan, every_pod, &mut std::io::BufWriter::new(std::io::stdout().lock()))?,
    }
    Ok(ExitCode::from(u8::from(plan.blocked)))
}

/// What a person has to decide comes first.
pub fn write_text(plan: &Forecast, every_pod: bool, out: &mut impl Write) -> std::io::Result<()> {
    let pods = || plan.nodes.iter().flat_map(|node| node.pods.iter().map(move |pod| (node, pod)));
    let place = |node: &NodeForecast, pod: &PodForecast| format!("{} on {}", pod.pod, node.node);
    let nodes_with = |verdict| plan.nodes.iter().filter(|node| node.verdict == verdict).count();
    if plan.nodes.len() > 1 {
        let [finish, unknown, blocked] =
            [NodeVerdict::Finishes, NodeVerdict::Unknown, NodeVerdict::Blocked].map(nodes_with);
        writeln!(out, "{}: {finish} finish, {unknown} unknown, {blocked} blocked.\n", count(plan.nodes.len(), "node"))?;
    }
    // Replicas are blocked alike, so one stands for the rest.
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (node, pod) in pods().filter(|(_, pod)| pod.outcome == Outcome::Blocked) {
        let reason = pod.blocker.as_ref().map(|blocker| blocker.reason);
        alike.entry((pod.workload.as_ref().unwrap_or(&pod.pod), reason)).or_default().push((node, pod));
    }
    let blocked =
        alike.values().map(|all| (some_of(all.iter().map(|(node, pod)| place(node, pod))), with_reason(all[0].1)));
    section(out, "Needs a decision", Color::Red, blocked)?;

    for (kind, heading) in [
        ((Effect::Down, false), "Will be down"),
        ((Effect::Degraded, false), "Will be degraded"),
        ((Effect::Down, true), "Down only if unblocked as suggested"),
        ((Effect::Degraded, true), "Degraded only if unblocked as suggested"),
    ] {
        let outages = plan.outages.iter().filter(|it| (it.outage.effect, it.once_unblocked) == kind);
        let lines = outages.map(|it| (format!("{} on {}", it.outage.workload, it.node), it.outage.message.clone()));
        section(out, heading, Color::Yellow, lines)?;
    }
    let unmanaged = pods().filter(|(_, pod)| pod.outcome != Outcome::Blocked && pod.is_gone_for_good);
    section(out, "Gone for good", Color::Yellow, unmanaged.map(|(node, pod)| (place(node, pod), pod.detail.clone())))?;
    let losing = pods().filter(|(_, pod)| pod.outcome != Outcome::Blocked && !pod.local_data.is_empty());
    let volumes = |pod: &PodForecast| {
        let each = pod.mount_paths.iter().map(|(name, paths)| format!("{name} at {}", paths.join(" and ")));
        format!("emptyDir {}", each.collect::<Vec<_>>().join(", "))
    };
    section(
        out,
        "Local data that would be lost",
        Color::Yellow,
        losing.map(|(node, pod)| (place(node, pod), volumes(pod))),
    )?;

    if let Some(policy) = &plan.suggestion {
        let heading = format!("This policy would unblock them (`{} plan --suggest` prints it alone)", program());
        writeln!(out, "{}", style(heading).bold())?;
        policy.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
        writeln!(out)?;
    }

    let mut nodes: Vec<_> = plan.nodes.iter().collect();
    nodes.sort_by_key(|node| node.round);
    let in_rounds = nodes.iter().any(|node| node.round > 1);
    for round in nodes.chunk_by(|a, b| a.round == b.round) {
        if in_rounds {
            writeln!(out, "{}", style(format!("Round {}", round[0].round)).dim())?;
        }
        round.iter().try_for_each(|node| write_node(node, every_pod || nodes.len() == 1, out))?;
    }
    writeln!(out, "\n{}", style("What a plan cannot know:").dim())?;
    plan.caveats.iter().try_for_each(|caveat| writeln!(out, "  {}", style(caveat).dim()))?;
    out.flush()
}

fn section(
    out: &mut impl Write,
    heading: &str,
    color: Color,
    rows: impl Iterator<Item = (String, String)>,
) -> std::io::Result<()> {
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "{} ({})", style(heading).fg(color).bold(), rows.len())?;
    for (subject, detail) in rows {
        writeln!(out, "  {}\n    {}", printable(&subject), printable(&detail))?;
    }
    writeln!(out)
}

fn with_reason(pod: &PodForecast) -> String {
    let reason = pod.blocker.as_ref().map(|blocker| format!("{:?}: ", blocker.reason)).unwrap_or_default();
    format!("{reason}{}", pod.detail)
}

fn write_node(node: &NodeForecast, every_pod: bool, out: &mut impl Write) -> std::io::Result<()> {
    let blocking = node.pods.iter().filter(|pod| pod.outcome == Outcome::Blocked).count();
    let verdict = match node.verdict {
        NodeVerdict::Finishes => style("Finishes, nothing blocks".into()).green(),
        NodeVerdict::Unknown => style("Unknown, nothing blocks yet".into()).yellow(),
        NodeVerdict::Blocked => style(format!("Blocked, {blocking} in the way")).red(),
    };
    writeln!(out, "{} ({}): {verdict}", style(&node.node).bold(), count(node.pods.len(), "pod"))?;
    // That the nodes take turns is plain from the rounds.
    let is_turn_taking =
        |reason| node.round > 1 && matches!(reason, HoldReason::MaxUnavailable | HoldReason::OthersFirst);
    if let Some(hold) = node.queued.as_ref().filter(|hold| !is_turn_taking(hold.reason)) {
        writeln!(out, "  {} {}", style("It would be queued first:").yellow(), printable(&in_flags(&hold.message)))?;
    }
    for doubt in &node.doubts {
        writeln!(out, "  It depends on {}.", printable(doubt))?;
    }
    let listed: Vec<_> = node.pods.iter().filter(|pod| every_pod && pod.outcome != Outcome::Blocked).collect();
    let width = listed.iter().map(|pod| pod.pod.len()).max().unwrap_or_default();
    for group in listed.chunk_by(|a, b| a.outcome == b.outcome) {
        let (heading, color) = heading(group[0].outcome);
        writeln!(out, "  {} ({})", style(heading).fg(color).bold(), group.len())?;
        group.iter().try_for_each(|pod| writeln!(out, "    {:width$}  {}", pod.pod, printable(&with_reason(pod))))?;
    }
    Ok(())
}

fn heading(outcome: Outcome) -> (&'static str, Color) {
    match outcome {
        Outcome::Blocked => ("Blocked", Color::Red),
        Outcome::Wait => ("Waited for", Color::Yellow),
        Outcome::Delete => ("Deleted", Color::Yellow),
        Outcome::Evict => ("Evicted", Color::Green),
        Outcome::Handover => ("Replaced first", Color::Green),
        Outcome::Stay => ("Stays", Color::Cyan),
    }
}
