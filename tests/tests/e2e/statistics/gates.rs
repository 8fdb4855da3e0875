//! Gate rules from `--gate`, `mira.toml` and the eval.

use serde_json::{Value, json};

use super::{ROWS_FIXTURE, list_problems, list_run_ids, run_scripted};
use crate::support::{TestDirectory, get_repository_root};

/// Returns the status and the value of each gate of the latest run.
fn list_gate_results(directory: &TestDirectory) -> Value {
    let report = directory.read_latest_report();
    report["gates"].as_array().unwrap().iter().map(|gate| json!([gate["status"], gate["value"]])).collect()
}

#[test]
fn each_figure_is_computed_on_the_cell() {
    let mut directory = TestDirectory::new();
    let rules = [
        "pass_rate >= 75%",
        "mean(letter) >= 0.75",
        "min(score) > 0",
        "p50(latency_ms) <= 20",
        "p95(latency_ms) <= 30",
        "sum(cost_usd) <= 1",
        "max(number) < 4",
        "pass_rate >= 1 where tag = even",
    ];
    let args: Vec<_> = rules.iter().flat_map(|rule| ["--gate", rule]).collect();
    run_scripted(directory.env("COST", 0.25), "3*P F", &args).assert_exit_code(1);
    let expected = json!([
        ["passed", 0.75],
        ["passed", 0.75],
        ["failed", 0.0],
        ["passed", 20.0],
        ["failed", 40.0],
        ["passed", 1.0],
        ["passed", 3.0],
        ["passed", 1.0]
    ]);
    assert_eq!(list_gate_results(&directory), expected);
    assert_eq!(
        list_problems(&directory),
        ["failed: e@live: the gate `min(score) > 0` does not hold: the value is 0; \
          the gate `p95(latency_ms) <= 30` does not hold: the value is 40"]
    );
    for format in ["md", "junit", "html"] {
        let report = directory.run_mira(&["report", "--format", format]).stdout;
        assert!(report.contains("the value is 40"), "{report}");
    }
}

#[test]
fn gate_tolerates_only_the_failures_that_it_measures() {
    let mut directory = TestDirectory::new();
    for (results, rule, exit_code) in [
        ("3*P F", "mean(cost_usd) <= 1", 1),
        ("3*P F", "mean(letter) >= 0.7", 0),
        ("3*P F", "mean(quality) >= 0.7", 1),
        ("3*P F", "pass_rate >= 0.5 where tag = odd", 0),
        ("3*P F", "pass_rate >= 0.5 where tag = even", 1),
        ("3*P S", "pass_rate >= 0.5", 1),
        ("3*P O", "pass_rate >= 0.7", 0),
        ("3*P O", "pass_rate >= 0.8", 5),
        ("3*P O", "mean(quality) >= 0.7", 5),
        ("4*P", "sum(tokens) <= 100", 5),
        ("4*P", "macro_f1 >= 0.5", 5),
    ] {
        let output = run_scripted(directory.env("QUALITY", 0.8), results, &["--gate", rule, "--max-retries", "0"]);
        assert_eq!(output.exit_code, Some(exit_code), "{results} under {rule}:\n{}", output.combine_streams());
    }
}

#[test]
fn rules_of_the_eval_and_the_configuration_apply_to_score_and_merge() {
    let mut directory = TestDirectory::new();
    directory.env("TARGETS", "x y").env("GATE", "pass_rate >= 0.5");
    directory.write("mira.toml", "[[gates]]\nrule = 'mean(number) <= 3'\nevals = 'e'\ntargets = 'y'\ntag = 'odd'");
    for partition in ["1/2", "2/2"] {
        run_scripted(&mut directory, "7*P F", &["--partition", partition]).assert_exit_code(0);
    }
    let ids = list_run_ids(&directory);
    directory.run_mira(&["merge", &ids[0], &ids[1]]).assert_exit_code(1);
    assert_eq!(list_gate_results(&directory), json!([["passed", 0.875], ["passed", 0.875], ["failed", 4.0]]));

    directory.write("mira.toml", "[[gates]]\nrule = 'mean(number) <= 3'\ntargets = 'y'\ntag = 'even'");
    directory.run_mira(&["score"]).assert_exit_code(0);
    directory.run_mira(&["score", "--gate", "pass_rate > 0.9"]).assert_exit_code(1);
}

#[test]
fn change_rules_compare_with_the_baseline() {
    let mut directory = TestDirectory::new();
    directory.write(
        "mira.toml",
        "[[gates]]\nrule = 'change(mean(cost_usd)) <= 20%'\n[[gates]]\nrule = 'change(mean(quality)) >= -0.125'",
    );
    run_scripted(directory.env("COST", 0.5).env("QUALITY", 0.875), "4*P", &[]).assert_exit_code(0);
    assert_eq!(list_gate_results(&directory), json!([["skipped", null], ["skipped", null]]));
    let args = ["--baseline", &list_run_ids(&directory)[0]];
    run_scripted(directory.env("COST", 0.5625).env("QUALITY", 0.75), "4*P", &args).assert_exit_code(0);
    assert_eq!(list_gate_results(&directory), json!([["passed", 0.125], ["passed", -0.125]]));
    run_scripted(directory.env("COST", 50).env("QUALITY", 0.5), "4*P", &args).assert_exit_code(1);
    assert_eq!(
        list_problems(&directory),
        [
            "failed: e@live: the gate `change(mean(cost_usd)) <= 20%` does not hold: 0.5 → 50 (+9900.0%)",
            "failed: e@live: the gate `change(mean(quality)) >= -0.125` does not hold: 0.875 → 0.5 (-0.375)"
        ]
    );
}

#[test]
fn invalid_gate_is_rejected_before_the_run() {
    let mut directory = TestDirectory::new();
    for (rule, message) in [
        ("quality >= 0.7", "`quality` is not a figure"),
        ("change(pass_rate) >= 0", "add --baseline RUN"),
        ("pass_rate >= 1 where tag = evn", "no sample's tag matches"),
    ] {
        run_scripted(&mut directory, "P", &["--gate", rule]).assert_exit_code(2).assert_output_contains(message);
    }
    directory.write("mira.toml", "[[gates]]\nrule = 'pass_rate >= 1'\nevals = 'e'\ntargets = 'lve'");
    run_scripted(&mut directory, "P", &[]).assert_exit_code(2).assert_output_contains("no target matches");
    assert!(directory.list_runs().is_empty());
    run_scripted(TestDirectory::new().env("GATE", "mean(x)"), "P", &[])
        .assert_exit_code(2)
        .assert_output_contains("the gate `mean(x)` is invalid");
}

#[test]
fn unknown_name_ends_the_run_after_a_few_trials() {
    let mut directory = TestDirectory::new();
    for (results, expected_trial_count) in [("2*P", 2), ("100*P", 5)] {
        run_scripted(&mut directory, results, &["--gate", "mean(leter) >= 0.5", "-j", "1"]).assert_exit_code(2);
        assert_eq!(directory.read_latest_report()["summary"]["scored"], expected_trial_count);
        let errors: Vec<_> =
            list_problems(&directory).into_iter().filter(|problem| problem.starts_with("usage")).collect();
        let expected = "usage: the run: the gate `mean(leter) >= 0.5` names `leter`, which is neither a scorer of `e` nor \
                        a metric that it reported; did you mean `letter`?";
        assert_eq!(errors, [expected]);
    }
}

#[test]
fn gates_of_the_configuration_leave_a_keyless_checkout_green() {
    let directory = TestDirectory::new();
    directory.write("mira.toml", "[[gates]]\nrule = 'mean(cost_usd) <= 1'");
    directory.run_fixtures("models::chat", &[]).assert_exit_code(0);
    directory.run_fixtures("models::chat", &["--gate", "mean(cost_usd) <= 1"]).assert_exit_code(5);
}

#[test]
fn gates_in_the_manual_parse() {
    let manual = std::fs::read_to_string(get_repository_root().join("docs/ci.md")).unwrap();
    let mut directory = TestDirectory::new();
    directory.write("mira.toml", manual.split("```toml").nth(1).unwrap().split("```").next().unwrap());
    run_scripted(directory.env("QUALITY", 0.8), "P", &[]).assert_exit_code(0);
}

#[test]
fn classification_figures_can_be_gated() {
    let mut directory = TestDirectory::new();
    let rows = [("yes", "yes"), ("no", "yes"), ("no", "no"), ("no", "no")];
    let rows = rows.map(|(predicted, expected)| format!("{}\n", json!({"input": predicted, "expected": expected})));
    directory.env("CLASSIFY", 1).write("rows.jsonl", rows.concat());
    let rules = ["accuracy >= 0.75", "precision(yes) >= 1", "f1(no) >= 0.8"];
    directory.run_fixtures(ROWS_FIXTURE, &rules.map(|rule| ["--gate", rule]).concat()).assert_exit_code(0);
    assert_eq!(list_gate_results(&directory), json!([["passed", 0.75], ["passed", 1.0], ["passed", 0.8]]));
    directory.run_fixtures(ROWS_FIXTURE, &["--gate", "recall(yes) > 0.5"]).assert_exit_code(1);
    directory.run_fixtures(ROWS_FIXTURE, &["--gate", "recall(maybe) > 0.5"]).assert_exit_code(5);
}
