//! One look at a node: plan for each of its claims, and send what the plans call for.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::{
    Controller, events, outages,
    standing::{Standing, State},
    status::Facts,
};
use crate::{
    api::{BlockerReason, OnTimeout, Stage},
    cluster::{
        Event, World,
        model::{Meta, Node, Pod, Text, UNSCHEDULED},
    },
    drain::{
        Decision, Drain, Ledger, Options, Plan,
        rehearsal::{Packing, Rehearsal},
        replica_counts,
    },
    text::some_of,
};

const SOON: SignedDuration = SignedDuration::from_millis(20);
/// How long a binding that the scheduler chose before it saw the cordon is waited for.
const LATE_BINDING: SignedDuration = SignedDuration::from_secs(1);
/// For changes to nodes, volumes and other claims, which are many and seldom matter.
const FLEET_DELAY: Duration = Duration::from_millis(250);
const ROOM_RECHECK: Duration = Duration::from_secs(2);

pub struct View {
    pub node: Option<Arc<Node>>,
    pub claims: Vec<Facts>,
    /// Released pods are being given back, or requests for the node's pods are still in flight.
    pub unsettled: bool,
    pub recheck_at: Option<Timestamp>,
    pub idle_pace: Duration,
    pub now: Timestamp,
}

/// The node and its pods, read past every cache.
pub struct LiveRead {
    pub node: Option<Node>,
    pub pods: Vec<Pod>,
}

/// How often a claim that only waits has its wording refreshed: all of them together, five times a second.
pub fn idle_pace(world: &World) -> Duration {
    Duration::from_millis(200)
        .saturating_mul(world.claims.count().try_into().unwrap_or(u32::MAX))
        .max(Duration::from_secs(1))
}

impl Controller {
    /// Planning and sending happen under one lock, so that each drain counts what every other has sent.
    pub(super) fn observe(&self, name: &Text, live: Option<&LiveRead>) -> View {
        let (world, now) = (self.cluster.cache.world(), Timestamp::now());
        let standings: Vec<_> = {
            let admission = self.admission.lock();
            let claims = world.claims.by(name).iter().filter(|claim| !claim.is_finalized());
            claims.map(|claim| Standing::of(claim, admission.verdicts.get(&claim.meta.uid), &world, now)).collect()
        };
        let mut ledger = self.ledger.lock();
        let binding_late = self.may_be_binding_late(name, &world, now);
        let mut rechecks = vec![binding_late.then(|| now + SOON), ledger.settle_doubts(now)];

        let mut claims = Vec::new();
        for standing in standings {
            let facts = Facts { binding_late, ..plan_for(standing, &world, &ledger, live, now) };
            let active = facts.standing.draining_since().is_some() && facts.standing.is_cordoned();
            if let Some(plan) = &facts.plan {
                self.follow(name, plan, active, &world, &ledger);
                if active {
                    rechecks.push(self.dispatch(name, plan, |it| facts.has_stored(it), &world, &mut ledger, now));
                    self.announce_outages(&facts.standing, plan, &ledger);
                }
            }
            claims.push(facts);
        }

        let draining = claims.iter().filter(|facts| facts.standing.draining_since().is_some());
        let drains: Vec<_> = draining.filter_map(|facts| facts.plan.as_ref()).collect();
        let undo = plan_undo(name, &claims, &drains, &world, &ledger, now);
        if !undo.decisions.is_empty() {
            self.follow(name, &undo, true, &world, &ledger);
            rechecks.push(self.dispatch(name, &undo, |_| true, &world, &mut ledger, now));
        }
        ledger.set_timers(name, drains.iter().chain([&&undo]).flat_map(|plan| plan.timers.clone()).collect());
        if drains.is_empty() {
            claims.iter().for_each(|facts| self.announce_requested_evictions(&facts.standing, &world, &ledger));
            ledger.forget_node(name);
        }
        let unsettled = !undo.decisions.is_empty() || world.pods.by(name).iter().any(|pod| ledger.in_flight(pod));
        claims.iter_mut().for_each(|facts| facts.undo_blockers = undo.blockers().cloned().collect());
        let recheck_at = rechecks.into_iter().flatten().min();
        View {
            node: world.nodes.named(name).cloned(),
            claims,
            unsettled,
            recheck_at,
            idle_pace: idle_pace(&world),
            now,
        }
    }

    /// Sends the actions of the decisions that are `cleared`. Returns when to look again.
    fn dispatch(
        &self,
        name: &Text,
        plan: &Plan,
        cleared: impl Fn(&Decision) -> bool,
        world: &World,
        ledger: &mut Ledger,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let mut recheck_at = plan.recheck_at;
        for decision in plan.decisions.iter().filter(|decision| cleared(decision)) {
            match &decision.action {
                Some(action) if ledger.has_room_for(&decision.pod) => {
                    ledger.begin(decision, action, world, now);
                    self.send(decision.pod.clone(), action.clone());
                }
                Some(_) => recheck_at = Some(now + SOON),
                None => {}
            }
        }
        plan.lookups.iter().for_each(|lookup| self.lookups.wake((lookup.clone(), name.clone())));
        recheck_at
    }

    /// Asks to be woken by whatever could change the plan. Changes on the node itself always wake it.
    fn follow(&self, name: &Text, plan: &Plan, active: bool, world: &World, ledger: &Ledger) {
        let delay = if active { Duration::ZERO } else { idle_pace(world) };
        self.take_interest(name, &Text::default(), delay.max(FLEET_DELAY));
        let held =
            plan.decisions.iter().filter(|decision| decision.has_to_leave() && !ledger.may_be_going(&decision.pod));
        held.for_each(|decision| self.take_interest(name, &decision.pod.meta.namespace, delay));
        // Any pod anywhere may be what frees the room.
        if plan.decisions.iter().any(Decision::waits_for_room) {
            self.nodes.wake_in(name.clone(), ROOM_RECHECK.max(delay));
        }
    }

    /// Whether a pod that was waiting for the scheduler at the moment of the cordon is waiting still.
    fn may_be_binding_late(&self, name: &Text, world: &World, now: Timestamp) -> bool {
        let cordoned = self.notes.lock().get(name).and_then(|notes| notes.cordoned);
        cordoned.is_some_and(|(at, version)| {
            let mut waiting = world.pods.by(&UNSCHEDULED).iter();
            now < at + LATE_BINDING
                && waiting.any(|pod| pod.is_active() && pod.trouble.is_none() && pod.meta.version < version)
        })
    }

    /// Status names an outage as soon as it is foreseen. The Event says that it has begun.
    fn announce_outages(&self, standing: &Standing, plan: &Plan, ledger: &Ledger) {
        let (claim, mut notes) = (&standing.claim, self.notes.lock());
        let announced = &mut notes.entry(claim.node.clone()).or_default().announced_outages;
        let begun = plan.decisions.iter().filter(|it| ledger.in_flight(&it.pod)).filter_map(|it| it.outage.as_ref());
        let news: Vec<_> = begun.filter(|outage| announced.insert((outage.workload.clone(), outage.effect))).collect();
        events::of_outages(&news).into_iter().for_each(|event| self.announce(claim, event));
    }

    /// A webhook that refused an eviction may have begun to move the pod, and nothing calls that back.
    fn announce_requested_evictions(&self, standing: &Standing, world: &World, ledger: &Ledger) {
        let claim = &standing.claim;
        let was_asked = |pod: &&Arc<Pod>| {
            let mut denials = claim.status.blockers.iter().filter(|it| it.reason == BlockerReason::EvictionDenied);
            ledger.was_denied(pod) || denials.any(|blocker| blocker.subject() == pod.meta.to_string())
        };
        let asked = some_of(world.pods.by(&claim.node).iter().filter(was_asked).map(|pod| &pod.meta));
        if claim.drain_grant().is_none() || asked.is_empty() {
            return;
        }
        if self.notes.lock().entry(claim.node.clone()).or_default().announced_requests.insert(claim.meta.uid.clone()) {
            let message = format!("These pods were asked to leave, and a webhook may still be moving them: {asked}.");
            self.announce(claim, Event::warning("EvictionsRequested", message));
        }
    }
}

pub fn plan_for(standing: Standing, world: &World, ledger: &Ledger, live: Option<&LiveRead>, now: Timestamp) -> Facts {
    let mut facts = Facts::new(standing);
    let Standing { claim, node, options, state } = &facts.standing;
    let since = facts.standing.draining_since();
    if let (Some(node), State::Planned | State::Admitted(_)) = (node, state) {
        let forced = options.on_timeout == OnTimeout::Force && facts.standing.timed_out(now);
        let drain = Drain { world, node, options, ledger, started: since.unwrap_or(now), forced, now };
        facts.proven = live.is_some_and(|live| {
            let cordoned = live.node.as_ref().is_some_and(|live| live.meta.uid == node.meta.uid && live.unschedulable);
            cordoned && live.pods.iter().all(|pod| drain.stays(pod).is_some())
        });
        facts.plan = Some(match claim.spec.stage {
            Stage::Planned => {
                let mut rehearsal = Rehearsal::new(world, options.patience.0, Packing::Usual, now);
                rehearsal.drain(&node.meta.name, options).into_preview()
            }
            Stage::Cordon | Stage::Drain => drain.plan(),
        });
    }
    let drain = facts.plan.as_ref().filter(|_| claim.spec.stage == Stage::Drain);
    facts.replica_counts = replica_counts::to_store(claim, drain, world, ledger, now);
    facts.departed = outages::departed(claim, world, ledger);
    facts
}

/// Released pods are given back even if their claim, or their Node, has gone.
fn plan_undo(name: &Text, claims: &[Facts], drains: &[&Plan], world: &World, ledger: &Ledger, now: Timestamp) -> Plan {
    if world.pods.by(name).iter().all(|pod| pod.handover.is_none()) {
        return Plan::default();
    }
    let absent = Node { meta: Meta { name: name.clone(), ..Meta::default() }, ..Node::default() };
    let node = world.nodes.named(name).map_or(&absent, |node| node);
    let options =
        &Options::resolve(claims.first().and_then(|facts| facts.standing.claim.spec.drain.as_ref()), node, world);
    let started = claims.iter().filter_map(|facts| facts.standing.claim.drain_grant()).map(|grant| grant.at.0).min();
    Drain { world, node, options, ledger, started: started.unwrap_or_default(), forced: false, now }.undo(drains)
}
