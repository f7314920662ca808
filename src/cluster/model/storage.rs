use k8s_openapi::api::{core::v1 as core, storage::v1 as storage};
use serde::Deserialize;

use super::{Meta, NodeSelector, Object, Parts, Text, object};

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<ClaimSpec>")]
pub struct VolumeClaim {
    pub meta: Meta,
    pub volume: Option<Text>,
    /// Several nodes may hold it at once.
    pub shared: bool,
}

object!(VolumeClaim, core::PersistentVolumeClaim);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClaimSpec {
    volume_name: Option<Text>,
    access_modes: Vec<String>,
}

impl From<Parts<ClaimSpec>> for VolumeClaim {
    fn from(Parts { metadata, spec, .. }: Parts<ClaimSpec>) -> Self {
        let has = |mode: &str| spec.access_modes.iter().any(|listed| listed == mode);
        let shared = has("ReadWriteMany") || (has("ReadOnlyMany") && !has("ReadWriteOnce"));
        Self { meta: metadata.meta(), volume: spec.volume_name, shared }
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<VolumeSpec>")]
pub struct Volume {
    pub meta: Meta,
    pub node_affinity: Option<NodeSelector>,
}

object!(Volume, core::PersistentVolume);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
}

#[derive(Default, Deserialize)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl From<Parts<VolumeSpec>> for Volume {
    fn from(Parts { metadata, spec, .. }: Parts<VolumeSpec>) -> Self {
        Self { meta: metadata.meta(), node_affinity: spec.node_affinity.required }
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
