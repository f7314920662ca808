//! A pod's spec as it arrives. [`Placement`](super::Placement) and [`Volumes`](super::Volumes) keep what matters of it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;

use super::{AffinityTerm, HostPort, NodeSelector, Resources, Spread, Text, Toleration, Unread};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct PodSpec {
    pub node_name: Option<Text>,
    pub node_selector: BTreeMap<String, String>,
    pub affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub topology_spread_constraints: Vec<Spread>,
    pub priority: i32,
    pub preemption_policy: String,
    pub scheduler_name: String,
    pub restart_policy: String,
    pub host_network: bool,
    pub volumes: Vec<Volume>,
    pub resource_claims: Vec<ResourceClaim>,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    resources: Requirements,
    overhead: Resources,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Affinity {
    pub node_affinity: Required<Option<NodeSelector>>,
    pub pod_affinity: Required<Vec<AffinityTerm>>,
    pub pod_anti_affinity: Required<Vec<AffinityTerm>>,
}

#[derive(Default, Deserialize)]
pub(super) struct Required<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", default)]
    pub terms: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    pub name: String,
    pub empty_dir: Option<core::EmptyDirVolumeSource>,
    pub persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
    #[serde(flatten)]
    pub source: BTreeMap<String, Unread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ResourceClaim {
    /// Unset for a claim that is made anew for each pod.
    pub resource_claim_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Container {
    pub image: String,
    pub ports: Vec<HostPort>,
    pub volume_mounts: Vec<Mount>,
    restart_policy: String,
    resources: Requirements,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Mount {
    pub name: String,
    pub mount_path: String,
    pub read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Probe {
    initial_delay_seconds: u32,
    period_seconds: u32,
    failure_threshold: u32,
}

impl Container {
    /// Of an init container.
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl PodSpec {
    /// The containers and sidecars, which run for as long as the pod does.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().filter(|container| container.is_sidecar()).chain(&self.containers)
    }

    /// The whole pod's requests or limits, as the scheduler and quotas add them up.
    pub fn total(&self, part: fn(&Requirements) -> &Resources) -> Resources {
        let (mut lasting, mut while_starting) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            // Each init container runs beside the sidecars that are listed before it.
            let mut running = lasting.clone();
            running.add(part(&container.resources));
            while_starting.merge(&running, i64::max);
            if container.is_sidecar() {
                lasting = running;
            }
        }
        for container in &self.containers {
            lasting.add(part(&container.resources));
        }
        lasting.merge(&while_starting, i64::max);
        lasting.merge(part(&self.resources), |_, of_the_pod| of_the_pod);
        lasting.add(&self.overhead);
        lasting
    }

    /// How long its probes say that it may take to become Ready.
    pub fn startup_seconds(&self) -> u32 {
        let of_container = |container: &Container| {
            let startup = container.startup_probe.as_ref().map_or(0, |probe| {
                probe.period_seconds.saturating_mul(probe.failure_threshold).saturating_add(probe.initial_delay_seconds)
            });
            startup.max(container.readiness_probe.as_ref().map_or(0, |probe| probe.initial_delay_seconds))
        };
        self.lasting_containers().map(of_container).max().unwrap_or_default()
    }
}
