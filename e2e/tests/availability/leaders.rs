//! Controllers of which only the elected pod is ever Ready, so that no successor can be Ready first.

use drydock_e2e::prelude::*;

use crate::is_released;

const PATIENCE: Duration = secs(4);

/// The Ready pod of a Deployment, on a node of its own. Every other pod of it runs and is not Ready.
async fn only_ready_pod(lab: &Lab, standbys: usize, max_unavailable: u32) -> Object {
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("controller").on(&[&node]).rolls(1, max_unavailable).create_one().await;
    lab.script_later_pods("controller", State::NotReady);
    lab.scale("controller", 1 + standbys).await;
    let all_run = |pods: &[Object]| pods.iter().filter(|pod| pod.phase() == "Running").count() == 1 + standbys;
    lab.until_all(POD, Select::app("controller"), "the standbys run", all_run).await;
    pod
}

async fn goes_after_patience(standbys: usize) {
    let lab = Lab::shared().await;
    let leader = only_ready_pod(&lab, standbys, 1).await;
    lab.elect(&leader).await;
    let (pods, audit) = (lab.record(POD, Select::app("controller")).await, lab.audit());

    let status = lab.claim_with_patience(leader.node(), PATIENCE).await.ready().await;

    let evicted = audit.evicted(&leader).await.received;
    let has_had_its_time = |pod: &Object| {
        let started = pod.text("/status/startTime").parse::<jiff::Timestamp>();
        pod.uid() != leader.uid() && started.is_ok_and(|started| started + PATIENCE <= evicted)
    };
    assert!(pods.ever(has_had_its_time).await, "no successor had run for long enough at {evicted}");
    assert_eq!(status.outages(), ["controller Down"]);
}

#[tokio::test]
async fn a_lone_leader_goes_after_patience() {
    goes_after_patience(0).await;
}

#[tokio::test]
async fn a_leader_with_a_standby_goes_after_patience() {
    goes_after_patience(1).await;
}

async fn stays_and_stalls(lab: &Lab, pod: &Object) {
    let claim = lab.claim_with_patience(pod.node(), PATIENCE).await;

    assert_eq!(claim.stalled_by("ReplacementFailing").await.pod, pod.key());
    lab.stays(POD, pod.name(), secs(2), "it serves", Object::is_serving).await;
}

#[tokio::test]
async fn without_a_lease_an_unready_successor_is_a_broken_one_and_the_pod_stays() {
    for standbys in [0, 1] {
        let lab = Lab::shared().await;
        stays_and_stalls(&lab, &only_ready_pod(&lab, standbys, 1).await).await;
    }
}

#[tokio::test]
async fn a_leader_stays_if_its_own_rollouts_would_not_let_it_go() {
    let lab = Lab::shared().await;
    let leader = only_ready_pod(&lab, 0, 0).await;
    lab.elect(&leader).await;
    stays_and_stalls(&lab, &leader).await;
}

/// Returns once the leader is released and its successor runs.
async fn hand_over_a_leader(lab: &Lab) -> Object {
    let leader = only_ready_pod(lab, 0, 1).await;
    lab.elect(&leader).await;
    lab.claim(leader.node(), json!({})).await;
    let runs = |pod: &Object| pod.uid() != leader.uid() && pod.phase() == "Running";
    lab.until_any(POD, Select::app("controller"), "the successor runs", runs).await;
    leader
}

#[tokio::test]
async fn release_now_gives_a_leader_back_in_mid_handover() {
    let lab = Lab::shared().await;
    let leader = hand_over_a_leader(&lab).await;

    lab.drydock(&["release", leader.node(), "--now"]).await.ok();

    let left = lab.until_serving("controller", 1).await.remove(0);
    assert!(left.uid() == leader.uid() && !is_released(&left), "{left:?}");
}

/// The rollout takes the leader's ReplicaSet to zero, and its new pod can't be Ready while the leader lives.
#[tokio::test]
async fn release_now_ends_although_a_rollout_has_begun_whose_pod_waits_for_the_released_leader() {
    let lab = Lab::shared().await;
    let leader = hand_over_a_leader(&lab).await;
    lab.kubectl(&["rollout", "restart", "deployment/controller", "--namespace", &lab.name]).await.ok();
    let old_set = leader.text("/metadata/ownerReferences/0/name");
    lab.until(REPLICA_SET, old_set, "the rollout has emptied it", |set| set["spec"]["replicas"] == 0).await;

    lab.drydock(&["release", leader.node(), "--now"]).await.ok();

    assert!(!lab.node(leader.node()).await.is_cordoned());
    lab.until_leaving(&leader).await;
}
