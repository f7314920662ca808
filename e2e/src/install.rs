//! What users install: the chart, and the manifest that is rendered from it.

use std::path::PathBuf;

use futures::future::join_all;
use serde_json::{Value, json};

use crate::api::{Api, kinds::SERVICE_ACCOUNT};
use crate::control_plane::{ControlPlane, user};
use crate::operator::NAMESPACE;
use crate::programs;

pub fn helm() -> PathBuf {
    programs::conda(&["kubernetes-helm==4.2.0"]).join("helm")
}

/// A path under `config/`.
pub fn config(path: &str) -> String {
    programs::repository().join("config").join(path).display().to_string()
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).expect("well-formed YAML")
}

/// The objects of `config/install.yaml`.
pub fn manifest() -> Vec<Value> {
    documents(&std::fs::read_to_string(config("install.yaml")).expect("config/install.yaml"))
}

/// Installs the manifest's namespace, ServiceAccount and roles, and makes [`user::OPERATOR`] that ServiceAccount.
pub async fn authorize_operator(plane: &ControlPlane) {
    let (api, manifest) = (plane.api(user::LAB), manifest());
    // The API server makes this one itself, a moment after it is ready.
    api.until(crate::api::kinds::NAMESPACE, crate::kubelet::LEASE_NAMESPACE, "the namespace exists", |_| true).await;
    for kinds in [&["Namespace"][..], &["ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"]] {
        let objects = manifest.iter().filter(|object| kinds.iter().any(|kind| object["kind"] == *kind));
        // Without the namespace's Pod Security labels, which scenarios' stand-ins for the operator's pod don't meet.
        let plain = |object: &Value| {
            let mut object = object.clone();
            object["metadata"]["labels"] = json!({crate::placement::PLACED: "true"});
            object
        };
        join_all(objects.map(|object| api.create(plain(object)))).await;
    }
    plane.set_operator_token(api.in_namespace(NAMESPACE).token_of("drydock").await);
}

impl Api {
    /// A token of an existing ServiceAccount in this namespace.
    pub async fn token_of(&self, account: &str) -> String {
        let path = format!("{}/{account}/token", self.collection(SERVICE_ACCOUNT));
        let granted = self.call("POST", &path, &json!({"spec": {"expirationSeconds": 7 * 24 * 3600}})).await;
        granted.expect("a token").text("/status/token").into()
    }
}
