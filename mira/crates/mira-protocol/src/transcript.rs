//! The record of a subject's execution in one trial.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::content::Part;
use super::failure::{FailureCode, deserialize_known_code};
use super::numbers::{deserialize_count, deserialize_optional_count, is_valid_cost};
use super::size::{MAX_TRANSCRIPT_DEPTH, MAX_TRANSCRIPT_MIB, measure_json_bytes};
use super::{Metadata, collect_map, is_default, null_as_default};
use crate::trajectory::{ToolInvocation, Trajectory};
use crate::usage::Usage;

/// The metadata key set by [`Transcript::broken`]. It is metadata so that it persists from `execute` to `score`.
const BROKEN_METADATA_KEY: &str = "mira.broken";

/// A subject's latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Timing {
    /// The total duration. Measured automatically if the subject leaves it at 0.
    #[serde(deserialize_with = "deserialize_count")]
    pub duration_ms: u64,
    /// The time until the first token of the response.
    #[serde(deserialize_with = "deserialize_optional_count", skip_serializing_if = "Option::is_none")]
    pub time_to_first_token_ms: Option<u64>,
}

/// The data that a subject had no way to report, such as a program that writes only to standard output and makes no
/// call through the endpoint. A check on such data fails, because an empty value is not evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Unobserved {
    /// Whether the tool calls and the number of model calls are unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_calls: bool,
    /// Whether the token counts are unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: bool,
    /// Whether the cost is unknown. Unlike `cost_unknown`, this does not mean that a paid call was made.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: bool,
}

impl Unobserved {
    /// Marks tool calls, tokens and cost as unobserved.
    pub const ALL: Self = Self { tool_calls: true, tokens: true, cost: true };
}

impl std::ops::BitOrAssign for Unobserved {
    fn bitor_assign(&mut self, other: Self) {
        self.tool_calls |= other.tool_calls;
        self.tokens |= other.tokens;
        self.cost |= other.cost;
    }
}

/// A search result that the subject retrieved. A string converts into a document with that id and no text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Document {
    /// The id that retrieval scorers compare with the sample's relevant ids.
    pub id: String,
    /// The text that the groundedness scorer checks the response against.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
}

impl Document {
    /// Creates a document.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), text: text.into() }
    }
}

impl<T: Into<String>> From<T> for Document {
    fn from(id: T) -> Self {
        Self::new(id, "")
    }
}

/// The origin of an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ErrorKind {
    /// An error of the subject, which fails the trial.
    #[default]
    Subject,
    /// An infrastructure error. The trial is retried, and is N/A if the error persists.
    Infra,
}

/// A subject's outcome, in the common format that scorers and reports read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Transcript {
    /// The subject's final response.
    #[serde(deserialize_with = "null_as_default")]
    pub final_response: String,
    /// Whether the middle of `final_response` was removed because it exceeded a size limit.
    #[serde(skip_serializing_if = "is_default")]
    pub response_truncated: bool,
    /// The data that the subject had no way to report.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub unobserved: Unobserved,
    /// The number of model calls.
    #[serde(deserialize_with = "deserialize_count")]
    pub iterations: usize,
    /// The number of tool calls.
    #[serde(deserialize_with = "deserialize_count")]
    pub tool_calls_count: usize,
    /// The names of the tools called, in order.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<String>,
    /// Tokens and cost.
    #[serde(deserialize_with = "null_as_default")]
    pub usage: Usage,
    /// Duration and time to first token.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub timing: Timing,
    /// Custom metrics reported by the subject, keyed by name.
    #[serde(deserialize_with = "deserialize_metrics", skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    /// The response as content parts, if it is not only text.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<Part>,
    /// Free-form metadata, available to `--group-by`.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The error that prevented the subject from finishing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The origin of `error`.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub error_kind: ErrorKind,
    /// The cause of `error`, if a call failed. Without it, an infrastructure error is classified by its message.
    #[serde(deserialize_with = "deserialize_known_code", skip_serializing_if = "Option::is_none")]
    pub error_code: Option<FailureCode>,
    /// On a rate limit error: the retry delay that the provider requested.
    #[serde(deserialize_with = "deserialize_optional_count", skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
    /// Whether model responses came from a recording, so that `usage.cost_usd` was not spent again.
    #[serde(skip_serializing_if = "is_default")]
    pub replayed: bool,
    /// If only some model calls were replayed, their part of `usage.cost_usd`, which was not spent again.
    #[serde(skip_serializing_if = "is_default")]
    pub replayed_cost_usd: f64,
    /// Whether a model call had no known price, so that `usage.cost_usd` is a lower bound.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_unknown: bool,
    /// The number of model replies that were cut off, blocked or discarded, keyed by stop reason, such as `max_tokens`.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub incomplete_replies: BTreeMap<String, u64>,
    /// The full trajectory. Flat fields that are left empty are derived from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trajectory: Option<Trajectory>,
    /// Set only in the error data of a request that was cancelled while a judge was waiting: the finished scores,
    /// followed by that judge's outage.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub interrupted_scores: Vec<crate::Score>,
    /// The documents that the subject retrieved, best first.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub retrieved: Vec<Document>,
    /// The files in the work directory after the subject finished, keyed by relative path.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// The keys of `files` whose content is binary or was truncated. Absent if the subject does not report this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated_files: Option<std::collections::BTreeSet<String>>,
    /// The initial files, for diffs in reports: each file's original text, or null if it is unchanged.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub seeded_files: BTreeMap<String, Option<String>>,
    /// The changes to the work directory, if the sample has fixtures or the subject ran in a sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Box<crate::workspace::WorkspaceChanges>>,
    /// The sample's attachments, for display in reports.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Part>,
    /// The subject's raw events, in its own format.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Value>,
    /// The program's captured standard error.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

/// Deserializes metrics, dropping `null` values: JSON has no NaN, so writers use `null` for unreported metrics.
fn deserialize_metrics<'de, D: Deserializer<'de>>(field: D) -> Result<BTreeMap<String, f64>, D::Error> {
    let metrics: BTreeMap<String, Option<f64>> = null_as_default(field)?;
    Ok(collect_map(metrics.into_iter().filter_map(|(name, value)| Some((name, value?)))))
}

impl Transcript {
    /// Creates a transcript whose final response is `text`.
    pub fn response(text: impl Into<String>) -> Self {
        Self { final_response: text.into(), ..Self::default() }
    }

    /// Creates a transcript with a subject error, which fails the trial.
    pub fn failed(error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }

    /// Creates a transcript for a subject that could not be started or whose output could not be read.
    /// Fails the trial even if its eval allows errors.
    pub fn broken(error: impl Into<String>) -> Self {
        Self { metadata: collect_map([(BROKEN_METADATA_KEY.to_owned(), true.into())]), ..Self::failed(error) }
    }

    /// Creates a transcript with an infrastructure error. The trial is retried, and is N/A if the error persists.
    pub fn infra_error(error: impl Into<String>) -> Self {
        Self { error_kind: ErrorKind::Infra, ..Self::failed(error) }
    }

    /// Creates a transcript with a rate limit error. `wait` is the retry delay that the provider requested, if any.
    pub fn rate_limited(wait: impl Into<Option<Duration>>) -> Self {
        let retry_after_ms = wait.into().map(to_millis);
        Self { retry_after_ms, ..Self::infra_error("rate limited (429)").with_error_code(FailureCode::RateLimit) }
    }

    /// Sets the cause of the error, so that it is not inferred from the error message.
    pub fn with_error_code(mut self, code: FailureCode) -> Self {
        self.error_code = Some(code);
        self
    }

    /// Creates a transcript whose flat fields are all derived from `trajectory`.
    pub fn from_trajectory(trajectory: Trajectory) -> Self {
        let mut transcript = Self { trajectory: Some(trajectory), ..Self::default() };
        transcript.project_trajectory();
        transcript
    }

    /// Adds a metric.
    pub fn with_metric(mut self, name: impl Into<String>, value: f64) -> Self {
        self.record_metric(name, value);
        self
    }

    /// Adds a metric in place.
    pub fn record_metric(&mut self, name: impl Into<String>, value: f64) {
        self.metrics.insert(name.into(), value);
    }

    /// Returns the metric `name`, if it was reported.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).copied()
    }

    /// Sets the duration, which is otherwise measured.
    pub fn with_duration_ms(mut self, duration_ms: u64) -> Self {
        self.timing.duration_ms = duration_ms;
        self
    }

    /// Sets the response's content parts.
    pub fn with_output(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.output = parts.into_iter().collect();
        self
    }

    /// Sets the documents that the subject retrieved, best first.
    pub fn with_retrieved(mut self, documents: impl IntoIterator<Item = impl Into<Document>>) -> Self {
        self.retrieved = documents.into_iter().map(Into::into).collect();
        self
    }

    /// Returns whether the subject finished without an error.
    pub fn succeeded(&self) -> bool {
        self.error.is_none()
    }

    /// Returns the error, if it is an infrastructure error.
    pub fn outage(&self) -> Option<&str> {
        self.error.as_deref().filter(|_| self.error_kind == ErrorKind::Infra)
    }

    /// Returns the cause of an infrastructure error: `error_code` if it is set, or else the code inferred from `error`.
    #[doc(hidden)]
    pub fn classify_outage(&self) -> Option<FailureCode> {
        self.outage().map(|message| self.error_code.unwrap_or_else(|| FailureCode::from_message(message)))
    }

    /// Returns each tool call with its arguments and result; only the names if there is no trajectory.
    pub fn tool_invocations(&self) -> Vec<ToolInvocation<'_>> {
        match &self.trajectory {
            Some(trajectory) => trajectory.tool_invocations(),
            None => self.tool_calls.iter().map(|name| ToolInvocation::from_name(name)).collect(),
        }
    }

    /// Fills the flat fields that are still empty from the trajectory.
    #[doc(hidden)]
    pub fn project_trajectory(&mut self) {
        if let Some(trajectory) = self.trajectory.take() {
            trajectory.project_into(self);
            self.trajectory = Some(trajectory);
        }
    }

    /// Returns whether the transcript was created by [`Self::broken`].
    #[doc(hidden)]
    pub fn is_broken(&self) -> bool {
        self.metadata.contains_key(BROKEN_METADATA_KEY)
    }

    /// Derives the fields that the subject omitted, and removes non-finite metrics and an invalid cost.
    #[doc(hidden)]
    pub fn normalize(&mut self) {
        self.project_trajectory();
        self.tool_calls_count = self.tool_calls_count.max(self.tool_calls.len());
        self.metrics.retain(|_, value| value.is_finite());
        self.normalize_cost();
    }

    /// Replaces an out-of-range `usage.cost_usd` with 0, and sets `cost_unknown` if it does.
    #[doc(hidden)]
    pub fn normalize_cost(&mut self) {
        if !is_valid_cost(self.usage.cost_usd) {
            self.usage.cost_usd = 0.0;
            self.cost_unknown = true;
        }
    }

    /// Returns `self` if it is within the JSON size and depth limits. Otherwise returns a failed transcript that
    /// names the exceeded limit and preserves the usage.
    #[doc(hidden)]
    pub fn enforce_size_limits(self) -> Self {
        let excess = match measure_json_bytes(&self, MAX_TRANSCRIPT_DEPTH) {
            Some(bytes) if bytes <= MAX_TRANSCRIPT_MIB << 20 => return self,
            Some(bytes) => {
                format!("has {} MiB, and the limit is {MAX_TRANSCRIPT_MIB} MiB; shorten it", bytes.div_ceil(1 << 20))
            }
            None => {
                format!("nests more than {MAX_TRANSCRIPT_DEPTH} deep; flatten its arguments, metadata or subagents")
            }
        };
        let Self { usage, timing, cost_unknown, replayed, .. } = self;
        let final_response = crate::text::truncate_text(&self.final_response, 10_000);
        Self {
            response_truncated: self.response_truncated || final_response != self.final_response,
            final_response,
            usage,
            timing,
            cost_unknown,
            replayed,
            ..Self::broken(format!("the transcript {excess}"))
        }
    }

    /// Returns whether any field that the protocol's summary omits is populated.
    #[doc(hidden)]
    pub fn has_detail(&self) -> bool {
        let has_files = !self.files.is_empty() || !self.seeded_files.is_empty() || !self.attachments.is_empty();
        self.trajectory.is_some()
            || !self.retrieved.is_empty()
            || has_files
            || self.workspace.is_some()
            || !self.events.is_empty()
            || !self.stderr.is_empty()
    }

    /// Clears the fields that the protocol's summary omits.
    #[doc(hidden)]
    pub fn drop_detail(&mut self) {
        self.trajectory = None;
        self.retrieved = Vec::new();
        self.files.clear();
        self.seeded_files.clear();
        self.truncated_files = None;
        self.workspace = None;
        self.attachments = Vec::new();
        self.events = Vec::new();
        self.stderr = String::new();
    }
}

/// Converts `duration` to whole milliseconds, saturating at `u64::MAX`.
pub fn to_millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
