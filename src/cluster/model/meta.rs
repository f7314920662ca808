use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::Selector;

/// A string that the cache's indexes share.
pub type Text = Arc<str>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Metadata")]
pub struct Meta {
    /// Empty for cluster-scoped kinds.
    pub namespace: Text,
    pub name: Text,
    pub uid: Text,
    /// The resourceVersion, which only grows within a kind.
    pub version: u64,
    pub created: Timestamp,
    /// The deletionTimestamp. For a pod, that is when its grace period ends.
    pub deleted: Option<Timestamp>,
}

impl fmt::Display for Meta {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// `metadata` as it arrives, without the managedFields that make up most of it.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    #[serde(deserialize_with = "super::shared::deserialize")]
    namespace: Text,
    name: Text,
    uid: Text,
    resource_version: String,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub generation: i64,
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
}

impl Metadata {
    pub fn meta(&self) -> Meta {
        Meta {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            version: self.resource_version.parse().unwrap_or_default(),
            created: self.creation_timestamp.unwrap_or_default(),
            deleted: self.deletion_timestamp,
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

impl From<Metadata> for Meta {
    fn from(metadata: Metadata) -> Self {
        metadata.meta()
    }
}

/// An ownerReference, whole, so that it can be written back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    #[serde(deserialize_with = "super::shared::deserialize")]
    pub api_version: Text,
    #[serde(deserialize_with = "super::shared::deserialize")]
    pub kind: Text,
    #[serde(deserialize_with = "super::shared::deserialize")]
    pub name: Text,
    #[serde(deserialize_with = "super::shared::deserialize")]
    pub uid: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl Owner {
    pub fn controller_among(owners: &[Owner]) -> Option<&Owner> {
        owners.iter().find(|owner| owner.controller == Some(true))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<Box<str>, Box<str>>")]
pub struct Labels(Box<[(Box<str>, Box<str>)]>);

impl From<BTreeMap<Box<str>, Box<str>>> for Labels {
    fn from(labels: BTreeMap<Box<str>, Box<str>>) -> Self {
        Self(labels.into_iter().collect())
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(labels: I) -> Self {
        labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<BTreeMap<_, _>>().into()
    }
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(found, _)| **found == *key).map(|(_, value)| &**value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// A copy in which one label is set or removed.
    pub fn with(&self, key: &str, value: Option<&str>) -> Self {
        self.iter().filter(|(other, _)| *other != key).chain(value.map(|value| (key, value))).collect()
    }

    pub fn satisfy(&self, selector: &Selector) -> bool {
        selector.matches(|key| self.get(key))
    }
}

/// A condition of a built-in kind.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

impl State {
    pub fn find<'a>(conditions: &'a [State], kind: &str, status: &str) -> Option<&'a State> {
        conditions.iter().find(|condition| condition.kind == kind && condition.status == status)
    }
}

/// The three parts of an object as it arrives.
#[derive(Deserialize)]
pub struct Parts<Spec: Default, Status: Default = Unread> {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

/// A part that is passed over.
pub type Unread = serde::de::IgnoredAny;
