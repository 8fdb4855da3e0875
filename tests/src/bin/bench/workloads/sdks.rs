//! Measures Python and TypeScript studies, from interpreter startup until the run is saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mira_tests::provider::MockProvider;

use super::execution::WorkloadConfig;
use crate::builds::{BuildCache, get_repository_root};
use crate::measure::{Benchmark, Measurement};

const SECONDS_PER_CASE: f64 = 0.1;

pub fn benchmark_concurrency(builds: &BuildCache) -> Vec<Benchmark> {
    let config = WorkloadConfig { jobs: 64, ..WorkloadConfig::new(200, "sleeping") };
    let limit = Measurement::from_seconds(config.case_count.div_ceil(config.jobs) as f64 * SECONDS_PER_CASE);
    let benchmark = compare_studies(builds, config, "200 cases of 100 ms in an SDK, -j 64");
    vec![benchmark.with_candidate("limit", move |_| limit.clone())]
}

pub fn benchmark_plain_cases(builds: &BuildCache) -> Vec<Benchmark> {
    let config = WorkloadConfig::new(10_000, "plain");
    let benchmark = compare_studies(builds, config, "10,000 plain cases in an SDK");
    vec![benchmark.with_peer("pydantic-evals, saving nothing", config.create_python_runner(builds, "pydantic-evals"))]
}

fn compare_studies(builds: &BuildCache, config: WorkloadConfig, title: &str) -> Benchmark {
    let create_runner = |host: PathBuf, interpreter: &str, file: &str, python_path: PathBuf| {
        let study = format!("{interpreter} {}", get_repository_root().join("tests/bench").join(file).display());
        move |dir: &Path| {
            let mut command = config.create_command(&host, dir);
            command.args(["run", "--study-cmd", &study, "-j", &config.jobs.to_string()]);
            Measurement::measure_command(command.env("PYTHONPATH", &python_path), dir, &config.format_expected_output())
        }
    };
    let original = builds.original_host.clone().zip(builds.find_peers_python());
    let original =
        original.map(|(host, python)| create_runner(host, &python.to_string_lossy(), "study.py", PathBuf::new()));
    Benchmark::new(title)
        .with_candidate("ours, Python", create_runner(builds.build_host(), "python3", "study.py", get_sdk_path()))
        .with_candidate("ours, TypeScript", create_runner(builds.build_host(), "node", "study.mjs", PathBuf::new()))
        .with_peer("original, Python", original)
}

fn get_sdk_path() -> PathBuf {
    get_repository_root().join("sdks/python/src")
}

/// Needs the peers' environment, which has pytest and the `openai` client.
pub fn benchmark_replay(builds: &BuildCache) -> Vec<Benchmark> {
    let Some(python) = builds.find_peers_python() else { return Vec::new() };
    let config = WorkloadConfig::new(300, "conversations");
    let create_runner = |record_args: &'static [&'static str], pytest_args: &'static [&'static str]| {
        let (host, python) = (builds.build_host(), python.clone());
        move |dir: &Path| {
            let test_module = "from mira.testing import StudyTests\n\nevals = StudyTests('conversations.py')\n";
            fs::copy(get_repository_root().join("tests/bench/conversations.py"), dir.join("conversations.py"))
                .and_then(|_| fs::write(dir.join("test_study.py"), test_module))
                .and_then(|()| fs::write(dir.join("mira.toml"), ""))
                .expect("the scratch directory is writable");
            let provider = MockProvider::start(|request| request.respond_with_text("42")).discard_bodies();
            let run = |program: &Path, args: &[&str]| {
                let mut command: Command = config.create_command(program, dir);
                command.args(args).env("PROVIDER", provider.url()).env("PYTHONPATH", get_sdk_path());
                command.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").env("MIRA_PROGRAM", &host);
                let path =
                    format!("{}:{}", python.with_file_name("").display(), std::env::var("PATH").unwrap_or_default());
                Measurement::measure_command(command.env("PATH", path), dir, &config.format_expected_output())
            };
            let run_pytest = || run(&python.with_file_name("pytest"), pytest_args);
            if record_args.is_empty() {
                run_pytest()
            } else {
                run(&host, record_args)
            };
            let call_count = provider.requests().len();
            let measurement = run_pytest();
            assert_eq!(provider.requests().len(), call_count, "a replay called the provider");
            measurement
        }
    };
    let ours =
        create_runner(&["run", "--study", "conversations.py", "--record"], &["-p", "mira.testing", "test_study.py"]);
    vec![
        Benchmark::new("pytest replays 300 ten-call conversations of the `openai` client")
            .with_candidate("ours", ours)
            .with_candidate("vcrpy", create_runner(&[], &["conversations.py"])),
    ]
}
