//! One real node: containerd and a kubelet, in network, mount and host-name namespaces of their own.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::IMAGE;
use super::enclosure::script;
use super::network::Link;
use crate::control_plane::user;
use crate::lab::Lab;
use crate::process::{self, Process};
use crate::programs;

pub(super) fn kubelet() -> PathBuf {
    programs::conda(&[&format!("kubernetes-node=={}", programs::kubernetes_version())]).join("kubelet")
}

pub(super) struct Node {
    pub name: String,
    pub process: Process,
    pub directory: PathBuf,
}

impl Node {
    pub fn start(lab: &Lab, number: usize, image: &Path) -> Self {
        let name = format!("{}-{number}", lab.name);
        let link = Link::add(number);
        let directory = lab.cluster.plane.scratch.fresh("node");
        for part in ["cni", "static"] {
            fs::create_dir_all(directory.join(part)).expect("the scratch directory is writable");
        }
        fs::hard_link(image, directory.join("image.tar")).expect("the image was built");
        for (file, content) in [
            ("containerd.toml", containerd_config(&directory)),
            ("cni/lab.conflist", network_config(&link).to_string()),
            ("kubelet.json", kubelet_config(&directory).to_string()),
        ] {
            fs::write(directory.join(file), content).expect("the scratch directory is writable");
        }
        let mut command = process::command("nsenter");
        command.arg(format!("--net={}", link.namespace)).args(["unshare", "--mount", "--uts"]);
        command.arg(script("node.sh")).arg(&directory).arg(kubelet());
        command.arg("--config").arg(directory.join("kubelet.json"));
        command.arg("--kubeconfig").arg(lab.kubeconfig(user::KUBELET));
        command.args(["--hostname-override", &name, "--node-ip", &link.address]);
        command.args(["--node-labels", &lab.pool_selector()]);
        Self { name, process: lab.spawn(command), directory }
    }

    pub async fn import(&self, lab: &Lab, archive: &Path) {
        let mut command = process::command("ctr");
        command.arg("--address").arg(self.directory.join("containerd.sock"));
        command.args(["--namespace", "k8s.io", "images", "import"]).arg(archive);
        lab.spawn(command).wait().await.ok();
    }
}

fn containerd_config(directory: &Path) -> String {
    let directory = directory.display();
    format!(
        r#"
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [grpc]
        address = "{directory}/containerd.sock"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{IMAGE}"
        restrict_oom_score_adj = true
        disable_hugetlb_controller = true
        disable_apparmor = true
        [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = "/usr/lib/cni"
        conf_dir = "{directory}/cni"
        "#
    )
}

fn network_config(link: &Link) -> Value {
    let addresses = json!({"type": "host-local", "subnet": link.pods, "routes": [{"dst": "0.0.0.0/0"}]});
    let bridge = json!({"type": "bridge", "bridge": "pods", "isGateway": true, "ipam": addresses});
    json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [bridge]})
}

fn kubelet_config(directory: &Path) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}/containerd.sock", directory.display()),
        // Only the enclosure can reach it.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "staticPodPath": directory.join("static"),
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "localStorageCapacityIsolation": false,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": false,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        // Nothing answers there. Without it, warnings about DNS crowd out each pod's other Events.
        "clusterDNS": ["10.96.0.10"],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
    })
}
