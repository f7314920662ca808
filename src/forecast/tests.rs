use serde_json::{Value, json};

use super::*;
use crate::{api::MaintenancePolicy, cluster::model::Policy, fixtures::*};

fn plan(world: &World, names: &[&str]) -> Forecast {
    let nodes: Vec<_> = names.iter().map(|name| Node::clone(world.nodes.named(name).unwrap())).collect();
    forecast(world, &nodes, &Request::default(), at(0))
}

fn three_nodes(build: impl FnOnce(&mut World) -> &mut World) -> World {
    let mut world = World::with_nodes(&["a", "b", "c"]);
    build(world.policy("pool", json!({"maxUnavailable": 2})));
    world
}

/// Each node's verdict and round.
fn verdicts(plan: &Forecast) -> String {
    plan.nodes.iter().map(|node| format!("{:?}{}", node.verdict, node.round)).collect::<Vec<_>>().join(" ")
}

fn outages(plan: &Forecast) -> Vec<String> {
    plan.outages.iter().map(|it| format!("{} {:?}", it.outage.workload, it.outage.effect)).collect()
}

#[test]
fn nodes_go_together_only_as_far_as_their_workloads_let_them() {
    let roomy = three_nodes(|w| w.deployment("web", &["a", "b"], json!({})));
    assert_eq!(verdicts(&plan(&roomy, &["a", "b", "c"])), "Finishes1 Finishes1 Finishes2");
    let apart = plan(&three_nodes(|w| w.stateful_set("db", &["a", "b", "c"], one_per("host", "db"))), &["a", "b", "c"]);
    assert_eq!((verdicts(&apart).as_str(), apart.outages.len()), ("Finishes1 Finishes2 Finishes3", 0));
    assert!(apart.nodes[1].queued.as_ref().unwrap().message.contains("StatefulSet shop/db"));
}

#[test]
fn room_is_used_up_by_the_pods_that_move_first() {
    let world = three_nodes(|w| {
        w.deployment("one", &["a"], needing(2)).deployment("two", &["a"], needing(2));
        w.daemon("fill-b", "b", needing(2)).daemon("fill-c", "c", needing(3))
    });
    let plan = plan(&world, &["a"]);
    assert_eq!((verdicts(&plan).as_str(), outages(&plan)), ("Blocked1", vec!["Deployment shop/two Down".into()]));
}

#[test]
fn a_verdict_that_hangs_on_how_pods_are_packed_is_unknown() {
    let world = three_nodes(|w| {
        w.deployment("1-small", &["a"], needing(1)).deployment("2-large", &["a"], needing(3));
        w.daemon("fill-b", "b", needing(1)).daemon("fill-c", "c", needing(3))
    });
    assert_eq!(verdicts(&plan(&world, &["a"])), "Unknown1");
}

#[test]
fn the_suggestion_unblocks_every_kind_of_blocker_and_nothing_else() {
    let mut world = three_nodes(|w| {
        w.deployment("grafana", &["a"], with_data()).stateful_set("store", &["a"], with_data());
        w.pod("debug", "b", &[labelled(json!({"run": "debug"}))]).deployment("web", &["b"], json!({}));
        w.stateful_set("db", &["b", "c"], json!({})).budget("db", "db", [2, 2, 2], json!({}));
        w.deployment("shy", &["b"], annotated(crate::neighbours::DO_NOT_DISRUPT, "true"))
    });
    let before = plan(&world, &["a", "b", "c"]);
    assert!(before.nodes.iter().all(|node| node.verdict == NodeVerdict::Blocked));
    // Both are blocked now. Under its Delete rule, nothing keeps db's pods from meeting on one node and going together.
    assert_eq!(outages(&before), ["StatefulSet shop/db Down", "StatefulSet shop/store Down"]);

    let policy: MaintenancePolicy = serde_saphyr::from_str(before.suggestion.as_ref().unwrap()).unwrap();
    let describe =
        |rule: &Value| format!("{} {} {}", rule["podSelector"]["matchLabels"], rule["action"], rule["volumes"]);
    assert_eq!(
        json!(policy.spec.drain)["rules"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>(),
        [
            r#"{"app":"grafana"} null ["data"]"#,
            r#"{"app":"shy"} "Move" null"#,
            r#"{"run":"debug"} "Evict" null"#,
            r#"{"app":"db"} "Delete" null"#,
            r#"{"app":"store"} null ["data"]"#,
        ]
    );
    world.put::<Policy>("", "drydock-plan", &[spec(json!(policy.spec))]);
    let after = plan(&world, &["a", "b", "c"]);
    assert_eq!(
        (verdicts(&after), outages(&after), after.suggestion),
        ("Finishes1 Finishes1 Finishes2".into(), outages(&before), None)
    );
}

#[test]
fn a_blocked_pod_is_held_against_one_node_only_and_that_node_goes_last() {
    let world = three_nodes(|w| w.deployment("grafana", &["a"], with_data()));
    assert_eq!(verdicts(&plan(&world, &["a", "b", "c"])), "Blocked2 Finishes1 Finishes1");
}
