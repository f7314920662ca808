//! Each case asks where one more pod like `web-0`, which is on node `a`, could run.

use serde_json::{Value, json};

use super::{Constraint::*, Fit::*, *};
use crate::{
    cluster::{Answer, Lookup, model},
    fixtures::*,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREEMPTION: Fit = Unknown(Unmodelled::Preemption);
const GONE: Assume = Assume { gone: &|pod| &*pod.meta.name == "web-0", ..Assume::NOTHING };
const HANDOVER: Assume = Assume { handover: true, ..Assume::NOTHING };
const BACK: Assume = Assume { node: &|_| NodeIs::Back, ..Assume::NOTHING };

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn node(world: &mut World, name: &str, extra: Value) {
    let zone = labelled(json!({"zone": if name == "c" { "west" } else { "east" }}));
    let room = json!({"status": {"allocatable": {"cpu": "2", "pods": "3"}}});
    world.node(name, merged(merged(zone, &room), &extra));
}

/// Nodes `a` and `b` are in the east and `c` is in the west. Each has room for 2 CPUs and 3 pods.
fn world(web: Value) -> World {
    let mut world = World::default();
    ["a", "b", "c"].into_iter().for_each(|name| node(&mut world, name, json!({})));
    world.deployment("web", &["a"], spec(web));
    world
}

fn web(world: &World) -> &Pod {
    world.pods.get(NAMESPACE, "web-0").unwrap()
}

/// On `a`, `b` and `c`.
fn fits(world: &World, assume: Assume) -> [Fit; 3] {
    let scheduler = Scheduler::new(web(world), world, assume);
    ["a", "b", "c"].map(|name| scheduler.fit(world.nodes.named(name).unwrap()))
}

fn cpu(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

fn lacks(resource: &str) -> Fit {
    NoRoom(Shortage::Resource(resource.into()))
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn affinity(kind: &str, app: &str, key: &str) -> Value {
    json!({"affinity": {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]}}})
}

fn spread(extra: Value) -> Value {
    let constraint = json!({"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}}});
    json!({"topologySpreadConstraints": [merged(constraint, &extra)]})
}

fn in_the_east() -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["east"]}]}]})
}

fn mounts(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

fn bind(world: &mut World, name: &str, claim: Value, volume: Value) {
    world.put::<model::VolumeClaim>(NAMESPACE, name, &[spec(json!({"volumeName": name})), claim]);
    world.put::<model::Volume>("", name, &[spec(json!({"csi": {"driver": "disk"}})), volume]);
}

#[test]
fn a_pod_keeps_its_place_unless_it_is_taken_to_be_gone() {
    let port = json!({"containers": [{"ports": [{"hostPort": 80, "protocol": "TCP"}]}]});
    for (web, expected) in [
        (json!({"containers": [cpu("1")]}), [Fits, Fits, Fits]),
        (json!({"containers": [cpu("1001m")]}), [lacks("cpu"), Fits, Fits]),
        (port, [Excluded(HostPort), Fits, Fits]),
        (affinity("podAntiAffinity", "web", "zone"), [Excluded(AntiAffinity), Excluded(AntiAffinity), Fits]),
        (affinity("podAffinity", "web", "zone"), [Fits, Fits, Excluded(Affinity)]),
        (spread(json!({})), [Excluded(Spread), Excluded(Spread), Fits]),
        (spread(json!({"maxSkew": 2})), [Fits, Fits, Fits]),
        (spread(json!({"whenUnsatisfiable": "ScheduleAnyway"})), [Fits, Fits, Fits]),
    ] {
        let world = world(web.clone());
        assert_eq!(fits(&world, Assume::NOTHING), expected, "{web}");
        assert_eq!(fits(&world, GONE), [Fits, Fits, Fits], "{web}");
    }
}

#[test]
fn requests_add_up_as_the_containers_run() {
    let sidecar = merged(cpu("1"), &json!({"restartPolicy": "Always"}));
    for (web, expected) in [
        (json!({"initContainers": [cpu("2")], "containers": [cpu("1"), cpu("1")]}), Fits),
        (json!({"initContainers": [cpu("2"), sidecar]}), Fits),
        (json!({"initContainers": [sidecar, cpu("2")]}), lacks("cpu")),
        (json!({"initContainers": [sidecar], "containers": [cpu("2")]}), lacks("cpu")),
        (json!({"containers": [cpu("2")], "overhead": {"cpu": "1m"}}), lacks("cpu")),
        (merged(cpu("3"), &json!({"containers": [cpu("1")]})), lacks("cpu")),
        (json!({"containers": [{"resources": {"requests": {"example.com/gpu": "1"}}}]}), lacks("example.com/gpu")),
    ] {
        assert_eq!(fits(&world(web.clone()), Assume::NOTHING)[1], expected, "{web}");
    }
}

#[test]
fn a_terminating_pod_takes_room_but_does_not_count_for_spread() {
    let terminating = json!({"metadata": {"deletionTimestamp": at(30)}});
    let finished = json!({"status": {"phase": "Succeeded"}});
    for (state, expected) in [
        (json!({}), [Fits, Fits, Excluded(Spread)]),
        (terminating, [Excluded(Spread), Excluded(Spread), lacks("pods")]),
        (finished, [Excluded(Spread), Excluded(Spread), Fits]),
    ] {
        let mut world = world(spread(json!({})));
        for name in ["web-1", "web-2", "web-3"] {
            world.pod(name, "c", &[replica_of("web"), state.clone()]);
        }
        assert_eq!(fits(&world, Assume::NOTHING), expected, "{state}");
    }
}

#[test]
fn another_workload_in_the_way_is_a_lack_of_room() {
    let port = |ip: &str| json!({"containers": [{"ports": [{"hostPort": 80, "hostIP": ip, "protocol": "TCP"}]}]});
    for (other, expected) in [
        (port(""), NoRoom(Shortage::HostPort)),
        (port("10.0.0.2"), Fits),
        (affinity("podAntiAffinity", "web", "host"), NoRoom(Shortage::Repelled)),
        (affinity("podAntiAffinity", "db", "host"), Fits),
    ] {
        let mut world = world(port("10.0.0.1"));
        world.deployment("other", &["b"], spec(other.clone()));
        assert_eq!(fits(&world, GONE), [Fits, expected, Fits], "{other}");
    }

    let mut world = world(json!({}));
    world.pod("web-0", "a", &[spec(port(""))]).pod("stranger", "b", &[spec(port(""))]);
    assert_eq!(fits(&world, Assume::NOTHING), [Excluded(HostPort), NoRoom(Shortage::HostPort), Fits], "no owners");
}

#[test]
fn a_node_that_is_back_has_lost_its_cordon_and_its_passing_taints() {
    let tainted = |key: &str, effect: &str| spec(json!({"taints": [{"key": key, "effect": effect}]}));
    for (b, now, back) in [
        (cordoned(), Excluded(Taint), Fits),
        (tainted(CORDON_TAINT, "NoSchedule"), Fits, Fits),
        (tainted("node.kubernetes.io/not-ready", "NoExecute"), Excluded(Taint), Fits),
        (tainted("dedicated", "NoSchedule"), Excluded(Taint), Excluded(Taint)),
        (tainted("dedicated", "PreferNoSchedule"), Fits, Fits),
        (tainted("tolerated", "NoSchedule"), Fits, Fits),
        (labelled(json!({"zone": "west"})), Excluded(NodeSelector), Excluded(NodeSelector)),
    ] {
        let tolerations = json!([{"key": "tolerated", "operator": "Exists"}]);
        let mut world = world(json!({"nodeSelector": {"zone": "east"}, "tolerations": tolerations}));
        node(&mut world, "b", b.clone());
        assert_eq!(fits(&world, Assume::NOTHING)[1], now, "{b}");
        assert_eq!(fits(&world, BACK)[1], back, "{b}");
        assert_eq!(suits(web(&world), world.nodes.named("b").unwrap(), &world), back == Fits, "{b}");
    }
}

#[test]
fn a_cordoned_node_is_still_a_domain_unless_the_constraint_honors_taints() {
    let c_is_cordoned = |node: &Node| if &*node.meta.name == "c" { NodeIs::Cordoned } else { NodeIs::Unchanged };
    for (web, on_b, on_c) in [
        (spread(json!({})), Excluded(Spread), Excluded(Taint)),
        (spread(json!({"nodeTaintsPolicy": "Honor"})), Fits, Excluded(Taint)),
        (spread(json!({"nodeTaintsPolicy": "Honor", "minDomains": 2})), Excluded(Spread), Excluded(Taint)),
        (json!({"tolerations": [{"operator": "Exists"}]}), Fits, Fits),
    ] {
        let answers = fits(&world(web.clone()), Assume { node: &c_is_cordoned, ..Assume::NOTHING });
        assert_eq!(answers[1..], [on_b, on_c], "{web}");
    }
}

#[test]
fn a_handover_hides_the_old_pod_only_from_rules_about_its_revision() {
    let term = json!({"labelSelector": {"matchLabels": {TEMPLATE_HASH: "rs"}}, "topologyKey": "zone"});
    for (web, hidden, visible) in [
        (spread(json!({})), Excluded(Spread), Excluded(Spread)),
        (spread(json!({"matchLabelKeys": [TEMPLATE_HASH]})), Fits, Excluded(Spread)),
        (json!({"affinity": {"podAffinity": {REQUIRED: [term]}}}), Fits, Fits),
        // The old pod's own term is still about the new one.
        (
            json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}),
            NoRoom(Shortage::Repelled),
            Excluded(AntiAffinity),
        ),
    ] {
        let world = world(web.clone());
        assert_eq!(fits(&world, HANDOVER)[1], hidden, "{web}");
        assert_eq!(fits(&world, Assume::NOTHING)[1], visible, "{web}");
    }

    let mut world = world(spread(json!({"matchLabelKeys": [TEMPLATE_HASH]})));
    world.pod("web-1", "c", &[replica_of("web")]);
    assert_eq!(fits(&world, HANDOVER), [Fits, Fits, Excluded(Spread)], "a sibling keeps its label");
}

#[test]
fn preemption_takes_only_lower_pods_on_the_node_itself() {
    let big = json!({"containers": [cpu("2")]});
    let own_kind = json!([{"labelSelector": {"matchLabels": {TEMPLATE_HASH: "rs"}}, "topologyKey": "zone"}]);
    let shuns_it = affinity("podAntiAffinity", "other", "zone");
    for (web, priority, expected) in [
        (big.clone(), -1, [Fits, PREEMPTION]),
        (big.clone(), 0, [Fits, lacks("cpu")]),
        (merged(big.clone(), &json!({"preemptionPolicy": "Never"})), -1, [Fits, lacks("cpu")]),
        (shuns_it, -1, [Excluded(AntiAffinity), PREEMPTION]),
        (
            spread(json!({"labelSelector": {"matchLabels": {"app": null, TEMPLATE_HASH: "rs"}}})),
            -1,
            [Excluded(Spread), PREEMPTION],
        ),
        // Without the victim it would be the first of its kind.
        (merged(big.clone(), &json!({"affinity": {"podAffinity": {REQUIRED: own_kind}}})), -1, [Fits, PREEMPTION]),
        // It would remove the very pod that it has to be beside.
        (merged(big, &affinity("podAffinity", "other", "zone")), -1, [Fits, lacks("cpu")]),
    ] {
        let mut world = world(web.clone());
        world.deployment("other", &["b"], spec(json!({"priority": priority, "containers": [cpu("1")]})));
        assert_eq!(fits(&world, GONE)[..2], expected, "{web}");
    }
}

#[test]
fn a_volume_ties_a_pod_down_only_while_its_claim_is_bound() {
    let unknown = [const { Unknown(Unmodelled::Volume) }; 3];
    let eastern = spec(json!({"nodeAffinity": {"required": in_the_east()}}));
    let zoned = |zones: &str| labelled(json!({"failure-domain.beta.kubernetes.io/zone": zones}));
    for (claim, volume, expected) in [
        (json!({}), eastern.clone(), [Fits, Fits, Excluded(Volume)]),
        (json!({}), zoned("one__two"), [Fits, Fits, Fits]),
        (json!({}), zoned("one"), [Fits, Fits, Excluded(Volume)]),
        (json!({}), zoned(""), [Fits, Fits, Fits]),
        (spec(json!({"volumeName": null})), eastern.clone(), unknown.clone()),
        (json!({"status": {"phase": "Pending"}}), eastern.clone(), unknown.clone()),
        (json!({"metadata": {"deletionTimestamp": at(0)}}), eastern, unknown),
    ] {
        let mut world = world(mounts("data"));
        node(&mut world, "c", labelled(json!({"topology.kubernetes.io/zone": "two"})));
        bind(&mut world, "data", claim.clone(), volume.clone());
        assert_eq!(fits(&world, Assume::NOTHING), expected, "{claim} {volume}");
    }
}

#[test]
fn a_read_write_once_pod_claim_is_free_only_when_its_pod_is_gone() {
    let mut world = world(mounts("data"));
    bind(&mut world, "data", spec(json!({"accessModes": ["ReadWriteOncePod"]})), json!({}));
    assert_eq!(fits(&world, HANDOVER), [const { Excluded(Volume) }; 3]);
    assert_eq!(fits(&world, GONE), [Fits, Fits, Fits]);

    world.pod("holder", "b", &[spec(mounts("data")), spec(json!({"priority": -1}))]);
    assert_eq!(fits(&world, GONE), [Excluded(Volume), PREEMPTION, Excluded(Volume)]);
    world.pod("web-0", "a", &[spec(mounts("data")), spec(json!({"schedulerName": "batch"}))]);
    assert_eq!(fits(&world, GONE)[1], Unknown(Unmodelled::OwnScheduler));
}

#[test]
fn attachments_are_limited_and_go_with_their_pod() {
    let mut world = world(mounts("data"));
    world.pod("db", "b", &[spec(mounts("db"))]);
    for (node, volume) in [("a", "data"), ("b", "db"), ("c", "unused")] {
        bind(&mut world, volume, json!({}), json!({}));
        let driver = json!({"name": "disk", "nodeID": node, "allocatable": {"count": 1}});
        world.put::<model::CsiNode>("", node, &[spec(json!({"drivers": [driver]}))]);
        let attachment = json!({"attacher": "disk", "nodeName": node, "source": {"persistentVolumeName": volume}});
        world.put::<model::Attachment>("", volume, &[spec(attachment)]);
    }
    assert_eq!(fits(&world, Assume::NOTHING), [Fits, NoRoom(Shortage::Attachments), Unknown(Unmodelled::Volume)]);
    assert_eq!(fits(&world, Assume { gone: &|_| true, ..Assume::NOTHING }), [Fits, Fits, Unknown(Unmodelled::Volume)]);
}

#[test]
fn an_allocated_device_ties_a_pod_down() {
    let mut world = world(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}));
    assert_eq!(fits(&world, GONE), [const { Unknown(Unmodelled::Device) }; 3]);

    let claim = manifest(NAMESPACE, "gpu", &[json!({"status": {"allocation": {"nodeSelector": in_the_east()}}})]);
    let answer = Answer { device_claims: vec![serde_json::from_value(claim).unwrap()], ..Answer::default() };
    world.looked_up.insert(Lookup::DeviceClaims(NAMESPACE.into()), answer);
    assert_eq!(fits(&world, GONE), [Fits, Fits, Excluded(Device)]);
}

#[test]
fn what_is_not_modelled_is_unknown_only_where_nothing_else_rules_it_out() {
    for (web, reason) in [
        (json!({"schedulerName": "batch"}), Unmodelled::OwnScheduler),
        (json!({"volumes": [{"name": "data", "ephemeral": {}}]}), Unmodelled::Volume),
        (json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}), Unmodelled::Device),
    ] {
        let world = world(merged(web, &json!({"affinity": {"nodeAffinity": {REQUIRED: in_the_east()}}})));
        assert_eq!(fits(&world, GONE), [Unknown(reason), Unknown(reason), Excluded(NodeSelector)]);
    }
}

#[test]
fn affinity_reaches_the_namespaces_that_it_names_or_selects() {
    for (scope, expected) in [
        (json!({}), false),
        (json!({"namespaces": ["bank"]}), true),
        (json!({"namespaceSelector": {}}), true),
        (json!({"namespaceSelector": {"matchLabels": {"team": "red"}}}), true),
        (json!({"namespaceSelector": {"matchLabels": {"team": "blue"}}}), false),
    ] {
        let term = merged(json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "host"}), &scope);
        let mut world = world(json!({"affinity": {"podAffinity": {REQUIRED: [term]}}}));
        world.put::<model::Namespace>("", "bank", &[labelled(json!({"team": "red"}))]);
        world.put::<Pod>("bank", "db-0", &[member_of("db"), spec(json!({"nodeName": "b"}))]);
        assert_eq!(is_drawn_to(web(&world), world.pods.get("bank", "db-0").unwrap(), &world), expected, "{scope}");
        assert_eq!(fits(&world, GONE).map(|fit| fit == Fits), [false, expected, false], "{scope}");
    }
}
