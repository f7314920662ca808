use k8s_openapi::api::{core::v1 as core, storage::v1 as storage};
use serde::Deserialize;

use super::{Labels, Meta, NodeSelector, Object, Parts, Text, object};

/// The labels for zone and for region, each under its present name and its older one.
pub const TOPOLOGY_LABELS: [[&str; 2]; 2] = [
    ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
];

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<ClaimSpec, ClaimStatus>")]
pub struct VolumeClaim {
    pub meta: Meta,
    pub volume: Option<Text>,
    /// It is not bound yet, even if it names its volume.
    pub pending: bool,
    /// Several nodes may hold it at once.
    pub shared: bool,
    /// ReadWriteOncePod.
    pub exclusive: bool,
}

object!(VolumeClaim, core::PersistentVolumeClaim);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClaimSpec {
    volume_name: Option<Text>,
    access_modes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: String,
}

impl From<Parts<ClaimSpec, ClaimStatus>> for VolumeClaim {
    fn from(Parts { metadata, spec, status }: Parts<ClaimSpec, ClaimStatus>) -> Self {
        let has = |mode: &str| spec.access_modes.iter().any(|listed| listed == mode);
        let shared = has("ReadWriteMany") || (has("ReadOnlyMany") && !has("ReadWriteOnce"));
        Self {
            meta: metadata.meta(),
            exclusive: has("ReadWriteOncePod"),
            volume: spec.volume_name,
            pending: status.phase == "Pending",
            shared,
        }
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<VolumeSpec>")]
pub struct Volume {
    pub meta: Meta,
    pub node_affinity: Option<NodeSelector>,
    /// Its zone and region labels, which bound where it can be used before volumes had node affinity.
    pub topology: Labels,
    pub driver: Option<Text>,
}

object!(Volume, core::PersistentVolume);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
    csi: Option<CsiSource>,
}

#[derive(Deserialize)]
struct CsiSource {
    #[serde(deserialize_with = "super::shared::deserialize")]
    driver: Text,
}

#[derive(Default, Deserialize)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl From<Parts<VolumeSpec>> for Volume {
    fn from(Parts { metadata, spec, .. }: Parts<VolumeSpec>) -> Self {
        let is_topology = |key: &str| TOPOLOGY_LABELS.iter().any(|names| names.contains(&key));
        // The scheduler passes over a label that it cannot read as a list.
        let is_list = |value: &str| value.split("__").all(|listed| !listed.is_empty());
        Self {
            meta: metadata.meta(),
            node_affinity: spec.node_affinity.required,
            topology: metadata.labels.iter().filter(|(key, value)| is_topology(key) && is_list(value)).collect(),
            driver: spec.csi.map(|source| source.driver),
        }
    }
}

/// A CSINode, which has its node's name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<CsiNodeSpec>")]
pub struct CsiNode {
    pub meta: Meta,
    /// How many volumes each driver can attach there, if it has a limit.
    pub limits: Vec<(Text, usize)>,
}

object!(CsiNode, storage::CSINode);

#[derive(Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    drivers: Option<Vec<storage::CSINodeDriver>>,
}

impl From<Parts<CsiNodeSpec>> for CsiNode {
    fn from(Parts { metadata, spec, .. }: Parts<CsiNodeSpec>) -> Self {
        let limit = |driver: storage::CSINodeDriver| {
            Some((super::shared::share(&driver.name), driver.allocatable?.count?.try_into().ok()?))
        };
        Self { meta: metadata.meta(), limits: spec.drivers.into_iter().flatten().filter_map(limit).collect() }
    }
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<storage::VolumeAttachmentSpec, storage::VolumeAttachmentStatus>")]
pub struct Attachment {
    pub meta: Meta,
    pub node: Text,
    /// Unset for a disk that is written straight into a pod.
    pub volume: Option<Text>,
    pub detach_error: Option<String>,
}

impl Object for Attachment {
    type Api = storage::VolumeAttachment;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn node(&self) -> Option<&Text> {
        Some(&self.node)
    }
}

impl From<Parts<storage::VolumeAttachmentSpec, storage::VolumeAttachmentStatus>> for Attachment {
    fn from(parts: Parts<storage::VolumeAttachmentSpec, storage::VolumeAttachmentStatus>) -> Self {
        Self {
            meta: parts.metadata.meta(),
            node: parts.spec.node_name.into(),
            volume: parts.spec.source.persistent_volume_name.map(Text::from),
            detach_error: parts.status.detach_error.and_then(|error| error.message),
        }
    }
}
