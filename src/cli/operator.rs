//! Tells an operator that is slow or failing over from one that is not there.

use std::{cell::RefCell, collections::BTreeMap, pin::pin, time::Duration};

use futures::future::{join_all, try_join_all};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, api::ListParams};
use tokio::time::{Instant, sleep, timeout};

use super::{
    claims::{Claims, Tracked},
    screen::Screen,
};
use crate::{
    api::{NodeMaintenance, NodeMaintenanceSpec, Stage},
    cluster::{error, leader::LEASE_NAME},
};

/// How long an operator has to answer when no Lease speaks for it. A held Lease changes twice in this time.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// The same for a user who may not list Leases: long enough for a failover.
const BLIND_PATIENCE: Duration = Duration::from_secs(20);
/// How long after a Lease is free a standby may need to take it.
const TAKEOVER: SignedDuration = SignedDuration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const MIND_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("no drydock operator answers. Install it, or add --standalone to do its work in this process")]
pub struct NoOperator;

/// A leader Lease, in whichever namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    pub namespace: String,
    pub holder: Option<String>,
    renewed: Timestamp,
    lasts: SignedDuration,
}

impl Leader {
    pub async fn list(client: &Client) -> kube::Result<Vec<Self>> {
        let named = ListParams::default().fields(&format!("metadata.name={LEASE_NAME}"));
        let leases = Api::<Lease>::all(client.clone()).list(&named).await?;
        let leader = |lease: Lease| {
            let spec = lease.spec.unwrap_or_default();
            Self {
                namespace: lease.metadata.namespace.unwrap_or_default(),
                holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
                renewed: spec.renew_time.map(|time| time.0).unwrap_or_default(),
                lasts: SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or_default().into()),
            }
        };
        Ok(leases.into_iter().map(leader).collect())
    }

    /// Whether its holder, or a standby, may yet act. A Lease seen to change is judged on this machine's clock alone.
    fn is_alive(&self, unchanged_for: SignedDuration, seen_to_change: bool, now: Timestamp) -> bool {
        let age = if seen_to_change { unchanged_for } else { unchanged_for.max(now.duration_since(self.renewed)) };
        age < TAKEOVER + if self.holder.is_some() { self.lasts } else { SignedDuration::ZERO }
    }

    /// By one look, which a wrong clock can mislead.
    pub fn seems_held(&self, now: Timestamp) -> bool {
        self.holder.is_some() && self.is_alive(SignedDuration::ZERO, false, now)
    }
}

/// The Leases as last seen, each with since when it has looked like that and whether it ever looked otherwise.
#[derive(Default)]
struct Sightings(BTreeMap<String, (Leader, Timestamp, bool)>);

impl Sightings {
    async fn any_alive(&mut self, client: &Client) -> kube::Result<bool> {
        let (leaders, now) = (Leader::list(client).await?, Timestamp::now());
        for leader in leaders {
            let seen = self.0.entry(leader.namespace.clone()).or_insert((leader.clone(), now, false));
            if seen.0 != leader {
                *seen = (leader, now, true);
            }
        }
        Ok(self.0.values().any(|(leader, since, changed)| leader.is_alive(now.duration_since(*since), *changed, now)))
    }
}

/// Waits for something that only an operator brings about, for as long as there seems to be one.
pub async fn answered<T>(client: &Client, screen: &Screen, answer: impl Future<Output = T>) -> Result<T, NoOperator> {
    let absence = async {
        let (began, mut sightings, mut told) = (Instant::now(), Sightings::default(), false);
        loop {
            sleep(LOOK_EVERY).await;
            let patience = match sightings.any_alive(client).await {
                Ok(false) => PATIENCE,
                Err(cause) if error::status(&cause).is_some_and(|status| status.code == 403) => BLIND_PATIENCE,
                // While the API server is in trouble, silence proves nothing.
                Ok(true) | Err(_) => Duration::MAX,
            };
            if began.elapsed() >= patience {
                return;
            }
            if began.elapsed() >= PATIENCE && !std::mem::replace(&mut told, true) {
                screen.warn("The operator has not answered yet. It may be busy or failing over; still waiting.");
            }
        }
    };
    tokio::select! {
        biased;
        answer = answer => Ok(answer),
        () = absence => Err(NoOperator),
    }
}

/// Runs `work`, and says so if the operator's Lease runs out meanwhile.
pub async fn minding<T>(client: &Client, screen: &Screen, work: impl Future<Output = T>) -> T {
    let (mut work, mut sightings, mut was_alive) = (pin!(work), Sightings::default(), false);
    loop {
        let look = async {
            sleep(MIND_EVERY).await;
            sightings.any_alive(client).await
        };
        let alive = tokio::select! {
            done = &mut work => return done,
            alive = look => alive.unwrap_or(was_alive),
        };
        if std::mem::replace(&mut was_alive, alive) && !alive {
            screen.warn("The operator has stopped renewing its Lease. Nothing moves until it is back.");
        }
    }
}

/// Planned claims, which ask for nothing. An operator that writes the status of one is at work, and has by then
/// brought the node's other claims up to date, because it reconciles a node's claims together.
#[derive(Default)]
pub struct Probes(RefCell<Vec<Tracked>>);

impl Probes {
    pub async fn send(&self, claims: &Claims, node: &str) -> anyhow::Result<()> {
        let spec = NodeMaintenanceSpec {
            node_name: node.into(),
            stage: Stage::Planned,
            reason: Some("Checks that an operator answers. Safe to delete.".into()),
            ..Default::default()
        };
        let mut claim = NodeMaintenance::new("", spec);
        (claim.metadata.name, claim.metadata.generate_name) = (None, Some("drydock-probe-".into()));
        let probe = claims.create(&claim).await.map_err(error::explained)?;
        self.0.borrow_mut().push(probe);
        Ok(())
    }

    pub async fn answers(&self) {
        for probe in self.sent() {
            probe.until(|claim| claim.is_some_and(|claim| claim.status.phase.is_some()).then_some(())).await;
        }
    }

    pub async fn remove(&self, claims: &Claims) -> anyhow::Result<()> {
        let sent = self.sent();
        try_join_all(sent.iter().map(|probe| claims.delete(&probe.first))).await.map_err(error::explained)?;
        self.0.borrow_mut().clear();
        // If the operator has just stopped, its successor finishes the deletion.
        _ = timeout(PATIENCE, join_all(sent.iter().map(Tracked::gone))).await;
        Ok(())
    }

    fn sent(&self) -> Vec<Tracked> {
        self.0.borrow().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_speaks_for_an_operator_until_a_standby_would_have_taken_it() {
        let (now, seconds) = (Timestamp::from_second(1_000_000).unwrap(), SignedDuration::from_secs);
        for (case, held, renewed_ago, unchanged_for, seen_to_change, alive) in [
            ("just renewed", true, 1, 0, false, true),
            ("failing over", true, 17, 5, false, true),
            ("long dead", true, 600, 0, false, false),
            ("just resigned", false, 2, 0, false, true),
            ("resigned with no successor", false, 6, 0, false, false),
            ("renewed by a clock far behind", true, 600, 1, true, true),
            ("left by a clock far ahead", true, -600, 21, false, false),
        ] {
            let (holder, renewed) = (held.then(|| "pod".into()), now - seconds(renewed_ago));
            let leader = Leader { namespace: String::new(), holder, renewed, lasts: seconds(15) };
            assert_eq!(leader.is_alive(seconds(unchanged_for), seen_to_change, now), alive, "{case}");
        }
    }
}
