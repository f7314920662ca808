//! Runs the calling test again, inside namespaces that end with it.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::process::{self, Janitor, Process, Scratch};
use crate::programs;
use crate::wait::secs;

/// Set for the run inside, to the name of its cgroup.
const INSIDE: &str = "LAB_ENCLOSURE";
/// Set in CI, where a machine that cannot run real kubelets is a failure.
const REQUIRED: &str = "LAB_REQUIRE_REAL_KUBELETS";
const LONGEST_TEST: Duration = secs(600);

/// A file of each Debian package that the tier needs.
const PACKAGES: [(&str, &str); 5] = [
    ("containerd", "/usr/bin/containerd"),
    ("runc", "/usr/sbin/runc"),
    ("containernetworking-plugins", "/usr/lib/cni/bridge"),
    ("busybox-static", "/usr/share/doc/busybox-static"),
    ("iproute2", "/bin/ip"),
];

/// A cgroup can be removed only once its processes are gone, and a frozen process does not die.
const REMOVE_CGROUPS: &str = r#"
    for _ in $(seq 300); do
        groups=$(find /sys/fs/cgroup -type d -name "$0" -prune)
        [ -n "$groups" ] || exit
        find $groups -name freezer.state | while read -r state; do echo THAWED > "$state"; done
        find $groups -depth -type d -exec rmdir {} + || sleep 0.1
    done"#;

/// The name of the cgroup that holds this process, if it is the run inside.
pub fn current() -> Option<String> {
    env::var(INSIDE).ok()
}

pub(super) fn script(name: &str) -> PathBuf {
    programs::repository().join("e2e/src/real").join(name)
}

/// Whether this machine can run real kubelets. If not, the calling test is listed as skipped.
pub fn is_possible() -> bool {
    let missing: Vec<_> =
        PACKAGES.iter().filter(|(_, file)| !Path::new(file).exists()).map(|(name, _)| *name).collect();
    let reason = match rustix::process::geteuid().is_root() {
        false => "real kubelets need root".into(),
        true if !missing.is_empty() => format!("real kubelets need the Debian packages {}", missing.join(", ")),
        true => return true,
    };
    assert!(env::var_os(REQUIRED).is_none(), "{reason}, and {REQUIRED} is set");
    crate::skip(&reason);
    false
}

/// Passes if the calling test passes inside.
pub(super) async fn rerun_inside() {
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    // There is no network inside to fetch or build with.
    programs::kubernetes("kubectl");
    super::node::kubelet();
    let drydock = programs::drydock();

    let scratch = Scratch::default();
    let cgroup = scratch.path().file_name().expect("a directory's name");
    let _cgroups = Janitor::new(REMOVE_CGROUPS, cgroup);
    let mut command = process::command(script("enclose.sh"));
    command.arg(cgroup).arg(env::current_exe().expect("the path of this program"));
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
    command.env(INSIDE, cgroup).env("TMPDIR", scratch.path()).env("DRYDOCK_BIN", drydock);
    let output = Process::spawn(command, &scratch).wait_for(LONGEST_TEST).await;
    eprint!("{}", output.stderr);
    assert!(output.code == Some(0) && output.stdout.contains(" 1 passed"), "it failed inside:\n{}", output.stdout);
}
