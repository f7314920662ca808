//! The plan against a model cluster, over random workloads and orders of events.
//!
//! The cache lags at random, requests are late, lost or answered wrongly, claims are cancelled and the operator
//! restarts. The model stands in for the controllers only to explore orders; the lab proves the behaviour.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::{
    cluster::{Answer, Lookup, World, model::Pod},
    fixtures::*,
};

const NODES: [&str; 4] = ["a", "b", "c", "spare"];

struct App {
    name: String,
    stateful: bool,
    replicas: usize,
    min_available: Option<usize>,
}

impl App {
    fn random(index: usize, rng: &mut Rng) -> Self {
        let (stateful, replicas) = (rng.u8(..3) == 0, rng.usize(1..=5));
        // A budget with no slack can be opened only by a handover.
        let min_available = rng.bool().then(|| rng.usize(..=replicas - usize::from(stateful)));
        Self { name: format!("app{index}"), stateful, replicas, min_available }
    }

    /// The fewest Ready pods that the rule allows. A StatefulSet's only replica can't be kept up.
    fn floor(&self) -> usize {
        match (self.stateful, self.min_available) {
            (true, _) if self.replicas == 1 => 0,
            (_, Some(budget)) => budget.max(1),
            (true, None) => self.replicas - 1,
            (false, None) => self.replicas.div_ceil(2),
        }
    }
}

struct Model {
    rng: Rng,
    apps: Vec<App>,
    /// The truth: each pod's manifest, and its slim form.
    pods: Vec<(Value, Arc<Pod>)>,
    claimed: Vec<&'static str>,
    cache: World,
    ledger: Ledger,
    requests: Vec<(Arc<Pod>, Action)>,
    serial: u64,
    second: i64,
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let apps = (0..rng.usize(1..=3)).map(|index| App::random(index, &mut rng)).collect();
        let (cache, ledger) = (World::with_nodes(&NODES), Ledger::default());
        let mut model = Self {
            rng,
            apps,
            pods: Vec::new(),
            claimed: Vec::new(),
            cache,
            ledger,
            requests: Vec::new(),
            serial: 1,
            second: 0,
        };
        for index in 0..model.apps.len() {
            let App { name, stateful, replicas, .. } = &model.apps[index];
            let nowhere = vec![""; *replicas];
            match stateful {
                true => model.cache.stateful_set(name, &nowhere, json!({})),
                false => model.cache.deployment(name, &nowhere, json!({})),
            };
            (0..*replicas).for_each(|_| model.create_pod(index, true));
        }
        model.cache.looked_up.insert(Lookup::Quotas(NAMESPACE.into()), Answer { at: at(0), ..Answer::default() });
        model.sync();
        model
    }

    fn create_pod(&mut self, app: usize, is_ready: bool) {
        let App { name, stateful, .. } = &self.apps[app];
        let node =
            self.rng.choice(NODES.iter().filter(|node| !self.claimed.contains(node)).collect::<Vec<_>>()).unwrap();
        let owner = if *stateful { member_of(name) } else { replica_of(name) };
        let placed = json!({"spec": {"nodeName": node}, "status": {"phase": "Running"}});
        self.pods.push((manifest(NAMESPACE, &format!("{name}-{}", self.serial), &[owner, placed]), Arc::default()));
        self.write(self.pods.len() - 1, &ready(is_ready));
    }

    fn write(&mut self, index: usize, patch: &Value) {
        self.serial += 1;
        let (manifest, slim) = &mut self.pods[index];
        *manifest = merged(manifest.take(), patch);
        manifest["metadata"]["resourceVersion"] = self.serial.to_string().into();
        *slim = Arc::new(serde_json::from_value(manifest.clone()).unwrap());
    }

    fn terminate(&mut self, index: usize) {
        self.write(index, &json!({"metadata": {"deletionTimestamp": at(self.second)}}));
    }

    fn pods_of(&self, app: &App) -> impl Iterator<Item = (usize, &Pod)> {
        let pods = self.pods.iter().map(|(_, pod)| &**pod).enumerate();
        pods.filter(|(_, pod)| pod.labels.get("app") == Some(&app.name))
    }

    fn serving(&self, app: &App) -> usize {
        self.pods_of(app).filter(|(_, pod)| pod.is_serving()).count()
    }

    fn sync(&mut self) {
        let gone =
            self.cache.pods.iter().filter(|known| self.pods.iter().all(|(_, pod)| pod.meta.uid != known.meta.uid));
        gone.for_each(|pod| self.ledger.forget(&pod.meta.uid, at(self.second)));
        self.cache.pods = self.pods.iter().map(|(_, pod)| Pod::clone(pod)).collect();
        for app in &self.apps {
            if let Some(needed) = app.min_available {
                let counts = [self.serving(app), self.pods_of(app).count(), needed];
                self.cache.budget(
                    &app.name,
                    &app.name,
                    counts,
                    json!({"metadata": {"resourceVersion": self.serial.to_string()}}),
                );
            }
        }
    }

    fn reconcile(&mut self, name: &str) {
        let (world, now) = (&self.cache, at(self.second));
        let node = world.nodes.named(name).unwrap();
        self.ledger.settle_doubts(now);
        let (options, ledger) = (&Options::resolve(None, node, world), &self.ledger);
        let drain = Drain { world, node, options, ledger, started: at(0), forced: false, now };
        let plan = self.claimed.contains(&name).then(|| drain.plan());
        let undo = drain.undo(&Vec::from_iter(&plan));
        self.ledger
            .set_timers(&node.meta.name, plan.iter().chain([&undo]).flat_map(|plan| plan.timers.clone()).collect());
        if plan.is_none() {
            self.ledger.forget_node(&node.meta.name);
        }
        for decision in plan.iter().chain([&undo]).flat_map(|plan| &plan.decisions) {
            if let Some(action) = &decision.action {
                self.ledger.begin(decision, action, world, now);
                self.requests.push((decision.pod.clone(), action.clone()));
            }
        }
    }

    /// The API server. With `faults`, a request may be denied, lost, or take effect without an answer.
    fn serve(&mut self, faults: bool) {
        let Some(chosen) = self.rng.choice(0..self.requests.len()) else { return };
        let (pod, action) = self.requests.swap_remove(chosen);
        let fault = if faults { self.rng.u8(..10) } else { u8::MAX };
        let lost = Outcome::Refused(Refusal::Unanswered("timeout".into()));
        let outcome = match fault {
            0 => Outcome::Refused(Refusal::Denied("not now".into())),
            1 => lost,
            2 => (self.apply(&pod, &action), lost).1,
            _ => self.apply(&pod, &action),
        };
        if let (Outcome::Accepted, false) = (&outcome, action.removes_pod()) {
            self.pods
                .iter()
                .filter(|(_, written)| written.meta.uid == pod.meta.uid)
                .for_each(|(_, written)| _ = self.cache.pods.insert(written.clone()));
        }
        self.ledger.finish(&pod.meta.uid, outcome, at(self.second));
    }

    fn apply(&mut self, sent: &Pod, action: &Action) -> Outcome {
        let Some(index) = self.pods.iter().position(|(_, pod)| pod.meta.uid == sent.meta.uid) else {
            return Outcome::Gone;
        };
        let pod = self.pods[index].1.clone();
        let app = self.apps.iter().find(|app| pod.labels.get("app") == Some(&app.name)).unwrap();
        match action {
            Action::Delete { .. } => panic!("nothing asked to pass a budget"),
            Action::Evict { only_if_unchanged: true, .. } if pod.meta.version != sent.meta.version => {
                return Outcome::Refused(Refusal::Changed);
            }
            Action::Evict { .. }
                if pod.is_serving() && app.min_available.is_some_and(|needed| self.serving(app) <= needed) =>
            {
                return Outcome::Refused(Refusal::Budget("no slack".into()));
            }
            Action::Evict { .. } => self.terminate(index),
            _ if pod.meta.version != sent.meta.version => return Outcome::Refused(Refusal::Changed),
            Action::Release { patch, .. } | Action::Restore(patch) => self.write(index, patch),
        }
        Outcome::Accepted
    }

    /// One step of one workload's controller.
    fn scale(&mut self) {
        let index = self.rng.usize(..self.apps.len());
        let app = &self.apps[index];
        let counted = self.pods_of(app).filter(|(_, pod)| pod.handover.is_none() && (pod.is_active() || app.stateful));
        let mut counted: Vec<_> = counted.map(|(index, pod)| (pod.ready, index)).collect();
        if counted.len() < app.replicas {
            self.create_pod(index, false);
        } else if counted.len() > app.replicas {
            self.rng.shuffle(&mut counted);
            self.terminate(counted.iter().min_by_key(|(is_ready, _)| is_ready).unwrap().1);
        }
    }

    fn kubelet(&mut self) {
        let Some(index) = self.rng.choice(0..self.pods.len()) else { return };
        if !self.pods[index].1.is_active() {
            self.pods.swap_remove(index);
            self.serial += 1;
        } else if !self.pods[index].1.ready {
            self.write(index, &ready(true));
        }
    }

    fn toggle_claim(&mut self) {
        let node = self.rng.choice(&NODES[..3]).unwrap();
        let was_claimed = self.claimed.extract_if(.., |claimed| claimed == node).count() > 0;
        self.claimed.extend((!was_claimed).then_some(node));
        self.cache.node(node, if was_claimed { json!({}) } else { taken_out() });
    }

    fn step(&mut self, turmoil: bool) {
        match self.rng.u8(..60) {
            0..14 => {
                let node = self.rng.choice(NODES).unwrap();
                self.reconcile(node);
            }
            14..24 => self.serve(turmoil),
            24..32 => self.scale(),
            32..46 => self.kubelet(),
            46..52 => self.sync(),
            52..56 => self.second += if turmoil { 1 } else { 10 },
            56..59 if turmoil => self.toggle_claim(),
            59 if turmoil => {
                while !self.requests.is_empty() {
                    self.serve(true);
                }
                self.ledger = Ledger::default();
                self.sync();
            }
            _ => {}
        }
    }

    fn is_settled(&self) -> bool {
        let is_done = |pod: &Pod| pod.handover.is_none() && !self.claimed.contains(&pod.node.as_deref().unwrap());
        self.requests.is_empty() && self.pods.iter().all(|(_, pod)| is_done(pod))
    }
}

#[test]
fn no_floor_or_surge_is_broken_no_released_pod_is_left_and_every_drain_finishes() {
    let seeds = std::env::var("SEEDS").map_or(300, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut model = Model::new(seed);
        model.toggle_claim();
        let turmoil = model.rng.usize(..400);
        let finished = (0..5000).any(|step| {
            model.step(step < turmoil);
            for app in &model.apps {
                let running = model.pods_of(app).filter(|(_, pod)| pod.is_active()).count();
                assert!(
                    running <= app.replicas + app.replicas.div_ceil(4),
                    "seed {seed}, step {step}: beyond maxSurge"
                );
                assert!(
                    model.serving(app) >= app.floor(),
                    "seed {seed}, step {step}: {} fell below {}",
                    app.name,
                    app.floor()
                );
            }
            step >= turmoil && model.is_settled()
        });
        assert!(finished, "seed {seed} never settled");
    }
}
