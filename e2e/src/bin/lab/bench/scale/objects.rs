//! Objects as a production cluster stores them: with probes, a sidecar, full status and managedFields.

use drydock_e2e::nodes::uuid;
use drydock_e2e::object::merged;
use drydock_e2e::prelude::*;

pub const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 15;
const APPS_PER_NAMESPACE: usize = 20;
const THEN: &str = "2025-01-01T00:00:00Z";

/// Its key in etcd, and its JSON.
type Stored = (String, String);

pub fn node_name(number: usize) -> String {
    format!("ip-10-0-{}-{}.eu-west-1.compute.internal", number / 250, number % 250)
}

/// A managedFields entry's list of every field in `value`.
fn fields(value: &Value) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| (format!("f:{key}"), fields(value))).collect(),
        Value::Array(items) => {
            let key = |item: &Value| ["name", "type"].into_iter().find(|key| item.get(key).is_some());
            let keyed = |item: &Value| key(item).map(|key| (format!("k:{}", json!({key: item[key]})), fields(item)));
            Value::Object(items.iter().filter_map(keyed).collect())
        }
        _ => json!({}),
    }
}

fn stored(directory: &str, kind: Kind, namespace: Option<&str>, name: &str, rest: Value) -> Stored {
    let manager = json!({"manager": "lab", "operation": "Update", "apiVersion": kind.0, "fieldsType": "FieldsV1", "fieldsV1": fields(&rest)});
    let metadata = json!({"name": name, "namespace": namespace, "uid": uuid(), "creationTimestamp": THEN, "managedFields": [manager]});
    let object = merged(json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata}), rest);
    ([Some(directory), namespace, Some(name)].into_iter().flatten().collect::<Vec<_>>().join("/"), object.to_string())
}

fn conditions(status: &str, types: &[&str]) -> Vec<Value> {
    types.iter().map(|kind| json!({"type": kind, "status": status, "lastTransitionTime": THEN})).collect()
}

pub fn nodes(count: usize) -> impl Iterator<Item = Stored> {
    (0..count).map(|number| {
        let (name, zone) = (node_name(number), format!("eu-west-1{}", ["a", "b", "c"][number % 3]));
        let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "200Gi"});
        let image = |number| json!({"names": [format!("registry.example/app{number}@sha256:{:064x}", number)], "sizeBytes": 1 << 27});
        let pressures = conditions("False", &["MemoryPressure", "DiskPressure", "PIDPressure"]);
        let labels = json!({
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64", "pool": "general",
            "node.kubernetes.io/instance-type": "m6i.4xlarge", "beta.kubernetes.io/instance-type": "m6i.4xlarge",
            "topology.kubernetes.io/region": "eu-west-1", "failure-domain.beta.kubernetes.io/region": "eu-west-1",
            "topology.kubernetes.io/zone": zone, "failure-domain.beta.kubernetes.io/zone": zone,
        });
        let node = json!({
            "metadata": {"labels": labels},
            "spec": {"providerID": format!("lab:///{zone}/i-{number:017x}")},
            "status": {
                "capacity": room,
                "allocatable": room,
                "conditions": ([pressures, conditions("True", &["Ready"])].concat()),
                "images": (0..40).map(image).collect::<Vec<_>>(),
                "nodeInfo": {"bootID": uuid(), "systemUUID": uuid(), "kubeletVersion": "v1.34.3"},
            },
        });
        stored("minions", NODE, None, &name, node)
    })
}

fn template(app: &str) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1});
    let container = |name: &str, variables: usize| {
        let variable =
            |number| json!({"name": format!("SETTING_{number}"), "value": format!("https://{app}.example/{number}")});
        json!({
            "name": name,
            "image": format!("registry.example/{name}:2025.01.01-0123abcd"),
            "env": (0..variables).map(variable).collect::<Vec<_>>(),
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
            "readinessProbe": probe,
            "livenessProbe": probe,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "tmp", "mountPath": "/tmp"}],
        })
    };
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    json!({
        "metadata": {
            "labels": {"app": app, "app.kubernetes.io/name": app, "app.kubernetes.io/version": "2025.01.01", "tier": "backend"},
            "annotations": {"prometheus.io/scrape": "true", "checksum/config": format!("{:064x}", fastrand::u128(..))},
        },
        "spec": {
            "containers": [container(app, 12), container("proxy", 4)],
            "serviceAccountName": app,
            "nodeSelector": {"pool": "general"},
            "tolerations": (["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(toleration)),
            "volumes": [{"name": "config", "configMap": {"name": app}}, {"name": "tmp", "emptyDir": {}}],
        },
    })
}

fn pod_status(app: &str) -> Value {
    let container = |name: &str| {
        let (image, id) = (format!("registry.example/{name}"), format!("{:064x}", fastrand::u128(..)));
        json!({
            "name": name, "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": THEN}},
            "image": image, "imageID": format!("{image}@sha256:{id}"), "containerID": format!("containerd://{id}"),
        })
    };
    let passed = ["PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"];
    json!({
        "phase": "Running", "qosClass": "Burstable", "hostIP": "10.0.0.1", "podIP": "10.128.0.1", "startTime": THEN,
        "conditions": conditions("True", &passed),
        "containerStatuses": [container(app), container("proxy")],
    })
}

/// A Deployment with two old ReplicaSets and a current one, its Service, its PDB, and last its pods.
fn workload(number: usize, nodes: usize) -> Vec<Stored> {
    let (app, namespace) = (format!("service-{number}"), format!("team-{}", number / APPS_PER_NAMESPACE));
    let store = |directory, kind, name: &str, rest| stored(directory, kind, Some(&namespace), name, rest);
    let owned_by = |kind: Kind, name: &str, uid: &str| json!([{"apiVersion": kind.0, "kind": kind.1, "name": name, "uid": uid, "controller": true, "blockOwnerDeletion": true}]);
    let (template, selector, uid) = (template(&app), json!({"matchLabels": {"app": app}}), uuid());
    let spec = |replicas| json!({"replicas": replicas, "selector": selector, "template": template});
    let service = json!({"clusterIP": "None", "selector": {"app": app}, "ports": [{"port": 80}]});
    let mut objects = vec![
        store("deployments", DEPLOYMENT, &app, json!({"metadata": {"uid": uid}, "spec": spec(REPLICAS)})),
        store("services/specs", SERVICE, &app, json!({"spec": service})),
        store("poddisruptionbudgets", BUDGET, &app, json!({"spec": {"selector": selector, "maxUnavailable": 1}})),
    ];
    if number.is_multiple_of(APPS_PER_NAMESPACE) {
        objects.push(stored("namespaces", NAMESPACE, None, &namespace, json!({})));
    }
    let mut pod = merged(template.clone(), json!({"status": pod_status(&app)}));
    let mut set = String::new();
    for replicas in [0, 0, REPLICAS] {
        let (hash, set_uid) = (format!("{:010x}", fastrand::u64(..1 << 40)), uuid());
        set = format!("{app}-{hash}");
        let metadata = json!({"uid": set_uid, "ownerReferences": owned_by(DEPLOYMENT, &app, &uid)});
        objects.push(store("replicasets", REPLICA_SET, &set, json!({"metadata": metadata, "spec": spec(replicas)})));
        pod["metadata"]["labels"]["pod-template-hash"] = hash.into();
        pod["metadata"]["ownerReferences"] = owned_by(REPLICA_SET, &set, &set_uid);
    }
    let (key, pod) =
        store("pods", POD, "@name", merged(pod, json!({"metadata": {"uid": "@uid"}, "spec": {"nodeName": "@node"}})));
    objects.extend((0..REPLICAS).map(|replica| {
        let (name, node) = (format!("{set}-{replica:05}"), node_name((number * REPLICAS + replica) % nodes));
        (key.replace("@name", &name), pod.replace("@name", &name).replace("@uid", &uuid()).replace("@node", &node))
    }));
    objects
}

pub fn workloads(nodes: usize) -> impl Iterator<Item = Stored> {
    (0..nodes * PODS_PER_NODE / REPLICAS).flat_map(move |number| workload(number, nodes))
}

pub fn pod_bytes() -> usize {
    workload(0, 1).last().map_or(0, |(_, pod)| pod.len())
}
