//! The API server's own record of who asked for what, and in which order.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::control_plane::user;
use crate::lab::Lab;
use crate::object::Object;
use crate::wait::eventually;

/// Everything that drydock and its peers do, writes with their bodies; of the lab's own calls, only deletions.
pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "Metadata", "users": [user::LAB, user::KUBELET], "verbs": ["delete"]},
            {"level": "None", "users": [user::LAB, user::KUBELET, user::CONTROL_PLANE, "system:apiserver"]},
            {"level": "Request", "verbs": ["create", "update", "patch", "delete"]},
            {"level": "Metadata"},
        ],
    })
}

#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    pub verb: String,
    /// With its subresource, as in `pods/eviction`. Empty for paths such as `/version`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
    /// What a write sent.
    pub body: Value,
    pub received: Timestamp,
    pub answered: Timestamp,
}

impl Request {
    fn parse(event: Object) -> Option<Self> {
        // A watch is logged when it starts and again when it ends.
        if event["verb"] == "watch" && event["stage"] != "ResponseStarted" {
            return None;
        }
        let resource = format!("{}/{}", event.text("/objectRef/resource"), event.text("/objectRef/subresource"));
        Some(Self {
            user: event.text("/user/username").into(),
            verb: event.text("/verb").into(),
            resource: resource.trim_end_matches('/').into(),
            namespace: event.text("/objectRef/namespace").into(),
            name: event.text("/objectRef/name").into(),
            uri: event.text("/requestURI").into(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            body: event["requestObject"].clone(),
            received: event.text("/requestReceivedTimestamp").parse().expect("a timestamp"),
            answered: event.text("/stageTimestamp").parse().expect("a timestamp"),
        })
    }

    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }

    pub fn is_eviction(&self) -> bool {
        self.is("create", "pods/eviction")
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }
}

/// The log from one moment on.
pub struct Audit {
    log: PathBuf,
    offset: u64,
    /// In a shared cluster, what this lab's namespace and the names of its objects start with.
    scope: Option<String>,
}

impl Audit {
    /// In the order of arrival. In a shared cluster, only requests about this lab's objects.
    pub fn all(&self) -> Vec<Request> {
        let mut log = File::open(&self.log).expect("the audit log");
        log.seek(SeekFrom::Start(self.offset)).expect("the audit log only grows");
        let mut requests: Vec<_> = BufReader::new(log)
            .lines()
            .map_while(Result::ok)
            .filter(|line| self.scope.as_ref().is_none_or(|scope| line.contains(scope)))
            // The first and last lines may have been caught half written.
            .filter_map(|line| Request::parse(Object(serde_json::from_str(&line).ok()?)))
            .collect();
        requests.sort_by_key(|request| request.received);
        requests
    }

    pub fn by(&self, user: &str) -> Vec<Request> {
        self.all().into_iter().filter(|request| request.user == user).collect()
    }

    /// Every try to evict a pod of that name.
    pub fn evictions_of(&self, pod: &Object) -> Vec<Request> {
        let about = |request: &Request| request.name == pod.name() && request.namespace == pod.namespace();
        self.all().into_iter().filter(|request| request.is_eviction() && about(request)).collect()
    }

    /// The first request that passes the test. The server logs after answering, so this may have to wait.
    pub async fn until(&self, what: &str, test: impl Fn(&Request) -> bool) -> Request {
        eventually(what, async || self.all().into_iter().find(&test)).await
    }

    /// The eviction that the server accepted for this pod.
    pub async fn evicted(&self, pod: &Object) -> Request {
        let accepted = async || self.evictions_of(pod).into_iter().find(Request::succeeded);
        eventually(&format!("{} is evicted", pod.key()), accepted).await
    }

    /// The kubelet's confirmation that this pod has stopped.
    pub async fn stopped(&self, pod: &Object) -> Request {
        self.until(&format!("{} has stopped", pod.key()), |request| {
            request.user == user::KUBELET && request.name == pod.name() && request.namespace == pod.namespace()
        })
        .await
    }
}

impl Lab {
    /// The audit log from now on.
    pub fn audit(&self) -> Audit {
        let log = self.cluster.plane.audit_log.clone();
        let offset = log.metadata().map_or(0, |file| file.len());
        Audit { log, offset, scope: self.scope().map(Into::into) }
    }
}
