//! `--partition` and `merge`.

use super::*;
use crate::support::get_repository_root;

/// Runs one partition, asserts exit code 0, and returns the run id.
fn run_partition(directory: &TestDirectory, partition_spec: &str, flags: &[&str]) -> String {
    directory
        .run_fixtures(ROWS_FIXTURE, &[&["--partition", partition_spec, "--min-pass-rate", "0.9"], flags].concat())
        .assert_exit_code(0);
    get_run_id(&get_latest_run(directory))
}

fn merge_runs(directory: &TestDirectory, runs: &[impl AsRef<str>]) -> CommandOutput {
    directory.run_mira(&["merge"].into_iter().chain(runs.iter().map(AsRef::as_ref)).collect::<Vec<_>>())
}

#[test]
fn merged_partitions_match_a_single_run() {
    let (study, flags) =
        (build_study_command("saved::from_file saved::other saved::keyed"), ["--trials", "2", "--seed", "1"]);
    let flags = [&["--study-cmd", &study, "--min-pass-rate", "0.9", "--group-by", "eval"], &flags[..]].concat();
    let machines = [1, 2, 3, 4].map(|index| {
        let machine = create_directory_with_row_count(40);
        let running = BackgroundRun::start(&machine, &[&flags[..], &["--partition", &format!("{index}/4")]].concat());
        (machine, running)
    });
    let machines = machines.map(|(machine, mut running)| {
        assert_eq!(running.0.wait().unwrap().code(), Some(0), "{}", machine.read("stderr.log"));
        assert!(take_calls(&machine).chunk_by(|a, b| a == b).all(|trials| trials.len() == 2));
        machine
    });

    let directory = create_directory_with_row_count(40);
    let single = directory.run_mira(&flags).assert_exit_code(1);
    let (report, summary) = (directory.read_latest_report(), read_latest_meta(&directory)["summary"].take());
    let run_directories: Vec<_> =
        machines.iter().rev().map(|machine| get_latest_run(machine).display().to_string()).collect();
    let merged =
        merge_runs(&directory, &run_directories).assert_exit_code(1).assert_output_contains("the gate needs 90.0%");
    drop(machines);
    assert_eq!(merged.stdout, single.stdout);
    assert_eq!(read_latest_meta(&directory)["summary"], summary);
    for part in ["summary", "cases", "trials", "groups", "problems"] {
        assert_eq!(directory.read_latest_report()[part], report[part], "{part}");
    }
    take_calls(&directory);
    directory.run_mira(&["score"]).assert_exit_code(1).assert_output_contains("0 verdicts changed");
    resume_latest_run(&directory, &["--min-pass-rate", "0.8"]).assert_exit_code(0).assert_output_contains("0 to run");
}

#[test]
fn partition_assignment_is_stable_when_dataset_changes() {
    let [few, many] = [10, 30].map(|rows| {
        let directory = create_directory_with_row_count(rows);
        run_partition(&directory, "2/3", &[]);
        take_calls(&directory).into_iter().filter(|sample| sample.len() == 2).collect::<Vec<_>>()
    });
    assert!(few == many && !few.is_empty() && few.len() < 10, "{few:?} {many:?}");
}

#[test]
fn partition_may_be_empty_and_outages_are_evaluated_on_merge() {
    let directory = create_directory_with_rows(&[("a", "yes, if up")]);
    directory.write("down", "");
    let runs =
        ["1/3", "2/3", "3/3"].map(|partition_spec| run_partition(&directory, partition_spec, &["--max-retries", "0"]));
    merge_runs(&directory, &runs).assert_exit_code(5).assert_output_contains("1 trial ended in an outage");
    directory.run_fixtures(ROWS_FIXTURE, &["--partition", "1/3", "nothing"]).assert_exit_code(4);
    directory.run_fixtures(ROWS_FIXTURE, &["--partition", "0/3"]).assert_exit_code(2).assert_output_contains("2/4");
}

#[test]
fn missing_duplicate_or_mismatched_partition_is_reported() {
    let mut directory = create_directory_with_row_count(12);
    let [one, two, three] = ["1/3", "2/3", "3/3"].map(|partition_spec| run_partition(&directory, partition_spec, &[]));
    merge_runs(&directory, &[&one, &three]).assert_exit_code(2).assert_output_contains("2/3 is missing");
    merge_runs(&directory, &[&two]).assert_exit_code(2).assert_output_contains("1/3, 3/3");
    merge_runs(&directory, &[&one, &two, &two, &three]).assert_exit_code(2).assert_output_contains("2/3 is repeated");

    let of_two = run_partition(&directory, "1/2", &[]);
    let narrowed = run_partition(&directory, "1/3", &["--limit", "6"]);
    let strict = run_partition(&directory, "1/3", &["--strict"]);
    let other_scorer = run_partition(directory.env("WANT", "e"), "1/3", &[]);
    for mismatched in [of_two, narrowed, strict, other_scorer] {
        merge_runs(&directory, &[&mismatched, &two, &three])
            .assert_exit_code(2)
            .assert_output_contains(&format!("({mismatched}) has a different plan"));
    }
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(1);
    merge_runs(&directory, &[&one, &two, "latest"]).assert_exit_code(2).assert_output_contains("not a partition");
    assert_eq!(directory.list_runs().len(), 8);
}

#[test]
fn incomplete_partition_is_reported_and_resumes_as_a_partition() {
    let directory = create_directory_with_row_count(10);
    let one = run_partition(&directory, "1/2", &[]);
    directory
        .run_fixtures(ROWS_FIXTURE, &["--partition", "2/2", "--min-pass-rate", "0.9", "-j", "1", "--max-cost", "0.1"])
        .assert_exit_code(5);
    let two = get_run_id(&get_latest_run(&directory));
    merge_runs(&directory, &[&one, &two])
        .assert_exit_code(2)
        .assert_output_contains("partition 2/2")
        .assert_output_contains(&format!("--resume {two}"));
    resume_latest_run(&directory, &["--max-cost", "9"]).assert_exit_code(0).assert_output_contains("as partition 2/2");
    merge_runs(&directory, &[&one, &two, "--min-pass-rate", "0.8"])
        .assert_exit_code(0)
        .assert_output_contains("8 passed / 10 scored");
    assert_eq!(read_calls(&directory).len(), 10);

    let scored = [&one, &two].map(|run| {
        directory.run_mira(&["score", run]).assert_exit_code(0);
        get_run_id(&get_latest_run(&directory))
    });
    merge_runs(&directory, &scored).assert_exit_code(1).assert_output_contains("8 passed / 10 scored");
}

#[test]
fn documented_kubernetes_script_runs_and_resumes_its_partition() {
    let mut directory = TestDirectory::new();
    let manual = fs::read_to_string(get_repository_root().join("docs/clusters.md")).unwrap();
    let script = manual.split("- |\n").nth(1).unwrap().split("```").next().unwrap();
    let script = script.replace("/runs/", "runs/").replace("mira ", &format!("'{HOST_BINARY}' "));
    let script = script.replace("/app/study", &format!("\"{}\"", build_study_command("verdicts::mixed")));
    for index in (0..8).chain(0..8) {
        directory.env("JOB_COMPLETION_INDEX", index).env("MIRA_PARTITION_COUNT", 8);
        CommandOutput::from_command(directory.build_command("sh").args(["-c", &script])).assert_exit_code(0);
    }
    let merge = ["-c", r#""$0" merge runs/*/results/*"#, HOST_BINARY];
    CommandOutput::from_command(directory.build_command("sh").args(merge))
        .assert_exit_code(1)
        .assert_output_contains("3 passed / 4 scored");
}
