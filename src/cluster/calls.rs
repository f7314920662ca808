//! Live reads, and writes that hold only for the object that was read.

use std::sync::Arc;

use kube::{
    Api, Client, Resource,
    api::{ListParams, Patch, PatchParams},
    core::Request,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Stored,
    cache::Cache,
    model::{Meta, Object},
    watch::Wire,
};

/// A client and the cache that it feeds.
#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub cache: Arc<Cache>,
    /// Each detached request holds it for reading.
    detached: Arc<tokio::sync::RwLock<()>>,
    cut_off: Arc<tokio::sync::Notify>,
}

fn api<T: Object>(client: &Client, namespace: &str) -> Api<Wire<T>> {
    match namespace {
        "" => Api::all(client.clone()),
        _ => Api::namespaced_with(client.clone(), namespace, &()),
    }
}

fn decoded<T: Object>(wire: Wire<T>) -> kube::Result<T> {
    let undecodable = |meta| serde::de::Error::custom(format!("cannot decode {} {meta}", T::Api::kind(&())));
    wire.object.map_err(|meta| kube::Error::SerdeError(undecodable(meta)))
}

/// An empty namespace means all of them, or a cluster-scoped kind. The list is whole, or else an error.
pub async fn list<T: Object>(client: &Client, namespace: &str, params: &ListParams) -> kube::Result<Vec<T>> {
    api::<T>(client, namespace).list(params).await?.items.into_iter().map(decoded).collect()
}

pub async fn get<T: Object>(client: &Client, namespace: &str, name: &str) -> kube::Result<Option<T>> {
    api::<T>(client, namespace).get_opt(name).await?.map(decoded).transpose()
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        Self { client, cache: Arc::default(), detached: Arc::default(), cut_off: Arc::default() }
    }

    /// Runs a request that nothing waits for, except [`Self::settle`].
    pub fn detach(&self, request: impl Future<Output = ()> + Send + 'static) {
        let (running, cut_off) = (self.detached.clone().try_read_owned(), self.cut_off.clone().notified_owned());
        tokio::spawn(async move {
            futures::future::select(std::pin::pin!(cut_off), std::pin::pin!(request)).await;
            drop(running);
        });
    }

    /// Gives detached requests a moment to finish, then drops them. An eviction that is cut off between its two
    /// writes keeps its budget closed for two minutes.
    pub async fn settle(&self) {
        _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.detached.write()).await;
        self.cut_off.notify_waiters();
    }

    /// Brings the cached objects of a kind up to date with a live list.
    pub async fn refresh<T: Stored>(&self) -> kube::Result<()> {
        let live = list::<T>(&self.client, "", &ListParams::default()).await?;
        live.into_iter().for_each(|object| self.cache.write_through(Arc::new(object)));
        Ok(())
    }

    /// A JSON merge patch that fails with a conflict if the object has changed since `meta` was read.
    pub async fn patch<T: Stored>(&self, meta: &Meta, mut patch: Value) -> kube::Result<Arc<T>> {
        patch["metadata"]["resourceVersion"] = meta.version.to_string().into();
        self.send(meta, |request, params| request.patch(&meta.name, params, &Patch::Merge(patch))).await
    }

    /// Adds or removes one finalizer, given the object's present ones.
    pub async fn set_finalizer<T: Stored>(
        &self,
        meta: &Meta,
        present: &[String],
        ours: &str,
        wanted: bool,
    ) -> kube::Result<()> {
        if present.iter().any(|finalizer| finalizer == ours) != wanted {
            let others = present.iter().map(String::as_str).filter(|finalizer| *finalizer != ours);
            let finalizers: Vec<_> = others.chain(wanted.then_some(ours)).collect();
            let written = self.patch::<T>(meta, json!({"metadata": {"finalizers": finalizers}})).await?;
            // The write that lets an object be deleted is answered with the old resourceVersion.
            self.cache.store(written, |known| known.is_some_and(|known| known.version == meta.version));
        }
        Ok(())
    }

    /// Replaces the whole status, on the same terms as [`Self::patch`].
    pub async fn set_status<T: Stored>(&self, meta: &Meta, status: &impl Serialize) -> kube::Result<Arc<T>> {
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": meta.version.to_string()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.send(meta, |request, params| {
            let mut request = request.patch_subresource("status", &meta.name, params, &Patch::Merge(operations))?;
            let json_patch = http::HeaderValue::from_static("application/json-patch+json");
            request.headers_mut().insert(http::header::CONTENT_TYPE, json_patch);
            Ok(request)
        })
        .await
    }

    /// Merges these conditions into a built-in object's status by type, leaving the others alone.
    pub async fn merge_conditions<T: Stored>(&self, meta: &Meta, conditions: Vec<Value>) -> kube::Result<Arc<T>> {
        let patch = Patch::Strategic(json!({"metadata": {"uid": meta.uid}, "status": {"conditions": conditions}}));
        self.send(meta, |request, params| request.patch_subresource("status", &meta.name, params, &patch)).await
    }

    async fn send<T: Stored>(
        &self,
        meta: &Meta,
        build: impl FnOnce(Request, &PatchParams) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Arc<T>> {
        let url = T::Api::url_path(&(), Some(&*meta.namespace).filter(|namespace| !namespace.is_empty()));
        let params = PatchParams { field_manager: Some("drydock".into()), ..Default::default() };
        let request = build(Request::new(url), &params).map_err(kube::Error::BuildRequest)?;
        let written = Arc::new(decoded(self.client.request::<Wire<T>>(request).await?)?);
        self.cache.write_through(written.clone());
        Ok(written)
    }
}
