//! Pricing and the `--max-cost` limit.

use super::*;

#[test]
fn max_cost_stops_the_run_and_resume_completes_it() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_SAMPLES", 100)
        .run_fixtures("models::chat", &["--max-cost", "5", "-j", "4"])
        .assert_exit_code(5)
        .assert_output_contains("--resume");
    let spent = provider.requests().len() as f64 * 0.25;
    assert_eq!(spent, 5.0);
    directory.run_fixtures("models::chat", &["--resume", "latest", "--max-cost", "100"]).assert_exit_code(0);
    assert_eq!(
        (provider.requests().len(), &directory.read_latest_report()["summary"]["total_cost_usd"]),
        (200, &json!(50.0))
    );
}

#[test]
fn max_cost_includes_judges_and_excludes_replays() {
    let provider = MockProvider::start(|request| request.respond_with_text(r#"{"reason": "Right.", "score": 1}"#));
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_SAMPLES", 8)
        .run_fixtures("models::judged", &["--max-cost", "1", "-j", "1"])
        .assert_exit_code(5);
    assert_eq!(provider.requests().len(), 4);
    directory.run_fixtures("models::judged", &["--record"]).assert_exit_code(0);
    directory.run_fixtures("models::judged", &["--replay", "--max-cost", "0.01"]).assert_exit_code(0);
}

#[test]
fn unpriced_call_fails_max_cost_and_cost_scorer_with_hint() {
    let provider = MockProvider::start(|request| request.respond_with_text(ANSWER));
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_PRICE", "none")
        .run_fixtures("models::budgeted", &[])
        .assert_exit_code(1)
        .assert_output_contains("price");
    assert!(read_first_result(&directory).transcript.cost_unknown);
    let capped = directory
        .env("TEST_SAMPLES", 20)
        .run_fixtures("models::chat", &["--max-cost", "5", "-j", "1"])
        .assert_output_contains("price");
    assert!(capped.exit_code != Some(0) && provider.requests().len() < 5, "{}", capped.combine_streams());

    directory.write("mira.toml", "[targets.model]\nprice = { input = 1000, output = 1000 }\n");
    directory.run_fixtures("models::budgeted", &[]).assert_exit_code(0);
    assert_eq!(read_first_result(&directory).transcript.usage.cost_usd, 0.11);
}

#[test]
fn price_comes_from_response_or_price_table() {
    let provider = MockProvider::start(|request| match request.body["model"].as_str() {
        Some("small") => {
            let usage = json!({"prompt_tokens": 1, "cost": 0.125});
            MockResponse::json(200, &json!({"choices": [{"message": {"content": ANSWER}}], "usage": usage}))
        }
        _ => request.respond_with_text(ANSWER),
    });
    let mut directory = create_directory_for_provider(&provider);
    directory.run_fixtures("models::chat", &[]).assert_exit_code(0);
    assert_eq!(read_first_result(&directory).transcript.usage.cost_usd, 0.125);
    for (name, model) in [("openai", "gpt-4o-mini"), ("anthropic", "claude-haiku-4-5"), ("gemini", "gemini-2.5-flash")]
    {
        directory
            .env("TEST_PRICE", "none")
            .env("TEST_PROVIDER", name)
            .env("TEST_MODEL", model)
            .run_fixtures("models::chat", &[])
            .assert_exit_code(0);
        let transcript = read_first_result(&directory).transcript;
        assert!(
            !transcript.cost_unknown && (1e-6..1e-3).contains(&transcript.usage.cost_usd),
            "{model}: {:?}",
            transcript.usage
        );
    }
}

#[test]
fn a_replay_is_scored_on_its_recorded_cost() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory.run_fixtures("models::budgeted", &["--record"]).assert_exit_code(1);
    directory.env("TEST_PRICE", "none").run_fixtures("models::budgeted", &["--replay"]).assert_exit_code(1);
    assert_eq!(read_first_result(&directory).transcript.usage.cost_usd, 0.5);
}

#[test]
fn a_trial_that_times_out_keeps_its_steps_and_its_cost() {
    let provider = MockProvider::start(|request| {
        while request.body_contains("degrees in Oslo") {
            std::thread::park();
        }
        respond_with_weather(request)
    });
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_SAMPLES", 3)
        .run_fixtures("models::chat", &["--timeout", "2", "--max-cost", "0.3", "-j", "1"])
        .assert_output_contains("timed out");
    let [result] = &read_results(&directory)[..] else { panic!("--max-cost did not stop the run") };
    assert_eq!(result.transcript.tool_calls, ["temperature"]);
    assert_eq!(result.spend_usd(), 0.5, "the call in flight is estimated at the mean cost");
}

#[test]
fn incomplete_calls_count_against_max_cost() {
    let hanging_provider = MockProvider::start(|_| {
        loop {
            std::thread::park();
        }
    });
    let truncating_provider = MockProvider::start(|request| request.respond_with_text(ANSWER).truncate_body());
    for provider in [hanging_provider, truncating_provider] {
        let flags = ["--timeout", "2", "--max-cost", "0.01", "-j", "1"];
        create_directory_for_provider(&provider)
            .env("TEST_SAMPLES", 9)
            .run_fixtures("models::chat", &flags)
            .assert_output_contains("the budget of $0.01 ran out");
        assert_eq!(provider.requests().len(), 1);
    }
}

#[test]
fn unpriced_judge_fails_max_cost_when_rescoring() {
    let provider = MockProvider::start(|request| request.respond_with_text(r#"{"reason": "Right.", "score": 1}"#));
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_SAMPLES", 4).env("TEST_PRICE", "none").run_fixtures("models::judged", &[]).assert_exit_code(0);
    directory.run_mira(&["score", "--max-cost", "5", "-j", "1"]).assert_output_contains(r#"[targets."model"]"#);
    assert_eq!(provider.requests().len(), 4);
}
