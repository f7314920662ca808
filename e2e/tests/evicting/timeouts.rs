use drydock_e2e::prelude::*;

use crate::open_budget;

/// A pod whose budget is closed only because its sibling is down: nothing that needs a person, until the timeout.
async fn waiting_pod(lab: &Lab) -> (String, Object) {
    let [node, spare] = lab.nodes().await;
    let pods = lab.deployment("db").on(&[&node, &spare]).create().await;
    lab.script(&pods[1], State::NotReady).await;
    lab.until(POD, pods[1].name(), "the sibling is down", |pod| pod.is_not("Ready")).await;
    lab.budget("db", json!({"minAvailable": 1})).await;
    (node, pods[0].clone())
}

#[tokio::test]
async fn a_timeout_stalls_the_claim_turns_nothing_true_and_work_goes_on() {
    let lab = Lab::shared().await;
    let (node, pod) = waiting_pod(&lab).await;
    let claims = lab.record(CLAIM, Select::All).await;

    let claim = lab.claim_budgets_only(&node, json!({"timeout": "4s"})).await;

    claim.becomes("Stalled").await;
    claim.stays(secs(1), "it holds", |claim| claim.phase() == "Draining" && claim.is("Cordoned")).await;
    assert!(claims.ever(|it| it.node() == node && it.is_not("Stalled") && !it.blockers().is_empty()).await);
    assert!(!claims.ever(|it| it.node() == node && (it.is("Ready") || it.is("Drained"))).await);
    assert!(lab.is_untouched(&pod).await);

    open_budget(&lab, "db").await;
    assert!(claim.ready().await.is_not("Stalled"));
}

#[tokio::test]
async fn on_timeout_release_gives_the_node_back_for_good() {
    let lab = Lab::shared().await;
    let (node, pod) = waiting_pod(&lab).await;
    let nodes = lab.record(NODE, Select::name(&node)).await;

    let claim = lab.claim_budgets_only(&node, json!({"timeout": "2s", "onTimeout": "Release"})).await;

    assert!(claim.reaches("Released").await.is_not("Ready"));
    lab.until(NODE, &node, "it is uncordoned", |node| !node.is_cordoned()).await;
    assert!(nodes.ever(Object::is_cordoned).await);
    open_budget(&lab, "db").await;
    lab.stays(NODE, &node, secs(2), "it is in service", |node| !node.is_cordoned()).await;
    assert!(lab.is_untouched(&pod).await);
    claim.release().await;
}

#[tokio::test]
async fn on_timeout_force_deletes_past_the_budget_but_not_before() {
    let lab = Lab::shared().await;
    let (node, pod) = waiting_pod(&lab).await;
    let (audit, start) = (lab.audit(), jiff::Timestamp::now());

    lab.claim_budgets_only(&node, json!({"timeout": "3s", "onTimeout": "Force"})).await.ready().await;

    let delete = audit.until("the delete is logged", |it| it.user == user::OPERATOR && it.is("delete", "pods")).await;
    assert_eq!(delete.body["preconditions"]["uid"], pod.uid());
    // The API keeps times in whole seconds.
    assert!(delete.received.duration_since(start).as_secs() >= 2, "{start} {delete:?}");
}

#[tokio::test]
async fn the_timeout_never_fires_after_the_first_ready() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let claim = lab.claim_budgets_only(&node, json!({"timeout": "5s", "onTimeout": "Release"})).await;
    claim.ready().await;

    lab.bare_pod("late").on(&[&node]).create().await;
    claim.blocked_by("Unmanaged").await;

    lab.stays(NODE, &node, secs(6), "it is still cordoned", Object::is_cordoned).await;
    lab.delete(POD, "late").await;
    claim.ready().await;
}
