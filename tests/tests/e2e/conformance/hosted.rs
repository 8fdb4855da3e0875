//! Misbehaving subjects under `cargo mira`, and the SDKs under the `mira-cli` host.

use std::path::Path;

use serde_json::Value;

use super::{Language, create_test_directory};
use crate::support::CommandOutput;

in_each_language! {
    printing_has_no_effect,
    process_exit_fails_only_its_case,
    only_the_blocked_case_times_out,
    queue_time_is_excluded_from_timeout,
    the_timeout_covers_scoring,
}
in_each_sdk!(runs_under_the_original_host);

/// Runs `evals` and returns the sample id and error of each case that did not pass.
fn collect_failures(language: Language, evals: &str, actions: &str, args: &[&str]) -> Vec<(String, String)> {
    let directory = create_test_directory(actions);
    let command: Vec<_> = language.build_command_line(evals).iter().map(|argument| format!("'{argument}'")).collect();
    let output = directory.run_mira(&[&["run", "--study-cmd", &command.join(" ")], args].concat());
    let report = directory.read_latest_report();
    let cases = report["cases"].as_array().unwrap();
    assert!(cases.len() >= actions.split(' ').count(), "{}", output.combine_streams());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let failed = cases.iter().filter(|case| case["passed"] != true);
    let failed: Vec<_> = failed.map(|case| (text(&case["sample"]), text(&case["transcript"]["error"]))).collect();
    output.assert_exit_code(i32::from(!failed.is_empty()));
    failed
}

#[track_caller]
fn assert_single_failure(failures: Vec<(String, String)>, sample: &str, cause: &str) {
    assert!(matches!(&failures[..], [(only, error)] if only == sample && error.contains(cause)), "{failures:?}");
}

fn printing_has_no_effect(language: Language) {
    assert_eq!(collect_failures(language, "acts noisy", "print ok print", &[]), []);
}

fn process_exit_fails_only_its_case(language: Language) {
    let actions = format!("wait ok exit {}", ["ok"; 17].join(" "));
    assert_single_failure(collect_failures(language, "acts", &actions, &[]), "2-exit", "exit");
}

fn only_the_blocked_case_times_out(language: Language) {
    assert_single_failure(
        collect_failures(language, "acts", "wait hang ok", &["--timeout", "2"]),
        "1-hang",
        "timed out",
    );
}

/// On a shared thread, all cases start before any blocks, and their total duration exceeds the timeout.
fn queue_time_is_excluded_from_timeout(language: Language) {
    assert_eq!(collect_failures(language, "acts", "wait block block block block", &["--timeout", "3"]), []);
}

fn the_timeout_covers_scoring(language: Language) {
    let directory = create_test_directory("ok");
    let command: Vec<_> =
        language.build_command_line("stuck_judge").iter().map(|argument| format!("'{argument}'")).collect();
    directory.run_mira(&["run", "--study-cmd", &command.join(" "), "--timeout", "2"]).assert_exit_code(5);
    let case = &directory.read_latest_report()["cases"][0];
    let score = case["scores"].as_array().unwrap().last().unwrap();
    assert_eq!([&score["scorer"], &score["reason"]], ["judge", "the judge timed out after 2s"]);
    assert_eq!(case["transcript"]["final_response"], "42");
}

#[test]
#[ignore = "needs Python"]
fn only_the_blocked_async_python_case_times_out() {
    only_the_blocked_case_times_out(Language::AsyncPython);
}

#[test]
#[ignore = "needs Python"]
fn async_python_queue_time_is_excluded_from_timeout() {
    queue_time_is_excluded_from_timeout(Language::AsyncPython);
}

fn runs_under_the_original_host(language: Language) {
    let host = Path::new(&std::env::var_os("TOOLS").expect("TOOLS is set")).join("original/bin/mira");
    let directory = create_test_directory("print nan surrogate raise");
    let study = language.build_command_line("greet acts no_scorers noisy").join(" ");
    CommandOutput::from_command(directory.build_command(host).args(["run", "--study-cmd", &study]))
        .assert_exit_code(1)
        .assert_output_contains("[FAIL] acts/3-raise@sim")
        .assert_output_contains("[FAIL] no_scorers/load@sim")
        .assert_output_contains("8 passed / 10 scored (2 failed, 0 n/a, 4 skipped)");
}
