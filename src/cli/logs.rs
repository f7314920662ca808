use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use super::{Format, Usage};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// How log lines are written
    #[arg(long, value_enum, default_value_t, env = "DRYDOCK_LOG_FORMAT")]
    log_format: Format,
    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL", env = "DRYDOCK_LOG_LEVEL")]
    log_level: tracing::Level,
}

impl Args {
    /// Only drydock's own lines: its libraries log whole responses, which can hold secrets.
    pub fn init(&self) -> anyhow::Result<()> {
        let filter =
            EnvFilter::try_new(format!("drydock={}", self.log_level)).map_err(|error| Usage(error.to_string()))?;
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
        match self.log_format {
            Format::Text => logs.with_ansi(std::io::stderr().is_terminal() && console::colors_enabled_stderr()).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
