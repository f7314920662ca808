//! What a drain would do if it began now: `drydock plan` and `stage: Planned`.

use jiff::Timestamp;
use serde::Serialize;

use super::{Decision, Drain, Guard, Ledger, Options, Plan, Route, Stay, workload::Workload};
use crate::{
    api::{Blocker, BlockerReason},
    cluster::{
        World,
        model::{Node, Pod},
    },
};

/// The plan with no history, and without the waits that are only one replica's turn after another's.
pub fn plan(node: &Node, options: &Options, world: &World, now: Timestamp) -> Plan {
    let ledger = &Ledger::default();
    let mut plan = Drain { world, node, options, ledger, started: now, forced: false, now }.plan();
    for decision in &mut plan.decisions {
        decision.action = None;
        let whole = || {
            workload(&decision.pod, world)
                .is_some_and(|found| found.members.iter().filter(|pod| pod.is_serving()).count() >= found.replicas)
        };
        decision.blocker.take_if(|blocker| blocker.reason == BlockerReason::WaitingForReplacement && whole());
    }
    Plan { decisions: plan.decisions, ..Default::default() }
}

fn workload<'a>(pod: &'a Pod, world: &'a World) -> Option<Workload<'a>> {
    Some(Workload::of(pod, pod.maker()?, world, |_| 0))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outcome {
    Blocked,
    Wait,
    Delete,
    Evict,
    Handover,
    Stay,
}

/// One pod's future, for people and scripts.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub pod: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    pub outcome: Outcome,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocker: Option<Blocker>,
    /// It can't restart elsewhere, or for a while its workload has no Ready pod.
    pub goes_down: bool,
    /// The emptyDir volumes whose data is lost when it leaves.
    pub local_data: Vec<String>,
}

impl Forecast {
    pub fn of(decision: &Decision, world: &World) -> Self {
        let pod = &decision.pod;
        let workload = workload(pod, world);
        let budget = world.budgets_of(pod).next();
        let unguarded = match &decision.route {
            Route::Delete => true,
            Route::Evict(Guard::None, _) => budget.is_none(),
            _ => false,
        };
        let all_here =
            |found: &Workload| found.members.iter().all(|other| !other.is_serving() || other.node == pod.node);
        let all_at_once = unguarded && pod.ready && !pod.is_made_by("Job") && workload.as_ref().is_some_and(all_here);
        let (outcome, detail) = match (&decision.route, &decision.blocker) {
            (Route::Wait(blocker), _) => (Outcome::Wait, blocker.message.clone()),
            (Route::Refuse(blocker), _) | (_, Some(blocker)) => (Outcome::Blocked, blocker.message.clone()),
            (Route::Stay(why), _) => (Outcome::Stay, staying(*why).into()),
            (Route::Leaving, _) => (Outcome::Wait, "already terminating".into()),
            (Route::Delete, _) => (Outcome::Delete, "past any budget, by a rule".into()),
            (Route::Handover, _) => (Outcome::Handover, "leaves once its replacement is Ready".into()),
            (Route::Evict(_, Some(downtime)), _) => (Outcome::Evict, downtime.to_string()),
            (Route::Evict(guard, None), _) => {
                let detail = match (guard, budget) {
                    _ if pod.maker().is_none() => "nothing will re-create it".into(),
                    _ if all_at_once => "with all other Ready pods of its workload, which will be down".into(),
                    (_, Some(budget)) => format!("as {} allows", budget.title()),
                    (Guard::Half, _) => "while half of the replicas stay Ready".into(),
                    (Guard::OnePod, _) => "one pod of the set at a time".into(),
                    _ => "at once".into(),
                };
                (Outcome::Evict, detail)
            }
        };
        let lost = pod.volumes.empty_dirs.iter().filter(|_| decision.has_to_leave());
        Self {
            pod: pod.meta.to_string(),
            workload: workload.map(|found| found.title),
            outcome,
            detail,
            blocker: decision.blocker.clone(),
            goes_down: all_at_once || matches!(decision.route, Route::Evict(_, Some(_))),
            local_data: lost.map(|volume| volume.name.clone()).collect(),
        }
    }
}

fn staying(why: Stay) -> &'static str {
    match why {
        Stay::DaemonSet => "DaemonSet pod",
        Stay::Mirror => "static pod",
        Stay::Finished => "finished",
        Stay::Rule => "skipped by a rule",
        Stay::Operator => "drydock itself, which no other node fits",
    }
}
