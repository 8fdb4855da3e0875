//! Compares the results of cargo-nextest with those of `cargo test` and `cargo mira`.

use std::collections::BTreeMap;
use std::path::Path;

use super::{extract_run_id, parse_test_results};
use crate::project::{CargoProject, build_evals_file};
use crate::support::CommandOutput;

const EVALS: &str = r#"
use mira::{Dataset, Eval, Target, Transcript, eval, scorer::contains, subject_fn};

#[eval]
fn rows() -> std::io::Result<Eval> {
    Ok(Eval::new("rows")
        .dataset(Dataset::jsonl("rows.jsonl")?)
        .targets([Target::sim(), Target::openai("m")])
        .subject(subject_fn(|sample, _| async move {
            if sample.id == "exits" {
                std::process::exit(0);
            }
            Transcript::response(&sample.input[0])
        }))
        .scorer(contains("42"))
        .build())
}

mira_harness::main!();
"#;

const ROWS: &str = r#"{"id": "good", "input": "42"}
{"id": "bad", "input": "41"}
{"id": "exits", "input": "42"}
{"id": "-two\nlines", "input": "42"}
"#;

const CONFIG: &str = r#"
[profile.default]
fail-fast = false
junit.path = "junit.xml"

[store]
dir = "store"

[test-groups]
evals = { max-threads = 2 }

[[profile.default.overrides]]
filter = "binary(evals)"
test-group = "evals"
"#;

/// Reads nextest's JUnit file and maps each executed test to whether it passed.
fn read_junit_results(root: &Path) -> BTreeMap<String, bool> {
    let xml = std::fs::read_to_string(root.join("store/default/junit.xml")).unwrap();
    let cases = xml.split("<testcase name=\"").skip(1).filter(|case| !case.contains("<skipped"));
    cases.map(|case| (case.split('"').next().unwrap().to_owned(), !case.contains("<failure"))).collect()
}

/// Maps each test in a run's JSON report to whether it passed. Evals must be named after their functions.
fn parse_report_results(report: &CommandOutput) -> BTreeMap<String, bool> {
    let report = report.parse_json();
    let cases = report["cases"].as_array().unwrap().iter().filter(|case| case["skipped"] != true);
    let name = |case: &serde_json::Value| {
        let [eval, sample, target] = ["eval", "sample", "target"].map(|field| case[field].as_str().unwrap());
        format!("{}::{}@{target}", eval.rsplit("::").next().unwrap(), sample.replace('\n', "\\n"))
    };
    cases.map(|case| (name(case), case["passed"] == true)).collect()
}

#[test]
#[ignore = "needs cargo-nextest"]
fn cargo_test_nextest_and_an_archive_agree_with_cargo_mira() {
    let project = CargoProject::with_package("under-nextest", EVALS);
    project.write("rows.jsonl", ROWS);
    project.write(".config/nextest.toml", CONFIG);
    project.write("tests/other.rs", build_evals_file("rows", "\"42\""));
    project.append("Cargo.toml", "\n[[test]]\nname = \"other\"\nharness = false\n");
    let expected = parse_report_results(&project.run_mira(&["run", "--format", "json"]).assert_exit_code(1));
    assert_eq!((expected.len(), expected.values().filter(|passed| **passed).count()), (5, 3));

    let tested = project.run_cargo(&["test", "--no-fail-fast"]).assert_exit_code(101);
    let ran = parse_test_results(&tested).into_iter().filter(|(_, result)| *result != "ignored");
    assert_eq!(ran.map(|(name, result)| (name.to_owned(), result == "ok")).collect::<BTreeMap<_, _>>(), expected);

    let run = project
        .run_cargo(&["nextest", "run", "--retries", "1"])
        .assert_exit_code(100)
        .assert_output_contains("4 skipped")
        .assert_output_contains("TRY 2 FAIL");
    assert_eq!(read_junit_results(&project.path("")), expected);
    let saved = project.run_mira(&["report", &extract_run_id(&run), "--format", "json"]);
    assert_eq!(parse_report_results(&saved), expected);
    assert!(saved.stdout.contains("\"under-nextest/"), "the two evals named `rows` should have distinct names");

    project
        .run_cargo(&["nextest", "run", "-E", "test(good) & binary(evals)"])
        .assert_exit_code(0)
        .assert_output_contains("1 test run: 1 passed");
    project
        .run_cargo(&["nextest", "run", "--run-ignored", "only", "good"])
        .assert_exit_code(100)
        .assert_output_contains("0 passed, 1 failed");

    project.run_cargo(&["nextest", "archive", "--archive-file", "tests.tar.zst"]).assert_exit_code(0);
    let mut remote_project = CargoProject::empty();
    let target = remote_project.path("target");
    remote_project.env("CARGO_TARGET_DIR", target.display());
    for file in ["Cargo.toml", "tests/evals.rs", "tests/other.rs", "rows.jsonl", ".config/nextest.toml"] {
        remote_project.write(file, project.read(file));
    }
    let archive = remote_project.path("tests.tar.zst");
    std::fs::rename(project.path("tests.tar.zst"), &archive).unwrap();
    drop(project);
    let (mut partitions, mut saved) = (Vec::new(), Vec::new());
    for partition in ["count:1/2", "count:2/2"] {
        let from_archive = ["--archive-file", archive.to_str().unwrap(), "--workspace-remap", "."];
        remote_project
            .run_cargo(&[&["nextest", "run", "--partition", partition][..], &from_archive].concat())
            .assert_output_contains("Summary");
        partitions.extend(read_junit_results(&remote_project.path("")));
        saved.extend(parse_report_results(&remote_project.run_mira(&["report", "--format", "json"])));
    }
    for mut actual in [partitions, saved] {
        actual.sort();
        assert_eq!(actual, Vec::from_iter(expected.clone()));
    }
}
