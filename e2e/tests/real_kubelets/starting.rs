//! The start guard, against failures that containerd really has.

use drydock_e2e::object::merged;
use drydock_e2e::operator::Launch;
use drydock_e2e::prelude::*;
use drydock_e2e::real::RealLab;

use crate::busybox;

const START_FAILURE: &str = "drydock.dev/start-failure";

fn failing_sandbox() -> Value {
    let sysctls = json!([{"name": "net.ipv4.ip_local_port_range", "value": "9 1"}]);
    merged(busybox(json!({})), json!({"securityContext": {"sysctls": sysctls}}))
}

fn failing_container() -> Value {
    busybox(json!({"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": "absent.json"}}}))
}

async fn failures(lab: &Lab, pod: &str) -> u64 {
    let events = lab.list(EVENT, Select::Fields(format!("involvedObject.name={pod},source=kubelet"))).await;
    let failed = events.iter().filter(|event| event.text("/reason").starts_with("Failed"));
    failed.map(|event| event["count"].as_u64().unwrap()).sum()
}

#[tokio::test]
async fn pods_that_cannot_be_created_are_stopped_and_those_that_wait_are_left() {
    let Some(lab) = RealLab::enter(Options { operator: false, ..Options::default() }).await else { return };
    lab.operator().start_with(Launch::args(&["--start-attempts=3", "--start-min-age=1s"])).await;
    let [node] = lab.real_nodes().await;
    let volume = json!({"volumes": [{"name": "keys", "secret": {"secretName": "late"}}]});
    for (name, spec) in [
        ("sandbox", failing_sandbox()),
        ("container", failing_container()),
        ("secret-in-env", busybox(json!({"envFrom": [{"secretRef": {"name": "late"}}]}))),
        ("secret-volume", merged(busybox(json!({"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]})), volume)),
        ("image", busybox(json!({"image": "lab.invalid/absent:1", "imagePullPolicy": "Never"}))),
    ] {
        lab.bare_pod(name).on(&[&node]).pod_spec(spec).pod_spec(json!({"restartPolicy": "Never"})).submit().await;
    }
    lab.static_pod(&node, "static", failing_sandbox());

    for (name, cause) in [("sandbox", "ip_local_port_range"), ("container", "absent.json")] {
        let pod = lab.until(POD, name, "it has failed", |pod| pod.phase() == "Failed").await;
        assert_eq!(pod.text("/status/reason"), "DeadlineExceeded");
        assert_contains!(pod.annotation(START_FAILURE).unwrap(), "attempts to create", name, cause);
        let described = lab.kubectl(&["describe", "pod", "-n", &lab.name, name]).await.ok();
        let event = described.lines().find(|line| line.contains("StartRetriesExceeded")).expect(&described);
        assert_contains!(event, cause);
    }
    let mirror = format!("static-{node}");
    let report = lab.event(&mirror, "it is reported", |event| event["reason"] == "StartRetriesExceeded").await;
    assert_contains!(report.text("/message"), "static pod", "ip_local_port_range");

    for name in ["secret-in-env", "secret-volume", "image"] {
        eventually("it is well past the cap", async || (failures(&lab, name).await > 3).then_some(())).await;
    }
    for name in ["secret-in-env", "secret-volume", "image", &mirror] {
        let pod = lab.get(POD, name).await;
        assert!(pod["spec"]["activeDeadlineSeconds"].is_null(), "{pod:?}");
    }
    let counts = async || [failures(&lab, "sandbox").await, failures(&lab, "container").await];
    let (stopped_at, mirror_at) = (counts().await, failures(&lab, &mirror).await);

    lab.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "late"}})).await;
    for name in ["secret-in-env", "secret-volume"] {
        lab.until(POD, name, "it starts once the Secret is there", Object::is_serving).await;
    }

    // The static pod is the clock: the others would have been tried again by the time that it has been, twice.
    eventually("it is tried again", async || (failures(&lab, &mirror).await >= mirror_at + 2).then_some(())).await;
    assert_eq!(counts().await, stopped_at, "the kubelet goes on trying");
}
