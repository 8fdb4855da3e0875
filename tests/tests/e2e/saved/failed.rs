//! `--failed`: starts a new run that repeats the cases that did not pass.

use super::*;

#[test]
fn unchanged_passes_are_carried_over_with_transcripts_at_no_cost() {
    let directory =
        create_directory_with_rows(&[("a", "yes"), ("b", "yes, if mended"), ("c", "yes"), ("unselected", "yes")]);
    directory.write("broken", "");
    directory.run_fixtures(ROWS_FIXTURE, &["--samples", "?"]).assert_exit_code(1);
    let first = get_run_id(&get_latest_run(&directory));
    take_calls(&directory);

    remove_file(&directory, "broken");
    write_rows(&directory, &[("a", "yes"), ("b", "yes, if mended"), ("c", "yes!"), ("unselected", "yes")]);
    directory
        .run_mira(&["--failed"])
        .assert_exit_code(0)
        .assert_output_contains("3 passed / 3 scored")
        .assert_output_contains("1 carried over")
        .assert_output_contains("$0.5000 spent");
    assert_eq!(take_calls(&directory), ["b", "c"]);
    assert_eq!(directory.read_latest_report()["cases"][0]["carried_over"], json!(first));
    assert!(list_case_directories(&get_latest_run(&directory))[0].join("transcript.json").exists());

    directory.run_mira(&["--failed"]).assert_exit_code(0).assert_output_contains("3 carried over");
    assert_eq!((directory.list_runs().len(), take_calls(&directory).len()), (3, 0));
    assert_eq!(directory.read_latest_report()["cases"][0]["carried_over"], json!(first));
    directory.run_mira(&["report", &first]).assert_output_contains("1 failed");
}

#[test]
fn failed_and_unstarted_cases_run_all_their_trials() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes, but first"), ("c", "yes")]);
    directory.write("broken", "");
    directory
        .run_fixtures(ROWS_FIXTURE, &["--trials", "2", "-j", "1", "--max-cost", "1"])
        .assert_exit_code(1)
        .assert_output_contains("3 passed / 4 scored");
    take_calls(&directory);
    directory
        .run_mira(&["--failed", &get_run_id(&get_latest_run(&directory))])
        .assert_exit_code(1)
        .assert_output_contains("5 passed / 6 scored");
    assert_eq!(take_calls(&directory), ["b", "b", "c", "c"]);
}

#[test]
fn missing_run_is_an_error() {
    let directory = create_directory_with_rows(&[("a", "yes")]);
    directory.run_fixtures(ROWS_FIXTURE, &["--failed"]).assert_exit_code(2).assert_output_contains("no saved run");
    assert_eq!(take_calls(&directory), NO_CALLS);
}
