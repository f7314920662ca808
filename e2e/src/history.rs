//! Every state that some objects went through, for assertions about "at any instant".

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::kinds::{ENDPOINT_SLICE, POD};
use crate::api::{Api, Kind, Select};
use crate::object::Object;
use crate::wait::{Change, eventually};

pub struct History {
    api: Api,
    kind: Kind<'static>,
    select: Select,
    changes: Arc<Mutex<Vec<(Instant, Change)>>>,
    _stop: DropGuard,
}

impl History {
    /// `measure` of each state so far, in order, with when it was seen. It first catches up with the server.
    pub async fn timeline<T>(&self, measure: impl Fn(&[Object]) -> T) -> Vec<(Instant, T)> {
        let versions =
            |objects: &[Object]| objects.iter().map(|object| object.version().to_owned()).collect::<BTreeSet<_>>();
        eventually("the watch has caught up", async || {
            let live = self.api.list(self.kind, self.select.clone()).await;
            let changes = self.changes.lock().clone();
            let relisted = changes.iter().skip(1).any(|(_, change)| matches!(change, Change::Listed(_)));
            assert!(!relisted, "the watch of {} lost its place, so its history has a gap", self.kind.1);
            let mut objects = Vec::new();
            let replay = changes.into_iter().map(|(at, change)| {
                change.apply(&mut objects);
                (at, measure(&objects))
            });
            let timeline = replay.collect();
            (versions(&objects) == versions(&live)).then_some(timeline)
        })
        .await
    }

    /// Every change so far, in order. It first catches up with the server.
    pub async fn changes(&self) -> Vec<Change> {
        let caught_up = self.timeline(|_| ()).await.len();
        self.changes.lock().iter().take(caught_up).map(|(_, change)| change.clone()).collect()
    }

    /// Whether any object passed the test at any instant.
    pub async fn ever(&self, test: impl Fn(&Object) -> bool) -> bool {
        self.most(test).await > 0
    }

    /// The most objects that passed the test at one instant.
    pub async fn most(&self, test: impl Fn(&Object) -> bool) -> usize {
        let counts = self.timeline(|objects| objects.iter().filter(|object| test(object)).count()).await;
        counts.into_iter().map(|(_, count)| count).max().expect("a history starts with a list")
    }
}

/// How many pods or endpoints of a workload were serving, over time.
pub struct Availability {
    history: History,
    count: fn(&[Object]) -> usize,
}

impl Availability {
    pub async fn fewest(&self) -> usize {
        self.history.timeline(self.count).await.into_iter().map(|(_, count)| count).min().expect("a first state")
    }

    /// The most pods that existed at one instant, without those that had ended or been told to stop.
    pub async fn most_running(&self) -> usize {
        self.history.most(|pod| !pod.is_terminating() && !["Succeeded", "Failed"].contains(&pod.phase())).await
    }

    /// For how long nothing was serving.
    pub async fn downtime(&self) -> Duration {
        let mut timeline = self.history.timeline(self.count).await;
        timeline.push((Instant::now(), 0));
        timeline.windows(2).filter(|pair| pair[0].1 == 0).map(|pair| pair[1].0 - pair[0].0).sum()
    }
}

impl Api {
    /// Records from now on.
    pub async fn record(&self, kind: Kind<'static>, select: Select) -> History {
        let mut watch = self.watch(kind, select.clone());
        let first = watch.next().await;
        let changes = Arc::new(Mutex::new(vec![(Instant::now(), first)]));
        let (stop, recorded) = (CancellationToken::new(), changes.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                let change = watch.next().await;
                recorded.lock().push((Instant::now(), change));
            }
        }));
        History { api: self.clone(), kind, select, changes, _stop: stop.drop_guard() }
    }

    /// Counts a workload's pods that are Ready and not terminating.
    pub async fn watch_ready(&self, app: &str) -> Availability {
        let count = |pods: &[Object]| pods.iter().filter(|pod| pod.is_serving()).count();
        Availability { history: self.record(POD, Select::app(app)).await, count }
    }

    /// Counts a Service's ready endpoints, starting once it has one.
    pub async fn watch_endpoints(&self, service: &str) -> Availability {
        let count = |slices: &[Object]| {
            let endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
            endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).count()
        };
        let select = Select::Labels(format!("kubernetes.io/service-name={service}"));
        self.until_all(ENDPOINT_SLICE, select.clone(), "the Service has an endpoint", |slices| count(slices) > 0).await;
        Availability { history: self.record(ENDPOINT_SLICE, select).await, count }
    }
}
