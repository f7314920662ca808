use drydock_e2e::claim::TAINT;
use drydock_e2e::prelude::*;

use crate::{Work, claims, pool, prints};

#[tokio::test]
async fn the_whole_pool_is_claimed_and_each_node_is_worked_on_once_while_it_is_empty() {
    let lab = Lab::shared().await;
    let mut nodes = pool::<5>(&lab, 2).await;
    lab.deployment("web").on(&nodes.each_ref()).create().await;
    let (work, history) = (Work::holding(&lab, &nodes), lab.record(NODE, lab.pool()).await);

    let roll = work.roll(&lab, &["-o", "json"]);

    work.run_number(1).await;
    assert_eq!(claims(&lab).await.len(), 5);
    for number in 0..5 {
        let node = work.run_number(number).await;
        assert!(lab.node(&node).await.is_cordoned() && lab.pods_on(&node).await.is_empty());
        work.unset("hold", &node);
    }
    let output = roll.wait().await;
    assert_eq!((output.code, &output.json()["complete"]), (Some(0), &json!(true)), "{output:?}");
    assert_contains!(output.stderr, format!("{0} | patching {0}", nodes[0]), "5 of 5 nodes done");
    let mut ran_on = work.ran_on();
    ran_on.sort();
    nodes.sort();
    assert_eq!(ran_on, nodes);
    assert_eq!(history.most(Object::is_cordoned).await, 2);
    assert_eq!(claims(&lab).await, []);
    for node in lab.list(NODE, lab.pool()).await {
        assert!(!node.is_cordoned() && node.taint(TAINT).is_none() && node.annotation("drydock.dev/rolled").is_none());
    }
}

#[tokio::test]
async fn a_completed_roll_is_done_in_full_the_next_time() {
    let lab = Lab::shared().await;
    pool::<2>(&lab, 1).await;
    let work = Work::new(&lab);

    for _ in 0..2 {
        work.roll(&lab, &[]).wait().await.ok();
    }

    assert_eq!(work.ran_on().len(), 4);
}

#[tokio::test]
async fn the_commands_words_reach_it_as_they_are() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;

    let placed = lab.drydock(&["roll", &node, "--", "printf", "[%s]", "$HOME; echo *", "root@{}"]).await.ok();
    let appended = lab.drydock(&["roll", &node, "--", "printf", "[%s]", "a b"]).await.ok();

    assert_contains!(placed, format!("[$HOME; echo *][root@{node}]\n"));
    assert_contains!(appended, format!("[a b][{node}]\n"));
}

#[tokio::test]
async fn a_process_that_the_command_leaves_behind_does_not_hold_the_roll() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;

    let said = lab.drydock(&["roll", &node, "--", "sh", "-c", "sleep 600 & printf unfinished"]).await.ok();

    assert_contains!(said, format!("{node} | unfinished\n"));
}

#[tokio::test]
async fn the_next_node_waits_for_the_reboot_and_the_kubelet_version() {
    let lab = Lab::shared().await;
    pool::<2>(&lab, 1).await;
    let work = Work::new(&lab);

    let roll = work.roll(&lab, &["--wait-for-reboot", "--wait-for-kubelet", "v1.99.0"]);

    for number in 0..2 {
        let node = work.run_number(number).await;
        prints(&roll, &format!("{node} to reboot")).await;
        lab.reboot(&node).await;
        prints(&roll, &format!("{node} to run kubelet v1.99.0")).await;
        assert_eq!(work.ran_on().len(), number + 1);
        lab.bring_back(&node, json!({"kubeletVersion": "v1.99.0"})).await;
    }
    roll.wait().await.ok();
}

#[tokio::test]
async fn a_command_that_outlasts_the_timeout_does_not_fail_the_queue_behind_it() {
    let lab = Lab::shared().await;
    let nodes = pool::<2>(&lab, 1).await;
    let work = Work::holding(&lab, &nodes);
    let roll = work.roll(&lab, &["--timeout=4s"]);

    prints(&roll, "The queue has not moved").await;
    nodes.iter().for_each(|node| work.unset("hold", node));

    roll.wait().await.ok();
}

#[tokio::test]
async fn a_node_that_is_deleted_while_it_waits_is_passed_over() {
    let lab = Lab::shared().await;
    let nodes = pool::<2>(&lab, 1).await;
    let work = Work::holding(&lab, &nodes);
    let roll = work.roll(&lab, &[]);
    let first = work.run_number(0).await;

    lab.delete(NODE, nodes.iter().find(|node| **node != first).unwrap()).await;
    prints(&roll, "skipped: the Node was deleted").await;
    work.unset("hold", &first);

    roll.wait().await.ok();
    assert_eq!((work.ran_on(), claims(&lab).await), (vec![first], vec![]));
}
