//! Parses the rows of JSONL and JSON text.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::error::{DatasetError, DatasetErrorKind};
use super::source::{ParsedRows, count_newlines};
use crate::Sample;
use mira_protocol::text::truncate_text;

/// Parses each non-blank line as one row.
pub(super) fn parse_lines<T: DeserializeOwned>(
    text: &str,
    mut build_sample: impl FnMut(T) -> Result<Sample, DatasetErrorKind>,
) -> Result<ParsedRows, DatasetError> {
    let mut rows = ParsedRows::default();
    for (row, line) in text.split('\n').zip(1..) {
        // Concatenated files can have a byte-order mark at the start of any line.
        let row = row.trim_start_matches('\u{feff}');
        if row.trim().is_empty() {
            continue;
        }
        let row = mira_protocol::json::from_str(row).map_err(|error| {
            if rows.samples.is_empty() && serde_json::from_str::<Vec<&RawValue>>(text).is_ok() {
                DatasetErrorKind::NotJsonLines
            } else {
                convert_json_error::<T>(&error, row, "put one whole JSON value on each line, and nothing else")
            }
        });
        rows.push(line, row.and_then(&mut build_sample))?;
    }
    Ok(rows)
}

/// Parses each element of a top-level JSON array as one row.
pub(super) fn parse_array<T: DeserializeOwned>(
    text: &str,
    mut build_sample: impl FnMut(T) -> Result<Sample, DatasetErrorKind>,
) -> Result<ParsedRows, DatasetError> {
    const ADVICE: &str = "correct it, and leave nothing but the array in the file";
    if text.trim().is_empty() {
        return Ok(ParsedRows::default());
    }
    let repaired;
    let (text, items) = match serde_json::from_str::<Vec<&RawValue>>(text) {
        Ok(items) => (text, items),
        Err(error) if error.is_data() => return Err(DatasetErrorKind::NotArray.at_line(error.line())),
        Err(_) => {
            repaired = mira_protocol::json::repair_json(text);
            (
                &*repaired,
                serde_json::from_str(&repaired)
                    .map_err(|error| convert_json_error::<T>(&error, &repaired, ADVICE).at_line(error.line()))?,
            )
        }
    };
    let mut rows = ParsedRows::default();
    let (mut line, mut counted_offset) = (1, 0);
    for item in items {
        let start = item.get().as_ptr().addr() - text.as_ptr().addr();
        line += count_newlines(&text.as_bytes()[counted_offset..start]);
        counted_offset = start;
        let row = mira_protocol::json::from_str(item.get());
        let row = row.map_err(|error| {
            convert_json_error::<T>(&error, item.get(), ADVICE).at_line(line + error.line().saturating_sub(1))
        })?;
        rows.push(line, build_sample(row))?;
    }
    Ok(rows)
}

fn convert_json_error<T: DeserializeOwned>(
    error: &serde_json::Error,
    json: &str,
    advice: &'static str,
) -> DatasetErrorKind {
    let cause = truncate_text(&mira_protocol::json::format_error_without_position(error), 300);
    if mira_protocol::json::exceeds_parser_depth(json) {
        DatasetErrorKind::TooDeep
    } else if error.is_data() {
        DatasetErrorKind::InvalidRow(mira_protocol::json::describe_error::<T>(json).unwrap_or(cause))
    } else {
        let line = truncate_text(json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default(), 60);
        DatasetErrorKind::Syntax { cause, line, column: error.column(), advice }
    }
}
