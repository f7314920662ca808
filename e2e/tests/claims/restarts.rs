use drydock_e2e::prelude::*;

#[tokio::test]
async fn a_drain_killed_midway_is_finished_by_the_next_run_and_its_cordon_is_still_ours() {
    let lab = Lab::with_own_operator().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 4]).starts_in(millis(500)).create().await;
    lab.budget("web", json!({"maxUnavailable": 1})).await;
    let web = lab.watch_ready("web").await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;

    for left in [3, 2] {
        lab.until_all(POD, Select::on_node(&node), "another pod has left", |pods| pods.len() <= left).await;
        lab.operator().restart().await;
    }

    assert_eq!(claim.ready().await["status"]["pods"]["total"], 4);
    assert_eq!((lab.pods_on(&node).await.len(), web.fewest().await), (0, 3));
    claim.release().await;
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn claims_deleted_after_kills_at_different_steps_leave_no_cordon_behind() {
    let lab = Lab::with_stopped_operator().await;
    let mut killed = Vec::new();
    // Each round kills the operator as soon as one more of a drain's writes has been seen.
    for writes in 1..=4 {
        let [node] = lab.nodes().await;
        lab.operator().start().await;
        let claim = lab.claim(&node, json!({})).await;
        let mut changes = 0;
        lab.until_all(CLAIM, Select::name(&claim.name), "the operator has written", |claims| {
            changes += 1;
            changes >= writes || claims[0].is("Ready")
        })
        .await;
        lab.operator().kill().await;
        claim.delete().await;
        killed.push((node, claim));
    }

    lab.operator().start().await;

    for (node, claim) in killed {
        claim.gone().await;
        assert!(!lab.node(&node).await.is_cordoned(), "{node}");
    }
}

#[tokio::test]
async fn a_restart_does_not_reset_the_timeout() {
    const TIMEOUT: Duration = secs(8);
    let lab = Lab::with_own_operator().await;
    let [node] = lab.nodes().await;
    let pod = lab.job("long").on(&[&node]).stops_in(FOREVER).create_one().await;
    let claim = lab.claim_budgets_only(&node, json!({"timeout": "8s", "onTimeout": "Release"})).await;
    lab.until_leaving(&pod).await;
    claim.reaches("Draining").await;
    lab.operator().kill().await;
    claim.stays(TIMEOUT, "nothing happens while it is down", |claim| claim.phase() == "Draining").await;

    lab.operator().start().await;

    let restarted = Instant::now();
    claim.reaches("Released").await;
    assert!(restarted.elapsed() < TIMEOUT - secs(2), "the timeout ran a second time");
}

#[tokio::test]
async fn kubectl_wait_does_not_pass_on_a_condition_from_before_an_edit() {
    let lab = Lab::with_own_operator().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    let claim = lab.claim_budgets_only(&node, json!({"rules": [{"namespaces": [lab.name], "action": "Skip"}]})).await;
    claim.ready().await;
    lab.operator().kill().await;
    let name = format!("nm/{}", claim.name);

    claim.edit(json!({"drain": {"rules": null}})).await;

    let stale = lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=2s", &name]).await;
    assert_contains!(stale.stderr, "timed out");
    lab.operator().start().await;
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=80s", &name]).await.ok();
    assert_eq!(lab.find(POD, pod.name()).await, None);
}

#[tokio::test]
async fn a_restart_with_nothing_to_do_writes_nothing_and_sigterm_ends_it_cleanly() {
    let lab = Lab::with_own_operator().await;
    let [node] = lab.nodes().await;
    let claim = lab.claim(&node, json!({})).await;
    let ready = claim.ready().await;
    lab.until(NODE, &node, "it is drained", |node| node.is("Drained")).await;
    lab.until(POLICY, &lab.name, "the policy counts it", |policy| policy["status"]["inMaintenance"] == 1).await;
    assert_eq!(lab.operator().terminate().await.code, Some(0));
    let audit = lab.audit();

    lab.operator().start().await;

    claim.stays(secs(2), "the claim is not written", |claim| claim.version() == ready.version()).await;
    let writes: Vec<_> = audit.by(user::OPERATOR).into_iter().filter(|request| request.is_write()).collect();
    assert!(writes.is_empty(), "{writes:#?}");
}
