//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, as child processes.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::OnceLock;

use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use parking_lot::Mutex;
use serde_json::json;

use crate::api::Api;
use crate::cluster::Options;
use crate::process::{self, Port, Process, Scratch};
use crate::tls::{self, Identity};
use crate::wait::eventually;
use crate::{audit, programs};

/// Who calls the API server. Each has a token, so the audit log tells them apart.
pub mod user {
    /// The scenario itself.
    pub const LAB: &str = "lab";
    pub const KUBELET: &str = "kubelet";
    /// The controller-manager and the scheduler.
    pub const CONTROL_PLANE: &str = "control-plane";
    /// The chart's ServiceAccount, with the chart's roles and no others.
    pub const OPERATOR: &str = "system:serviceaccount:drydock-system:drydock";
    /// drydock's commands.
    pub const CLI: &str = "cli";
    pub const KUBECTL: &str = "kubectl";
    /// The bare evictions that benchmarks compare with.
    pub const FLOOR: &str = "floor";
    /// It may do only what a scenario grants it.
    pub const NOBODY: &str = "nobody";

    pub(super) const ALL: [&str; 7] = [LAB, KUBELET, CONTROL_PLANE, CLI, KUBECTL, FLOOR, NOBODY];
}

struct Program {
    args: Vec<String>,
    /// Unless it was stopped.
    process: Option<Process>,
}

pub struct ControlPlane {
    pub address: SocketAddr,
    pub identity: Identity,
    pub audit_log: PathBuf,
    /// Where etcd takes clients.
    pub etcd: String,
    secret: String,
    operator_token: OnceLock<String>,
    prefix: Vec<String>,
    processes: Mutex<HashMap<&'static str, Program>>,
    _ports: [Port; 3],
    // Last, so that it is removed after the processes that write to it are gone.
    pub scratch: Scratch,
}

impl ControlPlane {
    /// Starts etcd and the API server, and returns once they answer.
    pub async fn start(options: &Options) -> Self {
        tls::init();
        let scratch = Scratch::default();
        let ports = [Port::reserve(), Port::reserve(), Port::reserve()];
        let [api_port, etcd_port, peer_port] = ports.each_ref().map(|port| port.number);
        let plane = Self {
            address: SocketAddr::new(options.address, api_port),
            identity: Identity::new(&[
                &options.address.to_string(),
                "127.0.0.1",
                "localhost",
                "kubernetes.default.svc",
            ]),
            audit_log: scratch.fresh("audit.log"),
            // A fresh key is the randomness at hand that is fit for a secret.
            secret: rcgen::KeyPair::generate().expect("a key").public_key_raw()[1..17]
                .iter()
                .map(|b| format!("{b:02x}"))
                .collect(),
            etcd: format!("http://127.0.0.1:{etcd_port}"),
            operator_token: OnceLock::new(),
            prefix: options.command_prefix.clone(),
            processes: Mutex::default(),
            _ports: ports,
            scratch,
        };
        plane.start_etcd(&plane.etcd, &format!("http://127.0.0.1:{peer_port}"));
        plane.start_apiserver(&plane.etcd, options.address, &options.apiserver_args);
        plane.until_ready().await;
        plane
    }

    pub async fn until_ready(&self) {
        let api = self.api(user::LAB);
        eventually("the API server is ready", async || {
            self.assert_running();
            api.text("/readyz").await.ok()
        })
        .await;
    }

    /// `kill -9` for one of the programs, such as `kube-apiserver`.
    pub fn stop(&self, program: &str) {
        self.processes.lock().get_mut(program).expect("it was started").process = None;
    }

    /// Starts a stopped program as it was started before, without waiting for it.
    pub fn resume(&self, program: &'static str) {
        let args = self.processes.lock()[program].args.clone();
        self.spawn(program, &args);
    }

    fn start_etcd(&self, clients: &str, peers: &str) {
        self.spawn(
            "etcd",
            &[
                format!("--data-dir={}", self.scratch.fresh("etcd").display()),
                format!("--listen-client-urls={clients}"),
                format!("--advertise-client-urls={clients}"),
                format!("--listen-peer-urls={peers}"),
                format!("--initial-advertise-peer-urls={peers}"),
                format!("--initial-cluster=default={peers}"),
                "--unsafe-no-fsync".into(),
                format!("--quota-backend-bytes={}", 8_u64 << 30),
            ],
        );
    }

    fn start_apiserver(&self, etcd: &str, address: IpAddr, extra: &[String]) {
        let file = |flag: &str, content: &str| format!("--{flag}={}", self.scratch.write(flag, content).display());
        let tokens = user::ALL.map(|name| {
            let group = if name == user::NOBODY { "guests" } else { "system:masters" };
            format!("{},{name},{name},{group}\n", self.token(name))
        });
        let signer = rcgen::KeyPair::generate().expect("a key");
        let mut args = vec![
            format!("--etcd-servers={etcd}"),
            format!("--bind-address={address}"),
            format!("--advertise-address={address}"),
            format!("--secure-port={}", self.address.port()),
            file("tls-cert-file", &self.identity.certificate),
            file("tls-private-key-file", &self.identity.key),
            file("token-auth-file", &tokens.concat()),
            file("service-account-signing-key-file", &signer.serialize_pem()),
            file("service-account-key-file", &signer.public_key_pem()),
            file("audit-policy-file", &audit::policy().to_string()),
            format!("--audit-log-path={}", self.audit_log.display()),
        ];
        args.extend(
            [
                "--audit-log-maxsize=100000",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--authorization-mode=RBAC",
                "--endpoint-reconciler-type=none",
                "--allow-privileged",
                // As on OpenShift, where changing an ownerReference takes permissions of its own.
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                // Simulated nodes are Ready from their first write.
                "--disable-admission-plugins=TaintNodesByCondition",
            ]
            .map(String::from),
        );
        args.extend_from_slice(extra);
        self.spawn("kube-apiserver", &args);
    }

    pub fn start_controllers(&self, controller_manager_args: &[String]) {
        let common = [
            &format!("--kubeconfig={}", self.kubeconfig(user::CONTROL_PLANE).display()),
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        ]
        .map(String::from);
        let own = [
            format!("--root-ca-file={}", self.scratch.write("ca.crt", &self.identity.ca).display()),
            // Its default lies outside the user's own directories.
            format!("--flex-volume-plugin-dir={}", self.scratch.fresh("flex").display()),
        ];
        self.spawn("kube-controller-manager", &[&common, &own[..], controller_manager_args].concat());
        self.spawn("kube-scheduler", &common);
    }

    fn spawn(&self, program: &'static str, args: &[String]) {
        let mut words = self.prefix.iter().map(PathBuf::from).chain([programs::kubernetes(program)]);
        let mut command = process::command(words.next().expect("at least the program"));
        // Collecting garbage less often saves a good part of the start-up.
        command.args(words).args(args).env("GOGC", "300").env("GOMEMLIMIT", "10GiB");
        let process = Some(Process::spawn(command, &self.scratch));
        self.processes.lock().insert(program, Program { args: args.to_vec(), process });
    }

    pub fn assert_running(&self) {
        self.processes.lock().values().flat_map(|program| &program.process).for_each(Process::assert_running);
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub fn token(&self, user: &str) -> String {
        match user {
            user::OPERATOR => self.operator_token.get().expect("this cluster has no roles for the operator").clone(),
            _ => format!("{user}-{}", self.secret),
        }
    }

    pub(crate) fn set_operator_token(&self, token: String) {
        self.operator_token.set(token).expect("the operator is authorized once");
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.kubeconfig_for(&self.url(), &self.token(user))
    }

    /// A kubeconfig for another way in, such as a proxy, or another identity, such as a ServiceAccount.
    pub fn kubeconfig_for(&self, server: &str, token: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority-data": self.identity.ca_base64()}}],
            "users": [{"name": "lab", "user": {"token": token}}],
        });
        self.scratch.write("kubeconfig", config.to_string())
    }

    /// A client over HTTP/2 that never retries. It lives on the runtime that calls this, and sees all namespaces.
    pub fn api(&self, user: &str) -> Api {
        let mut config = kube::Config::new(self.url().parse().expect("a URL"));
        let ca = <rustls::pki_types::CertificateDer as rustls::pki_types::pem::PemObject>::from_pem_slice(
            self.identity.ca.as_bytes(),
        );
        config.root_cert = Some(vec![ca.expect("our own PEM").to_vec()]);
        config.auth_info.token = Some(self.token(user).into());
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = hyper_rustls::HttpsConnectorBuilder::new()
            .with_tls_config(config.rustls_client_config().expect("a TLS configuration"))
            .https_only()
            .enable_http2()
            .wrap_connector(tcp);
        let service = tower::ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().expect("a token"))
            .map_err(tower::BoxError::from)
            .service(Client::builder(TokioExecutor::new()).http2_only(true).build(https));
        Api::new(kube::Client::new(service, "default"))
    }
}
