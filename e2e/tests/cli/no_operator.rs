//! An operator that is absent, stopped or slow, and `--standalone`.

use drydock_e2e::operator::Launch;
use drydock_e2e::prelude::*;
use drydock_e2e::process::Signal;

use crate::{Work, blocked_node, claims, drain_claim, exits, open_budget, prints};

#[tokio::test]
async fn with_no_operator_each_command_says_so_and_leaves_no_new_claim() {
    let lab = Lab::with_own_operator().await;
    let [fresh, rolled, was_ready, held] = lab.nodes().await;
    lab.drydock(&["drain", &was_ready, &held]).await.ok();
    lab.operator().kill().await;
    lab.uncordon(&was_ready).await;

    let runs: [&[&str]; 4] =
        [&["drain", &fresh], &["roll", &rolled, "--", "true"], &["drain", &was_ready], &["release", &held]];
    for run in runs.map(|args| lab.spawn_drydock(args)) {
        assert_contains!(exits(1, run.wait().await), "no drydock operator answers", "--standalone");
    }

    let left = claims(&lab).await;
    assert_eq!(left.iter().map(Object::node).collect::<Vec<_>>(), [&was_ready, &held]);
    assert!(left[0].is("Ready"), "the scenario is about a stale Ready");
    assert_contains!(lab.drydock(&["status", &was_ready]).await.ok(), "Stale");
}

#[tokio::test]
async fn an_operator_that_is_slow_is_waited_for_and_standalone_leaves_the_work_to_it() {
    let lab = Lab::with_stopped_operator().await;
    let [node, other] = lab.nodes().await;
    lab.operator().start_with(Launch::args(&["--leader-elect=true"])).await;
    lab.drydock(&["drain", &other]).await.ok();
    let (operator, audit) = (lab.operator().process().unwrap(), lab.audit());
    operator.signal(Signal::STOP);

    let runs = [lab.spawn_drydock(&["drain", &node]), lab.spawn_drydock(&["release", &other, "--standalone"])];
    for run in &runs {
        prints(run, "busy or failing over").await;
    }
    operator.signal(Signal::CONT);

    for run in runs {
        run.wait().await.ok();
    }
    assert!(!audit.by(user::CLI).iter().any(|request| request.is("patch", "nodes")));
    lab.operator().terminate().await;
    lab.in_namespace(drydock_e2e::operator::NAMESPACE).delete(LEASE, "drydock").await;
}

#[tokio::test]
async fn standalone_holds_the_lease_of_an_operator_that_died() {
    let lab = Lab::with_stopped_operator().await;
    let [node] = lab.nodes().await;
    let system = lab.in_namespace(drydock_e2e::operator::NAMESPACE);
    let spec = json!({"holderIdentity": "dead", "leaseDurationSeconds": 7, "renewTime": "2020-01-01T00:00:00.000000Z"});
    system.create(json!({"apiVersion": LEASE.0, "kind": LEASE.1, "metadata": {"name": "drydock"}, "spec": spec})).await;
    let lease = system.record(LEASE, Select::name("drydock")).await;

    lab.drydock(&["drain", &node, "--standalone"]).await.ok();

    assert!(lab.node(&node).await.is_cordoned());
    assert!(lease.ever(|lease| lease.text("/spec/holderIdentity").starts_with("standalone")).await);
    assert_eq!(system.get(LEASE, "drydock").await.text("/spec/holderIdentity"), "");
    system.delete(LEASE, "drydock").await;
}

#[tokio::test]
async fn standalone_leaves_the_work_to_an_operator_that_holds_no_lease() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let (pod, audit) = (lab.deployment("web").on(&[&node]).create_one().await, lab.audit());

    assert_contains!(lab.drydock(&["drain", &node, "--standalone"]).await.ok(), "An operator is running");

    assert_eq!(audit.evicted(&pod).await.user, user::OPERATOR);
    assert!(!audit.by(user::CLI).iter().any(|request| request.is("patch", "nodes")));
    assert_eq!(claims(&lab).await.len(), 1);
}

#[tokio::test]
async fn standalone_installs_the_crds_takes_turns_and_yields_to_a_new_operator() {
    let lab = Lab::dedicated(Options { crds: false, ..Options::default() }).await;
    let node = blocked_node(&lab).await;
    assert_contains!(exits(1, lab.drydock(&["drain", &node]).await), "not installed", "--standalone");
    let audit = lab.audit();
    let as_user = |user, args: &[&str]| lab.spawn(lab.command(drydock_e2e::programs::drydock(), user, args));
    let acted = |user| audit.by(user).iter().any(|it| it.is_eviction() || it.resource == "nodemaintenances/status");

    let args = ["drain", &node, "--standalone", "--budgets-only"];
    let first = as_user(user::CLI, &args);
    prints(&first, "DisruptionBudget").await;
    let second = as_user(user::FLOOR, &[&args[..], &["--requestor=second"]].concat());
    prints(&second, "DisruptionBudget").await;
    assert_contains!(second.log(), "Another run holds the Lease");
    assert!(acted(user::CLI) && !acted(user::FLOOR));

    first.signal(Signal::INT);
    assert_contains!(exits(1, first.wait().await), format!("release {node} --standalone"));
    open_budget(&lab).await;
    second.wait().await.ok();
    assert!(acted(user::FLOOR) && lab.pods_on(&node).await.is_empty());
    lab.drydock(&["release", &node, "--all", "--standalone"]).await.ok();
    assert!(!lab.node(&node).await.is_cordoned());
    drain_claim(&lab, &node).gone().await;

    let nodes: Vec<_> = lab.list(NODE, lab.pool()).await.iter().map(|node| node.name().to_owned()).collect();
    let work = Work::holding(&lab, &nodes);
    let roll = work.roll(&lab, &["--standalone"]);
    work.run_number(0).await;
    lab.operator().start_with(Launch::args(&["--leader-elect=true"])).await;
    prints(&roll, "An operator has started").await;
    let later = lab.audit();
    nodes.iter().for_each(|node| work.unset("hold", node));
    roll.wait().await.ok();
    assert!(!later.by(user::CLI).iter().any(|request| request.resource == "nodemaintenances/status"));
    assert_eq!(work.ran_on().len(), 2);
}

#[tokio::test]
async fn status_takes_an_operators_idle_lease_for_its_absence_but_not_a_standalone_runs() {
    let lab = Lab::with_stopped_operator().await;
    let [node] = lab.nodes().await;
    lab.drydock(&["drain", &node, "--standalone"]).await.ok();
    lab.operator().start_with(Launch::args(&["--leader-elect=false"])).await;
    assert_eq!(lab.in_namespace("kube-system").get(LEASE, "drydock").await.text("/spec/holderIdentity"), "");
    let warnings = async || lab.drydock(&["status", "-o", "json"]).await.json()["warnings"].clone();

    assert_eq!(warnings().await, json!([]));

    lab.operator().terminate().await;
    lab.operator().start_with(Launch::args(&["--leader-elect=true"])).await;
    lab.drydock(&["drain", &node]).await.ok();
    lab.operator().terminate().await;
    assert_contains!(warnings().await.to_string(), "No operator seems to be running");
    lab.in_namespace(drydock_e2e::operator::NAMESPACE).delete(LEASE, "drydock").await;
}
