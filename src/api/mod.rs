//! The `drydock.dev/v1alpha1` kinds. Doc comments on their fields are what `kubectl explain` prints.

pub mod condition;
mod drain;
mod duration;
mod maintenance;
pub mod marks;
mod policy;
mod selector;

pub use drain::*;
pub use duration::GoDuration;
pub use maintenance::*;
pub use policy::*;
pub use selector::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![NodeMaintenance::crd(), MaintenancePolicy::crd()]
}

/// One YAML document, with its leading separator.
pub fn crd_yaml(crd: &CustomResourceDefinition) -> anyhow::Result<String> {
    Ok(format!("---\n{}", serde_saphyr::to_string(crd)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_crds_match_the_types() {
        for crd in crds() {
            let path = format!("{}/crds/{}.yaml", env!("CARGO_MANIFEST_DIR"), crd.spec.names.plural);
            let generated = crd_yaml(&crd).unwrap();
            if std::env::var_os("UPDATE_GENERATED").is_some() {
                std::fs::write(&path, &generated).unwrap();
            }
            assert!(std::fs::read_to_string(&path).unwrap() == generated, "{path} is stale: run `make generate`");
        }
    }
}
