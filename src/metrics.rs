//! Prometheus metrics. Label values come from fixed sets, never from object names.

use std::sync::{LazyLock, atomic::AtomicU64};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

/// A metric with one label.
pub struct By<M> {
    label: &'static str,
    family: Family<[(&'static str, String); 1], M>,
}

impl<M: Default + Clone> By<M> {
    pub fn get(&self, value: impl Into<String>) -> M {
        self.family.get_or_create(&[(self.label, value.into())]).clone()
    }

    pub fn clear(&self) {
        self.family.clear();
    }
}

pub struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    pub cache_age: By<Gauge<f64, AtomicU64>>,
    pub api_errors: By<Counter>,
    pub claims: By<Gauge>,
    pub stalled_claims: By<Gauge>,
    pub blockers: By<Gauge>,
    pub drain_seconds: Histogram,
    pub evictions: By<Counter>,
    pub eviction_seconds: Histogram,
    pub handovers: By<Counter>,
    pub machines: By<Gauge>,
    pub stalled_machines: By<Gauge>,
    pub machine_steps: By<Counter>,
    pub cloud_errors: By<Counter>,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let mut registry = Registry::with_prefix("drydock");
    let r = &mut registry;
    let buckets = |first, count| Histogram::new(exponential_buckets(first, 2.0, count));
    Metrics {
        leader: plain(r, "leader", "1 while this replica acts", Gauge::default()),
        cache_age: by(r, "cache_age_seconds", "kind", "Time since the API server last confirmed a watch"),
        api_errors: by(r, "api_errors", "code", "Calls to the API server that failed"),
        claims: by(r, "claims", "phase", "NodeMaintenances"),
        stalled_claims: by(r, "stalled_claims", "phase", "NodeMaintenances that are Stalled"),
        blockers: by(r, "blockers", "reason", "Blockers listed in the status of claims that are draining"),
        drain_seconds: plain(r, "drain_duration_seconds", "Time from admission to the first Ready", buckets(0.5, 14)),
        evictions: by(r, "evictions", "outcome", "Evictions and deletions of pods"),
        eviction_seconds: plain(r, "eviction_duration_seconds", "Time to answer an eviction", buckets(0.005, 13)),
        handovers: by(r, "handovers", "step", "Pods released from their ReplicaSet, and restored to it"),
        machines: by(r, "machines", "phase", "Machines"),
        stalled_machines: by(r, "stalled_machines", "phase", "Machines that are Stalled"),
        machine_steps: by(r, "machine_steps", "step", "Steps that Machines took, by the reason of their Event"),
        cloud_errors: by(r, "cloud_errors", "provider", "Calls to a provider that failed"),
        registry,
    }
});

fn plain<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn by<M: Default>(registry: &mut Registry, name: &str, label: &'static str, help: &str) -> By<M>
where
    Family<[(&'static str, String); 1], M>: Metric,
{
    By { label, family: plain(registry, name, help, Family::default()) }
}

impl Metrics {
    /// The OpenMetrics text format.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
