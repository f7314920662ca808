//! Kubernetes' own limit. The objects go straight into etcd, and no controller or kubelet runs: two cores would need
//! hours to create them through the API, and could not keep them alive.

use base64::prelude::{BASE64_STANDARD, Engine};
use drydock_e2e::cluster::install_crds;
use drydock_e2e::control_plane::ControlPlane;
use drydock_e2e::prelude::*;
use drydock_e2e::process::{Port, Process};
use drydock_e2e::{install, operator};
use futures::{StreamExt, stream};

use super::super::report::{at_most, seconds, table};
use super::objects::{self, PODS_PER_NODE};
use super::{cpu_time, peak_mib, scaled};

const IDLE: Duration = secs(30);
/// Within etcd's limits for one transaction.
const BATCH: usize = 100;

/// Takes each object's key under `/registry/`, and its JSON.
async fn store(plane: &ControlPlane, http: &reqwest::Client, mut objects: impl Iterator<Item = (String, String)>) {
    let put = |(key, object): (String, String)| {
        let (key, object) = (BASE64_STANDARD.encode(format!("/registry/{key}")), BASE64_STANDARD.encode(object));
        format!(r#"{{"requestPut":{{"key":"{key}","value":"{object}"}}}}"#)
    };
    let batch = || Some(objects.by_ref().take(BATCH).map(put).collect::<Vec<_>>()).filter(|puts| !puts.is_empty());
    let send = async |puts: Vec<String>| {
        let request =
            http.post(format!("{}/v3/kv/txn", plane.etcd)).body(format!(r#"{{"success":[{}]}}"#, puts.join(",")));
        request.send().await.and_then(reqwest::Response::error_for_status).expect("etcd takes the objects");
    };
    stream::iter(std::iter::from_fn(batch)).for_each_concurrent(2, send).await;
}

pub async fn run(_runs: usize) {
    let nodes = scaled(5000);
    let kib = objects::pod_bytes() as f64 / 1024.0;
    println!(
        "{nodes} nodes and {} pods of {kib:.1} KiB, with their workloads, Services and PDBs.",
        nodes * PODS_PER_NODE
    );
    let began = Instant::now();
    let plane = ControlPlane::start(&Options::default()).await;
    install::authorize_operator(&plane).await;
    install_crds(&plane).await;
    let (api, http) = (plane.api(user::LAB), operator::http_client());
    store(&plane, &http, objects::nodes(nodes).chain(objects::workloads(nodes))).await;
    // From the API server's cache, which has then caught up.
    let last = objects::node_name(nodes - 1);
    let on_last = format!("{}?resourceVersion=0&fieldSelector=spec.nodeName={last}", api.collection(POD));
    eventually("the API server has them all", async || {
        api.call("GET", &on_last, &Value::Null).await.ok().filter(|pods| pods.items("/items").len() == PODS_PER_NODE)
    })
    .await;
    println!("Filling the cluster took {}.", seconds(began.elapsed()));

    let (port, start) = (Port::reserve(), Instant::now());
    let process = Process::spawn(operator::command(&plane, &port, &operator::Launch::default()), &plane.scratch);
    let readiness = format!("http://127.0.0.1:{}/readyz", port.number);
    while !http.get(&readiness).send().await.is_ok_and(|response| response.status().is_success()) {
        process.assert_running();
        assert!(start.elapsed() < secs(900), "it is still not ready:\n{}", process.log());
        tokio::time::sleep(millis(100)).await;
    }
    let (start_up, start_up_cpu) = (start.elapsed(), cpu_time(&process));
    tokio::time::sleep(IDLE).await;
    let idle = (cpu_time(&process) - start_up_cpu).div_duration_f64(IDLE);

    let spec = json!({"nodeName": last, "stage": "Planned"});
    api.create(json!({"apiVersion": CLAIM.0, "kind": CLAIM.1, "metadata": {"name": last}, "spec": spec})).await;
    api.until(CLAIM, &last, "it knows the node's pods", |claim| claim["status"]["pods"]["total"] == PODS_PER_NODE)
        .await;

    let row = [seconds(start_up), seconds(start_up_cpu), format!("{:.2}% of a core", idle * 100.0)];
    table(["Start to ready", "Of which the operator's CPU", "Idle CPU"], [row]);
    at_most("peak MiB", peak_mib(&process), 150.0);
}
