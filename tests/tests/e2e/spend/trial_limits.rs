//! The limits of one trial, and of the machine.

use super::*;

#[test]
fn each_limit_ends_and_fails_a_runaway_trial() {
    let limits = [
        (["--max-trial-cost", "0.5"], 5, "$0.5"),
        (["--max-trial-tokens", "300"], 3, "300 tokens"),
        (["--max-trial-calls", "4"], 4, "4 calls"),
    ];
    for (args, call_count, limit) in limits {
        let provider = MockProvider::start(respond_slowly);
        let directory = create_directory(&provider, 2, 50);
        directory
            .run_fixtures("spend::judged", &args)
            .assert_exit_code(1)
            .assert_output_contains(&format!("the trial reached its limit of {limit}; raise it with {}", args[0]));
        assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (2 * call_count, 2 * call_count));
        assert_eq!(read_verdict_counts(&directory), [0, 2, 0]);
    }
}

#[test]
fn default_limit_ends_an_agent_that_ignores_errors() {
    let provider = MockProvider::start(|request| request.respond_with_text("42"));
    let directory = create_directory(&provider, 1, 0);
    directory.run_fixtures("spend::runaway", &[]).assert_exit_code(1).assert_output_contains("limit of 1000 calls");
    assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (1000, 1000));
}

#[test]
fn flag_overrides_the_eval_which_overrides_the_configuration() {
    let provider = MockProvider::start(respond_slowly);
    let mut directory = create_directory(&provider, 1, 5);
    directory.write("mira.toml", "max_trial_calls = 2\n");
    directory.run_fixtures("spend::judged", &[]).assert_exit_code(1).assert_output_contains("limit of 2 calls");
    directory.env("TEST_EVAL_MAX_CALLS", 3);
    directory.run_fixtures("spend::judged", &[]).assert_exit_code(1).assert_output_contains("limit of 3 calls");
    // The judge's call does not count.
    directory.run_fixtures("spend::judged", &["--max-trial-calls", "5"]).assert_exit_code(0);
    assert_eq!(provider.requests().len(), 2 + 3 + 6);
}

#[test]
#[cfg(unix)]
fn trials_wait_for_file_descriptors() {
    use crate::support::{CommandOutput, HOST_BINARY, build_study_command};

    let directory = TestDirectory::new();
    let mut command = directory.build_command("sh");
    command.args(["-c", r#"ulimit -n 256 && exec "$@""#, "sh", HOST_BINARY, "run", "-j", "512", "--max-retries", "0"]);
    CommandOutput::from_command(command.args(["--study-cmd", &build_study_command("spend::programs")]))
        .assert_exit_code(0);
    assert_eq!(read_verdict_counts(&directory), [300, 0, 0]);
}
