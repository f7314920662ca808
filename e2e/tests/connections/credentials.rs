use drydock_e2e::midway::Midway;
use drydock_e2e::operator;
use drydock_e2e::prelude::*;

use crate::{finishes, own_cluster, start_operator};

/// One of the operator's tokens, which is revoked by deleting the Secret `name`.
async fn revocable_token(lab: &Lab, name: &str) -> String {
    let own = lab.in_namespace(operator::NAMESPACE);
    own.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}})).await;
    let bound = ["--bound-object-kind=Secret", "--bound-object-name", name];
    lab.kubectl(&[&["create", "token", "drydock", "-n", operator::NAMESPACE][..], &bound].concat())
        .await
        .ok()
        .trim()
        .into()
}

fn plugin(script: &str, file: &str) -> Value {
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", script, file],
    });
    json!({"token": null, "exec": exec})
}

fn credential(status: Value) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
}

/// `credentials` says how the kubeconfig uses a file, and `content` how a token is written in it.
async fn survives_rotation(credentials: fn(&str) -> Value, content: fn(&str) -> String) {
    let lab = own_cluster().await;
    let (first, second) = (revocable_token(&lab, "first").await, revocable_token(&lab, "second").await);
    let file = lab.file("credentials", content(&first));
    start_operator(&lab, lab.kubeconfig_with(user::NOBODY, json!({}), credentials(&file))).await;
    let (midway, claim) = Midway::reach(&lab).await;

    std::fs::rename(lab.file("rotated", content(&second)), &file).unwrap();
    lab.in_namespace(operator::NAMESPACE).delete(SECRET, "first").await;
    // The API server remembers a good token for ten seconds.
    let old = lab.cluster.plane.kubeconfig_for(&lab.cluster.plane.url(), &first);
    let plan = ["plan", &midway.node, "--kubeconfig", old.to_str().unwrap()];
    eventually("the first token is refused", async || {
        tokio::time::sleep(secs(1)).await;
        lab.drydock(&plan).await.stderr.contains("does not accept these credentials").then_some(())
    })
    .await;

    finishes(&midway, &claim).await;
    let log = lab.operator().log();
    assert!(!log.contains("credentials") && !log.contains(&first) && !log.contains(&second), "{log}");
}

#[tokio::test]
async fn a_token_file_is_followed_through_its_rotation() {
    survives_rotation(|file| json!({"token": null, "tokenFile": file}), |token| format!("{token}\n")).await;
}

#[tokio::test]
async fn a_plugin_is_asked_again_when_its_token_is_revoked_before_its_time() {
    let content = |token: &str| credential(json!({"token": token, "expirationTimestamp": "2100-01-01T00:00:00Z"}));
    survives_rotation(|file| plugin(r#"cat "$0""#, file), content).await;
}

#[tokio::test]
async fn a_command_uses_a_plugin_and_never_repeats_what_a_failing_one_printed() {
    let lab = Lab::with_stopped_operator().await;
    let ([node], token) = (lab.nodes().await, lab.cluster.plane.token(user::CLI));
    let file = lab.file("credential", credential(json!({"token": token})));
    let plan = async |script| {
        let kubeconfig = lab.kubeconfig_with(user::NOBODY, json!({}), plugin(script, &file));
        lab.drydock(&["plan", &node, "--kubeconfig", kubeconfig.to_str().unwrap()]).await
    };

    assert_contains!(plan(r#"cat "$0""#).await.ok(), node);

    for script in [r#"cat "$0"; exit 3"#, r#"cut -c2- "$0""#] {
        let failed = plan(script).await;
        assert_eq!(failed.code, Some(1));
        assert!(failed.stderr.contains("credential plugin failed") && !failed.stderr.contains(&token), "{failed:?}");
    }
}
