//! The example playbook.

use drydock_e2e::prelude::*;
use drydock_e2e::process::Process;

use crate::{Ansible, PLAY_LIMIT, fails, held};

/// Runs the playbook over one batch. Its work is to log the host and then run `script`. Also returns the log.
fn upgrade(ansible: &Ansible, nodes: &[String], forks: &str, script: &str) -> (Process, impl Fn() -> Vec<String>) {
    let log = ansible.lab.file("upgraded", "");
    let work = json!([{"ansible.builtin.raw": format!("echo {{{{ inventory_hostname }}}} >> {log}; {script}")}]);
    let tasks = ansible.lab.file("work.yml", work.to_string());
    let variables = json!({"pool": "workers", "batch": nodes.len(), "upgrade_tasks": tasks});
    let play = ansible.spawn("drydock.maintenance.rolling_upgrade", nodes, variables, &["--forks", forks]);
    (play, move || std::fs::read_to_string(&log).unwrap().lines().map(Into::into).collect())
}

#[tokio::test]
async fn a_batch_larger_than_the_policy_and_the_forks_does_not_deadlock() {
    let lab = Lab::shared().await;
    let nodes = lab.nodes::<3>().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let history = lab.record(NODE, lab.pool()).await;
    let ansible = Ansible::new(&lab).await;

    let (play, upgraded) = upgrade(&ansible, &nodes, "2", "true");

    play.wait_for(PLAY_LIMIT).await.ok();
    let mut upgraded = upgraded();
    upgraded.sort();
    assert_eq!(upgraded, nodes);
    assert_eq!(history.most(Object::is_cordoned).await, 1);
    assert!(held(&lab).await.is_empty());
}

#[tokio::test]
async fn a_failed_host_stays_out_and_no_other_is_started() {
    let lab = Lab::shared().await;
    let nodes = lab.nodes::<2>().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let ansible = Ansible::new(&lab).await;

    let (play, upgraded) = upgrade(&ansible, &nodes, "2", "false");

    assert_eq!(fails(play.wait_for(PLAY_LIMIT).await).matches("failed=1").count(), 2);
    assert_eq!(upgraded().len(), 1);
    assert_eq!(held(&lab).await, upgraded());
}
