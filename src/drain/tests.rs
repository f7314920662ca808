//! Each case drains node `a`, and reads as a cluster and what happens to its pods.

use serde_json::{Value, json};

use super::{preview::Forecast, *};
use crate::{
    api::{DrainSpec, OnTimeout, marks},
    cluster::{World, model::*},
    fixtures::*,
};

struct Case {
    world: World,
    spec: Value,
    ledger: Ledger,
    second: i64,
    forced: bool,
}

fn case(build: impl FnOnce(&mut World) -> &mut World) -> Case {
    let mut world = World::with_nodes(&["b", "c"]);
    build(world.node("a", cordoned()));
    Case { world, spec: json!({}), ledger: Ledger::default(), second: 0, forced: false }
}

impl Case {
    fn with(self, spec: Value) -> Self {
        Self { spec, ..self }
    }

    fn options(&self, node: &Node) -> Options {
        Options::resolve(Some(&serde_json::from_value::<DrainSpec>(self.spec.clone()).unwrap()), node, &self.world)
    }

    fn plan(&self, node: &str) -> Plan {
        let (world, node) = (&self.world, self.world.nodes.named(node).unwrap());
        let (options, ledger) = (&self.options(node), &self.ledger);
        Drain { world, node, options, ledger, started: at(0), forced: self.forced, now: at(self.second) }.plan()
    }

    fn on(&self, node: &str) -> String {
        describe(&self.plan(node))
    }

    #[track_caller]
    fn is(&self, expected: &str) -> &Self {
        assert_eq!(self.on("a"), expected);
        self
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        let messages: Vec<_> = self.plan("a").blockers().map(ToString::to_string).collect();
        assert!(messages.iter().any(|message| message.contains(words)), "{messages:#?}");
        self
    }

    /// Sends what the plan calls for, and takes this answer to each.
    fn answer(&mut self, outcome: Outcome) -> &mut Self {
        for decision in self.plan("a").decisions {
            if let Some(action) = &decision.action {
                self.ledger.begin(&decision, action, at(self.second));
                self.ledger.finish(&decision.pod.meta.uid, outcome.clone(), at(self.second));
            }
        }
        self
    }

    fn after(&mut self, seconds: i64) -> &mut Self {
        self.second += seconds;
        self
    }
}

/// For each pod: its action, its blocker, both, "Stay", or "-".
fn describe(plan: &Plan) -> String {
    let word = |value: String| value.split(|c: char| !c.is_alphabetic()).next().unwrap().to_string();
    let describe = |decision: &Decision| {
        let action = decision.action.iter().map(|action| word(format!("{action:?}")));
        let parts: Vec<_> =
            action.chain(decision.blocker.iter().map(|blocker| format!("{:?}", blocker.reason))).collect();
        if parts.is_empty() { if decision.has_to_leave() { "-" } else { "Stay" }.into() } else { parts.join("+") }
    };
    plan.decisions.iter().map(describe).collect::<Vec<_>>().join(" ")
}

fn plain() -> Value {
    json!({})
}

fn spec(fields: Value) -> Value {
    json!({"spec": fields})
}

fn terminating(grace: i64) -> Value {
    json!({"metadata": {"deletionTimestamp": at(grace), "deletionGracePeriodSeconds": grace}})
}

fn rule(action: &str) -> Value {
    json!({"rules": [{"namespaces": [NAMESPACE], "action": action}]})
}

fn released() -> Value {
    let record = json!({"podTemplateHash": "rs", "owner": replica_of("web")["metadata"]["ownerReferences"][0]});
    [labelled(json!({"app": "web"})), annotated(marks::HANDOVER, &record.to_string())]
        .iter()
        .fold(owned_by("Deployment", "web"), merged)
}

#[test]
fn what_stays_and_what_needs_consent() {
    let disk = spec(json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}));
    let job = |extra: Value| merged(owned_by("Job", "report"), &extra);
    for (pod, drain, expected) in [
        (owned_by("DaemonSet", "agent"), rule("Delete"), "Stay"),
        (annotated("kubernetes.io/config.mirror", "x"), plain(), "Stay"),
        (json!({"status": {"phase": "Succeeded"}}), plain(), "Stay"),
        (merged(terminating(30), &json!({"status": {"phase": "Failed"}})), plain(), "-"),
        (merged(terminating(0), &json!({"status": {"phase": "Failed"}})), plain(), "-"),
        (
            merged(terminating(0), &json!({"metadata": {"finalizers": ["x"]}, "status": {"phase": "Failed"}})),
            plain(),
            "Stay",
        ),
        (plain(), plain(), "Unmanaged"),
        (plain(), json!({"unmanagedPods": "Evict"}), "Evict"),
        (plain(), rule("Evict"), "Evict"),
        (plain(), rule("Move"), "Unmanaged"),
        (plain(), json!({"rules": [{"action": "Delete"}]}), "Unmanaged"),
        (plain(), json!({"rules": [{"podSelector": {}, "action": "Evict"}]}), "Unmanaged"),
        (plain(), rule("Skip"), "Stay"),
        (job(disk.clone()), rule("Delete"), "LocalData"),
        (job(disk.clone()), json!({"emptyDir": "Evict"}), "Evict"),
        (job(merged(disk.clone(), &annotated(crate::neighbours::SAFE_TO_EVICT, "true"))), plain(), "Evict"),
        (job(merged(disk.clone(), &annotated(crate::neighbours::SAFE_TO_EVICT_VOLUMES, "a, tmp"))), plain(), "Evict"),
        (job(spec(json!({"volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory"}}]}))), plain(), "Evict"),
        (job(annotated(crate::neighbours::DO_NOT_DISRUPT, "true")), plain(), "WaitingForCompletion"),
        (job(annotated(crate::neighbours::SAFE_TO_EVICT, "false")), plain(), "WaitingForCompletion"),
        (job(annotated(crate::neighbours::SAFE_TO_EVICT, "false")), rule("Move"), "Evict"),
    ] {
        assert_eq!(
            case(|w| w.pod("p", "a", std::slice::from_ref(&pod))).with(drain.clone()).on("a"),
            expected,
            "{pod} {drain}"
        );
    }
}

#[test]
fn force_passes_budgets_and_waits_but_not_consent() {
    let waiting = annotated(crate::neighbours::DO_NOT_DISRUPT, "true");
    let blocked =
        case(|w| w.deployment("db", &["a"], waiting).budget("db", "db", [1, 1, 1], plain()).pod("lone", "a", &[]));
    Case { forced: true, ..blocked }.is("Delete Unmanaged");
}

#[test]
fn the_availability_table() {
    let pinned = || spec(json!({"nodeSelector": {"host": "a"}}));
    case(|w| w.deployment("web", &["a"], ready(false))).is("Evict");
    case(|w| w.deployment("web", &["a", "a"], pinned())).is("Evict Evict");
    case(|w| w.deployment("web", &["a"], plain())).is("Release");
    case(|w| w.deployment("web", &["a"], plain()).budget("web", "web", [1, 1, 0], plain())).is("Release");
    case(|w| w.deployment("web", &["a", "a"], plain()).budget("web", "web", [2, 2, 2], plain())).is("Release Release");
    case(|w| w.deployment("web", &["a", "b"], plain()).budget("web", "web", [2, 2, 3], plain()))
        .is("Evict+DisruptionBudget");
    case(|w| w.deployment("web", &["a", "b"], plain()).budget("web", "web", [2, 2, 1], plain())).is("Evict");
    case(|w| w.stateful_set("db", &["a", "a", "b"], plain())).is("Evict WaitingForReplacement");
    case(|w| w.deployment("web", &["a"], plain()).budget("web", "web", [1, 1, 2], plain()))
        .is("Evict+DisruptionBudget");
    case(|w| w.stateful_set("db", &["a"], plain())).is("Evict");
    case(|w| w.deployment("web", &["a"; 5], plain()))
        .is("Evict Evict WaitingForReplacement WaitingForReplacement WaitingForReplacement");
    case(|w| w.deployment("web", &["a"; 2], plain())).with(json!({"availability": "BudgetsOnly"})).is("Evict Evict");
    case(|w| w.deployment("web", &["a"], plain())).with(rule("Evict")).is("Evict");
}

#[test]
fn a_workload_of_an_unknown_kind_is_not_halved_again_and_again() {
    let mut drain =
        case(|w| ["0", "1", "2", "3"].iter().fold(w, |w, name| w.pod(name, "a", &[owned_by("Herd", "herd")])));
    drain.answer(Outcome::Accepted);
    ["0", "1"].iter().for_each(|name| _ = drain.world.pods.remove(&NAMESPACE.into(), &(*name).into()));
    drain.is("WaitingForReplacement WaitingForReplacement");
}

#[test]
fn one_drains_evictions_count_for_another_before_the_cache_shows_them() {
    let mut drain = case(|w| w.node("b", cordoned()).deployment("web", &["a", "b"], plain()));
    assert_eq!(drain.on("b"), "Evict");
    assert_eq!(drain.answer(Outcome::Refused(Refusal::Unanswered("timeout".into()))).on("b"), "WaitingForReplacement");
    // The first request may still land, whatever the second is told.
    assert_eq!(drain.after(1).answer(Outcome::Refused(Refusal::Denied("no".into()))).on("b"), "WaitingForReplacement");
    drain.ledger.settle_doubts(at(70));
    assert_eq!(drain.on("b"), "Evict");
}

#[test]
fn a_handover_is_tried_only_where_a_rollout_would_run_both_pods() {
    let hash = json!({"pod-template-hash": "rs"});
    let apart = |key: &str| {
        let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}});
        spec(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
    };
    let volume = spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}));
    let lone = |pod: &Value| {
        case(|w| {
            ["a", "b", "c"]
                .iter()
                .fold(w, |w, node| w.node(node, labelled(json!({"zone": "z", "host": node}))))
                .deployment("web", &["a"], pod.clone())
        })
    };
    let check = |pod: &Value, change: &dyn Fn(&mut World), expected: &str| {
        let mut drain = lone(pod);
        change(&mut drain.world);
        drain.is(expected);
    };
    let strategy = |strategy: Value| {
        move |w: &mut World| {
            _ = w.put::<Deployment>(NAMESPACE, "web", &[spec(json!({"replicas": 1, "strategy": strategy}))])
        }
    };
    let modes = |mode: &'static str| {
        move |w: &mut World| _ = w.put::<VolumeClaim>(NAMESPACE, "data", &[spec(json!({"accessModes": [mode]}))])
    };
    check(&plain(), &strategy(json!({"type": "Recreate"})), "Evict");
    check(&plain(), &strategy(json!({"rollingUpdate": {"maxSurge": "0%"}})), "Evict");
    check(&plain(), &strategy(json!({"rollingUpdate": {"maxSurge": "1%"}})), "Release");
    check(&volume, &modes("ReadWriteOnce"), "Evict");
    check(&volume, &modes("ReadWriteMany"), "Release");
    check(&spec(json!({"volumes": [{"name": "v", "iscsi": {}}]})), &|_| {}, "Evict");
    check(&plain(), &|w| _ = w.put::<Service>(NAMESPACE, "web", &[spec(json!({"selector": hash}))]), "Evict");
    check(
        &plain(),
        &|w| _ = w.put::<Service>(NAMESPACE, "web", &[spec(json!({"selector": {"pod-template-hash": "other"}}))]),
        "Release",
    );
    let peer = json!({"egress": [{"to": [{"podSelector": {"matchLabels": hash}, "namespaceSelector": {}}]}]});
    check(&plain(), &|w| _ = w.put::<NetworkPolicy>("elsewhere", "out", &[spec(peer.clone())]), "Evict");
    check(&apart("zone"), &|_| {}, "Evict");
    check(&apart("host"), &|_| {}, "Release");
}

#[test]
fn a_released_pod_serves_until_its_replacement_is_ready_or_is_given_back() {
    let handing_over = |replacement: Value| {
        case(|w| {
            w.deployment("web", &["a"], plain()).pod("web-0", "a", &[released()]).pod(
                "web-1",
                "b",
                &[replica_of("web"), replacement],
            )
        })
    };
    let unschedulable = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "Insufficient cpu."}]}});
    handing_over(ready(false)).is("WaitingForReplacement").says("Waiting for shop/web-1");
    handing_over(unschedulable).is("ReplacementUnschedulable").says("Insufficient cpu.");
    handing_over(
        json!({"metadata": {"annotations": {marks::START_FAILURE: "no addresses"}}, "status": {"phase": "Failed"}}),
    )
    .is("ReplacementFailing");
    handing_over(plain()).is("Evict");
    let mut uncounted = handing_over(plain());
    uncounted.world.budget("web", "web", [1, 2, 1], plain());
    assert!(!uncounted.says("count the replacement").plan("a").blockers().any(|blocker| blocker.needs_action));

    let undoing = |drain: &Case, plans: &[&Plan]| describe(&Plan::undo("a", plans, &drain.world, &drain.ledger, at(0)));
    let mut drain = handing_over(ready(false));
    let (moving, skipping) = (drain.plan("a"), handing_over(ready(false)).with(rule("Skip")).plan("a"));
    assert_eq!([undoing(&drain, &[]), undoing(&drain, &[&skipping])], ["Restore", "Restore"]);
    assert_eq!(undoing(&drain, &[&skipping, &moving]), "", "one claim must not undo another's handover");

    // A rollout has scaled its ReplicaSet to zero.
    drain.world.put::<ReplicaSet>(NAMESPACE, "web-rs", &[owned_by("Deployment", "web")]);
    drain.world.put::<ReplicaSet>(NAMESPACE, "web-v2", &[owned_by("Deployment", "web"), spec(json!({"replicas": 1}))]);
    assert_eq!(undoing(&drain, &[&drain.is("-").plan("a")]), "WaitingForReplacement");
    let mut scaled_to_zero = Case { world: drain.world.clone(), ..handing_over(plain()) };
    scaled_to_zero.world.deployment("web", &[], plain());
    drain.world.pod("web-2", "b", &[owned_by("ReplicaSet", "web-v2")]);
    for drain in [drain, scaled_to_zero] {
        assert_eq!(undoing(&drain, &[&drain.plan("a")]), "Restore");
    }
}

#[test]
fn restoring_undoes_a_release_exactly() {
    let mut original = manifest(NAMESPACE, "web-0", &[replica_of("web"), annotated("note", "kept")]);
    original["metadata"]["ownerReferences"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "x", "uid": "x"}));
    let pod = |manifest: &Value| serde_json::from_value::<Pod>(manifest.clone()).unwrap();
    let deployment = Owner { kind: "Deployment".into(), controller: Some(true), ..Default::default() };
    let released = merged(original.clone(), &handover::release(&pod(&original), &deployment).unwrap());
    assert_eq!(
        (pod(&released).controller(), pod(&released).labels.get(marks::TEMPLATE_HASH)),
        (Some(&deployment), None)
    );
    assert_eq!(merged(released.clone(), &handover::restore(&pod(&released)).unwrap()), original);
}

#[test]
fn nowhere_to_go_follows_taints_affinity_and_volumes() {
    let tainted = spec(json!({"taints": [{"key": "gpu", "value": "8", "effect": "NoSchedule"}]}));
    let terms = |term: Value| json!({"nodeSelectorTerms": [term]});
    let only_a = terms(json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}));
    let goes_down = |pod: Value, other: Value| {
        let drain = case(|w| {
            w.node("b", other.clone()).node("c", ready(false)).deployment("web", &["a", "a"], pod);
            w.put::<VolumeClaim>(NAMESPACE, "data", &[spec(json!({"volumeName": "disk"}))]);
            w.put::<Volume>("", "disk", &[spec(json!({"nodeAffinity": {"required": only_a}}))])
        });
        Forecast::of(&drain.plan("a").decisions[0], &drain.world).goes_down
    };
    assert!(!goes_down(plain(), plain()));
    assert!(goes_down(plain(), cordoned()));
    assert!(goes_down(plain(), tainted.clone()));
    assert!(!goes_down(spec(json!({"tolerations": [{"key": "gpu", "value": "8"}]})), tainted.clone()));
    assert!(goes_down(
        spec(json!({"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]})),
        tainted
    ));
    assert!(goes_down(
        spec(json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": only_a}}})),
        plain()
    ));
    assert!(goes_down(
        spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]})),
        plain()
    ));
}

#[test]
fn of_two_drains_that_hold_all_of_a_workloads_nodes_the_later_one_waits() {
    let ours = merged(cordoned(), &annotated(marks::CORDONED, "true"));
    let drain = case(|w| {
        w.node("a", ours.clone()).node("b", ours).node("c", ready(false)).deployment("web", &["a", "b"], plain());
        w.claim("first", "a", admitted("Drain", 0)).claim("second", "b", admitted("Drain", 1))
    });
    let mut drain = drain;
    assert_eq!(drain.is("Evict").on("b"), "Evict");
    assert_eq!(drain.answer(Outcome::Accepted).on("b"), "WaitingForReplacement");
}

#[test]
fn a_stateful_set_that_cannot_move_goes_down_one_node_at_a_time() {
    let on = |node: &str| spec(json!({"nodeSelector": {"host": node}}));
    let set = |third: &[Value], node: &str| {
        case(|w| {
            w.stateful_set("db", &["a", "a", "b"], on("a")).pod("db-2", node, &[&[member_of("db")], third].concat())
        })
    };
    set(&[on("b")], "b").is("Evict Evict");
    set(&[on("b"), ready(false)], "").is("WaitingForReplacement WaitingForReplacement");
    set(&[on("a"), ready(false)], "").is("Evict Evict");
}

#[test]
fn pods_leave_by_order_then_critical_ones_then_the_operator() {
    let job = |name: &str, extra: Value| [owned_by("Job", name), labelled(json!({"app": name})), extra];
    let late = json!({"rules": [{"podSelector": {"matchLabels": {"app": "2"}}, "order": 5}]});
    let mut drain = case(|w| {
        w.pod("1", "a", &job("1", plain())).pod("2", "a", &job("2", plain()));
        w.pod("3", "a", &job("3", spec(json!({"priority": 2_000_000_000}))));
        w.pod("4", "a", &job("4", labelled(json!({"app.kubernetes.io/name": "drydock"}))))
    })
    .with(late);
    for (gone, expected) in [("0", "Evict - - -"), ("1", "Evict - -"), ("2", "Evict -"), ("3", "Evict")] {
        drain.world.pods.remove(&NAMESPACE.into(), &gone.into());
        drain.is(expected);
    }
    drain.world.node("b", cordoned()).node("c", cordoned());
    drain.is("Stay");
}

#[test]
fn a_closed_budget_is_tried_once_then_when_it_opens_or_after_a_minute() {
    let mut drain = case(|w| {
        w.stateful_set("db", &["a", "b"], plain()).pod("db-1", "b", &[member_of("db"), ready(false)]).budget(
            "db",
            "db",
            [1, 2, 1],
            plain(),
        )
    });
    drain.is("Evict+DisruptionBudget").says("shop/db-0: PodDisruptionBudget shop/db allows no disruption (1 of 2 pods Ready, needs 1). Waiting for shop/db-1");
    drain.answer(Outcome::Refused(Refusal::Budget("no".into()))).after(59).is("DisruptionBudget");
    assert_eq!(drain.plan("a").recheck_at, Some(at(60)));
    drain.after(1).is("Evict+DisruptionBudget");
    drain.answer(Outcome::Refused(Refusal::Budget("no".into())));
    drain.world.budget("db", "db", [1, 2, 1], json!({"metadata": {"resourceVersion": "2"}}));
    drain.is("DisruptionBudget");
    drain.world.budget("db", "db", [2, 2, 1], json!({"metadata": {"resourceVersion": "3"}}));
    drain.is("Evict");
}

#[test]
fn a_budgets_allowance_is_not_spent_twice() {
    let mut drain = case(|w| w.deployment("web", &["a"; 3], plain()).budget("web", "web", [3, 3, 1], plain()));
    drain.is("Evict - -");
    drain.answer(Outcome::Accepted).is("- Evict -");
    drain.answer(Outcome::Accepted).is("- - -");
}

#[test]
fn a_denial_is_quoted_and_tried_again_ever_more_slowly() {
    let mut drain = case(|w| w.pod("vm", "a", &[owned_by("Job", "vm")]));
    for wait in [1, 1, 2, 4, 8, 16, 30, 30] {
        drain
            .answer(Outcome::Refused(Refusal::Denied("migrating".into())))
            .after(wait - 1)
            .is("EvictionDenied")
            .says("migrating");
        drain.after(1).is("Evict+EvictionDenied");
    }
}

#[test]
fn a_pod_that_lingers_says_why() {
    let mut slow = case(|w| w.pod("p", "a", &[terminating(60)]));
    slow.after(69).is("-");
    slow.after(1).is("StuckTerminating");
    case(|w| w.pod("p", "a", &[terminating(60)]).node("a", ready(false))).is("NodeUnreachable");
    case(|w| w.pod("p", "a", &[]).put::<Namespace>("", NAMESPACE, &[terminating(0)])).is("NamespaceTerminating");
}

#[test]
fn a_workload_that_keeps_coming_back_is_left_alone_after_a_few_tries() {
    let mut drain = case(|w| w);
    for (round, expected) in ["Evict", "Evict", "Evict", "KeepsReturning"].into_iter().enumerate() {
        drain.world.pods = Default::default();
        drain.world.pod(
            &format!("p{round}"),
            "a",
            &[owned_by("Job", "j"), json!({"metadata": {"creationTimestamp": at(5)}})],
        );
        drain.after(5).is(expected);
        drain.answer(Outcome::Accepted);
    }
}

#[test]
fn only_the_volumes_of_pods_that_left_are_waited_for() {
    let drain = case(|w| {
        w.pod(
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
    drain.is("WaitingForCompletion");
    let mut drain = drain.with(rule("Delete"));
    drain.is("Delete");
    drain.world.policy("strict", json!({"forbidForce": true}));
    drain.is("Evict");
}

#[test]
fn a_namespace_whose_evictions_hang_leaves_room_for_the_others() {
    let mut drain = case(|w| (0..200).fold(w, |w, index| w.pod(&index.to_string(), "a", &[owned_by("Job", "j")])));
    drain.world.pod("other", "a", &[owned_by("Job", "k"), json!({"metadata": {"namespace": "z"}})]);
    let mut sent = Vec::new();
    for decision in drain.plan("a").decisions {
        if drain.ledger.has_room_for(&decision.pod) {
            drain.ledger.begin(&decision, decision.action.as_ref().unwrap(), at(0));
            sent.push(decision.pod.meta.to_string());
        }
    }
    assert_eq!((sent.len(), sent.last().unwrap().as_str()), (73, "z/other"));
}
