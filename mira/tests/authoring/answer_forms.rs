//! Tests of answer extraction on the forms that models write.

use mira::Transcript;
use mira::scorer::*;
use proptest::prelude::*;
use serde_json::Value;

use crate::support::{create_seeded_config, score_answer, score_transcript};

fn assert_rows_match(scorer: &dyn Scorer, rows: &str) {
    let rows = rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mismatches = rows.filter_map(|row| {
        let score = score_answer(scorer, row["expected"].clone(), row["response"].as_str().unwrap());
        (row["should_pass"] != score.pass).then(|| format!("{}: {}", row["id"], score.reason))
    });
    assert_eq!(mismatches.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn numeric_answers_are_extracted() {
    assert_rows_match(&*matches_number(), include_str!("data/numbers.jsonl"));
}

#[test]
fn choices_are_extracted() {
    assert_rows_match(&*multiple_choice(), include_str!("data/choices.jsonl"));
}

#[test]
fn json_is_extracted_bare_or_fenced_with_backticks_in_strings() {
    for text in ["plain", "```json\n{}\n``` and ```"] {
        let json = serde_json::json!({"text": text});
        let scorer = extract_json(json_field_equals("text", text));
        for response in [
            format!(" {json}\n"),
            format!("```json\n{json:#}\n```"),
            format!("Here:\r\n```\r\n{json}\r\n```\r\nDone."),
            format!("```json {json}```"),
            format!("```json\n{{}}\n```\nI meant:\n```JSON\n{json}\n```\n```sh\nls\n```"),
        ] {
            assert!(score_transcript(&*scorer, &Transcript::response(&response)).pass, "{response}");
        }
    }
    for response in ["```json\n{\"a\": {}\n```", "It is {}", "```json\n{}"] {
        assert!(score_answer(&*extract_json(json_valid()), "", response).failed(), "{response}");
    }
}

proptest! {
    #![proptest_config(create_seeded_config(256))]

    #[test]
    fn fractions_match_only_equal_values(a in 1..500_u32, b in 1..500_u32, factor in 1..9_u32, form in 0..3_usize) {
        let (numerator, denominator) = (a * factor, b * factor);
        let response = [
            format!("It is {numerator}/{denominator}."),
            format!(r"So \boxed{{\frac{{{numerator}}}{{{denominator}}}}} in 7 days"),
            format!("Answer: $\\dfrac{{{numerator}}}{{{denominator}}}$ of 12"),
        ];
        let is_match = |expected: String| score_answer(&*matches_number(), expected, &response[form]).pass;
        let (equal, different) = (format!("{a}/{b}"), format!("{}/{b}", a + 1));
        prop_assert!(is_match(equal) && !is_match(different));
    }

    #[test]
    fn extraction_never_panics(text in r"(\\boxed|\\frac|\\sqrt|answer is | ?pm|10\^|\*\*|[-0-9{}()^_/:.,= é½²×Ab]){0,24}") {
        prop_assert!(!score_answer(&*matches_number(), 1, &text).unchecked);
        prop_assert!(!score_answer(&*multiple_choice(), "A", &text).unchecked);
    }
}
