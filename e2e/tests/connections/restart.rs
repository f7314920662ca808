use drydock_e2e::midway::Midway;
use drydock_e2e::prelude::*;
use drydock_e2e::proxy::Proxy;

use crate::{finishes, own_cluster, start_operator};

#[tokio::test]
async fn a_drain_outlives_an_api_server_restart_and_the_loss_of_its_place_in_the_watches() {
    let lab = own_cluster().await;
    let (proxy, plane) = (Proxy::balancer(&lab).await, &lab.cluster.plane);
    start_operator(&lab, proxy.kubeconfig(&lab, user::OPERATOR)).await;
    let mut midway = Midway::prepare(&lab).await;
    let bare = lab.bare_pod("bare").on(&[&midway.node]).create_one().await;
    let claim = lab.claim(&midway.node, json!({})).await;
    claim.blocked_by("Unmanaged").await;
    midway.replacement().await;

    // A restarted server has no history, so no watch will ever tell the operator of this deletion.
    proxy.stop_answering();
    lab.delete(POD, bare.name()).await;
    lab.until_gone(POD, bare.name()).await;
    plane.stop("kube-apiserver");
    plane.resume("kube-apiserver");
    proxy.recover();
    let audit = lab.audit();
    plane.until_ready().await;
    midway.witness_afresh().await;

    finishes(&midway, &claim).await;
    let relisted = |it: &drydock_e2e::audit::Request| it.is("list", "pods") && !it.uri.contains("fieldSelector");
    assert!(audit.by(user::OPERATOR).iter().any(relisted));
}
