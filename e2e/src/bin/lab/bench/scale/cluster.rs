use drydock_e2e::prelude::*;

use super::super::drainers::Drainer::{Floor, Preserve};
use super::super::plan::large_cluster;
use super::super::report::at_most;
use super::super::stage::Stage;
use super::{peak_mib, scaled};

async fn load(lab: &Lab, node: &String) {
    for number in 0..10 {
        lab.deployment(&format!("app{number}")).on(&[node; 3]).starts_in(secs(1)).create().await;
    }
}

pub async fn run(runs: usize) {
    let nodes = scaled(500);
    println!("30 pods of 10 Deployments, 1 s to start: alone, then beside {nodes} nodes and {} pods.", nodes * 20);
    let stage = Stage::new().await;
    // The floor shows how much slower the control plane itself becomes.
    let contenders = || [Preserve.on(load), Floor.on(load)];
    let [small, small_floor] = stage.compare(runs, contenders()).await;

    large_cluster(&stage.0, nodes).await;
    let operator = stage.0.operator();
    let peak = || peak_mib(&operator.process().expect("it runs"));
    let while_filling = peak();
    operator.restart().await;
    let [large, large_floor] = stage.compare(runs, contenders()).await;

    println!("- the floor's time on the large cluster over the small: {:.2}", large_floor.times(&small_floor));
    at_most("drydock's time on the large cluster over the small", large.times(&small), 1.2);
    at_most("peak MiB while the cluster filled", while_filling, 30.0);
    at_most("peak MiB from a cold start through the drains", peak(), 30.0);
}
