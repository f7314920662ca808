mod counting;
mod nodes;
mod stopping;

use serde_json::{Value, json};

use super::{
    Book, Settings,
    decide::{Decision, Step, decide},
    settings::Mode,
};
use crate::{
    api::marks,
    cluster::{
        World,
        model::{Pod, PodEvent},
    },
    fixtures::*,
};

const SANDBOX: &str = "FailedCreatePodSandBox";

/// A cluster whose pods were all made at second 0, under the default settings.
struct Scene {
    world: World,
    book: Book,
    settings: Settings,
}

fn waiting(reason: &str) -> Value {
    json!({"name": "main", "state": {"waiting": {"reason": reason}}})
}

fn running_since(second: i64) -> Value {
    json!({"name": "main", "state": {"running": {"startedAt": at(second)}}})
}

fn containers(statuses: &[Value]) -> Value {
    json!({"status": {"containerStatuses": statuses}})
}

fn created(second: i64) -> Value {
    json!({"metadata": {"creationTimestamp": at(second)}})
}

fn of(owner: &str) -> Value {
    owned_by("ReplicaSet", owner)
}

fn event(namespace: &str, pod: &str, name: &str, layer: Value) -> PodEvent {
    let usual = json!({
        "involvedObject": {"name": pod, "uid": pod},
        "type": "Warning",
        "reason": SANDBOX,
        "message": "no addresses left",
    });
    serde_json::from_value(manifest(namespace, name, &[usual, layer])).unwrap()
}

impl Scene {
    fn new(nodes: &[&str]) -> Self {
        let settings = Settings { mode: Mode::Enforce, attempts: 10, min_age: "5m".parse().unwrap() };
        Self { world: World::with_nodes(nodes), book: Book::default(), settings }
    }

    /// `pod` is `NAME`, or `NAMESPACE/NAME`.
    fn put(&mut self, pod: &str, node: &str, base: Value, layers: &[Value]) -> &mut Self {
        let (namespace, name) = pod.split_once('/').unwrap_or((NAMESPACE, pod));
        self.world.put::<Pod>(namespace, name, &[&[json!({"spec": {"nodeName": node}}), base], layers].concat());
        self.book.read_pod(self.world.pods.get(namespace, name).unwrap());
        self
    }

    fn pending(&mut self, pod: &str, node: &str, layers: &[Value]) -> &mut Self {
        self.put(pod, node, containers(&[waiting("ContainerCreating")]), layers)
    }

    /// Made and started in that second.
    fn running(&mut self, pod: &str, node: &str, owner: &str, second: i64) -> &mut Self {
        let layers = [of(owner), created(second), ready(true), containers(&[running_since(second)])];
        self.put(pod, node, json!({"status": {"phase": "Running"}}), &layers)
    }

    fn stopped(&mut self, pod: &str, node: &str, owner: &str, second: i64) -> &mut Self {
        let layers = [of(owner), annotated(marks::START_FAILURE_AT, &at(second).to_string())];
        self.put(pod, node, json!({"status": {"phase": "Failed"}}), &layers)
    }

    fn event(&mut self, pod: &str, name: &str, layer: Value) -> &mut Self {
        let (namespace, pod) = pod.split_once('/').unwrap_or((NAMESPACE, pod));
        self.book.read_event(&event(namespace, pod, name, layer), &self.world);
        self
    }

    /// Pending, with ten failed attempts at a sandbox.
    fn failing(&mut self, pod: &str, node: &str, layers: &[Value]) -> &mut Self {
        self.pending(pod, node, layers).event(pod, "first", json!({"count": 10}))
    }

    fn decide(&self, second: i64) -> Decision<'_> {
        decide(&self.world, &self.book, &self.settings, at(second))
    }

    /// The steps about pods, in words.
    fn verdicts(&self, second: i64) -> Vec<String> {
        let word = |step: &Step| match step {
            Step::Stop(stuck) => Some(format!("stop {}", stuck.pod.meta.name)),
            Step::Report(stuck, why) => Some(format!("report {} {why:?}", stuck.pod.meta.name)),
            Step::Node(..) => None,
        };
        self.decide(second).steps.iter().filter_map(word).collect()
    }

    fn attempts(&self) -> u32 {
        self.book.stuck(&self.world).iter().map(|stuck| stuck.attempts).sum()
    }
}
