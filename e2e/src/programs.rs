//! Finds the programs that the lab runs: pinned third-party ones, and drydock itself.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

const DEFAULT_KUBERNETES: &str = "1.34.3";

/// The root of this repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("e2e is inside the repository")
}

/// The `bin` directory of conda-forge packages, each given as `NAME==VERSION`. Fetched on first use.
pub fn conda(packages: &[&str]) -> PathBuf {
    fetch("conda", packages)
}

/// The `bin` directory of a virtual environment with PyPI packages, each given as `NAME==VERSION`.
pub fn pypi(packages: &[&str]) -> PathBuf {
    fetch("pypi", packages)
}

fn fetch(source: &str, packages: &[&str]) -> PathBuf {
    let output = Command::new("python3")
        .arg(repository().join("e2e/fetch.py"))
        .arg(source)
        .args(packages)
        .stderr(Stdio::inherit())
        .output()
        .expect("the lab needs python3 to fetch its programs");
    assert!(output.status.success(), "could not fetch {packages:?}: {}", output.status);
    String::from_utf8_lossy(&output.stdout).trim().into()
}

pub fn kubernetes_version() -> String {
    env::var("LAB_KUBERNETES").unwrap_or_else(|_| DEFAULT_KUBERNETES.into())
}

/// `etcd`, `kubectl` or one of the control plane's programs.
pub fn kubernetes(program: &str) -> PathBuf {
    static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
        let version = kubernetes_version();
        conda(&["etcd==3.4.16", &format!("kubernetes-server=={version}"), &format!("kubernetes-client=={version}")])
    });
    BIN.join(program)
}

/// The binary under test: `$DRYDOCK_BIN`, or else this checkout's, built in the running program's profile.
pub fn drydock() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| env::var_os("DRYDOCK_BIN").map_or_else(build, PathBuf::from));
    &BINARY
}

/// Cargo does not build one package's binary for another's tests, which would otherwise run a stale one.
fn build() -> PathBuf {
    let exe = env::current_exe().expect("the path of this program");
    let profile = exe.ancestors().skip(1).find(|dir| !dir.ends_with("deps")).expect("a target directory");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["build", "--quiet", "--bin", "drydock"]);
    if profile.ends_with("release") {
        cargo.arg("--release");
    }
    // Build scripts watch the variables that describe the running package, and would rebuild everything.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let output = cargo.output().expect("cargo runs");
    assert!(output.status.success(), "drydock does not build:\n{}", String::from_utf8_lossy(&output.stderr));
    profile.join("drydock")
}
