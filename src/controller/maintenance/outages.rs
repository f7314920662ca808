//! `status.outages`, and the rule that no pod leaves before its claim's status has what that needs.

use std::sync::Arc;

use super::status::Facts;
use crate::{
    api::{Outage, Stage},
    cluster::{
        World,
        model::{Claim, Pod},
    },
    drain::{Decision, Ledger, Plan},
};

const OUTAGES_LISTED: usize = 128;

/// The stored outages whose pods have left, and that no plan shows any more.
pub fn departed(claim: &Claim, world: &World, ledger: &Ledger) -> Vec<Outage> {
    let is_there = |outage: &Outage| {
        let is_it = |pod: &Arc<Pod>| pod.is_active() && !ledger.is_going(pod) && pod.meta.to_string() == outage.pod;
        world.pods.by(&claim.node).iter().any(is_it)
    };
    claim.status.outages.iter().filter(|outage| claim.drain_grant().is_some() && !is_there(outage)).cloned().collect()
}

impl Facts {
    /// Whether the stored status holds all that it must before this decision is carried out.
    pub fn has_stored(&self, decision: &Decision) -> bool {
        let status = &self.standing.claim.status;
        let is_listed = |outage: &Outage| status.outages.iter().any(|listed| listed.is_like(outage));
        let needed = self.plan.iter().flat_map(|plan| &plan.replica_counts);
        let mut own_counts = needed.filter(|count| decision.workload.as_ref() == Some(&count.workload));
        (decision.outage.as_ref().is_none_or(is_listed) || status.outages.len() >= OUTAGES_LISTED)
            && own_counts.all(|count| {
                status.replica_counts.iter().any(|it| it.uid == count.uid && it.replicas >= count.replicas)
            })
    }

    /// One for each workload and effect. One that is stored keeps its words.
    pub(super) fn outages(&self) -> Vec<Outage> {
        let claim = &self.standing.claim;
        let planned = self.plan.iter().filter(|_| claim.spec.stage != Stage::Cordon).flat_map(Plan::outages);
        let as_stored = |outage| claim.status.outages.iter().find(|stored| stored.is_like(outage)).unwrap_or(outage);
        let mut outages: Vec<_> = self.departed.iter().chain(planned.map(as_stored)).cloned().collect();
        outages.sort_by(|a, b| (a.effect, &a.workload).cmp(&(b.effect, &b.workload)));
        outages.dedup_by(|a, b| a.is_like(b));
        outages.truncate(OUTAGES_LISTED);
        outages
    }
}
