//! Asks `drydock plan`, and takes its suggestion.

use drydock_e2e::{prelude::*, process::Output};

use crate::oracle::Fault;

pub struct Plan(Object);

impl Plan {
    pub async fn ask(lab: &Lab, nodes: &[String]) -> Result<Self, Fault> {
        let output = run(lab, "--output=json", nodes).await;
        let Ok(json) = serde_json::from_str(&output.stdout) else {
            return Err(Fault::new(format!("`plan` printed no JSON: {output:?}")));
        };
        let plan = Self(Object(json));
        if output.code != Some(i32::from(plan.is_blocked())) {
            return Err(Fault::new(format!("`plan` exited with {:?} for:\n{plan}", output.code)));
        }
        Ok(plan)
    }

    /// Applies what `plan --suggest` prints. Returns that, and the plan as it is then.
    pub async fn apply_suggestion(lab: &Lab, nodes: &[String]) -> Result<(String, Self), Fault> {
        let suggested = run(lab, "--suggest", nodes).await;
        let policy = suggested.stdout;
        let applied = lab.kubectl(&["apply", "-f", &lab.file("suggestion.yaml", &policy)]).await;
        if applied.code != Some(0) {
            let errors = suggested.stderr + &applied.stderr;
            return Err(Fault::new(format!("the suggestion cannot be applied: {errors}{policy}")));
        }
        let plan = Self::ask(lab, nodes).await?;
        if plan.is_blocked() {
            return Err(Fault::new(format!("the plan is blocked after its own suggestion:\n{policy}\n{plan}")));
        }
        Ok((policy, plan))
    }

    pub fn is_blocked(&self) -> bool {
        self.0["blocked"] == true
    }

    pub fn verdict(&self, node: &str) -> &str {
        let node = self.0.items("/nodes").iter().find(|it| it["node"] == node);
        node.map_or("", |node| text(&node["verdict"]))
    }

    pub fn has_doubts(&self) -> bool {
        self.0.items("/nodes").iter().any(|node| node["verdict"] == "Unknown" || node["doubts"][0].is_string())
    }

    /// Each with its node.
    pub fn blockers(&self) -> Vec<(&str, Blocker)> {
        let mut blockers = Vec::new();
        for node in self.0.items("/nodes") {
            for pod in node["pods"].as_array().into_iter().flatten().filter(|pod| pod["blocker"].is_object()) {
                let blocker: Blocker = serde_json::from_value(pod["blocker"].clone()).expect("a blocker");
                blockers.push((text(&node["node"]), Blocker { pod: text(&pod["pod"]).into(), ..blocker }));
            }
        }
        blockers
    }

    /// Each workload, as `Kind namespace/name`, with the effect on it.
    pub fn outages(&self) -> Vec<(&str, &str)> {
        self.0.items("/outages").iter().map(|outage| (text(&outage["workload"]), text(&outage["effect"]))).collect()
    }
}

pub fn needs_consent(blocker: &Blocker) -> bool {
    ["Unmanaged", "LocalData"].contains(&blocker.reason.as_str())
}

async fn run(lab: &Lab, flag: &str, nodes: &[String]) -> Output {
    lab.drydock(&["plan", flag].into_iter().chain(nodes.iter().map(String::as_str)).collect::<Vec<_>>()).await
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for node in self.0.items("/nodes") {
            let doubts = node["doubts"].as_array().into_iter().flatten().map(|doubt| format!("; {}", text(doubt)));
            writeln!(f, "  {}: {}{}", text(&node["node"]), text(&node["verdict"]), doubts.collect::<String>())?;
        }
        for (node, blocker) in self.blockers() {
            writeln!(f, "  blocker on {node}: {} {}: {}", blocker.reason, blocker.pod, blocker.message)?;
        }
        for outage in self.0.items("/outages") {
            let [effect, workload, node, message] =
                ["effect", "workload", "node", "message"].map(|it| text(&outage[it]));
            writeln!(f, "  outage on {node}: {effect} {workload}: {message}")?;
        }
        Ok(())
    }
}
