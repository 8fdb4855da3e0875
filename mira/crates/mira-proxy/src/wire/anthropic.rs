//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    ApiFormat, ModelReply, RequestTurn, StreamAssembler, TextFragment, ToolResult, append_text, apply_partial_json,
    as_str_or_empty, as_u64_or_zero, convert_tool_call, extract_output_text, extract_text, merge_non_null_fields,
    parse_message_turns, take_field, usage,
};
use mira_protocol::chat_message::ChatMessage;

/// The fields of a block that are streamed in fragments.
const STREAMED_TEXT_FIELDS: [&str; 4] = ["text", "thinking", "partial_json", "signature"];

pub(super) struct Anthropic;

impl ApiFormat for Anthropic {
    fn parse_turns(&self, request: &Value) -> Vec<RequestTurn> {
        let system = RequestTurn::System(extract_text(&request["system"]));
        [system].into_iter().chain(parse_message_turns(&request["messages"])).collect()
    }

    fn create_assembler(&self) -> Box<dyn StreamAssembler> {
        Box::<MessageAssembler>::default()
    }

    fn find_text_fragments(&self, event: &Value) -> Vec<TextFragment> {
        let fragment =
            |field| TextFragment { text_id: format!("{}/{field}", event["index"]), pointer: format!("/delta/{field}") };
        STREAMED_TEXT_FIELDS.into_iter().filter(|field| event["delta"][field].is_string()).map(fragment).collect()
    }

    fn parse_reply(&self, body: &Value) -> Option<ModelReply> {
        let content = body["content"].as_array()?;
        let message = ChatMessage::parse(body);
        let convert_calls = |is_hosted: bool| {
            message.tool_calls.iter().filter(|call| call.is_hosted == is_hosted).map(convert_tool_call).collect()
        };
        let results = message.tool_results.iter();
        let reply = ModelReply {
            model: as_str_or_empty(&body["model"]).to_owned(),
            // Citations split one paragraph into several blocks.
            text: message.content.iter().map(|block| as_str_or_empty(&block["text"])).collect(),
            calls: convert_calls(false),
            hosted_calls: convert_calls(true),
            hosted_results: results.map(|it| ToolResult::new(&it.id, "", extract_output_text(it.content))).collect(),
            reasoning: message.reasoning,
            usage: usage::parse_anthropic_usage(&body["usage"]),
            items: vec![json!({"role": "assistant", "content": content})],
            stop_detail: as_str_or_empty(&body["stop_details"]["explanation"]).to_owned(),
            ..ModelReply::default()
        };
        Some(reply.with_stop_reason(as_str_or_empty(&body["stop_reason"])))
    }
}

#[derive(Default)]
struct MessageAssembler {
    body: Map<String, Value>,
    usage: Map<String, Value>,
    blocks: BTreeMap<u64, Map<String, Value>>,
    is_finished: bool,
}

impl StreamAssembler for MessageAssembler {
    fn add_event(&mut self, mut event: Value) {
        let index = as_u64_or_zero(&event["index"]);
        match as_str_or_empty(&take_field(&mut event, "type")) {
            "message_start" => {
                let mut message = take_field(&mut event, "message");
                merge_non_null_fields(&mut self.usage, take_field(&mut message, "usage"));
                merge_non_null_fields(&mut self.body, message);
            }
            "content_block_start" => {
                let block = take_field(&mut event, "content_block");
                // After a server-side fallback, `message_start` has named a model that did not write the reply.
                if block["type"] == "fallback" {
                    merge_non_null_fields(&mut self.body, json!({"model": block["to"]["model"]}));
                }
                merge_non_null_fields(self.blocks.entry(index).or_default(), block);
            }
            "content_block_delta" => {
                let (block, mut delta) = (self.blocks.entry(index).or_default(), take_field(&mut event, "delta"));
                for field in STREAMED_TEXT_FIELDS {
                    if let Some(fragment) = delta[field].as_str() {
                        append_text(block.entry(field).or_insert(Value::Null), fragment);
                    }
                }
                if take_field(&mut delta, "type") == "compaction_delta" {
                    merge_non_null_fields(block, delta);
                }
            }
            "message_delta" => {
                merge_non_null_fields(&mut self.body, take_field(&mut event, "delta"));
                // The token counts are cumulative, not incremental.
                merge_non_null_fields(&mut self.usage, take_field(&mut event, "usage"));
            }
            "message_stop" => self.is_finished = true,
            _ => {}
        }
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let Self { mut body, usage, blocks, is_finished } = *self;
        let content = blocks.into_values().map(|block| apply_partial_json(block, "input"));
        body.insert("content".to_owned(), content.collect());
        body.insert("usage".to_owned(), usage.into());
        is_finished.then_some(body.into())
    }
}
