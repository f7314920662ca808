//! The guard's writes.

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api,
    api::{DeleteParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    book::{EXCEEDED, LONGEST_NAME},
    decide::Step,
    health::NodeStep,
};
use crate::{
    api::{NodeMaintenance, NodeMaintenanceSpec, Stage, marks},
    cluster::{
        Cluster, Event,
        model::{Node, Pod},
    },
    metrics::METRICS,
};

/// A [`Step`] that no longer borrows from the cache.
pub enum Write {
    Node(Box<Node>, NodeStep),
    Stop(Pod, String),
    Report(Pod, String),
}

impl From<&Step<'_>> for Write {
    fn from(step: &Step) -> Self {
        match step {
            Step::Node(node, step) => Self::Node(Box::new((*node).clone()), step.clone()),
            Step::Stop(stuck) => Self::Stop(stuck.pod.clone(), stuck.summary()),
            Step::Report(stuck, spared) => {
                Self::Report(stuck.pod.clone(), format!("Not stopped, as {}. {}", spared.explain(), stuck.summary()))
            }
        }
    }
}

impl Write {
    pub async fn perform(self, cluster: &Cluster) -> kube::Result<()> {
        match self {
            Self::Stop(pod, why) => stop(cluster, &pod, &why).await,
            Self::Report(pod, message) => {
                tracing::warn!(pod = %pod.meta, "{message}");
                METRICS.start_failures.get("reported").inc();
                cluster.publish(&pod, Event::warning(EXCEEDED, message));
                Ok(())
            }
            Self::Node(node, NodeStep::Condition(condition)) => set_condition(cluster, &node, condition).await,
            Self::Node(node, NodeStep::Quarantine) => {
                Api::all(cluster.client.clone()).create(&Default::default(), &quarantine(&node)).await.map(drop)
            }
            Self::Node(_, NodeStep::Lift(claim)) => {
                let preconditions = Preconditions { uid: Some(claim.uid.to_string()), resource_version: None };
                let claims = Api::<NodeMaintenance>::all(cluster.client.clone());
                claims.delete(&claim.name, &DeleteParams::default().preconditions(preconditions)).await.map(drop)
            }
        }
    }
}

/// The patch holds only for the version that was judged, so it fails if the pod has started since.
async fn stop(cluster: &Cluster, pod: &Pod, why: &str) -> kube::Result<()> {
    let annotations = json!({marks::START_FAILURE: why, marks::START_FAILURE_AT: Timestamp::now()});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"activeDeadlineSeconds": 1}});
    cluster.patch::<Pod>(&pod.meta, patch).await?;
    tracing::warn!(pod = %pod.meta, "stopped: {why}");
    METRICS.start_failures.get("stopped").inc();
    let owner = pod.controller().map(|owner| ObjectReference {
        api_version: Some(owner.api_version.to_string()),
        kind: Some(owner.kind.to_string()),
        namespace: Some(pod.meta.namespace.to_string()),
        name: Some(owner.name.to_string()),
        uid: Some(owner.uid.to_string()),
        ..Default::default()
    });
    cluster.publish_related(pod, owner, Event::warning(EXCEEDED, format!("Stopped: {why}")));
    Ok(())
}

async fn set_condition(cluster: &Cluster, node: &Node, condition: Value) -> kube::Result<()> {
    let event = condition["reason"].as_str().zip(condition["message"].as_str());
    let event = event
        .map(|(reason, message)| Event { warning: condition["status"] == "True", ..Event::normal(reason, message) });
    cluster.merge_conditions::<Node>(&node.meta, vec![condition]).await?;
    if let Some(event) = event {
        tracing::info!(node = %node.meta, reason = event.reason, "{}", event.message);
        cluster.publish(node, event);
    }
    Ok(())
}

/// An ordinary claim, so that it waits for the policies like any other.
fn quarantine(node: &Node) -> NodeMaintenance {
    let (node_name, uid) = (node.meta.name.to_string(), node.meta.uid.to_string());
    let name = Some(format!("quarantine-{node_name}-{uid:.5}")).filter(|name| name.len() <= LONGEST_NAME);
    let spec = NodeMaintenanceSpec {
        node_name: node_name.clone(),
        stage: Stage::Cordon,
        requestor: Some("drydock start guard".into()),
        reason: Some("Pods cannot be created here. Repair the node, then delete this claim.".into()),
        ..Default::default()
    };
    let mut claim = NodeMaintenance::new(&name.unwrap_or_else(|| format!("quarantine-{uid}")), spec);
    claim.metadata.labels = Some([(marks::QUARANTINE.into(), uid.clone())].into());
    let owner =
        OwnerReference { api_version: "v1".into(), kind: "Node".into(), name: node_name, uid, ..Default::default() };
    claim.metadata.owner_references = Some(vec![owner]);
    claim
}
