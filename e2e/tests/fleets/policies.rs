use drydock_e2e::prelude::*;

use crate::{claim_all, is_queued, work_through};

#[tokio::test]
async fn paused_holds_new_claims_and_lets_a_running_drain_finish() {
    let lab = Lab::shared().await;
    let [running, next, spare] = lab.nodes().await;
    let pods = lab.stateful_set("db").on(&[&running, &running, &spare]).stops_in(secs(1)).create().await;
    let first = lab.claim(&running, json!({})).await;
    first.becomes("Admitted").await;

    lab.policy(json!({"paused": true})).await;

    let second = lab.claim(&next, json!({"drain": {"availability": "BudgetsOnly"}})).await;
    assert_contains!(is_queued(&lab, &second).await, lab.name, "paused");
    first.ready().await;
    assert!(lab.is_untouched(&pods[2]).await);
    lab.policy(json!({"paused": false})).await;
    second.ready().await;
}

#[tokio::test]
async fn a_paused_queue_does_not_stall() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.policy(json!({"paused": true})).await;

    let claim = lab.claim(&node, json!({"drain": {"timeout": "1s"}})).await;

    claim.reaches("Queued").await;
    claim.stays(secs(3), "it is not stalled", |claim| claim.is_not("Stalled")).await;
}

#[tokio::test]
async fn forbid_force_refuses_delete_rules_and_forced_timeouts() {
    let delete = json!({"rules": [{"podSelector": {"matchLabels": {"app": "db"}}, "action": "Delete"}]});
    for drain in [delete, json!({"timeout": "1s", "onTimeout": "Force"})] {
        let lab = Lab::shared().await;
        let [node, _spare] = lab.nodes().await;
        lab.stateful_set("db").on(&[&node]).create().await;
        lab.budget("db", json!({"minAvailable": 1})).await;
        lab.policy(json!({"forbidForce": true})).await;

        let claim = lab.claim(&node, json!({"drain": drain})).await;

        claim.until("it says why", |claim| claim["status"].to_string().contains("forbidForce")).await;
        lab.stays(POD, "db-0", secs(3), "the budget holds", Object::is_serving).await;
        lab.policy(json!({"forbidForce": false})).await;
        claim.ready().await;
    }
}

#[tokio::test]
async fn forbid_force_binds_a_claim_that_asks_for_force_after_it_was_admitted() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.stateful_set("db").on(&[&node]).create().await;
    lab.budget("db", json!({"minAvailable": 1})).await;
    lab.policy(json!({"forbidForce": true})).await;
    let claim = lab.claim(&node, json!({})).await;
    claim.blocked_by("DisruptionBudget").await;

    claim.edit(json!({"drain": {"timeout": "1s", "onTimeout": "Force", "rules": [{"action": "Delete"}]}})).await;

    claim.until("the edit is seen", |claim| claim.has_observed("Ready")).await;
    lab.stays(POD, "db-0", secs(3), "the budget holds", Object::is_serving).await;
}

#[tokio::test]
async fn a_topology_key_takes_one_domain_at_a_time() {
    let lab = Lab::shared().await;
    let mut nodes = Vec::new();
    for zone in ["a", "b", "c", "a", "b", "c"] {
        nodes.push(lab.node_with(json!({"metadata": {"labels": {"zone": zone}}})).await);
    }
    lab.policy(json!({"topologyKey": "zone", "paused": true})).await;
    let claims = claim_all(&lab, &nodes).await;
    let history = lab.record(NODE, lab.pool()).await;

    lab.policy(json!({"paused": false})).await;
    work_through(&claims).await;

    let zones_out = |nodes: &[Object]| {
        let zones = nodes.iter().filter(|node| node.is_cordoned()).map(|node| node.label("zone"));
        zones.collect::<std::collections::BTreeSet<_>>().len()
    };
    assert_eq!(history.timeline(zones_out).await.into_iter().map(|(_, zones)| zones).max(), Some(1));
    assert_eq!(history.most(Object::is_cordoned).await, 2);
}

#[tokio::test]
async fn where_policies_overlap_the_tighter_limit_binds() {
    let lab = Lab::shared().await;
    let [out, node] = lab.nodes().await;
    let tight = lab.extra_policy("tight", json!({"maxUnavailable": 1})).await;
    lab.claim(&out, json!({})).await.ready().await;

    let claim = lab.claim(&node, json!({})).await;

    assert_contains!(is_queued(&lab, &claim).await, tight.name(), out);
    lab.delete(POLICY, tight.name()).await;
    claim.ready().await;
}

#[tokio::test]
async fn a_claims_options_come_from_the_policy_unless_it_sets_them() {
    let lab = Lab::shared().await;
    let [lenient, strict] = lab.nodes().await;
    let skip = json!({"podSelector": {"matchLabels": {"role": "helper"}}, "action": "Skip"});
    lab.policy(json!({"drain": {"unmanagedPods": "Evict", "rules": [skip]}})).await;
    let helper = lab.bare_pod("kept-helper").on(&[&lenient]).label("role", "helper").create_one().await;
    lab.bare_pod("evicted-helper").on(&[&strict]).label("role", "helper").create().await;
    lab.bare_pod("evicted").on(&[&lenient]).create().await;
    let blocking = lab.bare_pod("blocking").on(&[&strict]).create_one().await;

    let evict = json!({"podSelector": {"matchLabels": {"role": "helper"}}, "action": "Evict"});
    let overriding = lab.claim(&strict, json!({"drain": {"unmanagedPods": "Block", "rules": [evict]}})).await;
    lab.claim(&lenient, json!({})).await.ready().await;

    assert_eq!(lab.pods_on(&lenient).await.iter().map(Object::uid).collect::<Vec<_>>(), [helper.uid()]);
    lab.until_gone(POD, "evicted-helper").await;
    assert_eq!(overriding.blocked_by("Unmanaged").await.pod, blocking.key());
}

#[tokio::test]
async fn where_policies_overlap_the_more_cautious_default_wins() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.policy(json!({"drain": {"unmanagedPods": "Evict"}})).await;
    lab.extra_policy("cautious", json!({"drain": {"unmanagedPods": "Block"}})).await;
    let pod = lab.bare_pod("bare").on(&[&node]).create_one().await;

    lab.claim(&node, json!({})).await.blocked_by("Unmanaged").await;

    assert!(lab.is_untouched(&pod).await);
}
