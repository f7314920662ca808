//! What happens to the cluster. Its pauses are part of the load, not waits for a result.

use drydock_e2e::{operator::Operator, prelude::*, proxy::Proxy};
use fastrand::Rng;
use tokio::time::sleep;

/// Nothing has to finish while the turmoil lasts, so patience runs from its end.
pub async fn until(end: Instant, what: &str, mut done: impl AsyncFnMut() -> bool) {
    while Instant::now() < end && !done().await {
        sleep(millis(100)).await;
    }
    eventually(what, async || done().await.then_some(())).await;
}

/// Takes the node through maintenance again and again, and at least once. Returns how often it got to the reboot.
pub async fn maintain(lab: &Lab, node: &str, end: Instant, mut random: Rng) -> usize {
    let mut completed = 0;
    while completed == 0 || Instant::now() < end {
        let claim = lab.claim(node, json!({"returnWhen": {"rebooted": true}})).await;
        let cancelled = Instant::now() < end && random.u8(..3) == 0;
        let awaited = if cancelled { "Admitted" } else { "Ready" };
        until(end, &format!("{node} is {awaited}"), async || claim.get().await.is(awaited)).await;
        if cancelled {
            sleep(millis(random.u64(..800))).await;
            claim.edit(json!({"returnWhen": null})).await;
        } else {
            lab.reboot(node).await;
            completed += 1;
        }
        claim.delete().await;
        until(end, &format!("{node} is back"), async || lab.find(CLAIM, &claim.name).await.is_none()).await;
    }
    completed
}

/// Returns the number of strikes.
pub async fn strike(lab: &Lab, operators: &[Operator], proxy: &Proxy, end: Instant, mut random: Rng) -> usize {
    let scale = async |app, replicas: u8| _ = lab.patch(DEPLOYMENT, app, json!({"spec": {"replicas": replicas}})).await;
    let mut strikes = 0;
    while Instant::now() < end {
        sleep(millis(random.u64(200..2000))).await;
        let operator = random.choice(operators).expect("there is an operator");
        match random.u8(..12) {
            0 | 1 => operator.restart().await,
            2 | 3 => {
                operator.terminate().await;
                operator.start().await;
            }
            4 | 5 => proxy.reset(),
            6 => proxy.go_silent(),
            7..10 => scale("elastic", random.u8(4..=7)).await,
            _ => scale("flicker", random.u8(..=1)).await,
        }
        strikes += 1;
    }
    strikes
}

/// A kill can cut an eviction off after it has spent from the budget and before it deletes the pod. Kubernetes gives
/// that back after two minutes; this does so after five seconds. It never returns.
pub async fn tidy(lab: &Lab) {
    loop {
        sleep(secs(1)).await;
        for budget in lab.list(BUDGET, Select::All).await {
            for (pod, since) in budget["status"]["disruptedPods"].as_object().into_iter().flatten() {
                let since: jiff::Timestamp = since.as_str().unwrap().parse().unwrap();
                if jiff::Timestamp::now().duration_since(since).as_secs() >= 5 {
                    lab.patch_status(BUDGET, budget.name(), json!({"disruptedPods": {pod: null}})).await;
                }
            }
        }
    }
}
