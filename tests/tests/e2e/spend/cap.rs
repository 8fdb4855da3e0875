//! `--max-cost`, and the pricing of tokens that a subject reports.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::*;
use crate::support::{CommandOutput, STUDY_BINARY, build_study_command};

#[test]
fn cap_holds_at_any_concurrency_and_cuts_off_few_trials() {
    for concurrency in ["1", "8", "64", "256"] {
        let provider = MockProvider::start(respond_slowly);
        let directory = create_directory(&provider, 300, 10);
        directory.run_fixtures("spend::agent", &["--max-cost", "12.5", "-j", concurrency]).assert_exit_code(5);
        assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (125, 125), "-j {concurrency}");
        assert_eq!(read_verdict_counts(&directory), [12, 0, 1], "-j {concurrency}");
    }
}

#[test]
fn cap_ends_an_agent_that_loops_and_ignores_errors() {
    let provider = MockProvider::start(respond_slowly);
    let directory = create_directory(&provider, 1, 0);
    directory
        .run_fixtures("spend::runaway", &["--max-cost", "1"])
        .assert_exit_code(5)
        .assert_output_contains("the run reached its cost cap of $1");
    assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (10, 10));
}

#[test]
fn resume_gets_the_rest_of_the_cap_or_as_much_more_as_the_flag_gives() {
    let provider = MockProvider::start(respond_slowly);
    let directory = create_directory(&provider, 4, 8);
    let steps: [(&[&str], _, _); 4] = [
        (&["--max-cost", "2"], 5, 20),
        (&["--resume", "latest"], 5, 20),
        (&["--resume", "latest", "--max-cost", "0.5"], 5, 25),
        (&["--resume", "latest", "--max-cost", "9"], 0, 32),
    ];
    for (args, exit_code, call_count) in steps {
        directory.run_fixtures("spend::agent", args).assert_exit_code(exit_code);
        assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (call_count, call_count), "{args:?}");
    }
}

#[test]
fn configured_cap_is_a_default_that_resume_does_not_renew() {
    let provider = MockProvider::start(respond_slowly);
    let directory = create_directory(&provider, 10, 3);
    directory.write("mira.toml", "max_cost = 0.5\n");
    directory.run_fixtures("spend::agent", &[]).assert_exit_code(5);
    directory.run_fixtures("spend::agent", &["--resume", "latest"]).assert_exit_code(5);
    assert_eq!(provider.requests().len(), 5);
    directory.run_fixtures("spend::agent", &["--max-cost", "3"]).assert_exit_code(0);
    directory.write("mira.toml", "max_cost = 0\n");
    directory
        .run_fixtures("spend::agent", &[])
        .assert_exit_code(2)
        .assert_output_contains("mira.toml:1: expected an amount of US dollars above 0");
}

#[test]
fn studies_in_separate_processes_share_one_cap() {
    let provider = MockProvider::start(respond_slowly);
    let directory = create_directory(&provider, 3, 50);
    let studies = ["s0", "s1", "s2"].map(|sample| {
        let mut command = directory.build_command(STUDY_BINARY);
        let mut study = command.arg("spend::agent").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let meter = json!({"journal_directory": directory.path("journal"), "trial_name": sample, "max_cost_usd": 2});
        let params = json!({"eval": "agent", "sample": sample, "target": "model", "meter": meter});
        writeln!(study.stdin.as_ref().unwrap(), "{}", json!({"id": 1, "method": "run", "params": params})).unwrap();
        (BufReader::new(study.stdout.take().unwrap()), study)
    });
    for (output, mut study) in studies {
        let mut messages = output.lines().filter_map(|line| serde_json::from_str::<Value>(&line.unwrap()).ok());
        let response = messages.find(|message| message["id"] == 1).unwrap();
        assert_eq!(response["result"]["transcript"]["error_code"], "budget");
        study.wait().unwrap();
    }
    assert_eq!(provider.requests().len(), 20);
}

#[test]
fn unpriced_model_whose_calls_time_out_stops_a_capped_run() {
    let provider = MockProvider::start(|_| {
        loop {
            std::thread::park();
        }
    });
    let mut directory = create_directory(&provider, 20, 1);
    directory
        .env("TEST_PRICE", "none")
        .run_fixtures("spend::agent", &["--max-cost", "5", "--idle-timeout", "0.2"])
        .assert_exit_code(2)
        .assert_output_contains("a model call of `model` has no known price");
    assert_eq!(directory.read_latest_report()["summary"]["cost_unknown"], 1);
}

#[test]
fn price_added_before_resume_applies_to_earlier_trials() {
    let provider = MockProvider::start(respond_slowly);
    let mut directory = create_directory(&provider, 5, 1);
    directory.env("TEST_PRICE", "none").run_fixtures("spend::agent", &["--max-cost", "5"]).assert_exit_code(2);
    directory.write("mira.toml", "[targets.model]\nprice = { input = 1000, output = 0 }\n");
    directory.run_fixtures("spend::agent", &["--resume", "latest"]).assert_exit_code(0);
    assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (5, 5));
    assert_eq!(directory.read_latest_report()["summary"]["cost_unknown"].as_u64().unwrap_or(0), 0);
}

/// Checks a study whose 20 trials on the target `model` each report 40 million tokens, under `cost_within(1000)`.
fn check_reported_tokens(directory: &TestDirectory, study_command: &str) {
    let run = |args: &[&str]| -> CommandOutput {
        directory.run_mira(&[&["run", "--study-cmd", study_command], args].concat())
    };
    run(&[]).assert_exit_code(1);
    assert_eq!(read_verdict_counts(directory), [0, 20, 0]);
    assert_eq!(directory.read_latest_report()["summary"]["cost_unknown"], 20);
    directory.write("mira.toml", "[targets.model]\nprice = { input = 20, output = 0 }\n");
    run(&["--max-cost", "2000", "-j", "64"]).assert_exit_code(5);
    assert_eq!(read_verdict_counts(directory), [3, 0, 0]);
    assert_eq!(directory.read_latest_report()["summary"]["spend_usd"], 2400.0);
    run(&["--max-trial-cost", "799"]).assert_exit_code(1).assert_output_contains("reached its limit of $799");
}

#[test]
fn tokens_reported_by_a_closure_are_priced_or_unknown() {
    let mut directory = TestDirectory::new();
    directory.env("TEST_PRICE", "none").env("TEST_SAMPLES", 20);
    check_reported_tokens(&directory, &build_study_command("spend::reported"));
}

#[test]
#[ignore = "needs Python"]
fn tokens_reported_by_a_python_study_are_priced_or_unknown() {
    let mut directory = TestDirectory::new();
    directory.env("PYTHONPATH", crate::support::get_repository_root().join("sdks/python/src").display());
    directory.write("study.py", include_str!("reported_tokens.py"));
    check_reported_tokens(&directory, "python3 study.py");
}
