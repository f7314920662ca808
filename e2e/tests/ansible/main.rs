//! The Ansible collection, installed by ansible-galaxy and run by ansible-playbook.

mod roles;
mod rolling;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use drydock_e2e::prelude::*;
use drydock_e2e::process::{Output, Process};
use drydock_e2e::programs;

/// The `ansible` package brings kubernetes.core.
static BIN: LazyLock<PathBuf> = LazyLock::new(|| programs::conda(&["ansible==13.4.0", "python-kubernetes==33.1.0"]));
/// Every task starts a Python, so a play takes far longer than a drain.
const PLAY_LIMIT: Duration = secs(300);

struct Ansible<'a> {
    lab: &'a Lab,
    home: tempfile::TempDir,
}

impl<'a> Ansible<'a> {
    async fn new(lab: &'a Lab) -> Self {
        let ansible = Self { lab, home: tempfile::tempdir().unwrap() };
        let mut install = ansible.command("ansible-galaxy", &["collection", "install", "--offline", "--no-deps"]);
        install.arg(programs::repository().join("config/ansible"));
        lab.spawn(install).wait().await.ok();
        ansible
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.lab.command(&BIN.join(program), user::CLI, args);
        command.env("ANSIBLE_HOME", self.home.path()).env("TMPDIR", self.home.path()).env("LC_ALL", "C.UTF-8");
        command.env("ANSIBLE_PIPELINING", "true");
        command
    }

    /// Each node is a host, whose tasks run on this machine.
    fn spawn(&self, playbook: &str, nodes: &[String], variables: Value, flags: &[&str]) -> Process {
        let hosts: serde_json::Map<_, _> = nodes.iter().map(|node| (node.clone(), Value::Null)).collect();
        let local = json!({"ansible_connection": "local", "ansible_python_interpreter": BIN.join("python")});
        let inventory = self.lab.file("hosts.json", json!({"workers": {"hosts": hosts, "vars": local}}).to_string());
        let variables = variables.to_string();
        let args = [&[playbook, "-i", &inventory, "-e", &variables], flags].concat();
        self.lab.spawn(self.command("ansible-playbook", &args))
    }

    async fn role(&self, role: &str, node: &str, variables: Value, flags: &[&str]) -> Output {
        let play = json!([{"hosts": "all", "gather_facts": false, "roles": [format!("drydock.maintenance.{role}")]}]);
        let playbook = self.lab.file("play.yml", play.to_string());
        self.spawn(&playbook, &[node.into()], variables, flags).wait_for(PLAY_LIMIT).await
    }
}

#[track_caller]
fn fails(output: Output) -> String {
    assert_eq!(output.code, Some(2), "{}{}", output.stdout, output.stderr);
    output.stdout
}

async fn held(lab: &Lab) -> Vec<String> {
    let claims = lab.list(CLAIM, Select::All).await;
    claims.iter().map(|claim| claim.node().to_owned()).filter(|node| node.starts_with(&lab.name)).collect()
}
