//! Where a pod's replacement could run: a pure model of the scheduler's filters.
//!
//! It answers for the cluster as it is, or as it would be with some pods gone and some nodes back. The real scheduler
//! has the last word, so whatever is not modelled is [`Fit::Unknown`].

mod inter_pod;
mod room;
mod spread;
mod volumes;

#[cfg(test)]
mod tests;

use std::{borrow::Cow, fmt, sync::Arc};

pub use self::inter_pod::is_drawn_to;
use self::{inter_pod::InterPod, spread::Skew};
use crate::{
    api::{Selector, marks::TEMPLATE_HASH},
    cluster::{
        World,
        model::{CORDON_TAINT, Labels, Node, Pod, Text, is_passing},
    },
};

/// The variants are in the order in which they overrule each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Fits,
    Unknown(Unmodelled),
    /// Other workloads are in the way, which a person could change.
    NoRoom(Shortage),
    /// The pod's own constraints rule the node out.
    Excluded(Constraint),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unmodelled {
    OwnScheduler,
    /// It would fit only if pods of a lower priority made way.
    Preemption,
    /// A claim that is missing, not bound or being deleted, an ephemeral volume, a disk that is written straight into
    /// the pod, or a node that has no attachment to spare until an unused volume is detached.
    Volume,
    /// A ResourceClaim that is not allocated.
    Device,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    Resource(Text),
    HostPort,
    Attachments,
    /// By the anti-affinity of a pod that is there.
    Repelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Constraint {
    Spread,
    AntiAffinity,
    Affinity,
    HostPort,
    Device,
    Volume,
    Taint,
    NodeSelector,
}

/// How the cluster is taken to differ from what it is.
#[derive(Clone, Copy)]
pub struct Assume<'a> {
    pub gone: &'a dyn Fn(&Pod) -> bool,
    pub node: &'a dyn Fn(&Node) -> NodeIs,
    /// The pod whose replacement is asked about stays beside it, released from its ReplicaSet.
    pub handover: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NodeIs {
    Unchanged,
    Cordoned,
    /// Uncordoned, and without its passing taints.
    Back,
}

impl Assume<'static> {
    pub const NOTHING: Self = Self { gone: &|_| false, node: &|_| NodeIs::Unchanged, handover: false };
}

/// The filters, prepared for one more pod like a given one.
pub struct Scheduler<'a> {
    incoming: Incoming<'a>,
    inter_pod: InterPod<'a>,
    spread: Vec<Skew<'a>>,
    /// The pods that have one of its ReadWriteOncePod claims.
    claim_holders: Vec<&'a Pod>,
}

struct Incoming<'a> {
    pod: &'a Pod,
    labels: Cow<'a, Labels>,
    world: &'a World,
    assume: Assume<'a>,
}

impl<'a> Scheduler<'a> {
    /// If `pod` has a node it keeps its place there, unless it is assumed to be gone.
    pub fn new(pod: &'a Pod, world: &'a World, assume: Assume<'a>) -> Self {
        let incoming = Incoming { pod, labels: pod.template_labels(), world, assume };
        Self {
            inter_pod: InterPod::of(&incoming),
            spread: pod.placement.spread.iter().map(|constraint| Skew::of(constraint, &incoming)).collect(),
            claim_holders: volumes::exclusive_holders(&incoming),
            incoming,
        }
    }

    pub fn fit(&self, node: &Node) -> Fit {
        let incoming = &self.incoming;
        if !incoming.pod.placement.selects(node) {
            return Fit::Excluded(Constraint::NodeSelector);
        }
        if !incoming.tolerates(node) {
            return Fit::Excluded(Constraint::Taint);
        }
        let storage = volumes::fit(incoming, node);
        if matches!(storage, Fit::Excluded(_)) {
            return storage;
        }
        let mut fit = self.among_pods(node, &[]);
        if !fit.is_possible() {
            // Preemption tries the filters again, without any of the pods of a lower priority on this one node.
            let victims: Vec<_> = incoming.pods_on(node).filter(|pod| incoming.could_preempt(pod)).collect();
            if !victims.is_empty() {
                fit = match self.among_pods(node, &victims) {
                    Fit::Fits => Fit::Unknown(Unmodelled::Preemption),
                    after_preemption => fit.min(after_preemption),
                };
            }
        }
        fit.max(storage)
    }

    /// The filters that depend on other pods.
    fn among_pods(&self, node: &Node, victims: &[&Pod]) -> Fit {
        let incoming = &self.incoming;
        if self.claim_holders.iter().any(|holder| !is_among(holder, victims)) {
            return Fit::Excluded(Constraint::Volume);
        }
        if incoming.pod.placement.has_own_scheduler {
            return Fit::Unknown(Unmodelled::OwnScheduler);
        }
        let mut fit = self.inter_pod.fit(node, victims);
        if !self.spread.iter().all(|skew| skew.allows(incoming, node, victims)) {
            fit = fit.max(Fit::Excluded(Constraint::Spread));
        }
        fit.max(room::fit(incoming, node, victims))
    }
}

fn is_among(pod: &Pod, pods: &[&Pod]) -> bool {
    pods.iter().any(|other| std::ptr::eq(pod, *other))
}

/// Whether the pod's selectors, tolerations, volumes and devices allow this node when it is in service.
pub fn suits(pod: &Pod, node: &Node, world: &World) -> bool {
    let assume = Assume { gone: &|_| true, node: &|_| NodeIs::Back, handover: false };
    let incoming = Incoming { pod, labels: Cow::Borrowed(&pod.labels), world, assume };
    pod.placement.selects(node)
        && incoming.tolerates(node)
        && !matches!(volumes::fit(&incoming, node), Fit::Excluded(_))
}

impl<'a> Incoming<'a> {
    fn tolerates(&self, node: &Node) -> bool {
        let (placement, state) = (&self.pod.placement, (self.assume.node)(node));
        let cordoned = state == NodeIs::Cordoned || (state == NodeIs::Unchanged && node.unschedulable);
        // The cordon's own taint lags behind the field, in both directions.
        let mut taints = node.taints.iter().filter(|taint| taint.key != CORDON_TAINT);
        (!cordoned || placement.tolerates_cordon())
            && taints.all(|taint| placement.tolerates(taint) || (state == NodeIs::Back && is_passing(taint)))
    }

    /// Whether the scheduler counts this pod.
    fn sees(&self, other: &Pod) -> bool {
        other.node.is_some() && !other.is_finished() && !(self.assume.gone)(other)
    }

    fn pods_on(&self, node: &Node) -> impl Iterator<Item = &'a Pod> {
        self.world.pods.by(&node.meta.name).iter().map(|pod| &**pod).filter(|pod| self.sees(pod))
    }

    fn is_released(&self, other: &Pod) -> bool {
        self.assume.handover && other.meta.uid == self.pod.meta.uid
    }

    fn is_selected(&self, other: &Pod, selector: &Selector) -> bool {
        selector
            .matches(|key| if key == TEMPLATE_HASH && self.is_released(other) { None } else { other.labels.get(key) })
    }

    /// Those of the pods that the scheduler counts and the selector selects.
    fn selected(&self, selector: &Selector, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<&'a Pod> {
        // Only the label that a handover removes can tell apart pods that share their labels.
        let labels_decide = !(self.assume.handover && selector.mentions(TEMPLATE_HASH));
        let (mut selected, mut previous, mut is_selected) = (Vec::new(), None, false);
        for pod in pods {
            // Replicas follow each other, so most pods need no matching of their own.
            if !labels_decide || previous != Some(&pod.labels) {
                (previous, is_selected) = (Some(&pod.labels), self.is_selected(pod, selector));
            }
            if is_selected && self.sees(pod) {
                selected.push(&**pod);
            }
        }
        selected
    }

    fn could_preempt(&self, other: &Pod) -> bool {
        self.pod.placement.preempts && other.placement.priority < self.pod.placement.priority
    }
}

impl Fit {
    /// It fits, or may.
    pub fn is_possible(&self) -> bool {
        matches!(self, Self::Fits | Self::Unknown(_))
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Fits => "it fits",
            Self::Unknown(Unmodelled::OwnScheduler) => "it has a scheduler of its own",
            Self::Unknown(Unmodelled::Preemption) => {
                "it would have to preempt pods of a lower priority, which may take their workloads down"
            }
            Self::Unknown(Unmodelled::Volume) => "it depends on a volume that is yet to be bound or detached",
            Self::Unknown(Unmodelled::Device) => "it has a ResourceClaim that is not allocated yet",
            Self::NoRoom(Shortage::Resource(name)) => return write!(f, "not enough {name}"),
            Self::NoRoom(Shortage::HostPort) => "its host port is taken",
            Self::NoRoom(Shortage::Attachments) => "no more volumes can be attached",
            Self::NoRoom(Shortage::Repelled) => "another pod's anti-affinity",
            Self::Excluded(Constraint::Spread) => "its topology spread constraint",
            Self::Excluded(Constraint::AntiAffinity) => "its anti-affinity",
            Self::Excluded(Constraint::Affinity) => "its pod affinity",
            Self::Excluded(Constraint::HostPort) => "its host port",
            Self::Excluded(Constraint::Device) => "its ResourceClaim",
            Self::Excluded(Constraint::Volume) => "its volume",
            Self::Excluded(Constraint::Taint) => "a cordon or a taint that it does not tolerate",
            Self::Excluded(Constraint::NodeSelector) => "its node selector or node affinity",
        })
    }
}
