//! What has to go down goes last, is named first, and does not go down for a drain that can't finish.

use drydock_e2e::audit::Request;
use drydock_e2e::prelude::*;

#[tokio::test]
async fn no_loss_is_taken_while_another_pod_needs_a_person() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    let web = lab.deployment("web").on(&[&node, &spare]).create().await.remove(0);
    lab.bare_pod("notebook").on(&[&node]).create().await;

    let claim = lab.claim(&node, json!({})).await;

    claim.stalled_by("Unmanaged").await;
    lab.until_gone(POD, web.name()).await;
    lab.stays(POD, db.name(), secs(2), "it serves", |pod| pod.uid() == db.uid() && pod.is_serving()).await;
    let events = lab.in_namespace("").list(EVENT, Select::Fields(format!("involvedObject.name={}", claim.name))).await;
    assert!(!events.iter().any(|event| event["reason"] == "WorkloadDown"), "{events:#?}");

    claim.edit(json!({"drain": {"unmanagedPods": "Evict"}})).await;
    assert!(claim.ready().await.outages().contains(&"db Down".into()));
}

#[tokio::test]
async fn a_delete_rule_takes_nothing_down_while_another_pod_needs_a_person() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    lab.budget("db", json!({"minAvailable": 1})).await;
    lab.bare_pod("notebook").on(&[&node]).create().await;
    let rules = json!([{"podSelector": {"matchLabels": {"app": "db"}}, "action": "Delete"}]);

    let claim = lab.claim(&node, json!({"drain": {"rules": rules}})).await;

    claim.stalled_by("Unmanaged").await;
    lab.stays(POD, db.name(), secs(2), "it serves", |pod| pod.uid() == db.uid() && pod.is_serving()).await;

    claim.edit(json!({"drain": {"unmanagedPods": "Evict"}})).await;
    assert_eq!(claim.ready().await.outages(), ["db Down"]);
}

#[tokio::test]
async fn a_loss_waits_for_a_handover_that_then_turns_out_to_fail() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    lab.deployment("web").on(&[&node]).starts_in(FOREVER).create().await;

    let claim = lab.claim(&node, json!({})).await;

    let is_web = |pod: &Object| pod.label("app") == Some("web");
    let replacement = lab.until_any(POD, Select::on_node(&spare), "the replacement is bound", is_web).await;
    claim.keeps_waiting(secs(1)).await;
    lab.script(&replacement, State::CrashLoop).await;
    claim.stalled_by("ReplacementFailing").await;
    assert!(lab.is_untouched(&db).await);

    lab.script(&replacement, State::Ready).await;
    assert_eq!(claim.ready().await.outages(), ["db Down"]);
}

#[tokio::test]
async fn an_outage_is_in_status_before_the_eviction_that_causes_it() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    let audit = lab.audit();

    let claim = lab.claim(&node, json!({})).await;

    let outage = claim.ready().await["status"]["outages"][0].clone();
    assert_eq!(outage["workload"], format!("StatefulSet {}/db", lab.name));
    assert_eq!((&outage["pod"], &outage["effect"]), (&json!(db.key()), &json!("Down")));
    let stores_it = |write: &Request| {
        write.resource == "nodemaintenances/status" && write.succeeded() && write.body.to_string().contains("\"Down\"")
    };
    let stored = audit.until("the outage is stored", stores_it).await;
    assert!(stored.received < audit.evicted(&db).await.received);
    let event = lab.event(&claim.name, "an Event says so", |event| event["reason"] == "WorkloadDown").await;
    assert_contains!(event.text("/message"), db.key());
}

#[tokio::test]
async fn a_node_that_someone_else_cordoned_makes_the_loss_avoidable() {
    let lab = Lab::shared().await;
    let [node, cordoned] = lab.nodes().await;
    lab.cordon(&cordoned).await;
    lab.deployment("web").on(&[&node]).create().await;
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    claim.stalled_by("ReplacementUnschedulable").await;
    lab.uncordon(&cordoned).await;
    claim.ready().await;
    assert_eq!(web.fewest().await, 1);
}
