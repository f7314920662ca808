//! Someone who answers a Stalled claim by doing just what its blockers say.

use std::collections::HashMap;

use drydock_e2e::prelude::*;
use jiff::Timestamp;
use tokio::time::sleep;

use crate::oracle::Fault;
use crate::record::Recorder;
use crate::scene::Scene;

/// Nobody is paged for a condition that clears sooner.
const REACTION: Duration = secs(2);
/// How long a blocker may go on asking for a remedy that it has been given.
const EFFECT: Duration = secs(12);

/// One time that a person was needed.
pub struct Call {
    pub node: String,
    pub workload: String,
    pub reason: String,
    pub remedy: String,
    pub message: String,
    pub at: Timestamp,
}

#[derive(Default)]
pub struct Person {
    pub calls: Vec<Call>,
    pub faults: Vec<Fault>,
}

impl Person {
    /// It never returns.
    pub async fn attend(&mut self, lab: &Lab, scene: &Scene, recorder: &Recorder) {
        let mut asking_since = HashMap::new();
        loop {
            sleep(millis(200)).await;
            let cluster = recorder.present();
            let mut asking = HashMap::new();
            for claim in cluster.all(CLAIM).filter(|claim| claim.is("Stalled") && claim.has_observed("Stalled")) {
                for blocker in claim.items("/status/blockers").iter().filter(|blocker| blocker["needsAction"] == true) {
                    let text = |field: &str| blocker[field].as_str().unwrap_or_default().to_owned();
                    let Some(shape) = scene.shape_named_in(&text("pod")) else { continue };
                    let call = Call {
                        node: claim.node().into(),
                        workload: shape.name.clone(),
                        reason: text("reason"),
                        remedy: text("remedy"),
                        message: text("message"),
                        at: Timestamp::now(),
                    };
                    let key = (call.node.clone(), call.workload.clone(), call.remedy.clone());
                    let since = asking_since.get(&key).copied().unwrap_or_else(Instant::now);
                    asking.insert(key, since);
                    if since.elapsed() >= REACTION {
                        self.answer(lab, recorder, claim.name(), call).await;
                    }
                }
            }
            asking_since = asking;
        }
    }

    async fn answer(&mut self, lab: &Lab, recorder: &Recorder, claim: &str, mut call: Call) {
        let earlier = |remedy: &str| {
            self.calls.iter().find(|it| it.node == call.node && it.workload == call.workload && it.remedy == remedy)
        };
        if earlier(LAST_RESORT).is_some() {
            return;
        }
        let complaint = match earlier(&call.remedy) {
            Some(earlier) if call.at < earlier.at + EFFECT => return,
            Some(_) => Some(format!("the remedy {} did not help", call.remedy)),
            None if call.remedy.is_empty() => Some("a blocker needs a person and has no remedy".into()),
            None => None,
        };
        if let Some(complaint) = complaint {
            let text = format!("{}: {complaint}: {}: {}", call.node, call.reason, call.message);
            self.faults.push(Fault::new(text).about(&call.workload).at(call.at));
            call.remedy = LAST_RESORT.into();
        }
        recorder.note(format!("a person applies {} for {} to the claim on {}", call.remedy, call.workload, call.node));
        let Some(claim) = lab.find(CLAIM, claim).await else { return };
        let rules = |action: &str| {
            let selector = json!({"matchLabels": {"app": call.workload}});
            let rule = json!({"namespaces": [lab.name], "podSelector": selector, "action": action});
            json!([&[rule], claim.items("/spec/drain/rules")].concat())
        };
        let drain = match call.remedy.as_str() {
            "EvictUnmanaged" => json!({"unmanagedPods": "Evict"}),
            "DiscardEmptyDir" => json!({"emptyDir": "Evict"}),
            LAST_RESORT => json!({"emptyDir": "Evict", "rules": rules("Delete")}),
            remedy => json!({"rules": rules(remedy.strip_suffix("Rule").expect("a documented remedy"))}),
        };
        match lab.try_patch(CLAIM, claim.name(), json!({"spec": {"drain": drain}})).await {
            Err(refusal) if refusal.code != 404 => {
                self.faults.push(Fault::new(format!("the remedy {} is refused: {}", call.remedy, refusal.message)));
            }
            _ => {}
        }
        self.calls.push(call);
    }
}

/// Goes past everything, so that the rest of a seed is still tried after a remedy has failed.
const LAST_RESORT: &str = "the last resort";
