//! The policy that `plan` suggests. It is not confined to one lab's pool, so these scenarios have whole clusters.

use drydock_e2e::prelude::*;
use futures::future::join_all;

/// Pipes `plan --suggest` into `kubectl apply`, and returns the policy.
async fn apply_suggestion(lab: &Lab, nodes: &[&str]) -> Object {
    let suggestion = lab.drydock(&[&["plan", "--suggest"], nodes].concat()).await;
    assert_eq!(suggestion.code, Some(1), "{suggestion:?}");
    lab.kubectl(&["apply", "--validate=strict", "-f", &lab.file("policy.yaml", suggestion.stdout)]).await.ok();
    lab.until(POLICY, "drydock-plan", "the operator has it", |policy| policy.is("Valid")).await
}

#[tokio::test]
async fn the_suggested_policy_unblocks_every_kind_of_blocked_pod_and_gives_up_nothing_else() {
    let lab = Lab::dedicated(Options::default()).await;
    let (node, _small) = (lab.node_with_cpus(2).await, lab.node_with_cpus(1).await);
    lab.bare_pod("notebook").on(&[&node]).create().await;
    lab.deployment("wiki").on(&[&node]).with_local_data().create().await;
    lab.deployment("large").on(&[&node]).requests_cpus(2).create().await;
    lab.deployment("marked").on(&[&node]).annotation("karpenter.sh/do-not-disrupt", "true").create().await;
    lab.stateful_set("db").on(&[&node]).create().await;
    lab.budget("db", json!({"minAvailable": 1})).await;
    lab.deployment("web").on(&[&node]).starts_in(millis(500)).create().await;
    let spared = join_all(["wiki", "marked", "web"].map(|app| lab.watch_ready(app))).await;
    let foreseen = lab.plan(&[&node]).await.outages();

    apply_suggestion(&lab, &[&node]).await;

    let plan = lab.plan(&[&node]).await;
    assert_eq!((plan.code, plan.verdict(&node).as_str()), (Some(0), "Finishes"), "{plan:?}");
    assert_eq!(plan.outages(), foreseen);
    assert!(["db Down", "large Down"].iter().all(|outage| foreseen.contains(&outage.to_string())), "{foreseen:?}");
    assert_eq!(lab.drydock(&["plan", &node, "--suggest"]).await.ok(), "");
    lab.drydock(&["drain", &node]).await.ok();
    for witness in spared {
        assert_eq!(witness.fewest().await, 1);
    }
    lab.drydock(&["release", &node]).await.ok();
    let other = lab.deployment("other").on(&[&node]).with_local_data().create_one().await;
    assert_eq!(lab.plan(&[&node]).await.pod(&other)["blocker"]["reason"], "LocalData");
}

/// The workloads of [`platform`] that need not go down.
const STAY_UP: [&str; 6] = ["dns", "gateway", "certificates", "deployer", "dashboards", "queue"];

/// What a cluster has before its first application, in the shapes that charts give it.
async fn platform(lab: &Lab, [a, b, c]: &[String; 3]) {
    let deployment = |app| lab.deployment(app).starts_in(millis(500));
    deployment("dns").on(&[a, b]).critical().create().await;
    deployment("gateway").on(&[a, b]).one_per(HOST).empty_dir("sockets", "/var/run/gateway").create().await;
    lab.budget("gateway", json!({"maxUnavailable": 1})).await;
    deployment("certificates").on(&[a]).empty_dir("serving-certs", "/etc/serving").create().await;
    lab.budget("certificates", json!({"minAvailable": 1})).await;
    deployment("deployer").on(&[b]).empty_dir("work", "/tmp").empty_dir("charts", "/home/app/.cache").create().await;
    deployment("dashboards")
        .on(&[a])
        .empty_dir("storage", "/var/lib/dashboards")
        .empty_dir("tmp", "/tmp")
        .create()
        .await;
    deployment("records").on(&[a]).spec(json!({"strategy": {"type": "Recreate"}})).create().await;
    lab.stateful_set("queue").on(&[a, b, c]).one_per(HOST).create().await;
    lab.local_volumes("db", &[a]).await;
    lab.stateful_set("db").on(&[a]).with_own_volumes().create().await;
    lab.daemon_set("logs").with_local_data().create().await;
}

#[tokio::test]
async fn of_an_ordinary_platform_only_real_data_blocks_and_a_roll_costs_only_what_the_plan_named() {
    let lab = Lab::dedicated(Options::default()).await;
    let nodes = lab.nodes().await;
    lab.policy(json!({"maxUnavailable": 1})).await;
    platform(&lab, &nodes).await;
    let pool = lab.pool_selector();
    let stay_up = join_all(STAY_UP.map(|app| lab.watch_ready(app))).await;
    let go_down = join_all(["db", "records"].map(|app| lab.watch_ready(app))).await;

    let plan = lab.plan(&["-l", &pool]).await;
    let mut blocked = Vec::new();
    for pod in lab.list(POD, Select::All).await {
        if plan.pod(&pod)["outcome"] == "Blocked" {
            blocked.push(pod.label("app").unwrap().to_owned());
        }
    }
    assert_eq!(blocked, ["dashboards"]);
    assert_eq!(plan.outages(), ["db Down", "records Down"]);

    let unfinished = lab.claim(&nodes[0], json!({})).await;
    unfinished.stalled_by("LocalData").await;
    unfinished.until("all else has left", |claim| claim["status"]["pods"]["remaining"].as_u64() <= Some(4)).await;
    unfinished.release().await;
    for witness in go_down {
        assert_eq!(witness.fewest().await, 1, "down for a drain that could not finish");
    }

    apply_suggestion(&lab, &["-l", &pool]).await;
    assert_contains!(lab.drydock(&["roll", "-l", &pool, "--", "true"]).await.ok(), "3 of 3 nodes done");
    for (app, witness) in STAY_UP.iter().zip(stay_up) {
        assert!(witness.fewest().await >= 1, "{app} was down");
    }
}
