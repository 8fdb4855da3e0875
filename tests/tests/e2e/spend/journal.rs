//! The call journal: no call is paid for twice.

use super::*;

#[test]
fn retried_trial_continues_from_its_last_paid_call() {
    let provider = MockProvider::start(|request| match request.index {
        3 | 7 => build_error_response(500, "server_error"),
        _ => respond_slowly(request),
    });
    let directory = create_directory(&provider, 1, 10);
    directory.run_fixtures("spend::agent", &[]).assert_exit_code(0);
    let turns: Vec<_> = provider.requests().iter().map(get_turn_index).collect();
    assert_eq!(turns, [0, 1, 2, 3, 3, 4, 5, 6, 6, 7, 8, 9]);
    let case = read_first_case(&directory);
    assert_eq!((&case["retries"], &case["transcript"]["usage"]["input_tokens"]), (&json!(2), &json!(1000)));
    assert!(case["transcript"]["timing"]["duration_ms"].as_u64() >= Some(50), "reused calls keep their latency");
    assert_eq!(read_paid_call_count(&directory), 10);
}

#[test]
fn recording_of_a_retried_trial_includes_its_reused_calls() {
    let provider = MockProvider::start(|request| match request.index {
        2 => build_error_response(500, "server_error"),
        _ => respond_slowly(request),
    });
    let directory = create_directory(&provider, 1, 4);
    directory.run_fixtures("spend::agent", &["--record"]).assert_exit_code(0);
    directory.run_fixtures("spend::agent", &["--replay"]).assert_exit_code(0);
    assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (5, 0));
}

#[test]
fn trials_of_one_case_and_separate_runs_share_no_calls() {
    let provider = MockProvider::start(respond_slowly);
    let directory = create_directory(&provider, 1, 2);
    for _ in 0..2 {
        directory.run_fixtures("spend::judged", &["--trials", "2", "-j", "1"]).assert_exit_code(0);
    }
    assert_eq!(provider.requests().len(), 2 * 2 * 3);
}

#[test]
fn scoring_again_pays_no_judge_twice() {
    let provider = MockProvider::start(respond_slowly);
    let directory = create_directory(&provider, 3, 1);
    directory.run_fixtures("spend::judged", &[]).assert_exit_code(0);
    for _ in 0..2 {
        directory.run_mira(&["score"]).assert_exit_code(0);
        assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (6, 0));
    }
}

#[test]
fn judge_without_a_verdict_is_called_again_on_resume() {
    let provider = MockProvider::start(|request| match request.index {
        1 => request.respond_with_text("I cannot say."),
        _ => respond_slowly(request),
    });
    let directory = create_directory(&provider, 1, 1);
    directory.run_fixtures("spend::judged", &[]).assert_exit_code(5);
    directory.run_fixtures("spend::judged", &["--resume", "latest"]).assert_exit_code(0);
    assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (3, 3));
}

#[test]
fn judge_that_the_cap_cuts_off_runs_on_resume_without_its_subject() {
    let provider = MockProvider::start(respond_slowly);
    let directory = create_directory(&provider, 1, 2);
    directory.run_fixtures("spend::judged", &["--max-cost", "0.2"]).assert_exit_code(5);
    directory.run_fixtures("spend::judged", &["--resume", "latest", "--max-cost", "1"]).assert_exit_code(0);
    assert_eq!((provider.requests().len(), read_paid_call_count(&directory)), (3, 3));
}
