//! Kubernetes Events. They are a courtesy: nothing waits for one, and none is retried.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self as core, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Api, Resource, api::ObjectMeta};

use super::{Cluster, error, model::Object};
use crate::text::clip;

const MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}

impl Cluster {
    pub fn publish<T: Object>(&self, about: &T, event: Event) {
        self.publish_related(about, None, event);
    }

    pub fn publish_related<T: Object>(&self, about: &T, related: Option<ObjectReference>, event: Event) {
        let meta = about.meta();
        let namespace = Some(meta.namespace.to_string()).filter(|namespace| !namespace.is_empty());
        let api = Api::<core::Event>::namespaced(self.client.clone(), namespace.as_deref().unwrap_or("default"));
        let now = Timestamp::now();
        let event = core::Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:x}", meta.uid, now.as_nanosecond())),
                ..Default::default()
            },
            involved_object: ObjectReference {
                api_version: Some(T::Api::api_version(&()).into()),
                kind: Some(T::Api::kind(&()).into()),
                name: Some(meta.name.to_string()),
                uid: Some(meta.uid.to_string()),
                namespace,
                ..Default::default()
            },
            type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(event.reason),
            message: Some(clip(event.message, MESSAGE_BYTES)),
            source: Some(EventSource { component: Some("drydock".into()), host: None }),
            reporting_component: Some("drydock".into()),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            related,
            ..Default::default()
        };
        self.detach(async move {
            if let Err(cause) = api.create(&Default::default(), &event).await {
                tracing::warn!("cannot publish an Event: {}", error::explain(&cause));
            }
        });
    }
}
