//! The server's side of HTTP CONNECT (RFC 9110) and of SOCKS5 with a password (RFC 1928 and 1929).

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Proxy;

const USER: &str = "lab";
/// It needs escaping in a URL.
const PASSWORD: &str = "p@ss:word";

#[derive(Clone, Copy, Debug)]
pub enum Tunnel {
    Connect,
    Socks,
}

impl Tunnel {
    /// The API server, as a tunnel knows it. Nothing listens there, so a client that goes straight to it fails.
    pub const SERVER: &str = "localhost:1";

    pub fn url(self, proxy: &Proxy) -> String {
        let scheme = if matches!(self, Self::Connect) { "http" } else { "socks5" };
        format!("{scheme}://{USER}:{}@{}", PASSWORD.replace('@', "%40").replace(':', "%3A"), proxy.address)
    }

    pub(super) async fn greet(self, client: &mut TcpStream) -> io::Result<()> {
        match self {
            Self::Connect => connect(client).await,
            Self::Socks => socks(client).await,
        }
    }
}

async fn connect(client: &mut TcpStream) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    let login = format!(": Basic {}\r\n", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    let allowed = head.starts_with(&format!("CONNECT {} ", Tunnel::SERVER)) && head.contains(&login);
    let status = if allowed { "200 OK" } else { "407 Proxy Authentication Required" };
    answer(client, format!("HTTP/1.1 {status}\r\n\r\n").as_bytes(), allowed).await
}

async fn socks(client: &mut TcpStream) -> io::Result<()> {
    let offered = client.read_u8().await? == 5 && counted(client).await?.contains(&2);
    answer(client, &[5, if offered { 2 } else { 0xff }], offered).await?;

    let (version, user, password) = (client.read_u8().await?, counted(client).await?, counted(client).await?);
    let known = version == 1 && user == USER.as_bytes() && password == PASSWORD.as_bytes();
    answer(client, &[1, u8::from(!known)], known).await?;

    let by_name = client.read_u32().await?.to_be_bytes() == [5, 1, 0, 3];
    let host = if by_name { counted(client).await? } else { Vec::new() };
    let ours = format!("{}:{}", String::from_utf8_lossy(&host), client.read_u16().await?) == Tunnel::SERVER;
    answer(client, &[5, if ours { 0 } else { 2 }, 0, 1, 127, 0, 0, 1, 0, 0], ours).await
}

/// A length byte, and that many bytes.
async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn answer(client: &mut TcpStream, bytes: &[u8], goes_on: bool) -> io::Result<()> {
    client.write_all(bytes).await?;
    if goes_on { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}
