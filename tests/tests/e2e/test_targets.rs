//! Discovering, building and starting the test targets that contain evals.

use serde_json::Value;

use crate::project::{CargoProject, build_eval_source, build_evals_file, build_package_table};
use crate::support::{CommandOutput, HOST_BINARY, TestDirectory, get_repository_root};

const PASSING_RESPONSE: &str = r#""42""#;

/// A third-party harness that links Mira and creates the file `started` if it is executed.
const THIRD_PARTY_HARNESS: &str = r#"
use mira_harness as _;

fn main() {
    println!("{} {}", mira::protocol::STUDY_FLAG, mira::Eval::new("other").build().name);
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/started"), "").unwrap();
}
"#;

fn get_pass_fail_counts(report: &Value) -> (u64, u64) {
    (report["summary"]["passed"].as_u64().unwrap(), report["summary"]["failed"].as_u64().unwrap())
}

#[test]
fn a_workspace_is_one_run_on_the_artifacts_of_cargo_test() {
    let project = CargoProject::with_workspace(&["good", "bad"]);
    project.add_package("good", "found-good", &build_evals_file("greet", PASSING_RESPONSE));
    project.append("good/Cargo.toml", "\n[[test]]\nname = \"foreign\"\nharness = false\n");
    project.write("good/tests/foreign.rs", THIRD_PARTY_HARNESS);
    // This package inherits the harness dependency from the workspace, under another name.
    let (core, harness) = (get_repository_root().join("mira"), get_repository_root().join("mira-harness"));
    let shared = format!("[workspace.dependencies]\nrunner = {{ package = \"mira-harness\", path = {harness:?} }}\n");
    project.append("Cargo.toml", &shared);
    let rest = format!("[dev-dependencies]\nmira-core = {{ path = {core:?} }}\nrunner.workspace = true\n");
    let test = "[[test]]\nname = \"evals\"\nharness = false\n";
    project.write("bad/Cargo.toml", build_package_table("found-bad", "2021") + &rest + test);
    project.write("bad/tests/evals.rs", build_eval_source("greet", r#""41""#) + "runner::main!();");

    project.run_cargo(&["test", "--no-run"]).assert_exit_code(0);
    project
        .run_mira(&[])
        .assert_exit_code(1)
        .assert_output_excludes("Compiling")
        .assert_output_contains("found-bad/evals");
    assert_eq!(get_pass_fail_counts(&project.read_latest_report()), (1, 1));
    assert!(!project.path("good/started").exists());

    project.run_mira(&["run", "-p", "found-good"]).assert_exit_code(0);
    project.run_mira(&["run", "--workspace", "--exclude", "*-bad", "--test", "ev*"]).assert_exit_code(0);
    project.run_mira(&["run", "--manifest-path", "bad/Cargo.toml"]).assert_exit_code(1);
    assert_eq!(get_pass_fail_counts(&project.read_latest_report()), (0, 1));
    project
        .run_mira(&["run", "-p", "found-god"])
        .assert_exit_code(2)
        .assert_output_contains("did you mean `found-good`?");
    project.run_mira(&["run", "--test", "evalz"]).assert_exit_code(2).assert_output_contains("did you mean `evals`?");
    project.run_mira(&["run", "--test", "foreign"]).assert_exit_code(4);
    assert!(!project.path("good/started").exists());

    // A resumed run uses its saved studies, regardless of the working directory.
    let run_in_subdirectory = |subdirectory: &str, args: &[&str]| {
        CommandOutput::from_command(
            project.build_command(HOST_BINARY).current_dir(project.path(subdirectory)).args(args),
        )
    };
    run_in_subdirectory("good/tests", &[]).assert_exit_code(0);
    run_in_subdirectory("bad", &["run", "--resume", "latest"]).assert_exit_code(0);
    assert_eq!(get_pass_fail_counts(&project.read_latest_report()), (1, 0));
}

#[test]
fn study_environment_matches_cargo_test() {
    let record = r#"{
        let mut seen: Vec<_> = std::env::vars()
            .filter(|(name, _)| ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR", "SEEN_"].iter().any(|p| name.starts_with(p)))
            .map(|(name, value)| format!("{name}={value}\n"))
            .collect();
        let libraries = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
        seen.extend(libraries.split(':').find(|path| path.ends_with("/debug")).map(|path| format!("{path}\n")));
        seen.sort();
        std::fs::write("seen.txt", seen.concat()).unwrap();
        "42"
    }"#;
    let mut project = CargoProject::with_workspace(&["inner"]);
    project.add_package("inner", "found-environment", &build_evals_file("environment", record));
    project.write(
        "inner/build.rs",
        r#"fn main() { println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-env=SEEN_BUILD=1"); }"#,
    );
    project.write(
        ".cargo/config.toml",
        r#"include = ["first.toml", { path = "second.toml" }, { path = "absent.toml", optional = true }]

[env]
SEEN_KEPT = "config"
SEEN_SHADOWED = "config"
SEEN_FORCED = { value = "config", force = true }
SEEN_PATH = { value = "data", relative = true }

[target.'cfg(unix)']
runner = ["env", "SEEN_RUNNER=1"]
"#,
    );
    project
        .write(".cargo/first.toml", "[env]\nSEEN_ORDER = 'first'\nSEEN_INCLUDED = { value = 'x', relative = true }\n");
    project.write(".cargo/second.toml", "[env]\nSEEN_ORDER = 'second'\nSEEN_SHADOWED = 'included'\n");
    project.env("SEEN_KEPT", "shell").env("SEEN_FORCED", "shell");

    project.run_cargo(&["test", "--test", "evals"]).assert_exit_code(0);
    let under_cargo = project.read("inner/seen.txt");
    for line in [
        "SEEN_KEPT=shell",
        "SEEN_ORDER=second",
        "SEEN_FORCED=config",
        "SEEN_BUILD=1",
        "OUT_DIR=",
        "CARGO_PKG_NAME=found-environment",
    ] {
        assert!(under_cargo.contains(line), "{line} is not in:\n{under_cargo}");
    }
    project.write("inner/seen.txt", "");
    project.run_mira(&[]).assert_exit_code(0);
    assert_eq!(project.read("inner/seen.txt"), under_cargo);
}

#[test]
fn diagnostics_reach_the_user_as_cargo_prints_them() {
    let project = CargoProject::with_package("found-diagnostics", &build_evals_file("greet", "no_such_function()"));
    project
        .run_mira(&[])
        .assert_exit_code(3)
        .assert_output_contains("error[E0425]: cannot find function `no_such_function`")
        .assert_output_contains("--> tests/evals.rs:6:");
    assert!(project.list_runs().is_empty());

    let unused: String = (0..600).map(|n| format!("fn unused_{n}_{}() {{}}\n", "x".repeat(60))).collect();
    project.write("tests/evals.rs", build_evals_file("greet", PASSING_RESPONSE) + &unused);
    let output = project.run_mira(&[]).assert_exit_code(0).assert_output_contains("unused_599_");
    assert!(output.stderr.len() > 155_000, "{} bytes", output.stderr.len());
}

#[test]
fn targets_with_disabled_features_are_skipped() {
    let project = CargoProject::with_workspace(&["plain", "gated"]);
    project.add_package("plain", "found-plain", &build_evals_file("plain", PASSING_RESPONSE));
    project.add_package("gated", "found-gated", &build_evals_file("gated", PASSING_RESPONSE));
    project.append("gated/Cargo.toml", "required-features = [\"slow\"]\n[features]\nslow = []\nall = [\"slow\"]\n");

    project.run_mira(&[]).assert_exit_code(0);
    assert_eq!(get_pass_fail_counts(&project.read_latest_report()), (1, 0));
    project.run_mira(&["run", "--features", "found-gated/all"]).assert_exit_code(0);
    assert_eq!(get_pass_fail_counts(&project.read_latest_report()), (2, 0));
    project.run_mira(&["run", "-p", "found-gated"]).assert_exit_code(4).assert_output_contains("add `--features slow`");
    project.run_mira(&["run", "--test", "evals"]).assert_exit_code(2).assert_output_contains("add `--features slow`");
}

#[test]
fn default_harness_error_suggests_manifest_change() {
    let project = CargoProject::with_package("found-forgotten", &build_evals_file("greet", PASSING_RESPONSE));
    project.write("tests/more.rs", build_evals_file("more", PASSING_RESPONSE));
    project
        .run_mira(&[])
        .assert_exit_code(2)
        .assert_output_contains("more.rs")
        .assert_output_contains("[[test]]\n    name = \"more\"\n    harness = false");
}

#[test]
fn missing_evals_error_suggests_next_step() {
    TestDirectory::new()
        .run_mira(&[])
        .assert_exit_code(4)
        .assert_output_contains("no Cargo.toml")
        .assert_output_contains("cargo mira init");

    let project = CargoProject::empty();
    project.write("Cargo.toml", build_package_table("found-nothing", "2024"));
    project.write("src/lib.rs", "");
    project
        .run_mira(&[])
        .assert_exit_code(4)
        .assert_output_contains("no evals in found-nothing")
        .assert_output_contains("cargo mira init");

    project.append("Cargo.toml", "[workspace]\nmembers = [\"inner\"]\n");
    project.add_package("inner", "found-elsewhere", &build_evals_file("greet", PASSING_RESPONSE));
    project.run_mira(&["list"]).assert_exit_code(4).assert_output_contains("add `-p found-elsewhere` or `--workspace`");
}
