use drydock_e2e::prelude::*;

use super::drainers::Drainer::{Floor, Kubectl, Preserve};
use super::report::{at_least, at_most, table};
use super::stage::Stage;

async fn load(lab: &Lab, node: &String) {
    lab.deployment("web").on(&[node; 12]).starts_in(secs(2)).create().await;
    lab.budget("web", json!({"maxUnavailable": 1})).await;
}

pub async fn run(runs: usize) {
    println!(
        "12 pods behind `maxUnavailable: 1`, with the default `maxSurge`; a replacement takes 2 s to become Ready."
    );
    let drainers = [Preserve, Floor, Kubectl];
    let samples = Stage::new().await.compare(runs, drainers.map(|drainer| drainer.on(load).with_downtime())).await;
    let rows = drainers.iter().zip(&samples).map(|(drainer, sample)| {
        [drainer.name().into(), sample.fewest_ready.to_string(), sample.most_running.to_string()]
    });
    table(["In any run", "Fewest Ready", "Most running"], rows);
    let [drydock, floor, kubectl] = samples;
    println!("- kubectl's time over drydock's: {:.2}", kubectl.times(&drydock));
    at_least("the floor's time over drydock's", floor.times(&drydock), 3.0);
    at_least("drydock's fewest Ready", drydock.fewest_ready as f64, 11.0);
    at_most("drydock's most running", drydock.most_running as f64, 15.0);
}
