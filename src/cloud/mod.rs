//! The instance behind a node, as its provider reports it.
//!
//! This layer reads and asks; it concludes nothing. Whether a reading proves that an instance is off is decided by the
//! Machine controller, which also knows the kubelet. No call is retried here, so every request to shut an instance down
//! follows a reading of its own.

pub mod aws;
pub mod azure;
mod error;
pub mod gce;
mod http;
mod id;
mod pace;
mod providers;
pub mod redfish;

use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;

pub use error::{Error, ErrorKind, Result};
pub use http::Authorizer;
pub use id::{AwsId, AzureId, GceId, ProviderId};
pub use providers::{Provider, Providers};

/// One instance at one provider.
pub trait Instance: Send + Sync {
    /// Reads the instance afresh. Given an intent, it also finds out whether anything forbids that action.
    fn observe(&self, intent: Option<Action>) -> BoxFuture<'_, Result<Reading>>;

    /// Asks for the instance just `seen` to be shut down. Success means accepted, not done.
    fn shut_down<'a>(&'a self, seen: &'a Seen, action: Action) -> BoxFuture<'a, Result<Option<Operation>>>;

    /// Whether an accepted request is still under way. An error of kind `Failed` says why it came to nothing.
    fn in_progress<'a>(&'a self, _operation: &'a Operation) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async { Ok(false) })
    }

    /// How often the provider's quota lets a waiting caller read.
    fn poll_interval(&self) -> Duration {
        Duration::from_secs(2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Terminate,
    Stop,
    /// Cuts the power where the provider leaves that to the caller; elsewhere it is `Stop`.
    ForceOff,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Seen(Seen),
    /// The provider knows the scope, and finds no such instance in it.
    Missing {
        scope: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    /// Where the instance lives: an account and region, a project and zone, a resource group.
    pub scope: String,
    /// What tells this instance from a later one with the same name.
    pub incarnation: String,
    pub power: Power,
    /// The provider's own word for the state.
    pub state: String,
    /// Set only by providers that reuse names.
    pub created: Option<Timestamp>,
    /// The scaling group that has to be asked in the instance's place.
    pub group: Option<String>,
    pub local_disks: bool,
    /// What forbids the intended action, with the remedy.
    pub protection: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Power {
    On,
    /// On the way down, and possibly still running.
    Stopping,
    /// Its memory is kept, so its processes can resume.
    Suspended,
    Stopped,
    Terminated,
    #[default]
    Unknown,
}

/// Where to ask how an accepted request is going.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation(String);

impl Seen {
    /// Some calls succeed despite protection, so it is honoured here and not left to the provider.
    fn require_unprotected(&self) -> Result<()> {
        self.protection.as_ref().map_or(Ok(()), |protection| Err(Error::new(ErrorKind::Protected, protection)))
    }
}

/// A group takes a stopped member for a broken one, and destroys or restarts it.
fn group_forbids_stop(group: &str) -> String {
    format!("it belongs to the group {group}, which would replace a stopped member. Detach it, or use Terminate")
}
