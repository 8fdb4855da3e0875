//! The model endpoint, recordings, judges and budgets, tested against a mock provider.

mod budget;
mod chat;
mod clients;
mod endpoint;
mod judge;
mod outages;
mod pairwise;
mod recordings;
mod replies;
mod requests;
mod scoring;
mod wire;

use std::fs;
use std::path::PathBuf;

use mira::RunResult;
use mira_tests::provider::{MockProvider, MockRequest, MockResponse};
use serde_json::{Value, json};

use crate::support::TestDirectory;

const REAL_KEY: &str = "real-key-0123456789";
const ANSWER: &str = "It is -3 degrees.";

/// Creates a test directory whose fixture evals call `provider`.
fn create_directory_for_provider(provider: &MockProvider) -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.env("TEST_URL", provider.url()).env("TEST_API_KEY", REAL_KEY);
    directory
}

/// Clears the provider URL and API key, as in a checkout without credentials.
fn clear_provider_settings(directory: &mut TestDirectory) {
    directory.env("TEST_URL", "").env("TEST_API_KEY", "");
}

/// Mock model that calls the `temperature` tool and then answers.
fn respond_with_weather(request: &MockRequest) -> MockResponse {
    if request.body_contains("degrees in Oslo") {
        request.respond_with_text(ANSWER)
    } else {
        request.respond_with_tool_call("temperature", &json!({"city": "Oslo"}))
    }
}

/// Builds a chat completion call with `prompt` for the `raw` fixture.
fn build_chat_call(prompt: &str) -> Value {
    json!(["/chat/completions", {"model": "small", "messages": [{"role": "user", "content": prompt}]}])
}

fn enable_streaming(mut call: Value) -> Value {
    call[1]["stream"] = true.into();
    call
}

/// Reads the trial results of the latest run, sorted by key, with their full transcripts.
pub(crate) fn read_results(directory: &TestDirectory) -> Vec<RunResult> {
    let cases =
        fs::read_dir(directory.list_runs().last().unwrap().join("cases")).unwrap().map(|case| case.unwrap().path());
    let result = |case: PathBuf| {
        let mut result = directory.read_json(case.join("result.json"));
        if case.join("transcript.json").exists() {
            result["transcript"] = directory.read_json(case.join("transcript.json"));
        }
        serde_json::from_value(result).unwrap()
    };
    let mut results: Vec<RunResult> = cases.map(result).collect();
    results.sort_by_key(RunResult::key);
    results
}

pub(crate) fn read_first_result(directory: &TestDirectory) -> RunResult {
    read_results(directory).remove(0)
}

pub(crate) fn list_recording_files(directory: &TestDirectory) -> Vec<PathBuf> {
    mira_proxy::recording_files::list_study_recordings(&directory.path("tests/recordings/study"))
}

fn read_recordings(directory: &TestDirectory) -> String {
    list_recording_files(directory).iter().map(|file| directory.read(file)).collect()
}

/// Asserts that `result` contains the weather conversation that the endpoint should have captured.
#[track_caller]
fn assert_weather_conversation(result: &RunResult) {
    let transcript = &result.transcript;
    assert_eq!(transcript.final_response.trim(), ANSWER);
    let [call] = transcript.tool_invocations()[..] else { panic!("{transcript:#?}") };
    assert_eq!((call.name, call.arguments), ("temperature", Some(&json!({"city": "Oslo"}))));
    assert_eq!(call.result.unwrap().text(), "-3 degrees in Oslo");
    assert_eq!((transcript.iterations, transcript.usage.input_tokens, transcript.usage.output_tokens), (2, 200, 20));
    assert_eq!(transcript.usage.cost_usd, 0.5);
    assert!(transcript.timing.time_to_first_token_ms.is_some());
}
