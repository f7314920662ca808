//! NodeMaintenances and MaintenancePolicies, as their users see them.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::kinds::{CLAIM, POLICY};
use crate::api::{Api, Select};
use crate::history::History;
use crate::lab::Lab;
use crate::nodes::POOL;
use crate::object::{Object, merged};

/// The taint on a node that is next.
pub const TAINT: &str = "drydock.dev/maintenance";
/// The annotation on a pod that was released from its ReplicaSet.
pub const HANDOVER: &str = "drydock.dev/handover";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Blocker {
    pub reason: String,
    pub pod: String,
    pub object: String,
    pub message: String,
    pub needs_action: bool,
    pub since: String,
    pub remedy: String,
    pub waits_for_node: String,
}

impl Object {
    /// A claim's blockers.
    pub fn blockers(&self) -> Vec<Blocker> {
        self.items("/status/blockers").iter().map(|blocker| Blocker::deserialize(blocker).expect("a blocker")).collect()
    }

    pub fn blocker(&self, reason: &str) -> Option<Blocker> {
        self.blockers().into_iter().find(|blocker| blocker.reason == reason)
    }

    /// A claim's outages, as [`outages`] words them.
    pub fn outages(&self) -> Vec<String> {
        outages(self.items("/status/outages"))
    }
}

/// Each as its workload's bare name and the effect, such as `db Down`, sorted.
pub fn outages(entries: &[Value]) -> Vec<String> {
    let word = |entry: &Value| {
        let entry = Object(entry.clone());
        let name = entry.text("/workload").rsplit('/').next().unwrap_or_default();
        format!("{name} {}", entry.text("/effect"))
    };
    let mut words: Vec<_> = entries.iter().map(word).collect();
    words.sort();
    words
}

/// A handle on one NodeMaintenance.
pub struct Claim {
    pub name: String,
    api: Api,
}

impl Claim {
    pub async fn get(&self) -> Object {
        self.api.get(CLAIM, &self.name).await
    }

    pub async fn until(&self, what: &str, test: impl Fn(&Object) -> bool) -> Object {
        self.api.until(CLAIM, &self.name, what, test).await
    }

    /// Waits until the condition is true of the present spec.
    pub async fn becomes(&self, condition: &str) -> Object {
        let what = format!("{} is {condition}", self.name);
        self.until(&what, |claim| claim.is(condition) && claim.has_observed(condition)).await
    }

    pub async fn ready(&self) -> Object {
        self.becomes("Ready").await
    }

    pub async fn reaches(&self, phase: &str) -> Object {
        self.until(&format!("{} is {phase}", self.name), |claim| claim.phase() == phase).await
    }

    /// Waits for a blocker with this reason, and checks that the claim does not say Ready beside it.
    pub async fn blocked_by(&self, reason: &str) -> Blocker {
        let claim =
            self.until(&format!("{} reports {reason}", self.name), |claim| claim.blocker(reason).is_some()).await;
        assert!(claim.is_not("Ready"), "Ready in spite of {reason}: {claim:?}");
        claim.blocker(reason).expect("just seen")
    }

    /// Waits until it is Stalled, with a blocker of this reason that needs a person.
    pub async fn stalled_by(&self, reason: &str) -> Blocker {
        let cause = |claim: &Object| claim.blockers().into_iter().find(|it| it.reason == reason && it.needs_action);
        let what = format!("{} is Stalled by {reason}", self.name);
        let claim = self.until(&what, |claim| claim.is("Stalled") && cause(claim).is_some()).await;
        assert!(claim.is_not("Ready"), "Ready in spite of {reason}: {claim:?}");
        cause(&claim).expect("just seen")
    }

    /// Waits until it is queued for this reason, and returns the message.
    pub async fn queued_for(&self, reason: &str) -> String {
        let queued = |claim: &Object| claim.phase() == "Queued" && claim.condition("Admitted")["reason"] == reason;
        self.until(&format!("{} is queued for {reason}", self.name), queued).await.message("Admitted").into()
    }

    /// Asserts that for the whole period it is unfinished and calls for nobody.
    pub async fn keeps_waiting(&self, period: Duration) {
        self.stays(period, "it waits and is not Stalled", |claim| !claim.is("Ready") && !claim.is("Stalled")).await;
    }

    pub async fn stays(&self, period: Duration, what: &str, test: impl Fn(&Object) -> bool) {
        self.api.stays(CLAIM, &self.name, period, what, test).await;
    }

    pub async fn record(&self) -> History {
        self.api.record(CLAIM, Select::name(&self.name)).await
    }

    /// Merges into its spec.
    pub async fn edit(&self, spec: Value) -> Object {
        self.api.patch(CLAIM, &self.name, json!({"spec": spec})).await
    }

    /// Asks for deletion, without waiting for it.
    pub async fn delete(&self) {
        self.api.delete(CLAIM, &self.name).await;
    }

    pub async fn gone(&self) {
        self.api.until_gone(CLAIM, &self.name).await;
    }

    /// Deletes it and waits until it is gone.
    pub async fn release(&self) {
        self.delete().await;
        self.gone().await;
    }
}

impl Lab {
    /// A claim on the node with `spec` merged in, under a fresh name that sorts after the lab's earlier claims.
    pub fn claim_manifest(&self, node: &str, spec: Value) -> Value {
        let name = format!("{}-claim-{:03}", self.name, self.serial.fetch_add(1, Ordering::Relaxed));
        json!({"apiVersion": CLAIM.0, "kind": CLAIM.1, "metadata": {"name": name}, "spec": merged(json!({"nodeName": node}), spec)})
    }

    pub async fn claim(&self, node: &str, spec: Value) -> Claim {
        self.claim_named(self.create(self.claim_manifest(node, spec)).await.name())
    }

    /// A claim that drains as `kubectl drain` does, with `drain` merged into its options.
    pub async fn claim_budgets_only(&self, node: &str, drain: Value) -> Claim {
        self.claim(node, json!({"drain": merged(json!({"availability": "BudgetsOnly"}), drain)})).await
    }

    pub async fn claim_with_patience(&self, node: &str, patience: Duration) -> Claim {
        self.claim(node, json!({"drain": {"patience": format!("{}s", patience.as_secs())}})).await
    }

    /// Claims that are as old as their order, and that admission sees all at once.
    pub async fn claim_together(&self, nodes: &[&String]) -> Vec<Claim> {
        self.policy(json!({"paused": true})).await;
        let mut claims = Vec::new();
        for node in nodes {
            let claim = self.claim(node, json!({})).await;
            claim.reaches("Queued").await;
            claims.push(claim);
        }
        self.policy(json!({"paused": false})).await;
        claims
    }

    /// A handle on a claim that something else made.
    pub fn claim_named(&self, name: &str) -> Claim {
        Claim { name: name.into(), api: self.api.clone() }
    }

    /// A policy over this lab's pool, with `spec` merged in.
    pub fn policy_manifest(&self, name: &str, spec: Value) -> Value {
        let spec = merged(json!({"nodeSelector": {"matchLabels": {POOL: self.name}}}), spec);
        json!({"apiVersion": POLICY.0, "kind": POLICY.1, "metadata": {"name": name}, "spec": spec})
    }

    /// Merges into the lab's own policy, which starts as `maxUnavailable: 100%`.
    pub async fn policy(&self, spec: Value) -> Object {
        self.once_observed(self.patch(POLICY, &self.name, json!({"spec": spec})).await).await
    }

    /// Adds another policy over this lab's pool, called `LAB-suffix`.
    pub async fn extra_policy(&self, suffix: &str, spec: Value) -> Object {
        self.once_observed(self.create(self.policy_manifest(&format!("{}-{suffix}", self.name), spec)).await).await
    }

    /// Policies and claims reach the operator on separate watches, so a claim made sooner could overtake the policy.
    async fn once_observed(&self, policy: Object) -> Object {
        if !self.operator_is_running() {
            return policy;
        }
        self.until(POLICY, policy.name(), "the operator has seen the policy", |policy| policy.has_observed("Valid"))
            .await
    }
}
