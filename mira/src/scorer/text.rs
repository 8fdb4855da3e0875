//! Scorers for the response text.

use serde_json::Value;

use super::Scorer;
use super::check::{
    CheckOutcome, build_validated_scorer, check, compile_regex, get_expected, get_expected_text, require_expected,
};
use super::formatting::{format_difference, format_json, format_list, format_parameter, quote_text};
use super::json::is_json_equal;
use super::response::{get_searchable_response, get_whole_response};
use crate::Part;

const MODALITIES: [&str; 5] = ["text", "image", "audio", "file", "json"];

/// Passes if the subject finished without an error.
pub fn succeeded() -> Box<dyn Scorer> {
    check("succeeded", |_, transcript| {
        Ok(match &transcript.error {
            None => CheckOutcome::pass("no error"),
            Some(error) => CheckOutcome::mismatch("no error", quote_text(error)),
        })
    })
}

/// Passes if the response contains a non-whitespace character.
pub fn non_empty() -> Box<dyn Scorer> {
    check("non_empty", |_, transcript| {
        Ok(match transcript.final_response.trim() {
            "" => CheckOutcome::mismatch("a response", quote_text(&transcript.final_response)),
            _ => CheckOutcome::pass("found a response"),
        })
    })
}

/// Passes if the response contains `needle`. The comparison is case-sensitive.
pub fn contains(needle: impl Into<String>) -> Box<dyn Scorer> {
    let needle = needle.into();
    check(format!("contains({})", format_parameter(&needle)), move |_, transcript| {
        get_searchable_response(transcript, |response| response.contains(&needle))
            .map(|response| check_contains(response, &needle))
    })
}

/// Passes if the response does not contain `needle`. The comparison is case-sensitive.
pub fn not_contains(needle: impl Into<String>) -> Box<dyn Scorer> {
    let needle = needle.into();
    check(format!("not_contains({})", format_parameter(&needle)), move |_, transcript| {
        Ok(match get_searchable_response(transcript, |response| response.contains(&needle))?.find(&needle) {
            None => CheckOutcome::pass(format!("found no {}", quote_text(&needle))),
            Some(offset) => {
                let line = transcript.final_response[..offset].matches('\n').count();
                let text = transcript.final_response.lines().nth(line).unwrap_or_default();
                CheckOutcome::mismatch(
                    format!("no {}", quote_text(&needle)),
                    format!("it on line {}: {}", line + 1, quote_text(text)),
                )
            }
        })
    })
}

/// Passes if the response equals `text`, ignoring case and leading and trailing whitespace.
pub fn equals(text: impl Into<String>) -> Box<dyn Scorer> {
    let text = text.into();
    let lowercase_text = text.trim().to_lowercase();
    check(format!("equals({})", format_parameter(&text)), move |_, transcript| {
        let response = get_whole_response(transcript)?.trim();
        Ok(if response.to_lowercase() == lowercase_text {
            CheckOutcome::pass("found the same text")
        } else {
            CheckOutcome::fail(format_difference(text.trim(), response))
        })
    })
}

/// Passes if `pattern` matches anywhere in the response. The syntax is that of the `regex` crate.
pub fn regex(pattern: impl Into<String>) -> Box<dyn Scorer> {
    let pattern = pattern.into();
    build_validated_scorer(
        format!("regex({})", format_parameter(&pattern)),
        compile_regex(&pattern),
        |regex, _, transcript| {
            Ok(if regex.is_match(get_searchable_response(transcript, |response| regex.is_match(response))?) {
                CheckOutcome::pass("found a match")
            } else {
                CheckOutcome::mismatch(
                    format!("a match of {}", quote_text(regex.as_str())),
                    quote_text(&transcript.final_response),
                )
            })
        },
    )
}

/// Passes if the response equals the sample's expected answer, ignoring leading and trailing whitespace.
///
/// If the expected answer is not a string, such as `42`, `true` or `null`, the response is parsed and compared as JSON.
pub fn matches_expected() -> Box<dyn Scorer> {
    require_expected(check("matches_expected", |sample, transcript| {
        let response = get_whole_response(transcript)?.trim();
        Ok(match get_expected(sample)? {
            Value::String(text) if text.trim() == response => CheckOutcome::pass("found the expected answer"),
            Value::String(text) => CheckOutcome::fail(format_difference(text.trim(), response)),
            value if serde_json::from_str(response).is_ok_and(|found| is_json_equal(value, &found)) => {
                CheckOutcome::pass("found the expected answer")
            }
            value => CheckOutcome::mismatch(format_json(value), quote_text(response)),
        })
    }))
}

/// Passes if the response contains the sample's expected answer. The comparison is case-sensitive.
///
/// Fails if the expected answer is empty or missing.
pub fn contains_expected() -> Box<dyn Scorer> {
    require_expected(check("contains_expected", |sample, transcript| {
        let expected = get_expected_text(sample)?;
        Ok(check_contains(get_searchable_response(transcript, |response| response.contains(&expected))?, &expected))
    }))
}

/// Passes if [`Transcript::output`](crate::Transcript::output) has a part of the kind `modality`.
///
/// `modality` must be `text`, `image`, `audio`, `file` or `json`.
pub fn produced_modality(modality: impl Into<String>) -> Box<dyn Scorer> {
    let modality = modality.into();
    let known = MODALITIES.into_iter().find(|known| *known == modality);
    let known = known.ok_or_else(|| format!("`modality` must be one of {}", format_list(MODALITIES)));
    build_validated_scorer(
        format!("produced_modality({})", format_parameter(&modality)),
        known,
        |expected_kind, _, transcript| {
            let kinds = || transcript.output.iter().map(Part::kind);
            Ok(CheckOutcome::from_comparison(
                kinds().any(|kind| kind == *expected_kind),
                format!("a part of the kind {expected_kind}"),
                format_list(kinds()),
            ))
        },
    )
}

pub(super) fn check_contains(text: &str, needle: &str) -> CheckOutcome {
    if text.contains(needle) {
        CheckOutcome::pass(format!("found {}", quote_text(needle)))
    } else {
        CheckOutcome::mismatch(quote_text(needle), quote_text(text))
    }
}
