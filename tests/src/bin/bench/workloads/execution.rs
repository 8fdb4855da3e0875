//! Workloads in which a release host runs a release study and saves the run and its reports.

use std::path::Path;
use std::process::Command;

use crate::builds::{BuildCache, Library, get_repository_root};
use crate::lower_bounds;
use crate::measure::{Benchmark, Measurement};

/// The study's case count, subject and environment, and the concurrency limit.
#[derive(Clone, Copy)]
pub struct WorkloadConfig {
    pub case_count: usize,
    pub subject: &'static str,
    pub jobs: usize,
    pub env: &'static [(&'static str, &'static str)],
}

impl WorkloadConfig {
    pub fn new(cases: usize, subject: &'static str) -> Self {
        Self { case_count: cases, subject, jobs: 8, env: &[] }
    }

    pub fn create_command(self, program: &Path, dir: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(dir).env("SUBJECT", self.subject).envs(self.env.iter().copied());
        command.env("CASES", self.case_count.to_string()).env("JOBS", self.jobs.to_string());
        command
    }

    /// Returns the arguments that run the study. Both hosts accept them.
    pub fn build_run_args(self, builds: &BuildCache, library: Library, profile: &str) -> [String; 5] {
        let flag = if library == Library::Ours { mira::protocol::STUDY_FLAG } else { "" };
        let study = format!("{} {flag}", builds.build_study(library, profile).display());
        ["run".to_owned(), "--study-cmd".to_owned(), study, "-j".to_owned(), self.jobs.to_string()]
    }

    pub fn format_expected_output(self) -> String {
        format!("{} passed", self.case_count)
    }

    pub fn create_our_runner(self, builds: &BuildCache) -> impl Fn(&Path) -> Measurement + use<> {
        let (host, args) = (builds.build_host(), self.build_run_args(builds, Library::Ours, "release"));
        move |dir| {
            self.add_call_count_note(Measurement::measure_command(
                self.create_command(&host, dir).args(&args),
                dir,
                &self.format_expected_output(),
            ))
        }
    }

    pub fn create_original_runner(
        self,
        builds: &BuildCache,
        profile: &str,
    ) -> Option<impl Fn(&Path) -> Measurement + use<>> {
        let (host, args) = (builds.original_host.clone()?, self.build_run_args(builds, Library::Original, profile));
        // The original may fail cases because of the rate limit. The note reports how many passed.
        let expected = if self.subject == "limited" { " passed".to_owned() } else { self.format_expected_output() };
        Some(move |dir: &Path| {
            self.add_call_count_note(Measurement::measure_command(
                self.create_command(&host, dir).args(&args),
                dir,
                &expected,
            ))
        })
    }

    pub fn create_python_runner(
        self,
        builds: &BuildCache,
        peer: &'static str,
    ) -> Option<impl Fn(&Path) -> Measurement + use<>> {
        let (python, script) = (builds.find_peers_python()?, get_repository_root().join("tests/bench/peers.py"));
        Some(move |dir: &Path| {
            Measurement::measure_command(
                self.create_command(&python, dir).arg(&script).arg(peer),
                dir,
                &self.format_expected_output(),
            )
        })
    }

    fn compare_with_original(self, builds: &BuildCache, title: &str) -> Benchmark {
        Benchmark::new(title)
            .with_candidate("ours", self.create_our_runner(builds))
            .with_peer("original", self.create_original_runner(builds, "release"))
    }

    fn add_call_count_note(self, mut measurement: Measurement) -> Measurement {
        if self.subject == "limited" {
            let calls = measurement.output.lines().filter(|line| *line == "call").count();
            let passed = measurement
                .output
                .lines()
                .find_map(|line| line.split_once(" passed / "))
                .map_or("no", |(passed, _)| passed);
            measurement.note = format!("{passed} passed in {calls} calls");
        }
        measurement
    }
}

pub fn benchmark_plain_cases(builds: &BuildCache) -> Vec<Benchmark> {
    let (large, small) = (WorkloadConfig::new(10_000, "plain"), WorkloadConfig::new(1_000, "plain"));
    vec![
        large
            .compare_with_original(builds, "10,000 plain cases")
            .with_peer("pydantic-evals, saving nothing", large.create_python_runner(builds, "pydantic-evals"))
            .with_candidate("limit: directories and files", lower_bounds::measure_file_writes(large.case_count, 700)),
        small
            .compare_with_original(builds, "1,000 plain cases")
            .with_peer("Inspect", small.create_python_runner(builds, "inspect")),
    ]
}

pub fn benchmark_many_cases(builds: &BuildCache) -> Vec<Benchmark> {
    let benchmark = WorkloadConfig::new(100_000, "plain").compare_with_original(builds, "100,000 plain cases");
    vec![
        benchmark
            .with_candidate("ours, on 10,000", WorkloadConfig::new(10_000, "plain").create_our_runner(builds))
            .with_candidate("limit: directories and files", lower_bounds::measure_file_writes(100_000, 700)),
    ]
}

pub fn benchmark_concurrency(builds: &BuildCache) -> Vec<Benchmark> {
    let config = WorkloadConfig { jobs: 256, ..WorkloadConfig::new(2_000, "sleeping") };
    let benchmark = config
        .compare_with_original(builds, "2,000 cases of 200 ms, `-j 256`")
        .with_candidate(
            "ours, with a subject that blocks",
            WorkloadConfig { subject: "blocking", ..config }.create_our_runner(builds),
        )
        .with_peer("pydantic-evals", config.create_python_runner(builds, "pydantic-evals"))
        .with_peer("Inspect", config.create_python_runner(builds, "inspect"));
    vec![benchmark.with_candidate("limit", |_| Measurement::from_seconds(8.0 * 0.2))]
}

pub fn benchmark_rate_limits(builds: &BuildCache) -> Vec<Benchmark> {
    let config = |env| WorkloadConfig { jobs: 64, env, ..WorkloadConfig::new(600, "limited") };
    let limit = |seconds| move |_: &Path| Measurement::from_seconds(seconds);
    let ours_only = |title, env, seconds| {
        Benchmark::new(title)
            .with_candidate("ours", config(env).create_our_runner(builds))
            .with_candidate("limit", limit(seconds))
    };
    vec![
        config(&[("RATE", "50")])
            .compare_with_original(builds, "600 cases of 200 ms, `-j 64`, 50 a second")
            .with_candidate(
                "ours, with `Retry-After: 1`",
                config(&[("RATE", "50"), ("RETRY_AFTER", "")]).create_our_runner(builds),
            )
            .with_candidate("limit", limit(550.0 / 50.0 + 0.2)),
        ours_only("the same at 120 a second", &[("RATE", "120")], 480.0 / 120.0 + 0.2),
        ours_only("the same with 20 in flight", &[("IN_FLIGHT", "20")], 600.0 / 20.0 * 0.2),
    ]
}

pub fn benchmark_long_transcripts(builds: &BuildCache) -> Vec<Benchmark> {
    let config = WorkloadConfig::new(1_000, "long");
    let original = builds.original_host.clone().map(|host| {
        let args = config.build_run_args(builds, Library::Original, "release");
        move |dir: &Path| {
            let execute = Measurement::measure_command(
                config.create_command(&host, dir).args(&args).args(["--execute-only", "--artifacts", "kept"]),
                dir,
                "executed",
            );
            let score = ["score", &args[1], &args[2], "--artifacts", "kept"];
            execute.combine_with(Measurement::measure_command(
                config.create_command(&host, dir).args(score),
                dir,
                &config.format_expected_output(),
            ))
        }
    });
    let benchmark =
        Benchmark::new("1,000 transcripts of 200 kB").with_candidate("ours", config.create_our_runner(builds));
    vec![
        benchmark
            .with_peer("original: execute, then score", original)
            .with_candidate("limit: writing", lower_bounds::measure_file_writes(config.case_count, 200_000)),
    ]
}

pub fn benchmark_subprocesses(builds: &BuildCache) -> Vec<Benchmark> {
    let benchmark =
        WorkloadConfig::new(1_000, "command").compare_with_original(builds, "1,000 cases of `sh -c 'echo 42'`");
    vec![benchmark.with_candidate("limit: spawning", lower_bounds::measure_process_spawns(1_000))]
}
