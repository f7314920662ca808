//! Time, for one pass: compares deadlines with now, and notes when the pass has to be made again.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
};

use jiff::{SignedDuration, Timestamp};

use crate::cluster::{Answer, Lookup, World, model::Text};

/// How long a lookup's answer is good for.
const FRESH: SignedDuration = SignedDuration::from_secs(5);

/// A wait whose beginning no object records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timer {
    Owner,
    Creation,
    Scheduling,
    Recovery,
    Partner,
    Recount,
    Denial,
}

/// When each began, by the UID of what it is about. A restart of the operator only makes such a wait longer.
pub type Timers = HashMap<(Text, Timer), Timestamp>;

pub(super) struct Clock<'a> {
    pub now: Timestamp,
    earlier: Option<&'a Timers>,
    pub next: Cell<Option<Timestamp>>,
    /// The timers that this pass looked at. The others start afresh when they are next needed.
    pub running: RefCell<Timers>,
    pub lookups: RefCell<BTreeSet<Lookup>>,
}

impl<'a> Clock<'a> {
    pub fn new(now: Timestamp, earlier: Option<&'a Timers>) -> Self {
        Self { now, earlier, next: Cell::default(), running: RefCell::default(), lookups: RefCell::default() }
    }

    pub fn passed(&self, deadline: Timestamp) -> bool {
        if deadline > self.now {
            self.next.set(Some(self.next.get().map_or(deadline, |next| next.min(deadline))));
        }
        deadline <= self.now
    }

    /// The end of a period, while that is still ahead.
    pub fn within(&self, start: Timestamp, period: SignedDuration) -> Option<Timestamp> {
        let end = start.checked_add(period).unwrap_or(Timestamp::MAX);
        (!self.passed(end)).then_some(end)
    }

    /// [`Self::within`] a period that began with the first of an unbroken run of passes that asked.
    pub fn timer(&self, about: &Text, timer: Timer, period: SignedDuration) -> Option<Timestamp> {
        let key = (about.clone(), timer);
        let start = self.earlier.and_then(|timers| timers.get(&key)).copied().unwrap_or(self.now);
        self.running.borrow_mut().insert(key, start);
        self.within(start, period)
    }

    /// The last answer, if it was read at `since` or later. It is asked for again when it grows old.
    pub fn look_up<'w>(&self, lookup: Lookup, since: Timestamp, world: &'w World) -> Option<&'w Answer> {
        let answer = world.looked_up.get(&lookup).filter(|answer| answer.at >= since);
        if answer.is_none_or(|answer| self.now >= answer.at + FRESH) {
            self.lookups.borrow_mut().insert(lookup);
        }
        answer
    }
}
