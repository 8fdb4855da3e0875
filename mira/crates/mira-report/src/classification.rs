//! The per-class figures and the confusion matrix of each eval and target that has a classification scorer.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::sections::Section;
use mira_protocol::classification::{ClassCounts, ConfusionMatrix};
use mira_protocol::text::{pluralize, truncate_text};
use mira_runner::rules::Outcome;
use mira_runner::stats::formatting::format_percent;

/// Maximum number of predicted classes that a table row lists. The JSON report has all of them.
const MAX_LISTED_PREDICTIONS: usize = 8;

/// Returns the matrix of each eval and target.
fn collect_matrices(outcome: &Outcome) -> BTreeMap<(&str, &str), ConfusionMatrix> {
    let mut matrices = BTreeMap::<_, ConfusionMatrix>::new();
    for row in &outcome.rows {
        if let Some(classification) = &row.classification {
            matrices.entry((&*row.eval, &*row.target)).or_default().add(classification);
        }
    }
    matrices
}

/// Returns one table for each matrix. Its last column is the class's row of the matrix, without the zeros.
pub(crate) fn build_classification_sections(outcome: &Outcome) -> impl Iterator<Item = Section> {
    let format_ratio = |ratio: Option<f64>| ratio.map_or_else(|| "-".to_owned(), |ratio| format!("{ratio:.3}"));
    collect_matrices(outcome).into_iter().filter_map(move |((eval, target), matrix)| {
        let rows = matrix.classes().iter().map(|(class, counts)| {
            let [precision, recall, f1] = [counts.precision(), counts.recall(), Some(counts.f1())].map(format_ratio);
            vec![
                truncate_text(class, 60),
                precision,
                recall,
                f1,
                counts.support.to_string(),
                format_predictions(counts),
            ]
        });
        let note = format!(
            "Accuracy {}, macro F1 {}, on {}.",
            format_percent(matrix.accuracy()?),
            format_ratio(matrix.macro_f1()),
            pluralize(matrix.count_trials(), "trial")
        );
        let header = ["class", "precision", "recall", "F1", "trials", "predicted as"];
        Some(Section::from_rows(format!("Classification in {eval}@{target}"), &header, rows)?.with_note(note))
    })
}

fn format_predictions(counts: &ClassCounts) -> String {
    let mut predictions: Vec<_> = counts.predictions.iter().map(|(class, count)| (class.as_str(), *count)).collect();
    predictions.extend(Some(("no class", counts.count_unclassified())).filter(|(_, count)| *count > 0));
    predictions.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let listed = predictions
        .iter()
        .take(MAX_LISTED_PREDICTIONS)
        .map(|(class, count)| format!("{} {count}", truncate_text(class, 30)));
    let ellipsis = (predictions.len() > MAX_LISTED_PREDICTIONS).then(|| "…".to_owned());
    listed.chain(ellipsis).collect::<Vec<_>>().join(", ")
}

/// Returns the `classification` list of the JSON report.
pub(crate) fn build_classification_json(outcome: &Outcome) -> Vec<Value> {
    let convert_class = |counts: &ClassCounts| {
        json!({
            "precision": counts.precision(),
            "recall": counts.recall(),
            "f1": counts.f1(),
            "support": counts.support,
            "predictions": counts.predictions,
            "unclassified": counts.count_unclassified(),
        })
    };
    let cells = collect_matrices(outcome).into_iter().map(|((eval, target), matrix)| {
        let classes: Value = matrix.classes().iter().map(|(class, counts)| (class.clone(), convert_class(counts))).collect();
        json!({"eval": eval, "target": target, "accuracy": matrix.accuracy(), "macro_f1": matrix.macro_f1(), "classes": classes})
    });
    cells.collect()
}
