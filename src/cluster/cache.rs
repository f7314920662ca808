//! Keeps a [`World`] current and tells controllers what changed.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use kube::{Client, runtime::watcher::Event};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::{
    Kind, LookedUp, Stored, World,
    model::{Meta, Text},
    watch::{self, Pulse, Wire},
};

pub struct Change<'a> {
    pub kind: Kind,
    pub meta: &'a Meta,
    /// The node that the object is on or about.
    pub node: Option<&'a Text>,
    pub removed: bool,
}

/// Called with the world locked: note what to look at, and return.
pub trait Subscriber: Send + Sync {
    fn changed(&self, change: &Change, world: &World);
}

pub struct Cache {
    world: RwLock<World>,
    subscribers: Mutex<Vec<Weak<dyn Subscriber>>>,
    pulses: BTreeMap<Kind, Arc<Pulse>>,
}

impl Default for Cache {
    fn default() -> Self {
        let pulses = Kind::ALL.iter().map(|kind| (*kind, Arc::default())).collect();
        Self { world: RwLock::default(), subscribers: Mutex::default(), pulses }
    }
}

impl Cache {
    pub fn world(&self) -> RwLockReadGuard<'_, World> {
        self.world.read()
    }

    /// Lasts until the subscriber is dropped. What is already cached is not replayed.
    pub fn subscribe(&self, subscriber: &Arc<impl Subscriber + 'static>) {
        self.subscribers.lock().push(Arc::downgrade(subscriber) as Weak<dyn Subscriber>);
    }

    pub(super) fn note(&self, write: impl FnOnce(&mut LookedUp)) {
        write(&mut self.world.write().looked_up);
    }

    pub fn pulses(&self) -> impl Iterator<Item = (Kind, &Pulse)> {
        self.pulses.iter().map(|(kind, pulse)| (*kind, &**pulse))
    }

    pub fn is_fresh(&self) -> bool {
        self.pulses.values().all(|pulse| pulse.is_fresh())
    }

    pub async fn until_fresh(&self) {
        // Freshness also comes and goes with the clock, so there is no one event to wait for.
        while !self.is_fresh() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Watches every kind. Returns only if the server refuses one from the start.
    pub async fn run(&self, client: &Client) -> anyhow::Error {
        use futures::StreamExt;
        let mut watches: futures::stream::FuturesUnordered<_> =
            Kind::ALL.iter().map(|kind| kind.watch(self, client)).collect();
        watches.select_next_some().await
    }

    pub(super) async fn follow<T: Stored>(&self, client: &Client) -> anyhow::Error {
        // A relist reports no deletions: whatever it leaves out is gone.
        let mut unlisted = HashSet::new();
        let key = |meta: &Meta| (meta.namespace.clone(), meta.name.clone());
        watch::follow(client, Default::default(), &self.pulses[&T::KIND], |event: Event<Wire<T>>| match event {
            Event::Init => unlisted = T::table(&self.world()).iter().map(|object| key(object.meta())).collect(),
            Event::InitApply(wire) => {
                if let Ok(object) = wire.object {
                    unlisted.remove(&key(object.meta()));
                    self.store(Arc::new(object), |_| true);
                }
            }
            Event::InitDone => std::mem::take(&mut unlisted).into_iter().for_each(|key| self.remove::<T>(key)),
            Event::Apply(wire) => match wire.object {
                Ok(object) => self.update(Arc::new(object)),
                Err(meta) => self.remove::<T>(key(&meta)),
            },
            Event::Delete(wire) => {
                self.remove::<T>(wire.object.map_or_else(|meta| key(&meta), |gone| key(gone.meta())))
            }
        })
        .await
    }

    /// Stores an object unless a write's answer has already brought a newer one.
    fn update<T: Stored>(&self, object: Arc<T>) {
        let version = object.meta().version;
        self.store(object, |known| known.is_none_or(|known| known.version < version));
    }

    /// Stores what a call returned, ahead of the watch. It never brings back an object that the watch has removed.
    pub(super) fn write_through<T: Stored>(&self, object: Arc<T>) {
        let meta = object.meta().clone();
        self.store(object, |known| known.is_some_and(|known| known.uid == meta.uid && known.version < meta.version));
    }

    pub(super) fn store<T: Stored>(&self, object: Arc<T>, wanted: impl FnOnce(Option<&Meta>) -> bool) {
        let mut world = self.world.write();
        let (table, meta) = (T::table_mut(&mut world), object.meta());
        if !wanted(table.get(&meta.namespace, &meta.name).map(|known| known.meta())) {
            return;
        }
        if let Some(predecessor) = table.insert(object.clone()).filter(|known| known.meta().uid != meta.uid) {
            self.announce(&*predecessor, true, &world);
        }
        self.announce(&*object, false, &world);
    }

    fn remove<T: Stored>(&self, (namespace, name): (Text, Text)) {
        let mut world = self.world.write();
        if let Some(object) = T::table_mut(&mut world).remove(&namespace, &name) {
            self.announce(&*object, true, &world);
        }
    }

    fn announce<T: Stored>(&self, object: &T, removed: bool, world: &World) {
        let change = Change { kind: T::KIND, meta: object.meta(), node: object.node(), removed };
        self.subscribers.lock().retain(|weak| weak.upgrade().map(|alive| alive.changed(&change, world)).is_some());
    }
}
