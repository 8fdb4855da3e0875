//! Files that version 0.1.0 wrote, in `tests/stored/0.1.0`, open, resume, score and replay unchanged.

use mira_tests::provider::MockProvider;
use serde_json::Value;

use crate::support::{CommandOutput, TestDirectory, build_study_command, get_repository_root};

const FIXTURE: &str = "models::judged_chat";
const COUNTS: &str = "1 passed / 1 scored (0 failed, 0 n/a, 0 skipped)";

fn copy_stored(name: &str) -> TestDirectory {
    let (directory, source) = (TestDirectory::new(), get_repository_root().join("tests/stored/0.1.0").join(name));
    CommandOutput::from_command(directory.build_command("cp").arg("-R").arg(source.join(".")).arg("."))
        .assert_exit_code(0);
    directory
}

#[track_caller]
fn assert_unchanged(directory: &TestDirectory, name: &str, path: &str) {
    let source = get_repository_root().join("tests/stored/0.1.0").join(name).join(path);
    CommandOutput::from_command(directory.build_command("diff").arg("-r").arg(source).arg(path)).assert_exit_code(0);
}

/// Asserts that `actual` has every value of `stored`. It may have additional fields.
#[track_caller]
fn assert_contains_values(actual: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_contains_values(&actual[key], value, &format!("{path}/{key}")))
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{path}");
            items.iter().zip(0..).for_each(|(item, index)| assert_contains_values(&actual[index], item, path));
        }
        _ => assert_eq!(actual, stored, "{path}"),
    }
}

#[test]
fn recordings_replay_with_their_judge() {
    for (name, variable, value) in [
        ("openai", "TEST_PROVIDER", "openai"),
        ("anthropic", "TEST_PROVIDER", "anthropic"),
        ("streamed", "TEST_STREAM", "1"),
        // Version 0.1.0 did not mask by shape, so this recording contains the text.
        ("key-in-prompt", "TEST_PROMPT", "How cold is Oslo? Use sk-0123456789abcdefghij."),
    ] {
        let name = format!("recordings/{name}");
        let mut directory = copy_stored(&name);
        directory
            .env(variable, value)
            .run_fixtures(FIXTURE, &["--replay"])
            .assert_exit_code(0)
            .assert_output_contains(COUNTS);
        let case = &directory.read_latest_report()["cases"][0];
        assert_eq!(case["transcript"]["final_response"], "It is -3 degrees.");
        assert_eq!((&case["scores"][1]["pass"], &case["scores"][1]["value"]), (&true.into(), &1.0.into()));
        assert_unchanged(&directory, &name, "tests");
    }
}

#[test]
fn paid_run_opens_and_resumes_and_is_scored_without_its_subject() {
    let provider = MockProvider::start(|request| request.respond_with_text(r#"{"reason": "Right.", "score": 1}"#));
    let mut directory = copy_stored("runs");
    directory.env("TEST_URL", provider.url()).env("TEST_API_KEY", "real-key-0123456789");
    let (stored, reported) =
        (directory.read_latest_report(), directory.run_mira(&["report", "--format", "json"]).parse_json());
    for section in ["summary", "cases"] {
        assert_contains_values(&reported[section], &stored[section], section);
    }
    directory
        .run_mira(&["show", "judged_chat/s0@model"])
        .assert_exit_code(0)
        .assert_output_contains("-3 degrees in Oslo");
    assert_unchanged(&directory, "runs", "results");

    directory.run_fixtures(FIXTURE, &["--resume", "latest"]).assert_exit_code(0).assert_output_contains(COUNTS);
    assert_eq!(provider.requests().len(), 0);
    for source in [&[][..], &["--artifacts", "artifacts"]] {
        let study = build_study_command(FIXTURE);
        directory
            .run_mira(&[&["score", "--study-cmd", &study], source].concat())
            .assert_exit_code(0)
            .assert_output_contains(COUNTS);
    }
    assert!(provider.requests().iter().all(|request| request.body["model"] == "judge"));
    assert_unchanged(&directory, "runs", "artifacts");
}

#[test]
fn runs_compare_as_in_the_stored_comparison() {
    let directory = copy_stored("comparison");
    let stored = directory.read_json("comparison.json");
    let [a, b] = ["a", "b"].map(|side| stored[side]["run_id"].as_str().unwrap());
    let compared = directory.run_mira(&["compare", a, b, "--format", "json"]).assert_exit_code(0).parse_json();
    for section in ["overall", "cells", "regressed", "fixed", "changed"] {
        assert_contains_values(&compared[section], &stored[section], section);
    }
}

#[test]
fn snapshots_match() {
    let mut directory = copy_stored("snapshots");
    let (root, target) = (directory.path(""), directory.path("target"));
    directory.env("CARGO_MANIFEST_DIR", root.display()).env("CARGO_TARGET_DIR", target.display());
    let mut harness = directory.env("MY_API_KEY", "sk-0123456789abcdef").build_command(env!("CARGO_BIN_EXE_harness"));
    CommandOutput::from_command(harness.args(["snapshots::whole", "snapshots::calls", "snapshots::files"]))
        .assert_exit_code(0)
        .assert_output_contains("3 passed");
    assert_unchanged(&directory, "snapshots", "tests");
}

/// `Chat` now sends this model's requests to the Responses API, and sends back the streamed signatures.
#[test]
fn recording_replays_although_chat_builds_different_requests() {
    copy_stored("recordings/chat-completions-tools")
        .env("TEST_MODEL", "gpt-6-luna")
        .env("TEST_STREAM", "1")
        .run_fixtures("models::chat", &["--replay"])
        .assert_exit_code(0)
        .assert_output_contains(COUNTS);
}
