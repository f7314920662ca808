//! Compares the model's answers with the scheduler's verdicts, and counts them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use drydock::placement::{Constraint, Fit, Shortage, Unmodelled};
use drydock_e2e::prelude::{Object, Value};

use crate::{
    clusters::{Cluster, UNALLOCATED, UNUSABLE_CLAIMS},
    dice::since,
    pods::GPU,
    scheduler::Verdict,
};

#[derive(Default)]
pub struct Tally {
    answers: BTreeMap<Fit, usize>,
    /// By cluster and name.
    pods: BTreeSet<(u64, String)>,
    mistakes: Vec<String>,
}

impl Tally {
    pub fn judge(&mut self, cluster: &Cluster, pod: &Object, node: &str, fit: Fit, verdict: Verdict) {
        let is_right = match &fit {
            Fit::Fits => verdict == Verdict::Passes,
            Fit::NoRoom(_) | Fit::Excluded(_) => verdict == Verdict::Refused,
            Fit::Unknown(Unmodelled::Preemption) => verdict == Verdict::AfterPreemption,
            Fit::Unknown(Unmodelled::OwnScheduler) => !pod["spec"]["schedulerName"].is_null(),
            Fit::Unknown(Unmodelled::Device) => pod.text("/spec/resourceClaims/0/resourceClaimName") == UNALLOCATED,
            Fit::Unknown(Unmodelled::Volume) => {
                let volumes = pod.items("/spec/volumes");
                volumes.iter().any(is_unmodelled) || (!volumes.is_empty() && cluster.attached.contains(node))
            }
        };
        if !is_right {
            let (seed, pod) = (cluster.seed, &pod.0);
            self.mistakes.push(format!("PLACEMENT_SEED={seed}, {node}: model {fit:?}, scheduler {verdict:?}: {pod}"));
        }
        self.pods.insert((cluster.seed, pod.name().into()));
        *self.answers.entry(fit).or_default() += 1;
    }

    pub fn assert_agreement(&self) {
        let first = self.mistakes[..self.mistakes.len().min(20)].join("\n\n");
        assert!(self.mistakes.is_empty(), "{} wrong answers, among them:\n{first}", self.mistakes.len());
    }

    /// Agreement would mean little if some answer were hardly ever given.
    pub fn assert_variety(&self) {
        use {Constraint as C, Shortage as S, Unmodelled as U};

        let mut reasons = Vec::new();
        reasons.extend(
            [C::NodeSelector, C::Taint, C::Volume, C::Affinity, C::AntiAffinity, C::Spread, C::HostPort]
                .map(Fit::Excluded),
        );
        reasons.extend([S::HostPort, S::Attachments, S::Repelled].map(Fit::NoRoom));
        reasons.extend(
            ["cpu", "memory", "ephemeral-storage", "pods", GPU].map(|name| Fit::NoRoom(S::Resource(name.into()))),
        );
        reasons.extend([U::OwnScheduler, U::Preemption, U::Volume].map(Fit::Unknown));
        if since(34) {
            reasons.extend([Fit::Excluded(C::Device), Fit::Unknown(U::Device)]);
        }
        let share = |fit: &Fit| self.answers.get(fit).copied().unwrap_or_default() as f64 / self.total() as f64;
        assert!(share(&Fit::Fits) > 0.15, "too few pods fit");
        for reason in reasons {
            assert!(share(&reason) > 0.001, "too few answers are {reason:?}");
        }
        let unknown: f64 = self.answers.keys().filter(|fit| matches!(fit, Fit::Unknown(_))).map(share).sum();
        assert!(unknown < 0.12, "too many answers are unknown");
    }

    fn total(&self) -> usize {
        self.answers.values().sum()
    }
}

fn is_unmodelled(volume: &Value) -> bool {
    volume["persistentVolumeClaim"]["claimName"].as_str().is_none_or(|claim| UNUSABLE_CLAIMS.contains(&claim))
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let clusters: BTreeSet<_> = self.pods.iter().map(|(seed, _)| seed).collect();
        let (pods, answers, wrong) = (self.pods.len(), self.total(), self.mistakes.len());
        writeln!(f, "{pods} pods in {} clusters: {answers} answers, {wrong} wrong", clusters.len())?;
        self.answers.iter().try_for_each(|(fit, count)| writeln!(f, "{count:>7} {fit:?}"))
    }
}
