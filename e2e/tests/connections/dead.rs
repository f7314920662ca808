use std::net::SocketAddr;

use drydock_e2e::midway::Midway;
use drydock_e2e::prelude::*;
use drydock_e2e::programs;
use drydock_e2e::proxy::Proxy;

use crate::{finishes, own_cluster, start_operator};

#[tokio::test]
async fn the_operator_leaves_a_connection_that_goes_silent_or_is_reset() {
    let lab = Lab::with_stopped_operator().await;
    let proxy = Proxy::balancer(&lab).await;
    start_operator(&lab, proxy.kubeconfig(&lab, user::OPERATOR)).await;

    for fault in [Proxy::go_silent, Proxy::reset] {
        let (midway, claim) = Midway::reach(&lab).await;
        let before = proxy.connections();

        fault(&proxy);

        finishes(&midway, &claim).await;
        assert!(proxy.connections() > before);
    }
}

#[tokio::test]
async fn while_nothing_answers_the_operator_is_alive_and_says_that_it_is_not_ready() {
    let lab = own_cluster().await;
    let (proxy, operator) = (Proxy::balancer(&lab).await, lab.operator());
    start_operator(&lab, proxy.kubeconfig(&lab, user::OPERATOR)).await;
    let (midway, claim) = Midway::reach(&lab).await;

    proxy.stop_answering();

    assert_contains!(operator.until_ready(false).await, "stale");
    eventually("it warns", async || operator.log().contains("cannot reach the API server").then_some(())).await;
    assert_eq!(operator.http("/healthz").await.unwrap().0, 200);
    let age = async || operator.metric(r#"drydock_cache_age_seconds{kind="Pod"}"#).await;
    eventually("the cache's age outgrows any watch", async || age().await.filter(|age| *age > 10.0)).await;
    assert!(operator.metric(r#"drydock_api_errors_total{code="connection"}"#).await > Some(0.0));

    proxy.recover();

    finishes(&midway, &claim).await;
    operator.until_ready(true).await;
}

#[tokio::test]
async fn a_name_whose_address_changes_is_looked_up_again() {
    const NAME: &str = "api.lab.invalid";
    let lab = Lab::with_stopped_operator().await;
    // The operator gets a hosts file of its own, and no DNS.
    let (hosts, lookup) = (lab.file("hosts", format!("127.0.0.2 {NAME}\n")), lab.file("nsswitch", "hosts: files\n"));
    let script = r#"mount --bind "$0" /etc/hosts && mount --bind "$1" /etc/nsswitch.conf && shift && exec "$@""#;
    let enclosed = |command: &[&str]| {
        let args = [&["--map-root-user", "--mount", "sh", "-c", script, &hosts, &lookup], command].concat();
        lab.spawn(lab.command("unshare".as_ref(), user::OPERATOR, &args))
    };
    if enclosed(&["true"]).wait().await.code != Some(0) {
        return drydock_e2e::skip("it needs a mount namespace");
    }
    let old = Proxy::balancer_at(&lab, ([127, 0, 0, 2], 0).into()).await;
    let new = Proxy::balancer_at(&lab, SocketAddr::from(([127, 0, 0, 3], old.address.port()))).await;
    let cluster = json!({"server": format!("https://{NAME}:{}", old.address.port()), "tls-server-name": "localhost"});
    let kubeconfig = format!("--kubeconfig={}", lab.kubeconfig_with(user::OPERATOR, cluster, json!({})).display());
    let _operator = enclosed(&[programs::drydock().to_str().unwrap(), "run", "--leader-elect=false", &kubeconfig]);
    let (midway, claim) = Midway::reach(&lab).await;
    assert_eq!(new.connections(), 0);

    std::fs::write(&hosts, format!("127.0.0.3 {NAME}\n")).unwrap();
    old.stop_answering();

    finishes(&midway, &claim).await;
    assert!(new.connections() > 0);
}

#[tokio::test]
async fn a_command_tries_a_second_connection_and_then_says_that_nothing_answers() {
    let lab = Lab::with_stopped_operator().await;
    let ([node], proxy) = (lab.nodes().await, Proxy::balancer(&lab).await);
    let kubeconfig = proxy.kubeconfig(&lab, user::CLI);
    let plan = || lab.spawn_drydock(&["plan", &node, "--kubeconfig", kubeconfig.to_str().unwrap()]);
    proxy.stop_answering();

    let second_time_lucky = plan();
    eventually("it has connected", async || (proxy.connections() > 0).then_some(())).await;
    proxy.recover();
    assert_contains!(second_time_lucky.wait().await.ok(), node);

    proxy.stop_answering();
    let failed = plan().wait_for(crate::RECOVERY).await;
    assert_eq!(failed.code, Some(1));
    assert_contains!(failed.stderr, proxy.address.to_string(), "API server");
}
