//! Keeping workloads up, with or without a PodDisruptionBudget: `availability: Preserve`, and the plan of it.

mod coming_nodes;
mod exclusions;
mod floors;
mod handover;
mod interruptions;
mod last_floor;
mod leaders;
mod losses;
mod nowhere_to_go;
mod owners;
mod plan;
mod rolling;
mod suggestions;
mod surge;
mod verdicts;
mod waiting;

use drydock_e2e::busy_pool::one_per;
use drydock_e2e::claim::HANDOVER;
use drydock_e2e::prelude::*;

const HASH: &str = "pod-template-hash";

fn is_released(pod: &Object) -> bool {
    pod.annotation(HANDOVER).is_some()
}

/// What `drydock plan` says about one pod.
async fn planned(lab: &Lab, pod: &Object) -> Value {
    lab.plan(&[pod.node()]).await.pod(pod)
}
