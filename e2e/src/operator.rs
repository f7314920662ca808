//! `drydock run`, as a process that a scenario can stop and start.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::control_plane::{ControlPlane, user};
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
    /// In place of [`user::OPERATOR`]'s.
    pub kubeconfig: Option<PathBuf>,
}

impl Launch {
    pub fn args(args: &[&str]) -> Self {
        Self { args: args.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    pub fn kubeconfig(self, kubeconfig: PathBuf) -> Self {
        Self { kubeconfig: Some(kubeconfig), ..self }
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
        let command = command(plane, &self.port, &launch);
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

    /// The value of one series, written as in `drydock_claims{phase="Ready"}`.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (_, text) = self.http("/metrics").await?;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn is_leading(&self) -> bool {
        self.metric("drydock_leader").await == Some(1.0)
    }

    /// Waits until `/readyz` says whether its caches are fresh, and returns its report.
    pub async fn until_ready(&self, ready: bool) -> String {
        let answer = async || self.http("/readyz").await.filter(|(code, _)| (*code == 200) == ready);
        eventually(&format!("the operator's readiness is {ready}"), answer).await.1
    }

    /// The code and body of a GET on its `--listen` address, if it answers.
    pub async fn http(&self, path: &str) -> Option<(u16, String)> {
        let response = http_client().get(self.url() + path).timeout(secs(10)).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }
}

/// `drydock run`, serving on `port`.
pub fn command(plane: &ControlPlane, port: &Port, launch: &Launch) -> std::process::Command {
    let mut command = process::command(programs::drydock());
    command.args(["run", "--namespace", NAMESPACE, "--listen", &format!("127.0.0.1:{}", port.number)]);
    command.arg("--kubeconfig").arg(launch.kubeconfig.clone().unwrap_or_else(|| plane.kubeconfig(user::OPERATOR)));
    if !launch.args.iter().any(|arg| arg.starts_with("--leader-elect")) {
        command.arg("--leader-elect=false");
    }
    command.args(&launch.args).envs(launch.env.iter().cloned());
    command
}

/// For plain HTTP on loopback.
pub fn http_client() -> reqwest::Client {
    crate::tls::init();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("an HTTP client")
}
