//! Takes Kubernetes nodes out of service and brings them back without taking workloads down.
//!
//! Imports point one way: `cli, controller -> drain, admission -> cluster -> api`.

pub mod admission;
pub mod api;
pub mod cli;
pub mod cloud;
pub mod cluster;
pub mod controller;
pub mod drain;
pub mod metrics;
pub mod neighbours;
pub mod placement;
pub mod text;

#[cfg(test)]
mod fixtures;
