//! Reads the cluster with list calls alone.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kube::{Client, api::ListParams};

use crate::cluster::{
    self, Answer, Lookup, Table, World, error,
    model::{Node, Object, Pod, Text},
};

/// With more nodes than this, one list of all pods is quicker than a list for each.
const SEPARATE_LISTS: usize = 16;

/// Served from the API server's cache, which is indexed by node and spares etcd.
fn cached() -> ListParams {
    ListParams::default().match_any()
}

/// Everything that a plan needs. Where a pod can go depends on every other.
pub async fn whole(client: &Client) -> kube::Result<World> {
    let mut world = World::default();
    let (pods_and_owners, places, selecting) = tokio::try_join!(
        async { tokio::try_join!(all(client), all(client), all(client), all(client), all(client), all(client)) },
        async { tokio::try_join!(all(client), all(client), all(client), all(client), all(client)) },
        async { tokio::try_join!(all(client), all(client), all(client), if_installed(client), if_installed(client)) },
    )?;
    (world.pods, world.deployments, world.replica_sets, world.stateful_sets, world.daemon_sets, world.jobs) =
        pods_and_owners;
    (world.nodes, world.csi_nodes, world.namespaces, world.volume_claims, world.volumes) = places;
    (world.budgets, world.services, world.network_policies, world.policies, world.claims) = selecting;

    let with_devices = world.pods.iter().filter(|pod| !pod.placement.device_claims.is_empty());
    let devices = with_devices.map(|pod| Lookup::DeviceClaims(pod.meta.namespace.clone()));
    let lookups: BTreeSet<_> = devices.chain([Lookup::Leases, Lookup::Quotas(Text::default())]).collect();
    let answers = try_join_all(lookups.iter().map(|lookup| lookup.read(client))).await?;
    for (lookup, answer) in lookups.into_iter().zip(answers) {
        // One list serves for every namespace.
        for quotas in answer.quotas.chunk_by(|a, b| a.meta.namespace == b.meta.namespace) {
            let part = Answer { at: answer.at, quotas: quotas.to_vec(), ..Answer::default() };
            world.looked_up.insert(Lookup::Quotas(quotas[0].meta.namespace.clone()), part);
        }
        world.looked_up.insert(lookup, answer);
    }
    Ok(world)
}

/// Enough to tell which pods on these nodes need consent.
pub async fn for_consent(client: &Client, nodes: &[Node]) -> kube::Result<World> {
    let mut world = World::default();
    (world.pods, world.daemon_sets, world.jobs, world.namespaces, world.policies) =
        tokio::try_join!(pods_on(client, nodes), all(client), all(client), all(client), if_installed(client))?;
    Ok(world)
}

/// It may hold other pods too.
pub async fn pods_on(client: &Client, nodes: &[Node]) -> kube::Result<Table<Pod>> {
    if nodes.len() > SEPARATE_LISTS {
        return all(client).await;
    }
    let list =
        async |node: &Node| cluster::list(client, "", &cached().fields(&format!("spec.nodeName={}", node.meta))).await;
    Ok(try_join_all(nodes.iter().map(list)).await?.into_iter().flatten().collect())
}

async fn all<T: Object>(client: &Client) -> kube::Result<Table<T>> {
    Ok(cluster::list(client, "", &cached()).await?.into_iter().collect())
}

async fn if_installed<T: Object>(client: &Client) -> kube::Result<Table<T>> {
    match cluster::list(client, "", &ListParams::default()).await {
        Err(cause) if error::is_not_found(&cause) => Ok(Table::default()),
        listed => Ok(listed?.into_iter().collect()),
    }
}
