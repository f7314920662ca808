//! A forecast, as `drydock plan -o json` prints it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use crate::{
    admission::Hold,
    api::{Blocker, BlockerReason, Effect, Outage},
    cluster::{World, model::Text},
    drain::{
        Decision, Stay, Verdict,
        rehearsal::{Fate, Played, Rehearsal},
    },
};

const CAVEATS: [&str; 3] = [
    "Admission webhooks and policies may deny or delay evictions and handovers.",
    "Replacements are taken to start, unless a pod of their workload is failing now.",
    "No autoscaler is taken to add a node.",
];

#[derive(Debug, Serialize)]
pub struct Forecast {
    pub nodes: Vec<NodeForecast>,
    pub blocked: bool,
    /// The worst for each workload.
    pub outages: Vec<NodeOutage>,
    /// A MaintenancePolicy that unblocks the nodes, as YAML.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    pub caveats: &'static [&'static str],
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeOutage {
    pub node: Text,
    /// Its workload is blocked, so this happens only if that is lifted as suggested.
    pub once_unblocked: bool,
    #[serde(flatten)]
    pub outage: Outage,
}

#[derive(Debug, Serialize)]
pub struct NodeForecast {
    pub node: Text,
    pub verdict: NodeVerdict,
    /// Nodes of one round go together.
    pub round: usize,
    /// Why a claim would wait to be admitted.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "message")]
    pub queued: Option<Hold>,
    /// What the verdict depends on, and a plan can't know.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub doubts: BTreeSet<String>,
    pub pods: Vec<PodForecast>,
    #[serde(skip)]
    pub(super) outages: Vec<NodeOutage>,
}

fn message<S: Serializer>(hold: &Option<Hold>, serializer: S) -> Result<S::Ok, S::Error> {
    hold.as_ref().map(|hold| &hold.message).serialize(serializer)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum NodeVerdict {
    Finishes,
    Unknown,
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outcome {
    Blocked,
    Wait,
    Delete,
    Evict,
    Handover,
    Stay,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodForecast {
    pub pod: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    pub outcome: Outcome,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocker: Option<Blocker>,
    /// It can't restart elsewhere, or for a while its workload has no available pod.
    pub goes_down: bool,
    /// No controller will re-create it.
    #[serde(skip)]
    pub is_gone_for_good: bool,
    /// The emptyDir volumes whose data is lost when it leaves, scratch aside.
    pub local_data: Vec<String>,
    /// Where each of them is mounted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub mount_paths: BTreeMap<String, Vec<String>>,
}

impl Forecast {
    pub(super) fn new(mut nodes: Vec<NodeForecast>, mut outages: Vec<NodeOutage>, suggestion: Option<String>) -> Self {
        for node in &mut nodes {
            node.pods.sort_by(|a, b| (a.outcome, &a.pod).cmp(&(b.outcome, &b.pod)));
        }
        // A pod that exists makes a better example than one that an earlier node's drain would make.
        let is_made_up = |it: &NodeOutage| !nodes.iter().any(|node| node.node == it.node && node.has(&it.outage.pod));
        outages.sort_by_cached_key(|it| (it.outage.workload.clone(), it.outage.effect, is_made_up(it)));
        outages.dedup_by(|a, b| a.outage.workload == b.outage.workload);
        let blocked = nodes.iter().any(|node| node.verdict == NodeVerdict::Blocked);
        Self { nodes, blocked, outages, suggestion: suggestion.filter(|_| blocked), caveats: &CAVEATS }
    }
}

impl NodeForecast {
    pub(super) fn new(node: &Text) -> Self {
        Self {
            node: node.clone(),
            verdict: NodeVerdict::Finishes,
            round: 0,
            queued: None,
            doubts: BTreeSet::new(),
            pods: Vec::new(),
            outages: Vec::new(),
        }
    }

    fn has(&self, pod: &str) -> bool {
        self.pods.iter().any(|listed| listed.pod == pod)
    }

    pub(super) fn note_blocked(&mut self, decision: &Decision) {
        let Some(blocker) = &decision.blocker else { return };
        self.verdict = NodeVerdict::Blocked;
        if !self.has(&decision.pod.meta.to_string()) {
            let moved = if Rehearsal::is_made_up(&decision.pod) { "once it has moved here, " } else { "" };
            let detail = format!("{moved}{}", blocker.for_command_line());
            self.pods.push(PodForecast {
                blocker: Some(blocker.clone()),
                ..PodForecast::new(decision, Outcome::Blocked, detail)
            });
        }
    }

    pub(super) fn note_departures(&mut self, played: &Played, rehearsal: &Rehearsal) {
        for fate in played.fates.values().filter(|fate| fate.has_left || !fate.decision.has_to_leave()) {
            let (decision, name) = (&fate.decision, fate.decision.pod.meta.to_string());
            self.outages.extend(decision.outage.iter().map(|it| NodeOutage {
                node: self.node.clone(),
                once_unblocked: false,
                outage: it.clone(),
            }));
            let is_stranded = decision.pod.ready && rehearsal.stranded_replacement(&decision.pod).is_some();
            if !self.has(&name) && !Rehearsal::is_made_up(&decision.pod) {
                let (outcome, detail) = describe(fate, is_stranded, &rehearsal.world);
                self.pods.push(PodForecast {
                    blocker: fate.completion.clone(),
                    ..PodForecast::new(decision, outcome, detail)
                });
            }
            if let Some(listed) = self.pods.iter_mut().find(|listed| listed.pod == name) {
                listed.is_gone_for_good =
                    fate.has_left && decision.pod.is_active() && rehearsal.world.is_unmanaged(&decision.pod);
                listed.goes_down = listed.is_gone_for_good
                    || is_stranded
                    || decision.outage.as_ref().is_some_and(|it| it.effect == Effect::Down);
            }
        }
        for doubt in &played.doubts {
            self.doubts.insert(doubt.clone());
            self.verdict = self.verdict.max(NodeVerdict::Unknown);
        }
    }

    pub(super) fn lacks_room(&self) -> bool {
        self.pods.iter().any(PodForecast::lacks_room)
    }

    /// For a node that lacks room under one packing and not under another.
    pub(super) fn doubt_room(&mut self) {
        self.doubts.insert("whether every pod finds room, which depends on how the scheduler packs them".into());
        for pod in self.pods.iter_mut().filter(|pod| pod.lacks_room()) {
            (pod.outcome, pod.blocker) = (Outcome::Wait, None);
        }
        let is_blocked = self.pods.iter().any(|pod| pod.outcome == Outcome::Blocked);
        self.verdict = if is_blocked { NodeVerdict::Blocked } else { NodeVerdict::Unknown };
    }
}

impl PodForecast {
    fn new(decision: &Decision, outcome: Outcome, detail: String) -> Self {
        let lost =
            || decision.pod.volumes.empty_dirs.iter().filter(|volume| !volume.scratch && decision.has_to_leave());
        Self {
            pod: decision.pod.meta.to_string(),
            workload: decision.workload.clone(),
            outcome,
            detail,
            blocker: None,
            goes_down: false,
            is_gone_for_good: false,
            local_data: lost().map(|volume| volume.name.clone()).collect(),
            mount_paths: lost().map(|volume| (volume.name.clone(), volume.mount_paths.clone())).collect(),
        }
    }

    fn lacks_room(&self) -> bool {
        self.blocker.as_ref().is_some_and(|blocker| blocker.reason == BlockerReason::ReplacementUnschedulable)
    }
}

fn describe(fate: &Fate, is_stranded: bool, world: &World) -> (Outcome, String) {
    let (decision, pod) = (&fate.decision, &fate.decision.pod);
    if let Some(blocker) = &fate.completion {
        return (Outcome::Wait, blocker.for_command_line());
    }
    let detail = match (&decision.verdict, &decision.outage) {
        (Verdict::Stay(why), _) => return (Outcome::Stay, staying(*why).into()),
        (Verdict::Leaving, _) => return (Outcome::Wait, "already terminating".into()),
        (Verdict::Delete, _) => return (Outcome::Delete, "past any budget, by a rule".into()),
        (_, Some(outage)) => outage.message.clone(),
        _ if fate.was_handed_over => {
            let lease = world
                .looked_up
                .lease_held_by(pod)
                .filter(|_| world.deployment_of(pod).is_some_and(|it| it.max_unavailable > 0));
            let unless = lease.map(|it| format!(", or after drain.patience if that needs its Lease {}", it.meta));
            return (Outcome::Handover, format!("leaves once a replacement is Ready{}", unless.unwrap_or_default()));
        }
        _ if world.is_unmanaged(pod) => "nothing will re-create it".into(),
        _ if is_stranded => "its replacement has nowhere to run until a node is back".into(),
        _ if pod.lifecycle.is_task && fate.was_preserved => match pod.is_made_by("Job") {
            true => "its Job will run it again".into(),
            false => "a task, which its owner may not run again".into(),
        },
        _ if !pod.ready => "it is not Ready".into(),
        _ => match world.budgets_of(pod).next() {
            Some(budget) => format!("as {} allows", budget.title()),
            None if fate.was_preserved => "while its workload stays at its floor".into(),
            None => "at once".into(),
        },
    };
    (Outcome::Evict, detail)
}

fn staying(why: Stay) -> &'static str {
    match why {
        Stay::DaemonSet => "DaemonSet pod",
        Stay::Mirror => "static pod",
        Stay::Finished => "finished",
        Stay::Rule => "skipped by a rule",
        Stay::Operator => "drydock itself, which no other node fits",
    }
}
