//! Results, as Markdown.

use std::time::Duration;

pub fn median<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort();
    values[values.len() / 2]
}

pub fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}

pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    println!();
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        println!("| {} |", cells.join(" | "));
    }
    println!();
}

pub fn at_most(what: &str, measured: f64, goal: f64) {
    verdict(what, measured, &format!("at most {goal}"), measured <= goal);
}

pub fn at_least(what: &str, measured: f64, goal: f64) {
    verdict(what, measured, &format!("at least {goal}"), measured >= goal);
}

fn verdict(what: &str, measured: f64, goal: &str, met: bool) {
    let rounded = (measured * 100.0).round() / 100.0;
    println!("- {what}: {rounded} (goal: {goal}; {})", if met { "met" } else { "MISSED" });
}
