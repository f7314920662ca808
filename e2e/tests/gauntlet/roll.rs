//! Sees the nodes through their maintenance, and notices when that has stopped moving.

use std::collections::{BTreeSet, HashSet};

use drydock_e2e::{nodes::uuid, prelude::*, process::Process};
use fastrand::Rng;
use futures::future::join_all;
use tokio::time::sleep;

use crate::oracle::Fault;
use crate::record::{Recorder, Snapshot};

const PASSING_TAINT: &str = "node.cilium.io/agent-not-ready";
/// The longest that a task runs or that patience lasts, the 10 s in which a drain must ask for a person, and slack.
const STANDSTILL: Duration = secs(30);
/// For a roll that keeps moving and gets nowhere.
const LONGEST: Duration = secs(300);

pub struct Roll<'a> {
    pub lab: &'a Lab,
    pub recorder: &'a Recorder,
    pub nodes: &'a [String],
    /// Nodes may come back with a passing taint.
    pub taints: bool,
}

impl Roll<'_> {
    pub async fn through_claims(&self, random: Rng) -> Result<(), Fault> {
        for node in self.nodes {
            self.lab.claim(node, json!({"returnWhen": {"rebooted": true}})).await;
        }
        tokio::select! {
            () = self.reboot_each(true, random) => Ok(()),
            fault = self.until_it_hangs() => Err(fault),
        }
    }

    pub fn spawn_command(&self) -> Process {
        let nodes = self.nodes.iter().map(String::as_str);
        let args: Vec<_> = ["roll", "--wait-for-reboot"].into_iter().chain(nodes).chain(["--", "true"]).collect();
        self.lab.spawn_drydock(&args)
    }

    pub async fn through_command(&self, random: Rng) -> Result<(), Fault> {
        let command = self.spawn_command();
        let succeeds = async {
            let output = command.wait_for(LONGEST * 2).await;
            match output.code {
                Some(0) => Ok(()),
                code => Err(Fault::new(format!("`roll` exited with {code:?}:\n{}{}", output.stdout, output.stderr))),
            }
        };
        let reboots = async {
            self.reboot_each(false, random).await;
            Ok(())
        };
        tokio::select! {
            outcome = async { tokio::try_join!(succeeds, reboots) } => outcome.map(|_| ()),
            fault = self.until_it_hangs() => Err(fault),
        }
    }

    async fn reboot_each(&self, releases: bool, mut random: Rng) {
        let trips: Vec<_> = self.nodes.iter().map(|node| self.reboot(node, releases, random.fork())).collect();
        join_all(trips).await;
    }

    /// A deleted claim holds its node until it has rebooted, so that is when both kinds of requester are done.
    async fn reboot(&self, node: &str, releases: bool, mut random: Rng) {
        if releases {
            self.until(|cluster| cluster.claim_on(node).is_some_and(|claim| claim.is("Ready"))).await;
            let cluster = self.recorder.present();
            self.lab.delete(CLAIM, cluster.claim_on(node).expect("only we delete it").name()).await;
        }
        let is_released = |claim: &Object| claim.is_terminating() && claim["status"]["firstReadyAt"].is_string();
        self.until(|cluster| cluster.claim_on(node).is_some_and(is_released)).await;
        self.lab.make_unreachable(node).await;
        sleep(millis(random.u64(200..1200))).await;
        let tainted = self.taints && random.bool();
        if tainted {
            self.set_passing_taint(node, true).await;
        }
        self.lab.bring_back(node, json!({"bootID": uuid()})).await;
        if tainted {
            sleep(millis(random.u64(500..2000))).await;
            self.set_passing_taint(node, false).await;
        }
        self.until(|cluster| cluster.claim_on(node).is_none()).await;
    }

    /// [`Roll::until_it_hangs`] is its limit.
    async fn until(&self, test: impl Fn(&Snapshot) -> bool) {
        while !test(&self.recorder.present()) {
            sleep(millis(100)).await;
        }
    }

    async fn set_passing_taint(&self, name: &str, present: bool) {
        eventually("the node's taints are written", async || {
            let node = self.lab.node(name).await;
            let mut taints = node.items("/spec/taints").to_vec();
            taints.retain(|taint| taint["key"] != PASSING_TAINT);
            if present {
                taints.push(json!({"key": PASSING_TAINT, "effect": "NoSchedule"}));
            }
            let patch = json!({"metadata": {"resourceVersion": node.version()}, "spec": {"taints": taints}});
            self.lab.try_patch(NODE, name, patch).await.ok()
        })
        .await;
    }

    async fn until_it_hangs(&self) -> Fault {
        let (began, mut moved, mut seen) = (Instant::now(), Instant::now(), HashSet::new());
        loop {
            sleep(millis(500)).await;
            let cluster = self.recorder.present();
            // A state that was seen before is no progress, or claims that take turns to give way would count as some.
            if seen.insert((progress(&cluster), self.recorder.restarts())) {
                moved = Instant::now();
            }
            let how = if moved.elapsed() > STANDSTILL {
                format!("nothing has moved for {STANDSTILL:?}")
            } else if began.elapsed() > LONGEST {
                format!("it is still going after {LONGEST:?}")
            } else {
                continue;
            };
            let claims: Vec<_> = cluster.all(CLAIM).map(crate::report::describe_claim).collect();
            let mut fault = Fault::new(format!("the roll hangs: {how}\n    {}", claims.join("\n    ")));
            fault.workload = cluster.all(CLAIM).flat_map(Object::blockers).next().map(|blocker| blocker.pod);
            return fault;
        }
    }
}

fn progress(cluster: &Snapshot) -> BTreeSet<String> {
    let pods = cluster.all(POD).map(|pod| format!("{} {} {}", pod.uid(), pod.phase(), pod.is_serving()));
    let claims = cluster
        .all(CLAIM)
        .map(|claim| format!("{} {} {}", claim.uid(), claim.phase(), claim["metadata"]["generation"]));
    pods.chain(claims).collect()
}
