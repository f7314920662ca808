//! `kubectl drain`'s flags, and what they become on a claim.

use anyhow::bail;
use clap::{ArgAction, ValueEnum};
use jiff::Timestamp;
use kube::Client;

use super::{
    Format, Usage, outlook::missing_flags, plan, pod_selector::PodSelector, program, screen::Screen, snapshot,
};
use crate::{
    api::{Availability, Consent, DrainRule, DrainSpec, GoDuration, NodeMaintenanceSpec, OnTimeout, RuleAction},
    cluster::{
        error,
        model::{Node, Pod},
    },
    drain::{Drain, Ledger, Options},
    forecast::Request,
    text::{clip, some_of},
};

/// As in kubectl, `--flag` and `--flag=false` both work, and the next word is never taken for a value.
fn switch(arg: clap::Arg) -> clap::Arg {
    let boolean = arg.value_parser(clap::builder::BoolishValueParser::new()).value_name("BOOL");
    boolean
        .action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .hide_possible_values(true)
}

const SWITCHES: [&str; 5] = ["force", "delete_emptydir_data", "ignore_daemonsets", "disable_eviction", "budgets_only"];

pub fn with_switches(command: clap::Command) -> clap::Command {
    command.mut_args(|arg| if SWITCHES.contains(&arg.get_id().as_str()) { switch(arg) } else { arg })
}

/// What every command that plans or starts a drain takes.
#[derive(Debug, clap::Args)]
pub struct Consents {
    /// Let pods go that no controller would re-create
    #[arg(long)]
    force: Option<bool>,
    /// Let pods go whose emptyDir data is lost
    #[arg(long, alias = "delete-local-data")]
    delete_emptydir_data: Option<bool>,
    /// Obey PodDisruptionBudgets alone, as kubectl drain does, and do not keep other workloads up
    #[arg(long)]
    budgets_only: Option<bool>,
    /// How long to wait for something whose end cannot be seen, such as a task [default: the policy's, or 2m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    patience: Option<GoDuration>,
}

impl Consents {
    /// `base`, with the flags that were given in place of its own fields.
    pub fn over(&self, base: DrainSpec) -> DrainSpec {
        let consent = |given| if given { Consent::Evict } else { Consent::Block };
        let availability = |given| if given { Availability::BudgetsOnly } else { Availability::Preserve };
        DrainSpec {
            availability: self.budgets_only.map(availability).or(base.availability),
            unmanaged_pods: self.force.map(consent).or(base.unmanaged_pods),
            empty_dir: self.delete_emptydir_data.map(consent).or(base.empty_dir),
            patience: self.patience.or(base.patience),
            ..base
        }
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "How pods leave")]
pub struct DrainFlags {
    #[command(flatten)]
    consents: Consents,
    /// DaemonSet pods always stay. With =false, refuse a node that has any
    #[arg(long)]
    ignore_daemonsets: Option<bool>,
    /// Delete pods past their PodDisruptionBudgets
    #[arg(long)]
    disable_eviction: Option<bool>,
    /// The time that each pod gets to stop. Negative: the pod's own
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true,
        value_parser = clap::value_parser!(i64).range(..=31_536_000))]
    grace_period: Option<i64>,
    /// Move only the pods that match this label selector. The others stay on the node
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<PodSelector>,
    /// Take the node out of external load balancers, and wait this long before moving pods
    #[arg(long, value_name = "DURATION")]
    load_balancer_delay: Option<GoDuration>,
    /// Give up after this long, such as 10m; 0 is no limit. For roll it applies to each node's drain
    /// [default: no limit for drain; for roll, the policy's or 30m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    pub timeout: Option<GoDuration>,
    /// What happens at the timeout [default: hold with --timeout, else the policy's]
    #[arg(long, value_enum, value_name = "ACTION")]
    on_timeout: Option<TimeoutAction>,
    /// Why, for whoever finds the node out of service
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Print the plan and claim nothing. client and server do the same
    #[arg(long, value_enum, value_name = "MODE", num_args = 0..=1, require_equals = true,
        default_missing_value = "client")]
    dry_run: Option<DryRun>,
    /// kubectl's page size, which changes no outcome.
    #[arg(long, hide = true)]
    chunk_size: Option<u64>,
    /// Known only so that it can be refused with the reason.
    #[arg(long, hide = true, value_name = "SECONDS", value_parser = never_skip)]
    skip_wait_for_delete_timeout: Option<u8>,
}

/// For kubectl, 0 turns the flag off.
fn never_skip(seconds: &str) -> Result<u8, &'static str> {
    let reason = "a node with a pod that may still be running is not Ready, so drydock always waits. Leave the flag \
        out, and bound the wait with --timeout";
    if seconds == "0" { Ok(0) } else { Err(reason) }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum TimeoutAction {
    /// Fail, while the node stays cordoned and the drain goes on
    Hold,
    /// Fail, and give the node back
    Release,
    /// Delete the remaining pods past their budgets
    Force,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum DryRun {
    None,
    Client,
    Server,
}

impl DrainFlags {
    pub fn drain_spec(&self) -> DrainSpec {
        let delete = (self.disable_eviction == Some(true))
            .then(|| DrainRule { action: Some(RuleAction::Delete), ..Default::default() });
        let on_timeout = self.on_timeout.map(|action| match action {
            TimeoutAction::Hold => OnTimeout::Hold,
            TimeoutAction::Release => OnTimeout::Release,
            TimeoutAction::Force => OnTimeout::Force,
        });
        self.consents.over(DrainSpec {
            grace_period_seconds: self.grace_period.filter(|seconds| *seconds >= 0),
            load_balancer_delay: self.load_balancer_delay,
            timeout: self.timeout.filter(|timeout| timeout.0.is_positive()),
            // A script's short --timeout means "give up", and must not bring a policy's Force forward.
            on_timeout: on_timeout.or(self.timeout.map(|_| OnTimeout::Hold)),
            rules: self.pod_selector.iter().flat_map(PodSelector::skip_the_rest).chain(delete).collect(),
            ..Default::default()
        })
    }

    pub fn claim_spec(&self, requestor: String) -> NodeMaintenanceSpec {
        NodeMaintenanceSpec {
            reason: self.reason.clone().map(|reason| clip(reason, 4096)),
            requestor: Some(clip(requestor, 256)),
            drain: Some(self.drain_spec()),
            ..Default::default()
        }
    }

    pub fn has_no_limit(&self) -> bool {
        self.timeout.is_some_and(|timeout| timeout.0.is_zero())
    }

    pub fn timeout_action(&self) -> Option<OnTimeout> {
        self.drain_spec().on_timeout
    }

    /// What comes before any claim. Returns the exit code if that is all there is to do.
    pub async fn preflight(
        &self,
        client: &Client,
        nodes: &[Node],
        format: Format,
    ) -> anyhow::Result<Option<std::process::ExitCode>> {
        if self.has_no_limit() && self.timeout_action() != Some(OnTimeout::Hold) {
            bail!(Usage("--on-timeout needs a timeout, and --timeout 0 means none".into()));
        }
        if self.ignore_daemonsets == Some(false) {
            self.refuse_daemon_sets(client, nodes).await?;
        }
        if let Some(selector) = &self.pod_selector {
            let listed = pods_on(client, nodes).await;
            // It is only a warning, so a user need not be allowed to list pods.
            let unknown = |cause| Some(format!("Cannot tell what --pod-selector matches: {}", error::explain(&cause)));
            if let Some(warning) = listed.map_or_else(unknown, |pods| selector.warning(&pods)) {
                Screen::plain(format).warn(&warning);
            }
        }
        match self.dry_run {
            None | Some(DryRun::None) => Ok(None),
            Some(_) => plan::print(
                &plan::make(client, nodes, &Request { drain: self.drain_spec(), retires: false }).await?,
                format,
                false,
            )
            .map(Some),
        }
    }

    /// Fails if a pod on one of the nodes may not leave without a flag that was not given.
    pub async fn check_consent(&self, client: &Client, nodes: &[Node]) -> anyhow::Result<()> {
        let world = &match snapshot::for_consent(client, nodes).await {
            // The right to make claims is enough for a drain. Its claim will then say the same.
            Err(cause) if error::status(&cause).is_some_and(|status| status.code == 403) => return Ok(()),
            read => read.map_err(error::explained)?,
        };
        let (spec, ledger, now) = (self.drain_spec(), &Ledger::default(), Timestamp::now());
        let mut blockers = Vec::new();
        for node in nodes {
            let options = &Options::resolve(Some(&spec), node, world);
            let plan = Drain { world, node, options, ledger, started: now, forced: false, now }.plan();
            blockers.extend(plan.blockers().cloned());
        }
        match missing_flags(&blockers) {
            Some(missing) => bail!(
                "{missing}\nNo node was touched. `{} plan` shows the details, and a policy that allows no more than these.",
                program()
            ),
            None => Ok(()),
        }
    }

    async fn refuse_daemon_sets(&self, client: &Client, nodes: &[Node]) -> anyhow::Result<()> {
        let pods = pods_on(client, nodes).await.map_err(error::explained)?;
        let selected = |pod: &Pod| self.pod_selector.as_ref().is_none_or(|selector| pod.labels.satisfy(&selector.0));
        let daemons = pods.iter().filter(|pod| pod.is_made_by("DaemonSet") && !pod.is_finished() && selected(pod));
        match some_of(daemons.map(|pod| &pod.meta)).as_str() {
            "" => Ok(()),
            pods => bail!("cannot move DaemonSet pods (use --ignore-daemonsets to leave them): {pods}"),
        }
    }
}

async fn pods_on(client: &Client, nodes: &[Node]) -> kube::Result<Vec<Pod>> {
    let pods = snapshot::pods_on(client, nodes).await?;
    Ok(nodes.iter().flat_map(|node| pods.by(&node.meta.name)).map(|pod| Pod::clone(pod)).collect())
}

/// Who is running this command, for people who find its claim.
pub fn requestor(command: &str) -> String {
    let user = std::env::var("USER").ok().filter(|user| !user.is_empty());
    format!("drydock {command}{}", user.map(|user| format!(" ({user})")).unwrap_or_default())
}

/// A name that is safe in a URL and as part of an object's name.
pub fn short_name(text: &str) -> Result<String, String> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    let valid = text.len() <= 63 && text.split('-').all(is_word);
    valid.then(|| text.into()).ok_or_else(|| "expected up to 63 lower-case letters, digits and hyphens".into())
}
