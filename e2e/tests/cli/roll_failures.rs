//! A roll that stops, and how it goes on.

use drydock_e2e::prelude::*;
use drydock_e2e::process::Signal;

use crate::{Work, blocked_node, claims, exits, pool, prints};

/// Rolls until the first node is done and the command has failed on the second, and returns those two.
async fn fail_on_the_second(lab: &Lab, work: &Work, nodes: &[String], flags: &[&str]) -> [String; 2] {
    let roll = work.roll(lab, flags);
    let first = work.run_number(0).await;
    work.unset("hold", &first);
    let second = work.run_number(1).await;
    work.set("fail", &second);
    nodes.iter().filter(|node| **node != first).for_each(|node| work.unset("hold", node));
    assert_contains!(exits(1, roll.wait().await), format!("stopped at {second}: the command failed (exit status: 1)"));
    work.unset("fail", &second);
    [first, second]
}

async fn held(lab: &Lab) -> Vec<String> {
    claims(lab).await.iter().map(|claim| claim.node().into()).collect()
}

#[tokio::test]
async fn a_failure_keeps_that_node_out_withdraws_the_rest_and_a_rerun_skips_what_is_done() {
    let lab = Lab::shared().await;
    let nodes = pool::<4>(&lab, 1).await;
    let (work, history) = (Work::holding(&lab, &nodes), lab.record(NODE, lab.pool()).await);

    let [first, second] = fail_on_the_second(&lab, &work, &nodes, &[]).await;

    assert_eq!(held(&lab).await, [&*second]);
    assert!(lab.node(&second).await.is_cordoned());
    assert!(!history.ever(|node| node.is_cordoned() && ![&*first, &*second].contains(&node.name())).await);

    assert_contains!(work.roll(&lab, &[]).wait().await.ok(), format!("Skipping {first}"), "4 of 4 nodes done");
    assert_eq!((work.ran_on().len(), &work.ran_on()[2]), (5, &second));
    assert_eq!(claims(&lab).await, []);
}

#[tokio::test]
async fn only_the_same_recent_roll_skips_nodes() {
    for (case, before, after, skips) in [
        ("another command", &[][..], &[][..], false),
        ("another command", &["--name=may"], &["--name=may"], true),
        ("restarted", &[], &["--restart"], false),
        ("abandoned", &["--name=may"], &["--name=may"], false),
    ] {
        let lab = Lab::shared().await;
        let nodes = pool::<2>(&lab, 1).await;
        let mut work = Work::holding(&lab, &nodes);
        let [first, _] = fail_on_the_second(&lab, &work, &nodes, before).await;
        if case == "another command" {
            work = Work::new(&lab);
        } else if case == "abandoned" {
            let mark = json!({"drydock.dev/rolled": "2020-01-01T00:00:00Z may"});
            lab.patch(NODE, &first, json!({"metadata": {"annotations": mark}})).await;
        }
        let earlier = work.ran_on().len();

        work.roll(&lab, after).wait().await.ok();

        assert_eq!(!work.ran_on()[earlier..].contains(&first), skips, "{case} {after:?}");
    }
}

#[tokio::test]
async fn a_command_that_is_running_when_another_fails_is_finished() {
    let lab = Lab::shared().await;
    let nodes = pool::<4>(&lab, 2).await;
    let work = Work::holding(&lab, &nodes);
    let roll = work.roll(&lab, &[]);
    let (failing, slow) = (work.run_number(0).await, work.run_number(1).await);

    work.set("fail", &failing);
    work.unset("hold", &failing);
    eventually("the queue is withdrawn", async || (held(&lab).await.len() == 2).then_some(())).await;
    work.unset("hold", &slow);

    assert_contains!(exits(1, roll.wait().await), format!("{slow}: done"), "1 of 4 nodes done");
    assert_eq!((held(&lab).await, work.ran_on().len()), (vec![failing], 2));
}

#[tokio::test]
async fn a_node_that_does_not_come_back_stops_the_roll_and_is_named() {
    for flags in [&["--wait-for-reboot"][..], &[]] {
        let lab = Lab::shared().await;
        let nodes = pool::<3>(&lab, 1).await;
        let work = Work::holding(&lab, &nodes);
        let roll = work.roll(&lab, &[flags, &["--return-timeout=1s"]].concat());
        let node = work.run_number(0).await;

        lab.make_unreachable(&node).await;
        nodes.iter().for_each(|node| work.unset("hold", node));

        assert_contains!(exits(1, roll.wait().await), format!("stopped at {node}: did not come back within 1s"));
        assert_eq!((held(&lab).await, work.ran_on().len()), (vec![node.clone()], 1));
        assert!(lab.node(&node).await.is_cordoned());

        let again = work.roll(&lab, &[]);
        prints(&again, &format!("{node}: Returning")).await;
        lab.reboot(&node).await;
        again.wait().await.ok();
        assert_eq!(work.ran_on().len(), 3);
    }
}

#[tokio::test]
async fn a_drain_that_times_out_never_runs_the_command() {
    let lab = Lab::shared().await;
    let node = blocked_node(&lab).await;
    let work = Work::new(&lab);

    let roll = lab.drydock(&["roll", &node, "--budgets-only", "--timeout=1s", "--", "sh", &work.script]).await;

    assert_contains!(exits(1, roll), format!("stopped at {node}: Not Ready after 1s"), "PodDisruptionBudget");
    assert_eq!((held(&lab).await, work.ran_on().len()), (vec![node.clone()], 0));
    lab.drydock(&["release", &node]).await.ok();
}

#[tokio::test]
async fn ctrl_c_withdraws_the_queue_and_lets_the_running_command_end() {
    let lab = Lab::shared().await;
    let nodes = pool::<3>(&lab, 1).await;
    let work = Work::holding(&lab, &nodes);
    let roll = work.roll(&lab, &[]);
    let node = work.run_number(0).await;

    roll.signal(Signal::INT);
    prints(&roll, "Stopping").await;
    nodes.iter().for_each(|node| work.unset("hold", node));

    assert_contains!(exits(1, roll.wait().await), format!("Still held: {node}"), "drydock release");
    assert_eq!(held(&lab).await, [node]);
    work.roll(&lab, &[]).wait().await.ok();
    assert_eq!(work.ran_on().len(), 3);
}

#[tokio::test]
async fn a_second_run_is_refused_while_the_first_lives_and_takes_over_once_it_is_killed() {
    let lab = Lab::shared().await;
    let nodes = pool::<2>(&lab, 1).await;
    let work = Work::holding(&lab, &nodes);
    let first = work.roll(&lab, &[]);
    work.run_number(0).await;

    assert_contains!(exits(1, work.roll(&lab, &[]).wait().await), "another roll is at work");
    assert_eq!((held(&lab).await.len(), work.ran_on().len()), (2, 1));

    drop(first);
    nodes.iter().for_each(|node| work.unset("hold", node));
    work.roll(&lab, &[]).wait().await.ok();
    assert_eq!((held(&lab).await.len(), work.ran_on().len()), (0, 3));
}

#[tokio::test]
async fn two_runs_that_wait_in_the_same_queue_work_on_each_node_once() {
    let lab = Lab::shared().await;
    let nodes = pool::<1>(&lab, 0).await;
    let work = Work::holding(&lab, &nodes);
    let rolls = [work.roll(&lab, &[]), work.roll(&lab, &[])];
    for roll in &rolls {
        prints(roll, "Queued").await;
    }

    lab.policy(json!({"maxUnavailable": 1})).await;

    let loser = eventually("one gives way", async || rolls.iter().position(|roll| !roll.is_running())).await;
    assert_contains!(exits(1, rolls[loser].wait().await), "another roll is at work");
    work.unset("hold", &nodes[0]);
    rolls[1 - loser].wait().await.ok();
    assert_eq!(work.ran_on(), nodes);
}
