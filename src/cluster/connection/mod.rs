//! The one client. kube's default stack retries a PodDisruptionBudget's refusal for minutes, and sits on a dead
//! connection for five.
//!
//! ```text
//! login (credentials, renewed when refused) -> pool (HTTP/2 pings, deadlines) -> transport (TLS, proxy, TCP)
//! ```

mod login;
mod pool;
mod transport;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

pub use self::pool::CALLS_AT_ONCE;

/// The server ends each watch after this long. A watch that outlives it is stalled, which no ping can show.
pub const WATCH_SECONDS: u32 = 6;
pub const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 2);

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
        let client = login::client(config.clone())?;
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

/// The same request again. Only streamed bodies can't be copied, and nothing here sends one.
fn copy(request: &http::Request<kube::client::Body>) -> Option<http::Request<kube::client::Body>> {
    let mut copy = http::Request::new(request.body().try_clone()?);
    (*copy.method_mut(), *copy.uri_mut()) = (request.method().clone(), request.uri().clone());
    (*copy.headers_mut(), *copy.extensions_mut()) = (request.headers().clone(), request.extensions().clone());
    Some(copy)
}
