//! Compatibility with saved runs from other builds: format 1, which every release must open, and the original Mira's.

use super::*;
use crate::original::get_original_install_path;
use crate::support::{STUDY_BINARY, get_repository_root};

fn run_original_host(directory: &TestDirectory, study: &str, args: &[&str]) -> CommandOutput {
    CommandOutput::from_command(
        directory.build_command(get_original_install_path("bin/mira")).args(args).args(["--study-cmd", study]),
    )
}

#[test]
fn format_1_run_opens_without_rerunning_trials() {
    let directory = TestDirectory::new();
    CommandOutput::from_command(
        directory.build_command("cp").arg("-R").arg(get_repository_root().join("tests/stored/format-1/.")).arg("."),
    )
    .assert_exit_code(0);
    let (counts, study) =
        ("4 passed / 6 scored (2 failed, 0 n/a, 4 skipped)", "saved::from_file saved::keyed saved::judged");
    directory.run_mira(&["runs"]).assert_exit_code(0).assert_output_contains("4/6");
    directory.run_mira(&["report"]).assert_exit_code(0).assert_output_contains(counts);
    assert_eq!(
        directory.run_mira(&["report", "--format", "json"]).parse_json()["summary"],
        read_latest_meta(&directory)["summary"]
    );
    directory.run_mira(&["show", "rows/b@sim"]).assert_exit_code(0).assert_output_contains("notes.txt");
    directory
        .run_mira(&["score", "--study-cmd", &build_study_command(study)])
        .assert_exit_code(0)
        .assert_output_contains(counts)
        .assert_output_contains("0 verdicts changed");
    directory
        .run_mira(&["score", "--study-cmd", &build_study_command(study), "--artifacts", "artifacts"])
        .assert_exit_code(1)
        .assert_output_contains("1 passed / 2");
    directory
        .run_fixtures(study, &["--resume", &get_run_id(&directory.list_runs()[0])])
        .assert_exit_code(0)
        .assert_output_contains(counts);
    assert_eq!(take_calls(&directory), NO_CALLS);
}

#[test]
#[ignore = "needs the original's host"]
fn a_run_of_the_original_is_listed_reported_scored_and_resumed() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b/c", "no"), ("d", "yes"), ("unselected", "yes")]);
    let flags = ["--samples", "a,b/c,d", "--trials", "2", "--seed", "4"];
    run_original_host(&directory, &format!("{STUDY_BINARY} {ROWS_FIXTURE}"), &[&["run"], &flags[..]].concat())
        .assert_exit_code(1);
    let (run, counts) = (get_latest_run(&directory), "4 passed / 6 scored");
    let id = get_run_id(&run);
    take_calls(&directory);
    directory.run_mira(&["runs"]).assert_exit_code(0).assert_output_contains(&id).assert_output_contains("4/6");
    directory
        .run_mira(&["report"])
        .assert_exit_code(0)
        .assert_output_contains(counts)
        .assert_output_contains("[FAIL] rows/b/c@sim#1");
    // The original saves only summaries, so the file that the scorer checks is missing.
    let scored = directory.run_mira(&["score", "--study-cmd", &build_study_command(ROWS_FIXTURE)]).assert_exit_code(1);
    scored.assert_output_contains("0 passed / 6 scored").assert_output_contains("only summaries");
    assert_eq!(take_calls(&directory), NO_CALLS);
    directory
        .run_fixtures(ROWS_FIXTURE, &["--failed", &id, "--trials", "2", "--seed", "4"])
        .assert_exit_code(1)
        .assert_output_contains("4 carried over");
    assert_eq!(take_calls(&directory), ["b/c", "b/c"]);

    fs::remove_dir_all(&list_case_directories(&run)[0]).unwrap();
    directory.run_fixtures(ROWS_FIXTURE, &["--resume", &id]).assert_exit_code(2).assert_output_contains("--trials");
    directory
        .run_fixtures(ROWS_FIXTURE, &[&["--resume", &id], &flags[..]].concat())
        .assert_exit_code(1)
        .assert_output_contains(counts);
    directory
        .run_mira(&["--resume", &id])
        .assert_exit_code(1)
        .assert_output_contains(counts)
        .assert_output_contains("0 to run");
    assert_eq!((take_calls(&directory), list_case_directories(&run).len()), (vec!["a".to_owned()], 6));
}

#[test]
#[ignore = "needs the original's host and Python SDK"]
fn trials_distinguished_only_by_name_remain_distinct() {
    let mut directory = TestDirectory::new();
    directory.env("PYTHONPATH", get_original_install_path("python").display()).write(
        "study.py",
        r#"
import mira

study = mira.Study("theirs")

@study.eval(name="greet", samples=[mira.Sample("hi", prompt="?")], targets=[mira.target("sim")], scorers=[mira.contains("42")])
def greet(sample, cx):
    with open("calls.log", "a") as log:
        print(sample.id, file=log)
    return mira.transcript("42")

study.serve()
"#,
    );
    let study = "python3 study.py";
    run_original_host(&directory, study, &["run", "--trials", "3"]).assert_exit_code(0);
    run_original_host(&directory, study, &["run", "--trials", "2", "--execute-only", "--artifacts", "kept"])
        .assert_exit_code(0);
    take_calls(&directory);
    let (run_our_host, id) = (
        |args: &[&str]| directory.run_mira(&[args, &["--study-cmd", study]].concat()),
        get_run_id(&get_latest_run(&directory)),
    );
    run_our_host(&["score"])
        .assert_exit_code(0)
        .assert_output_contains("[PASS] greet/hi@sim#2")
        .assert_output_contains("3 passed");
    run_our_host(&["score", "--artifacts", "kept"])
        .assert_exit_code(0)
        .assert_output_contains("[PASS] greet/hi@sim#1")
        .assert_output_contains("2 passed");
    run_our_host(&["run", "--resume", &id, "--trials", "3"]).assert_exit_code(0).assert_output_contains("3 passed");
    assert_eq!(take_calls(&directory), NO_CALLS);
}

#[test]
#[ignore = "needs the original's host"]
fn each_host_scores_the_artifacts_of_the_other() {
    let (directory, study) =
        (create_directory_with_rows(&[("a", "yes"), ("b/c", "no")]), format!("{STUDY_BINARY} {ROWS_FIXTURE}"));
    run_original_host(&directory, &study, &["run", "--execute-only", "--artifacts", "theirs"]).assert_exit_code(0);
    directory
        .run_mira(&["score", "--artifacts", "theirs", "--study-cmd", &study])
        .assert_exit_code(1)
        .assert_output_contains("1 passed / 2 scored");
    directory.run_fixtures(ROWS_FIXTURE, &["--execute-only", "--artifacts", "ours"]).assert_exit_code(0);
    run_original_host(&directory, &study, &["score", "--artifacts", "ours"])
        .assert_exit_code(1)
        .assert_output_contains("1 passed / 2 scored");
}
