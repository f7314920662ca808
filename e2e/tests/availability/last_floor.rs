//! Below its floor a workload goes only for lack of room, and never below its last floor.

use drydock_e2e::prelude::*;

#[tokio::test]
async fn with_no_room_elsewhere_three_of_four_pods_leave_and_the_claim_says_degraded() {
    let lab = Lab::shared().await;
    let (node, full) = (lab.node_with_cpus(3).await, lab.node_with_cpus(1).await);
    lab.deployment("web").on(&[&node, &node, &node, &full]).requests_cpus(1).create().await;
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    let status = claim.ready().await;
    assert_eq!(web.fewest().await, 1);
    assert_eq!(status.outages(), ["web Degraded"]);
    assert_contains!(status.message("Ready"), "degraded");
    lab.event(&claim.name, "an Event says so", |event| event["reason"] == "WorkloadDegraded").await;
    claim.release().await;
    lab.until_serving("web", 4).await;
}

#[tokio::test]
async fn with_no_room_elsewhere_four_of_four_pods_stall_at_half_since_the_last_could_not_leave_anyway() {
    let lab = Lab::shared().await;
    let (node, _small) = (lab.node_with_cpus(8).await, lab.node_with_cpus(1).await);
    lab.deployment("web").on(&[&node; 4]).requests_cpus(2).create().await;
    let web = lab.watch_ready("web").await;

    let claim = lab.claim(&node, json!({})).await;

    claim.stalled_by("ReplacementUnschedulable").await;
    claim.stays(secs(2), "it is Stalled", |claim| claim.is("Stalled")).await;
    assert_eq!(web.fewest().await, 2);
}

#[tokio::test]
async fn with_no_room_elsewhere_a_lone_replica_stays_and_both_plan_and_claim_ask_for_a_person() {
    let lab = Lab::shared().await;
    let (node, _small) = (lab.node_with_cpus(2).await, lab.node_with_cpus(1).await);
    let pod = lab.deployment("web").on(&[&node]).requests_cpus(2).create_one().await;

    let plan = lab.plan(&[&node]).await;
    assert_eq!((plan.code, plan.verdict(&node).as_str()), (Some(1), "Blocked"), "{plan:?}");
    let claim = lab.claim(&node, json!({})).await;

    let blocker = claim.stalled_by("ReplacementUnschedulable").await;
    let status = claim.get().await;
    assert!(status.since("Stalled").duration_since(status.since("Admitted")).as_secs() <= 10, "{status:?}");
    assert_eq!((&blocker.pod, blocker.remedy.as_str()), (&pod.key(), "EvictRule"));
    lab.stays(POD, pod.name(), secs(1), "it serves", Object::is_serving).await;
}

#[tokio::test]
async fn replacements_that_cannot_pull_their_image_hold_the_drain_at_half() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node, &node, &node, &spare]).create().await;
    lab.script_later_pods("web", State::Pending);
    let web = lab.watch_ready("web").await;
    let kubelet = async {
        let is_new = |pod: &Object| pod.phase() == "Pending" && pod.items("/status/containerStatuses").is_empty();
        loop {
            lab.fail_to_pull(&lab.until_any(POD, Select::on_node(&spare), "a replacement is bound", is_new).await)
                .await;
        }
    };

    let claim = lab.claim(&node, json!({})).await;

    let holds = async {
        assert_contains!(claim.stalled_by("ReplacementFailing").await.message, "ImagePullBackOff");
        claim.stays(secs(3), "it is not Ready", |claim| claim.is_not("Ready")).await;
    };
    tokio::select! {
        () = kubelet => {}
        () = holds => {}
    }
    assert_eq!(web.fewest().await, 2);
}

#[tokio::test]
async fn a_stateful_set_with_two_pods_on_each_node_and_hard_spread_lets_a_node_go() {
    let lab = Lab::shared().await;
    let [first, second, third] = lab.nodes().await;
    lab.stateful_set("db").on(&[&first, &second, &third].repeat(2)).spread_by(HOST).create().await;
    let db = lab.watch_ready("db").await;

    let claim = lab.claim(&first, json!({})).await;

    claim.ready().await;
    assert_eq!(db.fewest().await, 4);
    claim.release().await;
    lab.until_serving("db", 6).await;
}

#[tokio::test]
async fn a_stateful_set_never_loses_its_majority_for_lack_of_room() {
    let lab = Lab::shared().await;
    let (node, full) = (lab.node_with_cpus(2).await, lab.node_with_cpus(1).await);
    lab.stateful_set("db").on(&[&node, &node, &full]).requests_cpus(1).create().await;
    let db = lab.watch_ready("db").await;

    let claim = lab.claim(&node, json!({})).await;

    claim.stalled_by("ReplacementUnschedulable").await;
    claim.stays(secs(2), "it is Stalled", |claim| claim.is("Stalled")).await;
    assert!(db.fewest().await >= 2);
}
