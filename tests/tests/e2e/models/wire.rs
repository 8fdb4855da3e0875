//! Parsing of provider wire formats from the traffic through the endpoint.

use super::*;
use crate::support::get_reference_path;

/// Records and replays each `(call, status, content type, body)` as a separate sample, with the body split into
/// chunks of random size. Returns the results of the recording run.
fn record_and_replay_exchanges(exchanges: Vec<(Value, u16, String, Vec<u8>)>) -> Vec<RunResult> {
    let samples = exchanges.iter().enumerate().map(|(index, (call, ..))| {
        let path = format!("/{index}{}", call[0].as_str().unwrap());
        json!({"id": format!("{index:03}"), "input": json!([[path, call[1]]]).to_string()}).to_string() + "\n"
    });
    let samples: String = samples.collect();
    let provider = MockProvider::start(move |request| {
        let index: usize = request.path.split('/').nth(1).unwrap().parse().unwrap();
        let (_, status, content_type, body) = &exchanges[index];
        let mut random = fastrand::Rng::with_seed(index as u64);
        let max_chunk_size = [1, 7, 300, 100_000][index % 4];
        MockResponse::new(*status, content_type, body.clone()).with_chunks(move |mut body| {
            std::iter::from_fn(move || {
                (!body.is_empty()).then(|| body.drain(..random.usize(1..=max_chunk_size).min(body.len())).collect())
            })
        })
    });
    let mut directory = create_directory_for_provider(&provider);
    directory.write("calls.jsonl", samples);
    directory.env("TEST_CALLS_BY_SAMPLE", "calls.jsonl").env("TEST_PROVIDER", "anthropic");
    directory.run_fixtures("models::raw", &["--record"]).assert_exit_code(0);
    let live = read_results(&directory);
    clear_provider_settings(&mut directory);
    directory.run_fixtures("models::raw", &["--replay"]).assert_exit_code(0);
    for (live, replayed) in live.iter().zip(read_results(&directory)) {
        assert_eq!(
            (live.transcript.usage, format_tool_calls(live)),
            (replayed.transcript.usage, format_tool_calls(&replayed))
        );
    }
    live
}

fn format_tool_calls(result: &RunResult) -> String {
    let calls = result
        .transcript
        .tool_invocations()
        .into_iter()
        .map(|call| format!("{}{}", call.name, call.arguments.unwrap()));
    calls.collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs the reference data"]
fn reference_exchanges_parse_calls_and_tokens_for_any_chunk_size() {
    let parallel_calls = ["Alice", "Bob", "Charlie", "Daisy"]
        .map(|name| format!(r#"retrieve_entity_info{{"name":"{name}"}}"#))
        .join(" ");
    let expected = [
        ("openai-chat-tool-1", r#"get_temperature{"city":"Tokyo"}"#, 50, 15),
        ("openai-chat-tool-2", "", 75, 15),
        ("openai-chat-stream-1", r#"get_capital{"country":"UK"}"#, 53, 15),
        ("openai-responses-tool-1", "get_user_country{}", 62, 12),
        ("openai-responses-stream-1", r#"get_capital{"country":"France"}"#, 255, 16),
        ("openai-responses-error-400", "", 0, 0),
        ("anthropic-parallel-tools-1", &parallel_calls, 423, 202),
        ("anthropic-cache-2", "", 3 + 418 + 1111, 33),
        ("anthropic-stream-tools-1", "pelican_name_generator{} pelican_name_generator{}", 542, 62),
        ("gemini-tool-1", "get_user_country{}", 33, 5),
        ("gemini-tool-2", r#"final_result{"city":"Mexico City","country":"Mexico"}"#, 47, 8),
        ("gemini-stream-1", "get_country{}", 29, 10 + 202),
    ];
    let read = |name: &str| fs::read(get_reference_path(&format!("wire/{name}"))).unwrap();
    let index: Vec<Value> = serde_json::from_slice(&read("index.json")).unwrap();
    assert_eq!(index.len(), expected.len());
    let four_times = || expected.iter().flat_map(|row| [row; 4]);
    let exchanges = four_times().map(|(name, ..)| {
        let entry = index.iter().find(|entry| entry["name"] == *name).unwrap();
        let text = |field: &str| entry[field].as_str().unwrap();
        let request: Value = serde_json::from_slice(&read(&format!("{name}.request.json"))).unwrap();
        let call = json!([text("url").split_once(".com").unwrap().1, request]);
        (call, entry["status"].as_u64().unwrap() as u16, text("content_type").to_owned(), read(text("response")))
    });
    for (result, (name, expected, input, output)) in
        record_and_replay_exchanges(exchanges.collect()).iter().zip(four_times())
    {
        let usage = result.transcript.usage;
        assert_eq!(
            (format_tool_calls(result).as_str(), usage.input_tokens, usage.output_tokens),
            (*expected, *input, *output),
            "{name}"
        );
    }
}

#[test]
fn reasoning_and_cached_tokens_are_normalized_across_apis() {
    let build_exchange = |path: &str, body: Value| {
        (json!([path, {}]), 200, "application/json".to_owned(), body.to_string().into_bytes())
    };
    let gemini = json!({
        "candidates": [{"content": {"parts": [{"text": "Hm", "thought": true}, {"text": "Hi"}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 5, "thoughtsTokenCount": 300, "cachedContentTokenCount": 8},
    });
    let completions = json!({
        "choices": [{"message": {"content": "Hi", "reasoning_content": "Hm"}}],
        "usage": {
            "prompt_tokens": 20, "prompt_tokens_details": {"cached_tokens": 8},
            "completion_tokens": 305, "completion_tokens_details": {"reasoning_tokens": 300},
        },
    });
    let responses = json!({
        "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
            {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
        ],
        "usage": {
            "input_tokens": 20, "input_tokens_details": {"cached_tokens": 8},
            "output_tokens": 305, "output_tokens_details": {"reasoning_tokens": 300},
        },
    });
    let anthropic = json!({
        "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hi"}],
        "usage": {
            "input_tokens": 10, "cache_read_input_tokens": 8, "cache_creation_input_tokens": 2,
            "output_tokens": 305, "output_tokens_details": {"thinking_tokens": 300},
        },
    });
    let exchanges = vec![
        build_exchange("/v1beta/models/small:streamGenerateContent", json!([gemini])),
        build_exchange("/v1beta/models/small:generateContent", gemini),
        build_exchange("/chat/completions", completions),
        build_exchange("/responses", responses),
        build_exchange("/v1/messages", anthropic),
    ];
    for result in record_and_replay_exchanges(exchanges) {
        let usage = result.transcript.usage;
        assert_eq!(
            [usage.input_tokens, usage.cache_read_tokens, usage.output_tokens, usage.reasoning_tokens],
            [20, 8, 305, 300]
        );
        let step = &result.transcript.trajectory.unwrap().steps[0];
        assert_eq!((&*step.message.text(), step.reasoning_content.as_deref()), ("Hi", Some("Hm")));
    }
}

#[test]
fn lone_surrogate_and_malformed_arguments_preserve_transcript() {
    let body = br#"{"choices": [{"message": {"content": "a\ud83d", "tool_calls": [{"function": {"name": "f", "arguments": "{x"}}]}}]}"#;
    let result =
        record_and_replay_exchanges(vec![(build_chat_call("Hi"), 200, "application/json".to_owned(), body.to_vec())])
            .remove(0);
    assert_eq!(format_tool_calls(&result), r#"f{"input":"{x"}"#);
    assert_eq!(result.transcript.trajectory.unwrap().steps[1].message.text(), "a\u{fffd}");
}
