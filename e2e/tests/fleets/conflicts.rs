//! Drains that a policy would let out together, and that a workload would not survive or that would block each other.

use drydock_e2e::prelude::*;
use futures::future::join_all;

use crate::work_through;

#[tokio::test]
async fn a_pool_of_two_that_holds_the_ingress_of_a_cluster_of_eight_is_rolled_one_at_a_time() {
    let lab = Lab::shared().await;
    let (first, second) = (lab.node_labelled("role", "edge").await, lab.node_labelled("role", "edge").await);
    lab.many_nodes(6).await;
    lab.policy(json!({"maxUnavailable": "25%"})).await;
    lab.deployment("ingress").on(&[&first, &second]).needs_nodes("role", "edge").starts_in(secs(1)).create().await;
    let (ingress, nodes) = (lab.watch_ready("ingress").await, lab.record(NODE, lab.pool()).await);

    work_through(&lab.claim_together(&[&first, &second]).await).await;

    assert_eq!((nodes.most(Object::is_cordoned).await, ingress.fewest().await), (1, 1));
}

#[tokio::test]
async fn the_second_node_of_a_zone_waits_so_that_a_database_with_a_zonal_volume_can_restart() {
    let lab = Lab::shared().await;
    let (first, second) = (lab.node_labelled(ZONE, "a").await, lab.node_labelled(ZONE, "a").await);
    lab.node_labelled(ZONE, "b").await;
    lab.zonal_volume("data", "a").await;
    lab.stateful_set("db").on(&[&first]).mounts("data").starts_in(millis(500)).create().await;
    let history = lab.record(CLAIM, Select::All).await;

    let claims = lab.claim_together(&[&first, &second]).await;

    join_all(claims.iter().map(async |claim| {
        let node = claim.ready().await.node().to_owned();
        // The database is up while the node is out, however long that is.
        assert_ne!(lab.until_serving("db", 1).await[0].node(), node);
        lab.reboot(&node).await;
        claim.release().await;
    }))
    .await;
    assert_eq!(history.most(|claim| claim.name().starts_with(&lab.name) && claim.is("Ready")).await, 1);
}

const SETS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

async fn roll_two_at_a_time_and_keep_two_of_each(lab: &Lab, nodes: &[&String]) {
    lab.policy(json!({"maxUnavailable": 2})).await;
    let witnesses = join_all(SETS.map(|set| lab.watch_ready(set))).await;

    work_through(&lab.claim_together(nodes).await).await;

    for (set, witness) in SETS.iter().zip(witnesses) {
        lab.until_serving(set, 3).await;
        assert_eq!(witness.fewest().await, 2, "of {set}");
    }
}

#[tokio::test]
async fn three_nodes_with_six_stateful_sets_under_anti_affinity_are_rolled_to_the_end() {
    let lab = Lab::shared().await;
    let nodes = lab.nodes::<3>().await;
    let nodes = nodes.each_ref();
    join_all(SETS.map(|set| lab.stateful_set(set).on(&nodes).one_per(HOST).starts_in(millis(300)).create())).await;
    roll_two_at_a_time_and_keep_two_of_each(&lab, &nodes).await;
}

#[tokio::test]
async fn three_nodes_with_six_stateful_sets_on_local_volumes_are_rolled_to_the_end() {
    let lab = Lab::shared().await;
    let nodes = lab.nodes::<3>().await;
    let nodes = nodes.each_ref();
    join_all(SETS.map(|set| lab.local_volumes(set, &nodes))).await;
    join_all(SETS.map(|set| lab.stateful_set(set).on(&nodes).with_own_volumes().starts_in(millis(300)).create())).await;
    roll_two_at_a_time_and_keep_two_of_each(&lab, &nodes).await;
}

#[tokio::test]
async fn the_last_node_of_a_pool_that_is_claimed_whole_is_queued_naming_the_workload_and_budgets_only() {
    let lab = Lab::shared().await;
    let [first, second, last] = lab.nodes().await;
    lab.deployment("web").on(&[&first, &second, &last]).create().await;
    let web = lab.watch_ready("web").await;

    let claims = lab.claim_together(&[&first, &second, &last]).await;

    claims[0].ready().await;
    claims[1].ready().await;
    assert_contains!(claims[2].queued_for("WorkloadConflict").await, format!("{}/web", lab.name), "BudgetsOnly");
    assert!(!lab.node(&last).await.is_cordoned());
    assert!(web.fewest().await >= 2);
    claims[2].edit(json!({"drain": {"availability": "BudgetsOnly"}})).await;
    claims[2].ready().await;
}

#[tokio::test]
async fn nodes_that_can_finish_go_before_older_ones_that_a_crash_looping_pod_would_hold() {
    let lab = Lab::shared().await;
    let [first, second, broken, free, also_free] = lab.nodes().await;
    let sick = lab.stateful_set("db").on(&[&first, &second, &broken]).create().await.remove(2);
    lab.script(&sick, State::CrashLoop).await;
    lab.until(STATEFUL_SET, "db", "one pod is down", |db| db["status"]["readyReplicas"] == 2).await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let db = lab.watch_ready("db").await;

    let claims = lab.claim_together(&[&first, &second, &free, &also_free]).await;

    work_through(&claims[2..]).await;
    assert!(claims[0].get().await.is_not("Ready"));
    lab.script(&sick, State::Ready).await;
    work_through(&claims[..2]).await;
    assert_eq!(db.fewest().await, 2);
}

#[tokio::test]
async fn of_two_drains_that_end_up_waiting_for_each_other_the_younger_gives_its_node_back() {
    let lab = Lab::shared().await;
    let [first, second, spare] = lab.nodes().await;
    let start = async |app, node| {
        lab.deployment(app).on(&[node]).prefers(&spare).starts_in(FOREVER).create().await;
        let witness = lab.watch_ready(app).await;
        let claim = lab.claim(node, json!({})).await;
        let replacement = lab.until_any(POD, Select::app(app), "it is replaced", |pod| pod.node() == spare).await;
        // The API keeps times in whole seconds, and one of the two has to be the older.
        claim.keeps_waiting(secs(1)).await;
        lab.script_later_pods(app, State::Ready);
        (claim, replacement, witness)
    };
    let (older, a_replacement, a) = start("a", &first).await;
    let (younger, b_replacement, b) = start("b", &second).await;

    lab.taint(&spare, "example.com/reserved").await;
    lab.delete(POD, a_replacement.name()).await;
    lab.delete(POD, b_replacement.name()).await;

    older.ready().await;
    assert_contains!(younger.queued_for("WorkloadConflict").await, first);
    let status = younger.get().await;
    assert!(status["status"]["admission"].is_null() && !status["status"]["yieldedTo"].is_null(), "{status:?}");
    assert!(!lab.node(&second).await.is_cordoned());
    older.release().await;
    younger.ready().await;
    assert_eq!((a.fewest().await, b.fewest().await), (1, 1));
}
