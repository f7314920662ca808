use drydock_e2e::prelude::*;

use super::drainers::Drainer::{BudgetsOnly, Preserve};
use super::report::at_most;
use super::stage::Stage;

async fn singles<const COUNT: usize>(lab: &Lab, node: &String) {
    for number in 0..COUNT {
        lab.deployment(&format!("single{number}")).on(&[node]).starts_in(secs(1)).create().await;
    }
}

pub async fn run(runs: usize) {
    println!("One-replica Deployments whose replacements take 1 s to become Ready.");
    let contenders = [
        Preserve.on(singles::<1>).called("1 handover"),
        Preserve.on(singles::<30>).called("30 handovers"),
        BudgetsOnly.on(singles::<30>).called("30 plain evictions"),
    ];
    let [one, thirty, plain] = Stage::new().await.compare(runs, contenders).await;
    at_most("30 handovers over one plus the plain drain", thirty.time.div_duration_f64(one.time + plain.time), 1.5);
}
