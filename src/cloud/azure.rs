//! Azure virtual machines and the members of scale sets.

use std::{env, sync::Arc, time::Duration};

use azure_core::credentials::TokenCredential;
use azure_identity::{
    ClientSecretCredential, ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
    WorkloadIdentityCredential,
};
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use jiff::Timestamp;
use reqwest::{RequestBuilder, Url};
use serde::Deserialize;

use super::{
    Action, Authorizer, AzureId, Error, ErrorKind, Instance, Operation, Power, Reading, Result, Seen,
    http::{Response, call, client, in_time, no_credentials, url},
    pace::Pace,
};

const API_VERSION: &str = "2024-07-01";

pub struct Azure {
    http: reqwest::Client,
    endpoint: Url,
    authorizer: Authorizer,
    pace: Pace,
}

/// Azure also gives each virtual machine quotas of its own.
struct VirtualMachine {
    azure: Arc<Azure>,
    id: AzureId,
    reads: Pace,
    writes: Pace,
}

impl Azure {
    pub fn from_env() -> Result<Arc<Self>> {
        let http = client(|builder| builder)?;
        let endpoint = env::var("DRYDOCK_AZURE_ENDPOINT").unwrap_or("https://management.azure.com".into());
        let scope = format!("{}/.default", endpoint.trim_end_matches('/'));
        let credential = credential().map_err(no_credentials)?;
        let authorizer: Authorizer = Arc::new(move || {
            let (credential, scope) = (credential.clone(), scope.clone());
            Box::pin(async move {
                let token = credential.get_token(&[&scope], None).await.map_err(no_credentials)?.token;
                let mut value = HeaderValue::try_from(format!("Bearer {}", token.secret())).map_err(no_credentials)?;
                value.set_sensitive(true);
                Ok(HeaderMap::from_iter([(header::AUTHORIZATION, value)]))
            })
        });
        Self::new(http, &endpoint, authorizer)
    }

    pub fn new(http: reqwest::Client, endpoint: &str, authorizer: Authorizer) -> Result<Arc<Self>> {
        // A fifth of the 25 reads a second that Resource Manager allows an identity in a subscription.
        Ok(Arc::new(Self { http, endpoint: url(endpoint)?, authorizer, pace: Pace::new(25, 300) }))
    }

    pub fn instance(self: &Arc<Self>, id: AzureId) -> Arc<dyn Instance> {
        Arc::new(VirtualMachine { azure: self.clone(), id, reads: Pace::new(18, 12), writes: Pace::new(4, 4) })
    }
}

/// The Azure SDK for Rust has no default chain: the variables that are set say which identity is meant.
fn credential() -> azure_core::Result<Arc<dyn TokenCredential>> {
    let client_id = env::var("AZURE_CLIENT_ID").ok();
    if env::var_os("AZURE_FEDERATED_TOKEN_FILE").is_some() {
        return Ok(WorkloadIdentityCredential::new(None)?);
    }
    if let Ok(secret) = env::var("AZURE_CLIENT_SECRET") {
        let tenant = env::var("AZURE_TENANT_ID").unwrap_or_default();
        return Ok(ClientSecretCredential::new(&tenant, client_id.unwrap_or_default(), secret.into(), None)?);
    }
    let user_assigned_id = client_id.map(UserAssignedId::ClientId);
    Ok(ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
        user_assigned_id,
        ..Default::default()
    }))?)
}

impl Instance for VirtualMachine {
    fn observe(&self, intent: Option<Action>) -> BoxFuture<'_, Result<Reading>> {
        Box::pin(async move {
            let target = format!("{}?api-version={API_VERSION}&$expand=instanceView", self.id);
            let request = self.request(Method::GET, &target).await?;
            call(&[&self.reads, &self.azure.pace], request, |response| reading(&self.id, intent, &response)).await
        })
    }

    fn shut_down<'a>(&'a self, seen: &'a Seen, action: Action) -> BoxFuture<'a, Result<Option<Operation>>> {
        Box::pin(async move {
            seen.require_unprotected()?;
            let (method, verb) =
                if action == Action::Terminate { (Method::DELETE, "") } else { (Method::POST, "/deallocate") };
            let request = self.request(method, &format!("{}{verb}?api-version={API_VERSION}", self.id)).await?;
            call(&[&self.writes, &self.azure.pace], request.header(header::CONTENT_LENGTH, 0), |response| {
                if response.status.is_success() { Ok(operation(&response)) } else { Err(failure(&response).1) }
            })
            .await
        })
    }

    fn in_progress<'a>(&'a self, operation: &'a Operation) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let request = self.request(Method::GET, &operation.0).await?;
            call(&[&self.azure.pace], request, |response| progress(&response)).await
        })
    }

    /// Ten of the twelve reads a minute, which leaves some for the cloud controller.
    fn poll_interval(&self) -> Duration {
        Duration::from_secs(6)
    }
}

impl VirtualMachine {
    /// Only a path and query are taken from `target`, so the token goes to no other host.
    async fn request(&self, method: Method, target: &str) -> Result<RequestBuilder> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut url = self.azure.endpoint.clone();
        url.set_path(path);
        url.set_query(Some(query));
        Ok(self.azure.http.request(method, url).headers(in_time((self.azure.authorizer)()).await?))
    }
}

#[derive(Deserialize)]
struct Description {
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    vm_id: String,
    #[serde(default)]
    provisioning_state: String,
    time_created: Option<Timestamp>,
    #[serde(default)]
    instance_view: InstanceView,
    #[serde(default)]
    protection_policy: ProtectionPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct InstanceView {
    statuses: Vec<Coded>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProtectionPolicy {
    protect_from_scale_in: bool,
    protect_from_scale_set_actions: bool,
}

/// A status or an error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Coded {
    code: String,
    message: String,
}

/// An operation, or the envelope of an error.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    status: String,
    error: Option<Coded>,
}

fn reading(id: &AzureId, intent: Option<Action>, response: &Response) -> Result<Reading> {
    let scope = format!("resource group {} of subscription {}", id.resource_group, id.subscription);
    if !response.status.is_success() {
        let (code, error) = failure(response);
        // Resource Manager names what it misses. The compute service answers `NotFound` for a member of a set it has.
        let names_instance = match (code.as_str(), &id.scale_set) {
            ("ResourceNotFound", _) => error.message.to_lowercase().contains(&format!("/virtualmachines/{}'", id.name)),
            ("NotFound", Some(_)) => true,
            _ => false,
        };
        let missing = response.status == StatusCode::NOT_FOUND && names_instance;
        return if missing { Ok(Reading::Missing { scope }) } else { Err(error) };
    }
    let found = response.json::<Description>()?.properties;
    let codes: Vec<_> = found.instance_view.statuses.iter().map(|status| status.code.to_lowercase()).collect();
    let (power, state) = power(&found.provisioning_state.to_lowercase(), &codes);
    let policy = found.protection_policy;
    let protected = intent.is_some_and(|action| {
        policy.protect_from_scale_set_actions || (policy.protect_from_scale_in && action == Action::Terminate)
    });
    Ok(Reading::Seen(Seen {
        scope,
        incarnation: found.vm_id.to_lowercase(),
        power,
        state: state.into(),
        created: found.time_created,
        protection: protected.then(|| "its scale set has a protectionPolicy for it. Lift that protection".into()),
        ..Seen::default()
    }))
}

fn power<'a>(provisioning: &str, codes: &'a [String]) -> (Power, &'a str) {
    let state = codes.iter().find_map(|code| code.strip_prefix("powerstate/")).unwrap_or("unknown");
    let power = match (provisioning, state) {
        ("deleting", _) => return (Power::Stopping, "deleting"),
        _ if codes.iter().any(|code| code == "hibernationstate/hibernated") => return (Power::Suspended, "hibernated"),
        (_, "starting" | "running") => Power::On,
        (_, "stopping" | "deallocating") => Power::Stopping,
        // The power state is only the last one known: it still says stopped while a start is under way.
        ("succeeded", "stopped" | "deallocated") => Power::Stopped,
        _ => Power::Unknown,
    };
    (power, state)
}

fn operation(response: &Response) -> Option<Operation> {
    let url = Url::parse(response.headers.get("azure-asyncoperation")?.to_str().ok()?).ok()?;
    Some(Operation(format!("{}?{}", url.path(), url.query().unwrap_or_default())))
}

fn progress(response: &Response) -> Result<bool> {
    if !response.status.is_success() {
        return Err(failure(response).1);
    }
    let Outcome { status, error } = response.json()?;
    let Coded { code, message } = error.unwrap_or_default();
    match status.as_str() {
        "Succeeded" => Ok(false),
        "Failed" | "Canceled" => Err(Error::new(ErrorKind::Failed, format_args!("{status}: {code}: {message}"))),
        _ => Ok(true),
    }
}

fn failure(response: &Response) -> (String, Error) {
    let Coded { code, message } = response.json::<Outcome>().ok().and_then(|outcome| outcome.error).unwrap_or_default();
    let kind = if code == "ScopeLocked" { ErrorKind::Protected } else { ErrorKind::of_status(response.status) };
    let error = response.error(kind, &code, &message);
    (code, error)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::http::response, *};

    #[test]
    fn off_needs_a_power_state_and_nothing_under_way() {
        for (provisioning, codes, expected) in [
            ("succeeded", "powerstate/running", Power::On),
            ("succeeded", "powerstate/stopped", Power::Stopped),
            ("succeeded", "provisioningstate/succeeded powerstate/deallocated", Power::Stopped),
            ("succeeded", "powerstate/deallocated hibernationstate/hibernated", Power::Suspended),
            ("succeeded", "provisioningstate/succeeded", Power::Unknown),
            ("updating", "powerstate/stopped", Power::Unknown),
            ("failed", "powerstate/deallocated", Power::Unknown),
            ("updating", "powerstate/deallocating", Power::Stopping),
            ("deleting", "powerstate/stopped", Power::Stopping),
        ] {
            let codes: Vec<_> = codes.split(' ').map(String::from).collect();
            assert_eq!(power(provisioning, &codes).0, expected, "{provisioning} {codes:?}");
        }
    }

    #[test]
    fn a_404_counts_only_when_it_is_about_the_machine() {
        for (scale_set, code, message, missing) in [
            (None, "ResourceNotFound", "'Microsoft.Compute/virtualMachines/N' was not found", true),
            (None, "ResourceGroupNotFound", "'g' could not be found", false),
            (None, "SubscriptionNotFound", "'s' could not be found", false),
            (None, "", "", false),
            (Some("pool"), "NotFound", "The entity was not found in this Azure location.", true),
            (Some("pool"), "ResourceNotFound", "'Microsoft.Compute/virtualMachineScaleSets/pool' was not found", false),
            (Some("pool"), "ParentResourceNotFound", "'pool' not found", false),
        ] {
            let scale_set = scale_set.map(Into::into);
            let id = AzureId { subscription: "s".into(), resource_group: "g".into(), scale_set, name: "n".into() };
            let read = reading(&id, None, &response(404, json!({"error": {"code": code, "message": message}})));
            assert_eq!(read.is_ok(), missing, "{code} {message}");
        }
    }
}
