use serde_json::{Value, json};

use super::*;
use crate::{
    api::MaintenancePolicy,
    cluster::model::{Policy, VolumeClaim},
    fixtures::*,
};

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

    let lines = before.suggestion.iter().flat_map(|yaml| yaml.lines());
    let warned: Vec<_> = lines.filter(|line| line.ends_with("It also goes down.")).collect();
    assert!(matches!(warned[..], [line] if line.contains("shop/store")), "{warned:?}");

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

#[test]
fn replicas_that_share_one_nodes_volume_go_down_together() {
    let volume = spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}));
    let world = three_nodes(|w| {
        w.deployment("web", &["a", "a"], volume).put::<VolumeClaim>(
            NAMESPACE,
            "data",
            &[spec(json!({"accessModes": ["ReadWriteOnce"]}))],
        )
    });
    let plan = plan(&world, &["a"]);
    assert_eq!((plan.blocked, outages(&plan)), (false, vec!["Deployment shop/web Down".into()]));
}

#[test]
fn a_wait_of_any_length_is_a_doubt() {
    let world =
        three_nodes(|w| w.deployment("web", &["a", "a"], annotated(crate::neighbours::DO_NOT_DISRUPT, "99999999h")));
    assert_eq!(verdicts(&plan(&world, &["a"])), "Unknown1");
}

#[test]
fn the_suggestion_has_only_rules_that_work() {
    let shy = || merged(labelled(json!({"run": "debug"})), &annotated(crate::neighbours::SAFE_TO_EVICT, "false"));
    let mut world = three_nodes(|w| w.pod("debug", "a", &[shy()]));
    assert!(plan(&world, &["a"]).suggestion.unwrap().contains("action: Evict"));
    world.policy("strict", json!({"drain": {"rules": [{"action": "Wait"}]}}));
    let overruled = plan(&world, &["a"]);
    assert_eq!((overruled.blocked, overruled.suggestion), (true, None));
}

#[test]
fn the_suggestion_leaves_each_limit_as_it_is() {
    let mut world = World::with_nodes(&["a", "b", "c", "d"]);
    world.node("master", labelled(json!({"node-role.kubernetes.io/control-plane": ""}))).deployment(
        "web",
        &["a"],
        with_data(),
    );
    let selected = |world: &World, nodes: &[&str]| -> Vec<String> {
        let policies: Vec<MaintenancePolicy> =
            serde_saphyr::from_multiple(&plan(world, nodes).suggestion.unwrap()).unwrap();
        let describe = |policy: MaintenancePolicy| {
            let policy = Policy { spec: policy.spec, ..Policy::default() };
            let nodes = world.nodes.iter().filter(|node| policy.selects(node)).map(|node| &node.meta.name);
            format!("{}: {}", json!(policy.spec.max_unavailable), crate::text::some_of(nodes))
        };
        policies.into_iter().map(describe).collect()
    };
    assert_eq!(selected(&world, &["a"]), [r#""25%": a, b, c, d"#]);
    assert_eq!(selected(&world, &["a", "master"]), [r#""100%": master"#, r#""25%": a, b, c, d"#]);
    world.policy("first", json!({"nodeSelector": {"matchLabels": {"host": "a"}}}));
    assert_eq!(selected(&world, &["a"]), [r#""25%": a"#]);
}
