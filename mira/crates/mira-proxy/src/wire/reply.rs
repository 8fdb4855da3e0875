//! A model's reply in provider-neutral form.

use serde_json::Value;

use super::ProviderUsage;
use mira_protocol::trajectory::{StopReason, ToolCall};

/// The locations of the output token limit in the requests of each API.
const OUTPUT_LIMIT_POINTERS: [&str; 6] = [
    "/max_completion_tokens",
    "/max_tokens",
    "/max_output_tokens",
    "/generationConfig/maxOutputTokens",
    "/generation_config/max_output_tokens",
    "/generationConfig/max_output_tokens",
];

/// Returns the name and the value of the field that limits the output tokens of `request`.
pub(crate) fn find_output_limit(request: &Value) -> Option<(&'static str, u64)> {
    OUTPUT_LIMIT_POINTERS
        .iter()
        .find_map(|pointer| Some((pointer.rsplit('/').next()?, request.pointer(pointer)?.as_u64()?)))
}

/// A model's parsed reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelReply {
    /// The id under which the provider stores the reply for retrieval, or empty.
    pub id: String,
    /// The model name that the provider reported.
    pub model: String,
    /// The reply's text.
    pub text: String,
    /// The reasoning text, or empty.
    pub reasoning: String,
    /// The tool calls for the client to run. An id is empty if the provider sent none.
    pub calls: Vec<ToolCall>,
    /// The tool calls that the provider ran itself.
    pub hosted_calls: Vec<ToolCall>,
    /// The results of tools that the provider ran.
    pub hosted_results: Vec<ToolResult>,
    /// The provider-reported usage.
    pub usage: Option<ProviderUsage>,
    /// The reply as items for the next request, including the signatures that providers require.
    pub items: Vec<Value>,
    /// Why the model stopped; `None` if the provider did not say.
    pub stop_reason: Option<StopReason>,
    /// The stop reason in the provider's spelling, or empty.
    pub provider_stop_reason: String,
    /// The provider's explanation of the stop reason, or empty.
    pub stop_detail: String,
    /// Gemini's token for continuing a paused reply.
    pub continuation_token: Option<String>,
    /// Whether the provider is still generating the reply in the background. A pending reply has no content.
    pub is_pending: bool,
}

/// A tool's result. It is matched to its call by `id`, or else by `name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ToolResult {
    /// The tool call's id, or empty.
    pub id: String,
    /// The tool's name, or empty.
    pub name: String,
    /// The result as text.
    pub text: String,
}

impl ToolResult {
    pub(super) fn new(id: &str, name: &str, text: String) -> Self {
        Self { id: id.to_owned(), name: name.to_owned(), text }
    }
}

impl ModelReply {
    /// Sets the stop reason from the provider's `reason`, which may be empty. `calls` must already be set.
    pub(super) fn with_stop_reason(self, reason: &str) -> Self {
        let stop_reason = (!reason.is_empty()).then(|| match StopReason::from_provider(reason) {
            StopReason::Completed if !self.calls.is_empty() => StopReason::Tools,
            other => other,
        });
        Self { stop_reason, provider_stop_reason: reason.to_owned(), ..self }
    }

    pub(super) fn into_pending(self, status: &str) -> Self {
        Self { is_pending: true, stop_reason: Some(StopReason::Paused), ..self.with_stop_reason(status) }
    }

    /// Returns whether the reply ended before the model had finished, and cannot be continued.
    pub fn is_incomplete(&self) -> bool {
        self.stop_reason.is_some_and(StopReason::is_incomplete)
    }

    /// Returns whether the reply is unfinished, and another request continues or retrieves it.
    pub fn is_paused(&self) -> bool {
        self.stop_reason == Some(StopReason::Paused)
    }

    /// Explains why this reply to `request` is not a finished answer, as a predicate such as "was cut off at…".
    /// Returns `None` if it is finished.
    pub fn describe_early_stop(&self, request: &Value) -> Option<String> {
        let cause = match self.stop_reason? {
            StopReason::Completed | StopReason::Tools => return None,
            StopReason::MaxTokens => {
                let limit = find_output_limit(request).map(|(name, limit)| format!("{name} = {limit}"));
                format!("was cut off at the output token limit, {}", limit.as_deref().unwrap_or("the model's default"))
            }
            StopReason::ContextLimit => "was cut off at the model's context window limit".to_owned(),
            StopReason::Refused => "was blocked by the provider's content filter".to_owned(),
            StopReason::Errored => "was discarded by the provider as malformed".to_owned(),
            StopReason::Paused if self.is_pending => "was still pending, and was not retrieved".to_owned(),
            StopReason::Paused => "was paused, and was not continued".to_owned(),
            _ => "ended early".to_owned(),
        };
        let separator = if self.stop_detail.is_empty() { "" } else { ": " };
        let detail = mira_protocol::text::truncate_text(&self.stop_detail, super::errors::MAX_MESSAGE_CHARS);
        Some(format!("{cause} (stop reason {}{separator}{detail})", self.provider_stop_reason))
    }
}
