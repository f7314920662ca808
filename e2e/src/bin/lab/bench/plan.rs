use drydock_e2e::prelude::*;
use futures::StreamExt;

use super::report::{at_most, median, seconds, table};
use super::stage::{count, settle};

/// Nodes with 20 pods each: for every ten, a namespace with ten Deployments. Returns the nodes.
pub async fn large_cluster(lab: &Lab, count: usize) -> Vec<String> {
    let mut nodes = Vec::new();
    for _ in 0..count / 10 {
        nodes.extend(lab.many_nodes(10).await);
    }
    let fill = async |team: usize| {
        let api = lab.create_namespace(&format!("team{team}")).await;
        for number in team * 10..(team + 1) * 10 {
            let (name, homes) =
                (format!("app{number}"), (0..20).map(|replica| &nodes[(number + replica * 25) % nodes.len()]));
            lab.deployment(&name).in_namespace(&api.namespace).on(&homes.collect::<Vec<_>>()).submit().await;
            api.until(DEPLOYMENT, &name, "its pods are Ready", |deployment| {
                deployment["status"]["readyReplicas"] == 20
            })
            .await;
        }
    };
    futures::stream::iter(0..count / 10).for_each_concurrent(4, fill).await;
    nodes
}

pub async fn run(runs: usize) {
    println!("`drydock plan` for one node of 500, with 10,000 pods. Filling the cluster takes a few minutes.");
    let lab = Lab::dedicated(Options { crds: false, ..Options::default() }).await;
    let nodes = large_cluster(&lab, 500).await;
    settle().await;
    // Builds it now, outside the time measured.
    drydock_e2e::programs::drydock();

    let mut samples = Vec::new();
    for node in nodes.iter().cycle().take(runs) {
        let (audit, start) = (lab.audit(), Instant::now());
        let plan = lab.drydock(&["plan", node, "-o", "json"]).await;
        samples.push((start.elapsed(), count(&audit, user::CLI).await.0));
        assert_eq!(Object(plan.json()).items("/nodes/0/pods").len(), 20);
    }
    let (time, requests) = median(samples);
    table(["", "Time", "Requests"], [["drydock plan".into(), seconds(time), requests.to_string()]]);
    at_most("seconds", time.as_secs_f64(), 1.0);
}
