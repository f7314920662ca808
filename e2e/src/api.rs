//! The Kubernetes API, in JSON.

use futures::{StreamExt, stream::BoxStream};
use kube::core::WatchEvent;
use serde_json::{Value, json};

use crate::object::Object;

/// An `apiVersion` and a `kind`.
#[derive(Clone, Copy, Debug)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

pub mod kinds {
    use super::Kind;

    pub const POD: Kind = Kind("v1", "Pod");
    pub const NODE: Kind = Kind("v1", "Node");
    pub const NAMESPACE: Kind = Kind("v1", "Namespace");
    pub const EVENT: Kind = Kind("v1", "Event");
    pub const SERVICE: Kind = Kind("v1", "Service");
    pub const SECRET: Kind = Kind("v1", "Secret");
    pub const SERVICE_ACCOUNT: Kind = Kind("v1", "ServiceAccount");
    pub const QUOTA: Kind = Kind("v1", "ResourceQuota");
    pub const VOLUME_CLAIM: Kind = Kind("v1", "PersistentVolumeClaim");
    pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
    pub const REPLICA_SET: Kind = Kind("apps/v1", "ReplicaSet");
    pub const STATEFUL_SET: Kind = Kind("apps/v1", "StatefulSet");
    pub const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");
    pub const JOB: Kind = Kind("batch/v1", "Job");
    pub const BUDGET: Kind = Kind("policy/v1", "PodDisruptionBudget");
    pub const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
    pub const ENDPOINT_SLICE: Kind = Kind("discovery.k8s.io/v1", "EndpointSlice");
    pub const VOLUME_ATTACHMENT: Kind = Kind("storage.k8s.io/v1", "VolumeAttachment");
    pub const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    pub const CLAIM: Kind = Kind("drydock.dev/v1alpha1", "NodeMaintenance");
    pub const POLICY: Kind = Kind("drydock.dev/v1alpha1", "MaintenancePolicy");
    pub const MACHINE: Kind = Kind("drydock.dev/v1alpha1", "Machine");
}

impl Kind<'_> {
    fn plural(self) -> String {
        let name = self.1.to_lowercase();
        match name.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if name.ends_with('s') => name + "es",
            None => name + "s",
        }
    }

    fn is_namespaced(self) -> bool {
        const GROUPS: [&str; 5] =
            ["drydock.dev/", "storage.", "scheduling.", "apiextensions.", "admissionregistration."];
        const KINDS: [&str; 5] = ["Node", "Namespace", "PersistentVolume", "ClusterRole", "ClusterRoleBinding"];
        !GROUPS.iter().any(|group| self.0.starts_with(group)) && !KINDS.contains(&self.1)
    }
}

/// Which objects of a kind.
#[derive(Clone, Debug)]
pub enum Select {
    All,
    Labels(String),
    Fields(String),
}

impl Select {
    pub fn name(name: &str) -> Self {
        Self::Fields(format!("metadata.name={name}"))
    }

    /// The pods of one of the lab's workloads.
    pub fn app(app: &str) -> Self {
        Self::Labels(format!("app={app}"))
    }

    pub fn on_node(node: &str) -> Self {
        Self::Fields(format!("spec.nodeName={node}"))
    }

    fn query(&self) -> String {
        let mut url = reqwest::Url::parse("query:").expect("a URL");
        match self {
            Self::All => return String::new(),
            Self::Labels(labels) => url.query_pairs_mut().append_pair("labelSelector", labels),
            Self::Fields(fields) => url.query_pairs_mut().append_pair("fieldSelector", fields),
        };
        url.query().unwrap_or_default().into()
    }
}

/// A failed call. The code is 0 if the server never answered.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self { code: 0, message: other.to_string() },
        }
    }
}

pub type Answer = Result<Object, Refusal>;

#[derive(Clone)]
pub struct Api {
    /// For typed calls through `kube::Api`.
    pub client: kube::Client,
    /// Where namespaced objects are looked for. Empty means everywhere.
    pub namespace: String,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self { client, namespace: String::new() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: namespace.into() }
    }

    pub fn collection(&self, kind: Kind) -> String {
        let root = if kind.0 == "v1" { "api" } else { "apis" };
        match kind.is_namespaced() && !self.namespace.is_empty() {
            true => format!("/{root}/{}/namespaces/{}/{}", kind.0, self.namespace, kind.plural()),
            false => format!("/{root}/{}/{}", kind.0, kind.plural()),
        }
    }

    /// Any call at all. A `PATCH` is a JSON merge patch.
    pub async fn call(&self, method: &str, path: &str, body: &Value) -> Answer {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send(method, path, media, body).await
    }

    async fn send(&self, method: &str, path: &str, media: &str, body: &Value) -> Answer {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", media).body(body);
        Ok(self.client.request::<Value>(request.expect("a well-formed request")).await?.into())
    }

    pub async fn text(&self, path: &str) -> Result<String, Refusal> {
        Ok(self.client.request_text(get(path)).await?)
    }

    /// Creates it in its own namespace if it names one. A field that the server does not know is an error.
    pub async fn try_create(&self, object: Value) -> Answer {
        let object = Object(object);
        let kind = Kind(object.text("/apiVersion"), object.text("/kind"));
        let api = if object.namespace().is_empty() { self } else { &self.in_namespace(object.namespace()) };
        self.call("POST", &format!("{}?fieldValidation=Strict", api.collection(kind)), &object).await
    }

    pub async fn create(&self, object: Value) -> Object {
        self.try_create(object.clone()).await.unwrap_or_else(|refusal| panic!("creating {object}: {refusal:?}"))
    }

    pub async fn find(&self, kind: Kind<'_>, name: &str) -> Option<Object> {
        match self.call("GET", &format!("{}/{name}", self.collection(kind)), &Value::Null).await {
            Err(Refusal { code: 404, .. }) => None,
            answer => Some(answer.unwrap_or_else(|refusal| panic!("reading {} {name}: {refusal:?}", kind.1))),
        }
    }

    pub async fn get(&self, kind: Kind<'_>, name: &str) -> Object {
        self.find(kind, name).await.unwrap_or_else(|| panic!("there is no {} {name}", kind.1))
    }

    pub async fn list(&self, kind: Kind<'_>, select: Select) -> Vec<Object> {
        self.try_list(kind, &select).await.unwrap_or_else(|refusal| panic!("listing {}: {refusal:?}", kind.1)).0
    }

    /// The objects, and the version to watch from.
    pub(crate) async fn try_list(&self, kind: Kind<'_>, select: &Select) -> Result<(Vec<Object>, String), Refusal> {
        let mut list = self.call("GET", &format!("{}?{}", self.collection(kind), select.query()), &Value::Null).await?;
        let items = list.0["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        Ok((items.into_iter().map(Object::from).collect(), list.version().into()))
    }

    pub(crate) async fn events_since(
        &self,
        kind: Kind<'_>,
        select: &Select,
        version: &str,
    ) -> kube::Result<BoxStream<'static, kube::Result<WatchEvent<Value>>>> {
        let path = format!("{}?watch=true&resourceVersion={version}&{}", self.collection(kind), select.query());
        Ok(self.client.request_events::<Value>(get(&path)).await?.boxed())
    }

    pub async fn try_patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Answer {
        self.call("PATCH", &format!("{}/{name}?fieldValidation=Strict", self.collection(kind)), &patch).await
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Object {
        self.try_patch(kind, name, patch)
            .await
            .unwrap_or_else(|refusal| panic!("patching {} {name}: {refusal:?}", kind.1))
    }

    /// A strategic merge patch of a built-in kind's status subresource: conditions merge by type.
    pub async fn try_patch_status(&self, kind: Kind<'_>, name: &str, patch: Value) -> Answer {
        let path = format!("{}/{name}/status", self.collection(kind));
        self.send("PATCH", &path, "application/strategic-merge-patch+json", &patch).await
    }

    pub async fn patch_status(&self, kind: Kind<'_>, name: &str, status: Value) -> Object {
        let answer = self.try_patch_status(kind, name, json!({"status": status})).await;
        answer.unwrap_or_else(|refusal| panic!("patching the status of {} {name}: {refusal:?}", kind.1))
    }

    /// `options` are DeleteOptions, such as `gracePeriodSeconds` or `propagationPolicy`.
    pub async fn try_delete(&self, kind: Kind<'_>, name: &str, options: Value) -> Answer {
        self.call("DELETE", &format!("{}/{name}", self.collection(kind)), &options).await
    }

    /// Asks for deletion, without waiting for it.
    pub async fn delete(&self, kind: Kind<'_>, name: &str) {
        let answer = self.try_delete(kind, name, Value::Null).await;
        answer.unwrap_or_else(|refusal| panic!("deleting {} {name}: {refusal:?}", kind.1));
    }

    pub async fn try_evict(&self, pod: &Object, options: Value) -> Answer {
        let path = format!("{}/{}/eviction", self.in_namespace(pod.namespace()).collection(kinds::POD), pod.name());
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}, "deleteOptions": options});
        self.call("POST", &path, &eviction).await
    }
}

fn get(path: &str) -> http::Request<Vec<u8>> {
    http::Request::get(path).body(Vec::new()).expect("a well-formed request")
}
