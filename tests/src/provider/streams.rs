//! Converts a complete reply to the event stream that a provider would send for it, with random delta sizes.

use fastrand::Rng;
use serde_json::{Value, json};

use super::MockResponse;

impl MockResponse {
    /// Creates a stream for `body`, a reply or an error of any chat API, or a list of events. `seed` determines how its
    /// texts are split into events, and its bytes into chunks.
    pub fn stream_reply(body: &Value, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let events = match body {
            Value::Array(events) => events.clone(),
            _ if body["choices"].is_array() => build_completion_events(body, &mut random),
            _ if body["content"].is_array() => build_anthropic_events(body, &mut random),
            _ if body["output"].is_array() => {
                vec![json!({"type": format!("response.{}", body["status"].as_str().unwrap()), "response": body})]
            }
            _ if body["candidates"].is_array() => build_gemini_events(body, &mut random),
            _ => vec![body.clone()],
        };
        let separator = ["\n\n", "\r\n\r\n"][random.usize(..2)];
        let format_event = |event: &Value| format!("data: {}{separator}", mira::metadata_display(event));
        let stream: String = events.iter().map(format_event).collect();
        let max_chunk_size = [3, 40, 100_000][random.usize(..3)];
        Self::new(200, "text/event-stream", stream).with_chunks(move |mut bytes| {
            std::iter::from_fn(move || {
                (!bytes.is_empty()).then(|| bytes.drain(..random.usize(1..=max_chunk_size).min(bytes.len())).collect())
            })
        })
    }
}

/// Splits the string in `text` at random positions. Returns no fragment for any other type.
fn split_text(text: &Value, random: &mut Rng) -> Vec<String> {
    let mut characters = text.as_str().unwrap_or_default().chars().peekable();
    let take_fragment = || characters.peek().is_some().then(|| characters.by_ref().take(random.usize(1..9)).collect());
    std::iter::from_fn(take_fragment).collect()
}

fn iter_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn build_completion_events(body: &Value, random: &mut Rng) -> Vec<Value> {
    let (choice, mut deltas) = (&body["choices"][0], vec![json!({"role": "assistant"})]);
    let message = &choice["message"];
    for field in ["reasoning_content", "content"] {
        deltas.extend(split_text(&message[field], random).into_iter().map(|text| json!({field: text})));
    }
    for chunk in iter_items(&message["content"]) {
        let wrap_thinking =
            |text| json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]});
        deltas.extend(split_text(&chunk["thinking"][0]["text"], random).into_iter().map(wrap_thinking));
        deltas.extend(split_text(&chunk["text"], random).into_iter().map(|text| json!({"content": text})));
    }
    for (index, call) in iter_items(&message["tool_calls"]).enumerate() {
        let mut head = call.clone();
        head["index"] = index.into();
        let fragments = split_text(&head["function"]["arguments"].take(), random).into_iter();
        let calls =
            [head].into_iter().chain(fragments.map(|text| json!({"index": index, "function": {"arguments": text}})));
        deltas.extend(calls.map(|call| json!({"tool_calls": [call]})));
    }
    let choices = deltas.into_iter().map(|delta| json!({"index": 0, "delta": delta}));
    let choices = choices.chain([json!({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})]);
    let events = choices.map(|choice| json!({"model": body["model"], "choices": [choice]}));
    events.chain([json!({"choices": [], "usage": body["usage"]}), "[DONE]".into()]).collect()
}

fn build_anthropic_events(body: &Value, random: &mut Rng) -> Vec<Value> {
    let usage = json!({"input_tokens": body["usage"]["input_tokens"], "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"model": body["model"], "usage": usage}})];
    for (index, block) in iter_items(&body["content"]).enumerate() {
        let mut head = block.clone();
        let (field, text) = match block.get("input") {
            Some(_) => ("partial_json", std::mem::replace(&mut head["input"], json!({})).to_string().into()),
            None => ("text", std::mem::replace(&mut head["text"], json!(""))),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": head}));
        let wrap_delta = |text| json!({"type": "content_block_delta", "index": index, "delta": {field: text}});
        events.extend(split_text(&text, random).into_iter().map(wrap_delta));
    }
    events
        .push(json!({"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": body["usage"]}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn build_gemini_events(body: &Value, random: &mut Rng) -> Vec<Value> {
    let mut last = body.clone();
    let content = last["candidates"][0]["content"].take();
    let split_part = |part: &Value| match part.get("text") {
        Some(text) => split_text(text, random).into_iter().map(|text| json!({"text": text})).collect(),
        None => vec![part.clone()],
    };
    let parts = iter_items(&content["parts"]).flat_map(split_part);
    parts.map(|part| json!({"candidates": [{"content": {"parts": [part]}}]})).chain([last]).collect()
}
