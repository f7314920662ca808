//! Gives the free slots first to claims whose drains can finish, and then to the others. Within each, the oldest first.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{
    Hold, HoldReason, Verdict, deadlock,
    fleet::Fleet,
    lookahead::{Lookahead, Prospect},
};
use crate::{
    api::Stage,
    cluster::model::{Claim, Node},
};

/// A requester makes its claims one after another. One that can't finish leaves its slot to those that follow, until
/// none has come for this long.
const QUIET: SignedDuration = SignedDuration::from_secs(2);
/// However many come, it has then waited long enough to say what it needs.
const LONGEST: SignedDuration = SignedDuration::from_secs(6);

/// A verdict for each of the `waiting` claims, in the order in which they were served.
pub(super) fn serve<'a>(
    waiting: &[(&'a Claim, &'a Node)],
    fleet: &mut Fleet<'a>,
    mut lookahead: Lookahead<'a>,
    now: Timestamp,
) -> Vec<(&'a Claim, &'a Node, Verdict)> {
    let newest = waiting.iter().map(|(claim, _)| arrival(claim, now)).max().unwrap_or(now);
    let may_be_overtaken = |claim: &Claim| now < (newest + QUIET).min(arrival(claim, now) + LONGEST);
    let mut line: VecDeque<_> = waiting.iter().map(|(claim, node)| (*claim, *node, false)).collect();
    let mut served = Vec::new();
    while let Some((claim, node, has_lagged)) = line.pop_front() {
        let mut hold = deadlock::still_yielding(claim, fleet.world).or_else(|| fleet.objection(claim, node));
        if hold.is_none() && claim.spec.stage == Stage::Cordon && node.in_service() {
            hold = lookahead.try_cordon(node);
        } else if hold.is_none() && fleet.starts_a_drain(claim, node) {
            let has_to_wait = if has_lagged { may_be_overtaken(claim) } else { lookahead.is_exhausted() };
            let why = match has_lagged {
                true => "Its drain cannot finish now, so for a few seconds any node whose drain can goes first.",
                false => "Older claims are looked at first.",
            };
            let prospect = match has_to_wait {
                true => Prospect::Held(Hold::new(HoldReason::OthersFirst, why.into())),
                false => lookahead.try_drain(claim, node, has_lagged || !fleet.has_scarce_slots(node)),
            };
            match prospect {
                Prospect::Finishes => {}
                Prospect::Held(why) => hold = Some(Hold { moved_at: fleet.last_admission(), ..why }),
                Prospect::Lags => {
                    line.push_back((claim, node, true));
                    continue;
                }
            }
        }
        served.push((
            claim,
            node,
            hold.map_or_else(|| Verdict::Admitted(fleet.grant(claim, node, now)), Verdict::Held),
        ));
    }
    served
}

/// When it joined the queue. Until its status says, that is its creation, which Kubernetes rounds down to the second.
fn arrival(claim: &Claim, now: Timestamp) -> Timestamp {
    let created = now.min(claim.meta.created + SignedDuration::from_secs(1));
    claim.status.queued_since.as_ref().map_or(created, |since| since.0)
}
