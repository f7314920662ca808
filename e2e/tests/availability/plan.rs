use drydock_e2e::prelude::*;

use crate::planned;

#[tokio::test]
async fn plan_needs_no_operator_no_crds_and_nothing_but_get_and_list() {
    let lab = Lab::dedicated(Options { crds: false, ..Options::default() }).await;
    let [node, spare] = lab.nodes().await;
    let single = lab.deployment("single").on(&[&node]).create_one().await;
    lab.budget("single", json!({"minAvailable": 1})).await;
    let spread = lab.deployment("spread").on(&[&node, &spare]).create().await.remove(0);
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    let agent = lab.daemon_set("agent").create().await.into_iter().find(|pod| pod.node() == node).unwrap();
    let job = lab.job("train").on(&[&node]).annotation("karpenter.sh/do-not-disrupt", "true").create_one().await;
    let bare = lab.bare_pod("bare").on(&[&node]).create_one().await;
    let cache = lab.deployment("cache").on(&[&node]).with_local_data().create_one().await;
    let audit = lab.audit();

    let plan = lab.plan(&[&node]).await;

    assert_eq!((plan.code, &plan.report["blocked"]), (Some(1), &json!(true)));
    let outcomes = [(&single, "Handover"), (&spread, "Evict"), (&db, "Evict"), (&agent, "Stay"), (&job, "Wait")];
    for (pod, outcome) in outcomes {
        let entry = plan.pod(pod);
        assert_eq!((&entry["outcome"], &entry["goesDown"]), (&json!(outcome), &json!(pod == &db)), "{entry}");
    }
    for (pod, reason, field) in [(&bare, "Unmanaged", "unmanagedPods"), (&cache, "LocalData", "emptyDir")] {
        let entry = plan.pod(pod);
        assert_eq!((&entry["outcome"], &entry["blocker"]["reason"]), (&json!("Blocked"), &json!(reason)), "{entry}");
        assert_contains!(entry["blocker"]["message"].to_string(), field);
    }
    assert_contains!(plan.pod(&cache)["localData"].to_string(), "data");
    assert_contains!(plan.report["caveats"].to_string().to_lowercase(), "webhook");

    let table = lab.drydock(&["plan", &node]).await;
    assert_eq!(table.code, Some(1));
    assert_contains!(table.stdout, single.name(), db.name(), bare.name(), "--force");

    let requests = audit.by(user::CLI);
    assert!(requests.iter().any(|request| request.is("list", "pods")));
    assert!(requests.iter().all(|request| ["get", "list"].contains(&request.verb.as_str())), "{requests:#?}");
}

#[tokio::test]
async fn plan_takes_a_selector_and_exits_zero_when_nothing_blocks() {
    let lab = Lab::shared().await;
    let old = json!({"metadata": {"labels": {"generation": lab.name}}});
    let (first, second) = (lab.node_with(old.clone()).await, lab.node_with(old).await);
    let [_new] = lab.nodes().await;
    lab.deployment("web").on(&[&first, &second]).create().await;

    let output = lab.drydock(&["plan", "-l", &format!("generation={}", lab.name), "-o", "json"]).await;

    let plan = Object(output.json());
    assert_eq!((output.code, &plan["blocked"]), (Some(0), &json!(false)));
    assert_eq!(
        plan.items("/nodes").iter().map(|node| &node["node"]).collect::<Vec<_>>(),
        [&json!(first), &json!(second)]
    );
}

#[tokio::test]
async fn plan_applies_the_policys_drain_defaults() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let bare = lab.bare_pod("bare").on(&[&node]).create_one().await;
    assert_eq!(planned(&lab, &bare).await["outcome"], "Blocked");

    lab.policy(json!({"drain": {"unmanagedPods": "Evict"}})).await;

    assert_eq!(planned(&lab, &bare).await["outcome"], "Evict");
}

#[tokio::test]
async fn plan_names_a_node_that_does_not_exist_and_refuses_to_guess_one() {
    let lab = Lab::shared().await;

    let missing = lab.drydock(&["plan", "no-such-node"]).await;

    assert_eq!(missing.code, Some(1));
    assert_contains!(missing.stderr, "no-such-node");
    assert_eq!(lab.drydock(&["plan"]).await.code, Some(2));
}

#[tokio::test]
async fn stage_planned_shows_the_blockers_that_plan_shows_and_touches_no_pod() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let bare = lab.bare_pod("bare").on(&[&node]).create_one().await;
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    lab.budget("db", json!({"minAvailable": 1})).await;
    lab.deployment("web").on(&[&node]).create().await;
    let audit = lab.audit();

    let claim = lab.claim(&node, json!({"stage": "Planned"})).await;

    let blockers = claim.until("it shows two blockers", |claim| claim.blockers().len() == 2).await.blockers();
    for pod in [&bare, &db] {
        let shown = blockers.iter().find(|blocker| blocker.pod == pod.key()).unwrap();
        let foreseen = planned(&lab, pod).await;
        assert_eq!(
            (&foreseen["blocker"]["reason"], &foreseen["blocker"]["message"]),
            (&json!(shown.reason), &json!(shown.message))
        );
    }
    assert!(!audit.by(user::OPERATOR).iter().any(|request| request.is_write() && request.resource.starts_with("pods")));
    assert!(!lab.node(&node).await.is_cordoned());

    lab.delete(POD, "bare").await;
    claim.until("it follows the cluster", |claim| claim.blockers().len() == 1).await;
}
