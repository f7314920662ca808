//! Plays drains to their end on a copy of the cluster, under the same rule as real ones. For `plan` and for admission.
//!
//! `stage` is the copy, and `controllers` and `scheduler` stand in for Kubernetes. Whatever has to be taken on trust is
//! noted as a doubt.

mod controllers;
mod scheduler;
mod stage;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;

pub use self::{scheduler::Packing, stage::Rehearsal};
use super::{Decision, Drain, Ledger, Options, Plan, Task, Verdict, Wait};
use crate::{
    api::Blocker,
    cluster::{
        Answer, Lookup,
        model::{Budget, Node, Pod, Text, is_passing},
    },
};

/// How one node's drain went.
#[derive(Default)]
pub struct Played {
    /// By the pod's UID.
    pub fates: BTreeMap<Text, Fate>,
    pub doubts: BTreeSet<String>,
    /// It ends only when a task does.
    pub awaits_completion: bool,
    /// The UIDs of the owners whose replacements it waited for.
    pub awaited_owners: HashSet<Text>,
}

pub struct Fate {
    /// The last one about the pod.
    pub decision: Decision,
    pub has_left: bool,
    pub was_handed_over: bool,
    /// Set if it was left to finish.
    pub completion: Option<Blocker>,
    /// More than its budgets protected it.
    pub was_preserved: bool,
}

impl Played {
    /// The decisions about pods that are still there, and have to leave.
    pub fn held(&self) -> impl Iterator<Item = &Decision> {
        let left_over = self.fates.values().filter(|fate| !fate.has_left);
        left_over.map(|fate| &fate.decision).filter(|decision| decision.has_to_leave())
    }

    /// A pod that waits for another node to come back, and that node.
    pub fn awaited_node(&self) -> Option<(&Decision, &Text)> {
        self.held().find_map(|decision| match &decision.verdict {
            Verdict::Wait(Wait::Return { node }) => Some((decision, node)),
            _ => None,
        })
    }

    /// As a plan that sends nothing, and has only the blockers that would last.
    pub fn into_preview(self) -> Plan {
        let foresee = |fate: Fate| Decision {
            action: None,
            blocker: if fate.has_left { fate.completion } else { fate.decision.blocker },
            ..fate.decision
        };
        Plan { decisions: self.fates.into_values().map(foresee).collect(), ..Plan::default() }
    }
}

impl Rehearsal {
    /// Cordons the node, and moves its pods until none is left or none can be moved.
    pub fn drain(&mut self, name: &Text, options: &Options) -> Played {
        let (mut played, mut ledger) = (Played::default(), Ledger::default());
        let Some(node) = self.cordon(name) else { return played };
        let (started, mut now) = (self.now, self.now);
        loop {
            let drain =
                Drain { world: &self.world, node: &node, options, ledger: &ledger, started, forced: false, now };
            let plan = drain.plan();
            for decision in &plan.decisions {
                played.note(decision, drain.is_careful_with(&decision.pod));
            }
            if plan.remaining() == 0 {
                break;
            }
            let mut has_changed = self.answer(&plan.lookups, now);
            for decision in plan.decisions.iter().filter(|decision| decision.has_turn) {
                has_changed |= self.carry_out(decision, &node, &mut played);
            }
            // What no watch can foresee comes last, so that it is doubted only if the drain depends on it.
            if has_changed || plan.decisions.iter().any(|decision| self.take_on_trust(decision, &mut played)) {
                self.settle();
            } else if let Some(later) = plan.recheck_at {
                now = later;
            } else {
                break;
            }
            ledger.set_timers(name, plan.timers);
        }
        played.doubts.extend(played.awaited_owners.iter().filter_map(|owner| self.doubt_about(owner)));
        played
    }

    /// Every answer is what it was. Nothing that has not been looked up exists, so no autoscaler answers.
    fn answer(&mut self, lookups: &BTreeSet<Lookup>, now: Timestamp) -> bool {
        for lookup in lookups {
            let known = self.world.looked_up.get(lookup).cloned().unwrap_or_default();
            self.world.looked_up.insert(lookup.clone(), Answer { at: now, ..known });
        }
        !lookups.is_empty()
    }

    fn carry_out(&mut self, decision: &Decision, node: &Node, played: &mut Played) -> bool {
        let pod = &decision.pod;
        match decision.verdict {
            Verdict::HandOver => self.release(pod),
            Verdict::Evict(_) | Verdict::Delete | Verdict::GiveBack if !node.ready => self.leave_terminating(pod),
            Verdict::Evict(_) | Verdict::Delete | Verdict::GiveBack => self.remove_from(played, pod),
            Verdict::Leaving if pod.is_active() => self.remove_from(played, pod),
            _ => return false,
        }
        true
    }

    fn take_on_trust(&mut self, decision: &Decision, played: &mut Played) -> bool {
        let (pod, Verdict::Wait(wait)) = (&decision.pod, &decision.verdict) else { return false };
        let doubt = match wait {
            Wait::Completion { until: None, .. } => {
                self.finish(pod);
                played.has_left(pod);
                played.awaits_completion = true;
                format!("when {} finishes", pod.meta)
            }
            Wait::Operator { .. } => {
                let Some(budget) = self.world.budgets_of(pod).next().cloned() else { return false };
                self.delete::<Budget>(&budget.meta);
                format!("whether its operator opens {}", budget.title())
            }
            Wait::Recovery { node, from, .. } => {
                let Some(mut node) = self.world.nodes.named(node).map(|node| Node::clone(node)) else { return false };
                let doubt = format!("whether node {}, which {from}, recovers", node.meta);
                node.taints.retain(|taint| !is_passing(taint));
                self.bring_up(Node { ready: true, unreachable: false, not_ready_since: None, ..node });
                doubt
            }
            _ => return false,
        };
        played.doubts.insert(doubt);
        true
    }

    /// Takes a pod off its node, whatever holds it.
    pub fn remove_from(&mut self, played: &mut Played, pod: &Pod) {
        self.evict(pod);
        played.has_left(pod);
    }
}

impl Played {
    fn note(&mut self, decision: &Decision, was_preserved: bool) {
        let (uid, earlier) = (decision.pod.meta.uid.clone(), self.fates.get(&decision.pod.meta.uid));
        let completion = match &decision.verdict {
            Verdict::Wait(Wait::Completion { why, .. }) if *why != Task::MayNotRunAgain => decision.blocker.clone(),
            _ => earlier.and_then(|fate| fate.completion.clone()),
        };
        if matches!(decision.verdict, Verdict::HandOver | Verdict::Wait(Wait::Creation)) {
            self.awaited_owners.extend(decision.pod.maker().map(|owner| owner.uid.clone()));
        }
        let was_handed_over = decision.pod.handover.is_some();
        self.fates.insert(
            uid,
            Fate { decision: decision.clone(), has_left: false, was_handed_over, completion, was_preserved },
        );
    }

    fn has_left(&mut self, pod: &Pod) {
        if let Some(fate) = self.fates.get_mut(&pod.meta.uid) {
            fate.has_left = true;
        }
    }
}
