//! Gets the real scheduler's verdict on every pending pod and every node, and lets it place nothing.
//!
//! An extender is told which nodes passed the filters, and then on which the pod would fit after preemption. Ours
//! notes both and turns them all down, so every pod is judged against the same cluster.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use axum::{Json, Router, extract::State, routing::post};
use drydock_e2e::{
    prelude::*,
    process::{self, Process},
    programs,
};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::{pods::OTHER_SCHEDULER, stage::Stage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Passes,
    AfterPreemption,
    Refused,
}

/// By pod and node.
#[derive(Clone, Default)]
pub struct Verdicts(Arc<Mutex<HashMap<(String, String), Verdict>>>);

impl Verdicts {
    pub fn of(&self, pod: &str, node: &str) -> Verdict {
        self.0.lock().get(&(pod.into(), node.into())).copied().unwrap_or(Verdict::Refused)
    }

    fn note(&self, call: &Object, node: &str, verdict: Verdict) {
        self.0.lock().insert((call.text("/Pod/metadata/name").into(), node.into()), verdict);
    }
}

/// Each cluster gets a new scheduler, because only at its start is it sure to have read every kind of object.
pub async fn ask(stage: &Stage) -> Verdicts {
    let verdicts = Verdicts::default();
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port on loopback");
    let scheduler = start(stage, &format!("http://{}", listener.local_addr().expect("an address")));
    let routes = Router::new().route("/filter", post(filter)).route("/preempt", post(preempt));
    let extender = tokio::spawn(axum::serve(listener, routes.with_state(verdicts.clone())).into_future());

    // The condition is written after both calls.
    let all_tried = |pods: &[Object]| {
        scheduler.assert_running();
        pods.iter().all(|pod| pod.is_not("PodScheduled"))
    };
    let pending = Select::Fields("spec.nodeName=".into());
    for pod in stage.api.until_all(POD, pending, "the scheduler has tried every pod", all_tried).await {
        assert_eq!(pod.condition("PodScheduled")["reason"], "Unschedulable", "{}", pod.message("PodScheduled"));
    }
    extender.abort();
    verdicts
}

fn start(stage: &Stage, extender: &str) -> Process {
    let plane = &stage.plane;
    let configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": plane.kubeconfig(user::CONTROL_PLANE), "qps": 1000, "burst": 2000},
        "leaderElection": {"leaderElect": false},
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": OTHER_SCHEDULER}],
        "extenders": [{"urlPrefix": extender, "filterVerb": "filter", "preemptVerb": "preempt",
            "nodeCacheCapable": true, "httpTimeout": "60s"}],
    });
    let mut command = process::command(programs::kubernetes("kube-scheduler"));
    command.arg("--config").arg(plane.scratch.write("scheduler.json", configuration.to_string()));
    command.arg("--secure-port=0").env("GOGC", "300");
    Process::spawn(command, &plane.scratch)
}

async fn filter(State(verdicts): State<Verdicts>, Json(call): Json<Value>) -> Json<Value> {
    let call = Object(call);
    let mut refused = BTreeMap::new();
    for node in call.items("/NodeNames").iter().filter_map(Value::as_str) {
        verdicts.note(&call, node, Verdict::Passes);
        refused.insert(node, "noted");
    }
    // "Unresolvable" keeps these nodes out of the search for victims.
    Json(json!({"NodeNames": [], "FailedAndUnresolvableNodes": refused}))
}

async fn preempt(State(verdicts): State<Verdicts>, Json(call): Json<Value>) -> Json<Value> {
    let call = Object(call);
    for node in call["NodeNameToMetaVictims"].as_object().expect("the candidates").keys() {
        verdicts.note(&call, node, Verdict::AfterPreemption);
    }
    Json(json!({"NodeNameToMetaVictims": {}}))
}
