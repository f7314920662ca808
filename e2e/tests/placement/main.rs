//! The placement model against the real kube-scheduler, on random pods in random clusters.
//!
//! `PLACEMENT_PODS` sets how many pods are asked about. `PLACEMENT_SEED` is the first cluster's seed, and each further
//! cluster has the next one.

mod clusters;
mod dice;
mod judge;
mod pods;
mod scheduler;
mod stage;

use drydock::{
    cluster::model::{Node, Pod},
    placement::{Assume, NodeIs, Scheduler},
};

use self::{clusters::Cluster, dice::Dice, judge::Tally, stage::Stage};

const USUAL_PODS: u64 = 3000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[tokio::test]
async fn the_model_agrees_with_the_scheduler_about_every_pod_and_node() {
    let (first_seed, pods) = (setting("PLACEMENT_SEED", 1), setting("PLACEMENT_PODS", USUAL_PODS));
    let stage = Stage::start().await;
    let mut tally = Tally::default();

    for seed in (first_seed..).take((pods as usize).div_ceil(clusters::PENDING_PODS)) {
        let cluster = Cluster::random(&Dice::new(seed));
        stage.create(&cluster).await;
        // The model only assumes the changes that the scheduler finds made.
        let world = stage.world().await;
        stage.make_changes(&cluster).await;
        let verdicts = scheduler::ask(&stage).await;

        let gone = |pod: &Pod| cluster.is_gone(&pod.meta.name);
        let node = |node: &Node| cluster.changes.get(&*node.meta.name).copied().unwrap_or(NodeIs::Unchanged);
        for manifest in &cluster.pending {
            let pod = world.pods.get(manifest.namespace(), manifest.name()).expect("it was created");
            let model = Scheduler::new(pod, &world, Assume { gone: &gone, node: &node, handover: false });
            for node in world.nodes.iter() {
                let name = &node.meta.name;
                tally.judge(&cluster, manifest, name, model.fit(node), verdicts.of(manifest.name(), name));
            }
        }
        stage.clear().await;
    }

    println!("{tally}");
    tally.assert_agreement();
    // A short run, as for one failing seed, cannot give every answer.
    if pods >= USUAL_PODS {
        tally.assert_variety();
    }
}
