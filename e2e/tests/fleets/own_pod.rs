use drydock_e2e::operator;
use drydock_e2e::prelude::*;

async fn operators_pod(lab: &Lab, node: &String) -> Object {
    let deployment = lab.deployment(&lab.name).in_namespace(operator::NAMESPACE).on(&[node]);
    deployment.label("app.kubernetes.io/name", "drydock").stops_in(FOREVER).create_one().await
}

#[tokio::test]
async fn the_operators_own_pod_leaves_last_and_its_successor_finishes_the_job() {
    let lab = Lab::with_own_operator().await;
    let [node, _spare] = lab.nodes().await;
    let own = operators_pod(&lab, &node).await;
    let web = lab.deployment("web").on(&[&node]).stops_in(millis(500)).create_one().await;
    let critical = json!({"priorityClassName": "system-node-critical"});
    let dns = lab.deployment("dns").on(&[&node]).pod_spec(critical).stops_in(millis(500)).create_one().await;
    let audit = lab.audit();

    let claim = lab.claim(&node, json!({})).await;

    let evicted = audit.evicted(&own).await;
    for other in [&web, &dns] {
        assert!(audit.stopped(other).await.received < evicted.received, "it left before {}", other.name());
    }
    lab.operator().terminate().await;
    lab.let_stop(&own).await;
    assert!(claim.get().await.is_not("Ready"));
    lab.operator().start().await;
    claim.ready().await;
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn the_operators_own_pod_stays_if_no_other_node_fits_it() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let own = operators_pod(&lab, &node).await;

    let status = lab.claim(&node, json!({})).await.ready().await;

    assert_eq!(status["status"]["pods"]["skipped"], 1);
    assert!(lab.is_untouched(&own).await);
}
