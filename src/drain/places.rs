//! The best place for a pod's replacement, counting nodes that are out of service for now.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{Drain, Wait, clock::Timer, leaving::overdue_at, pass::Pass};
use crate::{
    cluster::{
        Lookup, World,
        model::{Node, Pod},
    },
    placement::{self, Assume, Constraint, Fit, NodeIs, Scheduler},
};

/// A node that has not been Ready for this long is not about to be.
const GIVEN_UP: SignedDuration = SignedDuration::from_mins(10);
/// From the end of a pod that another must run beside until its successor has a node.
const PARTNER_SCHEDULING: SignedDuration = SignedDuration::from_secs(3);

/// Best first.
#[derive(Clone, Debug)]
pub(super) enum Place<'a> {
    /// A node in service fits it, or may.
    Open(&'a Node, Fit),
    Awaited(Wait),
    /// A node would take it if it had room, or if someone put it back into service.
    Withheld,
    /// Its own constraints rule out every other node. With the likeliest one's, if there is any other.
    Nowhere(Option<Fit>),
}

/// What the pod itself does while its replacement looks for a node.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Old {
    Leaves,
    Stays,
}

/// Why a node takes no pods, those that end soonest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Out {
    Recovering,
    Maintenance,
    /// Its drain waits for yet another node, which could be this one.
    WaitingMaintenance,
    Indefinitely,
    ForGood,
}

impl<'a> Pass<'a> {
    pub fn place_for(&self, pod: &Pod, old: Old) -> Place<'a> {
        let (world, here) = (self.world, self.node);
        let others = || world.nodes.iter().map(|node| &**node).filter(|node| node.meta.uid != here.meta.uid);
        let is_going = |other: &Pod| match other.meta.uid == pod.meta.uid {
            true => old == Old::Leaves,
            false => self.is_going(other) || overdue_at(other).is_some_and(|at| at > self.now),
        };
        let as_it_is = |node: &Node| if node.meta.uid == here.meta.uid { NodeIs::Cordoned } else { NodeIs::Unchanged };
        let soon = Assume { gone: &is_going, node: &as_it_is, handover: old == Old::Stays };
        let (scheduler, mut likeliest, mut away) = (Scheduler::new(pod, world, soon), None, Vec::new());
        let mut note = |miss: Fit| likeliest = likeliest.take().into_iter().chain([miss]).min();
        for node in others() {
            match out_of_service(node, pod, self) {
                Some(Out::ForGood) => {}
                Some(out) => away.push((out, node)),
                None => match scheduler.fit(node) {
                    fit if fit.is_possible() => return Place::Open(node, fit),
                    miss => note(miss),
                },
            }
        }

        let is_drained_away = |other: &Pod| !other.is_on(&here.meta.name) && will_be_drained(other, world);
        let gone = |other: &Pod| is_going(other) || is_drained_away(other);
        let back = |node: &Node| if node.meta.uid == here.meta.uid { NodeIs::Cordoned } else { NodeIs::Back };
        let scheduler = Scheduler::new(pod, world, Assume { gone: &gone, node: &back, ..soon });
        let mut is_withheld = false;
        away.sort_by_key(|(out, _)| *out);
        for (out, node) in away {
            let fit = scheduler.fit(node);
            if !fit.is_possible() {
                note(fit);
            } else if let Some(wait) = self.wait_for(node, out) {
                return Place::Awaited(wait);
            } else {
                is_withheld = true;
            }
        }
        match likeliest {
            Some(Fit::NoRoom(_)) => Place::Withheld,
            _ if is_withheld => Place::Withheld,
            likeliest => Place::Nowhere(likeliest),
        }
    }

    /// Whether its ResourceClaims, if it has any, have been looked up.
    pub fn knows_devices_of(&self, pod: &Pod) -> bool {
        pod.placement.device_claims.is_empty()
            || self.clock.look_up(Lookup::DeviceClaims(pod.meta.namespace.clone()), self.started, self.world).is_some()
    }

    /// The wait for a node that some pod is already on.
    pub fn wait_for_node_of(&self, pod: &Pod) -> Option<Wait> {
        let node = self.world.node_of_pod(pod).filter(|node| node.meta.uid != self.node.meta.uid && !node.ready)?;
        self.wait_for(node, out_of_service(node, pod, self)?)
    }

    fn wait_for(&self, node: &Node, out: Out) -> Option<Wait> {
        let name = node.meta.name.clone();
        match out {
            Out::Maintenance | Out::WaitingMaintenance => Some(Wait::Return { node: name }),
            Out::Recovering => {
                let until = self.clock.timer(&node.meta.uid, Timer::Recovery, self.options.patience.0)?;
                let taint = node.passing_taints().next().filter(|_| node.ready);
                let from = taint.map_or("is not Ready".into(), |taint| format!("has the taint {}", taint.key));
                Some(Wait::Recovery { node: name, from, until })
            }
            Out::Indefinitely | Out::ForGood => None,
        }
    }

    /// A pod that must run beside another is not tied to this node just because the other has yet to move.
    pub fn await_partner(&self, pod: &Pod, place: &Place) -> Result<(), Wait> {
        if !matches!(place, Place::Nowhere(Some(Fit::Excluded(Constraint::Affinity)))) {
            return Ok(());
        }
        let is_partner = |other: &&Arc<Pod>| {
            let is_mutual = other.maker() == pod.maker() || placement::is_drawn_to(other, pod, self.world);
            placement::is_drawn_to(pod, other, self.world) && !is_mutual && self.stays(other).is_none()
        };
        if let Some(partner) = self.world.pods.by(&self.node.meta.name).iter().find(is_partner) {
            return Err(Wait::Partner { pod: partner.meta.to_string() });
        }
        match self.clock.timer(&pod.meta.uid, Timer::Partner, PARTNER_SCHEDULING) {
            Some(_) => Err(Wait::Scheduling { pod: pod.meta.to_string() }),
            None => Ok(()),
        }
    }

    pub fn fits_when_this_node_is_back(&self, pod: &Pod) -> bool {
        let here = self.node;
        let gone = |other: &Pod| other.is_on(&here.meta.name) && self.stays(other).is_none();
        let node = |node: &Node| if node.meta.uid == here.meta.uid { NodeIs::Back } else { NodeIs::Unchanged };
        Scheduler::new(pod, self.world, Assume { gone: &gone, node: &node, handover: false }).fit(here) == Fit::Fits
    }

    /// Whether an autoscaler could help a pod whose best `place` is none, by adding a node like this one.
    pub fn one_more_node_would_do(&self, pod: &Pod, place: &Place) -> bool {
        // An autoscaler is not made to buy a node just so that pods are evenly spread for the length of a reboot.
        if self.node.provider_id.is_none() || matches!(place, Place::Nowhere(Some(Fit::Excluded(Constraint::Spread)))) {
            return false;
        }
        let (here, mut twin) = (self.node, self.node.clone());
        let is_own = |key: &str, value: &str| key == "kubernetes.io/hostname" || *value == *here.meta.name;
        twin.meta.name = "<new node>".into();
        twin.labels =
            here.labels.iter().map(|(key, value)| (key, if is_own(key, value) { "<new>" } else { value })).collect();
        let assume = Assume { node: &|_| NodeIs::Back, ..Assume::NOTHING };
        Scheduler::new(pod, self.world, assume).fit(&twin).is_possible()
    }
}

impl Drain<'_> {
    /// Whether any other node could take the pod some day, room and its neighbours aside.
    pub(super) fn has_alternative(&self, pod: &Pod) -> bool {
        self.alternatives(pod).next().is_some()
    }

    /// Whether one could without a person's help.
    pub(super) fn has_alternative_in_sight(&self, pod: &Pod) -> bool {
        let is_in_sight = |out: Out| out == Out::Maintenance;
        self.alternatives(pod).any(|node| out_of_service(node, pod, self).is_none_or(is_in_sight))
    }

    fn alternatives(&self, pod: &Pod) -> impl Iterator<Item = &Node> {
        let others = self.world.nodes.iter().map(|node| &**node).filter(|node| node.meta.uid != self.node.meta.uid);
        others.filter(|node| node.meta.deleted.is_none() && placement::suits(pod, node, self.world))
    }
}

fn out_of_service(node: &Node, pod: &Pod, drain: &Drain) -> Option<Out> {
    let claims = || drain.world.claims.by(&node.meta.name).iter().filter(|claim| claim.grant().is_some());
    if node.meta.deleted.is_some() || node.is_shutting_down() || claims().any(|claim| claim.retires_node()) {
        return Some(Out::ForGood);
    }
    let is_cordoned_by_another = node.unschedulable && !node.cordoned_by_us;
    if is_cordoned_by_another || claims().any(|claim| claim.drain_grant().is_none()) {
        return Some(Out::Indefinitely);
    }
    if node.unschedulable || claims().next().is_some() {
        let waits = claims().any(|claim| claim.awaited_nodes().next().is_some());
        return Some(if waits { Out::WaitingMaintenance } else { Out::Maintenance });
    }
    if node.not_ready_since.is_some_and(|since| drain.now.duration_since(since) > GIVEN_UP) {
        return Some(Out::Indefinitely);
    }
    let is_usable = node.ready && node.passing_taints().all(|taint| pod.placement.tolerates(taint));
    (!is_usable).then_some(Out::Recovering)
}

/// Whether a drain that has yet to finish is going to move the pod.
fn will_be_drained(pod: &Pod, world: &World) -> bool {
    let claims = pod.node.as_ref().map_or(&[][..], |node| world.claims.by(node));
    claims.iter().any(|claim| claim.is_draining()) && !pod.mirror && !world.is_daemon(pod)
}
