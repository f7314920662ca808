//! The controllers. Each reads the shared cache, decides, and writes; none imports another.

pub mod machine;
pub mod maintenance;

use crate::cluster::Cluster;

/// Runs every controller until it is dropped.
pub async fn run(cluster: &Cluster, machines: &machine::Settings) {
    tokio::join!(maintenance::run(cluster), machine::run(cluster, machines));
}
