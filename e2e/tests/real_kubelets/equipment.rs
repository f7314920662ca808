//! The tier itself.

use std::fs;
use std::process::Command;

use drydock_e2e::prelude::*;
use drydock_e2e::process::{Process, Scratch, Signal, command};
use drydock_e2e::real::{RealLab, enclosure};

const VICTIM: &str = "LAB_TEST_VICTIM";

fn shell(script: &str) -> String {
    String::from_utf8(Command::new("sh").args(["-c", script]).output().unwrap().stdout).unwrap()
}

#[tokio::test]
async fn nothing_outlives_a_test_that_is_killed_while_containers_run() {
    if let Ok(marker) = std::env::var(VICTIM) {
        let Some(lab) = RealLab::enter(Options { crds: false, ..Options::default() }).await else { return };
        let [node] = lab.real_nodes().await;
        let script =
            format!("nc -w 5 $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT </dev/null && sleep 600; : {marker}");
        lab.bare_pod("sleeper")
            .on(&[&node])
            .pod_spec(crate::busybox(json!({"command": ["sh", "-c", script]})))
            .create()
            .await;
        let token = "/var/run/secrets/kubernetes.io/serviceaccount/token";
        lab.kubectl(&["exec", "-n", &lab.name, "sleeper", "--", "test", "-s", token]).await.ok();
        fs::write(marker, enclosure::current().unwrap()).unwrap();
        return std::future::pending().await;
    }
    if !enclosure::is_possible() {
        return;
    }
    let host = || {
        shell(
            "cat /proc/sys/vm/overcommit_memory /proc/sys/kernel/panic*; ls /var/lib/kubelet /var/lib/cni /var/log/pods",
        )
    };
    let before = host();
    let scratch = Scratch::default();
    let marker = scratch.fresh("running");
    let mut this_test = command(std::env::current_exe().unwrap());
    this_test.args(["nothing_outlives_a_test_that_is_killed", "--nocapture"]).env(VICTIM, &marker);
    let victim = Process::spawn(this_test, &scratch);
    let name = loop {
        victim.assert_running();
        match fs::read_to_string(&marker) {
            Ok(name) if !name.is_empty() => break name,
            _ => tokio::time::sleep(millis(100)).await,
        }
    };
    let traces = || {
        let mounts_and_processes = shell(&format!("grep -ls {name} /proc/[0-9]*/mountinfo /proc/[0-9]*/cgroup"));
        let directories = shell(&format!("find /sys/fs/cgroup -name {name}; ls -d ${{TMPDIR:-/tmp}}/{name}"));
        [mounts_and_processes, directories].map(|found| found.lines().count())
    };
    assert!(traces().iter().all(|count| *count > 1), "{:?}", traces());

    victim.signal(Signal::KILL);

    eventually("every trace is gone", async || (traces() == [0, 0]).then_some(())).await;
    assert_eq!(host(), before);
}
