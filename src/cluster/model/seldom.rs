//! Kinds that only a few decisions need, and that are therefore [looked up](crate::cluster::Lookup) and not watched.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{coordination::v1 as coordination, core::v1 as core};
use kube::core::{NamespaceResourceScope, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::{Meta, NodeSelector, PODS, Parts, Pod, Resources, Unread, object};

/// A leader renews every few seconds, so one that has not for this long has stopped leading, whatever the clocks say.
const ABANDONED: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<coordination::LeaseSpec>")]
pub struct Lease {
    pub meta: Meta,
    holder: String,
    renewed: Option<Timestamp>,
}

object!(Lease, coordination::Lease);

impl From<Parts<coordination::LeaseSpec>> for Lease {
    fn from(Parts { metadata, spec, .. }: Parts<coordination::LeaseSpec>) -> Self {
        let (holder, renewed) = (spec.holder_identity.unwrap_or_default(), spec.renew_time.map(|time| time.0));
        Self { meta: metadata.meta(), holder, renewed }
    }
}

impl Lease {
    /// By convention a holder's identity begins with its pod's name.
    pub fn is_held_by(&self, pod: &Pod) -> bool {
        let rest = self.holder.strip_prefix(&*pod.meta.name);
        rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric()))
    }

    pub fn is_abandoned(&self, now: Timestamp) -> bool {
        self.renewed.is_some_and(|renewed| now.duration_since(renewed) > ABANDONED)
    }
}

/// A ResourceClaim.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Unread, DeviceClaimStatus>")]
pub struct DeviceClaim {
    pub meta: Meta,
    pub allocation: Option<Allocation>,
}

object!(DeviceClaim, ResourceClaim);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Allocation {
    /// Unset for a device that every node can reach.
    pub node_selector: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceClaimStatus {
    allocation: Option<Allocation>,
}

impl From<Parts<Unread, DeviceClaimStatus>> for DeviceClaim {
    fn from(Parts { metadata, status, .. }: Parts<Unread, DeviceClaimStatus>) -> Self {
        Self { meta: metadata.meta(), allocation: status.allocation }
    }
}

/// Only for its URL: the oldest Kubernetes that k8s-openapi describes has no `resource.k8s.io/v1`.
pub struct ResourceClaim(ObjectMeta);

impl kube::Resource for ResourceClaim {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        "ResourceClaim".into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        "resource.k8s.io".into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        "resourceclaims".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0
    }
}

/// How the API server begins to say why it refuses a pod.
pub const EXCEEDED_QUOTA: &str = "exceeded quota";

/// A ResourceQuota.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts<Value, QuotaStatus>")]
pub struct Quota {
    pub meta: Meta,
    /// Empty if it has scopes, since it may then not be about a given pod at all.
    hard: Resources,
}

object!(Quota, core::ResourceQuota);

#[derive(Default, Deserialize)]
#[serde(default)]
struct QuotaStatus {
    hard: Resources,
}

impl From<Parts<Value, QuotaStatus>> for Quota {
    fn from(Parts { metadata, spec, status }: Parts<Value, QuotaStatus>) -> Self {
        let has_scopes = spec.get("scopes").is_some() || spec.get("scopeSelector").is_some();
        Self { meta: metadata.meta(), hard: if has_scopes { Resources::default() } else { status.hard } }
    }
}

impl Quota {
    /// Whether it is the one that this refusal is about, and drydock can work it out.
    pub fn explains(&self, refusal: &str) -> bool {
        self.hard != Resources::default() && refusal.contains(&format!("{EXCEEDED_QUOTA}: {},", self.meta.name))
    }

    /// The limit that one more pod would exceed, beside the ones that its namespace has.
    pub fn exceeded_by<'a>(&self, pod: &Pod, present: impl Iterator<Item = &'a Pod> + Clone) -> Option<&str> {
        let charge = |pod: &Pod, name: &str| match name.strip_prefix("limits.") {
            _ if name.strip_prefix("count/").unwrap_or(name) == PODS => 1000,
            Some(resource) => pod.placement.limits.get(resource),
            None => pod.placement.requests.get(name.strip_prefix("requests.").unwrap_or(name)),
        };
        let used = |name: &str| present.clone().map(|other| charge(other, name)).fold(0, i64::saturating_add);
        let mut limits = self.hard.iter().filter(|(name, _)| charge(pod, name) > 0);
        limits.find(|(name, hard)| used(name).saturating_add(charge(pod, name)) > *hard).map(|(name, _)| &**name)
    }
}
