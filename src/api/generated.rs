//! The files that are made from the types: `crds/` and the API reference.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{crd_yaml, crds};
use crate::fixtures::assert_generated;

#[test]
fn the_committed_crds_match_the_types() {
    for crd in crds() {
        assert_generated(&format!("crds/{}.yaml", crd.spec.names.plural), &crd_yaml(&crd).unwrap());
    }
}

#[test]
fn the_api_reference_matches_the_types() {
    let mut page = "# API reference\n\nAll kinds are cluster-scoped, in `drydock.dev/v1alpha1`. This page is made from the CRDs by \
        `make generate`;\n`kubectl explain` prints the same text.\n"
        .to_string();
    let mut seen = Vec::new();
    for crd in crds() {
        let (kind, schema) = (&crd.spec.names.kind, json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take());
        writeln!(page, "\n## {kind}\n\n{}\n\n| Field | Type | Meaning |\n| --- | --- | --- |", description(&schema))
            .unwrap();
        for part in ["spec", "status"] {
            write_fields(&mut page, kind, part, &schema["properties"][part], &mut seen);
        }
    }
    assert_generated("docs/api.md", &page);
}

/// `seen` holds the objects that have been described, each with where.
fn write_fields(page: &mut String, kind: &str, path: &str, object: &Value, seen: &mut Vec<(Value, String)>) {
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let (inner, list) = if field["type"] == "array" { (&field["items"], "[]") } else { (field, "") };
        let path = format!("{path}.{name}{list}");
        let choices = inner["enum"]
            .as_array()
            .map(|choices| choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "));
        let earlier =
            seen.iter().find(|(fields, _)| *fields == inner["properties"]).map(|(_, place)| format!("as {place}"));
        let is_new_object = inner["properties"].is_object() && earlier.is_none() && name != "conditions";
        let shape = choices.or(earlier).unwrap_or_else(|| inner["type"].as_str().unwrap_or("integer or string").into());
        let required =
            object["required"].as_array().is_some_and(|names| names.contains(&json!(name))) && path.starts_with("spec");
        writeln!(page, "| `{path}` | {shape}{} | {} |", if required { ", required" } else { "" }, description(field))
            .unwrap();
        if is_new_object {
            seen.push((inner["properties"].clone(), format!("{kind} `{path}`")));
            write_fields(page, kind, &path, inner, seen);
        }
    }
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().expect("every field is described").replace('\n', " ")
}
