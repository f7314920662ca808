//! `drydock run`: the operator.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Context;
use clap::ArgAction;
use tokio::signal::unix::{SignalKind, signal};

use super::{logs, serve};
use crate::{
    cluster::{Cluster, connection::Target, leader::Election},
    controller::{self, start_guard},
    metrics::METRICS,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to serve /metrics, /healthz and /readyz [default: nowhere]
    #[arg(long, value_name = "ADDR", env = "DRYDOCK_LISTEN", value_parser = listen_address)]
    listen: Option<SocketAddr>,
    /// The operator's own namespace, which holds its Lease [default: the pod's, or the context's]
    #[arg(long, short, env = "DRYDOCK_NAMESPACE")]
    namespace: Option<String>,
    /// Act only while holding the Lease. Turn it off only if no second copy can ever run
    #[arg(long, value_name = "BOOL", env = "DRYDOCK_LEADER_ELECT", action = ArgAction::Set, default_value_t = true,
        num_args = 0..=1, default_missing_value = "true")]
    leader_elect: bool,
    /// The providers that Machines may use. No other is ever contacted [default: none]
    #[arg(long, value_name = "LIST", env = "DRYDOCK_PROVIDERS", value_delimiter = ',')]
    providers: Vec<crate::cloud::Provider>,
    #[command(flatten)]
    start_guard: start_guard::Settings,
    #[command(flatten)]
    logs: logs::Args,
}

/// `:8080` means every address, as it does for other Kubernetes programs.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let whole = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.into() };
    whole.parse().map_err(|_| "expected an address and port such as 127.0.0.1:8080 or :8080".into())
}

pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    args.logs.init()?;
    let cluster = Cluster::new(target.connect().await?);
    if let Some(address) = args.listen {
        let listener =
            tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        tokio::spawn(axum::serve(listener, serve::routes(cluster.cache.clone())).into_future());
    }
    let namespace = args.namespace.as_deref().unwrap_or(cluster.client.default_namespace());
    args.providers.iter().for_each(|provider| _ = METRICS.cloud_errors.get(provider.to_string()));
    let machines = controller::machine::Settings { providers: args.providers, namespace: namespace.into() };
    let mut election = args.leader_elect.then(|| Election::new(cluster.client.clone(), namespace, identity()));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let outcome = tokio::select! {
        refusal = cluster.cache.run(&cluster.client) => Err(refusal),
        outcome = act_while_leading(&cluster, election.as_mut(), &machines, args.start_guard) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    cluster.settle().await;
    if let Some(election) = &mut election {
        election.resign().await;
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn act_while_leading(
    cluster: &Cluster,
    mut election: Option<&mut Election>,
    machines: &controller::machine::Settings,
    guard: start_guard::Settings,
) -> anyhow::Result<()> {
    loop {
        // A replica with cold caches would hold the Lease and do nothing.
        cluster.cache.until_fresh().await;
        let term = match &mut election {
            Some(election) => Some(election.acquire().await?),
            None => None,
        };
        let lost = async {
            match election.as_mut().zip(term) {
                Some((election, until)) => election.hold(until).await,
                None => std::future::pending().await,
            }
        };
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "leading");
        METRICS.leader.set(1);
        tokio::select! {
            biased;
            () = lost => tracing::warn!("could not renew the leader Lease: standing by"),
            () = controller::run(cluster, machines) => {}
            () = start_guard::run(cluster, guard) => {}
        }
        cluster.settle().await;
        serve::stand_by();
    }
}

/// Unique even between two runs on one host.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "drydock".into());
    format!("{host}_{}_{:x}", std::process::id(), jiff::Timestamp::now().as_nanosecond())
}
