//! Admission webhooks on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::http::StatusCode;
use futures::FutureExt;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::api::kinds::POD;
use crate::lab::Lab;
use crate::object::{Object, merged};
use crate::tls::HttpsServer;
use crate::wait::eventually;

pub enum Verdict {
    Allow,
    /// Refuse with this HTTP code and message.
    Deny(u16, &'static str),
    /// Fail the call, as a webhook that is down does.
    Down,
}

/// `respond` gets the AdmissionRequest and gives the AdmissionResponse, or nothing to fail the call.
pub(crate) async fn serve<F>(respond: impl Fn(Object) -> F + Send + Sync + 'static) -> HttpsServer
where
    F: Future<Output = Option<Value>> + Send + 'static,
{
    let respond = Arc::new(respond);
    let handler = move |Json(mut review): Json<Value>| async move {
        let uid = review["request"]["uid"].clone();
        let response = respond(Object(review["request"].take())).await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        let response = merged(response, json!({"uid": uid}));
        Ok::<_, StatusCode>(Json(
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
        ))
    };
    HttpsServer::start(axum::Router::new().fallback(handler)).await
}

/// `flavour` is `Mutating` or `Validating`.
pub(crate) fn configuration(
    flavour: &str,
    name: &str,
    server: &HttpsServer,
    resource: &str,
    namespaces: Value,
) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{flavour}WebhookConfiguration"),
        "metadata": {"name": name},
        "webhooks": [{
            "name": format!("{name}.lab.drydock.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 30,
            "clientConfig": {"url": server.url, "caBundle": server.identity.ca_base64()},
            "namespaceSelector": namespaces,
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
        }],
    })
}

impl Lab {
    /// Puts every eviction in the lab's namespace before `judge`, which gets the pod's name. Keep the result alive.
    pub async fn eviction_webhook<F>(&self, judge: impl Fn(String) -> F + Send + Sync + 'static) -> HttpsServer
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        const PROBE: &str = "webhook-probe";
        let effective = Arc::new(AtomicBool::new(false));
        let probed = effective.clone();
        let server = serve(move |request| {
            let verdict = if request["name"] == PROBE {
                probed.store(true, Ordering::Relaxed);
                std::future::ready(Verdict::Allow).boxed()
            } else {
                judge(request.text("/name").into()).boxed()
            };
            verdict.map(|verdict| match verdict {
                Verdict::Allow => Some(json!({"allowed": true})),
                Verdict::Deny(code, message) => {
                    Some(json!({"allowed": false, "status": {"code": code, "message": message}}))
                }
                Verdict::Down => None,
            })
        })
        .await;
        let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": self.name}});
        self.create(configuration("Validating", &self.name, &server, "pods/eviction", namespaces)).await;

        // Admission comes before the pod is looked up, so the probe needs no pod.
        let probe = Object(json!({"kind": POD.1, "metadata": {"name": PROBE, "namespace": self.name}}));
        eventually("the eviction webhook is called", async || {
            let _ = self.try_evict(&probe, json!({})).await;
            effective.load(Ordering::Relaxed).then_some(())
        })
        .await;
        server
    }

    /// Like [`Lab::eviction_webhook`], but it keeps every eviction in flight until it is opened.
    pub async fn hold_evictions(&self) -> HeldEvictions {
        let (arrived, open) = (CancellationToken::new(), CancellationToken::new());
        let (arrive, opened) = (arrived.clone(), open.clone());
        let hold = move |_| {
            arrive.cancel();
            opened.clone().cancelled_owned().map(|()| Verdict::Allow)
        };
        HeldEvictions { arrived, open, _server: self.eviction_webhook(hold).await }
    }
}

pub struct HeldEvictions {
    arrived: CancellationToken,
    open: CancellationToken,
    _server: HttpsServer,
}

impl HeldEvictions {
    pub async fn until_one_arrives(&self) {
        eventually("an eviction is in flight", async || self.arrived.is_cancelled().then_some(())).await;
    }

    pub fn open(&self) {
        self.open.cancel();
    }
}
