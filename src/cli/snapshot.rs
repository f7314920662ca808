//! Reads as much of the cluster as a plan for some nodes needs, with list calls alone.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use kube::{Client, api::ListParams};

use crate::{
    api::marks::TEMPLATE_HASH,
    cluster::{
        self, Table, World, error,
        model::{Node, Object, Pod, Text},
    },
};

/// With more nodes or namespaces than this, one list of everything is quicker than a list for each.
const SEPARATE_LISTS: usize = 16;

/// Served from the API server's cache, which is indexed by node and spares etcd.
fn cached() -> ListParams {
    ListParams::default().match_any()
}

pub async fn read(client: &Client, nodes: &[Node]) -> kube::Result<World> {
    let mut world = World::default();
    let whole = nodes.len() > SEPARATE_LISTS;
    let on_nodes =
        nodes.iter().map(|node| (Text::default(), cached().fields(&format!("spec.nodeName={}", node.meta.name))));
    let pod_lists = if whole { vec![(Text::default(), cached())] } else { on_nodes.collect() };
    (world.pods, world.nodes, world.namespaces, world.network_policies, world.policies, world.claims) = tokio::try_join!(
        list_each(client, pod_lists),
        everywhere(client),
        everywhere(client),
        everywhere(client),
        if_installed(client),
        if_installed(client),
    )?;
    let mut places: BTreeSet<_> = world.pods.iter().map(|pod| pod.meta.namespace.clone()).collect();
    if places.len() > SEPARATE_LISTS {
        places = [Text::default()].into();
    }
    (world.budgets, world.deployments, world.replica_sets, world.stateful_sets, world.services) = tokio::try_join!(
        within(client, &places),
        within(client, &places),
        within(client, &places),
        within(client, &places),
        within(client, &places),
    )?;
    if world.pods.iter().any(|pod| !pod.volumes.claims.is_empty()) {
        (world.volume_claims, world.volumes) = tokio::try_join!(within(client, &places), everywhere(client))?;
    }
    if !whole {
        let siblings: Table<Pod> = list_each(client, sibling_lists(&world)).await?;
        siblings.iter().for_each(|pod| _ = world.pods.insert(pod.clone()));
    }
    Ok(world)
}

/// Lists that between them hold every pod of the workloads that are in `world`, and few others.
fn sibling_lists(world: &World) -> Vec<(Text, ListParams)> {
    let mut hashes = BTreeMap::<&Text, BTreeSet<&str>>::new();
    let mut selectors = BTreeSet::new();
    let replicas = world.pods.iter().filter(|pod| pod.is_serving() && !pod.mirror);
    for (pod, maker) in replicas.filter_map(|pod| Some((pod, pod.maker()?))) {
        let namespace = &pod.meta.namespace;
        let parent = world.replica_sets.get(namespace, &maker.name).and_then(|set| set.controller.as_ref());
        match (&*maker.kind, parent) {
            ("DaemonSet" | "Job", _) => {}
            ("ReplicaSet", Some(parent)) if &*parent.kind == "Deployment" => {
                // A Deployment names each of its ReplicaSets after that set's hash.
                let sets = world.replica_sets.by(&parent.uid).iter().filter(|set| set.replicas > 0);
                hashes.entry(namespace).or_default().extend(sets.filter_map(|set| set.meta.name.rsplit('-').next()));
            }
            ("StatefulSet", _) => _ = selectors.insert((namespace, "statefulset.kubernetes.io/pod-name".into())),
            _ => _ = selectors.insert((namespace, format!("!{TEMPLATE_HASH}"))),
        }
    }
    let by_hash = hashes
        .into_iter()
        .map(|(namespace, hashes)| (namespace, format!("{TEMPLATE_HASH} in ({})", Vec::from_iter(hashes).join(","))));
    by_hash.chain(selectors).map(|(namespace, selector)| (namespace.clone(), cached().labels(&selector))).collect()
}

async fn list_each<T: Object>(client: &Client, lists: Vec<(Text, ListParams)>) -> kube::Result<Table<T>> {
    let list =
        |(namespace, params): (Text, ListParams)| async move { cluster::list(client, &namespace, &params).await };
    Ok(stream::iter(lists).map(list).buffer_unordered(SEPARATE_LISTS).try_concat().await?.into_iter().collect())
}

async fn within<T: Object>(client: &Client, namespaces: &BTreeSet<Text>) -> kube::Result<Table<T>> {
    list_each(client, namespaces.iter().map(|namespace| (namespace.clone(), cached())).collect()).await
}

async fn everywhere<T: Object>(client: &Client) -> kube::Result<Table<T>> {
    within(client, &[Text::default()].into()).await
}

async fn if_installed<T: Object>(client: &Client) -> kube::Result<Table<T>> {
    match cluster::list(client, "", &ListParams::default()).await {
        Err(cause) if error::is_not_found(&cause) => Ok(Table::default()),
        listed => Ok(listed?.into_iter().collect()),
    }
}
