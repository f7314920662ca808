//! What the provider and the kubelet have said lately. It is kept in memory, so a restart only makes proof take longer.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    cloud::{Action, Error, ErrorKind, Operation, Power, Provider, Reading, Seen},
    cluster::retry::Schedule,
};

const AFTER_ACCEPTED: Schedule = Schedule { first: Duration::from_secs(20), limit: Duration::from_secs(300) };
const AFTER_REFUSED: Schedule = Schedule { first: Duration::from_secs(2), limit: Duration::from_secs(120) };
/// Between looks this close, a renewal time that falls between them shows that the kubelet's clock agrees with ours.
const CLOSE_LOOKS: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub answer: Option<Answer>,
    /// The instance was seen on its way down, so that its vanishing is no surprise.
    pub saw_stopping: bool,
    /// Unset if the node has no Lease.
    pub heartbeat: Option<Heartbeat>,
    pub request: Option<Request>,
}

/// The latest reading, and the unbroken run of like ones that it ends.
#[derive(Clone, Debug)]
pub struct Answer {
    /// Unset if nothing names a provider that drydock has.
    pub provider: Option<Provider>,
    pub reading: Result<Reading, Error>,
    pub at: Timestamp,
    pub since: Timestamp,
    pub repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heartbeat {
    /// By the kubelet's clock.
    pub renewed: Timestamp,
    /// By ours.
    pub heard: Timestamp,
    pub looked: Timestamp,
    pub lease: Duration,
}

/// The latest request to shut the instance down.
#[derive(Clone, Debug)]
pub struct Request {
    pub action: Action,
    pub attempts: u32,
    pub accepted: Option<Timestamp>,
    /// Set while the provider says that it is under way.
    pub operation: Option<Operation>,
    pub failure: Option<Error>,
    pub again_at: Timestamp,
}

pub fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    from.duration_until(to).try_into().unwrap_or_default()
}

impl Evidence {
    pub fn seen(&self) -> Option<&Seen> {
        match self.answer.as_ref()?.reading.as_ref() {
            Ok(Reading::Seen(seen)) => Some(seen),
            _ => None,
        }
    }

    pub fn note_reading(&mut self, provider: Option<Provider>, reading: Result<Reading, Error>, at: Timestamp) {
        let run = self.answer.take().filter(|last| match (&last.reading, &reading) {
            (Ok(Reading::Seen(last)), Ok(Reading::Seen(next))) if last.incarnation == next.incarnation => {
                last.power == next.power
            }
            (Ok(last), Ok(next)) => last == next,
            (last, next) => last.is_err() && next.is_err(),
        });
        let (since, repeats) = run.map_or((at, 1), |run| (run.since, run.repeats.saturating_add(1)));
        self.answer = Some(Answer { provider, reading, at, since, repeats });
        self.saw_stopping = self.seen().map_or(self.saw_stopping, |seen| seen.power == Power::Stopping);
    }

    /// A kubelet's clock may be wrong, so silence is measured from when its Lease was seen to change. Only on a node
    /// that Kubernetes itself has found `unreachable` is the first look taken at its word.
    pub fn note_lease(&mut self, lease: Option<(Timestamp, Duration)>, unreachable: bool, now: Timestamp) {
        self.heartbeat = lease.map(|(renewed, lease)| {
            let heard = match self.heartbeat {
                Some(last) if last.renewed == renewed => last.heard,
                Some(last) if last.looked <= renewed && elapsed(last.looked, now) <= CLOSE_LOOKS => renewed.min(now),
                None if unreachable => renewed.min(now),
                _ => now,
            };
            Heartbeat { renewed, heard, looked: now, lease }
        });
    }

    pub fn note_request(&mut self, action: Action, outcome: Result<Option<Operation>, Error>, now: Timestamp) {
        let last = self.request.take();
        let attempts = last.as_ref().filter(|last| last.action == action).map_or(1, |last| last.attempts + 1);
        let accepted = last.and_then(|last| last.accepted).or(outcome.is_ok().then_some(now));
        let wait = match &outcome {
            Ok(_) => AFTER_ACCEPTED.after(attempts),
            Err(error) => AFTER_REFUSED.after(attempts).max(error.retry_after.unwrap_or_default()),
        };
        let (operation, failure) = outcome.map_or_else(|error| (None, Some(error)), |operation| (operation, None));
        self.request = Some(Request { action, attempts, accepted, operation, failure, again_at: now + wait });
    }

    /// An operation that cannot be read is dropped: it was never going to be the proof.
    pub fn note_progress(&mut self, in_progress: Result<bool, Error>) {
        let Some(request) = &mut self.request else { return };
        match in_progress {
            Ok(true) => {}
            Err(error) if error.kind.is_transient() => {}
            ended => {
                request.operation = None;
                request.failure = ended.err().filter(|error| error.kind == ErrorKind::Failed);
            }
        }
    }

    pub fn operation(&self) -> Option<&Operation> {
        self.request.as_ref()?.operation.as_ref()
    }
}

impl Heartbeat {
    /// When it will have missed a renewal. A kubelet renews four times per lease, with up to 4% of jitter.
    pub fn overdue_at(&self) -> Timestamp {
        self.heard + self.lease / 4 + self.lease / 40
    }

    pub fn is_overdue(&self) -> bool {
        self.looked >= self.overdue_at()
    }

    pub fn has_expired(&self) -> bool {
        self.looked >= self.heard + self.lease
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(40);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_000_000 + second).unwrap()
    }

    #[test]
    fn a_renewing_kubelet_is_never_overdue_however_wrong_its_clock() {
        for skew in [-3600, -60, -3, 0, 3, 3600] {
            let mut evidence = Evidence::default();
            for second in (1..100).step_by(2) {
                evidence.note_lease(Some((at(second / 10 * 10 + skew), LEASE)), false, at(second));
                assert!(!evidence.heartbeat.unwrap().is_overdue(), "skew {skew}, second {second}");
            }
            evidence.note_lease(Some((at(90 + skew), LEASE)), false, at(103));
            assert!(evidence.heartbeat.unwrap().is_overdue(), "skew {skew}");
        }
    }

    #[test]
    fn an_old_renewal_is_believed_at_first_sight_only_on_an_unreachable_node() {
        for unreachable in [false, true] {
            let mut evidence = Evidence::default();
            evidence.note_lease(Some((at(0), LEASE)), unreachable, at(60));
            assert_eq!(evidence.heartbeat.unwrap().has_expired(), unreachable);
        }
    }

    #[test]
    fn an_error_breaks_a_run_of_not_founds() {
        let missing = || Ok(Reading::Missing { scope: "here".into() });
        let mut evidence = Evidence::default();
        let readings = [missing(), missing(), Err(Error::new(ErrorKind::Unavailable, "503")), missing()];
        let repeats = readings.map(|reading| {
            evidence.note_reading(None, reading, at(0));
            evidence.answer.as_ref().unwrap().repeats
        });
        assert_eq!(repeats, [1, 2, 1, 1]);
    }
}
