//! The command line. Exit codes: 0 done, or nothing blocks; 1 blocked, timed out or failed; 2 wrong usage.

mod confirm;
mod logs;
mod nodes;
mod plan;
mod retire;
mod run;
mod serve;
mod snapshot;
mod uninstall;

use std::{io::Write, process::ExitCode};

use clap::{Parser, Subcommand, ValueEnum};

use crate::{api, cluster::connection::Target, text::printable};

/// Takes Kubernetes nodes out of service and brings them back, without taking workloads down.
#[derive(Debug, Parser)]
#[command(name = "drydock", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Cluster")]
    target: Target,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Show what a drain would move, leave, take down or be blocked by. Changes nothing and needs no operator
    Plan(plan::Args),
    /// Drain a node, shut its instance down, and delete the Node once the instance is proven off
    Retire(retire::Args),
    /// Undo every cordon, taint, handover and finalizer of drydock's. Stop the operator first
    Uninstall(uninstall::Args),
    /// Run the operator
    Run(run::Args),
    /// Print the CustomResourceDefinitions
    Crds,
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

pub fn main() -> ExitCode {
    let cli = Cli::parse();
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
