//! drydock's own kinds. One whose spec can't be read stays visible, so that it keeps what it holds and can say why.

use serde::Deserialize;
use serde_json::Value;

use super::{Labels, Meta, Node, Object, Parts, Text, object};
use crate::{
    api::{
        Grant, MaintenancePolicy, MaintenancePolicySpec, MaintenancePolicyStatus, NodeMaintenance, NodeMaintenanceSpec,
        NodeMaintenanceStatus, Phase, Stage, condition, marks,
    },
    text::quote,
};

/// A NodeMaintenance.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Value, Value>")]
pub struct Claim {
    pub meta: Meta,
    pub generation: i64,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    pub node: Text,
    pub spec: NodeMaintenanceSpec,
    /// Why the spec can't be read. `spec` then holds defaults, and must not be acted on.
    pub invalid: Option<String>,
    pub status: NodeMaintenanceStatus,
}

impl Object for Claim {
    type Api = NodeMaintenance;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn node(&self) -> Option<&Text> {
        Some(&self.node)
    }
}

fn read<T: for<'de> Deserialize<'de> + Default>(part: &Value) -> (T, Option<String>) {
    T::deserialize(part).map_or_else(|cause| (T::default(), Some(quote(&cause.to_string()))), |read| (read, None))
}

impl From<Parts<Value, Value>> for Claim {
    fn from(Parts { metadata, spec, status }: Parts<Value, Value>) -> Self {
        let node = spec["nodeName"].as_str().unwrap_or_default().into();
        let (spec, invalid) = read(&spec);
        Self {
            meta: metadata.meta(),
            generation: metadata.generation,
            labels: metadata.labels,
            finalizers: metadata.finalizers,
            node,
            spec,
            invalid,
            status: read(&status).0,
        }
    }
}

impl Claim {
    /// It timed out and gave its node back. That is final.
    pub fn is_released(&self) -> bool {
        self.status.phase == Some(Phase::Released)
    }

    /// The slot that its stored status holds.
    pub fn grant(&self) -> Option<&Grant> {
        self.status.admission.as_ref().filter(|_| !self.is_finalized())
    }

    /// It is deleted, and drydock has let go of it. Only someone else's finalizer keeps it.
    pub fn is_finalized(&self) -> bool {
        self.meta.deleted.is_some() && !self.finalizers.iter().any(|finalizer| finalizer == marks::CLAIM_FINALIZER)
    }

    pub fn drain_grant(&self) -> Option<&Grant> {
        self.grant().filter(|grant| grant.stage == Stage::Drain)
    }

    /// It is admitted to move pods, and is not done with that.
    pub fn is_draining(&self) -> bool {
        self.drain_grant().is_some() && self.meta.deleted.is_none() && !self.is(condition::DRAINED)
    }

    /// The nodes whose return its drain says that it waits for.
    pub fn awaited_nodes(&self) -> impl Iterator<Item = &str> {
        self.status.blockers.iter().filter(|_| self.is_draining()).filter_map(|it| it.waits_for_node.as_deref())
    }

    /// Whether a condition is true of the present spec.
    pub fn is(&self, kind: &str) -> bool {
        condition::is_true_for(&self.status.conditions, kind, self.generation)
    }

    pub fn retires_node(&self) -> bool {
        self.labels.get(marks::MACHINE).is_some()
    }
}

/// A MaintenancePolicy.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Value, Value>")]
pub struct Policy {
    pub meta: Meta,
    pub generation: i64,
    pub spec: MaintenancePolicySpec,
    /// Why the spec can't be read. It then admits nothing.
    pub invalid: Option<String>,
    pub status: MaintenancePolicyStatus,
}

object!(Policy, MaintenancePolicy);

impl From<Parts<Value, Value>> for Policy {
    fn from(Parts { metadata, spec: stored, status }: Parts<Value, Value>) -> Self {
        let (mut spec, invalid) = read::<MaintenancePolicySpec>(&stored);
        if invalid.is_some() {
            // If not even the selector can be read, it covers every node.
            spec.node_selector = read(&stored["nodeSelector"]).0;
        }
        Self { meta: metadata.meta(), generation: metadata.generation, spec, invalid, status: read(&status).0 }
    }
}

impl Policy {
    pub fn selects(&self, node: &Node) -> bool {
        self.spec.node_selector.as_ref().is_none_or(|selector| node.labels.satisfy(selector))
    }
}
