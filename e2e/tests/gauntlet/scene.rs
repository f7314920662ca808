//! What a seed describes: nodes, workloads, and how they are rolled.

use std::fmt;

use drydock_e2e::prelude::*;

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
/// The pod label that PodDisruptionBudgets select, so that one can cover two workloads.
pub const BUDGET_LABEL: &str = "budget";
/// `drain.patience`. It outlasts every start and every passing taint, even on a busy machine.
pub const PATIENCE: Duration = secs(6);

pub struct Scene {
    pub seed: u64,
    pub nodes: Vec<Node>,
    /// The pool's nodes have a lasting taint, which only the pool's workloads tolerate.
    pub dedicated_pool: bool,
    /// Its nodes have little spare CPU.
    pub tight: bool,
    pub workloads: Vec<Shape>,
    /// The nodes to roll, in order.
    pub rolled: Vec<String>,
    /// The policy's `maxUnavailable`.
    pub limit: usize,
    pub requester: Requester,
    /// Nothing happens but the roll, so `plan` has to be right.
    pub calm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requester {
    /// Claims, with each blocker's remedy applied when it is asked for.
    Claims,
    ClaimsAfterSuggestion,
    RollAfterSuggestion,
}

pub struct Node {
    pub name: String,
    pub zone: String,
    pub in_pool: bool,
    pub millicpu: u32,
}

impl Node {
    pub fn domain(&self, key: &str) -> &str {
        if key == ZONE { &self.zone } else { &self.name }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub name: String,
    pub owner: Owner,
    /// Where its first pods are, one entry for each replica.
    pub nodes: Vec<String>,
    pub selector: Selector,
    pub constraint: Option<Constraint>,
    /// The topology key of its volumes' node affinity. They are ReadWriteOnce.
    pub volume: Option<&'static str>,
    pub empty_dir: Option<EmptyDir>,
    pub budget: Option<Budget>,
    pub probe: Probe,
    pub critical: bool,
    /// An admission policy refuses any change to its pods' labels, and so every handover.
    pub frozen: bool,
    pub min_ready_seconds: u64,
    pub millicpu: u32,
    pub start_ms: u64,
    pub stop_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    /// With its `strategy`.
    Deployment(Value),
    StatefulSet {
        parallel: bool,
    },
    ReplicaSet,
    /// A kind that drydock does not read, so it stands for any custom controller.
    ReplicationController,
    DaemonSet,
    Job {
        backoff_limit: u32,
        ignores_disruption: bool,
        on_completion: bool,
        runs_for: Duration,
    },
    /// A pod with `restartPolicy: Never` and a custom owner.
    Workflow {
        runs_for: Duration,
    },
    #[default]
    None,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Selector {
    #[default]
    Any,
    Pool,
    /// A required node affinity: a key and its value.
    Affinity(&'static str, String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    AntiAffinity(&'static str),
    PreferredAntiAffinity,
    HostPort(u16),
    Spread { key: &'static str, honors_taints: bool },
    Affinity { key: &'static str, to: String },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EmptyDir {
    Scratch,
    Data,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Budget {
    /// With its spec.
    Own(Value),
    /// That of another workload.
    Shared(String),
    /// Closed until its operator sees a cordon.
    Operated,
    /// Two select the same pods, so Kubernetes evicts none.
    Overlapping,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Probe {
    #[default]
    Passes,
    OneCrashLoops,
    /// No new pod gets further than this state.
    Replacements(State),
    /// Only the holder of its Lease is Ready.
    LeaderOnly,
}

impl Shape {
    /// The kind that states its replica count, if it has replicas.
    pub fn controller(&self) -> Option<Kind<'static>> {
        match self.owner {
            Owner::Deployment(_) => Some(DEPLOYMENT),
            Owner::StatefulSet { .. } => Some(STATEFUL_SET),
            Owner::ReplicaSet => Some(REPLICA_SET),
            Owner::ReplicationController => Some(REPLICATION_CONTROLLER),
            _ => None,
        }
    }

    pub fn is_stateful_set(&self) -> bool {
        matches!(self.owner, Owner::StatefulSet { .. })
    }

    pub fn has_hard_constraint(&self) -> bool {
        !matches!(self.constraint, None | Some(Constraint::PreferredAntiAffinity))
    }

    /// Its pods' value for [`BUDGET_LABEL`].
    pub fn budget_label(&self) -> &str {
        match &self.budget {
            Some(Budget::Shared(with)) => with,
            _ => &self.name,
        }
    }
}

pub const REPLICATION_CONTROLLER: Kind = Kind("v1", "ReplicationController");

impl Scene {
    pub fn node(&self, name: &str) -> &Node {
        self.nodes.iter().find(|node| node.name == name).expect("a node of the scene")
    }

    pub fn shape(&self, name: &str) -> Option<&Shape> {
        self.workloads.iter().find(|shape| shape.name == name)
    }

    pub fn shape_of(&self, pod: &Object) -> &Shape {
        self.shape(app(pod)).expect("a pod of the scene")
    }

    /// The workload that a `namespace/pod` or a `Kind namespace/name` of drydock's belongs to.
    pub fn shape_named_in(&self, reference: &str) -> Option<&Shape> {
        self.shape(reference.rsplit('/').next()?.split('-').next()?)
    }
}

pub fn app(pod: &Object) -> &str {
    pod.label("app").unwrap_or_default()
}

impl fmt::Display for Scene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let weather = if self.calm { "calm" } else { "with turmoil" };
        writeln!(f, "{:?}, {weather}, {} at once, of {}", self.requester, self.limit, self.rolled.join(" "))?;
        for node in &self.nodes {
            let pool = match (node.in_pool, self.dedicated_pool) {
                (true, true) => ", in the tainted pool",
                (true, false) => ", in the pool",
                (false, _) => "",
            };
            writeln!(f, "  {}: zone {}, {}m CPU{pool}", node.name, node.zone, node.millicpu)?;
        }
        self.workloads.iter().try_for_each(|shape| writeln!(f, "  {shape}"))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.owner {
            Owner::Deployment(strategy) => write!(f, "{}: Deployment {strategy}", self.name)?,
            Owner::None => write!(f, "{}: bare pod", self.name)?,
            owner => write!(f, "{}: {owner:?}", self.name)?,
        }
        write!(f, " on [{}], {}m, starts in {} ms", self.nodes.join(" "), self.millicpu, self.start_ms)?;
        let budget = self.budget.as_ref().map(|budget| match budget {
            Budget::Own(spec) => format!("PDB {spec}"),
            other => format!("PDB {other:?}"),
        });
        let traits = [
            (self.selector != Selector::Any).then(|| format!("selects {:?}", self.selector)),
            self.constraint.as_ref().map(|constraint| format!("{constraint:?}")),
            self.volume.map(|key| format!("volume by {key}")),
            self.empty_dir.map(|content| format!("emptyDir {content:?}")),
            budget,
            (self.probe != Probe::Passes).then(|| format!("{:?}", self.probe)),
            self.critical.then(|| "critical".into()),
            self.frozen.then(|| "handovers refused".into()),
            (self.min_ready_seconds > 0).then(|| format!("minReadySeconds {}", self.min_ready_seconds)),
        ];
        traits.iter().flatten().try_for_each(|text| write!(f, ", {text}"))
    }
}
