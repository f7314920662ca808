//! One listener for HTTP and one for TLS, both handing each request to the provider whose path it has.

use std::collections::HashMap;

use axum::{
    Form, Json, Router,
    body::{Body, to_bytes},
    extract::{self, FromRequest, Query},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Fleet, Kind, TOKEN, Vm, aws, azure, gce, redfish};
use crate::tls::HttpsServer;

pub struct Server {
    pub http: String,
    pub https: HttpsServer,
    _stop: DropGuard,
}

pub struct Request {
    pub method: String,
    pub host: String,
    pub path: String,
    /// From the query and from a form.
    fields: HashMap<String, String>,
    pub json: Value,
    headers: HeaderMap,
    pub fleet: Vec<Vm>,
}

impl Request {
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn has_token(&self) -> bool {
        self.header("authorization") == format!("Bearer {TOKEN}")
    }

    pub fn segments(&self) -> Vec<&str> {
        self.path.trim_matches('/').split('/').collect()
    }

    pub fn find(&self, kinds: &[Kind], wanted: impl Fn(&Vm) -> bool) -> Option<&Vm> {
        self.fleet.iter().find(|vm| kinds.contains(&vm.kind) && wanted(vm))
    }
}

pub fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("a valid status")
}

pub fn reply(code: u16, body: Value) -> Response {
    (status(code), Json(body)).into_response()
}

impl Server {
    pub async fn start(fleet: Fleet) -> Self {
        let router = Router::new().fallback(route).with_state(fleet);
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let http = format!("http://{}", listener.local_addr().expect("a bound address"));
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(axum::serve(listener, router.clone()).into_future()));
        Self { http, https: HttpsServer::start(router).await, _stop: stop.drop_guard() }
    }
}

async fn route(extract::State(fleet): extract::State<Fleet>, request: extract::Request) -> Response {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, 1 << 20).await.unwrap_or_default();
    let mut fields: HashMap<_, _> = Query::try_from_uri(&head.uri).map(|query| query.0).unwrap_or_default();
    let form = extract::Request::from_parts(head.clone(), Body::from(body.clone()));
    fields.extend(Form::<HashMap<_, _>>::from_request(form, &()).await.map(|form| form.0).unwrap_or_default());
    let host = head.headers.get("host").and_then(|host| host.to_str().ok()).unwrap_or_default();
    let request = Request {
        method: head.method.to_string(),
        host: head.uri.authority().map_or_else(|| host.into(), ToString::to_string),
        path: head.uri.path().into(),
        fields,
        json: serde_json::from_slice(&body).unwrap_or_default(),
        headers: head.headers,
        fleet: fleet.lock().clone(),
    };
    match request.segments()[..] {
        [""] => aws::serve(&request),
        ["compute", "v1", ..] => gce::serve(&request),
        ["subscriptions", ..] => azure::serve(&request),
        ["redfish", "v1", ..] => redfish::serve(&request),
        ["token"] | [_, "oauth2", "v2.0", "token"] => reply(
            200,
            json!({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3600, "ext_expires_in": 3600}),
        ),
        _ => status(404).into_response(),
    }
}
