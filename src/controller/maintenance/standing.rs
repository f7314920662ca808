//! Where one claim stands, and what it therefore wants of its node.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    admission::{Hold, Verdict},
    api::{Grant, OnTimeout, Stage},
    cluster::{
        World,
        model::{Claim, Node},
    },
    drain::{Options, node_marks::Marks},
    text::quote,
};

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// It can do nothing, for this reason and with this message.
    Void(&'static str, String),
    Planned,
    /// Admission has not looked at it yet.
    Undecided,
    Queued(Hold),
    Admitted(Grant),
    Released,
    /// With what it still waits for.
    Returning(Option<String>),
}

#[derive(Clone, Debug)]
pub struct Standing {
    pub claim: Arc<Claim>,
    pub node: Option<Arc<Node>>,
    pub options: Options,
    pub state: State,
}

impl Standing {
    pub fn of(claim: &Arc<Claim>, verdict: Option<&Verdict>, world: &World, now: Timestamp) -> Self {
        let node = world.node_of(claim).cloned();
        let options = Options::resolve(claim.spec.drain.as_ref(), node.as_deref().unwrap_or(&Node::default()), world);
        let mut standing = Self { claim: claim.clone(), node, options, state: State::Undecided };
        standing.state = standing.state(verdict, world, now);
        standing
    }

    fn state(&self, verdict: Option<&Verdict>, world: &World, now: Timestamp) -> State {
        let (claim, name) = (&self.claim, &self.claim.node);
        if claim.meta.deleted.is_some() {
            return State::Returning(self.node.as_deref().and_then(|node| awaited_before_return(claim, node)));
        }
        if claim.is_released() {
            return State::Released;
        }
        if let Some(problem) = &claim.invalid {
            return State::Void(
                "InvalidSpec",
                format!("The spec cannot be read: {problem}. Fix it, or delete the claim."),
            );
        }
        if self.node.is_none() {
            return match (&claim.status.node_uid, world.nodes.named(name)) {
                (None, _) => State::Void(
                    "NodeNotFound",
                    format!("Node {name} not found. Check the name with `kubectl get nodes`, and delete this claim."),
                ),
                (_, None) => {
                    State::Void("NodeNotFound", format!("Node {name} not found: it was deleted. Delete this claim."))
                }
                _ => State::Void(
                    "NodeReplaced",
                    format!(
                        "Node {name} was deleted and registered anew. Delete this claim, and make another for the new node."
                    ),
                ),
            };
        }
        if self.options.on_timeout == OnTimeout::Release && self.timed_out(now) {
            return State::Released;
        }
        match (claim.grant().filter(|grant| grant.stage >= claim.spec.stage), verdict) {
            _ if claim.spec.stage == Stage::Planned => State::Planned,
            (_, Some(Verdict::Held(hold))) if !hold.yielded_to.is_empty() => State::Queued(hold.clone()),
            (Some(grant), _) | (None, Some(Verdict::Admitted(grant))) => State::Admitted(grant.clone()),
            (None, Some(Verdict::Held(hold))) => State::Queued(hold.clone()),
            (None, None) => State::Undecided,
        }
    }

    /// When the timeout fires, until the claim has been Ready.
    pub fn deadline(&self) -> Option<Timestamp> {
        let grant = self.claim.drain_grant().filter(|_| self.claim.status.first_ready_at.is_none())?;
        Some(self.options.timeout.after(grant.at.0))
    }

    pub fn timed_out(&self, now: Timestamp) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    pub fn is_cordoned(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.unschedulable)
    }

    /// Whether it keeps the node out. Only a stored grant counts, so that admission is recorded before the cordon.
    pub fn holds_node(&self) -> bool {
        self.node.is_some()
            && self.claim.grant().is_some()
            && !matches!(self.state, State::Released | State::Returning(None))
    }

    fn is_upcoming(&self) -> bool {
        match &self.state {
            State::Planned => true,
            State::Queued(hold) => hold.is_upcoming,
            _ => false,
        }
    }

    /// When its drain began, while it wants pods moved.
    pub fn draining_since(&self) -> Option<Timestamp> {
        self.claim.drain_grant().filter(|_| matches!(self.state, State::Admitted(_))).map(|grant| grant.at.0)
    }
}

pub fn wanted_marks<'a>(standings: impl Iterator<Item = &'a Standing> + Clone) -> Marks {
    let mut holders = standings.clone().filter(|standing| standing.holds_node());
    let cordoned = holders.clone().next().is_some();
    Marks {
        cordoned,
        upcoming: !cordoned && { standings }.any(Standing::is_upcoming),
        out_of_balancers: holders
            .any(|held| held.claim.drain_grant().is_some() && held.options.load_balancer_delay.is_some()),
    }
}

/// The part of `returnWhen` that does not hold yet.
fn awaited_before_return(claim: &Claim, node: &Node) -> Option<String> {
    let wanted = claim.spec.return_when.as_ref().filter(|_| claim.status.first_ready_at.is_some())?;
    let awaited = still_awaited(wanted, claim.status.boot_id.as_deref(), node)?;
    Some(format!("Waiting for node {} {awaited}. To give it back now, remove spec.returnWhen.", node.meta))
}

/// What the node, which had `boot_id` before the work, has yet to do.
pub fn still_awaited(wanted: &crate::api::ReturnWhen, boot_id: Option<&str>, node: &Node) -> Option<String> {
    let version = &node.info.kubelet_version;
    if wanted.rebooted && boot_id == Some(&node.info.boot_id) {
        Some("to reboot".into())
    } else if let Some(other) = wanted.kubelet_version.as_ref().filter(|wanted| !is_version(version, wanted)) {
        Some(format!("to run kubelet {} (it reports {version})", quote(other)))
    } else {
        (!node.ready && (wanted.rebooted || wanted.kubelet_version.is_some())).then(|| "to be Ready".into())
    }
}

/// The leading "v" and a vendor's suffix, as in v1.34.3-eks-1 or v1.34.3+k3s1, may be left out.
fn is_version(reported: &str, wanted: &str) -> bool {
    let rest = reported.trim_start_matches('v').strip_prefix(wanted.trim().trim_start_matches('v'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '+']))
}
