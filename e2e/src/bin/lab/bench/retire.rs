use drydock_e2e::clouds::{Clouds, Kind as Cloud};
use drydock_e2e::history::History;
use drydock_e2e::prelude::*;
use futures::future::join_all;

use super::report::{at_most, median, seconds, table};

/// How long an instance takes to go off once asked. Its kubelet is among the first things to stop.
const SHUTDOWN: Duration = secs(15);

#[derive(Clone, Copy)]
enum Kubelet {
    StopsWithShutdown,
    /// The worst case: it renews its Lease just before the power goes.
    RunsToTheEnd,
}

async fn replaced_at(lab: &Lab, db: &Object, history: &History) -> Instant {
    let is_new = |pod: &Object| pod.uid() != db.uid();
    // Kubernetes alone can take longer than the lab's usual patience.
    while !lab.pods("db").await.iter().any(is_new) {
        tokio::time::sleep(secs(1)).await;
    }
    first(history, is_new).await
}

async fn first(history: &History, test: impl Fn(&Object) -> bool) -> Instant {
    let timeline = history.timeline(|objects| objects.iter().any(&test)).await;
    timeline.into_iter().find(|(_, passed)| *passed).expect("it has happened").0
}

async fn plain_delete(lab: Lab) -> Duration {
    let [node, _spare] = lab.nodes().await;
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    let pods = lab.record(POD, Select::app("db")).await;
    lab.stop_kubelet(&node);
    let deleted = Instant::now();
    lab.delete(NODE, &node).await;
    replaced_at(&lab, &db, &pods).await - deleted
}

/// The time to the replacement from the proof, and from the instance going off.
async fn retire(lab: Lab, clouds: &Clouds, kind: Cloud, kubelet: Kubelet) -> (Duration, Duration) {
    let vm = clouds.launch(kind);
    let (node, [_spare]) = (lab.node_on(clouds, &vm).await, lab.nodes().await);
    let db = lab.stateful_set("db").on(&[&node]).create_one().await;
    // The pod stays through the drain, as on a node that cannot confirm its end.
    lab.create(lab.machine_manifest(&node, &vm, json!({"drain": {"rules": [{"action": "Skip"}]}}))).await;
    lab.until(MACHINE, &node, "it is bound", |machine| machine.is("Bound")).await;
    let (pods, machine) = (lab.record(POD, Select::app("db")).await, lab.record(MACHINE, Select::name(&node)).await);

    lab.delete(MACHINE, &node).await;
    eventually("the provider is asked", async || vm.calls().first().copied()).await;
    if matches!(kubelet, Kubelet::StopsWithShutdown) {
        lab.stop_kubelet(&node);
    }
    // The random part keeps the end of the shutdown out of step with the operator's polling.
    tokio::time::sleep(SHUTDOWN + millis(fastrand::u64(..6000))).await;
    if matches!(kubelet, Kubelet::RunsToTheEnd) {
        lab.cluster.kubelets.switch(&node, true);
        tokio::time::sleep(millis(200)).await;
        lab.stop_kubelet(&node);
    }
    let off = Instant::now();
    vm.finish();

    let replaced = replaced_at(&lab, &db, &pods).await;
    (replaced - first(&machine, |machine| machine.is("InstanceOff")).await, replaced - off)
}

pub async fn run(runs: usize) {
    println!("How soon a StatefulSet's pod is re-created once its node's instance is off. The providers are fakes.");
    let (lab, clouds) =
        (Lab::dedicated(Options { operator: false, ..Options::default() }).await, Clouds::start().await);
    lab.operator().start_with(clouds.operator("aws,gce,azure,redfish")).await;
    let kubelets = [(Kubelet::StopsWithShutdown, "orderly shutdown"), (Kubelet::RunsToTheEnd, "kubelet up to the end")];
    let cases = kubelets.into_iter().flat_map(|kubelet| Cloud::ONE_PER_PROVIDER.map(|kind| (kind, kubelet)));

    // All of it is waiting, so the runs can share the clock.
    let retirements = join_all(cases.map(async |(kind, (kubelet, how))| {
        let times =
            join_all((0..runs).map(async |_| retire(lab.neighbour().await, &clouds, kind, kubelet).await)).await;
        (kind, how, median(times.iter().map(|time| time.0)), median(times.iter().map(|time| time.1)))
    }));
    let plain = join_all((0..runs).map(async |_| plain_delete(lab.neighbour().await).await));
    let (retirements, plain) = tokio::join!(retirements, plain);

    let plain = median(plain);
    let rows = retirements.iter().map(|(kind, how, from_proof, from_off)| {
        [
            format!("{kind:?}, {how}"),
            seconds(*from_proof),
            seconds(*from_off),
            format!("{:.1}", plain.div_duration_f64(*from_off)),
        ]
    });
    let baseline = ["kubectl delete node".into(), String::new(), seconds(plain), "1.0".into()];
    table(["", "from the proof", "from off", "times faster"], [baseline].into_iter().chain(rows));
    let slowest = retirements.iter().map(|(_, _, from_proof, _)| from_proof.as_secs_f64()).fold(0.0, f64::max);
    at_most("seconds from the proof, slowest row", slowest, 3.0);
    for (kind, how, _, from_off) in &retirements {
        let goal = if *kind == Cloud::Azure { 15.0 } else { 10.0 };
        at_most(&format!("seconds from off, {kind:?}, {how}"), from_off.as_secs_f64(), goal);
    }
}
