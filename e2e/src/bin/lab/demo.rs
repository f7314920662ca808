//! One drain, told as it happens. Every line comes from a watch on the cluster.

use std::collections::HashMap;

use drydock_e2e::claim::HANDOVER;
use drydock_e2e::prelude::*;
use drydock_e2e::wait::Change;

use crate::playground;

pub async fn run() {
    let (lab, nodes) = playground::cluster(3).await;
    let node = &nodes[0];
    let workloads = playground::shop(&lab, node).await;
    println!("\nAll of this runs on {node}:\n");
    let mut witnesses = Vec::new();
    for (app, description) in workloads {
        println!("  {app:<9} {description}");
        witnesses.push((app, lab.watch_ready(app).await));
    }
    let endpoints = lab.watch_endpoints("checkout").await;

    println!("\n$ drydock plan {node}\n{}", lab.drydock(&["plan", node]).await.ok());

    println!("Creating a NodeMaintenance with `nodeName: {node}`:\n");
    let narration = narrator(&lab).await;
    let claim = lab.claim(node, json!({"reason": "kernel upgrade"})).await;
    let finished = async {
        claim.ready().await;
        lab.until_serving("web", 4).await;
        lab.until_serving("db", 2).await;
    };
    tokio::select! {
        biased;
        () = narration => {}
        () = finished => {}
    }

    println!("\n$ kubectl get nm\n{}", lab.kubectl(&["get", "nm"]).await.ok());
    println!("The fewest pods that were Ready at any instant:\n");
    for (app, witness) in &witnesses {
        let fewest = witness.fewest().await;
        println!("  {app:<9} {fewest} of {}", lab.pods(app).await.len());
        assert!(fewest > 0, "{app} was down");
    }
    println!("\nThe fewest ready endpoints of the Service checkout: {}", endpoints.fewest().await);

    println!("\n{node} could be rebooted now. Deleting the NodeMaintenance gives it back:\n");
    claim.release().await;
    println!("$ kubectl get nodes\n{}", lab.kubectl(&["get", "nodes"]).await.ok());
    println!("Removing the cluster. `make lab` starts one that stays.");
}

/// Starts watching, and returns the never-ending job of printing each change.
async fn narrator(lab: &Lab) -> impl Future<Output = ()> {
    let (mut pods, mut claims) = (lab.watch(POD, Select::All), lab.watch(CLAIM, Select::All));
    let mut told = HashMap::new();
    if let Change::Listed(all) = pods.next().await {
        told.extend(all.iter().map(|pod| (pod.uid().to_owned(), pod_news(pod))));
    }
    claims.next().await;
    let start = Instant::now();
    async move {
        loop {
            let (object, subject, news) = tokio::select! {
                change = pods.next() => match change {
                    Change::Put(pod) => (pod.clone(), pod.name().to_owned(), pod_news(&pod)),
                    Change::Gone(pod) => (pod.clone(), pod.name().to_owned(), format!("gone from {}", pod.node())),
                    Change::Listed(_) => continue,
                },
                Change::Put(claim) = claims.next() => (claim.clone(), "NodeMaintenance".into(), claim_news(&claim)),
            };
            if !news.is_empty() && told.insert(object.uid().to_owned(), news.clone()).as_ref() != Some(&news) {
                println!("  {:>4.1}s  {subject:<27} {news}", start.elapsed().as_secs_f64());
            }
        }
    }
}

fn pod_news(pod: &Object) -> String {
    match pod.node() {
        "" => String::new(),
        _ if pod.is_terminating() => "evicted".into(),
        _ if pod.annotation(HANDOVER).is_some() => "handed over: it serves on while its replacement starts".into(),
        node if pod.is("Ready") => format!("Ready on {node}"),
        node => format!("starting on {node}"),
    }
}

fn claim_news(claim: &Object) -> String {
    match claim["status"]["pods"]["remaining"].as_u64() {
        Some(left @ 1..) => format!("{}, {left} to go", claim.phase()),
        _ => claim.phase().into(),
    }
}
