//! The drain engine.
//!
//! ```text
//! World + Options + Ledger + now --plan--> a Decision per pod --act--> an Outcome per pod
//!                     ^                                                      |
//!                     +---------------- the per-pod channel <----------------+
//! ```
//!
//! For each pod, `route` asks whether it has to leave at all and `rule` whether it may now. `order` says whose turn it
//! is, `pacing` when to send the request, and `messages` what to tell people. `rehearsal` plays all of that to its end
//! on a copy of the cluster. Only `act` does I/O.

pub mod act;
mod attempt;
mod budget;
mod clock;
pub mod handover;
mod leaving;
mod ledger;
mod messages;
pub mod node_marks;
mod options;
mod order;
mod pacing;
mod pass;
mod places;
mod plan;
pub mod rehearsal;
pub mod replica_counts;
mod route;
mod rule;
mod shortfall;
pub mod shutdown_marks;
mod task;
mod verdict;
mod workload;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use attempt::{Action, Outcome, Refusal};
pub use ledger::Ledger;
pub use options::Options;
pub use plan::{Decision, Drain, Plan};
pub use verdict::{ClosedBudget, Cost, NoHandover, Obstacle, Stay, Task, Verdict, Wait};
