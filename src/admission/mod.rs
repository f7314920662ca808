//! Who goes next: one pure function of the cluster and the time.

mod deadlock;
mod lookahead;
mod pool;
mod upcoming;
mod window;

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};

pub use self::lookahead::BUDGETS_ONLY;
use self::{
    lookahead::{Lookahead, Prospect},
    pool::Pool,
};
use crate::{
    api::{
        Grant, MaintenancePolicyStatus, Stage,
        condition::{Finding, VALID},
    },
    cluster::{
        World,
        model::{Claim, Node, Policy, Text},
    },
    text::some_of,
};

/// A requester makes its claims one after another. One that can't finish leaves its slot this long to those that follow.
const GATHER: SignedDuration = SignedDuration::from_secs(2);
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

/// A grant in `earlier` stands, and counts, until the claim's status shows it.
pub fn admit(world: &World, earlier: &Verdicts, now: Timestamp) -> Admission {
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

    let mut holds = fleet.serve(&waiting, Lookahead::new(world, drains.clone(), now), &mut verdicts, now);
    let is_admitted = |claim: &Claim| claim.spec.stage == Stage::Drain && verdicts.contains_key(&claim.meta.uid);
    drains.extend(waiting.iter().filter(|(claim, _)| is_admitted(claim)));
    let queued: Vec<_> =
        waiting.iter().filter(|(claim, _)| holds.contains_key(&claim.meta.uid)).map(|it| it.1).collect();
    let upcoming = upcoming::to_taint(&drains, &queued, world);
    let is_about_pods = |hold: &Hold| matches!(hold.reason, HoldReason::WorkloadConflict | HoldReason::OthersFirst);
    let conflict_recheck = holds.values().any(is_about_pods).then(|| now + CONFLICT_RECHECK);
    for (claim, node) in waiting {
        if let Some(hold) = holds.remove(&claim.meta.uid) {
            fleet.pools_of_mut(node).for_each(|pool| _ = pool.queued.insert(&node.meta.name));
            let is_upcoming = upcoming.contains(&node.meta.name);
            verdicts.insert(claim.meta.uid.clone(), Verdict::Held(Hold { is_upcoming, ..hold }));
        }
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

struct Fleet<'a> {
    world: &'a World,
    pools: Vec<Pool<'a>>,
    control_plane: Vec<&'a Node>,
    /// The furthest grant on each node.
    out: HashMap<&'a str, Grant>,
}

fn covers(policy: Option<&Policy>, node: &Node, world: &World) -> bool {
    policy.map_or_else(
        || !node.is_control_plane() && world.policies_of(node).next().is_none(),
        |policy| policy.selects(node),
    )
}

impl<'a> Fleet<'a> {
    fn new(world: &'a World, now: Timestamp) -> Self {
        let nodes = || world.nodes.iter().map(|node| &**node);
        let policies = world.policies.iter().map(|policy| Some(&**policy)).chain([None]);
        let pools = policies.map(|policy| Pool::new(policy, nodes().filter(|node| covers(policy, node, world)), now));
        let mut fleet = Self {
            world,
            pools: pools.collect(),
            control_plane: nodes().filter(|node| node.is_control_plane()).collect(),
            out: HashMap::new(),
        };
        let stored = world.claims.iter().filter_map(|claim| Some((world.node_of(claim)?, claim.grant()?)));
        stored.for_each(|(node, grant)| fleet.take(node, grant));
        fleet
    }

    /// Gives the free slots first to claims that can finish, and then to the others. Returns why the rest wait.
    fn serve(
        &mut self,
        waiting: &[(&'a Claim, &'a Node)],
        mut lookahead: Lookahead<'a>,
        verdicts: &mut Verdicts,
        now: Timestamp,
    ) -> HashMap<Text, Hold> {
        let newest = waiting.iter().map(|(claim, _)| claim.status.queued_since.as_ref().map_or(now, |it| it.0)).max();
        let is_gathering = newest.is_some_and(|newest| now < newest + GATHER);
        let others_first = || Hold::new(HoldReason::OthersFirst, "Nodes whose drains can finish now go first.".into());
        let mut holds = HashMap::new();
        let mut line: VecDeque<_> = waiting.iter().map(|(claim, node)| (*claim, *node, false)).collect();
        while let Some((claim, node, has_lagged)) = line.pop_front() {
            let mut hold = deadlock::still_yielding(claim, self.world).or_else(|| self.objection(claim, node));
            if hold.is_none() && self.starts_a_drain(claim, node) {
                let has_to_wait = if has_lagged { is_gathering } else { lookahead.is_exhausted() };
                let prospect = match has_to_wait {
                    true => Prospect::Conflict(others_first()),
                    false => lookahead.try_drain(claim, node, has_lagged || !self.has_scarce_slots(node)),
                };
                match prospect {
                    Prospect::Finishes => {}
                    Prospect::Conflict(conflict) => hold = Some(Hold { moved_at: self.last_admission(), ..conflict }),
                    Prospect::Lags => {
                        line.push_back((claim, node, true));
                        continue;
                    }
                }
            }
            match hold {
                Some(hold) => _ = holds.insert(claim.meta.uid.clone(), hold),
                None => _ = verdicts.insert(claim.meta.uid.clone(), Verdict::Admitted(self.grant(claim, node, now))),
            }
        }
        holds
    }

    /// A node that is not Ready runs nothing, and one that is draining already needs no second look.
    fn starts_a_drain(&self, claim: &Claim, node: &Node) -> bool {
        let is_draining = self.out.get(&*node.meta.name).is_some_and(|held| held.stage == Stage::Drain);
        claim.spec.stage == Stage::Drain && node.ready && !is_draining
    }

    fn has_scarce_slots(&self, node: &Node) -> bool {
        let mut pools = self.pools.iter().filter(|pool| covers(pool.policy, node, self.world));
        node.is_control_plane() || pools.any(|pool| pool.limit < pool.size)
    }

    fn last_admission(&self) -> Option<Timestamp> {
        self.out.values().map(|grant| grant.at.0).max()
    }

    fn grant(&mut self, claim: &Claim, node: &'a Node, now: Timestamp) -> Grant {
        let node_was_ready = node.ready || self.out.get(&*node.meta.name).is_some_and(|held| held.node_was_ready);
        let grant = Grant { stage: claim.spec.stage, at: MicroTime(now), node_was_ready };
        self.take(node, &grant);
        grant
    }

    fn pools_of_mut(&mut self, node: &'a Node) -> impl Iterator<Item = &mut Pool<'a>> {
        let world = self.world;
        self.pools.iter_mut().filter(move |pool| covers(pool.policy, node, world))
    }

    fn take(&mut self, node: &'a Node, grant: &Grant) {
        self.pools_of_mut(node).for_each(|pool| pool.take(node, grant));
        if self.out.get(&*node.meta.name).is_none_or(|held| held.stage < grant.stage) {
            self.out.insert(&node.meta.name, grant.clone());
        }
    }

    fn objection(&self, claim: &Claim, node: &'a Node) -> Option<Hold> {
        let pools = || self.pools.iter().filter(|pool| covers(pool.policy, node, self.world));
        if claim.spec.drain.as_ref().is_some_and(|drain| drain.uses_force())
            && let Some(pool) = pools().find(|pool| pool.policy.is_some_and(|policy| policy.spec.forbid_force))
        {
            let message =
                format!("{} has forbidForce. Remove the claim's Delete rules and onTimeout: Force.", pool.title());
            return Some(Hold::new(HoldReason::ForceForbidden, message));
        }
        // Joining another claim takes nothing more out of service.
        if self.out.get(&*node.meta.name).is_some_and(|held| held.stage >= claim.spec.stage) {
            return None;
        }
        if let Some(closed) = pools().filter_map(|pool| pool.closed.as_ref()).max_by_key(|hold| hold.needs_action()) {
            return Some(closed.clone());
        }
        if !node.ready {
            return None;
        }
        self.control_plane_objection(node).or_else(|| pools().find_map(|pool| pool.objection(node, claim.spec.stage)))
    }

    fn control_plane_objection(&self, node: &Node) -> Option<Hold> {
        let grant = |peer: &Node| self.out.get(&*peer.meta.name);
        let peers = self.control_plane.iter().filter(|peer| node.is_control_plane() && peer.meta.uid != node.meta.uid);
        let away: Vec<_> = peers.filter(|peer| !peer.ready || grant(peer).is_some()).collect();
        (!away.is_empty()).then(|| {
            let states = away.iter().map(|peer| {
                format!("{} ({})", peer.meta, if grant(peer).is_some() { "in maintenance" } else { "not Ready" })
            });
            let message =
                format!("A control-plane node goes only while all the others are up. Waiting for {}.", some_of(states));
            let moved_at = away.iter().filter_map(|peer| grant(peer)).map(|grant| grant.at.0).max();
            Hold { moved_at, ..Hold::new(HoldReason::ControlPlane, message) }
        })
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
