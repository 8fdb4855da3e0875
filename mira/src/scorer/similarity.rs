//! Scorers that award partial credit for similarity to the expected answer.

use std::collections::HashMap;

use rapidfuzz::distance::levenshtein;
use serde_json::Value;

use super::Scorer;
use super::check::{
    CheckOutcome, CheckResult, build_validated_scorer, get_expected, get_expected_text, require_expected,
    require_fraction,
};
use super::formatting::{format_difference, format_json, quote_text};
use super::response::get_whole_response;
use crate::{Sample, metadata_display};

/// Maximum number of cells of the edit distance table that are computed.
const MAX_EDIT_TABLE_CELLS: usize = 1 << 30;

/// Passes if the word-level F1 score of the response against the expected answer is at least `threshold` (0 to 1).
///
/// As in SQuAD, case, punctuation and English articles are ignored. If the expected answer is a list, the highest
/// score is used.
pub fn token_f1(threshold: f64) -> Box<dyn Scorer> {
    build_threshold_scorer("token_f1", threshold, |threshold, sample, response| {
        let expected = get_expected(sample)?;
        let answers = expected.as_array().map_or(std::slice::from_ref(expected), Vec::as_slice);
        let answers = answers.iter().filter(|answer| !answer.is_null());
        let response_words = normalize_text(response);
        let actual_tokens = count_words(&response_words);
        let scored = answers.filter_map(|answer| Some((compute_f1(answer, &actual_tokens)?, answer)));
        let Some((value, answer)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Err(format!("the sample's expected answer, {}, has no words to compare", format_json(expected)));
        };
        Ok(apply_threshold(value, threshold, || {
            format!("expected {}, found {}", format_json(answer), quote_text(response))
        }))
    })
}

/// Passes if the edit similarity of the response to the expected answer is at least `threshold` (0 to 1).
///
/// The similarity is `1 - distance / length`, where `distance` is the Levenshtein distance in characters and `length`
/// is the length of the longer text. To bound the running time, a distance is computed only up to 2^30 / the shorter length,
/// which covers all texts of up to 32,768 characters. If the distance is greater, the scorer fails with the value 0.
pub fn edit_similarity(threshold: f64) -> Box<dyn Scorer> {
    build_threshold_scorer("edit_similarity", threshold, |threshold, sample, response| {
        let (expected, response) = (get_expected_text(sample)?, response.trim());
        let (expected_chars, actual_chars): (Vec<_>, Vec<_>) = (expected.chars().collect(), response.chars().collect());
        let max_length = expected_chars.len().max(actual_chars.len());
        let compute_similarity = |distance: usize| (max_length - distance) as f64 / max_length as f64;
        let max_distance = MAX_EDIT_TABLE_CELLS / expected_chars.len().min(actual_chars.len()).max(1);
        let arguments = levenshtein::Args::default().score_cutoff(max_distance);
        match levenshtein::distance_with_args(expected_chars.iter().copied(), actual_chars.iter().copied(), &arguments)
        {
            Some(distance) => {
                Ok(apply_threshold(compute_similarity(distance), threshold, || format_difference(&expected, response)))
            }
            None => Err(format!(
                "the texts are too long to compare: they differ by more than {max_distance} edits; \
                 use `token_f1`, or `extract` a part"
            )),
        }
    })
}

fn build_threshold_scorer(kind: &str, threshold: f64, grade: fn(f64, &Sample, &str) -> CheckResult) -> Box<dyn Scorer> {
    let name = format!("{kind}({threshold})");
    require_expected(build_validated_scorer(name, require_fraction(threshold), move |threshold, sample, transcript| {
        grade(*threshold, sample, get_whole_response(transcript)?)
    }))
}

pub(super) fn apply_threshold(value: f64, threshold: f64, detail: impl FnOnce() -> String) -> CheckOutcome {
    // Round down, so that a value just below `threshold` is not displayed as equal to it.
    let rounded = (value * 1000.0 + 1e-9).floor() / 1000.0;
    let outcome = if value >= threshold {
        CheckOutcome::pass(format!("found {rounded}"))
    } else {
        CheckOutcome::fail(format!("{rounded} is below {threshold}: {}", detail()))
    };
    outcome.with_value(value)
}

fn compute_f1(answer: &Value, actual_tokens: &HashMap<&str, usize>) -> Option<f64> {
    let words = normalize_text(&metadata_display(answer));
    let expected_tokens = count_words(&words);
    let shared: usize = expected_tokens
        .iter()
        .map(|(word, count)| actual_tokens.get(word).map_or(0, |actual_tokens| *actual_tokens.min(count)))
        .sum();
    let total: usize = expected_tokens.values().chain(actual_tokens.values()).sum();
    (!expected_tokens.is_empty()).then(|| (2 * shared) as f64 / total as f64)
}

/// Lowercases `text` and removes punctuation. Chinese and Japanese use no spaces, so each character becomes a word.
fn normalize_text(text: &str) -> String {
    let mut words = String::with_capacity(text.len());
    for c in text.to_lowercase().chars() {
        match c {
            '\u{3040}'..='\u{9fff}' => words.extend([' ', c, ' ']),
            _ if c.is_alphanumeric() || c.is_whitespace() => words.push(c),
            _ => {}
        }
    }
    words
}

fn count_words(words: &str) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    for word in words.split_whitespace().filter(|word| !matches!(*word, "a" | "an" | "the")) {
        *counts.entry(word).or_default() += 1;
    }
    counts
}
