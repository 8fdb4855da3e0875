//! Parses JSON events that have no fixed schema.

use serde_json::Value;

use super::event_reader::EventParser;
use super::{parse_number, sum_tokens};
use crate::{Recorder, RunCx, Transcript, Usage, metadata_display};
use mira_protocol::trajectory::{Step, ToolCall, chat_content};
use mira_protocol::transcript::Unobserved;

/// Fields that contain the response. Within one object, later entries take precedence.
const ANSWER_FIELDS: [&str; 3] = ["text", "response", "final_response"];
const RESULT_FIELDS: [&str; 3] = ["output", "result", "content"];
const CALL_ID_FIELDS: [&str; 3] = ["tool_use_id", "tool_call_id", "call_id"];

pub(super) struct GenericEventParser {
    recorder: Recorder,
    usage: Usage,
    answer: String,
    call_count: usize,
    has_events: bool,
    /// Which usage values any event reported.
    reported: CountedUsage,
}

/// The tool calls and tool results in one event.
#[derive(Default)]
struct EventToolActivity<'a> {
    calls: Vec<ToolCall>,
    results: Vec<(String, &'a Value)>,
}

/// Which usage values an enclosing object reported, so that a nested breakdown is not counted twice.
#[derive(Clone, Copy, Default)]
struct CountedUsage {
    tokens: bool,
    cost: bool,
}

impl GenericEventParser {
    pub fn new(cx: &RunCx) -> Self {
        let recorder = Recorder::new(&cx.target.label, "");
        let (usage, reported) = (Usage::default(), CountedUsage::default());
        Self { recorder, usage, answer: String::new(), call_count: 0, has_events: false, reported }
    }

    fn visit_value<'a>(&mut self, value: &'a Value, mut counted: CountedUsage, activity: &mut EventToolActivity<'a>) {
        let fields = match value {
            Value::Array(items) => return items.iter().for_each(|item| self.visit_value(item, counted, activity)),
            Value::Object(fields) => fields,
            _ => return,
        };
        self.add_usage(value, &mut counted);
        let find_first_field =
            |names: &[&str]| names.iter().find_map(|name| fields.get(*name).filter(|field| !field.is_null()));
        let id = find_first_field(&CALL_ID_FIELDS).map(metadata_display);
        let result = find_first_field(&RESULT_FIELDS);
        // Tool inputs and outputs are not searched for a response or for usage.
        if let (Some(name), Some(input)) = (value["name"].as_str(), fields.get("input")) {
            self.call_count += 1;
            let id = id
                .or(find_first_field(&["id"]).map(metadata_display))
                .unwrap_or_else(|| format!("call_{}", self.call_count));
            activity.results.extend(result.map(|result| (id.clone(), result)));
            activity.calls.push(ToolCall::new(id, name, input.clone()));
            self.add_usage(&value["usage"], &mut counted);
        } else if let Some(tool_result) = id.zip(result) {
            activity.results.push(tool_result);
        } else {
            fields.values().for_each(|field| self.visit_value(field, counted, activity));
            if let Some(answer) = ANSWER_FIELDS.iter().rev().find_map(|name| value[name].as_str()) {
                answer.clone_into(&mut self.answer);
            }
        }
    }

    fn add_usage(&mut self, block: &Value, counted: &mut CountedUsage) {
        if !counted.tokens && parse_number(&block["input_tokens"]).or(parse_number(&block["output_tokens"])).is_some() {
            (counted.tokens, self.reported.tokens) = (true, true);
            self.usage += Usage {
                input_tokens: sum_tokens(block, &["input_tokens"]),
                output_tokens: sum_tokens(block, &["output_tokens"]),
                cache_read_tokens: sum_tokens(block, &["cache_read_tokens"]),
                reasoning_tokens: sum_tokens(block, &["reasoning_tokens"]),
                cost_usd: 0.0,
            };
        }
        if let Some(cost) = parse_number(&block["cost"]).or(parse_number(&block["cost_usd"])).filter(|_| !counted.cost)
        {
            (counted.cost, self.reported.cost) = (true, true);
            self.usage.cost_usd += cost;
        }
    }
}

impl EventParser for GenericEventParser {
    const HINT: &str = "write one JSON object on each line";

    fn parse_event(&mut self, event: &Value) -> bool {
        self.has_events = true;
        let mut activity = EventToolActivity::default();
        self.visit_value(event, CountedUsage::default(), &mut activity);
        let added = !activity.calls.is_empty() || !activity.results.is_empty();
        if !activity.calls.is_empty() {
            self.recorder.step(Step::default().with_tool_calls(activity.calls));
        }
        for (id, result) in activity.results {
            self.recorder.tool_result(id, chat_content(result));
        }
        added
    }

    fn finish(self) -> Option<Transcript> {
        self.recorder.agent(self.answer);
        let mut trajectory = self.recorder.trajectory();
        trajectory.final_metrics = Some(self.usage.into());
        // The cost can be computed from the tokens and the target's price.
        let CountedUsage { tokens, cost } = self.reported;
        let unobserved = Unobserved { tool_calls: false, tokens: !tokens, cost: !tokens && !cost };
        self.has_events.then(|| Transcript { unobserved, ..Transcript::from_trajectory(trajectory) })
    }
}
