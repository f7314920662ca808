//! The way to the API server: TCP, perhaps through a proxy, then TLS. Each connection looks the name up afresh.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use base64::Engine;
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{
    Connection, HttpConnector,
    proxy::{SocksV5, Tunnel},
};
use kube::{Client, Config, client::ConfigExt};
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneSyncService};

use super::pool::Pool;
use crate::cluster::error;

/// Covers the name lookup, TCP and TLS.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// It runs the kubeconfig's credential plugin, so it may block.
pub fn client(config: &Config) -> anyhow::Result<Client> {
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
    let mut tunnel = Tunnel::new(proxy, to_proxy.rustls_https_connector_with_connector(tcp).map_err(error::explained)?);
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
    let tls = config.rustls_client_config().map_err(error::explained)?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name.clone().try_into().context("the kubeconfig's tls-server-name is not a host name")?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let https = https.enable_all_versions().wrap_connector(transport);
    let pool = Arc::new(Pool::new(BoxCloneSyncService::new(tower::timeout::Timeout::new(https, CONNECT_TIMEOUT))));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(error::explained)?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| pool.clone().send(request));
    Ok(Client::new(service, config.default_namespace.clone()))
}
