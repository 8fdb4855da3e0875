//! `score`: applies the current scorers to a saved run.

use super::*;

#[test]
fn score_creates_new_run_and_lists_changes_without_calling_subject() {
    let mut directory = create_directory_with_rows(&[("a", "yes"), ("b", "no"), ("c", "yes and no")]);
    directory.run_fixtures(ROWS_FIXTURE, &["--trials", "2", "--seed", "5"]).assert_exit_code(1);
    let (first, before) = (get_latest_run(&directory), directory.read_latest_report());
    take_calls(&directory);

    let same = directory.run_mira(&["score"]).assert_exit_code(1).assert_output_contains("0 verdicts changed");
    same.assert_output_contains("4 passed / 6 scored").assert_output_contains("$0.0000 spent");
    let scored =
        directory.env("WANT", "no").run_mira(&["score", &get_run_id(&first), "--max-cost", "0.01"]).assert_exit_code(1);
    scored
        .assert_output_contains("4 verdicts changed")
        .assert_output_contains("PASS → FAIL  rows/a@sim#1")
        .assert_output_contains("FAIL → PASS  rows/b@sim#0");
    let report = directory.read_latest_report();
    assert_eq!((&report["summary"]["total_cost_usd"], &report["cases"][1]["seed"]), (&json!(1.5), &json!(6)));
    assert!(list_case_directories(&get_latest_run(&directory))[0].join("transcript.json").exists());
    assert_eq!((directory.list_runs().len(), directory.read_json(first.join("report.json"))), (3, before));

    resume_latest_run(&directory, &[]).assert_exit_code(1).assert_output_contains("0 to run");
    directory
        .run_mira(&["score", "latest", "rows/b"])
        .assert_exit_code(0)
        .assert_output_contains("2 passed / 2 scored");
    directory.run_mira(&["score", &get_run_id(&first), "--min-pass-rate", "0.6"]).assert_exit_code(0);
    directory.run_mira(&["score", "latest", "nothing"]).assert_exit_code(4);
    assert_eq!(take_calls(&directory), NO_CALLS);
}

#[test]
fn score_needs_no_key_and_does_not_run_skipped_cases() {
    let mut directory = create_directory_with_rows(&[("a", "yes")]);
    directory.env("CLOUD_API_KEY", "k").run_fixtures("saved::keyed", &["--targets", "cloud/*"]).assert_exit_code(0);
    directory
        .env("CLOUD_API_KEY", "")
        .run_mira(&["score"])
        .assert_exit_code(0)
        .assert_output_contains("1 passed / 1 scored");
    directory.run_fixtures("saved::keyed", &[]).assert_exit_code(0);
    directory
        .env("CLOUD_API_KEY", "k")
        .run_mira(&["score"])
        .assert_exit_code(0)
        .assert_output_contains("1 skipped")
        .assert_output_contains("set CLOUD_API_KEY");
    assert_eq!(take_calls(&directory), ["a"]);
}

#[test]
fn outages_timeouts_and_crashes_are_preserved() {
    let mut directory = create_directory_with_rows(&[
        ("outage", "yes, if up"),
        ("slow", "yes, wait"),
        ("crash", "crash"),
        ("a", "yes"),
    ]);
    directory.write("down", "");
    directory.write("hold", "");
    let counts = "1 passed / 3 scored (2 failed, 1 n/a";
    directory
        .run_fixtures(ROWS_FIXTURE, &["--timeout", "1", "--max-retries", "0", "-j", "1"])
        .assert_exit_code(1)
        .assert_output_contains(counts);
    take_calls(&directory);
    let scored = directory.env("WANT", "e").run_mira(&["score"]).assert_exit_code(1).assert_output_contains(counts);
    scored
        .assert_output_contains("timed out")
        .assert_output_contains("ended its study")
        .assert_output_contains("$0.0000 spent");
    assert_eq!(take_calls(&directory), NO_CALLS);
}

#[test]
fn rescoring_incurs_only_judge_cost() {
    let directory = TestDirectory::new();
    directory.run_fixtures("saved::judged", &[]).assert_exit_code(0).assert_output_contains("$0.3750 spent");
    directory.run_mira(&["score"]).assert_exit_code(0).assert_output_contains("$0.1250 spent");
}

#[test]
fn transcript_with_changed_input_is_not_scored() {
    let directory = create_directory_with_rows(&[("gone", "yes"), ("edited", "yes")]);
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(0);
    take_calls(&directory);
    write_rows(&directory, &[("edited", "no")]);
    directory
        .run_mira(&["score"])
        .assert_exit_code(5)
        .assert_output_contains("input has changed")
        .assert_output_contains("leaving out 1 saved trial");
    resume_latest_run(&directory, &[]).assert_exit_code(1);
    assert_eq!(take_calls(&directory), ["edited"]);
}

#[test]
fn incomplete_run_or_load_error_does_not_pass() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes")]);
    directory.run_fixtures(ROWS_FIXTURE, &["-j", "1", "--max-cost", "0.1"]).assert_exit_code(5);
    directory
        .run_mira(&["score"])
        .assert_exit_code(5)
        .assert_output_contains("1 passed")
        .assert_output_contains("not complete");
    resume_latest_run(&directory, &[]).assert_exit_code(2).assert_output_contains("cargo mira score");

    directory.run_fixtures("saved::from_file saved::other", &[]).assert_exit_code(0);
    remove_file(&directory, "rows.jsonl");
    directory
        .run_mira(&["score"])
        .assert_exit_code(2)
        .assert_output_contains("rows.jsonl")
        .assert_output_contains("1 passed");
}

#[test]
fn resume_detects_model_change_after_rescoring() {
    let mut directory = create_directory_with_rows(&[("a", "yes")]);
    directory.env("CLOUD_API_KEY", "k").run_fixtures("saved::keyed", &[]).assert_exit_code(0);
    directory.write("upgraded", "");
    directory.run_mira(&["score"]).assert_exit_code(0).assert_output_contains("1 passed");
    assert_eq!(read_latest_meta(&directory)["evals"][0]["targets"][0]["model"], "m");
    resume_latest_run(&directory, &[]).assert_exit_code(0).assert_output_contains("1 to run");
}
