//! Whatever interrupts a handover, no released pod is left behind.

use drydock_e2e::history::Availability;
use drydock_e2e::prelude::*;

use crate::{HASH, is_released};

/// A handover whose replacement does not become Ready until the scenario says so.
struct Midway {
    old: Object,
    new: Object,
    claim: Claim,
    web: Availability,
}

async fn midway(lab: &Lab, drain: Value) -> Midway {
    let [node, spare] = lab.nodes().await;
    let old = lab.deployment("web").on(&[&node]).starts_in(FOREVER).create_one().await;
    lab.budget("web", json!({"minAvailable": 1})).await;
    let web = lab.watch_ready("web").await;
    let claim = lab.claim(&node, json!({"drain": drain})).await;
    let new = lab.until_any(POD, Select::on_node(&spare), "the replacement is bound", |_| true).await;
    assert!(is_released(&lab.get(POD, old.name()).await));
    Midway { old, new, claim, web }
}

impl Midway {
    async fn is_undone(&self, lab: &Lab) {
        let restored = lab.until(POD, self.old.name(), "the old pod is restored", |pod| !is_released(pod)).await;
        assert_eq!(restored.label(HASH), self.old.label(HASH));
        assert_eq!(restored["metadata"]["ownerReferences"], self.old["metadata"]["ownerReferences"]);
        assert_eq!(lab.until_serving("web", 1).await[0].uid(), self.old.uid());
        assert_eq!(self.web.fewest().await, 1);
    }

    async fn is_finished(&self, lab: &Lab) {
        self.claim.ready().await;
        assert_ne!(lab.until_serving("web", 1).await[0].uid(), self.old.uid());
        assert_eq!(self.web.fewest().await, 1);
    }
}

async fn roll_out(lab: &Lab) {
    lab.script_later_pods("web", Script { start_ms: 500, ..Script::default() });
    lab.patch(DEPLOYMENT, "web", json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})).await;
}

#[tokio::test]
async fn a_cancel_restores_the_old_pod_before_the_claim_goes() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;

    handover.claim.release().await;

    assert!(!is_released(&lab.get(POD, handover.old.name()).await));
    handover.is_undone(&lab).await;
}

#[tokio::test]
async fn a_timeout_that_releases_the_node_restores_the_old_pod() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({"timeout": "6s", "onTimeout": "Release"})).await;

    handover.claim.reaches("Released").await;

    handover.is_undone(&lab).await;
}

#[tokio::test]
async fn a_rule_added_midway_that_skips_the_pod_restores_it() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;

    handover.claim.edit(json!({"drain": {"rules": [{"namespaces": [lab.name], "action": "Skip"}]}})).await;

    handover.is_undone(&lab).await;
}

#[tokio::test]
async fn a_rollout_takes_over_from_the_old_pod() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;

    roll_out(&lab).await;

    handover.is_finished(&lab).await;
    assert_eq!(lab.pods("web").await[0].label("version"), Some("2"));
}

#[tokio::test]
async fn a_cancel_after_a_rollout_has_begun_leaves_only_the_new_version() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;
    lab.patch(DEPLOYMENT, "web", json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})).await;
    let second = lab.until_any(POD, Select::Labels("version=2".into()), "the rollout has begun", |_| true).await;

    handover.claim.release().await;
    lab.let_start(&second).await;

    assert_eq!(
        lab.until_all(POD, Select::app("web"), "one pod is left", |pods| pods.len() == 1).await[0].uid(),
        second.uid()
    );
    assert_eq!(handover.web.fewest().await, 1);
}

#[tokio::test]
async fn a_scale_to_zero_takes_the_released_pod_too() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;

    lab.patch(DEPLOYMENT, "web", json!({"spec": {"replicas": 0}})).await;

    handover.claim.ready().await;
    lab.until_serving("web", 0).await;
}

#[tokio::test]
async fn deleting_the_deployment_takes_the_released_pod_too() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;

    lab.delete(DEPLOYMENT, "web").await;

    handover.claim.ready().await;
    lab.until_serving("web", 0).await;
}

#[tokio::test]
async fn orphaning_the_deployment_leaves_no_released_pod() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;

    lab.try_delete(DEPLOYMENT, "web", json!({"propagationPolicy": "Orphan"})).await.unwrap();
    lab.until_gone(DEPLOYMENT, "web").await;
    lab.let_start(&handover.new).await;
    handover.claim.release().await;

    let settled = |pods: &[Object]| pods.len() == 1 && !is_released(&pods[0]);
    lab.until_all(POD, Select::app("web"), "the ReplicaSet has its one pod", settled).await;
}

#[tokio::test]
async fn a_handover_survives_a_restart() {
    let lab = Lab::with_own_operator().await;
    let handover = midway(&lab, json!({})).await;

    lab.operator().restart().await;

    lab.stays(POD, handover.old.name(), secs(1), "the old pod serves on", |pod| pod.is_serving() && is_released(pod))
        .await;
    lab.let_start(&handover.new).await;
    handover.is_finished(&lab).await;
    assert_eq!(lab.pods("web").await[0].uid(), handover.new.uid());
}

#[tokio::test]
async fn a_released_pod_is_found_and_restored_even_if_its_claim_is_gone() {
    let lab = Lab::with_own_operator().await;
    let handover = midway(&lab, json!({})).await;
    lab.operator().kill().await;
    lab.patch(CLAIM, &handover.claim.name, json!({"metadata": {"finalizers": null}})).await;
    handover.claim.release().await;

    lab.operator().start().await;

    handover.is_undone(&lab).await;
    lab.until(NODE, handover.old.node(), "the orphaned cordon is lifted", |node| !node.is_cordoned()).await;
}

#[tokio::test]
async fn an_eviction_cut_off_after_spending_from_the_budget_is_waited_out_without_calling_a_person() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;
    let spent = |at: Value| lab.patch_status(BUDGET, "web", json!({"disruptedPods": {handover.old.name(): at}}));
    spent(json!(format!("{:.0}", jiff::Timestamp::now()))).await;

    lab.let_start(&handover.new).await;

    let blocker = handover.claim.blocked_by("DisruptionBudget").await;
    assert!(!blocker.needs_action, "{blocker:?}");
    handover.claim.stays(secs(1), "it is not stalled", |claim| claim.is_not("Stalled")).await;
    spent(Value::Null).await;
    handover.is_finished(&lab).await;
}

#[tokio::test]
async fn the_old_pod_keeps_serving_when_a_rollout_scales_its_replica_set_to_zero() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;
    // It may give up one pod, and takes the unready replacement for the only one.
    let strategy = json!({"rollingUpdate": {"maxUnavailable": 1}});
    let template = json!({"metadata": {"labels": {"version": "2"}}});
    lab.patch(DEPLOYMENT, "web", json!({"spec": {"strategy": strategy, "template": template}})).await;
    let newest = lab.until_any(POD, Select::Labels("version=2".into()), "it rolls out", |_| true).await;

    let waits = |claim: &Object| claim.blockers().iter().any(|blocker| blocker.message.contains("rollout"));
    handover.claim.until("the old pod waits for the rollout", waits).await;
    lab.let_start(&newest).await;

    handover.is_finished(&lab).await;
}

#[tokio::test]
async fn a_claim_that_skips_the_pod_does_not_undo_another_claims_handover() {
    let lab = Lab::shared().await;
    let handover = midway(&lab, json!({})).await;

    lab.claim(handover.old.node(), json!({"drain": {"rules": [{"action": "Skip"}]}})).await.ready().await;

    assert!(is_released(&lab.get(POD, handover.old.name()).await));
    lab.let_start(&handover.new).await;
    handover.is_finished(&lab).await;
}
