//! Random pods. Each has only a few constraints, so that one wrong rule is seldom hidden behind another.

use drydock_e2e::prelude::*;

use crate::dice::{DISKS, Dice, HOST, ZONE, ZONES, manifest, since};

/// Each with its `team` label. Volumes and devices are all in the first.
pub const NAMESPACES: [(&str, &str); 3] = [("shop", "red"), ("bank", "red"), ("mail", "blue")];
pub const HOME: &str = NAMESPACES[0].0;
pub const OTHER_SCHEDULER: &str = "other-scheduler";
pub const CORDON: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const GPU: &str = "example.com/gpu";
const APPS: [&str; 3] = ["web", "db", "queue"];
const REVISIONS: [&str; 2] = ["old", "new"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn namespace(dice: &Dice) -> &'static str {
    if dice.percent(70) { HOME } else { dice.pick(&NAMESPACES).0 }
}

/// A pod that is on a node already, whether or not it fits there.
pub fn resident(dice: &Dice, namespace: &str, index: usize, claims: &[String]) -> Object {
    // Only the first on each node has ports: no kubelet would run two pods that have the same one.
    let (node, listens) = match dice.nodes.get(index) {
        Some(node) => (node.clone(), dice.percent(80)),
        None => (dice.pick(&dice.nodes), false),
    };
    let mut spec = common_spec(dice, claims, listens);
    spec["nodeName"] = node.into();
    spec["priorityClassName"] = dice.maybe(50, || dice.pick(&["low", "low", "high"]));
    spec["affinity"] = json!({"podAntiAffinity": dice.maybe(8, || pod_terms(dice))});
    manifest(POD, metadata(dice, namespace, &format!("resident-{index}")), spec)
}

/// A pod that the model and the scheduler are asked about.
pub fn pending(dice: &Dice, namespace: &str, name: &str, claims: &[String], device: Option<&str>) -> Object {
    let mut spec = common_spec(dice, claims, dice.percent(25));
    spec["priorityClassName"] = dice.maybe(50, || dice.pick(&["low", "high", "high", "polite"]));
    spec["schedulerName"] = dice.maybe(2, || OTHER_SCHEDULER);
    spec["nodeSelector"] =
        dice.maybe(8, || json!({"disk": dice.pick(&DISKS), ZONE: dice.maybe(30, || dice.pick(&ZONES))}));
    spec["tolerations"] = dice.maybe(60, || dice.few(|| toleration(dice)));
    spec["topologySpreadConstraints"] = dice.maybe(30, || spread(dice));
    spec["affinity"] = json!({
        "nodeAffinity": dice.maybe(18, || json!({REQUIRED: dice.node_selector()})),
        "podAffinity": dice.maybe(18, || pod_terms(dice)),
        "podAntiAffinity": dice.maybe(18, || pod_terms(dice)),
    });
    if let Some(claim) = device {
        spec["resourceClaims"] = json!([{"name": "device", "resourceClaimName": claim}]);
    }
    if claims.is_empty() && dice.percent(2) {
        spec["volumes"] = json!([unmodelled_volume(dice)]);
    }
    manifest(POD, metadata(dice, namespace, name), spec)
}

fn metadata(dice: &Dice, namespace: &str, name: &str) -> Value {
    let app = dice.maybe(95, || dice.pick(&APPS));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true});
    json!({
        "namespace": namespace,
        "name": name,
        "labels": {"app": app, "revision": dice.maybe(80, || dice.pick(&REVISIONS))},
        "ownerReferences": [app.is_string().then_some(owner)],
    })
}

fn common_spec(dice: &Dice, claims: &[String], listens: bool) -> Value {
    let container = |name: String| json!({"name": name, "image": "app", "resources": resources(dice)});
    let mut main: Vec<_> = (0..dice.between(1, 2)).map(|index| container(format!("main-{index}"))).collect();
    let mut init: Vec<_> = (0..dice.pick(&[0, 0, 1, 2])).map(|index| container(format!("init-{index}"))).collect();
    for container in &mut init {
        container["restartPolicy"] = dice.maybe(50, || "Always");
    }
    let host_network = listens && dice.percent(25);
    if listens {
        let listener = match init.first_mut() {
            // Older schedulers overlook a sidecar's ports, and place pods where they cannot listen.
            Some(first) if dice.percent(50) && (first["restartPolicy"].is_null() || since(34)) => first,
            _ => &mut main[0],
        };
        listener["ports"] = json!([port(dice, host_network)]);
    }
    // They may not be less than what the containers request.
    let of_the_pod = || json!({"requests": dice.pick(&[json!({"cpu": "2"}), json!({"memory": "2Gi"})])});
    let volume = |(index, claim)| json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": claim}});
    json!({
        "containers": main,
        "initContainers": init,
        "hostNetwork": host_network,
        "resources": dice.maybe(if since(34) { 6 } else { 0 }, of_the_pod),
        "runtimeClassName": dice.maybe(10, || "sandboxed"),
        "volumes": claims.iter().enumerate().map(volume).collect::<Vec<_>>(),
    })
}

/// Round amounts, so that a pod often fills a node exactly.
fn resources(dice: &Dice) -> Value {
    json!({
        "requests": {
            "cpu": dice.maybe(60, || dice.pick(&["0", "250m", "0.25", "500m"])),
            "memory": dice.maybe(50, || dice.pick(&["256Mi", "0.5Gi", "500M", "25e7"])),
            "ephemeral-storage": dice.maybe(12, || dice.pick(&["1Gi", "2Gi"])),
        },
        "limits": {GPU: dice.maybe(4, || dice.pick(&["0", "1", "1", "2"]))},
    })
}

fn port(dice: &Dice, host_network: bool) -> Value {
    let number = dice.pick(&[80, 80, 80, 443]);
    json!({
        "containerPort": number,
        "hostPort": dice.maybe(if host_network { 30 } else { 90 }, || number),
        "hostIP": dice.maybe(50, || dice.pick(&["0.0.0.0", "127.0.0.1", "127.0.0.2", "::"])),
        "protocol": dice.maybe(40, || dice.pick(&["TCP", "UDP"])),
    })
}

fn unmodelled_volume(dice: &Dice) -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    dice.pick(&[
        json!({"name": "own", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}),
        json!({"name": "own", "iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0}}),
    ])
}

fn toleration(dice: &Dice) -> Value {
    let effect = dice.maybe(40, || dice.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]));
    match dice.between(0, 3) {
        0 => json!({"operator": "Exists", "effect": effect}),
        1 => json!({"key": dice.pick(&["dedicated", CORDON, NOT_READY]), "operator": "Exists", "effect": effect}),
        _ => {
            let value = dice.maybe(80, || dice.pick(&APPS[..2]));
            json!({"key": "dedicated", "operator": dice.maybe(50, || "Equal"), "value": value, "effect": effect})
        }
    }
}

pub fn taint(dice: &Dice) -> Value {
    let effect = dice.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
    json!({"key": "dedicated", "value": dice.maybe(80, || dice.pick(&APPS[..2])), "effect": effect})
}

fn pod_selector(dice: &Dice) -> Value {
    match dice.between(1, 20) {
        1 => Value::Null,
        2 => json!({}),
        3..=7 => json!({"matchExpressions": [dice.requirement("app", &APPS)]}),
        _ => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
    }
}

fn pod_terms(dice: &Dice) -> Value {
    let term = || {
        let namespaces = || dice.pick(&[json!({}), json!({"matchLabels": {"team": dice.pick(&NAMESPACES).1}})]);
        let mut term = json!({
            "labelSelector": pod_selector(dice),
            "topologyKey": dice.pick(&[HOST, HOST, ZONE, "disk"]),
            "namespaces": dice.maybe(20, || dice.few(|| dice.pick(&NAMESPACES).0)),
            "namespaceSelector": dice.maybe(20, namespaces),
        });
        if since(31) && !term["labelSelector"].is_null() && dice.percent(30) {
            term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["revision"]);
        }
        term
    };
    json!({REQUIRED: dice.few(term)})
}

fn spread(dice: &Dice) -> Vec<Value> {
    let keys: &[&str] = dice.pick(&[&[HOST][..], &[ZONE], &[ZONE], &["disk"], &[ZONE, HOST], &[HOST, "disk"]]);
    let constraint = |key: &&str| {
        let (selector, is_hard) = (pod_selector(dice), dice.percent(90));
        let policy = || dice.maybe(60, || dice.pick(&["Honor", "Ignore"]));
        json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": dice.maybe(if is_hard { 25 } else { 0 }, || dice.between(2, 5)),
            "matchLabelKeys": dice.maybe(if selector.is_null() { 0 } else { 25 }, || vec!["revision"]),
            "labelSelector": selector,
            "nodeAffinityPolicy": policy(),
            "nodeTaintsPolicy": policy(),
        })
    };
    keys.iter().map(constraint).collect()
}
