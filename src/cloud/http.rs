//! One paced HTTP call, shared by all providers.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use reqwest::{Client, ClientBuilder, RequestBuilder, Url, redirect};
use serde::de::DeserializeOwned;

use super::{Error, ErrorKind, Result, pace::Pace};

/// Gives the headers that authorize a request.
pub type Authorizer = Arc<dyn Fn() -> BoxFuture<'static, Result<HeaderMap>> + Send + Sync>;

/// BMCs are slow; nothing else comes near this.
const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_BODY: usize = 4 << 20;

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Response {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.body).map_err(unreadable)
    }

    /// The error that this response stands for, in the provider's words if it has any.
    pub fn error(&self, kind: ErrorKind, code: &str, message: &str) -> Error {
        let asked = self.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let status = self.status.to_string();
        let words: Vec<_> = [&status, code, message.trim()].into_iter().filter(|part| !part.is_empty()).collect();
        Error { retry_after: asked.map(Duration::from_secs), ..Error::new(kind, words.join(": ")) }
    }
}

pub fn unreadable(cause: impl Into<anyhow::Error>) -> Error {
    Error::caused_by(ErrorKind::Unavailable, "unreadable answer", cause)
}

pub fn no_credentials(cause: impl Into<anyhow::Error>) -> Error {
    Error::caused_by(ErrorKind::Credentials, "no credentials", cause)
}

pub fn url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|cause| Error::caused_by(ErrorKind::Invalid, "invalid URL", cause))
}

/// Build this before a credential library's own client, which relies on the TLS provider installed here.
pub fn client(configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client> {
    // This fails only when a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no C toolchain beyond cc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().timeout(TIMEOUT).connect_timeout(TIMEOUT / 3).redirect(redirect::Policy::none());
    configure(builder.user_agent(concat!("drydock/", env!("CARGO_PKG_VERSION"))))
        .build()
        .map_err(|cause| Error::caused_by(ErrorKind::Invalid, "cannot set up TLS", cause))
}

/// Credential libraries retry for minutes; a Machine should say sooner what it is waiting for.
pub async fn in_time<T>(credentials: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, credentials).await.map_err(no_credentials)?
}

/// Sends the request once every pace allows it, and has `read` make sense of the response.
pub async fn call<T>(paces: &[&Pace], request: RequestBuilder, read: impl FnOnce(Response) -> Result<T>) -> Result<T> {
    for pace in paces {
        pace.turn().await?;
    }
    let outcome = send(request).await.and_then(read);
    paces.iter().fold(outcome, |outcome, pace| pace.settle(outcome))
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let failed = |cause: reqwest::Error| Error::caused_by(ErrorKind::Unavailable, "no answer", cause.without_url());
    let mut response = request.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > LARGEST_BODY {
            return Err(Error::new(ErrorKind::Unavailable, "unreadable answer: it is too large"));
        }
    }
    let body = String::from_utf8_lossy(&body).into_owned();
    Ok(Response { status: response.status(), headers: response.headers().clone(), body })
}

#[cfg(test)]
pub fn response(status: u16, body: impl ToString) -> Response {
    Response { status: StatusCode::from_u16(status).unwrap(), headers: HeaderMap::new(), body: body.to_string() }
}
