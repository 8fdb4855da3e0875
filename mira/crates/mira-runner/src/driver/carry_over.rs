//! `--failed`: carries the passing results of a previous run over to a new one.

use std::collections::HashSet;

use mira_protocol::verdict::Verdict;

use super::{Driver, DriverError, PreparedRun};
use crate::rules::PlanIndex;
use crate::store::{Derivation, RunDirectory, RunMeta, SavedRun, StoreError};

impl Driver {
    /// Marks `meta` as a rerun of `previous`. If that run did not save its selection, restricts the plan to its cases.
    pub fn derive_from_run(&mut self, previous: &SavedRun, meta: &mut RunMeta) -> Result<(), DriverError> {
        meta.derived = Some(Derivation::Failed(previous.meta.run_id.clone()));
        if previous.meta.selection_known {
            return Ok(());
        }
        let index = PlanIndex::new(&self.plan);
        let cases: HashSet<_> =
            previous.outcome.rows.iter().filter_map(|row| Some(index.find_trial_index(&row.id())?.case)).collect();
        self.plan.cases.retain(|case| cases.contains(case));
        if self.plan.cases.is_empty() && self.plan.problems.is_empty() {
            return Err(DriverError::NoPreviousCase(previous.meta.run_id.clone()));
        }
        (meta.selection_known, meta.planned_trials) = (false, self.plan.trial_count());
        Ok(())
    }
}

impl PreparedRun<'_> {
    /// Copies the unchanged passing cases of `previous` to this run's `directory`, so that they do not run.
    ///
    /// All trials of a failed case run again. Keeping its passing trials would let it eventually pass by chance.
    pub fn carry_over_passes(&mut self, previous: &SavedRun, directory: &RunDirectory) -> Result<(), StoreError> {
        let (plan, outcome) = (&self.driver.plan, &previous.outcome);
        let index = PlanIndex::new(plan);
        let passes = outcome.cases.iter().filter(|case| case.verdict == Verdict::Pass);
        for row in passes.flat_map(|case| outcome.get_trials(case)).filter(|row| !row.outage) {
            let is_pending = |trial_index: &_| !self.results.excluded_trials.contains(trial_index);
            let Some(trial_index) = index.find_trial_index(&row.id()).filter(is_pending) else { continue };
            let mut result = previous.read_full_result(row)?;
            if plan.is_unchanged(trial_index, &result) && !directory.has_result(&plan.id(trial_index)) {
                plan.finalize_result(trial_index, &mut result);
                result.carried_over.get_or_insert_with(|| previous.meta.run_id.clone());
                let name = directory.save_result(&mut result)?;
                self.results.add_saved_result(plan, trial_index, &result, &name);
            }
        }
        Ok(())
    }
}
