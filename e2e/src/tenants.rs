//! What others in a cluster do to workloads: their owners, operators, autoscalers, quotas and admission policies.

use serde_json::{Value, json};

use crate::api::kinds::{BUDGET, DEPLOYMENT, EVENT, LEASE, POD, QUOTA, REPLICA_SET};
use crate::api::{Kind, Select};
use crate::kubelet::{micro_time, now};
use crate::lab::Lab;
use crate::nodes::uuid;
use crate::object::{Object, merged};
use crate::wait::eventually;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const BINDING: Kind = Kind(ADMISSION, "ValidatingAdmissionPolicyBinding");

/// The ownerReference of somebody's operator. The cluster does not know the kind, so the garbage collector leaves
/// what it owns alone, and nothing replaces its pods unless the scenario does.
pub fn custom_owner(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": uuid(), "controller": true})
}

impl Lab {
    pub async fn scale(&self, deployment: &str, replicas: usize) {
        self.patch(DEPLOYMENT, deployment, json!({"spec": {"replicas": replicas}})).await;
    }

    /// Waits for a pod of the workload that the scheduler has found no node for.
    pub async fn until_unschedulable(&self, app: &str) -> Object {
        let what = format!("a pod of {app} is unschedulable");
        self.until_any(POD, Select::app(app), &what, |pod| pod.is_not("PodScheduled")).await
    }

    /// A budget as an operator writes it, with `manifest` merged in. Returns once it has a status.
    pub async fn operators_budget(&self, name: &str, manifest: Value) -> Object {
        self.create(merged(json!({"apiVersion": BUDGET.0, "kind": BUDGET.1, "metadata": {"name": name}}), manifest))
            .await;
        self.until(BUDGET, name, "the budget has a status", |budget| !budget.condition("DisruptionAllowed").is_null())
            .await
    }

    /// Makes the pod the holder of a Lease that outlasts any scenario, under the identity that client-go would use.
    pub async fn elect(&self, pod: &Object) {
        let identity = format!("{}_{}", pod.name(), uuid());
        let spec = json!({"holderIdentity": identity, "leaseDurationSeconds": 3600, "renewTime": micro_time()});
        self.create(json!({"apiVersion": LEASE.0, "kind": LEASE.1, "metadata": {"name": "leader"}, "spec": spec}))
            .await;
    }

    /// An autoscaler's Event about a pending pod.
    pub async fn autoscaler_says(&self, reason: &str, pod: &Object) {
        let component = if reason == "Nominated" { "karpenter" } else { "cluster-autoscaler" };
        self.create(json!({
            "apiVersion": EVENT.0,
            "kind": EVENT.1,
            "metadata": {"generateName": format!("{}.", pod.name())},
            "involvedObject": {"kind": POD.1, "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()},
            "source": {"component": component},
            "type": "Normal",
            "reason": reason,
            "message": "the autoscaler has looked at the pod",
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }))
        .await;
    }

    /// A quota called `tight`, which allows no more pods than there are.
    pub async fn fill_quota(&self) {
        let pods = self.list(POD, Select::All).await.len().to_string();
        let spec = json!({"hard": {"pods": pods}});
        self.create(json!({"apiVersion": QUOTA.0, "kind": QUOTA.1, "metadata": {"name": "tight"}, "spec": spec})).await;
        self.until(QUOTA, "tight", "the quota is full", |quota| quota["status"]["used"]["pods"] == pods).await;
    }

    /// An admission policy answers any change to a pod's labels with "labels are frozen". `reason` is `Forbidden`
    /// (403) or `Invalid` (422). The namespace has to have a pod.
    pub async fn freeze_labels(&self, reason: &str) {
        let expression = "object.metadata.labels == oldObject.metadata.labels";
        let validation = json!({"expression": expression, "message": "labels are frozen", "reason": reason});
        self.freeze(POD, "pods", validation, json!({"metadata": {"labels": {"a": "b"}}})).await;
    }

    /// Stretches the moment in which a Deployment has been scaled and its ReplicaSet has not.
    pub async fn freeze_replica_sets(&self) {
        let validation = json!({"expression": "object.spec.replicas == oldObject.spec.replicas"});
        self.freeze(REPLICA_SET, "replicasets", validation, json!({"spec": {"replicas": 1000}})).await;
    }

    /// Returns once a dry run of `forbidden`, a patch, is refused.
    async fn freeze(&self, kind: Kind<'_>, resource: &str, validation: Value, forbidden: Value) {
        let updates =
            json!({"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": [resource]});
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": self.name}});
        let constraints = json!({"namespaceSelector": here, "resourceRules": [updates]});
        let policy = json!({"matchConstraints": constraints, "validations": [validation]});
        let binding = json!({"policyName": self.name, "validationActions": ["Deny"]});
        for (kind, spec) in [("ValidatingAdmissionPolicy", policy), (BINDING.1, binding)] {
            self.create(json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": self.name}, "spec": spec}))
                .await;
        }
        let any = self.list(kind, Select::All).await.remove(0);
        let dry_run = format!("{}/{}?dryRun=All", self.collection(kind), any.name());
        eventually("the policy applies", async || self.call("PATCH", &dry_run, &forbidden).await.err()).await;
    }

    /// Ends either freeze.
    pub async fn thaw(&self) {
        self.delete(BINDING, &self.name).await;
    }
}
