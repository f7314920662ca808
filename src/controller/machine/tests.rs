//! The step function, on plain objects.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    evidence::Evidence,
    step::{Ending, Facts, Leaving, Step, decide, is_uninstall},
};
use crate::{
    api::{
        BOUND, MachinePhase as Phase, OnDelete, Redfish,
        condition::{self, STALLED},
        marks::MACHINE_FINALIZER,
    },
    cloud::{Action, Error, ErrorKind, Power, Provider, Reading, Result, Seen},
    cluster::model::{Claim, Machine, Node},
};

const UUID: &str = "4c4c4544-0042-3010-8057-b4c04f4e3432";
const TERMINATE: Step = Step::ShutDown(Action::Terminate);

/// A healthy node whose kubelet renews every ten seconds, and its Machine.
struct Case {
    machine: Machine,
    node: Option<Node>,
    claim: Option<Claim>,
    leaving: Option<Leaving>,
    rival: bool,
    twin: bool,
    attachments: usize,
    provider: Provider,
    reading: Result<Reading>,
    kubelet_runs: bool,
    renewed: Timestamp,
    evidence: Evidence,
    now: Timestamp,
}

fn object<T: serde::de::DeserializeOwned>(uid: &str, spec: Value, status: Value) -> T {
    let metadata = json!({"name": "n", "uid": uid, "generation": 1});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn instance(incarnation: &str, power: Power) -> Seen {
    Seen { scope: "here".into(), incarnation: incarnation.into(), power, ..Seen::default() }
}

fn ours(power: Power) -> Result<Reading> {
    Ok(Reading::Seen(instance(UUID, power)))
}

fn missing(scope: &str) -> Result<Reading> {
    Ok(Reading::Missing { scope: scope.into() })
}

fn failing(kind: ErrorKind) -> Result<Reading> {
    Err(Error::new(kind, "no"))
}

impl Case {
    fn new(on_delete: &str) -> Self {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"systemUUID": UUID}});
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        Self {
            machine: object("m", json!({"nodeName": "n", "onDelete": on_delete}), json!({})),
            node: Some(object("first", json!({"providerID": "gce://p/z/n"}), status)),
            claim: None,
            leaving: None,
            rival: false,
            twin: false,
            attachments: 0,
            provider: Provider::Gce,
            reading: ours(Power::On),
            kubelet_runs: true,
            renewed: now,
            evidence: Evidence::default(),
            now,
        }
    }

    fn on_metal(mut self) -> Self {
        (self.provider, self.machine.spec.redfish) = (Provider::Redfish, Some(Redfish::default()));
        self
    }

    fn deleted(mut self) -> Self {
        self.step();
        self.machine.meta.deleted = Some(self.now);
        self
    }

    fn drained(mut self) -> Self {
        let at = "2027-01-01T00:00:00.000000Z";
        let status = json!({
            "nodeUID": "first",
            "admission": {"stage": "Drain", "at": at, "nodeWasReady": true},
            "conditions": [{"type": "Drained", "status": "True", "observedGeneration": 1, "lastTransitionTime": at}],
        });
        self.claim = Some(object("c", json!({"nodeName": "n"}), status));
        self.leaving = Some(Leaving::default());
        self.node().unschedulable = true;
        self
    }

    /// The provider has accepted the request, and the kubelet has stopped.
    fn shutting_down(self) -> Self {
        let mut case = self.deleted().drained();
        assert_eq!(case.step(), Step::HoldNode);
        case.node().finalizers.push(MACHINE_FINALIZER.into());
        if let Step::ShutDown(action) = case.step() {
            case.evidence.note_request(action, Ok(None), case.now);
        }
        case.kubelet_runs = false;
        case
    }

    fn node(&mut self) -> &mut Node {
        self.node.as_mut().unwrap()
    }

    /// Two seconds pass; then one reading, one look at the Lease and one decision.
    fn step(&mut self) -> Step {
        self.now += Duration::from_secs(2);
        if self.kubelet_runs && self.now >= self.renewed + Duration::from_secs(10) {
            self.renewed = self.now;
        }
        self.evidence.note_reading(Some(self.provider), self.reading.clone(), self.now);
        self.evidence.note_lease(Some((self.renewed, Duration::from_secs(40))), false, self.now);
        let facts = Facts {
            machine: &self.machine,
            node: self.node.as_ref(),
            rival: self.rival.then(|| "rival".into()),
            twin: self.twin.then(|| "twin".into()),
            claim: self.claim.as_ref(),
            leaving: self.leaving,
            attachments: self.attachments,
            evidence: &self.evidence,
            now: self.now,
        };
        let (status, step) = decide(&facts, self.evidence.answer.as_ref().unwrap());
        assert_eq!(status.conditions.len(), 4);
        self.machine.status = status;
        step
    }

    /// The first step other than waiting within a minute, and the seconds until it.
    fn next(&mut self) -> Option<(Step, u32)> {
        (1..=30).map(|turn| (self.step(), 2 * turn)).find(|(step, _)| *step != Step::Wait)
    }

    fn next_step(&mut self) -> Option<Step> {
        self.next().map(|(step, _)| step)
    }

    fn stall(&self) -> &str {
        let stalled = condition::find(&self.machine.status.conditions, STALLED).unwrap();
        if stalled.status == "True" { &stalled.reason } else { "" }
    }
}

type Edit = fn(&mut Case);

#[test]
fn a_machine_that_cannot_bind_says_why_and_its_deletion_touches_nothing() {
    let let_go = Some(Step::Finish(Ending::NeverBound));
    let cases: [(Edit, _, _); 9] = [
        (|case| case.node = None, "NodeNotFound", let_go),
        (|case| case.rival = true, "NodeTaken", let_go),
        (|case| case.twin = true, "SharedInstance", let_go),
        (|case| case.machine.spec.provider_id = Some("gce://p/z/other".into()), "WrongInstance", let_go),
        (
            |case| (case.machine.spec.redfish, case.node().info.system_uuid) = (Some(Redfish::default()), "0".into()),
            "WrongInstance",
            let_go,
        ),
        (|case| case.reading = failing(ErrorKind::Disabled), "ProviderDisabled", None),
        (|case| case.reading = failing(ErrorKind::Credentials), "CredentialsFailed", None),
        (|case| (case.reading, case.kubelet_runs) = (missing("here"), false), "InstanceNotFound", None),
        (
            |case| {
                let created = Some(case.now + Duration::from_secs(600));
                (case.node().ready, case.kubelet_runs) = (false, false);
                case.reading = Ok(Reading::Seen(Seen { created, ..instance("newcomer", Power::On) }));
            },
            "InstanceNotFound",
            None,
        ),
    ];
    for (edit, reason, expected) in cases {
        let mut case = Case::new("Terminate");
        edit(&mut case);
        let mut case = case.deleted();
        assert_eq!((case.next_step(), case.stall()), (expected, reason));
        assert!(!condition::is_true(&case.machine.status.conditions, BOUND));
    }
}

#[test]
fn nothing_is_drained_for_a_shutdown_that_could_not_follow() {
    let protected = Seen { protection: Some("locked".into()), ..instance(UUID, Power::On) };
    for (on_delete, reading, reason) in [
        ("Terminate", Ok(Reading::Seen(protected)), "Protected"),
        ("Terminate", failing(ErrorKind::Credentials), "CredentialsFailed"),
        ("Terminate", missing("elsewhere"), "WrongScope"),
        ("Terminate", missing("here"), "KubeletAlive"),
        ("Terminate", ours(Power::Terminated), "KubeletAlive"),
        ("Stop", ours(Power::Suspended), "Suspended"),
    ] {
        let mut case = Case::new(on_delete).deleted();
        case.reading = reading;
        assert_eq!((case.next_step(), case.stall()), (None, reason));
    }
}

#[test]
fn shutdown_needs_an_admitted_claim_a_cordon_and_a_live_list_without_pods() {
    const EVICTED: Option<Leaving> = Some(Leaving { terminating: 1, untouched: 0, operator_stays: false });
    let cases: [(Edit, _); 11] = [
        (|_| (), Step::HoldNode),
        (|case| case.claim = None, Step::Drain),
        (|case| case.claim.as_mut().unwrap().status.admission = None, Step::Drain),
        (|case| case.claim.as_mut().unwrap().generation = 2, Step::Drain),
        (|case| case.node().unschedulable = false, Step::Drain),
        (|case| case.leaving = Some(Leaving { operator_stays: true, ..Leaving::default() }), Step::Drain),
        (|case| case.leaving = EVICTED, Step::Drain),
        (|case| (case.leaving, case.node().unreachable) = (EVICTED, true), Step::HoldNode),
        (
            |case| (case.leaving, case.node().unreachable) = (EVICTED.map(|it| Leaving { untouched: 1, ..it }), true),
            Step::Drain,
        ),
        (|case| case.node().meta.uid = "registered again".into(), Step::Drain),
        (|case| case.node = None, TERMINATE),
    ];
    for (row, (edit, expected)) in cases.into_iter().enumerate() {
        let mut case = Case::new("Terminate").deleted().drained();
        edit(&mut case);
        assert_eq!(case.step(), expected, "row {row}");
        assert_eq!(case.machine.status.shutdown.is_some(), expected != Step::Drain, "row {row}");
    }
}

#[test]
fn the_node_is_removed_only_on_proof() {
    let replaced = || Ok(Reading::Seen(instance("newcomer", Power::On)));
    for (on_delete, reading, expected) in [
        ("Terminate", ours(Power::Terminated), Some(Step::RemoveNode)),
        ("Terminate", missing("here"), Some(Step::RemoveNode)),
        ("Terminate", replaced(), Some(Step::RemoveNode)),
        ("Stop", ours(Power::Stopped), Some(Step::RemoveNode)),
        ("Wait", ours(Power::Stopped), Some(Step::RemoveNode)),
        ("Terminate", ours(Power::Stopped), Some(TERMINATE)),
        ("Terminate", ours(Power::On), Some(TERMINATE)),
        ("Terminate", ours(Power::Stopping), None),
        ("Terminate", missing("elsewhere"), None),
        ("Terminate", failing(ErrorKind::ScopeNotFound), None),
        ("Terminate", failing(ErrorKind::Unavailable), None),
        ("Stop", ours(Power::Suspended), None),
        ("Wait", ours(Power::Unknown), None),
        ("Wait", ours(Power::On), None),
    ] {
        let mut case = Case::new(on_delete).shutting_down();
        case.reading = reading.clone();
        assert_eq!(case.next_step(), expected, "{on_delete} {reading:?}");
    }
}

#[test]
fn not_found_takes_longer_to_believe_where_it_is_a_surprise() {
    for (provider, seconds) in [(Provider::Gce, 6), (Provider::Aws, 22)] {
        let mut case = Case { provider, ..Case::new("Terminate") }.shutting_down();
        case.reading = ours(Power::Stopping);
        assert_eq!(case.next(), None);
        case.reading = missing("here");
        assert_eq!(case.next(), Some((Step::RemoveNode, seconds)));
    }
}

#[test]
fn a_newcomer_that_runs_the_node_keeps_it_but_a_bmc_that_changes_server_proves_nothing() {
    let mut cloud = Case::new("Terminate").shutting_down();
    (cloud.reading, cloud.kubelet_runs) = (Ok(Reading::Seen(instance("newcomer", Power::On))), true);
    assert_eq!(cloud.next_step(), Some(Step::Finish(Ending::Succeeded)));

    let mut metal = Case::new("Stop").on_metal().shutting_down();
    metal.reading = Ok(Reading::Seen(instance("another", Power::Stopped)));
    assert_eq!((metal.next_step(), metal.stall()), (None, "WrongInstance"));
}

#[test]
fn the_power_is_cut_on_a_deadline_that_a_restart_does_not_reset() {
    let mut case = Case::new("Terminate").on_metal().shutting_down();
    case.reading = ours(Power::Stopping);
    assert_eq!(case.next_step(), None);
    case.evidence = Evidence::default();
    case.now += Duration::from_secs(240);
    assert_eq!(case.step(), Step::ShutDown(Action::ForceOff));
}

#[test]
fn a_persons_word_counts_only_without_a_provider_and_without_a_kubelet() {
    for (reading, kubelet_runs, removed) in [
        (failing(ErrorKind::Disabled), false, true),
        (failing(ErrorKind::Disabled), true, false),
        (ours(Power::On), false, false),
    ] {
        let mut case = Case { reading, ..Case::new("Wait") }.shutting_down();
        (case.machine.confirmed_off, case.kubelet_runs) = (true, kubelet_runs);
        assert_eq!(case.next_step(), removed.then_some(Step::RemoveNode));
    }
}

#[test]
fn volumes_hold_the_node_for_a_minute_at_most_and_a_restarted_instance_undoes_the_proof() {
    let mut case = Case::new("Stop").shutting_down();
    (case.reading, case.attachments) = (ours(Power::Stopped), 1);
    assert_eq!(case.next_step(), Some(Step::Release));
    case.now += Duration::from_secs(60);
    assert_eq!(case.step(), Step::RemoveNode);
    case.reading = ours(Power::On);
    assert_eq!((case.step(), case.machine.status.phase), (Step::ShutDown(Action::Stop), Some(Phase::ShuttingDown)));
}

#[test]
fn a_restart_takes_a_new_proof_without_undoing_the_old_unless_the_kubelet_is_back() {
    for (kubelet_runs, phase) in [(false, Phase::RemovingNode), (true, Phase::ShuttingDown)] {
        let mut case = Case::new("Terminate").shutting_down();
        case.reading = missing("here");
        assert_eq!(case.next_step(), Some(Step::RemoveNode));
        (case.evidence, case.kubelet_runs) = (Evidence::default(), kubelet_runs);
        assert_eq!((case.step(), case.machine.status.phase), (Step::Wait, Some(phase)));
        assert_eq!(case.next_step(), (!kubelet_runs).then_some(Step::RemoveNode));
    }
}

#[test]
fn a_deletion_that_is_older_than_the_crd_is_an_uninstall() {
    let at = |second| Timestamp::from_second(second).unwrap();
    for (created, deleted, crd_created, crd_deleted, expected) in [
        (20, 30, 10, false, false),
        (20, 30, 10, true, true),
        (20, 30, 40, false, true),
        (20, 30, 30, false, true),
        (30, 30, 30, false, false),
    ] {
        let mut machine = Machine::default();
        (machine.meta.created, machine.meta.deleted) = (at(created), Some(at(deleted)));
        assert_eq!(is_uninstall(&machine, at(crd_created), crd_deleted), expected);
    }
}

#[test]
fn whatever_the_provider_says_a_node_with_a_live_kubelet_is_never_released() {
    let mut readings =
        [Power::On, Power::Stopping, Power::Suspended, Power::Stopped, Power::Terminated].map(ours).to_vec();
    readings.extend([missing("here"), missing("elsewhere"), failing(ErrorKind::Disabled)]);
    readings.push(Ok(Reading::Seen(instance("newcomer", Power::Stopped))));
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut case = Case::new("Terminate").shutting_down();
        case.machine.spec.on_delete = random.choice([OnDelete::Terminate, OnDelete::Stop, OnDelete::Wait]).unwrap();
        (case.machine.confirmed_off, case.kubelet_runs) = (random.bool(), true);
        for _ in 0..100 {
            match random.u8(..16) {
                0 | 1 => case.reading = random.choice(&readings).unwrap().clone(),
                2 => case.evidence = Evidence::default(),
                _ => {}
            }
            assert!(!matches!(case.step(), Step::Release | Step::RemoveNode), "seed {seed}");
        }
    }
}
