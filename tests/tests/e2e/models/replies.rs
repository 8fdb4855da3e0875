//! Replies that are cut off, blocked, paused or in a server's own dialect, whole and streamed.

use std::collections::BTreeMap;

use mira::trajectory::StopReason;

use super::*;
use crate::support::get_repository_root;

/// The number of differently split streams of each reply.
const STREAM_COUNT: u64 = 6;
const CUT_OFF_TEXT: &str = "There are 3 shelves of 4, so at first there are 12";

/// Creates a directory in which `providers::chat` calls `provider` as `provider_name`, with one sample per prompt.
pub(super) fn create_chat_directory(provider: &MockProvider, provider_name: &str, prompts: &[String]) -> TestDirectory {
    let mut directory = create_directory_for_provider(provider);
    for variable in ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AZURE_OPENAI_API_KEY"] {
        directory.env(variable, REAL_KEY);
    }
    directory.env("TEST_PROVIDER", provider_name).env("TEST_MODEL", "small");
    let rows = prompts.iter().map(|prompt| json!({"id": prompt, "input": prompt}).to_string() + "\n");
    directory.write("samples.jsonl", rows.collect::<String>());
    directory
}

/// Reads the reply `name`, which is a file's stem, optionally followed by `.` and a key in that file.
fn read_reply(name: &str) -> Value {
    let (stem, key) = name.split_once('.').map_or((name, None), |(stem, key)| (stem, Some(key)));
    let path = get_repository_root().join(format!("mira/crates/mira-proxy/tests/replies/{stem}.json"));
    let mut file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    key.map(|key| file[key].take()).unwrap_or(file)
}

/// Responds to the prompt `<NAME SEED>` with that reply, which is streamed unless the seed is 0. A request that
/// continues the conversation gets the text "Done.".
fn respond_with_named_reply(request: &MockRequest) -> MockResponse {
    if request.body["messages"].as_array().is_some_and(|messages| messages.len() > 1) {
        return request.respond_with_text("Done.");
    }
    let body = request.body.to_string();
    let (name, seed) = body.split(['<', '>']).nth(1).unwrap().split_once(' ').unwrap();
    match (read_reply(name), seed.parse().unwrap()) {
        (reply, 0) if reply.is_object() => MockResponse::json(if reply["error"].is_null() { 200 } else { 400 }, &reply),
        (reply, seed) => MockResponse::stream_reply(&reply, seed),
    }
}

/// Summarizes everything in `result` that depends on how the first reply was parsed.
fn summarize_result(result: &RunResult) -> Value {
    let transcript = &result.transcript;
    let first_reply = transcript.trajectory.as_ref().unwrap().steps.get(1).cloned().unwrap_or_default();
    let format_call = |call: mira::ToolInvocation| {
        format!("{}{} -> {}", call.name, call.arguments.unwrap(), call.result.map(|it| it.text()).unwrap_or_default())
    };
    let usage = transcript.usage;
    json!({
        "passed": result.passed,
        "response": transcript.final_response,
        // A rejection names its HTTP status, which differs in a stream.
        "error": transcript.error.as_ref().map(|error| error.split_once(": ").map_or(&**error, |(_, cause)| cause)),
        "retries": result.retries,
        "stop": first_reply.stop_reason().map(StopReason::as_str),
        "incomplete": transcript.incomplete_replies,
        "reasoning": first_reply.reasoning_content,
        "calls": transcript.tool_invocations().into_iter().map(format_call).collect::<Vec<_>>(),
        "tokens": [usage.input_tokens, usage.cache_read_tokens, usage.output_tokens],
        "cost": (!transcript.cost_unknown).then_some((usage.cost_usd * 1e6).round() / 1e6),
    })
}

/// Asserts that each named reply has the `expected` fields in its summary, and the same summary in every stream.
fn assert_replies(provider_name: &str, use_responses_api: bool, expected: Value) {
    let expected = expected.as_object().unwrap();
    let prompts = expected.keys().flat_map(|name| (0..=STREAM_COUNT).map(move |seed| format!("<{name} {seed}>")));
    let provider = MockProvider::start(respond_with_named_reply);
    let mut directory = create_chat_directory(&provider, provider_name, &prompts.collect::<Vec<_>>());
    directory.env("TEST_RESPONSES", if use_responses_api { "yes" } else { "" });
    directory.run_fixtures("providers::chat", &[]).assert_exit_code(1);
    let results = read_results(&directory);
    let summaries: BTreeMap<_, _> = results.iter().map(|it| (it.sample.clone(), summarize_result(it))).collect();
    for (name, fields) in expected {
        let whole = &summaries[&format!("<{name} 0>")];
        for (field, value) in fields.as_object().unwrap() {
            assert_eq!(&whole[field], value, "{field} of {name}: {whole}");
        }
        for seed in 1..=STREAM_COUNT {
            assert_eq!(&summaries[&format!("<{name} {seed}>")], whole, "{name} with seed {seed}");
        }
    }
}

fn expect_early_stop(response: &str, stop: &str, cause: &str) -> Value {
    let error = format!("the model's final reply {cause}; call `.allow_errors()` to score such replies");
    json!({"passed": false, "response": response, "error": error, "stop": stop, "incomplete": {stop: 1}, "retries": 0})
}

fn expect_cut_off(response: &str, limit_field: &str, reason: &str) -> Value {
    let cause = format!("was cut off at the output token limit, {limit_field} = 50 (stop reason {reason})");
    expect_early_stop(response, "max_tokens", &cause)
}

fn expect_blocked(reason: &str) -> Value {
    expect_early_stop("", "refused", &format!("was blocked by the provider's content filter (stop reason {reason})"))
}

#[test]
fn chat_completions_replies_are_the_same_whole_and_streamed() {
    let expected = json!({
        "truncated.openai": expect_cut_off(CUT_OFF_TEXT, "max_completion_tokens", "length"),
        "truncated.openai-empty": expect_cut_off("", "max_completion_tokens", "length"),
        "filtered.openai": expect_blocked("content_filter"),
        "inline-reasoning.closed-right": {"passed": true, "response": "Paris", "reasoning": "Sorry, is it Lyon? No."},
        "inline-reasoning.closed-wrong": {"response": "Lyon", "reasoning": "Perhaps Paris. No.", "stop": "completed"},
        "inline-reasoning.unclosed": {"passed": false, "response": "", "reasoning": "Perhaps Paris, or else"},
        "inline-reasoning.separate-field": {"response": "Paris", "reasoning": "Sorry, is it Lyon?"},
        "content-chunks": {"response": "Paris", "reasoning": "France, so the capital is on the Seine."},
        "empty-custom-call": {"calls": [r#"drop_table{"table":"users"} -> error: there is no tool named drop_table"#]},
        "bad-tool-call-error": {
            "error": "invalid_request_error, tool_use_failed: the arguments do not fit the tool",
            "passed": false, "retries": 0, "cost": 0.0,
        },
        "openrouter-own-key": {"cost": 0.6},
        "reasoning-outside-completion": {"tokens": [40, 0, 903]},
        "thoughts-only-in-total": {"tokens": [10, 0, 505]},
        "groq-stream-usage": {"tokens": [10, 0, 5]},
        "mistral-cached": {"tokens": [1000, 900, 5]},
    });
    assert_replies("openai", false, expected);
}

#[test]
fn responses_replies_are_the_same_whole_and_streamed() {
    let cut_off = expect_cut_off(CUT_OFF_TEXT, "max_output_tokens", "max_output_tokens");
    assert_replies("openai", true, json!({"truncated.openai-responses": cut_off}));
}

#[test]
fn anthropic_replies_are_the_same_whole_and_streamed() {
    let expected = json!({
        "truncated.anthropic": expect_cut_off(CUT_OFF_TEXT, "max_tokens", "max_tokens"),
        "filtered.anthropic": expect_blocked("refusal"),
        "aborted.anthropic": {
            "passed": true, "response": "Done.", "stop": "paused", "incomplete": {},
            "calls": [r#"web_search{"query":"tide tables"} -> "#],
        },
        "anthropic-compaction": {"tokens": [152_000, 0, 3100], "cost": 0.5025},
    });
    assert_replies("anthropic", false, expected);
}

#[test]
fn gemini_replies_are_the_same_whole_and_streamed() {
    let malformed = "was discarded by the provider as malformed (stop reason MALFORMED_FUNCTION_CALL)";
    let expected = json!({
        "truncated.gemini": expect_cut_off(CUT_OFF_TEXT, "maxOutputTokens", "MAX_TOKENS"),
        "filtered.gemini": expect_blocked("PROHIBITED_CONTENT"),
        "filtered.gemini-safety": expect_blocked("SAFETY"),
        "aborted.gemini": expect_early_stop("", "errored", malformed),
        "gemini-hosted-tools": {"response": "42", "calls": [
            r#"code_execution{"code":"print(6*7)","language":"PYTHON"} -> 42"#,
            r#"google_search{"queries":["tide tables"]} -> "#,
        ]},
        "gemini-image": {"cost": 0.038703},
    });
    assert_replies("gemini", false, expected);
}

#[test]
fn allowed_cut_off_reply_is_scored_and_counted_in_reports() {
    let provider = MockProvider::start(respond_with_named_reply);
    let prompts = ["<truncated.openai 0>", "<truncated.openai 1>", "<filtered.openai 0>"].map(str::to_owned);
    let mut directory = create_chat_directory(&provider, "openai", &prompts);
    directory.env("TEST_ALLOW_ERRORS", "yes");
    let expected_text = "3 incomplete replies (2 max_tokens, 1 refused)";
    directory.run_fixtures("providers::chat", &[]).assert_output_contains(expected_text);
    assert!(read_results(&directory).iter().all(|result| !result.has_failing_error()));
    assert_eq!(directory.read_latest_report()["summary"]["incomplete_replies"], json!({"max_tokens": 2, "refused": 1}));
    directory.run_mira(&["report", "--format", "md"]).assert_output_contains("3 incomplete replies");
    directory.run_mira(&["report", "--out", "page.html"]);
    assert!(directory.read("page.html").contains(expected_text));
}

#[test]
fn chat_continues_a_gemini_reply_from_its_token() {
    let provider = MockProvider::start(|request| {
        let candidate = match request.body["continuationToken"].as_str() {
            None => {
                json!({"content": {"parts": [{"text": "Pa"}]}, "finishReason": "CONTINUATION", "continuationToken": "dG9r"})
            }
            Some(token) => json!({"content": {"parts": [{"text": format!("ris {token}")}]}, "finishReason": "STOP"}),
        };
        MockResponse::json(200, &json!({"candidates": [candidate]}))
    });
    let directory = create_chat_directory(&provider, "gemini", &["Capital?".to_owned()]);
    directory.run_fixtures("providers::chat", &[]).assert_exit_code(0);
    assert_eq!(read_first_result(&directory).transcript.final_response, "Paris dG9r");
    assert_eq!(provider.requests()[0].body["contents"], provider.requests()[1].body["contents"]);
}

#[test]
fn chat_polls_a_queued_response_and_replays_it() {
    let provider = MockProvider::start(|request| match request.index {
        0 | 1 => MockResponse::json(200, &json!({"id": "r1", "status": "queued", "output": []})),
        _ => request.respond_with_text(ANSWER),
    });
    let mut directory = create_chat_directory(&provider, "openai", &["How cold?".to_owned()]);
    directory.env("TEST_RESPONSES", "yes");
    for mode in ["--record", "--replay"] {
        directory.run_fixtures("providers::chat", &[mode]).assert_exit_code(0);
        let transcript = read_first_result(&directory).transcript;
        assert_eq!(
            (&*transcript.final_response, transcript.iterations, transcript.usage.input_tokens),
            (ANSWER, 1, 100)
        );
    }
    let paths: Vec<_> = provider.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/responses", "/responses/r1", "/responses/r1"]);
}

#[test]
fn unknown_model_or_suspended_account_stops_the_target_and_records_nothing() {
    for (status, code) in [(404, "model_not_found"), (400, "organization_on_hold")] {
        let error = json!({"error": {"type": "invalid_request_error", "code": code}});
        let provider = MockProvider::start(move |_| MockResponse::json(status, &error));
        let prompts: Vec<_> = (0..20).map(|index| format!("q{index}")).collect();
        let directory = create_chat_directory(&provider, "openai", &prompts);
        let output = directory.run_fixtures("providers::chat", &["--record", "-j", "2", "--min-pass-rate", "0"]);
        output.assert_exit_code(5).assert_output_contains(code);
        assert!(provider.requests().len() < 10, "{code}");
        assert_eq!(list_recording_files(&directory), Vec::<PathBuf>::new());
    }
}

#[test]
fn forbidden_retry_is_not_attempted() {
    let provider = MockProvider::start(|_| MockResponse::json(500, &json!({})).header("x-should-retry", "false"));
    let directory = create_chat_directory(&provider, "openai", &["Hi".to_owned()]);
    directory.run_fixtures("providers::chat", &[]).assert_exit_code(5);
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn unrequested_gzip_is_decoded_in_any_chunking() {
    let compress = |body: Vec<u8>| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, &body).unwrap();
        encoder.finish().unwrap().chunks(7).map(<[u8]>::to_vec).collect::<Vec<_>>().into_iter()
    };
    let provider = MockProvider::start(move |request| {
        respond_with_weather(request).with_chunks(compress).header("content-encoding", "gzip")
    });
    for (eval, stream) in [("models::rust_client", ""), ("models::chat", "yes")] {
        let mut directory = create_directory_for_provider(&provider);
        directory.env("TEST_STREAM", stream).run_fixtures(eval, &[]).assert_exit_code(0);
        assert_weather_conversation(&read_first_result(&directory));
    }
}

#[test]
fn price_file_prices_a_model_that_the_bundled_data_lacks() {
    let provider = MockProvider::start(|request| request.respond_with_text(ANSWER));
    let directory = create_chat_directory(&provider, "openai", &["Hi".to_owned()]);
    directory.write("mira.toml", "price_file = \"prices.json\"");
    directory
        .run_fixtures("providers::chat", &[])
        .assert_exit_code(2)
        .assert_output_contains("cannot read prices.json");
    directory.write("prices.json", "{}");
    directory.run_fixtures("providers::chat", &[]).assert_exit_code(2).assert_output_contains("prices.json is invalid");
    assert!(provider.requests().is_empty());

    let model =
        json!({"id": "small", "match": {"equals": "small"}, "prices": {"input_mtok": 2000, "output_mtok": 5000}});
    let prices = json!([{"id": "openai", "name": "OpenAI", "api_pattern": "https://example", "models": [model]}]);
    directory.write("prices.json", prices.to_string());
    directory.run_fixtures("providers::chat", &["--max-cost", "1"]).assert_exit_code(0);
    let transcript = read_first_result(&directory).transcript;
    assert_eq!((transcript.usage.cost_usd, transcript.cost_unknown), (0.25, false));
}
