//! Tests of scorer descriptions, `assert` fields and the load-time validation of samples.

use mira::scorer::*;
use mira::{Dataset, Eval, EvalBuilder, LocalExecutor, Sample, Transcript, subject_fn};
use proptest::prelude::*;
use serde_json::json;

use crate::support::create_seeded_config;

/// Returns an eval of the JSON Lines `rows` whose subject echoes the input.
fn create_echo_eval(rows: &str) -> EvalBuilder {
    let subject = subject_fn(|sample, _| async move { Transcript::response(sample.prompt()) });
    Eval::new("echo").dataset(Dataset::from_jsonl_str(rows).unwrap()).subject(subject)
}

fn get_load_error(eval: EvalBuilder) -> Option<String> {
    LocalExecutor::new(vec![eval.build()], Default::default()).listing().evals.remove(0).error
}

#[test]
fn missing_expected_column_is_a_load_error_that_names_the_columns() {
    let rows = r#"{"input": "2 + 2?", "solution": "4", "topic": "sums"}"#;
    assert_eq!(
        get_load_error(create_echo_eval(rows).scorer(not(contains_expected()))).unwrap(),
        "the scorer contains_expected cannot work: no sample has an `expected` field (the fields are \"input\", \
         \"solution\", \"topic\"); rename the answer column to `expected`, or set it with `Sample::expected`"
    );
    for scorer in [matches_number(), multiple_choice(), token_f1(0.5), json_subset_expected(), matches_expected()] {
        assert!(get_load_error(create_echo_eval(rows).scorer(scorer)).is_some());
    }
    for scorer in [advisory(matches_expected()), any_of("either", vec![matches_expected(), non_empty()])] {
        assert_eq!(get_load_error(create_echo_eval(rows).scorer(scorer)), None);
    }
}

#[tokio::test]
async fn assert_field_adds_checks_to_its_sample() {
    let checks = [
        json!("contains: Paris, France\nnot_contains(“Rome”); tokens_within(500)"),
        json!(["regex('^\\w+')", {"name": "not", "arguments": [{"name": "contains", "arguments": ["Paris"]}]}]),
        json!(r#"any_of("city", [equals(Oslo), contains("France")])"#),
        json!(" "),
    ];
    let rows = checks.iter().zip(0..).map(|(check, id)| json!({"id": id, "input": "Paris, France", "Assert": check}));
    let rows: Vec<_> = rows.map(|row| row.to_string()).collect();
    let report = mira::Runner::new().add(create_echo_eval(&rows.join("\n")).build()).run().await;
    let verdicts: Vec<_> = report.outcomes.iter().map(|outcome| outcome.verdict().label()).collect();
    assert_eq!(verdicts, ["PASS", "FAIL", "PASS", "N/A"]);
    assert_eq!(
        report.outcomes[1].causes(),
        [r#"assert: not(contains("Paris")): expected it to fail, but it passed: found "Paris""#]
    );
}

#[test]
fn invalid_assert_entry_is_a_load_error_with_its_line() {
    for (check, cause) in [
        ("contians: a", "there is no scorer named \"contians\"; the closest name is `contains`"),
        ("contains", "the arguments of `contains` are (text), but it was given 0"),
        (
            "tokens_within: few",
            "the argument `max` of `tokens_within` is \"few\": invalid type: string \"few\", expected u64",
        ),
        ("token_f1(80)", "the scorer token_f1(80) cannot work: `threshold` is 80, but must be from 0 to 1"),
        (
            "contains(\"a\"",
            "expected a comma or a closing bracket, found \"\"; write a check like contains(\"text\") or contains: text",
        ),
        (
            "not(command_succeeds(\"true\", []))",
            "`command_succeeds` runs a command or calls a model, which a dataset may not request; add it with `.scorer(…)`",
        ),
    ] {
        let rows = format!("{}\n\n{}", json!({"input": "a"}), json!({"id": "b", "input": "b", "assert": check}));
        let expected = format!("the dataset, line 3, the sample \"b\": the scorer assert cannot work: {cause}");
        assert_eq!(get_load_error(create_echo_eval(&rows)), Some(expected));
    }
}

#[test]
fn scorer_names_parse_as_their_own_descriptions() {
    for scorer in [
        matches_number(),
        json_field_equals("a", json!({"b": [1, null]})),
        tool_called_with("search", "/city", true),
        tool_calls_match(Order::InOrder, [ExpectedCall::new("book").with_arguments(json!({"seats": 2}))]),
        tools_used_exactly(["a", "b"]),
        metric_at_least("recall", -0.5),
        classification(["spam", "not spam"]),
        ndcg_at_k(10, 0.5),
        advisory(own_calls_only(extract("\\d+", not(equals("7"))))),
    ] {
        let spec: ScorerSpec = scorer.name().parse().unwrap();
        let decoded: ScorerSpec = serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
        assert_eq!(decoded.build_scorer().unwrap().name(), scorer.name());
    }
}

#[test]
fn every_exported_scorer_function_has_a_description() {
    const CLOSURE_SCORERS: [&str; 4] = ["async_scorer", "extract_with", "model_graded", "scorer"];
    let exports = include_str!("../../src/scorer/mod.rs").split("\npub use ").skip(1);
    let lists = exports.map(|export| export.split(';').next().unwrap().rsplit("::").next().unwrap());
    let names = lists.flat_map(|list| list.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let needs_disabled_feature = |name: &str| {
        (name == "json_schema" && !cfg!(feature = "json-schema"))
            || (name == "embedding_similarity" && !cfg!(feature = "models"))
    };
    let is_unknown = |name: &&str| {
        let error = name.parse::<ScorerSpec>().unwrap().build_scorer().err();
        matches!(error, Some(ScorerSpecError::UnknownName { .. })) && !needs_disabled_feature(name)
    };
    let mut unknown: Vec<_> = names.filter(|name| name.starts_with(char::is_lowercase)).filter(is_unknown).collect();
    unknown.sort_unstable();
    assert_eq!(unknown, CLOSURE_SCORERS);
}

#[cfg(feature = "models")]
#[test]
fn judge_description_builds_the_same_scorer() {
    let judge = json!({"target": {"provider": "anthropic", "model": "m"}, "include": "response", "threshold": 0.7});
    let spec = ScorerSpec { name: "judge".to_owned(), arguments: vec![judge, json!(["It is polite."])] };
    let judge = mira::LlmJudge::claude("m").include(mira::Include::Response).threshold(0.7);
    assert_eq!(spec.build_scorer().unwrap().name(), judge.scorer("It is polite.").name());
}

#[cfg(feature = "models")]
#[test]
fn rubric_placeholder_without_a_value_is_a_load_error() {
    let rows = "{\"id\": 1, \"input\": \"a\", \"Rubric\": \"Brief.\"}\n{\"id\": 2, \"input\": \"b\", \"topic\": \"t\"}";
    let load = |rubric| {
        get_load_error(create_echo_eval(rows).axis("tone", ["dry"]).scorer(mira::LlmJudge::claude("m").scorer(rubric)))
    };
    for (rubric, location) in
        [("{rubric}", "line 2, the sample \"2\""), ("Says \"{topic}\"", "line 1"), ("Meets {criteria}", "line 1")]
    {
        crate::support::assert_contains_all(load(rubric).unwrap(), &[location, r#""input", "Rubric", "topic""#]);
    }
    for rubric in [r#"It is {"a": 1} or {}"#, r"Has \frac{a}{topic}, `{name}`, {{name}}, ${HOME}", "{tone}: {input}"] {
        assert_eq!(load(rubric), None);
    }
}

#[test]
fn unknown_class_or_missing_relevance_is_a_load_error() {
    let eval =
        || create_echo_eval(r#"{"input": "a", "expected": "Spam"}"#).add_sample(Sample::new("b", "b").expected(true));
    assert_eq!(
        get_load_error(eval().scorer(classification(["spam", "ham"]))).unwrap(),
        "the sample \"b\": the scorer classification([\"spam\",\"ham\"]) cannot work: \
         the expected answer \"true\" is not one of the classes spam, ham"
    );
    assert_eq!(
        get_load_error(eval().scorer(recall_at_k(3, 1.0))).unwrap(),
        "the sample \"b\": the scorer recall_at_k(3, 1) cannot work: \
         expected a list of relevant ids, or an object from id to a positive grade, found true"
    );
}

proptest! {
    #![proptest_config(create_seeded_config(256))]

    #[test]
    fn any_text_argument_round_trips(text in "\\PC{0,20}") {
        let spec: ScorerSpec = format!("contains({})", json!(text)).parse().unwrap();
        prop_assert_eq!(spec.arguments, [text]);
    }

    #[test]
    fn description_parser_never_panics(text in r#"(not|contains|[()\[\]{}:,"“” 1é\n\\-]){0,20}"#) {
        drop(text.parse::<ScorerSpec>().map(|spec| spec.build_scorer()));
    }
}
