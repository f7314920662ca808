//! A control plane with its kubelets and drydock's CRDs.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use crate::api::kinds::{CRD, SERVICE_ACCOUNT};
use crate::control_plane::{ControlPlane, user};
use crate::kubelet::Kubelets;
use crate::object::merged;
use crate::placement::Placement;
use crate::process::{self, Process};
use crate::programs;

/// How a dedicated lab differs from the usual one.
#[derive(Clone)]
pub struct Options {
    /// Names the namespace, the policy and the nodes (`NAME-1`, `NAME-2`, ...).
    pub name: String,
    /// Install drydock's CRDs.
    pub crds: bool,
    /// Install the operator's namespace, ServiceAccount and roles.
    pub roles: bool,
    /// Start the operator, if there are CRDs.
    pub operator: bool,
    /// Create a policy that lets all of the lab's nodes out at once, if there are CRDs.
    pub policy: bool,
    /// Run the controller-manager and the scheduler.
    pub controllers: bool,
    /// Let workloads say where their first pods go. The API server has to share our loopback for that.
    pub placement: bool,
    /// Where the API server listens.
    pub address: IpAddr,
    /// Put before each of the control plane's commands, as in `ip netns exec NAME`.
    pub command_prefix: Vec<String>,
    pub apiserver_args: Vec<String>,
    pub controller_manager_args: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            name: "lab".into(),
            crds: true,
            roles: true,
            operator: true,
            policy: true,
            controllers: true,
            placement: true,
            address: [127, 0, 0, 1].into(),
            command_prefix: Vec::new(),
            apiserver_args: Vec::new(),
            controller_manager_args: Vec::new(),
        }
    }
}

/// Each test has a runtime that ends with it, so what tests share runs on this one.
static BACKGROUND: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

pub struct Cluster {
    pub kubelets: Kubelets,
    pub(crate) placement: Option<Placement>,
    pub plane: ControlPlane,
}

impl Cluster {
    pub async fn start(options: Options) -> Arc<Self> {
        // Starting is all CPU: more at once would only make each of them miss its deadline.
        static STARTING: Semaphore = Semaphore::const_new(2);
        let _turn = STARTING.acquire().await;
        let started = tokio::task::spawn_blocking(move || BACKGROUND.block_on(Self::assemble(options))).await;
        Arc::new(started.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }

    async fn assemble(options: Options) -> Self {
        let plane = ControlPlane::start(&options).await;
        let api = plane.api(user::LAB);
        if options.roles {
            crate::install::authorize_operator(&plane).await;
        }
        // Before the controllers, whose garbage collector looks for new kinds only twice a minute.
        if options.crds {
            install_crds(&plane).await;
        }
        if options.controllers {
            plane.start_controllers(&options.controller_manager_args);
            let default = api.in_namespace("default");
            default.until(SERVICE_ACCOUNT, "default", "the controller-manager is at work", |_| true).await;
        }
        let placement = match options.placement && options.controllers {
            true => Some(Placement::start(&api).await),
            false => None,
        };
        Self { kubelets: Kubelets::start(plane.api(user::KUBELET)), placement, plane }
    }
}

/// Installs what `drydock crds` prints.
pub async fn install_crds(plane: &ControlPlane) {
    let mut command = process::command(programs::drydock());
    command.arg("crds");
    let yaml = Process::spawn(command, &plane.scratch).wait().await.ok();
    let api = plane.api(user::LAB);
    let mut created = Vec::new();
    for crd in serde_saphyr::from_multiple::<Value>(&yaml).expect("`drydock crds` prints YAML") {
        created.push(api.create(crd).await);
    }
    for crd in created {
        let established = api.until(CRD, crd.name(), "the CRD is established", |crd| crd.is("Established")).await;
        // The API server delays each create by 2 s while a CRD is under 5 s old, for peers that the lab does not have.
        let backdate =
            |condition: &Value| merged(condition.clone(), json!({"lastTransitionTime": "2020-01-01T00:00:00Z"}));
        let conditions: Vec<_> = established.items("/status/conditions").iter().map(backdate).collect();
        api.patch_status(CRD, crd.name(), json!({"conditions": conditions})).await;
    }
}
