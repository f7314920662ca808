//! What users install, installed the way they would.

mod chart;
mod helm;
mod manifest;
mod own_node;
mod roles;

use drydock_e2e::prelude::*;

/// A cluster that has never heard of drydock.
fn pristine() -> Options {
    Options { crds: false, roles: false, ..Options::default() }
}
