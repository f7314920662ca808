//! The command line, as a person or a script uses it.

mod bad_input;
mod consent;
mod drain;
mod flags;
mod no_operator;
mod old_crds;
mod port;
mod release;
mod roll;
mod roll_failures;
mod roll_interference;
mod status;
mod terminal;

use drydock_e2e::prelude::*;
use drydock_e2e::process::{Output, Process};
use drydock_e2e::programs;

/// Everything that a run printed, which must have ended with this code.
#[track_caller]
fn exits(code: i32, output: Output) -> String {
    assert_eq!(output.code, Some(code), "{}{}", output.stdout, output.stderr);
    output.stdout + &output.stderr
}

async fn prints(process: &Process, words: &str) {
    eventually(&format!("it prints {words:?}"), async || {
        let running = process.is_running();
        let found = process.log().contains(words);
        assert!(found || running, "it ended without {words:?}:\n{}", process.log());
        found.then_some(())
    })
    .await;
}

/// The claims on this lab's nodes.
async fn claims(lab: &Lab) -> Vec<Object> {
    let mut all = lab.list(CLAIM, Select::All).await;
    all.retain(|claim| claim.node().starts_with(&lab.name));
    all
}

fn drain_claim(lab: &Lab, node: &str) -> Claim {
    lab.claim_named(&format!("{node}.drain"))
}

/// A node whose two pods a budget holds, and a spare.
async fn blocked_node(lab: &Lab) -> String {
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 2]).create().await;
    lab.budget("web", json!({"maxUnavailable": 0})).await;
    node
}

async fn open_budget(lab: &Lab) {
    lab.patch(BUDGET, "web", json!({"spec": {"maxUnavailable": 2}})).await;
}

/// A script for `roll` that logs each node, then fails or waits if the scenario says so.
struct Work {
    script: String,
}

impl Work {
    fn new(lab: &Lab) -> Self {
        let script = r#"
            echo "$1" >> "$0.log"
            echo "patching $1"
            while [ -e "$0.hold.$1" ]; do sleep 0.05; done
            [ ! -e "$0.fail.$1" ]
        "#;
        Self { script: lab.file("work.sh", script) }
    }

    fn set(&self, behaviour: &str, node: &str) {
        std::fs::write(format!("{}.{behaviour}.{node}", self.script), "").unwrap();
    }

    fn unset(&self, behaviour: &str, node: &str) {
        std::fs::remove_file(format!("{}.{behaviour}.{node}", self.script)).unwrap();
    }

    fn ran_on(&self) -> Vec<String> {
        std::fs::read_to_string(format!("{}.log", self.script)).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// Waits for the command's run of this number, counted from 0, and returns its node.
    async fn run_number(&self, number: usize) -> String {
        eventually("the command starts", async || self.ran_on().get(number).cloned()).await
    }

    fn holding(lab: &Lab, nodes: &[String]) -> Self {
        let work = Self::new(lab);
        nodes.iter().for_each(|node| work.set("hold", node));
        work
    }

    fn roll(&self, lab: &Lab, flags: &[&str]) -> Process {
        lab.spawn_drydock(&[&["roll", "-l", &lab.pool_selector()], flags, &["--", "sh", &self.script, "{}"]].concat())
    }
}

/// A pool whose policy lets this many nodes out at once.
async fn pool<const N: usize>(lab: &Lab, at_once: usize) -> [String; N] {
    lab.policy(json!({"maxUnavailable": at_once})).await;
    lab.nodes().await
}

#[tokio::test]
async fn the_documented_permissions_are_enough() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node]).create().await;
    let rbac = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": lab.name}});
    let mut role = rbac("ClusterRole");
    role["rules"] = json!([
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list"]},
        {"apiGroups": ["drydock.dev"], "resources": ["maintenancepolicies"], "verbs": ["list"]},
        {"apiGroups": ["drydock.dev"], "resources": ["nodemaintenances"],
            "verbs": ["get", "list", "watch", "create", "patch", "delete"]},
    ]);
    let mut binding = rbac("ClusterRoleBinding");
    binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": lab.name});
    binding["subjects"] = json!([{"kind": "User", "name": user::NOBODY}]);
    let run = async |args: &[&str]| lab.spawn(lab.command(programs::drydock(), user::NOBODY, args)).wait().await;
    assert_contains!(exits(1, run(&["drain", &node]).await), "cannot get", "ClusterRole");
    lab.create(role).await;
    lab.create(binding).await;
    eventually("the role takes effect", async || (run(&["status", &node]).await.code == Some(0)).then_some(())).await;

    assert_contains!(exits(1, run(&["roll", &node, "--", "true"]).await), "cannot patch");
    assert_eq!(claims(&lab).await, []);
    for command in ["drain", "drain", "status", "release"] {
        run(&[command, &node]).await.ok();
    }
}
