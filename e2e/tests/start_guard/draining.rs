//! Drains whose replacements the guard stops.

use crate::*;

#[tokio::test]
async fn a_drain_takes_no_more_pods_of_a_workload_whose_replacement_was_stopped() {
    let lab = guarded(&[]).await;
    let [node] = lab.nodes().await;
    let (web, api) =
        tokio::join!(lab.deployment("web").on(&[&node]).create_one(), lab.deployment("api").on(&[&node]).create_one());
    lab.script_later_pods("web", State::Pending);
    let claim = lab.claim(&node, json!({})).await;
    let replacement = async |earlier: &str| {
        let is_new = |pod: &Object| pod.phase() == "Pending" && !pod.node().is_empty() && pod.uid() != earlier;
        lab.until_any(POD, Select::app("web"), "a replacement is bound", is_new).await
    };
    let first = replacement("").await;

    lab.fail(&first, Fault::Sandbox, CAP).await;

    let blocker = claim.blocked_by("ReplacementFailing").await;
    assert_eq!((blocker.pod, blocker.needs_action), (web.key(), true));
    assert_contains!(blocker.message, first.key(), "no IP addresses");
    lab.until_leaving(&api).await;
    let second = replacement(first.uid()).await;
    claim.stays(secs(1), "it still blocks", |claim| claim.blocker("ReplacementFailing").is_some()).await;
    assert!(lab.is_untouched(&web).await);

    lab.script(&second, State::Ready).await;
    claim.ready().await;
}

#[tokio::test]
async fn drains_go_on_when_the_guard_may_not_watch_events() {
    let lab = Lab::with_stopped_operator().await;
    let [node, _spare] = lab.nodes().await;
    let core = "pods pods/eviction nodes nodes/status namespaces services persistentvolumes persistentvolumeclaims";
    let groups =
        ["apps", "batch", "policy", "drydock.dev", "storage.k8s.io", "networking.k8s.io", "coordination.k8s.io"];
    let rules = json!([
        {"apiGroups": [""], "resources": Vec::from_iter(core.split(' ')), "verbs": ["*"]},
        {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
    ]);
    let rbac = "rbac.authorization.k8s.io/v1";
    lab.create(json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": lab.name}, "rules": rules}))
        .await;
    lab.kubectl(&["create", "clusterrolebinding", &lab.name, "--clusterrole", &lab.name, "--user", user::NOBODY])
        .await
        .ok();
    lab.operator().start_with(Launch { kubeconfig: Some(lab.kubeconfig(user::NOBODY)), ..Launch::default() }).await;
    let complaint = "the start guard is not running: cannot watch events";
    eventually("it says what it lacks", async || lab.operator().log().contains(complaint).then_some(())).await;

    lab.deployment("web").on(&[&node]).create().await;
    lab.claim(&node, json!({})).await.ready().await;
}
