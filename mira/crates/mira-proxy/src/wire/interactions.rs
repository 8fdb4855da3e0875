//! Gemini's Interactions API.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{
    ApiFormat, ModelReply, RequestTurn, StreamAssembler, TextFragment, ToolResult, append_text, apply_partial_json,
    as_array_or_empty, as_slice_or_singleton, as_str_or_empty, as_u64_or_zero, extract_output_text, extract_text,
    merge_non_null_fields, parse_tool_call, take_field, usage,
};

pub(super) struct Interactions;

impl ApiFormat for Interactions {
    fn parse_turns(&self, request: &Value) -> Vec<RequestTurn> {
        let mut turns = vec![RequestTurn::System(extract_text(&request["system_instruction"]))];
        // The input is a string, the content blocks of one user message, or steps.
        let mut prompts: Vec<_> = request["input"].as_str().map(str::to_owned).into_iter().collect();
        for item in as_slice_or_singleton(&request["input"]) {
            match as_str_or_empty(&item["type"]) {
                "user_input" => turns.push(RequestTurn::User(extract_text(&item["content"]))),
                "system_input" => turns.push(RequestTurn::System(extract_text(&item["content"]))),
                "model_output" | "function_call" => turns.push(RequestTurn::Assistant(extract_text(&item["content"]))),
                "function_result" => turns.push(RequestTurn::ToolResult(parse_tool_result(item))),
                "text" | "image" | "audio" | "video" | "document" => prompts.push(extract_text(item)),
                _ => {}
            }
        }
        turns.extend((!prompts.is_empty()).then(|| RequestTurn::User(prompts.join("\n"))));
        turns
    }

    fn create_assembler(&self) -> Box<dyn StreamAssembler> {
        Box::<InteractionAssembler>::default()
    }

    fn find_text_fragments(&self, event: &Value) -> Vec<TextFragment> {
        let pointers = ["/delta/text", "/delta/arguments", "/delta/content/text"].into_iter();
        let to_fragment = |pointer: &str| TextFragment {
            text_id: format!("{}{pointer}", event["index"]),
            pointer: pointer.to_owned(),
        };
        pointers.filter(|pointer| event.pointer(pointer).is_some_and(Value::is_string)).map(to_fragment).collect()
    }

    fn parse_reply(&self, body: &Value) -> Option<ModelReply> {
        let status = body["status"].as_str()?;
        let mut reply = ModelReply {
            id: as_str_or_empty(&body["id"]).to_owned(),
            model: as_str_or_empty(&body["model"]).to_owned(),
            ..ModelReply::default()
        };
        if matches!(status, "queued" | "in_progress") {
            return Some(reply.into_pending(status));
        }
        // A finished interaction without steps has a format that this parser does not know.
        let steps = body["steps"].as_array().map(Vec::as_slice).or((status != "completed").then_some(&[]))?;
        // A retrieved interaction starts with its input, which may include earlier replies.
        let is_input = |step: &Value| matches!(as_str_or_empty(&step["type"]), "user_input" | "function_result");
        let mut reasoning_texts = Vec::new();
        for step in &steps[steps.iter().rposition(is_input).map_or(0, |index| index + 1)..] {
            let id = as_str_or_empty(&step["id"]);
            match as_str_or_empty(&step["type"]) {
                "model_output" => reply.text.extend(as_array_or_empty(&step["content"]).iter().map(extract_text)),
                "thought" => reasoning_texts.push(extract_text(&step["summary"])),
                kind if kind.ends_with("_result") => reply.hosted_results.push(parse_tool_result(step)),
                kind => {
                    let Some(tool) = kind.strip_suffix("_call") else { continue };
                    let call = parse_tool_call(id, step["name"].as_str().unwrap_or(tool), &step["arguments"]);
                    if tool == "function" { reply.calls.push(call) } else { reply.hosted_calls.push(call) }
                }
            }
        }
        reasoning_texts.retain(|text| !text.is_empty());
        reply =
            ModelReply { reasoning: reasoning_texts.join("\n"), usage: usage::parse_interaction_usage(body), ..reply };
        Some(reply.with_stop_reason(status))
    }
}

fn parse_tool_result(step: &Value) -> ToolResult {
    let (id, name) = (as_str_or_empty(&step["call_id"]), as_str_or_empty(&step["name"]));
    ToolResult::new(id, name, extract_output_text(&step["result"]))
}

#[derive(Default)]
struct InteractionAssembler {
    body: Map<String, Value>,
    steps: BTreeMap<u64, Map<String, Value>>,
    is_finished: bool,
}

impl StreamAssembler for InteractionAssembler {
    fn add_event(&mut self, mut event: Value) {
        let index = as_u64_or_zero(&event["index"]);
        match as_str_or_empty(&take_field(&mut event, "event_type")) {
            "step.start" => merge_non_null_fields(self.steps.entry(index).or_default(), take_field(&mut event, "step")),
            "step.delta" => apply_delta(self.steps.entry(index).or_default(), take_field(&mut event, "delta")),
            "interaction.status_update" => {
                // A stream that waits for the client may end without `interaction.completed`.
                self.is_finished |= as_str_or_empty(&event["status"]).starts_with("requires_");
                merge_non_null_fields(&mut self.body, event);
            }
            kind => {
                self.is_finished |= kind == "interaction.completed";
                merge_non_null_fields(&mut self.body, take_field(&mut event, "interaction"));
            }
        }
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let Self { mut body, steps, is_finished } = *self;
        if body.get("steps").is_none_or(|steps| as_array_or_empty(steps).is_empty()) {
            let steps = steps.into_values().map(|step| apply_partial_json(step, "arguments"));
            body.insert("steps".to_owned(), steps.collect());
        }
        is_finished.then_some(body.into())
    }
}

fn apply_delta(step: &mut Map<String, Value>, mut delta: Value) {
    match as_str_or_empty(&delta["type"]) {
        "arguments_delta" => {
            append_text(step.entry("partial_json").or_insert(Value::Null), as_str_or_empty(&delta["arguments"]));
        }
        "thought_summary" => append_block(step, "summary", take_field(&mut delta, "content")),
        "text" | "image" | "audio" | "video" | "document" => append_block(step, "content", delta),
        kind if kind.ends_with("_call") || kind.ends_with("_result") => merge_non_null_fields(step, delta),
        _ => {}
    }
}

/// Appends `block` to the list in `field`. A fragment of the same type as the last block continues that block.
fn append_block(step: &mut Map<String, Value>, field: &str, block: Value) {
    let Value::Array(blocks) = step.entry(field).or_insert(Value::Array(Vec::new())) else { return };
    match blocks.last_mut().filter(|last| last.is_object() && last["type"] == block["type"]) {
        Some(last) => block["text"].as_str().into_iter().for_each(|fragment| append_text(&mut last["text"], fragment)),
        None => blocks.push(block),
    }
}
