//! Length-limited formatting of user text and values for scorer names and score reasons.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

use mira_protocol::key::fingerprint;
use mira_protocol::secrets::{mask, to_json};
use mira_protocol::text::{truncate_text, truncate_to_tail};

const MAX_PARAMETER_CHARS: usize = 80;
const MAX_EXCERPT_CHARS: usize = 200;
const MAX_DIFF_CHARS: usize = 2000;
const MAX_DIFF_LINES: usize = 200;
const MAX_LIST_ITEMS: usize = 12;
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// Formats `value` for a scorer name. A truncated value ends with a hash, so that any change to it changes the name.
pub(super) fn format_parameter(value: &(impl serde::Serialize + ?Sized)) -> String {
    let json = to_json(&value);
    match json.char_indices().nth(MAX_PARAMETER_CHARS) {
        Some((end, _)) => format!("{}…{}", &json[..end], fingerprint(&json)),
        None => json,
    }
}

/// Returns the start of `text` as a quoted string.
pub(super) fn quote_text(text: &str) -> String {
    Value::String(truncate_text(text, MAX_EXCERPT_CHARS)).to_string()
}

/// Returns the start of `value` serialized as JSON.
pub(super) fn format_json(value: &Value) -> String {
    truncate_text(&to_json(value), MAX_EXCERPT_CHARS)
}

/// Joins the first [`MAX_LIST_ITEMS`] items with commas, followed by the number of omitted items.
pub(super) fn format_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let mut first: Vec<_> =
        items.by_ref().take(MAX_LIST_ITEMS).map(|item| truncate_text(item.as_ref(), MAX_EXCERPT_CHARS)).collect();
    match items.count() {
        0 if first.is_empty() => return "none".to_owned(),
        0 => {}
        omitted_count => first.push(format!("and {omitted_count} more")),
    }
    first.join(", ")
}

/// Returns the end of `text` as a quoted string.
pub(super) fn quote_tail(text: &str) -> String {
    Value::String(truncate_to_tail(text, MAX_EXCERPT_CHARS)).to_string()
}

/// Describes how two texts differ: in full if they are short, and otherwise from the first difference.
pub(super) fn format_difference(expected: &str, actual: &str) -> String {
    let (expected, actual) = (mask(expected), mask(actual));
    let prefix_length =
        expected.chars().zip(actual.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
    let common = &expected[..prefix_length];
    let line_start = common.rfind('\n').map_or(0, |offset| offset + 1);
    if expected.contains('\n') && prefix_length - line_start <= MAX_EXCERPT_CHARS / 2 {
        let skipped = common.matches('\n').count().saturating_sub(2);
        let diff = format_line_diff(&expected, &actual, skipped);
        return format!("the texts differ (- expected, + found), from line {}:\n{diff}", skipped + 1);
    }
    if prefix_length <= MAX_EXCERPT_CHARS / 2 {
        return format!("expected {}, found {}", quote_text(&expected), quote_text(&actual));
    }
    let (expected, actual) = (quote_text(&expected[prefix_length..]), quote_text(&actual[prefix_length..]));
    format!("after {:?}, expected {expected}, found {actual}", truncate_to_tail(common, 40))
}

/// Returns a diff of at most [`MAX_DIFF_LINES`] lines. The limit bounds run time and keeps the output deterministic.
fn format_line_diff(expected: &str, actual: &str, skipped: usize) -> String {
    let window = |text: &str| -> String {
        text.lines()
            .skip(skipped)
            .take(MAX_DIFF_LINES)
            .map(|line| truncate_text(line, MAX_EXCERPT_CHARS) + "\n")
            .collect()
    };
    let (expected, actual) = (window(expected), window(actual));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&expected, &actual);
    let mut unified = diff.unified_diff();
    let hunks = unified.context_radius(2).iter_hunks().map(|hunk| {
        hunk.iter_changes().map(|change| format!("{}{}", change.tag(), change.value())).collect::<String>()
    });
    match hunks.collect::<Vec<_>>().join("…\n").trim_end() {
        "" => "only in their line endings".to_owned(),
        lines => truncate_text(lines, MAX_DIFF_CHARS),
    }
}
