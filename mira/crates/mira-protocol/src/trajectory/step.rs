//! One step of a trajectory, and what it holds.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::numbers::{logarithms, optional_count};
use crate::{Metadata, null_as_default};

/// Who a step comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum StepSource {
    /// The system prompt, or the harness around the agent.
    System,
    /// The user.
    User,
    /// The agent.
    #[default]
    Agent,
    /// A source of a later version of ATIF.
    #[serde(untagged)]
    Other(String),
}

/// A message or a tool's result: text, or a list of parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum StepContent {
    /// Plain text.
    Text(String),
    /// Text and media.
    Parts(Vec<ContentPart>),
}

/// One message, with the tool calls that it made and their results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Step {
    /// Its place, from 1.
    pub step_id: u64,
    /// When it happened, in ISO 8601.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<String>,
    /// Who it comes from.
    pub source: StepSource,
    /// The model that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_name: Option<String>,
    /// The effort asked of the model, as a word or a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<Value>,
    /// What was said.
    #[serde(default, deserialize_with = "null_as_default")]
    pub message: StepContent,
    /// The model's reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<String>,
    /// The tools that it called.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// What came back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<Observation>,
    /// Its tokens and cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<StepMetrics>,
    /// How many model calls it took; 0 for a step made by code.
    #[serde(default, deserialize_with = "optional_count", skip_serializing_if = "Option::is_none")]
    pub llm_call_count: Option<u32>,
    /// It repeats a step of an earlier trajectory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_copied_context: Option<bool>,
    /// The producer's own additions.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// A call of a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ToolCall {
    /// Unique within its step.
    pub tool_call_id: String,
    /// The tool's name.
    pub function_name: String,
    /// Its arguments, as an object.
    #[serde(default)]
    pub arguments: Value,
    /// The producer's own additions.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// What came back from a step's actions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Observation {
    /// One for each action.
    pub results: Vec<ObservationResult>,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// What came back from one action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ObservationResult {
    /// The call, in the same step, that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_call_id: Option<String>,
    /// The result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<StepContent>,
    /// The subagents that did the work.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub subagent_trajectory_ref: Vec<SubagentTrajectoryRef>,
    /// The producer's own additions.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// A pointer to a subagent's trajectory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct SubagentTrajectoryRef {
    /// The id of a trajectory embedded in the root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trajectory_id: Option<String>,
    /// The subagent's session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// A file or URL that holds the trajectory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trajectory_path: Option<String>,
    /// The producer's own additions.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// The tokens and cost of one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct StepMetrics {
    /// Input tokens, cached ones included.
    #[serde(default, deserialize_with = "optional_count", skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    /// Output tokens.
    #[serde(default, deserialize_with = "optional_count", skip_serializing_if = "Option::is_none")]
    pub completion_tokens: Option<u64>,
    /// Input tokens read from a cache.
    #[serde(default, deserialize_with = "optional_count", skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    /// In US dollars.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The input's token ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_token_ids: Option<Vec<u64>>,
    /// The output's token ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completion_token_ids: Option<Vec<u64>>,
    /// The log probability of each output token.
    #[serde(default, deserialize_with = "logarithms", skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<f64>>,
    /// The producer's own additions.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// Text, a picture or a sound within a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ContentPart {
    /// `text`, `image` or `audio`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The text of a text part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Where the media is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ImageSource>,
    /// The producer's own additions.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Metadata::is_empty")]
    pub extra: Metadata,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

/// Where a picture or a sound is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ImageSource {
    /// Such as `image/png`.
    pub media_type: String,
    /// A path or a URL.
    pub path: String,
    /// Fields that this release does not know, kept as they came.
    #[serde(flatten)]
    pub unknown: Metadata,
}

impl Step {
    /// A step that says something.
    pub fn new(step_id: u64, source: StepSource, message: impl Into<StepContent>) -> Self {
        Self { step_id, source, message: message.into(), ..Self::default() }
    }

    /// What came back from its actions.
    pub fn results(&self) -> &[ObservationResult] {
        self.observation.as_ref().map_or(&[], |observation| &observation.results)
    }

    pub fn results_mut(&mut self) -> impl Iterator<Item = &mut ObservationResult> {
        self.observation.iter_mut().flat_map(|observation| &mut observation.results)
    }
}

impl ToolCall {
    /// A call with its arguments.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { tool_call_id: id.into(), function_name: name.into(), arguments, ..Self::default() }
    }
}

impl StepContent {
    /// The text, with text parts joined by newlines.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Parts(parts) => {
                parts.iter().filter_map(|part| part.text.as_deref()).collect::<Vec<_>>().join("\n").into()
            }
        }
    }
}

impl Default for StepContent {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl<T: Into<String>> From<T> for StepContent {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}
