use drydock_e2e::prelude::*;
use futures::StreamExt;

use super::report::{at_most, median, seconds, table};
use super::scale::scaled;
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

/// The time and the requests of one `plan`, and its report.
async fn measure(lab: &Lab, nodes: &[&str]) -> ((Duration, usize), Object) {
    let (audit, start) = (lab.audit(), Instant::now());
    let output = lab.drydock(&[&["plan", "-o", "json"], nodes].concat()).await;
    let time = start.elapsed();
    ((time, count(&audit, user::CLI).await.0), Object(output.json()))
}

pub async fn run(runs: usize) {
    let size = scaled(500);
    println!("`drydock plan` on {size} nodes with {} pods. Filling the cluster takes a few minutes.", size * 20);
    let lab = Lab::dedicated(Options { crds: false, ..Options::default() }).await;
    let nodes = large_cluster(&lab, size).await;
    settle().await;
    // Builds it now, outside the time measured.
    drydock_e2e::programs::drydock();

    let (mut one, mut all) = (Vec::new(), Vec::new());
    for node in nodes.iter().cycle().take(runs) {
        let (sample, plan) = measure(&lab, &[node]).await;
        assert_eq!(plan.items("/nodes/0/pods").len(), 20);
        one.push(sample);

        let (sample, plan) = measure(&lab, &["-l", &lab.pool_selector()]).await;
        assert_eq!((plan.items("/nodes").len(), &plan["blocked"]), (nodes.len(), &json!(false)));
        all.push(sample);
    }
    let (one, all) = (median(one), median(all));
    let row = |name: &str, (time, requests): (Duration, usize)| [name.into(), seconds(time), requests.to_string()];
    table(["", "Time", "Requests"], [row("one node", one), row("all nodes together", all)]);
    at_most("seconds for one node", one.0.as_secs_f64(), 1.0);
    at_most("seconds for all nodes together", all.0.as_secs_f64(), 2.0);
}
