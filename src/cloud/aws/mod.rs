//! Amazon EC2, with the members of Auto Scaling groups.

mod query;

use std::sync::Arc;

use futures::future::BoxFuture;
pub use query::Aws;
use query::{AUTO_SCALING, Caller, EC2, STS};
use serde::{Deserialize, de::IgnoredAny};

use super::{Action, AwsId, Error, ErrorKind, Instance, Operation, Power, Reading, Result, Seen, group_forbids_stop};

struct Ec2Instance {
    aws: Arc<Aws>,
    region: String,
    id: String,
}

impl Aws {
    pub fn instance(self: &Arc<Self>, id: AwsId) -> Result<Arc<dyn Instance>> {
        let region = id.region.or_else(|| self.default_region.clone());
        let unknown = || Error::new(ErrorKind::Invalid, "the providerID names no zone, and AWS_REGION is not set");
        Ok(Arc::new(Ec2Instance { aws: self.clone(), region: region.ok_or_else(unknown)?, id: id.instance }))
    }
}

impl Instance for Ec2Instance {
    fn observe(&self, intent: Option<Action>) -> BoxFuture<'_, Result<Reading>> {
        Box::pin(async move {
            let caller = self.aws.caller(&self.region).await?;
            let parameters = [("InstanceId.1", self.id.as_str()), ("IncludeManagedResources", "true")];
            let described: Option<Described> = caller.call(EC2, "DescribeInstances", &parameters).await?;
            let Some(mut seen) = described.and_then(|described| described.find(&self.id, &self.region)) else {
                // Another account's instance looks absent too, so say which account was asked.
                let identity: Identity = caller.call(STS, "GetCallerIdentity", &[]).await?.ok_or_else(vanished)?;
                return Ok(Reading::Missing {
                    scope: scope(&identity.get_caller_identity_result.account, &self.region),
                });
            };
            if let Some(action) = intent.filter(|_| !matches!(seen.power, Power::Stopping | Power::Terminated)) {
                seen.protection = self.protection(&caller, &seen, action).await?;
            }
            Ok(Reading::Seen(seen))
        })
    }

    fn shut_down<'a>(&'a self, seen: &'a Seen, action: Action) -> BoxFuture<'a, Result<Option<Operation>>> {
        Box::pin(async move {
            seen.require_unprotected()?;
            let caller = self.aws.caller(&self.region).await?;
            let alone = [("InstanceId.1", self.id.as_str())];
            let accepted: Option<IgnoredAny> = match (action, self.membership(&caller, seen).await?) {
                // A lifecycle hook can keep a member running for hours after the group has agreed.
                (Action::Terminate, Some(member)) if member.lifecycle_state.starts_with("Terminat") => return Ok(None),
                (Action::Terminate, Some(_)) => {
                    let replaced = [("InstanceId", self.id.as_str()), ("ShouldDecrementDesiredCapacity", "false")];
                    caller.call(AUTO_SCALING, "TerminateInstanceInAutoScalingGroup", &replaced).await?
                }
                (Action::Terminate, None) => caller.call(EC2, "TerminateInstances", &alone).await?,
                (Action::Stop | Action::ForceOff, _) => caller.call(EC2, "StopInstances", &alone).await?,
            };
            accepted.map(|_| None).ok_or_else(vanished)
        })
    }
}

impl Ec2Instance {
    /// A group terminates its members whatever protects them, so both kinds of protection are read first.
    async fn protection(&self, caller: &Caller<'_>, seen: &Seen, action: Action) -> Result<Option<String>> {
        if let Some((group, member)) = seen.group.as_ref().zip(self.membership(caller, seen).await?) {
            if action != Action::Terminate {
                return Ok(Some(group_forbids_stop(group)));
            }
            if member.protected_from_scale_in {
                return Ok(Some(format!("the group {group} protects it from scale-in. Lift that protection")));
            }
        }
        let attribute = if action == Action::Terminate { "disableApiTermination" } else { "disableApiStop" };
        let parameters = [("InstanceId", self.id.as_str()), ("Attribute", attribute)];
        let read: Attribute = caller.call(EC2, "DescribeInstanceAttribute", &parameters).await?.ok_or_else(vanished)?;
        let set = read.disable_api_termination.or(read.disable_api_stop).is_some_and(|flag| flag.value);
        Ok(set.then(|| format!("its attribute {attribute} is set. Clear it")))
    }

    async fn membership(&self, caller: &Caller<'_>, seen: &Seen) -> Result<Option<Member>> {
        if seen.group.is_none() {
            return Ok(None);
        }
        let parameters = [("InstanceIds.member.1", self.id.as_str())];
        let members: Members =
            caller.call(AUTO_SCALING, "DescribeAutoScalingInstances", &parameters).await?.ok_or_else(vanished)?;
        let members = members.describe_auto_scaling_instances_result.auto_scaling_instances.item;
        Ok(members.into_iter().find(|member| member.instance_id == self.id))
    }
}

fn vanished() -> Error {
    Error::new(ErrorKind::Unavailable, "EC2 listed the instance, and then did not find it")
}

fn scope(account: &str, region: &str) -> String {
    format!("account {account} in {region}")
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct List<T> {
    #[serde(default, alias = "member")]
    item: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    reservation_set: List<Reservation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    owner_id: String,
    instances_set: List<Description>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Description {
    instance_id: String,
    instance_state: Fields,
    #[serde(default)]
    state_reason: Fields,
    tag_set: Option<List<Fields>>,
}

/// A state, a reason or a tag.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    name: String,
    code: String,
    key: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attribute {
    disable_api_termination: Option<Flag>,
    disable_api_stop: Option<Flag>,
}

#[derive(Deserialize)]
struct Flag {
    value: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Identity {
    get_caller_identity_result: Account,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Account {
    account: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Members {
    describe_auto_scaling_instances_result: MemberList,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MemberList {
    auto_scaling_instances: List<Member>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Member {
    instance_id: String,
    lifecycle_state: String,
    protected_from_scale_in: bool,
}

impl Described {
    fn find(self, id: &str, region: &str) -> Option<Seen> {
        self.reservation_set.item.into_iter().find_map(|reservation| {
            let found = reservation.instances_set.item.into_iter().find(|instance| instance.instance_id == id)?;
            let (power, state) = power(&found.instance_state.name, &found.state_reason.code);
            let mut tags = found.tag_set.into_iter().flat_map(|tags| tags.item);
            Some(Seen {
                scope: scope(&reservation.owner_id, region),
                incarnation: found.instance_id,
                power,
                state: state.into(),
                group: tags.find(|tag| tag.key == "aws:autoscaling:groupName").map(|tag| tag.value),
                ..Seen::default()
            })
        })
    }
}

fn power<'a>(state: &'a str, reason: &str) -> (Power, &'a str) {
    let power = match state {
        "stopped" if reason.contains("Hibernate") => return (Power::Suspended, "hibernated"),
        "pending" | "running" => Power::On,
        "shutting-down" | "stopping" => Power::Stopping,
        "stopped" => Power::Stopped,
        "terminated" => Power::Terminated,
        _ => Power::Unknown,
    };
    (power, state)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stopped_and_terminated_are_off() {
        for (state, reason, expected) in [
            ("pending", "", Power::On),
            ("running", "", Power::On),
            ("shutting-down", "Client.UserInitiatedShutdown", Power::Stopping),
            ("stopping", "Client.UserInitiatedHibernate", Power::Stopping),
            ("stopped", "Client.UserInitiatedHibernate", Power::Suspended),
            ("stopped", "Client.InstanceInitiatedShutdown", Power::Stopped),
            ("terminated", "Client.UserInitiatedHibernate", Power::Terminated),
            ("melting", "", Power::Unknown),
        ] {
            assert_eq!(power(state, reason).0, expected, "{state} {reason}");
        }
    }

    #[test]
    fn another_instance_in_the_answer_is_not_ours() {
        let xml = "<R><reservationSet><item><ownerId>1</ownerId><instancesSet><item><instanceId>i-2</instanceId>\
            <instanceState><name>terminated</name></instanceState></item></instancesSet></item></reservationSet></R>";
        let find = |id| quick_xml::de::from_str::<Described>(xml).unwrap().find(id, "r").map(|seen| seen.power);
        assert_eq!((find("i-1"), find("i-2")), (None, Some(Power::Terminated)));
    }

    #[test]
    fn a_proxys_page_is_not_an_empty_list() {
        assert!(quick_xml::de::from_str::<Described>("<html><body>Sign in</body></html>").is_err());
    }
}
