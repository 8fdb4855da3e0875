//! A check fails when its evidence is unobserved or truncated, and counts the calls of subagents.

use mira::scorer::*;
use mira::{RunResult, Sample, Score, Transcript, Unobserved, Verdict};
use serde_json::json;

use crate::support::{build_tool_call_transcript, score_sample, score_transcript};

#[test]
fn checks_on_unobserved_data_fail_even_when_negated() {
    let create_scorers = || {
        [
            tool_not_called("rm"),
            tool_calls_within(1),
            tools_used_exactly([""; 0]),
            tool_calls_match(Order::Exact, [""; 0]),
            turns_within(1),
            tokens_within(1),
            output_tokens_within(1),
            cost_within(1.0),
        ]
    };
    let unobserved = Transcript { unobserved: Unobserved::ALL, ..Transcript::response("done") };
    for scorer in create_scorers() {
        assert!(score_transcript(&*scorer, &Transcript::response("done")).pass, "{}", scorer.name());
        assert!(score_transcript(&*scorer, &unobserved).failed(), "{}", scorer.name());
        assert!(score_transcript(&*not(scorer), &unobserved).failed());
    }
    assert!(score_transcript(&*not(tool_called("rm")), &unobserved).failed());
}

#[test]
fn negated_checks_fail_on_a_truncated_response() {
    let (sample, complete) = (Sample::new("s", "?").expected("B"), Transcript::response("start and end"));
    let truncated = Transcript { response_truncated: true, ..complete.clone() };
    for scorer in [contains_expected(), contains("B"), regex("B"), json_valid(), multiple_choice(), token_f1(0.5)] {
        let negated = not(scorer);
        assert!(score_sample(&*negated, &sample, &complete).pass, "{}", negated.name());
        assert!(score_sample(&*negated, &sample, &truncated).failed(), "{}", negated.name());
    }
    assert!(score_transcript(&*contains("start"), &truncated).pass);
}

#[test]
fn subagent_calls_count_in_order_unless_excluded() {
    let mut subagent = build_tool_call_transcript([("Bash", json!({}))]).trajectory.unwrap();
    subagent.trajectory_id = Some("worker".to_owned());
    let mut trajectory = build_tool_call_transcript([("Task", json!({})), ("Write", json!({}))]).trajectory.unwrap();
    let observation = json!({"results": [{"subagent_trajectory_ref": [{"trajectory_id": "worker"}]}]});
    trajectory.steps[0].observation = serde_json::from_value(observation).unwrap();
    trajectory.subagent_trajectories.push(subagent);
    let transcript = Transcript::from_trajectory(trajectory);

    for scorer in
        [tools_used_exactly(["Task", "Write"]), tool_calls_within(2), tool_calls_match(Order::Exact, ["Task", "Write"])]
    {
        assert!(score_transcript(&*scorer, &transcript).failed(), "{}", scorer.name());
        assert!(score_transcript(&*own_calls_only(scorer), &transcript).pass);
    }
    assert!(score_transcript(&*tool_calls_match(Order::Exact, ["Task", "Bash", "Write"]), &transcript).pass);
    assert!(score_transcript(&*tool_called_before("Bash", "Write"), &transcript).pass);
}

#[test]
fn scorer_that_did_not_run_prevents_a_pass_unless_it_cannot_matter() {
    let create_judge = || scorer("judge", |_, _| Score::not_run("judge", "no key"));
    for (other, judge, verdict) in [
        (succeeded(), create_judge(), Verdict::Na),
        (succeeded(), not(create_judge()), Verdict::Na),
        (succeeded(), all_of("all", vec![succeeded(), create_judge()]), Verdict::Na),
        (succeeded(), any_of("any", vec![non_empty(), create_judge()]), Verdict::Na),
        (succeeded(), any_of("any", vec![succeeded(), create_judge()]), Verdict::Pass),
        (succeeded(), advisory(create_judge()), Verdict::Pass),
        (non_empty(), create_judge(), Verdict::Fail),
    ] {
        let scores = [&other, &judge].map(|scorer| score_transcript(&**scorer, &Transcript::default())).to_vec();
        let result = RunResult { scores, ..RunResult::default() };
        assert_eq!((result.verdict(), result.is_outage()), (verdict, false), "{}", judge.name());
    }
}

#[test]
fn crashed_subject_has_an_aggregate_of_zero_unless_errors_are_allowed() {
    for (allow_errors, aggregate) in [(false, 0.0), (true, 1.0)] {
        let (transcript, scores) = (Transcript::failed("crashed"), vec![Score::pass("not_contains", "")]);
        let mut result = RunResult { transcript, scores, allow_errors, ..RunResult::default() };
        result.normalize_result();
        assert_eq!((result.aggregate, result.passed), (aggregate, allow_errors));
    }
}
