//! Measures the model endpoint's per-call overhead and its replay throughput.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mira_tests::provider::MockProvider;

use super::execution::WorkloadConfig;
use crate::builds::{BuildCache, Library, format_models_dependency, get_repository_root, write_package};
use crate::measure::{Benchmark, Measurement};
use crate::scratch;

const CALL_COUNT: usize = 10_000;
const CALLS_PER_CONVERSATION: usize = 10;

/// Builds the host and the endpoint study. Returns the host's path and the study's command line.
pub fn build_programs(builds: &BuildCache) -> (PathBuf, String) {
    let package = scratch::get_base_directory().join("endpoint");
    let source = fs::read_to_string(get_repository_root().join("tests/bench/endpoint.rs"))
        .expect("the study is in the checkout");
    let dependencies =
        format!("reqwest = {{ version = \"0.13\", default-features = false }}\n{}", format_models_dependency());
    write_package(&package, Library::Ours, &dependencies, &source);
    let study = builds.build(&package, &["test", "--no-run", "--test", "evals", "--release"]);
    (builds.build_host(), format!("{} {}", study.display(), mira::protocol::STUDY_FLAG))
}

pub fn benchmark_calls(builds: &BuildCache) -> Vec<Benchmark> {
    let (host, study) = build_programs(builds);
    let run = Rc::new(move |setup: WorkloadConfig, flags: &[&str], dir: &Path| {
        let provider = MockProvider::start(|request| request.respond_with_text("42"));
        let mut command = setup.create_command(&host, dir);
        command.args(["run", "--study-cmd", &study, "-j", &setup.jobs.to_string()]).args(flags);
        let url = if flags == ["--replay"] { String::new() } else { provider.url() };
        command.env("PROVIDER", url).env("CALLS", (CALL_COUNT / setup.case_count).to_string());
        let measurement =
            Measurement::measure_command(command.env("CARGO_MANIFEST_DIR", dir), dir, &setup.format_expected_output());
        Measurement { note: format!("{:.3} ms a call", measurement.seconds * 1e3 / CALL_COUNT as f64), ..measurement }
    });
    let sequential = |subject| {
        let run = run.clone();
        move |dir: &Path| {
            run(
                WorkloadConfig { jobs: 1, ..WorkloadConfig::new(CALL_COUNT / CALLS_PER_CONVERSATION, subject) },
                &[],
                dir,
            )
        }
    };
    let replayed = |cases| {
        let run = run.clone();
        move |dir: &Path| {
            run(WorkloadConfig::new(cases, "endpoint"), &["--record", "--no-save"], dir);
            run(WorkloadConfig::new(cases, "endpoint"), &["--replay"], dir)
        }
    };
    vec![
        Benchmark::new("10,000 calls, one at a time")
            .with_candidate("ours, through the endpoint", sequential("endpoint"))
            .with_candidate("limit: direct calls", sequential("direct")),
        Benchmark::new("10,000 replayed calls")
            .with_candidate("ours, in 1,000 cases", replayed(CALL_COUNT / CALLS_PER_CONVERSATION))
            .with_candidate("ours, in 10,000 cases", replayed(CALL_COUNT))
            .with_candidate("workload 1", WorkloadConfig::new(CALL_COUNT, "plain").create_our_runner(builds)),
    ]
}
