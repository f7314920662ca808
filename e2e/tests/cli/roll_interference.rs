//! A roll whose node is released, or whose process is killed, before the work is over.

use drydock_e2e::prelude::*;
use drydock_e2e::process::Signal;

use crate::{Work, claims, exits, pool, prints};

const WAITS: [&str; 2] = ["--wait-for-reboot", "--wait-for-kubelet=v1.99.0"];

async fn upgrade_and_reboot(lab: &Lab, node: &str) {
    lab.bring_back(node, json!({"kubeletVersion": "v1.99.0", "bootID": drydock_e2e::nodes::uuid()})).await;
}

#[tokio::test]
async fn a_node_is_done_only_once_its_wait_was_met() {
    for wait in WAITS {
        let lab = Lab::shared().await;
        let [node] = lab.nodes().await;
        let work = Work::new(&lab);
        let impatient = async || work.roll(&lab, &[wait, "--return-timeout=1s"]).wait().await;
        let said = exits(1, impatient().await);
        assert_contains!(said, "did not come back", format!("use `drydock release --now {node}`"));
        lab.drydock(&["release", "--now", &node]).await.ok();

        let again = work.roll(&lab, &[wait]);
        prints(&again, "Waiting for node").await;
        lab.drydock(&["release", "--now", &node]).await.ok();
        assert_contains!(
            exits(1, again.wait().await),
            "so it is done again",
            format!("stopped at {node}: it was given")
        );

        exits(1, impatient().await);
        upgrade_and_reboot(&lab, &node).await;
        lab.claim_named(&format!("{node}.roll")).gone().await;
        assert_contains!(impatient().await.ok(), "already done");
        assert_eq!(work.ran_on().len(), 3);
    }
}

#[tokio::test]
async fn a_reboot_from_before_a_retry_does_not_count_for_it() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let work = Work::new(&lab);
    work.set("fail", &node);
    exits(1, work.roll(&lab, &["--wait-for-reboot"]).wait().await);
    work.unset("fail", &node);
    lab.reboot(&node).await;

    let retry = work.roll(&lab, &["--wait-for-reboot"]);

    prints(&retry, &format!("{node} to reboot")).await;
    assert!(lab.node(&node).await.is_cordoned());
    lab.reboot(&node).await;
    retry.wait().await.ok();
}

#[tokio::test]
async fn release_refuses_a_node_whose_command_runs_and_now_fails_the_roll() {
    let lab = Lab::shared().await;
    let nodes = pool::<2>(&lab, 1).await;
    let work = Work::holding(&lab, &nodes);
    let roll = work.roll(&lab, &[]);
    let node = work.run_number(0).await;

    assert_contains!(exits(1, lab.drydock(&["release", &node]).await), "nothing was released", "--now");
    assert!(lab.node(&node).await.is_cordoned());
    lab.drydock(&["release", &node, "--now"]).await.ok();
    nodes.iter().for_each(|node| work.unset("hold", node));

    assert_contains!(exits(1, roll.wait().await), format!("stopped at {node}: its claim was released"), "0 of 2 nodes");
    assert_eq!((work.ran_on().len(), claims(&lab).await), (1, vec![]));
    assert_contains!(work.roll(&lab, &[]).wait().await.ok(), "Rolling 2 nodes");
}

#[tokio::test]
async fn a_claim_that_stops_being_ready_under_the_command_fails_the_node_even_if_it_recovers() {
    let lab = Lab::shared().await;
    let nodes = pool::<1>(&lab, 1).await;
    let work = Work::holding(&lab, &nodes);
    let roll = work.roll(&lab, &[]);
    let node = work.run_number(0).await;
    let claim = lab.claim_named(&format!("{node}.roll"));

    let intruder = lab.bare_pod("debug").on(&[&node]).pod_spec(json!({"nodeName": node})).create_one().await;
    prints(&roll, "stopped being Ready").await;
    lab.delete(POD, intruder.name()).await;
    claim.ready().await;
    work.unset("hold", &node);

    assert_contains!(exits(1, roll.wait().await), format!("stopped at {node}: its claim stopped being Ready"));
    assert!(lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn the_command_ends_with_a_killed_roll_and_the_rerun_says_that_it_was_cut_off() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let note = lab.file("note", "");
    let script = r#"trap 'echo ended > "$0"; exit' TERM; echo started; while :; do sleep 0.05; done"#;
    let roll = lab.spawn_drydock(&["roll", &node, "--", "sh", "-c", script, &note]);
    prints(&roll, "| started").await;

    roll.signal(Signal::KILL);

    eventually("the command ends", async || std::fs::read_to_string(&note).ok().filter(|it| it == "ended\n")).await;
    assert_contains!(exits(1, lab.drydock(&["release", &node]).await), "has not ended");
    let said = lab.drydock(&["roll", &node, "--", "true"]).await.ok();
    assert_contains!(said, format!("{node}: an earlier run was cut off"), "may still be running");
}
