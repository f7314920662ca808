//! When requests are sent, and what their answers mean.

use super::*;

#[test]
fn one_drains_evictions_count_for_another_before_the_cache_shows_them() {
    let mut drain = case(|w| w.node("b", cordoned()).deployment("web", &["a", "b"], plain()));
    assert_eq!(drain.on("b"), "Evict");
    assert_eq!(drain.answer(Outcome::Refused(Refusal::Unanswered("timeout".into()))).on("b"), "WaitingForReplacement");
    // The first request may still land, whatever the second is told.
    assert_eq!(drain.after(1).answer(Outcome::Refused(Refusal::Denied("no".into()))).on("b"), "WaitingForReplacement");
    drain.ledger.settle_doubts(at(70));
    assert_eq!(drain.on("b"), "Evict");
}

#[test]
fn a_budgets_allowance_is_not_spent_twice() {
    let mut drain = case(|w| w.deployment("web", &["a"; 3], plain()).budget("web", "web", [3, 3, 1], plain()));
    drain.is("Evict - Release");
    drain.world.strategy("web", json!({"type": "Recreate"}));
    drain.answer(Outcome::Accepted).is("- Evict DisruptionBudget");
    drain.answer(Outcome::Accepted).is("- - DisruptionBudget");
}

#[test]
fn a_denial_is_quoted_and_tried_again_ever_more_slowly() {
    let mut drain = case(|w| w.pod("vm", "a", &[task_of("VirtualMachineInstance", "vm")]));
    for wait in [1, 1, 2, 4, 8, 16, 30, 30] {
        drain
            .answer(Outcome::Refused(Refusal::Denied("migrating".into())))
            .after(wait - 1)
            .is("EvictionDenied")
            .says("migrating");
        drain.after(1).is("Evict+EvictionDenied");
    }
    drain.after(30).is("Evict+EvictionDenied!");
}

#[test]
fn a_namespace_whose_evictions_hang_leaves_room_for_the_others() {
    let mut drain =
        case(|w| (0..200).fold(w, |w, index| w.pod(&index.to_string(), "a", &[owned_by("Herd", "j"), ready(false)])));
    drain.world.pod("other", "a", &[owned_by("Herd", "k"), ready(false), json!({"metadata": {"namespace": "z"}})]);
    let mut sent = Vec::new();
    for decision in drain.plan("a").decisions {
        if drain.ledger.has_room_for(&decision.pod) {
            drain.ledger.begin(&decision, decision.action.as_ref().unwrap(), &drain.world, at(0));
            sent.push(decision.pod.meta.to_string());
        }
    }
    assert_eq!((sent.len(), sent.last().unwrap().as_str()), (73, "z/other"));
}

#[test]
fn a_budget_that_no_pod_will_open_is_tried_once_then_when_it_opens_or_after_a_minute() {
    let mut drain = case(|w| w.stateful_set("db", &["a", "b"], plain()).budget("db", "db", [2, 2, 2], plain()));
    drain.is("Evict+DisruptionBudget!").says("shop/db-0: PodDisruptionBudget shop/db allows no disruption (2 of 2");
    drain.answer(Outcome::Refused(Refusal::Budget("no".into()))).after(59).is("DisruptionBudget!");
    assert_eq!(drain.plan("a").recheck_at, Some(at(60)));
    drain.after(1).is("Evict+DisruptionBudget!");
    drain.answer(Outcome::Refused(Refusal::Budget("no".into())));
    drain.world.budget("db", "db", [2, 2, 2], json!({"metadata": {"resourceVersion": "2"}}));
    drain.is("DisruptionBudget!");
    drain.world.budget("db", "db", [2, 2, 1], json!({"metadata": {"resourceVersion": "3"}}));
    drain.is("Evict");
}

#[test]
fn a_pod_that_is_not_ready_is_evicted_only_as_it_was_seen() {
    for (pod, drain, expected) in
        [(ready(false), plain(), true), (plain(), plain(), false), (ready(false), rule("Evict"), false)]
    {
        let plan = case(|w| w.deployment("web", &["a", "b"], pod)).with(drain).plan("a");
        assert_eq!(plan.decisions[0].action, Some(Action::Evict { grace: None, only_if_unchanged: expected }));
    }
}

#[test]
fn an_accepted_eviction_outlasts_a_later_patch() {
    let mut drain = handing_over("b", plain(), plain());
    let decision = drain.plan("a").decisions.remove(0);
    drain.answer(Outcome::Accepted);
    drain.ledger.begin(&decision, &Action::Restore(plain()), &drain.world, at(0));
    drain.ledger.finish(&decision.pod.meta.uid, Outcome::Refused(Refusal::Changed), at(0));
    drain.ledger.forget_node(&"a".into());
    assert!(drain.ledger.is_removed(&decision.pod));
}
