//! Starts a Deployment pod's replacement first, without writing to the Deployment.
//!
//! Without its `pod-template-hash` label the pod no longer counts for its ReplicaSet, which makes another. Services
//! and budgets still select it. The Deployment becomes its owner, so that nothing else adopts it and it goes when the
//! Deployment does.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Ledger, fit,
    workload::{Workload, replica_set},
};
use crate::{
    api::{
        Blocker, Selector,
        marks::{HANDOVER, TEMPLATE_HASH},
    },
    cluster::{
        World,
        model::{Handover, Node, Owner, Pod, ReplicaSet},
    },
};

/// Why an old and a new pod can't, or may not, run at once.
pub(super) fn obstacle(pod: &Pod, workload: &Workload, here: &Node, world: &World) -> Option<String> {
    let Some(deployment) = workload.deployment else { return Some("it does not belong to a Deployment".into()) };
    if deployment.max_surge == 0 {
        return Some("its Deployment's strategy allows no extra pod (Recreate, or maxSurge: 0)".into());
    }
    if pod.labels.get(TEMPLATE_HASH).is_none() || !is_wanted(pod, world) {
        return Some("its ReplicaSet would not replace it".into());
    }
    let is_shared =
        |name: &&String| world.volume_claims.get(&pod.meta.namespace, name).is_some_and(|claim| claim.shared);
    if let Some(volume) =
        pod.volumes.claims.iter().find(|name| !is_shared(name)).or(pod.volumes.single_node_disk.as_ref())
    {
        return Some(format!("only one node at a time can hold its volume {volume}"));
    }
    if let Some(object) = selects_on_hash(pod, world) {
        return Some(format!("{object} selects on {TEMPLATE_HASH}"));
    }
    shuts_out_replacement(pod, workload, here, world).then(|| "its anti-affinity shuts out its replacement".into())
}

/// An object that would treat the pod differently without its hash label.
fn selects_on_hash(pod: &Pod, world: &World) -> Option<String> {
    let namespace = &pod.meta.namespace;
    let differs = |selector: &Selector| {
        pod.labels.satisfy(selector) != selector.matches(|key| pod.labels.get(key).filter(|_| key != TEMPLATE_HASH))
    };
    let service =
        world.services.in_namespace(namespace).find(|service| service.hash_selector.as_deref().is_some_and(differs));
    let budget = || world.budgets.in_namespace(namespace).find(|budget| budget.selector.as_ref().is_some_and(differs));
    let policy = || {
        world.network_policies.iter().find(|policy| {
            let mut selectors = policy.hash_selectors.iter();
            selectors.any(|(selector, reaches_out)| {
                (*reaches_out || policy.meta.namespace == *namespace) && differs(selector)
            })
        })
    };
    (service.map(|service| format!("Service {}", service.meta)))
        .or_else(|| budget().map(|budget| budget.title()))
        .or_else(|| policy().map(|policy| format!("NetworkPolicy {}", policy.meta)))
}

/// Whether every other node that suits the pod is in a domain where the workload already has one.
fn shuts_out_replacement(pod: &Pod, workload: &Workload, here: &Node, world: &World) -> bool {
    let terms =
        pod.placement.anti_affinity.iter().filter(|term| term.label_selector.iter().any(|it| pod.labels.satisfy(it)));
    let keys: Vec<_> = terms.map(|term| term.topology_key.as_str()).collect();
    if keys.is_empty() {
        return false;
    }
    let active = workload.members.iter().filter(|member| member.is_active());
    let occupied: Vec<_> = active.filter_map(|member| world.nodes.named(member.node.as_ref()?)).collect();
    let together = |a: &Node, b: &Node| {
        keys.iter().any(|key| a.labels.get(key).is_some_and(|domain| b.labels.get(key) == Some(domain)))
    };
    fit::alternatives(pod, here, world).all(|node| occupied.iter().any(|taken| together(node, taken)))
}

/// Whether the pod's ReplicaSet and Deployment are still there and still want pods.
pub(super) fn is_wanted(pod: &Pod, world: &World) -> bool {
    let set = pod.maker().and_then(|maker| replica_set(maker, &pod.meta.namespace, world));
    set.is_some_and(|set| {
        let deployment =
            set.controller.as_ref().and_then(|owner| world.deployments.get(&pod.meta.namespace, &owner.name));
        set.replicas > 0 && set.meta.deleted.is_none() && deployment.is_some_and(|found| found.meta.deleted.is_none())
    })
}

/// A Deployment does not count a released pod, so a rollout may scale its ReplicaSet to zero while it is all that
/// serves. Giving it back would then delete it.
pub(super) fn still_needed(pod: &Pod, world: &World, ledger: &Ledger) -> Option<Blocker> {
    let workload = Workload::of(pod, pod.maker().filter(|_| pod.ready && !is_wanted(pod, world))?, world, |_| 0);
    let deployment = workload.deployment.filter(|deployment| deployment.meta.deleted.is_none())?;
    let kept = |set: &Arc<ReplicaSet>| {
        let pods = world.pods.by(&set.meta.uid).iter();
        pods.filter(|other| other.is_serving() && !ledger.may_be_going(other)).count().min(set.replicas)
    };
    (world.replica_sets.by(&deployment.meta.uid).iter().map(kept).sum::<usize>() < deployment.replicas)
        .then(|| workload.shortfall("it keeps serving until its Deployment's rollout has enough Ready pods."))
}

/// The merge patch that releases a pod from its ReplicaSet.
pub(super) fn release(pod: &Pod, deployment: &Owner) -> Option<Value> {
    let record = Handover {
        pod_template_hash: pod.labels.get(TEMPLATE_HASH)?.into(),
        owner: pod.controller()?.clone(),
        descheduler: false,
    };
    Some(patch(pod, deployment, Value::Null, json!(record).to_string().into()))
}

/// The merge patch that gives a released pod back. If its ReplicaSet has gone, the garbage collector takes it.
pub fn restore(pod: &Pod) -> Option<Value> {
    let record = pod.handover.as_ref()?;
    Some(patch(pod, &record.owner, record.pod_template_hash.as_str().into(), Value::Null))
}

fn patch(pod: &Pod, controller: &Owner, hash: Value, record: Value) -> Value {
    let others = pod.owners.iter().filter(|owner| owner.controller != Some(true));
    json!({"metadata": {
        "labels": {TEMPLATE_HASH: hash},
        "annotations": {HANDOVER: record},
        "ownerReferences": others.chain([controller]).collect::<Vec<_>>(),
    }})
}
