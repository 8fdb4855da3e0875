//! Saves the results of a resumed run over those that they replace, preserving transcripts and spend.

use std::collections::HashMap;

use mira_protocol::RunResult;

use crate::driver::TrialStore;
use crate::driver::masked_scores::reject_masked_passes;
use crate::engine::Work;
use crate::rules::{ResultCollector, TrialIndex};
use crate::store::{RunDirectory, RunMeta, StoreError};

/// A saved result that the resumed run attempts to replace.
pub(super) struct ReplaceableTrial {
    /// The trial's directory name.
    pub name: String,
    /// Whether only the scorers run again.
    pub has_valid_transcript: bool,
}

pub(super) struct ResumeStore {
    directory: RunDirectory,
    replaceable: HashMap<TrialIndex, ReplaceableTrial>,
    /// The spend of the results superseded since the run was resumed, in US dollars.
    superseded_spend_usd: f64,
}

impl ResumeStore {
    pub fn new(directory: RunDirectory, replaceable: HashMap<TrialIndex, ReplaceableTrial>) -> Self {
        Self { directory, replaceable, superseded_spend_usd: 0.0 }
    }
}

impl TrialStore for ResumeStore {
    fn get_journal_directory(&self) -> Option<std::path::PathBuf> {
        Some(self.directory.get_journal_path())
    }

    fn load_work(&mut self, trial_index: TrialIndex) -> Result<Work, StoreError> {
        match self.replaceable.get(&trial_index).filter(|trial| trial.has_valid_transcript) {
            Some(trial) => Ok(Work::Score(Box::new(self.directory.read_full_result(&trial.name)?.transcript))),
            None => Ok(Work::Run),
        }
    }

    fn save_trial(&mut self, trial_index: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError> {
        let Some(ReplaceableTrial { name, has_valid_transcript }) = self.replaceable.get(&trial_index) else {
            return self.directory.save_result(result).map(Some);
        };
        let previous = self.directory.read_result(name)?;
        result.retries += previous.retries + u32::from(previous.is_outage());
        let name = if !has_valid_transcript {
            self.directory.supersede_trial(name)?;
            self.superseded_spend_usd += previous.spend_usd();
            self.directory.save_result(result)?
        } else if result.transcript.outage().is_some() {
            // The provider's circuit breaker opened before the scorers ran.
            return Ok(None);
        } else {
            reject_masked_passes(result, &previous.scores);
            if previous.carried_over.is_none() {
                result.retry_cost_usd += previous.retry_cost_usd + previous.judge_cost_usd();
                result.reused_cost_usd += previous.reused_cost_usd;
            }
            result.rescored = previous.rescored || previous.carried_over.is_some();
            self.directory.update_result(name, result)?;
            name.clone()
        };
        self.replaceable.remove(&trial_index);
        Ok(Some(name))
    }

    fn collect_remaining(&mut self, collector: &mut ResultCollector) -> Result<(), StoreError> {
        collector.superseded_spend_usd += self.superseded_spend_usd;
        self.replaceable.values().try_for_each(|trial| match self.directory.read_result(&trial.name) {
            // The result was superseded, and saving its replacement failed.
            Err(error) if error.is_not_found() => Ok(()),
            result => result.map(|result| _ = collector.add_result(&result, &trial.name)),
        })
    }

    fn finish_run(&mut self, meta: &RunMeta) -> Result<(), StoreError> {
        self.directory.write_meta(meta)
    }
}
