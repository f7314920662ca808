//! docs/cli.md, made from the commands' own help.

use std::fmt::Write;

use clap::{Arg, Command};

const INTRODUCTION: &str = "\
# Command line

This page is made from the commands' help by `make generate`.

A copy of `drydock`, or a link to it, that is named `kubectl-drydock` and is on the `PATH` works as `kubectl drydock`.
Durations are written as `90s`, `10m` or `1h30m`. Colour is off in a pipe and when `NO_COLOR` is set.

| Exit code | Meaning |
| --- | --- |
| 0 | done, or nothing blocks |
| 1 | blocked, timed out, interrupted or failed |
| 2 | wrong usage |

## Permissions

| Command | Needs |
| --- | --- |
| `drain` | get and list on nodes; get, list, watch, create, patch and delete on nodemaintenances |
| `release` | get and list on nodes; list, watch and delete on nodemaintenances, and patch for `--now` |
| `roll` | those of `drain`, and patch on nodes |
| `status` | list on nodes, nodemaintenances and maintenancepolicies |
| `port` | list on services; create on services in one namespace, used only for a dry run |
| `--pod-selector`, `--ignore-daemonsets=false` | list on pods; without it, `--pod-selector` only cannot name the pods that stay |
| `--dry-run` | those of `plan`: list on what a drain reads |
| `--standalone` | the operator's; list on Leases and write access to those named `drydock`; create on CRDs that are missing |

With list on Leases, a command reports a missing operator after 5 seconds and waits for one that is only slow. Without
it, the command allows 20 seconds.
";

fn options<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let row = |arg: &Arg| {
        let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        if arg.get_action().takes_values() {
            let values = arg.get_possible_values();
            if !values.is_empty() && !arg.is_hide_possible_values_set() {
                let names: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
                write!(help, ". One of {}", names.join(", ")).unwrap();
            }
            arg.get_default_values().iter().for_each(|value| write!(help, " [default: {}]", value.display()).unwrap());
        }
        arg.get_env().iter().for_each(|name| write!(help, " [env: `{}`]", name.display()).unwrap());
        format!("| `{short}{arg}` | {} |\n", help.replace('|', r"\|"))
    };
    let rows: String = arguments.filter(|arg| !arg.is_hide_set() && arg.get_id() != "help").map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}") }
}

fn manual(mut root: Command) -> String {
    root.build();
    let global = options(root.get_arguments().filter(|arg| arg.is_global_set()));
    let mut text = format!("{INTRODUCTION}\n## Every command\n{global}");
    for command in root.get_subcommands_mut().filter(|command| command.get_name() != "help" && !command.is_hide_set()) {
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let own = options(command.get_arguments().filter(|arg| !arg.is_global_set()));
        write!(text, "\n## {}\n\n{}.\n\n```\n{usage}\n```\n{own}", command.get_name(), about.trim_end_matches('.'))
            .unwrap();
    }
    text
}

#[test]
fn the_committed_manual_matches_the_commands() {
    crate::fixtures::assert_generated("docs/cli.md", &manual(super::command("drydock")));
}
