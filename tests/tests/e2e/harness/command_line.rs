//! libtest flags and test filters.

use std::collections::HashSet;

use super::{HARNESS_BINARY, HarnessPackage, SECRET, parse_events, parse_test_results};
use crate::support::CommandOutput;

const GREET_TESTS: [&str; 2] = ["greet::hi@sim", "greet::naps@sim"];
const GREET_MORE_TESTS: [&str; 2] = ["greet_more::hi@sim[lang=en]", "greet_more::hi@sim[lang=fr]"];

#[test]
fn a_filter_matches_a_name_or_a_key_and_a_functions_path_selects_just_that_eval() {
    let harness = HarnessPackage::new();
    assert_eq!(harness.list_tests(&["gree"]), [GREET_TESTS, GREET_MORE_TESTS].concat());
    assert_eq!(harness.list_tests(&["greet"]), GREET_TESTS);
    assert_eq!(harness.list_tests(&["greet", "--exact"]), GREET_TESTS);
    assert_eq!(harness.list_tests(&["hello/n", "lang=fr"]), [GREET_TESTS[1], GREET_MORE_TESTS[1]]);
    assert_eq!(
        harness.list_tests(&["--exact", "hello/hi@sim", GREET_MORE_TESTS[0], "greet::naps"]),
        [GREET_TESTS[0], GREET_MORE_TESTS[0]]
    );
    assert_eq!(
        harness.list_tests(&["gree", "--skip", "naps", "--skip=more/hi@sim[lang=en]"]),
        [GREET_TESTS[0], GREET_MORE_TESTS[1]]
    );
    assert_eq!(harness.list_tests(&["match"]), ["match::fine@sim", "match::sum@sim"]);
    assert_eq!(harness.count_calls(), 0);
}

#[test]
fn only_the_selected_cases_run_and_only_the_named_eval_is_built() {
    let harness = HarnessPackage::new();
    harness
        .run_tests(&["--exact", GREET_MORE_TESTS[1], "--nocapture"])
        .assert_exit_code(0)
        .assert_output_contains("1 passed")
        .assert_output_contains("1 filtered out")
        .assert_output_excludes("building");
    assert_eq!(harness.count_calls(), 1);
}

#[test]
fn a_filter_for_another_test_target_is_no_error_and_saves_nothing() {
    let harness = HarnessPackage::new();
    for args in [&["parses_dates"][..], &["--exact", "greet::nobody@sim"], &["--bench"]] {
        harness
            .run_tests(args)
            .assert_exit_code(0)
            .assert_output_contains("running 0 tests")
            .assert_output_contains("test result: ok");
    }
    assert_eq!((harness.count_calls(), harness.list_test_runs().len()), (0, 0));
}

#[test]
fn libtest_flags_are_accepted_and_invalid_flags_rejected() {
    let mut harness = HarnessPackage::new();
    let flags = "greet_more --nocapture --no-capture --nocapture -Z unstable-options --shuffle --shuffle-seed 1 --test \
                 --exclude-should-panic --include-ignored --test-threads=2 --color never --format pretty";
    harness
        .run_tests(&flags.split_whitespace().collect::<Vec<_>>())
        .assert_exit_code(0)
        .assert_output_contains("2 passed");
    harness.run_tests(&["greet_more", "-q"]).assert_exit_code(0).assert_output_contains("\n..\n");
    harness.run_tests(&["greet_more", "--color", "always"]).assert_exit_code(0).assert_output_contains("\u{1b}[32mok");
    harness.run_tests(&["--test-threads", "0"]).assert_exit_code(2).assert_output_contains("--test-threads");
    harness.run_tests(&["--exactly"]).assert_exit_code(2).assert_output_contains("--exact");
    harness.env("RUST_TEST_THREADS", "many");
    harness.run_tests(&["greet"]).assert_exit_code(2).assert_output_contains("RUST_TEST_THREADS");
}

#[test]
fn cases_run_concurrently_unless_single_threaded() {
    let mut harness = HarnessPackage::new();
    let order = |harness: &HarnessPackage, flags: &[&str]| {
        let output = harness.run_tests(&[&["greet_more", "--format=json"], flags].concat()).assert_exit_code(0);
        parse_events(&output)[1..3].iter().map(|event| event["event"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(order(&harness, &[]), ["started", "started"]);
    assert_eq!(order(&harness, &["--test-threads", "1"]), ["started", "ok"]);
    harness.env("RUST_TEST_THREADS", 1);
    assert_eq!(order(&harness, &[]), ["started", "ok"]);
    assert_eq!(order(&harness, &["--test-threads", "2"]), ["started", "started"]);
}

#[test]
fn durations_are_reported_per_test() {
    let harness = HarnessPackage::new();
    let events = parse_events(&harness.run_tests(&["greet", "--format", "json"]).assert_exit_code(0));
    let sleeping_test = events.iter().find(|event| event["name"] == GREET_TESTS[1] && event["event"] == "ok").unwrap();
    assert!(sleeping_test["exec_time"].as_f64().unwrap() >= 0.1, "{sleeping_test}");
    assert_eq!((&events[0]["test_count"], &events[5]["passed"], events.len()), (&2.into(), &2.into(), 6));

    let timed = harness
        .run_tests(&["greet", "match", "--report-time"])
        .assert_exit_code(101)
        .assert_output_contains("3 passed; 1 failed")
        .assert_output_contains("It is 41");
    let seconds = timed.stdout.split_once("greet::naps@sim ... ok <").unwrap().1.split_once("s>").unwrap().0;
    assert!(seconds.parse::<f64>().unwrap() >= 0.1, "{seconds}");
}

#[test]
fn captured_output_is_masked_and_shown_on_request_or_failure() {
    let mut harness = HarnessPackage::new();
    let line = "the key is [masked:MY_API_KEY]";
    harness.run_tests(&["chatty"]).assert_exit_code(0).assert_output_excludes("the key is");
    harness.run_tests(&["chatty", "--show-output"]).assert_exit_code(0).assert_output_contains(line);
    harness.run_tests(&["chatty", "--nocapture"]).assert_exit_code(0).assert_output_contains(line);
    assert_eq!(
        parse_events(
            &harness.run_tests(&["chatty", "greet", "--show-output", "--format=json"]).assert_output_contains(line)
        )
        .len(),
        8
    );
    harness.env("ANSWER", SECRET);
    harness.run_tests(&["chatty"]).assert_exit_code(101).assert_output_contains(line).assert_output_excludes(SECRET);
}

#[test]
fn every_id_has_a_unique_selectable_test_name() {
    let harness = HarnessPackage::new();
    let names = harness.list_tests(&["odd"]);
    assert_eq!(names.iter().collect::<HashSet<_>>().len(), 28);
    for name in &names {
        assert!(name.len() < 2_000 && !name.contains(SECRET) && !name.contains(char::is_control), "{name:?}");
        assert_eq!(harness.list_tests(&["--exact", name]), [name.as_str()]);
    }
    for name in ["odd::a\\nb@c", "odd::a\\nb@c~2", "odd::a@b@c", "odd::a@b@c~2", "odd::[masked:MY_API_KEY]@c"] {
        harness.run_as_nextest(name).assert_exit_code(101).assert_output_contains("1 failed");
    }
    assert_eq!(harness.count_calls(), 5);
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let harness = HarnessPackage::new();
    let output = harness.run_tests(&["match", "chatty", "--fail-fast", "--test-threads=1"]).assert_exit_code(101);
    assert_eq!(parse_test_results(&output)["chatty::prints@sim"], "ignored");
    assert_eq!(harness.count_calls(), 2);
    let within_a_case = harness.run_tests(&["snapshots::calls", "--fail-fast", "--test-threads=1"]);
    within_a_case
        .assert_exit_code(101)
        .assert_output_contains("1 failed")
        .assert_output_contains("there is no snapshot");
}

#[test]
fn cases_run_in_this_process_on_request() {
    let harness = HarnessPackage::new();
    let output = CommandOutput::from_command(
        harness.build_command(HARNESS_BINARY).args(["greet", "match"]).env("MIRA_IN_PROCESS", "1"),
    );
    assert!(
        output.assert_exit_code(101).assert_output_contains("3 passed; 1 failed").stdout.starts_with("building greet")
    );
}
