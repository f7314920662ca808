//! Draws a scene from a seed.

use drydock_e2e::prelude::*;
use fastrand::Rng;

use crate::fit::Search;
use crate::scene::{Budget, Constraint, EmptyDir, HOST, Node, Owner, Probe, Requester, Scene, Selector, Shape, ZONE};

const ROOMY: u32 = 64_000;

pub fn scene(seed: u64) -> Scene {
    let mut dice = Dice(Rng::with_seed(seed));
    let (count, zones, pool) = (dice.0.usize(4..=7), dice.pick([1, 2, 3, 3]), dice.pick([0, 0, 1, 2, 2]));
    let node = |index: usize| Node {
        name: format!("s{seed}n{}", index + 1),
        zone: ["a", "b", "c"][index % zones].into(),
        in_pool: index >= count - pool,
        millicpu: ROOMY,
    };
    let nodes: Vec<_> = (0..count).map(node).collect();
    let mut rolled: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
    if dice.percent(40) {
        dice.0.shuffle(&mut rolled);
        rolled.truncate(dice.0.usize(2..count));
        rolled.sort();
    }
    let mut scene = Scene {
        seed,
        nodes,
        dedicated_pool: dice.percent(50),
        workloads: Vec::new(),
        rolled,
        limit: dice.0.usize(1..=3),
        requester: dice.pick([Requester::Claims, Requester::ClaimsAfterSuggestion, Requester::RollAfterSuggestion]),
        calm: dice.percent(40),
        tight: dice.percent(35),
    };
    for index in 0..dice.0.usize(4..=7) {
        let (mut shape, replicas) = dice.workload(&scene, index);
        // A critical pod would preempt others, and that loss is not a drain's.
        shape.critical = !scene.tight && dice.percent(10);
        shape.nodes = dice.place(&scene, &shape, replicas);
        if !shape.nodes.is_empty() {
            scene.workloads.push(shape);
        }
    }
    if dice.percent(50) {
        scene.workloads.push(Shape { name: "agent".into(), owner: Owner::DaemonSet, ..Shape::default() });
    }
    if scene.tight {
        for node in &mut scene.nodes {
            let requested = |shape: &Shape| shape.nodes.iter().filter(|name| **name == node.name).count() as u32;
            let used: u32 = scene.workloads.iter().map(|shape| requested(shape) * shape.millicpu).sum();
            node.millicpu = used + dice.pick([50, 50, 100, 200, 400]);
        }
    }
    scene
}

struct Dice(Rng);

impl Dice {
    fn percent(&mut self, chance: u8) -> bool {
        self.0.u8(..100) < chance
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.0.choice(choices).expect("there is a choice")
    }

    /// A shape, and how many replicas it would like.
    fn workload(&mut self, scene: &Scene, index: usize) -> (Shape, usize) {
        let runs_for = secs(self.0.u64(3..=10));
        let (name, owner, replicas) = match self.0.u8(..100) {
            0..50 => ("web", Owner::Deployment(self.strategy()), self.pick([1, 1, 1, 2, 2, 3, 4, 6])),
            50..73 => ("db", Owner::StatefulSet { parallel: self.percent(50) }, self.pick([1, 2, 3, 3, 3, 5])),
            73..77 => ("rs", Owner::ReplicaSet, self.0.usize(1..=4)),
            77..83 => ("rc", Owner::ReplicationController, self.0.usize(1..=4)),
            83..92 => {
                let (backoff_limit, ignores_disruption) = (self.pick([0, 1, 2, 6]), self.percent(25));
                let on_completion = self.percent(20);
                ("job", Owner::Job { backoff_limit, ignores_disruption, on_completion, runs_for }, self.0.usize(1..=4))
            }
            92..96 => ("step", Owner::Workflow { runs_for: self.pick([runs_for, FOREVER]) }, 1),
            _ => ("bare", Owner::None, 1),
        };
        let mut shape = Shape {
            name: format!("{name}{index}"),
            owner,
            millicpu: self.pick([0, 100, 100, 200]),
            start_ms: self.0.u64(200..900),
            stop_ms: self.pick([0, 100, 300, 800]),
            ..Shape::default()
        };
        if shape.controller().is_some() {
            self.add_placement(scene, &mut shape, index, replicas);
            self.add_availability(scene, &mut shape, replicas);
        }
        (shape, replicas)
    }

    fn strategy(&mut self) -> Value {
        let rolling = |surge: Value, unavailable: Value| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        match self.0.u8(..10) {
            0 => json!({"type": "Recreate"}),
            1 => rolling(json!(0), json!(1)),
            2 | 3 => rolling(json!(1), json!(0)),
            4 => rolling(json!("100%"), json!("50%")),
            5 => rolling(json!("25%"), json!(1)),
            _ => rolling(json!("25%"), json!("25%")),
        }
    }

    fn add_placement(&mut self, scene: &Scene, shape: &mut Shape, index: usize, replicas: usize) {
        let node = &scene.nodes[self.0.usize(..scene.nodes.len())];
        shape.selector = match self.0.u8(..100) {
            0..18 if scene.nodes.iter().any(|node| node.in_pool) => Selector::Pool,
            18..26 => Selector::Affinity(ZONE, node.zone.clone()),
            26..30 => Selector::Affinity(HOST, node.name.clone()),
            _ => Selector::Any,
        };
        let companion = scene.workloads.iter().find(|other| other.controller().is_some());
        shape.constraint = match self.0.u8(..100) {
            0..15 => Some(Constraint::AntiAffinity(HOST)),
            15..20 => Some(Constraint::AntiAffinity(ZONE)),
            20..28 => Some(Constraint::PreferredAntiAffinity),
            28..32 => Some(Constraint::HostPort(8000 + index as u16)),
            32..46 => Some(Constraint::Spread { key: self.pick([HOST, ZONE]), honors_taints: self.percent(30) }),
            // With a selector of its own, it could be left with no place for good when its companion moves.
            46..52 if shape.selector == Selector::Any => companion
                .filter(|other| other.selector != Selector::Pool)
                .map(|other| Constraint::Affinity { key: self.pick([HOST, ZONE]), to: other.name.clone() }),
            _ => None,
        };
        let chance_of_volume = match (&shape.owner, &shape.constraint) {
            (_, Some(Constraint::Affinity { .. } | Constraint::Spread { .. })) => 0,
            (Owner::StatefulSet { .. }, _) => 65,
            (Owner::Deployment(_), _) if replicas == 1 => 20,
            _ => 0,
        };
        if self.percent(chance_of_volume) {
            shape.volume = Some(self.pick([ZONE, ZONE, HOST]));
        }
        shape.empty_dir = match self.0.u8(..100) {
            0..25 => Some(EmptyDir::Scratch),
            25..31 => Some(EmptyDir::Data),
            _ => None,
        };
    }

    fn add_availability(&mut self, scene: &Scene, shape: &mut Shape, replicas: usize) {
        let is_deployment = matches!(shape.owner, Owner::Deployment(_));
        shape.probe = match self.0.u8(..100) {
            0..5 if replicas > 1 => Probe::OneCrashLoops,
            // No plan can know of these.
            5..10 if !scene.calm => Probe::Replacements(self.pick([State::CrashLoop, State::NotReady, State::Pending])),
            10..18 if is_deployment && replicas <= 2 => Probe::LeaderOnly,
            _ => Probe::Passes,
        };
        if shape.probe == Probe::LeaderOnly {
            return;
        }
        shape.frozen = is_deployment && !scene.calm && self.percent(8);
        if (is_deployment || shape.is_stateful_set()) && self.percent(15) {
            shape.min_ready_seconds = 2;
        }
        let budgeted = scene.workloads.iter().find(|other| matches!(other.budget, Some(Budget::Own(_))));
        shape.budget = match self.0.u8(..100) {
            0..40 => Some(Budget::Own(self.budget(replicas))),
            40..44 => budgeted.map(|other| Budget::Shared(other.name.clone())),
            44..54 if shape.is_stateful_set() && replicas > 1 => Some(Budget::Operated),
            54..56 => Some(Budget::Overlapping),
            _ => None,
        };
    }

    fn budget(&mut self, replicas: usize) -> Value {
        let mut spec = match self.0.u8(..16) {
            0..6 => json!({"maxUnavailable": 1}),
            6..9 => json!({"minAvailable": 1}),
            9 => json!({"minAvailable": replicas - 1}),
            10 | 11 => json!({"minAvailable": "50%"}),
            12 => json!({"maxUnavailable": "25%"}),
            13 => json!({"maxUnavailable": "100%"}),
            14 => json!({"minAvailable": "100%"}),
            _ => json!({"maxUnavailable": 0}),
        };
        if self.percent(25) {
            spec["unhealthyPodEvictionPolicy"] = json!("AlwaysAllow");
        }
        spec
    }

    /// Nodes for as many of the replicas as its constraints allow.
    fn place(&mut self, scene: &Scene, shape: &Shape, replicas: usize) -> Vec<String> {
        let companions = match &shape.constraint {
            Some(Constraint::Affinity { to, .. }) => scene.shape(to).expect("an earlier workload").nodes.as_slice(),
            _ => &[],
        };
        let companions = companions.iter().map(|name| scene.node(name)).collect();
        let mut search = Search { scene, shape, siblings: Vec::new(), companions, volume_at: None, leaving: None };
        let bunched = self.percent(35);
        for _ in 0..replicas {
            let places = search.places();
            let again = places.iter().find(|place| search.siblings.last().is_some_and(|last| last.name == place.name));
            let place = match again {
                Some(same) if bunched && self.percent(75) => Some(*same),
                _ => self.0.choice(places),
            };
            search.siblings.extend(place);
        }
        search.siblings.iter().map(|node| node.name.clone()).collect()
    }
}
