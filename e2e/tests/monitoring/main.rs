//! Metrics, logs, alert rules and the dashboard, against a real Prometheus.

use std::collections::{BTreeMap, BTreeSet};

use drydock_e2e::install::{config, documents};
use drydock_e2e::midway::Midway;
use drydock_e2e::operator::{self, Launch};
use drydock_e2e::prelude::*;
use drydock_e2e::process::{Port, Process, Scratch, command};
use drydock_e2e::programs;

struct Prometheus {
    port: Port,
    _process: Process,
}

impl Prometheus {
    /// It scrapes `target` and evaluates the alert rules.
    fn start(target: &str, scratch: &Scratch) -> Self {
        let settings = json!({
            "global": {"scrape_interval": "500ms", "scrape_timeout": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [config("monitoring/alerts.yaml")],
            "scrape_configs": [{"job_name": "lab", "static_configs": [{"targets": [target]}]}],
        });
        let (port, mut prometheus) =
            (Port::reserve(), command(programs::conda(&["prometheus==2.34.0"]).join("prometheus")));
        prometheus.arg("--config.file").arg(scratch.write("prometheus.yaml", settings.to_string()));
        prometheus.arg("--storage.tsdb.path").arg(scratch.fresh("tsdb"));
        prometheus.arg(format!("--web.listen-address=127.0.0.1:{}", port.number));
        Self { port, _process: Process::spawn(prometheus, scratch) }
    }

    /// The series that a query gives now.
    async fn query(&self, query: &str) -> Vec<Value> {
        let request = operator::http_client().get(format!("http://127.0.0.1:{}/api/v1/query", self.port.number));
        let Ok(response) = request.query(&[("query", query)]).send().await else { return Vec::new() };
        let answer = Object(response.json().await.unwrap_or_default());
        assert_ne!(answer["status"], "error", "{query}: {answer:?}");
        answer.items("/data/result").to_vec()
    }

    async fn until(&self, query: &str) -> Vec<Value> {
        eventually(query, async || Some(self.query(query).await).filter(|series| !series.is_empty())).await
    }
}

/// Each `field` of each item in a file's `outer[].inner[]`.
fn texts(file: &str, [outer, inner, field]: [&str; 3]) -> Vec<String> {
    let document = Object(documents(&std::fs::read_to_string(config(file)).unwrap()).remove(0));
    let items = document.items(outer).iter().flat_map(|item| item[inner].as_array().unwrap());
    items.map(|item| item[field].as_str().unwrap().replace("$__rate_interval", "5m")).collect()
}

fn metrics_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("drydock_")).collect()
}

#[tokio::test]
async fn every_panel_shows_something_and_the_alerts_see_what_is_wrong() {
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    lab.operator().start_with(Launch::args(&["--providers=redfish"])).await;
    let prometheus = Prometheus::start(&lab.operator().url().replace("http://", ""), &lab.cluster.plane.scratch);
    let pending = async || prometheus.query("ALERTS").await;
    prometheus.until("drydock_leader == 1").await;
    eventually("no alert is pending on a healthy cluster", async || pending().await.is_empty().then_some(())).await;

    let (midway, claim) = Midway::reach(&lab).await;
    midway.go_on().await;
    claim.ready().await;
    let [blocked, retiring] = lab.nodes().await;
    lab.bare_pod("bare").on(&[&blocked]).create().await;
    lab.claim(&blocked, json!({})).await.becomes("Stalled").await;
    let spec = json!({"nodeName": retiring, "onDelete": "Wait"});
    lab.create(json!({"apiVersion": MACHINE.0, "kind": MACHINE.1, "metadata": {"name": retiring}, "spec": spec})).await;
    lab.until(MACHINE, &retiring, "it is bound", |machine| machine.is("Bound")).await;
    lab.delete(MACHINE, &retiring).await;

    for query in [
        r#"drydock_blockers{reason="Unmanaged"} == 1"#,
        r#"drydock_claims{phase="Draining"} == 1"#,
        r#"increase(drydock_evictions_total{outcome="accepted"}[5m]) > 0"#,
        r#"increase(drydock_handovers_total{step="released"}[5m]) > 0"#,
        "drydock_drain_duration_seconds_count > 0",
        r#"ALERTS{alertname="DrydockMaintenanceStalled", phase="Draining"}"#,
        r#"ALERTS{alertname="DrydockNodeLeftOut"}"#,
    ] {
        prometheus.until(query).await;
    }
    for panel in texts("monitoring/dashboard.json", ["/panels", "targets", "expr"]) {
        prometheus.until(&panel).await;
    }
    for metric in metrics_in(&texts("monitoring/alerts.yaml", ["/groups", "rules", "expr"]).join(" ")) {
        prometheus.until(metric).await;
    }

    let docs = std::fs::read_to_string(programs::repository().join("docs/monitoring.md")).unwrap();
    let (_, exposed) = lab.operator().http("/metrics").await.unwrap();
    assert!(!exposed.contains(&lab.name), "a label holds an object's name:\n{exposed}");
    let families = exposed.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next().map(String::from));
    for name in families.chain(texts("monitoring/alerts.yaml", ["/groups", "rules", "alert"])) {
        assert!(docs.contains(&format!("`{name}")), "docs/monitoring.md lacks {name}");
    }

    lab.operator().kill().await;
    prometheus.until(r#"ALERTS{alertname="DrydockHasNoLeader"}"#).await;
}

#[tokio::test]
async fn each_alert_sees_its_trouble_and_none_sees_any_without_it() {
    let troubles = [
        ("DrydockHasNoLeader", "drydock_leader 0"),
        ("DrydockHasSeveralLeaders", "drydock_leader 2"),
        ("DrydockCacheStale", "drydock_cache_age_seconds 60"),
        ("DrydockApiErrors", "drydock_api_errors_total 9000"),
        ("DrydockMaintenanceStalled", "drydock_stalled_claims 1"),
        ("DrydockNodeLeftOut", r#"drydock_claims{phase="Ready"} 1"#),
        ("DrydockMachineStalled", "drydock_stalled_machines 1"),
        ("DrydockProviderErrors", "drydock_cloud_errors_total 1"),
        ("DrydockNodeCannotStartPods", "drydock_start_failure_nodes 1"),
        ("DrydockPodsCannotStartAnywhere", "drydock_start_guard_braked 1"),
    ];
    assert_eq!(texts("monitoring/alerts.yaml", ["/groups", "rules", "alert"]), troubles.map(|trouble| trouble.0));
    let split = |line: &'static str| line.split_once(' ').unwrap();
    let mut healthy = BTreeMap::from(troubles.map(|(_, line)| (split(line).0, "0")));
    healthy.extend([("drydock_leader", "1"), ("drydock_cache_age_seconds", "8")]);
    let (values, served) = tokio::sync::watch::channel(healthy);
    let page =
        async move || served.borrow().iter().map(|(series, value)| format!("{series} {value}\n")).collect::<String>();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let scratch = Scratch::default();
    let prometheus = Prometheus::start(&listener.local_addr().unwrap().to_string(), &scratch);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
    prometheus.until("count_over_time(drydock_leader[1m]) > 2 unless on () ALERTS").await;

    for (alert, line) in troubles {
        values.send_modify(|values| values.extend([split(line)]));
        prometheus.until(&format!(r#"ALERTS{{alertname="{alert}"}}"#)).await;
    }
}

#[tokio::test]
async fn json_logs_tell_of_a_drain_and_are_silent_when_all_is_well() {
    let lab = Lab::dedicated(Options { operator: false, ..Options::default() }).await;
    lab.operator().start_with(Launch::args(&["--log-format=json", "--leader-elect"])).await;
    let (midway, claim) = Midway::reach(&lab).await;
    midway.go_on().await;
    claim.ready().await;
    let renewals = async |count| {
        let audit = lab.audit();
        let seen = || audit.by(user::OPERATOR).iter().filter(|request| request.is("update", "leases")).count();
        eventually("it renews its Lease", async || (seen() >= count).then_some(())).await;
    };
    renewals(1).await;

    let log = lab.operator().log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["level"] == "INFO"), "{log}");
    assert!(lines.iter().any(|line| line["node"] == midway.node && line["reason"] == "Ready"), "{log}");
    // Long enough for every watch to be renewed as well.
    renewals(5).await;
    assert_eq!(lab.operator().log(), log);
}
