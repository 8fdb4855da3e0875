//! A run directory together with its evaluated results.

use super::{RunDirectory, RunMeta};
use crate::rules::Outcome;

/// A saved run and its outcome. Results and transcripts are loaded on demand.
#[derive(Clone, Debug)]
pub struct SavedRun {
    /// The run directory.
    pub directory: RunDirectory,
    /// The run's metadata.
    pub meta: RunMeta,
    /// The run's verdicts and totals.
    pub outcome: Outcome,
}
