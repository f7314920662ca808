//! A workload's owner has the last word: it may scale, roll or be slow to replace at any moment of a drain.

use drydock_e2e::prelude::*;
use drydock_e2e::tenants::custom_owner;

use crate::is_released;

async fn scale_three_to_one_when(moment: &str, has_come: impl Fn(&Object, &str) -> bool) {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 3]).starts_in(secs(3)).stops_in(secs(1)).create().await;
    let web = lab.watch_ready("web").await;
    let claim = lab.claim(&node, json!({})).await;
    lab.until_any(POD, Select::app("web"), moment, |pod| has_come(pod, &node)).await;

    lab.scale("web", 1).await;

    claim.ready().await;
    assert!(!is_released(&lab.until_serving("web", 1).await[0]));
    assert_eq!(web.fewest().await, 1, "scaled when {moment}");
    // A ReplicaSet that waits for a deletion which it will never see does nothing for five minutes.
    lab.scale("web", 2).await;
    lab.until_serving("web", 2).await;
}

#[tokio::test]
async fn a_deployment_scaled_from_three_to_one_in_mid_drain_keeps_one_pod_and_ends_with_one() {
    tokio::join!(
        scale_three_to_one_when("a replacement exists", |pod, node| pod.node() != node),
        scale_three_to_one_when("a replacement is Ready", |pod, node| pod.node() != node && pod.is_serving()),
    );
}

#[tokio::test]
async fn no_pod_is_touched_while_a_replica_set_is_about_to_be_scaled_down() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 3]).starts_in(FOREVER).create().await;
    lab.freeze_replica_sets().await;
    let web = lab.watch_ready("web").await;
    let claim = lab.claim(&node, json!({})).await;
    claim.blocked_by("WaitingForReplacement").await;
    claim.keeps_waiting(secs(1)).await;
    let is_own = |pod: &Object| pod.is_serving() && !is_released(pod);
    let own = lab.until_any(POD, Select::on_node(&node), "the ReplicaSet still has a Ready pod", is_own).await;

    lab.scale("web", 1).await;

    lab.stays(POD, own.name(), secs(2), "it is left to its ReplicaSet", is_own).await;
    lab.script_later_pods("web", State::Ready);
    lab.thaw().await;
    claim.ready().await;
    assert!(!is_released(&lab.until_serving("web", 1).await[0]));
    assert_eq!(web.fewest().await, 1);
}

#[tokio::test]
async fn a_released_pod_leaves_at_once_when_a_recreate_rollout_begins() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let old = lab.deployment("web").on(&[&node]).starts_in(FOREVER).create_one().await;
    let claim = lab.claim(&node, json!({})).await;
    lab.until_any(POD, Select::on_node(&spare), "the replacement is bound", |_| true).await;

    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
    let template = json!({"spec": {"containers": [{"name": "main", "image": "lab.invalid/app:2"}]}});
    lab.patch(DEPLOYMENT, "web", json!({"spec": {"strategy": strategy, "template": template}})).await;

    lab.until_leaving(&old).await;
    claim.ready().await;
    let only_new = |pods: &[Object]| pods.len() == 1 && pods[0].text("/spec/containers/0/image").ends_with(":2");
    let pods = lab.until_all(POD, Select::app("web"), "only the new version is left", only_new).await;
    assert!(!pods[0].is_serving(), "the old pod was not to wait for the new one");
}

#[tokio::test]
async fn the_old_pod_stays_until_its_replacement_has_been_ready_for_min_ready_seconds() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let old = lab.deployment("web").on(&[&node]).spec(json!({"minReadySeconds": 6})).create_one().await;
    lab.until(DEPLOYMENT, "web", "it is available", |web| web["status"]["availableReplicas"] == 1).await;
    let audit = lab.audit();

    lab.claim(&node, json!({})).await.ready().await;

    let new = lab.until_serving("web", 1).await.remove(0);
    let waited = audit.evicted(&old).await.received.duration_since(new.since("Ready"));
    assert!(waited.as_secs() >= 6, "it left after {waited}");
}

/// Two more pods of a custom owner.
async fn two_members(lab: &Lab, owner: &Value, node: &String) -> [Object; 2] {
    let member =
        async |suffix| lab.bare_pod(&format!("{node}-{suffix}")).on(&[node]).owned_by(owner).create_one().await;
    [member("a").await, member("b").await]
}

async fn holds_until_replaced(lab: &Lab, claim: &Claim, last: &[Object], owner: &Value, spare: &String) {
    claim.blocked_by("WaitingForReplacement").await;
    claim.keeps_waiting(secs(2)).await;
    for pod in last {
        assert!(lab.is_untouched(pod).await, "{} was needed for the floor", pod.name());
    }
    two_members(lab, owner, spare).await;
    claim.ready().await;
}

#[tokio::test]
async fn a_custom_owners_floor_holds_when_its_next_node_is_drained_before_it_has_replaced_the_first() {
    let lab = Lab::shared().await;
    let [first, second, spare] = lab.nodes().await;
    let owner = custom_owner("Cache", "cache");
    two_members(&lab, &owner, &first).await;
    let last = two_members(&lab, &owner, &second).await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let claims = lab.claim_together(&[&first, &second]).await;

    claims[0].ready().await;
    claims[0].release().await;

    holds_until_replaced(&lab, &claims[1], &last, &owner, &spare).await;
}

#[tokio::test]
async fn a_custom_owners_size_is_remembered_across_a_restart() {
    let lab = Lab::with_own_operator().await;
    let [first, second, spare] = lab.nodes().await;
    let owner = custom_owner("Cache", "cache");
    two_members(&lab, &owner, &first).await;
    let last = two_members(&lab, &owner, &second).await;
    let earlier = lab.claim(&first, json!({})).await.ready().await;

    lab.operator().restart().await;

    holds_until_replaced(&lab, &lab.claim(&second, json!({})).await, &last, &owner, &spare).await;
    let remembered = &earlier["status"]["replicaCounts"][0];
    assert_eq!((&remembered["uid"], &remembered["replicas"]), (&owner["uid"], &json!(4)));
}
