//! Retires the instance behind a node when its Machine is deleted.
//!
//! ```text
//! provider, Lease --tracker--> Evidence --+
//! Machine, Node, claim, pods --observe----+--> bind, proof, step (pure) --> status, then one Step --act-->
//! ```
//!
//! The queue's key is the node's name, so that two Machines never act on one node at once.

mod act;
mod bind;
mod evidence;
mod observe;
mod proof;
mod report;
mod step;
#[cfg(test)]
mod tests;
mod tracker;

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use step::{Ending, Step};
use tracker::Tracker;

use crate::{
    api::{MachineStatus, OnDelete, condition, marks::MACHINE_FINALIZER},
    cloud::{Provider, Providers},
    cluster::{
        Cluster, Event, Kind, World,
        cache::{Change, Subscriber},
        model::{Machine, Text},
        queue::{Queue, Reconciled, queue},
    },
    metrics::METRICS,
};

struct Controller {
    cluster: Cluster,
    providers: Providers,
    namespace: String,
    queue: Queue<Text>,
    /// By the Machine's UID. A reconcile takes its own out while it runs.
    trackers: Mutex<HashMap<Text, Tracker>>,
}

pub struct Settings {
    pub providers: Vec<Provider>,
    /// Where the BMCs' Secrets are.
    pub namespace: String,
}

/// Never returns.
pub async fn run(cluster: &Cluster, settings: &Settings) {
    let (cluster, providers, namespace) =
        (cluster.clone(), Providers::new(&settings.providers), settings.namespace.clone());
    let (queue, worker) = queue();
    let controller = Arc::new(Controller { cluster, providers, namespace, queue, trackers: Mutex::default() });
    let cache = &controller.cluster.cache;
    cache.subscribe(&controller);
    {
        let world = cache.world();
        let named =
            world.machines.iter().map(|machine| &machine.node).chain(world.claims.iter().map(|claim| &claim.node));
        let nodes = named.chain(world.nodes.iter().map(|node| &node.meta.name));
        nodes.filter(|node| is_concerned(node, &world)).for_each(|node| controller.queue.wake(node.clone()));
    }
    worker.run(cache, |node| controller.reconcile(node)).await;
}

/// Whether the node has a Machine, or anything that one left behind.
fn is_concerned(node: &str, world: &World) -> bool {
    !world.machines.by(node).is_empty()
        || world.claims.by(node).iter().any(|claim| claim.retires_node())
        || world.nodes.named(node).is_some_and(|node| node.is_shutting_down())
}

impl Subscriber for Controller {
    fn changed(&self, change: &Change, world: &World) {
        let Some(node) = change.node else { return };
        let matters = match change.kind {
            Kind::Machine => true,
            Kind::Node | Kind::Claim => is_concerned(node, world),
            Kind::Pod | Kind::Attachment => {
                world.machines.by(node).iter().any(|machine| machine.meta.deleted.is_some())
            }
            _ => false,
        };
        if matters {
            self.queue.wake(node.clone());
        }
    }
}

impl Controller {
    async fn reconcile(&self, node: Text) -> Reconciled {
        let mut machines = self.cluster.cache.world().machines.by(&node).to_vec();
        // The oldest is the first to bind.
        machines.sort_by_key(|machine| machine.meta.created);
        let mut wake = Vec::new();
        for machine in &machines {
            let known = self.trackers.lock().remove(&machine.meta.uid);
            let mut tracker = known.unwrap_or_else(|| Tracker::new(machine, Timestamp::now()));
            let outcome = self.advance(machine, &mut tracker).await;
            self.trackers.lock().insert(machine.meta.uid.clone(), tracker);
            wake.extend(outcome?);
        }
        self.clear_orphans(&node).await?;
        self.take_stock();
        Ok(wake.into_iter().min())
    }

    async fn advance(&self, machine: &Machine, tracker: &mut Tracker) -> Reconciled {
        let deleted = machine.meta.deleted.is_some();
        if !machine.is_held() {
            let held =
                self.cluster.set_finalizer::<Machine>(&machine.meta, &machine.finalizers, MACHINE_FINALIZER, !deleted);
            return held.await.map(|()| None);
        }
        if deleted && (machine.spec.on_delete == OnDelete::Forget || self.is_uninstalling(machine).await?) {
            return self.finish(machine, Ending::Forgotten).await.map(|()| None);
        }

        // The provider is the slowest to answer, so the cluster is read after it.
        self.read_instance(machine, tracker).await?;
        let Some(answer) = tracker.evidence.answer.clone() else { return Ok(Some(tracker.due)) };
        let observed = self.observe(machine, tracker).await?;
        let now = Timestamp::now();
        let (status, step) = step::decide(&observed.facts(machine, &tracker.evidence, now), &answer);

        if step.rests_on_reading() && !tracker.is_fresh(now) {
            tracker.due = now;
            return Ok(Some(now));
        }
        if status != machine.status {
            self.cluster.set_status::<Machine>(&machine.meta, &status).await?;
            self.announce(machine, &status);
            // The write wakes this node again, and the step is then taken from what is on record.
            return Ok(None);
        }
        self.take(step, machine, &observed, tracker).await?;
        Ok(Some(tracker.next_look(machine, Timestamp::now())))
    }

    fn announce(&self, machine: &Machine, status: &MachineStatus) {
        let stall = |status: &MachineStatus| {
            let stalled =
                condition::find(&status.conditions, condition::STALLED).filter(|found| found.status == "True");
            stalled.map(|stalled| Event::warning(&stalled.reason, &stalled.message))
        };
        let before = stall(&machine.status).map(|event| event.reason);
        if let Some(event) = stall(status).filter(|event| before.as_ref() != Some(&event.reason)) {
            self.tell(machine, event);
        }
        if let Some(phase) =
            status.phase.filter(|_| status.phase != machine.status.phase && machine.meta.deleted.is_some())
        {
            self.tell(machine, Event::normal(format!("{phase:?}"), status.summary()));
        }
    }

    fn tell(&self, machine: &Machine, event: Event) {
        tracing::info!(machine = %machine.meta, node = %machine.node, reason = event.reason, "{}", event.message);
        if !event.warning {
            METRICS.machine_steps.get(&event.reason).inc();
        }
        self.cluster.publish(machine, event);
    }

    fn take_stock(&self) {
        let world = self.cluster.cache.world();
        let exists = |uid: &Text, tracker: &Tracker| {
            world.machines.named(&tracker.machine).is_some_and(|found| found.meta.uid == *uid)
        };
        self.trackers.lock().retain(|uid, tracker| exists(uid, tracker));
        METRICS.machines.clear();
        METRICS.stalled_machines.clear();
        for status in world.machines.iter().map(|machine| &machine.status) {
            let Some(phase) = status.phase.map(|phase| format!("{phase:?}")) else { continue };
            METRICS
                .stalled_machines
                .get(&phase)
                .inc_by(condition::is_true(&status.conditions, condition::STALLED).into());
            METRICS.machines.get(phase).inc();
        }
    }
}

impl Step {
    fn rests_on_reading(self) -> bool {
        !matches!(self, Self::Wait | Self::Drain | Self::Finish(Ending::NeverBound))
    }
}
