//! Tests of `matches_number`, on decimal numbers.

use mira::scorer::{matches_number, matches_number_within};
use mira::{Dataset, Sample, Transcript};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{create_seeded_config, get_reference_path, score_answer, score_sample};

fn matches_last_number(expected: impl Into<Value>, response: &str) -> bool {
    score_answer(&*matches_number(), expected, response).pass
}

#[test]
fn last_number_is_parsed_completely() {
    for response in ["It is 25.0", "25%", "It is 25.", "**25**", "20-25", "1,25", "- 25", "$20-$25", "2.5e1", "So...25"]
    {
        assert!(matches_last_number(25, response) && matches_last_number("25", response), "{response}");
    }
    for response in
        ["It is 325", "It is -25", "It is −25", "-$25", "25.5", "0.25", ".25", "1,025", "25 or 26", "答案是-25", ""]
    {
        assert!(!matches_last_number(25, response), "{response}");
    }
    assert!(
        matches_last_number(12, "10-12")
            && matches_last_number(12, "10--12")
            && matches_last_number(-0.5, "-.5")
            && matches_last_number(-5, "So...-5")
    );
    assert!(matches_last_number(-1250, "a loss: -$1,250.00"));
    assert!(matches_last_number("#### 1,000,000", r"\boxed{1{,}000{,}000}"));
    assert!(
        matches_last_number(0, "-0.00")
            && matches_last_number(1e21, "1,000,000,000,000,000,000,000")
            && matches_last_number(0.5, "about .5")
    );
}

#[test]
fn long_numbers_are_compared_exactly() {
    assert!(matches_last_number("9007199254740993", "9,007,199,254,740,993"));
    assert!(!matches_last_number("9007199254740993", "9007199254740992"));
}

#[test]
fn tolerance_is_inclusive() {
    let tolerant_scorer = matches_number_within(0.1);
    assert!(score_answer(&*tolerant_scorer, 1, "1.1").pass && score_answer(&*tolerant_scorer, 1, "0.9").pass);
    assert_eq!(score_answer(&*tolerant_scorer, 1, "1.11").reason, "expected 1 ± 0.1, found 1.11");
    assert!(!score_answer(&*tolerant_scorer, 1, "1e999").pass);
}

#[test]
fn non_numeric_expected_answer_is_reported() {
    for expected in [json!("many"), json!(null), json!("")] {
        let score = score_answer(&*matches_number(), expected, "many");
        assert!(score.unchecked && score.reason.contains("expected answer"), "{score:?}");
    }
}

proptest! {
    #![proptest_config(create_seeded_config(256))]

    #[test]
    fn formatted_numbers_round_trip(
        number in -1_000_000_000_000_i64..1_000_000_000_000,
        grouped: bool,
        before in "\\PC{0,20}",
        after in "(\\.0{1,3})?[ .,%]?[a-z ]{0,8}",
    ) {
        let mut digits = number.unsigned_abs().to_string();
        if grouped {
            (1..digits.len()).rev().skip(2).step_by(3).for_each(|index| digits.insert(index, ','));
        }
        let response = format!("{before} {}{digits}{after}", if number < 0 { "-" } else { "" });
        prop_assert!(matches_last_number(number, &response));
        prop_assert!(!matches_last_number(number + 1, &response));
    }

    #[test]
    fn any_text_with_a_digit_matches_itself(text in "[-−0-9.,eE+$ é{}]{0,12}[0-9][-0-9.,eE+é]{0,6}") {
        prop_assert!(matches_last_number(text.as_str(), &text));
    }
}

#[test]
#[ignore = "needs MIRA_REFERENCE_DATA"]
fn reference_gsm8k_scores_match_published_labels() {
    let problems = Dataset::jsonl_with(get_reference_path("gsm8k/example_model_solutions.jsonl"), |row: Value| {
        Sample::new("", row["question"].as_str().unwrap()).expected(row["ground_truth"].clone()).meta("row", row)
    });
    let (problems, scorer) = (problems.unwrap().samples, matches_number());
    assert_eq!(problems.len(), 1319);
    let correct_counts = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"].map(|system| {
        let is_correct = |sample: &&Sample| {
            let attempt = &sample.metadata["row"][system];
            let score = score_sample(&*scorer, sample, &Transcript::response(attempt["solution"].as_str().unwrap()));
            assert_eq!(score.pass, attempt["is_correct"], "{attempt}: {}", score.reason);
            score.pass
        };
        problems.iter().filter(is_correct).count()
    });
    assert_eq!(correct_counts, [286, 515, 458, 742]);
}
