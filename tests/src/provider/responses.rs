//! Builds responses in the request's API format, streamed if requested. Each reports 100 input and 10 output tokens.

use serde_json::{Value, json};

use super::{MockRequest, MockResponse};

/// Characters per streamed delta. The value is small so that paths and secrets span several deltas.
const DELTA_CHAR_COUNT: usize = 5;

impl MockRequest {
    /// Returns a response whose assistant message is `text`.
    pub fn respond_with_text(&self, text: &str) -> MockResponse {
        self.build_response(text, None)
    }

    /// Returns a response that calls `tool` with `arguments`.
    pub fn respond_with_tool_call(&self, tool: &str, arguments: &Value) -> MockResponse {
        self.build_response(&arguments.to_string(), Some(tool))
    }

    /// Returns whether the serialized JSON body contains `text`.
    pub fn body_contains(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    fn build_response(&self, text: &str, tool: Option<&str>) -> MockResponse {
        let (body, events) = match &self.path {
            path if path.contains("/chat/completions") => build_chat_completions_reply(&self.body, text, tool),
            path if path.contains("/responses") => build_responses_api_reply(&self.body, text, tool),
            path if path.contains("/messages") => build_anthropic_reply(&self.body, text, tool),
            path if path.contains("/interactions") => build_interaction_reply(&self.body, text, tool),
            _ => build_gemini_reply(text, tool),
        };
        if self.body["stream"] != true && !self.path.contains("alt=sse") {
            return MockResponse::json(200, &body);
        }
        let event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
            (Some(text), _) => format!("data: {text}\n\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
            _ => format!("data: {event}\n\n"),
        };
        MockResponse::new(200, "text/event-stream", events.iter().map(event).collect::<String>())
    }
}

fn split_into_deltas(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(DELTA_CHAR_COUNT).map(String::from_iter).collect()
}

fn build_chat_completions_reply(request: &Value, text: &str, tool: Option<&str>) -> (Value, Vec<Value>) {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    let wrap = |choices: Value, usage: Option<&Value>| json!({"id": "c1", "object": "chat.completion", "created": 1, "model": request["model"], "choices": choices, "usage": usage});
    let message = |text: &str| match tool {
        Some(name) => {
            let call =
                json!({"index": 0, "id": "call_1", "type": "function", "function": {"name": name, "arguments": text}});
            json!({"role": "assistant", "tool_calls": [call]})
        }
        None => json!({"role": "assistant", "content": text}),
    };
    let fragment = |fragment: String| match tool {
        Some(_) => json!({"tool_calls": [{"index": 0, "function": {"arguments": fragment}}]}),
        None => json!({"content": fragment}),
    };
    let finish = if tool.is_some() { "tool_calls" } else { "stop" };
    let deltas = [message("")].into_iter().chain(split_into_deltas(text).into_iter().map(fragment));
    let mut events: Vec<_> = deltas.map(|delta| wrap(json!([{"index": 0, "delta": delta}]), None)).collect();
    events.push(wrap(json!([{"index": 0, "delta": {}, "finish_reason": finish}]), None));
    events.extend((request["stream_options"]["include_usage"] == true).then(|| wrap(json!([]), Some(&usage))));
    events.push("[DONE]".into());
    (wrap(json!([{"index": 0, "message": message(text), "finish_reason": finish}]), Some(&usage)), events)
}

fn build_responses_api_reply(request: &Value, text: &str, tool: Option<&str>) -> (Value, Vec<Value>) {
    let (item, kind) = match tool {
        Some(name) => (
            json!({"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name, "arguments": text}),
            "response.function_call_arguments.delta",
        ),
        None => (
            json!({"type": "message", "id": "m1", "role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": []}]}),
            "response.output_text.delta",
        ),
    };
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 110});
    let body = json!({"id": "r1", "object": "response", "created_at": 1, "status": "completed", "error": null, "model": request["model"], "output": [item], "usage": usage});
    let deltas =
        split_into_deltas(text).into_iter().map(|delta| json!({"type": kind, "output_index": 0, "delta": delta}));
    let item_done = json!({"type": "response.output_item.done", "output_index": 0, "item": item});
    let events = deltas.chain([item_done, json!({"type": "response.completed", "response": body})]).collect();
    (body, events)
}

fn build_anthropic_reply(request: &Value, text: &str, tool: Option<&str>) -> (Value, Vec<Value>) {
    let block = |text: &str| match tool {
        Some(name) => json!({"type": "tool_use", "id": "toolu_1", "name": name, "input": parse_arguments(text)}),
        None => json!({"type": "text", "text": text}),
    };
    let message = |content: Value, output: u32| {
        let usage = json!({"input_tokens": 100, "output_tokens": output});
        let id = format!("m{}", request["messages"].as_array().map_or(1, Vec::len));
        json!({"id": id, "type": "message", "role": "assistant", "model": request["model"], "content": content, "usage": usage})
    };
    let delta = |fragment: String| match tool {
        Some(_) => json!({"type": "input_json_delta", "partial_json": fragment}),
        None => json!({"type": "text_delta", "text": fragment}),
    };
    let mut events = vec![
        json!({"type": "message_start", "message": message(json!([]), 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": block("")}),
    ];
    events.extend(
        split_into_deltas(text)
            .into_iter()
            .map(|fragment| json!({"type": "content_block_delta", "index": 0, "delta": delta(fragment)})),
    );
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}}),
        json!({"type": "message_stop"}),
    ]);
    (message(json!([block(text)]), 10), events)
}

fn build_gemini_reply(text: &str, tool: Option<&str>) -> (Value, Vec<Value>) {
    let wrap = |parts: &[Value], finish: Option<&str>| {
        let candidate = json!({"content": {"role": "model", "parts": parts}, "finishReason": finish});
        json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10}})
    };
    let parts: Vec<_> = match tool {
        Some(name) => {
            vec![json!({"functionCall": {"name": name, "args": parse_arguments(text)}, "thoughtSignature": "c2ln"})]
        }
        None => split_into_deltas(text).into_iter().map(|text| json!({"text": text})).collect(),
    };
    let events = parts.chunks(1).map(|part| wrap(part, None)).chain([wrap(&[], Some("STOP"))]).collect();
    (wrap(&parts, Some("STOP")), events)
}

fn build_interaction_reply(request: &Value, text: &str, tool: Option<&str>) -> (Value, Vec<Value>) {
    let build_step = |text: &str| match tool {
        Some(name) => {
            json!({"type": "function_call", "id": "call_1", "name": name, "arguments": parse_arguments(text)})
        }
        None => json!({"type": "model_output", "content": [{"type": "text", "text": text}]}),
    };
    let build_delta = |fragment: String| match tool {
        Some(_) => json!({"type": "arguments_delta", "arguments": fragment}),
        None => json!({"type": "text", "text": fragment}),
    };
    let status = if tool.is_some() { "requires_action" } else { "completed" };
    let usage = json!({"total_input_tokens": 100, "total_output_tokens": 10});
    let mut body = json!({"id": status, "model": request["model"], "status": status, "usage": usage});
    let mut events = vec![json!({"event_type": "step.start", "index": 0, "step": build_step("")})];
    let deltas = split_into_deltas(text).into_iter().map(build_delta);
    events.extend(deltas.map(|delta| json!({"event_type": "step.delta", "index": 0, "delta": delta})));
    events.push(json!({"event_type": "interaction.completed", "interaction": body}));
    body["steps"] = json!([build_step(text)]);
    (body, events)
}

fn parse_arguments(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json!({}))
}
