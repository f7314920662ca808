//! One look at a node: plan for each of its claims, and send what the plans call for.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::{
    Controller,
    standing::{Standing, State},
    status::Facts,
};
use crate::{
    api::{OnTimeout, Stage},
    cluster::{
        Event, World,
        model::{Node, Pod, Text, UNSCHEDULED},
    },
    drain::{Drain, Ledger, Plan, Route, preview},
    text::some_of,
};

const SOON: SignedDuration = SignedDuration::from_millis(20);
/// How long a binding that the scheduler chose before it saw the cordon is waited for.
const LATE_BINDING: SignedDuration = SignedDuration::from_secs(1);
/// For changes to nodes, volumes and other claims, which are many and seldom matter.
const FLEET_DELAY: Duration = Duration::from_millis(250);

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
                    self.announce_downtime(&facts.standing, plan);
                    rechecks.push(self.dispatch(plan, &mut ledger, now));
                }
            }
            claims.push(facts);
        }

        let draining = claims.iter().filter(|facts| facts.standing.draining_since().is_some());
        let drains: Vec<_> = draining.filter_map(|facts| facts.plan.as_ref()).collect();
        let undo = Plan::undo(name, &drains, &world, &ledger, now);
        if !undo.decisions.is_empty() {
            self.follow(name, &undo, true, &world, &ledger);
            rechecks.push(self.dispatch(&undo, &mut ledger, now));
        }
        if drains.is_empty() {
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

    /// Returns when to look again.
    fn dispatch(&self, plan: &Plan, ledger: &mut Ledger, now: Timestamp) -> Option<Timestamp> {
        let mut recheck_at = plan.recheck_at;
        for decision in &plan.decisions {
            match &decision.action {
                Some(action) if ledger.has_room_for(&decision.pod) => {
                    ledger.begin(decision, action, now);
                    self.send(decision.pod.clone(), action.clone());
                }
                Some(_) => recheck_at = Some(now + SOON),
                None => {}
            }
        }
        recheck_at
    }

    /// Asks to be woken by whatever could change the plan. Changes on the node itself always wake it.
    fn follow(&self, name: &Text, plan: &Plan, active: bool, world: &World, ledger: &Ledger) {
        let delay = if active { Duration::ZERO } else { idle_pace(world) };
        self.take_interest(name, &Text::default(), delay.max(FLEET_DELAY));
        let held =
            plan.decisions.iter().filter(|decision| decision.has_to_leave() && !ledger.may_be_going(&decision.pod));
        held.for_each(|decision| self.take_interest(name, &decision.pod.meta.namespace, delay));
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

    fn announce_downtime(&self, standing: &Standing, plan: &Plan) {
        let mut notes = self.notes.lock();
        let announced = &mut notes.entry(standing.claim.node.clone()).or_default().announced_pods;
        let mut pods_by_cause = BTreeMap::<_, Vec<_>>::new();
        for decision in plan.decisions.iter().filter(|decision| decision.action.is_some() && decision.blocker.is_none())
        {
            if let Route::Evict(_, Some(downtime)) = &decision.route
                && announced.insert(decision.pod.meta.uid.clone())
            {
                pods_by_cause.entry(downtime.to_string()).or_default().push(&decision.pod.meta);
            }
        }
        for (cause, pods) in pods_by_cause {
            self.announce(
                &standing.claim,
                Event::warning("WorkloadDown", format!("Evicting {}: {cause}.", some_of(pods))),
            );
        }
    }
}

pub fn plan_for(standing: Standing, world: &World, ledger: &Ledger, live: Option<&LiveRead>, now: Timestamp) -> Facts {
    let (options, since) = (&standing.options, standing.draining_since());
    let planned =
        standing.node.as_deref().filter(|_| matches!(standing.state, State::Planned | State::Admitted(_))).map(
            |node| {
                let forced = options.on_timeout == OnTimeout::Force && standing.timed_out(now);
                let drain = Drain { world, node, options, ledger, started: since.unwrap_or(now), forced, now };
                let proven = live.is_some_and(|live| {
                    let cordoned =
                        live.node.as_ref().is_some_and(|live| live.meta.uid == node.meta.uid && live.unschedulable);
                    cordoned && live.pods.iter().all(|pod| drain.stays(pod).is_some())
                });
                let plan = if standing.claim.spec.stage == Stage::Drain {
                    drain.plan()
                } else {
                    preview::plan(node, options, world, now)
                };
                (plan, proven)
            },
        );
    let (plan, proven) = planned.unzip();
    Facts { plan, proven: proven.unwrap_or_default(), ..Facts::new(standing) }
}
