//! Runs that stop early because of a signal, an exhausted budget or a write error.

use super::*;

const THREE_ROWS: [(&str, &str); 3] = [("a", "yes"), ("b", "yes, wait"), ("c", "yes")];

/// Extracts the arguments of the resume command suggested in `stderr`.
fn extract_resume_arguments(stderr: &str) -> Vec<&str> {
    stderr.lines().find_map(|line| line.strip_prefix("to resume: cargo mira ")).expect(stderr).split(' ').collect()
}

#[test]
fn an_interrupt_prints_a_command_that_finishes_the_run() {
    let directory = create_directory_with_rows(&THREE_ROWS);
    let mut running = BackgroundRun::start_blocked_at(&directory, "b", &[]);
    assert!(send_signal("INT", running.0.id()));
    assert_eq!(running.0.wait().unwrap().code(), Some(130));
    remove_file(&directory, "hold");
    directory
        .run_mira(&extract_resume_arguments(&directory.read("stderr.log")))
        .assert_exit_code(0)
        .assert_output_contains("3 passed / 3 scored")
        .assert_output_excludes("interrupted");
    assert_eq!(take_calls(&directory), ["a", "b", "b", "c"]);
}

#[test]
fn resume_hint_after_exhausted_budget_includes_a_budget() {
    let directory = create_directory_with_rows(&THREE_ROWS);
    let stopped = directory.run_fixtures(ROWS_FIXTURE, &["-j", "1", "--max-cost", "0.25"]).assert_exit_code(5);
    directory
        .run_mira(&extract_resume_arguments(&stopped.stderr))
        .assert_exit_code(5)
        .assert_output_contains("2 passed");
    resume_latest_run(&directory, &["--max-cost", "1"])
        .assert_exit_code(0)
        .assert_output_contains("3 passed")
        .assert_output_contains("$0.7500 spent");
}

#[test]
fn active_run_is_not_resumed_or_repaired_and_leaves_no_lock_file() {
    let directory = create_directory_with_rows(&THREE_ROWS);
    let running = BackgroundRun::start_blocked_at(&directory, "b", &[]);
    resume_latest_run(&directory, &[]).assert_exit_code(2).assert_output_contains("another process");
    directory.run_mira(&["runs"]).assert_exit_code(0).assert_output_contains("running").assert_output_contains("1/1");
    directory.write(get_latest_run(&directory).join("report.json.1.tmp"), "");
    directory
        .run_mira(&["doctor", "--fix"])
        .assert_exit_code(0)
        .assert_output_contains("is running")
        .assert_output_excludes("removed");
    drop(running);

    directory.run_mira(&["runs"]).assert_output_contains("incomplete");
    take_calls(&directory);
    let resumed = BackgroundRun::start_blocked_at(&directory, "b", &["--resume", "latest"]);
    resume_latest_run(&directory, &[]).assert_exit_code(2).assert_output_contains("another process");
    drop(resumed);
    let mut files: Vec<_> =
        fs::read_dir(get_latest_run(&directory)).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, ["cases", "journal", "meta.json", "sources.json"]);
}

#[test]
fn killed_resume_clears_the_previous_verdict() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes")]);
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(0);
    take_calls(&directory);
    write_rows(&directory, &[("a", "yes"), ("b", "no, wait")]);
    drop(BackgroundRun::start_blocked_at(&directory, "b", &["--resume", "latest"]));
    assert_eq!(
        (&read_latest_meta(&directory)["summary"], &read_latest_meta(&directory)["finished_unix"]),
        (&Value::Null, &Value::Null)
    );
    assert!(!get_latest_run(&directory).join("report.json").exists());
    directory
        .run_mira(&["report"])
        .assert_output_contains("1 passed / 1 scored")
        .assert_output_contains("not complete");
}

#[test]
fn full_disk_stops_the_run_and_keeps_saved_results() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes, at length"), ("c", "yes"), ("d", "yes")]);
    let limited = [
        "-c",
        r#"ulimit -f 64 && exec "$@""#,
        "sh",
        HOST_BINARY,
        "--study-cmd",
        &build_study_command(ROWS_FIXTURE),
        "-j",
        "1",
    ];
    CommandOutput::from_command(directory.build_command("sh").args(limited))
        .assert_exit_code(3)
        .assert_output_contains("cannot write")
        .assert_output_contains("--resume");
    assert_eq!(take_calls(&directory), ["a", "b"]);
    resume_latest_run(&directory, &["-q"]).assert_exit_code(0).assert_output_contains("4 passed");
    assert_eq!(take_calls(&directory), ["b", "c", "d"]);
}

#[test]
fn unwritable_directory_prevents_further_subject_calls() {
    let directory = create_directory_with_rows(&THREE_ROWS);
    directory.write("results", "");
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(3).assert_output_contains("cannot write");
    directory
        .run_fixtures(ROWS_FIXTURE, &["--execute-only", "--artifacts", "results"])
        .assert_exit_code(3)
        .assert_output_contains("cannot write");
    assert_eq!(take_calls(&directory), NO_CALLS);

    remove_file(&directory, "results");
    let mut running = BackgroundRun::start_blocked_at(&directory, "b", &[]);
    let cases = get_latest_run(&directory).join("cases");
    fs::rename(&cases, directory.path("moved")).unwrap();
    directory.write(&cases, "");
    remove_file(&directory, "hold");
    assert_eq!(running.0.wait().unwrap().code(), Some(3));
    assert_eq!(take_calls(&directory), ["a", "b"]);
}
