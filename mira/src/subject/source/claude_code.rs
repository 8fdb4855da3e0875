//! Parses the events of `claude -p --output-format stream-json --verbose`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::event_reader::EventParser;
use super::{as_str_or_empty, sum_tokens};
use crate::{Trajectory, Transcript, Usage};
use mira_protocol::trajectory::{Agent, Step, StepSource, SubagentTrajectoryRef, TrajectoryError};

#[derive(Default)]
pub(super) struct ClaudeCodeParser {
    /// The `system` event at the start of the stream.
    init: Value,
    main: MessageThread,
    /// Each subagent, in order, with the id of the call that started it.
    subagents: Vec<(String, MessageThread)>,
    subagent_indices: HashMap<String, usize>,
    /// Whether the latest message of the main agent reported an API error.
    has_api_error: bool,
    result: Option<Value>,
}

/// The messages of one agent, in the format of the Anthropic API.
#[derive(Default)]
struct MessageThread {
    name: Option<String>,
    messages: Vec<Value>,
    /// Maps message ids to indices. Each content block arrives on its own line, which repeats the id and usage.
    message_indices: HashMap<String, usize>,
}

impl MessageThread {
    fn add_message(&mut self, event: &Value) {
        let mut message = event["message"].clone();
        message["role"] = event["type"].clone();
        self.name = self.name.take().or(event["subagent_type"].as_str().map(str::to_owned));
        let next = self.messages.len();
        let index =
            message["id"].as_str().map_or(next, |id| *self.message_indices.entry(id.to_owned()).or_insert(next));
        match (
            self.messages.get_mut(index).and_then(|earlier| earlier["content"].as_array_mut()),
            message["content"].as_array_mut(),
        ) {
            (Some(blocks), Some(new_blocks)) => blocks.append(new_blocks),
            _ => self.messages.push(message),
        }
    }

    fn build_trajectory(&self, version: &str) -> Result<Trajectory, TrajectoryError> {
        let agent = Agent::new(self.name.as_deref().unwrap_or("claude-code"), version);
        let mut trajectory = Trajectory::from_chat(agent, &self.messages)?;
        let replies = self.messages.iter().filter(|message| message["role"] == "assistant");
        for (step, reply) in trajectory.steps.iter_mut().filter(|step| step.source == StepSource::Agent).zip(replies) {
            step.model_name = reply["model"].as_str().map(str::to_owned);
            // A message's output tokens are counted when it starts, so only the totals are accurate.
            step.metrics = reply.get("usage").map(|usage| Usage { output_tokens: 0, ..parse_api_usage(usage) }.into());
        }
        Ok(trajectory)
    }
}

impl ClaudeCodeParser {
    fn get_or_create_thread(&mut self, parent_call: Option<&str>) -> &mut MessageThread {
        let Some(call) = parent_call else { return &mut self.main };
        let index = *self.subagent_indices.entry(call.to_owned()).or_insert_with(|| {
            self.subagents.push((call.to_owned(), MessageThread::default()));
            self.subagents.len() - 1
        });
        &mut self.subagents[index].1
    }

    fn build_trajectory(&self) -> Result<Trajectory, TrajectoryError> {
        let version = as_str_or_empty(&self.init["claude_code_version"]);
        let mut trajectory = self.main.build_trajectory(version)?;
        trajectory.agent.model_name = self.init["model"].as_str().map(str::to_owned);
        trajectory.session_id = self.init["session_id"].as_str().map(str::to_owned);
        for (call, thread) in &self.subagents {
            let mut subagent = thread.build_trajectory(version)?;
            subagent.trajectory_id = Some(call.clone());
            trajectory.subagent_trajectories.push(subagent);
        }
        for result in trajectory.steps.iter_mut().flat_map(Step::results_mut) {
            if let Some(call) = result.source_call_id.as_ref().filter(|call| self.subagent_indices.contains_key(*call))
            {
                result.subagent_trajectory_ref.push(SubagentTrajectoryRef::new(call));
            }
        }
        trajectory.final_metrics = self.result.as_ref().map(|result| parse_total_usage(result).into());
        Ok(trajectory)
    }

    /// Converts the `result` event to a transcript. Its `subtype` is `success` even after an API error.
    fn parse_result(&self, result: &Value) -> Transcript {
        let (result_text, subtype, status) =
            (as_str_or_empty(&result["result"]), as_str_or_empty(&result["subtype"]), &result["api_error_status"]);
        // Claude Code reports a refusal as an API error, although a retry would be refused too.
        if result["stop_reason"] == "refusal" {
            return Transcript::failed(format!("Claude Code: the model refused: {result_text}"));
        }
        if result["is_error"] != true && !subtype.starts_with("error") {
            return Transcript::response(result_text);
        }
        let errors = result["errors"].as_array().into_iter().flatten().map(as_str_or_empty);
        let messages: Vec<_> = errors.chain([result_text]).filter(|messages| !messages.is_empty()).collect();
        let cause = if messages.is_empty() { subtype.to_owned() } else { messages.join("; ") };
        let status_note = status.as_u64().map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let error = format!("Claude Code: {cause}{status_note}");
        let from_api = self.has_api_error || status.is_u64() || result["terminal_reason"] == "api_error";
        // Exceeding the context window is a failure of the agent, although the API reports it.
        if from_api && !cause.to_lowercase().contains("prompt is too long") {
            Transcript::infra_error(error)
        } else {
            Transcript::failed(error)
        }
    }
}

impl EventParser for ClaudeCodeParser {
    const HINT: &str = "run it as `claude -p --output-format stream-json --verbose`";

    fn parse_event(&mut self, event: &Value) -> bool {
        match as_str_or_empty(&event["type"]) {
            "assistant" | "user" if event["message"].is_object() => {
                let parent_call = event["parent_tool_use_id"].as_str();
                if parent_call.is_none() {
                    self.has_api_error = event["error"].is_string() || event["is_api_error_message"] == true;
                }
                self.get_or_create_thread(parent_call).add_message(event);
                return true;
            }
            "system" if event["subtype"] == "init" => self.init = event.clone(),
            "result" => self.result = Some(event.clone()),
            _ => {}
        }
        false
    }

    fn finish(self) -> Option<Transcript> {
        // `--output-format json` prints only the result, which omits all tool calls.
        if self.init.is_null() && self.main.messages.is_empty() {
            return None;
        }
        let mut transcript = match &self.result {
            Some(result) => self.parse_result(result),
            None => {
                Transcript { cost_unknown: true, ..Transcript::broken("Claude Code exited without a `result` event") }
            }
        };
        let trajectory = match self.build_trajectory() {
            Ok(trajectory) => trajectory,
            Err(error) => {
                let (usage, cost_unknown) =
                    (self.result.as_ref().map(parse_total_usage).unwrap_or_default(), self.result.is_none());
                return Some(Transcript {
                    usage,
                    cost_unknown,
                    ..Transcript::broken(format!("Claude Code's {error}"))
                });
            }
        };
        transcript.timing.time_to_first_token_ms = self.result.as_ref().and_then(|result| result["ttft_ms"].as_u64());
        transcript.trajectory = Some(trajectory);
        transcript.project_trajectory();
        Some(transcript)
    }
}

/// Returns the session's total usage. Prefers `modelUsage`, which includes subagents, over `usage`, which does not.
fn parse_total_usage(result: &Value) -> Usage {
    let mut total = Usage::default();
    for model in result["modelUsage"].as_object().into_iter().flat_map(|models| models.values()) {
        total += parse_api_usage(&json!({
            "input_tokens": model["inputTokens"],
            "cache_creation_input_tokens": model["cacheCreationInputTokens"],
            "cache_read_input_tokens": model["cacheReadInputTokens"],
            "output_tokens": model["outputTokens"],
        }));
    }
    let total = if total == Usage::default() { parse_api_usage(&result["usage"]) } else { total };
    Usage { cost_usd: result["total_cost_usd"].as_f64().unwrap_or(0.0), ..total }
}

/// Converts an Anthropic usage object, whose `input_tokens` excludes cached tokens.
fn parse_api_usage(usage: &Value) -> Usage {
    Usage {
        input_tokens: sum_tokens(usage, &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]),
        output_tokens: sum_tokens(usage, &["output_tokens"]),
        cache_read_tokens: sum_tokens(usage, &["cache_read_input_tokens"]),
        ..Usage::default()
    }
}
