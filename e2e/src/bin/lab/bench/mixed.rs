use drydock_e2e::prelude::*;

use super::drainers::Drainer::{Kubectl, Preserve};
use super::report::{at_most, seconds, table};
use super::stage::Stage;

const START: Duration = secs(3);

async fn without_budgets(lab: &Lab, node: &String) {
    for number in 0..3 {
        lab.deployment(&format!("single{number}")).on(&[node]).starts_in(START).create().await;
    }
    for number in 0..2 {
        lab.deployment(&format!("whole{number}")).on(&[node; 4]).starts_in(START).create().await;
    }
    lab.stateful_set("db").on(&[node; 3]).starts_in(START).create().await;
}

async fn with_budgets(lab: &Lab, node: &String) {
    without_budgets(lab, node).await;
    for (app, budget) in [("min", json!({"minAvailable": 1})), ("max", json!({"maxUnavailable": 1}))] {
        lab.deployment(app).on(&[node]).starts_in(START).create().await;
        lab.budget(app, budget).await;
    }
}

pub async fn run(runs: usize) {
    println!(
        "Three single replicas, two Deployments of 4 and a StatefulSet of 3, all on the node; pods take {START:?} to \
         start.\nWith PDBs: two more single replicas, under `minAvailable: 1` and `maxUnavailable: 1`."
    );
    let names = ["drydock, no PDBs", "kubectl drain, no PDBs", "drydock, with PDBs", "kubectl drain, with PDBs"];
    let mut name = names.iter();
    let contenders = [
        Preserve.on(without_budgets),
        Kubectl.on(without_budgets),
        Preserve.on(with_budgets),
        Kubectl.on(with_budgets),
    ]
    .map(|contender| contender.called(name.next().expect("a name each")).with_downtime());
    let samples = Stage::new().await.compare(runs, contenders).await;
    let rows = names.iter().zip(samples).map(|(name, sample)| [name.to_string(), seconds(sample.downtime)]);
    table(["", "Time with no Ready pod, summed over workloads"], rows);
    at_most("seconds of downtime under drydock", (samples[0].downtime + samples[2].downtime).as_secs_f64(), 0.0);
}
