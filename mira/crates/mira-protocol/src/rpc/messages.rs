//! The parameters and results of each method. Unknown fields are ignored, and missing ones take defaults.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Settings;
use crate::TrialId;
use crate::is_default;
use crate::limits::MeterSettings;
use crate::listing::{EvalInfo, SampleInfo};
use crate::{Metadata, Params, Transcript};

/// The error of a failed request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[error("{message}")]
pub struct RpcError {
    /// A JSON-RPC code; 0 when there is none.
    #[serde(default)]
    pub code: i32,
    /// A human-readable description.
    pub message: String,
    /// Whether the same request may succeed later.
    #[serde(default)]
    pub retryable: bool,
    /// Machine-readable details.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    /// The method is not known.
    pub const METHOD_NOT_FOUND: i32 = -32601;
    /// The parameters are invalid, or refer to something that does not exist.
    pub const INVALID_PARAMS: i32 = -32602;
    /// The request was stopped by `cancel`.
    pub const CANCELLED: i32 = -32800;

    /// Creates a non-retryable error.
    pub fn new(code: i32, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), ..Self::default() }
    }
}

/// The parameters of `initialize`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct InitializeParams {
    /// The host's version of the protocol.
    pub protocol_version: String,
    /// The host's name.
    pub host: String,
    /// Whether the host ignores `event` notifications, so that a `concurrent` study may omit them.
    #[serde(skip_serializing_if = "is_default")]
    pub quiet: bool,
    /// Run-wide settings.
    #[serde(skip_serializing_if = "is_default")]
    pub settings: Settings,
}

/// The result of `initialize`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct InitializeResult {
    /// The study's version of the protocol.
    pub protocol_version: String,
    /// The study's name.
    pub study: String,
    /// The study's own version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub study_version: Option<String>,
    /// The number of evals.
    pub evals: usize,
    /// The optional features supported in addition to `initialize`, `list` and `run`.
    pub capabilities: Vec<String>,
    /// Parameters, keyed by capability.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub capability_params: Metadata,
}

/// The result of `list`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ListResult {
    /// The evals, each with its first page of samples.
    pub evals: Vec<EvalInfo>,
    /// A host that withholds API keys restarts the study once with these corrections.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub key_corrections: crate::secrets::provider_keys::KeyCorrections,
}

/// The parameters of `list_samples`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ListSamplesParams {
    /// The eval's name.
    pub eval: String,
    /// The `next_cursor` of the previous page.
    pub cursor: String,
}

/// The result of `list_samples`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ListSamplesResult {
    /// One page of samples.
    pub samples: Vec<SampleInfo>,
    /// The cursor of the next page; absent on the last page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// The parameters of `run` and `execute`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct RunParams {
    /// The trial's identifier.
    #[serde(flatten)]
    pub id: TrialId,
    /// Whether to return the full transcript. Requires the `full_run` capability.
    #[serde(default, skip_serializing_if = "is_default")]
    pub full: bool,
    /// How to meter the trial's model calls. Requires the `meter` capability.
    #[serde(default, skip_serializing_if = "is_default")]
    pub meter: MeterSettings,
}

/// The result of `execute`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ExecuteResult {
    /// The trial's identifier.
    #[serde(flatten)]
    pub id: TrialId,
    /// The sample's turns, used later to check that the transcript matches the sample's current input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub input: Vec<String>,
    /// The full transcript.
    pub transcript: Transcript,
    /// Whether the trial was skipped because the target is unavailable.
    #[serde(default)]
    pub skipped: bool,
}

/// The parameters of `score`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ScoreParams {
    /// The trial's identifier.
    #[serde(flatten)]
    pub id: TrialId,
    /// The transcript to score.
    pub transcript: Transcript,
    /// How to meter the trial's model calls. Requires the `meter` capability.
    #[serde(default, skip_serializing_if = "is_default")]
    pub meter: MeterSettings,
}

/// The parameters of `cancel`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct CancelParams {
    /// The id of the request to cancel.
    pub id: u64,
}

/// The result of `cancel`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct CancelResult {
    /// Whether the request was still in flight.
    pub cancelled: bool,
}

/// The parameters of the `event` notification.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct EventParams {
    /// The id of the related request.
    pub request_id: u64,
    /// The eval's name.
    pub eval: String,
    /// The sample's id.
    pub sample: String,
    /// The target's label.
    pub target: String,
    /// The value on each axis.
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// `started`, `turn`, `tool_call`, `output` or `finished`.
    pub kind: String,
    /// For kind `turn`: the turn number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<usize>,
    /// For kind `tool_call`: the tool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// For kind `output`: the new text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// The parameters of the `log` notification.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct LogParams {
    /// The id of the related request; 0 if there is none.
    pub request_id: u64,
    /// The human-readable log message.
    pub message: String,
}
