//! A scenario's view of a cluster: its own namespace, pool of nodes and policy.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::api::kinds::{EVENT, NAMESPACE};
use crate::api::{Api, Select};
use crate::cluster::{Cluster, Options};
use crate::control_plane::user;
use crate::object::Object;
use crate::operator::Operator;
use crate::placement::PLACED;
use crate::process::{self, Output, Process, tail};
use crate::programs;

/// It is also an [`Api`] in its own namespace: `lab.get(POD, "db-0")`.
pub struct Lab {
    /// Of the namespace, the pool and the policy. The names of its nodes and claims start with it.
    pub name: String,
    pub api: Api,
    operator: Arc<Operator>,
    pub cluster: Arc<Cluster>,
    pub(crate) serial: AtomicUsize,
    tenancy: Tenancy,
}

enum Tenancy {
    Shared,
    InTurn { _turn: MutexGuard<'static, ()> },
    Dedicated,
}

impl Deref for Lab {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Lab {
    /// The cheap one: a corner of the cluster and operator that this test binary shares.
    pub async fn shared() -> Self {
        static SHARED: OnceCell<(Arc<Cluster>, Arc<Operator>)> = OnceCell::const_new();
        let (cluster, operator) = SHARED
            .get_or_init(async || {
                let cluster = Cluster::start(Options::default()).await;
                let operator = Arc::new(Operator::new(&cluster));
                operator.start().await;
                (cluster, operator)
            })
            .await;
        Self::enter(cluster.clone(), operator.clone(), Tenancy::Shared, &Self::corner()).await
    }

    /// For a scenario that stops the operator or starts it differently. Such scenarios take turns on a second cluster.
    pub async fn with_own_operator() -> Self {
        let lab = Self::with_stopped_operator().await;
        lab.operator.start().await;
        lab
    }

    /// Like [`Lab::with_own_operator`], but starting it is left to the scenario.
    pub async fn with_stopped_operator() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        static CLUSTER: OnceCell<Arc<Cluster>> = OnceCell::const_new();
        let tenancy = Tenancy::InTurn { _turn: TURN.lock().await };
        let cluster = CLUSTER.get_or_init(|| Cluster::start(Options::default())).await;
        Self::enter(cluster.clone(), Arc::new(Operator::new(cluster)), tenancy, &Self::corner()).await
    }

    /// A whole cluster, for a scenario about cluster-wide state. It costs several seconds of CPU.
    pub async fn dedicated(options: Options) -> Self {
        let cluster = Cluster::start(options.clone()).await;
        let lab = Self::enter(cluster.clone(), Arc::new(Operator::new(&cluster)), Tenancy::Dedicated, &options).await;
        if options.crds && options.operator {
            lab.operator.start().await;
        }
        lab
    }

    /// Another namespace, pool and policy in this lab's cluster, under the same operator.
    pub async fn neighbour(&self) -> Self {
        Self::enter(self.cluster.clone(), self.operator.clone(), Tenancy::Shared, &Self::corner()).await
    }

    fn corner() -> Options {
        static CORNERS: AtomicUsize = AtomicUsize::new(1);
        Options { name: format!("lab{:03}", CORNERS.fetch_add(1, Ordering::Relaxed)), ..Options::default() }
    }

    async fn enter(cluster: Arc<Cluster>, operator: Arc<Operator>, tenancy: Tenancy, options: &Options) -> Self {
        let api = cluster.plane.api(user::LAB).create_namespace(&options.name).await;
        let lab = Self { name: options.name.clone(), api, operator, cluster, serial: AtomicUsize::new(1), tenancy };
        if options.crds && options.policy {
            lab.create(lab.policy_manifest(&lab.name, json!({"maxUnavailable": "100%"}))).await;
        }
        lab
    }

    /// What tells this lab's objects from those of others in the cluster, if there are others.
    pub(crate) fn scope(&self) -> Option<&str> {
        (!matches!(self.tenancy, Tenancy::Dedicated)).then_some(&self.name)
    }

    pub fn operator(&self) -> &Operator {
        assert!(!matches!(self.tenancy, Tenancy::Shared), "others use this operator: see Lab::with_own_operator");
        &self.operator
    }

    pub(crate) fn operator_is_running(&self) -> bool {
        self.operator.is_running()
    }

    /// Takes the lab's webhook out of the way of new pods, so that a benchmark does not time it.
    pub async fn stop_placing(&self) {
        self.patch(NAMESPACE, &self.name, json!({"metadata": {"labels": {PLACED: null}}})).await;
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.cluster.plane.kubeconfig(user)
    }

    /// A kubeconfig that authenticates as an existing ServiceAccount.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        self.cluster.plane.kubeconfig_for(&self.cluster.plane.url(), &self.in_namespace(namespace).token_of(name).await)
    }

    /// Writes a file that goes away with the cluster.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.cluster.plane.scratch.write(name, content).display().to_string()
    }

    /// Any program, with `$KUBECONFIG` set for that user. Hand it to [`Lab::spawn`].
    pub fn command(&self, program: &Path, user: &str, args: &[&str]) -> Command {
        let mut command = process::command(program);
        command.args(args).env("KUBECONFIG", self.kubeconfig(user));
        command.env("KUBECACHEDIR", self.cluster.plane.scratch.path().join("kubectl"));
        command
    }

    pub fn spawn(&self, command: Command) -> Process {
        Process::spawn(command, &self.cluster.plane.scratch)
    }

    pub fn spawn_drydock(&self, args: &[&str]) -> Process {
        self.spawn(self.command(programs::drydock(), user::CLI, args))
    }

    /// Runs one of drydock's commands to its end.
    pub async fn drydock(&self, args: &[&str]) -> Output {
        self.spawn_drydock(args).wait().await
    }

    pub fn spawn_kubectl(&self, args: &[&str]) -> Process {
        self.spawn(self.command(&programs::kubernetes("kubectl"), user::KUBECTL, args))
    }

    pub async fn kubectl(&self, args: &[&str]) -> Output {
        self.spawn_kubectl(args).wait().await
    }

    /// Waits for an Event, in any namespace, about the object of that name.
    pub async fn event(&self, about: &str, what: &str, test: impl Fn(&Object) -> bool) -> Object {
        let select = Select::Fields(format!("involvedObject.name={about}"));
        self.in_namespace("").until_any(EVENT, select, what, test).await
    }
}

impl Drop for Lab {
    /// A failing scenario shows what the operator logged about it, and how its claims and pods stand.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let ours = |text: &str| {
            let matters = |line: &&str| self.scope().is_none_or(|scope| line.contains(scope)) || line.contains("panic");
            tail(&text.lines().filter(matters).collect::<Vec<_>>().join("\n"), 60)
        };
        let state = if self.operator.is_running() { "running" } else { "not running" };
        eprintln!("--- the operator ({state}) ---\n{}", ours(&self.operator.log()));
        let claims = r#"-o=jsonpath={range .items[*]}{.metadata.name} {.spec.nodeName} {.status.phase} {.status.blockers}{"\n"}{end}"#;
        for (kind, format) in [("nodemaintenances", claims), ("pods", "-o=wide")] {
            let args = ["get", kind, "--all-namespaces", "--request-timeout=5s", format];
            if let Ok(output) = self.command(&programs::kubernetes("kubectl"), user::LAB, &args).output() {
                eprintln!("--- {kind} ---\n{}", ours(&String::from_utf8_lossy(&output.stdout)));
            }
        }
    }
}

impl Api {
    /// Makes a namespace that is ready for pods, and returns the API within it.
    pub async fn create_namespace(&self, name: &str) -> Api {
        let manifest = |kind: &str, metadata: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        self.create(manifest("Namespace", json!({"name": name, "labels": {PLACED: "true"}}))).await;
        let api = self.in_namespace(name);
        // The controller-manager makes it too, but perhaps later than the first pod needs it.
        if let Err(refusal) = api.try_create(manifest("ServiceAccount", json!({"name": "default"}))).await {
            assert_eq!(refusal.code, 409, "{refusal:?}");
        }
        api
    }
}
