//! What `--early-stop` decided. It is saved with the run, so the verdict can be restored from the trials that ran.

use serde::{Deserialize, Serialize};

/// The sample order and the decisions of a run with early stopping.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EarlyStop {
    /// The seed of the sample order.
    pub seed: u64,
    /// The cells that ended before their last sample.
    pub stopped: Vec<StoppedCell>,
}

/// An eval on a target that ended before its last sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StoppedCell {
    /// The eval's name.
    pub eval: String,
    /// The target's label.
    pub target: String,
    /// Why the remaining samples were not needed.
    pub decision: EarlyDecision,
    /// Number of samples that ran.
    pub samples: usize,
    /// Number of samples in the plan.
    pub planned_samples: usize,
    /// Number of trials that did not run.
    pub saved_trials: usize,
    /// The estimated fraction of passing trials; `None` if no trial was scored.
    pub pass_rate: Option<RateEstimate>,
}

/// A rate and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateEstimate {
    /// The estimate.
    pub value: f64,
    /// The lower bound.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
}

/// The reason why a cell ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EarlyDecision {
    /// Its pass-rate gate and its baseline gate, whichever it has, pass.
    Passed,
    /// Its pass-rate gate fails.
    LowPassRate,
    /// Its baseline gate fails.
    SignificantDrop,
    /// It has no gate and a case failed, and its experiment needs no more samples.
    FailedCase,
    /// Its experiment had not yet decided whether to run more samples.
    Undecided,
}

impl EarlyStop {
    /// Returns the number of planned trials that did not need to run.
    pub fn count_saved_trials(&self) -> usize {
        self.stopped.iter().fold(0, |sum, cell| sum.saturating_add(cell.saved_trials))
    }

    pub(crate) fn find_cell(&self, eval: &str, target: &str) -> Option<&StoppedCell> {
        self.stopped.iter().find(|cell| cell.eval == eval && cell.target == target)
    }
}

impl std::fmt::Display for StoppedCell {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let decision = match self.decision {
            EarlyDecision::Passed => "the gate passed",
            EarlyDecision::LowPassRate => "the pass rate is significantly below the gate",
            EarlyDecision::SignificantDrop => "the pass rate is significantly below the baseline",
            EarlyDecision::FailedCase => "the experiment was decided",
            EarlyDecision::Undecided => "the experiment ended without a decision",
        };
        write!(formatter, "{decision} after {} of {} samples", self.samples, self.planned_samples)
    }
}
