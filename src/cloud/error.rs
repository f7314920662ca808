//! Why a provider gave no answer. No error is ever evidence that an instance is off.

use std::{fmt, time::Duration};

use http::StatusCode;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The least time to leave before the next call.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The provider is not named in `--providers`.
    Disabled,
    /// An id, address or certificate that cannot be used.
    Invalid,
    /// No credentials, or the provider rejects them or what they ask for.
    Credentials,
    /// The project, group or BMC path is missing, which says nothing about the instance.
    ScopeNotFound,
    Protected,
    Throttled,
    /// No answer, a server error, or an answer that makes no sense.
    Unavailable,
    /// The provider refused the request, or accepted it and then gave up.
    Failed,
}

/// Messages end up in conditions and Events, which have little room.
const LONGEST_MESSAGE: usize = 500;

impl Error {
    /// Keeps the first line only: after it, AWS echoes a badly signed request, session token included.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        let line = message.lines().next().unwrap_or_default();
        let message = line.chars().filter(|c| !c.is_control()).take(LONGEST_MESSAGE).collect();
        Self { kind, message, retry_after: None }
    }

    pub(super) fn caused_by(kind: ErrorKind, context: &str, cause: impl Into<anyhow::Error>) -> Self {
        Self::new(kind, format_args!("{context}: {:#}", cause.into()))
    }
}

impl ErrorKind {
    /// What a status means when the body says nothing more exact.
    pub(super) fn of_status(status: StatusCode) -> Self {
        match status.as_u16() {
            401 | 403 => Self::Credentials,
            404 => Self::ScopeNotFound,
            429 => Self::Throttled,
            408 | 500.. => Self::Unavailable,
            _ => Self::Failed,
        }
    }

    /// Whether it may well pass with nobody doing anything.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Throttled | Self::Unavailable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_short_printable_line() {
        let echoed = "bad \u{1b}[2Jsignature\n\nx-amz-security-token:secret";
        assert_eq!(Error::new(ErrorKind::Credentials, echoed).message, "bad [2Jsignature");
        assert_eq!(Error::new(ErrorKind::Failed, "é".repeat(9000)).message.chars().count(), LONGEST_MESSAGE);
    }
}
