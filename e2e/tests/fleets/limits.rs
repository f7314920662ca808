use std::collections::BTreeSet;

use drydock_e2e::claim::TAINT;
use drydock_e2e::prelude::*;

use crate::{claim_all, is_queued, work_through};

#[tokio::test]
async fn claims_on_every_node_at_once_never_take_out_more_than_the_policy_allows() {
    for (limit, allowed) in [(json!(2), 2), (json!("30%"), 3)] {
        let lab = Lab::shared().await;
        let nodes = lab.many_nodes(8).await;
        lab.policy(json!({"maxUnavailable": limit})).await;
        let history = lab.record(NODE, lab.pool()).await;

        work_through(&claim_all(&lab, &nodes).await).await;

        assert_eq!(history.most(Object::is_cordoned).await, allowed, "under {limit}");
    }
}

#[tokio::test]
async fn the_audit_log_shows_the_limit_kept_across_kills() {
    let lab = Lab::with_own_operator().await;
    let nodes = lab.many_nodes(10).await;
    lab.policy(json!({"maxUnavailable": 2})).await;
    let audit = lab.audit();
    let claims = claim_all(&lab, &nodes).await;
    let kill_at_cordons = async {
        let mut seen = BTreeSet::new();
        loop {
            let newly_cordoned = |nodes: &[Object]| {
                nodes
                    .iter()
                    .filter(|node| node.is_cordoned())
                    .filter(|node| seen.insert(node.name().to_owned()))
                    .count()
                    > 0
            };
            lab.until_all(NODE, lab.pool(), "another node is cordoned", newly_cordoned).await;
            lab.operator().restart().await;
        }
    };

    tokio::select! {
        () = kill_at_cordons => {}
        () = work_through(&claims) => {}
    }

    let (mut out, mut ever_out) = (BTreeSet::new(), BTreeSet::new());
    // A request whose sender was killed is logged as failed, and may have been carried out all the same.
    let carried_out = |code| !(400..500).contains(&code);
    for write in audit.by(user::OPERATOR).iter().filter(|it| it.is("patch", "nodes") && carried_out(it.code)) {
        match write.body["spec"].get("unschedulable") {
            Some(Value::Bool(true)) => out.insert(write.name.clone()),
            Some(_) => out.remove(&write.name),
            None => continue,
        };
        ever_out.insert(write.name.clone());
        assert!(out.len() <= 2, "{out:?} were out at {}", write.received);
    }
    assert_eq!((ever_out.len(), out.len()), (10, 0));
}

#[tokio::test]
async fn a_pool_that_was_cordoned_first_is_drained_within_the_limit() {
    let lab = Lab::shared().await;
    let nodes = lab.many_nodes(6).await;
    lab.policy(json!({"maxUnavailable": 2})).await;
    for node in &nodes {
        lab.cordon(node).await;
    }
    let history = lab.record(CLAIM, Select::All).await;

    work_through(&claim_all(&lab, &nodes).await).await;

    let admitted =
        |claim: &Object| claim.name().starts_with(&lab.name) && claim.is("Admitted") && !claim.is_terminating();
    assert_eq!(history.most(admitted).await, 2);
}

#[tokio::test]
async fn stalled_claims_left_by_earlier_runs_count_against_the_limit() {
    let lab = Lab::shared().await;
    let nodes = lab.many_nodes(4).await;
    lab.policy(json!({"maxUnavailable": 3})).await;
    let mut stalled = Vec::new();
    for node in &nodes[..3] {
        lab.bare_pod(node).on(&[node]).create().await;
        stalled.push(lab.claim(node, json!({"requestor": "pipeline"})).await);
        stalled.last().unwrap().becomes("Stalled").await;
    }

    let fourth = lab.claim(&nodes[3], json!({"requestor": "pipeline"})).await;

    assert_contains!(is_queued(&lab, &fourth).await, format!("{} ", lab.name), nodes[0], nodes[1], nodes[2]);
    stalled[1].release().await;
    fourth.ready().await;
}

#[tokio::test]
async fn nodes_that_are_cordoned_by_others_or_not_ready_use_up_the_limit() {
    let lab = Lab::shared().await;
    let [node, cordoned, down] = lab.nodes().await;
    lab.cordon(&cordoned).await;
    lab.make_unreachable(&down).await;
    lab.policy(json!({"maxUnavailable": 2})).await;

    let claim = lab.claim(&node, json!({})).await;

    assert_contains!(is_queued(&lab, &claim).await, cordoned, down);
    lab.bring_back(&down, json!({})).await;
    claim.ready().await;
}

#[tokio::test]
async fn a_node_that_is_not_ready_needs_no_slot_and_passes_a_claim_that_cannot_go() {
    let lab = Lab::shared().await;
    let [out, waiting, down] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    lab.claim(&out, json!({})).await.ready().await;
    let older = lab.claim(&waiting, json!({})).await;
    lab.make_unreachable(&down).await;

    lab.claim(&down, json!({})).await.ready().await;

    is_queued(&lab, &older).await;
}

#[tokio::test]
async fn the_oldest_claim_goes_first_and_planned_or_second_claims_take_no_slot() {
    let lab = Lab::shared().await;
    let [planned, out, newer_node, older_node] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    lab.claim(&planned, json!({"stage": "Planned"})).await.reaches("Planned").await;
    let first = lab.claim(&out, json!({})).await;
    first.ready().await;
    let newer = lab.claim_manifest(&newer_node, json!({}));
    let older = lab.claim(&older_node, json!({})).await;
    is_queued(&lab, &older).await;
    let newer = lab.claim_named(lab.create(newer).await.name());
    let second = lab.claim(&out, json!({})).await;
    second.ready().await;

    first.release().await;
    second.release().await;

    older.ready().await;
    is_queued(&lab, &newer).await;
}

#[tokio::test]
async fn a_queued_claim_that_is_deleted_never_cordons_and_loses_its_taint() {
    let lab = Lab::shared().await;
    let [out, node, spare] = lab.nodes().await;
    lab.deployment("web").on(&[&out]).prefers(&spare).starts_in(FOREVER).create().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let first = lab.claim(&out, json!({})).await;
    first.blocked_by("WaitingForReplacement").await;
    let history = lab.record(NODE, Select::name(&node)).await;
    let queued = lab.claim(&node, json!({})).await;
    lab.until(NODE, &node, "it is tainted", |node| node.taint(TAINT).is_some()).await;

    queued.delete().await;
    first.release().await;

    queued.gone().await;
    assert_eq!(lab.node(&node).await.taint(TAINT), None);
    assert!(!history.ever(Object::is_cordoned).await);
}

#[tokio::test]
async fn a_queue_that_does_not_move_for_the_timeout_stalls() {
    let lab = Lab::shared().await;
    let [out, node] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let first = lab.claim(&out, json!({})).await;
    first.ready().await;

    let queued = lab.claim(&node, json!({"drain": {"timeout": "3s"}})).await;

    assert_eq!(queued.becomes("Stalled").await.phase(), "Queued");
    first.release().await;
    assert!(queued.ready().await.is_not("Stalled"));
}

#[tokio::test]
async fn without_a_policy_workers_share_a_quarter_and_control_plane_nodes_go_one_at_a_time() {
    let lab = Lab::dedicated(Options { policy: false, ..Options::default() }).await;
    let workers = lab.many_nodes(8).await;
    let role = json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}});
    let masters = futures::future::join_all((0..3).map(|_| lab.node_with(role.clone()))).await;
    let history = lab.record(NODE, lab.pool()).await;
    let cordoned = async |group: &[String]| {
        history.most(|node| node.is_cordoned() && group.iter().any(|it| it == node.name())).await
    };

    work_through(&claim_all(&lab, &workers).await).await;
    assert_eq!(cordoned(&workers).await, 2);

    lab.extra_policy("generous", json!({"maxUnavailable": "100%"})).await;
    work_through(&claim_all(&lab, &masters).await).await;
    assert_eq!(cordoned(&masters).await, 1);

    lab.make_unreachable(&masters[0]).await;
    let claim = lab.claim(&masters[1], json!({})).await;
    assert_contains!(is_queued(&lab, &claim).await, masters[0]);
    lab.bring_back(&masters[0], json!({})).await;
    claim.ready().await;
}
