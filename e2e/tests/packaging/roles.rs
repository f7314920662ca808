use drydock_e2e::operator;
use drydock_e2e::prelude::*;
use drydock_e2e::process::Output;
use drydock_e2e::programs;

/// `call` is a verb and a resource, as `kubectl auth can-i` takes them, with `group:` before the resource.
async fn may(api: &Api, call: &str, namespace: &str) -> bool {
    let (verb, resource) = call.split_once(' ').unwrap();
    let (group, resource) = resource.split_once(':').unwrap_or(("", resource));
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let asked =
        json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    api.call("POST", path, &json!({"spec": {"resourceAttributes": asked}})).await.unwrap()["status"]["allowed"] == true
}

#[tokio::test]
async fn the_operator_can_neither_read_others_secrets_nor_start_anything() {
    let lab = Lab::shared().await;
    let api = lab.cluster.plane.api(user::OPERATOR);

    assert!(may(&api, "get secrets", operator::NAMESPACE).await);
    assert!(may(&api, "create pods/eviction", "kube-system").await);
    assert!(!may(&api, "list secrets", operator::NAMESPACE).await);
    for call in [
        "get secrets",
        "get configmaps",
        "create pods",
        "create pods/exec",
        "get nodes/proxy",
        "patch apps:deployments",
        "delete policy:poddisruptionbudgets",
        "update coordination.k8s.io:leases",
        "delete drydock.dev:machines",
        "patch drydock.dev:maintenancepolicies",
    ] {
        assert!(!may(&api, call, "kube-system").await, "{call}");
    }
}

/// Someone who has this one of the chart's roles.
struct Holder<'a>(&'a Lab, Api, std::path::PathBuf);

impl<'a> Holder<'a> {
    async fn of(role: &str, lab: &'a Lab) -> Self {
        let (account, name) = (format!("--serviceaccount={}:default", lab.name), &lab.name);
        lab.kubectl(&["create", "clusterrolebinding", name, "--clusterrole", role, &account]).await.ok();
        let kubeconfig = lab.service_account_kubeconfig(name, "default").await;
        let file = kube::config::Kubeconfig::read_from(&kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
        config.proxy_url = None;
        let api = Api::new(config.try_into().unwrap());
        eventually("the role is in effect", async || may(&api, "list nodes", "").await.then_some(())).await;
        Self(lab, api, kubeconfig)
    }

    async fn drydock(&self, args: &[&str]) -> Output {
        let mut command = self.0.command(programs::drydock(), user::NOBODY, args);
        command.env("KUBECONFIG", &self.2);
        self.0.spawn(command).wait().await
    }
}

#[tokio::test]
async fn a_viewer_can_plan_and_cannot_claim() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.volume("data", json!({})).await;
    lab.stateful_set("db").on(&[&node]).mounts("data").create().await;
    let viewer = Holder::of("drydock-viewer", &lab).await;

    assert_contains!(viewer.drydock(&["plan", &node]).await.ok(), "db-0");
    assert_eq!(viewer.drydock(&["status", &node]).await.stderr, "");
    assert_eq!(viewer.1.try_create(lab.claim_manifest(&node, json!({}))).await.unwrap_err().code, 403);
}

#[tokio::test]
async fn a_maintainer_can_drain_and_cannot_lift_limits_or_retire() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    lab.deployment("web").on(&[&node]).create().await;
    let maintainer = Holder::of("drydock-maintainer", &lab).await;

    maintainer.drydock(&["drain", &node]).await.ok();
    assert_eq!(lab.pods_on(&node).await, []);
    maintainer.drydock(&["release", &node]).await.ok();

    for call in ["patch drydock.dev:maintenancepolicies", "delete drydock.dev:machines", "create pods/eviction"] {
        assert!(!may(&maintainer.1, call, "").await, "{call}");
    }
}

#[tokio::test]
async fn an_admin_can_roll_and_retire() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let admin = Holder::of("drydock-admin", &lab).await;

    admin.drydock(&["roll", "-l", &lab.pool_selector(), "--", "true"]).await.ok();
    lab.make_unreachable(&node).await;
    lab.in_namespace(drydock_e2e::kubelet::LEASE_NAMESPACE).delete(LEASE, &node).await;
    admin.drydock(&["retire", &node, "--on-delete=wait", "--confirmed-off", "--yes"]).await.ok();
    assert_eq!(lab.find(NODE, &node).await, None);
}
