//! `--standalone`: the maintenance controller in this process, where no operator runs.
//!
//! Standalone runs take turns on one Lease. They also hold the Lease of any operator that is down, so that it stands
//! by when it comes back.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, bail};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{operator::Leader, screen::Screen, session::Session};
use crate::{
    api,
    cluster::{Cluster, error, leader::Election},
    controller,
};

/// The one namespace that every cluster has and every run agrees on.
const NAMESPACE: &str = "kube-system";
const IDENTITY_PREFIX: &str = "standalone_";
const LOOK_EVERY: Duration = Duration::from_millis(500);
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(30);

/// Creates the CRDs that are missing and leaves the others as they are. Returns whether any was missing.
pub async fn install_crds(client: &Client, screen: &Screen) -> anyhow::Result<bool> {
    let (api, mut installed) = (Api::<CustomResourceDefinition>::all(client.clone()), false);
    for crd in api::crds() {
        let (name, plural) = (crd.name_any(), &crd.spec.names.plural);
        let version = crd.spec.versions.first().map_or("", |version| &version.name);
        let path = format!("/apis/{}/{version}/{plural}?limit=1", crd.spec.group);
        let is_served = async || match client.request_text(http::Request::get(&path).body(Vec::new())?).await {
            Err(cause) if error::is_not_found(&cause) => Ok(false),
            answer => answer.map(|_| true).map_err(error::explained),
        };
        if is_served().await? {
            continue;
        }
        match api.create(&Default::default(), &crd).await {
            Err(cause) if !error::is_outdated(&cause) => bail!("cannot install {name}: {}", error::explain(&cause)),
            _ => screen.say(&format!("Installed the CustomResourceDefinition {name}.")),
        }
        let served = async {
            while !is_served().await? {
                sleep(Duration::from_millis(50)).await;
            }
            anyhow::Ok(())
        };
        timeout(ESTABLISH_TIMEOUT, served).await.with_context(|| format!("the API server does not serve {name}"))??;
        installed = true;
    }
    Ok(installed)
}

/// Brings the CRDs that an earlier version installed up to this one, whose status they would otherwise prune or refuse.
async fn update_crds(client: &Client, screen: &Screen) -> anyhow::Result<()> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for crd in api::crds() {
        let name = crd.name_any();
        // Someone who may not read CRDs has them from an administrator, and the claim says so if they are too old.
        let Ok(installed) = api.get(&name).await else { continue };
        let schema = |crd: &CustomResourceDefinition| json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"].take();
        if !covers(&schema(&installed), &schema(&crd)) {
            let patch = Patch::Merge(json!({"spec": {"versions": crd.spec.versions}}));
            let updated = api.patch(&name, &Default::default(), &patch).await;
            updated.map_err(error::explained).with_context(|| format!("cannot update {name}"))?;
            screen.say(&format!("Updated the CustomResourceDefinition {name}."));
        }
    }
    Ok(())
}

/// Whether one schema has every field and every enum value of another.
fn covers(installed: &Value, wanted: &Value) -> bool {
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    let mut values = wanted["enum"].as_array().into_iter().flatten();
    installed.is_object()
        && fields.all(|(name, field)| covers(&installed["properties"][name], field))
        && wanted.get("items").is_none_or(|items| covers(&installed["items"], items))
        && values.all(|value| installed["enum"].as_array().is_none_or(|known| known.contains(value)))
}

/// Whether it is the Lease on which standalone runs take turns, and no operator was the last to hold it.
pub fn is_own_lease(leader: &Leader) -> bool {
    leader.namespace == NAMESPACE && leader.holder.as_ref().is_none_or(|holder| holder.starts_with(IDENTITY_PREFIX))
}

fn only_standalone_leads(leaders: &[Leader]) -> bool {
    let holders = leaders.iter().filter(|leader| leader.seems_held(Timestamp::now())).flat_map(|leader| &leader.holder);
    holders.map(|holder| holder.starts_with(IDENTITY_PREFIX)).min() == Some(true)
}

pub struct Standalone {
    namespaces: BTreeSet<String>,
    elections: Vec<Election>,
    cluster: Cluster,
}

impl Standalone {
    /// Nothing if an operator is running. It is asked about `node`, since it may hold no Lease.
    pub async fn unless_operator_runs(session: &Session, node: Option<&str>) -> anyhow::Result<Option<Self>> {
        let list = async || Leader::list(&session.client).await.map_err(error::explained);
        let mut leaders = list().await?;
        if let Some(node) = node.filter(|_| !only_standalone_leads(&leaders)) {
            session.screen.say("Checking that no operator is running.");
            session.probes.send(&session.claims, node).await?;
            let answered = session.answered(session.probes.answers()).await.is_ok();
            leaders = list().await?;
            session.probes.remove(&session.claims).await?;
            if answered && !only_standalone_leads(&leaders) {
                session.screen.say("An operator is running, so --standalone leaves the work to it.");
                return Ok(None);
            }
        }
        update_crds(&session.client, &session.screen).await?;
        if leaders.iter().any(|leader| leader.holder.is_some()) {
            session.screen.say("Another run holds the Lease. This one takes over when that ends or runs out.");
        }
        let namespaces: BTreeSet<_> =
            leaders.into_iter().map(|leader| leader.namespace).chain([NAMESPACE.into()]).collect();
        let identity = format!("{IDENTITY_PREFIX}{}_{:x}", std::process::id(), Timestamp::now().as_nanosecond());
        let elect = |namespace: &String| Election::new(session.client.clone(), namespace, identity.clone());
        Ok(Some(Self {
            elections: namespaces.iter().map(elect).collect(),
            namespaces,
            cluster: Cluster::new(session.client.clone()),
        }))
    }

    /// Ends only on a failure, or when an operator has started.
    pub async fn serve(&mut self) -> anyhow::Result<()> {
        let (cluster, client) = (&self.cluster, &self.cluster.client);
        tokio::select! {
            biased;
            () = operator_starts(client, &self.namespaces) => Ok(()),
            refusal = cluster.cache.run(client) => Err(refusal),
            outcome = act_while_leading(cluster, &mut self.elections) => outcome,
        }
    }

    pub async fn resign(&mut self) {
        self.cluster.settle().await;
        join_all(self.elections.iter_mut().map(Election::resign)).await;
    }
}

async fn act_while_leading(cluster: &Cluster, elections: &mut [Election]) -> anyhow::Result<()> {
    loop {
        lead(cluster, elections).await?;
    }
}

/// Takes the Leases in order, so that two runs cannot each wait for the other's, and acts until any one is lost.
async fn lead(cluster: &Cluster, elections: &mut [Election]) -> anyhow::Result<()> {
    let Some((first, rest)) = elections.split_first_mut() else {
        controller::maintenance::run(cluster).await;
        return Ok(());
    };
    let until = first.acquire().await?;
    tokio::select! {
        biased;
        () = first.hold(until) => Ok(()),
        outcome = Box::pin(lead(cluster, rest)) => outcome,
    }
}

/// An operator that is installed meanwhile makes a Lease in its own namespace.
async fn operator_starts(client: &Client, known: &BTreeSet<String>) {
    loop {
        sleep(LOOK_EVERY).await;
        let leaders = Leader::list(client).await.unwrap_or_default();
        if leaders.iter().any(|leader| leader.holder.is_some() && !known.contains(&leader.namespace)) {
            return;
        }
    }
}
