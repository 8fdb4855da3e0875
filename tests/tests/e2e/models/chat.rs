//! The chat subject and the simulated user.

use super::*;

#[test]
fn a_tool_loop_is_recorded_and_replayed_in_every_api_streamed_or_not() {
    let apis = [("openai", ""), ("openai", "yes"), ("anthropic", ""), ("gemini", ""), ("local", "")];
    for ((name, responses), stream) in apis.into_iter().flat_map(|api| [(api, ""), (api, "yes")]) {
        let provider = MockProvider::start(respond_with_weather);
        let mut directory = create_directory_for_provider(&provider);
        directory.env("TEST_PROVIDER", name).env("TEST_RESPONSES", responses).env("TEST_STREAM", stream);
        directory.run_fixtures("models::chat", &["--record"]).assert_exit_code(0);
        let live = read_first_result(&directory);
        assert_weather_conversation(&live);
        let steps = &live.transcript.trajectory.as_ref().unwrap().steps;
        let messages: Vec<_> = steps.iter().map(|step| step.message.text()).collect();
        assert_eq!(messages, ["Answer in Celsius.", "Q: How cold is Oslo?", "", ANSWER]);
        let header = match name {
            "anthropic" => "x-api-key",
            "gemini" => "x-goog-api-key",
            _ => "authorization",
        };
        assert!(provider.requests()[1].headers[header].ends_with(REAL_KEY));
        assert_eq!(provider.requests()[1].body_contains("thoughtSignature"), name == "gemini");
        assert_eq!(read_recordings(&directory).matches("How cold is Oslo?").count(), 1);

        clear_provider_settings(&mut directory);
        directory.run_fixtures("models::chat", &["--replay"]).assert_exit_code(0);
        let replayed = read_first_result(&directory);
        let expected = mira::Transcript { replayed: true, metadata: Default::default(), ..live.transcript.clone() };
        assert_eq!(replayed.transcript, expected);
        assert_eq!((live.spend_usd(), replayed.spend_usd()), (0.5, 0.0));
    }
}

#[test]
fn invalid_tool_calls_return_errors_until_the_call_limit() {
    let provider = MockProvider::start(|request| {
        request.respond_with_tool_call(["temperature", "other"][request.index % 2], &json!({"town": 1}))
    });
    create_directory_for_provider(&provider)
        .run_fixtures("models::chat", &[])
        .assert_exit_code(1)
        .assert_output_contains("still calling tools after 12 calls");
    let last = provider.requests().remove(11);
    assert!(last.body_contains("missing field `city`") && last.body_contains("no tool named other"));
}

#[test]
fn unknown_prompt_placeholder_fails_before_any_request() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_SYSTEM", "Answer in {unti}.")
        .run_fixtures("models::chat", &[])
        .assert_exit_code(1)
        .assert_output_contains("{unti}");
    assert!(provider.requests().is_empty());
    directory
        .env("TEST_SYSTEM", r#"{"a": {{b}}}"#)
        .env("TEST_PROMPT", "{unit}")
        .run_fixtures("models::chat", &[])
        .assert_exit_code(0);
    let messages = &provider.requests()[0].body["messages"];
    assert_eq!((&messages[0]["content"], &messages[1]["content"]), (&json!(r#"{"a": {b}}"#), &json!("Q: {unit}")));
}

#[test]
fn simulated_user_is_recorded_and_its_cost_counted() {
    let provider = MockProvider::start(|request| match request.body["model"].as_str() {
        Some("user") => {
            request.respond_with_text(if request.body_contains("And tomorrow?") { "[DONE]" } else { "And tomorrow?" })
        }
        _ => respond_with_weather(request),
    });
    let mut directory = create_directory_for_provider(&provider);
    directory.run_fixtures("models::conversation", &["--record"]).assert_exit_code(0);
    let live = read_first_result(&directory).transcript;
    let messages: Vec<_> = live.trajectory.as_ref().unwrap().steps.iter().map(|step| step.message.text()).collect();
    assert_eq!(messages, ["Answer in Celsius.", "Q: How cold is Oslo?", "", ANSWER, "And tomorrow?", ANSWER]);
    assert_eq!((live.usage.cost_usd, live.metric("simulated_user_cost_usd")), (1.25, Some(0.5)));
    assert!(provider.requests()[2].body_contains("You wonder about Celsius."));

    clear_provider_settings(&mut directory);
    directory.run_fixtures("models::conversation", &["--replay"]).assert_exit_code(0);
    assert_eq!(read_first_result(&directory).transcript.trajectory, live.trajectory);
}

#[test]
fn builtin_targets_and_judges_use_study_environment_and_send_local_image() {
    let provider = MockProvider::start(|request| {
        request.respond_with_text(if request.body_contains("You grade") { r#"{"score": 1}"# } else { "A cat." })
    });
    let mut directory = TestDirectory::new();
    directory.write("cat.png", "meow");
    for (url, key, name) in [
        ("OPENAI_BASE_URL", "OPENAI_API_KEY", "openai"),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "anthropic"),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "gemini"),
    ] {
        directory.env(url, format!("{}/{name}", provider.url())).env(key, format!("key-for-{name}"));
    }
    directory.run_fixtures("models::stock", &[]).assert_exit_code(0);
    assert!(read_results(&directory).iter().all(|result| result.scores.iter().all(|score| score.pass)));
    assert_eq!(provider.requests().len(), 3 + 3 * 4);
    for request in provider.requests() {
        let keys: Vec<_> = request.headers.values().filter_map(|value| Some(value.split_once("key-for-")?.1)).collect();
        assert_eq!(keys, [request.path.split('/').nth(1).unwrap()]);
        assert!(request.body_contains("bWVvdw=="), "{request:?}");
    }
}
