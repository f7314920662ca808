//! Gathers the cluster's side of the facts. What a deletion rests on is read live, not from the cache.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::Lease, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, CustomResourceExt, api::ListParams};

use super::{
    Controller,
    bind::runs_on,
    evidence::Evidence,
    step::{self, Facts, Leaving},
    tracker::Tracker,
};
use crate::{
    api::{self, marks},
    cluster::{
        self, World,
        model::{Claim, Machine, Node, Pod, Text},
    },
    drain::{Drain, Ledger, Options, Stay},
};

const LEASES: &str = "kube-node-lease";
const USUAL_LEASE_SECONDS: u64 = 40;

pub struct Observed {
    pub node: Option<Arc<Node>>,
    pub claim: Option<Arc<Claim>>,
    rival: Option<Text>,
    twin: Option<Text>,
    leaving: Option<Leaving>,
    attachments: usize,
}

impl Observed {
    pub fn facts<'a>(&'a self, machine: &'a Machine, evidence: &'a Evidence, now: Timestamp) -> Facts<'a> {
        Facts {
            machine,
            node: self.node.as_deref(),
            rival: self.rival.clone(),
            twin: self.twin.clone(),
            claim: self.claim.as_deref(),
            leaving: self.leaving,
            attachments: self.attachments,
            evidence,
            now,
        }
    }
}

pub fn claim_of(machine: &Machine, world: &World) -> Option<Arc<Claim>> {
    world
        .claims
        .by(&machine.node)
        .iter()
        .find(|claim| claim.labels.get(marks::MACHINE) == Some(&machine.meta.uid))
        .cloned()
}

impl Controller {
    pub(super) async fn is_uninstalling(&self, machine: &Machine) -> kube::Result<bool> {
        let crds = Api::<CustomResourceDefinition>::all(self.cluster.client.clone());
        let Some(crd) = crds.get_metadata_opt(api::Machine::crd_name()).await? else { return Ok(true) };
        let created = crd.metadata.creation_timestamp.map_or(Timestamp::MAX, |created| created.0);
        Ok(step::is_uninstall(machine, created, crd.metadata.deletion_timestamp.is_some()))
    }

    pub(super) async fn observe(&self, machine: &Machine, tracker: &mut Tracker) -> kube::Result<Observed> {
        let deleted = machine.meta.deleted.is_some();
        let mut node = self.cluster.cache.world().nodes.named(&machine.node).cloned();
        if deleted || machine.status.node_uid.is_none() {
            node = self.live_node(&machine.node).await?.map(Arc::new);
        }
        let mut observed = {
            let world = self.cluster.cache.world();
            let others = world.machines.by(&machine.node).iter().filter(|other| other.meta.uid != machine.meta.uid);
            let mut rivals = others.filter(|other| node.as_ref().is_some_and(|node| other.is_bound_to(&node.meta)));
            Observed {
                rival: rivals.next().map(|rival| rival.meta.name.clone()),
                twin: twin(machine, node.as_deref(), &tracker.evidence, &world),
                claim: claim_of(machine, &world),
                leaving: None,
                attachments: world.attachments.by(&machine.node).len(),
                node,
            }
        };
        if let (Some(node), Some(claim)) = (&observed.node, &observed.claim) {
            observed.leaving = self.leaving(node, claim).await?;
        }
        let node = observed.node.as_deref();
        if deleted || tracker.doubts(machine) || !node.is_some_and(|node| node.ready) {
            let foreign = node.is_some_and(|node| is_successor(node, machine, &tracker.evidence));
            let lease = if foreign { None } else { self.lease(&machine.node).await? };
            tracker.evidence.note_lease(lease, node.is_some_and(|node| node.unreachable), Timestamp::now());
        }
        Ok(observed)
    }

    pub(super) async fn live_node(&self, name: &str) -> kube::Result<Option<Node>> {
        cluster::get(&self.cluster.client, "", name).await
    }

    pub(super) async fn live_pods(&self, node: &str) -> kube::Result<Vec<Pod>> {
        cluster::list(&self.cluster.client, "", &ListParams::default().fields(&format!("spec.nodeName={node}"))).await
    }

    async fn lease(&self, node: &str) -> kube::Result<Option<(Timestamp, Duration)>> {
        let lease = Api::<Lease>::namespaced(self.cluster.client.clone(), LEASES).get_opt(node).await?;
        Ok(lease.and_then(|lease| lease.spec).and_then(|spec| {
            let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
            Some((spec.renew_time?.0, Duration::from_secs(seconds.unwrap_or(USUAL_LEASE_SECONDS))))
        }))
    }

    /// A live list of the node's pods, judged by the drain engine's own rules.
    async fn leaving(&self, node: &Node, claim: &Claim) -> kube::Result<Option<Leaving>> {
        if !claim.is(api::condition::DRAINED) && !node.unreachable {
            return Ok(None);
        }
        let live = self.live_pods(&node.meta.name).await?;
        let world = self.cluster.cache.world();
        let options = Options::resolve(claim.spec.drain.as_ref(), node, &world);
        let now = Timestamp::now();
        // A node with no pods of its own is drained at once, while balancers may still send traffic through it.
        let excluded_at = node.excluded_at.or(claim.drain_grant().map(|grant| grant.at.0)).unwrap_or(now);
        if options.load_balancer_delay.is_some_and(|delay| delay.after(excluded_at) > now) {
            return Ok(None);
        }
        let ledger = &Ledger::default();
        let drain = Drain { world: &world, node, options: &options, ledger, started: now, forced: false, now };
        let mut leaving = Leaving::default();
        for pod in &live {
            match drain.stays(pod) {
                Some(why) => leaving.operator_stays |= why == Stay::Operator,
                None if pod.meta.deleted.is_some() => leaving.terminating += 1,
                None => leaving.untouched += 1,
            }
        }
        Ok(Some(leaving))
    }
}

/// Whether another instance has registered this Node, and so holds the Lease of that name.
fn is_successor(node: &Node, machine: &Machine, evidence: &Evidence) -> bool {
    machine.status.instance.as_ref().is_some_and(|ours| {
        let name_reused = evidence.seen().is_some_and(|seen| seen.incarnation != ours.incarnation);
        !machine.is_bound_to(&node.meta) && (name_reused || !runs_on(node, &machine.spec, &ours.id))
    })
}

/// Only a Machine that is binding or being deleted needs this scan of all nodes.
fn twin(machine: &Machine, node: Option<&Node>, evidence: &Evidence, world: &World) -> Option<Text> {
    let id = match (&machine.status.instance, &machine.spec.redfish) {
        (Some(_), _) if machine.meta.deleted.is_none() => return None,
        (Some(instance), _) => &instance.id,
        (None, Some(_)) => &evidence.seen()?.incarnation,
        (None, None) => node?.provider_id.as_ref()?,
    };
    // A successor of the same name counts only while another Machine keeps this one from binding to it.
    let taken = |other: &Node| {
        let mut machines = world.machines.by(&machine.node).iter();
        machines.any(|rival| rival.meta.uid != machine.meta.uid && rival.is_bound_to(&other.meta))
    };
    let mut others = world.nodes.iter().filter(|other| other.meta.name != machine.node || taken(other));
    others.find(|other| runs_on(other, &machine.spec, id)).map(|other| other.meta.name.clone())
}
