//! Rolls six nodes that run a folder of manifests, and compares the outages with the plan's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use drydock_e2e::{install, kubelet::SCRIPT, object::merged, operator::Operator, prelude::*};
use fastrand::Rng;
use jiff::Timestamp;

use crate::build::provision;
use crate::oracle::{Fault, leftovers};
use crate::plan::Plan;
use crate::record::{History, Recorder, Snapshot};
use crate::report::Timeline;
use crate::roll::Roll;
use crate::scene::ZONE;

const ZONES: [&str; 3] = ["a", "b", "c"];

/// Returns a summary, and what went wrong.
pub async fn run(folder: &Path) -> (String, Vec<Fault>) {
    let lab = Lab::dedicated(Options { placement: false, ..crate::options() }).await;
    let everywhere = lab.in_namespace("");
    let mut nodes = Vec::new();
    for zone in ZONES.iter().cycle().take(6) {
        nodes.push(lab.node_with(json!({"metadata": {"labels": {ZONE: zone}}, "spec": {"taints": null}})).await);
    }
    apply(&lab, folder).await;
    settle(&everywhere).await;
    let (recorder, operator) = (Recorder::start(&everywhere).await, Operator::new(&lab.cluster));
    operator.start().await;

    let plan = match plan(&lab, &nodes).await {
        Ok(plan) => plan,
        Err(fault) => return ("nothing was rolled".into(), vec![fault]),
    };
    let (first, began) = (recorder.present(), Instant::now());
    let roll = Roll { lab: &lab, recorder: &recorder, nodes: &nodes, taints: false };
    let rolled = roll.through_command(Rng::with_seed(1)).await;
    let how = format!(
        "the roll {} after {} s",
        if rolled.is_ok() { "finished" } else { "stopped" },
        began.elapsed().as_secs()
    );
    let mut faults: Vec<_> = rolled.err().into_iter().collect();
    if faults.is_empty() {
        settle(&everywhere).await;
        faults.extend(leftovers::marks(&first, &recorder.present()));
    }
    let history = recorder.finish().await;

    let named: BTreeSet<_> = plan.outages().into_iter().filter(|(_, it)| *it == "Down").map(|(name, _)| name).collect();
    let down = outages(&history);
    for (workload, times) in &down {
        println!("went down: {workload}, {times} times");
        if !named.contains(workload.as_str()) {
            faults.push(Fault::new(format!("{workload} went down, and the plan did not say so")));
        }
    }
    if !faults.is_empty() {
        println!("{}{}", Timeline::of(&history).up_to(Timestamp::now(), None, usize::MAX), operator.log());
    }
    let (workloads, blockers) = (serving(&first).len(), plan.blockers().len());
    let counts = format!("{workloads} workloads, {blockers} blockers and {} outages in the default plan", named.len());
    (format!("{counts}; {how}; {} went down", down.len()), faults)
}

/// The default plan. Its suggestion is applied, if it has one.
async fn plan(lab: &Lab, nodes: &[String]) -> Result<Plan, Fault> {
    let plan = Plan::ask(lab, nodes).await?;
    println!("The default plan:\n{plan}");
    if plan.is_blocked() {
        let (suggestion, after) = Plan::apply_suggestion(lab, nodes).await?;
        println!("{suggestion}\nThe plan with that policy:\n{after}");
        let observed = |policies: &[Object]| policies.iter().all(|policy| policy.has_observed("Valid"));
        lab.until_all(POLICY, Select::All, "the operator has seen the suggestion", observed).await;
    }
    Ok(plan)
}

async fn apply(lab: &Lab, folder: &Path) {
    let entries = std::fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut files: Vec<_> = entries.map(|entry| entry.expect("a readable folder").path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"));
    files.sort();
    let read = |file| install::documents(&std::fs::read_to_string(file).expect("a readable manifest"));
    let mut objects: Vec<_> = files.iter().flat_map(read).filter(Value::is_object).collect();
    assert!(!objects.is_empty(), "{} holds no manifest", folder.display());
    objects.sort_by_key(|object| object["kind"] != "Namespace");
    // Pods that started in no time would hide an eviction that comes too early.
    let script = Script { start_ms: 1000, stop_ms: 200, ..Script::default() }.annotation();
    for mut object in objects {
        if object["spec"]["template"].is_object() {
            object = merged(object, json!({"spec": {"template": {"metadata": {"annotations": {SCRIPT: script}}}}}));
        }
        match lab.in_namespace("default").try_create(object.clone()).await {
            // Several products may bring the same namespace.
            Err(refusal) if refusal.code != 409 => panic!("creating {object}: {refusal:?}"),
            _ => {}
        }
    }
}

/// Gives each claim a volume, a zone at a time, until every workload has all of its pods.
async fn settle(api: &Api) {
    let mut volumes = 0;
    eventually("every workload is available", async || {
        for claim in api.list(VOLUME_CLAIM, Select::All).await.iter().filter(|claim| claim.phase() == "Pending") {
            // The ordinal keeps a StatefulSet's volumes in different zones, in whichever order they are asked for.
            let ordinal = claim.name().rsplit('-').next().and_then(|ordinal| ordinal.parse().ok());
            provision(api, claim, ZONE, ZONES[ordinal.unwrap_or(volumes) % ZONES.len()]).await;
            volumes += 1;
        }
        let controllers = [api.list(DEPLOYMENT, Select::All).await, api.list(STATEFUL_SET, Select::All).await].concat();
        let is_available =
            |it: &Object| it["spec"]["replicas"] == it["status"]["availableReplicas"].as_u64().unwrap_or(0);
        let is_counted = |budget: &Object| budget["status"]["currentHealthy"] == budget["status"]["expectedPods"];
        let budgets = api.list(BUDGET, Select::All).await;
        (controllers.iter().all(is_available) && budgets.iter().all(is_counted)).then_some(())
    })
    .await;
}

/// How often each workload lost its last serving pod.
fn outages(history: &History) -> BTreeMap<String, usize> {
    let mut down = BTreeMap::new();
    history.replay(|_, write, before| {
        let Some(pod) = before.previous(write).filter(|pod| write.kind == POD.1 && pod.is_serving()) else { return };
        if (write.gone || !write.object.is_serving())
            && let Some(workload) = workload_of(before, pod)
            && serving(before)[&workload] == 1
        {
            *down.entry(workload).or_default() += 1;
        }
    });
    down
}

fn serving(cluster: &Snapshot) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for workload in cluster.all(POD).filter(|pod| pod.is_serving()).filter_map(|pod| workload_of(cluster, pod)) {
        *counts.entry(workload).or_default() += 1;
    }
    counts
}

/// As `Kind namespace/name`, if the pod is a replica.
fn workload_of(cluster: &Snapshot, pod: &Object) -> Option<String> {
    let parent = cluster.all(REPLICA_SET).find(|set| set.uid() == pod.text("/metadata/ownerReferences/0/uid"));
    let child = parent.filter(|set| !set.items("/metadata/ownerReferences").is_empty()).unwrap_or(pod);
    let (kind, name) = (child.text("/metadata/ownerReferences/0/kind"), child.text("/metadata/ownerReferences/0/name"));
    (!["", "DaemonSet", "Job"].contains(&kind)).then(|| format!("{kind} {}/{name}", pod.namespace()))
}
