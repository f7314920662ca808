//! A pod that no other node fits is evicted, and nobody is surprised that it is down.

use drydock_e2e::nodes::{POOL, nodes_where};
use drydock_e2e::prelude::*;

use crate::{is_released, planned};

async fn goes_down_as_planned(lab: &Lab, pod: &Object) {
    let plan = planned(lab, pod).await;
    assert_eq!((&plan["outcome"], &plan["goesDown"]), (&json!("Evict"), &json!(true)), "{plan}");
    let history = lab.record(POD, Select::All).await;

    let claim = lab.claim(pod.node(), json!({})).await;

    claim.ready().await;
    assert!(!history.ever(is_released).await);
    let warns = |event: &Object| event.text("/message").contains(pod.name()) && event.text("/message").contains("down");
    lab.event(&claim.name, "an Event says that it will be down", warns).await;
}

#[tokio::test]
async fn the_only_node_of_a_pool_is_drained() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    lab.deployment("many").on(&[&node; 3]).create().await;
    goes_down_as_planned(&lab, &pod).await;
}

#[tokio::test]
async fn a_pod_whose_volume_is_tied_to_the_node_goes_down() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.volume(
        "data",
        json!({"accessModes": ["ReadWriteMany"], "nodeAffinity": {"required": nodes_where(HOST, &node)}}),
    )
    .await;
    let pod = lab.deployment("web").on(&[&node]).mounts("data").create_one().await;
    goes_down_as_planned(&lab, &pod).await;
}

#[tokio::test]
async fn a_pod_whose_node_affinity_fits_no_other_node_goes_down() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).needs_nodes(HOST, &node).create_one().await;
    goes_down_as_planned(&lab, &pod).await;
}

#[tokio::test]
async fn a_pod_that_does_not_tolerate_the_other_nodes_taint_goes_down() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let taints = [
        json!({"key": POOL, "value": lab.name, "effect": "NoSchedule"}),
        json!({"key": "gpu", "effect": "NoSchedule"}),
    ];
    lab.node_with(json!({"spec": {"taints": taints}})).await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    goes_down_as_planned(&lab, &pod).await;
}

#[tokio::test]
async fn a_pod_with_a_named_claim_on_a_device_of_the_node_goes_down() {
    const DEVICE_CLAIM: Kind = Kind("resource.k8s.io/v1", "ResourceClaim");
    let lab = Lab::shared().await;
    if lab.text(&format!("/apis/{}", DEVICE_CLAIM.0)).await.is_err() {
        return drydock_e2e::skip("this version of Kubernetes has no ResourceClaims");
    }
    let [node, _spare] = lab.nodes().await;
    let spec = json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}});
    lab.create(
        json!({"apiVersion": DEVICE_CLAIM.0, "kind": DEVICE_CLAIM.1, "metadata": {"name": "gpu"}, "spec": spec}),
    )
    .await;
    let device = json!({"request": "gpu", "driver": "gpu.example.com", "pool": node, "device": "gpu-0"});
    let allocation = json!({"devices": {"results": [device]}, "nodeSelector": nodes_where(HOST, &node)});
    lab.patch_status(DEVICE_CLAIM, "gpu", json!({"allocation": allocation})).await;
    let uses_it = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    let pod = lab.deployment("web").on(&[&node]).pod_spec(uses_it).create_one().await;
    goes_down_as_planned(&lab, &pod).await;
}

#[tokio::test]
async fn a_budget_still_has_the_last_word() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    lab.budget("web", json!({"minAvailable": 1})).await;

    let claim = lab.claim(&node, json!({})).await;

    assert!(claim.blocked_by("DisruptionBudget").await.needs_action);
    assert!(lab.is_untouched(&pod).await);
}

#[tokio::test]
async fn a_stateful_set_on_local_volumes_goes_down_one_node_at_a_time() {
    let lab = Lab::shared().await;
    let [first, second, third] = lab.nodes().await;
    let homes = [&first, &first, &second, &third];
    lab.local_volumes("db", &homes).await;
    lab.stateful_set("db").on(&homes).with_own_volumes().create().await;
    let db = lab.watch_ready("db").await;

    let earlier = lab.claim(&first, json!({})).await;
    earlier.ready().await;
    let later = lab.claim(&second, json!({})).await;

    assert_contains!(later.queued_for("WorkloadConflict").await, format!("{}/db", lab.name), first);
    lab.stays(POD, "db-2", secs(1), "the second node's pod serves", Object::is_serving).await;
    earlier.release().await;
    later.ready().await;
    assert_eq!(db.fewest().await, 2);
}
