//! The start guard: a cap on the kubelet's endless retries of a sandbox or container that cannot be created.
//!
//! ```text
//! Events --> tally --> book --+--> decide (brake, backoff, health) --> pace --> act
//! cache (pods, nodes, ...) ---+
//! ```

mod act;
mod backoff;
mod book;
mod brake;
mod decide;
mod health;
mod pace;
mod settings;
mod tally;

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::runtime::watcher;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use self::{
    act::Write,
    decide::{Decision, Step, decide},
    pace::Pace,
    settings::Mode,
};
pub use self::{
    book::{Book, EVENT_SELECTOR, Stuck},
    health::condition_removal,
    settings::Settings,
};
use crate::{
    cluster::{
        Cluster, Kind, World,
        cache::{Change, Subscriber},
        error,
        model::{Cause, PodEvent, Text},
        queue::{Queue, Reconciled, queue},
        watch::{self, Pulse},
    },
    metrics::METRICS,
};

/// Changes are gathered for at least this long, since a pass looks at every stuck pod.
const GATHER: Duration = Duration::from_millis(50);
const AFTER_REFUSED_WATCH: Duration = Duration::from_secs(30);

struct Guard {
    cluster: Cluster,
    settings: Settings,
    events: Arc<Pulse>,
    passes: Queue<()>,
    /// Locked after the cache.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    book: Book,
    pace: Pace,
    /// As of the last pass.
    idle: bool,
    pass_requested: bool,
    took: Duration,
}

/// Never returns.
pub async fn run(cluster: &Cluster, settings: Settings) {
    cluster.cache.until_fresh().await;
    let (passes, worker) = queue();
    let guard =
        Arc::new(Guard { cluster: cluster.clone(), settings, events: Arc::default(), passes, state: Mutex::default() });
    cluster.cache.subscribe(&guard);
    cluster.cache.world().pods.iter().for_each(|pod| _ = guard.state.lock().book.read_pod(pod));
    for action in ["stopped", "reported"] {
        METRICS.start_failures.get(action);
    }
    // Even when off, to take back what an earlier run left.
    guard.passes.wake(());
    tokio::join!(guard.follow_events(), worker.run(&cluster.cache, |()| guard.pass()));
}

impl Subscriber for Guard {
    fn changed(&self, change: &Change, world: &World) {
        let (meta, mut state) = (change.meta, self.state.lock());
        let matters = match change.kind {
            Kind::Pod if change.removed => {
                state.book.forget_pod(&(meta.namespace.clone(), meta.name.clone(), meta.uid.clone()));
                !state.idle
            }
            Kind::Pod => {
                world.pods.get(&meta.namespace, &meta.name).is_some_and(|pod| state.book.read_pod(pod)) || !state.idle
            }
            Kind::Node | Kind::Namespace | Kind::Policy | Kind::Claim => !state.idle,
            _ => false,
        };
        if matters {
            self.request_pass(&mut state);
        }
    }
}

impl Guard {
    async fn follow_events(&self) {
        if self.settings.mode == Mode::Off {
            return;
        }
        loop {
            let config = watcher::Config::default().fields(EVENT_SELECTOR);
            let refusal = watch::follow::<PodEvent>(&self.cluster.client, config, &self.events, |event| {
                // An Event that expires takes no attempt back.
                if let watcher::Event::Apply(wire) | watcher::Event::InitApply(wire) = event
                    && let Ok(event) = wire.object
                {
                    let (world, mut state) = (self.cluster.cache.world(), self.state.lock());
                    if state.book.read_event(&event, &world) {
                        self.request_pass(&mut state);
                    }
                }
            })
            .await;
            // Drains do not depend on the guard, so they go on.
            tracing::error!("the start guard is not running: {refusal}");
            sleep(AFTER_REFUSED_WATCH).await;
        }
    }

    fn request_pass(&self, state: &mut State) {
        if !std::mem::replace(&mut state.pass_requested, true) {
            // At most a tenth of the one thread, which drains need too.
            self.passes.wake_in((), GATHER.max(state.took * 9));
        }
    }

    async fn pass(&self) -> Reconciled {
        // Half a list could hide that the failures are cluster-wide.
        while self.settings.mode != Mode::Off && !self.events.is_fresh() {
            sleep(GATHER).await;
        }
        let (writes, again) = self.next_writes(Timestamp::now());
        let perform = async |(uid, write): (Text, Write)| {
            if let Err(cause) = write.perform(&self.cluster).await {
                let mut state = self.state.lock();
                if !error::is_outdated(&cause) {
                    tracing::warn!(%uid, "the start guard cannot write: {}", error::explain(&cause));
                    state.pace.refused(uid, Timestamp::now());
                }
                self.request_pass(&mut state);
            }
        };
        futures::future::join_all(writes.into_iter().map(perform)).await;
        Ok(again)
    }

    /// Each with the UID of its subject, and when to look again.
    fn next_writes(&self, now: Timestamp) -> (Vec<(Text, Write)>, Option<Timestamp>) {
        let (started, world, mut state) = (Instant::now(), self.cluster.cache.world(), self.state.lock());
        let State { book, pace, idle, pass_requested, took } = &mut *state;
        book.forget_old_stops(now);
        let decision = decide(&world, book, &self.settings, now);
        measure(&decision);
        let (mut writes, mut reported, mut again) = (Vec::new(), Vec::new(), decision.again);
        for step in &decision.steps {
            let uid = &step.subject().uid;
            if let Err(turn) = pace.admit(uid, now) {
                again = Some(again.map_or(turn, |again| again.min(turn)));
                continue;
            }
            writes.push((uid.clone(), Write::from(step)));
            if let Step::Report(stuck, _) = step {
                reported.push(stuck.pod.clone());
            }
        }
        *idle = decision.idle;
        reported.iter().for_each(|pod| book.mark_reported(pod));
        (*pass_requested, *took) = (false, started.elapsed());
        (writes, again)
    }
}

impl Drop for Guard {
    /// A replica that no longer leads knows nothing.
    fn drop(&mut self) {
        measure(&Decision::default());
    }
}

fn measure(decision: &Decision) {
    for cause in [Cause::Sandbox, Cause::Container] {
        let stuck = decision.stuck.iter().filter(|stuck| stuck.cause == cause).count();
        METRICS.stuck_pods.get(format!("{cause:?}")).set(stuck as i64);
    }
    METRICS.start_failure_nodes.set(decision.failing_nodes as i64);
    if METRICS.start_guard_braked.set(decision.braked.into()) == 0 && decision.braked {
        tracing::warn!("pods fail to start across the cluster: the start guard only reports");
    }
}
