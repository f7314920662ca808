use super::{super::book::EXCEEDED, *};
use crate::cluster::model::Namespace;

const NOTHING: [&str; 0] = [];

#[test]
fn a_pod_is_stopped_at_the_cap_and_at_its_age_and_not_before() {
    let late = json!({"status": {"startTime": at(100)}});
    for (case, layers, due) in [
        ("a replica", vec![of("web")], 300),
        ("a StatefulSet's", vec![owned_by("StatefulSet", "web")], 300),
        ("one that was long unscheduled", vec![of("web"), late], 400),
        ("a bare pod", vec![], 1800),
        ("a Job's", vec![owned_by("Job", "web")], 1800),
    ] {
        let mut scene = Scene::new(&["a"]);
        scene.pending("web", "a", &layers).event("web", "a", json!({"count": 9}));
        assert_eq!(scene.verdicts(9999), NOTHING, "{case}");
        scene.event("web", "b", json!({}));
        assert_eq!((scene.verdicts(due - 1).len(), scene.decide(due - 1).again), (0, Some(at(due))), "{case}");
        assert_eq!(scene.verdicts(due), ["stop web"], "{case}");
    }
}

#[test]
fn events_stop_no_pod_whose_status_disagrees() {
    let status = |status: Value| json!({"status": status});
    let done = json!({"state": {"terminated": {"exitCode": 0}}});
    for (case, layer) in [
        ("running", status(json!({"phase": "Running"}))),
        ("finished", status(json!({"phase": "Succeeded"}))),
        ("no word from its kubelet", containers(&[])),
        ("one of two containers runs", containers(&[waiting("CreateContainerError"), running_since(1)])),
        ("an init container runs", status(json!({"initContainerStatuses": [running_since(1)]}))),
        ("an init container has run", status(json!({"initContainerStatuses": [done]}))),
        ("someone is debugging it", status(json!({"ephemeralContainerStatuses": [running_since(1)]}))),
        ("it has a sandbox", status(json!({"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}))),
        ("it waits for an image", containers(&[waiting("ImagePullBackOff")])),
        ("it waits for a Secret", containers(&[waiting("CreateContainerConfigError")])),
        ("the kubelet backs off by itself", containers(&[waiting("RunContainerError")])),
        ("it is being deleted", json!({"metadata": {"deletionTimestamp": at(1)}})),
        ("it has no node", json!({"spec": {"nodeName": null}})),
        ("its node is silent", json!({"spec": {"nodeName": "silent"}})),
        ("it opts out by annotation", annotated(marks::START_GUARD, "off")),
        ("it opts out by label", labelled(json!({marks::START_GUARD: "off"}))),
    ] {
        let mut scene = Scene::new(&["a"]);
        scene.world.node("silent", ready(false));
        scene.failing("web", "a", &[of("web"), layer]).event("web", "b", json!({"reason": "Failed", "count": 99}));
        assert_eq!(scene.verdicts(9999), NOTHING, "{case}");
    }
}

#[test]
fn a_namespace_opts_out_for_its_own_pods() {
    let mut scene = Scene::new(&["a"]);
    scene.world.put::<Namespace>("", "ci", &[annotated(marks::START_GUARD, "off")]);
    scene.failing("ci/runner", "a", &[]).failing("web", "a", &[]);
    assert_eq!(scene.verdicts(9999), ["stop web"]);
}

#[test]
fn a_pod_that_is_spared_is_reported_once_even_across_a_restart() {
    let mut scene = Scene::new(&["a"]);
    scene.pending("etcd", "a", &[annotated("kubernetes.io/config.mirror", "hash")]);
    scene.event("etcd", "a", json!({"count": 10, "involvedObject": {"uid": "hash"}}));
    assert_eq!(scene.verdicts(300), ["report etcd Mirror"]);

    scene.settings.mode = Mode::Report;
    scene.event("etcd", "ours", json!({"reason": EXCEEDED})).failing("web", "a", &[of("web")]);
    assert_eq!(scene.verdicts(300), ["report web ReportOnly"]);
    scene.event("web", "ours", json!({"reason": EXCEEDED}));
    assert_eq!(scene.verdicts(300), NOTHING);

    scene.settings.mode = Mode::Enforce;
    assert_eq!(scene.verdicts(300), ["stop web"]);
}

#[test]
fn the_wait_doubles_while_replacements_fail_too() {
    let mut scene = Scene::new(&["a"]);
    scene.failing("web-0", "a", &[of("web")]).failing("web-1", "a", &[of("web")]).failing("db", "a", &[of("db")]);
    assert_eq!(scene.verdicts(300), ["stop db", "stop web-0"]);

    scene.stopped("db", "a", "db", 300);
    let (mut now, mut minutes) = (300, Vec::new());
    for number in 0..8 {
        scene.stopped(&format!("web-{number}"), "a", "web", now);
        scene.failing(&format!("web-{}", number + 1), "a", &[of("web")]);
        assert_eq!(scene.verdicts(now), [format!("report web-{} BackingOff", number + 1)]);
        let wait = scene.decide(now).again.unwrap().duration_since(at(now));
        minutes.push(wait.as_mins());
        now += wait.as_secs();
        assert_eq!(scene.verdicts(now), [format!("stop web-{}", number + 1)]);
    }
    assert_eq!(minutes, [10, 20, 40, 80, 160, 320, 360, 360]);
}

#[test]
fn each_replacement_that_starts_lets_the_next_pod_go() {
    let mut scene = Scene::new(&["a", "b"]);
    scene.running("old", "b", "web", 0).stopped("web-0", "a", "web", 300);
    scene.failing("web-1", "a", &[of("web")]).failing("web-2", "a", &[of("web")]);
    assert_eq!(scene.verdicts(300), ["report web-1 BackingOff", "report web-2 BackingOff"]);
    assert_eq!(scene.running("new-0", "b", "web", 300).verdicts(300), ["stop web-1"]);
    assert_eq!(scene.stopped("web-1", "a", "web", 300).verdicts(300), ["report web-2 BackingOff"]);
    assert_eq!(scene.running("new-1", "b", "web", 301).verdicts(301), ["stop web-2"]);
}

#[test]
fn the_backoff_outlives_a_stopped_pod_that_its_owner_deleted() {
    for (namespace, expected) in [(NAMESPACE, "report db-0 BackingOff"), ("other", "stop db-0")] {
        let mut scene = Scene::new(&["a"]);
        scene.failing("db-0", "a", &[owned_by("StatefulSet", "db")]);
        let ours = json!({"reason": EXCEEDED, "involvedObject": {"uid": "earlier"}, "related": {"uid": "db"}});
        assert_eq!(scene.event(&format!("{namespace}/db-0"), "ours", ours).verdicts(599), [expected]);
    }
}

#[test]
fn the_brake_is_on_when_several_workloads_fail_on_most_nodes_that_try() {
    // Nodes in all, nodes that fail, workloads that fail, nodes that have started a pod since.
    for (case @ (nodes, failing, workloads, working), expected) in [
        ((3, 3, 3, 0), true),
        ((2, 2, 3, 0), true),
        ((5, 3, 3, 2), true),
        ((500, 10, 3, 4), true),
        ((500, 10, 3, 10), false),
        ((500, 9, 9, 0), false),
        ((5, 2, 5, 0), false),
        ((5, 5, 2, 0), false),
        ((1, 1, 5, 0), false),
    ] {
        let mut scene = Scene::new(&[]);
        (0..nodes).for_each(|node| _ = scene.world.node(&node.to_string(), json!({})));
        for pod in 0..workloads.max(failing) {
            scene.failing(&format!("pod{pod}"), &(pod % failing).to_string(), &[of(&(pod % workloads).to_string())]);
        }
        (failing..failing + working)
            .for_each(|node| _ = scene.running(&format!("up{node}"), &node.to_string(), "up", 9));
        assert_eq!(scene.decide(300).braked, expected, "{case:?}");
        assert_eq!(scene.verdicts(300).iter().all(|verdict| verdict.ends_with("ClusterWide")), expected, "{case:?}");
    }
}

#[test]
fn broken_templates_do_not_brake_nodes_that_start_other_pods() {
    let mut scene = Scene::new(&["a", "b", "c"]);
    for node in ["a", "b", "c"] {
        scene.failing(node, node, &[of(node)]);
        let agent = [containers(&[running_since(9)]), json!({"spec": {"hostNetwork": true}})];
        scene.put(&format!("agent-{node}"), node, json!({"status": {"phase": "Running"}}), &agent);
    }
    assert!(scene.decide(300).braked, "a pod on the host's network proves nothing");
    scene.running("up-a", "a", "up", 9).running("up-b", "b", "up", 9);
    assert!(!scene.decide(300).braked);
}

#[test]
fn whatever_the_events_say_only_old_pending_pods_with_nothing_running_are_stopped() {
    let mut stops = 0;
    for seed in 0..300 {
        let (random, mut scene) = (&mut fastrand::Rng::with_seed(seed), Scene::new(&["a", "b", "c", "d", "e"]));
        let states =
            [waiting("ContainerCreating"), waiting("CreateContainerError"), waiting("ErrImagePull"), running_since(1)];
        let mut may_stop = Vec::new();
        for name in (0..8).map(|number| format!("pod{number}")) {
            let picked = [random.usize(..4), random.usize(..4)];
            let (phase, born, count) =
                (["Pending", "Running"][random.usize(..3) / 2], random.i64(0..600), random.u32(1..20));
            let layers = [
                of(&random.u8(..4).to_string()),
                created(born),
                json!({"status": {"phase": phase}}),
                containers(&picked.map(|state| states[state].clone())),
            ];
            scene.pending(&name, ["a", "b", "c"][random.usize(..3)], &layers);
            scene.event(&name, "a", json!({"count": count, "reason": ([SANDBOX, "Failed"][random.usize(..2)])}));
            if phase == "Pending" && !picked.contains(&3) && born <= 300 && count >= 10 {
                may_stop.push(name);
            }
        }
        let mut owners = std::collections::HashSet::new();
        for step in scene.decide(600).steps {
            if let Step::Stop(stuck) = step {
                assert!(may_stop.contains(&stuck.pod.meta.name.to_string()), "seed {seed}: {stuck:?}");
                assert!(owners.insert(&stuck.pod.controller().unwrap().uid), "seed {seed}: two of one owner");
                stops += 1;
            }
        }
    }
    assert!(stops > 30, "only {stops} stops were put to the test");
}
