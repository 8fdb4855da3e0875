//! Gemini's `generateContent` API.

use serde_json::{Map, Value, json};

use super::{
    ApiFormat, ModelReply, RequestTurn, StreamAssembler, TextFragment, ToolResult, append_text, as_array_or_empty,
    as_non_empty_str, as_slice_or_singleton, as_str_or_empty, as_u64_or_zero, extract_output_text,
    merge_non_null_fields, parse_tool_call, take_field, take_items, usage,
};
use mira_protocol::metadata_display;
use mira_protocol::trajectory::{StopReason, ToolCall};

/// Streamed parts are sent back as they were received. Beyond this count, adjacent text is merged to bound memory.
const MAX_UNMERGED_PARTS: usize = 4096;
const SEARCH_TOOL: &str = "google_search";
const URL_TOOL: &str = "url_context";
const CODE_TOOL: &str = "code_execution";

pub(super) struct Gemini;

impl ApiFormat for Gemini {
    fn parse_turns(&self, request: &Value) -> Vec<RequestTurn> {
        let mut turns = vec![RequestTurn::System(join_text_parts(
            get_field(request, "systemInstruction", "system_instruction"),
            "\n",
        ))];
        for content in as_slice_or_singleton(&request["contents"]) {
            let results = iter_parts(content).map(|part| get_field(part, "functionResponse", "function_response"));
            turns.extend(results.filter(|result| result.is_object()).map(|result| {
                let (id, name) = (as_str_or_empty(&result["id"]), as_str_or_empty(&result["name"]));
                RequestTurn::ToolResult(ToolResult::new(id, name, extract_result_text(&result["response"])))
            }));
            turns.push(if content["role"] == "model" {
                RequestTurn::Assistant(join_text_parts(content, ""))
            } else {
                RequestTurn::User(join_text_parts(content, "\n"))
            });
        }
        turns
    }

    fn create_assembler(&self) -> Box<dyn StreamAssembler> {
        Box::<CandidateAssembler>::default()
    }

    fn find_text_fragments(&self, event: &Value) -> Vec<TextFragment> {
        let mut fragments = Vec::new();
        for (candidate_index, candidate) in as_array_or_empty(&event["candidates"]).iter().enumerate() {
            for (part_index, part) in
                iter_parts(&candidate["content"]).enumerate().filter(|(_, part)| part["text"].is_string())
            {
                let text_id = format!("{}/{}", as_u64_or_zero(&candidate["index"]), is_thought(part));
                fragments.push(TextFragment {
                    text_id,
                    pointer: format!("/candidates/{candidate_index}/content/parts/{part_index}/text"),
                });
            }
        }
        fragments
    }

    fn parse_reply(&self, body: &Value) -> Option<ModelReply> {
        let candidate = &body["candidates"][0];
        let block_reason = get_block_reason(body);
        if !candidate.is_object() && block_reason.is_none() {
            return None;
        }
        let content = &candidate["content"];
        let convert_call =
            |call: &Value| parse_tool_call(as_str_or_empty(&call["id"]), as_str_or_empty(&call["name"]), &call["args"]);
        let detail = candidate.get("finishMessage").unwrap_or(&body["promptFeedback"]["blockReasonMessage"]);
        let mut reply = ModelReply {
            model: as_str_or_empty(&body["modelVersion"]).to_owned(),
            text: join_text_parts(content, ""),
            reasoning: iter_parts(content)
                .filter(|part| is_thought(part))
                .map(|part| as_str_or_empty(&part["text"]))
                .collect(),
            calls: iter_parts(content).filter_map(|part| part.get("functionCall")).map(convert_call).collect(),
            usage: usage::parse_gemini_usage(body),
            items: vec![json!({"role": "model", "parts": content["parts"]})],
            stop_detail: as_str_or_empty(detail).to_owned(),
            continuation_token: candidate["continuationToken"].as_str().map(str::to_owned),
            ..ModelReply::default()
        };
        add_hosted_tools(&mut reply, candidate);
        reply = reply.with_stop_reason(block_reason.unwrap_or(as_str_or_empty(&candidate["finishReason"])));
        Some(ModelReply { stop_reason: block_reason.map(|_| StopReason::Refused).or(reply.stop_reason), ..reply })
    }
}

#[derive(Default)]
struct CandidateAssembler {
    body: Map<String, Value>,
    candidate: Map<String, Value>,
    parts: Vec<Value>,
    is_finished: bool,
}

impl CandidateAssembler {
    fn add_part(&mut self, part: Value) {
        let is_plain_text = |part: &Value| {
            part["text"].is_string() && part.as_object().is_some_and(|it| it.len() == 1 + usize::from(is_thought(part)))
        };
        let is_full = self.parts.len() >= MAX_UNMERGED_PARTS;
        match self.parts.last_mut() {
            // A stream ends with an empty text part, which is invalid in a later request.
            _ if part["text"] == "" && part.as_object().is_some_and(|fields| fields.len() == 1) => {}
            Some(last)
                if is_full && is_plain_text(last) && is_plain_text(&part) && is_thought(last) == is_thought(&part) =>
            {
                append_text(&mut last["text"], as_str_or_empty(&part["text"]));
            }
            _ => self.parts.push(part),
        }
    }
}

impl StreamAssembler for CandidateAssembler {
    fn add_event(&mut self, mut event: Value) {
        self.is_finished |= get_block_reason(&event).is_some();
        for mut candidate in take_items(&mut event, "candidates") {
            if as_u64_or_zero(&candidate["index"]) == 0 {
                self.is_finished |= candidate["finishReason"].is_string();
                let parts = take_items(&mut take_field(&mut candidate, "content"), "parts");
                parts.into_iter().for_each(|part| self.add_part(part));
                merge_non_null_fields(&mut self.candidate, candidate);
            }
        }
        // Every event contains the cumulative token counts.
        merge_non_null_fields(&mut self.body, event);
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let Self { mut body, mut candidate, parts, is_finished } = *self;
        candidate.insert("content".to_owned(), Value::from_iter([("parts", parts)]));
        body.insert("candidates".to_owned(), vec![candidate].into());
        is_finished.then_some(body.into())
    }
}

/// Adds the tools that Gemini ran. Searches and fetches appear as parts only on request, and always as metadata.
fn add_hosted_tools(reply: &mut ModelReply, candidate: &Value) {
    for part in iter_parts(&candidate["content"]) {
        if let Some(code) = part.get("executableCode") {
            reply.hosted_calls.push(parse_tool_call(as_str_or_empty(&code["id"]), CODE_TOOL, code));
        } else if let Some(result) = part.get("codeExecutionResult") {
            let output = extract_output_text(result.get("output").unwrap_or(&result["outcome"]));
            reply.hosted_results.push(ToolResult::new(as_str_or_empty(&result["id"]), CODE_TOOL, output));
        } else if let Some(call) = part.get("toolCall") {
            reply.hosted_calls.push(parse_tool_call(as_str_or_empty(&call["id"]), &get_tool_name(call), &call["args"]));
        } else if let Some(result) = part.get("toolResponse") {
            let output = extract_output_text(&result["response"]);
            reply.hosted_results.push(ToolResult::new(as_str_or_empty(&result["id"]), &get_tool_name(result), output));
        }
    }
    let urls = as_array_or_empty(&candidate["urlContextMetadata"]["urlMetadata"]).iter();
    let metadata = [
        (SEARCH_TOOL, "queries", as_array_or_empty(&candidate["groundingMetadata"]["webSearchQueries"]).to_vec()),
        (URL_TOOL, "urls", urls.map(|url| url["retrievedUrl"].clone()).collect()),
    ];
    for (tool, argument, values) in metadata {
        if !values.is_empty() && !reply.hosted_calls.iter().any(|call| call.function_name == tool) {
            reply.hosted_calls.push(ToolCall::new("", tool, json!({argument: values})));
        }
    }
}

fn get_tool_name(call: &Value) -> String {
    let kind = as_str_or_empty(&call["toolType"]).to_ascii_lowercase();
    if kind.starts_with(SEARCH_TOOL) { SEARCH_TOOL.to_owned() } else { kind }
}

/// Returns a field by its camelCase or snake_case name; requests may use either.
fn get_field<'a>(object: &'a Value, camel: &str, snake: &str) -> &'a Value {
    object.get(camel).unwrap_or(&object[snake])
}

fn iter_parts(content: &Value) -> impl Iterator<Item = &Value> {
    as_slice_or_singleton(&content["parts"]).iter()
}

fn is_thought(part: &Value) -> bool {
    part["thought"] == true
}

fn get_block_reason(body: &Value) -> Option<&str> {
    as_non_empty_str(&body["promptFeedback"]["blockReason"])
}

fn join_text_parts(content: &Value, separator: &str) -> String {
    let texts = iter_parts(content).filter(|part| !is_thought(part)).filter_map(|part| {
        let has_media =
            ["inlineData", "inline_data", "fileData", "file_data"].iter().any(|name| part[name].is_object());
        part["text"].as_str().or(has_media.then_some("[media]"))
    });
    texts.collect::<Vec<_>>().join(separator)
}

/// Extracts the text of a tool result. Results must be objects, so clients wrap plain values in a single field.
fn extract_result_text(response: &Value) -> String {
    let is_wrapped = response.as_object().is_some_and(|fields| fields.len() == 1);
    let plain = ["output", "result", "return_value"].iter().find_map(|name| response.get(name));
    metadata_display(plain.filter(|_| is_wrapped).unwrap_or(response))
}
