//! Random clusters, as manifests.

use std::collections::{BTreeMap, BTreeSet};

use drydock::placement::NodeIs;
use drydock_e2e::prelude::*;

use crate::{
    dice::{DISKS, Dice, GENERATIONS, HOST, ZONE, ZONES, manifest, since, without_nulls},
    pods::{self, CORDON, GPU, HOME, NOT_READY},
};

pub const PENDING_PODS: usize = 50;
pub const VOLUME: Kind = Kind("v1", "PersistentVolume");
pub const CSI_NODE: Kind = Kind("storage.k8s.io/v1", "CSINode");
pub const DEVICE_CLAIM: Kind = Kind("resource.k8s.io/v1", "ResourceClaim");
const DRIVERS: [&str; 2] = ["disk.example.com", "file.example.com"];
const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";

/// The claims that no pod can use as they are.
pub const UNUSABLE_CLAIMS: [&str; 4] = ["missing", "unbound", "binding", "deleted"];
pub const UNALLOCATED: &str = "unallocated";

#[derive(Default)]
pub struct Cluster {
    pub seed: u64,
    pub nodes: Vec<Object>,
    /// Volumes, devices and what goes with them. A status here is written once the object exists.
    pub storage: Vec<Object>,
    pub residents: Vec<(Object, Fate)>,
    pub pending: Vec<Object>,
    /// What happens to nodes after the model has seen them.
    pub changes: BTreeMap<String, NodeIs>,
    /// The nodes that have a VolumeAttachment.
    pub attached: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Stays,
    Terminating,
    Finished,
    /// It is deleted after the model has seen it.
    Gone,
}

impl Cluster {
    pub fn random(dice: &Dice) -> Self {
        let mut cluster = Self { seed: dice.seed, ..Self::default() };
        for name in &dice.nodes {
            cluster.add_node(dice, name);
        }
        let claims = cluster.add_volumes(dice);
        cluster.add_residents(dice, &claims);
        if since(34) {
            cluster.storage.push(device_claim("allocated", Some(dice.maybe(85, || dice.node_selector()))));
            cluster.storage.push(device_claim(UNALLOCATED, None));
        }
        for index in 0..PENDING_PODS {
            let namespace = pods::namespace(dice);
            let claim = || if dice.percent(8) { dice.pick(&UNUSABLE_CLAIMS).into() } else { dice.pick(&claims) };
            let claims = if namespace == HOME && dice.percent(35) { dice.few(claim) } else { Vec::new() };
            let has_device = since(34) && namespace == HOME && dice.percent(10);
            let device = has_device.then(|| dice.pick(&["allocated", "allocated", UNALLOCATED]));
            cluster.pending.push(pods::pending(dice, namespace, &format!("pending-{index}"), &claims, device));
        }
        cluster
    }

    pub fn is_gone(&self, name: &str) -> bool {
        self.residents.iter().any(|(pod, fate)| *fate == Fate::Gone && pod.name() == name)
    }

    fn add_node(&mut self, dice: &Dice, name: &str) {
        let zone = dice.maybe(88, || dice.pick(&ZONES));
        let labels = json!({
            HOST: name,
            ZONE: zone,
            OLD_ZONE: dice.maybe(20, || zone.clone()),
            "topology.kubernetes.io/region": dice.maybe(40, || "north"),
            "disk": dice.maybe(85, || dice.pick(&DISKS)),
            "generation": dice.maybe(85, || if dice.percent(90) { dice.pick(&GENERATIONS) } else { "latest" }),
        });
        let is_cordoned = dice.percent(12);
        let taints = json!([
            dice.maybe(15, || pods::taint(dice)),
            dice.maybe(6, || json!({"key": NOT_READY, "effect": "NoSchedule"})),
            is_cordoned.then(cordon_taint),
        ]);
        let spec = json!({"unschedulable": is_cordoned, "taints": taints});
        let mut node = manifest(NODE, json!({"name": name, "labels": labels}), spec);
        node.0["status"] = without_nulls(json!({"capacity": {
            "cpu": dice.pick(&["2", "3", "3500m", "8", "8"]),
            "memory": dice.pick(&["2Gi", "3G", "8Gi", "256Gi"]),
            "ephemeral-storage": dice.pick(&["2Gi", "4Gi", "100Gi"]),
            "pods": dice.pick(&["4", "6", "110", "110", "110", "110"]),
            GPU: dice.maybe(60, || dice.pick(&["1", "2"])),
        }}));
        self.nodes.push(node);
        if dice.percent(if is_cordoned { 40 } else { 8 }) {
            self.changes.insert(name.into(), dice.pick(&[NodeIs::Cordoned, NodeIs::Back]));
        }
        if dice.percent(70) {
            let driver = |driver| {
                let limit = dice.maybe(80, || json!({"count": dice.between(1, 2)}));
                json!({"name": driver, "nodeID": name, "allocatable": limit})
            };
            self.storage.push(manifest(CSI_NODE, json!({"name": name}), json!({"drivers": DRIVERS.map(driver)})));
        }
    }

    /// Returns the claims that are bound. Each has its volume's name.
    fn add_volumes(&mut self, dice: &Dice) -> Vec<String> {
        let bound = ["exclusive-0", "exclusive-1", "data-0", "data-1", "data-2", "data-3", "data-4"];
        for name in bound.into_iter().chain(["binding", "deleted"]) {
            self.storage.push(volume(dice, name));
        }
        self.storage.extend(bound.into_iter().chain(["unbound", "binding", "deleted"]).map(volume_claim));
        for node in &dice.nodes {
            if dice.percent(20) {
                let source = json!({"persistentVolumeName": dice.pick(&bound)});
                let volume = self.storage.iter().find(|volume| volume.name() == source["persistentVolumeName"]);
                let driver = volume.expect("it was added").text("/spec/csi/driver");
                let spec = json!({"attacher": driver, "nodeName": node, "source": source});
                self.storage.push(manifest(VOLUME_ATTACHMENT, json!({"name": node}), spec));
                self.attached.insert(node.clone());
            }
        }
        bound.map(String::from).into()
    }

    fn add_residents(&mut self, dice: &Dice, claims: &[String]) {
        let mut free = claims.to_vec();
        for index in 0..dice.nodes.len() * dice.between(2, 4) {
            let namespace = pods::namespace(dice);
            let rare = [Fate::Terminating, Fate::Finished, Fate::Gone];
            let fate = if dice.percent(25) { dice.pick(&rare) } else { Fate::Stays };
            let mut claims = Vec::new();
            // No controller here would remove the attachments of a pod that is gone.
            if namespace == HOME && fate != Fate::Gone && dice.percent(50) {
                claims.push(dice.pick(&free));
                free.retain(|claim| !(claims.contains(claim) && is_exclusive(claim)));
            }
            self.residents.push((pods::resident(dice, namespace, index, &claims), fate));
        }
    }
}

/// What the node controller adds to a cordoned node.
pub fn cordon_taint() -> Value {
    json!({"key": CORDON, "effect": "NoSchedule"})
}

fn is_exclusive(claim: &str) -> bool {
    claim.starts_with("exclusive")
}

fn access_modes(name: &str) -> [&'static str; 1] {
    [if is_exclusive(name) { "ReadWriteOncePod" } else { "ReadWriteMany" }]
}

fn volume(dice: &Dice, name: &str) -> Object {
    let zones = dice.maybe(25, || dice.pick(&["a", "b", "a__c", "b__c", ""]));
    let labels =
        json!({dice.pick(&[ZONE, OLD_ZONE]): zones, "topology.kubernetes.io/region": dice.maybe(8, || "north")});
    let spec = json!({
        "accessModes": access_modes(name),
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": DRIVERS[usize::from(dice.percent(20))], "volumeHandle": name},
        "claimRef": {"namespace": HOME, "name": name},
        "nodeAffinity": dice.maybe(30, || json!({"required": dice.node_selector()})),
    });
    manifest(VOLUME, json!({"name": name, "labels": labels}), spec)
}

fn volume_claim(name: &str) -> Object {
    let is_bound = !["unbound", "binding"].contains(&name);
    let metadata = json!({
        "namespace": HOME,
        "name": name,
        "annotations": {"pv.kubernetes.io/bind-completed": is_bound.then_some("yes")},
        "finalizers": [(name == "deleted").then_some("kubernetes.io/pvc-protection")],
    });
    let spec = json!({
        "accessModes": access_modes(name),
        "resources": {"requests": {"storage": "1Gi"}},
        "volumeName": (name != "unbound").then_some(name),
    });
    let mut claim = manifest(VOLUME_CLAIM, metadata, spec);
    if is_bound {
        claim.0["status"] = json!({"phase": "Bound"});
    }
    claim
}

fn device_claim(name: &str, nodes: Option<Value>) -> Object {
    let spec = json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}});
    let mut claim = manifest(DEVICE_CLAIM, json!({"namespace": HOME, "name": name}), spec);
    if let Some(nodes) = nodes {
        let device = json!({"request": "gpu", "driver": "gpu.example.com", "pool": "pool", "device": "gpu-0"});
        let allocation = json!({"devices": {"results": [device]}, "nodeSelector": nodes});
        // The scheduler would deallocate a claim that no pod holds, and so change its answers for later pods.
        let holder = json!({"resource": "pods", "name": "holder", "uid": "holder"});
        claim.0["status"] = without_nulls(json!({"allocation": allocation, "reservedFor": [holder]}));
    }
    claim
}
