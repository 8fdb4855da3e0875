//! Intervals, comparisons, gates, early stopping, experiments and calibration.

mod baseline;
mod calibration;
mod compare;
mod early_stop;
mod experiment;
mod gates;
mod pairing;
mod single_run;

use serde_json::Value;

use crate::support::{CommandOutput, TestDirectory};

const SCRIPTED_FIXTURE: &str = "statistics::scripted";

const ROWS_FIXTURE: &str = "statistics::echoed_rows";

/// Runs the scripted fixture with `results`.
fn run_scripted(directory: &mut TestDirectory, results: &str, args: &[&str]) -> CommandOutput {
    directory.env("RESULTS", results).run_fixtures(SCRIPTED_FIXTURE, args)
}

/// Returns the ids of the saved runs, oldest first.
fn list_run_ids(directory: &TestDirectory) -> Vec<String> {
    directory.list_runs().iter().map(|run| run.file_name().unwrap().to_str().unwrap().to_owned()).collect()
}

/// Returns the `problems` of the latest run's report, each as `exit: name: message`.
fn list_problems(directory: &TestDirectory) -> Vec<String> {
    let format_problem =
        |problem: &Value| ["exit", "name", "message"].map(|key| problem[key].as_str().unwrap()).join(": ");
    directory.read_latest_report()["problems"].as_array().unwrap().iter().map(format_problem).collect()
}

/// Asserts that each named field of `object` equals its `expected` value, rounded to that value's decimal places.
#[track_caller]
fn assert_rounded_fields(object: &Value, expected: &[(&str, &str)]) {
    for (name, expected) in expected {
        let decimals = expected.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        let actual = object[name].as_f64().unwrap_or_else(|| panic!("no {name} in {object}"));
        assert_eq!(format!("{actual:.decimals$}"), *expected, "{name} in {object}");
    }
}
