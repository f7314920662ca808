//! Stays inside an API's quota, and holds every caller back once the API says to slow down.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Error, ErrorKind, Result};

/// A caller waits this long for its turn at most; beyond that it is told when to come back.
const LONGEST_QUEUE: Duration = Duration::from_secs(2);
const FIRST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// Bounds a `Retry-After` that is nonsense.
const LONGEST_ASKED_HOLD: Duration = Duration::from_secs(3600);

/// A token bucket. Clones share it.
#[derive(Clone)]
pub struct Pace(Arc<Mutex<Bucket>>);

struct Bucket {
    burst: u32,
    refill: Duration,
    full_at: Instant,
    held_until: Instant,
    next_hold: Duration,
}

impl Pace {
    pub fn new(burst: u32, per_minute: u32) -> Self {
        Self(Arc::new(Mutex::new(Bucket::new(burst, per_minute, Instant::now()))))
    }

    pub async fn turn(&self) -> Result<()> {
        let turn = self.0.lock().take(Instant::now());
        let wait = turn.map_err(|wait| Error {
            retry_after: Some(wait),
            ..Error::new(ErrorKind::Throttled, "holding back to stay inside the provider's rate limit")
        })?;
        tokio::time::sleep(wait).await;
        Ok(())
    }

    /// Learns from a call's outcome. A throttled one comes back with the time to wait.
    pub fn settle<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut bucket = self.0.lock();
        match outcome {
            Err(error) if error.kind == ErrorKind::Throttled => {
                Err(Error { retry_after: Some(bucket.hold(error.retry_after, Instant::now())), ..error })
            }
            other => {
                bucket.next_hold = FIRST_HOLD;
                other
            }
        }
    }
}

impl Bucket {
    fn new(burst: u32, per_minute: u32, now: Instant) -> Self {
        let refill = Duration::from_secs(60) / per_minute;
        Self { burst, refill, full_at: now, held_until: now, next_hold: FIRST_HOLD }
    }

    /// `Ok` books a turn that far ahead; `Err` books nothing.
    fn take(&mut self, now: Instant) -> std::result::Result<Duration, Duration> {
        if now < self.held_until {
            return Err(self.held_until - now);
        }
        let full_at = self.full_at.max(now) + self.refill;
        let wait = (full_at - now).saturating_sub(self.refill * self.burst);
        if wait > LONGEST_QUEUE {
            return Err(wait);
        }
        self.full_at = full_at;
        Ok(wait)
    }

    fn hold(&mut self, asked: Option<Duration>, now: Instant) -> Duration {
        let hold = self.next_hold.max(asked.unwrap_or_default().min(LONGEST_ASKED_HOLD));
        // Calls that were in flight together count as one refusal.
        if now >= self.held_until {
            self.next_hold = (self.next_hold * 2).min(LONGEST_HOLD);
        }
        self.held_until = self.held_until.max(now + hold);
        self.held_until - now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pattern_of_calls_exceeds_the_burst_plus_the_refill() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (burst, per_minute, start) = (random.u32(1..30), random.u32(4..300), Instant::now());
            let (mut bucket, mut now, mut sent) = (Bucket::new(burst, per_minute, start), start, 0);
            for _ in 0..500 {
                now += Duration::from_millis(random.u64(..300));
                let Ok(wait) = bucket.take(now) else { continue };
                sent += 1;
                let refilled = (now + wait - start).as_secs_f64() * f64::from(per_minute) / 60.0;
                assert!(f64::from(sent) <= f64::from(burst) + refilled + 0.001, "seed {seed}");
            }
            assert!(sent > burst, "seed {seed}");
        }
    }

    #[test]
    fn repeated_throttling_doubles_the_hold_up_to_a_minute() {
        let mut now = Instant::now();
        let mut bucket = Bucket::new(10, 60, now);
        for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
            let hold = bucket.hold(None, now);
            assert_eq!((hold.as_secs(), bucket.take(now)), (seconds, Err(hold)));
            now += hold;
            assert_eq!(bucket.take(now), Ok(Duration::ZERO));
        }
    }

    #[test]
    fn a_longer_retry_after_wins() {
        let now = Instant::now();
        assert_eq!(Bucket::new(1, 1, now).hold(Some(Duration::from_secs(90)), now).as_secs(), 90);
        assert_eq!(Bucket::new(1, 1, now).hold(Some(Duration::MAX), now), LONGEST_ASKED_HOLD);
    }
}
