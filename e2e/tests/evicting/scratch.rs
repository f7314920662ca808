//! Which emptyDirs need consent, and how narrowly it can be given.

use drydock_e2e::prelude::*;

fn consent(app: &str, volumes: Option<&[&str]>) -> Value {
    let mut rule = json!({"podSelector": {"matchLabels": {"app": app}}, "emptyDir": "Evict"});
    if let Some(volumes) = volumes {
        rule["volumes"] = json!(volumes);
    }
    json!({"drain": {"rules": [rule]}})
}

#[tokio::test]
async fn volumes_that_nobody_would_miss_do_not_block() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let app = |name| lab.deployment(name).on(&[&node]);
    let mut named = app("named");
    for (number, name) in ["tmp", "temp-dir", "scratch", "build-cache", "socket", "certs", "tls"].iter().enumerate() {
        named = named.empty_dir(name, &format!("/srv/{number}"));
    }
    named.create().await;
    app("mounted").empty_dir("a", "/tmp").empty_dir("b", "/var/run/app").empty_dir("c", "/run").create().await;
    app("read-only").empty_dir_mounted("data", json!({"mountPath": "/srv", "readOnly": true})).create().await;
    app("unmounted").pod_spec(json!({"volumes": [{"name": "data", "emptyDir": {}}]})).create().await;
    let injected = app("meshed").annotation("sidecar.istio.io/status", r#"{"volumes":["istio-data"]}"#);
    injected.empty_dir("istio-data", "/var/lib/istio/data").create().await;

    let claim = lab.claim(&node, json!({})).await;

    let status = claim.until("it has decided", |claim| claim.is("Ready") || claim.is("Stalled")).await;
    assert!(status.is("Ready"), "{:#?}", status.blockers());
}

#[tokio::test]
async fn a_volume_blocks_if_any_of_its_mounts_may_hold_data() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let mount = |path| json!([{"name": "shared", "mountPath": path}]);
    let sidecar = json!({"name": "log", "image": "log", "restartPolicy": "Always", "volumeMounts": mount("/srv/log")});
    let app = |name| lab.deployment(name).on(&[&node]);
    let pods = [
        app("sidecar").empty_dir("shared", "/tmp").pod_spec(json!({"initContainers": [sidecar]})).create_one().await,
        // Words that only contain "temp" and "cert".
        app("lookalike").empty_dir("templates", "/srv/concerts").create_one().await,
    ];

    let status = lab.claim(&node, json!({})).await.becomes("Stalled").await;

    for pod in &pods {
        let blocks = |blocker: &Blocker| blocker.reason == "LocalData" && blocker.pod == pod.key();
        assert!(status.blockers().iter().any(blocks), "{}: {:#?}", pod.name(), status.blockers());
    }
}

#[tokio::test]
async fn a_rule_gives_consent_for_its_own_pods_only_and_they_are_still_kept_up() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let allowed = lab.deployment("preview").on(&[&node]).with_local_data().starts_in(secs(1)).create_one().await;
    let other = lab.deployment("wiki").on(&[&node]).with_local_data().create_one().await;
    let preview = lab.watch_ready("preview").await;

    let claim = lab.claim(&node, consent("preview", None)).await;

    lab.until_gone(POD, allowed.name()).await;
    let blocker = claim.stalled_by("LocalData").await;
    assert_eq!((&blocker.pod, blocker.remedy.as_str()), (&other.key(), "DiscardEmptyDir"));
    assert!(lab.is_untouched(&other).await);
    assert_eq!(preview.fewest().await, 1);
}

#[tokio::test]
async fn a_rule_that_names_volumes_gives_consent_for_no_other() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let wiki = lab.deployment("wiki").on(&[&node]).empty_dir("thumbnails", "/srv/a").empty_dir("uploads", "/srv/b");
    let pod = wiki.create_one().await;

    let claim = lab.claim(&node, consent("wiki", Some(&["thumbnails"]))).await;

    let message = claim.stalled_by("LocalData").await.message;
    assert!(message.contains("uploads") && !message.contains("thumbnails"), "{message}");
    assert!(lab.is_untouched(&pod).await);
    claim.edit(consent("wiki", Some(&["thumbnails", "uploads"]))).await;
    claim.ready().await;
}

#[tokio::test]
async fn a_rule_can_withhold_the_consent_that_all_other_pods_have() {
    let lab = Lab::shared().await;
    let [node, _spare] = lab.nodes().await;
    let kept = lab.deployment("wiki").on(&[&node]).with_local_data().create_one().await;
    let other = lab.deployment("preview").on(&[&node]).with_local_data().create_one().await;
    let rule = json!({"podSelector": {"matchLabels": {"app": "wiki"}}, "emptyDir": "Block"});

    let claim = lab.claim(&node, json!({"drain": {"emptyDir": "Evict", "rules": [rule]}})).await;

    lab.until_gone(POD, other.name()).await;
    assert_eq!(claim.stalled_by("LocalData").await.pod, kept.key());
    assert!(lab.is_untouched(&kept).await);
}
