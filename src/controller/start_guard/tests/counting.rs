use std::collections::HashMap;

use super::{
    super::{
        book::MOST_STRAYS,
        pace::{BURST, Pace},
        tally::MOST_EVENTS,
    },
    *,
};

#[test]
fn attempts_are_counted_in_every_form_that_events_take() {
    let count = |count: i64| json!({"count": count});
    let series = |count: i64| json!({"eventTime": at(1), "series": {"count": count, "lastObservedTime": at(2)}});
    let renewed = json!({"count": 8, "metadata": {"uid": "another"}});
    let cases = [
        ("no count at all", vec![("a", json!({}))], 1),
        ("a rising count", vec![("a", count(1)), ("a", count(2)), ("a", count(7))], 7),
        ("a series", vec![("a", json!({"eventTime": at(1)})), ("a", series(6))], 6),
        ("a series beside the older field", vec![("a", merged(series(6), &count(4)))], 6),
        ("one Event for each message", vec![("a", count(1)), ("b", count(1)), ("c", count(3))], 5),
        ("a relist", vec![("a", count(4)), ("b", count(2)), ("a", count(4)), ("b", count(2))], 6),
        ("an older copy", vec![("a", count(4)), ("a", count(3))], 4),
        ("an Event that expired and was made again", vec![("a", count(7)), ("a", renewed)], 8),
        ("a negative count", vec![("a", count(-5))], 1),
        ("counts that overflow", vec![("a", count(i64::MAX)), ("b", count(9))], u32::MAX),
        ("an earlier pod of this name", vec![("a", json!({"involvedObject": {"uid": "earlier"}}))], 0),
        ("an Event in another namespace", vec![("a", json!({"metadata": {"namespace": "other"}}))], 0),
        ("a Normal Event", vec![("a", json!({"type": "Normal"}))], 0),
        ("another reason", vec![("a", json!({"reason": "FailedKillPod"}))], 0),
        ("a cause that the status does not show", vec![("a", json!({"reason": "Failed"}))], 0),
    ];
    for (case, events, expected) in cases {
        let mut scene = Scene::new(&["a"]);
        scene.pending("web", "a", &[]);
        events.into_iter().for_each(|(name, layer)| _ = scene.event("web", name, layer));
        assert_eq!(scene.attempts(), expected, "{case}");
    }
}

#[test]
fn images_and_configuration_do_not_count_against_a_container() {
    for (message, expected) in [
        ("Error: failed to generate container \"c0ffee\" spec: cannot load seccomp profile", 4),
        ("(combined from similar events): Error: context deadline exceeded", 4),
        ("Failed to pull image \"web:1\": not found", 0),
        ("Error: ErrImagePull", 0),
        ("Error: ImagePullBackOff", 0),
        ("Error: secret \"keys\" not found", 0),
        ("(combined from similar events): Error: configmap \"web\" not found", 0),
        ("Error: couldn't find key port in ConfigMap shop/web", 0),
    ] {
        let mut scene = Scene::new(&["a"]);
        scene.pending("web", "a", &[containers(&[waiting("CreateContainerError")])]);
        scene.event("web", "a", json!({"reason": "Failed", "message": message, "count": 4}));
        assert_eq!(scene.attempts(), expected, "{message}");
    }
}

#[test]
fn one_attempt_that_fails_three_containers_counts_once() {
    let mut scene = Scene::new(&["a"]);
    scene.pending("web", "a", &[containers(&[waiting("CreateContainerError")])]);
    for name in ["x", "y", "z"] {
        let about = json!({"fieldPath": format!("spec.containers{{{name}}}")});
        scene.event("web", name, json!({"reason": "Failed", "count": 4, "involvedObject": about}));
    }
    assert_eq!(scene.attempts(), 4);
}

#[test]
fn a_pod_that_has_moved_on_to_another_wait_is_not_stuck() {
    for (reason, second, expected) in
        [("Pulling", 60, 0), ("Pulling", 50, 0), ("FailedMount", 60, 0), ("FailedMount", 40, 10)]
    {
        let mut scene = Scene::new(&["a"]);
        scene.pending("web", "a", &[]).event("web", "a", json!({"count": 10, "lastTimestamp": at(50)}));
        scene.event("web", "b", json!({"reason": reason, "lastTimestamp": at(second)}));
        assert_eq!(scene.attempts(), expected, "{reason} at {second}");
    }
}

#[test]
fn the_last_error_is_the_newest_without_wrapping_or_escapes() {
    let mut scene = Scene::new(&["a"]);
    let message = "Failed to create pod sandbox: rpc error: code = Unknown desc = new\u{1b}[2J";
    scene.pending("web", "a", &[]).event("web", "a", json!({"message": message, "lastTimestamp": at(9)}));
    scene.event("web", "b", json!({"message": "old", "lastTimestamp": at(3)}));
    assert_eq!(scene.book.stuck(&scene.world)[0].last_error, "new [2J");
}

#[test]
fn an_event_that_overtakes_its_pod_still_counts() {
    let mut scene = Scene::new(&["a"]);
    scene.event("web", "a", json!({"count": 3})).pending("web", "a", &[]);
    assert_eq!(scene.attempts(), 3);
}

#[test]
fn a_storm_leaves_a_bounded_book_and_displaces_no_real_pod() {
    let mut scene = Scene::new(&["a"]);
    scene.event("web", "a", json!({})).pending("web", "a", &[]).running("up", "a", "up", 0);
    for number in 0..3 * MOST_STRAYS {
        for pod in [&format!("ghost-{number}"), "web", "up"] {
            scene.event(pod, &number.to_string(), json!({}));
        }
    }
    assert_eq!((scene.book.pods_tallied(), scene.attempts()), (MOST_STRAYS + 1, MOST_EVENTS as u32));
    scene.running("web", "a", "web", 1);
    assert_eq!(scene.book.pods_tallied(), MOST_STRAYS);
}

/// What the kubelet's correlator sends for this many failures, as each write's Event name and count.
fn correlated(failures: u32, random: &mut fastrand::Rng) -> Vec<(String, u32)> {
    let (messages, mut counts) = (random.u32(1..40), HashMap::new());
    let mut send = |_| {
        let name = if counts.len() >= 9 { "combined".into() } else { random.u32(..messages).to_string() };
        let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        (name, *count)
    };
    (0..failures).map(&mut send).collect()
}

#[test]
fn the_count_is_exact_whatever_is_dropped_repeated_or_reordered() {
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let failures = random.u32(1..60);
        let writes = correlated(failures, random);
        let stored: HashMap<_, _> = writes.iter().cloned().collect();
        let mut seen: Vec<_> = writes.iter().chain(&writes).filter(|_| random.bool()).cloned().collect();
        seen.extend(stored);
        random.shuffle(&mut seen);

        let mut scene = Scene::new(&["a"]);
        scene.pending("web", "a", &[]);
        for (name, count) in seen {
            assert!(scene.event("web", &name, json!({"count": count})).attempts() <= failures, "seed {seed}");
        }
        assert_eq!(scene.attempts(), failures, "seed {seed}");
    }
}

#[test]
fn writes_come_in_one_burst_and_then_five_a_second() {
    let (mut pace, uid) = (Pace::default(), "web".into());
    let mut admitted = |second| (0..100).filter(|_| pace.admit(&uid, at(second)).is_ok()).count() as i32;
    assert_eq!([0, 0, 1, 3, 600].map(&mut admitted), [BURST, 0, 5, 10, BURST]);
}

#[test]
fn a_refused_write_holds_up_only_its_own_object() {
    let mut pace = Pace::default();
    pace.refused("web".into(), at(0));
    assert_eq!([pace.admit(&"web".into(), at(1)), pace.admit(&"db".into(), at(1))], [Err(at(10)), Ok(())]);
    assert_eq!(pace.admit(&"web".into(), at(10)), Ok(()));
}
