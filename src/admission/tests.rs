use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::{cluster::model::Claim, fixtures::*};

/// Nodes `n0`, `n1` ... under one policy. Each node is given as its extra fields.
fn fleet(policy: Value, nodes: &[Value]) -> World {
    let mut world = World::default();
    nodes.iter().enumerate().for_each(|(index, extra)| _ = world.node(&format!("n{index}"), extra.clone()));
    if !policy.is_null() {
        world.policy("pool", policy);
    }
    world
}

fn claim_all(mut world: World) -> World {
    let names: Vec<_> = world.nodes.iter().map(|node| node.meta.name.clone()).collect();
    names.iter().for_each(|name| _ = world.claims.named(name).is_none().then(|| world.claim(name, name, json!({}))));
    world
}

/// For each claim by name: "go", the reason that holds it, or "-".
fn verdicts(world: &World) -> String {
    let admission = admit(world, &Verdicts::new(), &[], at(0));
    let words = world.claims.iter().map(|claim| match admission.verdicts.get(&claim.meta.uid) {
        Some(Verdict::Admitted(_)) => "go".into(),
        Some(Verdict::Held(hold)) => format!("{:?}", hold.reason),
        None => "-".into(),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn up() -> Value {
    json!({})
}

#[test]
fn claims_on_every_node() {
    let zone = |name: &str| labelled(json!({"zone": name}));
    let master = || labelled(json!({"node-role.kubernetes.io/control-plane": ""}));
    let one = || json!({"maxUnavailable": 1});
    for (policy, nodes, expected) in [
        (Value::Null, vec![up(); 5], "go go MaxUnavailable MaxUnavailable MaxUnavailable"),
        (json!({}), vec![up(); 2], "go MaxUnavailable"),
        (json!({"maxUnavailable": "34%"}), vec![up(); 3], "go go MaxUnavailable"),
        (json!({"maxUnavailable": 0}), vec![up()], "MaxUnavailable"),
        (one(), vec![cordoned(); 3], "go MaxUnavailable MaxUnavailable"),
        (one(), vec![up(), cordoned()], "MaxUnavailable go"),
        (one(), vec![up(), ready(false), ready(false), cordoned()], "MaxUnavailable go go go"),
        (
            json!({"maxUnavailable": 9, "topologyKey": "zone"}),
            vec![zone("x"), zone("y"), zone("x"), up()],
            "go OtherDomain go OtherDomain",
        ),
        (Value::Null, vec![master(), master(), up()], "go ControlPlane go"),
        (Value::Null, vec![master(), merged(master(), &ready(false))], "ControlPlane go"),
        (json!({"paused": true}), vec![up(), ready(false)], "Paused Paused"),
        (json!({"windows": [{"start": "13:00", "end": "14:00"}]}), vec![up()], "OutsideWindow"),
        (json!({"windows": [{"start": "13:00", "end": "14:00", "timeZone": "Europe/Berlin"}]}), vec![up()], "go"),
        (
            json!({"windows": [{"start": "00:00", "end": "00:00", "timeZone": "Mars/Olympus"}]}),
            vec![up()],
            "InvalidPolicy",
        ),
        (
            json!({"nodeSelector": {"matchLabels": {"zone": "x"}}, "paused": "perhaps"}),
            vec![zone("x"), up()],
            "InvalidPolicy go",
        ),
    ] {
        assert_eq!(verdicts(&claim_all(fleet(policy.clone(), &nodes))), expected, "{policy} {nodes:?}");
    }
}

#[test]
fn claims_beside_one_that_is_admitted() {
    let deleted = |finalizers: Value| {
        merged(admitted("Drain", 0), &json!({"metadata": {"deletionTimestamp": at(0), "finalizers": finalizers}}))
    };
    let cordon = merged(admitted("Cordon", 0), &json!({"spec": {"stage": "Cordon"}}));
    for (held, nodes, expected) in [
        (admitted("Drain", 0), [up(), up()], "- go MaxUnavailable"),
        // A reboot does not free the slot.
        (admitted("Drain", 0), [ready(false), cordoned()], "- go MaxUnavailable"),
        (deleted(json!(["drydock.dev/maintenance"])), [up(), up()], "- go MaxUnavailable"),
        (deleted(json!(["example.com/other"])), [cordoned(), cordoned()], "- go MaxUnavailable"),
        (cordon, [cordoned(), up()], "- go MaxUnavailable"),
    ] {
        let mut world = fleet(json!({"maxUnavailable": 1}), &nodes);
        world.claim("held", "n0", held.clone());
        assert_eq!(verdicts(&claim_all(world)), expected, "{held}");
    }
}

#[test]
fn a_claim_that_cannot_go_holds_no_slot_and_the_oldest_goes_first() {
    let mut world = fleet(json!({"maxUnavailable": 1, "forbidForce": true}), &[up(), up(), up()]);
    world.claim("forceful", "n0", json!({"spec": {"drain": {"onTimeout": "Force"}}})).claim("mistyped", "n9", up());
    world.claim("newer", "n1", json!({"metadata": {"creationTimestamp": at(1)}})).claim("older", "n2", up());
    world.claim("planned", "n1", json!({"spec": {"stage": "Planned"}}));
    world.claim("replaced", "n0", merged(admitted("Drain", 0), &json!({"status": {"nodeUID": "its predecessor"}})));
    assert_eq!(verdicts(&world), "ForceForbidden - MaxUnavailable go - -");
}

#[test]
fn a_held_claim_is_told_the_policy_and_the_nodes_and_the_policy_counts_it() {
    let admission = admit(&claim_all(fleet(json!({"maxUnavailable": 1}), &[up(), up()])), &Verdicts::new(), &[], at(0));
    let Verdict::Held(hold) = &admission.verdicts["n1"] else { panic!("admitted") };
    assert_eq!(hold.message, "MaintenancePolicy pool lets 1 of 2 nodes out at a time, used by n0 (in maintenance).");
    let status = &admission.statuses["pool"];
    assert_eq!((status.nodes, status.unavailable, status.in_maintenance, status.queued), (2, 1, 1, 1));
}

/// Claims come and go, grants are recorded late, and restarts forget those that were not.
#[test]
fn no_order_of_events_takes_more_nodes_out_than_every_policy_allows() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let nodes: Vec<_> = (0..rng.usize(2..10))
            .map(|_| json!({"metadata": {"labels": {"zone": rng.u8(..3).to_string(), "gpu": rng.bool().to_string()}}, "spec": {"unschedulable": seed % 4 == 0}}))
            .collect();
        let (limit, gpu_limit) = (rng.usize(1..5), rng.usize(1..3));
        let mut world = fleet(json!({"maxUnavailable": limit, "topologyKey": "zone"}), &nodes);
        world.policy("gpu", json!({"maxUnavailable": gpu_limit, "nodeSelector": {"matchLabels": {"gpu": "true"}}}));
        let mut pending = Verdicts::new();
        for step in 0..80 {
            let (name, node) = (format!("c{step}"), format!("n{}", rng.usize(..nodes.len())));
            match (rng.u8(..10), rng.choice(Vec::from_iter(world.claims.iter())).cloned()) {
                (0..3, _) => {
                    _ = world.claim(
                        &name,
                        &node,
                        json!({"metadata": {"creationTimestamp": at(rng.i64(..0).rem_euclid(9))}}),
                    )
                }
                (3, Some(claim)) => _ = world.claims.remove(&claim.meta.namespace, &claim.meta.name),
                (4, _) => pending.clear(),
                (_, Some(claim)) if matches!(pending.get(&claim.meta.uid), Some(Verdict::Admitted(_))) => {
                    world.claim(&claim.meta.name, &claim.node, admitted("Drain", step));
                }
                _ => {}
            }
            pending = admit(&world, &pending, &[], at(step)).verdicts;
            let goes = |claim: &Claim| {
                claim.grant().is_some() || matches!(pending.get(&claim.meta.uid), Some(Verdict::Admitted(_)))
            };
            let out: Vec<_> = world
                .nodes
                .iter()
                .filter(|node| world.claims.by(&node.meta.name).iter().any(|claim| goes(claim)))
                .collect();
            assert!(out.len() <= limit, "seed {seed}");
            assert!(
                out.iter().filter(|node| node.labels.get("gpu") == Some("true")).count() <= gpu_limit,
                "seed {seed}"
            );
            assert!(out.windows(2).all(|pair| pair[0].labels.get("zone") == pair[1].labels.get("zone")), "seed {seed}");
            assert_eq!(out.is_empty(), world.claims.count() == 0, "seed {seed}: a claim waits with nothing out");
        }
    }
}

fn pool_of(nodes: &[&str], limit: usize, build: impl FnOnce(&mut World) -> &mut World) -> World {
    let mut world = World::with_nodes(nodes);
    build(world.policy("pool", json!({"maxUnavailable": limit})));
    world
}

#[test]
fn a_node_waits_while_it_would_stop_a_drain_or_strand_its_pod() {
    let in_zone = || labelled(json!({"zone": "x"}));
    let zonal = || spec(json!({"nodeSelector": {"zone": "x"}}));
    let cluster = |build: &dyn Fn(&mut World) -> &mut World| {
        verdicts(&claim_all(pool_of(&["c", "d"], 2, |w| build(w.node("a", in_zone()).node("b", in_zone())))))
    };
    assert_eq!(cluster(&|w| w.deployment("web", &["a", "b"], up())), "go go MaxUnavailable MaxUnavailable");
    assert_eq!(cluster(&|w| w.deployment("web", &["a", "b"], zonal())), "go WorkloadConflict go MaxUnavailable");
    assert_eq!(cluster(&|w| w.stateful_set("db", &["a"], zonal())), "go WorkloadConflict go MaxUnavailable");
    assert_eq!(cluster(&|w| w.stateful_set("db", &["b"], zonal())), "go WorkloadConflict go MaxUnavailable");
}

#[test]
fn a_pod_that_has_gone_and_is_not_replaced_yet_still_needs_its_last_place() {
    let mut world =
        pool_of(&["a", "b"], 2, |w| w.stateful_set("db", &["a"], up()).claim("a", "a", admitted("Drain", 0)));
    let departed = Vec::from_iter(world.pods.iter().cloned());
    let verdicts = admit(world.without("db-0").claim("b", "b", up()), &Verdicts::new(), &departed, at(0)).verdicts;
    assert!(matches!(&verdicts["b"], Verdict::Held(hold) if hold.reason == HoldReason::WorkloadConflict));
}

#[test]
fn a_cordon_waits_while_its_node_is_the_last_place_for_a_pod_that_is_moving() {
    let cordon = || json!({"spec": {"stage": "Cordon"}});
    let mut world =
        pool_of(&["a", "b", "c"], 3, |w| w.deployment("web", &["a"], up()).claim("a", "a", admitted("Drain", 0)));
    assert_eq!(verdicts(world.claim("b", "b", cordon()).claim("c", "c", cordon())), "- go WorkloadConflict");
}

#[test]
fn a_claim_that_can_finish_goes_before_an_older_one_that_cannot() {
    let queued_at = |second| json!({"status": {"queuedSince": at(second)}});
    let mut world = pool_of(&["a", "b"], 1, |w| w.pod("bare", "a", &[]).claim("a", "a", queued_at(-1)));
    assert_eq!(verdicts(&world), "OthersFirst");
    assert_eq!(verdicts(world.clone().claim("a", "a", queued_at(-2))), "go");
    let mut paused = world.clone();
    paused.policy("paused", json!({"paused": true, "nodeSelector": {"matchLabels": {"host": "b"}}}));
    paused.claim("a", "a", queued_at(-2)).claim("b", "b", json!({"metadata": {"creationTimestamp": at(-9)}}));
    assert_eq!(verdicts(&paused), "go Paused");
    assert_eq!(verdicts(world.claim("b", "b", up())), "MaxUnavailable go");
}

#[test]
fn of_drains_that_wait_for_each_other_the_youngest_that_was_never_ready_gives_way() {
    let waiting = |node: &str, second| {
        let blocker =
            json!({"reason": "WaitingForReplacement", "message": "", "needsAction": false, "waitsForNode": node});
        merged(admitted("Drain", second), &json!({"status": {"blockers": [blocker]}}))
    };
    let mut world =
        pool_of(&["a", "b", "c"], 3, |w| w.claim("a", "a", waiting("b", 0)).claim("c", "c", waiting("a", 2)));
    assert_eq!(verdicts(world.claim("b", "b", admitted("Drain", 1))), "- - -");
    assert_eq!(verdicts(world.claim("b", "b", waiting("a", 1))), "- WorkloadConflict -");
    let once_ready = merged(waiting("a", 1), &json!({"status": {"firstReadyAt": at(1)}}));
    assert_eq!(verdicts(world.claim("b", "b", once_ready)), "WorkloadConflict - -");

    assert_eq!(verdicts(world.claim("b", "b", json!({"status": {"yieldedTo": ["a"]}}))), "- WorkloadConflict -");
    world.claims.remove(&"".into(), &"a".into());
    assert_eq!(verdicts(&world), "go -");
}

#[test]
fn queued_nodes_are_tainted_only_while_pods_move_and_have_enough_other_nodes() {
    let tainted = |on_a: &[&str]| {
        let world = pool_of(&["a", "b", "c", "spare"], 1, |w| {
            w.deployment("web", on_a, up()).claim("a", "a", admitted("Drain", 0)).claim("b", "b", up()).claim(
                "c",
                "c",
                up(),
            )
        });
        let verdicts = admit(&world, &Verdicts::new(), &[], at(0)).verdicts;
        ["b", "c"].map(|node| matches!(&verdicts[node], Verdict::Held(hold) if hold.is_upcoming))
    };
    assert_eq!([tainted(&[]), tainted(&["a"])], [[false, false], [true, true]]);
    assert_eq!([tainted(&["a"; 2]), tainted(&["a"; 3])], [[true, false], [false, false]]);
}
