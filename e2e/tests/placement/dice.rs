//! Seeded choices, from vocabularies so small that pods, nodes and volumes often meet.

use std::cell::RefCell;

use drydock_e2e::{prelude::*, programs};
use fastrand::Rng;

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONES: [&str; 3] = ["a", "b", "c"];
pub const DISKS: [&str; 2] = ["ssd", "hdd"];
/// As text, 10 would come before 2.
pub const GENERATIONS: [&str; 3] = ["2", "3", "10"];

/// Whether the lab's Kubernetes is 1.`minor` or later.
pub fn since(minor: u32) -> bool {
    let version = programs::kubernetes_version();
    version.split('.').nth(1).and_then(|found| found.parse::<u32>().ok()).expect("a version") >= minor
}

pub struct Dice {
    pub seed: u64,
    pub nodes: Vec<String>,
    random: RefCell<Rng>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let nodes = (0..random.usize(3..=8)).map(|index| format!("node-{index}")).collect();
        Self { seed, nodes, random: random.into() }
    }

    pub fn between(&self, least: usize, most: usize) -> usize {
        self.random.borrow_mut().usize(least..=most)
    }

    pub fn percent(&self, chance: usize) -> bool {
        self.between(1, 100) <= chance
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() - 1)].clone()
    }

    /// A null is left out of a manifest by [`without_nulls`].
    pub fn maybe<T: Into<Value>>(&self, chance: usize, make: impl FnOnce() -> T) -> Value {
        if self.percent(chance) { make().into() } else { Value::Null }
    }

    /// Nearly always one, so that a single rule decides, and sometimes two.
    pub fn few<T>(&self, make: impl Fn() -> T) -> Vec<T> {
        (0..if self.percent(25) { 2 } else { 1 }).map(|_| make()).collect()
    }

    /// For a pod, a volume or a device.
    pub fn node_selector(&self) -> Value {
        json!({"nodeSelectorTerms": self.few(|| self.node_term())})
    }

    fn node_term(&self) -> Value {
        let name = || {
            let (operator, node) = (self.pick(&["In", "NotIn"]), self.pick(&self.nodes));
            vec![json!({"key": "metadata.name", "operator": operator, "values": [node]})]
        };
        json!({
            "matchExpressions": self.maybe(85, || self.few(|| self.node_requirement())),
            "matchFields": self.maybe(25, name),
        })
    }

    fn node_requirement(&self) -> Value {
        match self.between(0, 2) {
            0 => self.requirement(ZONE, &ZONES),
            1 => self.requirement("disk", &DISKS),
            _ => {
                json!({"key": "generation", "operator": self.pick(&["Gt", "Lt"]), "values": [self.pick(&GENERATIONS)]})
            }
        }
    }

    pub fn requirement(&self, key: &str, values: &[&str]) -> Value {
        match self.pick(&["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": key, "operator": operator, "values": self.few(|| self.pick(values))})
            }
            operator => json!({"key": key, "operator": operator}),
        }
    }
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(_, value)| !value.is_null());
            fields.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(without_nulls).collect(),
        other => other,
    }
}

pub fn manifest(Kind(version, kind): Kind, metadata: Value, spec: Value) -> Object {
    Object(without_nulls(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})))
}
