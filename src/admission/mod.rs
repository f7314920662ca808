//! Who goes next: one pure function of the cluster and the time.

mod deadlock;
mod fleet;
mod lookahead;
mod pool;
mod queue;
mod upcoming;
mod window;

#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub use self::lookahead::BUDGETS_ONLY;
use self::{fleet::Fleet, lookahead::Lookahead, pool::Pool};
use crate::{
    api::{
        Grant, MaintenancePolicyStatus, Stage,
        condition::{Finding, VALID},
    },
    cluster::{
        World,
        model::{Pod, Policy, Text},
    },
};

/// Admission is not woken by pods, whose moving can end a conflict.
const CONFLICT_RECHECK: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Admitted(Grant),
    Held(Hold),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: HoldReason,
    pub message: String,
    /// When the queue last moved.
    pub moved_at: Option<Timestamp>,
    /// Its node is to be tainted, so that pods that are moving go elsewhere.
    pub is_upcoming: bool,
    /// The UIDs of the claims for whose sake it gives up its slot and its node.
    pub yielded_to: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldReason {
    InvalidPolicy,
    ForceForbidden,
    Paused,
    OutsideWindow,
    ControlPlane,
    MaxUnavailable,
    OtherDomain,
    WorkloadConflict,
    OthersFirst,
}

impl Hold {
    fn new(reason: HoldReason, message: String) -> Self {
        Self { reason, message, moved_at: None, is_upcoming: false, yielded_to: Vec::new() }
    }

    pub fn needs_action(&self) -> bool {
        matches!(self.reason, HoldReason::InvalidPolicy | HoldReason::ForceForbidden)
    }

    /// It waits for other nodes, not for a person or the clock.
    pub fn is_open_queue(&self) -> bool {
        !self.needs_action() && !matches!(self.reason, HoldReason::Paused | HoldReason::OutsideWindow)
    }
}

/// By claim UID.
pub type Verdicts = HashMap<Text, Verdict>;

#[derive(Debug, Default)]
pub struct Admission {
    /// For each claim that asks for more than its status holds, or has to give that up.
    pub verdicts: Verdicts,
    /// By policy name.
    pub statuses: HashMap<Text, MaintenancePolicyStatus>,
    /// When time alone may change a verdict.
    pub recheck_at: Option<Timestamp>,
}

/// A grant in `earlier` stands, and counts, until the claim's status shows it. `departed` are pods that drains have just
/// removed.
pub fn admit(world: &World, earlier: &Verdicts, departed: &[Arc<Pod>], now: Timestamp) -> Admission {
    let mut fleet = Fleet::new(world, now);
    let mut verdicts = Verdicts::new();
    let (mut waiting, mut drains) = (Vec::new(), Vec::new());
    for claim in world.claims.iter().filter(|claim| !claim.is_released()) {
        let Some(node) = world.node_of(claim) else { continue };
        let unrecorded = match earlier.get(&claim.meta.uid) {
            Some(Verdict::Admitted(grant)) if claim.grant().is_none_or(|held| held.stage < grant.stage) => Some(grant),
            _ => None,
        };
        let held = unrecorded.or(claim.grant());
        let asks_for_more = claim.spec.stage > held.map_or(Stage::Planned, |grant| grant.stage);
        if let Some(grant) = held.filter(|grant| grant.stage == Stage::Drain) {
            drains.push((grant.at.0, &**claim, &**node));
        }
        if let Some(grant) = unrecorded {
            fleet.take(node, grant);
            verdicts.insert(claim.meta.uid.clone(), Verdict::Admitted(grant.clone()));
        } else if asks_for_more && claim.meta.deleted.is_none() && claim.invalid.is_none() {
            waiting.push((&**claim, &**node));
        }
    }
    // Creation times are in whole seconds. The sort is stable, so the last tie goes by name.
    waiting.sort_by_key(|(claim, _)| {
        (claim.meta.created, claim.status.queued_since.as_ref().map_or(now, |since| since.0))
    });
    drains.sort_by_key(|(at, ..)| *at);
    let mut drains: Vec<_> = drains.into_iter().map(|(_, claim, node)| (claim, node)).collect();

    let served = queue::serve(&waiting, &mut fleet, Lookahead::new(world, drains.clone(), departed, now), now);
    let mut queued = Vec::new();
    for (claim, node, verdict) in &served {
        match verdict {
            Verdict::Admitted(grant) if grant.stage == Stage::Drain => drains.push((claim, node)),
            Verdict::Admitted(_) => {}
            Verdict::Held(_) => queued.push(*node),
        }
    }
    let upcoming = upcoming::to_taint(&drains, &queued, world);
    let mut conflict_recheck = None;
    for (claim, node, mut verdict) in served {
        if let Verdict::Held(hold) = &mut verdict {
            fleet.pools_of_mut(node).for_each(|pool| _ = pool.queued.insert(&node.meta.name));
            hold.is_upcoming = upcoming.contains(&node.meta.name);
            if matches!(hold.reason, HoldReason::WorkloadConflict | HoldReason::OthersFirst) {
                conflict_recheck = Some(now + CONFLICT_RECHECK);
            }
        }
        verdicts.insert(claim.meta.uid.clone(), verdict);
    }
    if let Some((claims, hold)) = deadlock::to_yield(world) {
        verdicts.extend(claims.iter().map(|claim| (claim.meta.uid.clone(), Verdict::Held(hold.clone()))));
    }

    let status = |pool: &Pool| pool.policy.map(|policy| (policy.meta.name.clone(), policy_status(policy, pool, now)));
    Admission {
        verdicts,
        statuses: fleet.pools.iter().filter_map(status).collect(),
        recheck_at: fleet.pools.iter().filter_map(|pool| pool.window_changes_at).chain(conflict_recheck).min(),
    }
}

fn policy_status(policy: &Policy, pool: &Pool, now: Timestamp) -> MaintenancePolicyStatus {
    let number = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    let reason = pool.closed.as_ref().map(|hold| hold.reason);
    let valid = match &pool.closed {
        Some(hold) if hold.reason == HoldReason::InvalidPolicy => Finding::no("InvalidPolicy", &hold.message),
        _ if pool.size == 0 => Finding::yes("NoNodes", "Its nodeSelector matches no node."),
        _ => Finding::yes("Understood", ""),
    };
    MaintenancePolicyStatus {
        nodes: number(pool.size),
        max_unavailable: number(pool.limit),
        unavailable: number(pool.unavailable.len()),
        in_maintenance: number(pool.in_maintenance.len()),
        queued: number(pool.queued.len()),
        state: reason.map_or("Open".into(), |reason| format!("{reason:?}")),
        next_window: pool.window_changes_at.filter(|_| reason == Some(HoldReason::OutsideWindow)).map(Time),
        conditions: vec![valid.into_condition(VALID, &policy.status.conditions, policy.generation, now)],
    }
}
