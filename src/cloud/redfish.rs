//! A physical server, through its BMC. It can be switched off but not destroyed, and is never missing.

use std::{net::IpAddr, sync::Arc};

use futures::future::BoxFuture;
use http::{Method, header};
use reqwest::{Certificate, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    Action, Error, ErrorKind, Instance, Operation, Power, Reading, Result, Seen,
    http::{Response, call, client, url},
    pace::Pace,
};

const SYSTEMS: &str = "/redfish/v1/Systems";

/// How to reach a BMC. It holds a password, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bmc {
    /// The BMC, or one system of it.
    pub url: String,
    pub username: String,
    pub password: String,
    /// PEM. When set, nothing else is trusted.
    pub ca: Option<Vec<u8>>,
    /// Allows plain HTTP and any certificate.
    pub insecure: bool,
}

struct Server {
    http: reqwest::Client,
    url: Url,
    bmc: Bmc,
    system: OnceCell<String>,
    pace: Pace,
}

impl Bmc {
    pub fn server(self) -> Result<Arc<dyn Instance>> {
        let url = self.checked_url()?;
        let roots = self.ca.as_deref().map(certificates).transpose()?;
        let http = client(|builder| match roots {
            Some(roots) => builder.tls_certs_only(roots),
            None => builder.tls_danger_accept_invalid_certs(self.insecure),
        })?;
        Ok(Arc::new(Server { http, url, bmc: self, system: OnceCell::new(), pace: Pace::new(10, 60) }))
    }

    fn checked_url(&self) -> Result<Url> {
        let url = url(self.url.trim())?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let problem = match url.scheme() {
            _ if !url.username().is_empty() || url.password().is_some() => "must not hold a username or password",
            "https" => return Ok(url),
            "http" if local || self.insecure => return Ok(url),
            "http" => "would send the password in the clear: use https, or set insecure to \"true\"",
            _ => "must start with https://",
        };
        Err(Error::new(ErrorKind::Invalid, format_args!("the BMC's url {problem}")))
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>> {
    let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
    roots.ok_or_else(|| Error::new(ErrorKind::Invalid, "ca.crt holds no PEM certificate"))
}

impl Instance for Server {
    fn observe(&self, _intent: Option<Action>) -> BoxFuture<'_, Result<Reading>> {
        Box::pin(async move { Ok(Reading::Seen(seen(&self.system().await?)?)) })
    }

    fn shut_down<'a>(&'a self, before: &'a Seen, action: Action) -> BoxFuture<'a, Result<Option<Operation>>> {
        Box::pin(async move {
            let system = self.system().await?;
            let now = seen(&system)?;
            if now.incarnation != before.incarnation {
                return Err(Error::new(ErrorKind::Failed, "the BMC now answers for another server"));
            }
            // BMCs refuse to reset a server that is off.
            if now.power == Power::Stopped {
                return Ok(None);
            }
            // `PushPowerButton` is never used: it would switch on a server that had just gone off.
            let reset_type = if action == Action::ForceOff { "ForceOff" } else { "GracefulShutdown" };
            let target = system["Actions"]["#ComputerSystem.Reset"]["target"].as_str();
            let target =
                target.ok_or_else(|| Error::new(ErrorKind::Failed, "the BMC offers no ComputerSystem.Reset"))?;
            let request = self.request(Method::POST, target).json(&json!({"ResetType": reset_type}));
            call(&[&self.pace], request, |response| accepted(response).map(|_| None)).await
        })
    }
}

impl Server {
    async fn system(&self) -> Result<Value> {
        let path = self.system.get_or_try_init(|| async {
            match self.url.path().trim_end_matches('/') {
                "" | "/redfish" | "/redfish/v1" | SYSTEMS => only_member(&self.get(SYSTEMS).await?),
                path => Ok(path.to_owned()),
            }
        });
        self.get(path.await?).await
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        call(&[&self.pace], self.request(Method::GET, path), |response| accepted(response)?.json()).await
    }

    /// Only the path is taken from a link, so the password goes to no other host.
    fn request(&self, method: Method, link: &str) -> RequestBuilder {
        let mut url = self.url.clone();
        url.set_path(self.url.join(link).as_ref().map_or(link, Url::path));
        let request = self.http.request(method, url).basic_auth(&self.bmc.username, Some(&self.bmc.password));
        request.header(header::ACCEPT, "application/json").header("OData-Version", "4.0")
    }
}

fn accepted(response: Response) -> Result<Response> {
    if response.status.is_success() {
        return Ok(response);
    }
    let error = response.json::<Value>().unwrap_or_default()["error"].take();
    let message = error["@Message.ExtendedInfo"][0]["Message"].as_str().or(error["message"].as_str());
    Err(response.error(ErrorKind::of_status(response.status), "", message.unwrap_or_default()))
}

fn only_member(systems: &Value) -> Result<String> {
    let members = systems["Members"].as_array().into_iter().flatten();
    match members.filter_map(|member| member["@odata.id"].as_str()).collect::<Vec<_>>()[..] {
        [only] => Ok(only.into()),
        [] => Err(Error::new(ErrorKind::ScopeNotFound, "the BMC lists no system")),
        ref several => Err(Error::new(
            ErrorKind::Invalid,
            format_args!("the BMC has several systems; end its url with one of {}", several.join(", ")),
        )),
    }
}

fn seen(system: &Value) -> Result<Seen> {
    let uuid = system["UUID"].as_str().filter(|uuid| uuid_bytes(uuid).is_some());
    let uuid = uuid.ok_or_else(|| Error::new(ErrorKind::Invalid, "the BMC reports no unique UUID for the system"))?;
    let state = system["PowerState"].as_str().unwrap_or("Unknown");
    let power = match state {
        "On" | "PoweringOn" => Power::On,
        "PoweringOff" => Power::Stopping,
        "Paused" => Power::Suspended,
        "Off" => Power::Stopped,
        _ => Power::Unknown,
    };
    Ok(Seen { incarnation: uuid.to_lowercase(), power, state: state.into(), ..Seen::default() })
}

/// The bytes of a UUID, unless it is one that firmware puts on every board it has no real one for.
fn uuid_bytes(uuid: &str) -> Option<[u8; 16]> {
    const PLACEHOLDERS: [u128; 4] =
        [0, u128::MAX, 0x03000200_0400_0500_0006_000700080009, 0x00020003_0004_0005_0006_000700080009];
    let digits = uuid.trim().replace('-', "");
    let value = u128::from_str_radix(&digits, 16).ok()?;
    (digits.len() == 32 && !PLACEHOLDERS.contains(&value)).then(|| value.to_be_bytes())
}

/// Whether a BMC's UUID is a Node's `systemUUID`. Firmware differs on the byte order of the first three fields.
pub fn same_uuid(left: &str, right: &str) -> bool {
    let (Some(left), Some(right)) = (uuid_bytes(left), uuid_bytes(right)) else { return false };
    let mut swapped = left;
    for field in [0..4, 4..6, 6..8] {
        swapped[field].reverse();
    }
    right == left || right == swapped
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "4c4c4544-0042-3010-8057-b4c04f4e3432";

    #[test]
    fn a_uuid_matches_in_either_byte_order_but_a_placeholder_never() {
        let placeholder = "03000200-0400-0500-0006-000700080009";
        for (left, right, same) in [
            (UUID, UUID.to_uppercase().as_str(), true),
            (UUID, "44454c4c-4200-1030-8057-b4c04f4e3432", true),
            (UUID, "4c4c4544-0042-3010-8057-b4c04f4e3433", false),
            (placeholder, placeholder, false),
            ("", "", false),
        ] {
            assert_eq!(same_uuid(left, right), same, "{left} and {right}");
        }
    }

    #[test]
    fn only_off_is_off() {
        for state in
            [json!("On"), json!("PoweringOff"), json!("PoweringOn"), json!("Paused"), json!(null), json!("Off")]
        {
            let power = seen(&json!({"UUID": UUID, "PowerState": state})).unwrap().power;
            assert_eq!(power == Power::Stopped, state == "Off", "{state}");
        }
    }

    #[test]
    fn a_url_that_would_expose_the_password_is_refused() {
        for (url, insecure, allowed) in [
            ("https://bmc.test/redfish/v1/Systems/1\n", false, true),
            ("http://127.0.0.1:8000", false, true),
            ("http://bmc.test", false, false),
            ("http://bmc.test", true, true),
            ("https://root:hunter2@bmc.test", true, false),
            ("ipmi://bmc.test", true, false),
        ] {
            let checked = Bmc { url: url.into(), insecure, ..Bmc::default() }.checked_url();
            assert_eq!(checked.is_ok(), allowed, "{url}");
            assert!(!format!("{checked:?}").contains("hunter2"));
        }
    }

    #[test]
    fn a_bmc_with_several_systems_needs_a_path() {
        let error = only_member(&json!({"Members": [{"@odata.id": "/a"}, {"@odata.id": "/b"}]})).unwrap_err();
        assert!(error.message.ends_with("one of /a, /b"), "{error}");
    }
}
