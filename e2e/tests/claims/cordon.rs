use drydock_e2e::claim::TAINT;
use drydock_e2e::prelude::*;

#[tokio::test]
async fn release_leaves_the_node_as_it_was_found() {
    let lab = Lab::shared().await;
    let node = lab.node_with(json!({"metadata": {"annotations": {"team": "storage"}}})).await;
    let before = lab
        .until(NODE, &node, "the controller-manager has marked it", |node| {
            node.annotation("node.alpha.kubernetes.io/ttl").is_some()
        })
        .await;
    let claim = lab.claim(&node, json!({"stage": "Planned", "drain": {"loadBalancerDelay": "1s"}})).await;
    claim.reaches("Planned").await;
    claim.edit(json!({"stage": "Drain"})).await;
    claim.ready().await;

    claim.release().await;

    let after = lab.until(NODE, &node, "its spec is as before", |after| after["spec"] == before["spec"]).await;
    for field in ["labels", "annotations", "finalizers"] {
        assert_eq!(after["metadata"][field], before["metadata"][field]);
    }
}

#[tokio::test]
async fn a_node_that_an_admin_had_cordoned_is_still_cordoned_after_release() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.cordon(&node).await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.ready().await;

    claim.release().await;

    lab.stays(NODE, &node, secs(1), "it is cordoned", Object::is_cordoned).await;
}

#[tokio::test]
async fn a_cordon_lifted_mid_drain_is_put_back_with_an_event() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("slow").on(&[&node]).stops_in(FOREVER).create_one().await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    lab.until_leaving(&pod).await;
    let history = claim.record().await;

    lab.uncordon(&node).await;

    lab.until(NODE, &node, "it is cordoned again", Object::is_cordoned).await;
    lab.event(&claim.name, "an Event says to delete the claim", |event| {
        event.text("/message").to_lowercase().contains("delete")
    })
    .await;
    assert!(!history.ever(|claim| claim.is("Ready")).await);
    lab.let_stop(&pod).await;
    claim.ready().await;
    claim.release().await;
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn a_cordon_lifted_after_ready_turns_it_false_until_it_is_back() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.ready().await;
    let history = claim.record().await;

    lab.uncordon(&node).await;

    lab.until(NODE, &node, "it is cordoned again", Object::is_cordoned).await;
    eventually("Ready was withdrawn", async || history.ever(|claim| claim.is_not("Ready")).await.then_some(())).await;
    claim.ready().await;
}

#[tokio::test]
async fn two_claims_keep_the_node_cordoned_until_the_second_goes() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let first = lab.claim_budgets_only(&node, json!({})).await;
    first.ready().await;
    let second = lab.claim_budgets_only(&node, json!({})).await;
    second.ready().await;
    let history = lab.record(NODE, Select::name(&node)).await;

    first.release().await;

    second.stays(secs(1), "the second is Ready", |claim| claim.is("Ready")).await;
    assert!(!history.ever(|node| !node.is_cordoned()).await);
    second.release().await;
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn stages_taint_then_cordon_then_drain() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;

    let claim = lab.claim(&node, json!({"stage": "Planned", "drain": {"availability": "BudgetsOnly"}})).await;
    assert!(claim.reaches("Planned").await.is_not("Cordoned"));
    let planned = lab.until(NODE, &node, "it is tainted", |node| node.taint(TAINT).is_some()).await;
    assert_eq!(planned.taint(TAINT).unwrap()["effect"], "PreferNoSchedule");
    assert!(!planned.is_cordoned());

    claim.edit(json!({"stage": "Cordon"})).await;
    claim.becomes("Cordoned").await;
    claim.stays(secs(1), "it only cordons", |claim| claim.phase() == "Cordoned" && claim.is_not("Ready")).await;
    assert!(lab.node(&node).await.is_cordoned() && lab.is_untouched(&pod).await);

    claim.edit(json!({"stage": "Drain"})).await;
    assert_eq!(claim.ready().await.phase(), "Ready");
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn an_empty_node_at_stage_cordon_is_not_ready() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;

    let claim = lab.claim(&node, json!({"stage": "Cordon"})).await;

    claim.becomes("Cordoned").await;
    claim.stays(secs(1), "it is not Ready", |claim| claim.is_not("Ready")).await;
}

async fn reports_a_missing_node(claim: &Claim, node: &str) {
    let status =
        claim.until("the node is reported missing", |claim| claim.condition("Ready")["reason"] == "NodeNotFound").await;
    assert!(status.is("Stalled") && status.is_not("Ready"), "{status:?}");
    assert_contains!(status.message("Stalled"), node);
}

#[tokio::test]
async fn a_mistyped_node_name_is_reported_holds_no_slot_and_deletes_cleanly() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let typo = format!("{node}x");

    let mistyped = lab.claim_budgets_only(&typo, json!({})).await;

    reports_a_missing_node(&mistyped, &typo).await;
    lab.claim_budgets_only(&node, json!({})).await.ready().await;
    mistyped.release().await;
}

#[tokio::test]
async fn a_node_deleted_mid_drain_is_reported_holds_no_slot_and_its_claim_deletes_cleanly() {
    let lab = Lab::shared().await;
    let [node, next] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    lab.bare_pod("bare").on(&[&node]).create().await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.blocked_by("Unmanaged").await;
    let queued = lab.claim_budgets_only(&next, json!({})).await;
    queued.reaches("Queued").await;

    lab.delete(NODE, &node).await;

    reports_a_missing_node(&claim, &node).await;
    queued.ready().await;
    claim.release().await;
}

#[tokio::test]
async fn a_new_node_of_the_same_name_is_not_the_one_that_was_claimed() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.ready().await;

    lab.delete(NODE, &node).await;
    lab.node_with(json!({"metadata": {"name": node}})).await;

    claim.until("Ready is withdrawn", |claim| claim.is_not("Ready")).await;
    lab.stays(NODE, &node, secs(2), "the new node is in service", |node| !node.is_cordoned()).await;
    claim.release().await;
}
