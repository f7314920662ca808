//! Taking drydock away never drains a node or touches an instance.

use drydock_e2e::{claim::TAINT, clouds::Kind as Cloud, cluster::install_crds, prelude::*};

use crate::rig::{ALL_PROVIDERS, Rig, clouds, on_each};

const MACHINES: &str = "machines.drydock.dev";

#[tokio::test]
async fn deleting_the_crds_forgets_machines_and_so_does_a_reinstall() {
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    lab.operator().start_with(clouds().await.operator(ALL_PROVIDERS)).await;
    let rig = Rig::new(lab, Cloud::Ec2).await;
    rig.bind(json!({})).await;

    let crds = ["maintenancepolicies.drydock.dev", "nodemaintenances.drydock.dev", MACHINES];
    for crd in crds {
        rig.delete(CRD, crd).await;
    }
    for crd in crds {
        rig.until_gone(CRD, crd).await;
    }
    rig.assert_unharmed().await;

    // With no operator the CRD hangs. Forcing it out leaves its Machines in etcd, already marked as deleted.
    install_crds(&rig.cluster.plane).await;
    rig.operator().start().await;
    rig.bind(json!({})).await;
    rig.operator().kill().await;
    for crd in crds {
        rig.delete(CRD, crd).await;
    }
    let deleted = rig.machine("it is marked as deleted", Object::is_terminating).await;
    rig.patch(CRD, MACHINES, json!({"metadata": {"finalizers": null}})).await;
    for crd in crds {
        rig.until_gone(CRD, crd).await;
    }
    let deleted_at: jiff::Timestamp = deleted.text("/metadata/deletionTimestamp").parse().unwrap();
    eventually("the clock shows a later second", async || {
        (jiff::Timestamp::now() > deleted_at + secs(1)).then_some(())
    })
    .await;
    install_crds(&rig.cluster.plane).await;
    assert_eq!(rig.machine("it is back", Object::is_terminating).await.uid(), deleted.uid());

    rig.operator().start().await;

    rig.until_gone(MACHINE, &rig.node).await;
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn uninstall_undoes_drydocks_marks_and_nobody_elses() {
    let lab = Lab::with_stopped_operator().await;
    let mut launch = clouds().await.operator(ALL_PROVIDERS);
    launch.args.push("--leader-elect=true".into());
    lab.operator().start_with(launch).await;
    let idle = Rig::new(lab.neighbour().await, Cloud::Ec2).await;
    idle.bind(json!({})).await;
    let dying = Rig::new(lab.neighbour().await, Cloud::Gce).await;
    dying.begin_shutdown(json!({})).await;
    let [draining, planned, theirs, _spare] = lab.nodes().await;
    let web = lab.deployment("web").on(&[&draining]).starts_in(FOREVER).create_one().await;
    lab.cordon(&theirs).await;
    lab.patch(NODE, &theirs, json!({"metadata": {"annotations": {"drydock.dev/rolled": "kernel"}}})).await;
    let claim = lab.claim(&theirs, json!({})).await;
    claim.ready().await;
    lab.claim(&draining, json!({"drain": {"loadBalancerDelay": "1ms"}}))
        .await
        .blocked_by("WaitingForReplacement")
        .await;
    lab.claim(&planned, json!({"stage": "Planned"})).await;
    lab.until(NODE, &planned, "it is tainted", |node| node.taint(TAINT).is_some()).await;
    lab.until(POD, web.name(), "it is handed over", |pod| pod.label("pod-template-hash").is_none()).await;

    let refused = lab.drydock(&["uninstall", "--yes"]).await;
    assert_eq!(refused.code, Some(1));
    assert_contains!(refused.stderr, "operator is still running");
    lab.operator().terminate().await;
    assert_contains!(lab.drydock(&["uninstall", "--dry-run"]).await.ok(), draining, web.key());
    assert!(lab.node(&draining).await.is_cordoned());

    assert_contains!(lab.drydock(&["uninstall", "--yes"]).await.ok(), dying.node, "stays cordoned");

    for name in [&draining, &planned, &theirs, &dying.node] {
        let node = lab.node(name).await;
        assert_eq!(node.is_cordoned(), [&theirs, &dying.node].contains(&name), "{name}");
        let marks = [&node["metadata"], &node["spec"], &node["status"]["conditions"]].map(Value::to_string).concat();
        let marks = marks.replace("lab.drydock.dev", "").to_lowercase();
        assert!(!marks.contains("drydock") && !marks.contains("load-balancers"), "{marks}");
    }
    assert!(lab.get(POD, web.name()).await.label("pod-template-hash").is_some());
    assert_eq!(lab.list(CLAIM, Select::All).await, []);
    idle.delete_machine().await;
    assert!(idle.find(MACHINE, &idle.node).await.is_none());
    idle.assert_unharmed().await;
    assert_contains!(lab.drydock(&["uninstall"]).await.ok(), "Nothing");
}

#[tokio::test]
async fn stripping_a_machines_finalizer_frees_its_node_but_keeps_it_cordoned() {
    on_each(&[Cloud::Ec2], async |rig| {
        rig.begin_shutdown(json!({})).await;
        rig.patch(MACHINE, &rig.node, json!({"metadata": {"finalizers": null}})).await;
        rig.no_claims().await;
        let node = rig.node(&rig.node).await;
        assert!(node.is_cordoned() && node.items("/metadata/finalizers").is_empty(), "{node:?}");
    })
    .await;
}
