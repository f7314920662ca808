//! kubectl drain's flags keep their meaning.

use drydock_e2e::prelude::*;

use crate::{blocked_node, claims, exits};

#[tokio::test]
async fn daemon_set_pods_stay_and_only_an_explicit_false_refuses() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let daemon = lab.daemon_set("logs").create_one().await;

    assert_contains!(exits(1, lab.drydock(&["drain", &node, "--ignore-daemonsets=false"]).await), daemon.key());
    assert_eq!(claims(&lab).await, []);

    lab.drydock(&["drain", "--ignore-daemonsets", &node]).await.ok();
    assert!(lab.is_untouched(&daemon).await);
}

#[tokio::test]
async fn the_grace_period_is_sent_unless_it_is_negative() {
    for (given, sent) in [("7", json!(7)), ("-1", Value::Null)] {
        let lab = Lab::shared().await;
        let [node, _spare] = lab.nodes().await;
        let (pod, audit) = (lab.deployment("web").on(&[&node]).create_one().await, lab.audit());

        lab.drydock(&["drain", &node, "--grace-period", given]).await.ok();

        assert_eq!(audit.evicted(&pod).await.body["deleteOptions"]["gracePeriodSeconds"], sent);
    }
}

#[tokio::test]
async fn a_pod_selector_moves_the_pods_that_kubectl_would() {
    let lab = Lab::shared().await;
    let [ours, theirs, _spare] = lab.nodes().await;
    for (app, tier) in [("web", "front"), ("api", "back"), ("db", "back")] {
        lab.deployment(app).on(&[&ours, &theirs]).label("tier", tier).create().await;
    }
    lab.cordon(&theirs).await;
    let selector = "--pod-selector=tier in (back,middle),app!=db";

    lab.drydock(&["drain", &ours, selector]).await.ok();
    lab.kubectl(&["drain", &theirs, selector]).await.ok();

    for node in [ours, theirs] {
        let pods = lab.pods_on(&node).await;
        assert_eq!(pods.iter().filter_map(|pod| pod.label("app")).collect::<Vec<_>>(), ["db", "web"]);
    }
}

#[tokio::test]
async fn disable_eviction_goes_past_a_budget_unless_a_policy_forbids_it() {
    let lab = Lab::shared().await;
    let node = blocked_node(&lab).await;
    lab.policy(json!({"forbidForce": true})).await;
    assert_contains!(exits(1, lab.drydock(&["drain", &node, "--disable-eviction"]).await), "forbidForce");
    assert_eq!(claims(&lab).await, []);

    lab.policy(json!({"forbidForce": false})).await;
    let audit = lab.audit();
    lab.drydock(&["drain", &node, "--disable-eviction"]).await.ok();

    assert_eq!(lab.pods_on(&node).await, []);
    assert!(!audit.all().iter().any(|request| request.is_eviction()));
}

#[tokio::test]
async fn a_dry_run_prints_the_plan_and_writes_nothing() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let (bare, audit) = (lab.bare_pod("debug").on(&[&node]).create_one().await, lab.audit());

    for flag in ["--dry-run", "--dry-run=client", "--dry-run=server"] {
        assert_contains!(exits(1, lab.drydock(&["drain", flag, &node]).await), "Unmanaged", bare.key());
    }
    assert_contains!(lab.drydock(&["roll", &node, "--dry-run", "--force", "--", "false"]).await.ok(), "nothing blocks");

    assert!(!audit.by(user::CLI).iter().any(|request| request.is_write()));
    lab.drydock(&["drain", &node, "--dry-run=none", "--force"]).await.ok();
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn the_pods_that_a_selector_skips_are_counted_and_one_that_matches_none_is_warned_of() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let web = lab.deployment("web").on(&[&node]).create_one().await;
    let db = lab.deployment("db").on(&[&node]).create_one().await;

    let said = lab.drydock(&["drain", &node, "--pod-selector=app=nothing"]).await.ok();
    assert_contains!(said, "matches no pod", "2 workload pods", web.key(), db.key(), "drained, 2 pods skipped");
    let status = lab.drydock(&["status", &node]).await.ok();
    let fourth_column = status.lines().take(2).filter_map(|line| line.split_whitespace().nth(3));
    assert_eq!(fourth_column.collect::<Vec<_>>(), ["SKIPPED", "2"]);

    let ignored = ["--request-timeout=5s", "--chunk-size=9", "--skip-wait-for-delete-timeout=0"];
    let said = lab.drydock(&[&["drain", &node, "--pod-selector=app=web"][..], &ignored].concat()).await.ok();
    assert_contains!(said, "skips 1 workload pod", db.key(), "drained, 1 pod skipped");
    assert!(!said.contains("matches no pod"));
}
