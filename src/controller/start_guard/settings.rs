//! The guard's flags.

use clap::ValueEnum;

use super::tally::MOST_EVENTS;
use crate::api::GoDuration;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Mode {
    /// Stop such pods
    Enforce,
    /// Only publish Events, metrics and the Node condition
    Report,
    Off,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Settings {
    /// What to do about pods whose sandbox or container the kubelet cannot create
    #[arg(long = "start-guard", value_name = "MODE", env = "DRYDOCK_START_GUARD", default_value = "enforce")]
    pub mode: Mode,
    /// How many failed attempts a pod gets
    #[arg(long = "start-attempts", value_name = "COUNT", env = "DRYDOCK_START_ATTEMPTS", default_value_t = 10,
        value_parser = clap::value_parser!(u32).range(1..=MOST_EVENTS as i64))]
    pub attempts: u32,
    /// How long a pod gets, whatever the count. A bare pod or a Job's gets six times as long
    #[arg(long = "start-min-age", value_name = "DURATION", env = "DRYDOCK_START_MIN_AGE", default_value = "5m")]
    pub min_age: GoDuration,
}
