//! A pool with a workload for each row of the availability table.

use crate::prelude::*;

/// Each workload, its replicas, and the fewest of them that may be Ready.
pub const FLOORS: [(&str, usize, usize); 7] = [
    ("single", 1, 1),
    ("guarded", 1, 1),
    ("strict", 2, 2),
    ("web", 6, 3),
    ("budgeted", 4, 3),
    ("db", 3, 2),
    ("apart", 3, 2),
];

impl Lab {
    /// Six nodes, of which a policy lets two out.
    pub async fn busy_pool(&self) -> [String; 6] {
        let nodes = self.nodes::<6>().await;
        let [a, b, c, ..] = &nodes;
        let (start, stop) = (millis(600), millis(200));
        let deployment = |app| self.deployment(app).starts_in(start).stops_in(stop);
        deployment("single").on(&[a]).create().await;
        deployment("guarded").on(&[b]).create().await;
        deployment("strict").on(&[a, b]).create().await;
        deployment("web").on(&[a, a, a, b, b, b]).create().await;
        deployment("budgeted").on(&[a, a, b, c]).create().await;
        deployment("apart").on(&[a, b, c]).pod_spec(one_per("kubernetes.io/hostname", "apart")).create().await;
        self.stateful_set("db").on(&[a, b, c]).starts_in(start).stops_in(stop).create().await;
        self.budget("guarded", json!({"minAvailable": 1})).await;
        self.budget("strict", json!({"maxUnavailable": 0})).await;
        self.budget("budgeted", json!({"maxUnavailable": 1})).await;
        self.policy(json!({"maxUnavailable": 2})).await;
        nodes
    }
}

/// Anti-affinity that allows one of the workload's pods per value of a node label.
pub fn one_per(topology_key: &str, app: &str) -> Value {
    let term = json!({"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}
