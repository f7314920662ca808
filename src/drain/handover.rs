//! Starts a Deployment pod's replacement first, without writing to the Deployment.
//!
//! Without its `pod-template-hash` label the pod no longer counts for its ReplicaSet, which makes another. Services
//! and budgets still select it. The Deployment becomes its owner, so that nothing else adopts it and it goes when the
//! Deployment does.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    Action, NoHandover, Refusal, Verdict,
    ledger::Verb,
    places::{Old, Place},
    rule::Subject,
    workload::Workload,
};
use crate::{
    api::{
        Selector,
        marks::{HANDOVER, TEMPLATE_HASH},
    },
    cluster::{
        Lookup, World,
        model::{Handover, Owner, Pod, PodPhase},
    },
    neighbours::PREFER_NO_EVICTION,
};

/// How long a leader that its own rollout has let go is kept for a successor that runs and is not Ready. It is less than
/// `patience`, because it holds up a claim that someone has deleted.
const STANDBY: SignedDuration = SignedDuration::from_secs(10);

impl<'a> Subject<'_, 'a> {
    pub(super) fn no_handover(&self, workload: &Workload<'a>) -> Option<NoHandover> {
        let (pass, pod, world) = (self.pass, self.pod, self.pass.world);
        let Some(deployment) = workload.deployment.filter(|_| pod.template_labels().get(TEMPLATE_HASH).is_some())
        else {
            return Some(NoHandover::NotADeployment);
        };
        if deployment.max_surge == 0 {
            return Some(NoHandover::Strategy);
        }
        let is_shared =
            |name: &&String| world.volume_claims.get(&pod.meta.namespace, name).is_some_and(|claim| claim.shared);
        let single_node = pod.volumes.claims.iter().find(|name| !is_shared(name));
        if let Some(volume) = single_node.or(pod.volumes.single_node_disk.as_ref()) {
            return Some(NoHandover::SingleNodeVolume(volume.clone()));
        }
        if let Some(object) = selects_on_hash(pod, world) {
            return Some(NoHandover::SelectsOnHash(object));
        }
        let passing = self.no_handover_now(workload);
        // Looking for a place is the dear part, and only for a lone replica does it matter which reason is given.
        if passing.is_some() && workload.replicas > 1 {
            return passing;
        }
        // A lack of room does not rule it out: the scheduler has the last word, and an autoscaler needs a pending pod.
        let place = pass.place_for(pod, Old::Stays);
        match &place {
            Place::Nowhere(why) if pod.handover.is_some() || !pass.one_more_node_would_do(pod, &place) => {
                Some(NoHandover::NoPlace(why.clone()))
            }
            _ => passing,
        }
    }

    fn no_handover_now(&self, workload: &Workload<'a>) -> Option<NoHandover> {
        let (pass, pod) = (self.pass, self.pod);
        if pass.is_released(pod) {
            return Some(NoHandover::AlreadyReleased);
        }
        if self.closed_budget().is_some_and(|budget| !budget.opens_with_surge(workload)) {
            return Some(NoHandover::WouldNotOpenBudget);
        }
        if let Some(attempt) = pass.ledger.attempt(pod, Verb::Release)
            && let Some(words) = attempt.refusal().and_then(Refusal::words)
        {
            return Some(NoHandover::Refused { words: words.into(), for_good: attempt.is_hopeless() });
        }
        if !self.has_surge_left(workload) {
            return Some(NoHandover::SurgeInUse);
        }
        self.would_only_be_slowed_by_quota(workload).then_some(NoHandover::NoQuota)
    }

    fn has_surge_left(&self, workload: &Workload<'a>) -> bool {
        let (pass, Some(deployment)) = (self.pass, workload.deployment) else { return false };
        // A pod that is being evicted counts until the eviction is accepted, as one that a rollout deletes would.
        let others = workload.active().filter(|pod| pod.meta.uid != self.pod.meta.uid);
        let released = others.filter(|pod| pass.may_be_released(pod) && !pass.ledger.is_removed(pod));
        let in_sets: usize = workload.replica_sets.iter().map(|set| set.replicas.max(pass.pods_in(set))).sum();
        // A rollout takes whatever surge comes free, at once.
        in_sets.max(deployment.replicas) + released.count() < deployment.replicas + deployment.max_surge
            && !workload.is_rolling_out()
            && is_wanted(self.pod, pass.world)
    }

    /// Whether a handover would start now, had it not been refused before.
    pub(super) fn is_worth_another_release(&self) -> bool {
        let Some(workload) = self.workload.as_ref().filter(|_| self.is_preserved) else { return false };
        self.pass.ledger.attempt(self.pod, Verb::Release).is_some()
            && matches!(self.no_handover(workload), Some(NoHandover::Refused { .. }))
            && self.has_surge_left(workload)
    }

    /// A ReplicaSet that is refused a pod tries ever more slowly, also for the replacements of evicted ones. So while
    /// evictions alone get on, no pod is released that a quota has no room for.
    fn would_only_be_slowed_by_quota(&self, workload: &Workload<'a>) -> bool {
        let (pass, namespace) = (self.pass, &self.pod.meta.namespace);
        let shortfall = pass.shortfall(workload);
        if shortfall.wait.is_none() {
            return false;
        }
        if pass.clock.look_up(Lookup::Quotas(namespace.clone()), pass.started, pass.world).is_none() {
            return true;
        }
        let own = workload.active().filter(|pod| !pass.is_released(pod) && !pass.is_going(pod)).count();
        let uncreated = vec![self.pod; workload.replicas.saturating_sub(own)];
        pass.world.exceeded_quota(self.pod, &uncreated).is_some()
    }

    /// Whether a released pod should go back to its ReplicaSet although the drain goes on.
    pub(super) fn is_to_be_given_back(&self) -> bool {
        let Some(workload) = self.workload.as_ref().filter(|_| self.pod.handover.is_some()) else { return false };
        // No eviction can follow, as after a scale-down to fewer pods than the budget wants.
        let is_in_vain = self.budgets.len() > 1 || self.budgets.iter().any(|budget| budget.spare_at_full_health < 0);
        match is_wanted(self.pod, self.pass.world) {
            true => is_in_vain || workload.deployment.is_some_and(|it| it.recreates && !it.current),
            false => !self.serves_for_a_rollout(workload),
        }
    }

    /// The verdict on a released pod that no drain wants.
    pub(super) fn without_a_drain(&self) -> Verdict {
        let Some(workload) = self.workload.as_ref().filter(|workload| self.serves_for_a_rollout(workload)) else {
            return Verdict::GiveBack;
        };
        let stands_by = |pod: &&Pod| pod.phase == PodPhase::Running && !pod.ready && pod.trouble.is_none();
        let overdue = workload.active().filter(stands_by).map(|successor| successor.ready_due() + STANDBY).min();
        if let Some(since) = overdue.filter(|since| self.pass.clock.passed(*since))
            && let Ok(Some(_)) = self.leader_loss(workload, since)
        {
            return Verdict::GiveBack;
        }
        let shortfall = self.pass.shortfall(workload);
        (shortfall.wait.clone().map(Verdict::Wait))
            .or(shortfall.obstacle().map(Verdict::Stuck))
            .unwrap_or(Verdict::GiveBack)
    }

    /// A Deployment does not count a released pod, so a rolling update may scale its ReplicaSet to zero while it is all
    /// that serves. Giving it back would then delete it.
    pub(super) fn serves_for_a_rollout(&self, workload: &Workload<'a>) -> bool {
        let kept = workload.available.iter().filter(|other| {
            other.handover.is_none() && !self.pass.may_be_going(other) && is_wanted(other, self.pass.world)
        });
        self.pod.is_serving()
            && !is_wanted(self.pod, self.pass.world)
            && workload
                .deployment
                .is_some_and(|it| it.meta.deleted.is_none() && !it.recreates && kept.count() < it.replicas)
    }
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

/// Whether the pod's ReplicaSet and Deployment are still there and still want pods.
fn is_wanted(pod: &Pod, world: &World) -> bool {
    world.replica_set_of(pod).is_some_and(|set| set.replicas > 0 && set.meta.deleted.is_none())
        && world.deployment_of(pod).is_some_and(|found| found.replicas > 0 && found.meta.deleted.is_none())
}

/// What releases a pod from its ReplicaSet.
pub(super) fn release(pod: &Pod, world: &World) -> Option<Action> {
    // Blocking the owner's deletion would need a permission on Deployments.
    let owner = Owner { block_owner_deletion: None, ..world.replica_set_of(pod)?.controller.clone()? };
    let record = record_of(pod)?;
    let mut patch = patch(pod, &owner, Value::Null, json!(record).to_string().into());
    if record.descheduler {
        patch["metadata"]["annotations"][PREFER_NO_EVICTION] = "true".into();
    }
    Some(Action::Release { patch, deployment: owner.name, generation: world.deployment_of(pod)?.generation })
}

pub(super) fn record_of(pod: &Pod) -> Option<Handover> {
    Some(Handover {
        pod_template_hash: pod.labels.get(TEMPLATE_HASH)?.into(),
        owner: pod.controller()?.clone(),
        descheduler: !pod.lifecycle.shuns_descheduler,
    })
}

/// The merge patch that gives a released pod back. If its ReplicaSet has gone, the garbage collector takes it.
pub fn restore(pod: &Pod) -> Option<Value> {
    let record = pod.handover.as_ref()?;
    let mut patch = patch(pod, &record.owner, record.pod_template_hash.as_str().into(), Value::Null);
    if record.descheduler {
        patch["metadata"]["annotations"][PREFER_NO_EVICTION] = Value::Null;
    }
    Some(patch)
}

fn patch(pod: &Pod, controller: &Owner, hash: Value, record: Value) -> Value {
    let others = pod.owners.iter().filter(|owner| owner.controller != Some(true));
    json!({"metadata": {
        "labels": {TEMPLATE_HASH: hash},
        "annotations": {HANDOVER: record},
        "ownerReferences": others.chain([controller]).collect::<Vec<_>>(),
    }})
}
