use serde::Deserialize;

use super::{Meta, Object, Parts, Text};
use crate::api::{self, CONFIRMED_OFF, MachineSpec, MachineStatus, marks};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<MachineSpec, MachineStatus>")]
pub struct Machine {
    pub meta: Meta,
    pub generation: i64,
    pub finalizers: Vec<String>,
    pub node: Text,
    pub confirmed_off: bool,
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

impl Object for Machine {
    type Api = api::Machine;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn node(&self) -> Option<&Text> {
        Some(&self.node)
    }
}

impl From<Parts<MachineSpec, MachineStatus>> for Machine {
    fn from(Parts { metadata, spec, status }: Parts<MachineSpec, MachineStatus>) -> Self {
        Self {
            meta: metadata.meta(),
            generation: metadata.generation,
            confirmed_off: metadata.annotation(CONFIRMED_OFF) == Some("true"),
            finalizers: metadata.finalizers,
            node: spec.node_name.as_str().into(),
            spec,
            status,
        }
    }
}

impl Machine {
    pub fn is_held(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == marks::MACHINE_FINALIZER)
    }

    pub fn is_bound_to(&self, node: &Meta) -> bool {
        self.status.node_uid.as_deref() == Some(&node.uid)
    }
}
