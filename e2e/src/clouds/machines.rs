//! Joins the fake clouds to a lab: nodes that run on their instances, and Machines for those nodes.

use serde_json::{Value, json};

use super::{BMC_PASSWORD, BMC_USER, Clouds, Kind, Vm};
use crate::{
    lab::Lab,
    object::merged,
    operator::{Launch, NAMESPACE},
};

impl Clouds {
    /// An operator that may use these providers, given as for `--providers`.
    pub fn operator(&self, providers: &str) -> Launch {
        let launch = Launch::args(&["--providers", providers]);
        self.env().into_iter().fold(launch, |launch, (name, value)| launch.env(name, value))
    }
}

impl Lab {
    /// Adds a node that runs on the instance. A server's BMC gets a Secret named like the server.
    pub async fn node_on(&self, clouds: &Clouds, vm: &Vm) -> String {
        if vm.kind == Kind::Redfish {
            let data = json!({"url": clouds.bmc_url(vm), "username": BMC_USER, "password": BMC_PASSWORD, "ca.crt": clouds.ca()});
            let metadata = json!({"name": vm.name, "namespace": NAMESPACE});
            self.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await;
        }
        self.node_with(vm.node_identity()).await
    }

    /// A Machine named like its node, with `spec` merged in.
    pub fn machine_manifest(&self, node: &str, vm: &Vm, spec: Value) -> Value {
        let mut usual = json!({"nodeName": node, "onDelete": "Terminate"});
        if vm.kind == Kind::Redfish {
            usual["redfish"] = json!({"secretName": vm.name});
        }
        json!({"apiVersion": "drydock.dev/v1alpha1", "kind": "Machine", "metadata": {"name": node}, "spec": merged(usual, spec)})
    }
}

impl Vm {
    /// The fields by which a Node says that it runs on this instance.
    pub fn node_identity(&self) -> Value {
        json!({"spec": {"providerID": self.provider_id()}, "status": {"nodeInfo": {"systemUUID": self.uuid()}}})
    }
}
