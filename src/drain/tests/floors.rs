//! Steps 1 and 3: floors, budgets, and what is worth waiting for.

use super::*;
use crate::api::ReplicaCount;

#[test]
fn each_kind_of_workload_has_its_floor() {
    let web = |nodes: &[&str], budget: Option<[usize; 3]>| {
        case(|w| {
            budget.into_iter().fold(w.deployment("web", nodes, plain()), |w, it| w.budget("web", "web", it, plain()))
        })
    };
    case(|w| w.deployment("web", &["a"], ready(false))).is("Evict");
    web(&["a", "b"], None).is("Evict");
    web(&["a"], None).is("Release");
    web(&["a"; 5], None).is("Evict Evict Release Release WaitingForReplacement");
    web(&["a"], Some([1, 1, 0])).is("Release");
    web(&["a", "b"], Some([2, 2, 1])).is("Evict");
    web(&["a", "a"], Some([2, 2, 2])).is("Release DisruptionBudget");
    web(&["a", "b"], Some([2, 2, 3])).is("Evict+DisruptionBudget!");
    // Neither would have waited for more than the other's answer.
    web(&["a", "a", "b"], Some([3, 3, 1])).is("Evict -");
    web(&["a"; 2], None).with(json!({"availability": "BudgetsOnly"})).is("Evict Evict").costs("only its budgets");
    web(&["a"], None).with(rule("Evict")).is("Evict").costs("an Evict rule");
    case(|w| w.stateful_set("db", &["a", "a", "b"], plain())).is("Evict WaitingForReplacement");
    case(|w| w.stateful_set("db", &["a"], plain())).is("Evict").costs("StatefulSet shop/db down");
}

#[test]
fn a_budget_over_two_workloads_keeps_a_pod_of_each() {
    let tier = || labelled(json!({"tier": "front"}));
    let selector = spec(json!({"selector": {"matchLabels": {"app": null, "tier": "front"}}}));
    case(|w| {
        w.deployment("api", &["a"], tier()).deployment("web", &["b", "c"], tier()).budget(
            "front",
            "",
            [3, 3, 1],
            selector,
        )
    })
    .is("Release");
}

#[test]
fn a_closed_budget_needs_a_person_unless_an_operator_may_open_it() {
    let db = |extra: Value| case(|w| w.stateful_set("db", &["a", "b"], plain()).budget("db", "db", [2, 2, 2], extra));
    db(plain()).is("Evict+DisruptionBudget!").says("even at full health");
    db(owned_by("Cluster", "db")).after(119).is("Evict+DisruptionBudget").says("its operator");
    db(owned_by("Cluster", "db")).after(120).is("Evict+DisruptionBudget!");

    let mut broken = db(plain());
    broken.world.pod("db-1", "b", &[member_of("db"), crashing()]).budget(
        "db",
        "db",
        [1, 2, 1],
        owned_by("Cluster", "db"),
    );
    broken.is("DisruptionBudget!").says("CrashLoopBackOff");

    let mut primary = db(plain());
    primary.world.pod("db-1", "b", &[owned_by("StatefulSet", "db")]).budget("db", "db", [1, 1, 1], plain());
    primary.is("Evict+DisruptionBudget");

    let failure = json!({"type": "DisruptionAllowed", "reason": "SyncFailed", "message": "no scale subresource"});
    db(json!({"status": {"conditions": [failure]}})).is("DisruptionBudget!").says("no scale subresource");
}

#[test]
fn a_counted_workload_is_not_halved_again_and_again() {
    let herd = |names: &'static [&str]| {
        case(|w| names.iter().fold(w, |w, name| w.pod(name, "a", &[owned_by("Herd", "herd")])))
    };
    let count = herd(&["0", "1", "2", "3"]).plan("a").replica_counts.remove(0);
    assert_eq!(count, ReplicaCount { uid: "herd".into(), workload: "Herd shop/herd".into(), replicas: 4 });

    let mut drain = herd(&["2", "3"]);
    drain.is("Evict WaitingForReplacement");
    drain.world.claim("earlier", "b", json!({"status": {"replicaCounts": [count]}}));
    drain.is("WaitingForReplacement WaitingForReplacement");
    drain.after(120).is("ReplacementFailing! ReplacementFailing!");
}

#[test]
fn a_replacement_waits_for_a_node_only_if_that_is_coming_back() {
    let taint = |key: &str| spec(json!({"taints": [{"key": key, "effect": "NoSchedule"}]}));
    let long_dead =
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": at(-9999)}]}});
    for (other, at_first, later) in [
        (taken_out(), "WaitingForReplacement", "WaitingForReplacement"),
        (taint("node.cilium.io/agent-not-ready"), "WaitingForReplacement", "ReplacementUnschedulable!"),
        (ready(false), "WaitingForReplacement", "ReplacementUnschedulable!"),
        // The scheduler has the last word.
        (plain(), "WaitingForReplacement", "ReplacementUnschedulable!"),
        (long_dead, "ReplacementUnschedulable!", "ReplacementUnschedulable!"),
        (cordoned(), "ReplacementUnschedulable!", "ReplacementUnschedulable!"),
        (taint("gpu"), "Evict", "Evict"),
    ] {
        let mut drain = handing_over("", plain(), unschedulable());
        drain.world.node("b", other.clone()).node("c", taint("gpu"));
        assert_eq!([drain.on("a"), drain.after(120).on("a")], [at_first, later], "{other}");
    }
}

#[test]
fn an_autoscaler_gets_45_seconds_to_answer_and_then_the_time_for_a_node() {
    let lookup = || Lookup::AutoscalerEvents(NAMESPACE.into());
    let said = |reason: &str| {
        let event = object("e", json!({"reason": reason, "involvedObject": {"uid": "web-1"}, "lastTimestamp": at(10)}));
        Answer { events: vec![event], ..Answer::default() }
    };
    let pool_of_one = || {
        let mut drain = handing_over("", spec(json!({"nodeSelector": {"pool": "gpu"}})), unschedulable());
        drain.world.node("a", merged(labelled(json!({"pool": "gpu"})), &spec(json!({"providerID": "cloud://a"}))));
        drain
    };
    pool_of_one().after(45).finds(lookup(), Answer::default()).is("ReplacementUnschedulable").says("to answer");
    let mut unread = pool_of_one();
    unread.finds(lookup(), Answer::default()).after(46).is("ReplacementUnschedulable");
    assert!(unread.plan("a").lookups.contains(&lookup()));
    unread.finds(lookup(), Answer::default()).is("Evict").costs("no other node fits it");
    pool_of_one().after(600).finds(lookup(), said("Nominated")).is("ReplacementUnschedulable").says("is adding");
    pool_of_one().after(910).finds(lookup(), said("TriggeredScaleUp")).is("Evict");
    pool_of_one().after(11).finds(lookup(), said("NotTriggerScaleUp")).is("Evict");

    // No new node has this one's name.
    case(|w| w.node("a", spec(json!({"providerID": "cloud://a"}))).deployment("web", &["a"], only_on("a"))).is("Evict");
}

#[test]
fn a_workload_is_not_counted_while_one_of_its_pods_is_stopping() {
    let mut drain = case(|w| {
        w.pod("new", "a", &[owned_by("Herd", "herd")]).pod("old", "b", &[owned_by("Herd", "herd"), terminating(30)])
    });
    assert_eq!(drain.is("WaitingForReplacement").plan("a").replica_counts, []);
    drain.world.without("old");
    drain.is("Evict").costs("only replica");
}

#[test]
fn nodes_that_may_recover_share_one_patience() {
    let mut drain = handing_over("", plain(), unschedulable());
    drain.world.node("b", ready(false)).node("c", ready(false));
    drain.after(120).is("ReplacementUnschedulable!");
}
