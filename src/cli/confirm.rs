//! Asks before doing what cannot be undone.

use std::io::{IsTerminal, stdin};

use anyhow::bail;

use super::Usage;

/// Succeeds only if `answer` is typed. With no terminal, nobody can be asked.
pub async fn confirm(answer: &str) -> anyhow::Result<()> {
    if !stdin().is_terminal() {
        bail!(Usage("there is no terminal to ask for confirmation: pass --yes".into()));
    }
    eprint!("Type {answer} to go on: ");
    let typed = tokio::task::spawn_blocking(|| stdin().lines().next().transpose()).await??;
    if typed.is_none_or(|typed| typed.trim() != answer) {
        bail!("not confirmed, so nothing was changed");
    }
    Ok(())
}
