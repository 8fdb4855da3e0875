//! `--early-stop`.

use serde_json::{Value, json};

use super::{SCRIPTED_FIXTURE, list_problems, list_run_ids, run_scripted};
use crate::support::{CommandOutput, TestDirectory};

/// Without trials in flight, the number of samples that run depends only on the seed.
const SEQUENTIAL: [&str; 5] = ["--early-stop", "--seed", "1", "-j", "1"];

fn run_sequentially(directory: &mut TestDirectory, results: &str, args: &[&str]) -> CommandOutput {
    run_scripted(directory, results, &[&SEQUENTIAL, args].concat())
}

/// Returns the decision and the number of samples of each stopped cell of the latest run.
fn list_decisions(directory: &TestDirectory) -> Value {
    let report = directory.read_latest_report();
    let stopped = report["early_stop"]["stopped"].as_array().unwrap();
    stopped.iter().map(|cell| json!([cell["target"], cell["decision"], cell["samples"]])).collect()
}

#[test]
fn each_cell_stops_once_its_pass_rate_gate_is_decided() {
    let mut directory = TestDirectory::new();
    directory.env("TARGETS", "x y").env("RESULTS_y", "100*F");
    run_sequentially(&mut directory, "100*P", &["--min-pass-rate", "0.5", "--trials", "2"])
        .assert_exit_code(1)
        .assert_output_contains("Saved 366 of 400 trials (92%)");
    assert_eq!(list_decisions(&directory), json!([["x", "passed", 8], ["y", "low_pass_rate", 9]]));
    assert_eq!(
        list_problems(&directory),
        ["failed: e@y: the pass rate is significantly below the gate after 9 of 100 samples"]
    );
    assert_eq!(directory.run_mira(&["report", "--format", "json"]).parse_json(), directory.read_latest_report());
}

#[test]
fn stopped_run_is_no_baseline_until_it_is_resumed() {
    let mut directory = TestDirectory::new();
    run_sequentially(&mut directory, "60*P", &["--gate", "pass_rate >= 0.5"]).assert_exit_code(0);
    let id = list_run_ids(&directory).remove(0);
    run_scripted(&mut directory, "60*P", &["--baseline", &id])
        .assert_exit_code(2)
        .assert_output_contains("stopped early");
    directory.run_mira(&["score", &id, "--no-save"]).assert_exit_code(5);

    let stopped_report = directory.read_latest_report();
    directory.run_mira(&["--resume", &id, "--early-stop"]).assert_exit_code(0);
    assert_eq!(directory.read_latest_report()["early_stop"], stopped_report["early_stop"]);
    directory.run_mira(&["--resume", &id]).assert_exit_code(0);
    let report = directory.read_latest_report();
    assert_eq!((&report["summary"]["passed"], report.get("early_stop")), (&json!(60), None));
    run_scripted(&mut directory, "60*P", &["--baseline", &id]).assert_exit_code(0);
}

#[test]
fn baseline_gate_stops_on_a_drop_and_when_nothing_changes() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "100*P", &[]);
    let args = ["--baseline", &list_run_ids(&directory)[0]];
    run_sequentially(&mut directory, "100*F", &args)
        .assert_exit_code(1)
        .assert_output_contains("a significant drop on e@live");
    assert_eq!(list_decisions(&directory), json!([["live", "significant_drop", 11]]));
    run_sequentially(&mut directory, "100*P", &args).assert_exit_code(0);
    assert_eq!(list_decisions(&directory), json!([["live", "passed", 46]]));
}

#[test]
fn samples_of_which_every_failure_matters_always_run() {
    let mut directory = TestDirectory::new();
    run_sequentially(directory.env("MUST_PASS", "s99"), "99*P F", &["--min-pass-rate", "0.1"]).assert_exit_code(1);

    let mut directory = TestDirectory::new();
    run_scripted(directory.env("TARGETS", "live sim"), "60*P", &[]);
    run_sequentially(directory.env("EDITED", "s0"), "F 59*P F", &["--baseline", "latest"]).assert_exit_code(1);
    assert_eq!(list_decisions(&directory), json!([["live", "passed", 29]]));
    assert_eq!(
        list_problems(&directory),
        [
            "failed: --baseline: 2 cases failed that the baseline does not have: e/s60@live, e/s60@sim",
            "failed: --baseline: 2 cases failed on a sample that has changed: e/s0@live, e/s0@sim"
        ]
    );
}

#[test]
fn gate_without_a_sequential_test_needs_every_sample_to_pass() {
    let mut directory = TestDirectory::new();
    run_sequentially(&mut directory, "40*P", &["--min-pass-rate", "0.1", "--gate", "max(number) < 39"])
        .assert_exit_code(1);
    assert_eq!(list_decisions(&directory), json!([]));
    run_sequentially(&mut directory, "40*P", &[]).assert_exit_code(2).assert_output_contains("add --min-pass-rate");
}

fn format_plan(variable: &str, treatments: &[(&str, &str)]) -> String {
    treatments
        .iter()
        .map(|(name, value)| format!("[[treatments]]\nname = '{name}'\nenv.{variable} = '{value}'\n"))
        .collect()
}

#[test]
fn experiment_drops_the_treatments_that_lose() {
    let directory = TestDirectory::new();
    directory.write("plan.toml", format_plan("RESULTS", &[("old", "200*F"), ("new", "200*P")]));
    let args = [&SEQUENTIAL[..], &["--experiment", "plan.toml", "--min-pass-rate", "0"]].concat();
    let output = directory.run_fixtures(SCRIPTED_FIXTURE, &args).assert_exit_code(0);
    let expected = "new is better than old (+100.0 points). old was dropped after 16 samples, as worse than new. \
                    Early stopping saved 368 of 400 trials.";
    assert_eq!(output.stdout.lines().next(), Some(expected));

    directory.write("plan.toml", format_plan("RESULTS", &[("old", "30*P"), ("new", "30*P")]));
    directory.run_fixtures(SCRIPTED_FIXTURE, &args).assert_exit_code(0);
    assert_eq!(directory.read_latest_report()["summary"]["passed"], 30);
}

#[test]
#[ignore = "needs the reference data"]
fn reference_gsm8k_decisions_take_a_fraction_of_the_trials() {
    let mut directory = TestDirectory::new();
    directory.env("SYSTEM", "175b_verification").run_fixtures("statistics::gsm8k", &["-q"]).assert_exit_code(1);
    let baseline_id = list_run_ids(&directory).remove(0);
    let mut count_trials = |system: &str, args: &[&str], exit_code| {
        let args = [&SEQUENTIAL, args].concat();
        directory.env("SYSTEM", system).run_fixtures("statistics::gsm8k", &args).assert_exit_code(exit_code);
        directory.read_latest_report()["summary"]["scored"].take()
    };
    let trial_counts = [
        count_trials("175b_verification", &["--min-pass-rate", "0.46"], 0),
        count_trials("175b_verification", &["--min-pass-rate", "0.66"], 1),
        count_trials("6b_verification", &["--baseline", &baseline_id], 1),
    ];
    assert_eq!(trial_counts, [50, 227, 83]);
}
