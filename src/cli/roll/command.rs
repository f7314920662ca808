//! The user's command, run for one node with no shell in between.

use std::{os::unix::fs::PermissionsExt, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, bail};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::cli::{Usage, screen::Screen};

const PLACEHOLDER: &str = "{}";
/// A process that the command left running, such as an ssh control master, may keep its output open for ever.
const LAST_WORDS: Duration = Duration::from_millis(250);
const LONGEST_LINE: u64 = 64 * 1024;

pub struct Command<'a>(pub &'a [String]);

impl Command<'_> {
    /// A misspelt program should not cost a drain.
    pub fn check(&self) -> anyhow::Result<()> {
        let program = self.0.first().map_or("", String::as_str);
        let runs = |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        let on_path = |path| std::env::split_paths(&path).any(|directory| runs(&directory.join(program)));
        let found =
            if program.contains('/') { runs(program.as_ref()) } else { std::env::var_os("PATH").is_none_or(on_path) };
        if !found && (!program.contains(PLACEHOLDER) || program.contains(' ')) {
            bail!(Usage(format!(
                "{program:?} is not a program that can be run. No shell is used: give each word apart"
            )));
        }
        Ok(())
    }

    fn words(&self, node: &str) -> Vec<String> {
        let placed = self.0.iter().any(|word| word.contains(PLACEHOLDER));
        self.0.iter().map(|word| word.replace(PLACEHOLDER, node)).chain((!placed).then(|| node.into())).collect()
    }

    pub async fn run(&self, node: &str, screen: &Screen) -> anyhow::Result<()> {
        let words = self.words(node);
        #[cfg(target_os = "linux")]
        let command = super::tether::command(&words[0]);
        #[cfg(not(target_os = "linux"))]
        let command = std::process::Command::new(&words[0]);
        let mut child = tokio::process::Command::from(command)
            .args(&words[1..])
            .env("DRYDOCK_NODE", node)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", words[0]))?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let say = |line: &[u8]| {
            screen.say(&format!("{node} | {}", console::strip_ansi_codes(String::from_utf8_lossy(line).trim_end())));
        };
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let relaying = async { tokio::join!(relay(stdout, &mut out, say), relay(stderr, &mut err, say)) };
        let ended = async {
            _ = child.wait().await;
            tokio::time::sleep(LAST_WORDS).await;
        };
        tokio::select! {
            biased;
            _ = relaying => {}
            () = ended => {}
        }
        [out, err].iter().filter(|unfinished| !unfinished.is_empty()).for_each(|line| say(line));
        match child.wait().await? {
            status if status.success() => Ok(()),
            status => bail!("the command failed ({status})"),
        }
    }
}

/// If it is cancelled, `line` holds what was read of the last line.
async fn relay(stream: Option<impl AsyncRead + Unpin>, line: &mut Vec<u8>, say: impl Fn(&[u8])) {
    let Some(mut reader) = stream.map(BufReader::new) else { return };
    while (&mut reader).take(LONGEST_LINE).read_until(b'\n', line).await.is_ok_and(|read| read > 0) {
        say(line);
        line.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_node_replaces_each_placeholder_or_else_comes_last() {
        for (given, run) in
            [(&["ssh", "root@{}", "{} {}"][..], &["ssh", "root@n", "n n"][..]), (&["fix"], &["fix", "n"])]
        {
            let given: Vec<_> = given.iter().map(ToString::to_string).collect();
            assert_eq!(Command(&given).words("n"), run);
        }
    }
}
