//! The enclosure's network. It has no route to anywhere else.
//!
//! ```text
//! test, control plane (10.96.0.1) -- veth -- node N (10.200.N.2) -- bridge -- its pods (10.201.N.0/24)
//! ```

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};

use crate::process;

/// The address of the `kubernetes` Service. With the API server really there, pods need no kube-proxy to reach it.
pub const API_SERVER: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);

fn ip(arguments: &str) {
    let output = process::command("ip").args(arguments.split(' ')).output().expect("ip runs");
    assert!(output.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

pub(super) fn prepare() {
    ip(&format!("address add {API_SERVER}/32 dev lo"));
    std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").expect("our own network namespace takes settings");
}

/// Answers on the Service's port, which is where pods look for the API server.
pub(super) async fn relay_to(api_server: SocketAddr) {
    let listener = TcpListener::bind((API_SERVER, 443)).await.expect("the Service's port is free");
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(api_server).await?;
                pod.set_nodelay(true).and(server.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut pod, &mut server).await
            });
        }
    });
}

/// A node's network namespace.
pub(super) struct Link {
    pub namespace: String,
    pub address: String,
    pub pods: String,
}

impl Link {
    pub fn add(number: usize) -> Self {
        let name = format!("node{number}");
        let [gateway, address] = [1, 2].map(|host| format!("10.200.{number}.{host}"));
        let pods = format!("10.201.{number}.0/24");
        for step in [
            format!("netns add {name}"),
            format!("link add {name} up type veth peer name eth0 netns {name}"),
            format!("address add {gateway}/24 dev {name}"),
            format!("-n {name} address add {address}/24 dev eth0"),
            format!("-n {name} link set lo up"),
            format!("-n {name} link set eth0 up"),
            format!("-n {name} route add default via {gateway}"),
            format!("route add {pods} via {address}"),
        ] {
            ip(&step);
        }
        Self { namespace: format!("/run/netns/{name}"), address, pods }
    }
}
