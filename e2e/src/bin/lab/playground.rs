//! A small shop on a few nodes, to try things on.

use drydock_e2e::prelude::*;
use drydock_e2e::programs;

/// Starts a cluster whose nodes, `worker-1` and up, take anybody's pods.
pub async fn cluster(nodes: usize) -> (Lab, Vec<String>) {
    println!(
        "Starting Kubernetes {} with {nodes} simulated nodes, and the operator...",
        programs::kubernetes_version()
    );
    let lab = Lab::dedicated(Options { name: "shop".into(), policy: false, ..Options::default() }).await;
    let mut names = Vec::new();
    for number in 1..=nodes {
        let node = json!({"metadata": {"name": format!("worker-{number}")}, "spec": {"taints": null}});
        names.push(lab.node_with(node).await);
    }
    (lab, names)
}

/// Puts the shop's workloads on one node, and returns what each of them is.
pub async fn shop(lab: &Lab, node: &String) -> [(&'static str, &'static str); 3] {
    lab.deployment("checkout").on(&[node]).starts_in(secs(3)).stops_in(secs(1)).create().await;
    lab.budget("checkout", json!({"minAvailable": 1})).await;
    lab.service("checkout").await;
    lab.deployment("web").on(&[node; 4]).starts_in(secs(2)).stops_in(millis(500)).create().await;
    lab.stateful_set("db").on(&[node; 2]).starts_in(millis(1500)).stops_in(millis(500)).create().await;
    lab.daemon_set("logs").create().await;
    [
        ("checkout", "1 replica, PDB minAvailable: 1 (kubectl drain would wait for ever)"),
        ("web", "4 replicas, no PDB (kubectl drain would evict them all at once)"),
        ("db", "StatefulSet of 2, no PDB (likewise)"),
    ]
}

pub async fn run(nodes: usize) {
    let (lab, nodes) = cluster(nodes.max(1)).await;
    let node = &nodes[0];
    shop(&lab, node).await;
    let folder =
        |program: &std::path::Path| program.parent().expect("a program is in a directory").display().to_string();
    let claim =
        format!("apiVersion: {}\nkind: {}\nmetadata:\n  name: {node}\nspec:\n  nodeName: {node}\n", CLAIM.0, CLAIM.1);
    println!(
        "
In another terminal:

  export KUBECONFIG={}
  export PATH={}:{}:$PATH

  kubectl get pods --namespace shop -o wide
  drydock plan {node}
  kubectl apply -f {}
  kubectl wait --for=condition=Ready nm/{node}
  kubectl delete nm/{node}

Pods of any image become Ready, but no container runs. Ctrl-C removes the cluster. The operator's log follows.
",
        lab.kubeconfig(user::KUBECTL).display(),
        folder(programs::drydock()),
        folder(&programs::kubernetes("kubectl")),
        lab.file("claim.yaml", claim),
    );
    let mut shown = 0;
    loop {
        let log = lab.operator().log();
        print!("{}", log.get(shown..).unwrap_or_default());
        shown = log.len();
        tokio::time::sleep(millis(300)).await;
    }
}
