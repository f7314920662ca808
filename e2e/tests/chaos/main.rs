//! A pool is rolled, and one node retired, while the operator is killed, its connections are cut, claims are cancelled
//! and workloads are scaled. Afterwards the whole history is checked against every promise.
//!
//! `CHAOS_SECONDS` sets how long the turmoil lasts, and `CHAOS_SEED` what it does.

mod promises;
mod turmoil;

use drydock_e2e::{
    busy_pool,
    clouds::{Clouds, Kind as Cloud, State as Power},
    operator::Operator,
    prelude::*,
    proxy::Proxy,
};
use fastrand::Rng;
use futures::future::join_all;

use crate::promises::Witness;

/// Two of these slots go to nodes that stay out throughout.
const LIMIT: usize = 4;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[tokio::test]
async fn every_promise_holds_with_one_operator() {
    chaos(&["--leader-elect=false"]).await;
}

#[tokio::test]
async fn every_promise_holds_with_a_leader_and_a_standby() {
    chaos(&["--leader-elect=true"; 2]).await;
}

async fn chaos(replicas: &[&str]) {
    let (seed, length) = (setting("CHAOS_SEED", 1), secs(setting("CHAOS_SECONDS", 30)));
    println!("CHAOS_SEED={seed}");
    let mut random = Rng::with_seed(seed);
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    let (proxy, clouds) = (Proxy::balancer(&lab).await, Clouds::start().await);
    let operators = join_all(replicas.iter().map(async |election| {
        let mut launch = clouds.operator("aws").kubeconfig(proxy.kubeconfig(&lab, user::OPERATOR));
        launch.args.push(election.to_string());
        let operator = Operator::new(&lab.cluster);
        operator.start_with(launch).await;
        operator
    }))
    .await;

    let mut pool = lab.busy_pool().await.to_vec();
    lab.deployment("elastic").on(&[&pool[0], &pool[1], &pool[2], &pool[3]]).starts_in(millis(400)).create().await;
    lab.deployment("flicker").on(&[&pool[0]]).starts_in(millis(400)).create().await;
    let [stuck, cordoned] = lab.nodes().await;
    lab.cordon(&cordoned).await;
    pool.push(cordoned);
    lab.bare_pod("bare").on(&[&stuck]).create().await;
    lab.deployment("neighbour").on(&[&stuck]).create().await;
    let vm = clouds.launch(Cloud::Ec2);
    let retiring = lab.node_on(&clouds, &vm).await;
    lab.create(lab.machine_manifest(&retiring, &vm, json!({}))).await;
    lab.until(MACHINE, &retiring, "it is bound", |machine| machine.is("Bound")).await;
    lab.policy(json!({"maxUnavailable": LIMIT})).await;
    let witness = Witness::start(&lab).await;
    let floors: Vec<_> = busy_pool::FLOORS
        .iter()
        .map(|(app, _, floor)| (*app, *floor))
        .chain([("elastic", 2), ("neighbour", 1)])
        .collect();
    let availability = join_all(floors.iter().map(|(app, _)| lab.watch_ready(app))).await;

    let blocked = lab.claim(&stuck, json!({})).await;
    blocked.becomes("Admitted").await;
    lab.delete(MACHINE, &retiring).await;
    let end = Instant::now() + length;
    let rolls = pool.iter().map(|node| turmoil::maintain(&lab, node, end, random.fork()));
    let rolls = join_all(rolls.collect::<Vec<_>>());
    let retirement = async {
        turmoil::until(end, "the provider is asked", async || !vm.calls().is_empty()).await;
        lab.stop_kubelet(&retiring);
        // Long enough for the kubelet's silence to be mistaken for a proof, if anything would.
        lab.stays(NODE, &retiring, secs(15), "its instance runs", |node| !node.is_terminating()).await;
        vm.finish();
        turmoil::until(end, "the Machine is gone", async || lab.find(MACHINE, &retiring).await.is_none()).await;
    };
    let work = async { tokio::join!(rolls, retirement, turmoil::strike(&lab, &operators, &proxy, end, random.fork())) };
    let (rolled, (), strikes) = tokio::select! {
        done = work => done,
        () = turmoil::tidy(&lab) => unreachable!(),
    };
    println!("{strikes} strikes; nodes were maintained {rolled:?} times");

    let alone = |claim: &Object| claim["status"]["pods"]["remaining"] == 1 && claim.blocker("Unmanaged").is_some();
    blocked.until("only the bare pod is left", alone).await;
    blocked.release().await;
    assert_eq!((vm.state(), lab.find(NODE, &retiring).await), (Power::Deleted, None));
    for ((app, floor), witness) in floors.into_iter().zip(availability) {
        let fewest = witness.fewest().await;
        assert!(fewest >= floor, "{app} was down to {fewest}");
    }
    witness.check(&lab, &retiring).await;
}
