use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use drydock_e2e::kubelet::Fault;
use drydock_e2e::object::merged;
use drydock_e2e::operator::Launch;
use drydock_e2e::prelude::*;
use futures::StreamExt;

use super::drainers::Drainer::BudgetsOnly;
use super::full_node::load;
use super::report::{at_most, median, seconds, table};
use super::stage::{Sample, Stage};

const EVENTS: usize = 50_000;
const PER_SECOND: u32 = 500;
const STUCK_PODS: usize = 500;

/// Writes Warning Events at a steady rate until it is dropped. Each has a name and a message of its own, and every
/// fifth is about a pod that does not exist.
struct Storm {
    written: Arc<AtomicUsize>,
    _task: tokio::task::JoinSet<()>,
}

impl Storm {
    fn start(api: Api, pods: Vec<Object>) -> Self {
        let (written, mut task) = (Arc::new(AtomicUsize::new(0)), tokio::task::JoinSet::new());
        let (counter, start) = (written.clone(), tokio::time::Instant::now());
        task.spawn(async move {
            let (api, pods, counter) = (&api, &pods, &counter);
            let write = |number: u32| async move {
                tokio::time::sleep_until(start + secs(1) * number / PER_SECOND).await;
                let id = format!("{:032x}", fastrand::u128(..));
                let event = Fault::Sandbox.event_about(&pods[fastrand::usize(..pods.len())], &id, 1);
                let message = format!("Failed to create pod sandbox {id}: {}", "no addresses are left. ".repeat(12));
                let about = if number.is_multiple_of(5) { json!({"uid": id}) } else { json!({}) };
                api.create(merged(event, json!({"message": message, "involvedObject": about}))).await;
                counter.fetch_add(1, Ordering::Relaxed);
            };
            futures::stream::iter(0..).for_each_concurrent(8, write).await;
        });
        Self { written, _task: task }
    }

    fn written(&self) -> usize {
        self.written.load(Ordering::Relaxed)
    }
}

/// From sending the Event that reaches the cap to seeing the pod stopped.
async fn reaction(lab: &Lab, node: &String, name: String) -> Duration {
    let pod = lab.bare_pod(&name).on(&[node]).state(State::Pending).create_one().await;
    lab.show_fault(&pod, Fault::Sandbox).await;
    let start = Instant::now();
    lab.create(Fault::Sandbox.event_about(&pod, "last", 10)).await;
    lab.until(POD, &name, "it is stopped", |pod| pod["spec"]["activeDeadlineSeconds"] == 1).await;
    start.elapsed()
}

fn peak_mebibytes(lab: &Lab) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", lab.operator().process().expect("a run").id()));
    let peak = status
        .expect("it runs")
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().trim_end_matches(" kB").parse::<f64>().ok());
    peak.expect("a peak") / 1024.0
}

async fn drain(stage: &Stage, runs: usize, name: &str) -> Sample {
    let [sample] = stage.compare(runs, [BudgetsOnly.on(load).called(name)]).await;
    sample
}

pub async fn run(runs: usize) {
    println!(
        "{EVENTS} Warning Events about {STUCK_PODS} stuck pods, {PER_SECOND} a second, beside a drain of 110 pods."
    );
    let stage = Stage::new().await;
    let lab = &stage.0;
    let launch = |mode: &str| Launch::args(&["--start-min-age=0s", "--start-guard", mode]);
    lab.operator().start_with(launch("enforce")).await;
    // The failures stay on a few of the nodes, so the guard stops pods and does not just report.
    let nodes = lab.many_nodes(10).await;
    let mut reactions = Vec::new();
    for run in 0..runs {
        reactions.push(reaction(lab, &nodes[0], format!("probe{run}")).await);
    }
    let mut pods = Vec::new();
    for number in 0..STUCK_PODS {
        let pod = lab.bare_pod(&format!("stuck{number}")).on(&[&nodes[number % 3]]).state(State::Pending);
        pods.push(pod.create_one().await);
        lab.show_fault(&pods[number], Fault::Sandbox).await;
    }
    let calm = drain(&stage, runs, "no storm").await;
    let calm_memory = peak_mebibytes(lab);

    let (audit, start, storm) = (lab.audit(), Instant::now(), Storm::start(lab.api.clone(), pods));
    let guarded = drain(&stage, runs, "storm").await;
    while storm.written() < EVENTS {
        tokio::time::sleep(millis(100)).await;
    }
    let (events, lasted, storm_memory) = (storm.written(), start.elapsed(), peak_mebibytes(lab));
    let writes = audit.by(user::OPERATOR).iter().filter(|it| it.is_write() && it.namespace == lab.name).count();

    lab.operator().start_with(launch("off")).await;
    let unguarded = drain(&stage, runs, "storm, guard off").await;
    drop(storm);

    lab.operator().start_with(launch("enforce")).await;
    let after_restart = reaction(lab, &nodes[0], "after-restart".into()).await;

    let memory = |mebibytes: f64| format!("{mebibytes:.1} MiB");
    let rows = [
        ("Events written", format!("{events} in {}", seconds(lasted))),
        ("The guard's writes in that time", writes.to_string()),
        ("Peak memory before the storm", memory(calm_memory)),
        ("Peak memory after it", memory(storm_memory)),
        ("Peak memory of a restart that lists it all", memory(peak_mebibytes(lab))),
        ("From that restart to the first stop", seconds(after_restart)),
    ];
    table(["", "Measured"], rows.map(|(what, value)| [what.into(), value]));
    at_most("seconds from the cap to the stop, with no storm", median(reactions).as_secs_f64(), 1.0);
    at_most("the guard's writes a second", writes as f64 / lasted.as_secs_f64(), 11.0);
    at_most("the drain's time in the storm over its time with no storm", guarded.times(&calm), 1.2);
    at_most("the drain's time in the storm, guard on over guard off", guarded.times(&unguarded), 1.2);
}
