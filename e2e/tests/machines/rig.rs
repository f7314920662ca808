//! A node on a fake instance, with `db-0` on it and a watcher over both.

use std::{ops::Deref, sync::LazyLock};

use drydock_e2e::{
    clouds::{Clouds, Fault, Kind as Cloud, Vm},
    history::History,
    kubelet::LEASE_NAMESPACE,
    object::merged,
    prelude::*,
};
use futures::future::join_all;
use tokio::{runtime::Runtime, sync::OnceCell};

pub const ALL_PROVIDERS: &str = "aws,gce,azure,redfish";

/// One set of clouds, on a runtime that outlives each test's own.
pub async fn clouds() -> &'static Clouds {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static CLOUDS: OnceCell<Clouds> = OnceCell::const_new();
    CLOUDS.get_or_init(async || RUNTIME.spawn(Clouds::start()).await.unwrap()).await
}

/// A corner of a cluster whose operator has every provider.
pub async fn lab() -> Lab {
    static SHARED: OnceCell<Lab> = OnceCell::const_new();
    let start = async || {
        let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
        lab.operator().start_with(clouds().await.operator(ALL_PROVIDERS)).await;
        lab
    };
    SHARED.get_or_init(start).await.neighbour().await
}

/// Runs the scenario on each kind of instance at once.
pub async fn on_each(kinds: &[Cloud], scenario: impl AsyncFn(&Rig)) {
    join_all(kinds.iter().map(async |kind| {
        let rig = Rig::new(lab().await, *kind).await;
        scenario(&rig).await;
        rig.assert_never_twice().await;
    }))
    .await;
}

pub struct Rig {
    pub lab: Lab,
    pub vm: Vm,
    /// Also the name of its Machine.
    pub node: String,
    pub db: Object,
    nodes: History,
    dbs: History,
}

impl Deref for Rig {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Rig {
    pub async fn new(lab: Lab, kind: Cloud) -> Self {
        let vm = clouds().await.launch(kind);
        let node = lab.node_on(clouds().await, &vm).await;
        let [_spare] = lab.nodes().await;
        let db = lab.stateful_set("db").on(&[&node]).create_one().await;
        let (nodes, dbs) = (lab.record(NODE, Select::name(&node)).await, lab.record(POD, Select::app("db")).await);
        Self { lab, vm, node, db, nodes, dbs }
    }

    /// Unless `spec` says otherwise, a rule leaves `db-0` on the node, so that only the proof can free it.
    pub fn manifest(&self, spec: Value) -> Value {
        let skip_db = json!({"drain": {"rules": [{"podSelector": {"matchLabels": {"app": "db"}}, "action": "Skip"}]}});
        self.machine_manifest(&self.node, &self.vm, merged(skip_db, spec))
    }

    pub async fn bind(&self, spec: Value) -> Object {
        self.create(self.manifest(spec)).await;
        self.machine("it is bound", |machine| machine.is("Bound")).await
    }

    pub async fn delete_machine(&self) {
        self.delete(MACHINE, &self.node).await;
    }

    /// Binds and deletes the Machine, and waits until the provider has accepted a request.
    pub async fn begin_shutdown(&self, spec: Value) {
        self.bind(spec).await;
        self.delete_machine().await;
        self.asked(1).await;
    }

    pub async fn asked(&self, times: usize) {
        let what = format!("the provider of {} has been asked {times} times", self.node);
        eventually(&what, async || (self.vm.calls().len() >= times).then_some(())).await;
    }

    pub async fn machine(&self, what: &str, test: impl Fn(&Object) -> bool) -> Object {
        self.until(MACHINE, &self.node, what, test).await
    }

    /// Waits for the Machine to be Stalled for this reason, and returns the message.
    pub async fn stalled(&self, reason: &str) -> String {
        let stalled = |machine: &Object| machine.is("Stalled") && machine.condition("Stalled")["reason"] == reason;
        self.machine(&format!("it is stalled by {reason}"), stalled).await.message("Stalled").into()
    }

    /// Stops the kubelet, and shortens its Lease so that the scenario need not sit out the usual forty seconds.
    pub async fn silence(&self) {
        self.stop_kubelet(&self.node);
        self.in_namespace(LEASE_NAMESPACE).patch(LEASE, &self.node, json!({"spec": {"leaseDurationSeconds": 4}})).await;
    }

    /// Waits until the operator has made this many more requests about the instance.
    pub async fn polled(&self, times: usize) {
        let enough = self.vm.model().requests + times;
        eventually("the instance has been read", async || (self.vm.model().requests >= enough).then_some(())).await;
    }

    pub async fn suffer(&self, fault: Fault, requests: usize) {
        self.vm.model().fault = Some(fault);
        self.polled(requests).await;
        self.vm.model().fault = None;
    }

    /// Lets the shutdown end, and waits for all that follows.
    pub async fn complete(&self) {
        self.silence().await;
        self.vm.finish();
        self.retired().await;
    }

    pub async fn retired(&self) {
        self.until_gone(MACHINE, &self.node).await;
        assert!(self.find(NODE, &self.node).await.is_none());
        self.until(POD, "db-0", "db-0 is replaced", |pod| pod.uid() != self.db.uid() && pod.is_serving()).await;
        self.no_claims().await;
    }

    pub async fn claims(&self) -> Vec<Object> {
        self.list(CLAIM, Select::All).await.into_iter().filter(|claim| claim.node() == self.node).collect()
    }

    pub async fn no_claims(&self) {
        let none = |claims: &[Object]| claims.iter().all(|claim| claim.node() != self.node);
        self.until_all(CLAIM, Select::All, "the claim is gone", none).await;
    }

    pub async fn assert_unharmed(&self) {
        assert_eq!(self.vm.calls(), []);
        assert!(!self.nodes.ever(Object::is_cordoned).await);
        assert!(self.is_untouched(&self.db).await);
    }

    /// For as long as the instance could run, its Node existed in service and there was no other `db-0`.
    pub async fn assert_never_twice(&self) {
        let in_service = |node: &Object| node.taint("node.kubernetes.io/out-of-service").is_none();
        let nodes = self.nodes.timeline(|nodes| nodes.iter().any(in_service)).await;
        let dbs = self.dbs.timeline(|pods| pods.iter().map(Object::uid).eq([self.db.uid()])).await;
        let off_at = self.vm.model().off_at;
        for (what, timeline) in [("the Node", nodes), ("db-0", dbs)] {
            let early = timeline.iter().any(|(at, intact)| !intact && off_at.is_none_or(|off_at| *at < off_at));
            assert!(!early, "{what} was released while {} ({:?}) could run", self.node, self.vm.kind);
        }
    }
}

#[tokio::test]
#[should_panic(expected = "the Node was released")]
async fn the_watcher_catches_a_node_that_is_deleted_before_its_instance_is_off() {
    on_each(&[Cloud::Ec2], async |rig| {
        rig.delete(NODE, &rig.node).await;
    })
    .await;
}
