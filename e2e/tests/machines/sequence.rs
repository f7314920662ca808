//! Retirements that run to the end.

use drydock_e2e::{
    clouds::{Call, Kind as Cloud, State as Power},
    prelude::*,
};

use crate::rig::{ALL_PROVIDERS, Rig, clouds, on_each};

#[tokio::test]
async fn the_node_is_drained_first_and_outlasts_a_long_shutdown() {
    on_each(&Cloud::ALL, async |rig| {
        let web = rig.deployment("web").on(&[&rig.node]).stops_in(FOREVER).create_one().await;
        rig.bind(json!({})).await;
        rig.delete_machine().await;
        rig.until_leaving(&web).await;
        rig.machine("it drains", |machine| machine.phase() == "Draining" && machine.is_not("Drained")).await;
        assert_eq!(rig.vm.calls(), []);

        rig.let_stop(&web).await;
        rig.asked(1).await;
        rig.silence().await;
        rig.polled(3).await;
        let machine = rig.get(MACHINE, &rig.node).await;
        assert!(
            machine.phase() == "ShuttingDown" && machine.is("Drained") && machine.is_not("InstanceOff"),
            "{machine:?}"
        );
        let refusal = rig.try_patch(MACHINE, &rig.node, json!({"spec": {"onDelete": "Forget"}})).await.unwrap_err();
        assert_contains!(refusal.message, "once shutdown has started");

        rig.complete().await;
        assert_eq!(rig.vm.calls().len(), 1);
        assert_eq!(rig.vm.state(), if rig.vm.kind == Cloud::Redfish { Power::Stopped } else { Power::Deleted });
    })
    .await;
}

#[tokio::test]
async fn stop_keeps_the_instance_and_a_foreground_delete_changes_nothing() {
    on_each(&[Cloud::Ec2, Cloud::Gce, Cloud::ScaleSetMember], async |rig| {
        rig.bind(json!({"onDelete": "Stop"})).await;
        rig.try_delete(MACHINE, &rig.node, json!({"propagationPolicy": "Foreground"})).await.unwrap();
        rig.asked(1).await;
        let [claim] = &rig.claims().await[..] else { panic!("there should be one claim") };
        assert!(!claim.is_terminating() && claim.items("/metadata/ownerReferences").is_empty());

        rig.complete().await;
        assert_eq!((rig.vm.state(), rig.vm.calls()), (Power::Stopped, vec![Call::Stop]));
    })
    .await;
}

#[tokio::test]
async fn policies_and_budgets_hold_the_shutdown_back_and_forget_gives_the_node_back() {
    on_each(&[Cloud::Ec2], async |rig| {
        rig.policy(json!({"paused": true})).await;
        rig.budget("db", json!({"minAvailable": 1})).await;
        rig.bind(json!({})).await;
        rig.patch(MACHINE, &rig.node, json!({"spec": {"drain": {"rules": null, "timeout": "1s"}}})).await;
        rig.delete_machine().await;
        rig.machine("it is queued", |machine| machine.message("Drained").contains("paused")).await;
        rig.assert_unharmed().await;

        rig.policy(json!({"paused": false})).await;
        rig.stalled("DrainStalled").await;
        rig.patch(MACHINE, &rig.node, json!({"spec": {"drain": {"timeout": null, "emptyDir": "Evict"}}})).await;
        let edited = |claim: &Object| claim["spec"]["drain"] == json!({"emptyDir": "Evict", "onTimeout": "Hold"});
        rig.until(CLAIM, rig.claims().await[0].name(), "the claim follows the Machine", edited).await;

        rig.patch(MACHINE, &rig.node, json!({"spec": {"onDelete": "Forget"}})).await;
        rig.until_gone(MACHINE, &rig.node).await;
        rig.no_claims().await;
        assert!(!rig.node(&rig.node).await.is_cordoned() && rig.vm.calls().is_empty());
    })
    .await;
}

#[tokio::test]
async fn on_an_unreachable_node_pods_and_volumes_are_freed_by_the_proof() {
    on_each(&Cloud::ONE_PER_PROVIDER, async |rig| {
        let critical = json!({"priorityClassName": "system-cluster-critical"});
        rig.deployment("dns").on(&[&rig.node]).pod_spec(critical).create().await;
        let attachment = rig.attach(&rig.volume("data", json!({})).await, &rig.node).await;
        rig.patch(VOLUME_ATTACHMENT, &attachment, json!({"metadata": {"finalizers": ["lab.drydock.dev/attacher"]}}))
            .await;
        rig.make_unreachable(&rig.node).await;
        rig.silence().await;

        rig.begin_shutdown(json!({"drain": null})).await;
        assert!(rig.get(POD, "db-0").await.is_terminating());
        assert!(!rig.get(VOLUME_ATTACHMENT, &attachment).await.is_terminating());
        rig.vm.finish();

        rig.until(VOLUME_ATTACHMENT, &attachment, "the volume is let go", Object::is_terminating).await;
        assert!(rig.node(&rig.node).await.taint("node.kubernetes.io/out-of-service").is_some());
        rig.patch(VOLUME_ATTACHMENT, &attachment, json!({"metadata": {"finalizers": null}})).await;
        rig.retired().await;
    })
    .await;
}

#[tokio::test]
async fn an_instance_that_is_already_gone_needs_no_admission_and_no_drain() {
    on_each(&Cloud::ONE_PER_PROVIDER, async |rig| {
        rig.policy(json!({"paused": true})).await;
        rig.bind(json!({})).await;
        rig.vm.drop_to(Power::Deleted);
        rig.make_unreachable(&rig.node).await;
        rig.silence().await;

        rig.delete_machine().await;

        rig.retired().await;
        assert_eq!(rig.vm.calls(), []);
    })
    .await;
}

#[tokio::test]
async fn a_stopped_instance_is_still_terminated() {
    on_each(&[Cloud::Gce], async |rig| {
        rig.policy(json!({"paused": true})).await;
        rig.vm.drop_to(Power::Stopped);
        rig.silence().await;
        rig.begin_shutdown(json!({})).await;
        rig.complete().await;
        assert_eq!(rig.vm.state(), Power::Deleted);
    })
    .await;
}

#[tokio::test]
async fn during_shutdown_nobody_else_can_remove_or_uncordon_the_node() {
    on_each(&[Cloud::Ec2], async |rig| {
        rig.begin_shutdown(json!({})).await;
        rig.delete(NODE, &rig.node).await;
        rig.delete(CLAIM, rig.claims().await[0].name()).await;
        rig.stays(NODE, &rig.node, secs(3), "the Node is held and cordoned", Object::is_cordoned).await;
        rig.complete().await;
    })
    .await;
}

#[tokio::test]
async fn a_node_deleted_beforehand_leaves_a_machine_that_spares_its_successor() {
    let rig = Rig::new(crate::rig::lab().await, Cloud::Ec2).await;
    rig.bind(json!({})).await;
    rig.delete(NODE, &rig.node).await;
    let mut successor = clouds().await.launch(Cloud::Ec2).node_identity();
    successor["metadata"] = json!({"name": rig.node});
    rig.node_with(successor).await;
    let web = rig.deployment("web").on(&[&rig.node]).create_one().await;
    assert_contains!(rig.drydock(&["retire", &rig.node, "--yes"]).await.stderr, "an earlier Node");

    rig.delete_machine().await;
    rig.asked(1).await;
    rig.vm.finish();

    rig.until_gone(MACHINE, &rig.node).await;
    assert!(!rig.node(&rig.node).await.is_cordoned() && rig.is_untouched(&web).await);
}

#[tokio::test]
async fn a_server_that_ignores_a_graceful_shutdown_is_forced_off() {
    on_each(&[Cloud::Redfish], async |rig| {
        rig.vm.model().fails = true;
        rig.begin_shutdown(json!({"redfish": {"forceOffAfter": "3s"}})).await;
        rig.silence().await;
        rig.retired().await;
        assert_eq!(rig.vm.calls(), [Call::Stop, Call::ForceOff]);
    })
    .await;
}

#[tokio::test]
async fn without_a_provider_a_persons_word_counts_once_the_kubelet_is_silent() {
    let lab = Lab::with_stopped_operator().await;
    lab.operator().start_with(clouds().await.operator("gce")).await;
    let rig = Rig::new(lab, Cloud::Ec2).await;
    rig.create(rig.manifest(json!({}))).await;
    assert_contains!(rig.stalled("ProviderDisabled").await, "aws", "--providers");
    rig.delete_machine().await;
    rig.stays(MACHINE, &rig.node, secs(1), "it waits", |machine| machine.is_not("Bound")).await;
    rig.assert_unharmed().await;

    rig.patch(MACHINE, &rig.node, json!({"spec": {"onDelete": "Wait"}})).await;
    rig.machine("it waits for a person", |machine| machine.phase() == "ShuttingDown").await;
    rig.patch(MACHINE, &rig.node, json!({"metadata": {"annotations": {"drydock.dev/confirmed-off": "true"}}})).await;
    rig.machine("the word is refused", |machine| machine.condition("InstanceOff")["reason"] == "KubeletAlive").await;

    rig.vm.drop_to(Power::Stopped);
    rig.complete().await;
    rig.assert_never_twice().await;
    assert_eq!(rig.vm.model().requests, 0);
}

#[tokio::test]
async fn the_sequence_survives_a_kill_after_each_of_its_writes() {
    let lab = Lab::with_stopped_operator().await;
    let launch = clouds().await.operator(ALL_PROVIDERS);
    lab.operator().start_with(launch.clone()).await;
    let rig = Rig::new(lab, Cloud::Ec2).await;
    rig.vm.model().delay = Some(secs(2));
    rig.bind(json!({})).await;
    rig.silence().await;
    let machine = rig.record(MACHINE, Select::name(&rig.node)).await;
    rig.operator().kill().await;
    rig.delete_machine().await;

    let mut kills = 0;
    while rig.find(MACHINE, &rig.node).await.is_some() {
        let mut watches = [(MACHINE, Select::name(&rig.node)), (NODE, Select::name(&rig.node)), (CLAIM, Select::All)]
            .map(|(kind, select)| rig.watch(kind, select));
        futures::future::join_all(watches.iter_mut().map(|watch| watch.next())).await;
        rig.operator().spawn(launch.clone()).await;
        let changes = futures::future::select_all(watches.iter_mut().map(|watch| Box::pin(watch.next())));
        assert!(
            tokio::time::timeout(secs(60), changes).await.is_ok(),
            "stuck: {:?}",
            rig.get(MACHINE, &rig.node).await
        );
        rig.operator().kill().await;
        kills += 1;
    }

    rig.operator().start().await;
    rig.retired().await;
    rig.assert_never_twice().await;
    assert!(kills >= 4, "only {kills} kills");
    let mut phases: Vec<_> = machine.timeline(|seen| seen.first().map(|it| it.phase().to_owned())).await;
    phases.dedup_by(|next, last| next.1 == last.1);
    let phases: Vec<_> = phases.into_iter().filter_map(|(_, phase)| phase).collect();
    assert_eq!(phases, ["Running", "Draining", "ShuttingDown", "RemovingNode"]);
}
