//! `--baseline` and `--max-regressions`.

use super::{list_run_ids, run_scripted};
use crate::support::{CommandOutput, TestDirectory};

/// Runs the results in `before`, then runs those in `after` with the first run as the baseline.
fn run_against_baseline(directory: &mut TestDirectory, before: &str, after: &str, args: &[&str]) -> CommandOutput {
    run_scripted(directory, before, &[]);
    run_scripted(directory, after, &[&["--baseline", "latest"], args].concat())
}

#[test]
fn old_failures_and_noise_are_accepted() {
    run_against_baseline(&mut TestDirectory::new(), "10*P 5*F", "6*P 8*F P", &["--fail-fast"])
        .assert_exit_code(0)
        .assert_output_contains("shows no significant drop")
        .assert_output_excludes("regressed")
        .assert_output_contains("4 cases scored lower and 1 higher");
}

#[test]
fn five_regressions_and_no_fixes_are_significant() {
    run_against_baseline(&mut TestDirectory::new(), "20*P", "15*P 5*F", &[])
        .assert_exit_code(1)
        .assert_output_contains("failed: --baseline: a significant drop on e@live")
        .assert_output_contains("one-sided p = 0.03125")
        .assert_output_contains("next: cargo mira compare ");
}

#[test]
fn the_test_is_corrected_for_the_number_of_comparisons() {
    let mut directory = TestDirectory::new();
    directory.env("TARGETS", "x y").env("RESULTS_y", "10*P");
    run_against_baseline(&mut directory, "10*P", "5*P 5*F", &[]).assert_exit_code(0);
    run_against_baseline(&mut directory, "10*P", "4*P 6*F", &[])
        .assert_exit_code(1)
        .assert_output_contains("a significant drop on e@x")
        .assert_output_excludes("drop on e@y");
}

#[test]
fn a_drop_that_is_spread_over_targets_is_caught() {
    let mut directory = TestDirectory::new();
    run_scripted(directory.env("TARGETS", "x y"), "8*P", &[]);
    directory.env("RESULTS_y", "4*F 4*P");
    run_scripted(&mut directory, "4*P 4*F", &["--baseline", "latest"])
        .assert_exit_code(1)
        .assert_output_contains("a significant drop overall");
}

#[test]
fn more_trials_than_baseline_cause_no_false_positive() {
    run_against_baseline(&mut TestDirectory::new(), "8*P", "7*PPPF FPPP", &["--trials", "4"])
        .assert_exit_code(0)
        .assert_output_contains("8 cases scored lower");
}

#[test]
fn one_regression_fails_where_there_is_no_noise() {
    let noiseless = "1 case regressed on `sim` or a recording";
    run_against_baseline(&mut TestDirectory::new(), "P F", "R F", &[])
        .assert_exit_code(1)
        .assert_output_contains(noiseless);
    let mut directory = TestDirectory::new();
    run_against_baseline(directory.env("TARGETS", "sim"), "P F", "F P", &[])
        .assert_exit_code(1)
        .assert_output_contains(noiseless)
        .assert_output_contains("explain: e/s0@sim");
    run_against_baseline(&mut directory, "P F", "P F", &[]).assert_exit_code(0);
    run_against_baseline(&mut directory, "P F", "PF F", &["--trials", "2"]).assert_exit_code(0);
    run_against_baseline(&mut directory, "P F", "F F", &["--max-regressions", "1"]).assert_exit_code(0);
}

#[test]
fn baseline_does_not_override_must_pass_snapshots_or_gates() {
    run_against_baseline(TestDirectory::new().env("MUST_PASS", "s1"), "P F", "P F", &[])
        .assert_exit_code(1)
        .assert_output_contains("no gate tolerates");
    run_against_baseline(&mut TestDirectory::new(), "P S", "P S", &["--max-regressions", "9"])
        .assert_exit_code(1)
        .assert_output_contains("no gate tolerates");
    run_against_baseline(&mut TestDirectory::new(), "P F", "P F", &["--min-pass-rate", "0.9"])
        .assert_exit_code(1)
        .assert_output_contains("the gate needs 90.0%");
}

#[test]
fn failure_absent_from_baseline_fails_the_run() {
    let mut directory = TestDirectory::new();
    run_against_baseline(&mut directory, "P", "P P", &[]).assert_exit_code(0);
    run_against_baseline(&mut directory, "P", "P F", &[])
        .assert_exit_code(1)
        .assert_output_contains("1 case failed that the baseline does not have: e/s1@live");
    run_against_baseline(&mut directory, "P N N", "P F F", &[])
        .assert_exit_code(1)
        .assert_output_contains("2 cases failed that the baseline did not score");
    run_against_baseline(&mut directory, "P P N", "P P F", &[]).assert_exit_code(0);
    run_scripted(&mut directory, "P F", &[]);
    run_scripted(directory.env("EDITED", "s1"), "P F", &["--baseline", "latest"])
        .assert_exit_code(1)
        .assert_output_contains("a sample that has changed: e/s1@live");
}

#[test]
fn max_regressions_replaces_the_significance_test() {
    let mut directory = TestDirectory::new();
    run_against_baseline(&mut directory, "9*P", "P 8*F", &["--max-regressions", "8"]).assert_exit_code(0);
    run_against_baseline(&mut directory, "P F F", "F P P", &["--max-regressions", "0"])
        .assert_exit_code(1)
        .assert_output_contains("--max-regressions allows 0: e/s0@live");
    run_against_baseline(
        &mut directory,
        "P",
        "PPF",
        &["--max-regressions", "0", "--trials", "3", "--min-passing-trials", "2"],
    )
    .assert_exit_code(0);
}

#[test]
fn invalid_baseline_is_rejected_before_the_run() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "P", &["--baseline", "latest"])
        .assert_exit_code(2)
        .assert_output_contains("--baseline: there is no saved run");
    run_scripted(&mut directory, "P", &[]).assert_exit_code(0);
    run_scripted(&mut directory, "P", &["--baseline", "mian"]).assert_exit_code(2).assert_output_contains("`mian`");
    run_scripted(&mut directory, "P", &["--max-regressions", "1"])
        .assert_exit_code(2)
        .assert_output_contains("add --baseline");
    run_scripted(directory.env("TARGETS", "other"), "P", &["--baseline", "latest"])
        .assert_exit_code(2)
        .assert_output_contains("no case in common");
    assert_eq!(list_run_ids(&directory).len(), 1);
}

#[test]
fn run_without_comparable_cases_does_not_pass() {
    run_against_baseline(&mut TestDirectory::new(), "P", "N", &[])
        .assert_exit_code(5)
        .assert_output_contains("that both scored");
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "P", &[]);
    run_scripted(directory.env("EDITED", "s0"), "P", &["--baseline", "latest"])
        .assert_exit_code(2)
        .assert_output_contains("content changed");
    assert_eq!(directory.list_runs().len(), 1);
}

#[test]
fn the_saved_run_keeps_its_verdict_without_the_baseline() {
    for (after, code, heading) in [("6*P F", 0, "passed"), ("7*F", 1, "failed")] {
        let mut directory = TestDirectory::new();
        run_against_baseline(&mut directory, "6*P F", after, &[]).assert_exit_code(code);
        let (saved, baseline) = (directory.read_latest_report(), list_run_ids(&directory).remove(0));
        assert_eq!(saved["baseline"]["run_id"], baseline);
        assert_eq!(saved["problems"].as_array().unwrap().len(), code as usize);

        std::fs::remove_dir_all(directory.path("results").join(baseline)).unwrap();
        assert_eq!(directory.run_mira(&["report", "--format", "json"]).parse_json(), saved);
        directory.run_mira(&["report", "--format", "md"]).assert_output_contains(&format!("## Mira: {heading}"));
        let junit = directory.run_mira(&["report", "--format", "junit"]).stdout;
        assert_eq!(junit.contains("<failure") || junit.contains("<error"), code == 1, "{junit}");
    }
}

#[test]
fn a_resumed_run_keeps_its_baseline_and_is_never_its_own() {
    let mut directory = TestDirectory::new();
    run_against_baseline(&mut directory, "6*P F", "7*F", &[]).assert_exit_code(1);
    let ids = list_run_ids(&directory);
    for flags in [&[][..], &["--baseline", "latest"]] {
        directory
            .run_mira(&[&["--resume", &ids[1]], flags].concat())
            .assert_exit_code(1)
            .assert_output_contains("a significant drop on");
        assert_eq!(directory.read_latest_report()["baseline"]["run_id"], ids[0]);
    }
    directory
        .run_mira(&["--resume", &ids[1], "--baseline", &ids[1]])
        .assert_exit_code(2)
        .assert_output_contains("is being resumed");
}

#[test]
fn rescored_run_is_checked_against_baseline() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "6*P F", &[]);
    run_scripted(&mut directory, "7*F", &[]);
    let ids = list_run_ids(&directory);
    directory
        .run_mira(&["score", &ids[1], "--baseline", "latest"])
        .assert_exit_code(0)
        .assert_output_contains(&format!("the baseline {}", ids[1]));
    directory
        .run_mira(&["score", &ids[1], "--baseline", &ids[0]])
        .assert_exit_code(1)
        .assert_output_contains("a significant drop on");
    directory.run_mira(&["score", &ids[1], "--baseline", "nowhere"]).assert_exit_code(2);
    assert_eq!(directory.list_runs().len(), 4);
}

#[test]
fn partitions_defer_the_significance_test_to_merge() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "20*P 4*F", &[]);
    for partition in ["1/2", "2/2"] {
        run_scripted(&mut directory, "24*F", &["--baseline", "latest", "--partition", partition])
            .assert_exit_code(0)
            .assert_output_contains("leaves it to `merge`");
    }
    let ids = list_run_ids(&directory);
    for flags in [&["--baseline", "latest"][..], &[]] {
        directory
            .run_mira(&[&["merge", &ids[1], &ids[2]], flags].concat())
            .assert_exit_code(1)
            .assert_output_contains("a significant drop on");
        assert_eq!(directory.read_latest_report()["baseline"]["run_id"], ids[0]);
    }
}

#[test]
fn outages_that_could_hide_a_drop_are_inconclusive() {
    let args = ["--max-retries", "0", "-j", "1"];
    let mut directory = TestDirectory::new();
    run_against_baseline(&mut directory, "20*P", "19*P O", &args).assert_exit_code(0);
    run_against_baseline(&mut directory, "20*P", "4*F 15*P O", &args).assert_exit_code(5);
    assert_eq!(
        super::list_problems(&directory),
        ["inconclusive: --baseline: 1 trial ended in an outage, which could hide a failure"]
    );
}
