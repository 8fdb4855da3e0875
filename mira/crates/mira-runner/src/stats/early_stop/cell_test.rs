//! The sequential tests of one eval on one target.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::super::difference::PairedSample;
use super::super::sequential::{BoundedSample, EValue, PopulationTest};
use super::super::{ALPHA, FINAL_DROP_ALPHA, compute_critical_z};
use crate::rules::gate_check::CaseVerdicts;
use crate::rules::{Counts, EarlyDecision, RateEstimate, Verdict};

/// The fewest samples that have to be lower, with none higher, for a drop to be significant.
const MIN_DISCORDANT_SAMPLES: u64 = 5;
/// The fraction of the samples that has to run before a baseline gate can pass.
const MIN_BASELINE_FRACTION: f64 = 0.2;

/// The results of all cases of one sample.
#[derive(Default)]
pub(super) struct SampleResult {
    pub verdicts: Vec<CaseVerdicts>,
    pub trials: Counts,
    /// The comparison with the baseline over the scored trials.
    pub observed: PairedSample,
    /// The comparison with the baseline if every outage had been a failure.
    pub worst: PairedSample,
}

/// Decides the gates of a cell from its samples, in the order of dispatch.
#[derive(Default)]
pub(super) struct CellTest {
    pub pass_rate: Option<PassRateTest>,
    pub drop: Option<DropTest>,
    /// Whether a gate has no sequential test, so that only a failure can end the cell.
    pub needs_all_samples: bool,
    /// Whether one failed case decides the cell.
    pub stops_at_failure: bool,
    pub decision: Option<EarlyDecision>,
    /// The fraction of passing trials of each exempt sample, and of each other sample.
    trial_rates: [Vec<f64>; 2],
}

impl CellTest {
    /// Adds the next sample. `cell_count` is the number of cells that share the false alarm rate.
    pub fn add_sample(&mut self, sample: &SampleResult, is_exempt: bool, cell_count: usize) {
        self.trial_rates[usize::from(!is_exempt)].extend(sample.trials.pass_rate());
        if self.decision.is_some() {
            return;
        }
        let rate = self.pass_rate.as_mut().map(|test| test.add_sample(sample, is_exempt, cell_count));
        let drop = self.drop.as_mut().map(|test| if is_exempt { None } else { test.add_sample(sample, cell_count) });
        let has_failure = sample.verdicts.iter().any(|verdicts| verdicts.observed == Verdict::Fail);
        let can_pass = !self.needs_all_samples && self.trial_rates.iter().any(|rates| !rates.is_empty());
        self.decision = match (rate, drop) {
            (Some(Some(false)), _) => Some(EarlyDecision::LowPassRate),
            (_, Some(Some(false))) => Some(EarlyDecision::SignificantDrop),
            (None, None) => (self.stops_at_failure && has_failure).then_some(EarlyDecision::FailedCase),
            (Some(None), _) | (_, Some(None)) => None,
            _ => can_pass.then_some(EarlyDecision::Passed),
        };
    }

    /// Estimates the fraction of passing trials. `exempt_fraction` of the planned samples are exempt, and all ran.
    pub fn estimate_pass_rate(&self, exempt_fraction: f64) -> Option<RateEstimate> {
        let [exempt_mean, tested_mean] = self
            .trial_rates
            .each_ref()
            .map(|rates| (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / rates.len() as f64));
        let (value, (low, high)) = (tested_mean?, BoundedSample::new(self.trial_rates[1].clone()).compute_interval());
        let combine = |rate: f64| rate + exempt_mean.map_or(0.0, |mean| exempt_fraction * (mean - rate));
        Some(RateEstimate { value: combine(value), low: combine(low.min(value)), high: combine(high.max(value)) })
    }
}

/// Predicts whether a run of all samples would reach a minimum pass rate.
pub(super) struct PassRateTest {
    min_pass_rate: f64,
    max_cases_per_sample: usize,
    passes: PopulationTest,
    failures: PopulationTest,
    has_passed: bool,
}

impl PassRateTest {
    pub fn new(min_pass_rate: f64, sample_count: usize, max_cases_per_sample: usize) -> Self {
        let [passes, failures] =
            [min_pass_rate, 1.0 - min_pass_rate].map(|rate| PopulationTest::new(rate, sample_count));
        Self { min_pass_rate, max_cases_per_sample, passes, failures, has_passed: false }
    }

    /// Returns whether the gate passes, once that is decided.
    fn add_sample(&mut self, sample: &SampleResult, is_exempt: bool, cell_count: usize) -> Option<bool> {
        // The gate holds exactly if the mean of this value reaches the rate. A case without a verdict is neutral.
        let compute_value = |get_verdict: fn(&CaseVerdicts) -> Verdict| {
            let cases: Counts = sample.verdicts.iter().map(get_verdict).collect();
            let surplus = cases.passed as f64 - self.min_pass_rate * cases.scored() as f64;
            self.min_pass_rate + surplus / self.max_cases_per_sample as f64
        };
        let (worst, best) = (compute_value(|verdicts| verdicts.worst), compute_value(|verdicts| verdicts.best));
        self.passes.add_value(worst, !is_exempt);
        self.failures.add_value(1.0 - best, !is_exempt);
        self.has_passed |= self.passes.reaches_threshold(ALPHA);
        let has_failed = self.failures.exceeds_threshold(ALPHA / cell_count as f64);
        (self.has_passed || has_failed).then_some(self.has_passed)
    }
}

/// Fails on strong evidence of a drop from the baseline, and passes once a significant drop has become unlikely.
#[derive(Default)]
pub(super) struct DropTest {
    planned_sample_count: usize,
    sample_count: usize,
    e_value: EValue,
    /// The remaining fields count outages as failures.
    loss_sum: f64,
    squared_loss_sum: f64,
    discordant_count: u64,
    lower_count: u64,
    has_passed: bool,
}

impl DropTest {
    pub fn new(planned_sample_count: usize) -> Self {
        Self { planned_sample_count, ..Self::default() }
    }

    /// Returns whether the gate passes, once that is decided.
    fn add_sample(&mut self, sample: &SampleResult, cell_count: usize) -> Option<bool> {
        let loss = -sample.worst.get_gain() as f64;
        self.sample_count += 1;
        self.e_value.add_values(1.0 - sample.observed.compute_scaled_gain(), 1, 0.5);
        self.loss_sum += loss;
        self.squared_loss_sum += loss * loss;
        self.discordant_count += u64::from(loss != 0.0);
        self.lower_count += u64::from(loss > 0.0);
        if self.e_value.get_value() >= cell_count as f64 / (ALPHA - FINAL_DROP_ALPHA) {
            return Some(false);
        }
        self.has_passed = self.has_passed || self.is_futile();
        self.has_passed.then_some(true)
    }

    /// Returns whether the probability that the test of all samples is significant has fallen below [`ALPHA`].
    fn is_futile(&self) -> bool {
        let fraction = self.sample_count as f64 / self.planned_sample_count as f64;
        if fraction < MIN_BASELINE_FRACTION {
            return false;
        }
        if self.discordant_count < MIN_DISCORDANT_SAMPLES {
            // If there were enough lower samples for a significant drop, more of them would have appeared by now.
            let lower_samples_seen = Binomial::new(fraction, MIN_DISCORDANT_SAMPLES);
            return lower_samples_seen.is_ok_and(|distribution| distribution.cdf(self.lower_count) <= ALPHA);
        }
        let z_score = self.loss_sum / self.squared_loss_sum.sqrt();
        z_score - compute_critical_z(FINAL_DROP_ALPHA) * fraction.sqrt()
            < -compute_critical_z(ALPHA) * (1.0 - fraction).sqrt()
    }
}
