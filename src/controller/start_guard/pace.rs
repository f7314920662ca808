//! Limits the guard's writes, so that an outage does not also become a flood.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::cluster::model::Text;

pub const BURST: i32 = 20;
/// Five steps a second. A step is one write, or a write and its Event.
pub const INTERVAL: SignedDuration = SignedDuration::from_millis(200);
/// How long an object is left alone after a write to it was refused.
const AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, Default)]
pub struct Pace {
    /// The steps so far would have been taken by this time at the steady rate.
    caught_up: Timestamp,
    refused: HashMap<Text, Timestamp>,
}

impl Pace {
    /// Takes a turn for the object with this UID, or says when to ask again.
    pub fn admit(&mut self, uid: &Text, now: Timestamp) -> Result<(), Timestamp> {
        let turn = self.caught_up - INTERVAL * (BURST - 1);
        let turn = self.refused.get(uid).map_or(turn, |until| turn.max(*until));
        if turn > now {
            return Err(turn);
        }
        self.caught_up = self.caught_up.max(now) + INTERVAL;
        Ok(())
    }

    pub fn refused(&mut self, uid: Text, now: Timestamp) {
        self.refused.retain(|_, until| *until > now);
        self.refused.insert(uid, now + AFTER_REFUSAL);
    }
}
