use drydock_e2e::prelude::*;

use crate::{blocked_node, exits};

#[tokio::test]
async fn one_screen_shows_what_is_out_what_blocks_it_and_who_waits() {
    let lab = Lab::shared().await;
    let node = blocked_node(&lab).await;
    let [next, idle] = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    let spec = json!({"reason": "new\u{1b}[2Jdisk", "requestor": "storage", "drain": {"availability": "BudgetsOnly"}});
    lab.claim(&node, spec).await.becomes("Stalled").await;
    lab.claim(&next, json!({})).await.reaches("Queued").await;
    lab.until(POLICY, &lab.name, "the policy has counted", |policy| policy["status"]["queued"] == 1).await;
    lab.cordon(&idle).await;

    let all = exits(1, lab.drydock(&["status"]).await);
    assert_contains!(
        all,
        "Draining, Stalled",
        "storage",
        "new [2Jdisk",
        format!("PodDisruptionBudget {}/web", lab.name)
    );
    assert!(!all.contains('\x1b'));

    let queued = lab.drydock(&["status", &next]).await.ok();
    assert_contains!(queued, format!("MaintenancePolicy {} lets 1 of 4 nodes out", lab.name), node, "Open");
    assert!(!queued.contains("DisruptionBudget"));
    assert_contains!(lab.drydock(&["status", &idle]).await.ok(), "not in maintenance", format!("{idle} (cordoned)"));

    let report = lab.drydock(&["status", &format!("node/{node}"), "-o", "json"]).await.json();
    assert_eq!(report["claims"][0]["blockers"][0]["reason"], "DisruptionBudget");
    assert_eq!(report["policies"][0]["maxUnavailable"], 1);
}
