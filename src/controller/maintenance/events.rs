//! The Events that a change of status is worth.

use crate::{
    api::{
        BlockerReason, NodeMaintenanceStatus as Status, Phase,
        condition::{self, ADMITTED, CORDONED, READY, STALLED},
    },
    cluster::Event,
};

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
        let notable = new.blockers.iter().filter(|blocker| blocker.reason != BlockerReason::WaitingForReplacement);
        events.extend(notable.filter(|blocker| is_news(blocker.reason)).map(|blocker| Event {
            warning: blocker.needs_action,
            reason: format!("{:?}", blocker.reason),
            message: blocker.to_string(),
        }));
    }
    events
}
