//! Shared helpers for the scorer and dataset tests.

use std::io;
use std::path::PathBuf;
use std::sync::LazyLock;

use mira::trajectory::{Agent, Step, StepSource, ToolCall, Trajectory};
use mira::{Dataset, RunCx, Sample, Score, Scorer, Target, Transcript};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// Runs `scorer` with a trial context, as the engine does.
pub fn score_sample(scorer: &dyn Scorer, sample: &Sample, transcript: &Transcript) -> Score {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());
    RUNTIME.block_on(scorer.score_in(sample, transcript, &RunCx::new(Target::sim())))
}

pub fn score_answer(scorer: &dyn Scorer, expected: impl Into<Value>, response: &str) -> Score {
    score_sample(scorer, &Sample::new("s", "?").expected(expected), &Transcript::response(response))
}

pub fn get_reference_path(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MIRA_REFERENCE_DATA").expect("MIRA_REFERENCE_DATA is not set")).join(path)
}

/// Returns a proptest configuration with a fixed seed, so that every run generates the same cases.
pub fn create_seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn score_transcript(scorer: &dyn Scorer, transcript: &Transcript) -> Score {
    score_sample(scorer, &Sample::new("s", "?"), transcript)
}

/// Returns a transcript whose trajectory contains `calls`, one per step.
pub fn build_tool_call_transcript<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Transcript {
    let mut trajectory = Trajectory::new(Agent::new("agent", "1"));
    trajectory.steps.extend(calls.into_iter().zip(1..).map(|((name, arguments), id)| {
        Step::new(id, StepSource::Agent, "").with_tool_calls([ToolCall::new("call", name, arguments)])
    }));
    Transcript::from_trajectory(trajectory)
}

/// Writes `content` to a temporary file named `rows` and loads it with `read`.
pub fn load_from_temp_file(
    content: impl AsRef<[u8]>,
    read: impl FnOnce(PathBuf) -> io::Result<Dataset>,
) -> io::Result<Vec<Sample>> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("rows");
    std::fs::write(&path, content)?;
    Ok(read(path)?.samples)
}

#[track_caller]
pub fn assert_contains_all(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
