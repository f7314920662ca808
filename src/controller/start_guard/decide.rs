//! Pure: the cluster, the book and the time give the next writes.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    backoff,
    book::{Book, Stuck},
    brake,
    health::{self, Examiner, NodeStep},
    settings::{Mode, Settings},
};
use crate::{
    api::GoDuration,
    cluster::{
        World,
        model::{Cause, Meta, Node, Pod},
    },
    text::count,
};

/// Stopping a pod that nothing replaces loses work, so it gets this many times as long.
const PATIENCE_WITHOUT_REPLACEMENT: i32 = 6;

#[derive(Debug, Default)]
pub struct Decision<'a> {
    /// The most urgent first.
    pub steps: Vec<Step<'a>>,
    pub stuck: Vec<Stuck<'a>>,
    pub braked: bool,
    pub failing_nodes: usize,
    /// Nothing is wrong, so only a new failure can change that.
    pub idle: bool,
    /// When time alone will change something.
    pub again: Option<Timestamp>,
}

#[derive(Debug)]
pub enum Step<'a> {
    Node(&'a Node, NodeStep),
    Stop(Stuck<'a>),
    Report(Stuck<'a>, Spared),
}

impl Step<'_> {
    pub fn subject(&self) -> &Meta {
        match self {
            Self::Node(node, _) => &node.meta,
            Self::Stop(stuck) | Self::Report(stuck, _) => &stuck.pod.meta,
        }
    }
}

/// Why a pod that is past the cap is not stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spared {
    ReportOnly,
    Mirror,
    ClusterWide,
    BackingOff,
}

impl Spared {
    pub fn explain(self) -> &'static str {
        match self {
            Self::ReportOnly => "the start guard only reports",
            Self::Mirror => "it is a static pod, which only its file on the node can change",
            Self::ClusterWide => "pods fail to start across the cluster, and a replacement would too",
            Self::BackingOff => "no replacement has started since another pod of its owner was stopped",
        }
    }
}

impl Stuck<'_> {
    pub fn summary(&self) -> String {
        let what = match self.cause {
            Cause::Sandbox => "its sandbox",
            Cause::Container => "a container",
        };
        let attempts = count(self.attempts as usize, "attempt");
        format!("{attempts} to create {what} on {} failed. Last error: {}", self.node, self.last_error)
    }
}

fn deadline(stuck: &Stuck, settings: &Settings) -> Timestamp {
    let is_replaced = |pod: &Pod| pod.controller().is_some() && !pod.is_made_by("Job");
    let times = if is_replaced(stuck.pod) || stuck.pod.mirror { 1 } else { PATIENCE_WITHOUT_REPLACEMENT };
    GoDuration(settings.min_age.0.saturating_mul(times)).after(stuck.since)
}

pub fn decide<'a>(world: &'a World, book: &'a Book, settings: &Settings, now: Timestamp) -> Decision<'a> {
    let mut stuck = book.stuck(world);
    // The status of a pod on a silent node may be long out of date.
    stuck.retain(|stuck| !stuck.opted_out && world.nodes.named(stuck.node).is_some_and(|node| node.ready));
    let braked = brake::is_cluster_wide(&stuck, world);
    let (overdue, young): (Vec<Stuck>, Vec<Stuck>) = stuck
        .iter()
        .filter(|stuck| stuck.attempts >= settings.attempts)
        .partition(|stuck| deadline(stuck, settings) <= now);

    let mut steps = Vec::new();
    let (failures, mut examiner) =
        (health::failures_by_node(&overdue, book, now), Examiner::new(world, settings.mode, braked, now));
    for node in world.nodes.iter() {
        let failures = failures.get(&node.meta.name).map_or(&[][..], Vec::as_slice);
        steps.extend(examiner.next_step(node, failures).map(|step| Step::Node(node, step)));
    }

    let mut alarms: Vec<_> = young.iter().map(|stuck| deadline(stuck, settings)).collect();
    let mut next_stops = HashMap::new();
    let mut reports = Vec::new();
    for stuck in overdue {
        let spared = match stuck.pod.controller() {
            _ if settings.mode != Mode::Enforce => Some(Spared::ReportOnly),
            _ if stuck.pod.mirror => Some(Spared::Mirror),
            _ if braked => Some(Spared::ClusterWide),
            None => None,
            Some(owner) => {
                let next = next_stops.entry(&owner.uid).or_insert_with(|| {
                    Some(backoff::next_stop(&owner.uid, book.stops_of(&owner.uid), world, settings))
                });
                // Its sibling is being stopped, and the outcome of that decides.
                let Some(at) = *next else { continue };
                if at <= now {
                    *next = None;
                } else {
                    alarms.push(at);
                }
                next.map(|_| Spared::BackingOff)
            }
        };
        match spared {
            None => steps.push(Step::Stop(stuck)),
            Some(spared) if !stuck.reported => reports.push(Step::Report(stuck, spared)),
            Some(_) => {}
        }
    }
    steps.append(&mut reports);
    let conditions = world.nodes.iter().filter_map(|node| health::own_condition(node));
    let failing_nodes = conditions.filter(|condition| condition.status == "True").count();
    let idle = steps.is_empty() && failures.is_empty() && failing_nodes == 0 && !book.has_suspects(world);
    Decision { steps, stuck, braked, failing_nodes, idle, again: alarms.into_iter().min() }
}
