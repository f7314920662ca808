//! Whether the evidence proves that a bound instance is off. Pure.

use std::time::Duration;

use super::evidence::{Answer, Evidence, Heartbeat, elapsed};
use crate::{
    api::{CONFIRMED_OFF, InstanceStatus},
    cloud::{Error, ErrorKind, Power, Provider, Reading, Seen},
};

/// How often, and for how long, an instance must be absent when it was expected to go, and when it was not.
const REPEATS: u32 = 3;
const EXPECTED_ABSENCE: Duration = Duration::from_secs(4);
const SURPRISING_ABSENCE: Duration = Duration::from_secs(20);
/// An outage of the provider's that lasts this long needs a person.
const LONG_OUTAGE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict<'a> {
    /// It is ours, and may be running.
    Up(&'a Seen),
    Stopped(&'a Seen),
    /// With its last state.
    Gone(&'a str),
    /// Ours is gone, and another instance now runs the Node.
    Succeeded,
    /// A person says that it is off.
    Confirmed,
    Doubt(Obstacle),
}

/// Why a Machine waits.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub reason: &'static str,
    pub message: String,
    pub needs_action: bool,
}

impl Obstacle {
    pub fn passing(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), needs_action: false }
    }

    pub fn lasting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { needs_action: true, ..Self::passing(reason, message) }
    }

    /// `lasted` is how long the provider has been failing.
    pub fn of(error: &Error, lasted: Duration) -> Self {
        let (reason, remedy) = match error.kind {
            ErrorKind::Disabled => ("ProviderDisabled", "Add it to the operator's --providers"),
            ErrorKind::Invalid => ("InvalidInstance", "Correct that"),
            ErrorKind::Credentials => ("CredentialsFailed", "Check the operator's credentials and their permissions"),
            ErrorKind::ScopeNotFound => {
                ("ScopeNotFound", "This does not show the instance off. Check the operator's access")
            }
            ErrorKind::Protected => ("Protected", "drydock never lifts protection"),
            ErrorKind::Throttled => ("Throttled", "Backing off"),
            ErrorKind::Unavailable => ("ProviderUnavailable", "Retrying"),
            ErrorKind::Failed => ("ProviderRefused", "Retrying; look at the instance at its provider"),
        };
        let message = format!("{}. {remedy}.", error.message.trim_end_matches('.'));
        Self { reason, message, needs_action: !error.kind.is_transient() || lasted >= LONG_OUTAGE }
    }
}

impl Verdict<'_> {
    pub fn is_off(&self) -> bool {
        matches!(self, Self::Stopped(_) | Self::Gone(_) | Self::Confirmed)
    }
}

/// `asked` says that the provider has accepted a request to shut the instance down.
pub fn judge<'a>(bound: &InstanceStatus, answer: &'a Answer, evidence: &Evidence, asked: bool) -> Verdict<'a> {
    let lasted = elapsed(answer.since, answer.at);
    let repeated = |period| answer.repeats >= REPEATS && lasted >= period;
    let forgets = answer.provider.is_some_and(Provider::forgets_at_once);
    let unless_heard = |verdict, says: &str, silent: fn(&Heartbeat) -> bool| match evidence.heartbeat {
        Some(heartbeat) if !silent(&heartbeat) => Verdict::Doubt(kubelet_heard(says, outlived(answer, &heartbeat))),
        _ => verdict,
    };
    match &answer.reading {
        Err(error) => Verdict::Doubt(Obstacle::of(error, lasted)),
        Ok(Reading::Missing { scope } | Reading::Seen(Seen { scope, .. })) if *scope != bound.scope => {
            let message = format!(
                "The instance is in {}, but the operator now looks in {scope}. Give it credentials for the first.",
                bound.scope
            );
            Verdict::Doubt(Obstacle::lasting("WrongScope", message))
        }
        Ok(Reading::Missing { .. }) => {
            let expected = forgets && (asked || evidence.saw_stopping);
            let (period, silent): (_, fn(&Heartbeat) -> bool) = match expected {
                true => (EXPECTED_ABSENCE, Heartbeat::is_overdue),
                false => (SURPRISING_ABSENCE, Heartbeat::has_expired),
            };
            match unless_heard(Verdict::Gone("not found"), "finds no such instance", silent) {
                Verdict::Gone(_) if !repeated(period) || evidence.operation().is_some() => unconfirmed(),
                verdict => verdict,
            }
        }
        Ok(Reading::Seen(seen)) if seen.incarnation != bound.incarnation => match evidence.heartbeat {
            _ if !forgets => Verdict::Doubt(Obstacle::lasting(
                "WrongInstance",
                format!("The BMC now answers for {}, not {}. Correct its Secret.", seen.incarnation, bound.incarnation),
            )),
            _ if !repeated(EXPECTED_ABSENCE) => unconfirmed(),
            Some(heartbeat) if !heartbeat.is_overdue() && outlived(answer, &heartbeat) => Verdict::Succeeded,
            _ => {
                unless_heard(Verdict::Gone("replaced"), "shows another instance under its name", Heartbeat::is_overdue)
            }
        },
        Ok(Reading::Seen(seen)) => {
            let off = match seen.power {
                Power::Stopped => Verdict::Stopped(seen),
                Power::Terminated => Verdict::Gone(&seen.state),
                Power::On | Power::Stopping | Power::Suspended | Power::Unknown => return Verdict::Up(seen),
            };
            unless_heard(off, &format!("says {}", seen.state), Heartbeat::is_overdue)
        }
    }
}

/// A person's word stands in for the provider's, but not against the kubelet's.
pub fn judge_by_word(confirmed_off: bool, evidence: &Evidence) -> Verdict<'static> {
    match evidence.heartbeat {
        _ if !confirmed_off => Verdict::Doubt(Obstacle::passing(
            "AwaitingConfirmation",
            format!(
                "No provider can show the instance off. In phase ShuttingDown, shut it down, and only then annotate this Machine {CONFIRMED_OFF}=true."
            ),
        )),
        Some(heartbeat) if !heartbeat.is_overdue() => Verdict::Doubt(Obstacle::passing(
            "KubeletAlive",
            format!("{CONFIRMED_OFF} does not count while the kubelet still renews its Lease."),
        )),
        _ => Verdict::Confirmed,
    }
}

/// The Lease was renewed after the provider began to give this answer. The margin is for the time between two looks.
fn outlived(answer: &Answer, heartbeat: &Heartbeat) -> bool {
    elapsed(answer.since, heartbeat.heard) > EXPECTED_ABSENCE
}

fn kubelet_heard(provider_says: &str, outlived: bool) -> Obstacle {
    if outlived {
        let remedy = "Check that the Node's providerID and the operator's credentials are the right ones";
        return Obstacle::lasting(
            "KubeletAlive",
            format!("The provider {provider_says}, but the kubelet still renews its Lease. {remedy}."),
        );
    }
    Obstacle::passing("KubeletAlive", format!("The provider {provider_says}. Waiting for the kubelet to fall silent."))
}

fn unconfirmed() -> Verdict<'static> {
    Verdict::Doubt(Obstacle::passing("Unconfirmed", "The instance seems gone. Reading again, in case that is lag."))
}
