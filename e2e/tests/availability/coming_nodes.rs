//! A drain waits for a node that is on its way: one whose taint will pass, or one that an autoscaler will add.

use drydock_e2e::history::Availability;
use drydock_e2e::prelude::*;

/// How long an autoscaler has to answer.
const ANSWER_TIME: Duration = secs(45);

/// A lone replica and a workload of three, all on the node.
struct Tenants {
    single: Availability,
    web: Availability,
}

impl Tenants {
    async fn on(lab: &Lab, node: &String) -> Self {
        lab.deployment("single").on(&[node]).create().await;
        lab.deployment("web").on(&[node; 3]).create().await;
        Self { single: lab.watch_ready("single").await, web: lab.watch_ready("web").await }
    }

    async fn assert_floors_held(&self) {
        assert_eq!(self.single.fewest().await, 1);
        assert!(self.web.fewest().await >= 2);
    }
}

async fn waits_for(claim: &Claim, node: &str) {
    let names_it = |blocker: &Blocker| blocker.message.contains(node);
    let settled = |claim: &Object| claim.is("Ready") || claim.blockers().iter().any(names_it);
    claim.until("it names the node that it waits for", settled).await;
    claim.keeps_waiting(secs(2)).await;
}

#[tokio::test]
async fn the_only_other_node_is_waited_for_while_its_network_agent_starts() {
    const STARTING: &str = "node.cilium.io/agent-not-ready";
    let lab = Lab::shared().await;
    let [node, other] = lab.nodes().await;
    lab.reboot(&other).await;
    lab.taint(&other, STARTING).await;
    let tenants = Tenants::on(&lab, &node).await;

    let claim = lab.claim(&node, json!({})).await;

    waits_for(&claim, &other).await;
    lab.untaint(&other, STARTING).await;
    claim.ready().await;
    tenants.assert_floors_held().await;
}

#[tokio::test]
async fn the_only_other_node_is_waited_for_while_it_has_disk_pressure() {
    let lab = Lab::shared().await;
    let [node, other] = lab.nodes().await;
    lab.set_disk_pressure(&other, true).await;
    let tenants = Tenants::on(&lab, &node).await;

    let claim = lab.claim(&node, json!({})).await;

    waits_for(&claim, &other).await;
    lab.set_disk_pressure(&other, false).await;
    claim.ready().await;
    tenants.assert_floors_held().await;
}

#[tokio::test]
async fn a_cloud_pool_of_one_stays_up_when_a_second_node_joins_ten_seconds_later() {
    let lab = Lab::shared().await;
    let node = lab.cloud_node().await;
    let tenants = Tenants::on(&lab, &node).await;

    let claim = lab.claim(&node, json!({})).await;

    claim.keeps_waiting(secs(10)).await;
    lab.cloud_node().await;
    assert!(claim.ready().await.outages().is_empty());
    tenants.assert_floors_held().await;
}

/// Claims the only node of a cloud pool, and returns once the replacement of its one pod is pending.
async fn ask_for_a_node(lab: &Lab) -> (Claim, Object, Object) {
    let node = lab.cloud_node().await;
    let old = lab.deployment("web").on(&[&node]).create_one().await;
    let claim = lab.claim(&node, json!({})).await;
    let pending = lab.until_unschedulable("web").await;
    assert!(!claim.blocked_by("ReplacementUnschedulable").await.needs_action);
    (claim, old, pending)
}

async fn is_waited_for_after(answer: &str) {
    let lab = Lab::shared().await;
    let (claim, _, pending) = ask_for_a_node(&lab).await;
    let web = lab.watch_ready("web").await;

    lab.autoscaler_says(answer, &pending).await;

    claim.keeps_waiting(ANSWER_TIME + secs(5)).await;
    lab.cloud_node().await;
    claim.ready().await;
    assert_eq!(web.fewest().await, 1, "after {answer}");
}

#[tokio::test]
async fn an_autoscaler_that_has_answered_is_waited_for_beyond_its_time_to_answer() {
    tokio::join!(is_waited_for_after("TriggeredScaleUp"), is_waited_for_after("Nominated"));
}

#[tokio::test]
async fn a_pool_of_one_goes_down_when_no_autoscaler_has_answered_in_time() {
    let lab = Lab::shared().await;
    let audit = lab.audit();
    let (claim, old, _) = ask_for_a_node(&lab).await;

    let status = claim.ready().await;

    let waited = audit.evicted(&old).await.received.duration_since(status.time("/status/admission/at"));
    assert!(waited.unsigned_abs() >= ANSWER_TIME, "it left after {waited}");
    assert_eq!(status.outages(), ["web Down"]);
}

#[tokio::test]
async fn an_autoscaler_that_declines_is_not_waited_for() {
    let lab = Lab::shared().await;
    let audit = lab.audit();
    let (claim, old, pending) = ask_for_a_node(&lab).await;

    lab.autoscaler_says("NotTriggerScaleUp", &pending).await;

    let status = claim.ready().await;
    let waited = audit.evicted(&old).await.received.duration_since(status.time("/status/admission/at"));
    assert!(waited.unsigned_abs() < ANSWER_TIME, "it left after {waited}");
    assert_eq!(status.outages(), ["web Down"]);
}
