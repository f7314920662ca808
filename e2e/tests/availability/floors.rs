//! The budgets that workloads get when they have none.

use drydock_e2e::prelude::*;

use crate::one_per;

/// Drains the nodes at once, and returns the fewest pods of `app` that were Ready meanwhile.
async fn fewest_while_draining(lab: &Lab, app: &str, nodes: &[&String]) -> usize {
    let ready = lab.watch_ready(app).await;
    for claim in futures::future::join_all(nodes.iter().map(|node| lab.claim(node, json!({})))).await {
        claim.ready().await;
    }
    ready.fewest().await
}

#[tokio::test]
async fn half_of_a_workload_that_is_all_on_the_node_stays_ready() {
    for (replicas, floor) in [(2, 1), (5, 3), (8, 4)] {
        let lab = Lab::shared().await;
        let [node, _spare] = lab.nodes().await;
        lab.deployment("web").on(&vec![&node; replicas]).starts_in(secs(1)).create().await;

        assert_eq!(fewest_while_draining(&lab, "web", &[&node]).await, floor, "of {replicas}");
    }
}

#[tokio::test]
async fn the_floor_is_counted_across_two_drains() {
    let lab = Lab::shared().await;
    let [first, second, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&first, &first, &second, &second]).starts_in(secs(1)).create().await;

    assert_eq!(fewest_while_draining(&lab, "web", &[&first, &second]).await, 2);
}

#[tokio::test]
async fn replicas_that_are_already_down_count_against_the_floor() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let pods = lab.deployment("web").on(&[&node, &spare]).create().await;
    lab.script(&pods[1], State::NotReady).await;
    lab.until(POD, pods[1].name(), "the sibling is down", |pod| pod.is_not("Ready")).await;
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    claim.until("it waits or is done", |claim| !claim.blockers().is_empty() || claim.is("Ready")).await;
    lab.script(&pods[1], State::Ready).await;
    claim.ready().await;
    assert_eq!(web.fewest().await, 1);
}

#[tokio::test]
async fn a_budget_replaces_the_floor() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 4]).starts_in(secs(3)).create().await;
    lab.budget("web", json!({"minAvailable": 1})).await;

    assert_eq!(fewest_while_draining(&lab, "web", &[&node]).await, 1);
}

#[tokio::test]
async fn a_stateful_set_loses_one_pod_at_a_time_across_two_drains() {
    let lab = Lab::shared().await;
    let [first, second, _spare] = lab.nodes().await;
    let set = lab.stateful_set("db").on(&[&first, &first, &second, &second]);
    set.starts_in(millis(500)).stops_in(millis(200)).create().await;

    assert_eq!(fewest_while_draining(&lab, "db", &[&first, &second]).await, 3);
}

#[tokio::test]
async fn the_lone_pod_of_a_stateful_set_or_a_replica_set_and_a_jobs_pods_are_evicted() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.stateful_set("db").on(&[&node]).starts_in(FOREVER).create().await;
    lab.replica_set("plain").on(&[&node]).starts_in(FOREVER).create().await;
    lab.job("batch").on(&[&node; 3]).starts_in(FOREVER).create().await;

    lab.claim(&node, json!({})).await.ready().await;

    // A Job's pod that has ended can outlast Ready by a moment, held by the Job controller's finalizer.
    let has_ended = |pod: &Object| pod.is_terminating() && ["Succeeded", "Failed"].contains(&pod.phase());
    assert!(lab.pods_on(&node).await.iter().all(|pod| pod.label("app") == Some("batch") && has_ended(pod)));
    lab.until_all(POD, Select::on_node(&node), "the node is empty", <[_]>::is_empty).await;
}

#[tokio::test]
async fn three_replicas_with_anti_affinity_on_three_nodes_let_one_go() {
    let lab = Lab::shared().await;
    let [first, second, third] = lab.nodes().await;
    let spread = one_per("kubernetes.io/hostname", "web");
    lab.deployment("web").on(&[&first, &second, &third]).pod_spec(spread).create().await;

    assert_eq!(fewest_while_draining(&lab, "web", &[&third]).await, 2);
}

#[tokio::test]
async fn the_floor_holds_across_restarts() {
    let lab = Lab::with_own_operator().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 6]).starts_in(secs(2)).stops_in(secs(1)).create().await;
    let restart = async {
        lab.until_any(POD, Select::on_node(&node), "the first pod is evicted", Object::is_terminating).await;
        lab.operator().restart().await;
    };

    let nodes = [&node];
    assert_eq!(tokio::join!(fewest_while_draining(&lab, "web", &nodes), restart).0, 3);
}

#[tokio::test]
async fn the_pods_of_an_unknown_controller_get_the_floor_too() {
    let lab = Lab::shared().await;
    let [first, second, _spare] = lab.nodes().await;
    let homes = [&first, &second].repeat(3);
    lab.replication_controller("custom").on(&homes).starts_in(secs(1)).stops_in(millis(300)).create().await;

    assert_eq!(fewest_while_draining(&lab, "custom", &[&first, &second]).await, 3);
}

#[tokio::test]
async fn replacements_that_never_become_ready_stop_the_drain_at_the_floor() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 4]).create().await;
    lab.script_later_pods("web", State::CrashLoop);
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    assert!(claim.blocked_by("ReplacementFailing").await.needs_action);
    claim.stays(secs(2), "it is not Ready", |claim| claim.is_not("Ready")).await;
    assert_eq!(web.fewest().await, 2);
}
