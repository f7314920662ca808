//! The nodes that a command is about.

use anyhow::bail;
use kube::{Client, api::ListParams};

use super::Usage;
use crate::{
    cluster::{self, error, model::Node},
    text::{quote, some_of},
};

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Nodes {
    /// Node names, as NAME or node/NAME
    #[arg(value_name = "NODE", value_parser = node_name)]
    pub names: Vec<String>,
    /// A label selector, such as pool=gpu
    #[arg(long, short = 'l', value_parser = selector)]
    pub selector: Option<String>,
}

pub fn node_name(text: &str) -> Result<String, String> {
    let name = ["node/", "nodes/", "no/"].iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text).trim();
    let valid = (1..=253).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    valid.then(|| name.into()).ok_or_else(|| "expected a node's name, as NAME or node/NAME".into())
}

/// An unset shell variable must not select the whole cluster.
pub fn selector(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Err("an empty selector would match everything".into()) } else { Ok(text.into()) }
}

impl Nodes {
    /// Every named node exists, or the selector matches at least one. The result is in order of name.
    pub async fn resolve(&self, client: &Client) -> anyhow::Result<Vec<Node>> {
        let Some(selector) = &self.selector else { return self.by_name(client).await };
        let nodes = match cluster::list::<Node>(client, "", &ListParams::default().labels(selector)).await {
            Err(cause) if error::status(&cause).is_some_and(|status| status.code == 400) => {
                bail!(Usage(format!("--selector: {}", error::explain(&cause))))
            }
            listed => listed.map_err(error::explained)?,
        };
        if nodes.is_empty() {
            bail!("no node matches {}. See `kubectl get nodes --show-labels`", quote(selector));
        }
        Ok(nodes)
    }

    async fn by_name(&self, client: &Client) -> anyhow::Result<Vec<Node>> {
        let names: std::collections::BTreeSet<_> = self.names.iter().collect();
        let lookups = names.iter().map(|name| cluster::get::<Node>(client, "", name));
        let found = futures::future::try_join_all(lookups).await.map_err(error::explained)?;
        let missing: Vec<_> =
            names.iter().zip(&found).filter(|(_, node)| node.is_none()).map(|(name, _)| name).collect();
        if !missing.is_empty() {
            bail!("node {} not found. See `kubectl get nodes`", some_of(missing));
        }
        Ok(found.into_iter().flatten().collect())
    }
}
