//! Values at the documented limits round-trip through the protocol and storage. Larger values fail only their case.

use serde_json::json;

use crate::support::TestDirectory;

/// Returns the ids of the samples that passed in the latest run.
fn get_passed_samples(directory: &TestDirectory) -> Vec<String> {
    let report = directory.read_latest_report();
    let passed = report["cases"].as_array().unwrap().iter().filter(|case| case["passed"] == true);
    passed.map(|case| case["sample"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn deeply_nested_transcript_fails_only_its_case_and_keeps_cost() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("extremes::deep_transcripts", &[])
        .assert_exit_code(1)
        .assert_output_contains("nests more than 120 deep");
    assert_eq!(get_passed_samples(&directory), ["arguments-114", "metadata-118", "subagents-50"]);
    assert_eq!(directory.read_latest_report()["summary"]["total_cost_usd"], 7.0);
    directory.run_mira(&["score"]).assert_exit_code(1).assert_output_contains("3 passed / 7 scored");
    directory.run_mira(&["show", "arguments-114"]).assert_output_contains("tool");
    directory.run_mira(&["export", "--format", "atif", "--out", "-"]).assert_exit_code(0);
}

#[test]
fn an_eval_with_a_value_that_nests_too_deeply_does_not_load() {
    let directory = TestDirectory::new();
    let output = directory
        .run_fixtures("extremes::deep_listings", &[])
        .assert_exit_code(2)
        .assert_output_contains("[PASS] at_the_limit/s@sim");
    ["the sample \"s\"", "the target \"sim\"", "its metadata"].iter().fold(output, |output, location| {
        output.assert_output_contains(&format!("{location} has a value that nests more than 100 deep"))
    });
    assert_eq!(get_passed_samples(&directory), ["s"]);
    directory.run_mira(&["report"]).assert_output_contains("1 passed / 1 scored");
}

#[test]
fn oversized_transcript_fails_only_its_case_and_keeps_cost() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("extremes::oversized", &[])
        .assert_exit_code(1)
        .assert_output_contains("the limit is 120 MiB");
    assert_eq!(get_passed_samples(&directory), ["small"]);
    assert_eq!(directory.read_latest_report()["summary"]["total_cost_usd"], 2.0);
}

#[test]
fn invalid_cost_is_unknown_and_does_not_reduce_spend() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("extremes::odd_costs", &[])
        .assert_exit_code(1)
        .assert_output_contains("the cost is unknown");
    assert_eq!(get_passed_samples(&directory), ["0.5"]);
    let summary = &directory.read_latest_report()["summary"];
    assert_eq!((&summary["spend_usd"], &summary["cost_unknown"]), (&json!(1.0), &json!(6)));
    directory.run_mira(&["score"]).assert_exit_code(1).assert_output_contains("1 passed / 7 scored");
    directory
        .run_fixtures("extremes::odd_costs", &["--max-cost", "9", "--samples=-5"])
        .assert_exit_code(2)
        .assert_output_contains("cannot be enforced");
}

#[test]
fn excessive_trial_count_is_rejected() {
    for trials in ["5000001", "18446744073709551615"] {
        TestDirectory::new()
            .run_fixtures("verdicts::passing", &["--trials", trials])
            .assert_exit_code(2)
            .assert_output_contains("up to 10000000 trials");
    }
}

#[test]
#[cfg(unix)]
fn keys_loaded_or_set_by_the_study_are_masked() {
    let directory = TestDirectory::new();
    directory.write("keys.env", "LOADED_API_KEY=sk-loaded-0123456789");
    directory.write(".env", "\u{feff}export PRINTED_API_KEY=\"sk-printed-0123456789\" # ours\r\n");
    let output =
        directory.run_fixtures("extremes::late_keys", &[]).assert_exit_code(1).assert_output_excludes("0123456789");
    output
        .assert_output_contains("[masked:LOADED_API_KEY]")
        .assert_output_contains("[masked:GIVEN_TOKEN]")
        .assert_output_contains("calling with [masked:PRINTED_API_KEY]");
    assert!(!directory.read_latest_report().to_string().contains("-0123456789"));
}
