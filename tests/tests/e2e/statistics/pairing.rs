//! Which run serves as a baseline, and which cases and scorers are compared.

use serde_json::json;

use super::{ROWS_FIXTURE, list_problems, list_run_ids, run_scripted};
use crate::support::{CommandOutput, TestDirectory};

fn run_git(directory: &TestDirectory, args: &[&str]) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
    CommandOutput::from_command(directory.build_command("git").args(identity).args(args)).assert_exit_code(0);
}

#[test]
#[ignore = "needs git"]
fn branch_resolves_to_a_clean_live_run_that_passed_its_baseline() {
    let mut directory = TestDirectory::new();
    directory.write("prompt.md", "first");
    run_git(&directory, &["init", "--quiet", "--initial-branch", "main"]);
    run_git(&directory, &["add", "prompt.md"]);
    run_git(&directory, &["commit", "--quiet", "--message", "first"]);
    let assert_baseline = |directory: &mut TestDirectory, expected_index: usize| {
        let output = run_scripted(directory, "8*F", &["--baseline", "main"]).assert_exit_code(1);
        assert_eq!(directory.read_latest_report()["baseline"]["run_id"], list_run_ids(directory)[expected_index]);
        output
    };

    directory.write("prompt.md", "second");
    run_scripted(&mut directory, "8*P", &[]);
    for _ in 0..2 {
        assert_baseline(&mut directory, 0)
            .assert_output_contains(", which had uncommitted changes: 0.0% against 100.0%");
    }
    run_git(&directory, &["commit", "--quiet", "--all", "--message", "second"]);
    run_scripted(&mut directory, "8*P", &[]);
    run_scripted(directory.env("TARGETS", "sim"), "8*R", &["--replay"]).assert_exit_code(1);
    directory.write("prompt.md", "third");
    run_scripted(directory.env("TARGETS", "live"), "8*F", &[]);
    assert_baseline(&mut directory, 3).assert_output_excludes("uncommitted");

    let replayed_id = list_run_ids(&directory).remove(4);
    run_scripted(directory.env("TARGETS", "sim"), "8*F", &["--baseline", &replayed_id])
        .assert_exit_code(2)
        .assert_output_contains("was replayed from recordings, and this one is live");
}

#[test]
fn metadata_and_tags_do_not_break_a_pairing() {
    for has_ids in [true, false] {
        let directory = TestDirectory::new();
        let write_rows = |inputs: [&str; 2], owner: Option<&str>| {
            let to_line = |(number, input)| {
                let mut row = json!({"input": input});
                if has_ids {
                    row["id"] = format!("s{number}").into();
                }
                if let Some(owner) = owner {
                    (row["owner"], row["tags"]) = (owner.into(), json!([owner]));
                }
                format!("{row}\n")
            };
            directory.write("rows.jsonl", inputs.into_iter().enumerate().map(to_line).collect::<String>());
        };
        write_rows(["yes", "no"], None);
        directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(1);
        write_rows(["yes", "no"], Some("billing"));
        directory.run_fixtures(ROWS_FIXTURE, &["--baseline", "latest"]).assert_exit_code(0);
        assert_eq!(directory.read_latest_report()["baseline"]["paired"], 2);
        write_rows(["yes!", "no!"], Some("search"));
        directory.run_fixtures(ROWS_FIXTURE, &["--baseline", "latest"]).assert_exit_code(2);
        assert_eq!(directory.list_runs().len(), 2);
    }
}

#[test]
fn runs_are_compared_on_the_scorers_that_they_share() {
    let mut directory = TestDirectory::new();
    run_scripted(directory.env("QUALITY", 0.1), "9*P F", &[]);
    run_scripted(directory.env("QUALITY", "none"), "9*P F", &[]);
    let ids = list_run_ids(&directory);
    let comparison = directory.run_mira(&["compare", &ids[0], &ids[1], "--format", "json"]).parse_json();
    let overall = &comparison["overall"];
    assert_eq!(json!([overall["finding"], overall["rate_a"], overall["rate_b"]]), json!(["undecided", 0.9, 0.9]));
    assert_eq!(comparison["unshared_scorers"], json!({"only_a": [{"eval": "e", "scorer": "quality"}], "only_b": []}));
    let sentence = comparison["sentence"].as_str().unwrap();
    assert!(sentence.ends_with(&format!("Scorers not compared: `quality` (only in {}).", ids[0])), "{sentence}");

    run_scripted(directory.env("QUALITY", 0.9), "9*P F", &["--baseline", &ids[1]]).assert_exit_code(0);
    run_scripted(directory.env("QUALITY", 0.1), "P", &["--baseline", &ids[1]]).assert_exit_code(1);
    let expected = "failed: --baseline: 1 case failed on a scorer that the baseline does not have: e/s0@live; \
                    `cargo mira score` applies the current scorers to the baseline";
    assert_eq!(list_problems(&directory), [expected]);
}
