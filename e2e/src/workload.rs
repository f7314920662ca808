//! Builders for what runs on the nodes. A workload's pods carry the label `app=NAME`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::api::kinds::{BUDGET, DAEMON_SET, DEPLOYMENT, JOB, POD, REPLICA_SET, STATEFUL_SET};
use crate::api::{Api, Kind, Select};
use crate::kubelet::{SCRIPT, Script, State};
use crate::lab::Lab;
use crate::nodes::POOL;
use crate::object::{Object, merged};
use crate::placement::Placement;
use crate::wait::secs;

/// A start or stop time that lasts until the scenario ends it, with [`Lab::let_start`] or [`Lab::let_stop`].
pub const FOREVER: Duration = secs(3600);

#[must_use = "nothing exists until `create`"]
pub struct Workload<'a> {
    lab: &'a Lab,
    api: Api,
    kind: Kind<'static>,
    pub(crate) name: String,
    nodes: Vec<String>,
    script: Script,
    pub(crate) template: Value,
    spec: Value,
}

impl Workload<'_> {
    /// One pod on each node named; repeat a node for more. Only these first pods are placed, and they start at once.
    pub fn on(mut self, nodes: &[&String]) -> Self {
        self.nodes = nodes.iter().map(ToString::to_string).collect();
        self
    }

    /// How long a replacement takes to become Ready.
    pub fn starts_in(mut self, time: Duration) -> Self {
        self.script.start_ms = time.as_millis() as u64;
        self
    }

    /// How long a pod takes to stop. Its grace period is made longer than that.
    pub fn stops_in(mut self, time: Duration) -> Self {
        self.script.stop_ms = time.as_millis() as u64;
        self.pod_spec(json!({"terminationGracePeriodSeconds": time.as_secs() + 30}))
    }

    pub fn state(mut self, state: State) -> Self {
        self.script.state = state;
        self
    }

    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.api = self.api.in_namespace(namespace);
        self
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.template(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.template(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Merged into the pods' spec.
    pub fn pod_spec(self, spec: Value) -> Self {
        self.template(json!({"spec": spec}))
    }

    /// Mounts a PersistentVolumeClaim, such as one from [`Lab::volume`].
    pub fn mounts(self, claim: &str) -> Self {
        self.pod_spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}))
    }

    /// Merged into the pods' template.
    pub fn template(mut self, template: Value) -> Self {
        self.template = merged(self.template, template);
        self
    }

    /// Merged into the controller's own spec.
    pub fn spec(mut self, spec: Value) -> Self {
        self.spec = merged(self.spec, spec);
        self
    }

    fn manifest(&self) -> Value {
        let template =
            merged(self.template.clone(), json!({"metadata": {"annotations": {SCRIPT: self.script.annotation()}}}));
        let head = json!({"apiVersion": self.kind.0, "kind": self.kind.1, "metadata": {"name": self.name}});
        let (count, selector) = (self.nodes.len(), json!({"matchLabels": {"app": self.name}}));
        let spec = match self.kind.1 {
            "Pod" => return merged(template, head),
            "Job" => {
                let template = merged(template, json!({"spec": {"restartPolicy": "Never"}}));
                json!({"parallelism": count, "completions": count, "template": template})
            }
            "ReplicationController" => json!({"replicas": count, "template": template}),
            "DaemonSet" => json!({"selector": selector, "template": template}),
            "StatefulSet" => {
                json!({"replicas": count, "selector": selector, "template": template, "serviceName": self.name})
            }
            _ => json!({"replicas": count, "selector": selector, "template": template}),
        };
        merged(head, json!({"spec": merged(spec, self.spec.clone())}))
    }

    /// Creates it without waiting for its pods.
    pub async fn submit(&self) {
        if self.kind.1 != DAEMON_SET.1 {
            assert!(!self.nodes.is_empty(), "say with `on` where the pods of {} are", self.name);
            self.lab.placement().place(&self.api.namespace, &self.name, &self.nodes);
        }
        self.api.create(self.manifest()).await;
    }

    /// Creates it, and returns its pods in the order of their nodes once they and their controller have settled.
    pub async fn create(self) -> Vec<Object> {
        self.submit().await;
        let (api, name) = (&self.api, &self.name);
        let count = match self.kind.1 == DAEMON_SET.1 {
            true => api.list(crate::api::kinds::NODE, self.lab.pool()).await.len(),
            false => self.nodes.len(),
        };
        let settled = |pod: &Object| match self.script.state {
            State::Ready => pod.is("Ready"),
            State::NotReady | State::CrashLoop => pod.phase() == "Running",
            State::Pending => true,
            State::Succeeded | State::Failed => ["Succeeded", "Failed"].contains(&pod.phase()),
        };
        let what = format!("{name} has settled");
        let mut pods =
            api.until_all(POD, Select::app(name), &what, |pods| pods.len() == count && pods.iter().all(settled)).await;
        if self.script.state == State::Ready && [DEPLOYMENT.1, REPLICA_SET.1, STATEFUL_SET.1].contains(&self.kind.1) {
            api.until(self.kind, name, &what, |owner| owner["status"]["readyReplicas"] == count).await;
        }
        let placed = |pod: &Object| self.nodes.is_empty() || self.nodes.iter().any(|node| node == pod.node());
        assert!(pods.iter().all(placed), "{name} was not placed; was its namespace made by `create_namespace`?");
        pods.sort_by_key(|pod| (self.nodes.iter().position(|node| node == pod.node()), pod.name().to_owned()));
        pods
    }

    /// [`Workload::create`], for a workload of one pod.
    pub async fn create_one(self) -> Object {
        let [pod] = self.create().await.try_into().expect("exactly one pod");
        pod
    }
}

impl Lab {
    pub fn deployment(&self, name: &str) -> Workload<'_> {
        self.workload(DEPLOYMENT, name)
    }

    pub fn replica_set(&self, name: &str) -> Workload<'_> {
        self.workload(REPLICA_SET, name)
    }

    /// A kind that drydock does not read, so it stands for any custom controller.
    pub fn replication_controller(&self, name: &str) -> Workload<'_> {
        self.workload(Kind("v1", "ReplicationController"), name)
    }

    pub fn stateful_set(&self, name: &str) -> Workload<'_> {
        self.workload(STATEFUL_SET, name)
    }

    pub fn job(&self, name: &str) -> Workload<'_> {
        self.workload(JOB, name)
    }

    /// It runs on every node of the pool, so it takes no `on`.
    pub fn daemon_set(&self, name: &str) -> Workload<'_> {
        self.workload(DAEMON_SET, name)
    }

    /// A pod that no controller owns.
    pub fn bare_pod(&self, name: &str) -> Workload<'_> {
        self.workload(POD, name)
    }

    fn workload(&self, kind: Kind<'static>, name: &str) -> Workload<'_> {
        let template = json!({
            "metadata": {"labels": {"app": name}},
            "spec": {
                "containers": [{"name": "main", "image": "lab.invalid/app:1"}],
                "nodeSelector": {POOL: self.name},
                "tolerations": [{"key": POOL, "value": self.name}],
            },
        });
        let (api, script) = (self.api.clone(), Script::default());
        Workload { lab: self, api, kind, name: name.into(), nodes: Vec::new(), script, template, spec: json!({}) }
    }

    fn placement(&self) -> &Placement {
        self.cluster.placement.as_ref().expect("this cluster was started without placement")
    }

    pub async fn pods(&self, app: &str) -> Vec<Object> {
        self.list(POD, Select::app(app)).await
    }

    /// Waits until the workload has exactly this many pods, all of them serving.
    pub async fn until_serving(&self, app: &str, count: usize) -> Vec<Object> {
        let what = format!("{app} has {count} pods, all serving");
        self.until_all(POD, Select::app(app), &what, |pods| pods.len() == count && pods.iter().all(Object::is_serving))
            .await
    }

    /// Waits until this very pod has been told to stop, or is gone.
    pub async fn until_leaving(&self, pod: &Object) {
        let leaving = |pods: &[Object]| pods.iter().all(|now| now.uid() != pod.uid() || now.is_terminating());
        let what = format!("{} is leaving", pod.key());
        self.in_namespace(pod.namespace()).until_all(POD, Select::name(pod.name()), &what, leaving).await;
    }

    /// Whether this very pod still exists and has not been told to stop.
    pub async fn is_untouched(&self, pod: &Object) -> bool {
        let now = self.in_namespace(pod.namespace()).find(POD, pod.name()).await;
        now.is_some_and(|now| now.uid() == pod.uid() && !now.is_terminating())
    }

    /// Changes what one pod does from now on.
    pub async fn script(&self, pod: &Object, script: impl Into<Script>) {
        let patch = json!({"metadata": {"annotations": {SCRIPT: script.into().annotation()}}});
        self.in_namespace(pod.namespace()).patch(POD, pod.name(), patch).await;
    }

    /// Changes what a workload's future pods will do, without a rollout.
    pub fn script_later_pods(&self, app: &str, script: impl Into<Script>) {
        self.placement().script_later_pods(&self.name, app, script.into());
    }

    pub async fn let_start(&self, pod: &Object) {
        self.script(pod, Script { start_ms: 0, ..Script::of(pod) }).await;
    }

    pub async fn let_stop(&self, pod: &Object) {
        self.script(pod, Script { stop_ms: 0, ..Script::of(pod) }).await;
    }

    /// A PodDisruptionBudget named after the workload that it selects.
    pub async fn budget(&self, app: &str, spec: Value) -> Object {
        self.budget_named(app, app, spec).await
    }

    /// Returns once the controller-manager has counted its pods.
    pub async fn budget_named(&self, name: &str, app: &str, spec: Value) -> Object {
        let spec = merged(json!({"selector": {"matchLabels": {"app": app}}}), spec);
        self.create(json!({"apiVersion": BUDGET.0, "kind": BUDGET.1, "metadata": {"name": name}, "spec": spec})).await;
        let healthy = self.pods(app).await.iter().filter(|pod| pod.is_serving()).count();
        self.until(BUDGET, name, "the budget has counted its pods", |budget| {
            budget["status"]["observedGeneration"] == 1
                && budget["status"]["currentHealthy"].as_u64() >= Some(healthy as u64)
        })
        .await
    }

    /// A Service named after the workload that it selects.
    pub async fn service(&self, app: &str) -> Object {
        let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
        self.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": app}, "spec": spec})).await
    }
}
