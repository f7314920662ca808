//! Judges a recorded roll. It shares no code with drydock, and knows the workloads from the scene that made them.

mod consent;
mod evictions;
mod floors;
pub mod forecast;
mod handovers;
pub mod leftovers;
pub mod status;

use std::collections::{HashMap, HashSet};

use drydock_e2e::{audit::Request, claim::HANDOVER, prelude::*};
use jiff::Timestamp;

use crate::record::{History, Snapshot, Write};
use crate::scene::{Scene, Shape};

/// No cache is up to date. Someone else's write may be unknown to the operator if our own watch delivered it no
/// longer than this before the operator's request arrived. Its own writes get no such allowance.
const RACE: Duration = millis(400);

pub struct Fault {
    pub text: String,
    /// Whose timeline shows it: a workload's name, or one of its pods'.
    pub workload: Option<String>,
    pub at: Timestamp,
}

impl Fault {
    pub fn new(text: String) -> Self {
        Self { text, workload: None, at: Timestamp::now() }
    }

    pub fn about(self, workload: &str) -> Self {
        Self { workload: Some(workload.into()), ..self }
    }

    pub fn at(self, at: Timestamp) -> Self {
        Self { at, ..self }
    }
}

/// An eviction that took a workload below its floor.
pub struct Loss {
    pub workload: String,
    pub down: bool,
    /// Its only replica went, so no choice of the scheduler's had a part in it.
    pub lone: bool,
    pub by_rule: bool,
    pub at: Timestamp,
}

#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Fault>,
    pub losses: Vec<Loss>,
    pub evictions: usize,
    pub handovers: usize,
    /// Acts that were wrong, and right a moment earlier.
    pub races: usize,
}

/// One thing that the operator did to a pod.
struct Act<'a> {
    scene: &'a Scene,
    shape: &'a Shape,
    /// As it was just before.
    pod: &'a Object,
    at: Timestamp,
    first: &'a Snapshot,
    before: &'a Snapshot,
    /// The oldest state that the operator may have acted on.
    stale: Snapshot,
    past: &'a Past,
}

/// What the replay remembers that no object shows.
#[derive(Default)]
struct Past {
    /// The pods that the operator has evicted or deleted, by UID.
    removed: HashSet<String>,
    /// For each node, when it was last cordoned, and how many pods of each workload have left it since.
    cordoned: HashMap<String, (Timestamp, HashMap<String, usize>)>,
    /// When the operator last asked for something for a pod of each workload.
    touched: HashMap<String, Vec<Timestamp>>,
}

impl Act<'_> {
    fn fault(&self, text: &str) -> Fault {
        Fault::new(format!("{} on {}: {text}", self.pod.name(), self.pod.node())).about(&self.shape.name).at(self.at)
    }
}

/// `requests` are the operator's.
pub fn judge(scene: &Scene, history: &History, requests: &[Request]) -> Findings {
    let (mut findings, mut past) = (Findings::default(), Past::default());
    history.replay(|index, write, before| {
        let Some(old) = before.previous(write) else { return };
        if write.kind == NODE.1 && write.object.is_cordoned() && !old.is_cordoned() {
            past.cordoned.insert(old.name().into(), (write.seen, HashMap::new()));
        }
        if write.kind != POD.1 {
            return;
        }
        let Some(request) = cause(write, old, requests) else {
            findings.faults.extend(handovers::check_controller_deletion(scene, history, write, before, &past));
            return;
        };
        let (shape, stale) = (scene.shape_of(old), history.as_seen(request.received - RACE, index));
        let act = Act { scene, shape, pod: old, at: write.seen, first: &history.first, before, stale, past: &past };
        if request.verb == "patch" {
            handovers::check(&act, &mut findings);
        } else {
            evictions::check(&act, request, &mut findings);
            past.removed.insert(old.uid().into());
            if let Some((_, left)) = past.cordoned.get_mut(old.node()) {
                *left.entry(shape.name.clone()).or_default() += 1;
            }
        }
        past.touched.entry(shape.name.clone()).or_default().push(request.received);
    });
    findings.faults.extend(status::check(scene, history));
    let owners = ["deployments", "replicasets", "statefulsets", "poddisruptionbudgets", "jobs"];
    for request in requests.iter().filter(|request| request.is_write()) {
        if owners.iter().any(|resource| request.resource.starts_with(resource)) {
            findings.faults.push(Fault::new(format!("the operator wrote to {}", request.uri)).at(request.received));
        }
    }
    findings
}

/// The operator's request that made this write, if the write removes the pod or hands it over.
fn cause<'a>(write: &Write, old: &Object, requests: &'a [Request]) -> Option<&'a Request> {
    let new = &write.object;
    // A request that a kill cut off may have taken effect, so only a refusal rules one out.
    let mut candidates = requests.iter().rev().filter(|request| {
        request.name == old.name() && request.received <= write.seen && !(400..499).contains(&request.code)
    });
    if new.annotation(HANDOVER).is_some() && old.annotation(HANDOVER).is_none() {
        return candidates.find(|request| request.is("patch", "pods"));
    }
    if old.is_terminating() || !(new.is_terminating() || write.gone) {
        return None;
    }
    candidates.find(|request| {
        let evicted = request.is_eviction() && request.body["deleteOptions"]["preconditions"]["uid"] == old.uid();
        let deleted = request.is("delete", "pods") && request.body["preconditions"]["uid"] == old.uid();
        // Without the condition, its controller got there first.
        deleted || (evicted && new.condition("DisruptionTarget")["reason"] == "EvictionByEvictionAPI")
    })
}

/// A count or a percentage of `total`, rounded up.
fn resolve(amount: &Value, total: usize) -> usize {
    match percentage(amount) {
        Some(percent) => (total * percent).div_ceil(100),
        None => amount.as_u64().unwrap_or_default() as usize,
    }
}

fn percentage(amount: &Value) -> Option<usize> {
    amount.as_str()?.strip_suffix('%')?.parse().ok()
}

fn replicas(cluster: &Snapshot, shape: &Shape) -> usize {
    let controller = shape.controller().and_then(|kind| cluster.named(kind, &shape.name));
    controller.and_then(|controller| controller["spec"]["replicas"].as_u64()).unwrap_or_default() as usize
}
