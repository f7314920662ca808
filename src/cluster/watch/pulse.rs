//! Whether a watch can be trusted to be up to date.
//!
//! That a watch was accepted proves little after a break: the missed events are still to come, and may never. So the
//! first watch is a short one, and trust returns when it has run to its end.

use std::{sync::Arc, time::Duration};

use kube::{Client, client::Body};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cluster::connection::{WATCH_DEADLINE, WATCH_SECONDS};

const TRIAL_SECONDS: u64 = 1;

#[derive(Debug, Default)]
pub struct Pulse(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    confirmed: Option<Instant>,
    trust: Trust,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Trust {
    /// Events may have been missed.
    #[default]
    Behind,
    /// Up to date if the next watch is accepted.
    CaughtUp,
    Whole,
}

impl Pulse {
    pub fn is_fresh(&self) -> bool {
        let whole = self.0.lock().trust == Trust::Whole;
        whole && self.age().is_some_and(|age| age <= WATCH_DEADLINE)
    }

    /// Time since it was last known to be up to date.
    pub fn age(&self) -> Option<Duration> {
        self.0.lock().confirmed.map(|confirmed| confirmed.elapsed())
    }

    pub(super) fn confirm(&self) {
        *self.0.lock() = State { confirmed: Some(Instant::now()), trust: Trust::Whole };
    }

    pub(super) fn interrupted(&self) {
        self.0.lock().trust = Trust::Behind;
    }

    /// A list shows the moment at which it began.
    pub(super) fn listed(&self, took: Duration) {
        self.0.lock().trust = if took.as_secs() < TRIAL_SECONDS { Trust::CaughtUp } else { Trust::Behind };
    }

    fn accepted(&self) {
        let trust = self.0.lock().trust;
        match trust {
            // Another watch follows this one without an interruption only if this one ends well.
            Trust::Behind => self.0.lock().trust = Trust::CaughtUp,
            Trust::CaughtUp | Trust::Whole => self.confirm(),
        }
    }

    /// kube renews a watch without saying so, so its requests are noted on their way.
    pub(super) fn observing(self: &Arc<Self>, client: &Client) -> Client {
        let (client, pulse) = (client.clone(), self.clone());
        let service = tower::service_fn(move |mut request: http::Request<Body>| {
            let (client, pulse) = (client.clone(), pulse.clone());
            async move {
                let is_watch = request.extensions().get::<&str>() == Some(&"watch");
                if is_watch && pulse.0.lock().trust == Trust::Behind {
                    let [usual, trial] =
                        [WATCH_SECONDS.into(), TRIAL_SECONDS].map(|seconds| format!("timeoutSeconds={seconds}"));
                    *request.uri_mut() = request.uri().to_string().replacen(&usual, &trial, 1).parse()?;
                }
                let response = client.send(request).await?;
                if is_watch && response.status().is_success() {
                    pulse.accepted();
                }
                Ok::<_, tower::BoxError>(response)
            }
        });
        Client::new(service, "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trust_needs_a_quick_list_or_a_watch_that_ended_well() {
        // l: a quick list, L: a slow one, a: a watch is accepted, x: a failure.
        for (steps, fresh) in [
            ("l", false),
            ("la", true),
            ("La", false),
            ("Laa", true),
            ("lax", false),
            ("laxa", false),
            ("laxaxa", false),
            ("laxaa", true),
            ("laxla", true),
        ] {
            let pulse = Pulse::default();
            steps.chars().for_each(|step| match step {
                'l' => pulse.listed(Duration::ZERO),
                'L' => pulse.listed(Duration::from_secs(30)),
                'a' => pulse.accepted(),
                _ => pulse.interrupted(),
            });
            assert_eq!(pulse.is_fresh(), fresh, "{steps}");
        }
    }
}
