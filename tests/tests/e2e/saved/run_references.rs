//! Every form of the `RUN` argument, and the `runs` command.

use super::*;

fn run_git(directory: &TestDirectory, args: &[&str]) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
    CommandOutput::from_command(directory.build_command("git").args(identity).args(args)).assert_exit_code(0);
}

/// Returns the number of passed trials in `run`, which these tests use to distinguish runs.
fn get_passed_count(directory: &TestDirectory, run: &str) -> Value {
    directory.run_mira(&["report", run, "--format", "json"]).assert_exit_code(0).parse_json()["summary"]["passed"]
        .take()
}

#[test]
fn run_resolves_by_id_prefix_directory_or_latest() {
    let directory = create_directory_with_row_count(4);
    directory.run_mira(&["runs"]).assert_exit_code(0).assert_output_contains("no saved run");
    directory.run_mira(&["report", "typo"]).assert_exit_code(2).assert_output_contains("typo");
    let [one, two, three] = ["1", "2", "3"].map(|limit| {
        directory.run_fixtures(ROWS_FIXTURE, &["--limit", limit]).assert_exit_code(0);
        get_latest_run(&directory)
    });
    fs::rename(&one, directory.path("results/kept")).unwrap();
    let two_id = get_run_id(&two);
    let names = [
        ("kept", 1),
        (&get_run_id(&one), 1),
        (&two_id, 2),
        (&two_id[..20], 2),
        (two.to_str().unwrap(), 2),
        ("latest", 3),
    ];
    for (name, trials) in names {
        assert_eq!(get_passed_count(&directory, name), trials, "{name}");
    }
    directory.run_mira(&["report", "2"]).assert_exit_code(2).assert_output_contains("begins several ids");
    directory.run_mira(&["report", ""]).assert_exit_code(2);
    directory
        .run_mira(&["report", &format!("{two_id}0")])
        .assert_exit_code(2)
        .assert_output_contains(&format!("did you mean `{two_id}`"));

    let listed = directory
        .run_mira(&["runs"])
        .assert_exit_code(0)
        .assert_output_contains("3/3")
        .assert_output_contains("narrowed")
        .stdout;
    let ids: Vec<_> = listed.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(ids, ["run", &get_run_id(&three), &two_id, "kept"]);

    directory.write(three.join("meta.json"), r#"{"format": 2}"#);
    directory.run_mira(&["report"]).assert_exit_code(2).assert_output_contains("update cargo-mira");
    directory
        .run_mira(&["runs"])
        .assert_exit_code(0)
        .assert_output_contains("update cargo-mira")
        .assert_output_contains(&two_id);
}

#[test]
#[ignore = "needs git"]
fn branch_resolves_to_its_latest_complete_run() {
    let directory = create_directory_with_row_count(4);
    run_git(&directory, &["init", "--quiet", "--initial-branch", "trunk"]);
    run_git(&directory, &["commit", "--quiet", "--allow-empty", "--message", "first"]);
    directory.run_fixtures(ROWS_FIXTURE, &["--limit", "1"]).assert_exit_code(0);
    directory.run_mira(&["report", "trunk"]).assert_exit_code(2).assert_output_contains("no complete run");
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(0);
    directory.run_fixtures(ROWS_FIXTURE, &["--trials", "2"]).assert_exit_code(0);

    directory.run_fixtures(ROWS_FIXTURE, &["s1"]).assert_exit_code(0);
    directory.run_fixtures(ROWS_FIXTURE, &["--partition", "1/1"]).assert_exit_code(0);
    directory.run_fixtures(ROWS_FIXTURE, &["-j", "1", "--max-cost", "0.1"]).assert_exit_code(5);
    directory.run_mira(&["--failed"]).assert_exit_code(0);
    directory.run_fixtures("saved::from_file verdicts::broken::panics", &[]).assert_exit_code(2);
    run_git(&directory, &["checkout", "--quiet", "-b", "feature/x"]);
    directory.run_fixtures(ROWS_FIXTURE, &["--trials", "3"]).assert_exit_code(0);
    assert_eq!(
        (get_passed_count(&directory, "trunk"), get_passed_count(&directory, "feature/x")),
        (json!(8), json!(12))
    );

    // A rescored run keeps the branch that produced its transcripts.
    directory.run_mira(&["score", "trunk"]).assert_exit_code(0);
    assert_eq!(get_passed_count(&directory, "feature/x"), 12);
    directory.run_mira(&["runs"]).assert_output_contains("feature/x@").assert_output_contains("partition 1/1");
    directory.run_mira(&["report", "trunc"]).assert_exit_code(2).assert_output_contains("did you mean `trunk`");
}

#[test]
#[ignore = "needs git"]
fn fully_skipped_run_is_not_a_baseline() {
    let directory = TestDirectory::new();
    run_git(&directory, &["init", "--quiet", "--initial-branch", "trunk"]);
    run_git(&directory, &["commit", "--quiet", "--allow-empty", "--message", "first"]);
    directory
        .run_fixtures("models::chat", &["--replay"])
        .assert_exit_code(5)
        .assert_output_contains("1 skipped")
        .assert_output_excludes("next:");
    directory.run_mira(&["report", "trunk"]).assert_exit_code(2).assert_output_contains("no complete run");
    directory
        .run_fixtures("models::chat", &["--replay", "--baseline", "latest"])
        .assert_exit_code(2)
        .assert_output_contains("that it scored");
    assert_eq!(directory.list_runs().len(), 1);
}

#[test]
fn pass_rate_gate_is_not_applied_to_filtered_report() {
    let directory = create_directory_with_row_count(5);
    directory
        .run_fixtures(ROWS_FIXTURE, &["--min-pass-rate", "0.8"])
        .assert_exit_code(0)
        .assert_output_contains("next: cargo mira show");
    directory
        .run_mira(&["report", "latest", "s4"])
        .assert_exit_code(0)
        .assert_output_contains("0 passed / 1 scored")
        .assert_output_excludes("the gate needs");
}
