//! Counts one pod's failed attempts from its Events.
//!
//! The kubelet spreads a run of failures over Events in three ways: it raises one Event's count, starts another when
//! the message differs, and after nine of those starts a combined one at a count of one. In each, the total is the sum
//! of the highest count seen under each Event's name. That is the same however often, and in whatever order, they are seen.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use jiff::Timestamp;

use crate::{
    cluster::model::{Cause, PodEvent},
    text::quote,
};

/// How many Events of one pod and cause are told apart. Further ones add nothing.
pub const MOST_EVENTS: usize = 1000;

/// The reason `Failed` also covers images and configuration, which may yet arrive.
const MAY_HEAL: &[&str] = &[
    "Failed to pull image",
    "Failed to inspect image",
    "Failed to apply default image tag",
    "ErrImage",
    "ImagePullBackOff",
    "ImageInspectError",
    "InvalidImageName",
    "secret \"",
    "configmap \"",
    "couldn't find key",
    "failed to sync secret cache",
    "failed to sync configmap cache",
    "container has runAsNonRoot",
];

/// Wrapping that would push the cause out of a one-line message, outermost first.
const PREAMBLES: &[&str] = &[
    "(combined from similar events): ",
    "Error: ",
    "Failed to create pod sandbox: ",
    "rpc error: code = Unknown desc = ",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Failure(Cause),
    /// It waits for a volume or an image, which its status cannot tell from a failing sandbox.
    OtherWait,
}

impl Meaning {
    pub fn of(event: &PodEvent) -> Option<Self> {
        let may_heal = || MAY_HEAL.iter().any(|start| error_in(event).starts_with(start));
        match (event.reason.as_str(), event.warning) {
            ("FailedCreatePodSandBox" | "FailedCreatePodContainer", true) => Some(Self::Failure(Cause::Sandbox)),
            ("Failed", true) if !may_heal() => Some(Self::Failure(Cause::Container)),
            ("FailedMount" | "FailedAttachVolume" | "FailedMapVolume" | "Pulling", _) => Some(Self::OtherWait),
            _ => None,
        }
    }
}

fn error_in(event: &PodEvent) -> &str {
    PREAMBLES.iter().fold(&event.message, |message, preamble| message.strip_prefix(preamble).unwrap_or(message))
}

#[derive(Debug, Default)]
pub struct Tally {
    sandbox: Failures,
    container: Failures,
    other_wait: Option<Timestamp>,
    /// An Event already says that it is past the cap.
    pub reported: bool,
}

#[derive(Debug, Default)]
pub struct Failures {
    /// Names are hashed, since their length is the writer's choice.
    count_by_event: HashMap<u64, u32>,
    /// One attempt at a pod fails each of its containers, so they are counted apart.
    total_by_container: HashMap<u64, u32>,
    last_at: Timestamp,
    pub last_error: String,
}

impl Failures {
    pub fn attempts(&self) -> u32 {
        self.total_by_container.values().copied().max().unwrap_or(0)
    }

    fn add(&mut self, event: &PodEvent) {
        let hash = |text: &str| BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
        if event.at >= self.last_at {
            (self.last_at, self.last_error) = (event.at, quote(error_in(event)));
        }
        // By name: once an Event has expired, the kubelet makes it again under that name and counts on.
        let (name, container) = (hash(&event.meta.name), hash(&event.pod.field_path));
        let has_room = |known: &HashMap<u64, u32>, key| known.len() < MOST_EVENTS || known.contains_key(key);
        if has_room(&self.count_by_event, &name) && has_room(&self.total_by_container, &container) {
            let counted = self.count_by_event.entry(name).or_default();
            let total = self.total_by_container.entry(container).or_default();
            *total = total.saturating_add(event.count.saturating_sub(*counted));
            *counted = event.count.max(*counted);
        }
    }
}

impl Tally {
    pub fn add(&mut self, meaning: Meaning, event: &PodEvent) {
        match meaning {
            Meaning::Failure(Cause::Sandbox) => self.sandbox.add(event),
            Meaning::Failure(Cause::Container) => self.container.add(event),
            Meaning::OtherWait => self.other_wait = self.other_wait.max(Some(event.at)),
        }
    }

    /// The failures of the kind that the pod's status points to, unless it has moved on to another wait.
    pub fn confirming(&self, cause: Cause) -> Option<&Failures> {
        let failures = match cause {
            Cause::Sandbox if self.other_wait >= Some(self.sandbox.last_at) => return None,
            Cause::Sandbox => &self.sandbox,
            Cause::Container => &self.container,
        };
        (failures.attempts() > 0).then_some(failures)
    }
}
