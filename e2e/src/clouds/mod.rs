//! Stateful stand-ins for EC2, Compute Engine, Azure and a Redfish BMC, on loopback.
//!
//! One model of an instance (`vm`) sits behind four wire formats, so that a scenario written once runs on each provider.
//! Delays and faults belong to one instance, so that scenarios can share a cloud.

mod aws;
mod azure;
mod gce;
mod machines;
mod redfish;
mod server;
mod vm;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use server::Server;
pub use vm::{Call, Fault, Kind, Model, State, Vm};

use crate::process::Scratch;

/// The only credentials that the fakes accept.
pub const ACCESS_KEY: &str = "AKIDLAB";
pub const TOKEN: &str = "lab-access-token";
pub const BMC_USER: &str = "operator";
pub const BMC_PASSWORD: &str = "lab-bmc-password";

type Fleet = Arc<Mutex<Vec<Vm>>>;

pub struct Clouds {
    fleet: Fleet,
    server: Server,
    files: Scratch,
}

impl Clouds {
    pub async fn start() -> Self {
        let fleet = Fleet::default();
        let server = Server::start(fleet.clone()).await;
        let files = Scratch::default();
        let google = json!({
            "type": "authorized_user", "client_id": "lab", "client_secret": "lab", "refresh_token": "lab",
            "token_uri": format!("{}/token", server.http),
        });
        let (google, ca) = (google.to_string(), &server.https.identity.ca);
        for (name, content) in [("google.json", &*google), ("federated-token", "lab-jwt"), ("ca.crt", ca)] {
            std::fs::write(files.path().join(name), content).expect("the scratch directory is writable");
        }
        Self { fleet, server, files }
    }

    pub fn launch(&self, kind: Kind) -> Vm {
        let mut fleet = self.fleet.lock();
        let vm = Vm::new(kind, fleet.len() + 1);
        fleet.push(vm.clone());
        vm
    }

    pub fn http_url(&self) -> &str {
        &self.server.http
    }

    pub fn https_url(&self) -> &str {
        &self.server.https.url
    }

    /// The PEM of the private CA behind `https_url`.
    pub fn ca(&self) -> &str {
        &self.server.https.identity.ca
    }

    pub fn bmc_url(&self, vm: &Vm) -> String {
        format!("{}/redfish/v1/Systems/{}", self.https_url(), vm.name)
    }

    /// Points the providers' credential libraries here, and shuts each one's way to a metadata address.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let file = |name: &str| self.files.path().join(name).display().to_string();
        let (http, https) = (&self.server.http, &self.server.https.url);
        vec![
            ("AWS_ENDPOINT_URL", http.clone()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", "lab-secret-key".into()),
            ("DRYDOCK_GCE_ENDPOINT", http.clone()),
            ("GCE_METADATA_HOST", http.trim_start_matches("http://").into()),
            ("GOOGLE_APPLICATION_CREDENTIALS", file("google.json")),
            ("DRYDOCK_AZURE_ENDPOINT", https.clone()),
            ("AZURE_AUTHORITY_HOST", https.clone()),
            ("AZURE_TENANT_ID", "lab".into()),
            ("AZURE_CLIENT_ID", "lab".into()),
            ("AZURE_FEDERATED_TOKEN_FILE", file("federated-token")),
            ("SSL_CERT_FILE", file("ca.crt")),
            ("REQUESTS_CA_BUNDLE", file("ca.crt")),
            ("NO_PROXY", "127.0.0.1".into()),
        ]
    }
}
