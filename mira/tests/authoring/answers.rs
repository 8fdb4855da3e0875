//! Tests of the scorers that compare the response with a given text or the sample's expected answer.

use mira::scorer::*;
use mira::{Sample, Transcript};
use serde_json::json;

use crate::support::{assert_contains_all, score_answer, score_sample, score_transcript};

#[test]
fn empty_or_missing_expected_answer_fails_with_reason() {
    for expected in [None, Some(json!("")), Some(json!(" \n")), Some(json!(null))] {
        let sample = Sample { expected, ..Sample::new("s", "?") };
        for scorer in [contains_expected(), multiple_choice(), token_f1(0.0), edit_similarity(0.0), matches_number()] {
            let score = score_sample(&*scorer, &sample, &Transcript::response("null"));
            assert!(score.failed() && score.reason.contains("expected answer"), "{score:?}");
        }
    }
    assert!(score_answer(&*contains_expected(), 42, "It is 42.").pass);
}

#[test]
fn matches_expected_takes_any_json_value() {
    let passes = |expected, response| score_answer(&*matches_expected(), expected, response).pass;
    assert!(passes(json!(42), "42\n") && passes(json!(42), "42.0") && passes(json!(true), "true"));
    assert!(
        passes(json!(null), "null") && passes(json!({"a": [1]}), r#"{ "a": [1] }"#) && passes(json!("Oslo"), " Oslo")
    );
    assert!(!passes(json!(42), "421") && !passes(json!(null), "") && !passes(json!("Oslo"), "oslo"));
    assert!(!passes(json!({"a": 1}), r#"{"a": 1, "b": 2}"#) && !passes(json!(u64::MAX), "18446744073709551614"));
    assert!(score_transcript(&*matches_expected(), &Transcript::response("null")).unchecked);
}

#[test]
fn long_text_diff_starts_at_first_mismatch() {
    let lines: String = (1..=500).map(|line| format!("line {line}\n")).collect();
    let reason = score_answer(&*matches_expected(), lines.as_str(), &lines.replace("line 400\n", "line four\n")).reason;
    assert_contains_all(&reason, &["from line 398", " line 399\n-line 400\n+line four\n line 401"]);
    assert!(reason.len() < 200, "{reason}");

    let start = "é".repeat(5000);
    let reason = score_answer(&*matches_expected(), format!("{start} cat"), &format!("{start} dog")).reason;
    assert_contains_all(reason, &[r#"é ", expected "cat", found "dog""#]);
    assert_eq!(score_answer(&*equals("cat"), "", "dog").reason, r#"expected "cat", found "dog""#);
}

#[test]
fn multiple_choice_parses_common_response_formats() {
    let chosen =
        |response| ["A", "b", "(C)", "I"].map(|letter| score_answer(&*multiple_choice(), letter, response).pass);
    for response in [
        "B",
        " (b) ",
        "B.",
        "**B**",
        "B) Paris",
        "Option B",
        "ANSWER: B",
        "**Answer:** (B) Paris",
        "The correct answer is option B, I think.",
        "A is tempting, but the answer is B because of C.",
        "A. Rome\nB. Paris\n\nThe answer is A. No, wait. Final answer:\nB",
        r"So $\boxed{\text{B}}$",
        r#"{"answer": "B"}"#,
        "I choose B. The answer is a city.",
        "A city on the Seine.\n\nB",
    ] {
        assert_eq!(chosen(response), [false, true, false, false], "{response}");
    }
    for response in [
        "",
        "The answer is a bit unclear.",
        "Answer: I don't know",
        "Answer: I'm not sure",
        "Answer: A or B",
        "Answer: (A), (B)",
        "The answer is not B",
        "A. Rome\nB. Paris",
        "A good question",
        "Answer A is wrong",
        "Answer: Berlin",
        "The answer is Añejo",
    ] {
        assert_eq!(chosen(response), [false; 4], "{response}");
    }
    assert_eq!(chosen("The answer is A because it is."), [true, false, false, false]);
    assert_contains_all(score_answer(&*multiple_choice(), 1, "B").reason, &["one letter"]);
}

#[test]
fn token_f1_counts_shared_words() {
    let value = |expected, response| score_answer(&*token_f1(0.5), expected, response).value;
    assert_eq!(value(json!("The Eiffel Tower"), "eiffel tower!"), 1.0);
    assert_eq!(value(json!("red red blue"), "red green"), 0.4);
    assert_eq!(value(json!(["Paris", "the city of Paris"]), "city of paris"), 1.0);
    assert_eq!(value(json!("東京"), "東京都"), 0.8);
    assert!(score_answer(&*token_f1(0.4), "red red blue", "red green").pass);
    assert!(score_answer(&*token_f1(0.5), "the", "").unchecked);
}

#[test]
fn edit_similarity_counts_characters() {
    let score = score_answer(&*edit_similarity(0.6), "kitten", "sitting");
    assert_eq!((score.value, score.pass), (4.0 / 7.0, false));
    assert_eq!(score.reason, r#"0.571 is below 0.6: expected "kitten", found "sitting""#);
    assert!(score_answer(&*edit_similarity(0.8), "naïve", "naive").pass);
}

#[test]
fn edit_similarity_of_very_long_texts_is_exact_or_unchecked() {
    let text = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..300_000).map(|_| random.lowercase()).collect::<String>()
    };
    let edited = format!("x{}y", text(1).replace("abc", ""));
    assert!(score_answer(&*edit_similarity(0.999), text(1), &edited).pass);
    let unrelated = score_answer(&*edit_similarity(0.5), text(1), &text(2));
    assert!(unrelated.unchecked && unrelated.reason.contains("too long"), "{unrelated:?}");
}

#[test]
fn json_subset_allows_extra_fields_and_reports_first_mismatch() {
    let response = r#"{"user": {"name": "Ada", "roles": [{"id": 1, "on": true}]}, "n": 3.0}"#;
    let graded = |subset| score_answer(&*json_subset(subset), "", response);
    assert!(graded(json!({"user": {"roles": [{"id": 1}]}, "n": 3})).pass);
    assert_eq!(graded(json!({"user": {"roles": [{"id": 2}]}})).reason, r#"expected 2 at "/user/roles/0/id", found 1"#);
    assert_eq!(graded(json!({"age": null})).reason, r#"expected null at "/age", found nothing"#);
    assert!(!graded(json!({"user": {"roles": []}})).pass);
    assert!(score_answer(&*json_subset_expected(), r#"{"n": 3}"#, response).pass);
    assert!(!score_answer(&*json_field_equals("n", "3"), "", response).pass);
}

#[test]
fn deeply_nested_json_fails_without_stack_overflow() {
    for scorer in [json_valid(), json_subset(json!([])), matches_expected()] {
        assert!(score_answer(&*scorer, json!([]), &"[".repeat(200_000)).failed());
    }
}

#[cfg(feature = "json-schema")]
#[test]
fn json_schema_reports_violations() {
    let schema =
        json_schema(json!({"required": ["age"], "properties": {"age": {"minimum": 0}, "day": {"format": "date"}}}));
    assert!(score_answer(&*schema, "", r#"{"age": 3, "day": "2024-02-29"}"#).pass);
    assert_contains_all(
        score_answer(&*schema, "", r#"{"age": -1, "day": "soon"}"#).reason,
        &["/age", "-1", "/day", "soon"],
    );
    assert!(score_answer(&*schema, "", "three").failed());
    assert_contains_all(json_schema(json!({"type": "text"})).check().unwrap_err(), &["schema is not valid"]);
}

#[cfg(feature = "json-schema")]
#[test]
fn json_schema_does_not_fetch_remote_references() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let schema = json_schema(json!({"$ref": format!("http://{}/schema.json", server.local_addr().unwrap())}));
    assert_contains_all(schema.check().unwrap_err(), &["never fetched"]);
    assert!(server.accept().is_err());
}

#[test]
fn extract_scores_only_the_last_match() {
    let tagged = extract("<a>(.*?)</a>", matches_expected());
    assert!(score_answer(&*tagged, "2", "<a>1</a>, or rather <a>2</a>").pass);
    assert_contains_all(score_answer(&*tagged, "2", "2").reason, &["<a>(.*?)</a>", r#"found none in "2""#]);
    assert!(score_answer(&*extract(r"\d+", equals("7")), "", "6 or 7").pass);
    let first_line = extract_with("first line", |text| text.lines().next().map(str::to_owned), equals("yes"));
    let score = score_answer(&*first_line, "", "Yes\nbecause");
    assert_eq!((score.pass, score.scorer.as_str()), (true, r#"extract(first line, equals("yes"))"#));
}
