//! Pods that do not leave as others do: slow to stop, back at once, or left behind by their owner.

use drydock_e2e::nodes::uuid;
use drydock_e2e::object::merged;
use drydock_e2e::prelude::*;
use drydock_e2e::tenants::custom_owner;

#[tokio::test]
async fn a_pod_that_is_using_an_hours_grace_period_is_named_with_its_deadline() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let pod = lab.deployment("slow").on(&[&node, &spare]).stops_in(FOREVER).create().await.remove(0);

    let claim = lab.claim(&node, json!({})).await;

    let blocker = claim.blocked_by("Terminating").await;
    assert_eq!((&blocker.pod, blocker.needs_action), (&pod.key(), false));
    assert_contains!(blocker.message, lab.get(POD, pod.name()).await.text("/metadata/deletionTimestamp"));
    lab.let_stop(&pod).await;
    claim.ready().await;
}

#[tokio::test]
async fn a_pod_that_tolerates_everything_on_an_unreachable_node_is_reported_after_a_few_copies() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let tolerant = json!({"tolerations": [{"operator": "Exists"}]});
    lab.deployment("boomerang").on(&[&node]).pod_spec(tolerant).prefers(&node).create().await;
    lab.make_unreachable(&node).await;

    let claim = lab.claim(&node, json!({})).await;

    // No kubelet confirms their end, so every copy is still there to be counted.
    let too_many = lab.until_all(POD, Select::app("boomerang"), "there are too many", |pods| pods.len() > 6);
    let reported = async {
        assert_contains!(claim.stalled_by("KeepsReturning").await.pod, "boomerang");
        claim.stays(secs(3), "it is reported", |claim| claim.blocker("KeepsReturning").is_some()).await;
    };
    tokio::select! {
        pods = too_many => panic!("{} copies", pods.len()),
        () = reported => claim.release().await,
    }
}

#[tokio::test]
async fn a_pod_whose_daemon_set_is_gone_is_unmanaged() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let gone = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "gone", "uid": uuid(), "controller": true});
    // An owner that the garbage collector can't look up keeps it from deleting the pod.
    let unknown = merged(custom_owner("Addon", "agent"), json!({"controller": null}));
    let pod = lab.bare_pod("agent").on(&[&node]).owned_by(&gone).owned_by(&unknown).create_one().await;

    let claim = lab.claim(&node, json!({})).await;

    let status = claim.until("it has decided", |claim| claim.is("Ready") || claim.is("Stalled")).await;
    let blocker = status.blocker("Unmanaged").unwrap_or_else(|| panic!("{status:?}"));
    assert_eq!((&blocker.pod, blocker.remedy.as_str()), (&pod.key(), "EvictUnmanaged"));
    claim.edit(json!({"drain": {"unmanagedPods": "Evict"}})).await;
    claim.ready().await;
    assert_eq!(lab.pods_on(&node).await, []);
}
