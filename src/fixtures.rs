//! Snapshots for tests of the pure decisions. Objects are given as the API server would send them.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    api::marks::{CLAIM_FINALIZER, CORDONED},
    cluster::{Stored, World, model::*},
};

pub const NAMESPACE: &str = "shop";

/// This many seconds after the moment at which every fixture is created.
pub fn at(seconds: i64) -> Timestamp {
    "2027-01-04T12:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

/// A JSON merge patch.
pub fn merged(mut target: Value, patch: &Value) -> Value {
    let Value::Object(fields) = patch else { return patch.clone() };
    if !target.is_object() {
        target = json!({});
    }
    for (key, value) in fields {
        let old = target.as_object_mut().unwrap().remove(key).unwrap_or_default();
        if !value.is_null() {
            target[key] = merged(old, value);
        }
    }
    target
}

/// An object's UID is its name.
pub fn manifest(namespace: &str, name: &str, layers: &[Value]) -> Value {
    let metadata =
        json!({"namespace": namespace, "name": name, "uid": name, "resourceVersion": "1", "creationTimestamp": at(0)});
    layers.iter().fold(json!({"metadata": metadata}), merged)
}

pub fn owned_by(kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}]}})
}

pub fn ready(is: bool) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": if is { "True" } else { "False" }}]}})
}

pub fn cordoned() -> Value {
    json!({"spec": {"unschedulable": true}})
}

/// Cordoned for a claim.
pub fn taken_out() -> Value {
    merged(cordoned(), &annotated(CORDONED, "true"))
}

pub fn spec(fields: Value) -> Value {
    json!({"spec": fields})
}

/// A pod that needs this many of a node's four CPUs.
pub fn needing(cpus: u32) -> Value {
    spec(json!({"containers": [{"resources": {"requests": {"cpu": cpus.to_string()}}}]}))
}

pub fn only_on(node: &str) -> Value {
    spec(json!({"nodeSelector": {"host": node}}))
}

/// Anti-affinity that allows one pod of `app` per value of a node label.
pub fn one_per(key: &str, app: &str) -> Value {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
    spec(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
}

/// An emptyDir that a person would miss.
pub fn with_data() -> Value {
    let container = json!({"volumeMounts": [{"name": "data", "mountPath": "/var/lib/app"}]});
    spec(json!({"containers": [container], "volumes": [{"name": "data", "emptyDir": {}}]}))
}

pub fn crashing() -> Value {
    let container = json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    merged(ready(false), &json!({"status": {"containerStatuses": [container]}}))
}

pub fn unschedulable() -> Value {
    let verdict = json!({"type": "PodScheduled", "status": "False", "message": "Insufficient cpu."});
    json!({"status": {"phase": "Pending", "conditions": [verdict]}})
}

pub fn task_of(kind: &str, name: &str) -> Value {
    merged(owned_by(kind, name), &spec(json!({"restartPolicy": "Never"})))
}

pub fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

pub fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// The status of a claim that was admitted at this second.
pub fn admitted(stage: &str, second: i64) -> Value {
    json!({"status": {"admission": {"stage": stage, "at": at(second), "nodeWasReady": true}}})
}

impl World {
    pub fn put<T: Stored>(&mut self, namespace: &str, name: &str, layers: &[Value]) -> &mut Self {
        T::table_mut(self).insert(Arc::new(serde_json::from_value(manifest(namespace, name, layers)).unwrap()));
        self
    }

    pub fn with_nodes(names: &[&str]) -> Self {
        let mut world = Self::default();
        names.iter().for_each(|name| _ = world.node(name, json!({})));
        world
    }

    pub fn node(&mut self, name: &str, extra: Value) -> &mut Self {
        let room = json!({"status": {"allocatable": {"cpu": "4", "pods": "1000"}}});
        self.put::<Node>("", name, &[ready(true), labelled(json!({"host": name})), room, extra])
    }

    pub fn claim(&mut self, name: &str, node: &str, extra: Value) -> &mut Self {
        let base = json!({"metadata": {"generation": 1, "finalizers": [CLAIM_FINALIZER]}, "spec": {"nodeName": node}});
        self.put::<Claim>("", name, &[base, extra])
    }

    pub fn policy(&mut self, name: &str, spec: Value) -> &mut Self {
        self.put::<Policy>("", name, &[json!({"spec": spec})])
    }

    /// A Ready pod. An empty node name leaves it unscheduled.
    pub fn pod(&mut self, name: &str, node: &str, layers: &[Value]) -> &mut Self {
        let base =
            json!({"spec": {"nodeName": Some(node).filter(|node| !node.is_empty())}, "status": {"phase": "Running"}});
        self.put::<Pod>(NAMESPACE, name, &[&[base, ready(true)], layers].concat())
    }

    /// The Deployment and its ReplicaSet, `NAME-rs`, with the pods `NAME-0`, `NAME-1` ... on these nodes.
    pub fn deployment(&mut self, name: &str, nodes: &[&str], pod: Value) -> &mut Self {
        let replicas = json!({"spec": {"replicas": nodes.len()}});
        self.put::<Deployment>(NAMESPACE, name, std::slice::from_ref(&replicas));
        self.put::<ReplicaSet>(NAMESPACE, &format!("{name}-rs"), &[replicas, owned_by("Deployment", name)]);
        for (index, node) in nodes.iter().enumerate() {
            self.pod(&format!("{name}-{index}"), node, &[replica_of(name), pod.clone()]);
        }
        self
    }

    pub fn strategy(&mut self, deployment: &str, strategy: Value) -> &mut Self {
        let replicas = self.deployments.get(NAMESPACE, deployment).unwrap().replicas;
        self.put::<Deployment>(NAMESPACE, deployment, &[spec(json!({"replicas": replicas, "strategy": strategy}))])
    }

    /// A DaemonSet's pod, and the DaemonSet.
    pub fn daemon(&mut self, name: &str, node: &str, extra: Value) -> &mut Self {
        self.put::<DaemonSet>(NAMESPACE, name, &[]).pod(name, node, &[owned_by("DaemonSet", name), extra])
    }

    /// Takes a pod out of the cache.
    pub fn without(&mut self, pod: &str) -> &mut Self {
        self.pods.remove(&NAMESPACE.into(), &pod.into()).unwrap();
        self
    }

    pub fn stateful_set(&mut self, name: &str, nodes: &[&str], pod: Value) -> &mut Self {
        self.put::<StatefulSet>(NAMESPACE, name, &[json!({"spec": {"replicas": nodes.len()}})]);
        for (index, node) in nodes.iter().enumerate() {
            self.pod(&format!("{name}-{index}"), node, &[member_of(name), pod.clone()]);
        }
        self
    }

    /// Over the pods of `app`, of which `healthy` of `expected` are Ready and `needed` have to be.
    pub fn budget(
        &mut self,
        name: &str,
        app: &str,
        [healthy, expected, needed]: [usize; 3],
        extra: Value,
    ) -> &mut Self {
        let status = json!({"currentHealthy": healthy, "expectedPods": expected, "desiredHealthy": needed,
            "disruptionsAllowed": healthy.saturating_sub(needed)});
        let spec = json!({"selector": {"matchLabels": {"app": app}}, "minAvailable": needed});
        self.put::<Budget>(NAMESPACE, name, &[json!({"spec": spec, "status": status}), extra])
    }
}

pub fn replica_of(deployment: &str) -> Value {
    merged(
        owned_by("ReplicaSet", &format!("{deployment}-rs")),
        &labelled(json!({"app": deployment, "pod-template-hash": "rs"})),
    )
}

pub fn member_of(stateful_set: &str) -> Value {
    merged(owned_by("StatefulSet", stateful_set), &labelled(json!({"app": stateful_set})))
}

/// Fails if the committed file differs, unless `UPDATE_GENERATED` is set, which rewrites it.
pub fn assert_generated(path: &str, content: &str) {
    let file = format!("{}/{path}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&file, content).unwrap();
    }
    assert!(std::fs::read_to_string(&file).unwrap() == content, "{path} is stale: run `make generate`");
}
