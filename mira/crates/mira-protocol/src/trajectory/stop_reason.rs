//! The reason why a model stopped generating a reply.

use std::collections::BTreeMap;

use super::Step;

/// The key in a step's `extra`. ATIF v1 has no field for a stop reason.
const STOP_REASON_KEY: &str = "stop_reason";

/// Why a model stopped generating, in terms that are the same for every provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The model finished its reply, or generated a stop sequence.
    Completed,
    /// The model is waiting for tool results.
    Tools,
    /// The reply reached the output token limit.
    MaxTokens,
    /// The reply filled the model's context window.
    ContextLimit,
    /// The provider's content filter blocked the prompt or the reply.
    Refused,
    /// The provider discarded the model's output, such as a malformed tool call.
    Errored,
    /// The reply is unfinished, and another request continues it.
    Paused,
    /// Any other reason. Such a reply is not treated as complete.
    Other,
}

impl StopReason {
    /// Converts a provider's stop reason, or the result of [`Self::as_str`]. The comparison ignores case.
    pub fn from_provider(reason: &str) -> Self {
        match reason.to_ascii_lowercase().as_str() {
            "completed" | "complete" | "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "end"
            | "normal" | "finished" | "idle" => Self::Completed,
            "tools" | "tool_calls" | "tool_call" | "tool_use" | "function_call" | "requires_action" => Self::Tools,
            "max_tokens" | "length" | "max_output_tokens" | "incomplete" => Self::MaxTokens,
            "context_limit" | "model_context_window_exceeded" | "model_length" => Self::ContextLimit,
            "refused"
            | "refusal"
            | "content_filter"
            | "content_filtered"
            | "guardrail_intervened"
            | "sensitive"
            | "safety"
            | "recitation"
            | "language"
            | "blocklist"
            | "prohibited_content"
            | "spii"
            | "image_safety"
            | "image_prohibited_content"
            | "image_recitation"
            | "escalation"
            | "model_armor" => Self::Refused,
            "errored"
            | "malformed_function_call"
            | "malformed_response"
            | "unexpected_tool_call"
            | "too_many_tool_calls"
            | "missing_thought_signature"
            | "schema_enforcement_failed" => Self::Errored,
            "paused" | "pause_turn" | "compaction" | "continuation" | "requires_continuation" => Self::Paused,
            _ => Self::Other,
        }
    }

    /// Returns the name used in transcripts and reports. It is ATIF v2's name, where ATIF has one.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Tools => "tools",
            Self::MaxTokens => "max_tokens",
            Self::ContextLimit => "context_limit",
            Self::Refused => "refused",
            Self::Errored => "errored",
            Self::Paused => "paused",
            Self::Other => "other",
        }
    }

    /// Returns whether the reply ended before the model had finished, and cannot be continued.
    pub fn is_incomplete(self) -> bool {
        !matches!(self, Self::Completed | Self::Tools | Self::Paused)
    }
}

/// Counts the `reasons` that denote an incomplete reply, by name.
pub fn count_incomplete_replies(reasons: impl Iterator<Item = StopReason>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for reason in reasons.filter(|reason| reason.is_incomplete()) {
        *counts.entry(reason.as_str().to_owned()).or_default() += 1;
    }
    counts
}

impl Step {
    /// Returns why the model stopped generating this step, if that is known.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.extra.get(STOP_REASON_KEY)?.as_str().map(StopReason::from_provider)
    }

    /// Stores `reason` in `extra.stop_reason`.
    pub fn set_stop_reason(&mut self, reason: StopReason) {
        self.extra.insert(STOP_REASON_KEY.to_owned(), reason.as_str().into());
    }
}
