//! The one client: HTTP/2 with pings, a deadline on every call, and no retries of its own.
//!
//! kube's default stack retries a PodDisruptionBudget's refusal for minutes, and sits on a dead connection for five.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use base64::Engine;
use futures::{StreamExt, stream};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Body as HttpBody;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            Connect, Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig},
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneSyncService};

use crate::metrics::METRICS;

/// Covers the name lookup, TCP and TLS.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A silent connection is dropped after the sum of these two.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// The server ends each watch after this long. A watch that outlives it is stalled, which no ping can show.
pub const WATCH_SECONDS: u32 = 7;
pub const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 2);
/// Admission webhooks may take 30 s.
const CALL_DEADLINE: Duration = Duration::from_secs(35);
/// The server's own limit.
const LIST_DEADLINE: Duration = Duration::from_secs(60);

/// Which cluster to talk to.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Target {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE", env = "DRYDOCK_KUBECONFIG")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME", env = "DRYDOCK_CONTEXT")]
    pub context: Option<String>,
}

impl Target {
    /// Returns a client that the API server has answered once.
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let config = self.config().await.context("cannot find a cluster (pass --kubeconfig or set KUBECONFIG)")?;
        let client = client(&config)?;
        match tokio::time::timeout(WATCH_DEADLINE, client.apiserver_version()).await {
            Ok(Ok(_)) => Ok(client),
            Ok(Err(error)) => bail!("{}: {}", config.cluster_url, super::error::explain(&error)),
            Err(_) => bail!("{}: the API server does not answer. Check that it is running", config.cluster_url),
        }
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}

fn client(config: &Config) -> anyhow::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Divided among a name's addresses, so that a dead first one leaves time for the next.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = config.proxy_url.clone() else { return client_over(tcp, config) };
    let login = proxy_login(&proxy);
    if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) {
        let socks = SocksV5::new(proxy, tcp);
        return client_over(
            login.into_iter().fold(socks, |socks, (user, secret)| socks.with_auth(user, secret)),
            config,
        );
    }
    let mut to_proxy = config.clone();
    to_proxy.tls_server_name = None;
    let mut tunnel =
        Tunnel::new(proxy, to_proxy.rustls_https_connector_with_connector(tcp).map_err(super::error::explained)?);
    if let Some((user, secret)) = login {
        let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{secret}"));
        tunnel = tunnel.with_auth(format!("Basic {encoded}").parse()?);
    }
    client_over(tunnel, config)
}

fn proxy_login(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, secret) = login.split_once(':').unwrap_or((login, ""));
    let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(secret)))
}

fn client_over<T>(transport: T, config: &Config) -> anyhow::Result<Client>
where
    T: Service<Uri> + Clone + Send + Sync + 'static,
    T::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin,
    T::Future: Send,
    T::Error: Into<BoxError>,
{
    let tls = config.rustls_client_config().map_err(super::error::explained)?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name.clone().try_into().context("the kubeconfig's tls-server-name is not a host name")?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let https = https.enable_all_versions().wrap_connector(transport);
    let pool = Arc::new(Pool::new(BoxCloneSyncService::new(tower::timeout::Timeout::new(https, CONNECT_TIMEOUT))));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(super::error::explained)?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| pool.clone().send(request));
    Ok(Client::new(service, config.default_namespace.clone()))
}

/// Connections that are all left behind when one call misses its deadline.
struct Pool<C> {
    connector: C,
    current: Mutex<Arc<legacy::Client<C, Body>>>,
}

impl<C: Connect + Clone + Send + Sync + 'static> Pool<C> {
    fn new(connector: C) -> Self {
        Self { current: Mutex::new(Self::empty(&connector)), connector }
    }

    fn empty(connector: &C) -> Arc<legacy::Client<C, Body>> {
        let client = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .http2_keep_alive_while_idle(true)
            .build(connector.clone());
        Arc::new(client)
    }

    fn abandon(&self, used: &Arc<legacy::Client<C, Body>>) -> BoxError {
        METRICS.api_errors.get("timeout").inc();
        let mut current = self.current.lock();
        if Arc::ptr_eq(&current, used) {
            *current = Self::empty(&self.connector);
        }
        "no answer in time".into()
    }

    async fn send(
        self: Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<impl HttpBody<Data = hyper::body::Bytes, Error = BoxError>>, BoxError> {
        let deadline = Instant::now()
            + match request.extensions().get::<&str>().copied() {
                Some("watch") => WATCH_DEADLINE,
                Some("list") => LIST_DEADLINE,
                _ => CALL_DEADLINE,
            };
        let agent = HeaderValue::from_static(concat!("drydock/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(http::header::USER_AGENT, agent);
        let client = self.current.lock().clone();
        let answer = timeout_at(deadline, client.request(request)).await.map_err(|_| self.abandon(&client))?;
        let response = answer.inspect_err(|_| _ = METRICS.api_errors.get("connection").inc())?;
        let status = response.status();
        // Not found, a conflict and a budget's refusal are answers, not failures.
        if status.is_server_error() || matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            METRICS.api_errors.get(status.as_str()).inc();
        }
        Ok(response.map(|body| {
            let frames =
                stream::try_unfold((BodyStream::new(body), self, client), move |(mut body, pool, client)| async move {
                    let frame = timeout_at(deadline, body.next()).await.map_err(|_| pool.abandon(&client))?;
                    Ok(frame.transpose()?.map(|frame| (frame, (body, pool, client))))
                });
            StreamBody::new(frames)
        }))
    }
}
