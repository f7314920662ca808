use drydock_e2e::prelude::*;

use crate::{guarded_pod, open_budget};

#[tokio::test]
async fn a_closed_budget_is_named_and_the_pod_leaves_when_it_opens() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let guarded = guarded_pod(&lab, "db", &node).await;
    let free = lab.deployment("web").on(&[&node]).create_one().await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    let blocker = claim.blocked_by("DisruptionBudget").await;
    assert_eq!(blocker.pod, guarded.key());
    assert_eq!(blocker.object, format!("PodDisruptionBudget {}/db", lab.name));
    lab.until_gone(POD, free.name()).await;
    let status = claim.until("one pod is left", |claim| claim["status"]["pods"]["remaining"] == 1).await;
    assert_eq!((&status["status"]["pods"]["total"], &status["status"]["blockerCount"]), (&json!(2), &json!(1)));
    assert!(lab.is_untouched(&guarded).await);

    open_budget(&lab, "db").await;

    assert!(claim.ready().await.blockers().is_empty());
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn pods_behind_one_budget_leave_as_their_replacements_become_ready() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 4]).starts_in(millis(300)).create().await;
    lab.budget("web", json!({"maxUnavailable": 1})).await;
    let web = lab.watch_ready("web").await;

    lab.claim_budgets_only(&node, json!({})).await.ready().await;

    assert_eq!(lab.pods_on(&node).await, []);
    assert_eq!(web.fewest().await, 3);
}

#[tokio::test]
async fn waiting_on_a_closed_budget_writes_no_status() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = guarded_pod(&lab, "db", &node).await;
    let audit = lab.audit();
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.blocked_by("DisruptionBudget").await;
    // Lets the answer to the first try reach the status.
    tokio::time::sleep(secs(2)).await;

    let settled = claim.get().await;
    claim.stays(secs(6), "the claim is not written", |now| now.version() == settled.version()).await;

    assert!(audit.evictions_of(&pod).len() <= 2, "{:#?}", audit.evictions_of(&pod));
}

#[tokio::test]
async fn two_budgets_on_one_pod_need_a_person_and_work_resumes_when_one_is_removed() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    lab.budget_named("first", "web", json!({"maxUnavailable": 1})).await;
    lab.budget_named("second", "web", json!({"maxUnavailable": 1})).await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    let blocker = claim.blocked_by("MultipleBudgets").await;
    assert_eq!((&blocker.pod, blocker.needs_action), (&pod.key(), true));
    assert_contains!(format!("{} {}", blocker.object, blocker.message), "first", "second");
    claim.becomes("Stalled").await;

    lab.delete(BUDGET, "second").await;

    assert!(claim.ready().await.is_not("Stalled"));
}

#[tokio::test]
async fn a_budget_whose_pods_all_crash_points_to_the_unhealthy_pod_policy() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    lab.deployment("broken").on(&[&node, &spare]).state(State::CrashLoop).create().await;
    lab.budget("broken", json!({"minAvailable": 1})).await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    let blocker = claim.blocked_by("DisruptionBudget").await;
    assert_contains!(blocker.message, "broken", "unhealthyPodEvictionPolicy");
    assert!(blocker.needs_action);

    lab.patch(BUDGET, "broken", json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}})).await;
    claim.ready().await;
}

#[tokio::test]
async fn an_unready_pod_passes_a_closed_budget_that_does_not_count_on_it() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let pods = lab.deployment("web").on(&[&node, &spare]).create().await;
    lab.script(&pods[0], State::CrashLoop).await;
    lab.until(POD, pods[0].name(), "it crashes", |pod| pod.is_not("Ready")).await;
    lab.budget("web", json!({"minAvailable": 1})).await;

    lab.claim_budgets_only(&node, json!({})).await.ready().await;

    assert!(lab.is_untouched(&pods[1]).await);
}

#[tokio::test]
async fn a_budget_that_opens_only_after_another_pod_has_left_lets_both_go() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    guarded_pod(&lab, "a", &node).await;
    let z = lab.deployment("z").on(&[&node]).create_one().await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;
    lab.until_gone(POD, z.name()).await;
    open_budget(&lab, "a").await;

    claim.ready().await;
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn a_budget_that_opens_only_after_the_cordon_lets_its_pod_go() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    guarded_pod(&lab, "storage", &node).await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;
    lab.until(NODE, &node, "it is cordoned", Object::is_cordoned).await;
    lab.delete(BUDGET, "storage").await;

    claim.ready().await;
    assert_eq!(lab.pods_on(&node).await, []);
}
