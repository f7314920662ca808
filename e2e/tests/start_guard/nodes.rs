//! Failures that point to a node, or to the whole cluster.

use crate::*;

const CONDITION: &str = "StartFailures";

/// In each of two namespaces, a workload runs on `good` and cannot start on `bad`.
async fn break_node(lab: &Lab, bad: &String, good: &String) {
    let mut pods = Vec::new();
    for team in ["x", "y"] {
        let namespace = lab.create_namespace(&format!("{bad}-{team}")).await.namespace;
        let workload = lab.deployment("web").in_namespace(&namespace).on(&[bad, good]).state(State::Pending);
        let [stuck, fine] = workload.create().await.try_into().unwrap();
        lab.script(&fine, State::Ready).await;
        lab.in_namespace(&namespace).until(POD, fine.name(), "it runs", Object::is_serving).await;
        pods.push(stuck);
    }
    for pod in &pods {
        lab.fail(pod, Fault::Sandbox, CAP).await;
    }
    let node = lab.until(NODE, bad, "it is blamed", |node| node.is(CONDITION)).await;
    assert_contains!(node.message(CONDITION), pods[0].namespace(), pods[1].namespace());
    for pod in &pods {
        until_stopped(lab, pod).await;
    }
}

async fn claims_on(lab: &Lab, node: &str) -> Vec<Object> {
    lab.list(CLAIM, Select::All).await.into_iter().filter(|claim| claim.node() == node).collect()
}

#[tokio::test]
async fn a_bad_node_is_marked_then_quarantined_within_the_limits_and_returns_when_pods_start() {
    let lab = guarded(&[]).await;
    let [bad, worse, good] = lab.nodes().await;
    break_node(&lab, &bad, &good).await;
    caught_up(&lab, &good).await;
    assert_eq!(claims_on(&lab, &bad).await, [], "no policy asks for quarantine");
    assert!(lab.node(&good).await.condition(CONDITION).is_null());

    lab.policy(json!({"quarantine": true, "maxUnavailable": 1})).await;
    lab.until(NODE, &bad, "it is cordoned", Object::is_cordoned).await;
    assert_eq!(claims_on(&lab, &bad).await[0]["spec"]["stage"], "Cordon");
    break_node(&lab, &worse, &good).await;
    lab.until_any(CLAIM, Select::All, "it waits", |claim| claim.node() == worse && claim.phase() == "Queued").await;
    assert!(!lab.node(&worse).await.is_cordoned());

    lab.operator().restart().await;
    until_metric(&lab, "drydock_start_failure_nodes 2").await;
    lab.bare_pod("agent").on(&[&bad]).create().await;
    lab.until(NODE, &bad, "it has recovered", |node| node.is_not(CONDITION) && !node.is_cordoned()).await;

    let quarantined = |node: &Object| node.is_cordoned() && node.condition(CONDITION)["reason"] == "Quarantined";
    lab.until(NODE, &worse, "it takes the slot", quarantined).await;
    lab.claim_named(claims_on(&lab, &worse).await[0].name()).release().await;
    lab.until(NODE, &worse, "it is given back", |node| node.is_not(CONDITION) && !node.is_cordoned()).await;
    lab.operator().restart().await;
    caught_up(&lab, &good).await;
    assert_eq!(claims_on(&lab, &worse).await, []);

    lab.operator().start_with(impatient(&["--start-guard=off"])).await;
    lab.until(NODE, &bad, "the condition is removed", |node| node.condition(CONDITION).is_null()).await;
}

#[tokio::test]
async fn uninstall_takes_back_the_condition_and_the_quarantine() {
    let lab = guarded(&[]).await;
    let [bad, good] = lab.nodes().await;
    lab.policy(json!({"quarantine": true})).await;
    break_node(&lab, &bad, &good).await;
    lab.until(NODE, &bad, "it is cordoned", Object::is_cordoned).await;
    lab.operator().kill().await;

    lab.drydock(&["uninstall", "--yes"]).await.ok();

    let node = lab.node(&bad).await;
    assert!(node.condition(CONDITION).is_null() && !node.is_cordoned(), "{node:?}");
    assert_eq!(claims_on(&lab, &bad).await, []);
}

#[tokio::test]
async fn a_cluster_wide_failure_is_only_reported_at_a_limited_rate_until_it_is_over() {
    const PODS: usize = 36;
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    let [a, b, c] = lab.nodes().await;
    let mut pods = Vec::new();
    for app in ["web", "api", "db"] {
        pods.extend(lab.deployment(app).on(&[&a, &b, &c].repeat(PODS / 9)).state(State::Pending).create().await);
    }
    futures::future::join_all(pods.iter().map(|pod| lab.fail(pod, Fault::Sandbox, CAP))).await;
    let (audit, start) = (lab.audit(), jiff::Timestamp::now());
    lab.operator().start_with(impatient(&[])).await;

    for pod in &pods {
        assert_contains!(verdict(&lab, pod).await, "Not stopped", "across the cluster");
    }
    until_metric(&lab, "drydock_start_guard_braked 1").await;
    let writes = async || {
        let writes: Vec<_> = audit.by(user::OPERATOR).into_iter().filter(|it| it.is("create", "events")).collect();
        (writes.len() >= PODS).then_some(writes)
    };
    let writes = eventually("the reports are logged", writes).await;
    assert_eq!(writes.len(), PODS);
    assert!(writes[PODS - 1].received.duration_since(start).as_secs() >= 3, "20 at once, then 5 a second");
    assert!(!audit.by(user::OPERATOR).iter().any(|it| it.is_write() && it.resource == "pods"));

    let (left, healed): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.node() == a);
    futures::future::join_all(healed.iter().map(|pod| lab.script(pod, State::Ready))).await;
    let stopped = |pod: &Object| pod.phase() == "Failed" && left.iter().any(|left| left.uid() == pod.uid());
    lab.until_any(POD, Select::All, "the guard acts again", stopped).await;
}
