//! Loads a saved run and rebuilds the outcome that it had when it was written.

use super::{RunDirectory, RunMeta, SavedRun, StoreError};
use crate::rules::Exit;
use crate::rules::{Gates, Problem, ResultCollector, Row};
use mira_protocol::RunResult;
use mira_protocol::text::pluralize;

impl SavedRun {
    /// Reads a whole run.
    pub fn open(directory: RunDirectory) -> Result<Self, StoreError> {
        let meta = directory.read_meta()?;
        Self::read(directory, meta, None)
    }

    /// Reads a run using the gates and grouping in `meta`, keeping the trials whose key contains `filter`.
    ///
    /// Pass-rate gates are not evaluated if `filter` excludes any trial.
    pub fn read(directory: RunDirectory, meta: RunMeta, filter: Option<&str>) -> Result<Self, StoreError> {
        let mut collector = ResultCollector::new(meta.evals.clone(), meta.group_by.clone());
        let (mut unreadable, mut directory_count, mut result_count, mut is_filtered) = (Vec::new(), 0, 0, false);
        directory.for_each_result(|name, result| {
            directory_count += 1;
            result_count += usize::from(result.is_ok());
            match result {
                Ok(result) if filter.is_some_and(|filter| !result.key().contains(filter)) => is_filtered = true,
                Ok(result) => _ = collector.add_result(&result, name),
                Err(error) if error.is_not_found() => {}
                Err(error) => {
                    unreadable.push(Problem { name: name.to_owned(), message: error.to_string(), exit: Exit::Usage })
                }
            }
            Ok::<_, StoreError>(())
        })?;
        unreadable.sort_by(|a, b| a.name.cmp(&b.name));
        let problems = meta
            .problems
            .iter()
            .cloned()
            .chain(unreadable)
            .chain(meta.check_completeness(result_count, directory_count))
            .collect();
        if !is_filtered {
            collector.superseded_spend_usd = directory.sum_superseded_spend()?;
            collector.read_ledger(Some(directory.get_journal_path()));
        }
        let gates = Gates { rates_deferred: meta.gates.rates_deferred || is_filtered, ..meta.gates.clone() };
        let mut outcome = collector.into_outcome(&gates, problems);
        if let Some(baseline) = &meta.baseline {
            outcome.apply_baseline(baseline.clone());
        }
        Ok(Self { directory, meta, outcome })
    }

    /// Reads the result of `row`, with its transcript summary.
    pub fn read_result(&self, row: &Row) -> Result<RunResult, StoreError> {
        self.directory.read_result(&row.directory_name)
    }

    /// Reads the result of `row`, with its full transcript.
    pub fn read_full_result(&self, row: &Row) -> Result<RunResult, StoreError> {
        self.directory.read_full_result(&row.directory_name)
    }
}

impl RunMeta {
    /// Returns a problem if the run is incomplete, given `result_count` results in `directory_count` trial directories.
    pub fn check_completeness(&self, result_count: usize, directory_count: usize) -> Option<Problem> {
        let planned = if self.planned_trials == 0 { directory_count } else { self.planned_trials };
        let planned = planned.saturating_sub(self.gates.count_saved_trials());
        let message = if result_count < planned {
            format!("it is not complete: {} of {planned} gave no result", pluralize(planned - result_count, "trial"))
        } else if self.is_unfinished_without_plan() {
            "it is not complete: it never ended".to_owned()
        } else {
            return None;
        };
        Some(Problem::for_run(message, Exit::Inconclusive))
    }
}
