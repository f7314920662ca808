use drydock_e2e::midway::Midway;
use drydock_e2e::prelude::*;
use drydock_e2e::programs;
use drydock_e2e::proxy::{Proxy, Tunnel};

use crate::{finishes, start_operator};

fn behind(lab: &Lab, user: &str, proxy_url: Option<String>) -> std::path::PathBuf {
    let cluster = json!({"server": format!("https://{}", Tunnel::SERVER), "proxy-url": proxy_url});
    lab.kubeconfig_with(user, cluster, json!({}))
}

#[tokio::test]
async fn the_operator_works_and_recovers_through_either_kind_of_proxy() {
    let lab = Lab::with_stopped_operator().await;
    for tunnel in [Tunnel::Connect, Tunnel::Socks] {
        let proxy = Proxy::tunnel(&lab, tunnel).await;
        start_operator(&lab, behind(&lab, user::OPERATOR, Some(tunnel.url(&proxy)))).await;
        let (midway, claim) = Midway::reach(&lab).await;

        proxy.go_silent();

        finishes(&midway, &claim).await;
        lab.operator().terminate().await;
    }
}

#[tokio::test]
async fn commands_take_a_proxy_from_the_environment_and_keep_its_password_to_themselves() {
    let lab = Lab::with_stopped_operator().await;
    let [node] = lab.nodes().await;
    let plan = async |url: &str, exempt: &str| {
        let mut plan = lab.command(programs::drydock(), user::CLI, &["plan", &node]);
        plan.env("KUBECONFIG", behind(&lab, user::CLI, None)).env("HTTPS_PROXY", url);
        plan.env("NO_PROXY", exempt).env_remove("no_proxy");
        lab.spawn(plan).wait().await
    };
    for (tunnel, complaint) in [(Tunnel::Connect, "authorization required"), (Tunnel::Socks, "not accepted")] {
        let proxy = Proxy::tunnel(&lab, tunnel).await;
        let url = tunnel.url(&proxy);

        assert_eq!((plan(&url, "localhost").await.code, proxy.connections()), (Some(1), 0));
        assert_contains!(plan(&url, "").await.ok(), node);

        let refused = plan(&url.replace("word", "wrong"), "").await;
        assert_eq!(refused.code, Some(1));
        assert_contains!(refused.stderr, complaint);
        assert!(!refused.stderr.contains("wrong"), "{refused:?}");
    }
}
