//! Sets the same scene for every run, measures one drain on it, and clears it away.

use std::collections::BTreeSet;

use drydock_e2e::audit::Audit;
use drydock_e2e::prelude::*;
use futures::future::LocalBoxFuture;

use super::drainers::Drainer;
use super::report::{median, seconds, table};

/// One cluster and operator, kept for all runs of a benchmark.
pub struct Stage(pub Lab);

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Duration,
    pub finished: bool,
    /// Every request of the drainer's, watches and Events included.
    pub requests: usize,
    pub watches: usize,
    /// Summed over the workloads: for how long each had no Ready pod.
    pub downtime: Duration,
    /// Summed over the workloads too. Of several runs, these two are the worst and not the median.
    pub fewest_ready: usize,
    pub most_running: usize,
}

impl Sample {
    pub fn times(&self, other: &Self) -> f64 {
        self.time.div_duration_f64(other.time)
    }
}

/// One way of draining one load.
pub struct Contender {
    name: String,
    drainer: Drainer,
    load: Box<Load>,
    watched: bool,
}

type Load = dyn for<'b> Fn(&'b Lab, &'b String) -> LocalBoxFuture<'b, ()>;

impl Drainer {
    /// `load` gets the node to fill.
    pub fn on(self, load: impl AsyncFn(&Lab, &String) + Copy + 'static) -> Contender {
        let load: Box<Load> = Box::new(move |lab, node| Box::pin(async move { load(lab, node).await }));
        Contender { name: self.name().into(), drainer: self, load, watched: false }
    }
}

impl Contender {
    pub fn called(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Also measures downtime and counts pods, at the price of a watch for each workload.
    pub fn with_downtime(self) -> Self {
        Self { watched: true, ..self }
    }
}

impl Stage {
    pub async fn new() -> Self {
        Self(Lab::dedicated(Options { name: "bench".into(), ..Options::default() }).await)
    }

    /// Prints and returns each contender's medians. They take turns, in an order that rotates, so that a noisy minute
    /// hits all of them.
    pub async fn compare<const N: usize>(&self, runs: usize, contenders: [Contender; N]) -> [Sample; N] {
        let mut samples: [Vec<Sample>; N] = std::array::from_fn(|_| Vec::new());
        for run in 0..runs {
            for turn in (0..N).map(|turn| (turn + run) % N) {
                samples[turn].push(self.measure(&contenders[turn]).await);
            }
        }
        let medians = samples.each_ref().map(|samples| Sample {
            time: median(samples.iter().map(|sample| sample.time)),
            finished: samples.iter().all(|sample| sample.finished),
            requests: median(samples.iter().map(|sample| sample.requests)),
            watches: median(samples.iter().map(|sample| sample.watches)),
            downtime: median(samples.iter().map(|sample| sample.downtime)),
            fewest_ready: samples.iter().map(|sample| sample.fewest_ready).min().expect("at least one run"),
            most_running: samples.iter().map(|sample| sample.most_running).max().expect("at least one run"),
        });
        let rows = contenders.iter().zip(&samples).zip(medians).map(|((contender, samples), median)| {
            let mut times: Vec<_> = samples.iter().map(|sample| sample.time).collect();
            times.sort();
            let time =
                if median.finished { seconds(median.time) } else { format!("stuck at {}", seconds(median.time)) };
            let range = format!("{} to {}", seconds(times[0]), seconds(times[runs - 1]));
            [contender.name.clone(), time, range, median.requests.to_string(), median.watches.to_string()]
        });
        table(["", "Time", "Range", "Requests", "Of which watches"], rows);
        medians
    }

    async fn measure(&self, contender: &Contender) -> Sample {
        let lab = self.0.neighbour().await;
        let [node, _, _] = lab.nodes().await;
        (contender.load)(&lab, &node).await;
        let mut witnesses = Vec::new();
        if contender.watched {
            let pods = lab.pods_on(&node).await;
            for app in pods.iter().filter_map(|pod| pod.label("app")).collect::<BTreeSet<_>>() {
                witnesses.push(lab.watch_ready(app).await);
            }
        }
        lab.stop_placing().await;
        settle().await;

        let audit = self.0.audit();
        let (time, finished) = contender.drainer.drain(&lab, &node).await;
        let (requests, watches) = count(&audit, contender.drainer.user()).await;

        let all_ready = |pods: &[Object]| pods.iter().all(Object::is_serving);
        lab.until_all(POD, Select::All, "the replacements are Ready", all_ready).await;
        let (mut downtime, mut fewest_ready, mut most_running) = (Duration::ZERO, 0, 0);
        for witness in witnesses {
            downtime += witness.downtime().await;
            fewest_ready += witness.fewest().await;
            most_running += witness.most_running().await;
        }
        clear(lab).await;
        Sample { time, finished, requests, watches, downtime, fewest_ready, most_running }
    }
}

/// Lets the controllers finish the writes that setting the scene caused.
pub async fn settle() {
    tokio::time::sleep(secs(2)).await;
}

/// A user's requests, and the watches among them. The pause takes in what it sends just after it is done.
pub async fn count(audit: &Audit, user: &str) -> (usize, usize) {
    tokio::time::sleep(millis(250)).await;
    let requests = audit.by(user);
    (requests.len(), requests.iter().filter(|request| request.verb == "watch").count())
}

/// Removes a run's claims, workloads and nodes, so that the next run meets the same cluster.
pub async fn clear(lab: Lab) {
    for claim in lab.list(CLAIM, Select::All).await.iter().filter(|claim| claim.name().starts_with(&lab.name)) {
        lab.claim_named(claim.name()).release().await;
    }
    for kind in [BUDGET, DEPLOYMENT, STATEFUL_SET] {
        lab.call("DELETE", &lab.collection(kind), &Value::Null).await.expect("the lab may delete");
    }
    lab.until_all(POD, Select::All, "the pods are gone", <[_]>::is_empty).await;
    for node in lab.list(NODE, lab.pool()).await {
        lab.delete(NODE, node.name()).await;
    }
    lab.delete(POLICY, &lab.name).await;
}
