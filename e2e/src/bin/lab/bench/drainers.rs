//! The ways of draining a node that are compared.

use drydock_e2e::prelude::*;
use futures::future::join_all;

/// When `kubectl drain` is taken to be stuck. It retries every 5 s, so twelve pods behind one budget take it a minute.
const KUBECTL_TIMEOUT: &str = "--timeout=80s";

#[derive(Clone, Copy, PartialEq)]
pub enum Drainer {
    /// From creating a claim until it is Ready.
    Preserve,
    BudgetsOnly,
    Kubectl,
    /// A cordon, then each eviction the moment it is allowed, and nothing else: until the last pod is gone.
    Floor,
    /// The floor, but each eviction is answered before the next is sent.
    SerialFloor,
}

impl Drainer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Preserve => "drydock",
            Self::BudgetsOnly => "drydock, BudgetsOnly",
            Self::Kubectl => "kubectl drain",
            Self::Floor => "floor",
            Self::SerialFloor => "floor, one by one",
        }
    }

    pub fn user(self) -> &'static str {
        match self {
            Self::Preserve | Self::BudgetsOnly => user::OPERATOR,
            Self::Kubectl => user::KUBECTL,
            Self::Floor | Self::SerialFloor => user::FLOOR,
        }
    }

    /// How long it took, and whether it finished.
    pub async fn drain(self, lab: &Lab, node: &str) -> (Duration, bool) {
        let start = Instant::now();
        match self {
            Self::Preserve => lab.claim(node, json!({})).await.ready().await,
            Self::BudgetsOnly => lab.claim_budgets_only(node, json!({})).await.ready().await,
            Self::Kubectl => {
                let output = lab.kubectl(&["drain", node, "--ignore-daemonsets", KUBECTL_TIMEOUT]).await;
                return (start.elapsed(), output.code == Some(0));
            }
            Self::Floor | Self::SerialFloor => return (floor(lab, node, self == Self::SerialFloor).await, true),
        };
        (start.elapsed(), true)
    }
}

/// It knows the pods beforehand, as an operator with a warm cache does. At most one budget may cover them.
async fn floor(lab: &Lab, node: &str, serial: bool) -> Duration {
    let mut pods = lab.pods_on(node).await;
    let mut budgets = lab.watch(BUDGET, Select::All);
    let mut known = Vec::new();
    budgets.next().await.apply(&mut known);
    let api = lab.cluster.plane.api(user::FLOOR);
    api.text("/version").await.expect("a warm connection");

    let start = Instant::now();
    api.patch(NODE, node, json!({"spec": {"unschedulable": true}})).await;
    loop {
        let allowed =
            known.first().map_or(u64::MAX, |budget| budget["status"]["disruptionsAllowed"].as_u64().unwrap_or(0));
        let batch: Vec<_> = pods.drain(..pods.len().min(allowed as usize)).collect();
        let evict = async |pod: Object| {
            api.try_evict(&pod, json!({"preconditions": {"uid": pod.uid()}})).await.err().map(|_| pod)
        };
        if serial {
            for pod in batch {
                pods.extend(evict(pod).await);
            }
        } else {
            pods.extend(join_all(batch.into_iter().map(evict)).await.into_iter().flatten());
        }
        if pods.is_empty() {
            break;
        }
        assert!(!known.is_empty(), "evictions were refused without a budget");
        budgets.next().await.apply(&mut known);
    }
    lab.until_all(POD, Select::on_node(node), "the node is empty", <[_]>::is_empty).await;
    start.elapsed()
}
