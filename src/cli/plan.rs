//! `drydock plan`: what a drain would do, from get and list calls alone.

use std::{collections::BTreeSet, io::Write, process::ExitCode};

use console::{Color, style};
use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use super::{Format, nodes::Nodes, print_json, snapshot};
use crate::{
    admission::{self, Hold},
    api::{Availability, Consent, DrainSpec},
    cluster::{connection::Target, error, model::Node},
    drain::{
        Options,
        preview::{self, Forecast, Outcome},
    },
    text::{count, printable},
};

const CAVEATS: [&str; 4] = [
    "Admission webhooks may deny or delay evictions.",
    "A budget that is closed now may open after the cordon, as some database operators arrange.",
    "Only the scheduler knows whether other nodes have room.",
    "Each node is planned alone, with the others as they are now.",
];

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    nodes: Nodes,
    /// Obey PodDisruptionBudgets alone, as kubectl drain does (availability: BudgetsOnly)
    #[arg(long)]
    budgets_only: bool,
    /// Let pods go that no controller would re-create (unmanagedPods: Evict)
    #[arg(long)]
    force: bool,
    /// Let pods go whose emptyDir data is lost (emptyDir: Evict)
    #[arg(long)]
    delete_emptydir_data: bool,
    /// A table for people, or JSON for scripts
    #[arg(long, short, value_enum, default_value_t)]
    output: Format,
}

#[derive(Debug, Serialize)]
pub struct Report {
    nodes: Vec<NodeReport>,
    blocked: bool,
    caveats: &'static [&'static str],
}

#[derive(Debug, Serialize)]
struct NodeReport {
    node: String,
    /// Why a claim would wait to be admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<String>,
    pods: Vec<Forecast>,
}

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let client = target.connect().await?;
    let drain = DrainSpec {
        availability: args.budgets_only.then_some(Availability::BudgetsOnly),
        unmanaged_pods: args.force.then_some(Consent::Evict),
        empty_dir: args.delete_emptydir_data.then_some(Consent::Evict),
        ..Default::default()
    };
    Report::make(&client, &args.nodes.resolve(&client).await?, &drain).await?.print(args.output)
}

impl Report {
    pub async fn make(client: &Client, nodes: &[Node], drain: &DrainSpec) -> anyhow::Result<Self> {
        let (world, now) = (snapshot::read(client, nodes).await.map_err(error::explained)?, Timestamp::now());
        let report = |(node, hold): (&Node, Option<Hold>)| {
            let plan = preview::plan(node, &Options::resolve(Some(drain), node, &world), &world, now);
            let mut pods: Vec<_> = plan.decisions.iter().map(|decision| Forecast::of(decision, &world)).collect();
            pods.sort_by_key(|pod| pod.outcome);
            NodeReport { node: node.meta.to_string(), queued: hold.map(|hold| hold.message), pods }
        };
        let nodes: Vec<_> = nodes.iter().zip(admission::forecast(&world, nodes, now)).map(report).collect();
        let blocked = nodes.iter().flat_map(|node| &node.pods).any(|pod| pod.blocker.is_some());
        Ok(Self { nodes, blocked, caveats: &CAVEATS })
    }

    /// Exit code 1 means that something blocks.
    pub fn print(&self, format: Format) -> anyhow::Result<ExitCode> {
        match format {
            Format::Json => print_json(self)?,
            Format::Text => self.write_table(&mut std::io::stdout().lock())?,
        }
        Ok(ExitCode::from(u8::from(self.blocked)))
    }

    fn write_table(&self, out: &mut impl Write) -> std::io::Result<()> {
        for node in &self.nodes {
            node.write_table(out)?;
            writeln!(out)?;
        }
        writeln!(out, "{}", style("What a plan cannot know:").dim())?;
        self.caveats.iter().try_for_each(|caveat| writeln!(out, "  {}", style(caveat).dim()))
    }
}

impl NodeReport {
    fn write_table(&self, out: &mut impl Write) -> std::io::Result<()> {
        let blocking = self.pods.iter().filter(|pod| pod.blocker.is_some()).count();
        let verdict = if blocking == 0 {
            style("nothing blocks".into()).green()
        } else {
            style(format!("{blocking} in the way")).red()
        };
        writeln!(out, "{}: {}, {verdict}", style(&self.node).bold(), count(self.pods.len(), "pod"))?;
        if let Some(why) = &self.queued {
            writeln!(out, "  {} {}", style("It would be queued first:").yellow(), printable(why))?;
        }
        let width = self.pods.iter().map(|pod| pod.pod.len()).max().unwrap_or_default();
        for group in self.pods.chunk_by(|a, b| a.outcome == b.outcome) {
            let (heading, color) = heading(group[0].outcome);
            writeln!(out, "\n  {} ({})", style(heading).fg(color).bold(), group.len())?;
            for pod in group {
                let reason = pod.blocker.as_ref().map(|blocker| format!("{:?}: ", blocker.reason)).unwrap_or_default();
                writeln!(out, "    {:width$}  {reason}{}", pod.pod, printable(&pod.detail))?;
            }
        }
        let down: BTreeSet<_> = self
            .pods
            .iter()
            .filter(|pod| pod.goes_down)
            .map(|pod| pod.workload.clone().unwrap_or(pod.pod.clone()))
            .collect();
        let with_data = self.pods.iter().filter(|pod| !pod.local_data.is_empty());
        let lost = with_data.map(|pod| format!("{:width$}  emptyDir {}", pod.pod, pod.local_data.join(", "))).collect();
        for (heading, lines) in [("Will be down", down), ("Local data that would be lost", lost)] {
            if !lines.is_empty() {
                writeln!(out, "\n  {} ({})", style(heading).yellow().bold(), lines.len())?;
                lines.iter().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
            }
        }
        Ok(())
    }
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
