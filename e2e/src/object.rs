//! An API object as JSON, with the questions that scenarios ask of it.

use std::fmt;
use std::ops::Deref;

use serde_json::Value;

/// Index it like JSON for anything that has no method: `pod["spec"]["priority"]`.
#[derive(Clone, PartialEq)]
pub struct Object(pub Value);

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl From<Value> for Object {
    fn from(mut value: Value) -> Self {
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        Self(value)
    }
}

impl Object {
    /// The string at a JSON pointer, or "" if there is none.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The array at a JSON pointer, or an empty one.
    pub fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The time at a JSON pointer.
    #[track_caller]
    pub fn time(&self, pointer: &str) -> jiff::Timestamp {
        self.text(pointer).parse().unwrap_or_else(|_| panic!("no time at {pointer} in {self:?}"))
    }

    /// When the condition last changed.
    #[track_caller]
    pub fn since(&self, condition: &str) -> jiff::Timestamp {
        Self(self.condition(condition).clone()).time("/lastTransitionTime")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// `namespace/name`, as drydock's messages have it.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace(), self.name())
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    /// The condition of that type, or null.
    pub fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    pub fn message(&self, condition: &str) -> &str {
        self.condition(condition)["message"].as_str().unwrap_or_default()
    }

    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    /// Whether the condition is there and says `False`, which is more than `!is(..)`.
    pub fn is_not(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "False"
    }

    /// Whether the condition was written for the spec as it is now.
    pub fn has_observed(&self, condition: &str) -> bool {
        self.condition(condition)["observedGeneration"] == self["metadata"]["generation"]
    }

    /// The node that a pod is bound to, or that a claim is on.
    pub fn node(&self) -> &str {
        self.text("/spec/nodeName")
    }

    /// A pod that is Ready and has not been told to stop.
    pub fn is_serving(&self) -> bool {
        self.is("Ready") && !self.is_terminating()
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }

    pub fn taint(&self, key: &str) -> Option<&Value> {
        self.items("/spec/taints").iter().find(|taint| taint["key"] == key)
    }
}

/// `base` with `patch` laid over it, as in a JSON merge patch: objects merge, null removes, the rest replaces.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    if !base.is_object() {
        base = Value::Object(Default::default());
    }
    let fields = base.as_object_mut().expect("just made an object");
    for (key, value) in patch {
        let old = fields.remove(&key).unwrap_or_default();
        if !value.is_null() {
            fields.insert(key, merged(old, value));
        }
    }
    base
}
