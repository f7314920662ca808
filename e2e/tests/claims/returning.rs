use drydock_e2e::prelude::*;

async fn is_held_back(lab: &Lab, claim: &Claim, node: &str) {
    claim.stays(secs(1), "it waits for the node", |claim| claim.phase() == "Returning").await;
    assert!(lab.node(node).await.is_cordoned());
}

#[tokio::test]
async fn return_when_rebooted_waits_for_a_new_boot_id_on_a_ready_node() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let claim = lab.claim(&node, json!({"returnWhen": {"rebooted": true}})).await;
    claim.ready().await;

    claim.delete().await;

    claim.reaches("Returning").await;
    lab.make_unreachable(&node).await;
    lab.bring_back(&node, json!({})).await;
    is_held_back(&lab, &claim, &node).await;

    lab.make_unreachable(&node).await;
    lab.patch_status(NODE, &node, json!({"nodeInfo": {"bootID": "second-boot"}})).await;
    is_held_back(&lab, &claim, &node).await;

    lab.bring_back(&node, json!({})).await;
    claim.gone().await;
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn a_reboot_before_the_claim_is_deleted_counts() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let claim = lab.claim(&node, json!({"returnWhen": {"rebooted": true}})).await;
    claim.ready().await;

    lab.reboot(&node).await;
    claim.release().await;

    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn return_when_kubelet_version_waits_for_that_version() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let claim = lab.claim(&node, json!({"returnWhen": {"kubeletVersion": "v1.99.1"}})).await;
    claim.ready().await;

    claim.delete().await;

    assert_contains!(claim.reaches("Returning").await["status"].to_string(), "v1.99.1");
    lab.bring_back(&node, json!({"kubeletVersion": "v1.99.10"})).await;
    is_held_back(&lab, &claim, &node).await;
    lab.bring_back(&node, json!({"kubeletVersion": "v1.99.1"})).await;
    claim.gone().await;
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn return_when_does_not_hold_a_claim_that_was_never_ready() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.bare_pod("bare").on(&[&node]).create().await;
    let claim = lab.claim(&node, json!({"returnWhen": {"rebooted": true}})).await;
    claim.blocked_by("Unmanaged").await;

    claim.release().await;

    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn a_returning_node_keeps_its_slot() {
    let lab = Lab::shared().await;
    let [node, next] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let claim = lab.claim(&node, json!({"returnWhen": {"rebooted": true}})).await;
    claim.ready().await;
    let queued = lab.claim(&next, json!({})).await;
    queued.reaches("Queued").await;

    claim.delete().await;
    lab.make_unreachable(&node).await;

    queued.stays(secs(2), "the next one waits", |claim| claim.phase() == "Queued").await;
    lab.reboot(&node).await;
    queued.ready().await;
}
