//! Whole pools, where a pod that was just moved may have to move again.

use drydock_e2e::prelude::*;
use futures::future::join_all;

use crate::{is_released, one_per};

/// Each workload, its replicas, and the fewest of them that may be Ready.
const FLOORS: [(&str, usize, usize); 7] = [
    ("single", 1, 1),
    ("guarded", 1, 1),
    ("strict", 2, 2),
    ("web", 6, 3),
    ("budgeted", 4, 3),
    ("db", 3, 2),
    ("apart", 3, 2),
];

async fn busy_pool(lab: &Lab) -> [String; 6] {
    let nodes = lab.nodes::<6>().await;
    let [a, b, c, ..] = &nodes;
    let (start, stop) = (millis(600), millis(200));
    let deployment = |app| lab.deployment(app).starts_in(start).stops_in(stop);
    deployment("single").on(&[a]).create().await;
    deployment("guarded").on(&[b]).create().await;
    deployment("strict").on(&[a, b]).create().await;
    deployment("web").on(&[a, a, a, b, b, b]).create().await;
    deployment("budgeted").on(&[a, a, b, c]).create().await;
    deployment("apart").on(&[a, b, c]).pod_spec(one_per("kubernetes.io/hostname", "apart")).create().await;
    lab.stateful_set("db").on(&[a, b, c]).starts_in(start).stops_in(stop).create().await;
    lab.budget("guarded", json!({"minAvailable": 1})).await;
    lab.budget("strict", json!({"maxUnavailable": 0})).await;
    lab.budget("budgeted", json!({"maxUnavailable": 1})).await;
    lab.policy(json!({"maxUnavailable": 2})).await;
    nodes
}

/// Claims every node at once, reboots each when it is Ready, and checks every floor.
async fn roll(lab: &Lab, nodes: &[String]) {
    let witnesses = join_all(FLOORS.map(|(app, ..)| lab.watch_ready(app))).await;

    join_all(nodes.iter().map(async |node| {
        let claim = lab.claim(node, json!({"returnWhen": {"rebooted": true}})).await;
        claim.ready().await;
        assert_eq!(lab.pods_on(node).await, []);
        lab.reboot(node).await;
        claim.release().await;
    }))
    .await;

    for ((app, replicas, floor), witness) in FLOORS.into_iter().zip(witnesses) {
        assert!(!lab.until_serving(app, replicas).await.iter().any(is_released));
        let fewest = witness.fewest().await;
        assert!(fewest >= floor, "{app} was down to {fewest}");
    }
}

#[tokio::test]
async fn every_workload_keeps_its_floor_while_a_whole_pool_is_rebooted() {
    let lab = Lab::shared().await;
    let nodes = busy_pool(&lab).await;
    roll(&lab, &nodes).await;
}

/// A kill can cut an eviction off after it has spent from the budget and before it deletes the pod. Kubernetes gives
/// that back after two minutes; this does so after five seconds.
async fn expire_abandoned_evictions(lab: &Lab) {
    for budget in lab.list(BUDGET, Select::All).await {
        for (pod, since) in budget["status"]["disruptedPods"].as_object().into_iter().flatten() {
            let since: jiff::Timestamp = since.as_str().unwrap().parse().unwrap();
            if jiff::Timestamp::now().duration_since(since).as_secs() >= 5 {
                eprintln!("expiring the abandoned eviction of {pod}");
                lab.patch_status(BUDGET, budget.name(), json!({"disruptedPods": {pod: null}})).await;
            }
        }
    }
}

#[tokio::test]
async fn every_workload_keeps_its_floor_while_the_operator_is_killed_again_and_again() {
    let lab = Lab::with_own_operator().await;
    let nodes = busy_pool(&lab).await;
    let mut random = fastrand::Rng::with_seed(7);
    let kills = async {
        loop {
            tokio::time::sleep(millis(random.u64(20..900))).await;
            lab.operator().restart().await;
            expire_abandoned_evictions(&lab).await;
        }
    };

    tokio::select! {
        () = kills => {}
        () = roll(&lab, &nodes) => {}
    }
}

#[tokio::test]
async fn two_nodes_claimed_at_once_take_turns_rather_than_drop_a_lone_replica() {
    let lab = Lab::shared().await;
    let [empty, home] = lab.nodes().await;
    lab.deployment("web").on(&[&home]).starts_in(millis(300)).create().await;
    let web = lab.watch_ready("web").await;
    let first = lab.claim(&empty, json!({})).await;
    first.ready().await;

    let second = lab.claim(&home, json!({})).await;

    second.blocked_by("ReplacementUnschedulable").await;
    first.release().await;
    second.ready().await;
    assert_eq!(web.fewest().await, 1);
}
