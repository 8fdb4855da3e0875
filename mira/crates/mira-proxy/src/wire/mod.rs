//! The providers' wire formats, one per module, and the provider-neutral types that they map to.

mod anthropic;
mod completions;
pub(crate) mod errors;
pub(crate) mod events;
mod gemini;
mod interactions;
mod reply;
mod requests;
mod responses;
pub(crate) mod stream_usage;
pub(crate) mod usage;

use serde_json::{Map, Value};

use mira_protocol::chat_message::{ChatMessage, ChatToolCall, ChatToolResult, as_array_or_empty, as_str_or_empty};
use mira_protocol::metadata_display;
use mira_protocol::trajectory::ToolCall;
pub(crate) use reply::find_output_limit;
pub use reply::{ModelReply, ToolResult};
pub use requests::{ChatRequest, CompletionsDialect, MessageContent, RequestBuilder, ToolSpec};
pub use usage::ProviderUsage;

/// Request fields that do not affect the response, and in which coding agents send their session id.
pub(super) const SESSION_FIELDS: [&str; 2] = ["/metadata/user_id", "/prompt_cache_key"];

/// A chat API that the proxy can parse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// OpenAI's Chat Completions API.
    Completions,
    /// OpenAI's Responses API.
    Responses,
    /// Anthropic's Messages API.
    Anthropic,
    /// Gemini's `generateContent` API.
    Gemini,
    /// Gemini's Interactions API.
    Interactions,
}

impl Api {
    /// Returns the API that a POST to `path` uses, if any.
    pub fn from_path(path: &str) -> Option<Self> {
        let path = remove_query(path);
        let suffixes = [
            ("/chat/completions", Self::Completions),
            ("/responses", Self::Responses),
            ("/v1/messages", Self::Anthropic),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
            ("/interactions", Self::Interactions),
        ];
        suffixes.into_iter().find(|(suffix, _)| path.ends_with(suffix)).map(|(_, api)| api)
    }

    /// Returns the API whose stored reply a GET of `path` retrieves, if any.
    pub fn from_retrieval_path(path: &str) -> Option<Self> {
        let (collection, _id) = remove_query(path).rsplit_once('/')?;
        Self::from_path(collection).filter(|api| matches!(api, Self::Responses | Self::Interactions))
    }

    /// Returns the API's wire format.
    pub fn format(self) -> &'static dyn ApiFormat {
        match self {
            Self::Completions => &completions::Completions,
            Self::Responses => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
            Self::Interactions => &interactions::Interactions,
        }
    }
}

/// Parses the messages of one API.
pub trait ApiFormat: Sync {
    /// Extracts the conversation from `request`.
    fn parse_turns(&self, request: &Value) -> Vec<RequestTurn>;

    /// Creates an assembler for one streamed reply.
    fn create_assembler(&self) -> Box<dyn StreamAssembler>;

    /// Locates the text fragments in one stream `event`.
    fn find_text_fragments(&self, event: &Value) -> Vec<TextFragment>;

    /// Parses `body`, or returns `None` if it is not a reply of this API.
    fn parse_reply(&self, body: &Value) -> Option<ModelReply>;
}

/// Folds the events of a stream into the body that the API returns without streaming. It retains no events.
pub trait StreamAssembler {
    /// Applies the next `event`.
    fn add_event(&mut self, event: Value);

    /// Returns the body, or `None` if the stream is incomplete.
    fn into_body(self: Box<Self>) -> Option<Value>;
}

/// One turn of the conversation in a request.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestTurn {
    /// A system prompt.
    System(String),
    /// A user message.
    User(String),
    /// An assistant message.
    Assistant(String),
    /// A tool result.
    ToolResult(ToolResult),
}

/// A fragment of a text that is streamed over several events.
pub struct TextFragment {
    /// Identifies the text; equal for all of its fragments.
    pub text_id: String,
    /// The JSON Pointer to the fragment within its event.
    pub pointer: String,
}

/// Returns `path` without its query and trailing slashes.
pub(crate) fn remove_query(path: &str) -> &str {
    path.split('?').next().unwrap_or(path).trim_end_matches('/')
}

/// Returns `value` as a slice; Gemini accepts a single object in place of a one-element array.
fn as_slice_or_singleton(value: &Value) -> &[Value] {
    if value.is_object() { std::slice::from_ref(value) } else { as_array_or_empty(value) }
}

fn as_non_empty_str(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn as_u64_or_zero(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Extracts the text of a string or a list of blocks, with `[type]` for each non-text block.
fn extract_text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(extract_text).collect::<Vec<_>>().join("\n"),
        block => match (block["text"].as_str().or(block["refusal"].as_str()), block["type"].as_str()) {
            (Some(text), _) => text.to_owned(),
            (None, Some(kind)) => format!("[{kind}]"),
            (None, None) => block.to_string(),
        },
    }
}

/// Extracts the text of a tool's `output`. Structured output is kept as JSON.
fn extract_output_text(output: &Value) -> String {
    let is_content = |block: &Value| block["text"].is_string() || as_str_or_empty(&block["type"]).ends_with("image");
    match output {
        Value::Null => String::new(),
        Value::Array(blocks) if blocks.iter().all(is_content) => extract_text(output),
        Value::Array(blocks) => {
            let mut blocks = blocks.clone();
            // Each of Anthropic's search results has kilobytes of ciphertext.
            blocks
                .iter_mut()
                .filter_map(Value::as_object_mut)
                .for_each(|block| drop(block.remove("encrypted_content")));
            Value::from(blocks).to_string()
        }
        other => metadata_display(other),
    }
}

/// Builds a tool call from `arguments`, an object or its JSON text. Any other value is stored under `input`.
fn parse_tool_call(id: &str, name: &str, arguments: &Value) -> ToolCall {
    let arguments = match arguments {
        Value::Object(_) => arguments.clone(),
        Value::Null => serde_json::json!({}),
        Value::String(text) if text.trim().is_empty() => serde_json::json!({}),
        other => mira_protocol::json::from_str(as_str_or_empty(other))
            .ok()
            .filter(Value::is_object)
            .unwrap_or_else(|| serde_json::json!({"input": other})),
    };
    ToolCall::new(id, name, arguments)
}

fn convert_tool_call(call: &ChatToolCall) -> ToolCall {
    parse_tool_call(&call.id, call.name.unwrap_or_default(), call.arguments)
}

/// Extracts the turns from the `messages` of Chat Completions or Anthropic's Messages.
fn parse_message_turns(messages: &Value) -> Vec<RequestTurn> {
    let mut turns = Vec::new();
    for message in as_array_or_empty(messages).iter().map(ChatMessage::parse) {
        let convert = |result: ChatToolResult| ToolResult::new(&result.id, result.name, extract_text(result.content));
        // The results in an assistant message are those of hosted tools, which the reply already supplied.
        if message.role != "assistant" {
            turns.extend(message.tool_results.into_iter().map(convert).map(RequestTurn::ToolResult));
        }
        if !matches!(message.role, "tool" | "function") {
            let texts: Vec<_> = message.content.into_iter().map(extract_text).collect();
            turns.push(build_turn(message.role, texts.join("\n")));
        }
    }
    turns
}

/// Builds the turn for a message with an OpenAI or Anthropic `role`.
fn build_turn(role: &str, text: String) -> RequestTurn {
    match role {
        "system" | "developer" => RequestTurn::System(text),
        "assistant" => RequestTurn::Assistant(text),
        _ => RequestTurn::User(text),
    }
}

/// Removes the fields of `object` that are null or empty arrays, which some providers reject.
fn remove_empty_fields(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, field| !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty()));
    }
    object
}

/// Appends `fragment` to the string in `field`, replacing any non-string value.
fn append_text(field: &mut Value, fragment: &str) {
    match field {
        Value::String(text) => text.push_str(fragment),
        other => *other = fragment.into(),
    }
}

/// Moves the non-null fields of `newer` into `object`.
fn merge_non_null_fields(object: &mut Map<String, Value>, newer: Value) {
    if let Value::Object(fields) = newer {
        object.extend(fields.into_iter().filter(|(_, field)| !field.is_null()));
    }
}

/// Removes and returns the field `name` of `object`, or returns null. Unlike indexing, it accepts any JSON type.
fn take_field(object: &mut Value, name: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(name)).unwrap_or_default()
}

/// Removes and returns the items of the array in the field `name` of `object`.
fn take_items(object: &mut Value, name: &str) -> Vec<Value> {
    match take_field(object, name) {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

/// Replaces `field` of a streamed tool call with the JSON accumulated in `partial_json`, if any was received.
fn apply_partial_json(mut call: Map<String, Value>, field: &str) -> Value {
    if let Some(json) = call.remove("partial_json").filter(|json| json != "") {
        call.insert(field.to_owned(), mira_protocol::json::from_str(as_str_or_empty(&json)).unwrap_or(json));
    }
    call.into()
}
