//! Waiting for conditions, on watches where there is something to watch.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::core::WatchEvent;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::api::{Api, Kind, Select};
use crate::object::Object;

/// How long anything may take before a scenario fails. It is long because speed is the benchmarks' business.
pub const PATIENCE: Duration = secs(90);

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Asks again and again until there is an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = probe().await {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(millis(100)).await;
    }
}

#[derive(Clone)]
pub enum Change {
    /// Everything there is: the first change, and again if the watch lost its place.
    Listed(Vec<Object>),
    Put(Object),
    Gone(Object),
}

impl Change {
    pub fn apply(self, objects: &mut Vec<Object>) {
        match self {
            Self::Listed(all) => *objects = all,
            Self::Gone(gone) => objects.retain(|object| object.uid() != gone.uid()),
            Self::Put(new) => match objects.iter_mut().find(|object| object.uid() == new.uid()) {
                Some(old) => *old = new,
                None => objects.push(new),
            },
        }
    }
}

/// A list followed by a watch, resumed whenever it breaks.
pub struct Watch {
    api: Api,
    kind: Kind<'static>,
    select: Select,
    version: Option<String>,
    events: Option<BoxStream<'static, kube::Result<WatchEvent<Value>>>>,
}

impl Watch {
    pub async fn next(&mut self) -> Change {
        loop {
            match self.step().await {
                Some(change) => return change,
                None => sleep(millis(100)).await,
            }
        }
    }

    async fn step(&mut self) -> Option<Change> {
        let Some(version) = &self.version else {
            let (objects, version) = self.api.try_list(self.kind, &self.select).await.ok()?;
            self.version = Some(version);
            return Some(Change::Listed(objects));
        };
        if self.events.is_none() {
            self.events = Some(self.api.events_since(self.kind, &self.select, version).await.ok()?);
        }
        let (change, object): (fn(Object) -> Change, Object) = match self.events.as_mut()?.next().await {
            Some(Ok(WatchEvent::Added(object) | WatchEvent::Modified(object))) => (Change::Put, object.into()),
            Some(Ok(WatchEvent::Deleted(object))) => (Change::Gone, object.into()),
            broken => {
                if matches!(broken, Some(Ok(WatchEvent::Error(_)))) {
                    self.version = None;
                }
                self.events = None;
                return None;
            }
        };
        self.version = Some(object.version().into());
        Some(change(object))
    }
}

impl Api {
    pub fn watch(&self, kind: Kind<'static>, select: Select) -> Watch {
        Watch { api: self.clone(), kind, select, version: None, events: None }
    }

    /// The objects as they were when `done` first held, or as they were last if it never did.
    async fn follow(
        &self,
        kind: Kind<'static>,
        select: Select,
        limit: Duration,
        mut done: impl FnMut(&[Object]) -> bool,
    ) -> Result<Vec<Object>, Vec<Object>> {
        let mut watch = self.watch(kind, select);
        let first = timeout(PATIENCE, watch.next()).await.unwrap_or_else(|_| panic!("cannot list {}", kind.1));
        let mut objects = Vec::new();
        first.apply(&mut objects);
        let reached = timeout(limit, async {
            while !done(&objects) {
                watch.next().await.apply(&mut objects);
            }
        });
        if reached.await.is_ok() { Ok(objects) } else { Err(objects) }
    }

    /// Waits until the selected objects, taken together, pass the test.
    pub async fn until_all(
        &self,
        kind: Kind<'static>,
        select: Select,
        what: &str,
        test: impl FnMut(&[Object]) -> bool,
    ) -> Vec<Object> {
        let outcome = self.follow(kind, select, PATIENCE, test).await;
        outcome
            .unwrap_or_else(|last| panic!("gave up waiting until {what}; last seen: {:#?}", &last[..last.len().min(6)]))
    }

    /// Waits until one of the selected objects passes the test.
    pub async fn until_any(
        &self,
        kind: Kind<'static>,
        select: Select,
        what: &str,
        test: impl Fn(&Object) -> bool,
    ) -> Object {
        let objects = self.until_all(kind, select, what, |objects| objects.iter().any(&test)).await;
        objects.into_iter().find(test).expect("one has just passed")
    }

    /// Waits until the object exists and passes the test.
    pub async fn until(&self, kind: Kind<'static>, name: &str, what: &str, test: impl Fn(&Object) -> bool) -> Object {
        self.until_any(kind, Select::name(name), what, test).await
    }

    pub async fn until_gone(&self, kind: Kind<'static>, name: &str) {
        self.until_all(kind, Select::name(name), &format!("{} {name} is gone", kind.1), <[_]>::is_empty).await;
    }

    /// Asserts that the object exists and passes the test at every instant of the period.
    pub async fn stays(
        &self,
        kind: Kind<'static>,
        name: &str,
        period: Duration,
        what: &str,
        test: impl Fn(&Object) -> bool,
    ) {
        if let Ok(seen) = self.follow(kind, Select::name(name), period, |objects| !objects.iter().any(&test)).await {
            panic!("it did not stay true that {what}: {seen:#?}");
        }
    }
}
