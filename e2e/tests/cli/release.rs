use drydock_e2e::prelude::*;

use crate::{claims, exits, prints};

#[tokio::test]
async fn it_gives_nodes_back_and_is_harmless_twice() {
    let lab = Lab::shared().await;
    let [node, cordoned_before] = lab.nodes().await;
    lab.cordon(&cordoned_before).await;
    lab.drydock(&["drain", "-l", &lab.pool_selector()]).await.ok();

    let said = lab.drydock(&["release", "-l", &lab.pool_selector()]).await.ok();

    assert_contains!(said, "in service", format!("kubectl uncordon {cordoned_before}"));
    assert!(!lab.node(&node).await.is_cordoned() && lab.node(&cordoned_before).await.is_cordoned());
    let again = lab.drydock(&["release", &node, "-o", "json"]).await;
    assert_eq!(again.json()["nodes"], json!([{"node": node, "released": [], "heldBy": [], "schedulable": true}]));
    again.ok();
}

#[tokio::test]
async fn other_requesters_claims_go_only_when_asked_and_a_machines_never() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    for requestor in ["storage", "network"] {
        lab.claim(&node, json!({"requestor": requestor})).await.ready().await;
    }
    let mut retiring = lab.claim_manifest(&node, json!({}));
    retiring["metadata"]["labels"] = json!({"drydock.dev/machine": "some-uid"});
    let retiring = lab.create(retiring).await;
    lab.drydock(&["drain", &node]).await.ok();

    for (flags, code, left) in [
        (&[][..], 0, 3),
        (&[], 1, 3),
        (&["--requestor=storage"], 0, 2),
        (&["--all"], 0, 1),
        (&["--all"], 1, 1),
        (&[], 1, 1),
    ] {
        let said = exits(code, lab.drydock(&[&["release", &node], flags].concat()).await);
        assert_contains!(said, "still held by", "a Machine is retiring the node");
        assert_eq!(claims(&lab).await.len(), left, "after {flags:?}");
    }
    assert_eq!(claims(&lab).await[0].uid(), retiring.uid());
}

#[tokio::test]
async fn it_says_what_a_return_waits_for_and_now_overrides_that() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.claim(&node, json!({"returnWhen": {"rebooted": true}})).await.ready().await;
    let waiting = lab.spawn_drydock(&["release", &node]);
    prints(&waiting, "to reboot").await;
    assert_contains!(exits(1, lab.drydock(&["release", &node, "--timeout=1s"]).await), "timed out", "to reboot");

    lab.drydock(&["release", &node, "--now"]).await.ok();

    waiting.wait().await.ok();
    assert!(!lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn a_claim_whose_node_is_gone_can_be_released() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.drydock(&["drain", &node]).await.ok();
    lab.delete(NODE, &node).await;

    assert_contains!(lab.drydock(&["release", &node]).await.ok(), "no longer exists");

    assert_eq!(claims(&lab).await, []);
}
