//! Google Compute Engine, with the members of managed instance groups.

use std::sync::Arc;

use futures::future::BoxFuture;
use google_cloud_auth::credentials::{Builder, CacheableResource};
use http::{Extensions, Method, StatusCode};
use jiff::Timestamp;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::json;

use super::{
    Action, Authorizer, Error, ErrorKind, GceId, Instance, Operation, Power, Reading, Result, Seen, group_forbids_stop,
    http::{Response, call, client, in_time, no_credentials, url},
    id::is_segment,
    pace::Pace,
};

pub struct Gce {
    http: reqwest::Client,
    endpoint: String,
    authorizer: Authorizer,
    pace: Pace,
}

struct GceInstance {
    gce: Arc<Gce>,
    id: GceId,
}

impl Gce {
    pub fn from_env() -> Result<Arc<Self>> {
        let http = client(|builder| builder)?;
        let scopes = ["https://www.googleapis.com/auth/compute"];
        let credentials = Builder::default().with_scopes(scopes).build().map_err(no_credentials)?;
        let authorizer: Authorizer = Arc::new(move || {
            let credentials = credentials.clone();
            Box::pin(async move {
                match credentials.headers(Extensions::new()).await.map_err(no_credentials)? {
                    CacheableResource::New { data, .. } => Ok(data),
                    CacheableResource::NotModified => Err(Error::new(ErrorKind::Credentials, "no token was issued")),
                }
            })
        });
        let endpoint = std::env::var("DRYDOCK_GCE_ENDPOINT").unwrap_or("https://compute.googleapis.com".into());
        Self::new(http, &endpoint, authorizer)
    }

    pub fn new(http: reqwest::Client, endpoint: &str, authorizer: Authorizer) -> Result<Arc<Self>> {
        let endpoint = url(endpoint)?.as_str().trim_end_matches('/').trim_end_matches("/compute/v1").into();
        // A fifth of the 1,500 calls a minute that a project gets in a region by default.
        Ok(Arc::new(Self { http, endpoint, authorizer, pace: Pace::new(25, 300) }))
    }

    pub fn instance(self: &Arc<Self>, id: GceId) -> Arc<dyn Instance> {
        Arc::new(GceInstance { gce: self.clone(), id })
    }
}

impl Instance for GceInstance {
    fn observe(&self, intent: Option<Action>) -> BoxFuture<'_, Result<Reading>> {
        Box::pin(async move {
            let request = self.request(Method::GET, &self.path(&self.id.name)).await?;
            call(&[&self.gce.pace], request, |response| reading(&self.id, intent, &response)).await
        })
    }

    fn shut_down<'a>(&'a self, seen: &'a Seen, action: Action) -> BoxFuture<'a, Result<Option<Operation>>> {
        Box::pin(async move {
            seen.require_unprotected()?;
            // The numeric id, unlike the name, cannot have passed to another instance since the reading.
            let by_id = self.path(&seen.incarnation);
            let zone = format!("zones/{}", self.id.zone);
            let (location, request) = match (action, &seen.group) {
                // Deleted behind its group's back, a member would come back under the same name.
                (Action::Terminate, Some(group)) => {
                    let request = self.request(Method::POST, &format!("{group}/deleteInstances")).await?;
                    let location = group.split("/instanceGroupManagers/").next().unwrap_or(&zone);
                    (location, request.json(&json!({"instances": [self.path(&self.id.name)]})))
                }
                (Action::Terminate, None) => (zone.as_str(), self.request(Method::DELETE, &by_id).await?),
                (Action::Stop | Action::ForceOff, _) => {
                    let keep = if seen.local_disks { "?discardLocalSsd=false" } else { "" };
                    let request = self.request(Method::POST, &format!("{by_id}/stop{keep}")).await?;
                    (zone.as_str(), request.header(http::header::CONTENT_LENGTH, 0))
                }
            };
            let accepted = call(&[&self.gce.pace], request, |response| progress(&response)).await?;
            Ok(is_segment(&accepted.name).then(|| Operation(format!("{location}/operations/{}", accepted.name))))
        })
    }

    fn in_progress<'a>(&'a self, operation: &'a Operation) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let request = self.request(Method::GET, &operation.0).await?;
            Ok(call(&[&self.gce.pace], request, |response| progress(&response)).await?.status != "DONE")
        })
    }
}

impl GceInstance {
    fn path(&self, instance: &str) -> String {
        format!("zones/{}/instances/{instance}", self.id.zone)
    }

    async fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let url = format!("{}/compute/v1/projects/{}/{path}", self.gce.endpoint, self.id.project);
        Ok(self.gce.http.request(method, url).headers(in_time((self.gce.authorizer)()).await?))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Description {
    id: String,
    status: String,
    creation_timestamp: Option<Timestamp>,
    #[serde(default)]
    deletion_protection: bool,
    #[serde(default)]
    metadata: Metadata,
    #[serde(default)]
    disks: Vec<Fields>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    items: Vec<Fields>,
}

/// A metadata item, a disk, or one cause of an error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    key: String,
    value: Option<String>,
    r#type: String,
    #[serde(alias = "code")]
    reason: String,
    message: String,
}

/// An operation, or the envelope of an error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    name: String,
    status: String,
    error: Option<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    message: String,
    errors: Vec<Fields>,
}

fn reading(id: &GceId, intent: Option<Action>, response: &Response) -> Result<Reading> {
    let scope = format!("project {} in {}", id.project, id.zone);
    if !response.status.is_success() {
        let error = failure(response);
        // A missing project or zone is a 404 too, but names only itself.
        let names_instance = error.message.contains(&format!("/instances/{}'", id.name));
        let missing = response.status == StatusCode::NOT_FOUND && names_instance;
        return if missing { Ok(Reading::Missing { scope }) } else { Err(error) };
    }
    let found: Description = response.json()?;
    if found.id.parse::<u64>().is_err() {
        return Err(Error::new(ErrorKind::Unavailable, "unreadable answer: the instance has no numeric id"));
    }
    let creator = found.metadata.items.into_iter().find(|item| item.key == "created-by");
    let group = creator.and_then(|item| group(&item.value?));
    let protection = match (intent, &group) {
        (Some(Action::Terminate), _) if found.deletion_protection => Some("deletionProtection is set. Clear it".into()),
        (Some(Action::Stop | Action::ForceOff), Some(group)) => Some(group_forbids_stop(group)),
        _ => None,
    };
    Ok(Reading::Seen(Seen {
        scope,
        incarnation: found.id,
        power: power(&found.status),
        state: found.status,
        created: found.creation_timestamp,
        group,
        local_disks: found.disks.iter().any(|disk| disk.r#type == "SCRATCH"),
        protection,
    }))
}

/// The group's path within the project.
fn group(created_by: &str) -> Option<String> {
    let parts: Vec<_> = created_by.split('/').collect();
    let [.., kind @ ("zones" | "regions"), location, "instanceGroupManagers", name] = parts[..] else { return None };
    (is_segment(location) && is_segment(name)).then(|| format!("{kind}/{location}/instanceGroupManagers/{name}"))
}

fn power(status: &str) -> Power {
    match status {
        "PENDING" | "PROVISIONING" | "STAGING" | "RUNNING" => Power::On,
        "PENDING_STOP" | "STOPPING" | "DEPROVISIONING" => Power::Stopping,
        "SUSPENDING" | "SUSPENDED" => Power::Suspended,
        "TERMINATED" | "STOPPED" => Power::Stopped,
        _ => Power::Unknown,
    }
}

fn progress(response: &Response) -> Result<Outcome> {
    if !response.status.is_success() {
        return Err(failure(response));
    }
    let outcome: Outcome = response.json()?;
    match outcome.error.as_ref().and_then(|failure| failure.errors.first()) {
        Some(cause) => Err(Error::new(ErrorKind::Failed, format_args!("{}: {}", cause.reason, cause.message))),
        None => Ok(outcome),
    }
}

fn failure(response: &Response) -> Error {
    let failure = response.json::<Outcome>().ok().and_then(|outcome| outcome.error).unwrap_or_default();
    let reason = failure.errors.first().map_or("", |cause| &cause.reason);
    let kind = match reason {
        "rateLimitExceeded" | "userRateLimitExceeded" => ErrorKind::Throttled,
        "resourceNotReady" => ErrorKind::Unavailable,
        _ if failure.message.contains("protected against deletion") => ErrorKind::Protected,
        _ => ErrorKind::of_status(response.status),
    };
    response.error(kind, reason, &failure.message)
}

#[cfg(test)]
mod tests {
    use super::{super::http::response, *};

    #[test]
    fn a_404_counts_only_when_it_names_the_instance() {
        let id = GceId { project: "p".into(), zone: "z".into(), name: "n".into() };
        for (status, reason, resource, expected) in [
            (404, "notFound", "projects/p/zones/z/instances/n", Ok(true)),
            (404, "notFound", "projects/p/zones/z/instances/n2", Err(ErrorKind::ScopeNotFound)),
            (404, "notFound", "projects/p", Err(ErrorKind::ScopeNotFound)),
            (403, "forbidden", "projects/p/zones/z/instances/n", Err(ErrorKind::Credentials)),
            (403, "rateLimitExceeded", "projects/p", Err(ErrorKind::Throttled)),
            (200, "", "", Err(ErrorKind::Unavailable)),
        ] {
            let error = json!({"code": status, "message": format!("'{resource}'"), "errors": [{"reason": reason}]});
            let read = reading(&id, None, &response(status, json!({"error": error})));
            let missing = read.map(|read| matches!(read, Reading::Missing { .. }));
            assert_eq!(missing.map_err(|error| error.kind), expected, "{status} {resource}");
        }
    }

    #[test]
    fn of_all_the_states_in_the_api_only_two_are_off() {
        let states = "DEPROVISIONING PENDING PENDING_STOP PROVISIONING REPAIRING RUNNING STAGING STOPPED STOPPING \
            SUSPENDED SUSPENDING TERMINATED";
        let off: Vec<_> = states.split(' ').filter(|state| power(state) == Power::Stopped).collect();
        assert_eq!(off, ["STOPPED", "TERMINATED"]);
    }

    #[test]
    fn only_a_group_manager_is_a_group() {
        for (created_by, expected) in [
            ("projects/1/zones/z/instanceGroupManagers/g", Some("zones/z/instanceGroupManagers/g")),
            ("projects/1/regions/r/instanceGroupManagers/g", Some("regions/r/instanceGroupManagers/g")),
            ("projects/1/zones/../instanceGroupManagers/g", None),
            ("terraform", None),
        ] {
            assert_eq!(group(created_by).as_deref(), expected);
        }
    }
}
