//! `cargo mira`, the test harness and `Runner` reach the same verdicts, and none of them passes without evidence.

use serde_json::{Value, json};

use crate::project::build_package_table;
use crate::support::{CommandOutput, TestDirectory};

const SCENARIO_BINARY: &str = env!("CARGO_BIN_EXE_scenario");

fn create_scenario_directory(scenario: &Value, has_key: bool) -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.write("Cargo.toml", build_package_table("scenario", "2024"));
    directory.write("src/lib.rs", "");
    let (root, target) = (directory.path(""), directory.path("target"));
    directory.env("CARGO_MANIFEST_DIR", root.display()).env("CARGO_TARGET_DIR", target.display());
    directory.env("SCENARIO", scenario).env("SCENARIO_API_KEY", if has_key { "made-up" } else { "" });
    directory
}

fn generate_scenario(random: &mut fastrand::Rng) -> Value {
    let behaviors = ["pass", "pass", "pass", "pass", "pass", "pass", "fail", "judge_outage", "outage"];
    let (trial_count, behavior_count) = (random.usize(1..=3), random.usize(6..=behaviors.len()));
    let samples: Vec<Vec<_>> = (0..random.usize(1..=4))
        .map(|_| (0..trial_count).map(|_| behaviors[random.usize(..behavior_count)]).collect())
        .collect();
    json!({
        "samples": samples,
        "must_pass_count": random.usize(..4) / 3,
        "min_pass_rate": random.bool().then(|| [0.3, 0.5, 0.9][random.usize(..3)]),
        "min_passing_trials": (random.u8(..3) == 0).then(|| random.usize(1..=3)),
        "is_paid": random.bool(),
        "has_keyless_judge": random.u8(..5) == 0,
    })
}

/// Returns the parts of a JSON report that must not depend on the host.
fn extract_verdicts(report: &Value) -> Value {
    let trials = report["cases"].as_array().unwrap().iter();
    let trials: Vec<_> = trials.map(|trial| json!([trial["sample"], trial["trial"], trial["passed"]])).collect();
    let counts = ["passed", "failed", "na", "skipped"].map(|name| &report["summary"][name]);
    let problems = report["problems"].as_array().cloned().unwrap_or_default();
    json!({"trials": trials, "counts": counts, "problems": problems})
}

/// An independent model of the gates: whether `scenario` passes when every outage counts as a failure.
fn passes_with_outages_as_failures(scenario: &Value) -> bool {
    let samples = scenario["samples"].as_array().unwrap();
    let passes_case = |trials: &Value| {
        let trials = trials.as_array().unwrap();
        let required = scenario["min_passing_trials"].as_u64().map_or(trials.len(), |count| count as usize);
        trials.iter().filter(|behavior| *behavior == "pass").count() >= required
    };
    let pass_rate = samples.iter().filter(|trials| passes_case(trials)).count() as f64 / samples.len() as f64;
    pass_rate >= scenario["min_pass_rate"].as_f64().unwrap_or(1.0)
        && samples.iter().take(scenario["must_pass_count"].as_u64().unwrap() as usize).all(passes_case)
}

#[test]
fn hosts_agree_and_exit_zero_only_with_evidence_or_without_keys() {
    let (mut random, mut exit_codes) = (fastrand::Rng::with_seed(14), std::collections::BTreeSet::new());
    for _ in 0..60 {
        let (scenario, has_key) = (generate_scenario(&mut random), random.u8(..4) > 0);
        let mut directory = create_scenario_directory(&scenario, has_key);
        directory.env("MIRA_LIVE", 1);
        let run_scenario =
            |args: &[&str]| CommandOutput::from_command(directory.build_command(SCENARIO_BINARY).args(args));

        let runner = run_scenario(&["--runner"]);
        let (exit_code, expected) = (runner.exit_code.unwrap(), extract_verdicts(&runner.parse_json()));
        run_scenario(&["--test-threads=1"]).assert_exit_code(if exit_code == 0 { 0 } else { 101 });
        let harness_report = directory.run_mira(&["report", "--format", "json"]).parse_json();
        assert_eq!(extract_verdicts(&harness_report), expected, "the harness, on {scenario}");
        let study = format!("'{SCENARIO_BINARY}' --mira-study");
        directory.run_mira(&["run", "--study-cmd", &study, "-j", "1"]).assert_exit_code(exit_code);
        assert_eq!(extract_verdicts(&directory.read_latest_report()), expected, "cargo mira, on {scenario}");

        let lacks_key = (scenario["is_paid"] == true && !has_key) || scenario["has_keyless_judge"] == true;
        if exit_code == 0 && lacks_key {
            assert_eq!((&expected["counts"][0], &expected["counts"][1]), (&json!(0), &json!(0)), "{scenario}");
            directory.run_mira(&["run", "--study-cmd", &study, "--min-pass-rate", "0.1"]).assert_exit_code(5);
        } else if exit_code == 0 {
            assert!(expected["counts"][0] != 0 && passes_with_outages_as_failures(&scenario), "{scenario}");
        }
        exit_codes.insert(exit_code);
    }
    assert_eq!(exit_codes, [0, 1, 2, 5].into());
}

#[test]
fn runner_calls_a_paid_target_only_on_request() {
    let scenario = json!({"samples": [["pass"]], "must_pass_count": 0, "is_paid": true, "has_keyless_judge": false});
    let run_runner = |directory: &TestDirectory| {
        CommandOutput::from_command(directory.build_command(SCENARIO_BINARY).arg("--runner"))
    };
    let skipped = run_runner(&create_scenario_directory(&scenario, false)).assert_exit_code(0).parse_json();
    assert_eq!(extract_verdicts(&skipped)["counts"], json!([0, 0, 0, 1]));

    let mut directory = create_scenario_directory(&scenario, true);
    let refused = run_runner(&directory).assert_exit_code(5).assert_output_contains("add `.mode(Mode::Live)`");
    assert_eq!(extract_verdicts(&refused.parse_json())["counts"], json!([0, 0, 0, 1]));
    let live = run_runner(directory.env("MIRA_LIVE", 1)).assert_exit_code(0).parse_json();
    assert_eq!(extract_verdicts(&live)["counts"], json!([1, 0, 0, 0]));
}
