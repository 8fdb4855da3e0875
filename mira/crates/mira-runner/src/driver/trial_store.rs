//! Where the driver loads the work of each trial from, and saves its result to.

use std::path::PathBuf;

use mira_protocol::RunResult;

use crate::engine::Work;
use crate::rules::{ResultCollector, TrialIndex};
use crate::store::{RunDirectory, RunMeta, StoreError};

/// The storage of one run.
pub trait TrialStore: Send {
    /// Returns the work of a trial that is about to start.
    fn load_work(&mut self, _trial_index: TrialIndex) -> Result<Work, StoreError> {
        Ok(Work::Run)
    }

    /// Returns the directory of the run's spend ledger and call journals, or `None` to use a temporary one.
    fn get_journal_directory(&self) -> Option<PathBuf> {
        None
    }

    /// Saves `result`, which it may amend, and returns the name that it is saved under. Returns `None` to discard it.
    fn save_trial(&mut self, trial_index: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError>;

    /// Adds the saved results that are still part of the run after its last trial has ended.
    fn collect_remaining(&mut self, _collector: &mut ResultCollector) -> Result<(), StoreError> {
        Ok(())
    }

    /// Saves the final metadata of the run.
    fn finish_run(&mut self, _meta: &RunMeta) -> Result<(), StoreError> {
        Ok(())
    }
}

impl TrialStore for RunDirectory {
    fn get_journal_directory(&self) -> Option<PathBuf> {
        Some(self.get_journal_path())
    }

    fn save_trial(&mut self, _: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError> {
        self.save_result(result).map(Some)
    }

    fn finish_run(&mut self, meta: &RunMeta) -> Result<(), StoreError> {
        self.write_meta(meta)
    }
}

/// A store that appends each result, with its full transcript, to a vector.
pub struct MemoryStore<'a>(pub &'a mut Vec<(TrialIndex, RunResult)>);

impl TrialStore for MemoryStore<'_> {
    fn save_trial(&mut self, trial_index: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError> {
        self.0.push((trial_index, result.clone()));
        Ok(Some(String::new()))
    }
}
