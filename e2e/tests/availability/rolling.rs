//! Whole pools, where a pod that was just moved may have to move again.

use drydock_e2e::{busy_pool::FLOORS, prelude::*};
use futures::future::join_all;

use crate::is_released;

#[tokio::test]
async fn every_workload_keeps_its_floor_while_a_whole_pool_is_rebooted() {
    let lab = Lab::shared().await;
    let nodes = lab.busy_pool().await;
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
async fn two_nodes_claimed_at_once_take_turns_rather_than_drop_a_lone_replica() {
    let lab = Lab::shared().await;
    let [empty, home] = lab.nodes().await;
    lab.deployment("web").on(&[&home]).starts_in(millis(300)).create().await;
    let web = lab.watch_ready("web").await;
    let first = lab.claim(&empty, json!({})).await;
    first.ready().await;

    let second = lab.claim(&home, json!({})).await;

    assert_contains!(second.queued_for("WorkloadConflict").await, format!("{}/web", lab.name), empty);
    first.release().await;
    second.ready().await;
    assert_eq!(web.fewest().await, 1);
}
