//! Every write to the objects that matter, for those who act on the present and for the oracle's replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use drydock_e2e::{prelude::*, wait::Change};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::scene::{REPLICATION_CONTROLLER, app};

const KINDS: [Kind; 10] =
    [POD, NODE, CLAIM, POLICY, BUDGET, DEPLOYMENT, REPLICA_SET, STATEFUL_SET, REPLICATION_CONTROLLER, JOB];

#[derive(Clone)]
pub struct Write {
    pub kind: &'static str,
    pub object: Arc<Object>,
    pub gone: bool,
    /// When the watch delivered it, which is about when the operator's did.
    pub seen: Timestamp,
    version: u64,
    uid: Arc<str>,
}

/// The cluster at one instant.
#[derive(Clone, Default)]
pub struct Snapshot(BTreeMap<(&'static str, Arc<str>), Arc<Object>>);

impl Snapshot {
    pub fn apply(&mut self, write: &Write) {
        let key = (write.kind, write.uid.clone());
        if write.gone {
            self.0.remove(&key);
        } else {
            self.0.insert(key, write.object.clone());
        }
    }

    /// The object as it was before this write.
    pub fn previous(&self, write: &Write) -> Option<&Object> {
        self.0.get(&(write.kind, write.uid.clone())).map(Arc::as_ref)
    }

    pub fn all(&self, kind: Kind<'static>) -> impl Iterator<Item = &Object> {
        self.0.iter().filter(move |(key, _)| key.0 == kind.1).map(|(_, object)| object.as_ref())
    }

    pub fn named(&self, kind: Kind<'static>, name: &str) -> Option<&Object> {
        self.all(kind).find(|object| object.name() == name)
    }

    /// A workload's pods that have neither finished nor been told to stop.
    pub fn active_pods(&self, workload: &str) -> Vec<&Object> {
        self.all(POD).filter(|pod| app(pod) == workload && is_active(pod)).collect()
    }

    pub fn claim_on(&self, node: &str) -> Option<&Object> {
        self.all(CLAIM).find(|claim| claim.node() == node)
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.named(NODE, node).is_some_and(Object::is_cordoned)
    }
}

pub fn is_active(pod: &Object) -> bool {
    !pod.is_terminating() && !has_finished(pod)
}

pub fn has_finished(pod: &Object) -> bool {
    ["Succeeded", "Failed"].contains(&pod.phase())
}

#[derive(Default)]
struct Log {
    writes: Vec<Write>,
    present: Snapshot,
    notes: Vec<(Timestamp, String)>,
    restarts: Vec<Timestamp>,
    has_gap: bool,
}

impl Log {
    fn push(&mut self, kind: Kind<'static>, object: Object, gone: bool) {
        let (version, uid) = (version(&object), object.uid().into());
        let write = Write { kind: kind.1, object: Arc::new(object), gone, seen: Timestamp::now(), version, uid };
        self.present.apply(&write);
        self.writes.push(write);
    }
}

fn version(object: &Object) -> u64 {
    object.version().parse().expect("etcd's revision")
}

pub struct Recorder {
    api: Api,
    log: Arc<Mutex<Log>>,
    first: Snapshot,
    _watches: JoinSet<()>,
}

impl Recorder {
    pub async fn start(api: &Api) -> Self {
        let (log, mut watches) = (Arc::new(Mutex::new(Log::default())), JoinSet::new());
        let mut first = Snapshot::default();
        for kind in KINDS {
            let mut watch = api.watch(kind, Select::All);
            let Change::Listed(objects) = watch.next().await else { unreachable!("a watch starts with a list") };
            for object in objects {
                let (key, object) = ((kind.1, Arc::from(object.uid())), Arc::new(object));
                first.0.insert(key.clone(), object.clone());
                log.lock().present.0.insert(key, object);
            }
            let log = log.clone();
            watches.spawn(async move {
                loop {
                    match watch.next().await {
                        Change::Put(object) => log.lock().push(kind, object, false),
                        Change::Gone(object) => log.lock().push(kind, object, true),
                        Change::Listed(_) => log.lock().has_gap = true,
                    }
                }
            });
        }
        Self { api: api.clone(), log, first, _watches: watches }
    }

    pub fn present(&self) -> Snapshot {
        self.log.lock().present.clone()
    }

    /// Adds what no object shows, such as a kill, to the timeline.
    pub fn note(&self, text: impl Into<String>) {
        self.log.lock().notes.push((Timestamp::now(), text.into()));
    }

    pub fn note_restart(&self) {
        self.note("the operator is back");
        self.log.lock().restarts.push(Timestamp::now());
    }

    pub fn restarts(&self) -> usize {
        self.log.lock().restarts.len()
    }

    /// Catches up with the server first.
    pub async fn finish(self) -> History {
        for kind in KINDS {
            for object in self.api.list(kind, Select::All).await {
                let is_first = self.first.all(kind).any(|first| first.version() == object.version());
                let is_it = |write: &Write| *write.uid == *object.uid() && write.version >= version(&object);
                let arrived = async || (is_first || self.log.lock().writes.iter().any(is_it)).then_some(());
                eventually("the watches have caught up", arrived).await;
            }
        }
        let Log { mut writes, notes, restarts, has_gap, .. } = std::mem::take(&mut *self.log.lock());
        assert!(!has_gap, "a watch lost its place, so the history has a gap");
        writes.sort_by_key(|write| write.version);
        History { first: self.first, writes, notes, restarts }
    }
}

pub struct History {
    pub first: Snapshot,
    /// In etcd's order.
    pub writes: Vec<Write>,
    pub notes: Vec<(Timestamp, String)>,
    /// When the operator was ready again after each kill.
    pub restarts: Vec<Timestamp>,
}

impl History {
    /// Calls `visit` with each write's index, the write, and the cluster just before it.
    pub fn replay(&self, mut visit: impl FnMut(usize, &Write, &Snapshot)) {
        let mut cluster = self.first.clone();
        for (index, write) in self.writes.iter().enumerate() {
            visit(index, write, &cluster);
            cluster.apply(write);
        }
    }

    /// The cluster as the watches showed it at that time, without the writes from `index` on.
    pub fn as_seen(&self, time: Timestamp, index: usize) -> Snapshot {
        let mut cluster = self.first.clone();
        self.writes[..index].iter().filter(|write| write.seen <= time).for_each(|write| cluster.apply(write));
        cluster
    }
}
