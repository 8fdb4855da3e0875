//! Verdicts and the resulting exit codes.

use serde_json::json;

use crate::support::TestDirectory;

#[test]
fn a_run_is_shown_saved_and_rendered_again() {
    let directory = TestDirectory::new();
    let counts = "3 passed / 4 scored (1 failed, 0 n/a, 0 skipped)";
    directory
        .run_fixtures("verdicts::mixed", &[])
        .assert_exit_code(1)
        .assert_output_contains("[PASS] mixed/s0@sim (100%)")
        .assert_output_contains("[FAIL] mixed/s3@sim (0%)")
        .assert_output_contains(counts);
    let meta = directory.read_json(directory.list_runs()[0].join("meta.json"));
    assert_eq!((&meta["format"], &meta["summary"]["passed"]), (&json!(1), &json!(3)));
    assert_eq!(meta["environment"]["os"], std::env::consts::OS);

    let again = directory.run_mira(&["report", "--format", "json"]).assert_exit_code(0).assert_output_contains(counts);
    assert_eq!(again.parse_json(), directory.read_latest_report());
    assert_eq!(directory.read_latest_report()["cases"][3]["transcript"]["final_response"], "no");
    directory.run_mira(&["report", "nonesuch"]).assert_exit_code(2).assert_output_contains("nonesuch");
    directory.run_mira(&["report", "latest", "nonesuch"]).assert_exit_code(4);
}

#[test]
fn run_records_git_state_and_ignores_results_directory() {
    let directory = TestDirectory::new();
    let git =
        |args: &str| assert!(directory.build_command("git").args(args.split(' ')).output().unwrap().status.success());
    git("init -b trunk");
    git("-c user.name=t -c user.email=t@example.com commit --allow-empty -m start");
    let state = || {
        directory.run_fixtures("verdicts::passing", &[]).assert_exit_code(0);
        directory.read_json(directory.list_runs().last().unwrap().join("meta.json"))["environment"]["git"].clone()
    };
    assert_eq!(state()["branch"], "trunk");
    assert_eq!(state()["dirty"], false);
    directory.write("new", "");
    assert_eq!(state()["dirty"], true);
}

#[test]
fn a_missing_key_skips_and_names_the_variable() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("verdicts::matrix", &[])
        .assert_exit_code(0)
        .assert_output_contains("6 skipped")
        .assert_output_contains("set OPENAI_API_KEY");
    directory.run_fixtures("verdicts::matrix", &["--strict"]).assert_exit_code(5);
    directory.run_fixtures("verdicts::matrix", &["--targets", "openai/*"]).assert_exit_code(5);
    TestDirectory::new()
        .env("OPENAI_API_KEY", "")
        .run_fixtures("verdicts::matrix", &[])
        .assert_output_contains("6 skipped");
}

#[test]
fn gates_turn_rates_into_verdicts() {
    let directory = TestDirectory::new();
    directory.run_fixtures("verdicts::gated", &[]).assert_exit_code(0);
    directory
        .run_fixtures("verdicts::gated", &["--min-pass-rate", "0.71"])
        .assert_exit_code(1)
        .assert_output_contains("7 of 10 cases passed");
    directory.run_fixtures("verdicts::must_pass", &[]).assert_exit_code(1).assert_output_contains("must-pass");
    directory
        .run_fixtures("verdicts::two_of_three", &[])
        .assert_exit_code(0)
        .assert_output_contains("2 passed / 3 scored");
    directory.run_fixtures("verdicts::two_of_three", &["--min-passing-trials", "3"]).assert_exit_code(1);
    directory
        .run_fixtures("verdicts::two_of_three", &["--trials", "1"])
        .assert_exit_code(2)
        .assert_output_contains("needs 2 passing trials");
}

#[test]
fn outages_are_retried_and_then_inconclusive() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("verdicts::outage", &["--max-retries", "2"])
        .assert_exit_code(5)
        .assert_output_contains("HTTP 503")
        .assert_output_contains("3 attempts");
    directory.run_fixtures("verdicts::judge_down", &[]).assert_exit_code(5).assert_output_contains("2 scored, 8 n/a");
    directory.run_fixtures("verdicts::recovers", &[]).assert_exit_code(0).assert_output_contains("$0.5000 spent");
    let case = &directory.read_latest_report()["cases"][0];
    assert_eq!((&case["retries"], &case["retry_cost_usd"]), (&json!(1), &json!(0.25)));
}

#[test]
fn a_subjects_own_error_fails_after_one_call() {
    let directory = TestDirectory::new();
    directory.run_fixtures("verdicts::own_error", &[]).assert_exit_code(1).assert_output_excludes("attempts");
    directory
        .run_fixtures("verdicts::exits", &[])
        .assert_exit_code(1)
        .assert_output_contains("status 3")
        .assert_output_contains("oh dear");
    directory.run_fixtures("verdicts::exit_allowed", &[]).assert_exit_code(0);
}

#[test]
fn scorer_nan_or_panic_fails_only_its_score() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("verdicts::bad_scorers", &[])
        .assert_exit_code(1)
        .assert_output_contains("nan — the scorer returned NaN")
        .assert_output_contains("no luck");
    let case = &directory.read_latest_report()["cases"][0];
    assert_eq!((&case["scores"][0]["pass"], &case["transcript"]["final_response"]), (&json!(true), &json!("yes")));
}

#[test]
fn load_errors_are_reported_and_other_evals_run() {
    let directory = TestDirectory::new();
    let output = directory
        .run_fixtures("verdicts::gated verdicts::broken", &[])
        .assert_exit_code(2)
        .assert_output_contains("7 passed / 10 scored");
    for (name, cause) in [
        ("missing_dataset", "nowhere.jsonl"),
        ("panics", "not today"),
        ("no_scorers", "no scorers"),
        ("bad_regex", "regex(\"(\")"),
        ("equal_ids", "samples 1 and 3"),
        ("equal_targets", "targets 1 and 2"),
        ("equal_values", "values 1 and 2"),
        ("file_outside", "../x"),
        ("twin", "two evals have this name"),
    ] {
        assert!(
            output.stdout.lines().any(|line| line.contains(name) && line.contains(cause)),
            "{name}:\n{}",
            output.stdout
        );
    }
    directory.run_fixtures("verdicts::gated verdicts::broken", &["--evals", "gated"]).assert_exit_code(0);
}

#[test]
fn eval_without_samples_does_not_pass() {
    TestDirectory::new()
        .run_fixtures("verdicts::no_samples verdicts::passing", &[])
        .assert_exit_code(4)
        .assert_output_contains("no samples")
        .assert_output_contains("2 passed");
}

#[test]
fn invalid_flags_and_studies_are_rejected_before_saving() {
    let directory = TestDirectory::new();
    for flags in [["-j", "0"], ["--timeout", "-1"], ["--trials", "0"], ["--min-pass-rate", "90"], ["--axis", "effort"]]
    {
        directory.run_fixtures("verdicts::passing", &flags).assert_exit_code(2);
    }
    directory.run_mira(&["--study-cmd", "./nonesuch"]).assert_exit_code(3).assert_output_contains("nonesuch");
    directory
        .run_mira(&["--study-cmd", "sh -c 'echo no luck >&2; exit 7'"])
        .assert_exit_code(3)
        .assert_output_contains("no luck");
    assert!(directory.list_runs().is_empty());
}

#[test]
fn dry_run_saves_nothing_and_rejects_paid_targets() {
    let directory = TestDirectory::new();
    directory.run_fixtures("verdicts::mixed", &["--dry-run"]).assert_exit_code(1).assert_output_contains("3 passed");
    directory
        .run_fixtures("verdicts::matrix", &["--dry-run"])
        .assert_exit_code(2)
        .assert_output_contains("cargo mira list");
    directory.run_fixtures("verdicts::matrix", &["--no-save"]).assert_exit_code(0);
    assert!(directory.list_runs().is_empty());
}
