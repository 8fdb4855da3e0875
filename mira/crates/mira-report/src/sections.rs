//! Tables of plain text that the terminal, Markdown and HTML reports all show: gates, early stopping and changes.

use std::collections::BTreeMap;

use serde::Serialize;

use mira_protocol::text::{pluralize, truncate_text};
use mira_runner::rules::{EarlyStop, GateResult, Outcome, format_number};
use mira_runner::stats::formatting::{format_measure_change, format_p_value};
use mira_runner::stats::{Comparison, Contrast, MeasureChange};

/// Maximum number of rows that a section shows.
const MAX_ROWS: usize = 200;

/// A titled table. No text is escaped.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Section {
    pub title: String,
    /// A sentence shown above the table.
    pub note: Option<String>,
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Section {
    /// Creates a section, or returns `None` if `rows` is empty.
    pub fn from_rows(
        title: impl Into<String>,
        header: &[&'static str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Option<Self> {
        let mut rows = rows.into_iter();
        let shown: Vec<_> = rows.by_ref().take(MAX_ROWS).collect();
        let note = Some(rows.count()).filter(|omitted_count| *omitted_count > 0);
        let note = note.map(|omitted_count| format!("{omitted_count} more rows are in the JSON report."));
        (!shown.is_empty()).then(|| Self { title: title.into(), note, header: header.to_vec(), rows: shown })
    }

    /// Puts `sentence` before the section's note.
    pub fn with_note(self, sentence: String) -> Self {
        Self { note: Some(self.note.map_or_else(|| sentence.clone(), |note| format!("{sentence} {note}"))), ..self }
    }
}

/// Returns the gate results, early stopping decisions, classification figures and incomplete replies of a run, if it has any.
pub(crate) fn build_run_sections(outcome: &Outcome) -> Vec<Section> {
    let to_row = |GateResult { eval, target, rule, status, detail, .. }| {
        vec![format!("{eval}@{target}"), rule.to_string(), status.label().to_owned(), detail]
    };
    let rows = outcome.collect_gate_results().into_iter().map(to_row);
    let gates = Section::from_rows("Gates", &["eval@target", "rule", "result", "detail"], rows);
    let early_stop = outcome.get_early_stop().map(|early_stop| build_early_stop_section(early_stop, outcome));
    let classification = crate::classification::build_classification_sections(outcome);
    gates.into_iter().chain(early_stop).chain(classification).chain(build_incomplete_reply_section(outcome)).collect()
}

fn build_incomplete_reply_section(outcome: &Outcome) -> Option<Section> {
    let note = outcome.summary.format_incomplete_replies()?;
    let mut counts = BTreeMap::<_, u64>::new();
    for row in &outcome.rows {
        for (reason, count) in &row.incomplete_replies {
            let total = counts.entry((&row.eval, &row.target, reason)).or_default();
            *total = total.saturating_add(*count);
        }
    }
    let rows = counts
        .into_iter()
        .map(|((eval, target, reason), count)| vec![format!("{eval}@{target}"), reason.to_string(), count.to_string()]);
    Some(Section::from_rows("Incomplete replies", &["eval@target", "stop reason", "replies"], rows)?.with_note(note))
}

fn build_early_stop_section(early_stop: &EarlyStop, outcome: &Outcome) -> Section {
    let title = "Early stopping";
    let rows = early_stop
        .stopped
        .iter()
        .map(|cell| vec![format!("{}@{}", cell.eval, cell.target), cell.to_string(), cell.saved_trials.to_string()]);
    let saved_count = early_stop.count_saved_trials();
    let planned_count = saved_count + outcome.rows.len() - outcome.summary.skipped;
    let note = format!(
        "Saved {saved_count} of {} ({:.0}%). The sample order has the seed {}.",
        pluralize(planned_count, "trial"),
        100.0 * saved_count as f64 / planned_count.max(1) as f64,
        early_stop.seed
    );
    let section = Section::from_rows(title, &["eval@target", "decision", "trials saved"], rows);
    section.unwrap_or_else(|| Section { title: title.to_owned(), ..Section::default() }).with_note(note)
}

/// Returns the paired changes of the scorers, metrics, cost and latency in each cell, except those that are
/// the same on every sample.
pub(crate) fn build_comparison_sections(comparison: &Comparison) -> Vec<Section> {
    let to_row = |contrast: &Contrast, change: &MeasureChange| {
        let format_signed = |value: f64| match format_number(value) {
            text if value > 0.0 => format!("+{text}"),
            text => text,
        };
        let interval = change.low.zip(change.high);
        let interval = interval.map(|(low, high)| format!(" ({} to {})", format_signed(low), format_signed(high)));
        vec![
            contrast.format_name(),
            truncate_text(&change.name, 60),
            format_measure_change(change),
            format_signed(change.difference) + &interval.unwrap_or_default(),
            format!("{} ({})", change.finding.label(), format_p_value(change.p_adjusted)),
        ]
    };
    let is_informative = |change: &&MeasureChange| {
        !change.equals_pass_rate && (change.difference != 0.0 || change.low.is_some_and(|low| low != 0.0))
    };
    let contrasts = comparison.cells.iter().chain((comparison.cells.len() > 1).then_some(&comparison.overall));
    let rows = contrasts.flat_map(|contrast| {
        contrast.measures.iter().filter(is_informative).map(move |change| to_row(contrast, change))
    });
    let header = ["eval@target", "measure", "mean", "change (95% interval)", "finding"];
    Section::from_rows("Scores, metrics, cost and latency", &header, rows).into_iter().collect()
}
