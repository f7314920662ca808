//! How many pods a workload must keep, and when it may keep fewer.

use std::collections::HashSet;

use drydock_e2e::prelude::*;
use jiff::Timestamp;

use super::{Act, percentage, replicas, resolve};
use crate::build::volume_claim;
use crate::fit::Search;
use crate::record::Snapshot;
use crate::scene::{BUDGET_LABEL, Constraint, Node, Owner, PATIENCE, Probe};

/// An eviction, judged on one view of the cluster.
pub struct Count<'a> {
    act: &'a Act<'a>,
    cluster: &'a Snapshot,
    pub replicas: usize,
    /// The available pods that the eviction leaves.
    pub left: usize,
}

impl<'a> Count<'a> {
    pub fn exact(act: &'a Act) -> Self {
        Self::on(act, act.before, &[act.before])
    }

    /// A pod that someone else took away a moment ago still counts, and so may the size or budget of a moment ago.
    pub fn stale(act: &'a Act) -> [Self; 2] {
        [act.before, &act.stale].map(|cluster| Self::on(act, cluster, &[act.before, &act.stale]))
    }

    fn on(act: &'a Act, cluster: &'a Snapshot, views: &[&Snapshot]) -> Self {
        // Losing a pod that was not available yet costs no availability, so then Ready pods are what is counted.
        let own = secs(act.shape.min_ready_seconds);
        let min_ready = if has_been_ready(act.pod, own, act.at) { own } else { Duration::ZERO };
        let pods = views.iter().flat_map(|view| view.active_pods(&act.shape.name));
        let others = pods.filter(|pod| pod.uid() != act.pod.uid() && !act.past.removed.contains(pod.uid()));
        let left: HashSet<_> = others.filter(|pod| has_been_ready(pod, min_ready, act.at)).map(Object::uid).collect();
        Self { act, cluster, replicas: replicas(cluster, act.shape), left: left.len() }
    }

    pub fn floor(&self) -> usize {
        let floor = match self.budget_floor() {
            Some(floor) => floor,
            None if self.act.shape.is_stateful_set() => self.replicas.saturating_sub(1),
            None => self.replicas.div_ceil(2),
        };
        floor.max(1)
    }

    fn budget_floor(&self) -> Option<usize> {
        let label = self.act.shape.budget_label();
        let covers = |budget: &&Object| budget["spec"]["selector"]["matchLabels"][BUDGET_LABEL] == label;
        let spec = &self.cluster.all(BUDGET).find(covers)?["spec"];
        // The API server keeps the sum of a shared budget.
        if self.act.scene.workloads.iter().filter(|shape| shape.budget_label() == label).count() > 1 {
            return Some(1);
        }
        Some(match spec.get("minAvailable") {
            Some(minimum) => resolve(minimum, self.replicas),
            None => self.replicas.saturating_sub(resolve(&spec["maxUnavailable"], self.replicas)),
        })
    }

    /// Whether it may go below its floor, or else why not.
    pub fn allows_loss(&self) -> Result<(), String> {
        let reasons = [self.is_last_floor(), self.is_tied(), self.is_lone(), self.is_leader()];
        if reasons.iter().any(Result::is_ok) {
            return Ok(());
        }
        Err(reasons.into_iter().filter_map(Result::err).collect::<Vec<_>>().join("; "))
    }

    fn is_last_floor(&self) -> Result<(), String> {
        let last_floor = match self.act.shape.is_stateful_set() {
            _ if self.budget_floor().is_some() => self.floor(),
            true if self.replicas > 2 => self.replicas / 2 + 1,
            _ => 1,
        };
        if self.left < last_floor {
            return Err(format!("its last floor is {last_floor}"));
        }
        let pods = self.cluster.active_pods(&self.act.shape.name);
        if let Some(pod) = pods.iter().find(|pod| !pod.node().is_empty() && !pod.is("Ready")) {
            return Err(format!("{} has a node and is not Ready", pod.name()));
        }
        if !pods.iter().any(|pod| pod.condition("PodScheduled")["reason"] == "Unschedulable") {
            return Err("no pod of it is unschedulable".into());
        }
        Ok(())
    }

    fn is_tied(&self) -> Result<(), String> {
        let (act, node) = (self.act, self.act.pod.node());
        let pods = self.cluster.active_pods(&act.shape.name);
        let elsewhere: Vec<_> = pods.iter().copied().filter(|pod| !["", node].contains(&pod.node())).collect();
        let search = self.search(act.pod, &elsewhere);
        if !search.can_be_shut_out(self.replicas.saturating_sub(elsewhere.len() + 1)) {
            let places: Vec<_> = search.places().iter().map(|node| node.name.as_str()).collect();
            return Err(format!("it could run on {}", places.join(" or ")));
        }
        // Only this node's pods have to be missing, and those that a scale-up made and no other node can take.
        let here = act.before.active_pods(&act.shape.name).iter().filter(|pod| pod.node() == node).count();
        let gone = act.past.cordoned.get(node).and_then(|(_, left)| left.get(&act.shape.name)).copied().unwrap_or(0);
        let is_stranded = |pod: &&&Object| pod.node().is_empty() && self.search(pod, &elsewhere).places().is_empty();
        let stranded = pods.iter().filter(is_stranded).count();
        let has_no_other_place = Search { volume_at: None, ..search }.places().is_empty();
        let could_be_up =
            if has_no_other_place { elsewhere.len() } else { self.replicas.saturating_sub(here + gone.max(stranded)) };
        // A leader's standbys are never Ready.
        if self.left < could_be_up && act.shape.probe != Probe::LeaderOnly {
            return Err("it is tied here, but pods of other nodes are missing too".into());
        }
        Ok(())
    }

    fn is_lone(&self) -> Result<(), String> {
        if self.replicas != 1 {
            return Err("it is not the only replica".into());
        }
        let surges = super::handovers::max_surge(self.act.shape, 1) > 0 && self.act.shape.volume.is_none();
        if surges && !self.search(self.act.pod, &[self.act.pod]).places().is_empty() {
            return Err("it could run beside its replacement".into());
        }
        let is_out = |node: &&Node| self.cluster.is_cordoned(&node.name);
        if self.search(self.act.pod, &[]).places().iter().all(is_out) {
            return Err("every other place for it is out for maintenance".into());
        }
        Ok(())
    }

    fn is_leader(&self) -> Result<(), String> {
        let (Probe::LeaderOnly, Owner::Deployment(strategy)) = (self.act.shape.probe, &self.act.shape.owner) else {
            return Err("it is no leader".into());
        };
        let allowed = &strategy["rollingUpdate"]["maxUnavailable"];
        let rounded_down = percentage(allowed).map_or(resolve(allowed, 0), |percent| self.replicas * percent / 100);
        if rounded_down == 0 && strategy["type"] != "Recreate" {
            return Err("its maxUnavailable keeps the leader".into());
        }
        let has_waited = |pod: &&Object| {
            let started = pod.text("/status/containerStatuses/0/state/running/startedAt").parse::<Timestamp>();
            !pod.is("Ready") && started.is_ok_and(|started| started + PATIENCE <= self.act.at)
        };
        if !self.cluster.active_pods(&self.act.shape.name).iter().any(has_waited) {
            return Err("no successor has run for the patience".into());
        }
        Ok(())
    }

    fn search(&self, pod: &Object, siblings: &[&Object]) -> Search<'a> {
        let Act { scene, shape, first, .. } = *self.act;
        let nodes = |pods: &[&Object]| {
            pods.iter().filter(|pod| !pod.node().is_empty()).map(|pod| scene.node(pod.node())).collect()
        };
        let companions = match &shape.constraint {
            Some(Constraint::Affinity { to, .. }) => nodes(&self.cluster.active_pods(to)),
            _ => Vec::new(),
        };
        let first_user = volume_claim(pod).and_then(|claim| first.all(POD).find(|it| volume_claim(it) == Some(claim)));
        let volume_at = first_user.map(|pod| scene.node(pod.node()));
        Search {
            scene,
            shape,
            siblings: nodes(siblings),
            companions,
            volume_at,
            leaving: Some(scene.node(self.act.pod.node())),
        }
    }
}

/// As Kubernetes reckons `minReadySeconds`, from the condition's own time.
fn has_been_ready(pod: &Object, period: Duration, now: Timestamp) -> bool {
    let since = pod.condition("Ready")["lastTransitionTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    pod.is("Ready") && since.is_some_and(|since| since + period <= now)
}
