//! `mira.toml` under `cargo test`.

use mira_tests::provider::MockProvider;

use super::HarnessPackage;

#[test]
fn gate_of_the_configuration_is_one_test_per_target() {
    let package = HarnessPackage::new();
    package.write("mira.toml", "[[gates]]\nrule = 'max(latency_ms) <= 50'\nevals = 'hello'");
    assert_eq!(package.list_tests(&["greet", "--skip", "greet_more"]), ["greet::@sim"]);
    package
        .run_tests(&["--exact", "greet::@sim"])
        .assert_exit_code(101)
        .assert_output_contains("the gate `max(latency_ms) <= 50` does not hold");
    package.run_tests(&["--exact", "greet::naps@sim"]).assert_exit_code(0);

    package.write("mira.toml", "[[gates]]\nrule = 'max(latency_ms) >= 50'\nevals = 'hello'");
    package.run_as_nextest("greet::@sim").assert_exit_code(0);
}

#[test]
fn timeout_of_the_configuration_applies() {
    let package = HarnessPackage::new();
    package.write("mira.toml", "[targets.sim]\ntimeout = 0.01");
    package
        .run_tests(&["--exact", "greet::naps@sim"])
        .assert_exit_code(101)
        .assert_output_contains("timed out after 10ms");
}

#[test]
fn invalid_configuration_fails_before_any_call() {
    let package = HarnessPackage::new();
    package.write("mira.toml", "[[gates]]\nrule = 'pass_rate >= 90'");
    package
        .run_tests(&["greet"])
        .assert_exit_code(101)
        .assert_output_contains("mira.toml:2: this figure is from 0 to 1");
    assert_eq!(package.count_calls(), 0);
}

#[test]
fn cost_cap_holds_under_cargo_test_and_across_the_processes_of_nextest() {
    let provider = MockProvider::start(|request| request.respond_with_text("42"));
    let mut package = HarnessPackage::new();
    // A call costs $0.10.
    package.write("mira.toml", "max_cost = 0.3");
    package
        .write("rows.jsonl", (0..8).map(|n| format!("{{\"id\": \"s{n}\", \"input\": \"?\"}}\n")).collect::<String>());
    package.env("DATASET", "rows.jsonl").env("PROVIDER_URL", provider.url()).env("MIRA_LIVE", 1);

    package.run_tests(&["large"]).assert_exit_code(101).assert_output_contains("the budget of $0.3 ran out");
    assert_eq!(provider.requests().len(), 3);

    let exit_codes = (0..8).map(|n| package.run_as_nextest(&format!("large::s{n}@paid")).exit_code.unwrap());
    assert_eq!(exit_codes.collect::<Vec<_>>(), [0, 0, 0, 101, 101, 101, 101, 101]);
    assert_eq!(provider.requests().len(), 6);
}
