//! The taint on queued nodes saves pods a second move, and must not bunch them up.

use drydock_e2e::claim::TAINT;
use drydock_e2e::prelude::*;

use crate::work_through;

fn most_on_one_node(pods: &[Object]) -> usize {
    let beside = |pod: &Object| pods.iter().filter(|other| other.node() == pod.node()).count();
    pods.iter().map(beside).max().unwrap_or_default()
}

#[tokio::test]
async fn a_deployment_that_scales_up_while_a_roll_is_paused_is_spread() {
    let lab = Lab::shared().await;
    let nodes = lab.nodes::<4>().await;
    lab.deployment("web").on(&[&nodes[0]]).create().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let claims = lab.claim_together(&nodes.each_ref()).await;
    claims[0].ready().await;
    lab.policy(json!({"paused": true})).await;
    claims[0].release().await;
    let untainted = |nodes: &[Object]| nodes.iter().all(|node| node.items("/spec/taints").len() == 1);
    lab.until_all(NODE, lab.pool(), "the nodes have only the pool's taint", untainted).await;

    lab.scale("web", 12).await;

    let pods = lab.until_serving("web", 12).await;
    assert!(most_on_one_node(&pods) <= 4, "{:?}", pods.iter().map(Object::node).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_queued_node_is_tainted_only_while_a_drain_is_moving_pods() {
    let lab = Lab::shared().await;
    let [node, next, spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node]).prefers(&spare).starts_in(FOREVER).create().await;
    lab.policy(json!({"maxUnavailable": 1})).await;

    let claims = lab.claim_together(&[&node, &next]).await;

    lab.until(NODE, &next, "it is tainted", |node| node.taint(TAINT).is_some()).await;
    lab.let_start(&lab.until_any(POD, Select::on_node(&spare), "the replacement is bound", |_| true).await).await;
    claims[0].ready().await;
    lab.until(NODE, &next, "the taint is lifted", |node| node.taint(TAINT).is_none()).await;
    assert_eq!(claims[1].get().await.phase(), "Queued");
}

const REPLICAS: [(&str, usize); 2] = [("few", 3), ("many", 6)];

async fn evenly_filled_pool(lab: &Lab) -> [String; 6] {
    let nodes = lab.nodes().await;
    for (app, replicas) in REPLICAS {
        lab.deployment(app).on(&nodes.each_ref()[..replicas]).create().await;
    }
    nodes
}

/// For each workload, once it is whole, the most pods that it has on one node.
async fn bunching(lab: &Lab) -> Vec<usize> {
    let mut most = Vec::new();
    for (app, replicas) in REPLICAS {
        most.push(most_on_one_node(&lab.until_serving(app, replicas).await));
    }
    most
}

#[tokio::test]
async fn a_roll_leaves_workloads_as_spread_as_a_kubectl_drain_loop_does() {
    let rolled = async {
        let lab = Lab::shared().await;
        let nodes = evenly_filled_pool(&lab).await;
        lab.policy(json!({"maxUnavailable": 1})).await;
        work_through(&lab.claim_together(&nodes.each_ref()).await).await;
        bunching(&lab).await
    };
    let looped = async {
        let lab = Lab::shared().await;
        for node in evenly_filled_pool(&lab).await {
            lab.kubectl(&["drain", &node]).await.ok();
            bunching(&lab).await;
            lab.uncordon(&node).await;
        }
        bunching(&lab).await
    };

    let (rolled, looped) = tokio::join!(rolled, looped);

    assert!(rolled.iter().zip(&looped).all(|(ours, theirs)| ours <= theirs), "{rolled:?} against {looped:?}");
}
