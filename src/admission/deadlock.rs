//! Drains that have come to wait for each other's nodes, although admission did not foresee it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Hold, HoldReason};
use crate::{
    cluster::{World, model::Claim},
    text::some_of,
};

/// The claims of the youngest node in a circle of waits that was never Ready, and why they give it back.
pub(super) fn to_yield(world: &World) -> Option<(Vec<&Claim>, Hold)> {
    let mut waits = BTreeMap::<&str, BTreeSet<&str>>::new();
    for claim in world.claims.iter() {
        for node in claim.awaited_nodes() {
            waits.entry(&claim.node).or_default().insert(node);
        }
    }
    let holders =
        |node: &str| world.claims.by(node).iter().map(|claim| &**claim).filter(|claim| claim.grant().is_some());
    let can_yield =
        |node: &&str| holders(node).all(|claim| claim.is_draining() && claim.status.first_ready_at.is_none());
    let admitted_at = |node: &str| holders(node).filter_map(Claim::grant).map(|grant| grant.at.0).min();
    let in_circles = waits.keys().copied().filter(|node| reachable(node, &waits).contains(node));
    let youngest = in_circles.filter(can_yield).max_by_key(|node| (admitted_at(node), *node))?;

    let is_in_its_circle = |node: &&str| *node != youngest && reachable(node, &waits).contains(youngest);
    let others: Vec<_> = reachable(youngest, &waits).into_iter().filter(is_in_its_circle).collect();
    Some((holders(youngest).collect(), hold(others.iter().flat_map(|node| holders(node)).collect())))
}

/// Holds a claim that has given its node back, until the claims that it made way for have ended.
pub(super) fn still_yielding(claim: &Claim, world: &World) -> Option<Hold> {
    if claim.status.yielded_to.is_empty() {
        return None;
    }
    let is_one = |other: &&Claim| claim.status.yielded_to.iter().any(|uid| *uid == *other.meta.uid);
    let others: Vec<_> = world.claims.iter().map(|it| &**it).filter(is_one).filter(|it| it.grant().is_some()).collect();
    (!others.is_empty()).then(|| hold(others))
}

fn hold(others: Vec<&Claim>) -> Hold {
    let nodes = some_of(others.iter().map(|claim| &claim.node).collect::<BTreeSet<_>>());
    let message = format!(
        "Its drain and that of {nodes} each needed the other's node, so it gave its own back. It waits until that maintenance has ended."
    );
    let yielded_to = others.iter().map(|claim| claim.meta.uid.to_string()).collect();
    Hold { yielded_to, ..Hold::new(HoldReason::WorkloadConflict, message) }
}

fn reachable<'a>(from: &str, waits: &BTreeMap<&str, BTreeSet<&'a str>>) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    let mut next: Vec<_> = waits.get(from).into_iter().flatten().copied().collect();
    while let Some(node) = next.pop() {
        if found.insert(node) {
            next.extend(waits.get(node).into_iter().flatten());
        }
    }
    found
}
