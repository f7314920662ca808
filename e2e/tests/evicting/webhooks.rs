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
    let (arrive, mut arrived) = watch::channel(false);
    let (proceed, may_proceed) = watch::channel(false);
    let hold = move |_| {
        arrive.send_replace(true);
        let mut may_proceed = may_proceed.clone();
        async move {
            let _ = may_proceed.wait_for(|yes| *yes).await;
            Verdict::Allow
        }
    };
    let _webhook = lab.eviction_webhook(hold).await;
    let audit = lab.audit();
    let claim = lab.claim_budgets_only(&node, json!({})).await;
    eventually("the eviction is in flight", async || arrived.borrow_and_update().then_some(())).await;

    let new = recreate_elsewhere(&lab, &old).await;
    proceed.send_replace(true);

    let eviction =
        audit.until("the eviction is answered", |request| request.is_eviction() && request.name == "db-0").await;
    assert_eq!(eviction.body["deleteOptions"]["preconditions"]["uid"], old.uid());
    assert_eq!(eviction.code, 409);
    claim.ready().await;
    assert!(lab.is_untouched(&new).await);
}
