//! A pod's volumes, and which of its emptyDirs hold nothing that a person would miss.

use serde::Deserialize;

use super::{
    Metadata,
    pod_spec::{Container, PodSpec},
};
use crate::neighbours::{self, INJECTED_VOLUMES, ISTIO_STATUS, PRODUCT_SCRATCH, SAFE_TO_EVICT, SAFE_TO_EVICT_VOLUMES};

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

/// Words that say temporary, socket or cache.
const SCRATCH_WORDS: &[&str] =
    &["tmp", "tmpdir", "tmpfs", "temp", "tempdir", "temporary", "scratch", "sock", "socket", "cache"];
/// These count only at the end of a name: `serving-certs` can be had again, and a `certificate-authority` can't.
const CERTIFICATE_WORDS: &[&str] = &["cert", "certificate", "tls", "ssl"];
/// Words that say nothing about what a volume holds.
const FILLER_WORDS: &[&str] = &["", "dir", "directory", "volume", "vol", "mount", "file"];
/// Where Linux keeps sockets and whatever else lasts only until the next boot.
const RUNTIME_DIRECTORIES: &[&str] = &["/run", "/run/*", "/var/run", "/var/run/*", "/dev/shm"];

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
    pub mount_paths: Vec<String>,
    /// It may be lost without anyone's consent.
    pub scratch: bool,
}

impl Volumes {
    pub(super) fn of(spec: &PodSpec, pod: &str, metadata: &Metadata) -> Self {
        let mut volumes = Self::default();
        for volume in &spec.volumes {
            let name = &volume.name;
            let on_disk = volume.empty_dir.as_ref().is_some_and(|dir| dir.medium.as_deref().is_none_or(str::is_empty));
            if let Some(claim) = &volume.persistent_volume_claim {
                volumes.claims.push(claim.claim_name.clone());
            } else if on_disk {
                volumes.empty_dirs.push(EmptyDir::of(name, spec, metadata));
            } else if volume.source.contains_key("ephemeral") {
                volumes.ephemeral_claims.push(format!("{pod}-{name}"));
            } else if SINGLE_NODE_DISKS.iter().any(|disk| volume.source.contains_key(*disk)) {
                volumes.single_node_disk = Some(name.clone());
            }
        }
        volumes
    }
}

impl EmptyDir {
    fn of(name: &str, spec: &PodSpec, metadata: &Metadata) -> Self {
        let mounts = spec.init_containers.iter().chain(&spec.containers).flat_map(|container| &container.volume_mounts);
        let mut mount_paths: Vec<_> =
            mounts.filter(|mount| mount.name == name).map(|mount| mount.mount_path.clone()).collect();
        mount_paths.sort();
        mount_paths.dedup();
        let writes =
            |container: &&Container| container.volume_mounts.iter().any(|mount| mount.name == name && !mount.read_only);
        // What only an init container writes, it writes again on the next node.
        let mut writers = spec.lasting_containers().filter(writes);
        let scratch = writers.all(|writer| is_scratch_of(&writer.image, name))
            || says_scratch(name)
            || mount_paths.iter().all(|path| says_scratch(path) || neighbours::matches(RUNTIME_DIRECTORIES, path))
            || is_injected(name, metadata)
            || is_declared_safe(name, metadata);
        Self { name: name.into(), mount_paths, scratch }
    }
}

/// Of a name, or of any part of a path.
fn says_scratch(text: &str) -> bool {
    let is_among =
        |word: &str, known: &[&str]| known.contains(&word.strip_suffix('s').unwrap_or(word)) || known.contains(&word);
    text.to_ascii_lowercase().split('/').any(|part| {
        let words = || part.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !is_among(word, FILLER_WORDS));
        words().any(|word| is_among(word, SCRATCH_WORDS))
            || words().next_back().is_some_and(|last| is_among(last, CERTIFICATE_WORDS))
    })
}

/// Registries and mirrors change all of an image's name but its last part.
fn is_scratch_of(image: &str, volume: &str) -> bool {
    let product = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
    PRODUCT_SCRATCH.iter().any(|(known, volumes)| product == Some(known) && volumes.contains(&volume))
}

fn is_injected(volume: &str, metadata: &Metadata) -> bool {
    #[derive(Deserialize)]
    struct IstioStatus {
        volumes: Vec<String>,
    }
    let istio = metadata.annotation(ISTIO_STATUS).and_then(|status| serde_json::from_str::<IstioStatus>(status).ok());
    neighbours::matches(INJECTED_VOLUMES, volume) || istio.is_some_and(|it| it.volumes.iter().any(|it| it == volume))
}

fn is_declared_safe(volume: &str, metadata: &Metadata) -> bool {
    let listed = metadata.annotation(SAFE_TO_EVICT_VOLUMES).unwrap_or_default();
    metadata.annotation(SAFE_TO_EVICT) == Some("true") || listed.split(',').any(|listed| listed.trim() == volume)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{cluster::model::Pod, fixtures::*, neighbours::*};

    fn container(name: &str, path: &str) -> Value {
        json!({"image": "mirror.example:5000/app:1", "volumeMounts": [{"name": name, "mountPath": path}]})
    }

    fn is_scratch(name: &str, spec: Value, extra: Value) -> bool {
        let spec = merged(json!({"volumes": [{"name": name, "emptyDir": {}}]}), &spec);
        let pod: Pod = serde_json::from_value(manifest(NAMESPACE, "p", &[json!({"spec": spec}), extra])).unwrap();
        pod.volumes.empty_dirs[0].scratch
    }

    #[test]
    fn a_name_or_a_path_says_scratch_only_in_whole_words() {
        for (name, path, expected) in [
            ("data", "/var/lib/app", false),
            ("tmp-dir", "/work", true),
            ("nginx-cache", "/data", true),
            ("webhook-certs", "/etc/webhook", true),
            ("config", "/tmp", true),
            ("state", "/home/app/.cache", true),
            ("pg", "/var/run/postgresql", true),
            ("cert-dir", "/data", true),
            ("data", "/var/lib/certificate-authority/db", false),
            ("templates", "/var/tempo", false),
            ("concerts", "/srv/memcached", false),
            ("training-run", "/home/run", false),
            ("results", "/runs", false),
            ("linkerd-identity-end-entity", "/etc/identity", true),
        ] {
            assert_eq!(is_scratch(name, json!({"containers": [container(name, path)]}), json!({})), expected, "{name}");
        }
    }

    #[test]
    fn who_writes_a_volume_decides_too() {
        let data = || container("data", "/data");
        let read_only = json!({"volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": true}]});
        let flux = merged(data(), &json!({"image": "mirror.example/flux/source-controller:v1@sha256:0"}));
        for (spec, expected) in [
            (json!({}), true),
            (json!({"initContainers": [data()], "containers": [read_only]}), true),
            (json!({"initContainers": [merged(data(), &json!({"restartPolicy": "Always"}))]}), false),
            (json!({"containers": [container("data", "/tmp"), data()]}), false),
            (json!({"containers": [flux]}), true),
            (json!({"containers": [flux, data()]}), false),
        ] {
            assert_eq!(is_scratch("data", spec.clone(), json!({})), expected, "{spec}");
        }
        for (key, value, expected) in [
            (SAFE_TO_EVICT, "true", true),
            (SAFE_TO_EVICT_VOLUMES, "logs, data", true),
            (SAFE_TO_EVICT_VOLUMES, "logs", false),
            (ISTIO_STATUS, r#"{"volumes": ["data"]}"#, true),
            (ISTIO_STATUS, r#"{"volumes": null}"#, false),
        ] {
            assert_eq!(is_scratch("data", json!({"containers": [data()]}), annotated(key, value)), expected, "{value}");
        }
    }
}
