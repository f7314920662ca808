//! Wording that messages share.

use std::fmt::Display;

/// How much of someone else's words a message quotes.
const QUOTE_BYTES: usize = 400;
const NAMES_SHOWN: usize = 5;

/// Makes text from a webhook, the scheduler or a user safe for one line of status or of a terminal.
pub fn quote(words: &str) -> String {
    clip(printable(words.trim()), QUOTE_BYTES)
}

/// Replaces control characters, which a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Shortens `text` to at most `bytes`, marking the cut.
pub fn clip(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes - 3));
        text.push_str("...");
    }
    text
}

/// Lists the first few items and counts the rest.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(NAMES_SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// "1 pod", "2 pods".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_one_short_line_without_escapes() {
        assert_eq!(quote("no\n\x1b[31mway\n"), "no  [31mway");
        let long = quote(&"é".repeat(500));
        assert!(long.len() <= QUOTE_BYTES && long.ends_with("é..."));
    }

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(some_of(1..3), "1, 2");
        assert_eq!(some_of(1..9), "1, 2, 3, 4, 5 and 3 more");
    }
}
