//! What would come of letting one more node drain, beside those that already are.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Hold, HoldReason};
use crate::{
    cluster::{
        World,
        model::{Claim, Node, Pod, Text},
    },
    drain::{
        Options,
        rehearsal::{Packing, Played, Rehearsal},
    },
    placement,
    text::some_of,
};

/// In one pass, this many claims may be rehearsed without being admitted. The rest wait for a later pass.
const TRIES: usize = 256;

/// The remedy for a conflict, as a field of the claim.
pub const BUDGETS_ONLY: &str = "spec.drain.availability: BudgetsOnly";

pub(super) enum Prospect {
    Finishes,
    /// It needs a person, or waits for a task to end.
    Lags,
    Held(Hold),
}

pub(super) struct Lookahead<'a> {
    world: &'a World,
    now: Timestamp,
    /// The claims that are admitted to drain, oldest first.
    drains: Vec<(&'a Claim, &'a Node)>,
    departed: &'a [Arc<Pod>],
    /// Made when it is first needed, since most passes have no slot to give.
    rehearsal: Option<Rehearsal>,
    /// The owners whose replacements those drains wait for.
    awaited_owners: Vec<Text>,
    misses: usize,
}

impl<'a> Lookahead<'a> {
    pub fn new(world: &'a World, drains: Vec<(&'a Claim, &'a Node)>, departed: &'a [Arc<Pod>], now: Timestamp) -> Self {
        Self { world, now, drains, departed, rehearsal: None, awaited_owners: Vec::new(), misses: 0 }
    }

    pub fn is_exhausted(&self) -> bool {
        self.misses >= TRIES
    }

    /// Unless it is held, or lags and `may_lag` is false, later calls take the node to be out.
    pub fn try_drain(&mut self, claim: &'a Claim, node: &'a Node, may_lag: bool) -> Prospect {
        let options = Options::resolve(claim.spec.drain.as_ref(), node, self.world);
        let mut rehearsal = self.rehearsal.take().unwrap_or_else(|| self.play_drains_in_progress(&options));
        let before = rehearsal.checkpoint();
        let played = rehearsal.drain(&node.meta.name, &options);
        let prospect = match self.conflict(&played, &rehearsal) {
            Some(hold) => Prospect::Held(hold),
            None if !may_lag && (played.awaits_completion || played.held().next().is_some()) => Prospect::Lags,
            None => Prospect::Finishes,
        };
        if let Prospect::Finishes = prospect {
            self.drains.push((claim, node));
            self.awaited_owners.extend(played.awaited_owners);
        } else {
            rehearsal.go_back(before);
            self.misses += 1;
        }
        self.rehearsal = Some(rehearsal);
        prospect
    }

    /// Why a claim that only cordons its node has to wait, if it does.
    pub fn try_cordon(&mut self, node: &'a Node) -> Option<Hold> {
        let moving = self.drains.iter().filter(|(claim, _)| has_pods_to_move(claim));
        let others = Some(some_of(moving.map(|(_, node)| &node.meta))).filter(|names| !names.is_empty())?;
        let options = Options::resolve(None, node, self.world);
        let mut rehearsal = self.rehearsal.take().unwrap_or_else(|| self.play_drains_in_progress(&options));
        let before = rehearsal.checkpoint();
        let stranded = rehearsal.cordon_ahead_of_arrivals(&node.meta.name);
        if stranded.is_some() {
            rehearsal.go_back(before);
        }
        self.rehearsal = Some(rehearsal);
        let message = format!("It is the last place for {}, so it waits for the drain of {others}.", stranded?.meta);
        Some(Hold::new(HoldReason::WorkloadConflict, message))
    }

    fn play_drains_in_progress(&mut self, options: &Options) -> Rehearsal {
        let mut rehearsal = Rehearsal::new(self.world, options.patience.0, Packing::Usual, self.now);
        for (_, node) in &self.drains {
            rehearsal.cordon(&node.meta.name);
        }
        rehearsal.catch_up(self.departed);
        for (claim, node) in self.drains.iter().filter(|(claim, _)| has_pods_to_move(claim)) {
            let options = Options::resolve(claim.spec.drain.as_ref(), node, self.world);
            self.awaited_owners.extend(rehearsal.drain(&node.meta.name, &options).awaited_owners);
        }
        rehearsal
    }

    fn conflict(&self, played: &Played, rehearsal: &Rehearsal) -> Option<Hold> {
        let own_wait = played.awaited_node().map(|(decision, node)| (decision, &**node));
        // The node is the last place for a pod that another drain has moved, or is about to.
        let stranded = || {
            played.fates.values().find_map(|fate| {
                let pod = &fate.decision.pod;
                let matters = fate.was_preserved || pod.maker().is_some_and(|it| self.awaited_owners.contains(&it.uid));
                rehearsal.stranded_replacement(pod).filter(|_| matters && rehearsal.is_newcomer(pod))?;
                let (_, node) = self.drains.iter().find(|(_, node)| placement::suits(pod, node, self.world))?;
                Some((&fate.decision, &*node.meta.name))
            })
        };
        let (decision, node) = own_wait.or_else(stranded)?;
        let workload = decision.title();
        let message = format!(
            "{workload} needs this node while node {node} is out, so it waits until {node} is back. With {BUDGETS_ONLY} it would wait only for PodDisruptionBudgets."
        );
        Some(Hold::new(HoldReason::WorkloadConflict, message))
    }
}

/// One that has no grant was admitted in this pass.
fn has_pods_to_move(claim: &Claim) -> bool {
    claim.is_draining() || claim.grant().is_none()
}
