//! A whole pool, by `drydock roll` and by a loop of `kubectl drain` and `kubectl uncordon`.

use drydock_e2e::audit::{Audit, Request};
use drydock_e2e::prelude::*;
use futures::{StreamExt, stream};

use super::drainers::Drainer::{self, BudgetsOnly, Kubectl, Preserve};
use super::report::{at_least, at_most, median, seconds, table};
use super::stage::{Stage, clear, settle};

const LIMIT: Duration = secs(1800);

#[derive(Clone, Copy)]
pub struct Pool {
    nodes: usize,
    at_once: usize,
    deployments: usize,
    replicas: usize,
}

pub const SMALL: Pool = Pool { nodes: 8, at_once: 1, deployments: 10, replicas: 8 };
pub const LARGE: Pool = Pool { nodes: 100, at_once: 10, deployments: 25, replicas: 20 };

struct Sample {
    time: Duration,
    evictions: usize,
    refills: Vec<Duration>,
}

pub async fn run(pool: Pool, runs: usize) {
    let Pool { nodes, at_once, deployments, replicas } = pool;
    println!(
        "{nodes} nodes, {at_once} at a time, with {deployments} Deployments of {replicas} spread evenly. A replacement \
        takes 1 s to become Ready, and the work on a node takes no time."
    );
    let stage = Stage::new().await;
    for budgets in [false, true] {
        println!("\n{}", if budgets { "Each behind `maxUnavailable: 10%`:" } else { "Without PDBs:" });
        let mut samples = [BudgetsOnly, Preserve, Kubectl].map(|drainer| (drainer, Vec::new()));
        for _ in 0..runs {
            for (drainer, samples) in &mut samples {
                samples.push(measure(&stage, pool, budgets, *drainer).await);
            }
        }
        let results = samples.map(|(drainer, samples)| {
            let moves = median(samples.iter().map(|sample| sample.evictions)) as f64 / (deployments * replicas) as f64;
            let refills: Vec<_> = samples.iter().flat_map(|sample| sample.refills.clone()).collect();
            let refill = refills.iter().max().map(|worst| [median(refills.clone()), *worst].map(|it| it.as_millis()));
            (drainer, median(samples.iter().map(|sample| sample.time)), moves, refill)
        });
        let rows = results.map(|(drainer, time, moves, refill)| {
            let refill = refill.map_or("".into(), |[usual, worst]| format!("{usual} ms, at worst {worst} ms"));
            [drainer.name().into(), seconds(time), format!("{moves:.2}"), refill]
        });
        table(["", "Time", "Moves per pod", "Slot refilled in"], rows);
        let [(_, time, moves, refill), _, (_, kubectl, ..)] = results;
        at_least("the loop's time over BudgetsOnly's", kubectl.div_duration_f64(time), 2.0);
        at_most("moves per pod", moves, 1.2);
        at_most("median milliseconds to refill a slot", refill.expect("drydock refills slots")[0] as f64, 200.0);
    }
}

async fn measure(stage: &Stage, pool: Pool, budgets: bool, drainer: Drainer) -> Sample {
    let lab = stage.0.neighbour().await;
    let mut nodes = lab.many_nodes(pool.nodes).await;
    nodes.sort();
    lab.policy(json!({"maxUnavailable": pool.at_once})).await;
    let mut places = nodes.iter().cycle();
    for app in (0..pool.deployments).map(|number| format!("app-{number}")) {
        let on: Vec<_> = places.by_ref().take(pool.replicas).collect();
        lab.deployment(&app).on(&on).starts_in(secs(1)).create().await;
        if budgets {
            lab.budget(&app, json!({"maxUnavailable": "10%"})).await;
        }
    }
    lab.stop_placing().await;
    settle().await;

    let (audit, start) = (lab.audit(), Instant::now());
    if drainer == Kubectl {
        let maintain = async |node: &String| {
            lab.spawn_kubectl(&["drain", node, "--ignore-daemonsets"]).wait_for(LIMIT).await.ok();
            lab.kubectl(&["uncordon", node]).await.ok();
        };
        stream::iter(&nodes).for_each_concurrent(pool.at_once, maintain).await;
    } else {
        let availability = format!("--budgets-only={}", drainer == BudgetsOnly);
        lab.spawn_drydock(&["roll", "-l", &lab.pool_selector(), &availability, "--", "true"])
            .wait_for(LIMIT)
            .await
            .ok();
    }
    let time = start.elapsed();

    settle().await;
    let accepted = audit.all().into_iter().filter(|request| request.is_eviction() && request.succeeded());
    let evictions = accepted.map(|request| request.name).collect::<std::collections::BTreeSet<_>>().len();
    let refills = refills(&audit, pool.at_once);
    clear(lab).await;
    Sample { time, evictions, refills }
}

/// From each request to delete a claim until the node that gets its slot is cordoned.
fn refills(audit: &Audit, slots: usize) -> Vec<Duration> {
    let is_cordon =
        |it: &Request| it.is("patch", "nodes") && it.succeeded() && it.body["spec"]["unschedulable"] == true;
    let freed = audit.by(user::CLI).into_iter().filter(|request| request.is("delete", "nodemaintenances"));
    let taken = audit.by(user::OPERATOR).into_iter().filter(is_cordon).skip(slots);
    freed.zip(taken).map(|(freed, taken)| taken.answered.duration_since(freed.received).unsigned_abs()).collect()
}
