//! Valid and broken studies that use no Mira library and handle requests sequentially.

use crate::support::{CommandOutput, TestDirectory};

const INITIALIZE_RESULT: &str = r#"{"protocol_version":"1.0","study":"tiny","evals":1}"#;
const EVAL_LISTING: &str = r#"{"name":"e","samples":[{"id":"a"},{"id":"b"},{"id":"c"},{"id":"d"}],"scorers":["s"],"targets":[{"label":"m","available":true}]}"#;
const PASSING_HANDLER: &str =
    r#"answer '{"scores":[{"scorer":"s","value":1,"pass":true,"reason":""}],"transcript":{"final_response":"ok"}}'"#;

/// Runs a shell study with the samples `a` to `d`, which executes `on_run` for each `run` request.
fn run_shell_study(directory: &TestDirectory, initialize_result: &str, on_run: &str, flags: &[&str]) -> CommandOutput {
    run_shell_study_with_listing(
        directory,
        initialize_result,
        &format!(r#"{{"evals":[{EVAL_LISTING}]}}"#),
        on_run,
        flags,
    )
}

fn run_shell_study_with_listing(
    directory: &TestDirectory,
    initialize_result: &str,
    list: &str,
    on_run: &str,
    flags: &[&str],
) -> CommandOutput {
    let script = format!(
        r#"answer() {{ printf '{{"id":%s,"result":%s}}\n' "$id" "$1"; }}
while read -r line; do
  id=${{line#*:}}; id=${{id%%,*}}
  case $line in
    *'"initialize"'*) answer '{initialize_result}';;
    *'"list"'*) answer '{list}';;
    *) {on_run};;
  esac
done"#
    );
    directory.write("study.sh", script);
    directory.run_mira(&[&["--study-cmd", "sh study.sh"], flags].concat())
}

#[test]
fn three_methods_suffice_and_host_assigns_trial_ids() {
    let directory = TestDirectory::new();
    run_shell_study(&directory, INITIALIZE_RESULT, PASSING_HANDLER, &["--trials", "2"])
        .assert_exit_code(0)
        .assert_output_contains("[PASS] e/d@m#1")
        .assert_output_contains("8 passed");
    run_shell_study(&directory, INITIALIZE_RESULT, PASSING_HANDLER, &["--replay"])
        .assert_exit_code(5)
        .assert_output_contains("4 skipped");
}

#[test]
fn passed_flag_without_scores_is_na() {
    run_shell_study(&TestDirectory::new(), INITIALIZE_RESULT, r#"answer '{"passed":true,"scores":[]}'"#, &[])
        .assert_output_contains("0 passed / 0 scored (0 failed, 4 n/a");
}

#[test]
fn only_retryable_errors_are_retried() {
    let directory = TestDirectory::new();
    let error =
        |retryable| format!(r#"echo "{{\"id\":$id,\"error\":{{\"message\":\"no luck\",\"retryable\":{retryable}}}}}""#);
    run_shell_study(&directory, INITIALIZE_RESULT, &error(true), &["--max-retries", "1"])
        .assert_exit_code(5)
        .assert_output_contains("2 attempts");
    run_shell_study(&directory, INITIALIZE_RESULT, &error(false), &[])
        .assert_exit_code(1)
        .assert_output_contains("no luck")
        .assert_output_excludes("attempts");
}

#[test]
fn queued_requests_do_not_time_out() {
    run_shell_study(
        &TestDirectory::new(),
        INITIALIZE_RESULT,
        &format!("sleep 0.6; {PASSING_HANDLER}"),
        &["--timeout", "2"],
    )
    .assert_exit_code(0);
}

#[test]
fn a_study_that_hangs_on_one_case_is_restarted() {
    let on_run = format!(r#"case $line in *'"b"'*) sleep 600;; esac; {PASSING_HANDLER}"#);
    run_shell_study(&TestDirectory::new(), INITIALIZE_RESULT, &on_run, &["--timeout", "1.5"])
        .assert_exit_code(1)
        .assert_output_contains("[FAIL] e/b@m")
        .assert_output_contains("3 passed / 4 scored");
}

#[test]
fn protocol_violations_are_reported() {
    let directory = TestDirectory::new();
    run_shell_study(&directory, INITIALIZE_RESULT, "echo rubbish", &[])
        .assert_exit_code(3)
        .assert_output_contains("\"rubbish\"");
    run_shell_study(&directory, INITIALIZE_RESULT, &format!("{PASSING_HANDLER}; {PASSING_HANDLER}"), &[])
        .assert_exit_code(3)
        .assert_output_contains("twice");
    run_shell_study(&directory, INITIALIZE_RESULT, "cat /dev/zero", &[])
        .assert_exit_code(3)
        .assert_output_contains("more than 128 MiB");
    run_shell_study(&directory, INITIALIZE_RESULT, "answer '{\"scores\":7}'", &[])
        .assert_exit_code(3)
        .assert_output_contains("is not valid");
    run_shell_study(&directory, &INITIALIZE_RESULT.replace("1.0", "2.0"), PASSING_HANDLER, &[])
        .assert_exit_code(3)
        .assert_output_contains("protocol 2.0");
    directory.run_mira(&["-q", "--study-cmd", "yes"]).assert_exit_code(3).assert_output_contains("no message");
}

#[test]
fn unresponsive_study_times_out_at_startup() {
    TestDirectory::new()
        .env("MIRA_START_TIMEOUT", 1)
        .run_mira(&["--study-cmd", "sleep 600"])
        .assert_exit_code(3)
        .assert_output_contains("did not respond to `initialize`");
}

/// Builds a handler that responds to sample `b` with `result` and passes the other samples.
fn build_handler_for_sample_b(result: &str) -> String {
    format!(r#"case $line in *'"b"'*) answer '{result}';; *) {PASSING_HANDLER};; esac"#)
}

#[test]
fn non_finite_or_null_value_fails_its_score() {
    for value in ["null", "NaN", "-Infinity"] {
        let scores = format!(r#"{{"scorer":"s","value":{value},"pass":true}},{{"scorer":"t","value":7,"pass":true}}"#);
        let result = format!(r#"{{"aggregate":{value},"scores":[{scores}],"transcript":{{"final_response":"kept"}}}}"#);
        let directory = TestDirectory::new();
        run_shell_study(&directory, INITIALIZE_RESULT, &build_handler_for_sample_b(&result), &[])
            .assert_exit_code(1)
            .assert_output_contains("3 passed / 4")
            .assert_output_contains("the scorer returned NaN");
        let case = &directory.read_latest_report()["cases"][1];
        assert_eq!((&case["aggregate"], &case["transcript"]["final_response"]), (&0.5.into(), &"kept".into()));
    }
}

#[test]
fn null_fields_and_float_counts_are_accepted() {
    let transcript = r#"{"tool_calls":null,"metadata":null,"usage":{"input_tokens":12.0,"output_tokens":null},"timing":{"duration_ms":1.5}}"#;
    let scores = r#"[{"scorer":"s","value":1,"pass":true,"reason":null},{"scorer":"t","value":null,"na":true}]"#;
    let result = format!(r#"{{"params":null,"scores":{scores},"transcript":{transcript}}}"#);
    let list = r#"{"evals":[{"name":"e","samples":[{"id":"b","tags":null,"metadata":null}],"axes":null}]}"#;
    let directory = TestDirectory::new();
    run_shell_study_with_listing(&directory, INITIALIZE_RESULT, list, &build_handler_for_sample_b(&result), &[])
        .assert_exit_code(0)
        .assert_output_contains("1 passed");
    assert_eq!(directory.read_latest_report()["summary"]["total_tokens"], 12);
}

#[test]
fn unparsable_result_fails_only_its_case_and_keeps_cost() {
    let deep = format!(r#""metadata":{{"deep":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    let faults = [(&*deep, "nests too deeply"), (r#""iterations":-1"#, "at `transcript.iterations`")];
    for (fault, message) in faults {
        let result = format!(r#"{{"scores":[{{"pass":true}}],"transcript":{{{fault},"usage":{{"cost_usd":2}}}}}}"#);
        let directory = TestDirectory::new();
        run_shell_study(&directory, INITIALIZE_RESULT, &build_handler_for_sample_b(&result), &[])
            .assert_exit_code(1)
            .assert_output_contains("3 passed / 4")
            .assert_output_contains(message);
        assert_eq!(directory.read_latest_report()["summary"]["total_cost_usd"], 2.0);
    }
}

#[test]
fn unparsable_listing_does_not_affect_other_evals() {
    let list =
        format!(r#"{{"evals":[{{"name":"bad","trials":-1}},{{"name":"paged","next_cursor":"b"}},{EVAL_LISTING}]}}"#);
    let output = run_shell_study_with_listing(
        &TestDirectory::new(),
        INITIALIZE_RESULT,
        &list,
        &build_handler_for_sample_b(r#"{"samples":7}"#),
        &["--samples", "a"],
    );
    output
        .assert_exit_code(2)
        .assert_output_contains("at `trials`")
        .assert_output_contains("its samples cannot be listed")
        .assert_output_contains("1 passed");
}

#[test]
fn rpc_error_of_any_shape_fails_despite_allow_errors() {
    let list = format!(r#"{{"evals":[{}]}}"#, EVAL_LISTING.replacen('{', r#"{"allow_errors":true,"#, 1));
    for error in [r#""no luck""#, r#"{"code":"E1","detail":"no luck"}"#, r#"{"message":"no luck"}"#] {
        let on_run = format!(
            r#"case $line in *'"score"'*) {PASSING_HANDLER};; *) printf '{{"id":%s,"error":%s}}\n' $id '{error}';; esac"#
        );
        run_shell_study_with_listing(&TestDirectory::new(), INITIALIZE_RESULT, &list, &on_run, &[])
            .assert_exit_code(1)
            .assert_output_contains("no luck")
            .assert_output_contains("0 passed / 4");
    }
}

#[test]
fn trajectory_only_cost_counts_against_budget() {
    let trajectory = r#"{"schema_version":"ATIF-v1.8","agent":{"name":"a","version":"1"},"steps":[],"final_metrics":{"total_cost_usd":1}}"#;
    let on_run = format!(r#"answer '{{"scores":[{{"pass":true}}],"transcript":{{"trajectory":{trajectory}}}}}'"#);
    run_shell_study(&TestDirectory::new(), INITIALIZE_RESULT, &on_run, &["-j1", "--max-cost", "2"])
        .assert_exit_code(5)
        .assert_output_contains("2 passed / 2");
}

#[test]
fn excessive_retry_after_does_not_block_the_run() {
    let on_run = r#"answer '{"transcript":{"error":"429","error_kind":"infra","retry_after_ms":1e300}}'"#;
    for flags in [&[][..], &["--no-adaptive"]] {
        run_shell_study(&TestDirectory::new(), INITIALIZE_RESULT, on_run, flags)
            .assert_exit_code(5)
            .assert_output_contains("4 n/a");
    }
}

#[test]
fn json_printed_by_subject_is_not_parsed_as_response() {
    let initialize_result = INITIALIZE_RESULT.replacen('{', r#"{"capabilities":["execute"],"#, 1);
    let on_run = format!(r#"echo "{{\"id\": $id, \"name\": \"Ada\"}}"; {PASSING_HANDLER}"#);
    run_shell_study(&TestDirectory::new(), &initialize_result, &on_run, &[])
        .assert_exit_code(0)
        .assert_output_contains("4 passed");
}
