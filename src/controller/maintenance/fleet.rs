//! Runs admission for all claims at once, and keeps the policies' status.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Admitted, Controller, observe::idle_pace};
use crate::{
    admission::{Verdict, admit},
    cluster::{model::Policy, queue::Reconciled},
};

/// Counts change several times for each node that goes or returns.
const REPORT_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Admit,
    Report,
}

impl Controller {
    pub(super) async fn tend_fleet(&self, task: Task) -> Reconciled {
        match task {
            Task::Admit => Ok(self.admit()),
            Task::Report => self.report_policies().await.map(|()| None),
        }
    }

    fn admit(&self) -> Option<Timestamp> {
        let (began, world) = (Instant::now(), self.cluster.cache.world());
        let mut last = self.admission.lock();
        let departed = self.ledger.lock().departed(Timestamp::now());
        let admission = admit(&world, &last.verdicts, &departed, Timestamp::now());
        for claim in world.claims.iter() {
            match (last.verdicts.get(&claim.meta.uid), admission.verdicts.get(&claim.meta.uid)) {
                (before, now) if now.is_none() || before == now => {}
                (Some(Verdict::Held(before)), Some(Verdict::Held(now)))
                    if (before.reason, before.is_upcoming) == (now.reason, now.is_upcoming) =>
                {
                    self.nodes.wake_in(claim.node.clone(), idle_pace(&world));
                }
                _ => self.nodes.wake(claim.node.clone()),
            }
        }
        if world.policies.iter().any(|policy| admission.statuses.get(&policy.meta.name) != Some(&policy.status)) {
            self.fleet.wake_in(Task::Report, REPORT_DELAY);
        }
        *last = Admitted { verdicts: admission.verdicts, statuses: admission.statuses, took: began.elapsed() };
        admission.recheck_at.map(|at| at.max(Timestamp::now() + last.rest()))
    }

    async fn report_policies(&self) -> kube::Result<()> {
        let due: Vec<_> = {
            let (world, last) = (self.cluster.cache.world(), self.admission.lock());
            let wanted =
                world.policies.iter().filter_map(|policy| Some((policy, last.statuses.get(&policy.meta.name)?)));
            wanted
                .filter(|(policy, status)| policy.status != **status)
                .map(|(policy, status)| (policy.clone(), status.clone()))
                .collect()
        };
        let writes = due.iter().map(|(policy, status)| self.cluster.set_status::<Policy>(&policy.meta, status));
        futures::future::join_all(writes).await.into_iter().try_for_each(|written| written.map(drop))
    }
}
