use drydock_e2e::prelude::*;
use drydock_e2e::process::Signal;

use crate::{blocked_node, claims, drain_claim, exits, open_budget, pool, prints};

#[tokio::test]
async fn it_returns_once_the_node_is_empty_and_evicts_nothing_itself() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 3]).stops_in(millis(500)).create().await;
    let audit = lab.audit();

    let said = lab.drydock(&["drain", &format!("node/{node}"), "--reason", "kernel"]).await.ok();

    assert_eq!(lab.pods_on(&node).await, []);
    assert!(lab.node(&node).await.is_cordoned());
    assert_contains!(said, "3 of 3 pods moved", format!("node/{node}: drained"), format!("drydock release {node}"));
    assert!(!said.contains(['\x1b', '\r']), "{said:?}");
    assert_eq!(drain_claim(&lab, &node).get().await["spec"]["reason"], "kernel");
    assert!(audit.by(user::CLI).iter().all(|request| !request.is_write() || request.resource == "nodemaintenances"));
}

#[tokio::test]
async fn running_it_twice_leaves_the_one_claim_ready_throughout() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.drydock(&["drain", &node]).await.ok();
    let (before, history) = (claims(&lab).await, drain_claim(&lab, &node).record().await);

    let again = lab.drydock(&["drain", &node, "-o", "json"]).await;

    assert_eq!((again.code, &again.json()["ready"]), (Some(0), &json!(true)));
    assert_eq!(again.json()["nodes"][0]["phase"], "Ready");
    assert_eq!(claims(&lab).await, before);
    assert!(!history.ever(|claim| !claim.is("Ready")).await);
}

#[tokio::test]
async fn a_blocker_is_printed_and_the_drain_ends_when_it_clears() {
    let lab = Lab::shared().await;
    let node = blocked_node(&lab).await;
    let drain = lab.spawn_drydock(&["drain", &node, "--budgets-only", "--timeout=0"]);

    prints(&drain, &format!("PodDisruptionBudget {}/web", lab.name)).await;
    open_budget(&lab).await;

    drain.wait().await.ok();
}

#[tokio::test]
async fn a_timeout_fails_with_the_blockers_and_keeps_the_node() {
    let lab = Lab::shared().await;
    let node = blocked_node(&lab).await;
    lab.policy(json!({"drain": {"onTimeout": "Force"}})).await;

    let output = lab.drydock(&["drain", &node, "--budgets-only", "--timeout", "3s", "-o", "json"]).await;

    let report = output.json();
    assert_eq!((&report["ready"], &report["nodes"][0]["held"]), (&json!(false), &json!(true)));
    assert_eq!(report["nodes"][0]["blockers"][0]["reason"], "DisruptionBudget");
    assert_contains!(exits(1, output), "timed out after 3s", "still held");
    drain_claim(&lab, &node).until("it is overdue", |claim| claim.condition("Stalled")["reason"] == "TimedOut").await;
    assert_eq!(lab.pods_on(&node).await.len(), 2, "the policy's Force was brought forward");
}

#[tokio::test]
async fn a_claim_that_timed_out_in_the_queue_cannot_drain_the_node_later() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.policy(json!({"paused": true})).await;

    assert_contains!(exits(1, lab.drydock(&["drain", &node, "--timeout=2s"]).await), "is paused", "withdrawn");

    assert_eq!(claims(&lab).await, []);
}

#[tokio::test]
async fn a_claim_that_gave_its_node_back_is_replaced_by_the_next_run() {
    let lab = Lab::shared().await;
    let node = blocked_node(&lab).await;
    let first = lab.drydock(&["drain", &node, "--budgets-only", "--timeout=1s", "--on-timeout=release"]).await;
    assert_contains!(exits(1, first), "Not Ready after 1s");
    assert!(!lab.node(&node).await.is_cordoned());
    let spec = json!({"drain": {"availability": "BudgetsOnly", "timeout": "1s", "onTimeout": "Release"}});
    let mut left_behind = lab.claim_manifest(&node, spec);
    left_behind["metadata"]["name"] = drain_claim(&lab, &node).name.into();
    lab.create(left_behind).await;
    drain_claim(&lab, &node).reaches("Released").await;
    open_budget(&lab).await;

    lab.drydock(&["drain", &node]).await.ok();

    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn ctrl_c_says_what_is_held_and_its_advice_releases_it() {
    let lab = Lab::shared().await;
    let node = blocked_node(&lab).await;
    let kubeconfig = lab.kubeconfig(user::CLI).display().to_string();
    let drain = lab.spawn_drydock(&["drain", &node, "--budgets-only", "--requestor=ops", "--kubeconfig", &kubeconfig]);
    prints(&drain, "DisruptionBudget").await;
    lab.until(NODE, &node, "it is cordoned", Object::is_cordoned).await;

    drain.signal(Signal::INT);

    let said = exits(1, drain.wait().await);
    assert_contains!(said, format!("still held by NodeMaintenance {node}.ops"), kubeconfig);
    assert!(lab.node(&node).await.is_cordoned());
    let advice = said.lines().find_map(|line| line.split_once(": drydock ")).unwrap().1;
    lab.drydock(&advice.split(' ').collect::<Vec<_>>()).await.ok();
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn it_fails_if_its_claim_or_its_node_is_deleted() {
    for (kind, suffix, words) in [(CLAIM, ".drain", "someone else deleted"), (NODE, "", "the Node was deleted")] {
        let lab = Lab::shared().await;
        let node = blocked_node(&lab).await;
        let drain = lab.spawn_drydock(&["drain", &node, "--budgets-only"]);
        prints(&drain, "DisruptionBudget").await;

        lab.delete(kind, &format!("{node}{suffix}")).await;

        assert_contains!(exits(1, drain.wait().await), words);
    }
}

#[tokio::test]
async fn a_whole_pool_whose_workload_can_run_nowhere_else_names_it_and_the_flag_that_lets_it_go() {
    let lab = Lab::shared().await;
    let [first, second] = lab.nodes().await;
    lab.deployment("web").on(&[&first, &second]).create().await;
    let web = lab.watch_ready("web").await;
    let drain = lab.spawn_drydock(&["drain", &first, &second]);

    prints(&drain, "--budgets-only").await;

    assert_contains!(drain.log(), format!("{}/web", lab.name));
    let is_ready = |claim: &Object| claim.node().starts_with(&lab.name) && claim.is("Ready");
    lab.until_any(CLAIM, Select::All, "one of the two is drained", is_ready).await;
    assert_eq!(web.fewest().await, 1);
    drop(drain);
    lab.drydock(&["drain", &first, &second, "--budgets-only"]).await.ok();
}

#[tokio::test]
async fn more_nodes_than_the_policy_allows_say_so_and_go_as_the_empty_ones_are_deleted() {
    let lab = Lab::shared().await;
    pool::<2>(&lab, 1).await;
    let drain = lab.spawn_drydock(&["drain", "--selector", &lab.pool_selector()]);
    prints(&drain, "does not let all of these nodes out at once").await;

    let empty = claims(&lab).await.into_iter().find(|claim| claim.is("Ready")).unwrap();
    lab.delete(NODE, empty.node()).await;

    drain.wait().await.ok();
}
