//! The lab itself. Scenarios prove nothing if their witnesses cannot see a failure.

use std::path::Path;

use drydock_e2e::prelude::*;
use drydock_e2e::process::{Process, Scratch, Signal, command};

#[tokio::test]
async fn the_witnesses_see_the_outage_that_kubectl_drain_causes() {
    let lab = Lab::dedicated(Options { crds: false, ..Options::default() }).await;
    let [node, spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).starts_in(secs(1)).stops_in(millis(300)).create_one().await;
    assert_eq!(pod.node(), node);
    lab.service("web").await;
    let (pods, endpoints) = (lab.watch_ready("web").await, lab.watch_endpoints("web").await);
    assert_eq!((pods.fewest().await, endpoints.fewest().await), (1, 1));
    let audit = lab.audit();

    let webhook = lab.eviction_webhook(async |_| Verdict::Deny(400, "not today")).await;
    assert_contains!(lab.kubectl(&["drain", &node]).await.stderr, "not today");
    drop(webhook);
    lab.delete(Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"), &lab.name).await;
    eventually("kubectl drains the node", async || lab.kubectl(&["drain", &node]).await.code.filter(|code| *code == 0))
        .await;

    assert_eq!(lab.until_serving("web", 1).await[0].node(), spare);
    assert_eq!((pods.fewest().await, endpoints.fewest().await), (0, 0));
    assert!(pods.downtime().await > Duration::ZERO);
    let (evicted, stopped) = (audit.evicted(&pod).await, audit.stopped(&pod).await);
    assert_eq!(evicted.user, user::KUBECTL);
    assert!(stopped.received.duration_since(evicted.received).as_millis() >= 300);
}

const ORPHANING: &str = "LAB_TEST_ORPHANING";

#[tokio::test]
async fn nothing_outlives_a_test_that_is_killed() {
    let scratch = Scratch::default();
    if std::env::var_os(ORPHANING).is_some() {
        let mut sleep = command("sleep");
        sleep.arg("600");
        let child = Process::spawn(sleep, &scratch);
        println!("\nmade /proc/{}/cwd {}", child.id(), scratch.path().display());
        child.wait().await;
    }
    let mut this_test = command(std::env::current_exe().unwrap());
    this_test.args(["nothing_outlives_a_test_that_is_killed", "--nocapture"]).env(ORPHANING, "1");
    let victim = Process::spawn(this_test, &scratch);
    let line = async || victim.stdout().lines().find_map(|line| line.strip_prefix("made ").map(String::from));
    let made = eventually("the victim has made a process and a directory", line).await;
    let remaining = || made.split(' ').filter(|path| Path::new(path).exists()).count();
    assert_eq!(remaining(), 2);

    victim.signal(Signal::KILL);

    eventually("both are gone", async || (remaining() == 0).then_some(())).await;
}
