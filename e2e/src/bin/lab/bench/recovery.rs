//! From a fault in mid-drain until that drain is Ready. Its last steps are inside the time.

use drydock_e2e::midway::Midway;
use drydock_e2e::operator::{Launch, Operator};
use drydock_e2e::prelude::*;
use drydock_e2e::process::Signal;
use drydock_e2e::proxy::{Gateway, Proxy};

use super::report::{at_most, median, seconds, table};

struct Fault {
    name: &'static str,
    goal: f64,
    times: Vec<Duration>,
}

/// Strikes at a random moment of the pings, watches and renewals, since the time depends on where it falls.
async fn time(lab: &Lab, strike: impl AsyncFnOnce()) -> Duration {
    let (midway, claim) = Midway::reach(lab).await;
    tokio::time::sleep(millis(fastrand::u64(..6000))).await;
    strike().await;
    let start = Instant::now();
    midway.go_on().await;
    claim.ready().await;
    start.elapsed()
}

async fn repeat(name: &'static str, goal: f64, runs: usize, once: impl AsyncFn() -> Duration) -> Fault {
    let mut times = Vec::new();
    for _ in 0..runs {
        times.push(once().await);
    }
    Fault { name, goal, times }
}

fn report(faults: &[Fault]) {
    let worst = |fault: &Fault| fault.times.iter().max().copied().unwrap_or_default();
    let row = |fault: &Fault| [fault.name.into(), seconds(median(fault.times.clone())), seconds(worst(fault))];
    table(["", "Time", "Worst"], faults.iter().map(row));
    for fault in faults {
        at_most(&format!("worst seconds, {}", fault.name), worst(fault).as_secs_f64(), fault.goal);
    }
}

fn electing() -> Launch {
    Launch::args(&["--leader-elect"])
}

pub async fn connections(runs: usize) {
    println!("From a fault on the operator's connection until a waiting drain is Ready.");
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    let (proxy, gateway) = (Proxy::balancer(&lab).await, Gateway::start(&lab, user::OPERATOR).await);
    lab.operator().start_with(electing().kubeconfig(proxy.kubeconfig(&lab, user::OPERATOR))).await;
    let reset = repeat("connection reset", 10.0, runs, async || time(&lab, async || proxy.reset()).await).await;
    let silent = repeat("connection silent", 10.0, runs, async || time(&lab, async || proxy.go_silent()).await).await;
    let outage = async || {
        proxy.stop_answering();
        tokio::time::sleep(secs(12)).await;
        proxy.recover();
    };
    let mute = repeat("end of 12 s without answers", 10.0, runs, async || time(&lab, outage).await).await;
    lab.operator().terminate().await;
    lab.operator().start_with(electing().kubeconfig(gateway.kubeconfig(&lab))).await;
    let stall = async || gateway.stall_watches("pods");
    let stalled = repeat("one watch stalled", 10.0, runs, async || time(&lab, stall).await).await;
    report(&[reset, silent, mute, stalled]);
}

pub async fn failover(runs: usize) {
    println!("From a signal to the leader until the standby has made a waiting drain Ready.");
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    let takeover = async |signal| {
        let (leader, standby) = (lab.operator(), Operator::new(&lab.cluster));
        leader.start_with(electing()).await;
        eventually("it leads", async || leader.is_leading().await.then_some(())).await;
        standby.start_with(electing()).await;
        let took = time(&lab, async || leader.process().expect("it runs").signal(signal)).await;
        standby.terminate().await;
        took
    };
    let terminated = repeat("SIGTERM", 2.0, runs, async || takeover(Signal::TERM).await).await;
    let killed = repeat("kill -9", 20.0, runs, async || takeover(Signal::KILL).await).await;
    report(&[terminated, killed]);
}
