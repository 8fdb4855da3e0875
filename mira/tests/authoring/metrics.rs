//! Tests of the retrieval and classification scorers.

use mira::scorer::*;
use mira::{Sample, Transcript};
use mira_protocol::classification::ConfusionMatrix;
use serde_json::json;

use crate::support::{score_answer, score_sample};

/// The expected values are those of `ir_measures` for P@k, R@k, RR@k and nDCG@k.
#[test]
fn retrieval_values_match_ir_measures() {
    let sample = Sample::new("s", "?").meta("relevant", json!({"a": 3, "c": 1, "e": 2, "z": 1, "b": 0}));
    let transcript = Transcript::default().with_retrieved(["b", "a", "c", "d", "e", "f"]);
    for (k, expected) in
        [(1, [0.0; 4]), (3, [2.0 / 3.0, 0.5, 0.5, 0.5024905201686705]), (10, [0.3, 0.75, 0.5, 0.6098166359199948])]
    {
        for (create_scorer, expected) in
            [precision_at_k, recall_at_k, reciprocal_rank_at_k, ndcg_at_k].iter().zip(expected)
        {
            let score = score_sample(&*create_scorer(k, 0.5), &sample, &transcript);
            assert!((score.value - expected).abs() < 1e-12 && score.pass == (expected >= 0.5), "{score:?}");
        }
    }
}

#[test]
fn ranking_and_relevant_ids_are_read_from_text() {
    for relevant in [json!([7, "b"]), json!("7, b"), json!("[7, \"b\"]"), json!("7\nb")] {
        assert_eq!(score_answer(&*recall_at_k(3, 1.0), relevant, "```json\n[\"7\", 7, \"c\", \"b\"]\n```").value, 0.5);
    }
    assert!(score_answer(&*recall_at_k(3, 0.0), "a", "I found a.").unchecked);
}

#[test]
fn predicted_class_is_extracted() {
    let scorer = classification(["spam", "not spam", "Billing issue", "C", "C++"]);
    for (response, predicted) in [
        ("**Spam.**", Some("spam")),
        ("NOT_SPAM", Some("not spam")),
        ("This is not spam.", Some("not spam")),
        ("It looks like spam.\nLabel: billing-issue", Some("Billing issue")),
        (r#"{"reason": "not spam", "label": "c++"}"#, Some("C++")),
        ("It isn't a billing issue; it is spam.", Some("spam")),
        ("Spam, or a billing issue", None),
        ("It is not a billing issue.", None),
        ("spammy", None),
    ] {
        let score = score_answer(&*scorer, "SPAM", response);
        let labels = score.classification.unwrap();
        assert_eq!((&*labels.expected, labels.predicted.as_deref()), ("spam", predicted), "{response}");
        assert_eq!(score.pass, predicted == Some("spam"));
    }
}

/// The expected values are those of scikit-learn, with `labels` set to the four classes.
#[test]
fn confusion_matrix_matches_scikit_learn() {
    let scorer = classification(["a", "b", "c", "d"]);
    let classify = |(expected, response): (char, char)| {
        score_answer(&*scorer, expected.to_string(), &response.to_string()).classification.unwrap()
    };
    let labels: Vec<_> = "aaaabbbcc".chars().zip("aab-bbaad".chars()).map(classify).collect();
    let matrix: ConfusionMatrix = labels.iter().collect();
    let figures: Vec<_> =
        matrix.classes().values().map(|class| (class.precision(), class.recall(), class.f1())).collect();
    let two_thirds = 2.0 / 3.0;
    assert_eq!(
        figures,
        [
            (Some(0.5), Some(0.5), 0.5),
            (Some(two_thirds), Some(two_thirds), two_thirds),
            (None, Some(0.0), 0.0),
            (Some(0.0), None, 0.0)
        ]
    );
    assert_eq!((matrix.accuracy(), matrix.macro_f1()), (Some(4.0 / 9.0), Some(0.29166666666666663)));
}
