//! Statistics of a single run, and their agreement with published values.

use serde_json::{Value, json};

use super::{assert_rounded_fields, list_run_ids, run_scripted};
use crate::support::TestDirectory;

fn compute_cell_statistics(results: &str, args: &[&str]) -> Value {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, results, args);
    directory.read_latest_report()["statistics"]["cells"][0].take()
}

#[test]
fn single_trials_get_wilsons_interval() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "81*P 182*F N", &[])
        .assert_exit_code(1)
        .assert_output_contains("81/263 (1 n/a)   30.8%   (25.5% to 36.6%)");
    let report = directory.read_latest_report();
    assert_rounded_fields(&report["statistics"]["cells"][0]["pass_rate"], &[("low", "0.2553"), ("high", "0.3662")]);
    assert!(report.get("trials").is_none());
}

#[test]
fn intervals_handle_extreme_rates_and_no_scored_cases() {
    assert_rounded_fields(&compute_cell_statistics("3*P", &[])["pass_rate"], &[("low", "0.4385"), ("high", "1.0000")]);
    assert_rounded_fields(&compute_cell_statistics("F", &[])["pass_rate"], &[("low", "0.0000"), ("high", "0.7935")]);
    assert_eq!(compute_cell_statistics("F", &[])["pass_rate"]["standard_error"], Value::Null);
    assert_eq!(compute_cell_statistics("N N", &[])["pass_rate"], Value::Null);
}

#[test]
fn repeating_deterministic_samples_does_not_narrow_the_interval() {
    let format_interval =
        |rate: &Value| ["low", "high", "standard_error"].map(|name| format!("{:.9}", rate[name].as_f64().unwrap()));
    for results in ["6*P 4*F", "10*P"] {
        let once = format_interval(&compute_cell_statistics(results, &[])["pass_rate"]);
        assert_eq!(format_interval(&compute_cell_statistics(results, &["--trials", "5"])["pass_rate"]), once);

        let mut directory = TestDirectory::new();
        run_scripted(directory.env("EFFORTS", "a b c").env("TARGETS", "x y"), results, &[]);
        let statistics = &directory.read_latest_report()["statistics"];
        assert_eq!(format_interval(&statistics["cells"][0]["pass_rate"]), once);
        assert_eq!(format_interval(&statistics["overall"]["pass_rate"]), once);
    }
}

#[test]
fn repeated_cases_get_pass_at_k_for_no_more_trials_than_were_scored() {
    let mut directory = TestDirectory::new();
    run_scripted(&mut directory, "PFFF PPNF", &["--trials", "4"])
        .assert_output_contains("pass@4 100.0%")
        .assert_output_contains("(1 of 2 cases have 4)");
    let trials = &directory.read_latest_report()["trials"];
    assert_eq!((&trials[0]["key"], &trials[0]["sample"]), (&json!("e/s0@live"), &json!("s0")));
    assert_rounded_fields(
        &trials[0],
        &[("total", "4"), ("pass_rate", "0.25"), ("mean", "0.25"), ("std_dev", "0.4330")],
    );
    assert_eq!(trials[0]["pass_at_k"], json!([0.25, 0.5, 0.75, 1.0]));
    assert_rounded_fields(
        &trials[1],
        &[("scored", "3"), ("passed", "2"), ("failed", "1"), ("na", "1"), ("skipped", "0")],
    );
    assert_eq!(trials[1]["pass_hat_k"], json!([2.0 / 3.0, 1.0 / 3.0, 0.0]));

    let results: Vec<mira::RunResult> = serde_json::from_value(directory.read_latest_report()["cases"].take()).unwrap();
    let aggregates = mira::aggregate_trials(results.iter().rev());
    assert_eq!(&json!(aggregates), trials);
    assert_eq!([0, 2, 5].map(|k| aggregates[0].pass_at_k(k)), [None, Some(0.5), None]);
}

#[test]
fn targets_and_groups_get_means_and_percentiles() {
    let mut directory = TestDirectory::new();
    run_scripted(directory.env("COST", 0.25), "15*P 5*F", &["--group-by", "parity"])
        .assert_output_contains("latency 100ms / 190ms / 200ms   cost $0.2500")
        .assert_output_contains("number   9.500 ± 5.766")
        .assert_output_contains("even   8/10   80.0%   (49.0% to 94.3%)");
    let statistics = &directory.read_latest_report()["statistics"];
    let target = &statistics["targets"][0];
    assert_rounded_fields(&target["latency_ms"], &[("mean", "105"), ("p50", "100"), ("p90", "180"), ("p99", "200")]);
    assert_rounded_fields(&target["scorers"]["letter"], &[("count", "20"), ("mean", "0.75")]);
    assert_eq!(statistics["groups"][1]["group"], "odd");
    assert_rounded_fields(&statistics["groups"][1]["pass_rate"], &[("value", "0.70")]);
}

#[test]
#[ignore = "needs the reference data"]
fn reference_tau_bench_statistics_match_published_values() {
    let mut directory = TestDirectory::new();
    directory
        .run_fixtures("statistics::tau_bench", &[])
        .assert_exit_code(1)
        .assert_output_contains("pass@4 72.0%   pass^4 20.0%");
    let cell = &directory.read_latest_report()["statistics"]["cells"][0];
    assert_rounded_fields(&cell["pass_rate"], &[("value", "0.420000"), ("standard_error", "0.052216")]);
    let published =
        [("0.420000", "0.420000"), ("0.566667", "0.273333"), ("0.660000", "0.220000"), ("0.720000", "0.200000")];
    for (index, (any, all)) in published.into_iter().enumerate() {
        assert_rounded_fields(&cell["repeats"][index], &[("pass_at_k", any), ("pass_hat_k", all)]);
    }

    for first in [2, 0] {
        directory.env("FIRST_TRIAL", first).run_fixtures("statistics::tau_bench", &["--trials", "2"]);
    }
    let halves = directory
        .run_mira(&["compare", &list_run_ids(&directory)[1], "--format", "json"])
        .assert_exit_code(0)
        .parse_json();
    assert_rounded_fields(&halves["overall"], &[("difference", "0.020000"), ("standard_error", "0.045085")]);
    assert_eq!(halves["overall"]["finding"], "undecided");
}

#[test]
#[ignore = "needs the reference data"]
fn reference_gsm8k_differences_match_the_published_ones() {
    let directory = TestDirectory::new();
    directory.run_fixtures("statistics::gsm8k", &["-q"]).assert_exit_code(1);
    let cells = &directory.read_latest_report()["statistics"]["cells"];
    for (index, (correct_count, error)) in
        [("515", "0.013438"), ("458", "0.013114"), ("742", "0.013664")].iter().enumerate()
    {
        assert_rounded_fields(&cells[index], &[("passed", correct_count)]);
        assert_rounded_fields(&cells[index]["pass_rate"], &[("standard_error", error)]);
    }
    for (a, b, flips, [difference, error, low, high]) in [
        ("6b_verification", "175b_verification", [306, 79], ["0.172100", "0.014106", "0.1445", "0.1997"]),
        ("175b_finetuning", "6b_verification", [209, 152], ["0.043215", "0.014361", "0.0151", "0.0714"]),
    ] {
        let output = directory
            .run_mira(&["compare", a, b, "--format", "json"])
            .assert_output_contains(&format!("{b} is better than {a}: "));
        let comparison = output.assert_exit_code(0).parse_json();
        let expected = [("difference", difference), ("standard_error", error), ("low", low), ("high", high)];
        assert_rounded_fields(&comparison["cells"][0], &expected);
        assert_eq!(["fixed", "regressed"].map(|list| comparison[list].as_array().unwrap().len()), flips);
    }
}
