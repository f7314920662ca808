//! How long to wait after a failure. The only file that names the `backoff` crate.

use std::time::Duration;

use backoff::{ExponentialBackoffBuilder, backoff::Backoff};

/// A delay that doubles up to a limit. It has no jitter, so that decisions that use it stay pure.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub first: Duration,
    pub limit: Duration,
}

impl Schedule {
    /// The delay after this many failures in a row, counted from one.
    pub fn after(self, failures: u32) -> Duration {
        let mut backoff = ExponentialBackoffBuilder::new()
            .with_initial_interval(self.first)
            .with_max_interval(self.limit)
            .with_multiplier(2.0)
            .with_randomization_factor(0.0)
            .with_max_elapsed_time(None)
            .build();
        (0..failures.clamp(1, 32)).filter_map(|_| backoff.next_backoff()).last().unwrap_or(self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_and_never_give_up() {
        let schedule = Schedule { first: Duration::from_secs(1), limit: Duration::from_secs(5) };
        assert_eq!([1, 2, 3, 4, u32::MAX].map(|failures| schedule.after(failures).as_secs()), [1, 2, 4, 5, 5]);
    }
}
