//! What would happen if some nodes were drained and given back, as many at a time as admission allows: `drydock plan`.

mod manifest;
mod report;
mod suggestion;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

pub use self::report::{Forecast, NodeForecast, NodeOutage, NodeVerdict, Outcome, PodForecast};
use self::suggestion::Suggestion;
use crate::{
    admission::{self, Hold, Verdict, Verdicts},
    api::{DrainSpec, NodeMaintenanceSpec, NodeMaintenanceStatus, marks},
    cluster::{
        World,
        model::{Claim, Meta, Node, Text},
    },
    drain::{
        Options,
        rehearsal::{Packing, Rehearsal},
    },
};

/// What is asked for each of the nodes.
#[derive(Default)]
pub struct Request {
    pub drain: DrainSpec,
    /// A Machine asks, so the node will not come back.
    pub retires: bool,
}

pub fn forecast(world: &World, nodes: &[Node], request: &Request, now: Timestamp) -> Forecast {
    let play = |packing, applied: &Suggestion| Roll::new(world, nodes, request, applied, packing, now).play();
    let none = Suggestion::default();
    let Played { mut forecasts, mut suggestion, room_is_scarce } = play(Packing::Usual, &none);
    for packing in [Packing::Tight, Packing::Loose].into_iter().filter(|_| room_is_scarce) {
        let other = play(packing, &none);
        // Which node is the one that runs out of room may differ too, so it is the roll as a whole that counts.
        if is_blocked_by_room(&other.forecasts) != is_blocked_by_room(&forecasts) {
            for (one, other) in forecasts.iter_mut().zip(&other.forecasts) {
                if one.lacks_room() || other.lacks_room() {
                    one.doubt_room();
                }
            }
        }
    }
    let mut outages: Vec<_> = forecasts.iter().flat_map(|node| node.outages.clone()).collect();
    // A rule that frees a pod on one node also holds for its siblings on the others, and changes the order of nodes.
    let mut applied = none;
    while suggestion != applied {
        applied = suggestion;
        let after = play(Packing::Usual, &applied);
        outages.extend(after.forecasts.into_iter().flat_map(|node| node.outages));
        suggestion = after.suggestion;
    }
    for it in &mut outages {
        it.once_unblocked = suggestion.lines.keys().any(|key| key.workload == it.outage.workload);
    }
    suggestion.note_outages(&outages);
    Forecast::new(forecasts, outages, manifest::to_yaml(&suggestion, nodes, world))
}

fn is_blocked_by_room(nodes: &[NodeForecast]) -> bool {
    nodes.iter().any(NodeForecast::lacks_room)
}

struct Played {
    /// In the order in which the nodes were named.
    forecasts: Vec<NodeForecast>,
    suggestion: Suggestion,
    room_is_scarce: bool,
}

struct Roll<'a> {
    nodes: &'a [Node],
    drain: &'a DrainSpec,
    /// What is taken to be in force from the start.
    applied: &'a Suggestion,
    suggestion: Suggestion,
    rehearsal: Rehearsal,
    now: Timestamp,
}

impl<'a> Roll<'a> {
    fn new(
        world: &World,
        nodes: &'a [Node],
        request: &'a Request,
        applied: &'a Suggestion,
        packing: Packing,
        now: Timestamp,
    ) -> Self {
        let drain = &request.drain;
        let patience = nodes.iter().map(|node| Options::resolve(Some(drain), node, world).patience.0).max();
        let mut rehearsal = Rehearsal::new(world, patience.unwrap_or_default(), packing, now);
        // Other people's claims that are still queued may never be admitted.
        for claim in world.claims.iter().filter(|claim| claim.grant().is_none()) {
            rehearsal.delete::<Claim>(&claim.meta);
        }
        nodes.iter().for_each(|node| rehearsal.put(claim_on(node, request, applied)));
        Self { nodes, drain, applied, suggestion: applied.clone(), rehearsal, now }
    }

    fn play(mut self) -> Played {
        let mut forecasts: HashMap<&Text, NodeForecast> = HashMap::new();
        let mut first_holds: Option<HashMap<&Text, Hold>> = None;
        let mut remaining: Vec<&Node> = self.nodes.iter().collect();
        for round in 1.. {
            let Some(next) = remaining.first().copied() else { break };
            let mut verdicts = admission::admit(&self.rehearsal.world, &Verdicts::new(), &[], self.now).verdicts;
            let (mut admitted, mut holds) = (Vec::new(), HashMap::new());
            for node in &remaining {
                match verdicts.remove(&*claim_name(node)) {
                    Some(Verdict::Held(hold)) => _ = holds.insert(&node.meta.name, hold),
                    _ => admitted.push(*node),
                }
            }
            let first_holds = first_holds.get_or_insert(holds);
            // A window opens some time, and so does a slot that another's claim holds.
            if admitted.is_empty() {
                admitted.push(next);
            }
            for node in &admitted {
                let forecast =
                    NodeForecast { round, queued: first_holds.remove(&node.meta.name), ..self.drain_node(node) };
                forecasts.insert(&node.meta.name, forecast);
            }
            admitted.iter().for_each(|node| self.rehearsal.give_back(&node.meta.name));
            remaining.retain(|node| !forecasts.contains_key(&node.meta.name));
        }
        Played {
            forecasts: self.nodes.iter().filter_map(|node| forecasts.remove(&node.meta.name)).collect(),
            suggestion: self.suggestion,
            room_is_scarce: self.rehearsal.room_is_scarce,
        }
    }

    /// Empties the node. Where a pod is blocked it notes that, and goes on as if its remedy had been applied.
    fn drain_node(&mut self, node: &Node) -> NodeForecast {
        let name = &node.meta.name;
        let mut forecast = NodeForecast::new(name);
        let mut in_force = self.applied.clone();
        loop {
            let options =
                Options::resolve_with(Some(self.drain), Some(&in_force.drain_spec()), node, &self.rehearsal.world);
            let mut played = self.rehearsal.drain(name, &options);
            if let Some((_, other)) = played.awaited_node() {
                forecast.note_departures(&played, &self.rehearsal);
                self.rehearsal.give_back(other);
                continue;
            }
            let (world, tried) = (&self.rehearsal.world, in_force.clone());
            for decision in played.held().filter(|decision| decision.blocker.is_some()) {
                // A pod that was blocked on one node is not held against each node that it would move to.
                if !Rehearsal::is_made_up(&decision.pod) || !self.suggestion.covers(decision) || tried.covers(decision)
                {
                    forecast.note_blocked(decision);
                }
                if tried.covers(decision) {
                    self.suggestion.note_overruled(decision);
                }
                self.suggestion.add(decision, world);
                in_force.add(decision, world);
            }
            let has_remedy = in_force != tried;
            if !has_remedy {
                for pod in played.held().map(|decision| decision.pod.clone()).collect::<Vec<_>>() {
                    self.rehearsal.remove_from(&mut played, &pod);
                }
            }
            forecast.note_departures(&played, &self.rehearsal);
            if !has_remedy {
                return forecast;
            }
        }
    }
}

/// No real claim has a space in its name.
fn claim_name(node: &Node) -> String {
    format!("plan {}", node.meta)
}

fn claim_on(node: &Node, request: &Request, applied: &Suggestion) -> Claim {
    // Admission knows of the suggestion only through the claim.
    let (mut drain, suggested) = (request.drain.clone(), applied.drain_spec());
    drain.rules.extend(suggested.rules);
    drain.unmanaged_pods = drain.unmanaged_pods.or(suggested.unmanaged_pods);
    let name = Text::from(claim_name(node));
    Claim {
        meta: Meta { name: name.clone(), uid: name, ..Meta::default() },
        node: node.meta.name.clone(),
        spec: NodeMaintenanceSpec { drain: Some(drain), ..Default::default() },
        labels: request.retires.then_some((marks::MACHINE, "")).into_iter().collect(),
        status: NodeMaintenanceStatus { queued_since: Some(MicroTime(Timestamp::UNIX_EPOCH)), ..Default::default() },
        ..Claim::default()
    }
}
