//! Invariants of all built-in scorers: unique names, load-time validation, bounded reasons and missing evidence.

use std::collections::BTreeSet;

use mira::scorer::*;
use mira::{Sample, Transcript};
use serde_json::json;

use crate::support::{assert_contains_all, build_tool_call_transcript, score_sample, score_transcript};

/// Returns every parameterized scorer, constructed from `text` and `number`.
fn create_parameterized_scorers(text: &str, number: u8) -> Vec<Box<dyn Scorer>> {
    let (count, fraction) = (usize::from(number), f64::from(number) / 10.0);
    vec![
        contains(text),
        not_contains(text),
        equals(text),
        regex(text),
        json_field_equals("key", text),
        json_subset(text),
        tool_called(text),
        tool_not_called(text),
        tools_used_exactly([text]),
        tool_called_before("first", text),
        tool_called_with("tool", "/q", text),
        tool_arg_matches("tool", "/q", text),
        observation_contains("tool", text),
        tool_calls_match(Order::Any, [ExpectedCall::new("tool").with_arguments(json!({"q": text}))]),
        file_exists(text),
        file_contains("file", text),
        tool_calls_within(count),
        steps_within(count),
        turns_within(count),
        tokens_within(number.into()),
        output_tokens_within(number.into()),
        latency_within(number.into()),
        ttft_within(number.into()),
        cost_within(fraction),
        metric_within("metric", fraction),
        metric_at_least("metric", fraction),
        matches_number_within(fraction),
        token_f1(fraction),
        edit_similarity(fraction),
        all_of("group", vec![contains(text)]),
        any_of("group", vec![contains(text)]),
        not(contains(text)),
        advisory(contains(text)),
        extract(text, succeeded()),
    ]
}

#[test]
fn a_changed_parameter_changes_the_name() {
    let long = "long ".repeat(100);
    let sets = [
        create_parameterized_scorers("a", 1),
        create_parameterized_scorers(&format!("{long}a"), 2),
        create_parameterized_scorers(&format!("{long}b"), 3),
    ];
    let names: Vec<_> = sets.iter().flatten().map(|scorer| scorer.name()).collect();
    assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
    assert!(names.iter().all(|name| name.len() < 200));
    assert_eq!(names[0], r#"contains("a")"#);
}

#[test]
fn invalid_parameters_are_rejected_at_load_time() {
    for (scorer, cause) in [
        (regex("a("), "unclosed group"),
        (tool_arg_matches("tool", "/q", "["), "unclosed character class"),
        (tool_called_with("tool", "city", 1), r#"write "/city""#),
        (tool_called_with("tool", "/a~b", 1), "~0"),
        (produced_modality("picture"), "image"),
        (cost_within(f64::NAN), "0 or more"),
        (matches_number_within(-1.0), "0 or more"),
        (metric_at_least("recall", f64::NAN), "NaN"),
        (token_f1(80.0), "from 0 to 1"),
        (edit_similarity(f64::NAN), "from 0 to 1"),
        (extract("(", succeeded()), "unclosed group"),
        (all_of("nothing", vec![]), "no scorers"),
        (any_of("nothing", vec![]), "no scorers"),
    ] {
        let name = scorer.name();
        let nested = all_of("outer", vec![succeeded(), not(advisory(extract(".", scorer)))]);
        assert_contains_all(nested.check().unwrap_err(), &[&name, cause]);
    }
    assert!(create_parameterized_scorers("a", 1).iter().all(|scorer| scorer.check().is_ok()));
}

#[test]
fn reason_length_is_bounded_for_megabyte_input() {
    let long = "word 1,2 é ".repeat(90_000);
    let mut transcript = build_tool_call_transcript([("tool", json!({"q": long}))]);
    transcript.final_response = long.clone();
    transcript.files.insert("file".to_owned(), long);
    let sample = Sample::new("s", "?").expected("B 7");
    let plain = [matches_expected(), contains_expected(), matches_number(), json_valid(), not_contains("word")];
    for scorer in create_parameterized_scorers("absent", 9).into_iter().chain(plain) {
        let score = score_sample(&*scorer, &sample, &transcript);
        assert!((1..1000).contains(&score.reason.len()), "{}: {} bytes", score.scorer, score.reason.len());
    }
    assert!(score_sample(&*multiple_choice(), &sample.expected("B"), &transcript).reason.len() < 1000);
}

#[test]
fn an_unknown_cost_fails_and_names_the_setting() {
    let mut transcript = Transcript::default();
    transcript.usage.cost_usd = 0.1 + 0.2;
    assert!(score_transcript(&*cost_within(0.3), &transcript).pass);
    assert_eq!(score_transcript(&*cost_within(0.25), &transcript).reason, "expected at most $0.25, found $0.3");
    transcript.cost_unknown = true;
    let score = score_transcript(&*cost_within(100.0), &transcript);
    assert!(score.failed());
    assert_contains_all(score.reason, &["Target::price", r#"[targets."LABEL"]"#, "mira.toml"]);
}

#[test]
fn missing_metric_or_file_reason_lists_available_names() {
    let mut transcript = Transcript::default().with_metric("recall", 0.5);
    transcript.files.insert("src/lib.rs".to_owned(), "fn add".to_owned());
    assert_contains_all(
        score_transcript(&*metric_at_least("recal", 0.1), &transcript).reason,
        &["\"recal\"", ": recall"],
    );
    assert_contains_all(score_transcript(&*file_exists("lib.rs"), &transcript).reason, &["\"lib.rs\"", "src/lib.rs"]);
    assert!(score_transcript(&*file_contains("./src/lib.rs", "add"), &transcript).pass);
    assert!(score_transcript(&*not(file_exists("lib.rs")), &transcript).pass);
}
