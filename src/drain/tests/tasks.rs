//! Pods that run to completion, and pods that ask to.

use super::*;
use crate::neighbours::{DO_NOT_DISRUPT, SAFE_TO_EVICT};

fn job(pods: usize, job: Value, pod: Value) -> Case {
    case(|w| {
        w.put::<Job>(NAMESPACE, "report", &[spec(json!({"backoffLimit": 2})), job]);
        (0..pods).fold(w, |w, index| w.pod(&index.to_string(), "a", &[task_of("Job", "report"), pod.clone()]))
    })
}

#[test]
fn a_jobs_pod_is_evicted_only_if_the_job_will_run_it_again() {
    let policy = |rules: Value| spec(json!({"podFailurePolicy": {"rules": rules}}));
    let on_disruption =
        |action| json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    let on_codes =
        |operator, code| json!({"action": "FailJob", "onExitCodes": {"operator": operator, "values": [code]}});
    let wait = "WaitingForCompletion";
    for (fields, evicted) in [
        (plain(), 2),
        (spec(json!({"backoffLimit": 0})), 0),
        (json!({"status": {"failed": 1}}), 1),
        (json!({"status": {"failed": 1, "uncountedTerminatedPods": {"failed": ["x"]}}}), 0),
        (policy(json!([on_disruption("Ignore")])), 3),
        (policy(json!([on_disruption("FailJob")])), 0),
        (policy(json!([on_codes("In", 42), on_disruption("Ignore")])), 3),
        (policy(json!([on_codes("NotIn", 42), on_disruption("Ignore")])), 0),
        (spec(json!({"backoffLimit": 99, "backoffLimitPerIndex": 0})), 0),
        (spec(json!({"backoffLimit": 99, "backoffLimitPerIndex": 1})), 3),
    ] {
        let expected = [vec!["Evict"; evicted], vec![wait; 3 - evicted]].concat().join(" ");
        assert_eq!(job(3, fields.clone(), plain()).on("a"), expected, "{fields}");
    }
    job(3, plain(), plain()).with(json!({"availability": "BudgetsOnly"})).is("Evict Evict Evict");
}

#[test]
fn evictions_count_against_a_job_before_its_status_shows_them() {
    let mut drain = job(3, plain(), plain());
    drain.answer(Outcome::Accepted).is("- - WaitingForCompletion");
    drain.world.without("0").without("1");
    drain.is("WaitingForCompletion");
}

#[test]
fn another_owners_task_is_evicted_after_patience_or_at_once_if_that_is_how_it_moves() {
    let task = |kind: &str, extra: Value| {
        case(|w| w.pod("p", "a", &[task_of(kind, "x"), labelled(json!({"app": "x"})), extra]))
    };
    task("Workflow", plain()).after(119).is("WaitingForCompletion").says("until 2027-01-04T12:02:00Z");
    task("Workflow", plain()).after(120).is("Evict");
    task("Workflow", plain()).with(json!({"patience": "5s"})).after(5).is("Evict");
    task("Workflow", crashing()).is("Evict");
    task("VirtualMachineInstance", plain()).is("Evict");
    let mut budgeted = task("Workflow", plain());
    budgeted.world.budget("x", "x", [1, 1, 0], plain());
    budgeted.is("Evict");
}

#[test]
fn a_pod_that_asks_not_to_be_disrupted_is_waited_for_as_long_as_that_can_end() {
    for (key, value, expected) in [
        (DO_NOT_DISRUPT, "true", "WaitingForCompletion"),
        (DO_NOT_DISRUPT, "false", "Evict"),
        (DO_NOT_DISRUPT, "2h", "WaitingForCompletion"),
        (DO_NOT_DISRUPT, "30m", "Evict"),
        (SAFE_TO_EVICT, "false", "WaitingForCompletion"),
        (SAFE_TO_EVICT, "on-completion", "WaitingForCompletion"),
    ] {
        assert_eq!(job(1, plain(), annotated(key, value)).after(3600).on("a"), expected, "{value}");
    }
    let asks = || annotated(DO_NOT_DISRUPT, "true");
    job(1, plain(), asks()).with(rule("Move")).is("Evict");
    job(1, plain(), merged(asks(), &crashing())).is("WaitingForCompletion!").says("CrashLoopBackOff");
    case(|w| w.deployment("web", &["a"], asks())).is("WaitingForCompletion!");
    case(|w| w.deployment("web", &["a"], annotated(DO_NOT_DISRUPT, "1h"))).is("WaitingForCompletion");
}
