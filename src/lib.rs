//! Takes Kubernetes nodes out of service and brings them back without taking workloads down.
//!
//! Imports point one way: `cli, controller -> forecast -> admission -> drain -> placement -> cluster -> api`.

pub mod admission;
pub mod api;
pub mod cli;
pub mod cloud;
pub mod cluster;
pub mod controller;
pub mod drain;
pub mod forecast;
pub mod metrics;
pub mod neighbours;
pub mod placement;
pub mod text;

#[cfg(test)]
mod fixtures;
