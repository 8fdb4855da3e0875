//! `--resume`: which trials are re-run or kept, and which flags are rejected.

use super::*;

#[test]
fn edited_row_is_rerun_and_deleted_row_is_removed() {
    let directory = create_directory_with_rows(&[("gone", "yes"), ("edited", "yes"), ("same", "yes")]);
    directory.run_fixtures(ROWS_FIXTURE, &["--trials", "2"]).assert_exit_code(0);
    take_calls(&directory);
    write_rows(&directory, &[("same", "yes"), ("new", "yes"), ("edited", "no")]);
    resume_latest_run(&directory, &[])
        .assert_exit_code(1)
        .assert_output_contains("2 trials kept, 4 to run")
        .assert_output_contains("4 passed / 6 scored")
        .assert_output_excludes("gone");
    assert_eq!(take_calls(&directory), ["edited", "edited", "new", "new"]);
    assert_eq!((directory.list_runs().len(), list_case_directories(&get_latest_run(&directory)).len()), (1, 6));

    let (resumed, read_again) =
        (directory.read_latest_report(), directory.run_mira(&["report", "--format", "json"]).parse_json());
    directory.run_fixtures(ROWS_FIXTURE, &["--trials", "2"]).assert_exit_code(1);
    assert_eq!(resumed["cases"], directory.read_latest_report()["cases"]);
    assert_eq!(read_again["cases"], resumed["cases"]);
}

#[test]
fn scorer_change_rescores_without_calling_subjects() {
    let mut directory = create_directory_with_rows(&[("a", "yes"), ("b", "no")]);
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(1);
    take_calls(&directory);
    resume_latest_run(&directory, &[]).assert_exit_code(1).assert_output_contains("[FAIL] rows/b@sim");
    assert_eq!(take_calls(&directory), NO_CALLS);
    resume_latest_run(directory.env("WANT", "no"), &[]).assert_exit_code(1).assert_output_contains("[FAIL] rows/a@sim");
    assert_eq!(take_calls(&directory), NO_CALLS);
}

#[test]
fn resume_keeps_selection_gates_and_limits_and_rejects_changes() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "no"), ("c", "yes"), ("d", "yes, wait")]);
    let flags = ["--samples", "a,b,d", "--min-pass-rate", "0.3", "--seed", "7", "--timeout", "0.5"];
    directory.run_fixtures(ROWS_FIXTURE, &[&flags[..], &["-j", "1", "--max-cost", "0.2"]].concat()).assert_exit_code(5);
    assert_eq!(take_calls(&directory), ["a"]);

    let before = read_latest_meta(&directory);
    for other in [&["--samples", "c"][..], &["--trials", "2"], &["--seed", "8"], &["--partition", "1/2"], &["--replay"]]
    {
        resume_latest_run(&directory, other).assert_exit_code(2).assert_output_contains(other[0]);
    }
    resume_latest_run(&directory, &["--no-save"]).assert_exit_code(2);
    directory
        .run_mira(&["--resume", "20270104T000000Z-0000"])
        .assert_exit_code(2)
        .assert_output_contains("20270104T000000Z-0000");
    directory.run_fixtures("saved::other", &["--resume", "latest"]).assert_exit_code(4);
    assert_eq!((read_latest_meta(&directory), directory.list_runs().len()), (before, 1));

    directory.write("hold", "");
    resume_latest_run(&directory, &["--samples", "a,b,d", "--max-cost", "9"])
        .assert_exit_code(0)
        .assert_output_contains("1 passed / 3 scored")
        .assert_output_contains("timed out");
    assert_eq!(take_calls(&directory), ["b", "d"]);
}

#[test]
fn the_results_of_other_studies_are_not_discarded() {
    let directory = create_directory_with_rows(&[("a", "yes")]);
    directory.run_fixtures("saved::from_file saved::other", &[]).assert_exit_code(0);
    directory
        .run_fixtures("saved::other", &["--resume", "latest"])
        .assert_exit_code(2)
        .assert_output_contains("`rows`");
    assert_eq!(list_case_directories(&get_latest_run(&directory)).len(), 2);
}

#[test]
fn an_eval_that_does_not_load_keeps_its_results() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes")]);
    for flags in [&[][..], &["--evals", "rows,other"]] {
        directory.run_fixtures("saved::from_file saved::other", flags).assert_exit_code(0);
        take_calls(&directory);
        let rows = directory.read("rows.jsonl");
        for broken in ["{", ""] {
            directory.write("rows.jsonl", broken);
            let resumed = resume_latest_run(&directory, &[]).assert_output_contains("3 passed / 3 scored");
            assert!(matches!(resumed.exit_code, Some(2 | 4)), "{}", resumed.combine_streams());
        }
        directory.write("rows.jsonl", rows);
        resume_latest_run(&directory, &[]).assert_exit_code(0).assert_output_contains("3 passed / 3 scored");
        assert_eq!(take_calls(&directory), NO_CALLS);
    }
}

#[test]
fn outages_are_retried_and_their_cost_is_counted() {
    let directory = create_directory_with_rows(&[("a", "yes, if up"), ("b", "yes, if up"), ("c", "yes")]);
    directory.write("down", "");
    directory
        .run_fixtures(ROWS_FIXTURE, &["--max-retries", "0"])
        .assert_exit_code(5)
        .assert_output_contains("cargo mira run --resume");
    take_calls(&directory);
    remove_file(&directory, "down");
    resume_latest_run(&directory, &["-j", "1", "--max-cost", "0.1"])
        .assert_exit_code(5)
        .assert_output_contains("2 passed / 2 scored (0 failed, 1 n/a");
    resume_latest_run(&directory, &["--max-cost", "9"])
        .assert_exit_code(0)
        .assert_output_contains("3 passed / 3 scored")
        .assert_output_contains("$1.2500 spent")
        .assert_output_excludes("--resume");
    assert_eq!(take_calls(&directory), ["a", "b"]);
}

#[test]
fn subject_is_not_rerun_after_judge_outage() {
    let directory = TestDirectory::new();
    directory.write("down", "");
    directory.run_fixtures("saved::judged", &[]).assert_exit_code(5);
    remove_file(&directory, "down");
    resume_latest_run(&directory, &[])
        .assert_exit_code(0)
        .assert_output_contains("1 passed / 1 scored")
        .assert_output_contains("$0.3750 spent");
    assert_eq!(take_calls(&directory), ["j"]);
}

#[test]
fn skipped_cases_run_when_key_is_set_and_results_persist_without_it() {
    let mut directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes, if up"), ("c", "yes, if up")]);
    directory.write("down", "");
    directory
        .run_fixtures("saved::keyed", &["--max-retries", "0"])
        .assert_exit_code(0)
        .assert_output_contains("3 skipped");
    resume_latest_run(directory.env("CLOUD_API_KEY", "k"), &[]).assert_exit_code(5);
    resume_latest_run(directory.env("CLOUD_API_KEY", ""), &[])
        .assert_exit_code(5)
        .assert_output_contains("1 passed / 1 scored (0 failed, 2 n/a, 0 skipped)");
    assert_eq!(take_calls(&directory), ["a", "b", "c"]);
}

#[test]
fn corrupt_result_is_rerun() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes"), ("c", "yes"), ("d", "yes")]);
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(0);
    take_calls(&directory);
    for (case_directory, content) in
        list_case_directories(&get_latest_run(&directory)).iter().zip(["", "{\"eval\": \"ro", "{}"])
    {
        directory.write(case_directory.join("result.json"), content);
    }
    resume_latest_run(&directory, &[]).assert_exit_code(0).assert_output_contains("4 passed");
    assert_eq!(take_calls(&directory), ["a", "b", "c"]);
}

#[test]
fn unusual_ids_remain_distinct_on_resume() {
    let (long, longer) = ("x".repeat(300), "x".repeat(301));
    let ids = [&long, &longer, &"語".repeat(30), "Abc", "abc", "..", "CON", "a/b@c#1[d]", "two\nlines", "n#0", "n_230"];
    let directory = create_directory_with_rows(&ids.map(|id| (id, "yes")));
    directory.run_fixtures(ROWS_FIXTURE, &["-j", "1", "--max-cost", "1"]).assert_exit_code(5);
    resume_latest_run(&directory, &["--max-cost", "9"])
        .assert_exit_code(0)
        .assert_output_contains("11 passed / 11 scored");
    resume_latest_run(&directory, &[]).assert_exit_code(0).assert_output_contains("11 passed / 11 scored");
    assert_eq!(read_calls(&directory).len(), 11);
}

#[test]
fn study_without_fingerprints_is_compared_by_listing() {
    let directory = TestDirectory::new();
    let study = |samples: &str| {
        let list = format!(r#"{{"evals":[{{"name":"e","samples":[{samples}],"scorers":["s"]}}]}}"#);
        let script = format!(
            r#"while read -r line; do
  id=${{line#*:}}; id=${{id%%,*}}
  case $line in
    *'"initialize"'*) result='{{"protocol_version":"1.0"}}';;
    *'"list"'*) result='{list}';;
    *) echo called >> calls.log; result='{{"scores":[{{"scorer":"s","value":1,"pass":true}}]}}';;
  esac
  printf '{{"id":%s,"result":%s}}\n' "$id" "$result"
done"#
        );
        directory.write("study.sh", script);
    };
    study(r#"{"id":"a"},{"id":"b","metadata":{"version":1}}"#);
    directory.run_mira(&["--study-cmd", "sh study.sh"]).assert_exit_code(0);
    study(r#"{"id":"a"},{"id":"b","metadata":{"version":2}}"#);
    resume_latest_run(&directory, &[]).assert_exit_code(2).assert_output_contains("before a change to study.sh;");
    resume_latest_run(&directory, &["--allow-changes"])
        .assert_exit_code(0)
        .assert_output_contains("1 trial kept, 1 to run");
    assert_eq!(read_latest_meta(&directory)["mixed"], true);
    directory.run_mira(&["score"]).assert_exit_code(2).assert_output_contains("`score` capability");
    directory.run_mira(&["--study-cmd", "sh study.sh", "--execute-only", "--artifacts", "kept"]).assert_exit_code(2);
    assert_eq!(read_calls(&directory).len(), 3);
}
