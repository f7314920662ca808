//! Sends one pod's action and gives the answer a type.

use std::time::Instant;

use k8s_openapi::api::core::v1 as core;
use kube::{
    Api,
    api::{DeleteParams, EvictParams, Preconditions},
    core::Status,
};

use super::{Action, Outcome, Refusal};
use crate::{
    cluster::{
        self, Cluster, error,
        model::{Deployment, Pod},
        watch::Wire,
    },
    metrics::METRICS,
    text::quote,
};

pub async fn perform(cluster: &Cluster, pod: &Pod, action: &Action) -> Outcome {
    let (meta, began) = (&pod.meta, Instant::now());
    let removal = |grace: Option<i64>, only_if_unchanged: bool| DeleteParams {
        // Zero would drop the object at once, while its processes run on.
        grace_period_seconds: grace.map(|seconds| seconds.max(1).try_into().unwrap_or(u32::MAX)),
        preconditions: Some(Preconditions {
            uid: Some(meta.uid.to_string()),
            resource_version: only_if_unchanged.then(|| meta.version.to_string()),
        }),
        ..Default::default()
    };
    let result = match action {
        Action::Evict { grace, only_if_unchanged } => {
            let params =
                EvictParams { delete_options: Some(removal(*grace, *only_if_unchanged)), ..Default::default() };
            Api::<core::Pod>::namespaced(cluster.client.clone(), &meta.namespace)
                .evict(&meta.name, &params)
                .await
                .map(drop)
        }
        Action::Delete { grace } => {
            let api = Api::<Wire<Pod>>::namespaced_with(cluster.client.clone(), &meta.namespace, &());
            api.delete(&meta.name, &removal(*grace, false)).await.map(drop)
        }
        // A ReplicaSet that is scaling down must not lose sight of a pod, and the cache may not show that it is.
        Action::Release { patch, deployment, generation } => {
            match cluster::get::<Deployment>(&cluster.client, &meta.namespace, deployment).await {
                Ok(Some(live)) if live.generation == *generation => {
                    cluster.patch::<Pod>(meta, patch.clone()).await.map(drop)
                }
                Ok(_) => return Outcome::Refused(Refusal::Changed),
                Err(cause) => return Outcome::Refused(Refusal::Failed(error::explain(&cause))),
            }
        }
        Action::Restore(patch) => cluster.patch::<Pod>(meta, patch.clone()).await.map(drop),
    };
    let outcome = result.map_or_else(|cause| classify(&cause), |()| Outcome::Accepted);
    match action {
        Action::Evict { .. } | Action::Delete { .. } => {
            METRICS.evictions.get(label(&outcome)).inc();
            METRICS.eviction_seconds.observe(began.elapsed().as_secs_f64());
        }
        Action::Release { .. } if outcome == Outcome::Accepted => _ = METRICS.handovers.get("released").inc(),
        Action::Restore(_) if outcome == Outcome::Accepted => _ = METRICS.handovers.get("restored").inc(),
        _ => {}
    }
    outcome
}

fn classify(cause: &kube::Error) -> Outcome {
    let Some(status) = error::status(cause) else {
        return Outcome::Refused(Refusal::Unanswered(error::explain(cause)));
    };
    let says = |words: &str| status.message.contains(words);
    Outcome::Refused(match status.code {
        // A webhook picks its own code, so its words come first.
        _ if says("denied the request") || says("denied request") => Refusal::Denied(quote(&status.message)),
        _ if says("failed calling webhook") => Refusal::Failed(quote(&status.message)),
        429 if let Some(detail) = cause_of(status, "DisruptionBudget") => Refusal::Budget(quote(detail)),
        403 if cause_of(status, "NamespaceTerminating").is_some() => Refusal::NamespaceTerminating,
        500 if says("more than one PodDisruptionBudget") => Refusal::MultipleBudgets(quote(&status.message)),
        404 => return Outcome::Gone,
        409 if says("UID") => return Outcome::Gone,
        409 => Refusal::Changed,
        500.. => Refusal::Unanswered(error::explain(cause)),
        _ => Refusal::Failed(error::explain(cause)),
    })
}

fn cause_of<'a>(status: &'a Status, reason: &str) -> Option<&'a str> {
    status.details.as_ref()?.causes.iter().find(|cause| cause.reason == reason).map(|cause| cause.message.as_str())
}

fn label(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Accepted => "accepted",
        Outcome::Gone => "gone",
        Outcome::Refused(Refusal::Budget(_) | Refusal::MultipleBudgets(_)) => "budget",
        Outcome::Refused(Refusal::Denied(_) | Refusal::NamespaceTerminating) => "denied",
        Outcome::Refused(Refusal::Changed | Refusal::Failed(_) | Refusal::Unanswered(_)) => "error",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_answer_has_its_outcome() {
        let denied = r#"admission webhook "x" denied the request: migrating"#;
        for (code, message, cause, expected) in [
            (429, "Cannot evict pod", "DisruptionBudget", "Refused(Budget("),
            (429, "Too many requests", "", "Refused(Failed("),
            (429, denied, "", "Refused(Denied("),
            (500, denied, "", "Refused(Denied("),
            (404, denied, "", "Refused(Denied("),
            (403, "is being terminated", "NamespaceTerminating", "Refused(NamespaceTerminating"),
            (403, "User x cannot create resource", "", "Refused(Failed("),
            (500, "This pod has more than one PodDisruptionBudget", "", "Refused(MultipleBudgets("),
            (500, "failed calling webhook", "", "Refused(Failed("),
            (504, "Timeout", "", "Refused(Unanswered("),
            (404, "not found", "", "Gone"),
            (409, "the UID in the precondition does not match", "", "Gone"),
            (409, "the object has been modified", "", "Refused(Changed"),
        ] {
            let status = json!({"code": code, "message": message, "details": {"causes": [{"reason": cause}]}});
            let outcome = format!("{:?}", classify(&kube::Error::Api(serde_json::from_value(status).unwrap())));
            assert!(outcome.starts_with(expected), "{code} {message}: {outcome}");
        }
    }
}
