//! What else happens during a roll. Its pauses are part of the load, not waits for a result.

use drydock_e2e::{operator::Operator, prelude::*};
use fastrand::Rng;
use tokio::time::sleep;

use crate::record::Recorder;
use crate::scene::{Owner, Probe, Scene, Shape};

/// It ends, so that a roll which only turmoil keeps moving is seen to hang.
const STRIKES: usize = 12;

pub async fn strike(lab: &Lab, scene: &Scene, operator: &Operator, recorder: &Recorder, mut random: Rng) {
    let healthy = |shape: &&Shape| shape.controller().is_some() && shape.probe == Probe::Passes;
    for revision in 2..STRIKES + 2 {
        sleep(millis(random.u64(100..2000))).await;
        let cluster = recorder.present();
        let is_moving =
            |shape: &&Shape| cluster.active_pods(&shape.name).iter().any(|pod| cluster.is_cordoned(pod.node()));
        let mut targets: Vec<_> = scene.workloads.iter().filter(healthy).collect();
        // The races are with workloads that a drain is at work on.
        if targets.iter().any(is_moving) {
            targets.retain(is_moving);
        }
        match (random.u8(..10), random.choice(&targets)) {
            (0..4, Some(shape)) => scale(lab, shape, &mut random).await,
            (4..7, Some(shape)) if can_roll_out(shape) => roll_out(lab, shape, revision).await,
            (4..7, Some(shape)) => scale(lab, shape, &mut random).await,
            _ => {
                recorder.note("the operator is killed");
                operator.kill().await;
                sleep(millis(random.u64(..800))).await;
                operator.start().await;
                recorder.note_restart();
            }
        }
    }
}

async fn scale(lab: &Lab, shape: &Shape, random: &mut Rng) {
    // More replicas than at first might have no volume, or no node that their constraints allow.
    let can_grow = shape.volume.is_none() && !shape.has_hard_constraint();
    let replicas = random.usize(1..=shape.nodes.len() + if can_grow { 2 } else { 0 });
    lab.patch(shape.controller().expect("it has replicas"), &shape.name, json!({"spec": {"replicas": replicas}})).await;
}

/// A surge that finds no node would leave the rollout stuck with or without a drain.
fn can_roll_out(shape: &Shape) -> bool {
    match &shape.owner {
        Owner::Deployment(strategy) => strategy["type"] == "Recreate" || !shape.has_hard_constraint(),
        Owner::StatefulSet { .. } => true,
        _ => false,
    }
}

async fn roll_out(lab: &Lab, shape: &Shape, revision: usize) {
    let template = json!({"metadata": {"annotations": {REVISION: revision.to_string()}}});
    lab.patch(shape.controller().expect("it has replicas"), &shape.name, json!({"spec": {"template": template}})).await;
}

/// The annotation that a rollout changes in a template.
pub const REVISION: &str = "example.com/revision";
