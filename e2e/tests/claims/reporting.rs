use drydock_e2e::audit::Request;
use drydock_e2e::prelude::*;

#[tokio::test]
async fn kubectl_apply_wait_and_delete_drain_and_return_a_node() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 3]).create().await;
    let manifest = format!(
        "apiVersion: drydock.dev/v1alpha1\nkind: NodeMaintenance\nmetadata:\n  name: {node}\nspec:\n  nodeName: {node}\n"
    );
    let claim = format!("nm/{node}");

    lab.kubectl(&["apply", "-f", &lab.file("claim.yaml", manifest)]).await.ok();
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=80s", &claim]).await.ok();

    assert_eq!(lab.pods_on(&node).await, []);
    assert!(lab.node(&node).await.is_cordoned());
    lab.kubectl(&["delete", &claim]).await.ok();
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn kubectl_get_shows_the_first_blocker_and_explain_describes_the_fields() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.bare_pod("bare").on(&[&node]).create().await;
    let claim = lab.claim(&node, json!({})).await;
    claim.blocked_by("Unmanaged").await;

    assert_contains!(lab.kubectl(&["get", "nm", &claim.name]).await.ok(), node, "Draining", " 1 ", "Unmanaged", "AGE");
    assert_contains!(lab.kubectl(&["explain", "nm.spec.drain.onTimeout"]).await.ok(), "Hold", "Release", "Force");
}

#[tokio::test]
async fn every_status_write_has_every_condition_with_its_generation() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node]).stops_in(millis(300)).create().await;
    let manifest = lab.claim_manifest(&node, json!({}));
    let history = lab.record(CLAIM, Select::name(manifest["metadata"]["name"].as_str().unwrap())).await;

    lab.claim_named(lab.create(manifest).await.name()).ready().await;

    let states = history.timeline(<[_]>::to_vec).await;
    let written: Vec<_> =
        states.iter().flat_map(|(_, claims)| claims).filter(|claim| claim["status"].is_object()).collect();
    assert!(written.len() >= 2);
    for claim in written {
        for condition in ["Admitted", "Cordoned", "Drained", "Ready", "Stalled"] {
            assert!(claim.has_observed(condition), "{condition} in {claim:?}");
        }
        assert_eq!(claim.is("Ready"), claim.phase() == "Ready", "{claim:?}");
        assert!(
            !claim.is("Ready") || (claim.is("Drained") && claim.is("Cordoned") && claim.is("Admitted")),
            "{claim:?}"
        );
    }
}

#[tokio::test]
async fn the_node_carries_the_upstream_conditions_and_loses_them_on_release() {
    const ALL: [&str; 4] = ["MaintenancePlanned", "DrainInProgress", "Drained", "MaintenanceInProgress"];
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("slow").on(&[&node]).stops_in(FOREVER).create_one().await;

    let claim = lab.claim(&node, json!({"stage": "Planned"})).await;
    lab.until(NODE, &node, "it is planned", |node| node.is("MaintenancePlanned") && !node.is("DrainInProgress")).await;

    claim.edit(json!({"stage": "Drain"})).await;
    lab.until(NODE, &node, "it is draining", |node| node.is("DrainInProgress") && !node.is("Drained")).await;

    lab.let_stop(&pod).await;
    let drained = |node: &Object| node.is("Drained") && node.is("MaintenanceInProgress") && !node.is("DrainInProgress");
    lab.until(NODE, &node, "it is drained", drained).await;

    claim.release().await;
    let released = lab.node(&node).await;
    assert!(released.is("Ready") && !ALL.iter().any(|condition| released.is(condition)), "{released:?}");
}

#[tokio::test]
async fn events_tell_the_story_of_a_drain() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let pod = lab.bare_pod("bare").on(&[&node]).create_one().await;

    let claim = lab.claim(&node, json!({})).await;

    lab.event(&claim.name, "the cordon is announced", |event| event["reason"] == "Cordoned").await;
    let warns = |event: &Object| event["type"] == "Warning" && event.text("/message").contains(&pod.key());
    lab.event(&claim.name, "a Warning names the pod", warns).await;
    lab.delete(POD, "bare").await;
    lab.event(&claim.name, "Ready is announced", |event| event["reason"] == "Ready").await;
}

#[tokio::test]
async fn ready_follows_a_live_list_made_after_the_last_pod_stopped() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).stops_in(millis(300)).create_one().await;
    let audit = lab.audit();

    lab.claim_budgets_only(&node, json!({})).await.ready().await;

    let says_ready = |write: &Request| {
        write.resource == "nodemaintenances/status" && write.body.to_string().contains(r#""phase":"Ready""#)
    };
    let (stopped, ready) =
        (audit.stopped(&pod).await.received, audit.until("Ready is written", says_ready).await.received);
    let lists: Vec<_> = audit.by(user::OPERATOR).into_iter().filter(|request| request.is("list", "pods")).collect();
    let is_proof = |list: &Request| (stopped..ready).contains(&list.received) && !list.uri.contains("resourceVersion");
    assert!(lists.iter().any(is_proof), "{lists:#?}");
}

#[tokio::test]
async fn many_blockers_are_sorted_capped_and_counted() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("cache").on(&[&node; 40]).with_local_data().create().await;

    let status = lab.claim(&node, json!({})).await.becomes("Stalled").await;

    let shown: Vec<_> = status.blockers().into_iter().map(|blocker| blocker.pod).collect();
    assert!(shown.is_sorted() && (1..40).contains(&shown.len()), "{shown:?}");
    assert_eq!(status["status"]["blockerCount"], 40);
}
