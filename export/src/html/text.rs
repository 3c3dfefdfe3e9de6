//! Text as the page shows it.

use cutrace_text::{duration, printable};
use serde::Serialize;

const LONGEST_PROSE: usize = 1000;
/// For the whole name behind a part of a chart. The tables hold longer ones.
pub const LONGEST_WHOLE_NAME: usize = 4000;

/// A program's text, with nothing hidden in it, and of a length that a page can bear.
pub fn clipped(text: &str, length: usize) -> String {
    let end = text.char_indices().nth(length).map(|(at, _)| at);
    printable(&text[..end.unwrap_or(text.len())]) + if end.is_some() { "…" } else { "" }
}

pub fn prose(text: &str) -> String {
    clipped(text, LONGEST_PROSE)
}

pub fn time(nanos: u64) -> String {
    duration(nanos.min(i64::MAX as u64) as i64)
}

/// JSON that cannot end the `<script>` element that holds it.
pub fn embedded_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("texts and numbers always have a JSON form").replace('<', "\\u003c")
}
