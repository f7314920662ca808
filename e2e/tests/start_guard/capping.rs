//! Counting up to the cap, and what happens there.

use drydock_e2e::object::merged;

use crate::*;

#[tokio::test]
async fn a_pod_is_stopped_at_the_cap_stays_for_inspection_and_is_replaced() {
    let lab = guarded(&[]).await;
    let [node] = lab.nodes().await;
    for (app, fault, error) in [("web", Fault::Sandbox, "no IP addresses"), ("api", Fault::Container, "seccomp")] {
        let pod = pending(&lab, app, &node).await;
        lab.script_later_pods(app, State::Ready);
        lab.fail(&pod, fault, CAP - 1).await;
        caught_up(&lab, &node).await;
        assert!(!is_stopped(&lab, &pod).await);
        until_metric(&lab, &format!("drydock_stuck_pods{{cause=\"{fault:?}\"}} 1")).await;

        lab.fail(&pod, fault, CAP).await;

        let stopped = until_stopped(&lab, &pod).await;
        assert_contains!(stopped.annotation(START_FAILURE).unwrap(), "10 attempts", error);
        assert_contains!(verdict(&lab, &pod).await, "Stopped", error, node);
        lab.until_any(POD, Select::app(app), "its replacement serves", Object::is_serving).await;
        assert!(lab.is_untouched(&pod).await);
        until_metric(&lab, &format!("drydock_stuck_pods{{cause=\"{fault:?}\"}} 0")).await;
    }
    until_metric(&lab, "drydock_start_failures_total{action=\"stopped\"} 4").await;
}

#[tokio::test]
async fn split_combined_and_series_events_add_up_and_a_restart_counts_none_twice() {
    let lab = guarded(&[]).await;
    let [node] = lab.nodes().await;
    let pod = pending(&lab, "web", &node).await;
    lab.show_fault(&pod, Fault::Sandbox).await;
    for suffix in ["a", "b", "c"] {
        lab.create(Fault::Sandbox.event_about(&pod, suffix, 1)).await;
    }
    let combined = json!({"message": "(combined from similar events): Failed to create pod sandbox: again"});
    lab.create(merged(Fault::Sandbox.event_about(&pod, "combined", 4), combined)).await;
    let now = || format!("{:.6}", jiff::Timestamp::now());
    lab.create(json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": "series"},
        "regarding": {"kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()},
        "type": "Warning",
        "reason": "FailedCreatePodSandBox",
        "action": "CreateSandbox",
        "note": "still no addresses",
        "reportingController": "kubelet",
        "reportingInstance": node,
        "eventTime": now(),
        "series": {"count": 2, "lastObservedTime": now()},
    }))
    .await;
    caught_up(&lab, &node).await;
    lab.operator().restart().await;
    caught_up(&lab, &node).await;
    assert!(!is_stopped(&lab, &pod).await);

    lab.patch(EVENT, "series", json!({"series": {"count": 3, "lastObservedTime": now()}})).await;

    let stopped = until_stopped(&lab, &pod).await;
    assert_contains!(stopped.annotation(START_FAILURE).unwrap(), "10 attempts", "still no addresses");
}

#[tokio::test]
async fn age_is_waited_for_with_no_further_event_and_six_times_over_for_a_job() {
    let lab = guarded(&["--start-min-age=1s", "--start-attempts=2"]).await;
    let [node] = lab.nodes().await;
    let pod = lab.job("batch").on(&[&node]).state(State::Pending).create_one().await;
    lab.fail(&pod, Fault::Sandbox, 2).await;

    let stopped = until_stopped(&lab, &pod).await;

    let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap();
    let at = time(stopped.annotation("drydock.dev/start-failure-at").unwrap());
    assert!(at.duration_since(time(pod.text("/metadata/creationTimestamp"))).as_secs() >= 6);
}

#[tokio::test]
async fn status_lists_stuck_pods_by_node_and_cause_without_an_operator() {
    let lab = Lab::with_stopped_operator().await;
    let [node, other] = lab.nodes().await;
    let (web, api, db) =
        tokio::join!(pending(&lab, "web", &node), pending(&lab, "api", &other), pending(&lab, "db", &node));
    lab.fail(&web, Fault::Sandbox, 3).await;
    lab.fail(&api, Fault::Container, 1).await;
    lab.fail(&db, Fault::MissingSecret, 5).await;

    let text = lab.drydock(&["status"]).await.stdout;
    assert_contains!(
        text,
        format!("{node}: cannot create a sandbox for 1 pod\n  {} (3 attempts): no IP addresses", web.key()),
        format!("{other}: cannot create a container for 1 pod\n  {} (1 attempt)", api.key()),
    );
    assert!(!text.contains(&db.key()), "{text}");

    let json = Object(lab.drydock(&["status", &node, "-o", "json"]).await.json());
    let [stuck] = json.items("/stuckPods") else { panic!("{json:?}") };
    assert_eq!((&stuck["pod"], &stuck["cause"], &stuck["attempts"]), (&json!(web.key()), &json!("Sandbox"), &json!(3)));
}

#[tokio::test]
async fn bad_settings_are_refused_by_name() {
    let lab = Lab::with_stopped_operator().await;
    for flag in ["--start-guard=maybe", "--start-attempts=0", "--start-min-age=5"] {
        let output = lab.drydock(&["run", flag]).await;
        assert_eq!(output.code, Some(2));
        assert_contains!(output.stderr, flag.split('=').next().unwrap());
    }
}
