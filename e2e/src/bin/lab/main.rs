//! The lab for people: a cluster to play with, a demo, and the benchmarks.
//!
//! Ctrl-C needs no handling here, because the lab cleans up after any kind of exit.

mod bench;
mod demo;
mod playground;

use clap::Parser;

#[derive(Parser)]
#[command(about = "A real Kubernetes control plane with simulated kubelets, and drydock running on it")]
enum Command {
    /// Start a cluster to play with, and keep it until Ctrl-C
    Lab {
        #[arg(long, default_value_t = 3)]
        nodes: usize,
    },
    /// Drain a node, and show what happens as it happens
    Demo,
    /// Measure drydock beside kubectl drain and the floor
    Bench(bench::Args),
}

#[tokio::main]
async fn main() {
    match Command::parse() {
        Command::Lab { nodes } => playground::run(nodes).await,
        Command::Demo => demo::run().await,
        Command::Bench(args) => bench::run(args).await,
    }
}
