//! Tests of the tool call scorers.

use mira::scorer::*;
use mira::{Sample, Transcript};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{
    assert_contains_all, build_tool_call_transcript, create_seeded_config, score_sample, score_transcript,
};

fn create_search_call(query: &str) -> (&'static str, Value) {
    ("search", json!({"q": query, "limit": 5}))
}

fn create_expected_search(query: &str) -> ExpectedCall {
    ExpectedCall::new("search").with_arguments(json!({"q": query}))
}

#[test]
fn argument_mismatch_reports_json_pointer() {
    let expected_calls = ExpectedCall::new("search").with_arguments(json!({"q": "b", "limit": 9}));
    let score = score_transcript(
        &*tool_calls_match(Order::Any, [expected_calls]),
        &build_tool_call_transcript([create_search_call("a"), create_search_call("b")]),
    );
    assert_contains_all(score.reason, &[r#"expected search with 9 at "/limit""#, "found 5 there in call 2"]);
}

#[test]
fn matching_in_any_order_is_not_greedy() {
    let scorer = tool_calls_match(Order::Any, ["search".into(), create_expected_search("a")]);
    assert!(
        score_transcript(&*scorer, &build_tool_call_transcript([create_search_call("a"), create_search_call("b")]))
            .pass
    );
    let score = score_transcript(&*scorer, &build_tool_call_transcript([create_search_call("a")]));
    assert_contains_all(score.reason, &[r#"expected search({"q":"a"}) (number 2 of 2"#, r#""limit":5"#]);
}

#[test]
fn any_order_matches_nested_values_and_equivalent_numbers() {
    let actual = build_tool_call_transcript([
        ("f", json!({"a": {"b": [3.0, null], "c": 1}, "d": -0.0})),
        ("f", json!({"a": {"b": []}})),
    ]);
    let passes = |arguments: Value| {
        let scorer = tool_calls_match(Order::Any, [ExpectedCall::new("f").with_arguments(arguments)]);
        score_transcript(&*scorer, &actual).pass
    };
    assert!(passes(json!({"a": {"b": [3, null]}, "d": 0})) && passes(json!({"a": {"b": []}})) && passes(json!({})));
    assert!(!passes(json!({"a": {"b": [3]}})) && !passes(json!({"c": 1})) && !passes(json!({"d": "0"})));
}

#[test]
fn each_order_accepts_its_documented_sequences() {
    let passes = |expected_calls: &[&str], actual: &[&str]| {
        let actual =
            Transcript { tool_calls: actual.iter().map(|name| name.to_string()).collect(), ..Transcript::default() };
        let orders = [Order::Exact, Order::InOrder, Order::Any];
        orders.map(|order| score_transcript(&*tool_calls_match(order, expected_calls.iter().copied()), &actual).pass)
    };
    assert_eq!(passes(&["a", "b"], &["a", "b"]), [true, true, true]);
    assert_eq!(passes(&["a", "b"], &["a", "b", "c"]), [false, true, true]);
    assert_eq!(passes(&["a", "b"], &["b", "c", "a"]), [false, false, true]);
    assert_eq!(passes(&["a", "a"], &["a", "b"]), [false, false, false]);
    assert_eq!(passes(&[], &["a"]), [false, false, false]);
    assert_eq!(passes(&[], &[]), [true, true, true]);
}

#[test]
fn the_expected_calls_can_come_from_the_sample() {
    let graded = |expected: Value| {
        let sample = Sample::new("s", "?").expected(expected);
        score_sample(
            &*tool_calls_match_expected(Order::Exact),
            &sample,
            &build_tool_call_transcript([create_search_call("a"), ("book", json!({}))]),
        )
    };
    assert!(graded(json!([{"name": "search", "arguments": {"limit": 5.0}}, "book"])).pass);
    assert!(graded(json!(r#"["search", "book"]"#)).pass);
    assert_contains_all(graded(json!(["search", "pay"])).reason, &["expected pay as call 2", "book"]);
    assert!(graded(json!([{"name": "search", "args": {"q": "b"}}, "book"])).unchecked);
}

#[test]
fn thousands_of_calls_are_matched() {
    let queries: Vec<_> = (0..5000).map(|number| number.to_string()).collect();
    let actual = build_tool_call_transcript(queries.iter().map(|query| create_search_call(query)));
    let expected_calls = std::iter::repeat_n("search".into(), 4990)
        .chain(queries[..10].iter().map(|query| create_expected_search(query)));
    assert!(score_transcript(&*tool_calls_match(Order::Any, expected_calls), &actual).pass);
}

#[test]
fn forbidden_call_in_subagent_is_detected() {
    let mut transcript = build_tool_call_transcript([("delegate", json!({}))]);
    let subagent = build_tool_call_transcript([("bash", json!({"command": "rm -r build"}))]).trajectory.unwrap();
    transcript.trajectory.as_mut().unwrap().subagent_trajectories.push(subagent);
    let passes = |scorer: Box<dyn Scorer>| score_transcript(&*scorer, &transcript).pass;
    assert!(!passes(tool_not_called("bash")) && !passes(not(tool_arg_matches("bash", "/command", "^rm "))));
    assert!(passes(tool_called("bash")) && !passes(tools_used_exactly(["delegate"])) && !passes(tool_calls_within(1)));
}

#[test]
fn absence_checks_fail_when_only_call_count_is_known() {
    let transcript = Transcript { tool_calls_count: 2, ..Transcript::default() };
    for scorer in [tool_not_called("bash"), not(tool_called("bash")), tools_used_exactly([""; 0])] {
        let score = score_transcript(&*scorer, &transcript);
        assert!(score.failed() && score.reason.contains("counted 2 tool calls but named 0"), "{score:?}");
    }
}

/// Brute-force matcher. A call is a tool and a bit set, and matches if it has the expected tool and all expected bits.
fn has_assignment(expected_calls: &[(bool, u8)], actual: &[(bool, u8)]) -> bool {
    let Some(((tool, flags), rest)) = expected_calls.split_first() else { return true };
    (0..actual.len()).any(|index| {
        actual[index].0 == *tool
            && actual[index].1 & flags == *flags
            && has_assignment(rest, &[&actual[..index], &actual[index + 1..]].concat())
    })
}

fn decode_call(&(tool, flags): &(bool, u8)) -> (&'static str, Value) {
    let arguments = (0..4).filter(|bit| flags >> bit & 1 == 1).map(|bit| (bit.to_string(), true)).collect();
    (if tool { "read" } else { "write" }, arguments)
}

proptest! {
    #![proptest_config(create_seeded_config(1000))]

    #[test]
    fn any_order_agrees_with_brute_force_matcher(
        expected_calls in vec((prop::bool::weighted(0.9), prop::sample::select(vec![0_u8, 1, 2, 4, 8, 3, 12])), 1..6),
        actual in vec((prop::bool::weighted(0.9), 0_u8..16), 3..7),
    ) {
        let expected = expected_calls.iter().map(decode_call).map(|(name, arguments)| ExpectedCall::new(name).with_arguments(arguments));
        let score = score_transcript(&*tool_calls_match(Order::Any, expected), &build_tool_call_transcript(actual.iter().map(decode_call)));
        prop_assert_eq!(score.pass, has_assignment(&expected_calls, &actual));
    }
}
