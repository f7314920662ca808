use drydock_e2e::prelude::*;
use drydock_e2e::{process, programs};

use crate::{exits, prints};

fn service(finalizers: &[&str], spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "finalizers": finalizers}, "spec": spec})
}

fn node_port(port: u16) -> Value {
    json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]})
}

#[tokio::test]
async fn a_terminating_service_is_named_and_after_the_wait_it_can_be_made_again() {
    let lab = Lab::shared().await;
    let args = ["port", "30001", "-n", &lab.name];
    let audit = lab.audit();
    assert_eq!(lab.drydock(&args).await.ok(), "Port 30001 is free.\n");
    lab.create(service(&["example.com/balancer"], node_port(30001))).await;
    assert_contains!(exits(1, lab.drydock(&args).await), format!("Service {}/web", lab.name), "not being deleted");
    lab.delete(SERVICE, "web").await;
    let timed_out = lab.drydock(&[&args[..], &["--wait", "--timeout=500ms"]].concat()).await;
    assert_contains!(exits(1, timed_out), "terminating", "example.com/balancer", "Timed out");

    let waiting = lab.spawn_drydock(&[&args[..], &["--wait"]].concat());
    prints(&waiting, "Waiting").await;
    lab.patch(SERVICE, "web", json!({"metadata": {"finalizers": null}})).await;

    waiting.wait().await.ok();
    lab.create(service(&[], node_port(30001))).await;
    let writes: Vec<_> = audit.by(user::CLI).into_iter().filter(|request| request.is_write()).collect();
    assert!(!writes.is_empty() && writes.iter().all(|write| write.uri.contains("dryRun=All")));
    assert_eq!(lab.list(SERVICE, Select::All).await.len(), 1);
}

#[tokio::test]
async fn a_health_check_port_is_found() {
    let lab = Lab::shared().await;
    let spec = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "healthCheckNodePort": 30002, "ports": [{"port": 80}]});
    lab.create(service(&[], spec)).await;

    let output = lab.drydock(&["port", "30002", "-o", "json"]).await;

    let holder = json!({"service": format!("{}/web", lab.name), "field": "healthCheckNodePort", "terminating": false, "finalizers": []});
    assert_eq!((output.code, &output.json()["holder"]), (Some(1), &holder));
}

#[tokio::test]
async fn a_port_that_no_service_holds_is_leaked_and_not_waited_out() {
    let lab = Lab::shared().await;
    lab.create(service(&[], node_port(30003))).await;
    // What an API server leaves if it dies between deleting a Service and freeing its port.
    let mut delete = process::command(programs::kubernetes("etcdctl"));
    let key = format!("/registry/services/specs/{}/web", lab.name);
    delete.args(["--endpoints", &lab.cluster.plane.etcd, "del", &key]);
    assert_eq!(lab.spawn(delete).wait().await.ok(), "1\n");

    let said = exits(1, lab.drydock(&["port", "30003", "--wait", "--timeout=1s"]).await);

    assert_contains!(said, "is leaked", "6 to 9 minutes");
    assert_contains!(lab.try_create(service(&[], node_port(30003))).await.unwrap_err().message, "already allocated");
}

#[tokio::test]
async fn a_port_outside_the_usual_range_comes_with_a_warning() {
    let lab = Lab::shared().await;

    assert_contains!(lab.drydock(&["port", "8080"]).await.ok(), "outside the usual range");
}
