//! Events about pods. There can be very many, so they are read as they pass and never cached.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;

use super::{Meta, Text, object};

/// Whoever may write Events in the namespace chooses every field but `meta`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Whole")]
pub struct PodEvent {
    pub meta: Meta,
    pub pod: Reference,
    pub related: Option<Reference>,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// How many occurrences it stands for.
    pub count: u32,
    /// The latest of them.
    pub at: Timestamp,
}

object!(PodEvent, core::Event);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    pub name: Text,
    pub uid: Text,
    /// Names the container, if it is about one.
    pub field_path: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Whole {
    metadata: Meta,
    involved_object: Reference,
    related: Option<Reference>,
    r#type: String,
    reason: String,
    message: String,
    count: i64,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Series {
    count: i64,
    last_observed_time: Option<Timestamp>,
}

impl From<Whole> for PodEvent {
    fn from(whole: Whole) -> Self {
        let series = whole.series.unwrap_or_default();
        let times = [series.last_observed_time, whole.last_timestamp, whole.event_time];
        Self {
            at: times.into_iter().flatten().max().unwrap_or(whole.metadata.created),
            // Each of the two APIs has its own field for the same total.
            count: u32::try_from(whole.count.max(series.count).max(1)).unwrap_or(u32::MAX),
            meta: whole.metadata,
            pod: whole.involved_object,
            related: whole.related,
            warning: whole.r#type == "Warning",
            reason: whole.reason,
            message: whole.message,
        }
    }
}
