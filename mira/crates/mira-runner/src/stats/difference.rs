//! The paired difference of two pass rates, with its confidence interval and significance.

use serde::Serialize;

use super::exact::{apply_holm_correction, run_sign_flip_test};
use super::rate::{Cluster, ClusteredMean};
use super::sequential::BoundedSample;
use super::{ALPHA, compute_critical_z};

/// Minimum number of discordant samples for which the unpadded normal interval has adequate coverage.
const NORMAL_APPROXIMATION_MIN_SAMPLES: usize = 100;
/// Statistical power used to compute the minimum detectable change.
const POWER: f64 = 0.8;

/// Totals over the paired cases of one sample.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PairedSample {
    case_count: usize,
    pass_rate_sum_a: f64,
    pass_rate_sum_b: f64,
    gain: isize,
    /// Number of trials that `gain` compares on each side.
    compared_trial_count: usize,
}

impl PairedSample {
    /// Adds a case. `a` and `b` contain the pass flags of its scored trials on each side.
    pub fn add_case(&mut self, a: &[bool], b: &[bool]) {
        let pass_rate = |trials: &[bool]| trials.iter().filter(|passed| **passed).count() as f64 / trials.len() as f64;
        self.case_count += 1;
        self.pass_rate_sum_a += pass_rate(a);
        self.pass_rate_sum_b += pass_rate(b);
        // Use the same number of trials from each side, so the gain is symmetric under the null hypothesis.
        self.gain += a.iter().zip(b).map(|(a, b)| isize::from(*b) - isize::from(*a)).sum::<isize>();
        self.compared_trial_count += a.len().min(b.len());
    }

    /// Returns B's number of passes minus A's.
    pub fn get_gain(&self) -> isize {
        self.gain
    }

    /// Returns the gain per trial, scaled to the range 0 to 1. Its expectation is 0.5 if nothing changed.
    pub fn compute_scaled_gain(&self) -> f64 {
        f64::midpoint(1.0, self.gain as f64 / self.compared_trial_count.max(1) as f64)
    }
}

/// The conclusion of a comparison about side B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    /// B's pass rate is significantly higher than A's.
    Better,
    /// B's pass rate is significantly lower than A's.
    Worse,
    /// The difference is not significant. This does not imply that the rates are equal.
    Undecided,
}

impl Finding {
    /// Returns `better`, `worse` or `undecided`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Undecided => "undecided",
        }
    }
}

/// B's pass rate minus A's, over the cases that both sides scored. Rates range from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The conclusion from `p_adjusted` at the 5% significance level.
    pub finding: Finding,
    /// Number of paired cases.
    pub cases: usize,
    /// Number of distinct samples among the paired cases.
    pub samples: usize,
    /// Mean per-case pass rate in A.
    pub rate_a: f64,
    /// Mean per-case pass rate in B.
    pub rate_b: f64,
    /// `rate_b - rate_a`.
    #[serde(rename = "difference")]
    pub value: f64,
    /// Lower bound of the 95% confidence interval.
    pub low: f64,
    /// Upper bound of the 95% confidence interval.
    pub high: f64,
    /// Standard error, clustered by sample; `None` with only one sample.
    pub standard_error: Option<f64>,
    /// Number of comparisons that the adjusted p-values are corrected for.
    pub comparisons: usize,
    /// Exact two-sided p-value.
    pub p_value: f64,
    /// `p_value`, corrected for the number of comparisons.
    pub p_adjusted: f64,
    /// Exact one-sided p-value for a drop.
    pub p_drop: f64,
    /// `p_drop`, corrected for the number of comparisons.
    pub p_drop_adjusted: f64,
    /// Approximate minimum change detectable with 80% power; `None` if there are too few samples to detect any.
    pub detectable: Option<f64>,
    /// Whether a side stopped early, so that the interval and the p-values are sequential instead of exact.
    #[serde(skip_serializing_if = "mira_protocol::is_default")]
    pub sequential: bool,
    #[serde(skip)]
    noise: f64,
    #[serde(skip)]
    tested_gain: isize,
}

impl Difference {
    /// Computes the difference without multiple-comparison correction. `samples` must not be empty.
    pub(super) fn from_samples(samples: &[PairedSample]) -> Self {
        let cluster = |sample: &PairedSample| Cluster {
            sum: sample.pass_rate_sum_b - sample.pass_rate_sum_a,
            size: sample.case_count as f64,
        };
        let clusters: Vec<_> = samples.iter().map(cluster).collect();
        let mean = ClusteredMean::from_clusters(&clusters);
        let (centre, noise) = match mean.standard_error() {
            Some(error)
                if samples.iter().filter(|sample| sample.gain != 0).count() >= NORMAL_APPROXIMATION_MIN_SAMPLES =>
            {
                (mean.value, error)
            }
            _ => {
                let padded = ClusteredMean::from_padded_clusters(&clusters, [-1.0, 1.0]);
                (padded.value, padded.variance.sqrt())
            }
        };
        let tails = run_sign_flip_test(samples.iter().map(|sample| sample.gain));
        let margin = compute_critical_z(ALPHA / 2.0) * noise;
        // The interval is approximate and the test is exact, so the test determines the sign of each bound.
        let (low, high) = (centre - margin, centre + margin);
        let low = if tails.better <= ALPHA / 2.0 { low.max(0.0) } else { low.min(0.0) };
        let high = if tails.worse <= ALPHA / 2.0 { high.min(0.0) } else { high.max(0.0) };

        let p_value = (2.0 * tails.worse.min(tails.better)).min(1.0);
        let mut difference = Self {
            finding: Finding::Undecided,
            cases: samples.iter().map(|sample| sample.case_count).sum(),
            samples: samples.len(),
            rate_a: samples.iter().map(|sample| sample.pass_rate_sum_a).sum::<f64>() / mean.size,
            rate_b: samples.iter().map(|sample| sample.pass_rate_sum_b).sum::<f64>() / mean.size,
            value: mean.value,
            low: low.max(-1.0).min(mean.value),
            high: high.min(1.0).max(mean.value),
            standard_error: mean.standard_error(),
            comparisons: 1,
            p_value,
            p_adjusted: p_value,
            p_drop: tails.worse,
            p_drop_adjusted: tails.worse,
            detectable: None,
            sequential: false,
            noise,
            tested_gain: samples.iter().map(|sample| sample.gain).sum(),
        };
        difference.update_finding(1);
        difference
    }

    /// Like [`Self::from_samples`], but valid when the results determined the number of `samples`.
    pub(super) fn from_stopped_samples(samples: &[PairedSample]) -> Self {
        let gains = BoundedSample::new(samples.iter().map(PairedSample::compute_scaled_gain));
        let ((low, high), p_drop) = (gains.compute_interval(), gains.reflect().compute_p_value(0.5));
        let (p_value, fixed) = ((2.0 * p_drop.min(gains.compute_p_value(0.5))).min(1.0), Self::from_samples(samples));
        let mut difference = Self {
            low: (2.0 * low - 1.0).min(fixed.value),
            high: (2.0 * high - 1.0).max(fixed.value),
            p_value,
            p_adjusted: p_value,
            p_drop,
            p_drop_adjusted: p_drop,
            sequential: true,
            noise: (high - low) / compute_critical_z(ALPHA / 2.0),
            ..fixed
        };
        difference.update_finding(1);
        difference
    }

    /// Adjusts the p-values of `whole` and `parts` as one family of tests, and for `treatment_count` comparisons
    /// against the same baseline.
    pub(super) fn adjust_p_values<'a>(
        treatment_count: usize,
        whole: &'a mut Self,
        parts: impl IntoIterator<Item = &'a mut Self>,
    ) {
        let mut family: Vec<_> = parts.into_iter().collect();
        // A single part is identical to the whole, so it does not count as a second test.
        if family.len() > 1 {
            family.push(whole);
        } else {
            Self::adjust_family_p_values(treatment_count, vec![whole]);
        }
        Self::adjust_family_p_values(treatment_count, family);
    }

    pub(super) fn adjust_family_p_values(treatment_count: usize, family: Vec<&mut Self>) {
        let adjusted = |p_value: fn(&Self) -> f64| {
            apply_holm_correction(
                &family.iter().map(|difference| p_value(difference) * treatment_count as f64).collect::<Vec<_>>(),
            )
        };
        let (two_sided, drops) = (adjusted(|one| one.p_value), adjusted(|one| one.p_drop));
        for (index, difference) in family.into_iter().enumerate() {
            (difference.p_adjusted, difference.p_drop_adjusted) = (two_sided[index], drops[index]);
            difference.update_finding(treatment_count * drops.len());
        }
    }

    fn update_finding(&mut self, comparisons: usize) {
        self.comparisons = comparisons;
        self.finding = match self.tested_gain {
            _ if self.p_adjusted > ALPHA => Finding::Undecided,
            1.. if self.value > 0.0 => Finding::Better,
            ..=-1 if self.value < 0.0 => Finding::Worse,
            _ => Finding::Undecided,
        };
        let tail = ALPHA / 2.0 / comparisons as f64;
        // The test needs at least this fraction of discordant samples, even if all have the same sign.
        let min_discordant_fraction = (-tail.log2()).ceil() / self.samples as f64;
        let normal_estimate = (compute_critical_z(tail) + compute_critical_z(1.0 - POWER)) * self.noise;
        self.detectable = (min_discordant_fraction <= 1.0).then(|| normal_estimate.clamp(min_discordant_fraction, 1.0));
    }

    /// Returns whether the baseline gate fails: a one-sided test at the level `alpha`, after correction.
    pub(crate) fn is_significant_drop(&self, alpha: f64) -> bool {
        self.p_drop_adjusted <= alpha && self.value < 0.0
    }
}
