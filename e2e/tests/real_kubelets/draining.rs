//! Drains, as the processes in the containers and their clients live through them.

use std::fs;
use std::path::Path;

use drydock_e2e::object::merged;
use drydock_e2e::prelude::*;
use drydock_e2e::real::RealLab;
use futures::FutureExt;

use crate::busybox;

/// A pod that writes what happens to it into the file `name` in `directory`, and takes this long over SIGTERM.
fn diarist(directory: &Path, name: &str, shutdown_seconds: u32, grace_seconds: u32) -> Value {
    let note = |word: &str| format!("echo {word} >> /diary/{name}");
    let on_term = format!("{}; sleep {shutdown_seconds}; {}; exit", note("term"), note("done"));
    let container = json!({
        "command": ["sh", "-c", format!("trap '{on_term}' TERM; {}; sleep 86400 & wait", note("up"))],
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", format!("sleep 1; {}", note("hook"))]}}},
        "volumeMounts": [{"name": "diary", "mountPath": "/diary"}],
    });
    let volumes = json!([{"name": "diary", "hostPath": {"path": directory}}]);
    merged(busybox(container), json!({"volumes": volumes, "terminationGracePeriodSeconds": grace_seconds}))
}

#[tokio::test]
async fn ready_comes_only_after_hooks_signals_and_grace_periods_have_run_their_course() {
    let Some(lab) = RealLab::enter(Options::default()).await else { return };
    let [node] = lab.real_nodes().await;
    let directory = lab.cluster.plane.scratch.fresh("diaries");
    fs::create_dir(&directory).unwrap();
    let diary = |name: &str| fs::read_to_string(directory.join(name)).unwrap_or_default().replace('\n', " ");
    let doomed = lab.create_namespace("doomed").await;
    tokio::join!(
        lab.deployment("polite").on(&[&node]).pod_spec(diarist(&directory, "polite", 3, 60)).create(),
        lab.deployment("stubborn").on(&[&node]).pod_spec(diarist(&directory, "stubborn", 600, 6)).create(),
        lab.deployment("last")
            .in_namespace("doomed")
            .on(&[&node])
            .pod_spec(diarist(&directory, "last", 8, 60))
            .create(),
    );
    eventually("all have set their traps", async || {
        ["polite", "stubborn", "last"].iter().all(|name| diary(name) == "up ").then_some(())
    })
    .await;
    assert_eq!(lab.processes_with("/diary/"), 3);
    let stubborn = lab.pods("stubborn").await.remove(0);
    let audit = lab.audit();

    lab.delete(NAMESPACE, &doomed.namespace).await;
    let claim = lab.claim(&node, json!({})).await;
    claim.ready().await;

    assert_eq!(lab.processes_with("/diary/"), 0);
    assert_eq!(diary("polite"), "up hook term done ");
    assert_eq!(diary("last"), "up hook term done ");
    assert_eq!(diary("stubborn"), "up hook term ");
    let (evicted, killed) = (audit.evicted(&stubborn).await, audit.stopped(&stubborn).await);
    assert!(killed.received.duration_since(evicted.received).as_secs() >= 6, "its grace period was cut short");
}

/// Calls the Service's ready endpoints, as a proxy would, until `work` is done. Returns the rounds that got an answer,
/// and those that got none.
async fn calls_during(lab: &Lab, service: &str, work: impl Future<Output = ()>) -> (usize, usize) {
    drydock_e2e::tls::init();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).timeout(secs(5));
    let client = client.build().unwrap();
    let (mut answered, mut unanswered) = (0, 0);
    let calling = async {
        loop {
            let select = Select::Labels(format!("kubernetes.io/service-name={service}"));
            let slices = lab.list(ENDPOINT_SLICE, select).await;
            let endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
            let calls = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).map(|endpoint| {
                let url = format!("http://{}/hostname", endpoint["addresses"][0].as_str().unwrap());
                client.get(url).send().map(|answer| answer.is_ok_and(|answer| answer.status() == 200))
            });
            match futures::future::join_all(calls).await.contains(&true) {
                true => answered += 1,
                false => unanswered += 1,
            }
            tokio::time::sleep(millis(20)).await;
        }
    };
    tokio::select! {
        () = work => {}
        () = calling => {}
    }
    (answered, unanswered)
}

#[tokio::test]
async fn a_one_replica_service_answers_throughout_a_drain_but_not_under_kubectl_drain() {
    let Some(lab) = RealLab::enter(Options::default()).await else { return };
    let [first, second] = lab.real_nodes().await;
    let server = busybox(json!({
        "command": ["sh", "-c", "trap exit TERM; sleep 2; httpd -f -h /etc & wait"],
        "readinessProbe": {"httpGet": {"path": "/hostname", "port": 80}, "periodSeconds": 1, "timeoutSeconds": 5},
    }));
    lab.deployment("web").on(&[&first]).pod_spec(server).create().await;
    lab.service("web").await;
    lab.watch_endpoints("web").await;

    let (answered, unanswered) = calls_during(&lab, "web", async {
        let claim = lab.claim(&first, json!({})).await;
        claim.ready().await;
        claim.release().await;
    })
    .await;
    assert_eq!(lab.until_serving("web", 1).await[0].node(), second);
    assert!(answered > 0 && unanswered == 0, "under drydock, {unanswered} rounds failed and {answered} did not");

    let (_, unanswered) = calls_during(&lab, "web", async {
        lab.kubectl(&["drain", &second]).await.ok();
        assert_eq!(lab.until_serving("web", 1).await[0].node(), first);
    })
    .await;
    assert!(unanswered > 0, "the client cannot see an outage");
}
