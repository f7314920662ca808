//! Connections that die, stall or lead through something, and credentials that change.

mod commands;
mod credentials;
mod dead;
mod restart;
mod stalled;
mod tunnels;

use std::path::PathBuf;

use drydock_e2e::claim::Claim;
use drydock_e2e::midway::Midway;
use drydock_e2e::operator::Launch;
use drydock_e2e::prelude::*;

/// Well above the goal, which `make bench` measures, and below what Kubernetes' own client takes.
const RECOVERY: Duration = secs(40);

/// For a scenario that mostly waits, and so should not make others wait their turn.
async fn own_cluster() -> Lab {
    Lab::dedicated(Options { operator: false, ..Options::default() }).await
}

async fn start_operator(lab: &Lab, kubeconfig: PathBuf) {
    lab.operator().start_with(Launch::args(&["--leader-elect"]).kubeconfig(kubeconfig)).await;
}

/// The drain finishes, and it is the process that began it that does so: the lab restarts nothing.
async fn finishes(midway: &Midway<'_>, claim: &Claim) {
    midway.go_on().await;
    tokio::time::timeout(RECOVERY, claim.ready()).await.expect("the operator recovers");
    midway.assert_moved_without_downtime().await;
}
