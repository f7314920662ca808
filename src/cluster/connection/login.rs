//! Credentials that follow their source.
//!
//! kube renews only a plugin's token that says when it expires. It keeps a plugin's certificate for ever, a revoked
//! token until its time is up, and a token file's content for a minute, line ending included.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Request, Response, StatusCode, header::AUTHORIZATION};
use kube::{
    Client, Config,
    client::{AuthError, Body},
};
use tokio::{sync::Mutex, time::Instant};

use super::{copy, transport};

/// Credentials that are refused this soon were never good, and asking the plugin again would not help.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

struct Login {
    config: Config,
    token_file: Option<String>,
    /// The client, and when its credentials were fetched.
    current: Mutex<(Client, Instant)>,
}

pub fn client(mut config: Config) -> anyhow::Result<Client> {
    let token_file = config.auth_info.token_file.take();
    let current = Mutex::new((transport::client(&config)?, Instant::now()));
    let namespace = config.default_namespace.clone();
    let login = Arc::new(Login { config, token_file, current });
    Ok(Client::new(tower::service_fn(move |request| login.clone().send(request)), namespace))
}

impl Login {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let ((client, fetched), again) = (self.current.lock().await.clone(), copy(&request));
        let response = client.send(self.with_token(request)?).await?;
        // Nothing was done for a request that was refused this way, so even a write may be sent again.
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(again) = again
            && let Some(client) = self.renew(fetched).await
        {
            return client.send(self.with_token(again)?).await;
        }
        Ok(response)
    }

    /// A client with newer credentials than those fetched at `refused`. One renewal serves all who wait for it.
    async fn renew(&self, refused: Instant) -> Option<Client> {
        let mut current = self.current.lock().await;
        if current.1 == refused {
            if refused.elapsed() < SHORTEST_LIFE {
                return None;
            }
            let config = self.config.clone();
            match tokio::task::spawn_blocking(move || transport::client(&config)).await.ok()? {
                Ok(client) => current.0 = client,
                Err(cause) => tracing::debug!("cannot renew the credentials: {cause:#}"),
            }
            current.1 = Instant::now();
        }
        Some(current.0.clone())
    }

    fn with_token(&self, mut request: Request<Body>) -> kube::Result<Request<Body>> {
        if let Some(path) = self.token_file.as_ref().filter(|_| self.config.auth_info.token.is_none()) {
            let token = std::fs::read_to_string(path)
                .map_err(|cause| kube::Error::Auth(AuthError::ReadTokenFile(cause, path.into())))?;
            let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
                .map_err(|cause| kube::Error::Auth(AuthError::InvalidBearerToken(cause)))?;
            header.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        Ok(request)
    }
}
