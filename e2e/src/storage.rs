//! Volumes, as a storage driver would provide them.

use serde_json::{Value, json};

use crate::api::kinds::{VOLUME_ATTACHMENT, VOLUME_CLAIM};
use crate::lab::Lab;
use crate::nodes::{HOST, ZONE, nodes_where};
use crate::object::merged;

impl Lab {
    /// A bound ReadWriteOnce claim called `name`, on a CSI volume with `spec` merged in. Returns the volume's name.
    pub async fn volume(&self, name: &str, spec: Value) -> String {
        let volume = format!("{}-{name}", self.name);
        let usual = json!({
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "csi": {"driver": "lab.drydock.dev", "volumeHandle": volume},
            "claimRef": {"namespace": self.name, "name": name},
        });
        let spec = merged(usual, spec);
        let wanted = json!({"accessModes": spec["accessModes"], "resources": {"requests": spec["capacity"]}, "volumeName": volume});
        self.create(
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec}),
        )
        .await;
        self.create(json!({"apiVersion": "v1", "kind": VOLUME_CLAIM.1, "metadata": {"name": name}, "spec": wanted}))
            .await;
        self.until(VOLUME_CLAIM, name, "the volume is bound", |claim| claim.phase() == "Bound").await;
        volume
    }

    /// Attaches a volume as a CSI driver would. Returns the VolumeAttachment's name; deleting that detaches it.
    pub async fn attach(&self, volume: &str, node: &str) -> String {
        let (kind, name) = (VOLUME_ATTACHMENT, format!("{volume}-on-{node}"));
        let spec = json!({"attacher": "lab.drydock.dev", "nodeName": node, "source": {"persistentVolumeName": volume}});
        self.create(json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": name}, "spec": spec})).await;
        self.patch_status(kind, &name, json!({"attached": true})).await;
        name
    }

    /// A [`Lab::volume`] on a disk of that node.
    pub async fn local_volume(&self, name: &str, node: &str) -> String {
        self.volume(name, json!({"nodeAffinity": {"required": nodes_where(HOST, node)}})).await
    }

    /// A [`Lab::volume`] that any node of the zone can attach.
    pub async fn zonal_volume(&self, name: &str, zone: &str) -> String {
        self.volume(name, json!({"nodeAffinity": {"required": nodes_where(ZONE, zone)}})).await
    }

    /// The volumes of a StatefulSet that is made `with_own_volumes` on these nodes.
    pub async fn local_volumes(&self, set: &str, nodes: &[&String]) {
        let volume =
            async |(ordinal, node): (usize, &&String)| self.local_volume(&format!("data-{set}-{ordinal}"), node).await;
        // A claim that reaches the controller-manager before its volume is bound only at its next sweep, 15 s later.
        futures::future::join_all(nodes.iter().enumerate().map(volume)).await;
    }
}
