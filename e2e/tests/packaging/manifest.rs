use drydock_e2e::install::config;
use drydock_e2e::operator::{self, Launch};
use drydock_e2e::prelude::*;

use crate::helm::{OPERATOR_PODS, remains};

#[tokio::test]
async fn the_manifest_installs_the_samples_work_and_removal_keeps_them() {
    let lab = Lab::dedicated(crate::pristine()).await;
    for number in 3..=6 {
        lab.node_with(json!({"metadata": {"name": format!("worker-{number}")}})).await;
    }
    let web = lab.deployment("web").on(&[&"worker-3".into(), &"worker-4".into()]).create().await;
    let (manifest, own) = (config("install.yaml"), lab.in_namespace(operator::NAMESPACE));

    let applied = lab.kubectl(&["apply", "--server-side", "--warnings-as-errors", "-f", &manifest]).await;
    assert_eq!(applied.stderr, "");
    own.until_all(POD, Select::All, "the restricted level admits both replicas", |pods| pods.len() == 2).await;
    let account = lab.service_account_kubeconfig(operator::NAMESPACE, "drydock").await;
    lab.operator().start_with(Launch::args(&["--leader-elect"]).kubeconfig(account)).await;
    lab.kubectl(&["apply", "--validate=strict", "-f", &config("samples")]).await.ok();

    lab.until(POLICY, "gpu", "the policy is valid", |policy| policy.is("Valid")).await;
    lab.claim_named("worker-5-firmware").reaches("Planned").await;
    lab.until(MACHINE, "worker-6", "the Machine is bound", |machine| machine.is("Bound")).await;
    let is_ready = |claim: &Object| claim.is("Ready");
    let first = lab.until_any(CLAIM, Select::All, "the built-in limit lets one of four nodes out", is_ready).await;
    assert!(!lab.is_untouched(web.iter().find(|pod| pod.node() == first.node()).unwrap()).await);
    assert!(!lab.operator().log().contains("forbidden"), "{}", lab.operator().log());

    lab.kubectl(&["delete", "-f", &manifest, "-l", OPERATOR_PODS]).await.ok();
    eventually("nothing of the operator is left", async || remains(&lab).await.is_empty().then_some(())).await;
    assert_eq!(lab.list(CLAIM, Select::All).await.iter().filter(|claim| !claim.is_terminating()).count(), 3);
    assert!(!lab.get(MACHINE, "worker-6").await.is_terminating());
    assert!(!lab.get(NAMESPACE, operator::NAMESPACE).await.is_terminating());
}
