//! Whose turn it is.

use super::*;

fn critical() -> Value {
    spec(json!({"priority": 2_000_000_000}))
}

fn ordered(app: &str, order: i32) -> Value {
    json!({"rules": [{"podSelector": {"matchLabels": {"app": app}}, "order": order}]})
}

#[test]
fn pods_leave_by_order_then_critical_ones_then_the_operator() {
    let mut drain = case(|w| {
        w.deployment("1", &["a", "b"], plain()).deployment("2", &["a", "b"], plain()).deployment(
            "3",
            &["a", "b"],
            critical(),
        );
        w.deployment("4", &["a", "b"], labelled(json!({"app.kubernetes.io/name": "drydock"})))
    })
    .with(ordered("2", 5));
    drain.is("Evict - - -");
    for (gone, expected) in [("1-0", "Evict - -"), ("2-0", "Evict -"), ("3-0", "Evict")] {
        drain.world.without(gone);
        drain.is(expected);
    }
    drain.world.node("b", cordoned()).node("c", cordoned());
    drain.is("Stay");
}

#[test]
fn only_the_built_in_order_gives_way_to_a_pod_that_is_blocked() {
    let blocked = |second: Value| {
        case(|w| w.pod("bare", "a", &[labelled(json!({"app": "bare"}))]).deployment("dns", &["a", "b"], second))
    };
    blocked(critical()).is("Unmanaged! Evict");
    blocked(critical()).with(ordered("bare", -1)).is("Unmanaged! -");
    blocked(plain()).with(ordered("dns", 1)).is("Unmanaged! -");
}

#[test]
fn a_loss_waits_for_the_rest_of_the_node() {
    let beside = |other: fn(&mut World) -> &mut World| case(|w| other(w.stateful_set("db", &["a"], plain())));
    beside(|w| w.pod("web", "a", &[])).is("- Unmanaged!").costs("shop/db down");
    beside(|w| w.deployment("web", &["a"], plain())).is("- Release");
    beside(|w| w.deployment("web", &["a"], critical())).is("- Release");
    beside(|w| w.stateful_set("web", &["a"], plain())).is("Evict Evict");
    beside(|w| w.stateful_set("web", &["a"], critical())).is("Evict -");
    beside(|w| w.deployment("web", &["a", "b"], plain())).with(ordered("web", 1)).is("Evict -");
    beside(|w| w.pod("web", "a", &[labelled(json!({"app": "web"}))])).with(ordered("web", 1)).is("- Unmanaged!");
    let mut drain = beside(|w| w.deployment("web", &["a", "b"], plain()));
    drain.is("- Evict");
    drain.answer(Outcome::Accepted).is("Evict -");
}

#[test]
fn a_storage_operators_budget_holds_up_only_losses_that_it_cannot_be_waiting_for() {
    let volume = spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}));
    for (pod, expected) in [(volume, "Evict Evict+DisruptionBudget"), (plain(), "- Evict+DisruptionBudget")] {
        let manager = [owned_by("InstanceManager", "im"), labelled(json!({"app": "im"}))];
        case(|w| w.stateful_set("db", &["a"], pod).pod("im", "a", &manager).budget("im", "im", [1, 1, 1], plain()))
            .is(expected);
    }
}

#[test]
fn an_outage_that_a_rule_allows_is_held_while_another_pod_needs_a_person() {
    for action in ["Evict", "Delete"] {
        let rule = json!({"rules": [{"podSelector": {"matchLabels": {"app": "1"}}, "action": action}]});
        let beside_a_bare_pod =
            |nodes: &[&str]| case(|w| w.deployment("1", nodes, plain()).pod("2", "a", &[])).with(rule.clone());
        let mut lone = beside_a_bare_pod(&["a"]);
        lone.is("- Unmanaged!").costs("Deployment shop/1 down");
        lone.world.without("2");
        lone.is(action);

        // It costs nothing, or outages are not minded.
        beside_a_bare_pod(&["a", "b"]).is(&format!("{action} Unmanaged!"));
        let budgets_only = merged(rule.clone(), &json!({"availability": "BudgetsOnly"}));
        beside_a_bare_pod(&["a"]).with(budgets_only).is(&format!("{action} Unmanaged!"));
        // The other pod is merely slow.
        let slow = case(|w| w.deployment("1", &["a"], plain()).deployment("2", &["a"], plain())).with(rule.clone());
        slow.is(&format!("{action} Release"));
    }
}
