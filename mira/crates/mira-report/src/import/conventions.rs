//! Reads model and tool calls from spans that follow the GenAI or the OpenInference conventions.

use std::collections::BTreeMap;

use mira_protocol::chat_message::{as_array_or_empty, as_str_or_empty};
use mira_protocol::{Usage, metadata_display};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{Span, status::StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MODEL_OPERATIONS: [&str; 4] = ["chat", "chat_streaming", "generate_content", "text_completion"];
/// The text with which OpenInference replaces hidden content.
const REDACTED: &str = "__REDACTED__";

/// The parts of a span that a transcript needs.
#[derive(Serialize, Deserialize)]
pub(super) struct SpanRecord {
    pub id: String,
    pub parent_id: String,
    pub name: String,
    pub start_ns: u64,
    pub end_ns: u64,
    pub error: Option<String>,
    pub operation: Operation,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Operation {
    Model(ModelCall),
    Tool { call_id: String, result: Value },
    Other,
}

/// The messages are in the format of OpenAI's Chat Completions.
#[derive(Serialize, Deserialize)]
pub(super) struct ModelCall {
    pub input: Vec<Value>,
    pub output: Option<Value>,
    pub model: Option<String>,
    pub finish_reason: Option<String>,
    pub usage: Usage,
    /// Whether the exporter dropped attributes, or truncated the messages.
    pub is_truncated: bool,
}

struct Attributes(BTreeMap<String, Value>);

impl SpanRecord {
    pub fn from_span(span: Span) -> Self {
        let attributes = Attributes(convert_attributes(span.attributes));
        let (operation_name, kind) =
            (attributes.get_text(&["gen_ai.operation.name"]), attributes.get_text(&["openinference.span.kind"]));
        let operation = match (operation_name.unwrap_or_default(), kind.unwrap_or_default()) {
            (name, kind) if MODEL_OPERATIONS.contains(&name) || kind == "LLM" => {
                let call = attributes.read_model_call();
                Operation::Model(ModelCall {
                    is_truncated: call.is_truncated || span.dropped_attributes_count > 0,
                    ..call
                })
            }
            ("execute_tool", _) | (_, "TOOL") => Operation::Tool {
                call_id: attributes.get_text(&["gen_ai.tool.call.id", "tool.id"]).unwrap_or_default().to_owned(),
                result: attributes.find(&["gen_ai.tool.call.result", "tool_response", "output.value"]).clone(),
            },
            _ => Operation::Other,
        };
        let status = span.status.filter(|status| status.code() == StatusCode::Error);
        Self {
            id: format_hex(&span.span_id),
            parent_id: format_hex(&span.parent_span_id),
            error: status
                .map(|status| if status.message.is_empty() { format!("{} failed", span.name) } else { status.message }),
            name: span.name,
            start_ns: span.start_time_unix_nano,
            end_ns: span.end_time_unix_nano,
            operation,
        }
    }
}

pub(super) fn format_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn convert_attributes<T: FromIterator<(String, Value)>>(attributes: Vec<KeyValue>) -> T {
    attributes.into_iter().map(|pair| (pair.key, pair.value.map_or(Value::Null, convert_value))).collect()
}

fn convert_value(value: AnyValue) -> Value {
    match value.value {
        Some(any_value::Value::StringValue(text)) => text.into(),
        Some(any_value::Value::BoolValue(flag)) => flag.into(),
        Some(any_value::Value::IntValue(number)) => number.into(),
        Some(any_value::Value::DoubleValue(number)) => number.into(),
        Some(any_value::Value::ArrayValue(list)) => list.values.into_iter().map(convert_value).collect(),
        Some(any_value::Value::KvlistValue(map)) => Value::Object(convert_attributes(map.values)),
        _ => Value::Null,
    }
}

impl Attributes {
    /// Returns the value of the first of `keys` that the span has, or null.
    fn find(&self, keys: &[&str]) -> &Value {
        keys.iter().find_map(|key| self.0.get(*key)).unwrap_or(&Value::Null)
    }

    fn get_text(&self, keys: &[&str]) -> Option<&str> {
        self.find(keys).as_str().filter(|text| *text != REDACTED)
    }

    /// `tracing` exports unsigned integers as strings.
    fn get_count(&self, keys: &[&str]) -> u64 {
        metadata_display(self.find(keys)).parse().unwrap_or(0)
    }

    /// Returns a structured attribute, which may be encoded as a JSON string, or `None` if that string is invalid.
    fn parse_structure(&self, key: &str) -> Option<Value> {
        match self.find(&[key]) {
            Value::String(json) => mira_protocol::json::from_str(json).ok(),
            other => Some(other.clone()),
        }
    }

    /// Returns the items of a list that OpenInference has flattened to the keys `{prefix}.{index}.{field}`.
    fn collect_items(&self, prefix: &str) -> Vec<Self> {
        let (prefix, mut items) = (format!("{prefix}."), BTreeMap::<usize, BTreeMap<_, _>>::new());
        for (key, value) in
            self.0.range(prefix.clone()..).map_while(|(key, value)| Some((key.strip_prefix(&prefix)?, value)))
        {
            if let Some((Ok(index), field)) = key.split_once('.').map(|(index, field)| (index.parse(), field)) {
                items.entry(index).or_default().insert(field.to_owned(), value.clone());
            }
        }
        items.into_values().map(Self).collect()
    }

    fn read_model_call(&self) -> ModelCall {
        let [input, output] = ["gen_ai.input.messages", "gen_ai.output.messages"].map(|key| self.parse_structure(key));
        let is_truncated = input.is_none() || output.is_none();
        let (input, output) = (input.unwrap_or_default(), output.unwrap_or_default());
        let (input_messages, output_message) = if input.is_null() && output.is_null() {
            let input = self.collect_items("llm.input_messages");
            let output = self.collect_items("llm.output_messages");
            let input = input.iter().map(|message| convert_flattened_messages(std::slice::from_ref(message)));
            (input.collect(), (!output.is_empty()).then(|| convert_flattened_messages(&output)))
        } else {
            let system = json!({"role": "system", "parts": self.parse_structure("gen_ai.system_instructions")});
            let has_system_message = input[0]["role"] == "system";
            let messages = [&system].into_iter().filter(|_| !has_system_message).chain(as_array_or_empty(&input));
            (messages.filter_map(convert_message).collect(), convert_message(&output[0]))
        };
        let finish_reason = output[0]["finish_reason"].as_str().or(self.get_text(&["llm.finish_reason"]));
        ModelCall {
            input: input_messages,
            output: output_message,
            model: self
                .get_text(&["gen_ai.response.model", "gen_ai.request.model", "llm.model_name"])
                .map(str::to_owned),
            finish_reason: finish_reason.filter(|reason| *reason != "unknown").map(str::to_owned),
            usage: self.read_usage(),
            is_truncated,
        }
    }

    fn read_usage(&self) -> Usage {
        Usage {
            input_tokens: self.get_count(&[
                "gen_ai.usage.input_tokens",
                "gen_ai.usage.prompt_tokens",
                "llm.token_count.prompt",
            ]),
            output_tokens: self.get_count(&[
                "gen_ai.usage.output_tokens",
                "gen_ai.usage.completion_tokens",
                "llm.token_count.completion",
            ]),
            cache_read_tokens: self
                .get_count(&["gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"]),
            reasoning_tokens: self.get_count(&[
                "gen_ai.usage.reasoning.output_tokens",
                "gen_ai.usage.reasoning_tokens",
                "gen_ai.usage.details.reasoning_tokens",
                "llm.token_count.completion_details.reasoning",
            ]),
            cost_usd: self.find(&["operation.cost", "gen_ai.usage.cost", "llm.cost.total"]).as_f64().unwrap_or(0.0),
        }
    }
}

/// Converts a GenAI message to content blocks. Returns `None` if it has no list of parts.
fn convert_message(message: &Value) -> Option<Value> {
    let convert_part = |part: &Value| match (as_str_or_empty(&part["type"]), as_str_or_empty(&part["modality"])) {
        ("text", _) => json!({"type": "text", "text": part["content"]}),
        ("reasoning" | "thinking", _) => json!({"type": "thinking", "thinking": part["content"]}),
        ("tool_call", _) => {
            json!({"type": "tool_use", "id": part["id"], "name": part["name"], "input": part["arguments"]})
        }
        ("tool_call_response", _) => {
            json!({"type": "tool_result", "tool_use_id": part["id"], "content": part.get("response").unwrap_or(&part["result"])})
        }
        ("uri", "image") => json!({"type": "image_url", "image_url": part["uri"]}),
        ("blob", "image") => {
            json!({"type": "image", "source": {"media_type": part["mime_type"], "data": part["content"]}})
        }
        _ => part.clone(),
    };
    // A message of the role `tool` would be read as a single result.
    let role = if message["role"] == "tool" { "user" } else { as_str_or_empty(&message["role"]) };
    Some(json!({"role": role, "content": message["parts"].as_array()?.iter().map(convert_part).collect::<Value>()}))
}

/// Merges OpenInference `messages` into one, since the items of one reply are sometimes listed as separate messages.
fn convert_flattened_messages(messages: &[Attributes]) -> Value {
    let mut blocks = Vec::new();
    for message in messages {
        let parts = message.collect_items("message.contents");
        // Some instrumentations repeat the text of `message.contents` in `message.content`.
        let text = message.get_text(&["message.content"]).filter(|_| parts.is_empty());
        blocks.extend(text.map(|text| json!({"type": "text", "text": text})));
        blocks.extend(parts.iter().filter_map(|part| {
            let text = part.get_text(&["message_content.text"]);
            match part.get_text(&["message_content.type"]) {
                Some("reasoning") => Some(json!({"type": "thinking", "thinking": text?})),
                Some("image") => Some(
                    json!({"type": "image_url", "image_url": part.get_text(&["message_content.image.image.url"])?}),
                ),
                _ => Some(json!({"type": "text", "text": text?})),
            }
        }));
        blocks.extend(message.collect_items("message.tool_calls").iter().map(|call| {
            let [id, name, input] =
                ["id", "function.name", "function.arguments"].map(|field| call.find(&[&format!("tool_call.{field}")]));
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        }));
    }
    let role = messages[0].get_text(&["message.role"]).unwrap_or("assistant");
    json!({"role": role, "content": blocks, "tool_call_id": messages[0].find(&["message.tool_call_id"])})
}
