//! Progress: a live picture on a terminal, and one plain line for each change anywhere else.

use std::{collections::BTreeMap, io::Write, sync::Arc, time::Duration};

use console::{Color, Term, measure_text_width, style, truncate_str};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Format,
    outlook::{Row, blocker_line},
};
use crate::text::{count, printable, some_of};

const FRAME: Duration = Duration::from_millis(100);
const BAR_WIDTH: u32 = 20;

/// Each node's row, and since when it has been in that phase.
type Rows = BTreeMap<String, (Row, Instant)>;

pub struct Screen {
    term: Term,
    rows: Arc<Mutex<Rows>>,
    live: Option<ProgressBar>,
}

impl Screen {
    /// Lines only, even on a terminal.
    pub fn plain(format: Format) -> Self {
        let term = if format == Format::Json { Term::stderr() } else { Term::stdout() };
        Self { term, rows: Arc::default(), live: None }
    }

    pub fn new(format: Format) -> Self {
        let mut screen = Self::plain(format);
        if screen.term.is_term() && std::env::var_os("TERM").is_some_and(|name| name != "dumb") {
            let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::term_like(Box::new(screen.term.clone())));
            bar.set_style(ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner()));
            tokio::spawn(redraw(bar.clone(), screen.term.clone(), screen.rows.clone()));
            screen.live = Some(bar);
        }
        screen
    }

    pub fn show(&self, node: &str, row: Row) {
        let mut rows = self.rows.lock();
        let old = rows.remove(node);
        if self.live.is_none() {
            news(old.as_ref().map(|(old, _)| old), &row).iter().for_each(|line| self.say(&format!("{node}: {line}")));
        }
        let since = old.filter(|(old, _)| old.phase == row.phase).map_or_else(Instant::now, |(_, since)| since);
        rows.insert(node.into(), (row, since));
    }

    pub fn forget(&self, node: &str) {
        self.rows.lock().remove(node);
    }

    /// Takes a node out of the live picture, with a last line that stays.
    pub fn finish(&self, node: &str, color: Color, outcome: &str) {
        self.forget(node);
        self.print(&format!("{}: {}", style(printable(node)).bold(), style(printable(outcome)).fg(color)));
    }

    pub fn say(&self, line: &str) {
        self.print(&printable(line));
    }

    pub fn warn(&self, line: &str) {
        self.print(&style(printable(line)).yellow().to_string());
    }

    /// Removes the live picture.
    pub fn close(&self) {
        self.live.iter().for_each(ProgressBar::finish_and_clear);
    }

    pub fn width(&self) -> usize {
        width(&self.term)
    }

    /// For a line that is already safe to print.
    pub fn print(&self, line: &str) {
        // Colour follows standard output, which may be a terminal while this stream is not.
        let line = if self.term.is_term() { line.into() } else { console::strip_ansi_codes(line) };
        // A reader that has gone away is no reason to abandon a node.
        let write = || _ = writeln!(&self.term, "{line}");
        match self.live.as_ref().filter(|bar| !bar.is_finished()) {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.close();
    }
}

/// Lines are not broken in a pipe, where they may be searched.
pub fn width(term: &Term) -> usize {
    term.size_checked().filter(|_| term.is_term()).map_or(usize::MAX, |(_, width)| width.into())
}

async fn redraw(bar: ProgressBar, term: Term, rows: Arc<Mutex<Rows>>) {
    while !bar.is_finished() {
        let (height, width) = term.size();
        let lines = picture(&rows.lock(), usize::from(width).saturating_sub(1), usize::from(height).saturating_sub(2));
        let frame = lines.join("\n");
        if frame != bar.message() {
            bar.set_message(frame);
        }
        tokio::time::sleep(FRAME).await;
    }
}

/// The plain lines that tell how `new` differs from `old`.
fn news(old: Option<&Row>, new: &Row) -> Vec<String> {
    let gist = |row: &Row| (row.phase.clone(), row.progress(), row.gist().to_owned());
    let mut lines = Vec::new();
    if new.phase != "Pending" && old.is_none_or(|old| gist(old) != gist(new)) {
        let progress = new.progress().map(|progress| format!(", {progress}")).unwrap_or_default();
        let message = if new.message.is_empty() { String::new() } else { format!(". {}", new.message) };
        lines.push(format!("{}{progress}{message}", new.phase));
    }
    let known = old.map_or(&[][..], |old| &old.blockers);
    let unheard = new.blockers.iter().filter(|blocker| {
        !known.iter().any(|known| {
            (known.reason, known.subject(), known.needs_action)
                == (blocker.reason, blocker.subject(), blocker.needs_action)
        })
    });
    lines.extend(unheard.map(blocker_line));
    lines
}

/// Every active node keeps its own line for as long as possible; the room that is left is shared among their details.
fn picture(rows: &Rows, width: usize, height: usize) -> Vec<String> {
    let (queued, active): (Vec<_>, Vec<_>) =
        rows.iter().partition(|(_, (row, _))| ["Queued", "Pending"].contains(&&*row.phase));
    let mut queue = Vec::new();
    if let Some((_, (first, _))) = queued.first() {
        let names = printable(&some_of(queued.iter().map(|(node, _)| node)));
        queue.push(format!("{} {names}", style(format!("{} waiting:", count(queued.len(), "node"))).cyan()));
        queue.extend(wrap(&first.message, "  ", width));
    }
    let room = height.saturating_sub(queue.len()).max(2);
    let shown = if active.len() > room { room - 1 } else { active.len() };
    let share = room.saturating_sub(active.len()) / active.len().max(1);
    let name_width = active.iter().map(|(node, _)| node.len()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for (node, (row, since)) in &active[..shown] {
        let (name, phase) = (format!("{:name_width$}", printable(node)), format!("{:9}", row.phase));
        let age = style(age(since.elapsed().as_secs())).dim();
        lines.push(format!("{}  {}  {}{age}", style(name).bold(), style(phase).fg(row.color()), bar(row)));
        lines.extend(details(row, width, share));
    }
    lines.extend((shown < active.len()).then(|| format!("and {} more", active.len() - shown)));
    lines.into_iter().chain(queue).map(|line| truncate_str(&line, width, "…").into_owned()).collect()
}

fn bar(row: &Row) -> String {
    let Some((moved, all)) = row.moved() else { return String::new() };
    let full = (moved * BAR_WIDTH).checked_div(all).unwrap_or(BAR_WIDTH) as usize;
    let (done, rest) = ("█".repeat(full), "░".repeat(BAR_WIDTH as usize - full));
    format!("{}{}  {moved}/{all} pods  ", style(done).fg(row.color()), style(rest).dim())
}

/// A row's message and blockers, in about `room` lines. Blockers that do not fit are counted.
pub fn details(row: &Row, width: usize, room: usize) -> Vec<String> {
    let (mut lines, mut left) = (wrap(&row.message, "  ", width), row.blocker_count as usize);
    for blocker in &row.blockers {
        let wrapped = wrap(&blocker_line(blocker), "  ", width);
        if lines.len() + wrapped.len() + usize::from(left > 1) > room {
            break;
        }
        let paint = |line| if blocker.needs_action { style(line).red().to_string() } else { line };
        lines.extend(wrapped.into_iter().map(paint));
        left = left.saturating_sub(1);
    }
    lines.extend((left > 0).then(|| format!("  ({} not shown)", count(left, "blocker"))));
    lines.truncate(room);
    lines
}

/// Breaks text at spaces, with a hanging indent.
pub fn wrap(text: &str, indent: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in printable(text).split_whitespace() {
        match lines.last_mut() {
            Some(line) if measure_text_width(line) + measure_text_width(word) < width => line.extend([" ", word]),
            Some(_) => lines.push(format!("{indent}  {word}")),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines
}

pub fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..172_800 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Blocker, BlockerReason, PodCounts};

    fn blocked(blockers: u32) -> Row {
        let blocker =
            |n| Blocker::new(BlockerReason::EvictionDenied, "no\x1b[2J way ".repeat(12)).object(format!("{n}"));
        Row {
            pods: Some(PodCounts { total: 28, remaining: blockers, skipped: 2 }),
            blockers: (0..blockers).map(blocker).collect(),
            blocker_count: blockers,
            ..Row::new("Draining", "")
        }
    }

    #[test]
    fn the_picture_fits_any_terminal_and_holds_no_escape_from_the_cluster() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let row = |n| if n % 3 == 2 { Row::new("Queued", "Paused.") } else { blocked(n % 7) };
            let rows = (0..random.u32(..40)).map(|n| (format!("node-{n}"), (row(n), Instant::now()))).collect();
            let (width, height) = (random.usize(20..200), random.usize(5..60));
            let lines = picture(&rows, width, height);
            assert!(lines.len() <= height, "{lines:#?}");
            assert!(lines.iter().all(|line| measure_text_width(line) <= width && !line.contains("\x1b[2J")));
        }
    }

    #[test]
    fn a_pipe_hears_of_each_change_once() {
        assert_eq!(news(None, &blocked(2)).len(), 3);
        assert_eq!(news(Some(&blocked(2)), &blocked(1)), ["Draining, 27 of 28 pods moved"]);
        let [a, b] = ["a", "b"].map(|user| Row::new("Queued", format!("It lets 1 out, used by {user}.")));
        assert!(news(Some(&a), &b).is_empty());
    }
}
