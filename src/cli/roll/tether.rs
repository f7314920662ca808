//! Has Linux send a roll's command SIGTERM when the roll dies.
//!
//! Only the child can ask for that. So this program starts itself under another name, asks, and becomes the command.

use std::{
    os::unix::process::{CommandExt, parent_id},
    process::{Command, ExitCode},
};

use rustix::process::{Signal, set_parent_process_death_signal};

const NAME: &str = "drydock-tether";

/// The signal comes when the spawning thread ends, so spawn it from the main one.
pub fn command(program: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).arg(std::process::id().to_string()).arg(program);
    command
}

/// Nothing, unless [`command`] started this process. Then it returns only if the program cannot be run.
pub fn become_command() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    words.next().filter(|name| name == NAME)?;
    let (roll, program) = (words.next()?, words.next()?);
    let cause = match set_parent_process_death_signal(Some(Signal::TERM)) {
        Err(cause) => cause.into(),
        // The roll died before the signal was asked for.
        Ok(()) if roll != *parent_id().to_string() => return Some(ExitCode::FAILURE),
        Ok(()) => Command::new(&program).args(words).exec(),
    };
    eprintln!("cannot start {}: {cause}", program.display());
    Some(ExitCode::from(127))
}
