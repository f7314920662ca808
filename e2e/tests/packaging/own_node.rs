//! The image and the chart on real kubelets.

use drydock_e2e::install::{config, helm};
use drydock_e2e::prelude::*;
use drydock_e2e::real::RealLab;
use drydock_e2e::{operator, programs};

use crate::helm::{remains, run};

#[tokio::test]
async fn the_operator_runs_as_a_restricted_pod_drains_its_own_node_and_uninstalls_cleanly() {
    helm();
    let Some(lab) = RealLab::enter(crate::pristine()).await else { return };
    let nodes: [_; 2] = lab.real_nodes().await;
    let archive = lab.cluster.plane.scratch.fresh("image.tar");
    let args = [programs::drydock().to_str().unwrap(), "--archive", archive.to_str().unwrap()];
    lab.spawn(lab.command(config("image.py").as_ref(), user::NOBODY, &args)).wait().await.ok();
    lab.import_image(&archive).await;
    let restricted =
        json!({"name": operator::NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    lab.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted})).await;
    let own = lab.in_namespace(operator::NAMESPACE);

    run(&lab, &["install", "drydock", &config("chart"), "-n", operator::NAMESPACE, "--wait", "--timeout=80s"])
        .await
        .ok();

    let replicas = own.list(POD, Select::All).await;
    assert!(nodes.iter().all(|node| replicas.iter().any(|pod| pod.node() == node && pod.is_serving())), "{replicas:?}");
    let lease = own.until(LEASE, "drydock", "one leads", |lease| !lease.text("/spec/holderIdentity").is_empty()).await;
    let leader = replicas.iter().find(|pod| lease.text("/spec/holderIdentity").starts_with(pod.name())).unwrap();
    let node = leader.node().to_owned();
    let web = lab.deployment("web").on(&[&node]).create_one().await;
    let (witness, audit) = (lab.watch_ready("web").await, lab.audit());

    let claim = lab.claim(&node, json!({})).await;
    claim.ready().await;

    assert_eq!((lab.pods_on(&node).await, witness.fewest().await), (Vec::new(), 1));
    assert!(audit.evicted(&web).await.received < audit.evicted(leader).await.received);
    let is_well = |pod: &Object| pod.is_serving() && pod["status"]["containerStatuses"][0]["restartCount"] == 0;
    own.until_all(POD, Select::All, "two replicas run again", |pods| pods.len() == 2 && pods.iter().all(is_well)).await;
    claim.release().await;

    run(&lab, &["uninstall", "drydock", "-n", operator::NAMESPACE, "--wait"]).await.ok();
    eventually("nothing of the release is left", async || remains(&lab).await.is_empty().then_some(())).await;
    lab.kubectl(&["delete", "-f", programs::repository().join("crds").to_str().unwrap()]).await.ok();
    assert_eq!(lab.processes_with("/usr/bin/drydock"), 0);
    let node = lab.node(&node).await;
    assert!(
        !node.is_cordoned()
            && !json!([node["spec"], node["metadata"]["annotations"]]).to_string().contains("drydock.dev")
    );
}
