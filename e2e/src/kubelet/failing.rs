//! What a real kubelet writes about a pod that it cannot create. The pod has to be scripted as [`State::Pending`].
//!
//! [`State::Pending`]: super::State::Pending

use futures::{FutureExt, future::OptionFuture};
use serde_json::{Value, json};

use super::now;
use crate::api::kinds::{EVENT, POD};
use crate::lab::Lab;
use crate::object::{Object, merged};
use crate::tls::HttpsServer;
use crate::wait::eventually;
use crate::webhook;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Sandbox,
    Container,
    MissingSecret,
    MissingVolume,
}

impl Fault {
    /// The Event's reason and message.
    fn event(self) -> (&'static str, &'static str) {
        match self {
            Self::Sandbox => (
                "FailedCreatePodSandBox",
                "Failed to create pod sandbox: rpc error: code = Unknown desc = no IP addresses available in range set",
            ),
            Self::Container => ("Failed", "Error: failed to create containerd container: cannot load seccomp profile"),
            Self::MissingSecret => ("Failed", "Error: secret \"keys\" not found"),
            Self::MissingVolume => {
                ("FailedMount", "MountVolume.SetUp failed for volume \"keys\" : secret \"keys\" not found")
            }
        }
    }

    /// The containers' waiting reason, and whether there is a sandbox.
    fn status(self) -> (&'static str, bool) {
        match self {
            Self::Sandbox | Self::MissingVolume => ("ContainerCreating", false),
            Self::Container => ("CreateContainerError", true),
            Self::MissingSecret => ("CreateContainerConfigError", true),
        }
    }

    /// The kubelet's Event about the pod, named `POD.suffix`.
    pub fn event_about(self, pod: &Object, suffix: &str, count: u32) -> Value {
        let (reason, message) = self.event();
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": pod.namespace(), "name": format!("{}.{suffix}", pod.name())},
            "involvedObject": {"kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()},
            "source": {"component": "kubelet", "host": pod.node()},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "count": count,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        })
    }
}

impl Lab {
    /// The pod's image cannot be pulled, and the kubelet is backing off.
    pub async fn fail_to_pull(&self, pod: &Object) {
        let waiting = json!({"reason": "ImagePullBackOff", "message": "Back-off pulling image"});
        let container = json!({
            "name": "main", "image": pod.text("/spec/containers/0/image"), "imageID": "",
            "ready": false, "restartCount": 0, "state": {"waiting": waiting},
        });
        let status = json!({"startTime": now(), "containerStatuses": [container]});
        self.in_namespace(pod.namespace()).patch_status(POD, pod.name(), status).await;
    }

    /// Writes the pod's status alone.
    pub async fn show_fault(&self, pod: &Object, fault: Fault) {
        let (reason, has_sandbox) = fault.status();
        let containers = pod.items("/spec/containers").iter().map(|container| {
            let head = json!({"name": container["name"], "image": container["image"], "imageID": ""});
            merged(head, json!({"ready": false, "restartCount": 0, "state": {"waiting": {"reason": reason}}}))
        });
        let status = json!({
            "startTime": pod["metadata"]["creationTimestamp"],
            "conditions": [{"type": "PodReadyToStartContainers", "status": if has_sandbox { "True" } else { "False" }}],
            "containerStatuses": containers.collect::<Vec<_>>(),
        });
        self.in_namespace(pod.namespace()).patch_status(POD, pod.name(), status).await;
    }

    /// The pod has now failed this many times in all.
    pub async fn fail(&self, pod: &Object, fault: Fault, attempts: u32) {
        self.show_fault(pod, fault).await;
        let event = Object(fault.event_about(pod, pod.uid(), attempts));
        if self.try_create(event.0.clone()).await.is_err() {
            let patch = json!({"count": attempts, "lastTimestamp": now()});
            self.in_namespace(pod.namespace()).patch(EVENT, event.name(), patch).await;
        }
    }

    /// Makes each write that gives this pod a deadline wait for `hold` inside the API server. Keep the result alive.
    pub async fn hold_deadlines<F>(&self, pod: &Object, hold: impl Fn() -> F + Send + Sync + 'static) -> HttpsServer
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let server = webhook::serve(move |request| {
            let is_probe = request["dryRun"] == true;
            let held = (!is_probe).then(&hold);
            OptionFuture::from(held).map(move |_| Some(json!({"allowed": !is_probe})))
        })
        .await;
        let mut configuration = webhook::configuration("Validating", &self.name, &server, "pods", json!({}));
        let is_deadline = format!("object.metadata.uid == '{}' && has(object.spec.activeDeadlineSeconds)", pod.uid());
        configuration["webhooks"][0]["rules"][0]["operations"] = json!(["UPDATE"]);
        configuration["webhooks"][0]["matchConditions"] = json!([{"name": "deadline", "expression": is_deadline}]);
        self.create(configuration).await;

        let path = format!("{}/{}?dryRun=All", self.in_namespace(pod.namespace()).collection(POD), pod.name());
        let probe = json!({"spec": {"activeDeadlineSeconds": 1}});
        eventually("the webhook is called", async || self.call("PATCH", &path, &probe).await.err()).await;
        server
    }
}
