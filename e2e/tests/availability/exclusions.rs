//! Handover applies only where a rollout would also run both pods at once.

use drydock_e2e::prelude::*;

use crate::{HASH, is_released, one_per, planned};

async fn two_nodes() -> (Lab, String) {
    let lab = Lab::shared().await;
    let in_one_zone = json!({"metadata": {"labels": {"zone": "a"}}});
    let node = lab.node_with(in_one_zone.clone()).await;
    lab.node_with(in_one_zone).await;
    (lab, node)
}

async fn is_evicted_without_handover(lab: &Lab, pod: &Object) {
    let plan = planned(lab, pod).await;
    assert_eq!((&plan["outcome"], &plan["goesDown"]), (&json!("Evict"), &json!(true)), "{plan}");
    let history = lab.record(POD, Select::app("web")).await;

    lab.claim(pod.node(), json!({})).await.ready().await;

    assert!(!history.ever(is_released).await);
}

async fn is_handed_over(lab: &Lab, pod: &Object) {
    assert_eq!(planned(lab, pod).await["outcome"], "Handover");
    let web = lab.watch_ready("web").await;

    lab.claim(pod.node(), json!({})).await.ready().await;

    assert_eq!(web.fewest().await, 1);
}

fn by_hash(pod: &Object) -> Value {
    json!({"app": "web", HASH: pod.label(HASH)})
}

#[tokio::test]
async fn a_deployment_that_is_recreated_or_may_not_surge_is_evicted() {
    for strategy in [json!({"type": "Recreate"}), json!({"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 1}})] {
        let (lab, node) = two_nodes().await;
        let pod = lab.deployment("web").on(&[&node]).spec(json!({"strategy": strategy})).create_one().await;
        is_evicted_without_handover(&lab, &pod).await;
    }
}

#[tokio::test]
async fn a_pod_with_a_volume_that_one_node_must_hold_alone_is_evicted() {
    for mode in ["ReadWriteOnce", "ReadWriteOncePod"] {
        let (lab, node) = two_nodes().await;
        lab.volume("data", json!({"accessModes": [mode]})).await;
        let pod = lab.deployment("web").on(&[&node]).mounts("data").create_one().await;
        is_evicted_without_handover(&lab, &pod).await;
    }
}

#[tokio::test]
async fn a_volume_that_many_nodes_can_hold_does_not_prevent_handover() {
    let (lab, node) = two_nodes().await;
    lab.volume("data", json!({"accessModes": ["ReadWriteMany"]})).await;
    let pod = lab.deployment("web").on(&[&node]).mounts("data").create_one().await;
    is_handed_over(&lab, &pod).await;
}

#[tokio::test]
async fn a_pod_that_a_service_selects_by_its_hash_is_evicted() {
    let (lab, node) = two_nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    lab.kubectl(&["expose", "pod", pod.name(), "--port=80", "--namespace", &lab.name]).await.ok();
    is_evicted_without_handover(&lab, &pod).await;
}

#[tokio::test]
async fn a_pod_that_a_network_policy_selects_by_its_hash_is_evicted() {
    for as_peer in [false, true] {
        let (lab, node) = two_nodes().await;
        let pod = lab.deployment("web").on(&[&node]).create_one().await;
        let selected = json!({"podSelector": {"matchLabels": by_hash(&pod)}});
        let spec = if as_peer { json!({"podSelector": {}, "ingress": [{"from": [selected]}]}) } else { selected };
        let metadata = json!({"name": "web"});
        lab.create(
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}),
        )
        .await;
        is_evicted_without_handover(&lab, &pod).await;
    }
}

#[tokio::test]
async fn a_pod_that_a_budget_selects_by_its_hash_is_blocked_by_it_and_not_slipped_past_it() {
    let (lab, node) = two_nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    lab.budget("web", json!({"minAvailable": 1, "selector": {"matchLabels": by_hash(&pod)}})).await;
    assert_eq!(planned(&lab, &pod).await["outcome"], "Blocked");

    let claim = lab.claim(&node, json!({})).await;

    assert!(claim.blocked_by("DisruptionBudget").await.needs_action);
    lab.stays(POD, pod.name(), secs(1), "it is untouched", |pod| pod.is_serving() && !is_released(pod)).await;
}

#[tokio::test]
async fn a_pod_whose_anti_affinity_would_shut_out_its_replacement_is_evicted() {
    let (lab, node) = two_nodes().await;
    let pod = lab.deployment("web").on(&[&node]).pod_spec(one_per("zone", "web")).create_one().await;
    is_evicted_without_handover(&lab, &pod).await;
    lab.until_serving("web", 1).await;
}

#[tokio::test]
async fn anti_affinity_that_leaves_the_replacement_a_node_does_not_prevent_handover() {
    let (lab, node) = two_nodes().await;
    let pod = lab.deployment("web").on(&[&node]).pod_spec(one_per("kubernetes.io/hostname", "web")).create_one().await;
    is_handed_over(&lab, &pod).await;
}

#[tokio::test]
async fn a_failed_pod_left_on_the_other_node_does_not_count_for_anti_affinity() {
    let lab = Lab::shared().await;
    let [other] = lab.nodes().await;
    let failed = lab.deployment("web").on(&[&other]).one_per(HOST).create_one().await;
    let [node] = lab.nodes().await;
    lab.cordon(&other).await;
    lab.script(&failed, State::Failed).await;
    let pod = lab.until_any(POD, Select::on_node(&node), "it is replaced", Object::is_serving).await;
    lab.uncordon(&other).await;

    is_handed_over(&lab, &pod).await;

    assert_eq!(lab.get(POD, failed.name()).await.phase(), "Failed");
}

#[tokio::test]
async fn a_pod_that_is_not_ready_is_just_evicted() {
    let (lab, node) = two_nodes().await;
    lab.deployment("web").on(&[&node]).state(State::CrashLoop).create().await;
    let history = lab.record(POD, Select::app("web")).await;

    lab.claim(&node, json!({})).await.ready().await;

    assert!(!history.ever(is_released).await);
}
