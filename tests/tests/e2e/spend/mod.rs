//! Cost caps, trial limits, the call journal and rate limits, tested against a mock provider's bill.

mod cap;
mod journal;
mod rate_limits;
#[cfg(unix)]
mod soak;
mod trial_limits;

use std::time::Duration;

use mira_tests::provider::{MockProvider, MockRequest, MockResponse};
use serde_json::{Value, json};

use crate::support::TestDirectory;

/// Creates a directory whose fixture evals have `sample_count` samples of `turn_count` calls to `provider`.
fn create_directory(provider: &MockProvider, sample_count: usize, turn_count: usize) -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.env("TEST_URL", provider.url()).env("TEST_SAMPLES", sample_count).env("TEST_TURNS", turn_count);
    directory
}

/// Responds after a delay, so that concurrent calls overlap.
fn respond_slowly(request: &MockRequest) -> MockResponse {
    std::thread::sleep(Duration::from_millis(5));
    request.respond_with_text(if request.body["model"] == "judge" {
        r#"{"reason": "Right.", "score": 1}"#
    } else {
        "42"
    })
}

fn build_error_response(status: u16, code: &str) -> MockResponse {
    MockResponse::json(status, &json!({"error": {"code": code, "message": code}}))
}

/// Returns the zero-based index of the turn that `request` asks for.
fn get_turn_index(request: &MockRequest) -> usize {
    request.body["messages"].as_array().unwrap().len() / 2
}

/// Returns the latest run's spend as a number of $0.10 calls.
#[track_caller]
fn read_paid_call_count(directory: &TestDirectory) -> usize {
    let call_count = directory.read_latest_report()["summary"]["spend_usd"].as_f64().unwrap_or(0.0) * 10.0;
    assert!((call_count - call_count.round()).abs() < 1e-6, "the spend is that of {call_count} calls");
    call_count.round() as usize
}

/// Returns the latest run's numbers of passed, failed and N/A trials.
fn read_verdict_counts(directory: &TestDirectory) -> [u64; 3] {
    let summary = &directory.read_latest_report()["summary"];
    ["passed", "failed", "na"].map(|name| summary[name].as_u64().unwrap_or(0))
}

fn read_first_case(directory: &TestDirectory) -> Value {
    directory.read_latest_report()["cases"][0].take()
}
