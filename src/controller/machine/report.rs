//! Builds a Machine's status, with every condition present every time.

use jiff::Timestamp;

use super::{
    bind::Binding,
    evidence::Answer,
    proof::{Obstacle, Verdict},
};
use crate::{
    api::{
        BOUND, CONFIRMED_OFF, INSTANCE_OFF, MachinePhase, MachineStatus, NO_OBSTACLE,
        condition::{DRAINED, Finding, STALLED},
    },
    cloud::Reading,
    cluster::model::Machine,
    text::quote,
};

pub struct Report<'a> {
    machine: &'a Machine,
    pub status: MachineStatus,
    pub drained: Finding,
    bound: Finding,
    off: Finding,
    obstacle: Option<Obstacle>,
}

impl<'a> Report<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let unbound = Finding::no("Unbound", "The Machine is not bound to an instance.");
        Self {
            machine,
            status: machine.status.clone(),
            drained: Finding::no("NotStarted", "The drain has not started."),
            bound: unbound.clone(),
            off: unbound,
            obstacle: None,
        }
    }

    pub fn bound(&mut self, Binding { node_uid, mut instance }: Binding, answer: &Answer) {
        let node = &self.machine.node;
        self.bound = match (&mut instance, &answer.reading) {
            (Some(instance), reading) => {
                if let Ok(Reading::Seen(seen)) = reading
                    && seen.incarnation == instance.incarnation
                {
                    instance.state = quote(&seen.state);
                }
                Finding::yes("Bound", format!("Node {node} runs on {}.", instance.id))
            }
            (None, Err(why)) => Finding::yes("NoProvider", format!("Bound to Node {node} alone: {why}.")),
            (None, Ok(_)) => Finding::yes("NoProvider", format!("Bound to Node {node} alone.")),
        };
        (self.status.node_uid, self.status.instance) = (Some(node_uid), instance);
    }

    pub fn unbound(&mut self, obstacle: &Obstacle) {
        self.bound = Finding::no(obstacle.reason, &obstacle.message);
        self.obstacle = Some(obstacle.clone());
    }

    pub fn verdict(&mut self, verdict: &Verdict) {
        let state = |state: &str| format!("The instance is {}.", quote(state));
        self.off = match verdict {
            Verdict::Up(seen) => Finding::no("NotOff", state(&seen.state)),
            Verdict::Stopped(seen) => Finding::yes("Stopped", state(&seen.state)),
            Verdict::Gone(last) => {
                self.status.instance.iter_mut().for_each(|instance| instance.state = quote(last));
                Finding::yes("Gone", state(last))
            }
            Verdict::Succeeded => Finding::no("InstanceReplaced", "Another instance now runs the node."),
            Verdict::Confirmed => {
                self.obstacle = None;
                Finding::yes("Confirmed", format!("A person has set {CONFIRMED_OFF}, and the kubelet is silent."))
            }
            Verdict::Doubt(obstacle) => {
                self.obstacle(Some(obstacle.clone()));
                Finding::no(obstacle.reason, &obstacle.message)
            }
        };
    }

    /// The first obstacle that needs a person is reported, or else the last.
    pub fn obstacle(&mut self, obstacle: Option<Obstacle>) {
        if obstacle.is_some() && !self.obstacle.as_ref().is_some_and(|first| first.needs_action) {
            self.obstacle = obstacle;
        }
    }

    pub fn finish(self, phase: MachinePhase, now: Timestamp) -> MachineStatus {
        let stalled = match self.obstacle {
            Some(Obstacle { reason, message, needs_action }) => {
                Finding { holds: needs_action, ..Finding::no(reason, message) }
            }
            None => Finding::no(NO_OBSTACLE, "Nothing needs a person."),
        };
        let Machine { status: before, generation, .. } = self.machine;
        let conditions = [(BOUND, self.bound), (DRAINED, self.drained), (INSTANCE_OFF, self.off), (STALLED, stalled)]
            .map(|(kind, finding)| finding.into_condition(kind, &before.conditions, *generation, now));
        MachineStatus {
            phase: Some(phase),
            conditions: conditions.into(),
            observed_generation: Some(*generation),
            ..self.status
        }
    }
}
