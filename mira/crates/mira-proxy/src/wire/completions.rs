//! OpenAI's Chat Completions API, as implemented by OpenAI and compatible servers.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

use super::{
    ApiFormat, ModelReply, RequestTurn, StreamAssembler, TextFragment, ToolResult, append_text, as_array_or_empty,
    as_non_empty_str, as_str_or_empty, as_u64_or_zero, convert_tool_call, extract_output_text, extract_text,
    merge_non_null_fields, parse_message_turns, parse_tool_call, remove_empty_fields, take_field, take_items, usage,
};
use mira_protocol::chat_message::{ChatMessage, split_inline_reasoning};

/// The message fields that are streamed in fragments. The last two are third-party extensions.
const STREAMED_TEXT_FIELDS: [&str; 4] = ["content", "refusal", "reasoning_content", "reasoning"];
/// The kinds of tool call, each with the field that contains its arguments.
const TOOL_CALL_KINDS: [(&str, &str); 2] = [("function", "arguments"), ("custom", "input")];
/// The fields of OpenRouter's `reasoning_details` that are streamed in fragments.
const REASONING_DETAIL_FIELDS: [&str; 2] = ["text", "summary"];

pub(super) struct Completions;

impl ApiFormat for Completions {
    fn parse_turns(&self, request: &Value) -> Vec<RequestTurn> {
        parse_message_turns(&request["messages"])
    }

    fn create_assembler(&self) -> Box<dyn StreamAssembler> {
        Box::<CompletionAssembler>::default()
    }

    fn find_text_fragments(&self, event: &Value) -> Vec<TextFragment> {
        let mut fragments = Vec::new();
        for (choice_index, choice) in as_array_or_empty(&event["choices"]).iter().enumerate() {
            let delta = &choice["delta"];
            let mut add_fragment = |text_id: &str, pointer: String| {
                if delta.pointer(&pointer).is_some_and(Value::is_string) {
                    let text_id = format!("{}/{text_id}", choice["index"]);
                    fragments
                        .push(TextFragment { text_id, pointer: format!("/choices/{choice_index}/delta{pointer}") });
                }
            };
            STREAMED_TEXT_FIELDS.into_iter().for_each(|field| add_fragment(field, format!("/{field}")));
            add_fragment("function_call", "/function_call/arguments".to_owned());
            for index in 0..as_array_or_empty(&delta["content"]).len() {
                add_fragment("content", format!("/content/{index}/text"));
                add_fragment("thinking", format!("/content/{index}/thinking/0/text"));
            }
            for index in 0..as_array_or_empty(&delta["reasoning_details"]).len() {
                for field in REASONING_DETAIL_FIELDS {
                    add_fragment(field, format!("/reasoning_details/{index}/{field}"));
                }
            }
            for (index, call) in as_array_or_empty(&delta["tool_calls"]).iter().enumerate() {
                // Some compatible servers distinguish calls only by id.
                let call_id = call.get("index").filter(|index| !index.is_null()).unwrap_or(&call["id"]);
                for (kind, field) in TOOL_CALL_KINDS {
                    add_fragment(&format!("{kind}/{call_id}"), format!("/tool_calls/{index}/{kind}/{field}"));
                }
            }
        }
        fragments
    }

    fn parse_reply(&self, body: &Value) -> Option<ModelReply> {
        let choice = &body["choices"][0];
        let item = Some(&choice["message"]).filter(|message| message.is_object())?;
        let message = ChatMessage::parse(item);
        let blocks = message.content.iter().copied().chain(item["audio"].get("transcript"));
        let text = blocks.map(extract_text).collect::<Vec<_>>().join("\n");
        let mut reply = ModelReply {
            model: as_str_or_empty(&body["model"]).to_owned(),
            reasoning: message.reasoning,
            calls: message.tool_calls.iter().map(convert_tool_call).collect(),
            usage: usage::parse_openai_usage(body),
            items: vec![remove_empty_fields(item.clone())],
            ..ModelReply::default()
        };
        match split_inline_reasoning(&text) {
            Some((reasoning, answer)) => {
                reply.reasoning.push_str(reasoning);
                reply.text = answer.to_owned();
            }
            None => reply.text = text,
        }
        // Groq reports the tools that it ran in this field.
        for tool in as_array_or_empty(&item["executed_tools"]) {
            let name = as_str_or_empty(&tool["type"]);
            reply.hosted_calls.push(parse_tool_call("", name, &tool["arguments"]));
            reply.hosted_results.push(ToolResult::new("", name, extract_output_text(&tool["output"])));
        }
        Some(reply.with_stop_reason(as_str_or_empty(&choice["finish_reason"])))
    }
}

#[derive(Default)]
struct CompletionAssembler {
    body: Map<String, Value>,
    message: Map<String, Value>,
    /// The text of Mistral's `thinking` content chunks.
    thinking: String,
    audio_transcript: String,
    reasoning_details: Vec<Value>,
    executed_tools: BTreeMap<u64, Map<String, Value>>,
    calls: Vec<Value>,
    /// For each `index` in the deltas, the index in `calls` of the latest call that used it.
    call_indices: HashMap<u64, usize>,
    /// The index in `calls` for each pair of `index` and id.
    call_indices_by_id: HashMap<(u64, String), usize>,
    finish_reason: Option<String>,
    has_choice: bool,
    has_done_marker: bool,
}

impl CompletionAssembler {
    fn append_to_field(&mut self, field: &str, fragment: &str) {
        append_text(self.message.entry(field).or_insert(Value::Null), fragment);
    }

    fn add_delta(&mut self, mut delta: Value) {
        for field in STREAMED_TEXT_FIELDS {
            delta[field].as_str().into_iter().for_each(|fragment| self.append_to_field(field, fragment));
        }
        for chunk in as_array_or_empty(&delta["content"]) {
            chunk["text"].as_str().into_iter().for_each(|fragment| self.append_to_field("content", fragment));
            self.thinking.push_str(&extract_text(&chunk["thinking"]));
        }
        self.audio_transcript.push_str(as_str_or_empty(&delta["audio"]["transcript"]));
        take_items(&mut delta, "reasoning_details").into_iter().for_each(|detail| self.add_reasoning_detail(detail));
        take_items(&mut delta, "tool_calls").into_iter().for_each(|call| self.add_tool_call_delta(call));
        if delta["function_call"].is_object() {
            self.add_tool_call_delta(json!({"function": delta["function_call"]}));
        }
        for tool in take_items(&mut delta, "executed_tools") {
            merge_non_null_fields(self.executed_tools.entry(as_u64_or_zero(&tool["index"])).or_default(), tool);
        }
        if delta["extra_content"].is_object() {
            self.message.insert("extra_content".to_owned(), take_field(&mut delta, "extra_content"));
        }
    }

    /// Merges `detail` into the previous one if it continues that text. Encrypted details are never merged.
    fn add_reasoning_detail(&mut self, mut detail: Value) {
        let is_continuation = |last: &&mut Value| {
            detail["data"].is_null() && last["type"] == detail["type"] && last["index"] == detail["index"]
        };
        let Some(Value::Object(last)) = self.reasoning_details.last_mut().filter(is_continuation) else {
            return self.reasoning_details.push(detail);
        };
        for field in REASONING_DETAIL_FIELDS {
            if let Some(fragment) = take_field(&mut detail, field).as_str() {
                append_text(last.entry(field).or_insert(Value::Null), fragment);
            }
        }
        detail.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| field != ""));
        merge_non_null_fields(last, detail);
    }

    fn add_tool_call_delta(&mut self, mut delta: Value) {
        let (index, id) = (as_u64_or_zero(&delta["index"]), as_str_or_empty(&delta["id"]).to_owned());
        let started = if id.is_empty() {
            self.call_indices.get(&index)
        } else {
            self.call_indices_by_id.get(&(index, id.clone()))
        };
        let call_index = started.copied().unwrap_or_else(|| {
            let is_custom = delta["type"] == "custom" || delta["function"].is_null() && delta["custom"].is_object();
            let (kind, field) = TOOL_CALL_KINDS[usize::from(is_custom)];
            self.calls.push(json!({"id": id, "type": kind, kind: {"name": "", field: ""}}));
            self.call_indices.insert(index, self.calls.len() - 1);
            self.call_indices_by_id.insert((index, id), self.calls.len() - 1);
            self.calls.len() - 1
        });
        let call = &mut self.calls[call_index];
        let (kind, field) = TOOL_CALL_KINDS[usize::from(call["type"] == "custom")];
        if let Some(name) = as_non_empty_str(&delta[kind]["name"]) {
            call[kind]["name"] = name.into();
        }
        match &delta[kind][field] {
            arguments @ Value::Object(_) => call[kind][field] = arguments.to_string().into(),
            fragment => append_text(&mut call[kind][field], as_str_or_empty(fragment)),
        }
        // Gemini sends its thought signature here, and rejects a later request without it.
        if delta["extra_content"].is_object() {
            call["extra_content"] = take_field(&mut delta, "extra_content");
        }
    }
}

impl StreamAssembler for CompletionAssembler {
    fn add_event(&mut self, mut event: Value) {
        self.has_done_marker |= event == "[DONE]";
        for mut choice in take_items(&mut event, "choices") {
            if as_u64_or_zero(&choice["index"]) == 0 {
                self.has_choice = true;
                if let Some(reason) = as_non_empty_str(&choice["finish_reason"]) {
                    self.finish_reason = Some(reason.to_owned());
                }
                // Moonshot reports usage in the last choice.
                if choice["usage"].is_object() {
                    self.body.insert("usage".to_owned(), take_field(&mut choice, "usage"));
                }
                self.add_delta(take_field(&mut choice, "delta"));
            }
        }
        // Azure's content filter events have an empty model name.
        event.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| field != ""));
        merge_non_null_fields(&mut self.body, event);
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let Self { mut body, message, thinking, audio_transcript, finish_reason, .. } = *self;
        if !self.has_choice || (finish_reason.is_none() && !self.has_done_marker) {
            return None;
        }
        let mut message = Value::from(message);
        message["role"] = "assistant".into();
        message["tool_calls"] = self.calls.into();
        message["reasoning_details"] = self.reasoning_details.into();
        message["executed_tools"] = self.executed_tools.into_values().collect();
        if !thinking.is_empty() {
            let reasoning = json!({"type": "thinking", "thinking": [{"type": "text", "text": thinking}]});
            message["content"] = json!([reasoning, {"type": "text", "text": as_str_or_empty(&message["content"])}]);
        }
        if !audio_transcript.is_empty() {
            message["audio"] = json!({"transcript": audio_transcript});
        }
        let choice = Value::from_iter([("message", message), ("finish_reason", finish_reason.into())]);
        body.insert("choices".to_owned(), vec![choice].into());
        Some(body.into())
    }
}
