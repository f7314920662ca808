//! An API server with no controllers and no kubelets, so that a cluster stays exactly as it is written.

use drydock::{
    cluster::{Lookup, Table, World, list, model},
    placement::NodeIs,
};
use drydock_e2e::control_plane::ControlPlane;
use drydock_e2e::prelude::*;
use futures::future::join_all;

use crate::{
    clusters::{CSI_NODE, Cluster, DEVICE_CLAIM, Fate, VOLUME, cordon_taint},
    dice::{manifest, since},
    pods::{CORDON, HOME, NAMESPACES, NOT_READY},
};

pub struct Stage {
    pub api: Api,
    pub plane: ControlPlane,
}

impl Stage {
    pub async fn start() -> Self {
        let args = [
            // These rely on controllers.
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
            // The scheduler's first lists must not be stale.
            "--watch-cache=false",
            "--delete-collection-workers=8",
        ];
        let plane =
            ControlPlane::start(&Options { apiserver_args: args.map(String::from).into(), ..Options::default() }).await;
        let stage = Self { api: plane.api(user::LAB), plane };
        for (name, team) in NAMESPACES {
            stage.api.create(manifest(NAMESPACE, json!({"name": name, "labels": {"team": team}}), json!({})).0).await;
        }
        stage.create_classes().await;
        stage
    }

    async fn create_classes(&self) {
        let overhead = json!({"podFixed": {"cpu": "500m", "memory": "256Mi"}});
        let runtime = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed"},
            "handler": "sandboxed", "overhead": overhead});
        self.api.create(runtime).await;
        for (name, value, policy) in [("low", -10, None), ("high", 10, None), ("polite", 20, Some("Never"))] {
            let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name},
                "value": value, "preemptionPolicy": policy});
            self.api.create(class).await;
        }
        let spec = json!({"priorityClassName": "polite", "containers": [{"name": "main", "image": "app"}]});
        let (pod, path) = (manifest(POD, json!({"name": "trial"}), spec), self.api.in_namespace(HOME).collection(POD));
        let dry_run = async || self.api.call("POST", &format!("{path}?dryRun=All"), &pod).await.ok();
        eventually("admission knows the last PriorityClass", dry_run).await;
    }

    pub async fn create(&self, cluster: &Cluster) {
        let objects = cluster.nodes.iter().chain(&cluster.pending).map(|object| self.api.create(object.0.clone()));
        let storage = cluster.storage.iter().map(|object| self.create_with_status(object));
        let residents = cluster.residents.iter().map(|(pod, fate)| self.create_resident(pod, *fate));
        tokio::join!(join_all(objects), join_all(storage), join_all(residents));
        self.api.in_namespace(HOME).delete(VOLUME_CLAIM, "deleted").await;
    }

    async fn create_with_status(&self, object: &Object) {
        self.api.create(object.0.clone()).await;
        if let Some(status) = object.get("status") {
            let kind = Kind(object.text("/apiVersion"), object.text("/kind"));
            self.api.in_namespace(object.namespace()).patch_status(kind, object.name(), status.clone()).await;
        }
    }

    async fn create_resident(&self, pod: &Object, fate: Fate) {
        let api = self.api.in_namespace(pod.namespace());
        api.create(pod.0.clone()).await;
        match fate {
            Fate::Terminating => api.delete(POD, pod.name()).await,
            Fate::Finished => drop(api.patch_status(POD, pod.name(), json!({"phase": "Succeeded"})).await),
            Fate::Stays | Fate::Gone => {}
        }
    }

    /// The cluster as drydock reads it.
    pub async fn world(&self) -> World {
        let mut world = World {
            nodes: self.table().await,
            namespaces: self.table().await,
            pods: self.table().await,
            volume_claims: self.table().await,
            volumes: self.table().await,
            attachments: self.table().await,
            csi_nodes: self.table().await,
            ..World::default()
        };
        let devices = Lookup::DeviceClaims(HOME.into());
        let answer = devices.read(&self.api.client).await.expect("ResourceClaims can be looked up");
        world.looked_up.insert(devices, answer);
        world
    }

    async fn table<T: model::Object>(&self) -> Table<T> {
        list(&self.api.client, "", &Default::default()).await.expect("drydock can read them").into_iter().collect()
    }

    pub async fn make_changes(&self, cluster: &Cluster) {
        for (pod, _) in cluster.residents.iter().filter(|(_, fate)| *fate == Fate::Gone) {
            let api = self.api.in_namespace(pod.namespace());
            api.try_delete(POD, pod.name(), json!({"gracePeriodSeconds": 0})).await.expect("the pod is deleted");
        }
        for node in &cluster.nodes {
            let Some(change) = cluster.changes.get(node.name()) else { continue };
            let is_cordoned = *change == NodeIs::Cordoned;
            let mut taints = node.items("/spec/taints").to_vec();
            taints.retain(|taint| taint["key"] != CORDON && (is_cordoned || taint["key"] != NOT_READY));
            taints.extend(is_cordoned.then(cordon_taint));
            self.api.patch(NODE, node.name(), json!({"spec": {"unschedulable": is_cordoned, "taints": taints}})).await;
        }
    }

    pub async fn clear(&self) {
        let home = self.api.in_namespace(HOME);
        home.patch(VOLUME_CLAIM, "deleted", json!({"metadata": {"finalizers": null}})).await;
        let mut paths =
            [NODE, CSI_NODE, VOLUME, VOLUME_CLAIM, VOLUME_ATTACHMENT].map(|kind| home.collection(kind)).to_vec();
        paths.extend(since(34).then(|| home.collection(DEVICE_CLAIM)));
        paths.extend(NAMESPACES.map(|(name, _)| self.api.in_namespace(name).collection(POD)));
        let delete = async |path: &String| {
            let request = http::Request::delete(format!("{path}?gracePeriodSeconds=0")).body(Vec::new());
            self.api.client.request_text(request.expect("a request")).await.expect("the collection is deleted");
        };
        join_all(paths.iter().map(delete)).await;
    }
}
