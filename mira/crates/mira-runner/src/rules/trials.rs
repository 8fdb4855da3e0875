//! Aggregates the repeated trials of a case: pass rate, pass@k, pass^k, and the mean and spread of the scores.

use serde::{Deserialize, Serialize};

use super::{Gates, Outcome, ResultCollector, Row};
use mira_protocol::verdict::{Counts, Verdict};
use mira_protocol::{Params, RunResult};

/// Aggregate statistics over the trials of one case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrialAggregate {
    /// The case's key.
    pub key: String,
    /// The eval's name.
    pub eval: String,
    /// The sample's id.
    pub sample: String,
    /// The target's label.
    pub target: String,
    /// The value on each axis.
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// Total number of trials.
    pub total: usize,
    /// Number of trials that passed or failed.
    pub scored: usize,
    /// Number of passed trials.
    pub passed: usize,
    /// Number of failed trials.
    pub failed: usize,
    /// Number of N/A trials.
    pub na: usize,
    /// Number of skipped trials.
    pub skipped: usize,
    /// `passed / scored`, or 0 if no trial was scored.
    pub pass_rate: f64,
    /// The mean of the scored trials' aggregate scores.
    pub mean: f64,
    /// The population standard deviation of those scores.
    pub std_dev: f64,
    /// pass@k for k from 1 to `scored`.
    pub pass_at_k: Vec<f64>,
    /// pass^k for k from 1 to `scored`.
    pub pass_hat_k: Vec<f64>,
}

impl TrialAggregate {
    fn from_rows(trials: &[Row]) -> Self {
        let (first, counts) = (&trials[0], trials.iter().map(|row| row.verdict).collect::<Counts>());
        let scores: Vec<_> = scored(trials).map(|row| row.aggregate).collect();
        let (mean, std_dev) = compute_mean_and_std_dev(&scores).unwrap_or_default();
        let (pass_at_k, pass_hat_k) = counts.estimate_pass_at_k().unzip();
        Self {
            key: first.case_key(),
            eval: first.eval.to_string(),
            sample: first.sample.to_string(),
            target: first.target.to_string(),
            params: (*first.params).clone(),
            total: counts.total(),
            scored: counts.scored(),
            passed: counts.passed,
            failed: counts.failed,
            na: counts.na,
            skipped: counts.skipped,
            pass_rate: counts.pass_rate().unwrap_or_default(),
            mean,
            std_dev,
            pass_at_k,
            pass_hat_k,
        }
    }

    /// Returns the probability that at least one of `k` trials passes, for `k` from 1 to `scored`.
    pub fn pass_at_k(&self, k: usize) -> Option<f64> {
        self.pass_at_k.get(k.checked_sub(1)?).copied()
    }

    /// Returns the probability that all of `k` trials pass, for `k` from 1 to `scored`.
    pub fn pass_hat_k(&self, k: usize) -> Option<f64> {
        self.pass_hat_k.get(k.checked_sub(1)?).copied()
    }
}

/// Aggregates `results` by case, in report order.
pub fn aggregate_trials<'a>(results: impl IntoIterator<Item = &'a RunResult>) -> Vec<TrialAggregate> {
    let mut collector = ResultCollector::default();
    results.into_iter().for_each(|result| _ = collector.add_result(result, ""));
    let outcome = collector.into_outcome(&Gates::default(), Vec::new());
    outcome.cases.iter().map(|case| TrialAggregate::from_rows(outcome.get_trials(case))).collect()
}

impl Outcome {
    /// Returns the aggregate of each case that has more than one trial.
    pub fn aggregate_repeated_cases(&self) -> impl Iterator<Item = TrialAggregate> {
        self.cases
            .iter()
            .map(|case| self.get_trials(case))
            .filter(|trials| trials[0].trials > 1)
            .map(TrialAggregate::from_rows)
    }
}

/// Returns the trials that passed or failed.
pub(crate) fn scored<'a>(trials: impl IntoIterator<Item = &'a Row>) -> impl Iterator<Item = &'a Row> {
    trials.into_iter().filter(|row| matches!(row.verdict, Verdict::Pass | Verdict::Fail))
}

pub(crate) fn compute_mean_and_std_dev(values: &[f64]) -> Option<(f64, f64)> {
    let count = (!values.is_empty()).then_some(values.len() as f64)?;
    let mean = values.iter().sum::<f64>() / count;
    Some((mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt()))
}

/// Returns the nearest-rank percentile of `sorted_values`, which must not be empty.
pub(crate) fn get_percentile(sorted_values: &[f64], percent: usize) -> f64 {
    sorted_values[(sorted_values.len() * percent).div_ceil(100) - 1]
}
