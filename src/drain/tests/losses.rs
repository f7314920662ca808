//! Steps 4 and 5: the last floor, and losses.

use super::*;

/// A Deployment of four pods that each fill a node. `missing` describes the two that have been evicted.
fn at_half(left: [&str; 2], missing: Value) -> Case {
    case(|w| {
        w.deployment("web", &[left[0], left[1], "", ""], needing(3)).strategy("web", json!({"type": "Recreate"}));
        w.pod("web-2", "", &[replica_of("web"), needing(3), unschedulable()]);
        w.pod("web-3", "", &[replica_of("web"), needing(3), missing]).pod("full-b", "b", &[needing(2)]).pod(
            "full-c",
            "c",
            &[needing(2)],
        )
    })
}

#[test]
fn the_last_floor_is_only_for_pods_that_will_fit_when_this_node_is_back() {
    at_half(["a", "b"], unschedulable()).is("Evict").costs("degraded to 1 of 4");
    at_half(["a", "b"], merged(crashing(), &spec(json!({"nodeName": "c"})))).is("ReplacementFailing!");
    at_half(["a", "b"], merged(unschedulable(), &merged(needing(9), &labelled(json!({"v": "2"})))))
        .is("ReplacementUnschedulable!");
    // The last pod could not follow.
    at_half(["a", "a"], unschedulable()).is("ReplacementUnschedulable! ReplacementUnschedulable!");

    let mut retiring = at_half(["a", "b"], unschedulable());
    retiring.world.claim("machine", "a", labelled(json!({marks::MACHINE: "m"})));
    retiring.is("ReplacementUnschedulable!");
    let mut budgeted = at_half(["a", "b"], unschedulable());
    budgeted.world.budget("web", "web", [2, 4, 2], plain());
    budgeted.is("DisruptionBudget!").says("Insufficient cpu");
}

#[test]
fn a_stateful_set_keeps_a_majority_unless_its_pods_are_tied_here() {
    let set = |nodes: &[&str], pod: Value, first: Value| {
        case(|w| {
            w.stateful_set("db", nodes, pod.clone()).pod("db-0", "", &[member_of("db"), pod, first]);
            w.pod("full-b", "b", &[needing(4)]).pod("full-c", "c", &[needing(4)])
        })
    };
    set(&["", "a", "b", "b", "c"], needing(1), unschedulable()).is("Evict").costs("degraded to 3 of 5");
    set(&["", "a", "b"], needing(1), unschedulable()).is("ReplacementUnschedulable!");
    set(&["", "a", "b"], only_on("a"), unschedulable()).is("Evict").costs("degraded to 1 of 3");
    // With its sibling healthy, it would not go below its floor.
    set(&["", "a", "b"], only_on("a"), merged(crashing(), &spec(json!({"nodeName": "c"})))).is("ReplacementFailing!");
}

#[test]
fn a_lone_replica_that_has_to_go_down_waits_until_it_can_restart() {
    let mut drain = case(|w| w.stateful_set("db", &["a"], plain()).node("b", taken_out()).node("c", cordoned()));
    assert_eq!(
        drain.is("WaitingForReplacement").plan("a").blockers().next().unwrap().waits_for_node.as_deref(),
        Some("b")
    );
    drain.world.node("b", plain());
    drain.is("Evict");
}

#[test]
fn a_pod_with_a_device_is_tied_to_where_that_is() {
    let lookup = || Lookup::DeviceClaims(NAMESPACE.into());
    let with_claim =
        || case(|w| w.deployment("web", &["a"], spec(json!({"resourceClaims": [{"resourceClaimName": "gpu"}]}))));
    let allocated = |allocation: Value| Answer {
        device_claims: vec![object("gpu", json!({"status": {"allocation": allocation}}))],
        ..Answer::default()
    };
    let here =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]});
    assert!(with_claim().is("WaitingForReplacement").plan("a").lookups.contains(&lookup()));
    with_claim().finds(lookup(), allocated(json!({"nodeSelector": here}))).is("Evict").costs("its ResourceClaim");
    with_claim().finds(lookup(), allocated(plain())).is("Release");
    with_claim().finds(lookup(), Answer::default()).is("Release");
}

#[test]
fn a_leader_goes_only_on_all_the_evidence() {
    let restarted = merged(ready(false), &json!({"status": {"containerStatuses": [{"restartCount": 1}]}}));
    for (holder, max_unavailable, successor, second, expected) in [
        ("web-0_5f2c", 1, ready(false), 121, "Evict"),
        ("web-0_5f2c", 1, ready(false), 120, "WaitingForReplacement"),
        ("web-01_5f2c", 1, ready(false), 121, "ReplacementFailing!"),
        ("web-0_5f2c", 0, ready(false), 121, "ReplacementFailing!"),
        ("web-0_5f2c", 1, restarted, 121, "ReplacementFailing!"),
    ] {
        let mut drain = handing_over("b", plain(), successor);
        drain.world.strategy("web", json!({"rollingUpdate": {"maxUnavailable": max_unavailable}}));
        let leases = vec![object("lock", spec(json!({"holderIdentity": holder})))];
        drain.finds(Lookup::Leases, Answer::default()).after(second);
        if expected == "Evict" {
            drain.is("WaitingForReplacement").says("an answer");
        }
        drain.finds(Lookup::Leases, Answer { leases, ..Answer::default() }).is(expected);
    }
}

#[test]
fn a_pod_follows_the_one_that_it_must_run_beside() {
    let term = json!({"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "db"}}});
    let beside_db =
        spec(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}));
    let mut drain = case(|w| w.stateful_set("db", &["a"], plain()).deployment("web", &["a"], beside_db));
    drain.is("Evict WaitingForReplacement").says("shop/db-0");
    drain.world.stateful_set("db", &["b"], plain());
    drain.is("Release");
}

#[test]
fn a_replacement_that_is_broken_does_not_make_a_loss_unavoidable() {
    let mut drain = handing_over("b", one_per("host", "web"), crashing());
    drain.world.node("c", spec(json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]})));
    drain.is("ReplacementFailing!");

    // Between two crashes it runs.
    let run = json!({"terminated": {"exitCode": 1, "startedAt": at(0), "finishedAt": at(3)}});
    let container = json!({"restartCount": 2, "state": {"running": {}}, "lastState": run});
    handing_over("b", plain(), merged(ready(false), &json!({"status": {"containerStatuses": [container]}})))
        .is("ReplacementFailing!");
}

#[test]
fn a_sibling_that_is_missing_for_reasons_of_its_own_is_not_tied_here() {
    let set = |pod: Value, missing: Value| {
        case(|w| {
            w.nodes.remove(&"".into(), &"c".into());
            w.stateful_set("db", &["a", "b", ""], pod).pod("db-2", "", &[member_of("db"), unschedulable(), missing])
        })
    };
    set(only_on("a"), only_on("c")).is("ReplacementUnschedulable!");
    set(one_per("host", "db"), one_per("host", "db")).is("ReplacementUnschedulable!");
}

#[test]
fn a_loss_whose_eviction_keeps_failing_is_tried_again() {
    let mut drain = case(|w| w.stateful_set("db", &["a"], plain()).stateful_set("queue", &["a"], plain()));
    for _ in 0..5 {
        drain.answer(Outcome::Refused(Refusal::Failed("failed calling webhook".into()))).after(30);
    }
    drain.is("Evict+EvictionError! Evict+EvictionError!");
}
