//! The interface through which early stopping orders and omits the trials of a run.

use crate::rules::{Case, EarlyStop, Row, TrialIndex};

/// Decides, from the results so far, which trials of a run are still needed.
pub trait StoppingRule: Send {
    /// Sorts `trials` into the order in which they have to start.
    fn sort_trials(&self, trials: &mut [TrialIndex]);

    /// Returns whether a trial that has not started is needed. A result of `false` is final.
    fn is_needed(&self, trial_index: TrialIndex) -> bool;

    /// Records that a trial of `case` has started.
    fn start_trial(&mut self, case: Case);

    /// Adds the result of one trial of `case`.
    fn add_result(&mut self, case: Case, row: &Row);

    /// Returns the decisions to save with the run.
    fn summarize(&self) -> EarlyStop;
}
