//! Matches labels to the trials of a saved run.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Serialize;

use super::CalibrationError;
use crate::store::SavedRun;

/// A reviewer's verdict on one transcript.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// The key of the case, or of one of its trials.
    pub case_key: String,
    /// The zero-based trial number.
    pub trial: Option<usize>,
    /// Whether the transcript deserves to pass.
    pub pass: bool,
    /// The hash of the transcript that was labelled. Without it, the label applies to any run.
    pub transcript_hash: Option<String>,
    /// The reviewer's note.
    pub note: String,
}

/// The number of labels that were used, and that were excluded for each reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LabelCounts {
    /// Labels of a trial that the judge scored.
    pub used: usize,
    /// Labels of a transcript that differs from the run's.
    pub changed: usize,
    /// Labels of a trial that the run does not have.
    pub unmatched: usize,
    /// Labels of a trial that the judge did not score.
    pub not_judged: usize,
}

/// The labels that apply to a run.
#[derive(Debug, Default)]
pub struct MatchedLabels<'a> {
    /// The labels, by index into the run's rows.
    pub by_row_index: BTreeMap<usize, &'a Label>,
    pub(super) counts: LabelCounts,
}

impl<'a> MatchedLabels<'a> {
    /// Finds the trial of each of `labels` in `run`. Repeated labels count once.
    pub fn new(run: &SavedRun, labels: &'a [Label]) -> Result<Self, CalibrationError> {
        let rows = &run.outcome.rows;
        let cases: HashMap<_, _> =
            run.outcome.cases.iter().map(|case| (rows[case.rows.start].case_key(), &case.rows)).collect();
        let mut matched = Self::default();
        for label in labels {
            let find_by_trial_key = || {
                let (case_key, trial) = label.case_key.rsplit_once('#')?;
                Some((*cases.get(case_key)?, Some(trial.parse().ok()?)))
            };
            let case = cases.get(&label.case_key).map(|case| (*case, label.trial)).or_else(find_by_trial_key);
            let Some((case, trial)) = case else {
                matched.counts.unmatched += 1;
                continue;
            };
            match find_trial(run, label, case.clone(), trial)? {
                Some(index)
                    if matched.by_row_index.insert(index, label).is_some_and(|other| other.pass != label.pass) =>
                {
                    return Err(CalibrationError::ConflictingLabels(rows[index].key()));
                }
                Some(_) => {}
                None if label.transcript_hash.is_some() => matched.counts.changed += 1,
                None => matched.counts.unmatched += 1,
            }
        }
        Ok(matched)
    }
}

/// Returns the index of the row in `case` that `label` is about.
fn find_trial(
    run: &SavedRun,
    label: &Label,
    case: Range<usize>,
    trial: Option<usize>,
) -> Result<Option<usize>, CalibrationError> {
    let rows = &run.outcome.rows;
    let numbered = case.clone().find(|index| Some(rows[*index].trial) == trial);
    let Some(hash) = &label.transcript_hash else {
        return match (trial, case.len()) {
            (Some(_), _) => Ok(numbered),
            (None, 1) => Ok(Some(case.start)),
            (None, trial_count) => Err(CalibrationError::AmbiguousTrial { key: label.case_key.clone(), trial_count }),
        };
    };
    for index in numbered.into_iter().chain(case.filter(|index| Some(*index) != numbered)) {
        if run.read_full_result(&rows[index])?.compute_transcript_hash().eq_ignore_ascii_case(hash) {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

impl std::fmt::Display for LabelCounts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} used", self.used)?;
        let excluded = [
            (self.changed, "of a transcript that has changed"),
            (self.unmatched, "of a trial that the run does not have"),
            (self.not_judged, "of a trial that the judge did not score"),
        ];
        let mut excluded = excluded.into_iter().filter(|(count, _)| *count > 0);
        excluded.try_for_each(|(count, reason)| write!(formatter, ", {count} {reason}"))
    }
}

impl MatchedLabels<'_> {
    /// Returns the labels of `run` for `rescored`, which has some of the same transcripts.
    pub fn transfer(&self, run: &SavedRun, rescored: &SavedRun) -> Self {
        let indexes: HashMap<_, _> = rescored.outcome.rows.iter().map(|row| row.key()).zip(0..).collect();
        let transfer_label =
            |(index, label): (&usize, &_)| Some((*indexes.get(&run.outcome.rows[*index].key())?, *label));
        let by_row_index: BTreeMap<_, _> = self.by_row_index.iter().filter_map(transfer_label).collect();
        let unmatched = self.counts.unmatched + self.by_row_index.len() - by_row_index.len();
        Self { by_row_index, counts: LabelCounts { unmatched, ..self.counts } }
    }
}
