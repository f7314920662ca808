//! The Events that a change of status is worth.

use crate::{
    api::{
        BlockerReason, Effect, NodeMaintenanceStatus as Status, Outage, Phase,
        condition::{self, ADMITTED, CORDONED, READY, STALLED},
    },
    cluster::Event,
};

/// An Event holds 1 kB, and one for each workload would slow the drain of a full node.
const OUTAGES_PER_EVENT: usize = 4;

/// For evictions that have just been sent.
pub fn of_outages(outages: &[&Outage]) -> Vec<Event> {
    let mut events = Vec::new();
    for (effect, reason) in [(Effect::Down, "WorkloadDown"), (Effect::Degraded, "WorkloadDegraded")] {
        let alike = outages.iter().filter(|outage| outage.effect == effect);
        let lines: Vec<_> =
            alike.map(|it| format!("Evicting {} leaves {} {}", it.pod, it.workload, it.message)).collect();
        events.extend(lines.chunks(OUTAGES_PER_EVENT).map(|lines| Event::warning(reason, lines.join(" "))));
    }
    events
}

/// `is_news` is true the first time that it is asked about a reason.
pub fn between(old: &Status, new: &Status, mut is_news: impl FnMut(BlockerReason) -> bool) -> Vec<Event> {
    let leaving = matches!(new.phase, Some(Phase::Returning | Phase::Released));
    let mut events = Vec::new();
    for now in &new.conditions {
        let before = condition::find(&old.conditions, &now.type_);
        if before.is_some_and(|before| before.status == now.status && before.reason == now.reason) {
            continue;
        }
        let (holds, held) = (now.status == "True", condition::is_true(&old.conditions, &now.type_));
        events.extend(match now.type_.as_str() {
            ADMITTED | CORDONED | READY if holds && !held => Some(Event::normal(&now.type_, &now.message)),
            ADMITTED if new.phase == Some(Phase::Queued) && old.phase != new.phase => {
                Some(Event::normal("Queued", &now.message))
            }
            CORDONED if now.reason == "CordonLifted" => Some(Event::warning(&now.reason, &now.message)),
            READY if held && !holds && !leaving => Some(Event::warning("NoLongerReady", &now.message)),
            STALLED if holds => Some(Event::warning(STALLED, &now.message)),
            _ => None,
        });
    }
    if new.phase == Some(Phase::Draining) {
        let routine = [BlockerReason::WaitingForReplacement, BlockerReason::Terminating];
        let notable = new.blockers.iter().filter(|blocker| !routine.contains(&blocker.reason));
        events.extend(notable.filter(|blocker| is_news(blocker.reason)).map(|blocker| Event {
            warning: blocker.needs_action,
            reason: format!("{:?}", blocker.reason),
            message: blocker.to_string(),
        }));
    }
    events
}
