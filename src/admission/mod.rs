//! Who goes next: one pure function of the policies, nodes and claims, and the time.

mod pool;
mod window;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};

use self::pool::Pool;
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
}

impl Hold {
    fn new(reason: HoldReason, message: String) -> Self {
        Self { reason, message, moved_at: None }
    }

    pub fn needs_action(&self) -> bool {
        matches!(self.reason, HoldReason::InvalidPolicy | HoldReason::ForceForbidden)
    }

    /// It waits for other nodes, not for a person or the clock.
    pub fn is_open_queue(&self) -> bool {
        matches!(self.reason, HoldReason::ControlPlane | HoldReason::MaxUnavailable | HoldReason::OtherDomain)
    }
}

/// By claim UID.
pub type Verdicts = HashMap<Text, Verdict>;

#[derive(Debug, Default)]
pub struct Admission {
    /// For each claim that asks for more than its status holds.
    pub verdicts: Verdicts,
    /// By policy name.
    pub statuses: HashMap<Text, MaintenancePolicyStatus>,
    /// When a window next opens or closes.
    pub recheck_at: Option<Timestamp>,
}

/// A grant in `earlier` stands, and counts, until the claim's status shows it.
pub fn admit(world: &World, earlier: &Verdicts, now: Timestamp) -> Admission {
    let mut fleet = Fleet::new(world, now);
    let mut verdicts = Verdicts::new();
    let mut waiting = Vec::new();
    for claim in world.claims.iter().filter(|claim| !claim.is_released()) {
        let Some(node) = world.node_of(claim) else { continue };
        let unrecorded = match earlier.get(&claim.meta.uid) {
            Some(Verdict::Admitted(grant)) if claim.grant().is_none_or(|held| held.stage < grant.stage) => Some(grant),
            _ => None,
        };
        let held = unrecorded.or(claim.grant());
        let asks_for_more = claim.spec.stage > held.map_or(Stage::Planned, |grant| grant.stage);
        if let Some(grant) = unrecorded {
            fleet.take(node, grant);
            verdicts.insert(claim.meta.uid.clone(), Verdict::Admitted(grant.clone()));
        } else if asks_for_more && claim.meta.deleted.is_none() && claim.invalid.is_none() {
            waiting.push((claim, node));
        }
    }
    // Creation times are in whole seconds. The sort is stable, so the last tie goes by name.
    waiting.sort_by_key(|(claim, _)| {
        (claim.meta.created, claim.status.queued_since.as_ref().map_or(now, |since| since.0))
    });
    for (claim, node) in waiting {
        let verdict = match fleet.objection(claim, node) {
            Some(hold) => {
                fleet.pools_of_mut(node).for_each(|pool| _ = pool.queued.insert(&node.meta.name));
                Verdict::Held(hold)
            }
            None => {
                let node_was_ready =
                    node.ready || fleet.out.get(&*node.meta.name).is_some_and(|held| held.node_was_ready);
                let grant = Grant { stage: claim.spec.stage, at: MicroTime(now), node_was_ready };
                fleet.take(node, &grant);
                Verdict::Admitted(grant)
            }
        };
        verdicts.insert(claim.meta.uid.clone(), verdict);
    }
    let status = |pool: &Pool| pool.policy.map(|policy| (policy.meta.name.clone(), policy_status(policy, pool, now)));
    Admission {
        verdicts,
        statuses: fleet.pools.iter().filter_map(status).collect(),
        recheck_at: fleet.pools.iter().filter_map(|pool| pool.window_changes_at).min(),
    }
}

/// For each of these nodes alone, what would hold a new claim to drain it.
pub fn forecast<'a>(world: &'a World, nodes: &'a [Node], now: Timestamp) -> Vec<Option<Hold>> {
    let fleet = Fleet::new(world, now);
    nodes.iter().map(|node| fleet.objection(&Claim::default(), node)).collect()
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
