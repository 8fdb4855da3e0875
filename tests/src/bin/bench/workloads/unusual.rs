//! Measures inputs of extreme size or structure, and the commands that no other workload covers.

use std::path::Path;

use super::development::MINIMAL_EVAL;
use super::execution::WorkloadConfig;
use crate::builds::{BuildCache, Library, create_cargo_command, get_repository_root, write_if_changed};
use crate::measure::{Benchmark, Measurement};
use crate::scratch;

const SCORERS: [&str; 12] = [
    "succeeded",
    "contains",
    "equals",
    "regex",
    "matches_expected",
    "contains_expected",
    "matches_number",
    "multiple_choice",
    "token_f1",
    "edit_similarity",
    "json_subset",
    "extract",
];

pub fn benchmark_all(builds: &BuildCache) -> Vec<Benchmark> {
    vec![
        benchmark_input_sizes(builds),
        benchmark_scorers(builds),
        benchmark_formats(builds),
        benchmark_many_runs(builds),
        benchmark_many_packages(builds),
    ]
}

/// Returns a function that measures one run, whose output must contain `expected`.
fn create_runner(
    builds: &BuildCache,
    config: WorkloadConfig,
    scorer: Option<&'static str>,
    expected: &'static str,
) -> impl Fn(&Path) -> Measurement + use<> {
    let (host, args) = (builds.build_host(), config.build_run_args(builds, Library::Ours, "release"));
    move |dir| {
        Measurement::measure_command(
            config.create_command(&host, dir).args(&args).envs(scorer.map(|name| ("SCORER", name))),
            dir,
            expected,
        )
    }
}

fn benchmark_input_sizes(builds: &BuildCache) -> Benchmark {
    Benchmark::new("whole runs")
        .with_candidate("one plain case", WorkloadConfig::new(1, "plain").create_our_runner(builds))
        .with_candidate(
            "10,000 combinations of four axes × 10 trials",
            create_runner(builds, WorkloadConfig::new(1, "axes"), None, "100000 passed"),
        )
        .with_candidate(
            "10 trajectories of 5,000 tool calls, matched in any order",
            WorkloadConfig::new(10, "steps").create_our_runner(builds),
        )
        .with_candidate("1,000 answers of 200 kB", WorkloadConfig::new(1_000, "answer").create_our_runner(builds))
}

fn benchmark_scorers(builds: &BuildCache) -> Benchmark {
    let benchmark = Benchmark::new("a run of one 1 MB response, by scorer");
    SCORERS.into_iter().fold(benchmark, |benchmark, name| {
        benchmark.with_candidate(
            &format!("`{name}`"),
            create_runner(builds, WorkloadConfig::new(1, "plain"), Some(name), "1 scored"),
        )
    })
}

/// Returns a benchmark of `commands`, run in a directory that `prepare` has populated.
pub(super) fn benchmark_commands(
    builds: &BuildCache,
    title: &str,
    prepare: impl FnOnce(&Path),
    commands: &[(&'static str, &'static str)],
) -> Benchmark {
    let project = scratch::create_directory();
    prepare(&project);
    commands.iter().fold(Benchmark::new(title), |benchmark, &(command_line, expected)| {
        let (host, project) = (builds.build_host(), project.clone());
        benchmark.with_candidate(&format!("`{command_line}`"), move |dir: &Path| {
            Measurement::measure_command(
                WorkloadConfig::new(1, "plain").create_command(&host, &project).args(command_line.split(' ')),
                dir,
                expected,
            )
        })
    })
}

fn benchmark_formats(builds: &BuildCache) -> Benchmark {
    let save = WorkloadConfig::new(100_000, "plain").create_our_runner(builds);
    let passed = "100000 passed";
    let commands = [
        ("report", passed),
        ("report --out r.jsonl", passed),
        ("report --out r.csv", passed),
        ("report --out r.xml", passed),
        ("report --out r.md", passed),
        ("report --out r.html", passed),
        ("export --format atif --out -", "ATIF"),
    ];
    benchmark_commands(builds, "the other formats, on 100,000 cases", |dir| drop(save(dir)), &commands)
}

fn benchmark_many_runs(builds: &BuildCache) -> Benchmark {
    let save = WorkloadConfig::new(10, "plain").create_our_runner(builds);
    let commands = [("runs", "10/10"), ("report", "10 passed"), ("show bench/s7@sim", "s7")];
    benchmark_commands(
        builds,
        "1,000 saved runs of 10 cases",
        |dir| (0..1_000).for_each(|_| drop(save(dir))),
        &commands,
    )
}

fn benchmark_many_packages(builds: &BuildCache) -> Benchmark {
    let package = builds.write_study_package(Library::Ours);
    let (root, target, host) = (package.with_file_name("workspace"), package.join("target"), builds.build_host());
    write_if_changed(&root.join("Cargo.toml"), "[workspace]\nresolver = \"3\"\nmembers = [\"p?\"]\n");
    let (core, harness) = (get_repository_root().join("mira"), get_repository_root().join("mira-harness"));
    for number in 0..10 {
        let manifest = format!(
            "[package]\nname = \"p{number}\"\nedition = \"2024\"\n[dev-dependencies]\nmira-core = {{ path = {core:?} }}\n\
             mira-harness = {{ path = {harness:?} }}\n[[test]]\nname = \"evals\"\nharness = false\n"
        );
        let evals: String = (0..5).map(|eval| MINIMAL_EVAL.replace("greet", &format!("greet{eval}"))).collect();
        write_if_changed(&root.join(format!("p{number}/Cargo.toml")), &manifest);
        write_if_changed(&root.join(format!("p{number}/tests/evals.rs")), &(evals + "mira_harness::main!();"));
    }
    let built =
        create_cargo_command(&root).env("CARGO_TARGET_DIR", &target).args(["test", "--no-run", "--quiet"]).status();
    assert!(built.is_ok_and(|status| status.success()), "the workspace did not build");
    let test = {
        let (root, target) = (root.clone(), target.clone());
        move |dir: &Path| {
            Measurement::measure_command(
                create_cargo_command(&root).env("CARGO_TARGET_DIR", &target).arg("test"),
                dir,
                "5 passed",
            )
        }
    };
    let mira = move |dir: &Path| {
        Measurement::measure_command(
            WorkloadConfig::new(1, "plain").create_command(&host, &root).env("CARGO_TARGET_DIR", &target),
            dir,
            "50 passed",
        )
    };
    Benchmark::new("50 evals in 10 packages, already built")
        .with_candidate("`cargo mira`", mira)
        .with_candidate("`cargo test`", test)
}
