//! Runs one reconcile per key at a time, many keys at once, with backoff for each key.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    hash::Hash,
    pin::pin,
    time::Duration,
};

use futures::{StreamExt, channel::mpsc, stream::FuturesUnordered};
use jiff::Timestamp;
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::Instant;

use super::{cache::Cache, error, retry::Schedule};

const AT_ONCE: usize = 32;
const RETRY: Schedule = Schedule { first: Duration::from_millis(100), limit: Duration::from_secs(5) };
/// A later deadline is reached in steps, since timers have a limited range and clocks get set.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// When to look again although nothing has changed, if ever.
pub type Reconciled = kube::Result<Option<Timestamp>>;

pub struct Queue<K>(mpsc::UnboundedSender<ScheduleRequest<K>>);

pub struct Worker<K> {
    queue: Queue<K>,
    requests: mpsc::UnboundedReceiver<ScheduleRequest<K>>,
}

pub fn queue<K>() -> (Queue<K>, Worker<K>) {
    let (sender, requests) = mpsc::unbounded();
    (Queue(sender.clone()), Worker { queue: Queue(sender), requests })
}

impl<K> Queue<K> {
    pub fn wake(&self, key: K) {
        self.wake_in(key, Duration::ZERO);
    }

    /// Of several requests for one key, the earliest counts.
    pub fn wake_in(&self, key: K, delay: Duration) {
        // Fails only once the worker has stopped.
        _ = self.0.unbounded_send(ScheduleRequest { message: key, run_at: Instant::now() + delay.min(LONGEST_SLEEP) });
    }
}

impl<K: Clone + Eq + Hash + Debug> Worker<K> {
    /// Never returns. No reconcile starts while `cache` is stale.
    pub async fn run<F: Future<Output = Reconciled>>(self, cache: &Cache, reconcile: impl Fn(K) -> F) {
        let mut due = pin!(scheduler(self.requests));
        let mut running = FuturesUnordered::new();
        let mut busy = HashSet::new();
        let mut failures = HashMap::new();
        let reconcile = &reconcile;
        loop {
            let mut startable = due.as_mut().hold_unless(|key| busy.len() < AT_ONCE && !busy.contains(key));
            tokio::select! {
                Some(key) = startable.next() => {
                    busy.insert(key.clone());
                    running.push(async move {
                        cache.until_fresh().await;
                        (key.clone(), reconcile(key).await)
                    });
                }
                Some((key, result)) = running.next() => {
                    busy.remove(&key);
                    if let Some(delay) = next_delay(&key, result, &mut failures) {
                        self.queue.wake_in(key, delay);
                    }
                }
            }
        }
    }
}

fn next_delay<K>(key: &K, result: Reconciled, failures: &mut HashMap<K, u32>) -> Option<Duration>
where
    K: Clone + Eq + Hash + Debug,
{
    match result {
        Ok(again) => {
            failures.remove(key);
            again.map(|at| Timestamp::now().duration_until(at).try_into().unwrap_or_default())
        }
        Err(cause) => {
            let count = failures.entry(key.clone()).or_default();
            *count += 1;
            // A lost race is routine, and a lasting failure needs no line per try.
            if count.is_power_of_two() && (!error::is_outdated(&cause) || *count >= 8) {
                tracing::warn!(?key, failures = *count, "{}", error::explain(&cause));
            }
            Some(RETRY.after(*count))
        }
    }
}
