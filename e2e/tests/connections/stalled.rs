use drydock_e2e::midway::Midway;
use drydock_e2e::prelude::*;
use drydock_e2e::proxy::Gateway;

use crate::{finishes, own_cluster, start_operator};

#[tokio::test]
async fn one_stalled_watch_on_a_healthy_connection_is_replaced() {
    let lab = Lab::with_stopped_operator().await;
    let gateway = Gateway::start(&lab, user::OPERATOR).await;
    start_operator(&lab, gateway.kubeconfig(&lab)).await;
    let (midway, claim) = Midway::reach(&lab).await;

    gateway.stall_watches("pods");

    finishes(&midway, &claim).await;
    assert!(lab.operator().metric(r#"drydock_api_errors_total{code="timeout"}"#).await > Some(0.0));
}

#[tokio::test]
async fn nothing_is_decided_while_a_watch_is_accepted_and_delivers_nothing() {
    let lab = own_cluster().await;
    let gateway = Gateway::start(&lab, user::OPERATOR).await;
    let [node, spare] = lab.nodes().await;
    let pods = lab.deployment("web").on(&[&node, &spare]).create().await;
    start_operator(&lab, gateway.kubeconfig(&lab)).await;

    gateway.keep_stalling_watches("pods");
    // By the operator's cache the other replica is still Ready, and the first may go.
    lab.script(&pods[1], State::NotReady).await;
    assert_contains!(lab.operator().until_ready(false).await, "Pod: stale");
    let claim = lab.claim(&node, json!({})).await;

    let watches = gateway.requests("/pods?");
    eventually("it has tried a new watch", async || (gateway.requests("/pods?") > watches).then_some(())).await;
    claim.stays(secs(3), "nothing is done", |claim| claim["status"].is_null()).await;
    assert!(!lab.node(&node).await.is_cordoned());

    gateway.recover();

    claim.blocked_by("WaitingForReplacement").await;
    assert!(lab.is_untouched(&pods[0]).await);
    lab.script(&pods[1], State::Ready).await;
    claim.ready().await;
}

#[tokio::test]
async fn evictions_that_hang_in_a_webhook_cost_neither_the_lease_nor_the_watches() {
    let lab = own_cluster().await;
    let [node, other, _spare] = lab.nodes().await;
    // More than the streams that the API server allows one connection.
    lab.deployment("web").on(&[&node; 110]).create().await;
    let (open, opened) = tokio::sync::watch::channel(false);
    let _webhook = lab
        .eviction_webhook(move |_| {
            let mut opened = opened.clone();
            async move { opened.wait_for(|open| *open).await.map_or(Verdict::Down, |_| Verdict::Allow) }
        })
        .await;
    start_operator(&lab, lab.kubeconfig(user::OPERATOR)).await;
    let audit = lab.audit();

    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.reaches("Draining").await;

    let renewals = || audit.by(user::OPERATOR).iter().filter(|it| it.is("update", "leases") && it.succeeded()).count();
    eventually("a whole term has passed", async || (renewals() > 6).then_some(())).await;
    lab.claim(&other, json!({})).await.ready().await;
    assert!(!audit.all().iter().any(|request| request.is_eviction()), "the evictions timed out first");
    assert!(!lab.operator().log().contains("standing by"));
    open.send(true).unwrap();
    claim.ready().await;
}
