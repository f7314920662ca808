//! The lab: a real Kubernetes control plane with simulated kubelets, and the `drydock` binary under test.
//!
//! It knows drydock only from outside, through the binary and the API. It is test equipment, so its calls panic with
//! the cause instead of returning errors; the `try_` calls are for when the refusal is what a scenario is about.
//!
//! ```no_run
//! # async fn scenario() {
//! use drydock_e2e::prelude::*;
//!
//! let lab = Lab::shared().await;
//! let [node, _spare] = lab.nodes().await;
//! lab.deployment("web").on(&[&node]).starts_in(secs(1)).create().await;
//! let web = lab.watch_ready("web").await;
//!
//! lab.claim(&node, json!({})).await.ready().await;
//!
//! assert_eq!(web.fewest().await, 1);
//! # }
//! ```

pub mod api;
pub mod audit;
pub mod busy_pool;
pub mod claim;
pub mod clouds;
pub mod cluster;
pub mod control_plane;
pub mod history;
pub mod install;
pub mod kubelet;
pub mod lab;
pub mod midway;
pub mod nodes;
pub mod object;
pub mod operator;
pub mod placement;
pub mod plan;
pub mod process;
pub mod programs;
pub mod proxy;
pub mod real;
pub mod shapes;
pub mod storage;
pub mod tenants;
pub mod tls;
pub mod wait;
pub mod webhook;
pub mod workload;

/// What a scenario needs.
pub mod prelude {
    pub use std::time::{Duration, Instant};

    pub use serde_json::{Value, json};

    pub use crate::api::{Api, Kind, Select, kinds::*};
    pub use crate::claim::{Blocker, Claim};
    pub use crate::cluster::Options;
    pub use crate::control_plane::user;
    pub use crate::kubelet::{Script, State};
    pub use crate::lab::Lab;
    pub use crate::nodes::{HOST, ZONE};
    pub use crate::object::Object;
    pub use crate::wait::{eventually, millis, secs};
    pub use crate::webhook::Verdict;
    pub use crate::{assert_contains, workload::FOREVER};
}

/// Asserts that a message holds each of the given pieces.
#[macro_export]
macro_rules! assert_contains {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text: &str = &$text;
        $(assert!(text.contains(&*$piece), "expected {:?} in:\n{text}", $piece);)+
    }};
}

/// Says that the calling test cannot run on this machine, and why. `make test` lists these at its end.
pub fn skip(reason: &str) {
    use std::io::Write;

    let line = format!("{}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    eprint!("skipped {line}");
    if let Some(list) = std::env::var_os("LAB_SKIPPED") {
        let written = std::fs::File::options()
            .create(true)
            .append(true)
            .open(list)
            .and_then(|mut list| list.write_all(line.as_bytes()));
        written.expect("the list of skipped tests is writable");
    }
}
