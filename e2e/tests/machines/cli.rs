//! `drydock retire`.

use drydock_e2e::{
    clouds::{Call, Kind as Cloud},
    prelude::*,
};

use crate::rig::{Rig, lab, on_each};

#[tokio::test]
async fn retire_shows_the_plan_and_follows_the_machine_to_the_end() {
    let rig = Rig::new(lab().await, Cloud::Redfish).await;
    let retire = rig.spawn_drydock(&["retire", &rig.node, "--yes", "--bmc-secret", &rig.vm.name]);
    rig.asked(1).await;
    let follower = rig.spawn_drydock(&["retire", &rig.node, "-o", "json"]);
    eventually("a second command follows it too", async || follower.log().contains("ShuttingDown").then_some(())).await;
    rig.complete().await;

    assert_contains!(retire.wait().await.ok(), rig.db.key(), "powered off", "ShuttingDown", "retired");
    assert_eq!(follower.wait().await.json()["retired"], true);
    assert_eq!(rig.vm.calls(), [Call::Stop]);
}

#[tokio::test]
async fn retire_does_nothing_unconfirmed_and_leaves_nothing_behind_when_refused() {
    on_each(&[Cloud::Ec2], async |rig| {
        let unconfirmed = rig.drydock(&["retire", &rig.node]).await;
        assert_eq!(unconfirmed.code, Some(2));
        assert_contains!(unconfirmed.stderr, "--yes");
        assert_contains!(unconfirmed.stdout, rig.vm.name, "destroyed");

        rig.vm.model().protected = true;
        let refused = rig.drydock(&["retire", &rig.node, "--yes"]).await;
        assert_eq!(refused.code, Some(1));
        assert_contains!(refused.stderr, "disableApiTermination");
        rig.until_gone(MACHINE, &rig.node).await;
        rig.assert_unharmed().await;
    })
    .await;
}

#[tokio::test]
async fn retire_uses_the_nodes_own_machine_and_a_timeout_does_not_cancel_it() {
    on_each(&[Cloud::Gce], async |rig| {
        rig.bind(json!({"onDelete": "Stop"})).await;
        let timed_out = rig.drydock(&["retire", &rig.node, "--yes", "--timeout", "1s"]).await;
        assert_eq!(timed_out.code, Some(1));
        assert_contains!(timed_out.stderr, "goes on");
        rig.asked(1).await;
        rig.complete().await;
        assert_eq!(rig.vm.calls(), [Call::Stop]);
    })
    .await;
}

#[tokio::test]
async fn at_a_terminal_only_the_nodes_name_confirms() {
    const TYPIST: &str = "import os, pty, subprocess, sys
keyboard, terminal = pty.openpty()
os.write(keyboard, sys.argv[1].encode() + b'\\n')
sys.exit(subprocess.call(sys.argv[2:], stdin=terminal))";
    let rig = Rig::new(lab().await, Cloud::Ec2).await;
    let drydock = drydock_e2e::programs::drydock().to_str().unwrap();
    let typing = async |answer: &str| {
        let args = ["-c", TYPIST, answer, drydock, "retire", &rig.node, "--timeout", "1s"];
        rig.spawn(rig.command("python3".as_ref(), user::CLI, &args)).wait().await
    };
    assert_contains!(typing("yes").await.stderr, "not confirmed");
    assert!(rig.find(MACHINE, &rig.node).await.is_none());
    assert_contains!(typing(&rig.node).await.stdout, "Deleted Machine");
    rig.asked(1).await;
}

#[tokio::test]
async fn retire_neither_overrides_forget_nor_takes_a_word_against_a_ready_node() {
    on_each(&[Cloud::Ec2], async |rig| {
        rig.bind(json!({"onDelete": "Forget"})).await;
        assert_contains!(rig.drydock(&["retire", &rig.node, "--yes"]).await.stderr, "Forget", "--on-delete");
        let early = rig.drydock(&["retire", &rig.node, "--yes", "--on-delete", "wait", "--confirmed-off"]).await;
        assert_contains!(early.stderr, "still Ready");

        let machine = rig.get(MACHINE, &rig.node).await;
        assert!(!machine.is_terminating() && machine.annotation("drydock.dev/confirmed-off").is_none());
        rig.assert_unharmed().await;
    })
    .await;
}

#[tokio::test]
async fn retire_drops_an_old_word_and_a_second_run_changes_what_its_flags_say() {
    on_each(&[Cloud::Ec2], async |rig| {
        rig.bare_pod("bare").on(&[&rig.node]).create().await;
        rig.bind(json!({})).await;
        rig.patch(MACHINE, &rig.node, json!({"metadata": {"annotations": {"drydock.dev/confirmed-off": "true"}}}))
            .await;
        let _first = rig.spawn_drydock(&["retire", &rig.node, "--yes"]);
        assert_contains!(rig.stalled("DrainStalled").await, "on the Machine");
        assert_eq!(rig.get(MACHINE, &rig.node).await.annotation("drydock.dev/confirmed-off"), None);

        let second = rig.spawn_drydock(&["retire", &rig.node, "--yes", "--force", "--on-delete", "stop"]);
        rig.asked(1).await;
        rig.complete().await;

        second.wait().await.ok();
        assert_eq!(rig.vm.calls(), [Call::Stop]);
    })
    .await;
}
