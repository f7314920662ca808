//! Puts a scene into a cluster, and takes it out again so that the next can use the same control plane.

use drydock_e2e::{nodes::POOL, object::merged, prelude::*, workload::Workload};
use futures::future::join_all;

use crate::scene::{
    BUDGET_LABEL, Budget, Constraint, EmptyDir, HOST, Node, Owner, PATIENCE, Probe, REPLICATION_CONTROLLER, Scene,
    Selector, Shape, ZONE,
};

const INGRESS_POOL: &str = "example.com/ingress";
const FROZEN: &str = "example.com/frozen";
const VOLUME: Kind = Kind("v1", "PersistentVolume");

/// In a new namespace of `host`'s cluster.
pub async fn create(host: &Lab, scene: &Scene) -> Lab {
    for _ in 0..3 {
        let lab = host.neighbour().await;
        if try_create(&lab, scene).await.is_ok() {
            return lab;
        }
        remove(&lab).await;
    }
    panic!("the first pods are never placed as the scene says");
}

/// A controller whose cache lags may ask for a pod twice, and the refused request uses up one of the scene's nodes.
struct Misplaced;

async fn try_create(lab: &Lab, scene: &Scene) -> Result<(), Misplaced> {
    join_all(scene.nodes.iter().map(|node| lab.node_with(node_overrides(lab, scene, node)))).await;
    let policy = json!({"maxUnavailable": scene.limit, "drain": {"patience": format!("{}s", PATIENCE.as_secs())}});
    // Not strictly, so that a release from before a field existed can be put through the gauntlet too.
    let path = format!("{}/{}", lab.collection(POLICY), lab.name);
    lab.call("PATCH", &path, &json!({"spec": policy})).await.expect("the policy is valid");
    let parent = lab.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "parent"}})).await;
    let owners =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent.uid(), "controller": true}]);
    let created = join_all(scene.workloads.iter().map(|shape| create_workload(lab, scene, shape, &owners))).await;
    created.into_iter().collect::<Result<(), _>>()?;
    join_all(scene.workloads.iter().map(|shape| create_budgets(lab, scene, shape, &owners))).await;
    Ok(())
}

fn node_overrides(lab: &Lab, scene: &Scene, node: &Node) -> Value {
    let mut taints = vec![json!({"key": POOL, "value": lab.name, "effect": "NoSchedule"})];
    if node.in_pool && scene.dedicated_pool {
        taints.push(json!({"key": INGRESS_POOL, "effect": "NoSchedule"}));
    }
    json!({
        "metadata": {"name": node.name, "labels": {ZONE: node.zone, INGRESS_POOL: node.in_pool.then_some("true")}},
        "spec": {"taints": taints},
        "status": {"allocatable": {"cpu": format!("{}m", node.millicpu)}},
    })
}

async fn create_workload(lab: &Lab, scene: &Scene, shape: &Shape, owners: &Value) -> Result<(), Misplaced> {
    let name = &shape.name;
    let workload = lab_workload(lab, shape, owners).on(&shape.nodes.iter().collect::<Vec<_>>());
    let mut workload = workload.label(BUDGET_LABEL, shape.budget_label()).pod_spec(pod_spec(lab, shape));
    if shape.frozen {
        freeze_labels(lab).await;
        workload = workload.label(FROZEN, "true");
    }
    if shape.min_ready_seconds > 0 {
        workload = workload.spec(json!({"minReadySeconds": shape.min_ready_seconds}));
    }
    if shape.volume.is_some() {
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        if shape.is_stateful_set() {
            workload = workload.spec(json!({"volumeClaimTemplates": [{"metadata": {"name": "disk"}, "spec": claim}]}));
        } else {
            lab.create(json!({"apiVersion": "v1", "kind": VOLUME_CLAIM.1, "metadata": {"name": name}, "spec": claim}))
                .await;
        }
    }
    if shape.owner == Owner::DaemonSet {
        workload.create().await;
        return Ok(());
    }
    workload.submit().await;
    let pods = first_pods(lab, shape).await?;
    if let Some(key) = shape.volume {
        for pod in &pods {
            let claim = lab.get(VOLUME_CLAIM, volume_claim(pod).expect("it has a volume")).await;
            provision(lab, &claim, key, scene.node(pod.node()).domain(key)).await;
        }
    }
    if let Some(kind) = shape.controller().filter(|_| shape.probe != Probe::LeaderOnly) {
        lab.until(kind, name, "its pods are available", |it| it["status"]["availableReplicas"] == pods.len()).await;
    }
    match shape.probe {
        Probe::OneCrashLoops => {
            lab.script(&pods[0], State::CrashLoop).await;
            lab.until(POD, pods[0].name(), "it has crashed", |pod| !pod.is("Ready")).await;
        }
        Probe::Replacements(state) => lab.script_later_pods(name, state),
        Probe::LeaderOnly => {
            lab.script(&pods[0], State::Ready).await;
            lab.until(POD, pods[0].name(), "it leads", |pod| pod.is("Ready")).await;
            let spec = json!({"holderIdentity": format!("{}_1", pods[0].name()), "leaseDurationSeconds": 3600});
            let spec = merged(spec, json!({"renewTime": format!("{:.6}", jiff::Timestamp::now())}));
            lab.create(json!({"apiVersion": LEASE.0, "kind": LEASE.1, "metadata": {"name": name}, "spec": spec})).await;
        }
        Probe::Passes => {}
    }
    Ok(())
}

/// In the order of their nodes, once they run.
async fn first_pods(lab: &Lab, shape: &Shape) -> Result<Vec<Object>, Misplaced> {
    let is_placed = |pod: &Object, pods: &[Object]| {
        let wanted = shape.nodes.iter().filter(|node| *node == pod.node()).count();
        pods.iter().filter(|other| other.node() == pod.node()).count() <= wanted
    };
    let are_placed = |pods: &[Object]| pods.iter().all(|pod| is_placed(pod, pods));
    let run = |pods: &[Object]| pods.len() == shape.nodes.len() && pods.iter().all(|pod| pod.phase() == "Running");
    let mut pods =
        lab.until_all(POD, Select::app(&shape.name), "its pods run", |pods| run(pods) || !are_placed(pods)).await;
    pods.sort_by_key(|pod| shape.nodes.iter().position(|node| node == pod.node()));
    if are_placed(&pods) { Ok(pods) } else { Err(Misplaced) }
}

async fn freeze_labels(lab: &Lab) {
    let updates = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [updates], "objectSelector": {"matchLabels": {FROZEN: "true"}}},
        "validations": [{"expression": "object.metadata.labels == oldObject.metadata.labels"}],
    });
    let binding = json!({"policyName": "frozen", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "frozen"}, "spec": spec});
        // An earlier workload may have made it.
        if let Err(refusal) = lab.try_create(object).await {
            assert_eq!(refusal.code, 409, "{refusal:?}");
        }
    }
}

fn lab_workload<'a>(lab: &'a Lab, shape: &Shape, owners: &Value) -> Workload<'a> {
    let name = &shape.name;
    let workload = match &shape.owner {
        Owner::Deployment(strategy) => lab.deployment(name).spec(json!({"strategy": strategy})),
        Owner::StatefulSet { parallel: true } => {
            lab.stateful_set(name).spec(json!({"podManagementPolicy": "Parallel"}))
        }
        Owner::StatefulSet { parallel: false } => lab.stateful_set(name),
        Owner::ReplicaSet => lab.replica_set(name),
        Owner::ReplicationController => lab.replication_controller(name),
        Owner::DaemonSet => lab.daemon_set(name),
        Owner::None => lab.bare_pod(name),
        Owner::Workflow { .. } => {
            let pod = json!({"metadata": {"ownerReferences": owners}, "spec": {"restartPolicy": "Never"}});
            lab.bare_pod(name).template(pod)
        }
        Owner::Job { backoff_limit, ignores_disruption, on_completion, .. } => {
            let mut job = lab.job(name).spec(json!({"backoffLimit": backoff_limit}));
            if *ignores_disruption {
                let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
                job = job.spec(json!({"podFailurePolicy": {"rules": [rule]}}));
            }
            if *on_completion {
                job = job.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion");
            }
            // It outstays its grace period, so that an eviction ends it as Failed.
            return job.stops_in(FOREVER).pod_spec(json!({"terminationGracePeriodSeconds": 1}));
        }
    };
    let state = if shape.probe == Probe::LeaderOnly { State::NotReady } else { State::Ready };
    workload.starts_in(millis(shape.start_ms)).stops_in(millis(shape.stop_ms)).state(state)
}

fn pod_spec(lab: &Lab, shape: &Shape) -> Value {
    let requests = json!({"cpu": format!("{}m", shape.millicpu)});
    let mut container = json!({"name": "main", "image": "lab.invalid/app:1", "resources": {"requests": requests}});
    let mut spec = json!({"priorityClassName": shape.critical.then_some("system-cluster-critical")});
    if shape.selector == Selector::Pool || shape.owner == Owner::DaemonSet {
        spec["tolerations"] = json!([{"key": POOL, "value": lab.name}, {"key": INGRESS_POOL, "operator": "Exists"}]);
    }
    match &shape.selector {
        Selector::Any => {}
        Selector::Pool => spec["nodeSelector"] = json!({INGRESS_POOL: "true"}),
        Selector::Affinity(key, value) => spec["affinity"]["nodeAffinity"] = required(node_selector(key, value)),
    }
    let term = |app: &str, key: &str| json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
    match &shape.constraint {
        None => {}
        Some(Constraint::AntiAffinity(key)) => {
            spec["affinity"]["podAntiAffinity"] = required(json!([term(&shape.name, key)]));
        }
        Some(Constraint::PreferredAntiAffinity) => {
            let terms = json!([{"weight": 100, "podAffinityTerm": term(&shape.name, HOST)}]);
            spec["affinity"]["podAntiAffinity"] = json!({"preferredDuringSchedulingIgnoredDuringExecution": terms});
        }
        Some(Constraint::Affinity { key, to }) => spec["affinity"]["podAffinity"] = required(json!([term(to, key)])),
        Some(Constraint::HostPort(port)) => container["ports"] = json!([{"containerPort": port, "hostPort": port}]),
        Some(Constraint::Spread { key, honors_taints }) => {
            let taints = if *honors_taints { "Honor" } else { "Ignore" };
            let hard = json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": taints});
            spec["topologySpreadConstraints"] = json!([merged(term(&shape.name, key), hard)]);
        }
    }
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    if let Some(content) = shape.empty_dir {
        let (name, path) = if content == EmptyDir::Data { ("data", "/var/lib/app") } else { ("work", "/tmp") };
        volumes.push(json!({"name": name, "emptyDir": {}}));
        mounts.push(json!({"name": name, "mountPath": path}));
    }
    if shape.volume.is_some() {
        mounts.push(json!({"name": "disk", "mountPath": "/srv"}));
        if !shape.is_stateful_set() {
            volumes.push(json!({"name": "disk", "persistentVolumeClaim": {"claimName": shape.name}}));
        }
    }
    container["volumeMounts"] = json!(mounts);
    merged(spec, json!({"containers": [container], "volumes": volumes}))
}

fn required(terms: Value) -> Value {
    json!({"requiredDuringSchedulingIgnoredDuringExecution": terms})
}

fn node_selector(key: &str, value: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]})
}

pub fn volume_claim(pod: &Object) -> Option<&str> {
    pod.items("/spec/volumes").iter().find_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// Binds the claim to a new volume that only nodes with this label can reach.
pub async fn provision(api: &Api, claim: &Object, key: &str, value: &str) {
    let name = format!("pvc-{}", claim.uid());
    let spec = json!({
        "capacity": claim["spec"]["resources"]["requests"],
        "accessModes": claim["spec"]["accessModes"],
        "storageClassName": claim["spec"]["storageClassName"],
        "volumeMode": claim["spec"]["volumeMode"],
        "csi": {"driver": "lab.drydock.dev", "volumeHandle": name},
        "claimRef": {"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()},
        "nodeAffinity": {"required": node_selector(key, value)},
    });
    api.create(json!({"apiVersion": VOLUME.0, "kind": VOLUME.1, "metadata": {"name": name}, "spec": spec})).await;
    let api = api.in_namespace(claim.namespace());
    api.until(VOLUME_CLAIM, claim.name(), "the volume is bound", |claim| claim.phase() == "Bound").await;
}

async fn create_budgets(lab: &Lab, scene: &Scene, shape: &Shape, owners: &Value) {
    let one = json!({"spec": {"maxUnavailable": 1}});
    let budgets = match &shape.budget {
        None | Some(Budget::Shared(_)) => return,
        Some(Budget::Own(spec)) => vec![json!({"spec": spec})],
        Some(Budget::Operated) => vec![json!({"metadata": {"ownerReferences": owners}, "spec": {"maxUnavailable": 0}})],
        Some(Budget::Overlapping) => vec![one.clone(), one],
    };
    let covered = scene.workloads.iter().filter(|other| other.budget_label() == shape.name);
    let expected: usize = covered.map(|other| other.nodes.len()).sum();
    for (index, budget) in budgets.into_iter().enumerate() {
        let name = format!("{}-{index}", shape.name);
        let spec = json!({"selector": {"matchLabels": {BUDGET_LABEL: shape.name}}});
        let head = json!({"apiVersion": BUDGET.0, "kind": BUDGET.1, "metadata": {"name": name}, "spec": spec});
        lab.create(merged(head, budget)).await;
        lab.until(BUDGET, &name, "it has counted its pods", |budget| budget["status"]["expectedPods"] == expected)
            .await;
    }
}

/// The operator must have stopped. The namespace stays, since deleting one costs more than all the rest.
pub async fn remove(lab: &Lab) {
    for claim in lab.list(CLAIM, Select::All).await {
        lab.patch(CLAIM, claim.name(), json!({"metadata": {"finalizers": null}})).await;
    }
    let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
    let delete_all = async |kind| {
        lab.call("DELETE", &lab.collection(kind), &options).await.expect("the lab may delete everything");
    };
    for kind in [CLAIM, POLICY, BUDGET, DEPLOYMENT, REPLICA_SET, STATEFUL_SET, REPLICATION_CONTROLLER, DAEMON_SET, JOB]
    {
        delete_all(kind).await;
    }
    eventually("every pod is gone", async || {
        delete_all(POD).await;
        lab.list(POD, Select::All).await.is_empty().then_some(())
    })
    .await;
    for kind in [VOLUME_CLAIM, VOLUME, LEASE, NODE, EVENT] {
        delete_all(kind).await;
    }
}
