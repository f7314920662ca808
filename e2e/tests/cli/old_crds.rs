//! CRDs that an earlier version installed, and that prune what this one has to store.

use drydock_e2e::prelude::*;

const CLAIMS_CRD: &str = "nodemaintenances.drydock.dev";

#[tokio::test]
async fn the_operator_says_that_they_are_old_and_standalone_updates_them() {
    let lab = Lab::dedicated(Options::default()).await;
    let [node, _spare] = lab.nodes().await;
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    let mut versions = lab.get(CRD, CLAIMS_CRD).await["spec"]["versions"].clone();
    let status = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
    status.as_object_mut().unwrap().remove("outages").unwrap();
    lab.patch(CRD, CLAIMS_CRD, json!({"spec": {"versions": versions}})).await;

    let claim = lab.claim(&node, json!({})).await;

    let stalled = claim.becomes("Stalled").await;
    assert_contains!(stalled.message("Stalled"), "CRDs are older", "drydock crds");
    assert!(lab.is_untouched(&db).await);

    lab.operator().kill().await;
    let said = lab.drydock(&["drain", &node, "--standalone"]).await.ok();

    assert_contains!(said, format!("Updated the CustomResourceDefinition {CLAIMS_CRD}"));
    assert!(!said.contains("maintenancepolicies"), "{said}");
    assert_eq!(lab.pods_on(&node).await, []);
}
