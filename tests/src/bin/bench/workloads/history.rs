//! Measures `history` over 1,000 runs of 1,000 cases, and `import` of 100,000 spans.

use std::fs;
use std::path::Path;

use mira::store::{GitState, RunDirectory};
use serde_json::{Value, json};

use super::execution::WorkloadConfig;
use super::unusual::benchmark_commands;
use crate::builds::{BuildCache, get_repository_root};
use crate::measure::Benchmark;

pub fn benchmark_history(builds: &BuildCache) -> Vec<Benchmark> {
    let save = WorkloadConfig::new(1_000, "plain").create_our_runner(builds);
    let prepare = |project: &Path| {
        save(project);
        copy_run_summaries(&project.join("results"), 999);
    };
    let commands = ["history", "history --flaky", "history --out history.html"].map(|command| (command, "1000 runs"));
    let import_command = [("import traces.json --out /dev/null", "imported 20000 samples")];
    vec![
        benchmark_commands(builds, "1,000 saved runs of 1,000 cases", prepare, &commands),
        benchmark_commands(builds, "100,000 spans in one document", write_traces, &import_command),
    ]
}

/// Writes 20,000 copies of a real trace of five spans, each with its own trace id.
fn write_traces(project: &Path) {
    let document = fs::read(get_repository_root().join("tests/traces/pydantic-ai.json")).expect("the trace exists");
    let resource = serde_json::from_slice::<Value>(&document).expect("the trace is JSON")["resourceSpans"][0].take();
    let (text, trace_id) = (resource.to_string(), resource["scopeSpans"][0]["spans"][0]["traceId"].to_string());
    let copies: Vec<_> = (1..=20_000).map(|number| text.replace(&trace_id, &format!("\"{number:032x}\""))).collect();
    let document = format!("{{\"resourceSpans\": [{}]}}", copies.join(","));
    fs::write(project.join("traces.json"), document).expect("the scratch directory is writable");
}

/// Copies the two files that `history` reads from the only run in `results`. Each copy has its own random failures,
/// and every two copies share a commit.
fn copy_run_summaries(results: &Path, copy_count: u64) {
    let (source, mut rng) = (RunDirectory::list_runs(results).remove(0), fastrand::Rng::with_seed(21));
    let mut meta = source.read_meta().expect("the run is readable");
    let summary = fs::read(source.path().join(mira::report::SUMMARY_FILE)).expect("the run has a summary");
    let mut summary: Value = serde_json::from_slice(&summary).expect("the summary is JSON");
    for index in 0..copy_count {
        (meta.run_id, meta.started_unix_ms) = (format!("copy-{index}"), meta.started_unix_ms + 1);
        meta.environment.get_or_insert_default().git =
            Some(GitState { commit: format!("{:07}", index / 2), ..GitState::default() });
        for case in summary["cells"][0]["cases"].as_array_mut().expect("the summary lists cases") {
            let passed = u8::from(rng.f64() < 0.9);
            (case[3], case[4]) = (json!(passed), json!(1 - passed));
        }
        let copy = RunDirectory::create(results, &mut meta).expect("the scratch directory is writable");
        fs::write(copy.path().join(mira::report::SUMMARY_FILE), summary.to_string()).expect("the run is writable");
    }
}
