//! Keeping workloads up, with or without a PodDisruptionBudget: `availability: Preserve`, and the plan of it.

mod exclusions;
mod floors;
mod handover;
mod interruptions;
mod nowhere_to_go;
mod plan;
mod rolling;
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
    entry(&lab.drydock(&["plan", pod.node(), "-o", "json"]).await.json(), pod)
}

fn entry(plan: &Value, pod: &Object) -> Value {
    let mut pods = plan["nodes"].as_array().unwrap().iter().flat_map(|node| node["pods"].as_array().unwrap());
    pods.find(|entry| entry["pod"] == pod.key()).unwrap_or_else(|| panic!("{} is not in {plan:#}", pod.key())).clone()
}
