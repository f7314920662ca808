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

const AWAITED: &str = "awaited-since-boot=";

pub struct Record {
    api: Api<core::Node>,
    roll: String,
}

/// The roll's command has succeeded on a node.
pub struct Mark {
    pub at: Timestamp,
    /// The node's boot ID before the command, until the node has been seen to come back as asked.
    pub awaited_since_boot: Option<String>,
}

impl Record {
    pub fn new(client: &Client, roll: String) -> Self {
        Self { api: Api::all(client.clone()), roll }
    }

    /// This roll's marks, by node.
    pub async fn read(&self) -> anyhow::Result<BTreeMap<String, Mark>> {
        let nodes = persist(async || self.api.list_metadata(&ListParams::default()).await).await?;
        let parse = |text: &String| {
            let mut words = text.splitn(3, ' ');
            let (at, roll) = (words.next()?.parse().ok()?, words.next()?);
            let awaited_since_boot = words.next().map(|rest| rest.trim_start_matches(AWAITED).into());
            (roll == self.roll).then_some(Mark { at, awaited_since_boot })
        };
        Ok(nodes.iter().filter_map(|node| Some((node.name_any(), parse(node.annotations().get(ROLLED)?)?))).collect())
    }

    /// Finds out, before anything is drained, whether the record could be kept.
    pub async fn check_permission(&self, node: &Node) -> anyhow::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {ROLLED: self.roll}}}));
        let answer = self.api.patch_metadata(&node.meta.name, &PatchParams::default().dry_run(), &patch).await;
        answer.map(drop).map_err(error::explained)
    }

    pub async fn mark_awaited(&self, node: &str, boot_id: &str) -> anyhow::Result<()> {
        self.write(node, format!("{:.0} {} {AWAITED}{boot_id}", Timestamp::now(), self.roll).into()).await
    }

    pub async fn mark_done(&self, node: &str) -> anyhow::Result<()> {
        self.write(node, format!("{:.0} {}", Timestamp::now(), self.roll).into()).await
    }

    pub async fn unmark(&self, node: &str) -> anyhow::Result<()> {
        self.write(node, Value::Null).await
    }

    pub async fn clear(&self) -> anyhow::Result<()> {
        let marked = self.read().await?;
        let writes = stream::iter(marked.keys()).map(|node| self.unmark(node));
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

pub fn is_abandoned(marks: &BTreeMap<String, Mark>, now: Timestamp) -> bool {
    marks.values().map(|mark| mark.at).max().is_some_and(|latest| now.duration_since(latest) > ABANDONED_AFTER)
}
