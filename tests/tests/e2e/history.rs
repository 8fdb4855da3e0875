//! `cargo mira history`, `cargo mira prune`, and `report.json` as a baseline.

use std::fs;

use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory, get_repository_root};
use crate::viewer::run_browser_tests;

fn run_git(directory: &TestDirectory, args: &[&str]) -> String {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
    let output = CommandOutput::from_command(directory.build_command("git").args(identity).args(args));
    output.assert_exit_code(0).stdout.trim().to_owned()
}

fn create_repository() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write(".git-excludes", "*");
    run_git(&directory, &["init", "-q", "-b", "main"]);
    run_git(&directory, &["config", "core.excludesFile", ".git-excludes"]);
    directory
}

/// Creates an empty commit and returns its hash.
fn create_commit(directory: &TestDirectory) -> String {
    run_git(directory, &["commit", "-q", "--allow-empty", "-m", "change"]);
    run_git(directory, &["rev-parse", "HEAD"])
}

/// Runs the scripted fixture with `results`.
fn run_scripted(directory: &mut TestDirectory, results: &str, args: &[&str]) -> CommandOutput {
    directory.env("RESULTS", results).run_fixtures("statistics::scripted", args)
}

fn list_run_ids(directory: &TestDirectory) -> Vec<String> {
    directory.list_runs().iter().map(|run| run.file_name().unwrap().to_str().unwrap().to_owned()).collect()
}

fn read_history(directory: &TestDirectory, args: &[&str]) -> Value {
    directory.run_mira(&[&["history", "--format", "json"], args].concat()).assert_exit_code(0).parse_json()
}

fn collect_field(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn drop_planted_in_thirty_runs_is_attributed_to_its_commit() {
    let (mut directory, mut rng, mut commits) = (create_repository(), fastrand::Rng::with_seed(5), Vec::new());
    for index in 0..30 {
        commits.push(create_commit(&directory));
        let mut draw_results = |pass_rate: f64| {
            (0..60).map(|_| if rng.f64() < pass_rate { "P" } else { "F" }).collect::<Vec<_>>().join(" ")
        };
        directory.env("TARGETS", "dropping steady").env("RESULTS_steady", draw_results(0.7));
        run_scripted(&mut directory, &draw_results(if index < 17 { 0.85 } else { 0.55 }), &["-q"]);
    }
    let (history, run_ids) = (read_history(&directory, &[]), list_run_ids(&directory));
    assert_eq!(collect_field(&history["runs"], "commit"), json!(commits));
    let [dropping, steady] = [0, 1].map(|index| &history["series"][index]["changes"]);
    assert_eq!(*steady, json!([]));
    assert_eq!(
        ["finding", "commit", "previous_commit"].map(|field| collect_field(dropping, field)),
        [json!(["worse"]), json!([commits[17]]), json!([commits[16]])]
    );

    let count_passed = |runs: &[Value]| runs.iter().map(|point| point["passed"].as_f64().unwrap()).sum::<f64>();
    let (before, after) = history["series"][0]["points"].as_array().unwrap().split_at(17);
    let [before, after] = [before, after].map(|runs| count_passed(runs) / runs.len() as f64 / 0.6);
    let description = format!("worse at commit {:.7}: {before:.1}% → {after:.1}% (corrected p < 0.0001)", commits[17]);
    let terminal = directory.run_mira(&["history", "-q", "dropping"]).assert_exit_code(0).stdout;
    let expected = [format!("  {description}"), format!("    cargo mira compare {} {}", run_ids[16], run_ids[17])];
    assert_eq!(terminal.lines().skip(3).collect::<Vec<_>>(), expected);
    let markdown = directory.run_mira(&["history", "--format", "md"]).assert_exit_code(0).stdout.replace('\\', "");
    assert_eq!(markdown.lines().last(), Some(&*format!("- `e@dropping` {description}")));
    assert_eq!(collect_field(&read_history(&directory, &["--limit", "13"])["series"], "changes"), json!([[], []]));
}

#[test]
fn terminal_report_lists_each_run_with_its_figures() {
    let mut directory = create_repository();
    let commit = create_commit(&directory);
    run_scripted(directory.env("COST", 0.25), "3*P F N", &[]);
    let [run_id] = &list_run_ids(&directory)[..] else { panic!("expected one run") };
    let expected = format!(
        "\n── e@live, 1 run ──\n  ▆\n  no significant change\n\n  \
         run                     checkout       trials passed   rate    95% interval     mean cost   median time\n  \
         {run_id}   main@{commit:.7}   3/4             75.0%   30.1% to 95.4%   $0.2500     20ms\n"
    );
    assert_eq!(directory.run_mira(&["history"]).assert_exit_code(0).stdout, expected);
}

#[test]
fn flaky_cases_pass_and_fail_on_unchanged_code_and_input() {
    let mut directory = create_repository();
    create_commit(&directory);
    run_scripted(&mut directory, "P P P P PF", &["--trials", "2"]);
    // On the same commit, s0 flips and s1 is edited.
    run_scripted(directory.env("EDITED", "s1"), "F F P P P", &[]);
    // s2 flips only across commits.
    create_commit(&directory);
    run_scripted(&mut directory, "F F F P FP", &["--trials", "2"]);
    let flaky = &read_history(&directory, &["--flaky"])["flaky"];
    let expected = json!([
        {"case_key": "e/s4@live", "replayed": false, "passed": 3, "failed": 2, "code_versions": 2, "last_failed_run": 2},
        {"case_key": "e/s0@live", "replayed": false, "passed": 2, "failed": 1, "code_versions": 1, "last_failed_run": 1},
    ]);
    assert_eq!(*flaky, expected);
    let terminal = directory.run_mira(&["history", "--flaky"]).assert_exit_code(0).stdout;
    let expected = format!("  e/s0@live   2               1        1               {}", list_run_ids(&directory)[1]);
    assert_eq!(terminal.lines().last(), Some(&*expected));
}

#[test]
fn history_selects_by_branch_and_skips_runs_that_repeat_transcripts() {
    let mut directory = create_repository();
    directory.run_mira(&["history"]).assert_exit_code(2).assert_output_contains("there is no complete run");
    create_commit(&directory);
    run_scripted(&mut directory, "P F", &[]);
    directory.run_mira(&["score"]).assert_exit_code(1);
    run_scripted(&mut directory, "P F", &["--partition", "1/2"]);
    run_git(&directory, &["checkout", "-q", "-b", "feature"]);
    run_scripted(&mut directory, "P P", &[]);
    let run_ids = list_run_ids(&directory);
    let list_selected = |args| collect_field(&read_history(&directory, args)["runs"], "run_id");
    assert_eq!(list_selected(&[]), json!([run_ids[0], run_ids[3]]));
    assert_eq!(list_selected(&["--branch", "main"]), json!([run_ids[0]]));
    directory.run_mira(&["history", "--branch", "mian"]).assert_exit_code(2).assert_output_contains("`mian`");
    directory.run_mira(&["history", "absent"]).assert_exit_code(4).assert_output_contains("`absent`");
    directory.run_mira(&["history", "--format", "csv"]).assert_exit_code(2).assert_output_contains("json, md or html");
}

#[test]
fn history_reads_only_the_summary_and_rebuilds_a_corrupt_one() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "P P F", &[]);
    let (run, expected) = (directory.list_runs().remove(0), read_history(&directory, &[]));
    assert_eq!(expected["series"][0]["points"][0]["passed"], 2);
    directory.write(run.join("summary.json"), "{");
    assert_eq!(read_history(&directory, &[]), expected);
    fs::remove_dir_all(run.join("cases")).unwrap();
    assert_eq!(read_history(&directory, &[]), expected);
}

#[cfg(unix)]
#[test]
fn history_covers_runs_without_a_summary_file() {
    let directory = TestDirectory::new();
    let stored = get_repository_root().join("tests/stored/format-1/.");
    CommandOutput::from_command(directory.build_command("cp").arg("-R").arg(stored).arg(".")).assert_exit_code(0);
    let series = read_history(&directory, &[])["series"].take();
    let get_counts = |index: usize| ["passed", "failed"].map(|field| series[index]["points"][0][field].as_u64());
    assert_eq!(collect_field(&series, "eval"), json!(["judged", "rows"]));
    assert_eq!([get_counts(0), get_counts(1)], [[Some(2), Some(0)], [Some(2), Some(2)]]);
}

#[test]
#[ignore = "needs Chromium and Node"]
fn history_page_works_in_chromium() {
    let mut directory = create_repository();
    for results in ["39*P PF", "40*P", "20*P 20*F"] {
        let commit = create_commit(&directory);
        run_scripted(directory.env("COST", 0.25).env("LAST_COMMIT", &commit[..7]), results, &["--trials", "2"]);
    }
    directory.run_mira(&["history", "--out", "pages/history.html"]).assert_exit_code(0);
    run_browser_tests(&directory, "history", 2);
}

#[test]
fn prune_lists_and_deletes_older_runs_except_baselines() {
    let mut directory = create_repository();
    create_commit(&directory);
    (0..2).for_each(|_| drop(run_scripted(&mut directory, "P P", &[])));
    // A narrowed run is newer than the baseline of main, but does not replace it.
    run_scripted(&mut directory, "P P", &["s0"]);
    run_git(&directory, &["checkout", "-q", "-b", "feature"]);
    (0..3).for_each(|_| drop(run_scripted(&mut directory, "P P", &[])));
    let run_ids = list_run_ids(&directory);
    directory.write("results/notes/file.txt", "not a run");
    directory.write("results/20200101T000000Z-0000/meta.json", "{");

    let listing = directory.run_mira(&["prune", "--keep", "2", "--dry-run"]).assert_exit_code(0);
    let expected = format!(
        "delete  {}  feature  $0.0000 spent\ndelete  {}  main     $0.0000 spent\n\
         keep    {}  main     $0.0000 spent  baseline of the branch main\ndelete  {}  main     $0.0000 spent\n\
         keep    20200101T000000Z-0000                          meta.json is unreadable\n",
        run_ids[3], run_ids[2], run_ids[1], run_ids[0]
    );
    assert_eq!([&*listing.stdout, &listing.stderr], [&*expected, "would delete 3 runs\n"]);
    let output = directory.run_mira(&["prune", "--keep", "2"]).assert_exit_code(0);
    assert_eq!([&*output.stdout, &output.stderr], [&*expected, "deleted 3 runs, kept 4\n"]);

    fs::remove_dir_all(directory.path("results/20200101T000000Z-0000")).unwrap();
    assert_eq!(list_run_ids(&directory), [1, 4, 5].map(|index| run_ids[index].clone()));
    directory.run_mira(&["prune", "--keep", "0"]).assert_exit_code(0);
    assert_eq!(list_run_ids(&directory), [1, 5].map(|index| run_ids[index].clone()));
    assert_eq!(directory.read("results/notes/file.txt"), "not a run");
    directory.run_mira(&["prune"]).assert_exit_code(2).assert_output_contains("--keep");
}

#[test]
fn report_file_alone_is_a_baseline() {
    let mut directory = TestDirectory::new();
    run_scripted(directory.env("TARGETS", "sim"), "P P F", &["--out", "baseline.json"]).assert_exit_code(1);
    let run_id = list_run_ids(&directory).remove(0);
    fs::remove_dir_all(directory.path("results")).unwrap();
    // The second file is like a report of version 0.1.0, saved by an editor that adds a byte-order mark.
    let mut older_report = directory.read_json("baseline.json");
    older_report.as_object_mut().unwrap().remove("run");
    directory.write("older.json", format!("\u{feff}{older_report:#}"));
    for (file, name) in [("baseline.json", &*run_id), ("older.json", "older.json")] {
        run_scripted(&mut directory, "P P F", &["--baseline", file]).assert_exit_code(0);
        run_scripted(&mut directory, "P F F", &["--baseline", file]).assert_exit_code(1);
        let baseline = directory.read_latest_report()["baseline"].take();
        assert_eq!(
            [&baseline["run_id"], &baseline["paired"], &baseline["regressed"]],
            [&json!(name), &json!(3), &json!(["e/s1@sim"])]
        );
    }

    directory.write("other.json", "{\"format\": 1}");
    let run_count = directory.list_runs().len();
    let output = run_scripted(&mut directory, "P P F", &["--baseline", "other.json"]).assert_exit_code(2);
    output.assert_output_contains("--baseline: cannot read other.json: missing field `summary`");
    assert_eq!(directory.list_runs().len(), run_count);
}

#[test]
fn prune_keeps_the_baseline_that_a_failed_run_did_not_replace() {
    let mut directory = create_repository();
    create_commit(&directory);
    run_scripted(directory.env("TARGETS", "sim"), "P P", &[]).assert_exit_code(0);
    run_scripted(&mut directory, "P F", &["--baseline", "main"]).assert_exit_code(1);
    let baseline_id = list_run_ids(&directory).remove(0);
    directory.run_mira(&["prune", "--keep", "0"]).assert_exit_code(0);
    assert_eq!(list_run_ids(&directory), [baseline_id]);
}
