//! How soon another pod of the same owner may be stopped.
//!
//! Each stop is a trial. If the replacement starts, the next pod goes at once; if not, the wait doubles.

use std::time::Duration;

use jiff::Timestamp;

use super::{book::Stop, settings::Settings};
use crate::cluster::{World, retry::Schedule};

const SHORTEST: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(6 * 3600);

/// `stops` are the owner's, newest first.
pub fn next_stop(owner: &str, stops: &[Stop], world: &World, settings: &Settings) -> Timestamp {
    let helped = |stop: &Stop| {
        // Creation times have whole seconds, so the stops of one second need a replacement each.
        let second = stop.at.as_second();
        let made_since = world.pods.by(owner).iter().filter(|pod| pod.meta.created.as_second() >= second);
        made_since.filter(|pod| pod.started.is_some()).count()
            >= stops.iter().filter(|other| other.at.as_second() == second).count()
    };
    let in_vain = stops.iter().take_while(|stop| !helped(stop)).count();
    let Some(last) = stops.first().filter(|_| in_vain > 0) else { return Timestamp::MIN };
    let first = settings.min_age.0.unsigned_abs().saturating_mul(2).clamp(SHORTEST, LONGEST);
    last.at.checked_add(Schedule { first, limit: LONGEST }.after(in_vain as u32)).unwrap_or(Timestamp::MAX)
}
