//! A pod that needs consent stops `drain` and `roll` before any node is touched.

use drydock_e2e::prelude::*;

use crate::{Work, claims, drain_claim, exits, pool};

#[tokio::test]
async fn drain_refuses_naming_each_missing_flag_and_a_rerun_with_them_finishes() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let bare = lab.bare_pod("debug").on(&[&node]).create_one().await;
    let wiki = lab.deployment("wiki").on(&[&node]).with_local_data().create_one().await;
    let audit = lab.audit();

    let said = exits(1, lab.drydock(&["drain", &node, "--disable-eviction"]).await);
    assert_contains!(said, "--force", bare.key(), "--delete-emptydir-data", wiki.key());
    let said = exits(1, lab.drydock(&["drain", "--force", &node]).await);
    assert!(said.contains("--delete-emptydir-data") && !said.contains(&bare.key()), "{said}");
    assert!(!audit.by(user::CLI).iter().any(|request| request.is_write()));
    assert!(lab.is_untouched(&bare).await && lab.is_untouched(&wiki).await);

    lab.drydock(&["drain", &node, "--force=true", "--delete-emptydir-data"]).await.ok();
    assert_eq!(lab.pods_on(&node).await, []);
}

#[tokio::test]
async fn roll_refuses_before_its_first_node_when_the_last_has_a_pod_that_needs_consent() {
    let lab = Lab::shared().await;
    let [.., last] = pool::<3>(&lab, 1).await;
    let wiki = lab.deployment("wiki").on(&[&last]).with_local_data().create_one().await;
    let (work, nodes) = (Work::new(&lab), lab.record(NODE, lab.pool()).await);

    assert_contains!(exits(1, work.roll(&lab, &[]).wait().await), wiki.key(), "--delete-emptydir-data");

    assert_eq!((claims(&lab).await, work.ran_on()), (vec![], vec![]));
    assert!(!nodes.ever(Object::is_cordoned).await);
    work.roll(&lab, &["--delete-emptydir-data"]).wait().await.ok();
    assert_eq!(work.ran_on().len(), 3);
}

#[tokio::test]
async fn a_pod_that_needs_consent_and_comes_in_mid_drain_fails_it_and_a_rerun_goes_on_with_the_same_claim() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let slow = lab.deployment("slow").on(&[&node]).stops_in(FOREVER).create_one().await;
    let drain = lab.spawn_drydock(&["drain", &node]);
    lab.until_leaving(&slow).await;

    let bare = lab.bare_pod("debug").on(&[&node]).create_one().await;
    lab.let_stop(&slow).await;

    assert_contains!(exits(1, drain.wait().await), "--force", bare.key());
    assert!(lab.is_untouched(&bare).await);
    let claim = drain_claim(&lab, &node).get().await;
    lab.drydock(&["drain", &node, "--force"]).await.ok();
    assert_eq!(drain_claim(&lab, &node).get().await.uid(), claim.uid());
}
