//! One pod's life on a simulated kubelet.

use std::net::Ipv4Addr;
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::now;
use crate::api::kinds::POD;
use crate::api::{Answer, Api};
use crate::object::Object;
use crate::wait::{millis, secs};

/// The annotation that holds a pod's [`Script`] as JSON. Changing it takes effect at once.
pub const SCRIPT: &str = "lab.drydock.dev/script";

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Script {
    /// From being bound until it reaches `state`.
    pub start_ms: u64,
    /// From being deleted until it has stopped, unless its grace period ends first.
    pub stop_ms: u64,
    pub state: State,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub enum State {
    #[default]
    Ready,
    /// Running, but failing its readiness probe.
    NotReady,
    CrashLoop,
    /// Never started. Its status is the scenario's to write, until it is deleted or its deadline passes.
    Pending,
    Succeeded,
    Failed,
}

impl Script {
    pub fn of(pod: &Object) -> Self {
        pod.annotation(SCRIPT).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn annotation(self) -> String {
        json!(self).to_string()
    }
}

impl From<State> for Script {
    fn from(state: State) -> Self {
        Self { state, ..Self::default() }
    }
}

/// What the API server last said about the pod.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    script: Script,
    state: State,
    /// Set once it is deleted.
    grace: Option<Duration>,
    deadline: Option<Duration>,
}

impl From<&Object> for Seen {
    fn from(pod: &Object) -> Self {
        let state = match pod.phase() {
            "Succeeded" => State::Succeeded,
            "Failed" => State::Failed,
            "Running" if pod.is("Ready") => State::Ready,
            "Running" if pod["status"]["containerStatuses"][0]["state"]["waiting"].is_object() => State::CrashLoop,
            "Running" => State::NotReady,
            _ => State::Pending,
        };
        Self {
            script: Script::of(pod),
            state,
            grace: pod["metadata"]["deletionGracePeriodSeconds"].as_u64().map(secs),
            deadline: pod["spec"]["activeDeadlineSeconds"].as_u64().map(secs),
        }
    }
}

enum Step {
    Report(State),
    Expire,
    Remove,
}

impl Seen {
    /// What to do next, and when.
    fn next_step(self, bound: Instant, deleted: Option<Instant>) -> Option<(Instant, Step)> {
        let finished = matches!(self.state, State::Succeeded | State::Failed);
        if let Some((deleted, grace)) = deleted.zip(self.grace) {
            return Some(match self.state {
                _ if finished => (deleted, Step::Remove),
                State::Pending | State::CrashLoop => (deleted, Step::Report(State::Failed)),
                _ if millis(self.script.stop_ms) > grace => (deleted + grace, Step::Report(State::Failed)),
                _ => (deleted + millis(self.script.stop_ms), Step::Report(State::Succeeded)),
            });
        }
        if finished {
            return None;
        }
        let behind = self.script.state != State::Pending && self.script.state != self.state;
        let start = behind.then(|| (bound + millis(self.script.start_ms), Step::Report(self.script.state)));
        let expiry = self.deadline.map(|deadline| (bound + deadline, Step::Expire));
        start.into_iter().chain(expiry).min_by_key(|(at, _)| *at)
    }
}

pub(super) struct Worker {
    api: Api,
    name: String,
    uid: String,
    address: String,
    /// When the kubelet took it on, and when its containers started. Neither ever changes.
    accepted: String,
    started: OnceLock<String>,
    /// The name and image of each.
    containers: Vec<(Value, Value)>,
}

impl Worker {
    pub(super) fn new(api: &Api, pod: &Object, serial: u32) -> Self {
        Self {
            api: api.in_namespace(pod.namespace()),
            name: pod.name().into(),
            uid: pod.uid().into(),
            address: Ipv4Addr::from_bits(Ipv4Addr::new(10, 128, 0, 0).to_bits() + serial).to_string(),
            accepted: now(),
            started: OnceLock::new(),
            containers: pod
                .items("/spec/containers")
                .iter()
                .map(|it| (it["name"].clone(), it["image"].clone()))
                .collect(),
        }
    }

    pub(super) async fn run(self, mut changes: watch::Receiver<Seen>, mut on: watch::Receiver<bool>) {
        let (bound, mut deleted) = (Instant::now(), None);
        let mut seen = *changes.borrow_and_update();
        let mut removed = false;
        loop {
            if seen.grace.is_some() {
                deleted.get_or_insert_with(Instant::now);
            }
            let next = seen.next_step(bound, deleted).filter(|_| *on.borrow_and_update() && !removed);
            let due = async {
                let Some((at, step)) = next else { return std::future::pending().await };
                if at > Instant::now() {
                    tokio::time::sleep_until(at).await;
                }
                step
            };
            tokio::select! {
                biased;
                changed = changes.changed() => match changed {
                    Ok(()) => seen = *changes.borrow_and_update(),
                    Err(_) => return,
                },
                Ok(()) = on.changed() => {}
                step = due => match self.take(&step).await {
                    // A finalizer may keep it for a while yet.
                    Ok(_) if matches!(step, Step::Remove) => removed = true,
                    Ok(pod) => seen = Seen::from(&pod),
                    Err(_) => tokio::time::sleep(millis(200)).await,
                },
            }
        }
    }

    async fn take(&self, step: &Step) -> Answer {
        let status = match step {
            Step::Remove => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}});
                return self.api.try_delete(POD, &self.name, options).await;
            }
            Step::Report(state) => self.status(*state),
            Step::Expire => {
                let message = "Pod was active on the node longer than the specified deadline";
                crate::object::merged(
                    self.status(State::Failed),
                    json!({"reason": "DeadlineExceeded", "message": message}),
                )
            }
        };
        self.api.try_patch_status(POD, &self.name, json!({"metadata": {"uid": self.uid}, "status": status})).await
    }

    fn status(&self, state: State) -> Value {
        let now = now();
        let started = || self.started.get_or_init(|| now.clone());
        let exited = |code: i32, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started(), "finishedAt": now}});
        let (phase, container) = match state {
            State::Ready | State::NotReady => ("Running", json!({"running": {"startedAt": started()}})),
            State::CrashLoop => ("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}})),
            State::Pending => ("Pending", json!({"waiting": {"reason": "ContainerCreating"}})),
            State::Succeeded => ("Succeeded", exited(0, "Completed")),
            State::Failed if self.started.get().is_none() => {
                ("Failed", json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}))
            }
            State::Failed => ("Failed", exited(137, "Error")),
        };
        let ready = state == State::Ready;
        let conditions = [("PodScheduled", true), ("PodReadyToStartContainers", phase == "Running"), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)]
            .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now}));
        let restarts = if state == State::CrashLoop { 5 } else { 0 };
        let containers = self.containers.iter().map(|(name, image)| {
            json!({"name": name, "image": image, "imageID": "", "ready": ready, "restartCount": restarts, "state": container})
        });
        json!({
            "phase": phase,
            "startTime": self.accepted,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": conditions,
            "containerStatuses": containers.collect::<Vec<_>>(),
        })
    }
}
