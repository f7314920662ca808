//! One seed, from building its scene to the verdict.

use std::collections::HashSet;
use std::path::Path;

use drydock_e2e::{operator::Operator, prelude::*};
use fastrand::Rng;
use jiff::Timestamp;

use crate::oracle::{self, Fault, Findings, forecast, leftovers, status};
use crate::person::Person;
use crate::plan::{Plan, needs_consent};
use crate::record::{History, Recorder};
use crate::report::{Timeline, clock};
use crate::roll::Roll;
use crate::scene::{Requester, Scene};
use crate::{build, generate, owners, turmoil};

pub struct Outcome {
    pub findings: Findings,
    pub remedies: usize,
    /// Empty if it passed.
    pub report: String,
}

/// `host` lends its control plane, which is empty before and after.
pub async fn run(host: &Lab, seed: u64) -> Outcome {
    let scene = generate::scene(seed);
    let lab = build::create(host, &scene).await;
    let (recorder, audit) = (Recorder::start(&lab).await, lab.audit());
    let operator = Operator::new(&lab.cluster);
    let mut trial = Trial { lab: &lab, scene: &scene, recorder: &recorder, operator: &operator, log: Log::default() };
    let finished = tokio::select! {
        finished = trial.run() => finished,
        () = owners::run(&lab, &scene, &recorder) => unreachable!(),
    };
    let Log { plans, suggestion, person, mut faults } = trial.log;
    operator.kill().await;
    let history = recorder.finish().await;
    let mut findings = oracle::judge(&scene, &history, &audit.by(user::OPERATOR));
    build::remove(&lab).await;

    match (finished, plans.last()) {
        (Err(fault), _) => faults.push(fault),
        (Ok(()), Some(plan)) if scene.calm => {
            faults.extend(forecast::check(&scene, plan, &person.calls, &findings.losses));
        }
        _ => {}
    }
    faults.extend(status::check_calls(&scene, &person.calls));
    findings.faults.extend(faults.into_iter().chain(person.faults));
    findings.faults.sort_by_key(|fault| fault.at);
    let mut preamble = format!("=== seed {seed}: {scene}");
    for (index, plan) in plans.iter().enumerate() {
        let heading = if index == 0 { "The plan:".into() } else { format!("{suggestion}\nThe plan with that policy:") };
        preamble += &format!("{heading}\n{plan}");
    }
    let report = report(&scene, &preamble, &findings.faults, &history, &operator.log());
    Outcome { findings, remedies: person.calls.len(), report }
}

#[derive(Default)]
struct Log {
    /// The default plan, and then the one after its suggestion.
    plans: Vec<Plan>,
    suggestion: String,
    person: Person,
    faults: Vec<Fault>,
}

struct Trial<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    recorder: &'a Recorder,
    operator: &'a Operator,
    log: Log,
}

impl Trial<'_> {
    /// An error is a fault after which it cannot go on.
    async fn run(&mut self) -> Result<(), Fault> {
        let Self { lab, scene, recorder, operator, .. } = *self;
        let (first, mut random) = (recorder.present(), Rng::with_seed(scene.seed));
        let roll = Roll { lab, recorder, nodes: &scene.rolled, taints: !scene.calm };
        operator.start().await;
        self.plan(&roll).await?;

        let (for_roll, for_turmoil) = (random.fork(), random.fork());
        let rolled = async {
            match scene.requester {
                Requester::RollAfterSuggestion => roll.through_command(for_roll).await,
                _ => roll.through_claims(for_roll).await,
            }
        };
        let turmoil = async {
            if !scene.calm {
                turmoil::strike(lab, scene, operator, recorder, for_turmoil).await;
            }
        };
        tokio::select! {
            rolled = rolled => rolled?,
            _ = async { tokio::join!(turmoil, self.log.person.attend(lab, scene, recorder)) } => unreachable!(),
        }
        // The roll may have ended between a kill and the restart.
        if !operator.is_running() {
            operator.start().await;
        }
        self.log.faults.extend(leftovers::check(lab, scene, recorder, &first).await);
        if operator.log().contains("panicked") {
            return Err(Fault::new("the operator panicked".into()));
        }
        Ok(())
    }

    async fn plan(&mut self, roll: &Roll<'_>) -> Result<(), Fault> {
        let Self { lab, scene, .. } = *self;
        let plan = Plan::ask(lab, &scene.rolled).await?;
        self.log.faults.extend(forecast::check_consent(scene, &plan));
        let (is_blocked, lacks_consent) = (plan.is_blocked(), plan.blockers().iter().any(|(_, it)| needs_consent(it)));
        self.log.plans.push(plan);
        if !is_blocked || scene.requester == Requester::Claims {
            return Ok(());
        }
        if lacks_consent && scene.requester == Requester::RollAfterSuggestion {
            let (claims, command) = (lab.record(CLAIM, Select::All).await, roll.spawn_command());
            let has_claimed = async || claims.ever(|_| true).await;
            eventually("`roll` refuses or begins", async || {
                (!command.is_running() || has_claimed().await).then_some(())
            })
            .await;
            if has_claimed().await || command.wait().await.code != Some(1) {
                return Err(Fault::new(format!("`roll` did not refuse before making a claim:\n{}", command.log())));
            }
        }
        let (suggestion, plan) = Plan::apply_suggestion(lab, &scene.rolled).await?;
        self.log.faults.extend(forecast::check_suggestion(&self.log.plans[0], &plan));
        self.log.suggestion = suggestion;
        self.log.plans.push(plan);
        // Policies and claims reach the operator on separate watches, so a claim made sooner could overtake it.
        let observed = |policies: &[Object]| policies.iter().all(|policy| policy.has_observed("Valid"));
        lab.until_all(POLICY, Select::All, "the operator has seen the suggestion", observed).await;
        Ok(())
    }
}

/// The first fault of each workload, with what led up to it. The whole story goes to a file, for a pass too.
fn report(scene: &Scene, preamble: &str, faults: &[Fault], history: &History, operator_log: &str) -> String {
    let timeline = Timeline::of(history);
    let (mut text, mut shown) = (String::new(), HashSet::new());
    for fault in faults {
        text += &format!("FAULT at {}: {}\n", clock(fault.at), fault.text);
        let workload = fault.workload.as_ref().and_then(|name| scene.shape_named_in(name)).map(|shape| &*shape.name);
        if shown.len() < 3 && shown.insert(workload) {
            text += &timeline.up_to(fault.at, workload, 40);
        }
    }
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("gauntlet-{}.log", scene.seed));
    let everything = timeline.up_to(Timestamp::now(), None, usize::MAX);
    let story = format!("{preamble}{text}The timeline:\n{everything}The operator's log:\n{operator_log}");
    std::fs::write(&file, story).expect("the target directory is writable");
    if faults.is_empty() {
        return String::new();
    }
    format!("{preamble}{text}The whole timeline and the operator's log: {}\n", file.display())
}
