use super::{super::health::NodeStep, *};

impl Scene {
    /// Two namespaces' workloads fail on `bad` and run on `good`.
    fn with_a_bad_node() -> Self {
        let mut scene = Self::new(&["bad", "good", "idle"]);
        for team in ["x", "y"] {
            scene.failing(&format!("{team}/{team}-0"), "bad", &[of(team)]);
            scene.running(&format!("{team}/{team}-1"), "good", team, 0);
        }
        scene
    }

    /// Takes the node's steps until there are none, and returns them in words.
    fn settle(&mut self, second: i64) -> Vec<String> {
        let mut taken = Vec::new();
        while let Some(Step::Node(_, step)) = self.decide(second).steps.first() {
            taken.push(match step.clone() {
                NodeStep::Condition(condition) if condition["$patch"] == "delete" => {
                    self.world.node("bad", json!({}));
                    "remove".into()
                }
                NodeStep::Condition(condition) => {
                    let conditions = json!([{"type": "Ready", "status": "True"}, condition]);
                    self.world.node("bad", json!({"status": {"conditions": conditions}}));
                    format!("{} {}", condition["status"], condition["reason"]).replace('"', "")
                }
                NodeStep::Quarantine => {
                    self.world.claim("ours", "bad", labelled(json!({marks::QUARANTINE: "bad"})));
                    "claim".into()
                }
                NodeStep::Lift(claim) => {
                    self.world.claims.remove(&claim.namespace, &claim.name);
                    format!("delete {claim}")
                }
            });
            assert!(taken.len() < 9, "it flaps: {taken:?}");
        }
        taken
    }

    fn quarantined() -> Self {
        let mut scene = Self::with_a_bad_node();
        scene.world.policy("all", json!({"quarantine": true})).claim("theirs", "bad", json!({}));
        assert_eq!(scene.settle(300), ["True PodsCannotStart", "claim", "True Quarantined"]);
        scene
    }
}

#[test]
fn a_node_is_blamed_only_for_several_namespaces_that_run_elsewhere() {
    type Twist = fn(&mut Scene);
    let cases: [(&str, Twist, bool); 8] = [
        ("as it is", |_| {}, true),
        ("one was stopped", |scene| _ = scene.stopped("x/x-0", "bad", "x", 290), true),
        ("only reporting", |scene| scene.settings.mode = Mode::Report, true),
        ("one was stopped hours ago", |scene| _ = scene.stopped("x/x-0", "bad", "x", -9000), false),
        ("one has started", |scene| _ = scene.running("x/x-0", "bad", "x", 9), false),
        ("one runs nowhere else", |scene| _ = scene.pending("x/x-1", "good", &[of("x")]), false),
        (
            "both are one tenant's",
            |scene| _ = scene.pending("x/x-0", "good", &[]).failing("y/z", "bad", &[of("x")]),
            false,
        ),
        ("it is the whole cluster", |scene| _ = scene.failing("z/z", "idle", &[of("z")]), false),
    ];
    for (case, twist, blamed) in cases {
        let mut scene = Scene::with_a_bad_node();
        twist(&mut scene);
        assert!(scene.settle(299).is_empty(), "{case}");
        assert_eq!(scene.settle(300), Vec::from_iter(blamed.then_some("True PodsCannotStart")), "{case}");
    }
}

#[test]
fn silence_does_not_clear_the_condition_but_a_start_does() {
    let mut scene = Scene::quarantined();
    scene.stopped("x/x-0", "bad", "x", 300).stopped("y/y-0", "bad", "y", 300);
    assert!(scene.settle(90_000).is_empty());
    scene.running("agent", "bad", "agent", 400);
    assert_eq!(scene.settle(400), ["False PodsStartAgain", "delete ours"]);
}

#[test]
fn one_lucky_start_does_not_clear_a_node_on_which_the_others_still_fail() {
    assert!(Scene::quarantined().running("lucky", "bad", "lucky", 400).settle(400).is_empty());
}

#[test]
fn a_node_that_was_given_back_is_quarantined_again_only_for_new_failures() {
    let mut scene = Scene::quarantined();
    scene.world.claims.remove(&"".into(), &"ours".into());
    assert_eq!(scene.settle(400), ["False QuarantineLifted"]);
    assert!(scene.settle(999).is_empty());

    scene.failing("x/x-2", "bad", &[of("x"), created(500)]).failing("y/y-2", "bad", &[of("y"), created(500)]);
    assert_eq!(scene.settle(800), ["True PodsCannotStart", "claim", "True Quarantined"]);
}

#[test]
fn turning_quarantine_or_the_guard_off_takes_back_only_its_own() {
    let mut scene = Scene::quarantined();
    scene.world.policy("all", json!({}));
    assert_eq!(scene.settle(400), ["True PodsCannotStart", "delete ours"]);

    let mut scene = Scene::quarantined();
    scene.settings.mode = Mode::Report;
    assert_eq!(scene.settle(400), ["True PodsCannotStart", "delete ours"]);

    let mut scene = Scene::quarantined();
    scene.settings.mode = Mode::Off;
    assert_eq!(scene.settle(400), ["remove", "delete ours"]);
}

#[test]
fn another_programs_condition_of_that_type_is_left_alone() {
    let mut scene = Scene::with_a_bad_node();
    let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "StartFailures", "reason": "Theirs"}]);
    scene.world.node("bad", json!({"status": {"conditions": conditions}}));
    assert!(scene.settle(300).is_empty());
}
