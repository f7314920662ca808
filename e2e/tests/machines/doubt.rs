//! Providers that fail, lag or mislead.

use drydock_e2e::{
    clouds::{Fault, Kind as Cloud, State as Power},
    prelude::*,
};

use crate::rig::on_each;

#[tokio::test]
async fn a_request_that_is_accepted_and_then_fails_is_made_again() {
    on_each(&Cloud::ONE_PER_PROVIDER, async |rig| {
        rig.vm.model().fails = true;
        rig.begin_shutdown(json!({})).await;
        rig.silence().await;
        if matches!(rig.vm.kind, Cloud::Gce | Cloud::Azure) {
            assert_contains!(rig.stalled("ProviderRefused").await, "The host did not respond");
        }
        rig.vm.model().fails = false;
        rig.asked(2).await;
        rig.complete().await;
    })
    .await;
}

#[tokio::test]
async fn throttling_and_server_errors_prove_nothing_and_pass() {
    on_each(&Cloud::ONE_PER_PROVIDER, async |rig| {
        rig.begin_shutdown(json!({})).await;
        rig.silence().await;
        rig.suffer(Fault::Throttled, 1).await;
        rig.suffer(Fault::ServerError, 3).await;
        rig.complete().await;
        assert_eq!(rig.vm.calls().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn not_found_from_a_wrong_account_or_project_is_never_believed() {
    on_each(&Cloud::ONE_PER_PROVIDER, async |rig| {
        rig.begin_shutdown(json!({})).await;
        rig.silence().await;
        rig.vm.model().fault = Some(Fault::WrongScope);
        let reason = if rig.vm.kind == Cloud::Ec2 { "WrongScope" } else { "ScopeNotFound" };
        rig.stalled(reason).await;
        rig.polled(3).await;
        rig.vm.model().fault = None;
        rig.complete().await;
    })
    .await;
}

#[tokio::test]
async fn not_found_from_lag_is_not_believed() {
    on_each(&[Cloud::Ec2, Cloud::Gce, Cloud::ManagedGroupMember, Cloud::Azure], async |rig| {
        rig.begin_shutdown(json!({})).await;
        rig.silence().await;
        // EC2 never loses an instance so soon, and Azure's operation is still under way. On GCE, only repeats tell.
        rig.suffer(Fault::NotFound, if matches!(rig.vm.kind, Cloud::Ec2 | Cloud::Azure) { 4 } else { 2 }).await;
        rig.polled(1).await;
        rig.complete().await;
    })
    .await;
}

#[tokio::test]
async fn a_kubelet_that_renews_its_lease_overrules_the_provider() {
    on_each(&[Cloud::Ec2, Cloud::Gce], async |rig| {
        rig.begin_shutdown(json!({})).await;
        rig.vm.model().state = Power::Deleted;
        assert_contains!(rig.stalled("KubeletAlive").await, "still renews its Lease");
        rig.vm.drop_to(Power::Deleted);
        rig.complete().await;
    })
    .await;
}

#[tokio::test]
async fn a_newcomer_under_a_reused_name_is_left_alone_with_its_node() {
    on_each(&[Cloud::ManagedGroupMember, Cloud::ScaleSetMember], async |rig| {
        rig.begin_shutdown(json!({})).await;
        rig.vm.replace();

        rig.until_gone(MACHINE, &rig.node).await;
        rig.until(NODE, &rig.node, "the newcomer's Node is in service", |node| !node.is_cordoned()).await;
        assert_eq!((rig.vm.state(), rig.vm.calls().len()), (Power::Running, 1));
        assert!(rig.is_untouched(&rig.db).await);
    })
    .await;
}

#[tokio::test]
async fn a_reused_name_shows_that_ours_is_gone_and_the_newcomer_is_not_shut_down() {
    on_each(&[Cloud::Gce, Cloud::Azure], async |rig| {
        rig.bind(json!({})).await;
        rig.silence().await;
        rig.vm.replace();
        rig.delete_machine().await;
        rig.retired().await;
        assert_eq!((rig.vm.state(), rig.vm.calls()), (Power::Running, vec![]));
    })
    .await;
}

#[tokio::test]
async fn a_hibernated_instance_is_not_off() {
    on_each(&Cloud::ONE_PER_PROVIDER, async |rig| {
        rig.bind(json!({"onDelete": "Stop"})).await;
        rig.vm.model().state = Power::Hibernated;
        rig.silence().await;
        rig.delete_machine().await;
        assert_contains!(rig.stalled("Suspended").await, "could resume");

        rig.patch(MACHINE, &rig.node, json!({"spec": {"onDelete": "Wait"}})).await;
        rig.machine("it waits for someone else", |machine| machine.phase() == "ShuttingDown").await;
        rig.polled(2).await;
        rig.vm.drop_to(Power::Stopped);
        rig.retired().await;
        assert_eq!(rig.vm.calls(), []);
    })
    .await;
}

#[tokio::test]
async fn protection_is_reported_before_anything_is_drained() {
    on_each(&[Cloud::Ec2, Cloud::AutoScalingMember, Cloud::Gce, Cloud::ScaleSetMember], async |rig| {
        rig.vm.model().protected = true;
        rig.bind(json!({})).await;
        assert_contains!(rig.stalled("Protected").await, "change onDelete");
        rig.delete_machine().await;
        rig.polled(1).await;
        rig.stays(NODE, &rig.node, secs(2), "it is in service", |node| !node.is_cordoned()).await;
        rig.assert_unharmed().await;

        rig.vm.model().protected = false;
        rig.asked(1).await;
        rig.complete().await;
    })
    .await;
}

#[tokio::test]
async fn an_azure_lock_stalls_the_shutdown_until_it_is_lifted() {
    on_each(&[Cloud::Azure], async |rig| {
        rig.vm.model().protected = true;
        rig.bind(json!({})).await;
        rig.delete_machine().await;
        assert_contains!(rig.stalled("Protected").await, "ScopeLocked");
        rig.vm.model().protected = false;
        rig.asked(1).await;
        rig.complete().await;
    })
    .await;
}
