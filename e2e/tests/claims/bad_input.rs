use drydock_e2e::cluster::install_crds;
use drydock_e2e::operator::Launch;
use drydock_e2e::prelude::*;
use drydock_e2e::process::Port;

#[tokio::test]
async fn an_invalid_claim_is_refused_with_the_field_named() {
    let lab = Lab::shared().await;
    let cases = [
        (json!({"nodeName": null, "reason": "none given"}), "nodeName"),
        (json!({"nodeName": ""}), "nodeName"),
        (json!({"stage": "Reboot"}), "stage"),
        (json!({"drain": {"availability": "Always"}}), "availability"),
        (json!({"drain": {"unmanagedPods": "Delete"}}), "unmanagedPods"),
        (json!({"drain": {"emptyDir": true}}), "emptyDir"),
        (json!({"drain": {"gracePeriodSeconds": -1}}), "gracePeriodSeconds"),
        (json!({"drain": {"timeout": "soon"}}), "timeout"),
        (json!({"drain": {"timeout": "30"}}), "timeout"),
        (json!({"drain": {"timeout": "-5m"}}), "timeout"),
        (json!({"drain": {"loadBalancerDelay": "1d"}}), "loadBalancerDelay"),
        (json!({"drain": {"onTimeout": "Retry"}}), "onTimeout"),
        (json!({"drain": {"rules": [{"action": "Kill"}]}}), "action"),
        (
            json!({"drain": {"rules": [{"podSelector": {"matchExpressions": [{"key": "a", "operator": "Like"}]}}]}}),
            "operator",
        ),
        (json!({"drain": {"timeOut": "5m"}}), "timeOut"),
    ];
    for (spec, field) in cases {
        let refusal = lab.try_create(lab.claim_manifest("nowhere", spec.clone())).await.expect_err(&spec.to_string());
        assert_contains!(refusal.message, field);
    }
}

#[tokio::test]
async fn the_node_cannot_be_changed_and_the_stage_cannot_go_back() {
    let lab = Lab::shared().await;
    let [node, other] = lab.nodes().await;
    let claim = lab.claim(&node, json!({})).await;

    for (field, value) in [("nodeName", other.as_str()), ("stage", "Cordon"), ("stage", "Planned")] {
        let refusal = lab.try_patch(CLAIM, &claim.name, json!({"spec": {field: value}})).await.expect_err(value);
        assert_contains!(refusal.message, field);
    }
}

#[tokio::test]
async fn an_invalid_policy_is_refused_with_the_field_named() {
    let lab = Lab::shared().await;
    let cases = [
        (json!({"maxUnavailable": -1}), "maxUnavailable"),
        (json!({"maxUnavailable": "half"}), "maxUnavailable"),
        (json!({"maxUnavailable": "150%"}), "maxUnavailable"),
        (json!({"windows": [{"days": ["Caturday"], "start": "22:00", "end": "04:00"}]}), "days"),
        (json!({"windows": [{"start": "25:00", "end": "04:00"}]}), "start"),
        (json!({"drain": {"timeout": "soon"}}), "timeout"),
    ];
    for (spec, field) in cases {
        let policy = lab.policy_manifest(&format!("{}-invalid", lab.name), spec.clone());
        assert_contains!(lab.try_create(policy).await.expect_err(&spec.to_string()).message, field);
    }
}

/// Starts the operator and returns the one line of its log that holds `cause`.
async fn complaint(lab: &Lab, launch: Launch, cause: &str) -> String {
    let run = lab.operator().spawn(launch).await;
    eventually(&format!("the operator mentions {cause}"), async || run.log().contains(cause).then_some(())).await;
    // Long enough for a complaint from each watch, or from each retry, to show.
    tokio::time::sleep(secs(2)).await;
    assert_ne!(lab.operator().http("/readyz").await.map(|(code, _)| code), Some(200));
    let log = run.log();
    let [line] = log.lines().filter(|line| line.contains(cause)).collect::<Vec<_>>()[..] else {
        panic!("expected one message about {cause}:\n{log}");
    };
    line.into()
}

#[tokio::test]
async fn missing_crds_a_denied_permission_and_an_unreachable_server_each_give_one_message_with_the_remedy() {
    let lab = Lab::dedicated(Options { crds: false, controllers: false, ..Options::default() }).await;
    let plane = &lab.cluster.plane;
    let launch = |kubeconfig| Launch { kubeconfig: Some(kubeconfig), ..Launch::default() };

    assert_contains!(complaint(&lab, Launch::default(), "CRD").await, "drydock crds");

    install_crds(plane).await;
    assert_contains!(complaint(&lab, launch(lab.kubeconfig(user::NOBODY)), "nobody").await, "list", "ClusterRole");

    let closed = Port::reserve();
    let address = format!("127.0.0.1:{}", closed.number);
    let kubeconfig = plane.kubeconfig_for(&format!("https://{address}"), "unused");
    assert_contains!(complaint(&lab, launch(kubeconfig), "refused").await, address, "kubeconfig");
}

#[tokio::test]
async fn one_undecodable_claim_does_not_stop_the_rest() {
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    let [first, second, broken] = lab.nodes().await;
    // As if another version of the CRD had let these in.
    let mut crd = lab.get(CRD, "nodemaintenances.drydock.dev").await.0;
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    lab.patch(CRD, "nodemaintenances.drydock.dev", json!({"spec": crd["spec"]})).await;
    let nonsense =
        || lab.try_create(lab.claim_manifest(&broken, json!({"stage": "Teleport", "drain": {"timeout": 7}})));
    let listed = eventually("the looser schema applies", async || nonsense().await.ok()).await;

    lab.operator().start().await;
    lab.claim(&first, json!({})).await.ready().await;
    let watched = nonsense().await.unwrap();
    lab.claim(&second, json!({})).await.ready().await;

    assert!(!lab.node(&broken).await.is_cordoned());
    assert_contains!(lab.operator().log(), listed.name(), watched.name());
}
