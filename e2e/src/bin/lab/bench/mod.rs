//! The benchmarks. To add one, write a file with `pub async fn run(runs: usize)` and list it below.
//!
//! They compare within one run on one machine, and say whether each goal was met. None of them fails for being slow.

mod budget;
mod drainers;
mod event_storm;
mod full_node;
mod handovers;
mod mixed;
mod plan;
mod preserve_cost;
mod recovery;
mod report;
mod retire;
mod roll;
mod scale;
mod second_node;
mod stage;
mod surge;
mod waiting;
mod wide_budget;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

type Benchmark = fn(usize) -> LocalBoxFuture<'static, ()>;

const ALL: &[(&str, Benchmark)] = &[
    ("full-node", |runs| full_node::run(runs).boxed_local()),
    ("budget", |runs| budget::run(runs).boxed_local()),
    ("surge", |runs| surge::run(runs).boxed_local()),
    ("wide-budget", |runs| wide_budget::run(runs).boxed_local()),
    ("second-node", |runs| second_node::run(runs).boxed_local()),
    ("waiting", |runs| waiting::run(runs).boxed_local()),
    ("mixed", |runs| mixed::run(runs).boxed_local()),
    ("handovers", |runs| handovers::run(runs).boxed_local()),
    ("preserve-cost", |runs| preserve_cost::run(runs).boxed_local()),
    ("plan", |runs| plan::run(runs).boxed_local()),
    ("retire", |runs| retire::run(runs).boxed_local()),
    ("roll-8", |runs| roll::run(roll::SMALL, runs).boxed_local()),
    ("roll-100", |runs| roll::run(roll::LARGE, runs).boxed_local()),
    ("event-storm", |runs| event_storm::run(runs).boxed_local()),
    ("dead-connections", |runs| recovery::connections(runs).boxed_local()),
    ("failover", |runs| recovery::failover(runs).boxed_local()),
    ("many-claims", |runs| scale::claims::many(runs).boxed_local()),
    ("many-blockers", |runs| scale::claims::blocked(runs).boxed_local()),
    ("500-nodes", |runs| scale::cluster::run(runs).boxed_local()),
    (ON_REQUEST, |runs| scale::limit::run(runs).boxed_local()),
];

/// It needs about 16 GiB, so it runs only when named.
const ON_REQUEST: &str = "5000-nodes";

#[derive(clap::Args)]
pub struct Args {
    /// Run only these
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(ALL.iter().map(|(name, _)| *name)))]
    only: Vec<String>,
    /// How many times to repeat each measurement; the median is shown
    #[arg(long, default_value = "3")]
    runs: std::num::NonZeroUsize,
}

pub async fn run(args: Args) {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let build = if cfg!(debug_assertions) { "DEBUG build, so these times mean little" } else { "release build" };
    println!(
        "Kubernetes {}, {cores} cores, {build}, medians of {}",
        drydock_e2e::programs::kubernetes_version(),
        args.runs
    );
    for (name, benchmark) in ALL
        .iter()
        .filter(|(name, _)| (args.only.is_empty() && *name != ON_REQUEST) || args.only.iter().any(|only| only == name))
    {
        println!("\n## {name}\n");
        benchmark(args.runs.get()).await;
    }
}
