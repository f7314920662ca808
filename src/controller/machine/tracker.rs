//! Reads one Machine's instance, as often as there is reason to and no more.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::{
    Controller,
    evidence::{Evidence, elapsed},
    step,
};
use crate::{
    api::{BOUND, INSTANCE_OFF, MachinePhase, condition},
    cloud::{self, Error, ErrorKind, Instance, Power, Provider, ProviderId, Reading, redfish::Bmc},
    cluster::{
        error,
        model::{Machine, Text},
        retry::Schedule,
    },
    metrics::METRICS,
};

/// Between readings of an instance whose node is healthy, and of one that is draining, off or unreachable.
const AT_REST: Duration = Duration::from_secs(300);
const UNSETTLED: Duration = Duration::from_secs(30);
/// Between looks at the Lease, and between the readings that confirm an absence.
const TICK: Duration = Duration::from_secs(2);
const AFTER_ERROR: Schedule = Schedule { first: Duration::from_secs(1), limit: Duration::from_secs(30) };

pub struct Tracker {
    pub machine: Text,
    pub evidence: Evidence,
    /// When to read next.
    pub due: Timestamp,
    /// Kept because it counts the instance's quota.
    connection: Option<(Address, Arc<dyn Instance>)>,
    /// A change in any of these makes a reading due.
    occasion: Option<Occasion>,
}

#[derive(Clone, PartialEq)]
enum Address {
    Cloud(ProviderId),
    Bmc(Bmc),
}

#[derive(PartialEq)]
struct Occasion {
    generation: i64,
    deleted: bool,
    shutting_down: bool,
    /// Its UID, its readiness and its providerID.
    node: Option<(Text, bool, Option<String>)>,
}

impl Tracker {
    pub fn new(machine: &Machine, now: Timestamp) -> Self {
        let (status, name) = (&machine.status, machine.meta.name.clone());
        // After a restart, hundreds of Machines at rest must not use up the quota of the few that are not.
        let settled = machine.meta.deleted.is_none()
            && status.phase == Some(MachinePhase::Running)
            && condition::is_true_for(&status.conditions, BOUND, machine.generation)
            && !condition::is_true(&status.conditions, condition::STALLED);
        let share = u16::from_str_radix(machine.meta.uid.get(..4).unwrap_or_default(), 16).unwrap_or_default();
        let due = if settled { now + AT_REST * u32::from(share) / u32::from(u16::MAX) } else { now };
        Self { machine: name, evidence: Evidence::default(), due, connection: None, occasion: None }
    }

    pub fn instance(&self) -> Option<Arc<dyn Instance>> {
        self.connection.as_ref().map(|(_, instance)| instance.clone())
    }

    fn poll_interval(&self) -> Duration {
        self.instance().map_or(TICK, |instance| instance.poll_interval())
    }

    /// Whether the reading is as recent as the provider's quota allows.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        self.evidence.answer.as_ref().is_some_and(|answer| elapsed(answer.at, now) <= self.poll_interval() + TICK)
    }

    /// Whether the kubelet's word could matter now.
    pub fn doubts(&self, machine: &Machine) -> bool {
        let claims_off = match self.evidence.answer.as_ref().map(|answer| &answer.reading) {
            Some(Ok(Reading::Seen(seen))) => {
                let replaced =
                    machine.status.instance.as_ref().is_some_and(|ours| ours.incarnation != seen.incarnation);
                replaced || matches!(seen.power, Power::Stopped | Power::Terminated)
            }
            Some(Ok(Reading::Missing { .. })) => true,
            _ => false,
        };
        claims_off || machine.confirmed_off
    }

    pub fn next_look(&self, machine: &Machine, now: Timestamp) -> Timestamp {
        if !self.is_urgent(machine) {
            return self.due;
        }
        let overdue = self.evidence.heartbeat.map(|heartbeat| heartbeat.overdue_at()).filter(|at| *at > now);
        overdue.into_iter().fold(self.due.min(now + TICK), Timestamp::min)
    }

    /// A proof may be near. A Machine that is stalled short of its shutdown can stay so for days.
    fn is_urgent(&self, machine: &Machine) -> bool {
        let is = |kind| condition::is_true(&machine.status.conditions, kind);
        let unproven = self.doubts(machine) && !is(INSTANCE_OFF);
        machine.status.shutdown.is_some() || (unproven && (machine.meta.deleted.is_some() || !is(condition::STALLED)))
    }

    fn pause(&self, machine: &Machine, node_is_ready: bool) -> Duration {
        let Some(answer) = &self.evidence.answer else { return Duration::ZERO };
        match &answer.reading {
            Err(error) => AFTER_ERROR.after(answer.repeats).max(error.retry_after.unwrap_or_default()),
            Ok(_) if self.doubts(machine) && answer.repeats < 3 => TICK,
            Ok(_) if self.is_urgent(machine) => self.poll_interval(),
            Ok(Reading::Seen(seen)) if seen.power == Power::On && seen.protection.is_none() => {
                if node_is_ready && machine.meta.deleted.is_none() { AT_REST } else { UNSETTLED }
            }
            // Someone is waiting for this to change.
            Ok(_) if machine.meta.deleted.is_some() => self.poll_interval().max(UNSETTLED / 3),
            Ok(_) => UNSETTLED,
        }
    }
}

impl Controller {
    /// Takes a reading if one is due.
    pub(super) async fn read_instance(&self, machine: &Machine, tracker: &mut Tracker) -> kube::Result<()> {
        let node = self.cluster.cache.world().nodes.named(&machine.node).cloned();
        let occasion = Occasion {
            generation: machine.generation,
            deleted: machine.meta.deleted.is_some(),
            shutting_down: machine.status.shutdown.is_some(),
            node: node.as_ref().map(|node| (node.meta.uid.clone(), node.ready, node.provider_id.clone())),
        };
        let node_is_ready = node.as_ref().is_some_and(|node| node.ready);
        let changed = tracker.occasion.as_ref().map_or(!node_is_ready || occasion.deleted, |last| *last != occasion);
        if changed || tracker.due <= Timestamp::now() {
            let bound = machine.status.instance.as_ref().map(|instance| instance.id.as_str());
            // A Machine that contradicts its Node is refused, so the id in its spec is never the one to ask about.
            let id = bound.or(node.as_ref().and_then(|node| node.provider_id.as_deref()));
            let (provider, address) = self.address(machine, id).await?;
            let reading = async { self.read(address?, machine, tracker).await }.await;
            if let (Some(provider), Err(error)) = (provider, &reading) {
                count_failure(provider, error);
            }
            let now = Timestamp::now();
            tracker.evidence.note_reading(provider, reading, now);
            tracker.due = now + tracker.pause(machine, node_is_ready);
        }
        tracker.occasion = Some(occasion);
        Ok(())
    }

    async fn read(&self, address: Address, machine: &Machine, tracker: &mut Tracker) -> cloud::Result<Reading> {
        let instance = match (&tracker.connection, address.clone()) {
            (Some((known, instance)), _) if *known == address => instance.clone(),
            (_, Address::Cloud(id)) => self.providers.instance(id).await?,
            (_, Address::Bmc(bmc)) => self.providers.server(bmc)?,
        };
        tracker.connection = Some((address, instance.clone()));
        if let Some(operation) = tracker.evidence.operation() {
            tracker.evidence.note_progress(instance.in_progress(operation).await);
        }
        instance.observe(step::intent(machine)).await
    }

    async fn address(
        &self,
        machine: &Machine,
        id: Option<&str>,
    ) -> kube::Result<(Option<Provider>, cloud::Result<Address>)> {
        let Some(redfish) = &machine.spec.redfish else {
            let id = id.filter(|id| !id.is_empty()).ok_or_else(|| invalid("the Node has no providerID".into()));
            let id = id.and_then(str::parse::<ProviderId>);
            return Ok((id.as_ref().ok().map(ProviderId::provider), id.map(Address::Cloud)));
        };
        let bmc = match self.providers.require(Provider::Redfish) {
            Ok(()) => self.bmc(&redfish.secret_name).await?,
            Err(disabled) => Err(disabled),
        };
        Ok((Some(Provider::Redfish), bmc.map(Address::Bmc)))
    }

    async fn bmc(&self, name: &str) -> kube::Result<cloud::Result<Bmc>> {
        let title = format!("Secret {}/{name}", self.namespace);
        let data = match Api::<Secret>::namespaced(self.cluster.client.clone(), &self.namespace).get(name).await {
            Ok(secret) => secret.data.unwrap_or_default(),
            Err(cause) if error::status(&cause).is_some_and(|status| matches!(status.code, 403 | 404)) => {
                return Ok(Err(invalid(format!("cannot read {title}: {}", error::explain(&cause)))));
            }
            Err(cause) => return Err(cause),
        };
        let text = |key: &str| {
            let value = data.get(key).ok_or_else(|| invalid(format!("{title} has no key {key}")))?;
            Ok(String::from_utf8_lossy(&value.0).trim_end_matches(['\r', '\n']).to_owned())
        };
        let ca = data.get("ca.crt").map(|pem| pem.0.clone());
        let insecure = text("insecure").is_ok_and(|value| value == "true");
        Ok(text("url")
            .and_then(|url| Ok(Bmc { url, username: text("username")?, password: text("password")?, ca, insecure })))
    }
}

pub fn count_failure(provider: Provider, error: &Error) {
    if error.kind != ErrorKind::Disabled {
        METRICS.cloud_errors.get(provider.to_string()).inc();
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
