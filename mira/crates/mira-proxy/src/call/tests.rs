//! Outcomes and costs of single calls, from raw responses.

use serde_json::{Value, json};

use super::*;
use crate::exchange::HttpRequest;
use crate::request_store::RequestStore;
use crate::steps::{SeenTurns, build_trajectory};
use crate::wire::Api;
use mira_protocol::trajectory::StopReason;
use mira_protocol::{FailureCode, Target, Transcript};

const COMPLETIONS: &str = "POST /chat/completions";
const RESPONSES: &str = "POST /responses";
const MESSAGES: &str = "POST /v1/messages";
const INTERACTIONS: &str = "POST /v1beta/interactions";

fn create_route(provider: &str) -> Arc<Route> {
    Arc::new(Route::new(&Target::new("t", provider, "").base_url("http://127.0.0.1:1")))
}

fn build_json_response(status: u16, body: &Value) -> HttpResponse {
    HttpResponse {
        status,
        content_type: "application/json".into(),
        body: body.to_string().into(),
        ..Default::default()
    }
}

fn build_stream_response(events: &[Value]) -> HttpResponse {
    let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    HttpResponse { status: 200, content_type: "text/event-stream".into(), body: body.into(), ..Default::default() }
}

/// Completes a call to `endpoint`, a method and a path.
fn complete_call(route: &Arc<Route>, endpoint: &str, request: &Value, response: HttpResponse) -> Arc<CompletedCall> {
    let (method, path) = endpoint.split_once(' ').unwrap();
    let (method, path, body) = (method.parse().unwrap(), path.to_owned(), request.to_string().into());
    let request = HttpRequest { method, path, content_type: "application/json".into(), body };
    let call =
        CallRequest { route: route.clone(), request: RequestStore::default().store_request(&request), by_user: false };
    Arc::new(CompletedCall::new(call, response, ResponseSource::Provider))
}

fn complete_json_call(provider: &str, endpoint: &str, request: &Value, body: &Value) -> Arc<CompletedCall> {
    complete_call(&create_route(provider), endpoint, request, build_json_response(200, body))
}

/// Formats each tool call in the trajectory of `calls` as `name arguments -> result`.
fn format_invocations(calls: &[Arc<CompletedCall>]) -> Vec<String> {
    let trajectory = build_trajectory(calls, &mut SeenTurns::default()).unwrap();
    let invocations = trajectory.tool_invocations().into_iter();
    let format_result = |result: Option<&mira_protocol::trajectory::StepContent>| {
        result.map_or("none".into(), |it| it.text().into_owned())
    };
    invocations
        .map(|call| format!("{} {} -> {}", call.name, call.arguments.unwrap(), format_result(call.result)))
        .collect()
}

/// Returns the code of an outage, or `None` for a rejected request.
fn get_outage_code(call: &CompletedCall) -> Option<FailureCode> {
    assert!(matches!(call.outcome, CallOutcome::Outage(_) | CallOutcome::Rejected(_)), "{:?}", call.outcome);
    call.outage().map(|outage| outage.code)
}

#[test]
fn errors_are_classified_by_status_and_code() {
    use FailureCode::{Authentication, ModelNotFound, Quota, RateLimit, Unavailable};
    let daily_quota = json!({"details": [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]});
    let cases = [
        (503, json!({"message": "upstream said unauthorized"}), Some(Unavailable)),
        (500, json!({"message": "disk quota exceeded"}), Some(Unavailable)),
        (529, json!({"type": "overloaded_error"}), Some(RateLimit)),
        (429, json!({"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED"}), Some(RateLimit)),
        (429, json!({"code": "insufficient_quota"}), Some(Quota)),
        (429, daily_quota, Some(Quota)),
        (401, json!({"type": "invalid_request_error"}), Some(Authentication)),
        (400, json!({"type": "invalid_request_error", "code": "organization_on_hold"}), Some(Authentication)),
        (400, json!({"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}), Some(Authentication)),
        (404, json!({"code": "model_not_found"}), Some(ModelNotFound)),
        (404, json!({"type": "not_found_error", "message": "model: claude-0"}), Some(ModelNotFound)),
        (404, json!({"type": "not_found_error", "message": "File not found: file_1"}), None),
        (404, json!({"param": "previous_response_id"}), None),
        (403, json!({"metadata": {"reasons": ["violence"]}}), None),
        (413, json!({"code": "rate_limit_exceeded"}), None),
        (400, json!({"message": "the prompt says 401 unauthorized"}), None),
        (200, json!({"code": "context_length_exceeded"}), None),
        (200, json!({"code": "bio_policy"}), None),
        (200, json!({"type": "invalid_request_error"}), None),
        (200, json!({"code": 400}), None),
        (200, json!({"code": 429}), Some(RateLimit)),
        (200, json!({"type": "invalid_request_error", "code": "rate_limit_exceeded"}), Some(RateLimit)),
        (200, json!({"code": "server_error"}), Some(Unavailable)),
        (200, json!({"message": "unknown"}), Some(Unavailable)),
    ];
    for (status, error, expected) in cases {
        let mut responses = vec![build_json_response(status, &json!({"error": error}))];
        if status == 200 {
            responses.push(build_stream_response(&[json!({"type": "response.failed", "response": {"error": error}})]));
        }
        for response in responses {
            let call = complete_call(&create_route("openai"), RESPONSES, &json!({}), response);
            assert_eq!(get_outage_code(&call), expected, "{status} {error}");
        }
    }
    let response = HttpResponse { is_retry_forbidden: true, ..build_json_response(500, &json!({})) };
    let call = complete_call(&create_route("openai"), RESPONSES, &json!({}), response);
    assert_eq!(get_outage_code(&call), Some(FailureCode::Request));
}

#[test]
fn unreadable_reply_is_neither_free_nor_an_answer() {
    let aborted = json!({"choices": [{"message": {"content": "4"}, "finish_reason": "insufficient_system_resource"}]});
    for (endpoint, body) in
        [(COMPLETIONS, json!({"answer": 4})), (COMPLETIONS, aborted), (INTERACTIONS, json!({"status": "completed"}))]
    {
        let call = complete_json_call("openai", endpoint, &json!({"model": "gpt-5"}), &body);
        assert_eq!((get_outage_code(&call), call.cost_usd), (Some(FailureCode::Unavailable), None), "{body}");
    }
    let body = json!({"content": [], "stop_reason": "added_later"});
    let call = complete_json_call("anthropic", MESSAGES, &json!({}), &body);
    assert_eq!((call.reply().unwrap().stop_reason, call.cost_usd), (Some(StopReason::Other), None));
}

#[test]
fn calls_are_priced_by_unit_or_are_of_unknown_cost() {
    let million = 1_000_000;
    let build_message = |model: &str, usage: Value| json!({"model": model, "content": [], "usage": usage});
    let build_completion =
        |model: &str, usage: Value| json!({"model": model, "choices": [{"message": {}}], "usage": usage});
    let fast = json!({"input_tokens": 1000, "output_tokens": 0, "speed": "fast"});
    let fallback = json!({"input_tokens": 1000, "output_tokens": 0, "iterations": [
        {"type": "message", "model": "claude-opus-4-8", "input_tokens": 1000, "output_tokens": 1000},
        {"type": "fallback_message", "model": "claude-haiku-4-5", "input_tokens": 1000, "output_tokens": 0},
    ]});
    let audio =
        json!({"prompt_tokens": million, "prompt_tokens_details": {"audio_tokens": million}, "completion_tokens": 0});
    let grounded = json!({
        "modelVersion": "gemini-2.5-flash",
        "candidates": [{"groundingMetadata": {"webSearchQueries": ["a", "b"]}}],
        "usageMetadata": {
            "promptTokenCount": 2000, "cachedContentTokenCount": 1000,
            "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}, {"modality": "TEXT", "tokenCount": 1000}],
            "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}],
        },
    });
    let tokens = json!({"input_tokens": 0, "output_tokens": 1000});
    let image = json!({"data": [{"b64_json": "AAAA"}], "usage": tokens});
    let image_tool = json!({"output": [{"type": "image_generation_call"}], "usage": tokens});
    let compaction: Value = serde_json::from_str(include_str!("../../tests/replies/responses-compact.json")).unwrap();
    let cases = [
        ("anthropic", MESSAGES, "claude-opus-4-8", build_message("claude-opus-4-8", fast.clone()), Some(0.01)),
        ("anthropic", MESSAGES, "claude-haiku-4-5", build_message("claude-haiku-4-5", fast), None),
        ("anthropic", MESSAGES, "claude-opus-4-8", build_message("claude-haiku-4-5", fallback), Some(0.031)),
        ("anthropic", MESSAGES, "claude-opus-4-8", build_message("unlisted", tokens.clone()), None),
        ("anthropic", "POST /v1/messages/count_tokens", "claude-opus-4-8", json!({"input_tokens": 9}), Some(0.0)),
        ("openai", COMPLETIONS, "gpt-audio", build_completion("gpt-audio", audio), Some(32.0)),
        (
            "xai",
            COMPLETIONS,
            "m",
            build_completion("m", json!({"prompt_tokens": 1, "cost_in_usd_ticks": 5e9})),
            Some(0.5),
        ),
        ("gemini", "POST /v1beta/models/gemini-2.5-flash:generateContent", "", grounded, Some(0.0354)),
        ("openai", "POST /responses/compact", "gpt-5-mini", compaction, Some(0.0241)),
        ("openai", "POST /images/generations", "gpt-image-1.5", image.clone(), Some(0.032)),
        ("openai", "POST /images/generations", "", image, None),
        ("openai", RESPONSES, "gpt-5-mini", image_tool, None),
        ("openai", "POST /audio/speech", "tts-1", json!("audio"), Some(0.00006)),
        ("openai", "POST /audio/speech", "gpt-4o-mini-tts", json!("audio"), None),
        ("openai", "POST /audio/transcriptions", "whisper-1", json!({"usage": {"seconds": 60}}), Some(0.006)),
        ("openai", "POST /batches", "", json!({"id": "batch_1"}), None),
        ("openai", "POST /files", "", json!({"id": "file_1"}), Some(0.0)),
        ("openai", "GET /batches/batch_1", "", json!({"id": "batch_1", "model": "gpt-5", "usage": tokens}), Some(0.0)),
    ];
    for (provider, endpoint, model, body, expected) in cases {
        let call = complete_json_call(provider, endpoint, &json!({"model": model, "input": "Oslo"}), &body);
        assert_eq!(call.cost_usd.map(|cost| (cost * 1e8).round() / 1e8), expected, "{endpoint} {model} {body}");
    }
}

#[test]
fn background_reply_is_one_step_and_one_charge() {
    let route = create_route("openai");
    let queued = json!({"id": "resp_1", "status": "queued", "output": []});
    let finished = json!({
        "id": "resp_1", "status": "completed", "model": "gpt-5-mini", "usage": {"input_tokens": 0, "output_tokens": 1_000_000},
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "Nine."}]}],
    });
    let exchanges = [(RESPONSES, &queued), ("GET /responses/resp_1", &queued)].into_iter();
    let calls: Vec<_> = exchanges
        .chain([("GET /responses/resp_1", &finished); 3])
        .map(|(endpoint, body)| complete_call(&route, endpoint, &json!({}), build_json_response(200, body)))
        .collect();
    assert_eq!(calls.iter().map(|call| call.cost_usd.unwrap()).collect::<Vec<_>>(), [0.0, 0.0, 2.0, 0.0, 0.0]);
    assert_eq!(build_trajectory(&calls, &mut SeenTurns::default()).unwrap().steps.len(), 1);
    for (call_count, is_finished) in [(2, false), (5, true)] {
        let mut transcript = Transcript::default();
        crate::incomplete::add_incomplete_replies(&mut transcript, &calls[..call_count]);
        assert_eq!((transcript.succeeded(), transcript.cost_unknown), (is_finished, !is_finished));
    }
}

#[test]
fn cut_off_auxiliary_reply_is_counted_but_does_not_fail_the_trial() {
    let calls = [("Nine.", "stop"), ("A title", "length")].map(|(text, reason)| {
        let body = json!({"choices": [{"message": {"content": text}, "finish_reason": reason}]});
        complete_json_call("openai", COMPLETIONS, &json!({}), &body)
    });
    let mut transcript = Transcript::response("Nine.");
    crate::incomplete::add_incomplete_replies(&mut transcript, &calls);
    assert_eq!((transcript.error, json!(transcript.incomplete_replies)), (None, json!({"max_tokens": 1})));
}

#[test]
fn tool_result_before_an_assistant_message_is_kept() {
    let call = json!({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": ""}}]});
    let build_result = |text: &str| json!({"role": "tool", "tool_call_id": "1", "content": text});
    let note = json!({"role": "assistant", "content": "Noted."});
    let conversations = [
        json!([]),
        json!([call, build_result("first"), note]),
        json!([call, build_result("[cleared]"), note, call, build_result("second")]),
    ];
    let calls = conversations.map(|messages| {
        complete_json_call(
            "openai",
            COMPLETIONS,
            &json!({"messages": messages}),
            &json!({"choices": [{"message": call}]}),
        )
    });
    assert_eq!(format_invocations(&calls), ["f {} -> first", "f {} -> second", "f {} -> none"]);
}

#[test]
fn responses_items_are_split_into_answer_reasoning_and_hosted_or_client_calls() {
    let build_message =
        |phase: &str, text: &str| json!({"type": "message", "phase": phase, "content": [{"text": text}]});
    let body = json!({"status": "completed", "output": [
        build_message("commentary", "Let me check."),
        {"type": "clock_call", "id": "i1", "call_id": "c1"},
        {"type": "clock_call_output", "call_id": "c1", "output": "12:00"},
        {"type": "tool_search_call", "call_id": null, "execution": "server", "arguments": {"query": "a"}},
        {"type": "tool_search_output", "call_id": null, "execution": "server", "tools": [{"name": "a"}]},
        {"type": "tool_search_call", "call_id": "c2", "execution": "client", "arguments": {"query": "b"}},
        build_message("final_answer", "Noon."),
    ]});
    let first = complete_json_call("openai", RESPONSES, &json!({}), &body);
    let reply = first.reply().unwrap();
    assert_eq!((&*reply.text, &*reply.reasoning, reply.calls.len()), ("Noon.", "Let me check.", 1));
    let request = json!({"input": [{"type": "tool_search_output", "call_id": "c2", "tools": [{"name": "b"}]}]});
    let second = complete_json_call("openai", RESPONSES, &request, &json!({"output": []}));
    let expected = [
        "clock {} -> 12:00",
        r#"tool_search {"query":"a"} -> [{"name":"a"}]"#,
        r#"tool_search {"query":"b"} -> [{"name":"b"}]"#,
    ];
    assert_eq!(format_invocations(&[first, second]), expected);
}

#[test]
fn streamed_signatures_are_kept_for_the_next_request() {
    let build_event = |delta: Value| json!({"choices": [{"delta": delta}]});
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let events = [
        build_event(json!({"reasoning_details": [{"type": "reasoning.text", "text": "H", "index": 0}]})),
        build_event(
            json!({"reasoning_details": [{"type": "reasoning.text", "text": "m", "signature": "s", "index": 0}]}),
        ),
        build_event(json!({"reasoning_details": [{"type": "reasoning.encrypted", "data": "d", "index": 0}]})),
        build_event(
            json!({"tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}, "extra_content": signature}]}),
        ),
        json!({"choices": [{"finish_reason": "stop"}]}),
    ];
    let call = complete_call(&create_route("openrouter"), COMPLETIONS, &json!({}), build_stream_response(&events));
    let expected = json!({
        "role": "assistant",
        "reasoning_details": [
            {"type": "reasoning.text", "text": "Hm", "signature": "s", "index": 0},
            {"type": "reasoning.encrypted", "data": "d", "index": 0},
        ],
        "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": signature}],
    });
    let reply = call.reply().unwrap();
    assert_eq!((&reply.items[0], &*reply.reasoning, reply.stop_reason), (&expected, "Hm", Some(StopReason::Tools)));
}

#[test]
fn interaction_is_the_same_reply_streamed_or_not() {
    let usage = json!({"total_input_tokens": 1000, "total_output_tokens": 600, "total_thought_tokens": 400});
    let head = json!({"id": "i1", "model": "gemini-2.5-flash", "status": "requires_action", "usage": usage});
    let mut body = head.clone();
    body["steps"] = json!([
        {"type": "thought", "summary": [{"type": "text", "text": "Hm"}]},
        {"type": "google_search_call", "id": "s1", "arguments": {"queries": ["Oslo"]}},
        {"type": "google_search_result", "call_id": "s1", "result": [{"url": "u"}]},
        {"type": "model_output", "content": [{"type": "text", "text": "Checking."}]},
        {"type": "function_call", "id": "c1", "name": "temperature", "arguments": {"city": "Oslo"}},
    ]);
    let start = |index: u32, step: Value| json!({"event_type": "step.start", "index": index, "step": step});
    let delta = |index: u32, delta: Value| json!({"event_type": "step.delta", "index": index, "delta": delta});
    let events = [
        start(0, json!({"type": "thought"})),
        delta(0, json!({"type": "thought_summary", "content": {"type": "text", "text": "Hm"}})),
        start(1, json!({"type": "google_search_call", "id": "s1"})),
        delta(1, json!({"type": "google_search_call", "arguments": {"queries": ["Oslo"]}})),
        start(2, body["steps"][2].clone()),
        start(3, json!({"type": "model_output"})),
        delta(3, json!({"type": "text", "text": "Check"})),
        delta(3, json!({"type": "text", "text": "ing."})),
        start(4, json!({"type": "function_call", "id": "c1", "name": "temperature", "arguments": {}})),
        delta(4, json!({"type": "arguments_delta", "arguments": "{\"city\":"})),
        delta(4, json!({"type": "arguments_delta", "arguments": "\"Oslo\"}"})),
        json!({"event_type": "interaction.completed", "interaction": head}),
    ];
    let whole = complete_json_call("gemini", INTERACTIONS, &json!({"input": "How cold?"}), &body);
    let streamed = complete_call(&create_route("gemini"), INTERACTIONS, &json!({}), build_stream_response(&events));
    assert_eq!(whole.reply(), streamed.reply());
    let reply = whole.reply().unwrap();
    assert_eq!((&*reply.text, &*reply.reasoning, reply.stop_reason), ("Checking.", "Hm", Some(StopReason::Tools)));
    assert!((whole.cost_usd.unwrap() - 0.0028).abs() < 1e-12);

    let request = json!({"input": [{"type": "function_result", "call_id": "c1", "result": "-3"}]});
    let second = complete_json_call("gemini", INTERACTIONS, &request, &json!({"status": "completed", "steps": []}));
    let expected = [r#"google_search {"queries":["Oslo"]} -> [{"url":"u"}]"#, r#"temperature {"city":"Oslo"} -> -3"#];
    assert_eq!(format_invocations(&[whole, second]), expected);
}

const FIELDS: &str = "choices delta message messages content contents tool_calls function arguments index type text \
        usage output input response candidates parts functionCall functionResponse finishReason finish_reason \
        content_block partial_json prompt_tokens input_tokens cache_read_input_tokens role id \
    step steps event_type interaction status reasoning_details custom thinking extra_content iterations";
const STRING_VALUES: &str = "message_start content_block_start content_block_delta message_delta message_stop tool_use \
        tool_result response.completed function_call message tool assistant [DONE] step.start step.delta \
    interaction.completed text custom arguments_delta { é";

/// Generates arbitrarily structured JSON from the APIs' field names and values.
fn generate_random_json(random: &mut fastrand::Rng, depth: u32) -> Value {
    let pick = |random: &mut fastrand::Rng, words: &str| {
        random.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap().to_owned()
    };
    match random.u32(..if depth == 0 { 3 } else { 7 }) {
        0 => [json!(null), json!(0), json!(-1), json!(u64::MAX)][random.usize(..4)].clone(),
        1 | 2 => pick(random, STRING_VALUES).into(),
        3 => (0..2).map(|_| generate_random_json(random, depth - 1)).collect(),
        _ => (0..8).map(|_| (pick(random, FIELDS), generate_random_json(random, depth - 1))).collect(),
    }
}

#[test]
fn arbitrary_body_parses_as_reply_with_object_arguments_or_as_outage() {
    let (mut random, mut replies) = (fastrand::Rng::with_seed(6), 0);
    for _ in 0..200 {
        let values: Vec<_> = (0..3).map(|_| generate_random_json(&mut random, 4)).collect();
        let stream: String = values.iter().map(|value| format!("data: {value}\n\n")).collect();
        for (content_type, body) in [("text/event-stream", stream), ("application/json", values[0].to_string())] {
            let response = HttpResponse {
                status: 200,
                content_type: content_type.into(),
                body: body.into(),
                ..HttpResponse::default()
            };
            for api in [Api::Completions, Api::Responses, Api::Anthropic, Api::Gemini, Api::Interactions] {
                api.format().parse_turns(&values[0]);
                match response.parse_outcome("provider", Some(api)) {
                    CallOutcome::Reply(reply, _) => {
                        replies += 1;
                        assert!(reply.calls.iter().all(|call| call.arguments.is_object()));
                    }
                    outcome => assert!(matches!(outcome, CallOutcome::Outage(_) | CallOutcome::Rejected(_))),
                }
            }
        }
    }
    assert!(replies > 0);
}
