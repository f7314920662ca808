//! Which pods stay, and which need consent.

use super::*;
use crate::{api::OnTimeout, neighbours::DO_NOT_DISRUPT};

#[test]
fn what_stays_and_what_needs_consent() {
    let data = merged(owned_by("Herd", "herd"), &merged(with_data(), &ready(false)));
    let consent =
        |fields: Value| json!({"rules": [merged(json!({"namespaces": [NAMESPACE], "emptyDir": "Evict"}), &fields)]});
    let failed = || json!({"status": {"phase": "Failed"}});
    let kruise = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "DaemonSet", "name": "x", "uid": "x", "controller": true});
    for (pod, drain, expected) in [
        (owned_by("DaemonSet", "agent"), rule("Delete"), "Stay"),
        (owned_by("DaemonSet", "deleted"), plain(), "Unmanaged!"),
        (json!({"metadata": {"ownerReferences": [kruise]}}), plain(), "Stay"),
        (annotated("kubernetes.io/config.mirror", "x"), plain(), "Stay"),
        (json!({"status": {"phase": "Succeeded"}}), plain(), "Stay"),
        (merged(terminating(30), &failed()), plain(), "-"),
        (merged(terminating(0), &failed()), plain(), "-"),
        (merged(terminating(0), &merged(failed(), &json!({"metadata": {"finalizers": ["x"]}}))), plain(), "Stay"),
        (plain(), plain(), "Unmanaged!"),
        (plain(), json!({"unmanagedPods": "Evict"}), "Evict"),
        (plain(), rule("Evict"), "Evict"),
        (plain(), rule("Move"), "Unmanaged!"),
        (plain(), json!({"rules": [{"action": "Delete"}]}), "Unmanaged!"),
        (plain(), json!({"rules": [{"podSelector": {}, "action": "Evict"}]}), "Unmanaged!"),
        (plain(), rule("Skip"), "Stay"),
        (data.clone(), rule("Delete"), "LocalData!"),
        (data.clone(), json!({"emptyDir": "Evict"}), "Evict"),
        (data.clone(), consent(plain()), "Evict"),
        (data.clone(), consent(json!({"volumes": ["data"]})), "Evict"),
        (data.clone(), consent(json!({"volumes": ["other"]})), "LocalData!"),
        (data.clone(), consent(json!({"namespaces": ["other"]})), "LocalData!"),
        (data.clone(), merged(consent(json!({"emptyDir": "Block"})), &json!({"emptyDir": "Evict"})), "LocalData!"),
        // Consent is not a Move rule.
        (merged(data, &annotated(DO_NOT_DISRUPT, "true")), consent(plain()), "WaitingForCompletion!"),
    ] {
        let cluster = case(|w| w.put::<DaemonSet>(NAMESPACE, "agent", &[]).pod("p", "a", std::slice::from_ref(&pod)));
        assert_eq!(cluster.with(drain.clone()).on("a"), expected, "{pod} {drain}");
    }
}

#[test]
fn a_pod_that_lingers_says_why() {
    let mut slow = case(|w| w.pod("p", "a", &[terminating(60)]));
    slow.after(2).is("-");
    slow.after(67).is("Terminating").says("ends at 2027-01-04T12:01:00Z");
    slow.after(1).is("StuckTerminating!");
    case(|w| w.pod("p", "a", &[terminating(60)]).node("a", ready(false))).is("NodeUnreachable");
    case(|w| w.pod("p", "a", &[]).put::<Namespace>("", NAMESPACE, &[terminating(0)])).is("NamespaceTerminating");
}

#[test]
fn a_workload_that_keeps_coming_back_is_left_alone_after_a_few_tries_however_quick() {
    let mut drain = case(|w| w);
    for (round, expected) in ["Evict", "Evict", "Evict", "Evict", "KeepsReturning!"].into_iter().enumerate() {
        drain.world.pods = Default::default();
        drain.world.pod(&format!("p{round}"), "a", &[owned_by("Herd", "herd"), ready(false)]);
        drain.is(expected);
        drain.answer(Outcome::Accepted);
    }
}

#[test]
fn force_passes_budgets_and_waits_but_not_consent() {
    let waiting = annotated(DO_NOT_DISRUPT, "true");
    let blocked =
        case(|w| w.deployment("db", &["a"], waiting).budget("db", "db", [1, 1, 1], plain()).pod("lone", "a", &[]));
    Case { forced: true, ..blocked }.is("Delete Unmanaged!");
}

#[test]
fn only_the_volumes_of_pods_that_left_are_waited_for() {
    let drain = case(|w| {
        w.put::<DaemonSet>(NAMESPACE, "agent", &[]).pod(
            "agent",
            "a",
            &[
                owned_by("DaemonSet", "agent"),
                spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "logs"}}]})),
            ],
        );
        w.put::<VolumeClaim>(NAMESPACE, "logs", &[spec(json!({"volumeName": "kept"}))]);
        ["kept", "moved"].iter().fold(w, |w, volume| {
            w.put::<Attachment>(
                "",
                volume,
                &[spec(json!({"attacher": "csi", "nodeName": "a", "source": {"persistentVolumeName": volume}}))],
            )
        })
    });
    assert_eq!(
        drain.plan("a").blockers().map(|blocker| blocker.subject()).collect::<Vec<_>>(),
        ["VolumeAttachment moved"]
    );
}

#[test]
fn overlapping_policies_give_the_more_cautious_value_and_the_claim_comes_first() {
    let drain = case(|w| {
        w.policy("bold", json!({"drain": {"unmanagedPods": "Evict", "timeout": "1m", "onTimeout": "Force", "rules": [{"action": "Delete"}]}}));
        w.policy("shy", json!({"drain": {"unmanagedPods": "Block", "timeout": "1h", "onTimeout": "Release", "rules": [{"action": "Wait"}]}}));
        w.pod("p", "a", &[])
    });
    let options = drain.options(drain.world.nodes.named("a").unwrap());
    assert_eq!((options.timeout.to_string().as_str(), options.on_timeout), ("1h", OnTimeout::Release));
    drain.is("WaitingForCompletion!");
    let mut drain = drain.with(rule("Delete"));
    drain.is("Delete");
    drain.world.policy("strict", json!({"forbidForce": true}));
    drain.is("Evict");
}
