//! The limits on a node's going out: those of each policy that selects it, and the built-in ones.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{Hold, HoldReason, pool::Pool};
use crate::{
    api::{Grant, Stage},
    cluster::{
        World,
        model::{Claim, Node, Policy},
    },
    text::some_of,
};

pub(super) struct Fleet<'a> {
    pub world: &'a World,
    pub pools: Vec<Pool<'a>>,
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
    pub fn new(world: &'a World, now: Timestamp) -> Self {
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

    /// A node that is not Ready runs nothing, and one that is draining already needs no second look.
    pub fn starts_a_drain(&self, claim: &Claim, node: &Node) -> bool {
        let is_draining = self.out.get(&*node.meta.name).is_some_and(|held| held.stage == Stage::Drain);
        claim.spec.stage == Stage::Drain && node.ready && !is_draining
    }

    pub fn has_scarce_slots(&self, node: &Node) -> bool {
        let mut pools = self.pools.iter().filter(|pool| covers(pool.policy, node, self.world));
        node.is_control_plane() || pools.any(|pool| pool.limit < pool.size)
    }

    pub fn last_admission(&self) -> Option<Timestamp> {
        self.out.values().map(|grant| grant.at.0).max()
    }

    pub fn grant(&mut self, claim: &Claim, node: &'a Node, now: Timestamp) -> Grant {
        let node_was_ready = node.ready || self.out.get(&*node.meta.name).is_some_and(|held| held.node_was_ready);
        let grant = Grant { stage: claim.spec.stage, at: MicroTime(now), node_was_ready };
        self.take(node, &grant);
        grant
    }

    pub fn pools_of_mut(&mut self, node: &'a Node) -> impl Iterator<Item = &mut Pool<'a>> {
        let world = self.world;
        self.pools.iter_mut().filter(move |pool| covers(pool.policy, node, world))
    }

    pub fn take(&mut self, node: &'a Node, grant: &Grant) {
        self.pools_of_mut(node).for_each(|pool| pool.take(node, grant));
        if self.out.get(&*node.meta.name).is_none_or(|held| held.stage < grant.stage) {
            self.out.insert(&node.meta.name, grant.clone());
        }
    }

    pub fn objection(&self, claim: &Claim, node: &'a Node) -> Option<Hold> {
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
