//! Converts a session's events to a transcript.

use everruns::{SessionEvent, SessionEventKind};
use mira::trajectory::{Agent, Step, StepContent, StepSource, ToolCall};
use mira::{ErrorKind, Part, Price, Recorder, RunCx, Transcript, Usage};
use serde_json::Value;

/// Error codes of infrastructure failures, each with the message prefix that Mira's scheduler recognizes.
const OUTAGE_PREFIXES: [(&str, &str); 8] = [
    ("provider_rate_limited", "rate limited"),
    ("provider_quota_exhausted", "quota exhausted"),
    ("provider_usage_limit_reached", "quota exhausted"),
    ("provider_misconfigured", "unauthorized"),
    ("provider_unavailable", "provider unavailable"),
    ("provider_session_unavailable", "provider unavailable"),
    ("model_unavailable", "model unavailable"),
    ("dependency_unavailable", "dependency unavailable"),
];

/// Builds a transcript from a session's events.
pub(crate) struct TranscriptBuilder {
    recorder: Recorder,
    price: Option<Price>,
    agent: Agent,
    /// The model reply in progress.
    reply: Step,
    usage: Usage,
    cost_unknown: bool,
    first_token_ms: Option<u64>,
    /// The provider's original error message. A failed turn reports only a summary.
    provider_error: Option<String>,
    outage_prefix: Option<&'static str>,
}

impl TranscriptBuilder {
    pub fn new(cx: &RunCx) -> Self {
        let agent = Agent::new("everruns", "");
        Self {
            recorder: Recorder::for_agent(agent.clone()),
            price: cx.price(),
            agent,
            reply: Step::default(),
            usage: Usage::default(),
            cost_unknown: false,
            first_token_ms: None,
            provider_error: None,
            outage_prefix: None,
        }
    }

    pub fn record_event(&mut self, event: &SessionEvent) {
        let data = &event.canonical_json()["data"];
        let timestamp = Some(event.timestamp().to_owned());
        let message_content = &data["message"]["content"];
        match &event.kind {
            SessionEventKind::InputMessage { .. } => {
                let mut step = Step::new(0, StepSource::User, parse_content(message_content));
                step.timestamp = timestamp;
                self.recorder.step(step);
            }
            SessionEventKind::TurnStarted => {
                data["agent_name"].as_str().unwrap_or("everruns").clone_into(&mut self.agent.name);
            }
            SessionEventKind::ReasoningCompleted { text } => self.reply.reasoning_content = Some(text.clone()),
            SessionEventKind::ModelGeneration { model, cost_usd, .. } => {
                let usage = self.compute_usage(&data["metadata"]["usage"], *cost_usd);
                self.usage += usage;
                self.first_token_ms = self.first_token_ms.or(data["metadata"]["time_to_first_token_ms"].as_u64());
                self.reply.metrics = Some(usage.into());
                self.reply.model_name = Some(model.clone());
            }
            // With an error code, it is the runtime's notice to the user, and not the model's reply.
            SessionEventKind::OutputCompleted { .. } if data["error_code"].is_null() => {
                let tool_calls =
                    iterate_parts(message_content).filter(|part| part["type"] == "tool_call").map(parse_tool_call);
                let mut step = std::mem::take(&mut self.reply).with_tool_calls(tool_calls);
                (step.timestamp, step.message) = (timestamp, parse_content(message_content));
                self.recorder.step(step);
            }
            SessionEventKind::ToolCompleted { tool_call_id, .. } => {
                let result = data["error"].as_str().map_or_else(|| parse_content(&data["result"]), StepContent::from);
                self.recorder.tool_result(tool_call_id, result);
            }
            SessionEventKind::ReasonCompleted { error, .. } => self.provider_error.clone_from(error),
            SessionEventKind::TurnFailed { .. } => {
                self.outage_prefix =
                    OUTAGE_PREFIXES.iter().find(|(code, _)| data["error_code"] == *code).map(|(_, prefix)| *prefix);
            }
            _ => {}
        }
    }

    /// Adds the trajectory, usage and error details to `transcript`, which has only the last turn's response or error.
    pub fn finish(self, mut transcript: Transcript) -> Transcript {
        if let Some(error) = &mut transcript.error {
            *error = self.provider_error.unwrap_or(std::mem::take(error));
            if let Some(prefix) = self.outage_prefix {
                *error = format!("{prefix}: {error}");
                transcript.error_kind = ErrorKind::Infra;
            }
        }
        let mut trajectory = self.recorder.trajectory();
        trajectory.agent = self.agent;
        trajectory.final_metrics = Some(self.usage.into());
        transcript.trajectory = Some(trajectory);
        transcript.cost_unknown = self.cost_unknown;
        transcript.timing.time_to_first_token_ms = self.first_token_ms;
        transcript.project_trajectory();
        transcript
    }

    /// Converts token `counts` to `Usage` with a cost. Everruns excludes cached tokens from `input_tokens`.
    fn compute_usage(&mut self, counts: &Value, reported_cost: Option<f64>) -> Usage {
        let count = |name| counts[name].as_u64().unwrap_or(0);
        let (cache_read_tokens, cache_write_tokens) = (count("cache_read_tokens"), count("cache_creation_tokens"));
        let usage = Usage {
            input_tokens: count("input_tokens") + cache_read_tokens + cache_write_tokens,
            output_tokens: count("output_tokens"),
            cache_read_tokens,
            ..Usage::default()
        };
        let cost = reported_cost.or(self.price.map(|price| price.cost(&usage, cache_write_tokens)));
        self.cost_unknown |= cost.is_none() && usage.total_tokens() > 0;
        Usage { cost_usd: cost.unwrap_or(0.0), ..usage }
    }
}

fn iterate_parts(content: &Value) -> impl Iterator<Item = &Value> {
    content.as_array().into_iter().flatten()
}

fn parse_tool_call(part: &Value) -> ToolCall {
    let text = |name| part[name].as_str().unwrap_or_default();
    ToolCall::new(text("id"), text("name"), part["arguments"].clone())
}

fn parse_content(content: &Value) -> StepContent {
    let convert = |part: &Value| {
        let media_type = part["media_type"].as_str().unwrap_or("image/jpeg");
        match (part["type"].as_str()?, part["url"].as_str()) {
            ("text", _) => part["text"].as_str().map(Part::text),
            ("image", Some(url)) => Some(Part::image_uri(media_type, url)),
            ("image", None) => part["base64"].as_str().map(|data| Part::image_data(media_type, data)),
            _ => None,
        }
    };
    StepContent::from_parts(&iterate_parts(content).filter_map(convert).collect::<Vec<_>>())
}
