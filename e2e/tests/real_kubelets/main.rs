//! What only a real kubelet can show. These need root.

mod draining;
mod equipment;
mod starting;

use drydock_e2e::object::merged;
use drydock_e2e::prelude::*;
use drydock_e2e::real::IMAGE;

/// A pod's spec with one busybox container, into which `container` is merged.
fn busybox(container: Value) -> Value {
    json!({"containers": [merged(json!({"name": "main", "image": IMAGE}), container)]})
}
