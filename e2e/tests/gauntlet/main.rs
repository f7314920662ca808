//! Random clusters are rolled under turmoil, and an oracle checks drydock's promises at every instant of each.
//!
//! ```text
//! seed -> generate -> scene -> build -> plan, roll (with owners, turmoil and a person) -> record -> oracle -> report
//! ```
//!
//! docs/testing.md lists the `GAUNTLET_` variables.

mod build;
mod fit;
mod folder;
mod generate;
mod oracle;
mod owners;
mod person;
mod plan;
mod record;
mod report;
mod roll;
mod scene;
mod seed;
mod turmoil;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use drydock_e2e::{prelude::*, programs};
use parking_lot::Mutex;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| value.parse().expect("a number"))
}

#[test]
fn every_promise_holds_on_random_clusters() {
    let seeds = match setting("GAUNTLET_SEED") {
        Some(seed) => seed..seed + 1,
        None => {
            let first = setting("GAUNTLET_FIRST").unwrap_or(1);
            first..first + setting("GAUNTLET_SEEDS").unwrap_or(8)
        }
    };
    let count = seeds.clone().count();
    let (queue, tally) = (Mutex::new(seeds), Mutex::new(Tally::default()));
    std::thread::scope(|scope| {
        for _ in 0..count.min(setting("GAUNTLET_JOBS").unwrap_or(3) as usize) {
            scope.spawn(|| work(&queue, &tally));
        }
    });
    let Tally { passed, mut failed, evictions, handovers, losses, remedies, races } = tally.into_inner();
    failed.sort_unstable();
    println!(
        "{evictions} evictions, {handovers} handovers, {losses} losses, {remedies} remedies, {races} races excused"
    );
    conclude(&format!("{passed} of {count} seeds passed; failing seeds: {failed:?}"), passed == count);
    assert!(evictions > 0, "the oracle saw no eviction, so it has judged nothing");
}

#[tokio::test]
async fn a_folder_of_manifests_is_rolled_with_no_outage_but_those_planned() {
    let own = || programs::repository().join("e2e/tests/gauntlet/manifests");
    let manifests = std::env::var_os("GAUNTLET_MANIFESTS").map_or_else(own, PathBuf::from);
    let (summary, faults) = folder::run(&manifests).await;
    faults.iter().for_each(|fault| println!("FAULT: {}", fault.text));
    conclude(&format!("{summary}; {} faults", faults.len()), faults.is_empty());
}

/// Also leaves the line where `make gauntlet` repeats it, after the test harness has had its say.
fn conclude(summary: &str, passed: bool) {
    println!("{summary}");
    if let Some(file) = std::env::var_os("GAUNTLET_SUMMARY") {
        std::fs::write(file, format!("{summary}\n")).expect("the summary is writable");
    }
    assert!(passed, "{summary}");
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: Vec<u64>,
    evictions: usize,
    handovers: usize,
    losses: usize,
    remedies: usize,
    races: usize,
}

/// Takes seeds until there are none, on one control plane and a thread of its own.
fn work(queue: &Mutex<Range<u64>>, tally: &Mutex<Tally>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let _inside = runtime.enter();
    let mut reusable = None;
    loop {
        let Some(seed) = queue.lock().next() else { return };
        let host = reusable.take().unwrap_or_else(|| runtime.block_on(Lab::dedicated(options())));
        let began = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| runtime.block_on(seed::run(&host, seed))));
        let mut tally = tally.lock();
        let Ok(seed::Outcome { findings, remedies, report }) = outcome else {
            // It could not clean up, so its control plane goes with it.
            println!("=== seed {seed}: {}seed {seed} FAILED with the panic above", generate::scene(seed));
            tally.failed.push(seed);
            continue;
        };
        reusable = Some(host);
        let verdict = if findings.faults.is_empty() { "passed" } else { "FAILED" };
        println!("{report}seed {seed} {verdict} in {} s", began.elapsed().as_secs());
        if findings.faults.is_empty() {
            tally.passed += 1;
        } else {
            tally.failed.push(seed);
        }
        tally.evictions += findings.evictions;
        tally.handovers += findings.handovers;
        tally.losses += findings.losses.len();
        tally.races += findings.races;
        tally.remedies += remedies;
    }
}

fn options() -> Options {
    // Reboots here take a second. At the usual 5 s, a node would be treated as unreachable long after it is back.
    let controller_manager_args = vec!["--node-monitor-period=250ms".into()];
    Options { operator: false, policy: false, controller_manager_args, ..Options::default() }
}
