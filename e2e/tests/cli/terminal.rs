//! On a terminal, under kubectl, and in a shell.

use std::path::Path;

use drydock_e2e::prelude::*;
use drydock_e2e::programs;

use crate::{blocked_node, open_budget, prints};

const ON_A_TERMINAL: &str = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

#[tokio::test]
async fn a_terminal_shows_a_live_bar_and_blockers_in_colour_unless_no_color_is_set() {
    for no_color in [false, true] {
        let lab = Lab::shared().await;
        let node = blocked_node(&lab).await;
        let args = ["-c", ON_A_TERMINAL, programs::drydock().to_str().unwrap(), "drain", &node, "--budgets-only"];
        let mut command = lab.command(Path::new("python3"), user::CLI, &args);
        command.env("TERM", "xterm").env_remove("NO_COLOR").envs(no_color.then_some(("NO_COLOR", "1")));
        let drain = lab.spawn(command);

        prints(&drain, "░░░░").await;
        prints(&drain, "DisruptionBudget").await;
        open_budget(&lab).await;

        let shown = drain.wait().await.ok();
        assert_contains!(shown, "0/2 pods", "\x1b[2K", "drained");
        assert_eq!(shown.contains("\x1b[32m"), !no_color, "{shown:?}");
        assert_eq!(shown.contains("\x1b[0m"), !no_color, "{shown:?}");
    }
}

#[tokio::test]
async fn it_works_as_a_kubectl_plugin() {
    let lab = Lab::shared().await;
    let [node] = lab.nodes().await;
    let plugins = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(programs::drydock(), plugins.path().join("kubectl-drydock")).unwrap();
    let kubectl = async |args: &[&str]| {
        let mut command = lab.command(&programs::kubernetes("kubectl"), user::CLI, args);
        command.env("PATH", plugins.path());
        lab.spawn(command).wait().await.ok()
    };

    assert_contains!(kubectl(&["drydock", "drain", &node]).await, format!("kubectl drydock release {node}"));
    assert_contains!(kubectl(&["drydock", "roll", "--help"]).await, "Usage: kubectl drydock roll");
    assert!(lab.node(&node).await.is_cordoned());
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let lab = Lab::shared().await;
    let script = r#"
        source <("$0" completions bash)
        COMP_WORDS=(drydock rel) COMP_CWORD=1; _drydock drydock rel drydock; echo "${COMPREPLY[@]}"
        COMP_WORDS=(drydock drain --delete) COMP_CWORD=2; _drydock drydock --delete drain; echo "${COMPREPLY[@]}"
    "#;
    let bash = lab.command(Path::new("bash"), user::CLI, &["-c", script, programs::drydock().to_str().unwrap()]);

    assert_eq!(lab.spawn(bash).wait().await.ok(), "release\n--delete-emptydir-data\n");
    for shell in ["zsh", "fish"] {
        assert_contains!(lab.drydock(&["completions", shell]).await.ok(), "wait-for-reboot");
    }
}
