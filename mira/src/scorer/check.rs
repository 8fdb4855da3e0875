//! Shared implementation of the built-in scorers that are pure functions of a sample and a transcript.

use std::fmt::Display;

use async_trait::async_trait;
use regex::Regex;
use serde_json::Value;

use super::response::get_whole_response;
use super::{SampleError, Scorer, ScorerError};
use crate::{Sample, Score, Transcript, metadata_display};

/// The outcome of a check that had the data it needs.
pub(super) struct CheckOutcome {
    value: f64,
    pass: bool,
    reason: String,
}

/// The outcome of a check, or a message that names the missing data.
pub(super) type CheckResult = Result<CheckOutcome, String>;

impl CheckOutcome {
    pub fn pass(reason: impl Into<String>) -> Self {
        Self { value: 1.0, pass: true, reason: reason.into() }
    }

    pub fn fail(reason: impl Into<String>) -> Self {
        Self { value: 0.0, pass: false, reason: reason.into() }
    }

    pub fn mismatch(expected: impl Display, actual: impl Display) -> Self {
        Self::fail(format!("expected {expected}, found {actual}"))
    }

    /// Returns a pass or a mismatch. The actual value appears in the reason in both cases, so it should be short.
    pub fn from_comparison(pass: bool, expected: impl Display, actual: impl Display) -> Self {
        if pass { Self::pass(format!("found {actual}")) } else { Self::mismatch(expected, actual) }
    }

    /// Sets a partial-credit `value` without changing the verdict.
    pub fn with_value(self, value: f64) -> Self {
        Self { value, ..self }
    }

    /// Returns `Err` if the response was truncated, because the missing part might have changed this outcome.
    pub fn require_whole_response(self, transcript: &Transcript) -> CheckResult {
        get_whole_response(transcript).map(|_| self)
    }

    pub fn into_score(self, name: &str) -> Score {
        Score { scorer: name.to_owned(), value: self.value, pass: self.pass, reason: self.reason, ..Score::default() }
    }
}

type CheckFn = Box<dyn Fn(&Sample, &Transcript) -> CheckResult + Send + Sync>;

struct CheckScorer {
    name: String,
    /// The check function, or the validation error of the scorer's parameters.
    check_fn: Result<CheckFn, String>,
}

#[async_trait]
impl Scorer for CheckScorer {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        match self.check_fn.as_ref().map_err(String::clone).and_then(|check_fn| check_fn(sample, transcript)) {
            Ok(outcome) => outcome.into_score(&self.name),
            Err(reason) => Score::unchecked(&self.name, reason),
        }
    }

    fn check(&self) -> Result<(), ScorerError> {
        match &self.check_fn {
            Ok(_) => Ok(()),
            Err(cause) => Err(ScorerError { scorer: self.name(), cause: cause.clone() }),
        }
    }
}

/// Creates a scorer whose parameters need no validation.
pub(super) fn check(
    name: impl Into<String>,
    check_fn: impl Fn(&Sample, &Transcript) -> CheckResult + Send + Sync + 'static,
) -> Box<dyn Scorer> {
    Box::new(CheckScorer { name: name.into(), check_fn: Ok(Box::new(check_fn)) })
}

/// Creates a scorer from parameters that were validated once. If `prepared` is `Err`, the eval fails to load.
pub(super) fn build_validated_scorer<T: Send + Sync + 'static>(
    name: String,
    prepared: Result<T, String>,
    check_fn: impl Fn(&T, &Sample, &Transcript) -> CheckResult + Send + Sync + 'static,
) -> Box<dyn Scorer> {
    match prepared {
        Ok(prepared) => check(name, move |sample, transcript| check_fn(&prepared, sample, transcript)),
        Err(cause) => Box::new(CheckScorer { name, check_fn: Err(cause) }),
    }
}

type SampleCheckFn = fn(&dyn Scorer, &[Sample]) -> Result<(), SampleError>;

/// Adds load-time validation of the samples to a scorer from [`check`] or [`build_validated_scorer`].
struct SampleCheckedScorer {
    inner: Box<dyn Scorer>,
    check_samples: SampleCheckFn,
}

#[async_trait]
impl Scorer for SampleCheckedScorer {
    fn name(&self) -> String {
        self.inner.name()
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        self.inner.score(sample, transcript).await
    }

    fn check(&self) -> Result<(), ScorerError> {
        self.inner.check()
    }

    fn check_samples(&self, samples: &[Sample], _: &[&str]) -> Result<(), SampleError> {
        (self.check_samples)(self, samples)
    }
}

pub(super) fn with_sample_check(inner: Box<dyn Scorer>, check_samples: SampleCheckFn) -> Box<dyn Scorer> {
    Box::new(SampleCheckedScorer { inner, check_samples })
}

/// Makes it a load error if no sample has an expected answer.
pub(super) fn require_expected(inner: Box<dyn Scorer>) -> Box<dyn Scorer> {
    with_sample_check(inner, SampleError::require_expected)
}

pub(super) fn compile_static_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

/// Returns `threshold` if it is from 0 to 1.
pub(crate) fn require_fraction(threshold: f64) -> Result<f64, String> {
    let validation = (0.0..=1.0).contains(&threshold).then_some(threshold);
    validation.ok_or_else(|| format!("`threshold` is {threshold}, but must be from 0 to 1"))
}

pub(super) fn compile_regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        format!("its pattern is not valid ({cause}); write it in the syntax of the `regex` crate")
    })
}

/// Returns `number` if it is at least 0. `parameter_name` names it in the error message.
pub(super) fn require_non_negative(parameter_name: &str, number: f64) -> Result<f64, String> {
    if number >= 0.0 { Ok(number) } else { Err(format!("`{parameter_name}` is {number}, but must be 0 or more")) }
}

pub(super) fn get_expected(sample: &Sample) -> Result<&Value, String> {
    sample.expected.as_ref().ok_or_else(|| "the sample has no expected answer; set its `expected` field".to_owned())
}

/// Returns the expected answer as trimmed text. An empty answer is an error, because every string contains it.
pub(crate) fn get_expected_text(sample: &Sample) -> Result<String, String> {
    let expected = get_expected(sample)?;
    let text = metadata_display(expected);
    if expected.is_null() || text.trim().is_empty() {
        return Err(format!("the sample's expected answer is empty ({expected}); set its `expected` field"));
    }
    Ok(text.trim().to_owned())
}
