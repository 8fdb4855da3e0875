//! `cargo mira compare`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{assert_rounded_fields, list_run_ids, run_scripted};
use crate::support::{CommandOutput, TestDirectory};

/// Compares the first two runs in `directory`.
fn compare_runs(directory: &TestDirectory, args: &[&str]) -> CommandOutput {
    let ids = list_run_ids(directory);
    directory.run_mira(&[&["compare", &ids[0], &ids[1]], args].concat())
}

fn create_two_runs(a: &str, b: &str, args: &[&str]) -> TestDirectory {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, a, args);
    run_scripted(&mut directory, b, args);
    directory
}

fn get_overall_comparison(directory: &TestDirectory) -> Value {
    compare_runs(directory, &["--format", "json"]).assert_exit_code(0).parse_json()["overall"].take()
}

#[test]
fn compare_prints_summary_then_regressions() {
    let directory = create_two_runs("19*P F", "10*P 9*F P", &[]);
    let (ids, output) = (list_run_ids(&directory), compare_runs(&directory, &[]).assert_exit_code(0));
    let lines: Vec<_> = output.stdout.lines().collect();
    assert!(lines[0].starts_with(&format!("{} is worse than {}: 55.0% against 95.0% on 20 cases", ids[1], ids[0])));
    assert_eq!(lines[2..4], ["── regressed (9) ──", "  e/s10@live   1/1 → 0/1"]);
    output.assert_output_contains("── higher, not significantly (1) ──\n  e/s19@live");

    compare_runs(&directory, &["--fail-if-worse"]).assert_exit_code(1);
    directory
        .run_mira(&["compare", "latest", &ids[0], "--fail-if-worse"])
        .assert_exit_code(0)
        .assert_output_contains("is better than");
}

#[test]
fn undecided_result_reports_minimum_detectable_effect() {
    let directory = create_two_runs("20*P", "15*P 5*F", &[]);
    compare_runs(&directory, &["--fail-if-worse"])
        .assert_exit_code(0)
        .assert_output_contains("It is undecided")
        .assert_output_contains("20 samples can show a change of about");
    assert_rounded_fields(
        &get_overall_comparison(&directory),
        &[("p_drop", "0.03125"), ("p_value", "0.0625"), ("difference", "-0.25")],
    );

    let few = create_two_runs("3*P", "3*F", &["--trials", "10"]);
    compare_runs(&few, &[])
        .assert_output_contains("It is undecided")
        .assert_output_contains("3 samples cannot show a change of any size");

    let same = get_overall_comparison(&create_two_runs("10*P", "10*P", &[]));
    assert!(same["low"].as_f64().unwrap() < -0.1 && same["high"].as_f64().unwrap() > 0.1, "{same}");
}

#[test]
fn changed_unscored_and_one_sided_cases_are_listed_and_not_paired() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "P P P P P", &["--samples", "s0,s1,s2,s3"]);
    run_scripted(directory.env("EDITED", "s1"), "P F N P F", &["--samples", "s0,s1,s2,s4"]);
    let comparison = compare_runs(&directory, &["--format", "json"])
        .assert_exit_code(0)
        .assert_output_contains("since the sample changed (1)")
        .parse_json();
    assert_rounded_fields(&comparison["overall"], &[("cases", "1"), ("difference", "0.0")]);
    assert_eq!(comparison["regressed"], json!([]));
    let keys = ["/changed/0/b/key", "/unscored/0/a/key", "/only_a/0/key", "/only_b/0/key"];
    assert_eq!(
        keys.map(|path| comparison.pointer(path).unwrap().as_str().unwrap()),
        ["e/s1@live", "e/s2@live", "e/s3@live", "e/s4@live"]
    );
}

#[test]
fn no_case_in_common_is_an_error() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "P", &[]);
    run_scripted(directory.env("TARGETS", "other"), "P", &[]);
    compare_runs(&directory, &[]).assert_exit_code(2).assert_output_contains("no case in common");
    compare_runs(&directory, &["--targets", "live,other"])
        .assert_exit_code(0)
        .assert_output_contains("whether other in ");
    compare_runs(&create_two_runs("P", "N", &[]), &[]).assert_exit_code(5).assert_output_contains("that both scored");
}

#[test]
fn targets_and_axis_values_are_compared_within_a_run() {
    let mut directory = TestDirectory::new();
    directory.env("TARGETS", "x/small x/big").env("EFFORTS", "low high").env("RESULTS_low", "8*F");
    run_scripted(directory.env("RESULTS_x/big", "8*P"), "8*F", &[]);
    let id = &list_run_ids(&directory)[0];
    for args in [&["x/small", "x/big"][..], &["--targets", "x/small,x/big"], &["x/small", "x/big", "--run", id]] {
        directory
            .run_mira(&[&["compare"], args].concat())
            .assert_exit_code(0)
            .assert_output_contains("x/big is better than x/small: 50.0% against 0.0% on 16 cases");
    }
    for args in [&["effort=low", "effort=high"][..], &[id, "--axis", "effort=low,high"]] {
        let comparison =
            directory.run_mira(&[&["compare", "--format", "json"], args].concat()).assert_exit_code(0).parse_json();
        assert_eq!([0, 1].map(|cell| &comparison["cells"][cell]["finding"]), ["undecided", "better"]);
        assert_rounded_fields(&comparison["overall"], &[("cases", "16"), ("samples", "8"), ("p_value", "0.0078125")]);
        assert_eq!(comparison["fixed"][0]["a"]["key"], "e/s0@x/big[effort=low]");
    }

    directory
        .run_mira(&["compare", "x/small", "x/bug"])
        .assert_exit_code(2)
        .assert_output_contains("did you mean `x/big`?");
    directory
        .run_mira(&["compare", "--axis", "effort=low,hihg"])
        .assert_exit_code(2)
        .assert_output_contains("did you mean `effort=high`?");
    directory
        .run_mira(&["compare", "x/small", "effort=low"])
        .assert_exit_code(2)
        .assert_output_contains("name two targets");
    directory.run_mira(&["compare", "latest", "x/big"]).assert_exit_code(2).assert_output_contains("name two runs");
    directory.run_mira(&["compare", "latest", "nowhere"]).assert_exit_code(2).assert_output_contains("`nowhere`");
    directory.run_mira(&["compare", "x/small", "x/big", "--format", "junit"]).assert_exit_code(2);
}

#[test]
fn a_gain_on_one_target_does_not_hide_a_loss_on_another() {
    let mut directory = TestDirectory::new();
    run_scripted(directory.env("TARGETS", "x y").env("RESULTS_y", "10*F"), "10*P", &[]);
    run_scripted(directory.env("RESULTS_y", "10*P"), "10*F", &[]);
    compare_runs(&directory, &["--fail-if-worse"])
        .assert_exit_code(1)
        .assert_output_contains("is worse on e@x, and better on e@y, and undecided overall");
}

#[test]
fn cost_and_groups_are_compared_too() {
    let mut directory = TestDirectory::new();
    run_scripted(directory.env("COST", 0.5), "16*P", &[]);
    run_scripted(directory.env("COST", 0.25), &"P F ".repeat(8), &[]);
    let output = compare_runs(&directory, &["--group-by", "parity", "--format", "json"])
        .assert_output_contains("$0.5000 → $0.2500 (-50%)");
    let groups = &output.parse_json()["groups"];
    assert_eq!([&groups[0]["finding"], &groups[1]["group"], &groups[1]["finding"]], ["undecided", "odd", "worse"]);

    let table = compare_runs(&directory, &["--group-by", "parity", "--format", "csv"]).assert_exit_code(0).stdout;
    let rows: Vec<BTreeMap<String, String>> =
        csv::Reader::from_reader(table.as_bytes()).deserialize().map(Result::unwrap).collect();
    let cells = [(0, "difference"), (1, "eval"), (1, "cost_usd_b"), (3, "group"), (3, "finding")];
    assert_eq!(cells.map(|(row, column)| &rows[row][column]), ["-0.5", "e", "0.25", "odd", "worse"]);
}

#[test]
fn noise_is_not_listed_as_regressions() {
    let directory = create_two_runs("10*P 2*F", "7*P 3*F 2*P", &[]);
    let output = compare_runs(&directory, &[]).assert_exit_code(0).stdout;
    let headings: Vec<_> = output.lines().filter(|line| line.starts_with("──")).take(2).collect();
    assert_eq!(headings, ["── lower, not significantly (3) ──", "── higher, not significantly (2) ──"]);
    compare_runs(&directory, &["--format", "md"]).assert_output_excludes("Regressed");
}

#[test]
fn each_scorer_metric_and_cost_is_tested() {
    let mut directory = TestDirectory::new();
    run_scripted(directory.env("COST", 0.01).env("QUALITY", 0.85), "12*P", &[]);
    run_scripted(directory.env("COST", 1).env("QUALITY", 0.6), "12*P", &[]);
    let comparison = compare_runs(&directory, &["--format", "json"]).parse_json();
    let sentence = comparison["sentence"].as_str().unwrap();
    assert_eq!(
        sentence.split_once(". Significant changes: ").unwrap().1,
        "quality 0.85 → 0.6, cost_usd $0.0100 → $1.0000 (+9900%)."
    );
    let measures = comparison["overall"]["measures"].as_array().unwrap();
    let findings: Vec<_> = measures.iter().map(|change| json!([change["name"], change["finding"]])).collect();
    let expected = json!([
        ["letter", "undecided"],
        ["quality", "lower"],
        ["number", "undecided"],
        ["cost_usd", "higher"],
        ["latency_ms", "undecided"]
    ]);
    assert_eq!(json!(findings), expected);
    assert_rounded_fields(&measures[1], &[("difference", "-0.25"), ("low", "-0.25"), ("p_value", "0.00048828")]);
}
