//! Which tests pass, fail or are ignored, and the content of failure messages.

use std::collections::BTreeMap;

use super::{HarnessPackage, parse_test_results};

#[test]
fn failure_reports_location_input_response_and_scores() {
    let output = HarnessPackage::new().run_tests(&["match"]).assert_exit_code(101);
    assert_eq!(parse_test_results(&output), BTreeMap::from([("match::fine@sim", "ok"), ("match::sum@sim", "FAILED")]));
    let line =
        include_str!("../../../src/bin/harness.rs").lines().position(|line| line.starts_with("fn r#match")).unwrap();
    output
        .assert_output_contains(&format!("wrong/sum@sim failed at tests/src/bin/harness.rs:{line}\n"))
        .assert_output_contains(
            "input:    It is 41\n  expected: 42\n  response: It is 41\n  failed:   contains(\"42\"): ",
        );
}

#[test]
fn paid_targets_require_mira_live() {
    let mut harness = HarnessPackage::new();
    harness.env("MIRA_LIVE", 0);
    assert_eq!(harness.list_tests(&["paid", "--ignored"]), ["paid::hi@paid", "paid::hi@openai/m"]);
    for flag in ["--include-ignored", "--nocapture"] {
        harness
            .run_tests(&["paid", flag])
            .assert_exit_code(0)
            .assert_output_contains("1 passed; 0 failed; 2 ignored")
            .assert_output_contains("MIRA_LIVE=1");
    }
    harness
        .run_tests(&["paid", "--ignored"])
        .assert_exit_code(0)
        .assert_output_contains("0 passed; 0 failed; 2 ignored");
    assert_eq!(harness.count_calls(), 1);

    harness.env("MIRA_LIVE", 1);
    harness
        .run_tests(&["paid"])
        .assert_exit_code(0)
        .assert_output_contains("2 passed; 0 failed; 1 ignored")
        .assert_output_contains("ignored (set OPENAI_API_KEY");
    assert_eq!(harness.count_calls(), 2);
}

#[test]
fn eval_whose_judge_has_no_key_is_listed_as_ignored() {
    let mut harness = HarnessPackage::new();
    for live in [0, 1] {
        harness.env("MIRA_LIVE", live);
        assert_eq!(harness.list_tests(&["judged::", "--ignored"]), ["judged::alone::hi@sim", "judged::beside::hi@sim"]);
        harness
            .run_tests(&["judged::"])
            .assert_exit_code(0)
            .assert_output_contains("0 passed; 0 failed; 2 ignored")
            .assert_output_contains("ignored (n/a: ");
    }
}

#[test]
fn gated_eval_is_one_test_per_target_and_lists_failures() {
    let output = HarnessPackage::new().run_tests(&["gates::"]).assert_exit_code(101);
    let expected = [
        ("gates::holds::@sim", "ok"),
        ("gates::holds::@paid", "ignored"),
        ("gates::short::@sim", "FAILED"),
        ("gates::vital::@sim", "FAILED"),
        ("gates::trials::mostly@sim", "ok"),
        ("gates::trials::seldom@sim", "FAILED"),
    ];
    assert_eq!(parse_test_results(&output), BTreeMap::from(expected));
    output
        .assert_output_contains("1 of 3 cases passed (33.3%), and the gate needs 60.0%")
        .assert_output_contains("[FAIL] short/one@sim: contains")
        .assert_output_contains("[FAIL] short/two@sim: contains")
        .assert_output_contains("no gate tolerates")
        .assert_output_contains("1 of 3 trials passed; 2 required\n  trial #1\n");
}

#[test]
fn gated_case_is_selected_only_by_filter_past_the_separator() {
    let harness = HarnessPackage::new();
    for filter in ["gates::holds::miss@s", "holds/miss@s", "::miss@sim", "/miss@sim"] {
        assert_eq!(harness.list_tests(&[filter]), ["gates::holds::miss@sim"], "{filter}");
    }
    for filter in ["holds", "holds::", "holds/", "gates::holds"] {
        assert_eq!(harness.list_tests(&[filter]), ["gates::holds::@sim", "gates::holds::@paid"], "{filter}");
    }
    assert!(harness.list_tests(&["miss@sim"]).is_empty());
    harness.run_tests(&["--exact", "gates::holds::miss@sim"]).assert_exit_code(101);
    harness
        .run_tests(&["gates::short", "--skip", "short/one", "--skip", "short::two"])
        .assert_exit_code(0)
        .assert_output_contains("1 passed");
    assert_eq!(harness.count_calls(), 2);
}

#[test]
fn outage_that_could_hide_a_failure_fails_one_test_as_inconclusive() {
    let harness = HarnessPackage::new();
    let test = |path| harness.run_tests(&[path, "--test-threads=1"]);
    test("outages::few")
        .assert_exit_code(101)
        .assert_output_contains("2 passed; 1 failed; 0 ignored")
        .assert_output_contains("1 trial ended in an outage");
    test("outages::most")
        .assert_exit_code(101)
        .assert_output_contains("1 passed; 1 failed; 1 ignored")
        .assert_output_contains("inconclusive")
        .assert_output_contains("1 scored, 2 n/a");
    test("outages::vital")
        .assert_exit_code(101)
        .assert_output_contains("2 passed; 1 failed")
        .assert_output_contains("is inconclusive");
}

#[test]
fn an_eval_that_cannot_run_is_one_failing_test_and_the_others_still_run() {
    let harness = HarnessPackage::new();
    let output =
        harness.run_tests(&["broken::", "hello/"]).assert_exit_code(101).assert_output_contains("2 passed; 4 failed");
    output
        .assert_output_contains("no-such.jsonl")
        .assert_output_contains("it has no samples")
        .assert_output_contains("needs 2 passing trials")
        .assert_output_contains("two evals have this name");
    harness.run_tests(&["broken::missing::row7"]).assert_exit_code(101).assert_output_contains("no-such.jsonl");
    for name in harness.list_tests(&["broken::"]) {
        harness.run_as_nextest(&name).assert_exit_code(101).assert_output_contains("cannot run");
    }
}

#[test]
fn subject_exit_abort_or_hang_fails_only_its_case() {
    let harness = HarnessPackage::new();
    let output = harness
        .run_tests(&["hostile"])
        .assert_exit_code(101)
        .assert_output_contains("1 passed; 3 failed")
        .assert_output_contains("timed out after 3s");
    assert_eq!(parse_test_results(&output)["hostile::fine@sim"], "ok");
    harness.run_as_nextest("hostile::exits@sim").assert_exit_code(101).assert_output_contains("ended its study");
}

#[test]
fn under_nextest_a_test_that_did_not_run_fails() {
    let harness = HarnessPackage::new();
    harness.run_as_nextest("gates::holds::@sim").assert_exit_code(0);
    harness.run_as_nextest("paid::hi@paid").assert_exit_code(101).assert_output_contains("MIRA_LIVE=1");
    harness.run_as_nextest("gates::holds::@paid").assert_exit_code(101).assert_output_contains("inconclusive");
    harness
        .run_as_nextest("outages::few::down@sim")
        .assert_exit_code(101)
        .assert_output_contains("inconclusive")
        .assert_output_contains("401");
    harness.run_as_nextest("greet::renamed@sim").assert_exit_code(101).assert_output_contains("no test has that name");
}

#[cfg(target_os = "linux")]
#[test]
fn interrupt_saves_finished_results_and_terminates_processes() {
    use std::process::Stdio;

    use crate::support::{send_signal, wait_until};

    let harness = HarnessPackage::new();
    let mut command = harness.build_command(super::HARNESS_BINARY);
    command.args(["greet_more", "stuck", "--test-threads=1"]).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    wait_until(|| std::fs::read_to_string(harness.path("calls/pid")).is_ok_and(|pid| pid.ends_with('\n')));
    let subject: u32 = harness.read("calls/pid").trim().parse().unwrap();
    assert!(send_signal("INT", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    wait_until(|| std::fs::read(format!("/proc/{subject}/cmdline")).unwrap_or_default().is_empty());
    harness.run_mira(&["report"]).assert_output_contains("2 passed").assert_output_contains("interrupted");
}
