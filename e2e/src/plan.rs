//! What `drydock plan -o json` says.

use serde_json::Value;

use crate::claim::outages;
use crate::lab::Lab;
use crate::object::Object;

#[derive(Debug)]
pub struct Plan {
    pub code: Option<i32>,
    pub report: Object,
}

impl Plan {
    #[track_caller]
    pub fn node(&self, name: &str) -> Object {
        let entry = self.report.items("/nodes").iter().find(|entry| entry["node"] == name);
        Object(entry.unwrap_or_else(|| panic!("{name} is not in {:#}", self.report.0)).clone())
    }

    #[track_caller]
    pub fn verdict(&self, node: &str) -> String {
        self.node(node).text("/verdict").into()
    }

    /// Its entry under the node that it is on now.
    #[track_caller]
    pub fn pod(&self, pod: &Object) -> Value {
        let node = self.node(pod.node());
        let entry = node.items("/pods").iter().find(|entry| entry["pod"] == pod.key());
        entry.unwrap_or_else(|| panic!("{} is not in {:#}", pod.key(), self.report.0)).clone()
    }

    /// As [`outages`] words them.
    pub fn outages(&self) -> Vec<String> {
        outages(self.report.items("/outages"))
    }
}

impl Lab {
    /// `args` are nodes and flags.
    pub async fn plan(&self, args: &[&str]) -> Plan {
        let output = self.drydock(&[&["plan", "-o", "json"], args].concat()).await;
        Plan { code: output.code, report: Object(output.json()) }
    }
}
