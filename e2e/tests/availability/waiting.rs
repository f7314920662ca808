//! What a drain waits for besides replacements.

use drydock_e2e::prelude::*;

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[tokio::test]
async fn a_rule_lets_a_storage_drivers_bare_helpers_go_while_a_users_bare_pod_blocks() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    for helper in ["helper-1", "helper-2"] {
        lab.bare_pod(helper).on(&[&node]).label("role", "helper").create().await;
    }
    let users = lab.bare_pod("notebook").on(&[&node]).create_one().await;

    let rule = json!({"podSelector": {"matchLabels": {"role": "helper"}}, "action": "Evict"});
    let claim = lab.claim(&node, json!({"drain": {"rules": [rule]}})).await;

    lab.until_all(POD, Select::Labels("role=helper".into()), "the helpers are gone", <[_]>::is_empty).await;
    assert_eq!(claim.blocked_by("Unmanaged").await.pod, users.key());
    assert!(lab.is_untouched(&users).await);
}

#[tokio::test]
async fn jobs_marked_not_to_be_disrupted_are_waited_for_unless_a_rule_says_otherwise() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let job = |name, key, value| lab.job(name).on(&[&node]).annotation(key, value).create_one();
    let marked = [
        job("train", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false").await,
        job("render", "karpenter.sh/do-not-disrupt", "true").await,
    ];
    let overruled = job("overruled", "karpenter.sh/do-not-disrupt", "true").await;

    let rule = json!({"podSelector": {"matchLabels": {"app": "overruled"}}, "action": "Evict"});
    let claim = lab.claim(&node, json!({"drain": {"rules": [rule]}})).await;

    lab.until_gone(POD, overruled.name()).await;
    for pod in &marked {
        let waits = |blocker: &Blocker| blocker.reason == "WaitingForCompletion" && blocker.pod == pod.key();
        claim.until("it waits for the Job", |claim| claim.blockers().iter().any(waits)).await;
        assert!(lab.is_untouched(pod).await);
        lab.script(pod, State::Succeeded).await;
    }
    claim.ready().await;
}

/// A pod that moves and one that stays, each with a volume attached. Returns the node and the mover's attachment.
async fn attached_volumes(lab: &Lab) -> (String, String) {
    let [node, _spare] = lab.nodes().await;
    let moved = lab.attach(&lab.volume("moves", json!({})).await, &node).await;
    lab.attach(&lab.volume("stays", json!({})).await, &node).await;
    lab.stateful_set("db").on(&[&node]).mounts("moves").create().await;
    lab.daemon_set("agent").mounts("stays").create().await;
    (node, moved)
}

#[tokio::test]
async fn a_volume_still_attached_leaves_the_node_drained_but_not_ready() {
    let lab = Lab::shared().await;
    let (node, attachment) = attached_volumes(&lab).await;

    let claim = lab.claim(&node, json!({})).await;

    claim.becomes("Drained").await;
    let blocker = claim.blocked_by("VolumeAttached").await;
    assert_contains!(format!("{} {}", blocker.object, blocker.message), "moves");
    claim.stays(secs(1), "only that volume blocks", |claim| claim.is_not("Ready") && claim.blockers().len() == 1).await;
    lab.delete(VOLUME_ATTACHMENT, &attachment).await;
    claim.ready().await;
}

#[tokio::test]
async fn the_wait_for_a_volume_survives_a_restart() {
    let lab = Lab::with_own_operator().await;
    let (node, attachment) = attached_volumes(&lab).await;
    let claim = lab.claim(&node, json!({})).await;
    claim.blocked_by("VolumeAttached").await;

    lab.operator().restart().await;

    claim.stays(secs(2), "it is not Ready", |claim| claim.is_not("Ready")).await;
    lab.delete(VOLUME_ATTACHMENT, &attachment).await;
    claim.ready().await;
}

#[tokio::test]
async fn load_balancer_delay_takes_the_node_out_of_balancers_before_any_pod_leaves() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let pods = lab.deployment("web").on(&[&node, &spare]).create().await;
    let (audit, asked) = (lab.audit(), jiff::Timestamp::now());

    let claim = lab.claim(&node, json!({"drain": {"loadBalancerDelay": "3s"}})).await;

    claim.ready().await;
    assert!(lab.node(&node).await.label(EXCLUDED).is_some());
    let labelled =
        audit.until("the label is set", |it| it.resource == "nodes" && it.body.to_string().contains(EXCLUDED)).await;
    // The wait counts from the time that is sent with the label, however long that write then takes to arrive.
    let since = &labelled.body["metadata"]["annotations"]["drydock.dev/excluded-from-balancers-at"];
    let since: jiff::Timestamp = since.as_str().unwrap().parse().unwrap();
    let evicted = audit.evicted(&pods[0]).await.received;
    assert!(asked <= since && labelled.answered < evicted, "{asked} {labelled:?} {evicted}");
    assert!(evicted.duration_since(since).as_secs() >= 3, "{since} {evicted}");
    claim.release().await;
    assert_eq!(lab.node(&node).await.label(EXCLUDED), None);
}

#[tokio::test]
async fn a_balancer_label_that_was_there_before_is_kept() {
    let lab = Lab::shared().await;
    let node = lab.node_with(json!({"metadata": {"labels": {EXCLUDED: "by-hand"}}})).await;
    let claim = lab.claim(&node, json!({"drain": {"loadBalancerDelay": "1s"}})).await;
    claim.ready().await;

    claim.release().await;

    assert_eq!(lab.node(&node).await.label(EXCLUDED), Some("by-hand"));
}
