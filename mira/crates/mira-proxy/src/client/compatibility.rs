//! Adapts the built-in client's requests to what each provider and model accepts.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::wire::MessageContent;
use mira_protocol::Source;

/// Returns whether OpenAI serves `model` only through the Responses API. From GPT-5.4 on, Chat Completions rejects
/// tools unless reasoning is turned off.
pub(super) fn requires_responses_api(model: &str, reasons_with_tools: bool) -> bool {
    let Some(mut segments) = model.strip_prefix("gpt-").map(|rest| rest.split('-')) else { return false };
    let version = segments.next().unwrap_or_default();
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    // Azure spells GPT-3.5 as `gpt-35`.
    let (Ok(major @ 5..35), Ok(minor)) = (major.parse::<u32>(), minor.parse::<u32>()) else { return false };
    segments.any(|segment| matches!(segment, "pro" | "codex")) || (reasons_with_tools && (major, minor) >= (5, 4))
}

/// Returns the fields of a Responses request for the Chat Completions option `name`, if the two APIs differ on it.
pub(super) fn translate_responses_option(name: &str, value: &Value) -> Option<Value> {
    // The Responses API has the fields of this nested object beside `type`.
    let flatten_field = |field: &str| {
        let mut flattened = value.as_object()?.clone();
        if let Some(Value::Object(nested)) = flattened.remove(field) {
            flattened.extend(nested);
        }
        Some(flattened)
    };
    Some(match name {
        "reasoning_effort" => json!({"reasoning": {"effort": value}}),
        "verbosity" => json!({"text": {"verbosity": value}}),
        "max_completion_tokens" => json!({"max_output_tokens": value}),
        "response_format" => json!({"text": {"format": flatten_field("json_schema")?}}),
        "tool_choice" => json!({"tool_choice": flatten_field("function")?}),
        _ => return None,
    })
}

/// Replaces an inline attachment of a textual media type with its text.
pub(super) fn inline_text_file(content: &mut MessageContent) {
    let MessageContent::Media { name, media_type, source: Source::Data(data) } = content else { return };
    let essence = media_type.split(';').next().unwrap_or_default();
    let is_structured = ["json", "xml", "yaml", "toml"].iter().any(|format| essence.ends_with(format));
    if (essence.starts_with("text/") || (essence.starts_with("application/") && is_structured))
        && let Ok(bytes) = BASE64_STANDARD.decode(data)
    {
        let text = String::from_utf8_lossy(&bytes);
        *content = MessageContent::Text(format!("<attachment name={name:?}>\n{text}\n</attachment>"));
    }
}

/// Removes the fields of a streamed message that the requests in recordings of format 1 omit.
pub(super) fn remove_streamed_signatures(message: &mut Value) {
    let Value::Object(fields) = message else { return };
    fields.retain(|name, _| !matches!(name.as_str(), "reasoning_details" | "extra_content" | "executed_tools"));
    if let Some(Value::Array(calls)) = fields.get_mut("tool_calls") {
        calls.iter_mut().for_each(remove_streamed_signatures);
    }
}
