//! Provider outages and error responses.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn build_error_response(status: u16, build_error_response: Value) -> MockResponse {
    MockResponse::json(status, &json!({"error": build_error_response}))
}

#[test]
fn outage_is_inconclusive_and_preserves_the_recording() {
    static FAULT: AtomicUsize = AtomicUsize::new(0);
    let first_half = |mut body: Vec<u8>| [body.drain(..body.len() / 2).collect()].into_iter();
    let provider = MockProvider::start(move |request| match FAULT.load(Ordering::SeqCst) {
        0 => request.respond_with_text(ANSWER),
        1 => build_error_response(200, json!({"message": "upstream fell over"})),
        2 => request.respond_with_text(ANSWER).with_chunks(first_half).truncate_body(),
        3 => request.respond_with_text(ANSWER).with_chunks(first_half),
        4 => MockResponse::new(
            200,
            "text/event-stream",
            "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"api_error\"}}\n\n",
        ),
        5 => MockResponse::new(200, "text/html", "<h1>Sign in</h1>"),
        6 => build_error_response(429, json!({"code": "insufficient_quota"})),
        _ => MockResponse::new(503, "text/plain", format!("no good: {}", request.headers["authorization"])),
    });
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_CALLS", json!([enable_streaming(build_chat_call("Hi"))]))
        .run_fixtures("models::raw", &["--record"])
        .assert_exit_code(0);
    let original_recording = read_recordings(&directory);
    let causes = [
        "upstream fell over",
        "broke off",
        "ended before the reply was complete",
        "api_error",
        "Sign in",
        "HTTP 429",
        "HTTP 503",
    ];
    for (cause, fault) in causes.into_iter().zip(1..) {
        FAULT.store(fault, Ordering::SeqCst);
        // The agent ignores the error, so the trial would otherwise pass.
        directory
            .run_fixtures("models::raw", &["--record", "--max-retries", "0"])
            .assert_exit_code(5)
            .assert_output_contains(cause)
            .assert_output_excludes(REAL_KEY);
        assert!(
            !read_first_result(&directory).transcript.final_response.contains("TEST_API_KEY"),
            "the agent was shown the real key"
        );
        assert_eq!(read_recordings(&directory), original_recording);
    }
}

#[test]
fn rate_limit_is_retried_and_not_recorded() {
    let provider = MockProvider::start(|request| match request.index {
        0 => build_error_response(429, json!({"message": "slow down"})).header("retry-after", "0"),
        _ => respond_with_weather(request),
    });
    let directory = create_directory_for_provider(&provider);
    directory.run_fixtures("models::chat", &["--record"]).assert_exit_code(0);
    assert_weather_conversation(&read_first_result(&directory));
    assert!(!read_recordings(&directory).contains("slow down"));
}

#[test]
fn outage_is_ignored_when_agent_retry_succeeds() {
    let provider = MockProvider::start(|request| {
        if request.index == 0 { build_error_response(500, json!("oops")) } else { request.respond_with_text(ANSWER) }
    });
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_CALLS", json!([build_chat_call("Hi"), build_chat_call("Hi")]))
        .run_fixtures("models::raw", &["--record"])
        .assert_exit_code(0);
    assert_eq!(provider.requests().len(), 2);
    assert!(!read_recordings(&directory).contains("oops"));
}

#[test]
fn invalid_key_or_exhausted_quota_stops_provider_and_reports_cause() {
    let daily = json!([{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}, {"retryDelay": "0.01s"}]);
    let rejections = [
        (401, json!({"code": "invalid_api_key", "message": "Incorrect API key provided"})),
        (429, json!({"code": "insufficient_quota", "message": "You exceeded your current quota"})),
        (400, json!({"type": "invalid_request_error", "message": "Your credit balance is too low"})),
        (400, json!({"status": "INVALID_ARGUMENT", "message": "API key not valid"})),
        (429, json!({"message": "You exceeded your current quota. Please retry in 0.01s", "details": daily})),
    ];
    for (status, rejection) in rejections {
        let message = rejection["message"].as_str().unwrap().to_owned();
        let provider = MockProvider::start(move |_| build_error_response(status, rejection.clone()));
        create_directory_for_provider(&provider)
            .env("TEST_SAMPLES", 20)
            .run_fixtures("models::chat", &["-j", "2"])
            .assert_exit_code(5)
            .assert_output_contains(&message);
        assert!(provider.requests().len() < 10, "{message}");
    }
}

#[test]
fn bad_request_fails_the_trial_without_retry() {
    let provider =
        MockProvider::start(|_| build_error_response(400, json!({"message": "temperature is out of range"})));
    create_directory_for_provider(&provider)
        .run_fixtures("models::chat", &[])
        .assert_exit_code(1)
        .assert_output_contains("HTTP 400: temperature is out of range");
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn every_retry_after_format_reaches_the_scheduler() {
    let provider = MockProvider::start(|request| match request.index {
        0 => build_error_response(503, json!("busy")).header("retry-after", "2"),
        1 => build_error_response(503, json!("busy")).header("retry-after", "2").header("retry-after-ms", "1500"),
        2 => build_error_response(503, json!("busy")).header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"),
        _ => build_error_response(503, json!({"message": "busy", "details": [{"retryDelay": "0.25s"}]})),
    });
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_CALLS", json!([build_chat_call("Hi")]));
    for wait_ms in [2000, 1500, 0, 250] {
        directory.run_fixtures("models::raw", &["--max-retries", "0", "--no-adaptive"]).assert_exit_code(5);
        assert_eq!(read_first_result(&directory).transcript.retry_after_ms, Some(wait_ms));
    }
}
