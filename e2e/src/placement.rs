//! Puts a workload's first pods on chosen nodes without touching its template.
//!
//! A selector in the template would pin the replacements too. So a mutating webhook binds the first pods as they are
//! created, and leaves all later ones to the real scheduler.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::{Api, kinds::POD};
use crate::kubelet::{SCRIPT, Script};
use crate::object::Object;
use crate::tls::HttpsServer;
use crate::wait::eventually;
use crate::webhook;

/// The label on namespaces whose pods pass through the webhook.
pub(crate) const PLACED: &str = "lab.drydock.dev/placed";

#[derive(Default)]
struct Wishes {
    nodes: VecDeque<String>,
    later_pods: Option<Script>,
}

/// By namespace and `app` label.
type Book = Arc<Mutex<HashMap<(String, String), Wishes>>>;

pub(crate) struct Placement {
    book: Book,
    _server: HttpsServer,
}

impl Placement {
    pub(crate) async fn start(api: &Api) -> Self {
        let book = Book::default();
        let read = book.clone();
        let server = webhook::serve(move |request| {
            let patch = BASE64_STANDARD.encode(json!(patch_for(&read, &request)).to_string());
            async move { Some(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})) }
        })
        .await;
        let namespaces = json!({"matchLabels": {PLACED: "true"}});
        api.create(webhook::configuration("Mutating", "placement", &server, "pods", namespaces)).await;

        let placement = Self { book, _server: server };
        placement.until_effective(api).await;
        placement
    }

    async fn until_effective(&self, api: &Api) {
        let api = api.create_namespace("lab-probe").await;
        self.place(&api.namespace, "probe", &["probe".into()]);
        let pod = json!({
            "metadata": {"name": "probe", "labels": {"app": "probe"}},
            "spec": {"containers": [{"name": "main", "image": "none"}]},
        });
        let path = format!("{}?dryRun=All", api.collection(POD));
        eventually("the placement webhook is called", async || {
            api.call("POST", &path, &pod).await.ok().filter(|pod| pod.node() == "probe")
        })
        .await;
    }

    pub(crate) fn place(&self, namespace: &str, app: &str, nodes: &[String]) {
        self.book.lock().entry((namespace.into(), app.into())).or_default().nodes = nodes.iter().cloned().collect();
    }

    pub(crate) fn script_later_pods(&self, namespace: &str, app: &str, script: Script) {
        self.book.lock().entry((namespace.into(), app.into())).or_default().later_pods = Some(script);
    }
}

fn patch_for(book: &Book, request: &Object) -> Vec<Value> {
    let pod = Object(request["object"].clone());
    let mut book = book.lock();
    let Some(wishes) = book.get_mut(&(request.text("/namespace").into(), pod.label("app").unwrap_or_default().into()))
    else {
        return Vec::new();
    };
    let annotate = |script: Script| {
        let annotations =
            crate::object::merged(pod["metadata"]["annotations"].clone(), json!({SCRIPT: script.annotation()}));
        json!({"op": "add", "path": "/metadata/annotations", "value": annotations})
    };
    match wishes.nodes.pop_front() {
        // These pods are the scene as it was found, so they take no time to start.
        Some(node) => vec![
            json!({"op": "add", "path": "/spec/nodeName", "value": node}),
            annotate(Script { start_ms: 0, ..Script::of(&pod) }),
        ],
        None => wishes.later_pods.map(annotate).into_iter().collect(),
    }
}
