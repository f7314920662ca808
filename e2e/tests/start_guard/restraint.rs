//! What the guard leaves alone.

use std::sync::Arc;

use drydock_e2e::object::merged;
use tokio::sync::{Notify, Semaphore};

use crate::*;

#[tokio::test]
async fn forged_events_waits_that_may_heal_and_opt_outs_stop_nothing() {
    let lab = guarded(&[]).await;
    let [node] = lab.nodes().await;
    let (neighbour, off) = (lab.neighbour().await, ("drydock.dev/start-guard", "off"));
    neighbour.patch(NAMESPACE, &neighbour.name, json!({"metadata": {"labels": {off.0: off.1}}})).await;
    let deployment = |name| lab.deployment(name).on(&[&node]).state(State::Pending);
    let pods = tokio::join!(
        lab.deployment("running").on(&[&node]).create_one(),
        deployment("secret").create_one(),
        deployment("volume").create_one(),
        deployment("victim").create_one(),
        deployment("excused").annotation(off.0, off.1).create_one(),
        deployment("tenant").in_namespace(&neighbour.name).create_one(),
    );
    let (running, secret, volume, victim, excused, tenant) = &pods;
    lab.fail(secret, Fault::MissingSecret, 99).await;
    lab.fail(volume, Fault::MissingVolume, 99).await;
    lab.fail(excused, Fault::Sandbox, 99).await;
    lab.fail(tenant, Fault::Sandbox, 99).await;
    for pod in [running, secret] {
        lab.create(Fault::Sandbox.event_about(pod, "sandbox", 99)).await;
        lab.create(Fault::Container.event_about(pod, "container", 99)).await;
    }
    // The server lets an Event of this form speak about another namespace.
    lab.show_fault(victim, Fault::Sandbox).await;
    let from_next_door = json!({
        "metadata": {"namespace": neighbour.name},
        "eventTime": format!("{:.6}", jiff::Timestamp::now()),
        "action": "CreateSandbox",
        "reportingComponent": "kubelet",
        "reportingInstance": node,
    });
    lab.create(merged(Fault::Sandbox.event_about(victim, "sandbox", 99), from_next_door)).await;

    caught_up(&lab, &node).await;

    for pod in [running, secret, volume, victim, excused, tenant] {
        assert!(!is_stopped(&lab, pod).await, "{}", pod.key());
    }
    neighbour.patch(NAMESPACE, &neighbour.name, json!({"metadata": {"labels": {off.0: null}}})).await;
    until_stopped(&lab, tenant).await;
}

#[tokio::test]
async fn a_pod_that_starts_while_the_write_is_on_its_way_is_left_alone() {
    let lab = guarded(&[]).await;
    let [node] = lab.nodes().await;
    let pod = pending(&lab, "web", &node).await;
    let (arrived, gate) = (Arc::new(Notify::new()), Arc::new(Semaphore::new(0)));
    let held = (arrived.clone(), gate.clone());
    let _webhook = lab
        .hold_deadlines(&pod, move || {
            let (arrived, gate) = held.clone();
            async move {
                arrived.notify_one();
                let _ = gate.acquire().await;
            }
        })
        .await;
    let audit = lab.audit();
    lab.fail(&pod, Fault::Sandbox, CAP).await;
    tokio::time::timeout(drydock_e2e::wait::PATIENCE, arrived.notified()).await.expect("the guard writes");

    lab.script(&pod, State::Ready).await;
    lab.until_serving("web", 1).await;
    gate.close();

    let write = audit.until("the write is answered", |it| it.user == user::OPERATOR && it.is("patch", "pods")).await;
    assert_eq!(write.code, 409);
    caught_up(&lab, &node).await;
    assert!(!is_stopped(&lab, &pod).await);
}

#[tokio::test]
async fn report_mode_tells_once_and_off_does_nothing() {
    let lab = guarded(&["--start-guard=report"]).await;
    let [node] = lab.nodes().await;
    let pod = pending(&lab, "web", &node).await;
    lab.fail(&pod, Fault::Sandbox, CAP).await;
    assert_contains!(verdict(&lab, &pod).await, "Not stopped", "only reports", "no IP addresses");
    lab.fail(&pod, Fault::Sandbox, CAP + 5).await;
    lab.operator().restart().await;
    caught_up(&lab, &node).await;
    let reports = Select::Fields(format!("involvedObject.name={},reason={EXCEEDED}", pod.name()));
    assert_eq!(lab.list(EVENT, reports).await.len(), 1);

    lab.operator().start_with(impatient(&[]).env("DRYDOCK_START_GUARD", "off")).await;
    lab.stays(POD, pod.name(), secs(1), "it is left", |pod| pod.annotation(START_FAILURE).is_none()).await;
    until_metric(&lab, "drydock_stuck_pods{cause=\"Sandbox\"} 0").await;

    lab.operator().start_with(impatient(&[])).await;
    until_stopped(&lab, &pod).await;
}

#[tokio::test]
async fn a_restart_does_not_end_the_backoff_of_an_owner_that_deletes_its_stopped_pods() {
    let lab = guarded(&[]).await;
    let [node] = lab.nodes().await;
    let mut pod = lab.stateful_set("db").on(&[&node]).state(State::Pending).create_one().await;
    let audit = lab.audit();
    for round in 0..3 {
        lab.fail(&pod, Fault::Sandbox, CAP).await;
        let stopped = |event: &Object| event["involvedObject"]["uid"] == pod.uid() && event["related"].is_object();
        lab.event("db-0", "it is stopped", stopped).await;
        let old = pod.uid().to_owned();
        pod = lab.until(POD, "db-0", "it is made again", |new| new.uid() != old && !new.node().is_empty()).await;
        if round == 1 {
            lab.operator().restart().await;
        }
    }

    let stops = async || {
        let writes = audit.by(user::OPERATOR).into_iter().filter(|it| it.is("patch", "pods") && it.succeeded());
        <[_; 3]>::try_from(writes.map(|write| write.received).collect::<Vec<_>>()).ok()
    };
    let [first, second, third] = eventually("three stops are logged", stops).await;
    // After the restart the time comes from an Event, which has whole seconds.
    let waits = [second.duration_since(first), third.duration_since(second)].map(|wait| wait.as_secs_f64());
    assert!(waits[0] >= 1.9 && waits[1] >= 2.9, "{waits:?}");
}
