//! Pods are most of the cache, so what the replicas of a workload have in common is stored once.

use std::{collections::BTreeMap, num::NonZeroU32, sync::LazyLock};

use internment::ArcIntern;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};

use super::{
    AntiAffinity, Labels, Meta, Metadata, NodeSelector, Object, Owner, Parts, Placement, Start, State, Text,
    Toleration, Unread,
};
use crate::{
    api::{Selector, marks},
    text::quote,
};

/// The priority of system-cluster-critical; system-node-critical is above it.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// Volume types, written straight into a pod, that attach to one node at a time.
const SINGLE_NODE_DISKS: &[&str] = &[
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "fc",
    "gcePersistentDisk",
    "iscsi",
    "photonPersistentDisk",
    "portworxVolume",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
];

/// The index key of pods that have no node yet. No node has this name.
pub static UNSCHEDULED: LazyLock<Text> = LazyLock::new(|| "<unscheduled>".into());

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Spec, Status>")]
pub struct Pod {
    pub meta: Meta,
    pub node: Option<Text>,
    pub labels: ArcIntern<Labels>,
    pub owners: ArcIntern<Vec<Owner>>,
    pub finalizers: ArcIntern<Vec<String>>,
    pub placement: ArcIntern<Placement>,
    pub volumes: ArcIntern<Volumes>,
    pub phase: PodPhase,
    pub ready: bool,
    pub mirror: bool,
    pub critical: bool,
    /// Deleted, and the kubelet has yet to confirm that it is done with it.
    pub in_grace_period: bool,
    /// The annotation that asks not to evict it.
    #[serde(skip)]
    pub do_not_disrupt: Option<&'static str>,
    /// Set while it is released from its ReplicaSet.
    pub handover: Option<Box<Handover>>,
    pub trouble: Option<Box<Trouble>>,
    pub host_network: bool,
    /// When its first container started, in Unix seconds, unless all have restarted since.
    pub started: Option<NonZeroU32>,
    /// Set only while it is being started, or if the start guard stopped it.
    pub start: Option<Box<Start>>,
}

impl Object for Pod {
    type Api = core::Pod;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn node(&self) -> Option<&Text> {
        self.node.as_ref()
    }

    /// By node, and by the UID of [`Pod::maker`].
    fn index_keys(&self) -> [Option<&Text>; 2] {
        [Some(self.node.as_ref().unwrap_or(&UNSCHEDULED)), self.maker().map(|owner| &owner.uid)]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Volumes {
    /// PersistentVolumeClaims that outlive the pod.
    pub claims: Vec<String>,
    /// PersistentVolumeClaims that are made for this pod alone.
    pub ephemeral_claims: Vec<String>,
    pub single_node_disk: Option<String>,
    pub empty_dirs: Vec<EmptyDir>,
}

/// An emptyDir on disk.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EmptyDir {
    pub name: String,
    /// An annotation says that it may be lost.
    pub expendable: bool,
}

/// The value of the [`marks::HANDOVER`] annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub pod_template_hash: String,
    pub owner: Owner,
}

/// Why a pod is not starting, in Kubernetes' words.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    Unschedulable(String),
    /// A container's waiting reason, such as CrashLoopBackOff.
    Waiting(String),
    /// The start guard stopped it.
    Stopped(String),
}

impl Pod {
    pub fn controller(&self) -> Option<&Owner> {
        Owner::controller_among(&self.owners)
    }

    /// The controller that made it, even during a handover.
    pub fn maker(&self) -> Option<&Owner> {
        self.handover.as_ref().map(|handover| &handover.owner).or_else(|| self.controller())
    }

    pub fn is_made_by(&self, kind: &str) -> bool {
        self.maker().is_some_and(|owner| *owner.kind == *kind)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Neither finished nor on its way out.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && self.meta.deleted.is_none()
    }

    pub fn is_serving(&self) -> bool {
        self.ready && self.is_active()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    node_name: Option<Text>,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    priority: i32,
    host_network: bool,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Affinity {
    node_affinity: Required<Option<NodeSelector>>,
    pod_anti_affinity: Required<Vec<AntiAffinity>>,
}

#[derive(Default, Deserialize)]
struct Required<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", default)]
    terms: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<core::EmptyDirVolumeSource>,
    persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
    #[serde(flatten)]
    source: BTreeMap<String, Unread>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Status {
    pub phase: PodPhase,
    pub conditions: Vec<State>,
    pub start_time: Option<Timestamp>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

impl Status {
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses).chain(&self.ephemeral_container_statuses)
    }

    fn started(&self) -> Option<NonZeroU32> {
        // A restart needs no new sandbox, so it says little about the node.
        let first_runs = self.containers().filter(|container| container.restart_count == 0);
        let times = first_runs.filter_map(|ContainerStatus { state, .. }| match &state.running {
            Some(running) => running.started_at.as_ref(),
            None => state.terminated.as_ref()?.started_at.as_ref(),
        });
        times.filter_map(|time| NonZeroU32::new(time.0.as_second().try_into().ok()?)).min()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ContainerStatus {
    pub state: core::ContainerState,
    restart_count: i32,
}

impl From<Parts<Spec, Status>> for Pod {
    fn from(Parts { metadata, spec, status }: Parts<Spec, Status>) -> Self {
        let asks_to_stay = [
            (marks::DO_NOT_DISRUPT, metadata.annotation(marks::DO_NOT_DISRUPT).is_some_and(|value| value != "false")),
            (marks::SAFE_TO_EVICT, metadata.annotation(marks::SAFE_TO_EVICT) == Some("false")),
        ];
        let meta = metadata.meta();
        Self {
            node: spec.node_name.as_deref().map(super::shared::share),
            volumes: ArcIntern::new(volumes(spec.volumes, &meta.name, &metadata)),
            placement: ArcIntern::new(Placement {
                node_selector: Selector { match_labels: spec.node_selector, ..Default::default() },
                node_affinity: spec.affinity.node_affinity.terms,
                tolerations: spec.tolerations,
                anti_affinity: spec.affinity.pod_anti_affinity.terms,
            }),
            phase: status.phase,
            ready: State::find(&status.conditions, "Ready", "True").is_some(),
            mirror: metadata.annotation("kubernetes.io/config.mirror").is_some(),
            critical: spec.priority >= CRITICAL_PRIORITY,
            in_grace_period: metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0),
            do_not_disrupt: asks_to_stay.into_iter().find_map(|(annotation, set)| set.then_some(annotation)),
            handover: metadata.annotation(marks::HANDOVER).and_then(|record| serde_json::from_str(record).ok()),
            trouble: trouble(&status, &metadata).map(Box::new),
            host_network: spec.host_network,
            started: status.started(),
            start: Start::of(&status, &metadata).map(Box::new),
            labels: ArcIntern::new(metadata.labels),
            owners: ArcIntern::new(metadata.owner_references),
            finalizers: ArcIntern::new(metadata.finalizers),
            meta,
        }
    }
}

fn volumes(listed: Vec<Volume>, pod: &str, metadata: &Metadata) -> Volumes {
    let expendable = |name: &str| {
        let named = metadata.annotation(marks::SAFE_TO_EVICT_VOLUMES).unwrap_or_default();
        metadata.annotation(marks::SAFE_TO_EVICT) == Some("true") || named.split(',').any(|named| named.trim() == name)
    };
    let mut volumes = Volumes::default();
    for Volume { name, empty_dir, persistent_volume_claim, source } in listed {
        if let Some(claim) = persistent_volume_claim {
            volumes.claims.push(claim.claim_name);
        } else if empty_dir.is_some_and(|directory| directory.medium.unwrap_or_default().is_empty()) {
            volumes.empty_dirs.push(EmptyDir { expendable: expendable(&name), name });
        } else if source.contains_key("ephemeral") {
            volumes.ephemeral_claims.push(format!("{pod}-{name}"));
        } else if SINGLE_NODE_DISKS.iter().any(|disk| source.contains_key(*disk)) {
            volumes.single_node_disk = Some(name);
        }
    }
    volumes
}

fn trouble(status: &Status, metadata: &Metadata) -> Option<Trouble> {
    if let Some(failure) = metadata.annotation(marks::START_FAILURE) {
        return Some(Trouble::Stopped(quote(failure)));
    }
    if let Some(verdict) = State::find(&status.conditions, "PodScheduled", "False") {
        return Some(Trouble::Unschedulable(quote(&verdict.message)));
    }
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    containers
        .filter_map(|container| container.state.waiting.as_ref()?.reason.as_deref())
        .find(|reason| !matches!(*reason, "ContainerCreating" | "PodInitializing"))
        .map(|reason| Trouble::Waiting(quote(reason)))
}
