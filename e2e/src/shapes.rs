//! The shapes that real workloads have, as words for a [`Workload`].

use serde_json::{Value, json};

use crate::busy_pool::one_per;
use crate::nodes::{HOST, nodes_where};
use crate::object::merged;
use crate::workload::{FOREVER, Workload};

impl Workload<'_> {
    /// Merged into the pods' one container.
    pub fn container(mut self, container: Value) -> Self {
        let main = &mut self.template["spec"]["containers"][0];
        *main = merged(main.take(), container);
        self
    }

    pub fn requests_cpus(self, cpus: u32) -> Self {
        self.container(json!({"resources": {"requests": {"cpu": cpus.to_string()}}}))
    }

    /// A Deployment's rolling update.
    pub fn rolls(self, max_surge: u32, max_unavailable: u32) -> Self {
        self.spec(json!({"strategy": {"rollingUpdate": {"maxSurge": max_surge, "maxUnavailable": max_unavailable}}}))
    }

    pub fn critical(self) -> Self {
        self.pod_spec(json!({"priorityClassName": "system-cluster-critical"}))
    }

    /// A pod that is told to stop ends as Failed, as a task does that is cut short.
    pub fn fails_when_stopped(self) -> Self {
        self.stops_in(FOREVER).pod_spec(json!({"terminationGracePeriodSeconds": 1}))
    }

    /// Hard anti-affinity to its own pods.
    pub fn one_per(self, topology_key: &str) -> Self {
        let affinity = one_per(topology_key, &self.name);
        self.pod_spec(affinity)
    }

    /// A hard spread constraint with a skew of one.
    pub fn spread_by(self, topology_key: &str) -> Self {
        let constraint = json!({
            "topologyKey": topology_key,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": self.name}},
        });
        self.pod_spec(json!({"topologySpreadConstraints": [constraint]}))
    }

    /// Hard node affinity.
    pub fn needs_nodes(self, key: &str, value: &str) -> Self {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": nodes_where(key, value)});
        self.pod_spec(json!({"affinity": {"nodeAffinity": required}}))
    }

    /// The scheduler picks this node whenever it may.
    pub fn prefers(self, node: &str) -> Self {
        let term = json!({"weight": 100, "preference": nodes_where(HOST, node)["nodeSelectorTerms"][0]});
        let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [term]});
        self.pod_spec(json!({"affinity": {"nodeAffinity": preferred}}))
    }

    /// Adds an emptyDir on disk, mounted writable.
    pub fn empty_dir(self, name: &str, path: &str) -> Self {
        self.empty_dir_mounted(name, json!({"mountPath": path}))
    }

    /// Adds an emptyDir on disk, with these fields in its volumeMount.
    pub fn empty_dir_mounted(mut self, name: &str, mount: Value) -> Self {
        let spec = &mut self.template["spec"];
        append(&mut spec["volumes"], json!({"name": name, "emptyDir": {}}));
        append(&mut spec["containers"][0]["volumeMounts"], merged(mount, json!({"name": name})));
        self
    }

    /// An emptyDir called `data` that a person would miss.
    pub fn with_local_data(self) -> Self {
        self.empty_dir("data", "/var/lib/app")
    }

    /// Each pod of a StatefulSet has the claim `data-POD`, such as one from `Lab::local_volumes`.
    pub fn with_own_volumes(self) -> Self {
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        self.spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}))
    }

    /// Gives a bare pod an owner, such as a [`custom_owner`](crate::tenants::custom_owner).
    pub fn owned_by(mut self, owner: &Value) -> Self {
        append(&mut self.template["metadata"]["ownerReferences"], owner.clone());
        self
    }
}

fn append(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
