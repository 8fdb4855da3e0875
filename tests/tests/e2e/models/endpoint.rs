//! Request forwarding, authentication and key isolation in the model endpoint.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::*;

#[test]
#[cfg(unix)]
fn a_program_gets_the_endpoint_and_never_the_real_key() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("OPENAI_API_KEY", REAL_KEY)
        .env("TEST_SAMPLES", 2)
        .run_fixtures("models::shell", &[])
        .assert_exit_code(0);
    let responses: Vec<_> =
        read_results(&directory).into_iter().map(|result| result.transcript.final_response).collect();
    assert!(responses[0].starts_with("http://127.0.0.1:") && responses[0].contains("/v1 mira-"), "{responses:?}");
    assert_ne!(responses[0], responses[1]);
}

#[test]
fn a_call_needs_the_url_and_the_key_of_a_running_trial() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_CALLS", json!([["/../../another/v1/chat/completions", {}]])).run_fixtures("models::raw", &[]);
    assert!(read_first_result(&directory).transcript.final_response.contains("no running trial"));
    directory
        .env("TEST_CALLS", json!([build_chat_call("Hi")]))
        .env("TEST_SENT", "wrong")
        .run_fixtures("models::raw", &[]);
    assert!(read_first_result(&directory).transcript.final_response.contains("stand-in key"));
    assert!(provider.requests().is_empty());
}

#[test]
fn a_redirect_is_not_followed() {
    let redirect_target = MockProvider::start(respond_with_weather);
    let location = redirect_target.url();
    let provider = MockProvider::start(move |_| MockResponse::json(307, &json!({})).header("location", &location));
    create_directory_for_provider(&provider)
        .run_fixtures("models::chat", &["--max-retries", "0"])
        .assert_exit_code(5)
        .assert_output_contains("HTTP 307");
    assert!(redirect_target.requests().is_empty());
}

#[test]
fn stream_is_forwarded_without_buffering() {
    let progress = Arc::new(OnceLock::<PathBuf>::new());
    let shared_progress = progress.clone();
    let provider = MockProvider::start(move |request| {
        let (progress, deadline) = (shared_progress.get().unwrap().clone(), Instant::now() + Duration::from_secs(60));
        // Delay the second half of the body until the agent has received the start of the first half.
        let has_arrived = move || fs::read_to_string(&progress).is_ok_and(|text| text.contains("It is"));
        request.respond_with_text(ANSWER).with_chunks(move |mut body| {
            let rest = body.split_off(body.len() / 2);
            [body].into_iter().chain(std::iter::once_with(move || {
                while !has_arrived() {
                    assert!(Instant::now() < deadline, "the endpoint buffered the stream");
                    std::thread::sleep(Duration::from_millis(5));
                }
                rest
            }))
        })
    });
    let mut directory = create_directory_for_provider(&provider);
    progress.set(directory.path("progress")).unwrap();
    directory.env("TEST_CALLS", json!([enable_streaming(build_chat_call("Hi"))])).env("TEST_PROGRESS", "progress");
    directory.run_fixtures("models::raw", &["--max-retries", "0"]).assert_exit_code(0);
    // The endpoint requested token usage and removed it from the stream, because the agent did not request it.
    let transcript = read_first_result(&directory).transcript;
    assert_eq!(transcript.usage.input_tokens, 100);
    assert!(transcript.final_response.contains("[DONE]") && !transcript.final_response.contains("prompt_tokens"));
}

#[test]
fn other_paths_pass_through_and_are_replayed() {
    let provider = MockProvider::start(|request| match request.path.as_str() {
        "/embeddings?x=1" => MockResponse::json(200, &json!({"model": "small", "usage": {"prompt_tokens": 500}})),
        _ => MockResponse::new(200, "audio/mpeg", [b'<', 0xff, b'>']),
    });
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_CALLS", json!([["/embeddings?x=1", {"model": "small"}], ["/audio/speech", {}]]));
    for mode in ["--record", "--replay"] {
        directory.run_fixtures("models::raw", &[mode]).assert_exit_code(0);
        let transcript = read_first_result(&directory).transcript;
        assert!(transcript.trajectory.is_none() && transcript.final_response.ends_with("<\u{fffd}>"));
        assert_eq!((transcript.usage.cost_usd, provider.requests().len()), (1.0, 2));
    }
}
