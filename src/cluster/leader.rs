//! Leader election on a Lease. Expiry is measured on each replica's own clock, so clock skew does not matter.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, api::ObjectMeta};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::error;

pub const LEASE_NAME: &str = "drydock";
/// A standby takes a Lease that it has seen unchanged for this long.
const LEASE_SECONDS: i32 = 15;
/// A leader stops this long after it sent its last good renewal: well before a standby can start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// The Lease as last read or written, and since when it has looked like that.
    seen: Option<(Lease, Instant)>,
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: String) -> Self {
        Self { api: Api::namespaced(client, namespace), identity, seen: None }
    }

    /// Waits to become the leader, and returns when its term ends unless renewed.
    pub async fn acquire(&mut self) -> anyhow::Result<Instant> {
        loop {
            let sent = Instant::now();
            match timeout(CALL_TIMEOUT, self.try_to_hold(false)).await {
                Ok(Ok(true)) => return Ok(sent + RENEW_DEADLINE),
                Ok(Err(cause))
                    if self.seen.is_none() && error::status(&cause).is_some_and(|s| matches!(s.code, 403 | 404)) =>
                {
                    bail!("cannot hold the leader Lease in --namespace: {}", error::explain(&cause));
                }
                _ => sleep(LOOK_EVERY).await,
            }
        }
    }

    /// Renews the Lease. Returns as soon as this replica must stop acting.
    pub async fn hold(&mut self, mut until: Instant) {
        let mut renewed = true;
        loop {
            let renewal = async {
                sleep(if renewed { RENEW_EVERY } else { LOOK_EVERY / 4 }).await;
                (Instant::now(), timeout(CALL_TIMEOUT, self.try_to_hold(renewed)).await)
            };
            match timeout_at(until, renewal).await {
                Ok((sent, Ok(Ok(true)))) => (until, renewed) = (sent + RENEW_DEADLINE, true),
                Ok((_, Ok(Ok(false)))) | Err(_) => return,
                Ok(_) => renewed = false,
            }
        }
    }

    /// Lets a standby start at once. Call it only after all work has stopped.
    pub async fn resign(&mut self) {
        let resign = async {
            let mut lease = self.api.get(LEASE_NAME).await?;
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.take_if(|holder| *holder == self.identity).is_some() {
                self.api.replace(LEASE_NAME, &Default::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        // On failure the Lease runs out by itself.
        _ = timeout(CALL_TIMEOUT, resign).await;
    }

    /// `seen_is_current` saves the read when the last write was ours.
    async fn try_to_hold(&mut self, seen_is_current: bool) -> kube::Result<bool> {
        let found = match &self.seen {
            Some((lease, _)) if seen_is_current => Some(lease.clone()),
            _ => self.api.get_opt(LEASE_NAME).await?,
        };
        if let Some(found) = found.as_ref().filter(|found| self.seen.as_ref().is_none_or(|(seen, _)| seen != *found)) {
            self.seen = Some((found.clone(), Instant::now()));
        }
        // A Lease that was deleted under its holder has to run out too.
        let (last, unchanged_for) = self
            .seen
            .as_ref()
            .map_or_else(Default::default, |(lease, since)| (lease.spec.clone().unwrap_or_default(), since.elapsed()));
        let Some(spec) = take(last, unchanged_for, &self.identity, Timestamp::now()) else { return Ok(false) };
        let written = match found {
            Some(lease) => {
                self.api.replace(LEASE_NAME, &Default::default(), &Lease { spec: Some(spec), ..lease }).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(LEASE_NAME.into()), ..Default::default() };
                self.api.create(&Default::default(), &Lease { metadata, spec: Some(spec) }).await?
            }
        };
        self.seen = Some((written, Instant::now()));
        Ok(true)
    }
}

/// The Lease to write, unless someone else holds it.
fn take(mut spec: LeaseSpec, unchanged_for: Duration, identity: &str, now: Timestamp) -> Option<LeaseSpec> {
    let holder = spec.holder_identity.as_deref().unwrap_or_default();
    if holder != identity {
        let lasts = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs().into());
        if !holder.is_empty() && unchanged_for < lasts {
            return None;
        }
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    Some(LeaseSpec { renew_time: Some(MicroTime(now)), lease_duration_seconds: Some(LEASE_SECONDS), ..spec })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_when_free_ours_or_run_out() {
        for (holder, seconds, taken) in
            [(None, 0, true), (Some("me"), 0, true), (Some("other"), 14, false), (Some("other"), 15, true)]
        {
            let spec = LeaseSpec { holder_identity: holder.map(String::from), ..Default::default() };
            let written = take(spec, Duration::from_secs(seconds), "me", Timestamp::UNIX_EPOCH);
            assert_eq!(
                written.and_then(|spec| spec.holder_identity),
                taken.then(|| "me".into()),
                "{holder:?} {seconds}"
            );
        }
    }
}
