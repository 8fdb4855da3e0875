//! Loads saved transcripts for scoring, and saves the scored results in a new run.

use std::collections::{BTreeMap, HashMap};

use mira_protocol::verdict::Verdict;
use mira_protocol::{RunResult, Score};

use super::matching::MatchedTrial;
use super::source::ScoringSource;
use crate::driver::TrialStore;
use crate::driver::masked_scores::reject_masked_passes;
use crate::engine::Work;
use crate::rules::TrialIndex;
use crate::store::{RunDirectory, RunMeta, StoreError};

/// A trial whose verdict differs from the saved one.
#[derive(Clone, Debug, PartialEq)]
pub struct VerdictChange {
    /// The trial's key.
    pub key: String,
    /// The saved verdict.
    pub previous: Verdict,
    /// The new verdict.
    pub current: Verdict,
}

pub(super) struct RescoreStore<'a> {
    source: ScoringSource,
    matches: BTreeMap<TrialIndex, MatchedTrial>,
    directory: RunDirectory,
    /// The saved results, without transcripts, of the trials that are being scored.
    in_flight: HashMap<TrialIndex, RunResult>,
    changes: &'a mut BTreeMap<TrialIndex, VerdictChange>,
}

impl<'a> RescoreStore<'a> {
    pub fn new(
        source: ScoringSource,
        matches: BTreeMap<TrialIndex, MatchedTrial>,
        directory: RunDirectory,
        changes: &'a mut BTreeMap<TrialIndex, VerdictChange>,
    ) -> Self {
        Self { source, matches, directory, in_flight: HashMap::new(), changes }
    }
}

impl TrialStore for RescoreStore<'_> {
    fn get_journal_directory(&self) -> Option<std::path::PathBuf> {
        Some(self.directory.get_journal_path())
    }

    fn load_work(&mut self, trial_index: TrialIndex) -> Result<Work, StoreError> {
        let mut previous = self.source.read_result(&self.matches[&trial_index].name)?;
        let transcript = std::mem::take(&mut previous.transcript);
        self.in_flight.insert(trial_index, previous);
        Ok(Work::Score(Box::new(transcript)))
    }

    fn save_trial(&mut self, trial_index: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError> {
        merge_previous_result(result, self.in_flight.remove(&trial_index).unwrap_or_default());
        let current = result.verdict();
        if let Some(previous) = self.matches[&trial_index].verdict.filter(|previous| *previous != current) {
            self.changes.insert(trial_index, VerdictChange { key: result.key(), previous, current });
        }
        self.directory.save_result(result).map(Some)
    }

    fn finish_run(&mut self, meta: &RunMeta) -> Result<(), StoreError> {
        self.directory.write_meta(meta)
    }
}

/// Fills in `result` from `previous`. If the sample's input has changed, replaces the scores with an outage.
fn merge_previous_result(result: &mut RunResult, previous: RunResult) {
    result.retries = previous.retries;
    reject_masked_passes(result, &previous.scores);
    // The transcript is still that of the saved sample and target, which `--resume` must be able to detect.
    let has_changed_subject =
        !previous.subject_fingerprint.is_empty() && previous.subject_fingerprint != result.subject_fingerprint;
    if has_changed_subject {
        result.fingerprint.clone_from(&previous.fingerprint);
        result.subject_fingerprint.clone_from(&previous.subject_fingerprint);
    }
    if result.input.is_empty() {
        result.input = previous.input;
    } else if !previous.input.is_empty() && previous.input != result.input {
        let reason = "the sample's input has changed since this transcript; `--resume` this run to run it again";
        result.scores = vec![Score { cost_usd: result.judge_cost_usd(), ..Score::outage("scoring", reason) }];
        (result.input, result.fingerprint) = (previous.input, previous.fingerprint);
        result.subject_fingerprint = previous.subject_fingerprint;
        result.normalize_result();
    }
}
