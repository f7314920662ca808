//! Takes one step. Every write is safe to repeat, and holds only for the object that was read.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api,
    api::{DeleteParams, ListParams, ObjectMeta, Preconditions},
};
use serde_json::{Value, json};

use super::{
    Controller,
    observe::{Observed, claim_of},
    step::{Ending, Step},
    tracker::{Tracker, count_failure},
};
use crate::{
    api::{NodeMaintenance, NodeMaintenanceSpec, OnTimeout, marks},
    cloud::Action,
    cluster::{
        self, Event, error,
        model::{Claim, Machine, Node, Object, Text},
        watch::Wire,
    },
    drain::shutdown_marks,
};

const DELETES_AT_ONCE: usize = 32;
/// Time for an accepted request to show in a reading.
const SETTLE: Duration = Duration::from_secs(1);

impl Controller {
    pub(super) async fn take(
        &self,
        step: Step,
        machine: &Machine,
        observed: &Observed,
        tracker: &mut Tracker,
    ) -> kube::Result<()> {
        let node = observed.node.as_deref().filter(|node| machine.is_bound_to(&node.meta));
        match (step, node) {
            (Step::Finish(ending), _) => self.finish(machine, ending).await,
            (Step::ShutDown(action), _) => {
                self.shut_down(machine, action, tracker).await;
                Ok(())
            }
            (Step::Wait, _) | (_, None) => Ok(()),
            (Step::Drain, Some(node)) => self.claim(machine, node, observed.claim.as_deref()).await,
            (Step::HoldNode, Some(node)) => self.mark(node, shutdown_marks::hold(node)).await,
            (Step::Release, Some(node)) => self.release(machine, Some(node)).await,
            (Step::RemoveNode, Some(node)) => {
                self.release(machine, Some(node)).await?;
                // The finalizer goes last, so that there is no moment at which the node could be uncordoned.
                self.delete(node).await?;
                self.let_go(machine, true).await
            }
        }
    }

    async fn claim(&self, machine: &Machine, node: &Node, existing: Option<&Claim>) -> kube::Result<()> {
        let mut drain = machine.spec.drain.clone().unwrap_or_default();
        // A policy's default could be Release.
        drain.on_timeout.get_or_insert(OnTimeout::Hold);
        let Some(claim) = existing else {
            let spec = NodeMaintenanceSpec {
                node_name: machine.node.to_string(),
                reason: Some(format!("Machine {} was deleted", machine.meta)),
                requestor: Some("drydock".into()),
                drain: Some(drain),
                ..Default::default()
            };
            let metadata = ObjectMeta {
                name: Some(format!("machine-{}", machine.meta.uid)),
                labels: Some(BTreeMap::from([(marks::MACHINE.into(), machine.meta.uid.to_string())])),
                ..Default::default()
            };
            let claim = NodeMaintenance { metadata, spec, status: None };
            return Api::all(self.cluster.client.clone()).create(&Default::default(), &claim).await.map(drop);
        };
        if claim.is_released() || claim.status.node_uid.as_deref().is_some_and(|uid| *uid != *node.meta.uid) {
            self.delete(claim).await
        } else if claim.spec.drain.as_ref() != Some(&drain) {
            // A merge patch keeps the fields that it does not name.
            let mut wanted = json!(drain);
            for field in json!(claim.spec.drain).as_object().into_iter().flat_map(|fields| fields.keys()) {
                wanted[field] = wanted[field].take();
            }
            self.cluster.patch::<Claim>(&claim.meta, json!({"spec": {"drain": wanted}})).await.map(drop)
        } else {
            Ok(())
        }
    }

    async fn shut_down(&self, machine: &Machine, action: Action, tracker: &mut Tracker) {
        let (Some(instance), Some(seen)) = (tracker.instance(), tracker.evidence.seen()) else { return };
        let outcome = instance.shut_down(seen, action).await;
        let provider = tracker.evidence.answer.as_ref().and_then(|answer| answer.provider);
        match (&outcome, provider) {
            (Ok(_), _) => {
                self.tell(machine, Event::normal("ShutdownAccepted", format!("The provider accepted {action:?}.")))
            }
            (Err(error), Some(provider)) => count_failure(provider, error),
            (Err(_), None) => {}
        }
        let now = Timestamp::now();
        tracker.evidence.note_request(action, outcome, now);
        tracker.due = now + SETTLE;
        self.queue.wake(machine.node.clone());
    }

    /// Frees the pods and volumes of a node that is proven off, without the minutes that Kubernetes would wait.
    async fn release(&self, machine: &Machine, node: Option<&Node>) -> kube::Result<()> {
        if let Some(node) = node {
            self.mark(node, shutdown_marks::out_of_service(node, Timestamp::now())).await?;
        }
        let pods = self.live_pods(&machine.node).await?;
        let attachments = self.cluster.cache.world().attachments.by(&machine.node).to_vec();
        // Pods name their node only by name. Those listed are ours if no successor had taken it by the end of the list.
        if self.live_node(&machine.node).await?.is_some_and(|live| !machine.is_bound_to(&live.meta)) {
            return Ok(());
        }
        let pods: Vec<_> = pods
            .iter()
            .filter(|pod| pod.meta.deleted.is_none() || pod.grace > 0 || pod.finalizers.is_empty())
            .collect();
        let attachments: Vec<_> =
            attachments.iter().map(|found| &**found).filter(|found| found.meta.deleted.is_none()).collect();
        self.delete_all(&pods).await.and(self.delete_all(&attachments).await)
    }

    pub(super) async fn finish(&self, machine: &Machine, ending: Ending) -> kube::Result<()> {
        let node = &machine.node;
        let event = match ending {
            Ending::Retired => {
                self.release(machine, None).await?;
                Event::normal("Retired", format!("The instance is off, and its Node {node} is gone."))
            }
            Ending::Succeeded => Event::normal(
                "InstanceReplaced",
                format!("The instance is gone. Node {node} is another's now, and stays."),
            ),
            Ending::NeverBound => Event::warning("NeverBound", "The Machine was never bound, so nothing was touched."),
            Ending::Forgotten => {
                Event::normal("Forgotten", format!("Node {node} and its instance were left as they are."))
            }
        };
        self.let_go(machine, ending != Ending::Succeeded).await?;
        let claim = claim_of(machine, &self.cluster.cache.world());
        if let Some(claim) = claim {
            self.delete(&*claim).await?;
        }
        self.cluster
            .set_finalizer::<Machine>(&machine.meta, &machine.finalizers, marks::MACHINE_FINALIZER, false)
            .await?;
        self.tell(machine, event);
        Ok(())
    }

    async fn let_go(&self, machine: &Machine, may_be_going_down: bool) -> kube::Result<()> {
        match self.live_node(&machine.node).await?.filter(|node| machine.is_bound_to(&node.meta)) {
            Some(node) => self.mark(&node, shutdown_marks::let_go(&node, may_be_going_down)).await,
            None => Ok(()),
        }
    }

    /// Someone who strips a Machine's finalizer means Forget, and leaves its claim and its Node's finalizer behind.
    pub(super) async fn clear_orphans(&self, name: &Text) -> kube::Result<()> {
        let orphans = |machines: &[&Machine]| {
            let world = self.cluster.cache.world();
            let is_orphan = |claim: &Claim| {
                claim
                    .labels
                    .get(marks::MACHINE)
                    .is_some_and(|uid| machines.iter().all(|machine| *machine.meta.uid != *uid))
            };
            let claims = world.claims.by(name).iter().filter(|claim| claim.meta.deleted.is_none() && is_orphan(claim));
            let node = world.nodes.named(name).filter(|node| node.is_shutting_down());
            let held = |node: &Node| {
                machines.iter().any(|found| found.status.shutdown.is_some() && found.is_bound_to(&node.meta))
            };
            (node.filter(|node| !held(node)).cloned(), claims.cloned().collect::<Vec<_>>())
        };
        let cached = self.cluster.cache.world().machines.by(name).to_vec();
        let (node, claims) = orphans(&cached.iter().map(|machine| &**machine).collect::<Vec<_>>());
        if node.is_none() && claims.is_empty() {
            return Ok(());
        }
        let live: Vec<Machine> = match cluster::list(&self.cluster.client, "", &ListParams::default()).await {
            Err(cause) if error::is_not_found(&cause) => Vec::new(),
            listed => listed?,
        };
        let (node, claims) = orphans(&live.iter().collect::<Vec<_>>());
        if let Some(node) = node {
            self.mark(&node, shutdown_marks::let_go(&node, true)).await?;
        }
        self.delete_all(&claims.iter().map(|claim| &**claim).collect::<Vec<_>>()).await
    }

    async fn mark(&self, node: &Node, patch: Option<Value>) -> kube::Result<()> {
        let Some(patch) = patch else { return Ok(()) };
        self.cluster.patch::<Node>(&node.meta, patch).await.map(drop)
    }

    /// One that fails does not keep the others.
    async fn delete_all<T: Object>(&self, objects: &[&T]) -> kube::Result<()> {
        let deletes: Vec<_> = objects.iter().map(|object| self.delete(*object)).collect();
        stream::iter(deletes).buffer_unordered(DELETES_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
    }

    /// This very object, with no grace period.
    async fn delete<T: Object>(&self, object: &T) -> kube::Result<()> {
        let (meta, client) = (object.meta(), self.cluster.client.clone());
        let api: Api<Wire<T>> = match &*meta.namespace {
            "" => Api::all(client),
            namespace => Api::namespaced_with(client, namespace, &()),
        };
        let preconditions = Preconditions { uid: Some(meta.uid.to_string()), resource_version: None };
        match api.delete(&meta.name, &DeleteParams::default().grace_period(0).preconditions(preconditions)).await {
            Err(cause) if !error::is_outdated(&cause) => Err(cause),
            _ => Ok(()),
        }
    }
}
