//! The sizes of workloads whose owners state none that drydock reads. They are kept in the claims that need them, since
//! a count of the pods that are left would halve such a workload again and again.

use std::collections::BTreeMap;

use super::{Drain, Ledger, Plan};
use crate::{
    api::ReplicaCount,
    cluster::{World, model::Claim},
};

impl Drain<'_> {
    pub(super) fn remembered(&self, owner: &str) -> Option<usize> {
        let stored = self.world.claims.iter().flat_map(|claim| &claim.status.replica_counts);
        let counts = stored.chain(self.ledger.replica_counts(self.now)).filter(|count| count.uid == owner);
        counts.map(|count| count.replicas).max()
    }
}

/// What a claim's status should hold. `plan` is its drain's, while it has one.
pub fn to_store(
    claim: &Claim,
    plan: Option<&Plan>,
    world: &World,
    ledger: &Ledger,
    now: jiff::Timestamp,
) -> Vec<ReplicaCount> {
    let is_short =
        |count: &&ReplicaCount| world.pods.by(&count.uid).iter().filter(|pod| pod.is_active()).count() < count.replicas;
    let mut kept: Vec<_> = claim.status.replica_counts.iter().filter(is_short).collect();
    if let Some(plan) = plan {
        kept.extend(&plan.replica_counts);
    } else {
        // It will need them when its turn comes, which may be after the claim that holds them now has gone.
        let is_here = |count: &&ReplicaCount| world.pods.by(&count.uid).iter().any(|pod| pod.is_on(&claim.node));
        let draining = world.claims.iter().filter(|other| other.drain_grant().is_some());
        kept.extend(draining.flat_map(|other| &other.status.replica_counts).filter(is_here));
        kept.extend(ledger.replica_counts(now).filter(is_short).filter(is_here));
    }
    kept.sort_by_key(|count| count.replicas);
    let largest: BTreeMap<_, _> = kept.into_iter().map(|count| (&count.uid, count)).collect();
    largest.into_values().cloned().collect()
}
