//! A misbehaving case, crash or rate limit must not hang a run, lose its results or fail an unrelated case.

use std::process::Stdio;

use crate::support::{HOST_BINARY, TestDirectory, build_study_command, send_signal, wait_until};

/// Runs `fixture`, in which only `s7` fails, and returns the error of that case.
fn get_failing_case_error(fixture: &str, flags: &[&str]) -> String {
    let directory = TestDirectory::new();
    directory.run_fixtures(fixture, flags).assert_exit_code(1).assert_output_contains("19 passed / 20 scored");
    directory.read_latest_report()["cases"][7]["transcript"]["error"].as_str().unwrap().to_owned()
}

#[test]
fn printing_and_reading_stdin_have_no_effect() {
    TestDirectory::new()
        .run_fixtures("hazards::noisy", &[])
        .assert_exit_code(0)
        .assert_output_contains("20 passed")
        .assert_output_contains("loadingx");
}

#[test]
fn panic_fails_its_case_and_reports_location() {
    let error = get_failing_case_error("hazards::panics", &[]);
    assert!(error.contains("lost the plot") && error.contains("hazards.rs:"), "{error}");
}

#[test]
fn exit_or_abort_fails_only_its_case() {
    assert!(get_failing_case_error("hazards::exits", &[]).contains("exit status: 0"));
    assert!(get_failing_case_error("hazards::aborts", &[]).contains("SIGABRT"));
}

#[test]
fn eval_reload_time_is_excluded_from_timeout() {
    assert!(get_failing_case_error("hazards::slow_to_load", &["--timeout", "1"]).contains("exit status: 0"));
}

#[test]
fn blocked_thread_times_out_only_its_case() {
    assert_eq!(get_failing_case_error("hazards::blocks", &["--timeout", "2"]), "timed out after 2s");
    assert_eq!(get_failing_case_error("hazards::own_timeout", &[]), "timed out after 2s");
}

#[test]
fn a_timeout_covers_scoring_and_comes_from_the_flag_the_target_or_the_preset() {
    let directory = TestDirectory::new();
    directory.write("mira.toml", "[presets.quick]\ntimeout = 0.3\n");
    directory
        .run_fixtures("hazards::silent_judge", &["--preset", "quick"])
        .assert_exit_code(5)
        .assert_output_contains("timed out after 300ms");
    directory.write("mira.toml", "[presets.quick]\ntimeout = 0.3\n[targets.sim]\ntimeout = 0.2\n");
    directory
        .run_fixtures("hazards::silent_judge", &["--preset", "quick"])
        .assert_exit_code(5)
        .assert_output_contains("timed out after 200ms");
    directory
        .run_fixtures("hazards::silent_judge", &["--timeout", "0.1"])
        .assert_exit_code(5)
        .assert_output_contains("timed out after 100ms");
    directory.run_fixtures("hazards::silent_judge", &["--timeout", "1"]).assert_exit_code(5);
    assert_eq!(
        directory.read_latest_report()["cases"][0]["transcript"]["final_response"],
        "yes",
        "the transcript should be saved"
    );
}

#[test]
fn queue_time_is_excluded_from_timeout() {
    TestDirectory::new()
        .run_fixtures("hazards::queued", &["-j", "1", "--timeout", "2"])
        .assert_exit_code(0)
        .assert_output_contains("6 passed");
}

#[cfg(unix)]
#[test]
fn interrupt_saves_finished_results_and_terminates_study() {
    for name in ["INT", "TERM"] {
        let directory = TestDirectory::new();
        let mut command = directory.build_command(HOST_BINARY);
        command
            .args(["-j", "1", "--study-cmd", &build_study_command("hazards::endless")])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let host = command.spawn().unwrap();
        wait_until(|| directory.path("began").exists());
        assert!(send_signal(name, host.id()));
        let output = host.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(130));
        assert_eq!(directory.read_latest_report()["summary"]["passed"], 3);
        assert!(!send_signal("0", directory.read("began")), "the study is still running");
    }
}

#[test]
fn fail_fast_stops_only_at_a_failure_that_decides_the_run() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("hazards::panics", &["--fail-fast", "-j", "1"])
        .assert_exit_code(1)
        .assert_output_contains("7 passed / 8 scored");
    directory
        .run_fixtures("verdicts::gated", &["--fail-fast", "-j", "1"])
        .assert_exit_code(0)
        .assert_output_contains("7 passed / 10 scored");
}

#[test]
fn unavailable_provider_stops_early_and_others_continue() {
    for (error, max_calls) in
        [("HTTP 401: bad key", 8), ("429 insufficient_quota", 8), ("HTTP 429", 30), ("connection refused", 80)]
    {
        let output =
            TestDirectory::new().env("ERROR", error).run_fixtures("hazards::dead_provider", &["--max-retries", "1"]);
        let output = output
            .assert_exit_code(5)
            .assert_output_contains("100 passed / 100 scored (0 failed, 100 n/a")
            .assert_output_contains(error);
        let calls = output.stderr.matches("called the dead one").count();
        assert!((1..=max_calls).contains(&calls), "{error}: {calls} calls");
    }
}

#[test]
fn throttling_does_not_consume_retries() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("hazards::three_at_once", &["-j", "32", "--max-retries", "1"])
        .assert_exit_code(0)
        .assert_output_contains("60 passed");
    directory
        .run_fixtures("hazards::three_at_once", &["-j", "32", "--max-retries", "0", "--no-adaptive"])
        .assert_exit_code(5);
}

#[test]
fn provider_concurrency_limit_is_enforced() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("hazards::three_at_once", &["--limit", "12", "--provider-concurrency", "sim=2"])
        .assert_exit_code(0);
    let report = directory.read_latest_report();
    let in_flight = report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| case["transcript"]["metrics"]["in_flight"].as_f64().unwrap());
    assert_eq!(in_flight.fold(0.0, f64::max), 2.0);
}

#[test]
fn secrets_are_masked_in_saved_files_and_output() {
    const KEY: &str = "sk-0123456789abcdefghij";
    let mut directory = TestDirectory::new();
    let output = directory
        .env("MY_API_KEY", KEY)
        .run_fixtures("hazards::leaky", &["-v"])
        .assert_exit_code(1)
        .assert_output_excludes(&KEY[..8]);
    output.assert_output_contains("printed [masked:MY_API_KEY]").assert_output_contains("logged [masked:MY_API_KEY]");
    assert_eq!(directory.read_latest_report()["cases"][0]["scores"][1]["pass"], true, "scorers see the real text");
    let mut paths = directory.list_runs();
    while let Some(path) = paths.pop() {
        assert!(!path.to_string_lossy().contains(&KEY[3..12]));
        match std::fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => assert!(!directory.read(&path).contains(&KEY[..8]), "{}", path.display()),
        }
    }
}
