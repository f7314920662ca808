//! Facts that are too many, or too seldom needed, to watch. A decision asks for one, and is made again once it is read.

use std::{collections::HashMap, sync::Arc};

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use kube::{Client, api::ListParams};

use super::{
    Cluster, error, list,
    model::{DeviceClaim, Lease, Object, Pod, PodEvent, Quota, Text},
};
use crate::neighbours::{NOT_SCALING_UP, SCALING_UP};

/// An answer that no decision has asked to renew for this long is dropped.
const KEPT: SignedDuration = SignedDuration::from_mins(10);

/// Those with a name are about that namespace, or about all if it is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lookup {
    Leases,
    AutoscalerEvents(Text),
    DeviceClaims(Text),
    Quotas(Text),
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub at: Timestamp,
    pub leases: Vec<Lease>,
    pub events: Vec<PodEvent>,
    pub device_claims: Vec<DeviceClaim>,
    pub quotas: Vec<Quota>,
}

#[derive(Clone, Debug, Default)]
pub struct LookedUp(HashMap<Lookup, Arc<Answer>>);

impl LookedUp {
    pub fn get(&self, lookup: &Lookup) -> Option<&Answer> {
        self.0.get(lookup).map(|answer| &**answer)
    }

    pub fn insert(&mut self, lookup: Lookup, answer: Answer) {
        self.0.insert(lookup, answer.into());
    }

    pub fn lease_held_by(&self, pod: &Pod) -> Option<&Lease> {
        self.get(&Lookup::Leases)?.leases.iter().find(|lease| lease.is_held_by(pod))
    }

    pub fn device_claim(&self, namespace: &Text, name: &str) -> Option<&DeviceClaim> {
        self.get(&Lookup::DeviceClaims(namespace.clone()))?.device_claims.iter().find(|claim| *claim.meta.name == *name)
    }
}

impl Lookup {
    pub async fn read(&self, client: &Client) -> kube::Result<Answer> {
        let mut answer = Answer { at: Timestamp::now(), ..Answer::default() };
        match self {
            // A leader's Lease need not be in its pod's namespace. The nodes' own are many, and of no interest.
            Self::Leases => {
                answer.leases = if_served(client, "", "metadata.namespace!=kube-node-lease").await?;
                answer.leases.retain(|lease| !lease.is_abandoned(answer.at));
            }
            Self::AutoscalerEvents(namespace) => {
                let selectors = SCALING_UP.iter().chain([&NOT_SCALING_UP]).map(|reason| format!("reason={reason}"));
                let lists = selectors.map(async |fields| if_served(client, namespace, &fields).await);
                answer.events = try_join_all(lists).await?.concat();
            }
            Self::DeviceClaims(namespace) => answer.device_claims = if_served(client, namespace, "").await?,
            Self::Quotas(namespace) => answer.quotas = if_served(client, namespace, "").await?,
        }
        Ok(answer)
    }
}

/// A kind that this cluster does not have, or that this user may not list, is no evidence of anything.
async fn if_served<T: Object>(client: &Client, namespace: &str, fields: &str) -> kube::Result<Vec<T>> {
    match list(client, namespace, &ListParams::default().fields(fields)).await {
        Err(cause) if error::is_not_found(&cause) => Ok(Vec::new()),
        Err(cause) if error::status(&cause).is_some_and(|status| status.code == 403) => {
            tracing::warn!("{}", error::explain(&cause));
            Ok(Vec::new())
        }
        listed => listed,
    }
}

impl Cluster {
    /// Reads it into the cache.
    pub async fn look_up(&self, lookup: &Lookup) -> kube::Result<()> {
        let answer = lookup.read(&self.client).await?;
        self.cache.note(|looked_up| {
            looked_up.0.retain(|_, known| answer.at.duration_since(known.at) < KEPT);
            looked_up.insert(lookup.clone(), answer);
        });
        Ok(())
    }
}
