use drydock_e2e::prelude::*;

use crate::guarded_pod;

fn rule(app: &str, action: &str, order: i32) -> Value {
    json!({"podSelector": {"matchLabels": {"app": app}}, "action": action, "order": order})
}

#[tokio::test]
async fn lower_orders_are_gone_before_higher_ones_start_and_critical_pods_go_last() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let slow = |app| lab.deployment(app).on(&[&node]).stops_in(millis(400));
    let dns = slow("dns").pod_spec(json!({"priorityClassName": "system-cluster-critical"})).create_one().await;
    let (first, usual) = (slow("first").create_one().await, slow("usual").create_one().await);
    let (storage, audit) = (slow("storage").create_one().await, lab.audit());

    let rules = [rule("storage", "Move", 10), rule("first", "Move", -5)];
    lab.claim_budgets_only(&node, json!({"rules": rules})).await.ready().await;

    for (earlier, later) in [(&first, &usual), (&usual, &storage), (&usual, &dns)] {
        let (stopped, evicted) = (audit.stopped(earlier).await, audit.evicted(later).await);
        assert!(stopped.received < evicted.received, "{} did not wait for {}", later.name(), earlier.name());
    }
}

#[tokio::test]
async fn a_skip_rule_leaves_pods_in_place_and_the_first_matching_rule_wins() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let other = lab.create_namespace(&format!("{}-other", lab.name)).await.namespace;
    let kept = lab.deployment("kept").on(&[&node]).create_one().await;
    lab.deployment("moved").on(&[&node]).create().await;
    lab.deployment("kept").in_namespace(&other).on(&[&node]).create().await;

    let rules = [rule("moved", "Move", 0), json!({"namespaces": [lab.name], "action": "Skip"})];
    let status = lab.claim_budgets_only(&node, json!({"rules": rules})).await.ready().await;

    assert_eq!(lab.pods_on(&node).await.iter().map(Object::uid).collect::<Vec<_>>(), [kept.uid()]);
    assert_eq!(status["status"]["pods"]["skipped"], 1);
}

#[tokio::test]
async fn a_wait_rule_lets_a_pod_run_to_completion() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let runner = lab.job("runner").on(&[&node]).create_one().await;
    let audit = lab.audit();

    let claim = lab.claim_budgets_only(&node, json!({"rules": [rule("runner", "Wait", 0)]})).await;

    let blocker = claim.blocked_by("WaitingForCompletion").await;
    assert_eq!((&blocker.pod, blocker.needs_action), (&runner.key(), false));
    lab.stays(POD, runner.name(), secs(1), "it runs on", Object::is_serving).await;
    assert!(audit.evictions_of(&runner).is_empty());
    lab.script(&runner, State::Succeeded).await;
    claim.ready().await;
    lab.until(JOB, "runner", "the Job is complete", |job| job.is("Complete")).await;
}

#[tokio::test]
async fn a_delete_rule_passes_the_budget_of_its_own_pods_only() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let (expendable, precious) =
        (guarded_pod(&lab, "expendable", &node).await, guarded_pod(&lab, "precious", &node).await);
    let audit = lab.audit();

    let claim = lab.claim_budgets_only(&node, json!({"rules": [rule("expendable", "Delete", 0)]})).await;

    lab.until_gone(POD, expendable.name()).await;
    assert_eq!(claim.blocked_by("DisruptionBudget").await.pod, precious.key());
    assert!(lab.is_untouched(&precious).await);
    let delete = audit.until("the delete is logged", |it| it.user == user::OPERATOR && it.is("delete", "pods")).await;
    assert_eq!(delete.body["preconditions"]["uid"], expendable.uid());
    assert!(delete.body["gracePeriodSeconds"].is_null(), "{delete:?}");
}

#[tokio::test]
async fn grace_period_seconds_replaces_the_pods_own() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("slow").on(&[&node]).stops_in(FOREVER).create().await;
    let pods = lab.record(POD, Select::on_node(&node)).await;

    lab.claim_budgets_only(&node, json!({"gracePeriodSeconds": 2})).await.ready().await;

    assert!(pods.ever(|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 2).await);
}
