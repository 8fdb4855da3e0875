//! Scorers for JSON responses, and JSON value comparison.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;
use serde_json::{Number, Value};

use super::Scorer;
use super::check::{CheckOutcome, CheckResult, check, compile_static_regex, get_expected, require_expected};
use super::formatting::{format_json, format_list, format_parameter, quote_text};
use super::response::get_whole_response;
use crate::Transcript;

/// Passes if the entire response is valid JSON. For JSON inside a code fence, use [`extract_json`](super::extract_json).
pub fn json_valid() -> Box<dyn Scorer> {
    check("json_valid", |_, transcript| {
        Ok(match serde_json::from_str::<IgnoredAny>(get_whole_response(transcript)?) {
            Ok(_) => CheckOutcome::pass("found JSON"),
            Err(error) => CheckOutcome::fail(format_parse_error(transcript, &error)),
        })
    })
}

/// Passes if the response is a JSON object whose top-level field `key` equals `value`.
pub fn json_field_equals(key: impl Into<String>, value: impl Into<Value>) -> Box<dyn Scorer> {
    let (key, value) = (key.into(), value.into());
    check(
        format!("json_field_equals({}, {})", format_parameter(&key), format_parameter(&value)),
        move |_, transcript| {
            let response = parse_response_json(transcript)?;
            let expected = format!("{} in the field {}", format_json(&value), quote_text(&key));
            Ok(match (response.get(&key), response.as_object()) {
                (Some(actual), _) => {
                    CheckOutcome::from_comparison(is_json_equal(&value, actual), expected, format_json(actual))
                }
                (None, Some(fields)) => {
                    CheckOutcome::mismatch(expected, format!("only these fields: {}", format_list(fields.keys())))
                }
                (None, None) => {
                    CheckOutcome::mismatch(expected, format!("{}, which is not an object", format_json(&response)))
                }
            })
        },
    )
}

/// Passes if the response is JSON that matches `subset`. Its objects may have additional fields, at any depth.
///
/// Arrays must have the same length, and are compared element by element.
pub fn json_subset(subset: impl Into<Value>) -> Box<dyn Scorer> {
    let subset = subset.into();
    check(format!("json_subset({})", format_parameter(&subset)), move |_, transcript| check_subset(&subset, transcript))
}

/// Like [`json_subset`], but uses the sample's expected answer, which may be a JSON-encoded string such as a CSV cell.
pub fn json_subset_expected() -> Box<dyn Scorer> {
    require_expected(check("json_subset_expected", |sample, transcript| {
        check_subset(&decode_json_string(get_expected(sample)?), transcript)
    }))
}

/// Returns `text` if it is valid JSON, or else the content of its last code fence that is marked `json` or unmarked.
pub(super) fn find_json(text: &str) -> Option<&str> {
    // A closing fence ends its line. Backticks in a JSON string cannot, because the string has no raw line break.
    static FENCE: LazyLock<Regex> = LazyLock::new(|| compile_static_regex(r"(?ms)`{3,}([A-Za-z]*)(.*?)`{3,}[ \t\r]*$"));
    if serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return Some(text.trim());
    }
    let fences = FENCE.captures_iter(text).map(|fence| fence.extract().1);
    let json_fences = fences.filter(|[language, _]| language.is_empty() || language.eq_ignore_ascii_case("json"));
    json_fences.max_by_key(|[language, _]| !language.is_empty()).map(|[_, content]| content.trim())
}

/// Returns the parsed JSON if `value` is a string that contains JSON, and `value` itself otherwise.
pub(super) fn decode_json_string(value: &Value) -> Cow<'_, Value> {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).map_or(Cow::Borrowed(value), Cow::Owned)
}

fn check_subset(subset: &Value, transcript: &Transcript) -> CheckResult {
    Ok(match describe_first_mismatch(subset, &parse_response_json(transcript)?) {
        None => CheckOutcome::pass("found every value"),
        Some((expected, actual)) => CheckOutcome::mismatch(expected, actual),
    })
}

/// Formats the first mismatch against `subset` as a pair: the expected value with its path, and the actual value.
pub(super) fn describe_first_mismatch(subset: &Value, actual: &Value) -> Option<(String, String)> {
    let JsonValueMismatch { path, expected, actual } = find_mismatch(subset, actual, ObjectMatchMode::Subset)?;
    let pointer: String = path.iter().rev().map(JsonPathSegment::to_pointer).collect();
    let location = if pointer.is_empty() { String::new() } else { format!(" at {}", quote_text(&pointer)) };
    Some((format_json(expected) + &location, actual.map_or_else(|| "nothing".to_owned(), format_json)))
}

pub(super) fn parse_response_json(transcript: &Transcript) -> Result<Value, String> {
    serde_json::from_str(get_whole_response(transcript)?).map_err(|error| format_parse_error(transcript, &error))
}

fn format_parse_error(transcript: &Transcript, error: &serde_json::Error) -> String {
    format!("expected JSON, found {} ({error})", quote_text(&transcript.final_response))
}

/// Compares for equality, treating `3` and `3.0` as equal because other languages do not distinguish them.
pub(super) fn is_json_equal(expected: &Value, actual: &Value) -> bool {
    find_mismatch(expected, actual, ObjectMatchMode::Exact).is_none()
}

/// Like [`is_json_equal`], but objects in `actual` may have additional fields.
pub(super) fn is_subset(expected: &Value, actual: &Value) -> bool {
    find_mismatch(expected, actual, ObjectMatchMode::Subset).is_none()
}

#[derive(Clone, Copy, PartialEq)]
enum ObjectMatchMode {
    Exact,
    Subset,
}

enum JsonPathSegment<'a> {
    Key(&'a str),
    Index(usize),
}

impl JsonPathSegment<'_> {
    fn to_pointer(&self) -> String {
        match self {
            Self::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Self::Index(index) => format!("/{index}"),
        }
    }
}

/// The first difference between two JSON values.
struct JsonValueMismatch<'a> {
    /// The path to the difference, innermost segment first.
    path: Vec<JsonPathSegment<'a>>,
    expected: &'a Value,
    actual: Option<&'a Value>,
}

fn find_mismatch<'a>(expected: &'a Value, actual: &'a Value, fields: ObjectMatchMode) -> Option<JsonValueMismatch<'a>> {
    let compare_child = |segment, expected, actual: Option<&'a Value>| {
        let mut mismatch = match actual {
            Some(actual) => find_mismatch(expected, actual, fields)?,
            None => JsonValueMismatch { path: Vec::new(), expected, actual },
        };
        mismatch.path.push(segment);
        Some(mismatch)
    };
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual))
            if fields == ObjectMatchMode::Subset || expected.len() == actual.len() =>
        {
            expected
                .iter()
                .find_map(|(key, expected)| compare_child(JsonPathSegment::Key(key), expected, actual.get(key)))
        }
        (Value::Array(expected), Value::Array(actual)) if expected.len() == actual.len() => expected
            .iter()
            .enumerate()
            .find_map(|(index, expected)| compare_child(JsonPathSegment::Index(index), expected, actual.get(index))),
        (Value::Number(expected), Value::Number(actual)) if is_number_equal(expected, actual) => None,
        _ if expected == actual => None,
        _ => Some(JsonValueMismatch { path: Vec::new(), expected, actual: Some(actual) }),
    }
}

fn is_number_equal(a: &Number, b: &Number) -> bool {
    if a.is_f64() || b.is_f64() { a.as_f64() == b.as_f64() } else { a == b }
}
