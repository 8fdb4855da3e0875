//! Converts OpenAI and Anthropic chat messages to a trajectory.

use serde_json::{Value, json};

use super::{Agent, Recorder, Step, StepContent, StepSource, ToolCall, Trajectory, TrajectoryError};
use crate::Part;
use crate::chat_message::{ChatMessage, ChatToolCall, as_str_or_empty, split_inline_reasoning};

impl Trajectory {
    /// Reads the `messages` of OpenAI's Chat Completions, or of Anthropic's Messages.
    ///
    /// Each message becomes a step, except that a tool result is attached to the step that made the call.
    pub fn from_chat(agent: Agent, messages: &[Value]) -> Result<Self, TrajectoryError> {
        let recorder = Recorder::for_agent(agent);
        for (number, message) in (1..).zip(messages) {
            record_message(&recorder, message).map_err(|problem| TrajectoryError::Message { number, problem })?;
        }
        Ok(recorder.trajectory())
    }
}

fn record_message(recorder: &Recorder, message: &Value) -> Result<(), &'static str> {
    let message = ChatMessage::parse(message);
    let source = match message.role {
        "system" | "developer" => StepSource::System,
        "user" | "tool" | "function" => StepSource::User,
        "assistant" => StepSource::Agent,
        _ => return Err("needs a role of system, developer, user, assistant or tool"),
    };
    let mut step = Step::new(0, source, parse_blocks(&message.content));
    let mut reasoning = message.reasoning;
    if let (StepSource::Agent, StepContent::Text(text)) = (&step.source, &step.message)
        && let Some((inline_reasoning, answer)) = split_inline_reasoning(text)
    {
        reasoning.push_str(inline_reasoning);
        step.message = answer.into();
    }
    step.reasoning_content = (!reasoning.is_empty()).then_some(reasoning);
    let calls = message.tool_calls.iter().map(convert_tool_call);
    step.tool_calls = calls.collect::<Option<_>>().ok_or("has a tool call without a name")?;

    // Anthropic sends tool results in a user message, and server tool results in the same message as their calls.
    let record_results = || {
        for result in &message.tool_results {
            recorder.tool_result(&result.id, parse_content(result.content));
        }
    };
    if step.source == StepSource::Agent {
        recorder.step(step);
        record_results();
    } else {
        record_results();
        if message.tool_results.is_empty() || !message.content.is_empty() {
            recorder.step(step);
        }
    }
    Ok(())
}

fn convert_tool_call(call: &ChatToolCall) -> Option<ToolCall> {
    let arguments = match call.arguments {
        Value::Null => json!({}),
        Value::String(arguments_json) if arguments_json.trim().is_empty() => json!({}),
        // Malformed arguments are model output, so preserve them for scorers.
        Value::String(arguments_json) => {
            crate::json::from_str(arguments_json).unwrap_or_else(|_| arguments_json.as_str().into())
        }
        other => other.clone(),
    };
    Some(ToolCall::new(&call.id, call.name?, arguments))
}

fn parse_blocks(blocks: &[&Value]) -> StepContent {
    let convert = |block: &&Value| block.as_str().map_or_else(|| parse_part(block), |text| Some(Part::text(text)));
    StepContent::from_parts(&blocks.iter().filter_map(convert).collect::<Vec<_>>())
}

/// Converts `content`: a string, a list of content blocks, or any other value that a tool returned.
pub fn parse_content(content: &Value) -> StepContent {
    match content {
        Value::Null => StepContent::default(),
        Value::Array(blocks) if blocks.iter().all(|block| block["type"].is_string()) => {
            StepContent::from_parts(&blocks.iter().filter_map(parse_part).collect::<Vec<_>>())
        }
        other => crate::metadata_display(other).into(),
    }
}

fn parse_part(block: &Value) -> Option<Part> {
    let (source, audio) = (&block["source"], &block["input_audio"]);
    Some(match as_str_or_empty(&block["type"]) {
        "text" | "input_text" | "output_text" => Part::text(as_str_or_empty(&block["text"])),
        "refusal" => Part::text(as_str_or_empty(&block["refusal"])),
        "image_url" => {
            build_image_part(block["image_url"].as_str().unwrap_or(as_str_or_empty(&block["image_url"]["url"])))
        }
        "image" if source["url"].is_string() => build_image_part(as_str_or_empty(&source["url"])),
        "image" if source.is_object() => {
            Part::image_data(as_str_or_empty(&source["media_type"]), as_str_or_empty(&source["data"]))
        }
        "input_audio" => {
            Part::audio_data(format!("audio/{}", as_str_or_empty(&audio["format"])), as_str_or_empty(&audio["data"]))
        }
        kind if ["thinking", "tool_use", "tool_result"].iter().any(|suffix| kind.ends_with(suffix)) => return None,
        _ => Part::json(block.clone()),
    })
}

/// Builds an image part. ATIF requires a media type, so it is inferred from `url`, defaulting to JPEG.
fn build_image_part(url: &str) -> Part {
    let format = match url.strip_prefix("data:image/") {
        Some(rest) => rest.split([';', ',']).next(),
        None => url.split(['?', '#']).next().and_then(|path| path.rsplit('.').next()),
    };
    let format =
        ["png", "gif", "webp"].into_iter().find(|known| format.is_some_and(|it| it.eq_ignore_ascii_case(known)));
    Part::image_uri(format!("image/{}", format.unwrap_or("jpeg")), url)
}
