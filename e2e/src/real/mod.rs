//! The lab's second tier: real kubelets that run real containers under containerd. It needs root.
//!
//! ```no_run
//! # async fn scenario() {
//! use drydock_e2e::{prelude::*, real::RealLab};
//!
//! let Some(lab) = RealLab::enter(Options::default()).await else { return };
//! let [node] = lab.real_nodes().await;
//! lab.deployment("web").on(&[&node]).create().await;
//! # }
//! ```

pub mod enclosure;
mod network;
mod node;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use serde_json::{Value, json};

use self::node::Node;
use crate::api::kinds::NODE;
use crate::cluster::Options;
use crate::lab::Lab;
use crate::process::{self, tail};
use crate::wait::eventually;

/// Busybox, on every node. The lab's workloads use it unless told otherwise.
pub const IMAGE: &str = "lab.invalid/app:1";

/// A dedicated [`Lab`] that can also have real nodes. The test can reach their pods' addresses and see their processes.
pub struct RealLab {
    nodes: Mutex<Vec<Arc<Node>>>,
    image: PathBuf,
    lab: Lab,
}

impl Deref for RealLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl RealLab {
    /// Runs the calling test a second time inside the enclosure, where this returns the lab.
    ///
    /// Outside it returns `None`, once that run has passed or the test was listed as skipped. What comes before the call
    /// runs both times, and has a network only the first time: fetch programs there.
    pub async fn enter(options: Options) -> Option<Self> {
        if enclosure::current().is_none() {
            if enclosure::is_possible() {
                enclosure::rerun_inside().await;
            }
            return None;
        }
        network::prepare();
        let mut options = Options { address: network::API_SERVER.into(), ..options };
        // For `kubectl logs` and `exec`: the nodes' names do not resolve.
        options.apiserver_args.push("--kubelet-preferred-address-types=InternalIP".into());
        let lab = Lab::dedicated(options).await;
        network::relay_to(lab.cluster.plane.address).await;

        let image = lab.cluster.plane.scratch.fresh("image.tar");
        let mut build = process::command(enclosure::script("image.sh"));
        build.arg(IMAGE).arg(&image);
        lab.spawn(build).wait().await.ok();
        Some(Self { nodes: Mutex::default(), image, lab })
    }

    /// Adds as many nodes as the pattern asks for, and waits until they take pods. They are in the pool, untainted.
    pub async fn real_nodes<const N: usize>(&self) -> [String; N] {
        let start = |_| Arc::new(Node::start(self, self.serial.fetch_add(1, Ordering::Relaxed), &self.image));
        let nodes: [_; N] = std::array::from_fn(start);
        self.nodes.lock().extend(nodes.clone());
        for node in &nodes {
            eventually("the node takes pods", async || {
                node.process.assert_running();
                self.find(NODE, &node.name)
                    .await
                    .filter(|node| node.is("Ready") && node.items("/spec/taints").is_empty())
            })
            .await;
        }
        nodes.map(|node| node.name.clone())
    }

    /// Loads an OCI or Docker image archive into every node that there is so far.
    pub async fn import_image(&self, archive: &Path) {
        let nodes = self.nodes.lock().clone();
        futures::future::join_all(nodes.iter().map(|node| node.import(self, archive))).await;
    }

    /// Puts a pod's manifest into the node's own directory of them.
    pub fn static_pod(&self, node: &str, name: &str, spec: Value) {
        let nodes = self.nodes.lock();
        let node = nodes.iter().find(|found| found.name == node).expect("a real node");
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": self.name}, "spec": spec});
        // Moved into place, so that the kubelet never reads half of it.
        std::fs::rename(self.file(name, pod.to_string()), node.directory.join(format!("static/{name}.json")))
            .expect("the scratch directory is writable");
    }

    /// How many processes in the enclosure have `text` in their command line.
    pub fn processes_with(&self, text: &str) -> usize {
        let entries = std::fs::read_dir("/proc").expect("/proc is mounted").flatten();
        let commands = entries.filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
        commands.filter(|command| String::from_utf8_lossy(command).contains(text)).count()
    }
}

impl Drop for RealLab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for node in self.nodes.lock().iter() {
                eprintln!("--- containerd and the kubelet of {} ---\n{}", node.name, tail(&node.process.log(), 25));
            }
        }
    }
}
