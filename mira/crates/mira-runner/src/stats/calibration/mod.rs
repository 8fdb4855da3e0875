//! Compares a judge's verdicts in a saved run with labels.

mod estimate;
mod labels;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::estimate::{EstimateError, JudgeConfusionMatrix};
use self::estimate::{JudgedTrial, estimate_corrected_rate};
pub use self::labels::{Label, LabelCounts, MatchedLabels};
use super::PassRate;
use super::formatting::format_name_list;
use super::rate::Cluster;
use crate::rules::{Exit, RateEstimate, Row, find_scorer};
use crate::store::{SavedRun, StoreError};

/// The format version of a calibration's JSON.
const FORMAT_VERSION: u32 = 1;

/// The reason why a judge cannot be calibrated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its fields")]
pub enum CalibrationError {
    #[error("the run {run_id} has no scores of exactly one scorer named `{name}`; choose from {known}")]
    UnknownScorer { run_id: String, name: String, known: String },
    #[error(
        "the label of `{key}` does not say which of its {trial_count} trials it is about; add `trial` or `transcript_hash`"
    )]
    AmbiguousTrial { key: String, trial_count: usize },
    #[error("`{0}` is labelled both as a pass and as a failure; remove one of the labels")]
    ConflictingLabels(String),
    #[error("no label applies to the run {run_id} ({counts}); name the run that was labelled, or label this one")]
    NoLabels { run_id: String, counts: LabelCounts },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl CalibrationError {
    /// Returns the exit status for this error.
    pub fn exit_status(&self) -> Exit {
        match self {
            Self::NoLabels { counts, .. } if counts.changed + counts.not_judged > 0 => Exit::Inconclusive,
            Self::Store(error) => error.exit_status(),
            _ => Exit::Usage,
        }
    }
}

/// How well a judge agrees with labels, and the pass rate that the labels imply.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Calibration {
    format: u32,
    /// The id of the run.
    pub run_id: String,
    /// The judge's full name.
    pub scorer: String,
    /// How many labels were used, and why the others were not.
    pub labels: LabelCounts,
    /// The labels against the judge's verdicts.
    pub confusion_matrix: JudgeConfusionMatrix,
    /// The fraction of the labels that the judge agrees with.
    pub agreement: f64,
    /// Cohen's kappa; `None` if all labels and verdicts are the same.
    pub kappa: Option<f64>,
    /// The fraction of the judge's passes that are labelled as passes.
    pub precision: Option<f64>,
    /// The fraction of the labelled passes that the judge passes.
    pub recall: Option<f64>,
    /// The harmonic mean of `precision` and `recall`.
    pub f1: Option<f64>,
    /// The pass rates over all trials that the judge scored.
    #[serde(flatten)]
    pub rates: CalibratedRates,
    /// The pass rates by `eval@target`, if the judge scored several.
    pub cells: BTreeMap<String, CalibratedRates>,
    /// The trials on which the judge and the label differ.
    pub disagreements: Vec<Disagreement>,
    /// The calibration before the transcripts were scored again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Box<Self>>,
    /// The smallest kappa that passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_kappa: Option<f64>,
}

/// The pass rate of a set of trials, according to the judge, to the labels and to both.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CalibratedRates {
    /// Number of trials that the judge scored.
    pub judged_trials: usize,
    /// The fraction of those that the judge passed.
    pub judge_pass_rate: Option<PassRate>,
    /// The fraction of the labels that are passes.
    pub label_pass_rate: Option<PassRate>,
    /// The pass rate corrected for the judge's errors.
    pub corrected_pass_rate: Option<RateEstimate>,
    /// Why there is no `corrected_pass_rate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_corrected: Option<EstimateError>,
}

/// A trial on which the judge and the label differ.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Disagreement {
    /// The trial's key.
    pub key: String,
    /// Whether the label is a pass. The judge's verdict is the opposite.
    pub label_pass: bool,
    /// The judge's reason.
    pub reason: String,
    /// The label's note.
    pub note: String,
}

impl Calibration {
    /// Compares the scorer `name`, or the only one that starts with `name(`, with the `labels` matched to `run`.
    pub fn compute(run: &SavedRun, labels: &MatchedLabels<'_>, name: &str) -> Result<Self, CalibrationError> {
        let (scorer, run_id) = (resolve_scorer(run, name)?, run.meta.run_id.clone());
        let (mut trials, mut cells, mut disagreements) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let samples = run.outcome.rows.chunk_by(Row::is_same_sample).enumerate();
        let rows = samples.flat_map(|(sample_index, rows)| rows.iter().map(move |row| (sample_index, row)));
        for (row_index, (sample_index, row)) in rows.enumerate() {
            let mut scores = row.measures.iter().filter(|measure| *measure.name == *scorer);
            let Some(judge_pass) = scores.find_map(|measure| measure.pass) else { continue };
            let label = labels.by_row_index.get(&row_index);
            let trial = JudgedTrial { sample_index, judge_pass, label: label.map(|label| label.pass) };
            trials.push(trial);
            cells.entry((&*row.eval, &*row.target)).or_default().push(trial);
            if let Some(label) = label.filter(|label| label.pass != judge_pass) {
                let score = run.read_result(row)?.scores.into_iter().find(|score| score.scorer == scorer);
                let reason = score.map(|score| score.reason).unwrap_or_default();
                disagreements.push(Disagreement {
                    key: row.key(),
                    label_pass: label.pass,
                    reason,
                    note: label.note.clone(),
                });
            }
        }
        let matrix = JudgeConfusionMatrix::from_trials(&trials);
        let used = matrix.count_labels();
        let counts = LabelCounts { used, not_judged: labels.by_row_index.len() - used, ..labels.counts };
        if used == 0 {
            return Err(CalibrationError::NoLabels { run_id, counts });
        }
        let JudgeConfusionMatrix { true_passes, false_failures, false_passes, .. } = matrix;
        let compute_fraction = |part: usize, rest: usize| (part + rest > 0).then(|| part as f64 / (part + rest) as f64);
        let has_several_cells = cells.len() > 1;
        let cells = cells.iter().filter(|_| has_several_cells);
        Ok(Self {
            format: FORMAT_VERSION,
            run_id,
            scorer: scorer.to_owned(),
            labels: counts,
            confusion_matrix: matrix,
            agreement: matrix.compute_agreement(),
            kappa: matrix.compute_kappa(),
            precision: compute_fraction(true_passes, false_passes),
            recall: compute_fraction(true_passes, false_failures),
            f1: compute_fraction(2 * true_passes, false_passes + false_failures),
            rates: CalibratedRates::from_trials(&trials),
            cells: cells
                .map(|((eval, target), trials)| (format!("{eval}@{target}"), CalibratedRates::from_trials(trials)))
                .collect(),
            disagreements,
            previous: None,
            min_kappa: None,
        })
    }

    /// Returns the result of the `min_kappa` gate. An undefined kappa is inconclusive.
    pub fn exit_status(&self) -> Exit {
        match (self.min_kappa, self.kappa) {
            (Some(_), None) => Exit::Inconclusive,
            (Some(min_kappa), Some(kappa)) if kappa + 1e-12 < min_kappa => Exit::Failed,
            _ => Exit::Success,
        }
    }
}

impl CalibratedRates {
    fn from_trials(trials: &[JudgedTrial]) -> Self {
        let compute_rate = |get_pass: fn(&JudgedTrial) -> Option<bool>| {
            let samples = trials.chunk_by(|one, next| one.sample_index == next.sample_index).map(|trials| {
                let passes = || trials.iter().filter_map(get_pass);
                Cluster { sum: passes().map(f64::from).sum(), size: passes().count() as f64 }
            });
            PassRate::from_clusters(&samples.filter(|sample| sample.size > 0.0).collect::<Vec<_>>())
        };
        let corrected = estimate_corrected_rate(trials);
        Self {
            judged_trials: trials.len(),
            judge_pass_rate: compute_rate(|trial| Some(trial.judge_pass)),
            label_pass_rate: compute_rate(|trial| trial.label),
            corrected_pass_rate: corrected.ok(),
            not_corrected: corrected.err(),
        }
    }
}

fn resolve_scorer<'a>(run: &'a SavedRun, name: &str) -> Result<&'a str, CalibrationError> {
    let scores = run.outcome.rows.iter().flat_map(|row| &row.measures).filter(|measure| measure.pass.is_some());
    let known: std::collections::BTreeSet<&str> = scores.map(|score| &*score.name).collect();
    find_scorer(known.iter().copied(), name).ok_or_else(|| CalibrationError::UnknownScorer {
        run_id: run.meta.run_id.clone(),
        name: name.to_owned(),
        known: format_name_list(known.iter().map(|scorer| format!("`{scorer}`"))),
    })
}
