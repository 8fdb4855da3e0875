//! Parses one message of OpenAI's Chat Completions or Anthropic's Messages, for trajectories and for the proxy.

use serde_json::Value;

/// The opening and closing tags in which compatible servers put reasoning at the start of a reply.
const REASONING_TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thought>", "</thought>")];

/// The components of a chat message.
#[derive(Debug, Default)]
pub struct ChatMessage<'a> {
    /// The role, or empty.
    pub role: &'a str,
    /// The content blocks other than reasoning, tool calls and tool results. Content that is not a list is one block.
    pub content: Vec<&'a Value>,
    /// The reasoning in separate fields and blocks, or empty.
    pub reasoning: String,
    /// The tool calls, in order.
    pub tool_calls: Vec<ChatToolCall<'a>>,
    /// The tool results, in order.
    pub tool_results: Vec<ChatToolResult<'a>>,
}

/// A tool call in a chat message.
#[derive(Debug)]
pub struct ChatToolCall<'a> {
    /// The call's id, or empty.
    pub id: String,
    /// The tool's name, if the call has one.
    pub name: Option<&'a str>,
    /// The arguments as sent: an object, JSON text or null.
    pub arguments: &'a Value,
    /// Whether the provider runs the tool.
    pub is_hosted: bool,
}

/// A tool result in a chat message.
#[derive(Debug)]
pub struct ChatToolResult<'a> {
    /// The call's id, or empty.
    pub id: String,
    /// The tool's name, or empty.
    pub name: &'a str,
    /// The result as sent.
    pub content: &'a Value,
}

impl<'a> ChatMessage<'a> {
    /// Splits `message` into its components. Missing or mistyped fields are read as empty.
    pub fn parse(message: &'a Value) -> Self {
        let mut parsed = Self { role: as_str_or_empty(&message["role"]), ..Self::default() };
        let content = &message["content"];
        if matches!(parsed.role, "tool" | "function") {
            let (id, name) = (parse_call_id(&message["tool_call_id"]), as_str_or_empty(&message["name"]));
            parsed.tool_results.push(ChatToolResult { id, name, content });
            return parsed;
        }
        let legacy_call = message.get("function_call").filter(|call| call["name"].is_string());
        let calls = as_array_or_empty(&message["tool_calls"]).iter().chain(legacy_call);
        parsed.tool_calls = calls.map(|call| parse_tool_call(call, false)).collect();

        let mut reasoning_texts = Vec::new();
        for block in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
            match as_str_or_empty(&block["type"]) {
                kind if kind.ends_with("thinking") => reasoning_texts.push(concatenate_text(&block["thinking"])),
                kind if kind.ends_with("tool_use") => {
                    parsed.tool_calls.push(parse_tool_call(block, kind != "tool_use"))
                }
                kind if kind.ends_with("tool_result") => parsed.tool_results.push(ChatToolResult {
                    id: parse_call_id(&block["tool_use_id"]),
                    name: "",
                    content: &block["content"],
                }),
                _ if block.is_null() || block == "" => {}
                _ => parsed.content.push(block),
            }
        }
        parsed.content.extend(message.get("refusal").filter(|refusal| !as_str_or_empty(refusal).is_empty()));

        // Servers that send several of these fields repeat the same reasoning in each.
        let fields = ["reasoning_content", "reasoning", "reasoning_details"].into_iter();
        reasoning_texts.extend(fields.map(|field| concatenate_text(&message[field])).find(|text| !text.is_empty()));
        reasoning_texts.retain(|text| !text.is_empty());
        Self { reasoning: reasoning_texts.join("\n"), ..parsed }
    }
}

/// Splits a reply's `text` into leading reasoning in tags, such as `<think>…</think>`, and the answer.
/// Returns `None` if `text` has no such reasoning. If the tag is never closed, the answer is empty.
pub fn split_inline_reasoning(text: &str) -> Option<(&str, &str)> {
    let tagged = REASONING_TAGS.into_iter().find_map(|(opening, closing)| {
        let rest = text.trim_start().strip_prefix(opening)?;
        Some(rest.split_once(closing).unwrap_or((rest, "")))
    });
    // Some chat templates put the opening tag in the prompt, so the reply has only a line with the closing tag.
    let unopened = || text.split_once("\n</think>\n").filter(|(reasoning, _)| !reasoning.contains("<think>"));
    tagged.or_else(unopened).map(|(reasoning, answer)| (reasoning.trim(), answer.trim_start()))
}

/// Returns the string in `value`, or an empty string for any other type.
pub fn as_str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the items of `value`, or an empty slice for any other type.
pub fn as_array_or_empty(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn parse_tool_call(call: &Value, is_hosted: bool) -> ChatToolCall<'_> {
    // Some gateways send both `function` and `custom`, and leave the unused one empty.
    let mut variants = [&call["function"], &call["custom"]].into_iter();
    let function = variants.find(|variant| !as_str_or_empty(&variant["name"]).is_empty());
    let function = function.or(call.get("function")).unwrap_or(call);
    ChatToolCall {
        id: parse_call_id(&call["id"]),
        name: function["name"].as_str(),
        arguments: function.get("arguments").unwrap_or(&function["input"]),
        is_hosted,
    }
}

/// Returns an empty string for a missing `id`, so that such calls are matched to results in order.
fn parse_call_id(id: &Value) -> String {
    if id.is_null() { String::new() } else { crate::metadata_display(id) }
}

/// Returns a string, or the concatenated `text` or `summary` fields of a list of chunks.
fn concatenate_text(value: &Value) -> String {
    let chunks =
        as_array_or_empty(value).iter().filter_map(|chunk| chunk["text"].as_str().or(chunk["summary"].as_str()));
    value.as_str().into_iter().chain(chunks).collect()
}
