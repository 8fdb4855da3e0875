//! `--execute-only`, and `score --artifacts`.

use super::*;

const EXECUTE_FLAGS: [&str; 3] = ["--execute-only", "--artifacts", "kept"];

fn run_execute_only(directory: &TestDirectory, flags: &[&str]) -> CommandOutput {
    directory.run_fixtures(ROWS_FIXTURE, &[&EXECUTE_FLAGS, flags].concat())
}

fn score_artifacts(directory: &TestDirectory, flags: &[&str]) -> CommandOutput {
    directory.run_mira(&[&["score", "--artifacts", "kept"], flags].concat())
}

#[test]
fn execute_then_score_matches_a_normal_run() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "no")]);
    let flags = ["--trials", "2", "--seed", "3"];
    run_execute_only(&directory, &flags)
        .assert_exit_code(0)
        .assert_output_contains("4 trials executed")
        .assert_output_contains("next: cargo mira score --artifacts kept");
    assert_eq!((fs::read_dir(directory.path("kept")).unwrap().count(), directory.list_runs().len()), (4, 0));
    score_artifacts(&directory, &["rows/a"]).assert_exit_code(0).assert_output_contains("2 passed / 2 scored");
    score_artifacts(&directory, &[]).assert_exit_code(1).assert_output_contains("2 passed / 4 scored");
    assert_eq!(take_calls(&directory).len(), 4);

    let mut scored = directory.read_latest_report()["cases"].take();
    scored.as_array_mut().unwrap().iter_mut().for_each(|case| drop(case.as_object_mut().unwrap().remove("rescored")));
    directory.run_fixtures(ROWS_FIXTURE, &flags).assert_exit_code(1);
    assert_eq!(scored, directory.read_latest_report()["cases"]);
}

#[test]
fn interrupted_execution_is_inconclusive_and_resumes() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes, wait"), ("c", "yes")]);
    drop(BackgroundRun::start_blocked_at(&directory, "b", &EXECUTE_FLAGS));
    score_artifacts(&directory, &[]).assert_exit_code(5).assert_output_contains("not complete");
    remove_file(&directory, "hold");
    run_execute_only(&directory, &[]).assert_exit_code(0).assert_output_contains("1 kept from before");
    assert_eq!(take_calls(&directory), ["a", "b", "b", "c"]);
    score_artifacts(&directory, &[]).assert_exit_code(0).assert_output_contains("3 passed");
}

#[test]
fn a_new_execution_replaces_all_trials_of_its_cases() {
    let directory = create_directory_with_rows(&[("a", "yes")]);
    run_execute_only(&directory, &["--trials", "3"]).assert_exit_code(0);
    run_execute_only(&directory, &[]).assert_exit_code(0).assert_output_contains("1 trial executed");
    score_artifacts(&directory, &[]).assert_exit_code(0).assert_output_contains("1 passed / 1 scored");
}

#[test]
fn artifact_with_changed_input_is_not_scored() {
    let directory = create_directory_with_rows(&[("a", "yes")]);
    run_execute_only(&directory, &[]).assert_exit_code(0);
    write_rows(&directory, &[("a", "no")]);
    score_artifacts(&directory, &[]).assert_exit_code(5).assert_output_contains("input has changed");
}

#[test]
fn invalid_artifacts_directory_is_reported() {
    let directory = create_directory_with_rows(&[("a", "yes, if up")]);
    directory.run_fixtures(ROWS_FIXTURE, &["--execute-only"]).assert_exit_code(2).assert_output_contains("--artifacts");
    score_artifacts(&directory, &[]).assert_exit_code(2).assert_output_contains("kept");
    directory.write("kept/README.md", "");
    score_artifacts(&directory, &[]).assert_exit_code(4).assert_output_contains("no artifacts");
    directory.write("kept/notes.json", "{}");
    score_artifacts(&directory, &[]).assert_exit_code(2).assert_output_contains("notes.json");
    directory.write("kept/notes.json", r#"{"format": 2, "eval": "e", "sample": "s", "target": "t", "transcript": {}}"#);
    score_artifacts(&directory, &[]).assert_exit_code(2).assert_output_contains("update cargo-mira");

    remove_file(&directory, "kept/notes.json");
    directory.write("down", "");
    run_execute_only(&directory, &["--max-retries", "0"]).assert_exit_code(5).assert_output_contains("1 in an outage");
}
