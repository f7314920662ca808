//! The NodeMaintenance controller. Its unit of work is a node, with all the claims on it.
//!
//! ```text
//! cache --changed--> wakes --> fleet (admission) --verdicts--> reconcile (per node) --jobs--> act
//!                      ^                                                                       |
//!                      +------------------- ledger <-------- per-pod outcomes <----------------+
//! ```

mod events;
mod fleet;
mod observe;
mod outages;
mod reconcile;
mod standing;
mod status;
mod wakes;

#[cfg(test)]
mod tests;

pub use standing::still_awaited;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, channel::mpsc};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    admission::Verdicts,
    api::{BlockerReason, Effect, MaintenancePolicyStatus},
    cluster::{
        Cluster, Lookup, error,
        model::{Claim, Pod, Text},
        queue::{Queue, Reconciled, queue},
    },
    drain::{Action, Ledger, Outcome, act},
};

/// Locks are taken in the order of these fields, after the cache's.
struct Controller {
    cluster: Cluster,
    nodes: Queue<Text>,
    fleet: Queue<fleet::Task>,
    /// The per-pod channel: each request reports its own outcome here.
    outcomes: mpsc::UnboundedSender<(Arc<Pod>, Outcome)>,
    lookups: Queue<(Lookup, Text)>,
    admission: Mutex<Admitted>,
    ledger: Mutex<Ledger>,
    notes: Mutex<HashMap<Text, Notes>>,
    /// By namespace, the nodes that want to hear of its next change, and how soon. "" is for cluster-scoped kinds.
    interests: Mutex<HashMap<Text, HashMap<Text, Duration>>>,
}

/// The last admission pass.
#[derive(Default)]
struct Admitted {
    verdicts: Verdicts,
    statuses: HashMap<Text, MaintenancePolicyStatus>,
    took: Duration,
}

impl Admitted {
    /// Admission looks at the whole cluster, so it gets at most a fifth of the time.
    fn rest(&self) -> Duration {
        self.took * 4
    }
}

/// What is remembered about a node only to save writes. Losing it costs a repeated Event at most.
#[derive(Default)]
struct Notes {
    reported_at: Option<Timestamp>,
    /// When this process cordoned it, and the resourceVersion of that write.
    cordoned: Option<(Timestamp, u64)>,
    announced_blockers: HashSet<(Text, BlockerReason)>,
    /// The last status that was written came back with fields missing.
    has_old_crd: bool,
    announced_outages: HashSet<(String, Effect)>,
    /// The claims whose requested evictions have been listed.
    announced_requests: HashSet<Text>,
}

pub async fn run(cluster: &Cluster) {
    cluster.cache.until_fresh().await;
    // The last leader's final admissions may not have reached this cache yet.
    while let Err(cause) = cluster.refresh::<Claim>().await {
        tracing::warn!("cannot list claims: {}", error::explain_collection(&cause));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let ((nodes, node_worker), (fleet, fleet_worker), (lookups, lookup_worker)) = (queue(), queue(), queue());
    let (outcomes, pending_outcomes) = mpsc::unbounded();
    let controller = Arc::new(Controller {
        cluster: cluster.clone(),
        nodes,
        fleet,
        outcomes,
        lookups,
        admission: Mutex::default(),
        ledger: Mutex::default(),
        notes: Mutex::default(),
        interests: Mutex::default(),
    });
    cluster.cache.subscribe(&controller);
    controller.wake_all();

    let folding = pending_outcomes.for_each(|(pod, outcome)| {
        controller.fold(&pod, outcome);
        std::future::ready(())
    });
    tokio::join!(
        fleet_worker.run(&cluster.cache, |task| controller.tend_fleet(task)),
        node_worker.run(&cluster.cache, |node| controller.reconcile(node)),
        lookup_worker.run(&cluster.cache, |(lookup, node)| controller.look_up(lookup, node)),
        folding,
    );
}

impl Controller {
    fn send(&self, pod: Arc<Pod>, action: Action) {
        let (cluster, outcomes) = (self.cluster.clone(), self.outcomes.clone());
        self.cluster.detach(async move {
            let outcome = act::perform(&cluster, &pod, &action).await;
            _ = outcomes.unbounded_send((pod, outcome));
        });
    }

    /// Reads what a node's plan asked for, and has that made again.
    async fn look_up(&self, lookup: Lookup, node: Text) -> Reconciled {
        self.cluster.look_up(&lookup).await?;
        self.nodes.wake(node);
        Ok(None)
    }

    /// Takes one pod's outcome into the ledger, from which the next plan reports it.
    fn fold(&self, pod: &Pod, outcome: Outcome) {
        tracing::debug!(pod = %pod.meta, ?outcome);
        self.ledger.lock().finish(&pod.meta.uid, outcome, Timestamp::now());
        self.wake_interested(&pod.meta.namespace);
        pod.node.iter().for_each(|node| self.nodes.wake_in(node.clone(), wakes::BATCH));
    }
}
