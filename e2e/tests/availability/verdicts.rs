//! What `plan` concludes: for several nodes together, with every outage, and in the words of the command line.

use drydock_e2e::prelude::*;

#[tokio::test]
async fn nodes_that_are_each_others_only_refuge_are_planned_one_after_the_other() {
    let lab = Lab::shared().await;
    let [first, second] = lab.nodes().await;
    lab.deployment("ingress").on(&[&first, &second]).create().await;

    let plan = lab.plan(&[&first, &second]).await;

    assert_eq!([plan.verdict(&first), plan.verdict(&second)], ["Finishes", "Finishes"], "{plan:?}");
    assert_contains!(plan.node(&second)["queued"].to_string(), "ingress", first);
    assert_eq!((plan.code, plan.outages()), (Some(0), vec![]));
}

#[tokio::test]
async fn each_node_has_its_own_verdict_and_any_that_is_blocked_fails_the_plan() {
    let lab = Lab::shared().await;
    let [free, busy, blocked, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&free]).create().await;
    lab.job("train").on(&[&busy]).spec(json!({"backoffLimit": 0})).create().await;
    lab.bare_pod("notebook").on(&[&blocked]).create().await;

    let all = lab.plan(&[&free, &busy, &blocked]).await;
    let some = lab.plan(&[&free, &busy]).await;

    assert_eq!([&free, &busy, &blocked].map(|node| all.verdict(node)), ["Finishes", "Unknown", "Blocked"]);
    assert_eq!((all.code, &all.report["blocked"]), (Some(1), &json!(true)));
    assert_contains!(all.report.text("/suggestion"), "kind: MaintenancePolicy");
    assert_eq!((some.code, &some.report["suggestion"]), (Some(0), &Value::Null));
    assert_contains!(some.node(&busy)["doubts"].to_string(), "train");
}

#[tokio::test]
async fn a_workload_that_goes_down_on_two_nodes_is_one_outage() {
    let lab = Lab::shared().await;
    let [first, second] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    lab.stateful_set("db").on(&[&first]).create().await;
    lab.deployment("web").on(&[&first]).create().await;

    let plan = lab.plan(&[&first, &second]).await;

    assert_eq!((plan.code, plan.outages()), (Some(0), vec!["db Down".into()]), "{plan:?}");
}

#[tokio::test]
async fn the_outage_of_a_blocked_pod_is_named_too() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let db = lab.stateful_set("db").on(&[&node]).with_local_data().create_one().await;

    let plan = lab.plan(&[&node]).await;

    assert_eq!(plan.pod(&db)["outcome"], "Blocked");
    assert_eq!(plan.outages(), ["db Down"]);
    let outage = &plan.report["outages"][0];
    assert_eq!((&outage["pod"], &outage["node"]), (&json!(db.key()), &json!(node)));
}

#[tokio::test]
async fn a_last_floor_is_foreseen_as_degraded() {
    let lab = Lab::shared().await;
    let (node, full) = (lab.node_with_cpus(3).await, lab.node_with_cpus(1).await);
    lab.deployment("web").on(&[&node, &node, &node, &full]).requests_cpus(1).create().await;

    let plan = lab.plan(&[&node]).await;

    assert_eq!((plan.verdict(&node), plan.outages()), ("Finishes".into(), vec!["web Degraded".into()]), "{plan:?}");
}

#[tokio::test]
async fn a_quota_that_leaves_no_room_for_a_lone_replicas_replacement_blocks() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    lab.fill_quota().await;

    let plan = lab.plan(&[&node]).await;

    assert_eq!((plan.code, plan.verdict(&node).as_str()), (Some(1), "Blocked"), "{plan:?}");
    assert_contains!(plan.pod(&pod)["blocker"]["message"].to_string(), "tight");
}

#[tokio::test]
async fn local_data_is_shown_with_where_it_is_mounted() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("wiki").on(&[&node]).empty_dir("pages", "/srv/wiki").create_one().await;

    assert_eq!(lab.plan(&[&node]).await.pod(&pod)["mountPaths"], json!({"pages": ["/srv/wiki"]}));
    assert_contains!(lab.drydock(&["plan", &node]).await.stdout, "pages", "/srv/wiki");
}

#[tokio::test]
async fn the_table_gives_flags_as_remedies_and_with_them_nothing_blocks() {
    let lab = Lab::shared().await;
    let (node, _small) = (lab.node_with_cpus(2).await, lab.node_with_cpus(1).await);
    lab.bare_pod("notebook").on(&[&node]).create().await;
    lab.deployment("wiki").on(&[&node]).with_local_data().create().await;
    lab.deployment("large").on(&[&node]).requests_cpus(2).create().await;
    let flags = ["--force", "--delete-emptydir-data", "--budgets-only"];

    let table = lab.drydock(&["plan", &node]).await;

    assert_eq!(table.code, Some(1));
    assert_contains!(table.stdout, flags[0], flags[1], flags[2]);
    assert!(!table.stdout.contains("spec.drain"), "{}", table.stdout);
    lab.drydock(&[&["plan", &node], &flags[..]].concat()).await.ok();
}
