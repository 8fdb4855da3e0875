//! Parses the events of `codex exec --json`.

use std::collections::HashMap;

use serde_json::Value;

use super::event_reader::EventParser;
use super::{as_str_or_empty, sum_tokens};
use crate::{Price, Recorder, RunCx, Transcript, Usage};
use mira_protocol::collect_map;
use mira_protocol::trajectory::{Agent, ObservationResult, Step, StepContent, StepSource, chat_content};

/// Substrings that identify a provider or network error. Codex reports no error kind for a failed turn.
const OUTAGE_PATTERNS: [&str; 11] = [
    "stream error",
    "stream disconnected",
    "error sending request",
    "connection failed",
    "unexpected status",
    "retry limit",
    "rate limit",
    "usage limit",
    "quota",
    "high demand",
    "at capacity",
];

pub(super) struct CodexParser {
    recorder: Recorder,
    price: Option<Price>,
    thread_id: Option<String>,
    /// Buffered reasoning, which is attached to the next message or tool call.
    pending_reasoning: Vec<String>,
    /// Maps the id of each started but incomplete item to its call id in the trajectory.
    pending_calls: HashMap<String, String>,
    answer: String,
    usage: Usage,
    last_error: String,
    /// The result of the latest turn, or `None` if it has not ended.
    turn_result: Option<Result<(), String>>,
    has_events: bool,
}

impl CodexParser {
    pub fn new(cx: &RunCx) -> Self {
        let model_name = Some(cx.target.model.clone()).filter(|model| !model.is_empty());
        Self {
            recorder: Recorder::for_agent(Agent::new("codex", "").with_model(model_name)),
            price: cx.price(),
            thread_id: None,
            pending_reasoning: Vec::new(),
            pending_calls: HashMap::new(),
            answer: String::new(),
            usage: Usage::default(),
            last_error: String::new(),
            turn_result: None,
            has_events: false,
        }
    }

    fn read_item(&mut self, item: &Value, completed: bool) {
        match as_str_or_empty(&item["type"]) {
            "reasoning" if completed => self.pending_reasoning.push(as_str_or_empty(&item["text"]).to_owned()),
            "agent_message" if completed => {
                as_str_or_empty(&item["text"]).clone_into(&mut self.answer);
                self.record_agent_step(as_str_or_empty(&item["text"]));
            }
            "reasoning" | "agent_message" | "error" | "todo_list" => {}
            _ => self.read_call(item, completed),
        }
    }

    /// Records `item` as a tool call. Unknown item types are included, so that scorers see every action.
    fn read_call(&mut self, item: &Value, completed: bool) {
        let id = self.pending_calls.remove(as_str_or_empty(&item["id"])).unwrap_or_else(|| {
            if !self.pending_reasoning.is_empty() {
                self.record_agent_step("");
            }
            match as_str_or_empty(&item["type"]) {
                "mcp_tool_call" => self.recorder.tool_call(as_str_or_empty(&item["tool"]), item["arguments"].clone()),
                kind => self.recorder.tool_call(kind, extract_arguments(item)),
            }
        });
        if completed {
            let extra =
                ["exit_code", "status"].into_iter().filter_map(|name| Some((name.into(), item.get(name)?.clone())));
            let mut result = ObservationResult::new(id, extract_result(item));
            result.extra = collect_map(extra);
            self.recorder.record_observation(result);
        } else {
            self.pending_calls.insert(as_str_or_empty(&item["id"]).to_owned(), id);
        }
    }

    fn record_agent_step(&mut self, message: &str) {
        let reasoning_content =
            (!self.pending_reasoning.is_empty()).then(|| std::mem::take(&mut self.pending_reasoning).join("\n"));
        self.recorder.step(Step::new(0, StepSource::Agent, message).with_reasoning(reasoning_content));
    }
}

fn extract_arguments(item: &Value) -> Value {
    const NON_ARGUMENT_FIELDS: [&str; 5] = ["id", "type", "status", "aggregated_output", "exit_code"];
    let mut fields = item.as_object().cloned().unwrap_or_default();
    fields.retain(|name, _| !NON_ARGUMENT_FIELDS.contains(&name.as_str()));
    fields.into()
}

fn extract_result(item: &Value) -> StepContent {
    match (item["aggregated_output"].as_str(), item["exit_code"].as_i64()) {
        (Some(output), None | Some(0)) => output.into(),
        (Some(output), Some(code)) => format!("{output}[exit code {code}]").into(),
        (None, _) => {
            let candidates = [&item["error"]["message"], &item["result"]["content"], &item["status"]];
            candidates.into_iter().find(|value| !value.is_null()).map(chat_content).unwrap_or_default()
        }
    }
}

impl EventParser for CodexParser {
    const HINT: &str = "run it as `codex exec --json`";

    fn parse_event(&mut self, event: &Value) -> bool {
        let kind = as_str_or_empty(&event["type"]);
        match kind {
            "thread.started" => self.thread_id = event["thread_id"].as_str().map(str::to_owned),
            "turn.started" => self.turn_result = None,
            "item.started" | "item.completed" => self.read_item(&event["item"], kind == "item.completed"),
            "turn.completed" => {
                let usage = &event["usage"];
                self.usage += Usage {
                    input_tokens: sum_tokens(usage, &["input_tokens"]),
                    output_tokens: sum_tokens(usage, &["output_tokens"]),
                    cache_read_tokens: sum_tokens(usage, &["cached_input_tokens"]),
                    reasoning_tokens: sum_tokens(usage, &["reasoning_output_tokens"]),
                    cost_usd: 0.0,
                };
                self.turn_result = Some(Ok(()));
            }
            "turn.failed" => self.turn_result = Some(Err(as_str_or_empty(&event["error"]["message"]).to_owned())),
            // Codex may still recover from this error.
            "error" => as_str_or_empty(&event["message"]).clone_into(&mut self.last_error),
            _ => return false,
        }
        self.has_events = true;
        kind.starts_with("item.")
    }

    fn finish(mut self) -> Option<Transcript> {
        let mut transcript = match self.turn_result.unwrap_or(Err(self.last_error)) {
            Ok(()) => Transcript::response(self.answer),
            Err(error) if error.is_empty() => Transcript::broken("Codex exited without a `turn.completed` event"),
            Err(error) if OUTAGE_PATTERNS.iter().any(|pattern| error.to_lowercase().contains(pattern)) => {
                Transcript::infra_error(format!("Codex: {error}"))
            }
            Err(error) => Transcript::failed(format!("Codex: {error}")),
        };
        // Codex reports token counts but no cost.
        match self.price {
            Some(price) => self.usage.cost_usd = price.cost(&self.usage, 0),
            None => transcript.cost_unknown = self.usage.total_tokens() > 0,
        }
        let mut trajectory = self.recorder.trajectory();
        trajectory.session_id = self.thread_id;
        trajectory.final_metrics = Some(self.usage.into());
        transcript.trajectory = Some(trajectory);
        transcript.project_trajectory();
        self.has_events.then_some(transcript)
    }
}
