//! `drydock status`: what is out of service, and what holds it up.

use std::{collections::BTreeMap, io::Write, process::ExitCode};

use anyhow::bail;
use console::{Alignment, Term, measure_text_width, pad_str, style};
use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;

use super::{
    Format, nodes,
    operator::{Leader, PATIENCE},
    outlook::Row,
    print_json, roll,
    screen::{self, age, details, wrap},
    standalone,
    stuck::StuckPods,
};
use crate::{
    api::{
        MaintenancePolicyStatus,
        condition::{self, VALID},
    },
    cluster::{
        self,
        connection::Target,
        error,
        model::{Claim, Node, Policy},
    },
    text::{clip, count, printable, some_of},
};

/// Lines of detail for each claim, unless one node was asked for.
const DETAIL_LINES: usize = 8;
/// A longer queue is summarised.
const QUEUED_ROWS: usize = 5;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show only this node, with all of its blockers
    #[arg(value_parser = nodes::node_name)]
    node: Option<String>,
    /// One screen for people, or JSON for scripts
    #[arg(long, short, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    claims: Vec<ClaimReport>,
    /// Nodes that no claim explains.
    otherwise_unavailable: BTreeMap<String, &'static str>,
    policies: Vec<PolicyReport>,
    /// Unset if pods or Events could not be listed.
    stuck_pods: Option<StuckPods>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ClaimReport {
    node: String,
    claim: String,
    requestor: Option<String>,
    reason: Option<String>,
    created: Timestamp,
    #[serde(flatten)]
    row: Row,
}

#[derive(Serialize)]
struct PolicyReport {
    name: String,
    #[serde(flatten)]
    status: MaintenancePolicyStatus,
}

/// Exit code 1 means that a claim is Stalled.
pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let (client, all) = (target.connect().await?, ListParams::default());
    let which =
        args.node.as_ref().map_or(all.clone().match_any(), |name| all.clone().fields(&format!("metadata.name={name}")));
    let (claims, policies, nodes, leaders, stuck) = tokio::join!(
        cluster::list::<Claim>(&client, "", &all),
        cluster::list::<Policy>(&client, "", &all),
        cluster::list::<Node>(&client, "", &which),
        Leader::list(&client),
        StuckPods::read(&client, args.node.as_deref()),
    );
    let explained = |cause| anyhow::Error::msg(error::explain_collection(&cause));
    let (mut claims, mut policies, nodes) =
        (claims.map_err(explained)?, policies.map_err(explained)?, nodes.map_err(explained)?);
    if let Some(name) = &args.node {
        claims.retain(|claim| *claim.node == **name);
        policies.retain(|policy| nodes.iter().any(|node| policy.selects(node)));
        if nodes.is_empty() && claims.is_empty() {
            bail!("node {name} not found. See `kubectl get nodes`");
        }
    }
    // Leases only add a warning, so a user need not be allowed to read them.
    let mut report = Report::new(&claims, policies, &nodes, &leaders.unwrap_or_default(), Timestamp::now());
    match stuck {
        Ok(stuck) => report.stuck_pods = Some(stuck),
        Err(cause) if error::status(&cause).is_some_and(|status| status.code == 403) => {}
        Err(cause) => report.warnings.push(format!("Cannot list stuck pods: {}", error::explain(&cause))),
    }
    match args.output {
        Format::Json => print_json(&report)?,
        Format::Text => {
            let room = if args.node.is_some() { usize::MAX } else { DETAIL_LINES };
            let sections = report.sections(args.node.as_deref(), screen::width(&Term::stdout()), room);
            writeln!(std::io::stdout(), "{}", sections.join("\n\n"))?;
        }
    }
    Ok(ExitCode::from(u8::from(report.claims.iter().any(|claim| claim.row.stalled))))
}

impl Report {
    fn new(claims: &[Claim], policies: Vec<Policy>, nodes: &[Node], leaders: &[Leader], now: Timestamp) -> Self {
        let describe = |claim: &Claim| {
            let mut row = Row::of(claim);
            if row.phase == "Ready" && !nodes.iter().any(|node| node.meta.name == claim.node && node.unschedulable) {
                row = Row::new("Stale", "It says Ready, but the node is not cordoned. Is the operator running?");
            }
            if row.message.is_empty() {
                row.message = roll::command_state(claim).unwrap_or_default().into();
            }
            ClaimReport {
                node: claim.node.to_string(),
                claim: claim.meta.to_string(),
                requestor: claim.spec.requestor.clone(),
                reason: claim.spec.reason.clone(),
                created: claim.meta.created,
                row,
            }
        };
        let mut reports: Vec<_> = claims.iter().map(describe).collect();
        reports.sort_by_key(|claim| (claim.row.phase == "Queued", !claim.row.stalled, claim.node.clone()));
        let unexplained = |node: &&Node| {
            !node.in_service() && !claims.iter().any(|claim| claim.node == node.meta.name && claim.grant().is_some())
        };
        let why = |node: &Node| (node.meta.to_string(), if node.ready { "cordoned" } else { "not Ready" });
        let ignored = |claim: &Claim| claim.status.phase.is_none() && claim.meta.created + PATIENCE < now;
        // An operator need not hold a Lease, so only one that an operator has left speaks against it.
        let leaderless =
            !leaders.iter().all(standalone::is_own_lease) && !leaders.iter().any(|leader| leader.seems_held(now));
        let silent = claims.iter().any(ignored) || (leaderless && !claims.is_empty());
        let invalid = policies.iter().filter_map(|policy| condition::find(&policy.status.conditions, VALID));
        let warnings = invalid.filter(|valid| valid.status == "False").map(|valid| valid.message.clone());
        let silence = "No operator seems to be running, so this may be out of date.";
        Self {
            claims: reports,
            stuck_pods: None,
            otherwise_unavailable: nodes.iter().filter(unexplained).map(why).collect(),
            warnings: warnings.chain(silent.then(|| silence.into())).collect(),
            policies: policies
                .into_iter()
                .map(|it| PolicyReport { name: it.meta.to_string(), status: it.status })
                .collect(),
        }
    }

    fn sections(&self, node: Option<&str>, width: usize, room: usize) -> Vec<String> {
        let (queued, others): (Vec<_>, Vec<_>) = self.claims.iter().partition(|claim| claim.row.phase == "Queued");
        let listed: Vec<_> = others.iter().chain(queued.iter().take(QUEUED_ROWS)).collect();
        let mut claims = table(
            ["NODE", "PHASE", "PODS", "SKIPPED", "AGE", "REQUESTOR", "REASON"],
            listed.iter().map(|it| it.cells()),
        );
        claims.extend((queued.len() > QUEUED_ROWS).then(|| format!("and {} more queued", queued.len() - QUEUED_ROWS)));
        if self.claims.is_empty() {
            claims.push(
                node.map_or("No node is in maintenance.".into(), |node| format!("{node} is not in maintenance.")),
            );
        }
        let mut sections = vec![claims];
        for claim in others {
            let lines = details(&claim.row, width, room);
            let heading = format!("{} (NodeMaintenance {})", style(&claim.node).bold(), claim.claim);
            sections.extend((!lines.is_empty()).then(|| [vec![heading], lines].concat()));
        }
        // A long queue's messages are refreshed slowly, so they differ in which nodes they say use the slots.
        let mut queues = BTreeMap::<_, Vec<_>>::new();
        queued.into_iter().for_each(|claim| queues.entry(claim.row.gist()).or_default().push(claim));
        for queue in queues.values() {
            let heading = style(format!("{} queued:", count(queue.len(), "node"))).bold();
            let names = some_of(queue.iter().map(|claim| &claim.node));
            sections.push([vec![format!("{heading} {names}")], wrap(&queue[0].row.message, "  ", width)].concat());
        }
        if !self.otherwise_unavailable.is_empty() {
            let nodes = some_of(self.otherwise_unavailable.iter().map(|(node, why)| format!("{node} ({why})")));
            sections.push(wrap(&format!("Unavailable without a claim: {nodes}"), "", width));
        }
        sections.extend(self.stuck_pods.iter().map(|stuck| stuck.lines(width)));
        sections.push(table(
            ["POLICY", "NODES", "OUT", "MAX", "QUEUED", "STATE"],
            self.policies.iter().map(PolicyReport::cells),
        ));
        let warnings = self.warnings.iter().flat_map(|warning| wrap(warning, "", width));
        sections.push(warnings.map(|line| style(line).yellow().to_string()).collect());
        sections.into_iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect()
    }
}

impl ClaimReport {
    fn cells(&self) -> [String; 7] {
        let words = |text: &Option<String>| clip(printable(text.as_deref().unwrap_or("-")), 40);
        let phase = format!("{}{}", self.row.phase, if self.row.stalled { ", Stalled" } else { "" });
        [
            self.node.clone(),
            style(phase).fg(self.row.color()).to_string(),
            self.row.moved().map_or("-".into(), |(moved, all)| format!("{moved}/{all}")),
            self.row.pods.map_or("-".into(), |pods| pods.skipped.to_string()),
            age(Timestamp::now().duration_since(self.created).as_secs().max(0).unsigned_abs()),
            words(&self.requestor),
            words(&self.reason),
        ]
    }
}

impl PolicyReport {
    fn cells(&self) -> [String; 6] {
        let status = &self.status;
        let next = status.next_window.as_ref().map(|at| format!(", opens at {}", at.0)).unwrap_or_default();
        let [nodes, out, max, queued] =
            [status.nodes, status.unavailable, status.max_unavailable, status.queued].map(|count| count.to_string());
        [self.name.clone(), nodes, out, max, queued, format!("{}{next}", printable(&status.state))]
    }
}

/// Aligned columns under a heading; nothing if there are no rows.
pub fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = [head.map(|title| style(title).dim().to_string())].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or_default();
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    if rows.len() > 1 { rows.iter().map(line).collect() } else { Vec::new() }
}
