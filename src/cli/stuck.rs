//! The part of `drydock status` about pods whose sandbox or container cannot be created.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::{Client, api::ListParams};
use serde::Serialize;

use super::screen::wrap;
use crate::{
    cluster::{
        self, World,
        model::{Cause, Pod, PodEvent, Start},
    },
    controller::start_guard::{Book, EVENT_SELECTOR, Stuck},
    text::count,
};

/// The server reads all of a namespace's Events for each list, so past this many one list of everything is cheaper.
const SEPARATE_LISTS: usize = 8;
/// For each node and cause. The JSON has them all.
const PODS_SHOWN: usize = 5;

/// In order of node, cause and age.
#[derive(Debug, Serialize)]
pub struct StuckPods(Vec<StuckPod>);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct StuckPod {
    node: String,
    cause: Cause,
    pod: String,
    attempts: u32,
    since: Timestamp,
    last_error: String,
}

impl From<Stuck<'_>> for StuckPod {
    fn from(Stuck { pod, node, cause, since, attempts, last_error, .. }: Stuck) -> Self {
        Self {
            node: node.to_string(),
            cause,
            pod: pod.meta.to_string(),
            attempts,
            since,
            last_error: last_error.into(),
        }
    }
}

impl StuckPods {
    /// Counts as the start guard does, and needs no operator.
    pub async fn read(client: &Client, node: Option<&str>) -> kube::Result<Self> {
        let pending = ListParams::default().match_any().fields("status.phase=Pending");
        let mut pods = cluster::list::<Pod>(client, "", &pending).await?;
        pods.retain(|pod| {
            let is_asked_about = pod.node.as_deref().is_some_and(|found| node.is_none_or(|node| node == found));
            is_asked_about && matches!(pod.start.as_deref(), Some(Start::Creating { .. }))
        });
        let world = World { pods: pods.into_iter().collect(), ..World::default() };
        let mut namespaces: BTreeSet<_> = world.pods.iter().map(|pod| &*pod.meta.namespace).collect();
        if namespaces.len() > SEPARATE_LISTS {
            namespaces = [""].into();
        }
        let (mut book, about_pods) = (Book::default(), ListParams::default().fields(EVENT_SELECTOR));
        let lists = namespaces.into_iter().map(|namespace| cluster::list::<PodEvent>(client, namespace, &about_pods));
        for event in futures::future::try_join_all(lists).await?.iter().flatten() {
            book.read_event(event, &world);
        }
        let mut stuck = book.stuck(&world);
        stuck.sort_by_key(|stuck| (stuck.node, stuck.cause));
        Ok(Self(stuck.into_iter().map(StuckPod::from).collect()))
    }

    pub fn lines(&self, width: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for pods in self.0.chunk_by(|one, next| (&one.node, one.cause) == (&next.node, next.cause)) {
            let lack = match pods[0].cause {
                Cause::Sandbox => "a sandbox",
                Cause::Container => "a container",
            };
            lines.push(format!("{}: cannot create {lack} for {}", pods[0].node, count(pods.len(), "pod")));
            for StuckPod { pod, attempts, last_error, .. } in pods.iter().take(PODS_SHOWN) {
                lines.extend(wrap(
                    &format!("{pod} ({}): {last_error}", count(*attempts as usize, "attempt")),
                    "  ",
                    width,
                ));
            }
            lines.extend((pods.len() > PODS_SHOWN).then(|| format!("  and {} more", pods.len() - PODS_SHOWN)));
        }
        lines
    }
}
