//! Which nodes a roll has done: an annotation on each, until the roll is complete.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    api::marks::ROLLED,
    cli::session::{WRITES_AT_ONCE, persist},
    cluster::{error, model::Node},
};

/// A roll that has not moved for this long was abandoned, and the same command now means a new one. It is longer than
/// the gap between two weekly windows.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(14 * 24);

pub struct Record {
    api: Api<core::Node>,
    roll: String,
}

impl Record {
    pub fn new(client: &Client, roll: String) -> Self {
        Self { api: Api::all(client.clone()), roll }
    }

    /// When this roll finished each node that it has marked.
    pub async fn read(&self) -> anyhow::Result<BTreeMap<String, Timestamp>> {
        let nodes = persist(async || self.api.list_metadata(&ListParams::default()).await).await?;
        let done_at = |mark: &String| mark.strip_suffix(&self.roll)?.strip_suffix(' ')?.parse().ok();
        Ok(nodes.iter().filter_map(|node| Some((node.name_any(), done_at(node.annotations().get(ROLLED)?)?))).collect())
    }

    /// Finds out, before anything is drained, whether the record could be kept.
    pub async fn check_permission(&self, node: &Node) -> anyhow::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {ROLLED: self.roll}}}));
        let answer = self.api.patch_metadata(&node.meta.name, &PatchParams::default().dry_run(), &patch).await;
        answer.map(drop).map_err(error::explained)
    }

    pub async fn mark(&self, node: &str) -> anyhow::Result<()> {
        self.write(node, format!("{:.0} {}", Timestamp::now(), self.roll).into()).await
    }

    pub async fn clear(&self) -> anyhow::Result<()> {
        let marked = self.read().await?;
        let writes = stream::iter(marked.keys()).map(|node| self.write(node, Value::Null));
        writes.buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }

    async fn write(&self, node: &str, mark: Value) -> anyhow::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {ROLLED: mark}}}));
        persist(async || match self.api.patch_metadata(node, &PatchParams::default(), &patch).await {
            // The command may have removed the Node.
            Err(cause) if !error::is_not_found(&cause) => Err(cause),
            _ => Ok(()),
        })
        .await
    }
}

pub fn is_abandoned(done: &BTreeMap<String, Timestamp>, now: Timestamp) -> bool {
    done.values().max().is_some_and(|latest| now.duration_since(*latest) > ABANDONED_AFTER)
}
