use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};

use drydock_e2e::prelude::*;
use tokio::sync::watch;

#[tokio::test]
async fn a_webhook_that_denies_is_quoted_and_retried_with_backoff_until_it_removes_the_pod() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let mut pods = Vec::new();
    for code in [400, 403, 429, 500] {
        pods.push(lab.deployment(&format!("vm{code}")).on(&[&node]).create_one().await);
    }
    let _webhook =
        lab.eviction_webhook(|pod| ready(Verdict::Deny(pod[2..5].parse().unwrap(), "migrating it first"))).await;
    let audit = lab.audit();

    let claim = lab.claim_budgets_only(&node, json!({})).await;

    let denied = |blocker: &Blocker| blocker.reason == "EvictionDenied";
    let status =
        claim.until("all four are denied", |claim| claim.blockers().into_iter().filter(denied).count() == 4).await;
    status.blockers().iter().for_each(|blocker| assert_contains!(blocker.message, "migrating it first"));
    for pod in &pods {
        let tries =
            eventually("a third try", async || Some(audit.evictions_of(pod)).filter(|tries| tries.len() >= 3)).await;
        assert!(tries[2].received.duration_since(tries[0].received).as_millis() >= 500, "no backoff: {tries:#?}");
    }

    for pod in &pods {
        lab.delete(POD, pod.name()).await;
    }
    claim.ready().await;
}

#[tokio::test]
async fn a_webhook_that_is_down_for_one_call_is_tried_again() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).create_one().await;
    let up = AtomicBool::new(false);
    let judge = move |_| ready(if up.swap(true, Ordering::Relaxed) { Verdict::Allow } else { Verdict::Down });
    let _webhook = lab.eviction_webhook(judge).await;
    let audit = lab.audit();

    lab.claim_budgets_only(&node, json!({})).await.ready().await;

    audit.evicted(&pod).await;
    assert_eq!(audit.evictions_of(&pod).iter().map(|request| request.code).collect::<Vec<_>>(), [500, 201]);
}

async fn recreate_elsewhere(lab: &Lab, old: &Object) -> Object {
    lab.delete(POD, old.name()).await;
    lab.until(POD, old.name(), "it runs elsewhere", |new| new.node() != old.node() && new.is_serving()).await
}

#[tokio::test]
async fn a_pod_recreated_on_another_node_between_two_tries_is_untouched() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let old = lab.stateful_set("db").on(&[&node]).create_one().await;
    let (allow, allowed) = watch::channel(false);
    let judge = move |_| ready(if *allowed.borrow() { Verdict::Allow } else { Verdict::Deny(429, "not yet") });
    let _webhook = lab.eviction_webhook(judge).await;
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    claim.blocked_by("EvictionDenied").await;

    let new = recreate_elsewhere(&lab, &old).await;
    allow.send_replace(true);

    claim.ready().await;
    lab.stays(POD, "db-0", secs(3), "the new pod serves", |pod| pod.uid() == new.uid() && pod.is_serving()).await;
}

#[tokio::test]
async fn an_eviction_in_flight_cannot_hit_a_new_pod_of_the_same_name() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let old = lab.stateful_set("db").on(&[&node]).create_one().await;
    let held = lab.hold_evictions().await;
    let audit = lab.audit();
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    held.until_one_arrives().await;

    let new = recreate_elsewhere(&lab, &old).await;
    held.open();

    let eviction =
        audit.until("the eviction is answered", |request| request.is_eviction() && request.name == "db-0").await;
    assert_eq!(eviction.body["deleteOptions"]["preconditions"]["uid"], old.uid());
    assert_eq!(eviction.code, 409);
    claim.ready().await;
    assert!(lab.is_untouched(&new).await);
}

#[tokio::test]
async fn a_pod_that_turns_ready_while_its_eviction_is_in_flight_is_kept_up() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let pod = lab.deployment("web").on(&[&node]).state(State::NotReady).create_one().await;
    lab.script_later_pods("web", Script { start_ms: 500, ..Script::default() });
    let (held, audit) = (lab.hold_evictions().await, lab.audit());
    let claim = lab.claim(&node, json!({})).await;
    held.until_one_arrives().await;

    lab.script(&pod, State::Ready).await;
    lab.until_serving("web", 1).await;
    let web = lab.watch_ready("web").await;
    held.open();

    claim.ready().await;
    assert_eq!(web.fewest().await, 1);
    assert_eq!(audit.evictions_of(&pod)[0].code, 409);
}

#[tokio::test]
async fn a_claim_that_is_deleted_after_a_webhook_began_a_migration_lists_the_pods_that_were_asked() {
    let lab = Lab::shared().await;
    let [node, spare] = lab.nodes().await;
    let mut asked = Vec::new();
    for app in ["first-vm", "second-vm"] {
        asked.push(lab.deployment(app).on(&[&node, &spare]).create().await.remove(0));
    }
    let _webhook = lab.eviction_webhook(|_| ready(Verdict::Deny(429, "migrating it first"))).await;
    let claim = lab.claim(&node, json!({})).await;
    let denied = |claim: &Object| claim.blockers().iter().filter(|it| it.reason == "EvictionDenied").count();
    claim.until("both are denied", |claim| denied(claim) == 2).await;

    claim.release().await;

    let event = lab.event(&claim.name, "an Event lists them", |event| event["reason"] == "EvictionsRequested").await;
    assert_contains!(event.text("/message"), asked[0].key(), asked[1].key());
}
