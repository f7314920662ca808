//! Pods are most of the cache, so what the replicas of a workload have in common is stored once.

use std::{borrow::Cow, num::NonZeroU32, sync::LazyLock};

use internment::ArcIntern;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};

use super::{
    AffinityTerm, Labels, Meta, Metadata, Object, Owner, Parts, Placement, Start, State, Text, Volumes,
    pod_spec::PodSpec,
};
use crate::{
    api::{GoDuration, marks},
    neighbours::{DO_NOT_DISRUPT, PREFER_NO_EVICTION, SAFE_TO_EVICT},
    text::quote,
};

/// The priority of system-cluster-critical; system-node-critical is above it.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;
/// The kubelet forgets a container's crashes once it has run for this long.
const STABLE_RUN: SignedDuration = SignedDuration::from_mins(10);
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";

// Index keys beside node names and UIDs, none of which looks like this.
/// Pods that have no node yet.
pub static UNSCHEDULED: LazyLock<Text> = LazyLock::new(|| "<unscheduled>".into());
/// Pods with required anti-affinity, all of it within their own namespace.
pub static REPELLING: LazyLock<Text> = LazyLock::new(|| "<repelling>".into());
/// Pods whose required anti-affinity names namespaces.
pub static REPELLING_WIDELY: LazyLock<Text> = LazyLock::new(|| "<repelling widely>".into());

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<PodSpec, Status>")]
pub struct Pod {
    pub meta: Meta,
    pub node: Option<Text>,
    pub labels: ArcIntern<Labels>,
    pub owners: ArcIntern<Vec<Owner>>,
    pub finalizers: ArcIntern<Vec<String>>,
    pub placement: ArcIntern<Placement>,
    pub volumes: ArcIntern<Volumes>,
    pub lifecycle: ArcIntern<Lifecycle>,
    pub phase: PodPhase,
    pub ready: bool,
    /// When it was created or scheduled, or became or stopped being Ready, whichever came last. In Unix seconds.
    pub changed: u32,
    pub restarted: bool,
    pub mirror: bool,
    /// Once it is deleted, the seconds that it was given to stop; 0 when the kubelet has confirmed that it did.
    pub grace: u32,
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

    /// By node, by the UID of [`Pod::maker`], and by whom it repels.
    fn index_keys(&self) -> impl Iterator<Item = &Text> {
        let repelling = match &self.placement.anti_affinity[..] {
            [] => None,
            terms if terms.iter().all(AffinityTerm::is_local) => Some(&*REPELLING),
            _ => Some(&*REPELLING_WIDELY),
        };
        [Some(self.node.as_ref().unwrap_or(&UNSCHEDULED)), self.maker().map(|owner| &owner.uid), repelling]
            .into_iter()
            .flatten()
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

/// How a pod starts and ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lifecycle {
    /// It runs to completion: its restartPolicy is Never or OnFailure.
    pub is_task: bool,
    /// How long its probes say that it may take to become Ready.
    pub startup_seconds: u32,
    pub do_not_disrupt: Option<DoNotDisrupt>,
    /// An annotation says that it may be evicted at any time.
    pub safe_to_evict: bool,
    /// It has the annotation that keeps the descheduler away.
    pub shuns_descheduler: bool,
    /// In an Indexed Job, how often its index has failed before.
    pub index_failures: usize,
}

/// An annotation that asks not to evict a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DoNotDisrupt {
    pub annotation: &'static str,
    /// Unset: until the pod finishes.
    pub until: Option<Timestamp>,
}

/// The value of the [`marks::HANDOVER`] annotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub pod_template_hash: String,
    pub owner: Owner,
    /// The annotation that keeps the descheduler away is drydock's to remove.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub descheduler: bool,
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

    pub fn is_critical(&self) -> bool {
        self.placement.priority >= CRITICAL_PRIORITY
    }

    pub fn is_on(&self, node: &Text) -> bool {
        self.node.as_ref() == Some(node)
    }

    /// At least this many seconds after it changed. Kubernetes rounds that time down.
    pub fn changed_plus(&self, seconds: u32) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_secs(i64::from(self.changed) + 1 + i64::from(seconds))
    }

    /// When a pod that is not Ready should be, by its own probes.
    pub fn ready_due(&self) -> Timestamp {
        let ran_later = self.started.map_or(0, |started| started.get().saturating_sub(self.changed));
        self.changed_plus(ran_later.saturating_add(self.lifecycle.startup_seconds))
    }

    /// The labels that its replacement will have: its own, as they were before any handover.
    pub fn template_labels(&self) -> Cow<'_, Labels> {
        match &self.handover {
            Some(record) => Cow::Owned(self.labels.with(marks::TEMPLATE_HASH, Some(&record.pod_template_hash))),
            None => Cow::Borrowed(&self.labels),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Status {
    pub phase: PodPhase,
    pub conditions: Vec<State>,
    pub start_time: Option<Timestamp>,
    nominated_node_name: Option<String>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

impl Status {
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses).chain(&self.ephemeral_container_statuses)
    }

    fn changed(&self, created: Timestamp) -> u32 {
        let relevant = self.conditions.iter().filter(|condition| ["Ready", "PodScheduled"].contains(&&*condition.kind));
        let latest = relevant.filter_map(|condition| condition.last_transition_time).fold(created, Timestamp::max);
        latest.as_second().try_into().unwrap_or_default()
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
    last_state: core::ContainerState,
    ready: bool,
    restart_count: i32,
}

impl ContainerStatus {
    /// Why it is not starting. A crash loop shows as a waiting reason only between two tries.
    fn trouble(&self) -> Option<&str> {
        let waiting = self.state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
        let last_end = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref());
        let last_run =
            last_end.and_then(|end| Some(end.finished_at.as_ref()?.0.duration_since(end.started_at.as_ref()?.0)));
        let keeps_crashing = !self.ready && self.restart_count >= 2 && last_run.is_some_and(|run| run < STABLE_RUN);
        (waiting.filter(|reason| !matches!(*reason, "ContainerCreating" | "PodInitializing")))
            .or(keeps_crashing.then_some("CrashLoopBackOff"))
    }
}

impl From<Parts<PodSpec, Status>> for Pod {
    fn from(Parts { metadata, mut spec, status }: Parts<PodSpec, Status>) -> Self {
        let meta = metadata.meta();
        // Each pod of a DaemonSet names its own node there, which would keep them from sharing a Placement.
        if Owner::controller_among(&metadata.owner_references).is_some_and(|owner| &*owner.kind == "DaemonSet") {
            spec.affinity.node_affinity.terms = None;
        }
        Self {
            node: spec.node_name.as_deref().map(super::shared::share),
            volumes: ArcIntern::new(Volumes::of(&spec, &meta.name, &metadata)),
            lifecycle: ArcIntern::new(Lifecycle {
                is_task: ["Never", "OnFailure"].contains(&spec.restart_policy.as_str()),
                startup_seconds: spec.startup_seconds(),
                do_not_disrupt: do_not_disrupt(&metadata, status.start_time.unwrap_or(meta.created)),
                safe_to_evict: metadata.annotation(SAFE_TO_EVICT) == Some("true"),
                shuns_descheduler: metadata.annotation(PREFER_NO_EVICTION).is_some(),
                index_failures: metadata.annotation(INDEX_FAILURES).and_then(|it| it.parse().ok()).unwrap_or_default(),
            }),
            host_network: spec.host_network,
            placement: ArcIntern::new(Placement::of(spec)),
            phase: status.phase,
            ready: State::find(&status.conditions, "Ready", "True").is_some(),
            changed: status.changed(meta.created),
            restarted: status.containers().any(|container| container.restart_count > 0),
            mirror: metadata.annotation("kubernetes.io/config.mirror").is_some(),
            grace: metadata.deletion_grace_period_seconds.map_or(0, |seconds| seconds.try_into().unwrap_or(u32::MAX)),
            handover: metadata.annotation(marks::HANDOVER).and_then(|record| serde_json::from_str(record).ok()),
            trouble: trouble(&status, &metadata).map(Box::new),
            started: status.started(),
            start: Start::of(&status, &metadata).map(Box::new),
            labels: ArcIntern::new(metadata.labels),
            owners: ArcIntern::new(metadata.owner_references),
            finalizers: ArcIntern::new(metadata.finalizers),
            meta,
        }
    }
}

fn do_not_disrupt(metadata: &Metadata, started: Timestamp) -> Option<DoNotDisrupt> {
    if matches!(metadata.annotation(SAFE_TO_EVICT), Some("false" | "on-completion")) {
        return Some(DoNotDisrupt { annotation: SAFE_TO_EVICT, until: None });
    }
    let value = metadata.annotation(DO_NOT_DISRUPT).filter(|value| *value != "false")?;
    let until = value.parse::<GoDuration>().ok().map(|period| period.after(started));
    Some(DoNotDisrupt { annotation: DO_NOT_DISRUPT, until })
}

fn trouble(status: &Status, metadata: &Metadata) -> Option<Trouble> {
    if let Some(failure) = metadata.annotation(marks::START_FAILURE) {
        return Some(Trouble::Stopped(quote(failure)));
    }
    if let Some(verdict) = State::find(&status.conditions, "PodScheduled", "False") {
        // The scheduler has not looked at a gated pod, and is making room for a nominated one.
        let is_final = verdict.reason != "SchedulingGated" && status.nominated_node_name.is_none();
        return is_final.then(|| Trouble::Unschedulable(quote(&verdict.message)));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    containers.find_map(ContainerStatus::trouble).map(|reason| Trouble::Waiting(quote(reason)))
}
