//! Pods that run to completion: evicted if that costs a retry, and waited for if it would cost the work.

use drydock_e2e::prelude::*;
use drydock_e2e::tenants::custom_owner;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

async fn workflow_pod(lab: &Lab, name: &str, node: &String, workflow: &Value) -> Object {
    lab.bare_pod(name).on(&[node]).owned_by(workflow).pod_spec(json!({"restartPolicy": "Never"})).create_one().await
}

async fn is_waited_for(lab: &Lab, pod: &Object) {
    let claim = lab.claim(pod.node(), json!({})).await;

    claim.until("it waits or is done", |claim| !claim.blockers().is_empty() || claim.is("Ready")).await;
    claim.keeps_waiting(secs(2)).await;
    assert_eq!(claim.blocked_by("WaitingForCompletion").await.pod, pod.key());
    assert!(lab.is_untouched(pod).await);
    lab.script(pod, State::Succeeded).await;
    claim.ready().await;
}

#[tokio::test]
async fn four_workflow_pods_all_go_after_patience() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let workflow = custom_owner("Workflow", "nightly");
    let mut steps = Vec::new();
    for name in ["a", "b", "c", "d"] {
        steps.push(workflow_pod(&lab, name, &node, &workflow).await);
    }
    let audit = lab.audit();

    let status = lab.claim_with_patience(&node, secs(4)).await.ready().await;

    for pod in &steps {
        let waited = audit.evicted(pod).await.received.duration_since(status.time("/status/admission/at"));
        assert!(waited.as_secs() >= 4, "{} left after {waited}", pod.name());
    }
}

#[tokio::test]
async fn a_workflow_pod_that_finishes_within_patience_is_never_evicted() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    is_waited_for(&lab, &workflow_pod(&lab, "step", &node, &custom_owner("Workflow", "nightly")).await).await;
}

#[tokio::test]
async fn a_task_under_a_budget_is_asked_to_move_at_once() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = workflow_pod(&lab, "vm", &node, &custom_owner("VirtualMachine", "vm")).await;
    lab.budget("vm", json!({"minAvailable": 0})).await;

    lab.claim_with_patience(&node, FOREVER).await.ready().await;

    assert_eq!(lab.find(POD, pod.name()).await, None);
}

#[tokio::test]
async fn a_job_that_allows_no_retry_is_waited_for() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.job("migrate").on(&[&node]).spec(json!({"backoffLimit": 0})).create_one().await;
    is_waited_for(&lab, &pod).await;
}

#[tokio::test]
async fn a_pod_that_is_safe_to_evict_on_completion_is_waited_for() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let job = lab.job("render").on(&[&node]);
    let pod = job.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion").create_one().await;
    is_waited_for(&lab, &pod).await;
}

/// A Job with the default `backoffLimit` of 6 has seven pods on the drained nodes.
async fn six_go_and_the_seventh_is_waited_for(lab: &Lab, drained: &[&String]) {
    let claims = lab.claim_together(drained).await;

    // The Job's own count of failures can lag for as long as it backs off, so this counts the pods.
    let is_left = |pod: &Object| pod.is_serving() && drained.iter().any(|node| *node == pod.node());
    let six_have_gone = |pods: &[Object]| pods.iter().filter(|pod| is_left(pod)).count() <= 1;
    lab.until_all(POD, Select::app("batch"), "six are evicted", six_have_gone).await;
    lab.stays(JOB, "batch", secs(3), "the Job goes on", |job| !job.is("FailureTarget") && !job.is("Failed")).await;
    let left: Vec<_> = lab.pods("batch").await.into_iter().filter(is_left).collect();
    let [last] = &left[..] else { panic!("{left:#?}") };
    let waits = |claim: &Object| claim.blocker("WaitingForCompletion").is_some_and(|it| it.pod == last.key());
    lab.until_any(CLAIM, Select::All, "a claim waits for it", waits).await;

    lab.script(last, State::Succeeded).await;
    for claim in claims {
        claim.ready().await;
    }
}

#[tokio::test]
async fn of_seven_pods_of_a_job_only_as_many_are_evicted_as_it_will_retry() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    lab.job("batch").on(&[vec![&node; 7], vec![&spare]].concat()).fails_when_stopped().create().await;
    six_go_and_the_seventh_is_waited_for(&lab, &[&node]).await;
}

#[tokio::test]
async fn a_jobs_retries_are_counted_across_two_drains() {
    let lab = Lab::shared().await;
    let [first, second, spare] = lab.nodes().await;
    let homes = [vec![&first; 4], vec![&second; 3], vec![&spare]].concat();
    lab.job("batch").on(&homes).fails_when_stopped().create().await;
    six_go_and_the_seventh_is_waited_for(&lab, &[&first, &second]).await;
}

#[tokio::test]
async fn a_job_that_ignores_disruptions_has_all_its_pods_evicted() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    let spec = json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}});
    lab.job("batch").on(&[&node; 2]).spec(spec).fails_when_stopped().create().await;

    lab.claim(&node, json!({})).await.ready().await;

    lab.until_serving("batch", 2).await;
    assert!(!lab.get(JOB, "batch").await.is("Failed"));
}

#[tokio::test]
async fn do_not_disrupt_for_half_an_hour_holds_a_new_pod_and_not_one_that_is_an_hour_old() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let marked = |name| lab.job(name).on(&[&node]).annotation(DO_NOT_DISRUPT, "30m").create_one();
    let old = marked("old").await;
    lab.patch_status(POD, old.name(), json!({"startTime": format!("{:.0}", jiff::Timestamp::now() - secs(3600))}))
        .await;
    let new = marked("new").await;

    let claim = lab.claim(&node, json!({})).await;

    lab.until_leaving(&old).await;
    assert_eq!(claim.blocked_by("WaitingForCompletion").await.pod, new.key());
    assert!(lab.is_untouched(&new).await);
}

#[tokio::test]
async fn do_not_disrupt_ends_by_itself_when_its_time_is_up() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.job("warm").on(&[&node]).annotation(DO_NOT_DISRUPT, "6s").create_one().await;
    let audit = lab.audit();

    lab.claim(&node, json!({})).await.ready().await;

    let age = audit.evicted(&pod).await.received.duration_since(pod.time("/status/startTime"));
    assert!(age.as_secs() >= 6, "it left at the age of {age}");
}

#[tokio::test]
async fn do_not_disrupt_on_a_jobs_pod_that_cannot_start_needs_a_person() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.job("train").on(&[&node]).annotation(DO_NOT_DISRUPT, "true").state(State::Pending).create_one().await;
    lab.fail_to_pull(&pod).await;

    let claim = lab.claim(&node, json!({})).await;

    let blocker = claim.stalled_by("WaitingForCompletion").await;
    assert_eq!((&blocker.pod, blocker.remedy.as_str()), (&pod.key(), "EvictRule"));
    assert_contains!(blocker.message, "ImagePullBackOff");
    claim
        .edit(json!({"drain": {"rules": [{"podSelector": {"matchLabels": {"app": "train"}}, "action": "Evict"}]}}))
        .await;
    claim.ready().await;
}
