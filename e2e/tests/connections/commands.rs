use drydock_e2e::midway::Midway;
use drydock_e2e::prelude::*;
use drydock_e2e::proxy::{Gateway, Proxy};

/// Runs `drydock drain` with that kubeconfig, and strikes while it waits.
async fn drain_survives(lab: &Lab, kubeconfig: std::path::PathBuf, flags: &[&str], strike: impl FnOnce()) {
    let midway = Midway::prepare(lab).await;
    let drain =
        lab.spawn_drydock(&[&["drain", &midway.node, "--kubeconfig", kubeconfig.to_str().unwrap()], flags].concat());
    midway.replacement().await;
    eventually("it shows what it waits for", async || drain.log().contains(midway.old.name()).then_some(())).await;

    strike();

    midway.go_on().await;
    drain.wait_for(crate::RECOVERY).await.ok();
    midway.assert_moved_without_downtime().await;
}

#[tokio::test]
async fn drain_sees_its_claim_become_ready_after_a_silent_connection_or_a_stalled_watch() {
    let lab = Lab::with_own_operator().await;
    let (proxy, gateway) = (Proxy::balancer(&lab).await, Gateway::start(&lab, user::CLI).await);
    tokio::join!(
        drain_survives(&lab, proxy.kubeconfig(&lab, user::CLI), &[], || proxy.go_silent()),
        drain_survives(&lab, gateway.kubeconfig(&lab), &[], || gateway.stall_watches("nodemaintenances")),
    );
}

#[tokio::test]
async fn a_standalone_drain_finishes_after_a_silent_connection() {
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    let proxy = Proxy::balancer(&lab).await;
    drain_survives(&lab, proxy.kubeconfig(&lab, user::CLI), &["--standalone"], || proxy.go_silent()).await;
}
