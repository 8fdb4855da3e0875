//! Measures the model endpoint under a tight rate limit, and its memory on long conversations and streams.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mira_tests::provider::{MockProvider, MockRequest, MockResponse};
use serde_json::json;

use super::endpoint::build_programs;
use super::execution::WorkloadConfig;
use crate::builds::BuildCache;
use crate::measure::{Benchmark, Measurement};

const TURN_COUNT: usize = 200;
const STREAM_BYTES: usize = 48 << 20;

/// Returns a candidate that runs `config` against a new provider with the handler from `create_handler`.
fn create_runner<Handler: Fn(&MockRequest) -> MockResponse + Send + Sync + 'static>(
    builds: &BuildCache,
    config: WorkloadConfig,
    create_handler: impl Fn() -> Handler + 'static,
) -> Box<dyn Fn(&Path) -> Measurement> {
    let (host, study) = build_programs(builds);
    Box::new(move |directory| {
        let provider = MockProvider::start(create_handler()).discard_bodies();
        let mut command = config.create_command(&host, directory);
        command.args(["run", "--study-cmd", &study, "-j", &config.jobs.to_string()]);
        command.env("PROVIDER", provider.url()).env("CALLS", "1");
        let measurement = Measurement::measure_command(&command, directory, &config.format_expected_output());
        Measurement { note: format!("{} calls", provider.requests().len()), ..measurement }
    })
}

pub fn benchmark_small_bursts(builds: &BuildCache) -> Vec<Benchmark> {
    const RATE: f64 = 50.0;
    let benchmark = |burst: f64| {
        let create_handler = move || {
            let bucket = Mutex::new((burst, Instant::now()));
            move |request: &MockRequest| {
                let mut bucket = bucket.lock().unwrap();
                let level = (bucket.0 + bucket.1.elapsed().as_secs_f64() * RATE).min(burst);
                let remaining = if level >= 1.0 { level - 1.0 } else { level };
                *bucket = (remaining, Instant::now());
                drop(bucket);
                let response = if level >= 1.0 {
                    std::thread::sleep(Duration::from_millis(200));
                    request.respond_with_text("42")
                } else {
                    MockResponse::json(429, &json!({"error": {"code": "rate_limit_exceeded"}}))
                };
                response
                    .header("x-ratelimit-limit-requests", &burst.to_string())
                    .header("x-ratelimit-remaining-requests", &remaining.floor().to_string())
                    .header("x-ratelimit-reset-requests", &format!("{:.0}ms", (burst - remaining) / RATE * 1e3))
            }
        };
        let config = WorkloadConfig { jobs: 64, ..WorkloadConfig::new(600, "endpoint") };
        Benchmark::new(format!("600 calls of 200 ms, 50 a second, in bursts of {burst}, with rate-limit headers"))
            .with_candidate("ours", create_runner(builds, config, create_handler))
            .with_candidate("limit", move |_| Measurement::from_seconds((600.0 - burst) / RATE + 0.2))
    };
    vec![benchmark(1.0), benchmark(3.0)]
}

pub fn benchmark_long_conversations(builds: &BuildCache) -> Vec<Benchmark> {
    let respond = |request: &MockRequest| match request.body["messages"].as_array().map_or(0, Vec::len) / 2 + 1 {
        TURN_COUNT => request.respond_with_text("42"),
        turn => request.respond_with_tool_call("read", &json!({"page": turn})),
    };
    let runner = |trial_count| create_runner(builds, WorkloadConfig::new(trial_count, "tools"), move || respond);
    vec![
        Benchmark::new("200 turns with 10 kB tool results")
            .with_candidate("ours, one trial", runner(1))
            .with_candidate("ours, eight at once", runner(8)),
    ]
}

pub fn benchmark_long_stream(builds: &BuildCache) -> Vec<Benchmark> {
    let respond = |_: &MockRequest| {
        let format_event = |delta, finish_reason| {
            let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
            format!("data: {}\n\n", json!({"object": "chat.completion.chunk", "model": "model", "choices": [choice]}))
        };
        let event = format_event(json!({"content": "42 "}), None);
        let events = std::iter::repeat_n(event.clone(), STREAM_BYTES / event.len());
        let events = events.chain([format_event(json!({}), Some("stop")), "data: [DONE]\n\n".to_owned()]);
        MockResponse::new(200, "text/event-stream", "").with_chunks(|_| events.map(String::into_bytes))
    };
    let runner = create_runner(builds, WorkloadConfig::new(1, "stream"), move || respond);
    vec![Benchmark::new("A 48 MiB stream of one-token events").with_candidate("ours", runner)]
}
