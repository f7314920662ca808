//! A suggestion as YAML to apply. It is written by hand for its comments, with values as JSON, which is YAML too.

use std::fmt::Write;

use serde_json::{Value, json};

use super::suggestion::Suggestion;
use crate::{
    api::DrainRule,
    cluster::{
        World,
        model::{CONTROL_PLANE_ROLES, Node, Policy},
    },
    text::{printable, some_of},
};

const NAME: &str = "drydock-plan";

/// A policy is also a limit, and takes its nodes out of the built-in one. So there is one for each limit that the nodes
/// are under, which leaves that as it is.
#[derive(PartialEq)]
struct Scope {
    suffix: String,
    comment: String,
    selector: Value,
    max_unavailable: String,
}

pub(super) fn to_yaml(suggestion: &Suggestion, nodes: &[Node], world: &World) -> Option<String> {
    let is_effective = |key| !suggestion.overruled.contains(key);
    let is_free = |pod: &String| !suggestion.overruled.iter().any(|key| key.workload == *pod);
    let lines: Vec<_> = suggestion.lines.iter().filter(|(key, _)| is_effective(*key)).map(|(_, line)| line).collect();
    let unlabelled = some_of(suggestion.unlabelled.iter().filter(|pod| is_free(pod)));
    if lines.is_empty() && unlabelled.is_empty() {
        return None;
    }
    let (scopes, mut documents) = (scopes(nodes, world), Vec::new());
    for scope in &scopes {
        let name = if scopes.len() == 1 { NAME.into() } else { format!("{NAME}-{}", scope.suffix) };
        // Applying it replaces an earlier suggestion, whose rules have to stay.
        let earlier = world.policies.named(&name).and_then(|policy| policy.spec.drain.clone()).unwrap_or_default();
        let mut yaml =
            format!("apiVersion: drydock.dev/v1alpha1\nkind: MaintenancePolicy\nmetadata:\n  name: {name}\n");
        _ = writeln!(yaml, "spec:\n  # {}", scope.comment);
        if !scope.selector.is_null() {
            _ = writeln!(yaml, "  nodeSelector: {}", scope.selector);
        }
        _ = writeln!(yaml, "  maxUnavailable: {}\n  drain:", scope.max_unavailable);
        for key in &suggestion.overruled {
            _ = writeln!(yaml, "    # {} stays blocked: another policy, or a flag, is more cautious.", key.workload);
        }
        if !unlabelled.is_empty() {
            _ = writeln!(
                yaml,
                "    # Gone for good: {unlabelled}, and any other unmanaged pod.\n    unmanagedPods: Evict"
            );
        } else if let Some(consent) = earlier.unmanaged_pods {
            _ = writeln!(yaml, "    # From an earlier suggestion.\n    unmanagedPods: {consent:?}");
        }
        if !lines.is_empty() || !earlier.rules.is_empty() {
            yaml += "    rules:\n";
        }
        lines.iter().for_each(|line| write_rule(&mut yaml, &line.gives_up, &line.rule));
        earlier.rules.iter().for_each(|rule| write_rule(&mut yaml, "From an earlier suggestion.", rule));
        documents.push(yaml);
    }
    Some(documents.join("---\n"))
}

fn write_rule(yaml: &mut String, comment: &str, rule: &DrainRule) {
    _ = writeln!(yaml, "    # {}", printable(comment));
    let (fields, order) = (json!(rule), ["namespaces", "podSelector", "action", "order", "emptyDir", "volumes"]);
    for (index, (key, value)) in order.iter().filter_map(|key| Some((key, fields.get(key)?))).enumerate() {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        _ = writeln!(yaml, "    {} {key}: {value}", if index == 0 { '-' } else { ' ' });
    }
}

fn scopes(nodes: &[Node], world: &World) -> Vec<Scope> {
    let others = || world.policies.iter().map(|policy| &**policy).filter(|policy| !policy.meta.name.starts_with(NAME));
    if let Some(policy) = others().find(|policy| nodes.iter().all(|node| policy.selects(node))) {
        return vec![Scope::of_policy(policy)];
    }
    let is_plain_worker = |node: &&Node| !node.is_control_plane() && !others().any(|policy| policy.selects(node));
    let mut scopes = Vec::new();
    for node in nodes.iter().filter(|node| !is_plain_worker(node)) {
        let scope = others()
            .find(|policy| policy.selects(node))
            .map_or_else(|| Scope::of_control_plane(node), Scope::of_policy);
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    if nodes.iter().any(|node| is_plain_worker(&node)) {
        let all = || world.nodes.iter().map(|node| &**node);
        let expressions = if all().any(|node| others().any(|policy| policy.selects(node))) {
            let hosts = all().filter(is_plain_worker).filter_map(|node| node.labels.get("kubernetes.io/hostname"));
            json!([{"key": "kubernetes.io/hostname", "operator": "In", "values": Vec::from_iter(hosts)}])
        } else {
            let roles = CONTROL_PLANE_ROLES.iter().filter(|role| all().any(|node| node.labels.get(role).is_some()));
            roles.map(|role| json!({"key": role, "operator": "DoesNotExist"})).collect()
        };
        scopes.push(Scope {
            suffix: "workers".into(),
            comment: "The workers that no other policy selects, with the limit that they have now.".into(),
            selector: if expressions == json!([]) { Value::Null } else { json!({"matchExpressions": expressions}) },
            max_unavailable: "25%".into(),
        });
    }
    scopes
}

impl Scope {
    fn of_policy(policy: &Policy) -> Self {
        Self {
            suffix: format!("for-{}", policy.meta),
            comment: format!("The nodes of MaintenancePolicy {}, with its limit.", policy.meta),
            selector: json!(policy.spec.node_selector),
            max_unavailable: policy
                .spec
                .max_unavailable
                .as_ref()
                .map_or("25%".into(), |limit| json!(limit).to_string()),
        }
    }

    fn of_control_plane(node: &Node) -> Self {
        let role = CONTROL_PLANE_ROLES.into_iter().find(|role| node.labels.get(role).is_some()).unwrap_or_default();
        Self {
            suffix: role.rsplit('/').next().unwrap_or_default().into(),
            comment: "Control-plane nodes, which still go one at a time.".into(),
            selector: json!({"matchExpressions": [{"key": role, "operator": "Exists"}]}),
            max_unavailable: "100%".into(),
        }
    }
}
