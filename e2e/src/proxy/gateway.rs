//! A balancer that ends TLS. Its clients' connections stay healthy while their requests go nowhere.

use std::path::PathBuf;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use futures::{StreamExt, future, stream};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::lab::Lab;
use crate::tls::HttpsServer;

pub struct Gateway {
    server: HttpsServer,
    user: &'static str,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Each request's path and query, with what stalls it.
    requests: Vec<(String, CancellationToken)>,
    watches_to_stall: Option<String>,
    holding_writes: bool,
}

impl Gateway {
    /// It calls the API server as `user`.
    pub async fn start(lab: &Lab, user: &'static str) -> Self {
        let (client, state) = (lab.cluster.plane.api(user).client, Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let router = axum::Router::new().fallback(move |request| forward(client.clone(), shared.clone(), request));
        Self { server: HttpsServer::start(router).await, user, state }
    }

    pub fn kubeconfig(&self, lab: &Lab) -> PathBuf {
        let cluster =
            json!({"server": self.server.url, "certificate-authority-data": self.server.identity.ca_base64()});
        lab.kubeconfig_with(self.user, cluster, json!({}))
    }

    /// The open watches on this resource, such as `pods`, deliver nothing more and never end. New ones work.
    pub fn stall_watches(&self, resource: &str) {
        let state = self.state.lock();
        state.requests.iter().filter(|(uri, _)| is_watch_on(uri, resource)).for_each(|(_, stall)| stall.cancel());
    }

    /// The same, and until [`Gateway::recover`] new ones are accepted and then stall too.
    pub fn keep_stalling_watches(&self, resource: &str) {
        self.state.lock().watches_to_stall = Some(resource.into());
        self.stall_watches(resource);
    }

    /// Until [`Gateway::recover`], writes are neither passed on nor ever answered.
    pub fn swallow_writes(&self) {
        self.state.lock().holding_writes = true;
    }

    /// New requests work again. The stalled ones stay stalled.
    pub fn recover(&self) {
        let mut state = self.state.lock();
        (state.watches_to_stall, state.holding_writes) = (None, false);
    }

    /// How many requests so far had this in their path or query.
    pub fn requests(&self, with: &str) -> usize {
        self.state.lock().requests.iter().filter(|(uri, _)| uri.contains(with)).count()
    }
}

fn is_watch_on(uri: &str, resource: &str) -> bool {
    uri.contains(&format!("/{resource}?")) && uri.contains("watch=true")
}

async fn forward(client: kube::Client, state: Arc<Mutex<State>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (uri, stall) = (head.uri.path_and_query().expect("a path").to_string(), CancellationToken::new());
    let swallowed = {
        let mut state = state.lock();
        if state.watches_to_stall.as_ref().is_some_and(|resource| is_watch_on(&uri, resource)) {
            stall.cancel();
        }
        state.requests.push((uri.clone(), stall.clone()));
        state.holding_writes && head.method != http::Method::GET
    };
    if swallowed {
        return future::pending().await;
    }
    let mut onward = http::Request::builder().method(head.method).uri(uri);
    for name in ["content-type", "accept"] {
        onward = head.headers.get(name).into_iter().fold(onward, |onward, value| onward.header(name, value));
    }
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let Ok(response) = client.send(onward.body(body.into()).expect("a well-formed request")).await else {
        return Response::builder().status(502).body(Body::empty()).expect("a well-formed response");
    };
    response.map(|body| {
        let flowing = Body::new(body).into_data_stream().take_until(stall.clone().cancelled_owned());
        let stalled = stream::once(async move { stall.is_cancelled() }).filter(|stalled| future::ready(*stalled));
        Body::from_stream(flowing.chain(stalled.flat_map(|_| stream::pending())))
    })
}
