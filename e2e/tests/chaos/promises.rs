//! Replays every write to nodes, claims and pods in etcd's own order, and checks each state.

use std::collections::{BTreeSet, HashMap};

use drydock_e2e::{audit::Audit, claim::HANDOVER, history::History, prelude::*, wait::Change};

use crate::LIMIT;

pub struct Witness {
    /// Nodes, claims and pods.
    histories: [History; 3],
    nodes_before: Vec<Object>,
    audit: Audit,
}

impl Witness {
    pub async fn start(lab: &Lab) -> Self {
        let record = |kind| lab.record(kind, Select::All);
        let histories = [record(NODE).await, record(CLAIM).await, record(POD).await];
        Self { histories, nodes_before: lab.list(NODE, Select::All).await, audit: lab.audit() }
    }

    pub async fn check(self, lab: &Lab, retired: &str) {
        self.nothing_is_left(lab, retired).await;
        self.every_state_was_right().await;
        self.every_request_was_gentle();
    }

    /// Every claim is gone by now, and their finalizers are what says that the work is done.
    async fn nothing_is_left(&self, lab: &Lab, retired: &str) {
        lab.until_all(CLAIM, Select::All, "the retired node's claim is gone", <[_]>::is_empty).await;
        let settled = |pods: &[Object]| pods.iter().all(|pod| pod.annotation(HANDOVER).is_none());
        lab.until_all(POD, Select::All, "no pod is released", settled).await;
        let marks = |node: &Object| {
            let conditions: Vec<_> =
                node.items("/status/conditions").iter().map(|condition| &condition["type"]).collect();
            let taints = node.items("/spec/taints").iter().filter_map(|taint| taint["key"].as_str());
            let taints: Vec<_> = taints.filter(|key| !key.starts_with("node.kubernetes.io/")).collect();
            let ours = node["metadata"]["annotations"].to_string().contains("drydock.dev/");
            json!([node.is_cordoned(), node["metadata"]["labels"], taints, conditions, ours])
        };
        for before in self.nodes_before.iter().filter(|node| node.name() != retired) {
            lab.until(NODE, before.name(), "it is as it was", |node| marks(node) == marks(before)).await;
        }
    }

    async fn every_state_was_right(&self) {
        let mut changes = Vec::new();
        for (kind, history) in self.histories.iter().enumerate() {
            changes.extend(history.changes().await.into_iter().map(|change| (kind, change)));
        }
        changes.sort_by_key(|(_, change)| match change {
            Change::Listed(_) => 0,
            Change::Put(object) | Change::Gone(object) => object.version().parse::<u64>().unwrap(),
        });
        let mut state: [Vec<Object>; 3] = Default::default();
        let (mut admitted_at, mut found_at_cordon) = (HashMap::new(), HashMap::new());
        let mut ready_states = 0;
        for (kind, change) in changes {
            change.apply(&mut state[kind]);
            let [nodes, claims, pods] = &state;
            let on = |node: &str| -> BTreeSet<_> {
                pods.iter().filter(|pod| pod.node() == node).map(|pod| pod.uid().to_owned()).collect()
            };
            for node in nodes.iter().filter(|node| !node.is_cordoned()) {
                found_at_cordon.insert(node.name().to_owned(), on(node.name()));
            }
            let exists = |claim: &&Object| nodes.iter().any(|node| node.name() == claim.node());
            let admitted: Vec<_> =
                claims.iter().filter(exists).filter(|claim| claim["status"]["admission"].is_object()).collect();
            assert!(admitted.len() <= LIMIT, "too many nodes are out: {admitted:#?}");
            for claim in &admitted {
                let at = claim.text("/status/admission/at");
                assert_eq!(
                    admitted_at.entry(claim.uid().to_owned()).or_insert(at.to_owned()),
                    at,
                    "a deadline was reset"
                );
            }
            for node in nodes {
                let claim = admitted.iter().find(|claim| claim.node() == node.name());
                assert!(
                    node.annotation("drydock.dev/cordoned").is_none() || claim.is_some(),
                    "cordoned without a slot: {node:#?}"
                );
                if claim.is_some_and(|claim| claim.condition("Ready")["status"] == "True") {
                    // A pod that is bound after the cordon is the scheduler's race, which Ready can only follow.
                    let emptied =
                        found_at_cordon.get(node.name()).is_none_or(|found| found.is_disjoint(&on(node.name())));
                    assert!(node.is_cordoned() && emptied, "wrongly Ready: {claim:#?}");
                    ready_states += 1;
                }
            }
        }
        assert!(ready_states > 0);
    }

    fn every_request_was_gentle(&self) {
        let writes: Vec<_> = self.audit.by(user::OPERATOR).into_iter().filter(|request| request.is_write()).collect();
        assert!(writes.iter().any(|request| request.is_eviction()));
        for request in writes {
            assert!(!request.is("delete", "pods") && !request.resource.starts_with("deployments"), "{request:#?}");
            if request.is_eviction() {
                let options = &request.body["deleteOptions"];
                assert!(
                    options["preconditions"]["uid"].is_string() && options["gracePeriodSeconds"].is_null(),
                    "{request:#?}"
                );
            }
        }
    }
}
