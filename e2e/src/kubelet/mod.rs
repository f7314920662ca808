//! Simulated kubelets: they run no containers, and tell the API server what real ones would.
//!
//! One watch on all pods feeds a small task per pod, and each node has a task that renews its Lease. Nodes that were
//! not registered here are left alone, so real kubelets can join the same cluster.

mod failing;
mod pod;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::failing::Fault;
pub use self::pod::{SCRIPT, Script, State};
use crate::api::kinds::{LEASE, POD};
use crate::api::{Api, Refusal, Select};
use crate::object::Object;
use crate::wait::{Change, secs};

pub const LEASE_NAMESPACE: &str = "kube-node-lease";

/// For each node, whether its kubelet is running.
#[derive(Clone, Default)]
struct Switches(Arc<Mutex<HashMap<String, watch::Sender<bool>>>>);

impl Switches {
    fn of(&self, node: &str) -> watch::Sender<bool> {
        self.0.lock().entry(node.into()).or_default().clone()
    }
}

pub struct Kubelets {
    api: Api,
    switches: Switches,
    runtime: Handle,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl Kubelets {
    pub(crate) fn start(api: Api) -> Self {
        let (switches, stop) = (Switches::default(), CancellationToken::new());
        tokio::spawn(stop.clone().run_until_cancelled_owned(dispatch(api.clone(), switches.clone())));
        Self { api, switches, runtime: Handle::current(), _stop_on_drop: stop.clone().drop_guard(), stop }
    }

    /// Gives a Node that was just created its kubelet.
    pub(crate) async fn register(&self, node: &Object) {
        let leases = self.api.in_namespace(LEASE_NAMESPACE);
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": node.name(),
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()}],
            },
            "spec": {"holderIdentity": node.name(), "leaseDurationSeconds": 40, "renewTime": micro_time()},
        });
        // The Lease of an earlier Node of this name may not have been collected yet.
        let _ = leases.try_delete(LEASE, node.name(), Value::Null).await;
        leases.create(lease).await;
        self.switch(node.name(), true);
        let renewal = renew(leases, node.name().into(), self.switches.of(node.name()).subscribe());
        self.runtime.spawn(self.stop.clone().run_until_cancelled_owned(renewal));
    }

    /// A kubelet that is off renews no Lease, and neither starts pods nor confirms that they stopped.
    pub fn switch(&self, node: &str, on: bool) {
        self.switches.of(node).send_replace(on);
    }
}

async fn renew(leases: Api, node: String, mut on: watch::Receiver<bool>) {
    loop {
        let _ = tokio::time::timeout(secs(10), on.changed()).await;
        if *on.borrow_and_update() {
            let renewed = leases.try_patch(LEASE, &node, json!({"spec": {"renewTime": micro_time()}})).await;
            if matches!(renewed, Err(Refusal { code: 404, .. })) {
                return;
            }
        }
    }
}

/// Hands each bound pod's changes to its task, which ends when its sender is dropped.
async fn dispatch(api: Api, switches: Switches) {
    let mut tasks: HashMap<String, watch::Sender<pod::Seen>> = HashMap::new();
    let mut started = 0;
    let mut pods = api.watch(POD, Select::Fields("spec.nodeName!=".into()));
    loop {
        let changed = match pods.next().await {
            Change::Put(pod) => vec![pod],
            Change::Gone(pod) => {
                tasks.remove(pod.uid());
                continue;
            }
            Change::Listed(all) => {
                let live: std::collections::HashSet<_> = all.iter().map(Object::uid).collect();
                tasks.retain(|uid, _| live.contains(uid.as_str()));
                all
            }
        };
        for pod in changed {
            if let Some(task) = tasks.get(pod.uid()) {
                task.send_replace(pod::Seen::from(&pod));
                continue;
            }
            started += 1;
            let (sender, receiver) = watch::channel(pod::Seen::from(&pod));
            let worker = pod::Worker::new(&api, &pod, started);
            tokio::spawn(worker.run(receiver, switches.of(pod.node()).subscribe()));
            tasks.insert(pod.uid().into(), sender);
        }
    }
}

pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(crate) fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
