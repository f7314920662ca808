//! What the chart renders. These need no cluster.

use drydock_e2e::install::{config, documents, helm, manifest};
use drydock_e2e::operator;
use drydock_e2e::prelude::*;
use drydock_e2e::process::{Output, Process, Scratch, command};
use drydock_e2e::programs;

const HEAD: &str = "\
# Rendered from config/chart by `make generate`. Set the image before you apply it: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: drydock-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
";

async fn render(values: Value) -> Output {
    let (scratch, mut template) = (Scratch::default(), command(helm()));
    template.args(["template", "drydock", &config("chart"), "--namespace", operator::NAMESPACE, "--values"]);
    template.arg(scratch.write("values.json", values.to_string()));
    Process::spawn(template, &scratch).wait().await
}

fn of_kind(objects: &[Value], kind: &str) -> Object {
    Object(objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}")).clone())
}

#[tokio::test]
async fn the_committed_manifest_matches_the_chart() {
    let (path, rendered) = (config("install.yaml"), HEAD.to_owned() + &render(json!({})).await.ok());
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, &rendered).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == rendered, "{path} is stale: run `make generate`");
}

#[test]
fn the_manifest_names_this_version_of_the_image() {
    let image = of_kind(&manifest(), "Deployment").text("/spec/template/spec/containers/0/image").to_owned();
    assert_eq!(image, concat!("localhost/drydock:", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_docs_give_a_reason_for_exactly_the_operators_rules() {
    let words = |list: &Value| list.as_array().unwrap().iter().map(|word| word.as_str().unwrap().to_owned()).collect();
    let roles = manifest().into_iter().filter(|object| object["metadata"]["name"] == "drydock");
    let rules = roles.flat_map(|role| Object(role).items("/rules").to_vec());
    let mut granted: Vec<_> = rules
        .map(|rule| [&rule["resources"], &rule["verbs"]].map(words))
        .map(|[resources, verbs]: [Vec<String>; 2]| format!("| `{}` | {} |", resources.join("`, `"), verbs.join(", ")))
        .collect();
    let docs = std::fs::read_to_string(programs::repository().join("docs/security.md")).unwrap();
    let section = docs.split("\n## ").find(|section| section.starts_with("The operator's permissions")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    let mut explained: Vec<String> = rows.map(|row| row.split_inclusive('|').take(3).collect()).collect();
    granted.sort();
    explained.sort();
    assert_eq!(granted, explained);
}

#[tokio::test]
async fn values_that_would_not_work_are_refused_by_name() {
    for (values, complaint) in [
        (json!({"tolerations": [{"operator": "Exists"}]}), "tolerates a cordon"),
        (json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}), "tolerates a cordon"),
        (json!({"tolerations": [{"key": "node.kubernetes.io/unschedulable"}]}), "tolerates a cordon"),
        (json!({"extraArgs": ["--leader-elect=false"]}), "leader election"),
        (json!({"env": [{"name": "DRYDOCK_LEADER_ELECT", "value": "false"}]}), "leader election"),
        (json!({"providers": ["ec2"]}), "providers"),
        (json!({"replicaCount": 3}), "replicaCount"),
        (json!({"image": {"digest": "latest"}}), "digest"),
    ] {
        let output = render(values).await;
        assert_eq!(output.code, Some(1), "{complaint}");
        assert_contains!(output.stderr, complaint);
    }
}

#[tokio::test]
async fn the_values_reach_the_objects() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let values = json!({
        "image": {"repository": "registry.example/drydock", "digest": digest},
        "replicas": 1,
        "providers": ["aws", "redfish"],
        "extraArgs": ["--start-guard=report"],
        "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
        "crds": {"install": false},
        "serviceAccount": {"annotations": {"role": "arn"}},
        "podLabels": {"app.kubernetes.io/name": "renamed", "team": "sre"},
        "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
        "monitoring": {"podMonitor": true, "alerts": true, "dashboard": true, "labels": {"release": "metrics"}},
    });

    let objects = documents(&render(values.clone()).await.ok());

    let pod = &of_kind(&objects, "Deployment")["spec"]["template"];
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["image"], format!("registry.example/drydock@{digest}"));
    assert_contains!(container["args"].to_string(), "--providers=aws,redfish", "--start-guard=report");
    assert_eq!((&container["env"], &pod["spec"]["tolerations"]), (&values["env"], &values["tolerations"]));
    let pod = Object(pod.clone());
    assert_eq!((pod.label("app.kubernetes.io/name"), pod.label("team")), (Some("drydock"), Some("sre")));
    assert_eq!(of_kind(&objects, "ServiceAccount").annotation("role"), Some("arn"));
    assert!(objects.iter().all(|object| object["kind"] != CRD.1 && object["kind"] != BUDGET.1));
    let [monitor, alerts, dashboard] =
        ["PodMonitor", "PrometheusRule", "ConfigMap"].map(|kind| of_kind(&objects, kind));
    assert!([&monitor, &alerts, &dashboard].iter().all(|object| object.label("release") == Some("metrics")));
    assert_eq!(monitor["spec"]["podMetricsEndpoints"][0]["port"], container["ports"][0]["name"]);
    let file = |name| std::fs::read_to_string(config(name)).unwrap();
    assert_eq!(alerts["spec"], documents(&file("monitoring/alerts.yaml"))[0]);
    assert_eq!(dashboard["data"]["drydock.json"], file("monitoring/dashboard.json"));
}
