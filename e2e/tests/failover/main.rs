//! Two replicas and one Lease.

use std::path::PathBuf;

use drydock_e2e::audit::Request;
use drydock_e2e::midway::Midway;
use drydock_e2e::operator::{self, Launch, Operator};
use drydock_e2e::prelude::*;
use drydock_e2e::process::Signal;
use drydock_e2e::proxy::{Gateway, Proxy};

/// The first leader calls as someone else, so that the audit log tells the two apart.
const FIRST: &str = user::CLI;

async fn cluster() -> Lab {
    Lab::dedicated(Options { operator: false, ..Options::default() }).await
}

/// The lab's operator leads, and the one returned stands by.
async fn pair(lab: &Lab, leaders_kubeconfig: PathBuf) -> Operator {
    let launch = Launch::args(&["--leader-elect"]);
    lab.operator().start_with(launch.clone().kubeconfig(leaders_kubeconfig)).await;
    leads(lab.operator()).await;
    let standby = Operator::new(&lab.cluster);
    standby.start_with(launch).await;
    standby
}

async fn leads(operator: &Operator) {
    eventually("it leads", async || operator.is_leading().await.then_some(())).await;
}

fn acts(request: &Request) -> bool {
    request.is_write() && request.resource != "leases"
}

#[tokio::test]
async fn a_standby_is_ready_does_nothing_and_is_handed_the_lease_on_sigterm() {
    let lab = cluster().await;
    let standby = pair(&lab, lab.kubeconfig(FIRST)).await;
    let audit = lab.audit();
    let (midway, claim) = Midway::reach(&lab).await;
    let lease = lab.in_namespace(operator::NAMESPACE).record(LEASE, Select::name("drydock")).await;
    assert!(!standby.is_leading().await && !audit.by(user::OPERATOR).iter().any(Request::is_write));

    assert_eq!(lab.operator().terminate().await.code, Some(0));

    midway.go_on().await;
    claim.ready().await;
    midway.assert_moved_without_downtime().await;
    assert!(lease.ever(|lease| lease["spec"]["holderIdentity"].is_null()).await, "the Lease was left to run out");
    // Only the leader follows Events, and no drain waits for them.
    let fills_cache =
        |request: &Request| request.verb == "list" && request.uri.contains("limit=") && request.resource != "events";
    assert!(!audit.by(user::OPERATOR).iter().any(fills_cache), "its caches were cold");
}

#[tokio::test]
async fn after_kill_9_the_standby_waits_out_the_lease_and_finishes_the_drain() {
    let lab = cluster().await;
    let audit = lab.audit();
    let _standby = pair(&lab, lab.kubeconfig(FIRST)).await;
    let (midway, claim) = Midway::reach(&lab).await;

    lab.operator().kill().await;

    midway.go_on().await;
    claim.ready().await;
    midway.assert_moved_without_downtime().await;
    let lease_writes = |user| audit.by(user).into_iter().filter(|it| it.is_write() && it.resource == "leases");
    let (last, first) = (lease_writes(FIRST).next_back().unwrap(), lease_writes(user::OPERATOR).next().unwrap());
    assert!(first.received.duration_since(last.received).as_secs() >= 15);
}

/// Until the standby leads, the two never say so at once. Afterwards the old leader stays a standby.
async fn hands_over_without_overlap(lab: &Lab, standby: &Operator, heal: impl FnOnce()) {
    eventually("the standby leads", async || {
        let taken = standby.is_leading().await;
        assert!(!(taken && lab.operator().is_leading().await), "both lead");
        taken.then_some(())
    })
    .await;
    heal();
    lab.operator().until_ready(true).await;
    let (audit, [node]) = (lab.audit(), lab.nodes().await);
    lab.claim(&node, json!({})).await.ready().await;
    assert!(!audit.by(FIRST).iter().any(acts));
    assert_contains!(lab.operator().log(), "could not renew the leader Lease");
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_first_and_can_lead_again() {
    let lab = cluster().await;
    let proxy = Proxy::balancer(&lab).await;
    let standby = pair(&lab, proxy.kubeconfig(&lab, FIRST)).await;

    proxy.stop_answering();

    hands_over_without_overlap(&lab, &standby, || proxy.recover()).await;
    standby.terminate().await;
    let [node] = lab.nodes().await;
    lab.claim(&node, json!({})).await.ready().await;
}

#[tokio::test]
async fn a_leader_that_can_read_and_not_write_stops_first() {
    let lab = cluster().await;
    let gateway = Gateway::start(&lab, FIRST).await;
    let standby = pair(&lab, gateway.kubeconfig(&lab)).await;

    gateway.swallow_writes();

    hands_over_without_overlap(&lab, &standby, || gateway.recover()).await;
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_term_does_nothing_when_it_wakes() {
    let lab = cluster().await;
    let standby = pair(&lab, lab.kubeconfig(FIRST)).await;
    let (frozen, [node]) = (lab.operator().process().unwrap(), lab.nodes().await);

    frozen.signal(Signal::STOP);
    // This waits in its socket, as work to do.
    lab.claim(&node, json!({})).await.ready().await;
    let audit = lab.audit();
    frozen.signal(Signal::CONT);

    hands_over_without_overlap(&lab, &standby, || {}).await;
    assert!(!audit.by(FIRST).iter().any(acts));
}

#[tokio::test]
async fn an_operator_that_lacks_a_permission_exits_and_names_it() {
    let lab = Lab::dedicated(Options { operator: false, controllers: false, ..Options::default() }).await;
    for (who, complaint) in [(user::NOBODY, "cannot list resource"), (user::OPERATOR, "cannot hold the leader Lease")] {
        let run = lab.command(drydock_e2e::programs::drydock(), who, &["run", "--namespace", "default"]);
        let output = lab.spawn(run).wait().await;
        assert_eq!(output.code, Some(1));
        assert_contains!(output.stderr, complaint, "docs/security.md");
    }
}
