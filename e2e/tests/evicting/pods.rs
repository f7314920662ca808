use drydock_e2e::prelude::*;

#[tokio::test]
async fn a_pod_in_a_terminating_namespace_is_waited_for_and_stops_nothing_else() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let doomed = lab.create_namespace(&format!("{}-doomed", lab.name)).await.namespace;
    let slow = lab.deployment("slow").in_namespace(&doomed).on(&[&node]).stops_in(FOREVER).create_one().await;
    lab.deployment("web").on(&[&node; 3]).create().await;
    lab.delete(NAMESPACE, &doomed).await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    assert_eq!(claim.blocked_by("NamespaceTerminating").await.pod, slow.key());
    lab.until_all(POD, Select::on_node(&node), "the others have left", <[_]>::is_empty).await;
    lab.until_leaving(&slow).await;
    let waiting = |claim: &Object| claim.is_not("Ready") && claim.blocker("NamespaceTerminating").is_some();
    claim.stays(secs(1), "it says what it waits for", waiting).await;

    lab.let_stop(&slow).await;
    claim.ready().await;
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn a_pod_with_a_long_grace_period_keeps_it_and_ready_waits_until_it_is_gone() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let grace = json!({"terminationGracePeriodSeconds": 60});
    let pod = lab.deployment("slow").on(&[&node]).stops_in(FOREVER).pod_spec(grace).create_one().await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    let leaving = lab.until(POD, pod.name(), "it is evicted", Object::is_terminating).await;
    assert_eq!(leaving["metadata"]["deletionGracePeriodSeconds"], 60);
    claim.stays(secs(2), "it is not drained", |claim| !claim.is("Ready") && !claim.is("Drained")).await;
    lab.let_stop(&pod).await;
    claim.ready().await;
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn a_pod_bound_after_ready_turns_it_false_and_is_moved() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.ready().await;
    // With its kubelet off, the pod cannot be gone again before the claim is looked at.
    lab.stop_kubelet(&node);

    lab.deployment("late").on(&[&node]).submit().await;

    claim.until("Ready is withdrawn", |claim| claim.is_not("Ready") && claim.is_not("Drained")).await;
    lab.until_any(POD, Select::on_node(&node), "it is evicted", Object::is_terminating).await;
    lab.bring_back(&node, json!({})).await;
    claim.ready().await;
    assert_eq!(lab.until_serving("late", 1).await[0].node(), spare);
}

#[tokio::test]
async fn pods_that_stay_terminating_on_an_unreachable_node_are_never_forced() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod =
        lab.stateful_set("db").on(&[&node]).pod_spec(json!({"terminationGracePeriodSeconds": 1})).create_one().await;
    lab.make_unreachable(&node).await;
    let audit = lab.audit();

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    assert_eq!(claim.blocked_by("NodeUnreachable").await.pod, pod.key());
    claim.stays(secs(3), "it is not Ready past the grace period", |claim| claim.is_not("Ready")).await;
    assert_eq!(lab.get(POD, "db-0").await.uid(), pod.uid());
    assert!(!audit.by(user::OPERATOR).iter().any(|request| request.is("delete", "pods")));

    lab.bring_back(&node, json!({})).await;
    claim.ready().await;
}

#[tokio::test]
async fn mirror_and_daemon_set_pods_stay_and_are_counted_as_skipped() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let agents = lab.daemon_set("agent").create().await;
    let mirror = lab.bare_pod("static").on(&[&node]).annotation("kubernetes.io/config.mirror", "hash");
    let mirror = mirror.pod_spec(json!({"nodeName": node})).create_one().await;
    lab.deployment("web").on(&[&node]).create().await;

    let status = lab.claim_budgets_only(&node, json!({})).await.ready().await;

    assert_eq!(status["status"]["pods"], json!({"total": 1, "remaining": 0, "skipped": 2}));
    for pod in agents.iter().chain([&mirror]) {
        assert!(lab.is_untouched(pod).await, "{}", pod.name());
    }
}

#[tokio::test]
async fn a_bare_pod_and_a_disk_empty_dir_block_and_name_the_fields_that_allow_them() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let bare = lab.bare_pod("bare").on(&[&node]).create_one().await;
    let cache = lab.deployment("cache").on(&[&node]).with_local_data().create_one().await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    for (reason, pod, field) in [("Unmanaged", &bare, "unmanagedPods"), ("LocalData", &cache, "emptyDir")] {
        let blocker = claim.blocked_by(reason).await;
        assert_eq!((&blocker.pod, blocker.needs_action), (&pod.key(), true));
        assert_contains!(blocker.message, field, "Evict");
    }
    claim.becomes("Stalled").await;
    assert!(lab.is_untouched(&bare).await);

    claim.edit(json!({"drain": {"unmanagedPods": "Evict"}})).await;
    lab.until_gone(POD, "bare").await;
    assert!(lab.is_untouched(&cache).await);

    claim.edit(json!({"drain": {"emptyDir": "Evict"}})).await;
    assert!(claim.ready().await.is_not("Stalled"));
}

#[tokio::test]
async fn memory_volumes_pods_marked_safe_and_finished_pods_never_block() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let in_memory = json!({"volumes": [{"name": "data", "emptyDir": {"medium": "Memory"}}]});
    let memory = lab.deployment("memory").on(&[&node]).with_local_data().pod_spec(in_memory).create_one().await;
    let safe = lab.deployment("safe").on(&[&node]).with_local_data();
    let safe = safe.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "true").create_one().await;
    lab.bare_pod("done").on(&[&node]).with_local_data().state(State::Succeeded).create().await;
    lab.bare_pod("failed").on(&[&node]).state(State::Failed).create().await;

    lab.claim_budgets_only(&node, json!({})).await.ready().await;

    assert_eq!((lab.find(POD, memory.name()).await, lab.find(POD, safe.name()).await), (None, None));
}

#[tokio::test]
async fn a_pod_stuck_past_its_grace_period_is_reported_and_not_forced() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod =
        lab.deployment("stuck").on(&[&node]).pod_spec(json!({"terminationGracePeriodSeconds": 1})).create_one().await;
    lab.stop_kubelet(&node);

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    let blocker = claim.blocked_by("StuckTerminating").await;
    assert_eq!((&blocker.pod, blocker.needs_action), (&pod.key(), true));
    assert!(lab.get(POD, pod.name()).await.is_terminating());
    lab.bring_back(&node, json!({})).await;
    claim.ready().await;
}

#[tokio::test]
async fn a_pod_that_has_stopped_keeps_its_finalizer_and_does_not_block() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let finalizers = json!(["example.com/backup"]);
    let pod = lab
        .deployment("held")
        .on(&[&node])
        .template(json!({"metadata": {"finalizers": finalizers}}))
        .create_one()
        .await;

    let status = lab.claim_budgets_only(&node, json!({})).await.ready().await;

    let held = lab.get(POD, pod.name()).await;
    assert_eq!((held.phase(), &held["metadata"]["finalizers"]), ("Succeeded", &finalizers));
    assert_eq!(status["status"]["pods"]["total"], 1);
}

#[tokio::test]
async fn a_workload_that_tolerates_the_cordon_and_keeps_coming_back_is_reported() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let tolerant = json!({"tolerations": [{"operator": "Exists"}]});
    lab.deployment("boomerang").on(&[&node]).pod_spec(tolerant).create().await;

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    let blocker = claim.blocked_by("KeepsReturning").await;
    assert_contains!(blocker.pod, "boomerang");
    assert!(blocker.needs_action);
    claim.release().await;
}
