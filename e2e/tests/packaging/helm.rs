use drydock_e2e::install::{config, helm};
use drydock_e2e::operator;
use drydock_e2e::prelude::*;
use drydock_e2e::process::Output;

pub const OPERATOR_PODS: &str = "app.kubernetes.io/name=drydock";

pub async fn run(lab: &Lab, args: &[&str]) -> Output {
    lab.spawn(lab.command(&helm(), user::KUBECTL, args)).wait().await
}

/// What the cluster still has of a release, but for the CRDs.
pub async fn remains(lab: &Lab) -> String {
    let kinds = "all,pdb,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    lab.kubectl(&["get", kinds, "--all-namespaces", "-l", OPERATOR_PODS, "-o", "name"]).await.ok()
}

#[tokio::test]
async fn a_release_spreads_its_replicas_upgrades_its_crds_and_leaves_users_objects_behind() {
    let lab = Lab::dedicated(crate::pristine()).await;
    // The scheduler would rather put both on the roomy one.
    let small = json!({"allocatable": {"cpu": "50m", "memory": "150Mi"}});
    let roomy = lab.node_with(json!({"spec": {"taints": null}})).await;
    let other = lab.node_with(json!({"spec": {"taints": null}, "status": small})).await;
    let (chart, own) = (config("chart"), lab.in_namespace(operator::NAMESPACE));
    let install = |namespace| ["upgrade", "--install", "drydock", &chart, "--create-namespace", "-n", namespace];
    let are_on = async |nodes: [&String; 2]| {
        own.until_all(POD, Select::All, &format!("the replicas are on {nodes:?}"), |pods| {
            let mut found: Vec<_> = pods.iter().filter(|pod| pod.is_serving()).map(Object::node).collect();
            found.sort();
            found == nodes
        })
        .await
    };

    run(&lab, &install(operator::NAMESPACE)).await.ok();
    are_on([&roomy, &other]).await;
    lab.kubectl(&["drain", &other]).await.ok();
    are_on([&roomy, &roomy]).await;

    let second = run(&lab, &install("elsewhere")).await;
    assert_contains!(second.stderr, "cannot be imported into the current release");

    let claim = lab.claim(&roomy, json!({})).await;
    let crd = "nodemaintenances.drydock.dev";
    let newer = lab.cluster.plane.scratch.fresh("chart");
    let copy = ["-RL", &chart, newer.to_str().unwrap()];
    lab.spawn(lab.command("cp".as_ref(), user::KUBECTL, &copy)).wait().await.ok();
    let definition = newer.join("definitions/nodemaintenances.yaml");
    std::fs::write(&definition, std::fs::read_to_string(&definition).unwrap().replace("- nm\n", "- newer\n")).unwrap();
    run(&lab, &["upgrade", "drydock", copy[2], "-n", operator::NAMESPACE]).await.ok();
    assert_eq!(lab.get(CRD, crd).await["spec"]["names"]["shortNames"], json!(["newer"]));

    run(&lab, &["upgrade", "drydock", &chart, "-n", operator::NAMESPACE, "--set", "crds.install=false"]).await.ok();
    assert!(!lab.get(CRD, crd).await.is_terminating());
    run(&lab, &[&install(operator::NAMESPACE)[..], &["--reset-values"]].concat()).await.ok();

    assert_ne!(remains(&lab).await, "");
    run(&lab, &["uninstall", "drydock", "-n", operator::NAMESPACE]).await.ok();
    eventually("nothing of the release is left", async || remains(&lab).await.is_empty().then_some(())).await;
    assert!(!lab.get(CRD, crd).await.is_terminating() && !claim.get().await.is_terminating());
}
