//! A drain that waits halfway, for a scenario to break something and then see it finish.

use serde_json::json;

use crate::api::{Select, kinds::POD};
use crate::claim::HANDOVER;
use crate::history::Availability;
use crate::lab::Lab;
use crate::object::Object;
use crate::workload::FOREVER;

/// A node with a Deployment's only replica, whose replacement starts when told to.
pub struct Midway<'a> {
    pub node: String,
    pub old: Object,
    lab: &'a Lab,
    app: String,
    witness: Availability,
}

impl<'a> Midway<'a> {
    /// Claiming the node is left to the caller.
    pub async fn prepare(lab: &'a Lab) -> Self {
        let [node, _spare] = lab.nodes().await;
        let app = format!("web-{node}");
        let old = lab.deployment(&app).on(&[&node]).starts_in(FOREVER).create_one().await;
        Self { witness: lab.watch_ready(&app).await, node, old, lab, app }
    }

    /// Claims the node, and waits until the drain has nothing to do but wait.
    pub async fn reach(lab: &'a Lab) -> (Self, crate::claim::Claim) {
        let midway = Self::prepare(lab).await;
        let claim = lab.claim(&midway.node, json!({})).await;
        claim.blocked_by("WaitingForReplacement").await;
        (midway, claim)
    }

    /// Waits until the old pod is handed over and the new one has a node.
    pub async fn replacement(&self) -> Object {
        let is_new = |pod: &Object| pod.uid() != self.old.uid() && pod.annotation(HANDOVER).is_none();
        let placed = |pod: &Object| is_new(pod) && !pod.node().is_empty();
        self.lab.until_any(POD, Select::app(&self.app), "the replacement is scheduled", placed).await
    }

    /// Makes the replacement Ready, after which the old pod may go.
    pub async fn go_on(&self) {
        let new = self.replacement().await;
        self.lab.let_start(&new).await;
        self.lab.until(POD, new.name(), "the replacement is Ready", Object::is_serving).await;
    }

    /// For after a restart of the API server, which costs the witness its history too.
    pub async fn witness_afresh(&mut self) {
        self.witness = self.lab.watch_ready(&self.app).await;
    }

    pub async fn assert_moved_without_downtime(&self) {
        assert_eq!(self.lab.pods_on(&self.node).await, []);
        assert_eq!(self.witness.fewest().await, 1);
    }
}
