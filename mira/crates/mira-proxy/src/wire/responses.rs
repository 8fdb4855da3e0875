//! OpenAI's Responses API.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    ApiFormat, ModelReply, RequestTurn, StreamAssembler, TextFragment, ToolResult, as_array_or_empty, as_non_empty_str,
    as_str_or_empty, build_turn, extract_output_text, extract_text, parse_tool_call, take_field, usage,
};
use mira_protocol::trajectory::StopReason;

/// The fields in which the different kinds of item contain a tool's output.
const OUTPUT_FIELDS: [&str; 5] = ["output", "outputs", "results", "tools", "result"];

pub(super) struct Responses;

impl ApiFormat for Responses {
    fn parse_turns(&self, request: &Value) -> Vec<RequestTurn> {
        let parse_turn = |item: &Value| match as_str_or_empty(&item["type"]) {
            "" | "message" => Some(build_turn(as_str_or_empty(&item["role"]), extract_text(&item["content"]))),
            kind if kind.ends_with("_call") => Some(RequestTurn::Assistant(String::new())),
            kind if kind.ends_with("_output") => {
                // `local_shell_call_output` has the call's id in `id`.
                let id = as_str_or_empty(item.get("call_id").unwrap_or(&item["id"]));
                let text = match kind {
                    "function_call_output" | "custom_tool_call_output" | "computer_call_output" => {
                        extract_text(&item["output"])
                    }
                    _ => find_output(item).unwrap_or_default(),
                };
                Some(RequestTurn::ToolResult(ToolResult::new(id, "", text)))
            }
            _ => None,
        };
        let system = RequestTurn::System(extract_text(&request["instructions"]));
        let prompt = request["input"].as_str().map(|text| RequestTurn::User(text.to_owned()));
        let turns = as_array_or_empty(&request["input"]).iter().filter_map(parse_turn);
        [system].into_iter().chain(prompt).chain(turns).collect()
    }

    fn create_assembler(&self) -> Box<dyn StreamAssembler> {
        Box::<ResponseAssembler>::default()
    }

    fn find_text_fragments(&self, event: &Value) -> Vec<TextFragment> {
        let fragment = || TextFragment {
            text_id: ["type", "output_index", "content_index", "summary_index"]
                .map(|name| event[name].to_string())
                .join("/"),
            pointer: "/delta".to_owned(),
        };
        event["delta"].is_string().then(fragment).into_iter().collect()
    }

    fn parse_reply(&self, body: &Value) -> Option<ModelReply> {
        let items = body["output"].as_array()?;
        let status = as_str_or_empty(&body["status"]);
        let mut reply = ModelReply {
            id: as_str_or_empty(&body["id"]).to_owned(),
            model: as_str_or_empty(&body["model"]).to_owned(),
            ..ModelReply::default()
        };
        if matches!(status, "queued" | "in_progress") {
            return Some(reply.into_pending(status));
        }
        let outputs = items.iter().filter(|item| as_str_or_empty(&item["type"]).ends_with("_output"));
        let answered_ids: HashSet<_> = outputs.filter_map(|item| item["call_id"].as_str()).collect();
        let (mut texts, mut reasoning_texts) = (Vec::new(), Vec::new());
        for item in items {
            match as_str_or_empty(&item["type"]) {
                "message" if item["phase"] == "commentary" => reasoning_texts.push(extract_text(&item["content"])),
                "message" => texts.push(extract_text(&item["content"])),
                "reasoning" => {
                    let blocks = as_array_or_empty(&item["summary"]).iter().chain(as_array_or_empty(&item["content"]));
                    reasoning_texts.extend(blocks.map(extract_text));
                }
                kind => add_tool_item(&mut reply, kind, item, &answered_ids),
            }
        }
        reply = ModelReply {
            text: texts.join("\n"),
            reasoning: reasoning_texts.join("\n"),
            usage: usage::parse_openai_usage(body),
            items: items.clone(),
            ..reply
        };
        reply = reply.with_stop_reason(as_non_empty_str(&body["incomplete_details"]["reason"]).unwrap_or(status));
        if status == "incomplete" && reply.stop_reason.is_none_or(|reason| !reason.is_incomplete()) {
            reply.stop_reason = Some(StopReason::Other);
        }
        Some(reply)
    }
}

/// Adds `item` to `reply` if it is a tool call or a tool's output.
fn add_tool_item(reply: &mut ModelReply, kind: &str, item: &Value, answered_ids: &HashSet<&str>) {
    let call_id = as_non_empty_str(&item["call_id"]);
    if let Some(tool) = kind.strip_suffix("_output") {
        let output = find_output(item).unwrap_or_default();
        reply.hosted_results.push(ToolResult::new(call_id.unwrap_or_default(), tool.trim_end_matches("_call"), output));
        return;
    }
    let Some(tool) = kind.strip_suffix("_call").or((kind == "program").then_some(kind)) else { return };
    let arguments = ["arguments", "input", "action", "operation"].iter().find_map(|field| item.get(field)).cloned();
    let arguments = arguments.or_else(|| ["code", "queries"].iter().find_map(|&it| Some(json!({it: item.get(it)?}))));
    let id = call_id.unwrap_or(as_str_or_empty(&item["id"]));
    let call = parse_tool_call(id, item["name"].as_str().unwrap_or(tool), &arguments.unwrap_or_default());
    let is_hosted = matches!(tool, "clock" | "program")
        || item["execution"] == "server"
        || call_id.map_or(!matches!(tool, "function" | "custom_tool"), |id| answered_ids.contains(id));
    if !is_hosted {
        return reply.calls.push(call);
    }
    // The result of an image generation is the image in base64.
    let output = find_output(item).filter(|_| tool != "image_generation");
    reply.hosted_results.extend(output.map(|output| ToolResult::new(id, &call.function_name, output)));
    reply.hosted_calls.push(call);
}

fn find_output(item: &Value) -> Option<String> {
    OUTPUT_FIELDS.iter().map(|field| &item[field]).find(|output| !output.is_null()).map(extract_output_text)
}

#[derive(Default)]
struct ResponseAssembler {
    response: Value,
    items: Vec<Value>,
}

impl StreamAssembler for ResponseAssembler {
    fn add_event(&mut self, mut event: Value) {
        match as_str_or_empty(&event["type"]) {
            "response.output_item.done" => self.items.push(take_field(&mut event, "item")),
            "response.completed" | "response.incomplete" => self.response = take_field(&mut event, "response"),
            _ => {}
        }
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let Value::Object(mut body) = self.response else { return None };
        // Some servers send the output items only as individual events.
        if body.get("output").is_none_or(|output| as_array_or_empty(output).is_empty()) {
            body.insert("output".to_owned(), self.items.into());
        }
        Some(body.into())
    }
}
