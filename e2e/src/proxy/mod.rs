//! What stands between a client and the API server, and the ways in which it fails. All of it is on loopback.
//!
//! | | Is | Can |
//! | --- | --- | --- |
//! | [`Proxy::balancer`] | a TCP balancer | go silent, accept and never answer, reset |
//! | [`Proxy::tunnel`] | an HTTP CONNECT or SOCKS5 proxy | the same |
//! | [`Gateway`] | a balancer that ends TLS, and so answers pings itself | stall chosen requests |

mod gateway;
mod tunnel;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::gateway::Gateway;
pub use self::tunnel::Tunnel;
use crate::lab::Lab;
use crate::object::merged;

/// It serves until it is dropped, on the runtime that made it.
pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

#[derive(Default)]
struct Shared {
    /// Each is cancelled to strike the connections that are open, and replaced for later ones.
    silence: Mutex<CancellationToken>,
    reset: Mutex<CancellationToken>,
    mute: AtomicBool,
    accepted: AtomicUsize,
}

impl Proxy {
    /// A balancer in front of the lab's API server.
    pub async fn balancer(lab: &Lab) -> Self {
        Self::balancer_at(lab, ([127, 0, 0, 1], 0).into()).await
    }

    pub async fn balancer_at(lab: &Lab, address: SocketAddr) -> Self {
        Self::start(address, lab.cluster.plane.address, None).await
    }

    /// It demands [`Tunnel::url`]'s login, and leads to the lab's API server only when asked for [`Tunnel::SERVER`].
    pub async fn tunnel(lab: &Lab, tunnel: Tunnel) -> Self {
        Self::start(([127, 0, 0, 1], 0).into(), lab.cluster.plane.address, Some(tunnel)).await
    }

    async fn start(address: SocketAddr, upstream: SocketAddr, tunnel: Option<Tunnel>) -> Self {
        let listener = TcpListener::bind(address).await.expect("a loopback port");
        let address = listener.local_addr().expect("a bound address");
        let (shared, stop) = (Arc::<Shared>::default(), CancellationToken::new());
        let state = shared.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                state.accepted.fetch_add(1, Ordering::Relaxed);
                let mut silence = state.silence.lock().clone();
                if state.mute.load(Ordering::Relaxed) {
                    silence = CancellationToken::new();
                    silence.cancel();
                }
                let reset = state.reset.lock().clone();
                connections.spawn(reset.run_until_cancelled_owned(relay(client, upstream, tunnel, silence)));
            }
        }));
        Self { address, shared, _stop: stop.drop_guard() }
    }

    /// The open connections carry nothing more and are never closed. New ones work.
    pub fn go_silent(&self) {
        std::mem::take(&mut *self.shared.silence.lock()).cancel();
    }

    /// Goes silent, and until [`Proxy::recover`] also accepts new connections without ever answering.
    pub fn stop_answering(&self) {
        self.shared.mute.store(true, Ordering::Relaxed);
        self.go_silent();
    }

    /// New connections work again. The silent ones stay silent.
    pub fn recover(&self) {
        self.shared.mute.store(false, Ordering::Relaxed);
    }

    /// Closes every open connection.
    pub fn reset(&self) {
        std::mem::take(&mut *self.shared.reset.lock()).cancel();
    }

    /// How many connections it has accepted so far.
    pub fn connections(&self) -> usize {
        self.shared.accepted.load(Ordering::Relaxed)
    }

    /// A kubeconfig that leads through this balancer.
    pub fn kubeconfig(&self, lab: &Lab, user: &str) -> PathBuf {
        lab.kubeconfig_with(user, json!({"server": format!("https://{}", self.address)}), json!({}))
    }
}

async fn relay(mut client: TcpStream, upstream: SocketAddr, tunnel: Option<Tunnel>, silence: CancellationToken) {
    let mut server = None;
    let work = async {
        if let Some(tunnel) = tunnel {
            tunnel.greet(&mut client).await?;
        }
        let server = server.insert(TcpStream::connect(upstream).await?);
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut client, server).await
    };
    tokio::select! {
        biased;
        () = silence.cancelled() => {}
        _ = work => return,
    }
    // Both sockets stay open, as they do when the packets just stop.
    std::future::pending().await
}

impl Lab {
    /// That user's kubeconfig, with these merged into its cluster and its credentials.
    pub fn kubeconfig_with(&self, user: &str, cluster: Value, credentials: Value) -> PathBuf {
        let text = std::fs::read(self.kubeconfig(user)).expect("the kubeconfig just written");
        let mut config: Value = serde_json::from_slice(&text).expect("the lab writes JSON");
        for (pointer, patch) in [("/clusters/0/cluster", cluster), ("/users/0/user", credentials)] {
            let part = config.pointer_mut(pointer).expect("a kubeconfig has both");
            *part = merged(part.take(), patch);
        }
        self.file("kubeconfig", config.to_string()).into()
    }
}
