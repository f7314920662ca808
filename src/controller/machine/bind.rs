//! Which Node and which instance a Machine stands for. Pure.

use std::time::Duration;

use super::{
    evidence::{Answer, elapsed},
    proof::Obstacle,
    step::Facts,
};
use crate::{
    api::{InstanceStatus, MachineSpec, OnDelete},
    cloud::{ErrorKind, ProviderId, Reading, Seen, redfish::same_uuid},
    cluster::model::Node,
    text::quote,
};

/// Allows for the provider's clock and the kubelet's not agreeing.
const CLOCK_ERROR: Duration = Duration::from_secs(60);

pub struct Binding {
    pub node_uid: String,
    /// Unset where there is no provider, and a person has to confirm.
    pub instance: Option<InstanceStatus>,
}

pub enum Refusal {
    /// The Machine does not describe the node, so deleting it means nothing.
    Mistaken(Obstacle),
    /// It may well be right, but the provider has not shown the instance.
    Unseen(Obstacle),
}

/// Whether `node` says that it runs on the instance with this id.
pub fn runs_on(node: &Node, spec: &MachineSpec, id: &str) -> bool {
    match spec.redfish {
        Some(_) => same_uuid(&node.info.system_uuid, id),
        None => node.provider_id.as_deref().is_some_and(|own| ProviderId::same_instance(own, id)),
    }
}

pub fn bind(facts: &Facts, answer: &Answer) -> Result<Binding, Refusal> {
    let (machine, name) = (facts.machine, &facts.machine.node);
    let mistaken = |reason, message| Err(Refusal::Mistaken(Obstacle::lasting(reason, message)));
    if let (Some(uid), Some(instance)) = (&machine.status.node_uid, &machine.status.instance) {
        // A kubelet whose Node was deleted registers a new one, which has to be drained like the first.
        let still_ours = facts.evidence.seen().is_some_and(|seen| seen.incarnation == instance.incarnation);
        let again =
            facts.node.filter(|node| still_ours && facts.rival.is_none() && runs_on(node, &machine.spec, &instance.id));
        let node_uid = again.map_or(uid.clone(), |node| node.meta.uid.to_string());
        return Ok(Binding { node_uid, instance: Some(instance.clone()) });
    }
    let node = facts.node.filter(|node| machine.status.node_uid.is_none() || machine.is_bound_to(&node.meta));
    let Some(node) = node else {
        return match &machine.status.node_uid {
            Some(uid) => Ok(Binding { node_uid: uid.clone(), instance: None }),
            None => mistaken("NodeNotFound", format!("There is no Node {name}.")),
        };
    };
    if let Some(rival) = &facts.rival {
        return mistaken("NodeTaken", format!("Machine {rival} already stands for Node {name}. Delete this one."));
    }
    let own_id = node.provider_id.as_deref().unwrap_or_default();
    if let Some(id) = machine.spec.provider_id.as_ref().filter(|id| !runs_on(node, &machine.spec, id)) {
        let message = format!("Node {name} has the providerID {:?}, not {:?}. Leave it out.", quote(own_id), quote(id));
        return mistaken("WrongInstance", message);
    }
    let node_uid = node.meta.uid.to_string();
    let seen = match &answer.reading {
        Ok(Reading::Seen(seen)) => seen,
        Err(error) if answer.provider.is_none() || error.kind == ErrorKind::Disabled => {
            if matches!(machine.spec.on_delete, OnDelete::Wait | OnDelete::Forget) {
                return Ok(Binding { node_uid, instance: None });
            }
            let mut obstacle = Obstacle::of(error, Duration::ZERO);
            if answer.provider.is_none() {
                obstacle = Obstacle::lasting("NoProvider", format!("{error}. Name a BMC in spec.redfish."));
            }
            obstacle.message += " Or set onDelete to Wait and shut it down yourself, or to Forget.";
            return Err(Refusal::Unseen(obstacle));
        }
        Err(error) => return Err(Refusal::Unseen(Obstacle::of(error, elapsed(answer.since, answer.at)))),
        Ok(Reading::Missing { scope }) => return Err(Refusal::Unseen(never_seen(&format!("is not in {scope}")))),
    };
    let id = if machine.spec.redfish.is_some() { &seen.incarnation } else { own_id };
    if !runs_on(node, &machine.spec, id) {
        let uuid = quote(&node.info.system_uuid);
        return mistaken(
            "WrongInstance",
            format!("The BMC manages {id}, but Node {name} is {uuid}. Correct its Secret."),
        );
    }
    if let Some(obstacle) = shared_instance(facts) {
        return Err(Refusal::Mistaken(obstacle));
    }
    if is_newcomer(facts, node, seen) {
        return Err(Refusal::Unseen(never_seen(
            "has been replaced by one that was made after the kubelet fell silent",
        )));
    }
    let instance = InstanceStatus {
        provider: answer.provider.map(|provider| provider.to_string()).unwrap_or_default(),
        id: id.into(),
        state: quote(&seen.state),
        scope: seen.scope.clone(),
        incarnation: seen.incarnation.clone(),
    };
    Ok(Binding { node_uid, instance: Some(instance) })
}

/// Shutting down an instance that another Node also claims would take that Node's pods with it.
pub fn shared_instance(facts: &Facts) -> Option<Obstacle> {
    let twin = facts.twin.as_ref()?;
    let message = format!("Node {twin} also says that it runs on this instance. Delete the Node that is stale.");
    Some(Obstacle::lasting("SharedInstance", message))
}

fn is_newcomer(facts: &Facts, node: &Node, seen: &Seen) -> bool {
    let last_sign = facts.evidence.heartbeat.map_or(node.meta.created, |heartbeat| heartbeat.renewed);
    !node.ready && seen.created.is_some_and(|created| elapsed(last_sign, created) > CLOCK_ERROR)
}

fn never_seen(what: &str) -> Obstacle {
    let confirm = crate::api::CONFIRMED_OFF;
    let remedy = format!(
        "Check the operator's credentials; if it is really gone, annotate this Machine {confirm}=true (drydock retire --confirmed-off)"
    );
    Obstacle::lasting("InstanceNotFound", format!("The node's instance {what}. {remedy}."))
}
