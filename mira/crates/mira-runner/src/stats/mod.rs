//! Confidence intervals and run comparisons, as pure functions of an [`Outcome`](crate::rules::Outcome).
//!
//! The unit of analysis is the sample: its trials, across all axis values and targets, form one cluster.

mod baseline;
mod baseline_index;
pub mod calibration;
mod change_gates;
mod change_points;
mod comparison;
mod difference;
mod early_stop;
mod exact;
pub mod formatting;
mod measure_change;
mod pairing;
mod pairwise;
mod rate;
mod sequential;
mod shared_scorers;
#[cfg(test)]
mod simulation;
mod summary;

pub use baseline::evaluate_baseline_gate;
pub use baseline_index::{BaselineMismatch, check_baseline_pairing};
pub use change_points::{ChangePoint, Observation, find_change_points};
pub use comparison::{Comparison, ComparisonError, Contrast, MetricChange};
pub use difference::{Difference, Finding};
pub use early_stop::{
    DroppedTreatment, EarlyStopMonitor, EarlyStopOptions, MissingGateError, SampleLimit, TreatmentRace,
    generate_order_seed,
};
pub use formatting::format_dollars;
pub use measure_change::{Direction, MeasureChange, MeasureKind};
pub use pairing::{CasePair, CaseSubset, ComparisonSide, Pairing};
pub use pairwise::{PairwiseSummary, pair_trials};
pub use rate::PassRate;
pub use shared_scorers::{UnsharedScorer, UnsharedScorers};
pub use summary::{MeanAndStdDev, PassAtK, Percentiles, Statistics, SummaryStatistics};

use statrs::distribution::{ContinuousCDF, Normal};

/// Significance level of the tests, and one minus the confidence level of the intervals.
const ALPHA: f64 = 0.05;
/// Significance level of the baseline gate's final test under early stopping. The sequential test gets the rest.
const FINAL_DROP_ALPHA: f64 = 0.04;

/// Returns the z-score whose upper-tail probability under the standard normal distribution is `tail`.
fn compute_critical_z(tail: f64) -> f64 {
    Normal::standard().inverse_cdf(1.0 - tail)
}
