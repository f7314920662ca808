//! Only a Machine that is bound to the right instance may touch it.

use drydock_e2e::{
    clouds::{BMC_PASSWORD, Fault, Kind as Cloud},
    prelude::*,
};

use crate::rig::{clouds, on_each};

#[tokio::test]
async fn a_bound_machine_shows_its_instance_and_keeps_to_it() {
    on_each(&[Cloud::Ec2, Cloud::Redfish], async |rig| {
        let machine = rig.bind(json!({})).await;
        assert!(
            ["Drained", "InstanceOff", "Stalled"].iter().all(|kind| machine.is_not(kind) && machine.has_observed(kind))
        );
        let table = rig.kubectl(&["get", "machine", &rig.node, "--no-headers"]).await.ok();
        let expected =
            if rig.vm.kind == Cloud::Ec2 { ["aws", "running", "Running"] } else { ["redfish", "On", "Running"] };
        assert_eq!(table.split_whitespace().collect::<Vec<_>>()[2..5], expected);

        for (spec, refusal) in [
            (json!({"nodeName": "other"}), "nodeName is immutable"),
            (json!({"providerID": "aws:///us-lab-1a/i-0", "redfish": null}), "immutable once"),
            (json!({"redfish": {"secretName": "other"}}), "immutable once"),
            (json!({"drain": {"onTimeout": "Release"}}), "Release is refused"),
            (json!({"onDelete": null}), "onDelete: Required"),
        ] {
            assert_contains!(
                rig.try_patch(MACHINE, &rig.node, json!({"spec": spec})).await.unwrap_err().message,
                refusal
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_provider_id_or_bmc_of_another_node_binds_nothing() {
    on_each(&[Cloud::Ec2, Cloud::Redfish], async |rig| {
        let other = clouds().await.launch(rig.vm.kind);
        rig.node_on(clouds().await, &other).await;
        rig.create(rig.machine_manifest(&rig.node, &other, json!({"providerID": other.provider_id()}))).await;
        rig.stalled("WrongInstance").await;

        rig.delete_machine().await;

        rig.until_gone(MACHINE, &rig.node).await;
        rig.event(&rig.node, "it says so", |event| event["reason"] == "NeverBound").await;
        rig.assert_unharmed().await;
        assert_eq!(other.calls(), []);
    })
    .await;
}

#[tokio::test]
async fn an_instance_that_two_nodes_claim_is_not_bound() {
    on_each(&[Cloud::Gce, Cloud::Redfish], async |rig| {
        let twin = rig.node_with(rig.vm.node_identity()).await;
        rig.create(rig.manifest(json!({}))).await;
        assert_contains!(rig.stalled("SharedInstance").await, twin);
    })
    .await;
}

#[tokio::test]
async fn a_second_machine_for_a_node_is_refused_and_its_deletion_is_harmless() {
    on_each(&[Cloud::Gce], async |rig| {
        rig.bind(json!({})).await;
        let (mut manifest, second) = (rig.manifest(json!({})), format!("{}-again", rig.node));
        manifest["metadata"]["name"] = json!(second);
        rig.create(manifest).await;
        rig.until(MACHINE, &second, "it is refused", |machine| machine.condition("Bound")["reason"] == "NodeTaken")
            .await;
        rig.delete(MACHINE, &second).await;
        rig.until_gone(MACHINE, &second).await;
        rig.assert_unharmed().await;
    })
    .await;
}

#[tokio::test]
async fn rejected_credentials_are_reported_without_secrets_and_harm_nothing() {
    on_each(&Cloud::ONE_PER_PROVIDER, async |rig| {
        rig.vm.model().fault = Some(Fault::Denied);
        rig.create(rig.manifest(json!({}))).await;
        let message = rig.stalled("CredentialsFailed").await;
        assert!(message.contains("permissions") && !message.contains(BMC_PASSWORD), "{message}");
        rig.delete_machine().await;
        rig.polled(2).await;
        rig.assert_unharmed().await;

        rig.vm.model().fault = None;
        rig.asked(1).await;
    })
    .await;
}

#[tokio::test]
async fn a_node_that_registers_again_is_drained_like_the_first() {
    let rig = crate::rig::Rig::new(crate::rig::lab().await, Cloud::Ec2).await;
    rig.bind(json!({})).await;
    rig.delete(NODE, &rig.node).await;
    let mut again = rig.vm.node_identity();
    again["metadata"] = json!({"name": rig.node});
    rig.node_with(again).await;
    let web = rig.deployment("web").on(&[&rig.node]).create_one().await;

    rig.delete_machine().await;

    rig.asked(1).await;
    assert!(rig.find(POD, web.name()).await.is_none());
}
