//! One kind's list and watch, kept going through every failure.

mod pulse;

use std::{borrow::Cow, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    core::{DynamicResourceScope, ObjectMeta},
    runtime::watcher::{self, Event, watcher},
};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::time::Instant;

pub use self::pulse::Pulse;
use super::{
    connection::{WATCH_DEADLINE, WATCH_SECONDS},
    error,
    model::{Meta, Metadata, Object},
    retry::Schedule,
};

/// The limit is short because a server that is back should be found at once.
const RETRY: Schedule = Schedule { first: Duration::from_millis(50), limit: Duration::from_secs(1) };
/// About three seconds: time for a CRD or a role that was applied a moment ago to take effect.
const REFUSALS_AT_START: u32 = 7;
/// A page is held in memory whole.
const PAGE: u32 = 100;

/// A slim object in the shape that kube needs. If it can't be decoded, the list or watch around it still can.
#[derive(Clone, Debug)]
pub struct Wire<T> {
    version: ObjectMeta,
    pub object: Result<T, Box<Meta>>,
}

impl<'de, T: Object> Deserialize<'de> for Wire<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Metadata,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let object = match serde_json::from_str::<T>(json.get()) {
            Ok(object) => Ok(object),
            Err(cause) => {
                let meta = serde_json::from_str::<Envelope>(json.get()).map_err(D::Error::custom)?.metadata.meta();
                tracing::warn!("cannot decode {} {meta}: {cause}", T::Api::kind(&()));
                Err(Box::new(meta))
            }
        };
        let version = object.as_ref().map_or_else(|meta| meta.version, |object| object.meta().version);
        Ok(Self { version: ObjectMeta { resource_version: Some(version.to_string()), ..Default::default() }, object })
    }
}

impl<T: Object> Resource for Wire<T> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        T::Api::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        T::Api::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        T::Api::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        T::Api::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.version
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.version
    }
}

/// Hands every event to `apply`. Returns only if the server refuses the kind from the start, with the remedy.
pub async fn follow<T: Object>(
    client: &Client,
    config: watcher::Config,
    pulse: &Arc<Pulse>,
    mut apply: impl FnMut(Event<Wire<T>>),
) -> anyhow::Error {
    let api = Api::<Wire<T>>::all(pulse.observing(client));
    let config = config.timeout(WATCH_SECONDS).page_size(PAGE);
    let (mut failures, mut failed_at, mut listing_since) = (0, Instant::now(), Instant::now());
    loop {
        let mut events = pin!(watcher(api.clone(), config.clone()));
        while let Some(event) = events.next().await {
            let failure = match event {
                Ok(event) => {
                    match event {
                        Event::Init => listing_since = Instant::now(),
                        Event::InitDone => pulse.listed(listing_since.elapsed()),
                        _ => {}
                    }
                    apply(event);
                    continue;
                }
                Err(failure) => cause(failure),
            };
            // A deleted CRD has no objects to be stale about, and the other kinds still need their finalizers removed.
            if pulse.age().is_some() && error::is_not_found(&failure) && T::Api::group(&()) == "drydock.dev" {
                pulse.confirm();
                tokio::time::sleep(RETRY.limit).await;
                continue;
            }
            pulse.interrupted();
            failures = if failed_at.elapsed() > WATCH_DEADLINE { 1 } else { failures + 1 };
            failed_at = Instant::now();
            let code = error::status(&failure).map(|status| status.code);
            let message = format!("cannot watch {}: {}", T::Api::plural(&()), error::explain_collection(&failure));
            if pulse.age().is_none() && matches!(code, Some(401 | 403 | 404)) {
                if failures >= REFUSALS_AT_START {
                    return anyhow::Error::msg(message);
                }
            } else if failures % 60 == 4 {
                tracing::warn!("{message}");
            }
            tokio::time::sleep(RETRY.after(failures)).await;
            // Our version has expired, or is ahead of a restored etcd. kube would ask for it for ever.
            if matches!(code, Some(410 | 504)) {
                break;
            }
        }
    }
}

fn cause(failure: watcher::Error) -> kube::Error {
    use watcher::Error::*;
    match failure {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
        WatchError(status) => kube::Error::Api(status),
        NoResourceVersion => kube::Error::Service(failure.into()),
    }
}
