//! Unmodified agents that use real provider client libraries.

use super::*;

fn record_and_replay(eval: &str, name: &str) {
    record_and_replay_model(eval, name, "small");
}

fn record_and_replay_model(eval: &str, name: &str, model: &str) {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_PROVIDER", name).env("TEST_MODEL", model).run_fixtures(eval, &["--record"]).assert_exit_code(0);
    assert_weather_conversation(&read_first_result(&directory));
    assert!(provider.requests().iter().all(|request| request.headers.values().any(|value| value.ends_with(REAL_KEY))));

    drop(provider);
    clear_provider_settings(&mut directory);
    directory.run_fixtures(eval, &["--replay"]).assert_exit_code(0);
    assert_weather_conversation(&read_first_result(&directory));
    directory
        .env("TEST_PROMPT", "How cold is Bergen?")
        .run_fixtures(eval, &["--replay"])
        .assert_exit_code(1)
        .assert_output_contains("cargo mira run --record");
    let error = read_first_result(&directory).transcript.error.unwrap();
    let has_line = |sign: char, city: &str| error.lines().any(|line| line.starts_with(sign) && line.contains(city));
    assert!(has_line('-', "Oslo") && has_line('+', "Bergen"), "{error}");
}

#[test]
fn async_openai() {
    record_and_replay("models::rust_client", "openai");
}

#[test]
#[ignore = "needs Python with the openai package"]
fn python_openai() {
    record_and_replay("models::python_client", "openai");
}

#[test]
#[ignore = "needs Python with the anthropic package"]
fn python_anthropic() {
    record_and_replay("models::python_client", "anthropic");
}

#[test]
#[ignore = "needs Python with the google-genai package"]
fn python_gemini() {
    record_and_replay("models::python_client", "gemini");
}

#[test]
#[ignore = "needs Python with the google-genai package"]
fn python_gemini_interactions() {
    record_and_replay_model("models::python_client", "gemini", "interactions");
}

#[test]
#[ignore = "needs Python with the openai package"]
fn python_azure() {
    record_and_replay("models::python_client", "azure");
}
