//! Development workloads: debug builds, `cargo test` and nextest.

use std::path::Path;

use super::execution::WorkloadConfig;
use crate::builds::{
    BuildCache, Library, create_cargo_command, format_models_dependency, write_if_changed, write_package,
};
use crate::measure::{Benchmark, Measurement};

/// Source of a minimal eval that compiles against either library.
pub const MINIMAL_EVAL: &str = r#"
#[mira::eval]
fn greet() -> mira::Eval {
    mira::Eval::new("greet")
        .sample("hi", "What is six times seven?")
        .subject(mira::subject_fn(|_, _| async { mira::Transcript::response("42") }))
        .scorer(mira::scorer::contains("42"))
        .build()
}
"#;

const NO_DEBUG_PROFILE: &str = "[profile.dev.package.\"*\"]\ndebug = false";

pub fn benchmark_cargo_test(builds: &BuildCache) -> Vec<Benchmark> {
    let (setup, package) = (WorkloadConfig::new(10_000, "plain"), builds.write_study_package(Library::Ours));
    builds.build_study(Library::Ours, "dev");
    let ours = move |dir: &Path| {
        Measurement::measure_command(
            create_cargo_command(&package).args(["test", "--test", "evals"]).env("CASES", "10000"),
            dir,
            &setup.format_expected_output(),
        )
    };
    let benchmark = Benchmark::new("`cargo test`, debug, 10,000 plain cases").with_candidate("ours", ours);
    vec![benchmark.with_peer("original's debug study", setup.create_original_runner(builds, "dev"))]
}

/// Runs 1,000 tests of each dataset, so that the time per test shows its dependence on the dataset's size.
pub fn benchmark_nextest(builds: &BuildCache) -> Vec<Benchmark> {
    let package = builds.write_study_package(Library::Ours);
    builds.build_study(Library::Ours, "dev");
    let empty = package.with_file_name("empty");
    write_if_changed(&empty.join("Cargo.toml"), "[package]\nname = \"empty\"\nedition = \"2024\"\n\n[workspace]\n");
    write_if_changed(
        &empty.join("tests/evals.rs"),
        &(0..1_000).map(|n| format!("#[test]\nfn s{n}() {{}}\n")).collect::<String>(),
    );
    builds.build(&empty, &["test", "--no-run"]);

    let create_runner = |package: &Path, row_count: usize| {
        let package = package.to_owned();
        move |dir: &Path| {
            let format_row =
                |n| format!("{{\"id\":\"s{n}\",\"input\":\"What is six times seven?\",\"expected\":\"42\"}}\n");
            write_if_changed(&dir.join("cases.jsonl"), &(0..row_count).map(format_row).collect::<String>());
            let mut command = create_cargo_command(&package);
            command.args(["nextest", "run", "--partition", &format!("count:1/{}", row_count / 1_000)]);
            Measurement::measure_command(command.env("DATASET", dir.join("cases.jsonl")), dir, "1000 passed")
        }
    };
    vec![
        Benchmark::new("nextest, debug, 1,000 cases from JSONL")
            .with_candidate("ours, of 1,000 rows", create_runner(&package, 1_000))
            .with_candidate("ours, of 20,000 rows", create_runner(&package, 20_000))
            .with_candidate("limit: empty tests", create_runner(&empty, 1_000)),
    ]
}

pub fn benchmark_compilation(builds: &BuildCache) -> Vec<Benchmark> {
    let persistent_directory = builds.write_study_package(Library::Ours).with_file_name("first");
    let cold_build = |library, dependencies: String| {
        move |dir: &Path| build_minimal_eval(&dir.join("package"), library, &dependencies, "", dir)
    };
    let incremental_build = |library, name: &str| {
        let package = persistent_directory.join(name);
        move |dir: &Path| {
            build_minimal_eval(&package, library, "", "", dir);
            build_minimal_eval(&package, library, "", " Think first.", dir)
        }
    };
    let has_original = builds.original_host.is_some();
    vec![
        Benchmark::new("cold debug build of a first eval")
            .with_candidate("ours", cold_build(Library::Ours, String::new()))
            .with_candidate("ours, without debug information", cold_build(Library::Ours, NO_DEBUG_PROFILE.to_owned()))
            .with_candidate("ours, with `models`", cold_build(Library::Ours, format_models_dependency()))
            .with_peer("original, with no harness", has_original.then(|| cold_build(Library::Original, String::new()))),
        Benchmark::new("edit it, and run it")
            .with_candidate("ours", incremental_build(Library::Ours, "ours"))
            .with_peer(
                "original, only building",
                has_original.then(|| incremental_build(Library::Original, "original")),
            ),
    ]
}

fn build_minimal_eval(package: &Path, library: Library, dependencies: &str, edit: &str, scratch: &Path) -> Measurement {
    let is_incremental = !package.starts_with(scratch);
    let eval = MINIMAL_EVAL.replace("seven?", &format!("seven?{edit}"));
    let (main, run, expected) = match library {
        Library::Ours => ("mira_harness::main!();", None, "1 passed"),
        Library::Original => ("fn main() { let _ = mira::Study::registered().serve(); }", Some("--no-run"), "Finished"),
    };
    write_package(package, library, dependencies, &(eval + main));
    assert!(
        create_cargo_command(package).args(["fetch", "--quiet"]).status().is_ok_and(|status| status.success()),
        "cargo fetch failed"
    );
    let mut command = create_cargo_command(package);
    if !is_incremental {
        // Cargo builds a dependency from a registry or git this way. Only a path dependency is built incrementally.
        command.env("CARGO_INCREMENTAL", "0");
    }
    let measurement = Measurement::measure_command(
        command.args(["test", "--offline", "--test", "evals"]).args(run),
        scratch,
        expected,
    );
    Measurement { note: format!("{} crates built", measurement.output.matches("Compiling").count()), ..measurement }
}
