//! The `drydock.dev/v1alpha1` kinds. Doc comments on their fields are what `kubectl explain` prints.

mod blocker;
pub mod condition;
mod drain;
mod duration;
mod machine;
mod maintenance;
pub mod marks;
mod policy;
mod selector;

#[cfg(test)]
mod generated;

pub use blocker::*;
pub use drain::*;
pub use duration::GoDuration;
pub use machine::*;
pub use maintenance::*;
pub use policy::*;
pub use selector::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![NodeMaintenance::crd(), MaintenancePolicy::crd(), Machine::crd()]
}

/// One YAML document, with its leading separator.
pub fn crd_yaml(crd: &CustomResourceDefinition) -> anyhow::Result<String> {
    Ok(format!("---\n{}", serde_saphyr::to_string(crd)?))
}
