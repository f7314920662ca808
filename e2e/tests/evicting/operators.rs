//! Budgets that another operator writes, keeps closed and opens when it sees fit.

use drydock_e2e::prelude::*;
use drydock_e2e::tenants::custom_owner;

fn closed(labels: Value, min_available: u32, owners: &[Value]) -> Value {
    let spec = json!({"selector": {"matchLabels": labels}, "minAvailable": min_available});
    json!({"metadata": {"ownerReferences": owners}, "spec": spec})
}

#[tokio::test]
async fn a_storage_pod_whose_budget_opens_only_after_a_critical_pod_has_left_lets_both_go() {
    let manager = custom_owner("VolumeManager", "storage");
    for owners in [vec![], vec![manager.clone()]] {
        let lab = Lab::shared().await;
        let [node, _spare] = lab.nodes().await;
        lab.bare_pod("storage").on(&[&node]).owned_by(&manager).create().await;
        lab.operators_budget("storage", closed(json!({"app": "storage"}), 1, &owners)).await;
        let critical = lab.deployment("metrics").on(&[&node]).critical().create_one().await;

        let claim = lab.claim(&node, json!({})).await;
        lab.until_gone(POD, critical.name()).await;
        lab.delete(BUDGET, "storage").await;

        claim.ready().await;
        assert_eq!(lab.pods_on(&node).await, []);
    }
}

#[tokio::test]
async fn an_order_that_a_rule_gives_does_not_give_way() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.stateful_set("db").on(&[&node]).create().await;
    lab.budget("db", json!({"minAvailable": 1})).await;
    let later = lab.deployment("proxy").on(&[&node]).create_one().await;
    let rule = json!({"podSelector": {"matchLabels": {"app": "proxy"}}, "action": "Move", "order": 10});

    let claim = lab.claim(&node, json!({"drain": {"rules": [rule]}})).await;

    claim.stalled_by("DisruptionBudget").await;
    lab.stays(POD, later.name(), secs(2), "it waits for its turn", Object::is_serving).await;
    lab.delete(BUDGET, "db").await;
    claim.ready().await;
}

/// A database of three, whose primary is on the node that is returned.
async fn database(lab: &Lab) -> String {
    let [node, second, third] = lab.nodes().await;
    lab.stateful_set("db").on(&[&node, &second, &third]).create().await;
    lab.patch(POD, "db-0", json!({"metadata": {"labels": {"role": "primary"}}})).await;
    node
}

fn owned_budget() -> Value {
    closed(json!({"app": "db"}), 3, &[custom_owner("Database", "db")])
}

fn primarys_budget() -> Value {
    closed(json!({"role": "primary"}), 1, &[])
}

async fn is_waited_for(budget: Value) {
    let lab = Lab::shared().await;
    let node = database(&lab).await;
    lab.operators_budget("db", budget).await;
    assert_eq!(lab.plan(&[&node]).await.code, Some(0));

    let claim = lab.claim(&node, json!({})).await;

    assert!(!claim.blocked_by("DisruptionBudget").await.needs_action);
    // Past the ten seconds within which a drain that needs a person says so.
    claim.keeps_waiting(secs(12)).await;
    lab.patch(BUDGET, "db", json!({"spec": {"minAvailable": 0}})).await;
    claim.ready().await;
}

#[tokio::test]
async fn a_budget_that_its_operator_opens_some_time_after_the_cordon_pages_nobody() {
    tokio::join!(is_waited_for(owned_budget()), is_waited_for(primarys_budget()));
}

#[tokio::test]
async fn a_budget_that_its_operator_never_opens_needs_a_person_after_patience() {
    let lab = Lab::shared().await;
    let node = database(&lab).await;
    lab.operators_budget("db", owned_budget()).await;

    let claim = lab.claim_with_patience(&node, secs(4)).await;

    claim.stalled_by("DisruptionBudget").await;
    let status = claim.get().await;
    assert!(status.since("Stalled").duration_since(status.since("Admitted")).as_secs() >= 3, "{status:?}");
    assert!(lab.get(POD, "db-0").await.is_serving());
}

#[tokio::test]
async fn a_budget_that_kubernetes_fails_to_count_is_quoted_and_needs_a_person() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let owner = custom_owner("Cache", "cache");
    for (name, home) in [("a", &node), ("b", &spare)] {
        lab.bare_pod(name).on(&[home]).owned_by(&owner).label("role", "cache").create().await;
    }
    // To count maxUnavailable, Kubernetes needs an owner that says how many pods it wants.
    let spec = json!({"selector": {"matchLabels": {"role": "cache"}}, "maxUnavailable": 1});
    let budget = lab.operators_budget("cache", json!({"spec": spec})).await;
    assert_eq!(budget.condition("DisruptionAllowed")["reason"], "SyncFailed");

    let claim = lab.claim(&node, json!({})).await;

    assert_contains!(claim.stalled_by("DisruptionBudget").await.message, budget.message("DisruptionAllowed"));
    lab.patch(BUDGET, "cache", json!({"spec": {"maxUnavailable": null, "minAvailable": 1}})).await;
    claim.ready().await;
}
