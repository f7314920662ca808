//! `--pod-selector`, in kubectl's syntax.

use std::str::FromStr;

use crate::{
    api::{DrainRule, Operator, Requirement, RuleAction, Selector},
    cluster::model::Pod,
    text::{count, some_of},
};

#[derive(Clone, Debug)]
pub struct PodSelector(pub Selector);

impl PodSelector {
    /// Names those of `pods` that a drain would have moved without the selector.
    pub fn warning(&self, pods: &[Pod]) -> Option<String> {
        let movable = pods.iter().filter(|pod| !pod.mirror && !pod.is_made_by("DaemonSet") && !pod.is_finished());
        let (matched, left): (Vec<_>, Vec<_>) = movable.partition(|pod| pod.labels.satisfy(&self.0));
        let stay = format!("{}, which a reboot would take down", count(left.len(), "workload pod"));
        let names = some_of(left.iter().map(|pod| &pod.meta));
        match (matched.is_empty(), left.is_empty()) {
            (true, true) => Some("--pod-selector matches no pod to move.".into()),
            (true, false) => Some(format!("--pod-selector matches no pod to move, and skips {stay}: {names}")),
            (false, false) => Some(format!("--pod-selector skips {stay}: {names}")),
            (false, true) => None,
        }
    }

    /// A pod is left out if it fails any one requirement, and rules have no "not": so one Skip rule for each.
    pub fn skip_the_rest(&self) -> impl Iterator<Item = DrainRule> {
        self.0.match_expressions.iter().map(|requirement| {
            let operator = match requirement.operator {
                Operator::In => Operator::NotIn,
                Operator::NotIn => Operator::In,
                Operator::DoesNotExist => Operator::Exists,
                _ => Operator::DoesNotExist,
            };
            let match_expressions = vec![Requirement { operator, ..requirement.clone() }];
            let pod_selector = Some(Selector { match_expressions, ..Default::default() });
            DrainRule { pod_selector, action: Some(RuleAction::Skip), ..Default::default() }
        })
    }
}

impl FromStr for PodSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        super::nodes::selector(text)?;
        let mut in_list = false;
        let clauses = text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        });
        let read = |clause: &str| {
            requirement(clause.trim()).ok_or_else(|| {
                format!("{clause:?} is none of key=value, key!=value, key in (a,b), key notin (a,b), key, !key")
            })
        };
        let match_expressions = clauses.map(read).collect::<Result<_, _>>()?;
        Ok(Self(Selector { match_expressions, ..Default::default() }))
    }
}

fn requirement(clause: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, list)) = clause.split_once('(') {
        let (key, word) = head.trim_end().rsplit_once(char::is_whitespace)?;
        let operator = [("in", Operator::In), ("notin", Operator::NotIn)].into_iter().find(|it| it.0 == word)?.1;
        (key, operator, list.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = clause.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = clause.split_once("==").or(clause.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = clause.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (clause, Operator::Exists, Vec::new())
    };
    let (key, values) = (key.trim(), values.into_iter().map(|value| value.trim().to_owned()).collect::<Vec<_>>());
    let valid = key.splitn(2, '/').all(is_word) && values.iter().all(|value| value.is_empty() || is_word(value));
    valid.then(|| Requirement { key: key.into(), operator, values })
}

fn is_word(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_pods_that_do_not_match_are_skipped() {
        let pods = [(None, None), (Some("web"), None), (Some("web"), Some("a")), (Some("db"), Some("b"))];
        for (text, moves) in [
            ("app=web", [false, true, true, false]),
            ("app == web, x.io/zone", [false, false, true, false]),
            ("app!=web", [true, false, false, true]),
            ("app in (web, db),x.io/zone notin (a)", [false, true, false, true]),
            ("!x.io/zone", [true, true, false, false]),
        ] {
            let rules: Vec<_> = text.parse::<PodSelector>().unwrap().skip_the_rest().collect();
            let moved = pods.map(|(app, zone)| {
                let label = |key: &str| if key == "app" { app } else { zone };
                !rules.iter().any(|rule| rule.pod_selector.as_ref().unwrap().matches(label))
            });
            assert_eq!(moved, moves, "{text}");
        }
    }

    #[test]
    fn what_is_not_a_selector_is_refused() {
        for text in ["", " ", "a,", "=b", "a=b=c", "a in (b", "a within (b)", "a b", "a>1", "!a=b", "a/b/c", "a=$X"] {
            assert!(text.parse::<PodSelector>().is_err(), "{text}");
        }
    }
}
