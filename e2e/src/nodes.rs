//! The lab's pool of nodes, and what can happen to them.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::api::Select;
use crate::api::kinds::{NODE, POD};
use crate::kubelet::now;
use crate::lab::Lab;
use crate::object::{Object, merged};
use crate::programs;
use crate::wait::eventually;

/// A label and a taint of this key keep each lab's pods on its own nodes.
pub const POOL: &str = "lab.drydock.dev/pool";
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

impl Lab {
    /// Adds as many nodes as the pattern asks for: `let [node, spare] = lab.nodes().await`.
    pub async fn nodes<const N: usize>(&self) -> [String; N] {
        self.many_nodes(N).await.try_into().expect("as many as were asked for")
    }

    pub async fn many_nodes(&self, count: usize) -> Vec<String> {
        futures::future::join_all((0..count).map(|_| self.node_with(json!({})))).await
    }

    /// Adds a node with `overrides` merged into it, such as labels, a providerID or a systemUUID. Returns its name.
    pub async fn node_with(&self, overrides: Value) -> String {
        let name = match overrides["metadata"]["name"].as_str() {
            Some(name) => name.to_owned(),
            None => format!("{}-{}", self.name, self.serial.fetch_add(1, Ordering::Relaxed)),
        };
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "250"});
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": {POOL: self.name, HOST: name, "kubernetes.io/os": "linux"},
            },
            "spec": {
                "taints": [{"key": POOL, "value": self.name, "effect": "NoSchedule"}],
            },
            "status": {
                "capacity": room,
                "allocatable": room,
                "conditions": [ready_condition("True", "KubeletReady")],
                "nodeInfo": {
                    "bootID": uuid(),
                    "systemUUID": uuid(),
                    "kubeletVersion": format!("v{}", programs::kubernetes_version()),
                    "operatingSystem": "linux",
                },
            },
        });
        let node = self.create(merged(node, overrides)).await;
        self.cluster.kubelets.register(&node).await;
        name
    }

    pub async fn node_labelled(&self, key: &str, value: &str) -> String {
        self.node_with(json!({"metadata": {"labels": {key: value}}})).await
    }

    /// A node with room for this many CPUs' worth of requests.
    pub async fn node_with_cpus(&self, cpus: u32) -> String {
        self.node_with(json!({"status": {"allocatable": {"cpu": cpus.to_string()}}})).await
    }

    /// A node with a providerID, which is the sign that an autoscaler could add another.
    pub async fn cloud_node(&self) -> String {
        self.node_with(json!({"spec": {"providerID": format!("lab:///{}", uuid())}})).await
    }

    /// A label selector for this lab's nodes, as `-l` takes it.
    pub fn pool_selector(&self) -> String {
        format!("{POOL}={}", self.name)
    }

    pub fn pool(&self) -> Select {
        Select::Labels(self.pool_selector())
    }

    pub async fn node(&self, name: &str) -> Object {
        self.get(NODE, name).await
    }

    /// In every namespace.
    pub async fn pods_on(&self, node: &str) -> Vec<Object> {
        self.in_namespace("").list(POD, Select::on_node(node)).await
    }

    /// As an administrator would, behind drydock's back.
    pub async fn cordon(&self, node: &str) {
        self.patch(NODE, node, json!({"spec": {"unschedulable": true}})).await;
    }

    pub async fn uncordon(&self, node: &str) {
        self.patch(NODE, node, json!({"spec": {"unschedulable": null}})).await;
    }

    /// Adds a `NoSchedule` taint.
    pub async fn taint(&self, node: &str, key: &str) {
        self.edit_taints(node, |taints| taints.push(json!({"key": key, "effect": "NoSchedule"}))).await;
    }

    pub async fn untaint(&self, node: &str, key: &str) {
        self.edit_taints(node, |taints| taints.retain(|taint| taint["key"] != key)).await;
    }

    /// The list is replaced whole and others write it too, so a write that lost a race is made again.
    async fn edit_taints(&self, node: &str, edit: impl Fn(&mut Vec<Value>)) {
        eventually("the taints are written", async || {
            let current = self.node(node).await;
            let mut taints = current.items("/spec/taints").to_vec();
            edit(&mut taints);
            let patch = json!({"metadata": {"resourceVersion": current.version()}, "spec": {"taints": taints}});
            self.try_patch(NODE, node, patch).await.ok()
        })
        .await;
    }

    /// Reports the condition as a kubelet would, and waits for the controller-manager's taint to follow it.
    pub async fn set_disk_pressure(&self, node: &str, pressed: bool) {
        let status = if pressed { "True" } else { "False" };
        let condition = json!({"type": "DiskPressure", "status": status, "lastTransitionTime": now()});
        self.patch_status(NODE, node, json!({"conditions": [condition]})).await;
        let follows = |node: &Object| node.taint("node.kubernetes.io/disk-pressure").is_some() == pressed;
        self.until(NODE, node, "the taint follows the condition", follows).await;
    }

    /// Silences the kubelet. The node looks healthy until the controller-manager misses its Lease.
    pub fn stop_kubelet(&self, node: &str) {
        self.cluster.kubelets.switch(node, false);
    }

    /// Silences the kubelet, and writes at once what the controller-manager would write most of a minute later.
    pub async fn make_unreachable(&self, node: &str) {
        self.stop_kubelet(node);
        self.patch_status(NODE, node, json!({"conditions": [ready_condition("Unknown", "NodeStatusUnknown")]})).await;
        for pod in self.pods_on(node).await {
            let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
            // It may be gone by now.
            let _ = self.in_namespace(pod.namespace()).try_patch_status(POD, pod.name(), unready).await;
        }
    }

    /// The kubelet reports in again, with `node_info` merged into its own: a new `kubeletVersion`, say.
    pub async fn bring_back(&self, node: &str, node_info: Value) {
        let status = json!({"conditions": [ready_condition("True", "KubeletReady")], "nodeInfo": node_info});
        self.patch_status(NODE, node, status).await;
        self.cluster.kubelets.switch(node, true);
    }

    /// The node goes away and comes back with a new bootID.
    pub async fn reboot(&self, node: &str) {
        self.make_unreachable(node).await;
        self.bring_back(node, json!({"bootID": uuid()})).await;
    }
}

/// A NodeSelector, as node affinity and volumes have it.
pub fn nodes_where(key: &str, value: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]})
}

fn ready_condition(status: &str, reason: &str) -> Value {
    json!({"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now(), "lastTransitionTime": now()})
}

pub fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
