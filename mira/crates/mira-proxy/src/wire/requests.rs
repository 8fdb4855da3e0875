//! Builds the requests of the built-in client, in each API's format.

use serde_json::{Value, json};

use super::anthropic::Anthropic;
use super::completions::Completions;
use super::gemini::Gemini;
use super::responses::Responses;
use super::{Api, remove_empty_fields};
use mira_protocol::trajectory::ToolCall;
use mira_protocol::{Part, Role, Source};

/// Anthropic requires `max_tokens`, and every current model accepts this value.
const DEFAULT_MAX_TOKENS: u32 = 8192;

/// Builds the requests of one API.
pub trait RequestBuilder: Sync {
    /// Builds the path and body for `chat_request`.
    fn build_request(&self, chat_request: &ChatRequest) -> (String, Value);

    /// Builds one conversation item.
    fn build_message(&self, role: Role, parts: &[MessageContent]) -> Value;

    /// Builds the conversation items that return tool `results` to the model.
    fn build_tool_results(&self, results: &[(&ToolCall, String)]) -> Vec<Value>;
}

impl Api {
    /// Returns the API's request builder. The built-in client calls Gemini through `generateContent`.
    pub fn request_builder(self) -> &'static dyn RequestBuilder {
        match self {
            Self::Completions => &Completions,
            Self::Responses => &Responses,
            Self::Anthropic => &Anthropic,
            Self::Gemini | Self::Interactions => &Gemini,
        }
    }
}

/// A provider-neutral chat request, as built by the chat subject and the judge.
#[derive(Clone, Debug, Default)]
pub struct ChatRequest {
    /// The provider's name for the model.
    pub model: String,
    /// The system prompt.
    pub system: Option<String>,
    /// The conversation items, in the API's format.
    pub items: Vec<Value>,
    /// The tools that the model may call.
    pub tools: Vec<ToolSpec>,
    /// The JSON Schema that the reply must conform to.
    pub schema: Option<Value>,
    /// The maximum number of output tokens.
    pub max_tokens: Option<u32>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The sampling seed, for APIs that support one.
    pub seed: Option<u64>,
    /// Whether to request a streamed response.
    pub streamed: bool,
    /// The variant of Chat Completions that the server implements.
    pub dialect: CompletionsDialect,
    /// Gemini's token for continuing an unfinished reply.
    pub continuation_token: Option<String>,
}

/// A variant of the Chat Completions request format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CompletionsDialect {
    /// OpenAI and Azure, whose reasoning models reject `max_tokens`.
    #[default]
    OpenAi,
    /// Most compatible servers, many of which ignore `max_completion_tokens`.
    Compatible,
    /// Gemini's compatible API, which rejects `seed`.
    Gemini,
    /// Mistral, which calls the seed `random_seed`.
    Mistral,
}

/// A tool definition sent to a model.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    /// The tool's name.
    pub name: String,
    /// The tool's description.
    pub description: String,
    /// The JSON Schema of the tool's arguments.
    pub parameters: Value,
}

/// A [`Part`] in the form that providers accept.
#[derive(Clone, Debug)]
pub enum MessageContent {
    /// Plain text, or serialized JSON.
    Text(String),
    /// An image, an audio clip or a file.
    Media {
        /// The file name, or empty.
        name: String,
        /// The media type, such as `image/png`.
        media_type: String,
        /// The location or inline data.
        source: Source,
    },
}

impl From<&Part> for MessageContent {
    fn from(part: &Part) -> Self {
        match part.clone() {
            Part::Text { text } => Self::Text(text),
            Part::Json { json } => Self::Text(json.to_string()),
            Part::Image { media_type, source } | Part::Audio { media_type, source } => {
                Self::Media { name: String::new(), media_type, source }
            }
            Part::File { name, media_type, source } => Self::Media { name, media_type, source },
        }
    }
}

impl RequestBuilder for Completions {
    fn build_request(&self, chat_request: &ChatRequest) -> (String, Value) {
        let system = chat_request.system.iter().map(|text| json!({"role": "system", "content": text}));
        let tools = chat_request.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": function})
        });
        let schema =
            chat_request.schema.as_ref().map(|schema| json!({"name": "reply", "strict": true, "schema": schema}));
        let dialect = chat_request.dialect;
        let limit_field = if dialect == CompletionsDialect::OpenAi { "max_completion_tokens" } else { "max_tokens" };
        let seed_field = if dialect == CompletionsDialect::Mistral { "random_seed" } else { "seed" };
        let body = json!({
            "model": chat_request.model,
            "messages": system.chain(chat_request.items.iter().cloned()).collect::<Value>(),
            "tools": tools.collect::<Value>(),
            "response_format": schema.map(|schema| json!({"type": "json_schema", "json_schema": schema})),
            limit_field: chat_request.max_tokens,
            "temperature": chat_request.temperature,
            seed_field: chat_request.seed.filter(|_| dialect != CompletionsDialect::Gemini),
            "stream": chat_request.streamed.then_some(true),
            "stream_options": chat_request.streamed.then(|| json!({"include_usage": true})),
        });
        ("/chat/completions".to_owned(), remove_empty_fields(body))
    }

    fn build_message(&self, role: Role, parts: &[MessageContent]) -> Value {
        let block = |part: &MessageContent| match part {
            MessageContent::Text(text) => json!({"type": "text", "text": text}),
            MessageContent::Media { name, media_type, source } => match (media_type.split_once('/'), source) {
                (Some(("image", _)), _) => {
                    json!({"type": "image_url", "image_url": {"url": build_media_url(media_type, source)}})
                }
                (Some(("audio", kind)), Source::Data(data)) => {
                    let format = if kind.ends_with("wav") { "wav" } else { "mp3" };
                    json!({"type": "input_audio", "input_audio": {"data": data, "format": format}})
                }
                _ => {
                    json!({"type": "file", "file": {"filename": name, "file_data": build_media_url(media_type, source)}})
                }
            },
        };
        json!({"role": get_role_name(role), "content": encode_content(parts, block)})
    }

    fn build_tool_results(&self, results: &[(&ToolCall, String)]) -> Vec<Value> {
        let item = |(call, text): &(&ToolCall, String)| json!({"role": "tool", "tool_call_id": call.tool_call_id, "content": text});
        results.iter().map(item).collect()
    }
}

impl RequestBuilder for Responses {
    fn build_request(&self, chat_request: &ChatRequest) -> (String, Value) {
        // This API defaults to strict tools, which rejects most schemas.
        let tools = chat_request.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        });
        let format =
            |schema| json!({"format": {"type": "json_schema", "name": "reply", "strict": true, "schema": schema}});
        let body = json!({
            "model": chat_request.model,
            "instructions": chat_request.system,
            "input": chat_request.items,
            "tools": tools.collect::<Value>(),
            "text": chat_request.schema.as_ref().map(format),
            "max_output_tokens": chat_request.max_tokens,
            "temperature": chat_request.temperature,
            "stream": chat_request.streamed.then_some(true),
        });
        ("/responses".to_owned(), remove_empty_fields(body))
    }

    fn build_message(&self, role: Role, parts: &[MessageContent]) -> Value {
        let block = |part: &MessageContent| match part {
            MessageContent::Text(text) if role == Role::Assistant => json!({"type": "output_text", "text": text}),
            MessageContent::Text(text) => json!({"type": "input_text", "text": text}),
            MessageContent::Media { media_type, source, .. } if media_type.starts_with("image/") => {
                json!({"type": "input_image", "image_url": build_media_url(media_type, source), "detail": "auto"})
            }
            MessageContent::Media { source: Source::Uri(uri), .. } => json!({"type": "input_file", "file_url": uri}),
            MessageContent::Media { name, media_type, source } => {
                json!({"type": "input_file", "filename": name, "file_data": build_media_url(media_type, source)})
            }
        };
        json!({"role": get_role_name(role), "content": encode_content(parts, block)})
    }

    fn build_tool_results(&self, results: &[(&ToolCall, String)]) -> Vec<Value> {
        let item = |(call, text): &(&ToolCall, String)| json!({"type": "function_call_output", "call_id": call.tool_call_id, "output": text});
        results.iter().map(item).collect()
    }
}

impl RequestBuilder for Anthropic {
    fn build_request(&self, chat_request: &ChatRequest) -> (String, Value) {
        let tools = chat_request.tools.iter();
        let tools = tools
            .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
        let body = json!({
            "model": chat_request.model,
            "system": chat_request.system,
            "messages": chat_request.items,
            "tools": tools.collect::<Value>(),
            "output_config": chat_request.schema.as_ref().map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
            "max_tokens": chat_request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "temperature": chat_request.temperature,
            "stream": chat_request.streamed.then_some(true),
        });
        ("/v1/messages".to_owned(), remove_empty_fields(body))
    }

    fn build_message(&self, role: Role, parts: &[MessageContent]) -> Value {
        let block = |part: &MessageContent| match part {
            MessageContent::Text(text) => json!({"type": "text", "text": text}),
            MessageContent::Media { media_type, source, .. } => {
                let source = match source {
                    Source::Uri(uri) => json!({"type": "url", "url": uri}),
                    Source::Data(data) => json!({"type": "base64", "media_type": media_type, "data": data}),
                };
                json!({"type": if media_type.starts_with("image/") { "image" } else { "document" }, "source": source})
            }
        };
        json!({"role": get_role_name(role), "content": encode_content(parts, block)})
    }

    fn build_tool_results(&self, results: &[(&ToolCall, String)]) -> Vec<Value> {
        let block = |(call, text): &(&ToolCall, String)| json!({"type": "tool_result", "tool_use_id": call.tool_call_id, "content": text});
        vec![json!({"role": "user", "content": results.iter().map(block).collect::<Value>()})]
    }
}

impl RequestBuilder for Gemini {
    fn build_request(&self, chat_request: &ChatRequest) -> (String, Value) {
        let tools = chat_request.tools.iter().map(
            |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}),
        );
        let config = json!({
            "responseMimeType": chat_request.schema.as_ref().map(|_| "application/json"),
            "responseJsonSchema": chat_request.schema,
            "maxOutputTokens": chat_request.max_tokens,
            "temperature": chat_request.temperature,
            // The API takes a signed 32-bit number.
            "seed": chat_request.seed.map(|seed| seed % (1 << 31)),
        });
        let body = json!({
            "systemInstruction": chat_request.system.as_ref().map(|text| json!({"parts": [{"text": text}]})),
            "contents": chat_request.items,
            "tools": (!chat_request.tools.is_empty()).then(|| json!([{"functionDeclarations": tools.collect::<Value>()}])),
            "generationConfig": remove_empty_fields(config),
            "continuationToken": chat_request.continuation_token,
        });
        let action = if chat_request.streamed { "streamGenerateContent?alt=sse" } else { "generateContent" };
        (
            format!("/v1beta/models/{}:{action}", chat_request.model.trim_start_matches("models/")),
            remove_empty_fields(body),
        )
    }

    fn build_message(&self, role: Role, parts: &[MessageContent]) -> Value {
        let part = |part: &MessageContent| match part {
            MessageContent::Text(text) => json!({"text": text}),
            MessageContent::Media { media_type, source: Source::Uri(uri), .. } => {
                json!({"fileData": {"mimeType": media_type, "fileUri": uri}})
            }
            MessageContent::Media { media_type, source: Source::Data(data), .. } => {
                json!({"inlineData": {"mimeType": media_type, "data": data}})
            }
        };
        json!({"role": if role == Role::User { "user" } else { "model" }, "parts": parts.iter().map(part).collect::<Value>()})
    }

    fn build_tool_results(&self, results: &[(&ToolCall, String)]) -> Vec<Value> {
        let part = |(call, text): &(&ToolCall, String)| {
            let id = Some(&call.tool_call_id).filter(|id| !id.is_empty());
            json!({"functionResponse": remove_empty_fields(json!({"id": id, "name": call.function_name, "response": {"output": text}}))})
        };
        vec![json!({"role": "user", "parts": results.iter().map(part).collect::<Value>()})]
    }
}

fn get_role_name(role: Role) -> &'static str {
    match role {
        Role::User => "user",
        Role::Assistant => "assistant",
    }
}

/// Encodes a single text part as a string, which every compatible server accepts, and anything else as blocks.
fn encode_content(parts: &[MessageContent], block: impl Fn(&MessageContent) -> Value) -> Value {
    match parts {
        [MessageContent::Text(text)] => text.as_str().into(),
        _ => parts.iter().map(block).collect(),
    }
}

fn build_media_url(media_type: &str, source: &Source) -> String {
    match source {
        Source::Uri(uri) => uri.clone(),
        Source::Data(data) => format!("data:{media_type};base64,{data}"),
    }
}
