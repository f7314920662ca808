//! Several replicas are handed over too, wherever they would otherwise wait, and within `maxSurge`.

use drydock_e2e::prelude::*;

use crate::is_released;

#[tokio::test]
async fn pods_behind_max_unavailable_one_are_handed_over_as_far_as_max_surge_allows() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 12]).rolls(3, 1).starts_in(FOREVER).create().await;
    lab.budget("web", json!({"maxUnavailable": 1})).await;
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    let elsewhere = |pods: &[Object]| pods.iter().filter(|pod| pod.node() != node).count();
    let pods = lab.until_all(POD, Select::app("web"), "four are starting", |pods| elsewhere(pods) >= 4).await;
    claim.keeps_waiting(secs(1)).await;
    lab.script_later_pods("web", Script { start_ms: 500, ..Script::default() });
    for pod in pods.iter().filter(|pod| pod.node() != node) {
        lab.let_start(pod).await;
    }
    claim.ready().await;
    assert!(!lab.until_serving("web", 12).await.iter().any(is_released));
    assert_eq!((web.fewest().await, web.most_running().await), (11, 15));
}

#[tokio::test]
async fn a_workload_that_would_not_have_waited_is_never_handed_over() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    for app in ["plain", "budgeted"] {
        lab.deployment(app).on(&[&node, &spare].repeat(3)).starts_in(FOREVER).create().await;
    }
    lab.budget("budgeted", json!({"maxUnavailable": 3})).await;
    let pods = lab.record(POD, Select::All).await;

    lab.claim(&node, json!({})).await.ready().await;

    assert!(!pods.ever(is_released).await);
}

#[tokio::test]
async fn two_drains_share_a_max_surge_of_one() {
    let lab = Lab::shared().await;
    let [first, second, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&first, &second]).rolls(1, 0).starts_in(secs(2)).create().await;
    lab.budget("web", json!({"maxUnavailable": 0})).await;
    let web = lab.watch_ready("web").await;

    for claim in lab.claim_together(&[&first, &second]).await {
        claim.ready().await;
    }

    assert_eq!((web.fewest().await, web.most_running().await), (2, 3));
}

#[tokio::test]
async fn a_budget_over_two_workloads_leaves_one_pod_of_each() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    lab.deployment("web").on(&[&spare; 3]).label("team", "shop").create().await;
    lab.deployment("api").on(&[&node; 2]).label("team", "shop").starts_in(secs(1)).create().await;
    let selector = json!({"matchLabels": {"app": null, "team": "shop"}});
    lab.budget("web", json!({"minAvailable": 1, "selector": selector})).await;
    let api = lab.watch_ready("api").await;

    lab.claim(&node, json!({})).await.ready().await;

    assert_eq!(api.fewest().await, 1);
}

#[tokio::test]
async fn several_replicas_go_on_without_a_handover_that_an_admission_policy_refuses() {
    for reason in ["Forbidden", "Invalid"] {
        let lab = Lab::shared().await;
        let [node, _spare] = lab.nodes().await;
        lab.deployment("web").on(&[&node; 3]).starts_in(millis(500)).create().await;
        lab.budget("web", json!({"maxUnavailable": 1})).await;
        lab.freeze_labels(reason).await;
        let (web, claims) = (lab.watch_ready("web").await, lab.record(CLAIM, Select::All).await);

        lab.claim(&node, json!({})).await.ready().await;

        assert_eq!((web.fewest().await, web.most_running().await), (2, 3));
        assert!(!claims.ever(|claim| claim.node() == node && claim.is("Stalled")).await, "it called for a person");
    }
}

#[tokio::test]
async fn a_lone_replica_whose_handover_an_admission_policy_refuses_stays_and_the_claim_quotes_the_policy() {
    for reason in ["Forbidden", "Invalid"] {
        let lab = Lab::shared().await;
        let [node, _spare] = lab.nodes().await;
        let pod = lab.deployment("web").on(&[&node]).starts_in(millis(500)).create_one().await;
        lab.freeze_labels(reason).await;
        let web = lab.watch_ready("web").await;

        let claim = lab.claim(&node, json!({})).await;

        let blocker = claim.stalled_by("HandoverRefused").await;
        assert_eq!(blocker.pod, pod.key());
        assert_contains!(blocker.message, "labels are frozen");
        assert!(lab.is_untouched(&pod).await);
        lab.thaw().await;
        claim.ready().await;
        assert_eq!(web.fewest().await, 1);
    }
}

#[tokio::test]
async fn replicas_under_a_full_quota_leave_by_evictions_alone_and_nobody_is_called() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 3]).starts_in(millis(300)).create().await;
    lab.budget("web", json!({"maxUnavailable": 1})).await;
    lab.fill_quota().await;
    let (web, pods) = (lab.watch_ready("web").await, lab.record(POD, Select::app("web")).await);
    let claims = lab.record(CLAIM, Select::All).await;

    lab.claim(&node, json!({})).await.ready().await;

    assert!(!pods.ever(is_released).await);
    assert!(!claims.ever(|claim| claim.node() == node && claim.is("Stalled")).await);
    assert_eq!(web.fewest().await, 2);
}
