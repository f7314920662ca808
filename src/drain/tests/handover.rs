//! Step 2, and the way back from it.

use super::*;

fn lone(pod: Value, change: impl FnOnce(&mut World) -> &mut World) -> Case {
    case(|w| {
        for node in ["a", "b", "c"] {
            w.node(node, labelled(json!({"zone": "z"})));
        }
        change(w.deployment("web", &["a"], pod))
    })
}

#[test]
fn a_handover_is_tried_only_where_a_rollout_would_run_both_pods() {
    let hash = json!({"pod-template-hash": "rs"});
    let volume = || spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}));
    let surge = |pods: &str| json!({"rollingUpdate": {"maxSurge": pods}});
    let mode = |mode: &str| [spec(json!({"accessModes": [mode]}))];
    let service = |selector: &Value| [spec(json!({"selector": selector}))];
    let peer = json!({"egress": [{"to": [{"podSelector": {"matchLabels": hash}, "namespaceSelector": {}}]}]});
    lone(plain(), |w| w.strategy("web", json!({"type": "Recreate"}))).is("Evict").costs("strategy");
    lone(plain(), |w| w.strategy("web", surge("0%"))).is("Evict");
    lone(plain(), |w| w.strategy("web", surge("1%"))).is("Release");
    lone(volume(), |w| w.put::<VolumeClaim>(NAMESPACE, "data", &mode("ReadWriteOnce")))
        .is("Evict")
        .costs("volume data");
    lone(volume(), |w| w.put::<VolumeClaim>(NAMESPACE, "data", &mode("ReadWriteMany"))).is("Release");
    lone(spec(json!({"volumes": [{"name": "v", "iscsi": {}}]})), |w| w).is("Evict");
    lone(plain(), |w| w.put::<Service>(NAMESPACE, "web", &service(&hash))).is("Evict").costs("Service shop/web");
    lone(plain(), |w| w.put::<Service>(NAMESPACE, "web", &service(&json!({"pod-template-hash": "x"})))).is("Release");
    lone(plain(), |w| w.put::<NetworkPolicy>("elsewhere", "out", &[spec(peer)])).is("Evict");
    lone(one_per("zone", "web"), |w| w).is("Evict").costs("anti-affinity");
    lone(one_per("host", "web"), |w| w).is("Release");
    let failed = [replica_of("web"), one_per("host", "web"), json!({"status": {"phase": "Failed"}})];
    lone(one_per("host", "web"), |w| w.pod("old-b", "b", &failed).pod("old-c", "c", &failed)).is("Release");
}

#[test]
fn the_surge_is_shared_by_all_drains_and_free_again_once_an_eviction_is_accepted() {
    let mut drain = case(|w| {
        w.node("b", taken_out()).deployment("web", &["a", "b"], plain()).budget("web", "web", [2, 2, 2], plain())
    });
    assert_eq!(drain.is("Release").on("b"), "Release");
    drain.world.pod("web-0", "a", &[released()]).pod("web-2", "c", &[replica_of("web"), ready(false)]);
    assert_eq!(drain.on("b"), "DisruptionBudget");
    drain.world.pod("web-2", "c", &[replica_of("web")]).budget("web", "web", [3, 3, 2], plain());
    assert_eq!(drain.answer(Outcome::Accepted).on("b"), "Release");
}

#[test]
fn no_pod_is_touched_while_its_owner_is_about_to_remove_some() {
    let three = |change: fn(&mut World) -> &mut World| case(|w| change(w.deployment("web", &["a"; 3], plain())));
    let waiting = "WaitingForReplacement WaitingForReplacement WaitingForReplacement";
    three(|w| w.put::<Deployment>(NAMESPACE, "web", &[spec(json!({"replicas": 1}))])).is(waiting).says("scaling");
    three(|w| {
        w.put::<Deployment>(NAMESPACE, "web", &[spec(json!({"replicas": 3})), json!({"metadata": {"generation": 2}})])
    })
    .is(waiting);
    three(|w| w.pod("web-3", "b", &[replica_of("web")])).is(waiting);
}

#[test]
fn a_released_pod_serves_until_its_replacement_is_available() {
    let stopped =
        json!({"metadata": {"annotations": {marks::START_FAILURE: "no addresses"}}, "status": {"phase": "Failed"}});
    handing_over("b", plain(), ready(false)).is("WaitingForReplacement").says("Waiting for shop/web-1");
    handing_over("b", plain(), ready(false)).after(121).is("ReplacementFailing!");
    let slow = spec(json!({"containers": [{"startupProbe": {"periodSeconds": 10, "failureThreshold": 30}}]}));
    handing_over("b", slow, ready(false)).after(400).is("WaitingForReplacement");
    handing_over("", needing(9), unschedulable()).is("ReplacementUnschedulable!").says("Insufficient cpu.");
    handing_over("b", plain(), crashing()).is("ReplacementFailing!").says("CrashLoopBackOff");
    handing_over("b", plain(), stopped).is("ReplacementFailing!");
    handing_over("b", plain(), plain()).is("Evict");

    let mut warming = handing_over("b", plain(), plain());
    warming.world.put::<Deployment>(NAMESPACE, "web", &[spec(json!({"replicas": 1, "minReadySeconds": 30}))]);
    warming.after(30).is("WaitingForReplacement").says("minReadySeconds");
    warming.after(1).is("Evict");

    let mut uncounted = handing_over("b", plain(), plain());
    uncounted.world.budget("web", "web", [1, 2, 1], plain());
    uncounted.is("-");
    uncounted.after(2).is("DisruptionBudget").says("count the replacement");
}

#[test]
fn a_refused_handover_stalls_a_lone_replica_and_lets_several_go_on() {
    let denied = || Outcome::Refused(Refusal::Denied("labels are frozen".into()));
    let mut lone = case(|w| w.deployment("web", &["a"], plain()));
    lone.answer(denied()).is("HandoverRefused!").says("labels are frozen");
    lone.after(1).is("Release+HandoverRefused!");

    let mut two =
        case(|w| w.deployment("web", &["a", "b"], plain()).pod("web-1", "b", &[replica_of("web"), ready(false)]));
    two.answer(denied()).is("WaitingForReplacement");
    two.world.pod("web-1", "b", &[replica_of("web")]);
    two.is("Evict");
}

#[test]
fn a_released_pod_is_given_back_when_no_drain_or_no_owner_wants_it() {
    let midway = || handing_over("b", plain(), ready(false));
    let (mut drain, skipping) = (midway(), midway().with(rule("Skip")).plan("a"));
    assert_eq!([drain.undo(&[]), drain.undo(&[&skipping])], ["Restore", "Restore"]);
    assert_eq!(drain.undo(&[&skipping, &drain.plan("a")]), "", "one claim must not undo another's handover");

    // A rollout has scaled its ReplicaSet to zero.
    drain.world.put::<ReplicaSet>(NAMESPACE, "web-rs", &[owned_by("Deployment", "web")]).without("web-1");
    drain.world.put::<ReplicaSet>(NAMESPACE, "web-v2", &[owned_by("Deployment", "web"), spec(json!({"replicas": 1}))]);
    assert_eq!(drain.is("WaitingForReplacement").undo(&[]), "WaitingForReplacement");
    let changes: [fn(&mut World) -> &mut World; 3] = [
        |w| w.deployment("web", &[], plain()),
        |w| w.strategy("web", json!({"type": "Recreate"})),
        |w| w.pod("web-2", "b", &[owned_by("ReplicaSet", "web-v2")]),
    ];
    for change in changes {
        let changed = Case { world: change(&mut drain.world.clone()).clone(), ..midway() };
        assert_eq!(changed.undo(&[&changed.plan("a")]), "Restore");
    }

    // Its ReplicaSet deleted it just as it was released, and waits to see that.
    let deleted = handing_over("b", terminating(30), plain());
    assert_eq!(deleted.undo(&[&deleted.plan("a")]), "Restore");
}

#[test]
fn restoring_undoes_a_release_exactly() {
    for note in ["note", crate::neighbours::PREFER_NO_EVICTION] {
        let mut original = manifest(NAMESPACE, "web-0", &[replica_of("web"), annotated(note, "kept")]);
        let owners = original["metadata"]["ownerReferences"].as_array_mut().unwrap();
        owners.insert(0, json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "x", "uid": "x"}));
        let pod = |manifest: &Value| serde_json::from_value::<Pod>(manifest.clone()).unwrap();
        let release = crate::drain::handover::release(&pod(&original), &lone(plain(), |w| w).world);
        let Some(Action::Release { patch, .. }) = release else { panic!("{release:?}") };
        let released = merged(original.clone(), &patch);
        assert_eq!(&*pod(&released).controller().unwrap().kind, "Deployment");
        assert!(
            pod(&released).labels.get(marks::TEMPLATE_HASH).is_none() && pod(&released).lifecycle.shuns_descheduler
        );
        assert_eq!(merged(released.clone(), &crate::drain::handover::restore(&pod(&released)).unwrap()), original);
    }
}

#[test]
fn a_quota_without_room_leaves_a_workload_to_evictions_and_stalls_it_only_while_it_is_full() {
    let quota = |pods: &str| Answer {
        quotas: vec![object("tight", json!({"status": {"hard": {"pods": pods}}}))],
        ..Answer::default()
    };
    let lookup = || Lookup::Quotas(NAMESPACE.into());
    let two = || case(|w| w.deployment("web", &["a", "a"], plain()));
    two().finds(lookup(), quota("4")).is("Evict Release");
    two().finds(lookup(), quota("2")).is("Evict WaitingForReplacement");

    let mut refused = two();
    let failure =
        json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: tight, requested: pods=1"});
    let set =
        [spec(json!({"replicas": 2})), owned_by("Deployment", "web"), json!({"status": {"conditions": [failure]}})];
    refused.world.put::<ReplicaSet>(NAMESPACE, "web-rs", &set).without("web-0");
    refused.finds(lookup(), quota("2")).is("WaitingForReplacement");
    refused.world.pod("web-1", "a", &[released()]);
    refused.finds(lookup(), quota("1")).is("ReplacementFailing!").says("exceeded quota");
}

#[test]
fn refused_handovers_are_tried_again_within_the_surge() {
    let mut drain = case(|w| w.deployment("web", &["a"; 2], plain()).budget("web", "web", [2, 2, 2], plain()));
    let denied = || Outcome::Refused(Refusal::Denied("labels are frozen".into()));
    drain.answer(denied()).answer(denied()).after(1).is("Release+DisruptionBudget! DisruptionBudget!").says("frozen");
}

#[test]
fn nobody_is_called_between_one_handover_and_the_next() {
    let mut drain = case(|w| {
        w.deployment("web", &["a"; 2], plain()).pod("web-0", "a", &[released()]).pod(
            "web-2",
            "b",
            &[replica_of("web")],
        );
        w.budget("web", "web", [3, 2, 2], plain())
    });
    let decision = drain.is("Evict DisruptionBudget").plan("a").decisions.remove(0);
    drain.ledger.begin(&decision, decision.action.as_ref().unwrap(), &drain.world, at(0));
    drain.is("- DisruptionBudget").says("Waiting for shop/web-0 to leave");
}
