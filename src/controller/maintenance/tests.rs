//! The status of a claim on node `a`, from what is known about it.

use serde_json::{Value, json};

use super::{
    observe::{LiveRead, plan_for},
    standing::{Standing, wanted_marks},
    status::{Facts, Urgency},
};
use crate::{
    admission::{Verdicts, admit},
    api::{NodeMaintenanceStatus, Phase, condition, marks},
    cluster::{World, model::*},
    drain::{Ledger, node_marks::Marks},
    fixtures::*,
};

fn draining(claim: Value) -> World {
    let mut world = World::with_nodes(&["b"]);
    world.node("a", cordoned()).claim("claim", "a", merged(admitted("Drain", 0), &claim));
    world
}

/// `live` is the cluster that a live read found, if one was made.
fn facts(world: &World, live: Option<&World>, second: i64) -> Facts {
    let verdicts = admit(world, &Verdicts::new(), &[], at(second)).verdicts;
    let standing = Standing::of(world.claims.named("claim").unwrap(), verdicts.get("claim"), world, at(second));
    let live = live.map(|live| LiveRead {
        node: live.nodes.named("a").map(|node| Node::clone(node)),
        pods: live.pods.by("a").iter().map(|pod| Pod::clone(pod)).collect(),
    });
    plan_for(standing, world, &Ledger::default(), live.as_ref(), at(second))
}

fn true_conditions(facts: &Facts, second: i64) -> String {
    let conditions = facts.status(at(second)).unwrap().conditions;
    assert_eq!(conditions.len(), 5);
    conditions.into_iter().filter(|found| found.status == "True").map(|found| found.type_).collect::<Vec<_>>().join(" ")
}

fn store(world: &mut World, status: NodeMaintenanceStatus) {
    let claim = Claim::clone(world.claims.named("claim").unwrap());
    world.claims.insert(Claim { status, ..claim }.into());
}

fn once_ready(claim: Value) -> World {
    let mut world = draining(claim);
    let status = facts(&world, Some(&world), 1).status(at(1)).unwrap();
    store(&mut world, status);
    world
}

#[test]
fn ready_needs_a_live_read_that_agrees_with_the_cache() {
    let mut world = draining(json!({}));
    world.put::<DaemonSet>(NAMESPACE, "agent", &[]);
    let differing = |change: fn(&mut World) -> &mut World| change(&mut world.clone()).clone();
    assert!(facts(&world, None, 1).wants_proof());
    for (live, expected) in [
        (None, "Admitted Cordoned"),
        (Some(differing(|w| w.pod("late", "a", &[]))), "Admitted Cordoned"),
        (Some(differing(|w| w.node("a", json!({})))), "Admitted Cordoned"),
        (
            Some(differing(|w| w.node("a", merged(cordoned(), &json!({"metadata": {"uid": "successor"}}))))),
            "Admitted Cordoned",
        ),
        (Some(differing(|w| w.daemon("agent", "a", json!({})))), "Admitted Cordoned Drained Ready"),
    ] {
        assert_eq!(true_conditions(&facts(&world, live.as_ref(), 1), 1), expected);
    }
}

#[test]
fn ready_is_retracted_before_anything_else_is_done() {
    let changes: [fn(&mut World); 4] = [
        |w| _ = w.pod("late", "a", &[]),
        |w| _ = w.node("a", json!({})),
        |w| w.nodes = Default::default(),
        |w| _ = w.claims.insert(Claim { generation: 2, ..Claim::clone(w.claims.named("claim").unwrap()) }.into()),
    ];
    assert_eq!(facts(&once_ready(json!({})), None, 9999).change(at(9999)), None, "nothing to write, and no timeout");
    for change in changes {
        let mut world = once_ready(json!({}));
        change(&mut world);
        let (status, urgency) = facts(&world, None, 2).change(at(2)).unwrap();
        assert_eq!(
            (condition::is_true(&status.conditions, condition::READY), urgency),
            (false, Urgency::BeforeNodeChanges)
        );
    }
}

#[test]
fn a_timeout_stalls_or_releases_and_turns_nothing_else_true() {
    for (on_timeout, second, expected, holds) in [
        ("Hold", 59, "Admitted Cordoned", true),
        ("Hold", 60, "Admitted Cordoned Stalled", true),
        ("Force", 60, "Admitted Cordoned Stalled", true),
        ("Release", 60, "Cordoned Stalled", false),
    ] {
        let mut world = draining(json!({"spec": {"drain": {"timeout": "1m", "onTimeout": on_timeout}}}));
        let facts = facts(world.pod("slow", "a", &[owned_by("Job", "slow")]), None, second);
        assert_eq!(
            (true_conditions(&facts, second).as_str(), facts.standing.holds_node()),
            (expected, holds),
            "{on_timeout}"
        );
    }
}

#[test]
fn a_queue_stalls_only_while_it_is_open_and_has_not_moved() {
    for (paused, moved, expected) in [(false, 0, "Stalled"), (false, 30, ""), (true, 0, "")] {
        let mut world = World::with_nodes(&["a", "b"]);
        world.policy("pool", json!({"maxUnavailable": 1, "paused": paused})).claim(
            "ahead",
            "b",
            admitted("Drain", moved),
        );
        world.claim("claim", "a", json!({"spec": {"drain": {"timeout": "1m"}}, "status": {"queuedSince": at(0)}}));
        assert_eq!(true_conditions(&facts(&world, None, 60), 60), expected);
    }
}

#[test]
fn the_cordon_waits_for_the_admission_to_be_stored() {
    let mut world = World::with_nodes(&["a"]);
    let first = facts(world.claim("claim", "a", json!({})), None, 0);
    assert_eq!(wanted_marks([&first.standing].into_iter()), Marks::default());
    store(&mut world, first.status(at(0)).unwrap());
    assert!(wanted_marks([&facts(&world, None, 0).standing].into_iter()).cordoned);
}

#[test]
fn a_deleted_claim_holds_its_node_until_return_when_is_met() {
    for (boot, version, is_ready, holds) in [
        ("", "v1.34.3", true, true),
        ("new", "v1.34.30", true, true),
        ("new", "v1.34.3", false, true),
        ("new", "v1.34.3-eks-1", true, false),
    ] {
        let mut world = once_ready(json!({"spec": {"returnWhen": {"rebooted": true, "kubeletVersion": "1.34.3"}}}));
        let mut claim = Claim::clone(world.claims.named("claim").unwrap());
        claim.meta.deleted = Some(at(2));
        world.claims.insert(claim.into());
        world.node(
            "a",
            merged(ready(is_ready), &json!({"status": {"nodeInfo": {"bootID": boot, "kubeletVersion": version}}})),
        );
        let facts = facts(&world, None, 3);
        assert_eq!(
            (facts.standing.holds_node(), facts.status(at(3)).unwrap().phase),
            (holds, Some(Phase::Returning)),
            "{boot} {version}"
        );
    }
}

#[test]
fn status_stays_small_and_still_with_500_blocked_pods() {
    let mut world = draining(json!({}));
    (0..500).for_each(|index| _ = world.pod(&format!("bare-{index}"), "a", &[]));
    let status = facts(&world, None, 1).status(at(1)).unwrap();
    assert_eq!((status.blockers.len(), status.blocker_count), (20, 500));
    assert!(json!(status).to_string().len() < 8000);
    store(&mut world, status);
    assert_eq!(facts(&world, None, 2).change(at(2)), None);
}

#[test]
fn only_drydocks_own_marks_come_off() {
    let theirs = json!({"metadata": {"labels": {marks::EXCLUDE_FROM_BALANCERS: ""}},
        "spec": {"unschedulable": true, "taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
    for before in [theirs, json!({"metadata": {"labels": {}}, "spec": {"taints": []}})] {
        let original = manifest("", "a", &[before, json!({"metadata": {"annotations": {}}})]);
        let apply = |manifest: Value, marks: Marks| {
            let patch = marks.patch(&serde_json::from_value(manifest.clone()).unwrap(), at(0));
            merged(manifest, &patch.unwrap())
        };
        let marked = apply(original.clone(), Marks { cordoned: true, upcoming: true, out_of_balancers: true });
        assert_eq!(marked["spec"]["unschedulable"], true);
        assert_eq!(apply(marked, Marks::default()), original);
    }
}
