//! Each case drains node `a`, and reads as a cluster and what happens to its pods.

mod floors;
mod handover;
mod losses;
mod order;
mod requests;
mod routes;
mod tasks;

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{DrainSpec, marks},
    cluster::{Answer, Lookup, World, model::*},
    fixtures::*,
};

struct Case {
    world: World,
    spec: Value,
    ledger: Ledger,
    second: i64,
    forced: bool,
}

fn case(build: impl FnOnce(&mut World) -> &mut World) -> Case {
    let mut world = World::with_nodes(&["b", "c"]);
    build(world.node("a", taken_out()));
    world.looked_up.insert(Lookup::Quotas(NAMESPACE.into()), Answer { at: at(0), ..Answer::default() });
    Case { world, spec: json!({}), ledger: Ledger::default(), second: 0, forced: false }
}

impl Case {
    fn with(self, spec: Value) -> Self {
        Self { spec, ..self }
    }

    fn options(&self, node: &Node) -> Options {
        Options::resolve(Some(&serde_json::from_value::<DrainSpec>(self.spec.clone()).unwrap()), node, &self.world)
    }

    fn plan(&self, node: &str) -> Plan {
        let (world, node) = (&self.world, self.world.nodes.named(node).unwrap());
        let (options, ledger) = (&self.options(node), &self.ledger);
        Drain { world, node, options, ledger, started: at(0), forced: self.forced, now: at(self.second) }.plan()
    }

    fn on(&self, node: &str) -> String {
        describe(&self.plan(node))
    }

    #[track_caller]
    fn is(&self, expected: &str) -> &Self {
        assert_eq!(self.on("a"), expected);
        self
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        let messages: Vec<_> = self.plan("a").blockers().map(ToString::to_string).collect();
        assert!(messages.iter().any(|message| message.contains(words)), "{messages:#?}");
        self
    }

    #[track_caller]
    fn costs(&self, expected: &str) -> &Self {
        let outages: Vec<_> = self.plan("a").outages().map(|it| format!("{} {}", it.workload, it.message)).collect();
        assert!(outages.iter().any(|outage| outage.contains(expected)), "{outages:#?}");
        self
    }

    fn undo(&self, plans: &[&Plan]) -> String {
        let (world, ledger, node) = (&self.world, &self.ledger, self.world.nodes.named("a").unwrap());
        let options = &self.options(node);
        describe(
            &Drain { world, node, options, ledger, started: at(0), forced: false, now: at(self.second) }.undo(plans),
        )
    }

    /// Gives the answer to a lookup, as of now.
    fn finds(&mut self, lookup: Lookup, answer: Answer) -> &mut Self {
        self.world.looked_up.insert(lookup, Answer { at: at(self.second), ..answer });
        self
    }

    /// Sends what the plan calls for, and takes this answer to each.
    fn answer(&mut self, outcome: Outcome) -> &mut Self {
        for decision in self.plan("a").decisions {
            if let Some(action) = &decision.action {
                self.ledger.begin(&decision, action, &self.world, at(self.second));
                self.ledger.finish(&decision.pod.meta.uid, outcome.clone(), at(self.second));
            }
        }
        self
    }

    /// Lets time pass, with the timers that the present plan has started.
    fn after(&mut self, seconds: i64) -> &mut Self {
        self.ledger.set_timers(&"a".into(), self.plan("a").timers);
        self.second += seconds;
        self
    }
}

/// For each pod: its action, its blocker ("!" if that needs a person), both, "Stay", or "-".
fn describe(plan: &Plan) -> String {
    let word = |value: String| value.split(|c: char| !c.is_alphabetic()).next().unwrap().to_string();
    let describe = |decision: &Decision| {
        let action = decision.action.iter().map(|action| word(format!("{action:?}")));
        let parts: Vec<_> = action
            .chain(
                decision
                    .blocker
                    .iter()
                    .map(|blocker| format!("{:?}{}", blocker.reason, if blocker.needs_action { "!" } else { "" })),
            )
            .collect();
        if parts.is_empty() { if decision.has_to_leave() { "-" } else { "Stay" }.into() } else { parts.join("+") }
    };
    plan.decisions.iter().map(describe).collect::<Vec<_>>().join(" ")
}

fn plain() -> Value {
    json!({})
}

fn terminating(grace: i64) -> Value {
    json!({"metadata": {"deletionTimestamp": at(grace), "deletionGracePeriodSeconds": grace}})
}

fn rule(action: &str) -> Value {
    json!({"rules": [{"namespaces": [NAMESPACE], "action": action}]})
}

fn released() -> Value {
    let record = json!({"podTemplateHash": "rs", "owner": replica_of("web")["metadata"]["ownerReferences"][0]});
    [labelled(json!({"app": "web"})), annotated(marks::HANDOVER, &record.to_string())]
        .iter()
        .fold(owned_by("Deployment", "web"), merged)
}

/// `web-0` is released, and `web-1` replaces it on this node, or on none.
fn handing_over(node: &str, pod: Value, replacement: Value) -> Case {
    case(|w| {
        w.deployment("web", &["a"], plain()).pod("web-0", "a", &[released(), pod.clone()]);
        w.pod("web-1", node, &[replica_of("web"), pod, replacement])
    })
}

fn object<T: serde::de::DeserializeOwned>(name: &str, fields: Value) -> T {
    serde_json::from_value(manifest(NAMESPACE, name, &[fields])).unwrap()
}
