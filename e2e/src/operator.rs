//! `drydock run`, as a process that a scenario can stop and start.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::control_plane::user;
use crate::process::{self, Output, Port, Process, Signal};
use crate::programs;
use crate::wait::{eventually, secs};

/// The operator's own namespace, which every cluster has.
pub const NAMESPACE: &str = "drydock-system";

/// How to start the operator.
#[derive(Clone, Default)]
pub struct Launch {
    /// Added to the lab's own. Leader election is off unless one of these mentions `--leader-elect`.
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// In place of the administrator [`user::OPERATOR`].
    pub kubeconfig: Option<PathBuf>,
}

impl Launch {
    pub fn args(args: &[&str]) -> Self {
        Self { args: args.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.push((name.into(), value.to_string()));
        self
    }
}

pub struct Operator {
    /// Every run so far, the current one last.
    runs: Mutex<Vec<Arc<Process>>>,
    launch: Mutex<Launch>,
    port: Port,
    cluster: Arc<Cluster>,
}

impl Operator {
    /// One that is not running yet. A scenario that needs a second replica makes its own.
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        Self { runs: Mutex::default(), launch: Mutex::default(), port: Port::reserve(), cluster: cluster.clone() }
    }

    /// Starts it as it was started last, and waits until it is ready.
    pub async fn start(&self) {
        let launch = self.launch.lock().clone();
        self.start_with(launch).await;
    }

    /// Starts it, killing any earlier run, and waits until it is ready.
    pub async fn start_with(&self, launch: Launch) {
        let process = self.spawn(launch).await;
        eventually("the operator is ready", async || {
            process.assert_running();
            self.http("/readyz").await.filter(|(code, _)| *code == 200)
        })
        .await;
    }

    /// Starts it, killing any earlier run, without waiting for it.
    pub async fn spawn(&self, launch: Launch) -> Arc<Process> {
        self.kill().await;
        let plane = &self.cluster.plane;
        let mut command = process::command(programs::drydock());
        command.args(["run", "--namespace", NAMESPACE, "--listen", &format!("127.0.0.1:{}", self.port.number)]);
        command.arg("--kubeconfig").arg(launch.kubeconfig.clone().unwrap_or_else(|| plane.kubeconfig(user::OPERATOR)));
        if !launch.args.iter().any(|arg| arg.starts_with("--leader-elect")) {
            command.arg("--leader-elect=false");
        }
        command.args(&launch.args).envs(launch.env.iter().cloned());
        *self.launch.lock() = launch;
        let process = Arc::new(Process::spawn(command, &plane.scratch));
        self.runs.lock().push(process.clone());
        process
    }

    /// The latest run.
    pub fn process(&self) -> Option<Arc<Process>> {
        self.runs.lock().last().cloned()
    }

    pub fn is_running(&self) -> bool {
        self.process().is_some_and(|process| process.is_running())
    }

    /// `kill -9`.
    pub async fn kill(&self) {
        if let Some(process) = self.process() {
            process.signal(Signal::KILL);
            process.wait().await;
        }
    }

    /// SIGTERM, as a kubelet would send.
    pub async fn terminate(&self) -> Output {
        let process = self.process().expect("the operator was started");
        process.signal(Signal::TERM);
        process.wait().await
    }

    /// `kill -9`, then a new run.
    pub async fn restart(&self) {
        self.start().await;
    }

    /// What all of its runs have logged.
    pub fn log(&self) -> String {
        self.runs.lock().iter().map(|run| run.log()).collect()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port.number)
    }

    /// The code and body of a GET on its `--listen` address, if it answers.
    pub async fn http(&self, path: &str) -> Option<(u16, String)> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(secs(10)).build();
        let response = client.expect("an HTTP client").get(self.url() + path).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }
}
