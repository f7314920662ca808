//! A history in words, so that a failure can be understood from the output alone.

use drydock_e2e::{
    claim::{HANDOVER, TAINT},
    nodes::POOL,
    prelude::*,
};
use jiff::Timestamp;

use crate::record::{History, Write};
use crate::turmoil::REVISION;

struct Line {
    at: Timestamp,
    /// The name of the workload's object that it is about, if it is.
    object: Option<String>,
    text: String,
}

pub struct Timeline(Vec<Line>);

impl Timeline {
    /// It leaves out writes that change nothing that it shows.
    pub fn of(history: &History) -> Self {
        let mut lines = Vec::new();
        let mut notes = history.notes.iter().peekable();
        history.replay(|_, write, before| {
            while let Some((at, text)) = notes.next_if(|(at, _)| *at <= write.seen) {
                lines.push(Line { at: *at, object: None, text: format!("** {text}") });
            }
            let gone = || format!("{}, gone", describe(write, &write.object));
            let text = if write.gone { gone() } else { describe(write, &write.object) };
            if before.previous(write).is_none_or(|old| describe(write, old) != text) {
                let object = (!write.object.namespace().is_empty()).then(|| write.object.name().to_owned());
                lines.push(Line { at: write.seen, object, text });
            }
        });
        Self(lines)
    }

    /// The last lines up to a moment, about nodes, claims, and the workload if one is given.
    pub fn up_to(&self, end: Timestamp, workload: Option<&str>, count: usize) -> String {
        let is_relevant = |line: &&Line| match (&line.object, workload) {
            (Some(object), Some(workload)) => object.split('-').next() == Some(workload),
            _ => true,
        };
        let lines: Vec<_> = self.0.iter().filter(is_relevant).filter(|line| line.at <= end + millis(50)).collect();
        let shown = &lines[lines.len().saturating_sub(count)..];
        shown.iter().map(|line| format!("    {} {}\n", clock(line.at), line.text)).collect()
    }
}

/// As in the operator's log.
pub fn clock(at: Timestamp) -> String {
    at.strftime("%H:%M:%S%.3f").to_string()
}

fn describe(write: &Write, object: &Object) -> String {
    let (name, spec, status) = (object.name(), &object["spec"], &object["status"]);
    match write.kind {
        "Pod" => describe_pod(object),
        "NodeMaintenance" => describe_claim(object),
        "MaintenancePolicy" => format!("policy {name} {spec}"),
        "Node" => {
            let taints = object.items("/spec/taints").iter().filter_map(|taint| taint["key"].as_str());
            let shown = |key: &&str| ![POOL, TAINT].contains(key) && !key.starts_with("node.kubernetes.io/");
            let state = if object.is("Ready") { "Ready" } else { "not Ready" };
            let cordon = if object.is_cordoned() { ", cordoned" } else { "" };
            format!("node {name} {state}{cordon} {:?}", taints.filter(shown).collect::<Vec<_>>())
        }
        "PodDisruptionBudget" => format!("PDB {name} allows {}", status["disruptionsAllowed"]),
        "Job" => format!("Job {name} failed {}, succeeded {}", status["failed"], status["succeeded"]),
        kind => {
            let revision = spec["template"]["metadata"]["annotations"][REVISION].as_str().unwrap_or("1");
            format!("{kind} {name} wants {} of revision {revision}", spec["replicas"])
        }
    }
}

pub fn describe_pod(pod: &Object) -> String {
    let state = match pod.phase() {
        "Running" if pod.is("Ready") => "Ready",
        "Running" => "not Ready",
        _ if pod.condition("PodScheduled")["reason"] == "Unschedulable" => "unschedulable",
        phase => phase,
    };
    let mut text = format!("pod {} [{}] {state}", pod.name(), pod.node());
    if pod.annotation(HANDOVER).is_some() {
        text += ", released";
    }
    if pod.is_terminating() {
        text += if pod.is("DisruptionTarget") { ", EVICTED" } else { ", deleted" };
    }
    text
}

pub fn describe_claim(claim: &Object) -> String {
    let phase = if claim.phase().is_empty() { "Queued" } else { claim.phase() };
    let mut text = format!("claim on {} {phase}", claim.node());
    let reason = claim.condition("Admitted")["reason"].as_str();
    // Waiting for a slot is the usual thing, and would crowd out the rest.
    if let Some(reason) = reason.filter(|reason| phase == "Queued" && *reason != "MaxUnavailable") {
        text += &format!(" {reason}: {}", claim.message("Admitted"));
    }
    if claim.is("Stalled") {
        text += " STALLED";
    }
    for blocker in claim.blockers() {
        let mark = if blocker.needs_action { "!" } else { "" };
        text += &format!("\n{:19}{}{mark} {}: {}", "", blocker.reason, blocker.pod, blocker.message);
    }
    for outage in claim.items("/status/outages") {
        text += &format!(" [{} {}]", outage["effect"], outage["workload"]).replace('"', "");
    }
    text
}
