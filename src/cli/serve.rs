//! The operator's health and metrics endpoints.

use std::{fmt::Write, sync::Arc};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};

use crate::{
    api::{Phase, condition::STALLED},
    cluster::cache::Cache,
    metrics::METRICS,
};

pub fn routes(cache: Arc<Cache>) -> Router {
    // Prometheus misses the first increase of a counter that it has not seen at zero.
    for (counters, labels) in [
        (&METRICS.api_errors, &["timeout", "connection"][..]),
        (&METRICS.evictions, &["accepted", "gone", "budget", "denied", "error"]),
        (&METRICS.handovers, &["released", "restored"]),
    ] {
        labels.iter().for_each(|label| _ = counters.get(*label));
    }
    // Liveness does not depend on the API server: a restart would not bring that back.
    let alive = get(|| async { "ok\n" });
    Router::new()
        .route("/healthz", alive)
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(cache)
}

/// Withdraws what only a leader keeps current, or an alert on it would never end.
pub fn stand_by() {
    [&METRICS.leader, &METRICS.start_guard_braked, &METRICS.start_failure_nodes]
        .into_iter()
        .for_each(|gauge| _ = gauge.set(0));
    [&METRICS.machines, &METRICS.stalled_machines, &METRICS.stuck_pods].into_iter().for_each(|gauges| gauges.clear());
}

async fn ready(State(cache): State<Arc<Cache>>) -> (StatusCode, String) {
    let mut report = String::new();
    for (kind, pulse) in cache.pulses() {
        let age =
            pulse.age().map_or("never confirmed".into(), |age| format!("confirmed {:.1}s ago", age.as_secs_f64()));
        _ = writeln!(report, "{kind:?}: {}, {age}", if pulse.is_fresh() { "fresh" } else { "stale" });
    }
    (if cache.is_fresh() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, report)
}

async fn metrics(State(cache): State<Arc<Cache>>) -> Result<impl IntoResponse, StatusCode> {
    for (kind, age) in cache.pulses().filter_map(|(kind, pulse)| Some((kind, pulse.age()?))) {
        METRICS.cache_age.get(format!("{kind:?}")).set(age.as_secs_f64());
    }
    [&METRICS.claims, &METRICS.stalled_claims, &METRICS.blockers].into_iter().for_each(|gauges| gauges.clear());
    for phase in ["Planned", "Queued", "Cordoned", "Draining", "Ready", "Returning", "Released"] {
        _ = (METRICS.claims.get(phase), METRICS.stalled_claims.get(phase));
    }
    for claim in cache.world().claims.iter() {
        let phase = format!("{:?}", claim.status.phase.unwrap_or(Phase::Queued));
        METRICS.stalled_claims.get(&phase).inc_by(claim.is(STALLED).into());
        METRICS.claims.get(phase).inc();
        for blocker in claim.status.blockers.iter().filter(|_| claim.status.phase == Some(Phase::Draining)) {
            METRICS.blockers.get(format!("{:?}", blocker.reason)).inc();
        }
    }
    let text = METRICS.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
