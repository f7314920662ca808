//! The command line. Exit codes: 0 done, or nothing blocks; 1 blocked, timed out or failed; 2 wrong usage.

mod claims;
mod confirm;
mod drain;
mod flags;
mod logs;
mod nodes;
mod operator;
mod outlook;
mod plan;
mod pod_selector;
mod port;
mod release;
mod retire;
mod roll;
mod run;
mod screen;
mod serve;
mod session;
mod snapshot;
mod standalone;
mod status;
mod stuck;
mod uninstall;

#[cfg(test)]
mod manual;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use crate::{api, cluster::connection::Target, text::printable};

/// Takes Kubernetes nodes out of service and brings them back, without taking workloads down.
#[derive(Debug, Parser)]
#[command(name = "drydock", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Cluster")]
    target: Target,
    /// kubectl's limit for one request. drydock's requests have deadlines of their own.
    #[arg(long, global = true, hide = true)]
    request_timeout: Option<String>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Show what a drain would move, leave, take down or be blocked by. Changes nothing and needs no operator
    Plan(plan::Args),
    /// Take nodes out of service, and return when they may be rebooted. Takes kubectl drain's flags
    Drain(drain::Args),
    /// Show what is out of service and what holds it up. Exits 1 if a claim is Stalled
    Status(status::Args),
    /// Give nodes back
    ///
    /// Deletes the claim that `drain` made. Where there is none, it deletes a node's only claim if that is a roll's or
    /// names no requestor.
    Release(release::Args),
    /// Drain each node, run a command for it and give it back, as many at once as the policy allows
    ///
    /// The first failure stops the roll and keeps that node out. Run again, it skips the nodes that are done.
    Roll(roll::Args),
    /// Show who holds a NodePort, or wait until it is free. Exits 1 if it is taken
    Port(port::Args),
    /// Drain a node, shut its instance down, and delete the Node once the instance is proven off
    Retire(retire::Args),
    /// Undo every cordon, taint, handover and finalizer of drydock's. Stop the operator first
    Uninstall(uninstall::Args),
    /// Run the operator
    Run(run::Args),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a shell's completion script, as in: source <(drydock completions bash)
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// A mistake in the arguments that only shows after they are parsed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// What the user typed to run this program.
pub fn program() -> &'static str {
    let path = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    if path.file_stem().is_some_and(|name| name == "kubectl-drydock") { "kubectl drydock" } else { "drydock" }
}

fn command(program: &'static str) -> clap::Command {
    Cli::command().bin_name(program).mut_subcommands(|command| match command.get_name() {
        "plan" | "drain" | "roll" | "retire" => flags::with_switches(command).args_override_self(true),
        _ => command,
    })
}

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(failure) = roll::tether::become_command() {
        return failure;
    }
    let cli = Cli::from_arg_matches(&command(program()).get_matches()).unwrap_or_else(|error| error.exit());
    // One thread: the work is waiting, and every further thread costs memory.
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let outcome = runtime.block_on(cli.execute());
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe) {
            format!("error: {error:#}").lines().for_each(|line| eprintln!("{}", printable(line)));
        }
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    })
}

impl Cli {
    async fn execute(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Plan(args) => plan::execute(args, &self.target).await,
            Command::Drain(args) => drain::execute(args, &self.target).await,
            Command::Status(args) => status::execute(args, &self.target).await,
            Command::Release(args) => release::execute(args, &self.target).await,
            Command::Roll(args) => roll::execute(args, &self.target).await,
            Command::Port(args) => port::execute(args, &self.target).await,
            Command::Completions { shell } => {
                // clap_complete panics if a write fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command("drydock"), "drydock", &mut script);
                std::io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
            Command::Retire(args) => retire::execute(args, &self.target).await,
            Command::Uninstall(args) => uninstall::execute(args, &self.target).await,
            Command::Run(args) => run::execute(args, &self.target).await,
            Command::Crds => {
                for crd in api::crds() {
                    std::io::stdout().write_all(api::crd_yaml(&crd)?.as_bytes())?;
                }
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}
