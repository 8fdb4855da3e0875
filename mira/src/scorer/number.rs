//! Scorers that compare the numeric answer in the response with that in the expected answer.

use std::sync::LazyLock;

use regex::Regex;

use super::Scorer;
use super::check::{
    CheckOutcome, CheckResult, build_validated_scorer, check, compile_static_regex, get_expected_text,
    require_expected, require_non_negative,
};
use super::formatting::{format_list, quote_tail, quote_text};
use super::quantity::{Quantity, find_group, find_quantities, normalize_notation};
use super::response::{get_response_tail, list_revisions};
use crate::{Sample, Transcript};
use mira_protocol::text::truncate_text;

/// Passes if the numeric answer in the response equals that in the sample's expected answer.
///
/// The answer of a text is its last `\boxed{…}` value, or else the value after its last `Answer:`, or else the only
/// bold value on its last line with a digit, or else its last value. Text before a self-correction is ignored.
///
/// A fraction, a power, a root or a time is one value, in plain text or LaTeX, so `\frac{3}{4}` equals `0.75` and
/// `3 × 10^8` equals `3e8`. Currency symbols, thousands separators and units are ignored. A hyphen after a letter or
/// digit is not a minus sign: the last value in `10-12` is 12.
pub fn matches_number() -> Box<dyn Scorer> {
    require_expected(check("matches_number", |sample, transcript| compare_numbers(sample, transcript, 0.0)))
}

/// Like [`matches_number`], but allows an absolute difference of up to `tolerance`.
pub fn matches_number_within(tolerance: f64) -> Box<dyn Scorer> {
    require_expected(build_validated_scorer(
        format!("matches_number_within({tolerance})"),
        require_non_negative("tolerance", tolerance),
        |tolerance, sample, transcript| compare_numbers(sample, transcript, *tolerance),
    ))
}

fn compare_numbers(sample: &Sample, transcript: &Transcript, tolerance: f64) -> CheckResult {
    let expected_text = get_expected_text(sample)?;
    let expected = extract_answer(&expected_text);
    if expected.is_empty() {
        return Err(format!("the sample's expected answer, {}, contains no number", quote_text(&expected_text)));
    }
    let response = get_response_tail(transcript);
    let actual = extract_answer(response);
    // A boxed list or sum is compared with all values of an expected answer that is written without a box.
    let expected = match (expected.len(), actual.len()) {
        (1, 2..) if find_boxed_answer(response).is_some() => list_terms(&normalize_notation(&expected_text)),
        _ => expected,
    };
    let format_answer = |answer: &[Quantity]| format_list(answer.iter().map(|value| truncate_text(&value.text, 60)));
    let mut expected_label = format_answer(&expected);
    if tolerance > 0.0 {
        expected_label += &format!(" ± {tolerance}");
    }
    if actual.is_empty() {
        let outcome = CheckOutcome::mismatch(expected_label, format!("no number in {}", quote_tail(response)));
        return outcome.require_whole_response(transcript);
    }
    let is_equal =
        expected.len() == actual.len() && expected.iter().zip(&actual).all(|(a, b)| a.is_within(tolerance, b));
    Ok(CheckOutcome::from_comparison(is_equal, expected_label, format_answer(&actual)))
}

/// Returns the values of the answer in `text`. There are several if it is a boxed list or names alternatives.
fn extract_answer(text: &str) -> Vec<Quantity> {
    let extract = |text: &str| {
        find_boxed_answer(text).or_else(|| find_announced_answer(text)).or_else(|| {
            let answer = find_bold_answer(text).or_else(|| find_quantities(&normalize_notation(text)).last());
            answer.map(|answer| vec![answer])
        })
    };
    list_revisions(text).into_iter().find_map(extract).unwrap_or_default()
}

fn find_boxed_answer(text: &str) -> Option<Vec<Quantity>> {
    static TEXT_GROUP: LazyLock<Regex> = LazyLock::new(|| compile_static_regex(r"\\(?:text|mbox)[a-z]*\{[^{}]*\}"));
    let (_, rest) = text.rsplit_once(r"\boxed").or_else(|| text.rsplit_once(r"\fbox"))?;
    let content = normalize_notation(find_group(rest.trim_start())?);
    let result = content.rsplit('=').next()?;
    let answer = list_terms(&TEXT_GROUP.replace_all(result, " unit"));
    if answer.is_empty() { find_quantities(result).next().map(|first| vec![first]) } else { Some(answer) }
}

/// Returns the values of a formula, in which a hyphen between two terms is a minus sign.
fn list_terms(formula: &str) -> Vec<Quantity> {
    static MINUS: LazyLock<Regex> = LazyLock::new(|| compile_static_regex(r"(^|[0-9}),])\s*-\s*"));
    find_quantities(&MINUS.replace_all(formula, "$1 -")).collect()
}

fn find_announced_answer(text: &str) -> Option<Vec<Quantity>> {
    static ANNOUNCEMENT: LazyLock<Regex> = LazyLock::new(|| {
        compile_static_regex(
            r#"(?ix-u) (?<denied> (?:wrong|incorrect|tempting|naive) \s )?
            (?: \banswer [*_"]* (?: \s*[:=] | \s+is\b:? ) | <answer> )
            (?: [\s*_"$~] | \\[(\[$] | about | approximately )*"#,
        )
    });
    static ALTERNATIVE: LazyLock<Regex> = LazyLock::new(|| compile_static_regex(r"^,? or -?[0-9]"));
    let announcement = ANNOUNCEMENT.captures_iter(text).filter(|found| found.name("denied").is_none()).last()?;
    let line = normalize_notation(text[announcement.get(0)?.end()..].lines().next()?);
    let first = find_quantities(&line).next().filter(|first| first.end <= first.text.len() + 2)?;
    let rest = &line[first.end..];
    let is_calculation = rest.trim_start().starts_with(['+', '-', '×', '*', '/', '÷', '=']) || rest.starts_with(" x ");
    match rest.rsplit_once('=') {
        Some((_, result)) if is_calculation => find_quantities(result).next().map(|result| vec![result]),
        _ if ALTERNATIVE.is_match(rest) => Some(find_quantities(&line).take(2).collect()),
        _ => Some(vec![first]),
    }
}

/// Returns the value of the only bold span that starts with one, on the last line that has a digit.
fn find_bold_answer(text: &str) -> Option<Quantity> {
    static BOLD_NUMBER: LazyLock<Regex> =
        LazyLock::new(|| compile_static_regex(r"(?:^|[^0-9A-Za-z])[-−]?\*\*[-−$€£\\]*[0-9][^*]*\*\*"));
    let line = text.lines().rfind(|line| line.contains(|c: char| c.is_ascii_digit()))?;
    let mut spans = BOLD_NUMBER.find_iter(line);
    let span = spans.next().filter(|span| spans.next().is_none() && !line[span.end()..].contains('='))?;
    let normalized = normalize_notation(span.as_str());
    let mut values = find_quantities(&normalized);
    let is_list_number = span.start() == 0 && [".**", ":**", ")**"].iter().any(|end| span.as_str().ends_with(end));
    values.next().filter(|_| values.next().is_none() && !is_list_number)
}
