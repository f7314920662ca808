use drydock_e2e::prelude::*;

use crate::{Ansible, fails, held};

#[tokio::test]
async fn entering_and_leaving_are_idempotent_and_check_mode_changes_nothing() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node; 2]).stops_in(secs(1)).create().await;
    let ansible = Ansible::new(&lab).await;

    for (role, flags, recap, cordoned) in [
        ("enter", &["--check"][..], "changed=1", false),
        ("enter", &[], "changed=1", true),
        ("enter", &[], "changed=0", true),
        ("leave", &["--check"], "changed=1", true),
        ("leave", &[], "changed=1", false),
        ("leave", &[], "changed=0", false),
    ] {
        assert_contains!(ansible.role(role, &node, json!({}), flags).await.ok(), recap);
        assert_eq!(lab.node(&node).await.is_cordoned(), cordoned, "after {role} {flags:?}");
        assert_eq!(held(&lab).await.len(), usize::from(cordoned));
        assert!(!cordoned || lab.pods_on(&node).await.is_empty());
    }
}

#[tokio::test]
async fn a_timeout_fails_with_the_blockers() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pods = lab.deployment("web").on(&[&node; 2]).create().await;
    lab.budget("web", json!({"maxUnavailable": 0})).await;
    let variables = json!({"drydock_timeout": 2, "drydock_drain": {"availability": "BudgetsOnly"}});

    let said = fails(Ansible::new(&lab).await.role("enter", &node, variables, &[]).await);

    assert_contains!(said, "timed out after 2 s");
    pods.iter().for_each(|pod| assert_contains!(said, format!("DisruptionBudget {}", pod.key())));
    assert_eq!(held(&lab).await, [node]);
}

#[tokio::test]
async fn a_misspelt_node_or_a_missing_consent_fails_without_waiting() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let bare = lab.bare_pod("debug").on(&[&node]).create_one().await;
    let ansible = Ansible::new(&lab).await;

    assert_contains!(fails(ansible.role("enter", &format!("{node}x"), json!({}), &[]).await), "not found");
    assert!(held(&lab).await.is_empty());
    let said = fails(ansible.role("enter", &node, json!({}), &[]).await);
    assert_contains!(said, format!("Unmanaged {}", bare.key()));
    let result = said.lines().find(|line| line.starts_with("fatal:")).unwrap();
    assert_eq!(result.matches(&bare.key()).count(), 1, "{said}");
}

#[tokio::test]
async fn leaving_fails_while_the_node_has_not_rebooted() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.drydock(&["drain", &node, "--requestor=ansible"]).await.ok();
    let variables = json!({"drydock_return_when": {"rebooted": true}, "drydock_return_timeout": 2});

    let said = fails(Ansible::new(&lab).await.role("leave", &node, variables, &[]).await);

    assert_contains!(said, "did not come back", format!("{node} to reboot"));
    assert!(lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn with_no_operator_neither_a_new_claim_nor_an_old_ready_passes() {
    let lab = Lab::with_own_operator().await;
    let [fresh, was_ready] = lab.nodes().await;
    let ansible = Ansible::new(&lab).await;
    ansible.role("enter", &was_ready, json!({}), &[]).await.ok();
    lab.operator().kill().await;

    for node in [&fresh, &was_ready] {
        let said = fails(ansible.role("enter", node, json!({"drydock_operator_timeout": 1}), &[]).await);
        assert_contains!(said, "no drydock operator answers");
    }

    assert_eq!(held(&lab).await, [was_ready]);
}

#[tokio::test]
async fn entering_a_node_that_is_still_returning_gives_the_cause_and_a_remedy_that_works() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    lab.drydock(&["drain", &node, "--requestor=ansible"]).await.ok();
    let claim = lab.claim_named(&format!("{node}.ansible"));
    claim.edit(json!({"returnWhen": {"rebooted": true}})).await;
    claim.delete().await;
    claim.reaches("Returning").await;
    let ansible = Ansible::new(&lab).await;

    let said = fails(ansible.role("enter", &node, json!({}), &[]).await);

    assert_contains!(said, "still returning from an earlier run", format!("{node} to reboot"));
    let remedy = said.lines().find_map(|line| line.split_once("That is: kubectl ")).unwrap().1;
    let remedy = remedy.split_inclusive("}}").next().unwrap().replace(['\\', '\''], "");
    lab.kubectl(&remedy.split(' ').collect::<Vec<_>>()).await.ok();
    ansible.role("enter", &node, json!({}), &[]).await.ok();
    assert!(claim.get().await.is("Ready"));
}
