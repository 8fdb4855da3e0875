//! Rate limits, idle providers and permanent errors, handled for each call.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::*;

#[test]
fn rate_limited_call_is_repeated_without_restarting_its_conversation() {
    let provider = MockProvider::start(|request| match get_turn_index(request) {
        _ if request.index >= 20 && request.index % 2 == 0 => {
            build_error_response(429, "rate_limit_exceeded").header("retry-after-ms", "60")
        }
        29 => request.respond_with_text("42"),
        _ => request.respond_with_tool_call("next", &json!({})),
    });
    let directory = create_directory(&provider, 1, 0);
    directory.run_fixtures("spend::chat", &[]).assert_exit_code(0);
    assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (40, 30));
    assert_eq!(read_first_case(&directory)["retries"], Value::Null);
}

#[test]
fn initial_rate_limit_is_waited_out_and_is_neither_latency_nor_a_timeout() {
    let first_request = OnceLock::new();
    let provider = MockProvider::start(move |request| {
        if first_request.get_or_init(Instant::now).elapsed() < Duration::from_secs(6) {
            return build_error_response(429, "rate_limit_exceeded").header("retry-after", "1");
        }
        respond_slowly(request)
    });
    let directory = create_directory(&provider, 4, 2);
    directory.run_fixtures("spend::agent", &["--timeout", "5"]).assert_exit_code(0);
    assert_eq!(read_verdict_counts(&directory), [4, 0, 0]);
}

#[test]
fn token_limit_in_the_headers_prevents_rejections() {
    // The bucket holds one call's 110 tokens, and refills in 100 ms.
    let (last_accepted, rejection_count) = (Mutex::new(None::<Instant>), Arc::new(AtomicUsize::new(0)));
    let counter = rejection_count.clone();
    let provider = MockProvider::start(move |request| {
        let mut last_accepted = last_accepted.lock().unwrap();
        if last_accepted.is_some_and(|time| time.elapsed() < Duration::from_millis(5)) {
            counter.fetch_add(1, SeqCst);
            return build_error_response(429, "rate_limit_exceeded");
        }
        *last_accepted = Some(Instant::now());
        let response = request.respond_with_text("42").header("x-ratelimit-limit-tokens", "110");
        response.header("x-ratelimit-remaining-tokens", "0").header("x-ratelimit-reset-tokens", "100ms")
    });
    let (directory, started) = (create_directory(&provider, 1, 11), Instant::now());
    directory.run_fixtures("spend::agent", &[]).assert_exit_code(0);
    assert!(started.elapsed() >= Duration::from_secs(1), "the calls were not paced");
    assert_eq!(provider.requests().len() - rejection_count.load(SeqCst), 11);
}

#[test]
fn provider_that_sends_only_keep_alives_times_out_as_an_outage() {
    let provider = MockProvider::start(|_| {
        let keep_alives = [": processing\n\n", "event: ping\ndata: {\"type\": \"ping\"}\n\n", "\n"].into_iter().cycle();
        let keep_alives = keep_alives.inspect(|_| std::thread::sleep(Duration::from_millis(10)));
        MockResponse::new(200, "text/event-stream", "").with_chunks(|_| keep_alives.map(Vec::from))
    });
    let directory = create_directory(&provider, 1, 1);
    directory.write("mira.toml", "idle_timeout = 0.3\n");
    directory
        .run_fixtures("spend::agent", &["--max-retries", "0"])
        .assert_exit_code(5)
        .assert_output_contains("sent no data for 300ms");
    assert_eq!(read_first_case(&directory)["transcript"]["error_code"], "unavailable");
}

#[test]
fn unknown_model_stops_only_its_target() {
    let provider = MockProvider::start(|request| match request.body["model"].as_str() {
        Some("missing") => build_error_response(404, "model_not_found"),
        _ => respond_slowly(request),
    });
    let directory = create_directory(&provider, 10, 1);
    directory.run_fixtures("spend::two_models", &["-j", "1", "--min-pass-rate", "0"]).assert_exit_code(5);
    assert_eq!((provider.requests().len(), read_verdict_counts(&directory)), (11, [10, 0, 10]));
}
