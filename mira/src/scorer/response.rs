//! Selects the part of a response that a scorer can rely on, given truncation, masking and self-corrections.

use std::sync::LazyLock;

use regex::Regex;

use super::check::compile_static_regex;
use crate::Transcript;
use mira_protocol::secrets::is_masked;
use mira_system::process::split_truncated_text;

const TRUNCATED_REASON: &str =
    "the response exceeded the size limit and was truncated, so the check cannot be completed";
const MASKED_REASON: &str =
    "found no match, but the response has a masked secret that might match; run the subject live";
/// Maximum number of self-corrections that are tried, from the last.
const MAX_REVISIONS: usize = 3;

/// Returns the response, or `Err` if it was truncated.
pub(crate) fn get_whole_response(transcript: &Transcript) -> Result<&str, String> {
    if transcript.response_truncated { Err(TRUNCATED_REASON.to_owned()) } else { Ok(&transcript.final_response) }
}

/// Returns the response, or `Err` if a part of it is truncated or masked and `predicate` is false for the other parts.
pub(super) fn get_searchable_response(
    transcript: &Transcript,
    predicate: impl Fn(&str) -> bool,
) -> Result<&str, String> {
    let response = transcript.final_response.as_str();
    if is_masked(response) && !predicate(response) {
        return Err(MASKED_REASON.to_owned());
    }
    get_whole_response(transcript).or_else(|reason| {
        let parts = split_truncated_text(response).unwrap_or([response, ""]);
        if parts.into_iter().any(predicate) { Ok(response) } else { Err(reason) }
    })
}

/// Returns the end of the response, from the truncation point if there is one.
pub(super) fn get_response_tail(transcript: &Transcript) -> &str {
    let get_tail = |_| split_truncated_text(&transcript.final_response).map_or("", |[_, tail]| tail);
    get_whole_response(transcript).unwrap_or_else(get_tail)
}

/// Returns the text after each of the last self-corrections, latest first, followed by the whole of `text`.
pub(super) fn list_revisions(text: &str) -> Vec<&str> {
    static CORRECTION: LazyLock<Regex> = LazyLock::new(|| {
        compile_static_regex(
            r"(?ix-u) \b (?: no,?\s+wait | wait,?\s+no | oops | scratch\s+that | on\s+second\s+thought | I\s+meant
            | I\s+made\s+an?\s+(?:mistake|error) | that(?:'s|\s+is|\s+was)\s+(?:wrong|incorrect|not\s+right) ) \b
            | \b correction: | \b actually,? \s+ (?:it|the\s+answer) (?:'s|\s+is|\s+should\s+be)",
        )
    });
    let corrections: Vec<_> = CORRECTION.find_iter(text).map(|correction| &text[correction.start()..]).collect();
    corrections.into_iter().rev().take(MAX_REVISIONS).chain([text]).collect()
}
