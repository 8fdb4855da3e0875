//! A study's description of its evals, sufficient to plan a run without executing them.

use serde::{Deserialize, Serialize};

use super::target::{Price, SIM, can_cost_money};
use super::{Metadata, is_default, null_as_default};

/// An eval as its study lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct EvalInfo {
    /// Unique within its study.
    pub name: String,
    /// The eval's description.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The samples, or their first page when there is a `next_cursor`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub samples: Vec<SampleInfo>,
    /// Passed to `list_samples` to get the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// The scorers' names.
    #[serde(default, deserialize_with = "null_as_default")]
    pub scorers: Vec<String>,
    /// The targets; an empty list means `sim`.
    #[serde(default, deserialize_with = "null_as_default")]
    pub targets: Vec<TargetInfo>,
    /// The other dimensions of the matrix.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub axes: Vec<AxisInfo>,
    /// The maximum number of turns in a conversation.
    #[serde(default)]
    pub max_turns: usize,
    /// The number of trials per case; 0 means 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trials: usize,
    /// The seed of the first trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// Free-form metadata.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The timeout of one attempt, including scoring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// The limits on each trial's cost, tokens and calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trial_limits: crate::limits::TrialLimits,
    /// The fraction of scored cases that must pass on each target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_pass_rate: Option<f64>,
    /// The number of trials of a case that must pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_passing_trials: Option<usize>,
    /// Gate rules that must hold on each target, such as `mean(cost_usd) <= 0.02`.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<String>,
    /// Whether the scores determine the verdict even when the subject returns an error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_errors: bool,
    /// The name of the judge that the `compare` method asks, if the eval has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairwise_judge: Option<String>,
    /// Whether a scorer calls a model that could cost money.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_paid_scorer: bool,
    /// The eval's load error. If set, each of its cases fails with this message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The source location of the eval's definition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl EvalInfo {
    /// Clones everything except the samples, which may be numerous.
    pub fn without_samples(&self) -> Self {
        Self {
            name: self.name.clone(),
            description: self.description.clone(),
            samples: Vec::new(),
            next_cursor: None,
            scorers: self.scorers.clone(),
            targets: self.targets.clone(),
            axes: self.axes.clone(),
            metadata: self.metadata.clone(),
            gates: self.gates.clone(),
            pairwise_judge: self.pairwise_judge.clone(),
            error: self.error.clone(),
            origin: self.origin.clone(),
            ..*self
        }
    }
}

/// The source location of the function that defines an eval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Origin {
    /// The function's path within its crate, such as `support::refunds`.
    pub function: String,
    /// The source file.
    pub file: String,
    /// The line number in `file`.
    pub line: u32,
}

/// A sample as its study lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct SampleInfo {
    /// Unique within its eval.
    pub id: String,
    /// Labels for selection.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Free-form metadata.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// An opaque string that changes whenever the sample's content changes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// The XXH64 hash of the compact JSON array `[input, expected]`, as 16 hexadecimal digits.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub input_fingerprint: String,
    /// Like `fingerprint`, but independent of the expected answer and the tags. Empty means the same as `fingerprint`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject_fingerprint: String,
}

/// A target as its study lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct TargetInfo {
    /// Unique within its eval.
    pub label: String,
    /// The cases of an unavailable target are skipped.
    #[serde(default = "default_available")]
    pub available: bool,
    /// Targets of one provider share its rate limit.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    /// The provider's name for the model.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// Free-form metadata.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// Why the target is unavailable, and how to fix that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_reason: Option<String>,
    /// Whether no case on this target can pass, such as when a non-advisory judge has no API key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unscored: bool,
    /// Whether calls are free of charge. The provider `sim` always is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub free: bool,
    /// The token prices, which the host applies to usage that is reported without a cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// An opaque string that changes with the base URL that the eval sets on this target; empty if it sets none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub base_url_fingerprint: String,
}

impl TargetInfo {
    /// Returns whether calls to this target can cost money. Studies may list the offline target by its label alone.
    pub fn is_paid(&self) -> bool {
        can_cost_money(&self.provider, self.free || (self.provider.is_empty() && self.label == SIM))
    }
}

fn default_available() -> bool {
    true
}

/// A matrix dimension other than the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct AxisInfo {
    /// Unique within its eval.
    pub name: String,
    /// The axis values; each produces a case.
    pub values: Vec<String>,
}
