//! The result of one scorer on one transcript.

use serde::{Deserialize, Serialize};

use super::classification::Classification;
use super::numbers::{is_valid_cost, null_as_nan};
use super::{is_default, null_as_default};

/// A scorer's result: a value from 0 to 1, a pass flag and a reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Score {
    /// The scorer's name.
    pub scorer: String,
    /// From 0 to 1.
    #[serde(deserialize_with = "null_as_nan")]
    pub value: f64,
    /// Whether the transcript passed this scorer.
    #[serde(deserialize_with = "null_as_default")]
    pub pass: bool,
    /// Whether the score is excluded from the verdict and the aggregate.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub na: bool,
    /// An explanation, typically with the expected and the actual value.
    #[serde(deserialize_with = "null_as_default")]
    pub reason: String,
    /// With `na`: `value` and `pass` are valid and reported, but do not affect the verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub advisory: bool,
    /// With `na`: the scorer applies but could not produce a result, so the trial cannot pass.
    #[serde(skip_serializing_if = "is_default")]
    pub outage: bool,
    /// With `na`: the scorer applies but was not run, such as a judge without an API key, so the trial cannot pass.
    #[serde(skip_serializing_if = "is_default")]
    pub not_run: bool,
    /// No gate tolerates a failure of this score.
    #[serde(skip_serializing_if = "is_default")]
    pub binding: bool,
    /// The scorer's own cost, in US dollars.
    #[serde(deserialize_with = "null_as_nan", skip_serializing_if = "is_default")]
    pub cost_usd: f64,
    /// The label of a target that the scorer called, and that has no known price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpriced: Option<String>,
    /// The expected and the predicted class, if the scorer grades a classification.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classification: Option<Classification>,
    /// On a failure: the check could not be performed, so the `not` scorer does not invert it.
    /// Used only by scorers that wrap other scorers; never serialized.
    #[serde(skip)]
    pub unchecked: bool,
}

impl Score {
    /// Creates a passing score with value 1.
    pub fn pass(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::graded(name, 1.0, 1.0, reason)
    }

    /// Creates a failing score with value 0.
    pub fn fail(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::graded(name, 0.0, 1.0, reason)
    }

    /// Creates a failing score for a check that could not be performed, such as on an unreported metric.
    pub fn unchecked(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { unchecked: true, ..Self::fail(name, reason) }
    }

    /// Creates a not-applicable score; the other scores determine the verdict.
    pub fn na(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { na: true, ..Self::fail(name, reason) }
    }

    /// Creates a score for a scorer that could not produce a result. The trial is N/A unless another score fails.
    pub fn outage(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { outage: true, ..Self::na(name, reason) }
    }

    /// Creates a score for a scorer that applies but was not run, such as a judge without an API key. The trial is
    /// N/A unless another score fails. This is not an outage.
    pub fn not_run(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { not_run: true, ..Self::na(name, reason) }
    }

    /// Creates a score that passes if `value`, clamped to `0..=1`, is at least `threshold`.
    pub fn graded(name: impl Into<String>, value: f64, threshold: f64, reason: impl Into<String>) -> Self {
        let value = if value.is_finite() { value.clamp(0.0, 1.0) } else { value };
        Self { scorer: name.into(), value, pass: value >= threshold, reason: reason.into(), ..Self::default() }
    }

    /// Returns whether this score is applicable and did not pass.
    pub fn failed(&self) -> bool {
        !self.na && !self.pass
    }

    /// Returns whether the scorer applies but produced no result, because of an outage or because it was not run.
    #[doc(hidden)]
    pub fn is_missing(&self) -> bool {
        self.outage || self.not_run
    }

    /// Clamps `value` and zeroes an invalid `cost_usd`. A non-finite `value` fails the score, regardless of `pass`.
    #[doc(hidden)]
    pub fn normalize(&mut self) {
        if !is_valid_cost(self.cost_usd) {
            self.cost_usd = 0.0;
        }
        if !self.value.is_finite() && !self.na {
            self.reason = format!("the scorer returned {}, but a score must be a number from 0 to 1", self.value);
            (self.pass, self.unchecked) = (false, true);
        }
        self.value = if self.value.is_finite() { self.value.clamp(0.0, 1.0) } else { 0.0 };
    }
}
