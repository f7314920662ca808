//! The drain engine.
//!
//! ```text
//! World + Options + Ledger + now --plan--> a Decision per pod --act--> an Outcome per pod
//!                     ^                                                      |
//!                     +---------------- the per-pod channel <----------------+
//! ```
//!
//! `route` says how a pod should leave, and `plan` whether it may do so now. Only `act` does I/O.

pub mod act;
mod budget;
mod fit;
mod guards;
pub mod handover;
mod leaving;
mod ledger;
pub mod node_marks;
mod options;
mod pacing;
mod plan;
pub mod preview;
mod route;
pub mod shutdown_marks;
mod workload;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use ledger::{Action, Ledger, Outcome, Refusal};
pub use options::Options;
pub use plan::{Decision, Drain, Plan};
pub use route::{Downtime, Guard, Route, Stay};
