use drydock_e2e::prelude::*;

use crate::{HASH, is_released};

/// Drains the node under a one-replica Deployment `web`, and checks that it served throughout and was never written.
async fn web_stays_up(lab: &Lab, node: &str) {
    lab.service("web").await;
    let (pods, endpoints) = (lab.watch_ready("web").await, lab.watch_endpoints("web").await);
    let (audit, claims) = (lab.audit(), lab.record(CLAIM, Select::All).await);

    lab.claim(node, json!({})).await.ready().await;

    assert!(!claims.ever(|claim| claim.node() == node && claim.is("Stalled")).await, "it called for a person");
    let survivor = &lab.until_serving("web", 1).await[0];
    assert!(survivor.node() != node && !is_released(survivor), "{survivor:?}");
    assert_eq!((pods.fewest().await, endpoints.fewest().await), (1, 1));
    let owners = ["deployments", "replicasets"];
    let mut requests = audit.by(user::OPERATOR).into_iter();
    assert!(!requests.any(|request| request.is_write() && owners.iter().any(|it| request.resource.starts_with(it))));
}

async fn one_replica() -> (Lab, String) {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node]).starts_in(secs(1)).create().await;
    (lab, node)
}

async fn stays_up_under(budget: Value) {
    let (lab, node) = one_replica().await;
    lab.budget("web", budget).await;
    web_stays_up(&lab, &node).await;
}

#[tokio::test]
async fn one_replica_without_a_budget_stays_up() {
    let (lab, node) = one_replica().await;
    web_stays_up(&lab, &node).await;
    assert_eq!(lab.get(DEPLOYMENT, "web").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn one_replica_under_min_available_one_stays_up() {
    stays_up_under(json!({"minAvailable": 1})).await;
}

#[tokio::test]
async fn one_replica_under_min_available_all_stays_up() {
    stays_up_under(json!({"minAvailable": "100%"})).await;
}

#[tokio::test]
async fn one_replica_under_max_unavailable_one_stays_up() {
    stays_up_under(json!({"maxUnavailable": 1})).await;
}

#[tokio::test]
async fn one_replica_under_max_unavailable_zero_stays_up() {
    stays_up_under(json!({"maxUnavailable": 0})).await;
}

#[tokio::test]
async fn one_replica_under_an_autoscaler_stays_up() {
    let (lab, node) = one_replica().await;
    lab.budget("web", json!({"minAvailable": 1})).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 1});
    let autoscaler = Kind("autoscaling/v2", "HorizontalPodAutoscaler");
    lab.create(json!({"apiVersion": autoscaler.0, "kind": autoscaler.1, "metadata": {"name": "web"}, "spec": spec}))
        .await;
    lab.until(autoscaler, "web", "the autoscaler is at work", |autoscaler| autoscaler.is("AbleToScale")).await;

    web_stays_up(&lab, &node).await;
}

#[tokio::test]
async fn one_replica_stays_up_beside_a_tool_that_keeps_resetting_replicas() {
    let (lab, node) = one_replica().await;
    lab.budget("web", json!({"minAvailable": 1})).await;
    let gitops = async {
        loop {
            lab.patch(DEPLOYMENT, "web", json!({"spec": {"replicas": 1}})).await;
            tokio::time::sleep(millis(100)).await;
        }
    };

    tokio::select! {
        () = gitops => {}
        () = web_stays_up(&lab, &node) => {}
    }
}

#[tokio::test]
async fn replicas_under_a_budget_that_never_opens_are_handed_over_too() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node, &node, &spare]).starts_in(millis(500)).create().await;
    lab.budget("web", json!({"minAvailable": 3})).await;
    let web = lab.watch_ready("web").await;
    let claims = lab.record(CLAIM, Select::All).await;

    lab.claim(&node, json!({})).await.ready().await;

    assert!(!claims.ever(|claim| claim.node() == node && claim.is("Stalled")).await, "it called for a person");
    lab.until_serving("web", 3).await;
    assert_eq!(web.fewest().await, 3);
}

#[tokio::test]
async fn all_handovers_on_a_node_run_at_once_and_leave_each_pod_owned_by_its_deployment() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    for app in ["a", "b", "c", "d"] {
        lab.deployment(app).on(&[&node]).starts_in(FOREVER).create().await;
    }

    let claim = lab.claim(&node, json!({})).await;

    let replacements =
        lab.until_all(POD, Select::on_node(&spare), "all four are starting", |pods| pods.len() == 4).await;
    assert!(!claim.blocked_by("WaitingForReplacement").await.needs_action);
    for pod in lab.pods_on(&node).await {
        assert!(is_released(&pod) && pod.is_serving() && pod.label(HASH).is_none(), "{pod:?}");
        let [owner] = pod.items("/metadata/ownerReferences") else { panic!("{pod:?}") };
        assert_eq!(owner["uid"], lab.get(DEPLOYMENT, pod.label("app").unwrap()).await.uid());
        assert_eq!(owner["controller"], true);
    }
    for pod in &replacements {
        lab.let_start(pod).await;
    }
    claim.ready().await;
}

#[tokio::test]
async fn an_unschedulable_replacement_leaves_the_old_pod_serving_and_quotes_the_scheduler() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.node_with_cpus(1).await;
    let pod = lab.deployment("web").on(&[&node]).requests_cpus(8).create_one().await;
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    let blocker = claim.blocked_by("ReplacementUnschedulable").await;
    assert_eq!(blocker.pod, pod.key());
    assert_contains!(blocker.message, "Insufficient cpu");
    assert!(lab.is_untouched(&pod).await);

    let [_roomy] = lab.nodes().await;
    claim.ready().await;
    assert_eq!(web.fewest().await, 1);
}

#[tokio::test]
async fn a_replacement_over_quota_leaves_the_old_pod_serving_and_quotes_the_replica_set() {
    let (lab, node) = one_replica().await;
    lab.fill_quota().await;
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    let quoted = |blocker: &Blocker| {
        blocker.reason.starts_with("Replacement") && blocker.message.contains("exceeded quota: tight")
    };
    assert!(claim.until("the quota is quoted", |claim| claim.blockers().iter().any(quoted)).await.is_not("Ready"));

    lab.delete(QUOTA, "tight").await;
    claim.ready().await;
    assert_eq!(web.fewest().await, 1);
}

#[tokio::test]
async fn a_replacement_that_crashes_leaves_the_old_pod_serving() {
    let (lab, node) = one_replica().await;
    lab.script_later_pods("web", State::CrashLoop);
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    assert_contains!(claim.blocked_by("ReplacementFailing").await.message, "CrashLoopBackOff");
    claim.stays(secs(1), "it is not Ready", |claim| claim.is_not("Ready")).await;
    assert_eq!(web.fewest().await, 1);
}

#[tokio::test]
async fn an_evict_rule_and_budgets_only_do_without_handover() {
    let evict = json!({"rules": [{"podSelector": {"matchLabels": {"app": "web"}}, "action": "Evict"}]});
    for drain in [evict, json!({"availability": "BudgetsOnly"})] {
        let (lab, node) = one_replica().await;
        lab.script_later_pods("web", State::Pending);

        lab.claim(&node, json!({"drain": drain})).await.ready().await;

        assert!(!lab.pods("web").await.iter().any(Object::is_serving));
    }
}
