//! The agreement of a judge with labels, and the pass rate corrected for the judge's errors.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::super::ALPHA;
use super::super::rate::{Cluster, ClusteredMean, compute_wilson_interval};
use crate::rules::RateEstimate;

/// The count added to each cell of the confusion matrix to estimate the variance. Without it, a few labels that all
/// agree with the judge would give an interval that is too narrow.
const PSEUDO_COUNT: f64 = 0.5;
/// The smallest number of labels from which a rate is estimated.
const MIN_LABEL_COUNT: usize = 3;
/// The labelled trials are not a random sample if their judged pass rate is this many standard errors from the others'.
const MAX_SELECTION_Z_SCORE: f64 = 4.0;

/// A trial that the judge scored.
#[derive(Clone, Copy, Debug)]
pub(super) struct JudgedTrial {
    /// Identifies the sample. The trials of a sample have to be contiguous.
    pub sample_index: usize,
    pub judge_pass: bool,
    pub label: Option<bool>,
}

/// The number of labelled trials with each combination of label and judge verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct JudgeConfusionMatrix {
    /// Labelled as a pass, and passed by the judge.
    pub true_passes: usize,
    /// Labelled as a pass, and failed by the judge.
    pub false_failures: usize,
    /// Labelled as a failure, and passed by the judge.
    pub false_passes: usize,
    /// Labelled as a failure, and failed by the judge.
    pub true_failures: usize,
}

impl JudgeConfusionMatrix {
    pub(super) fn from_trials(trials: &[JudgedTrial]) -> Self {
        let count = |label, judge_pass| {
            trials.iter().filter(|trial| (trial.label, trial.judge_pass) == (Some(label), judge_pass)).count()
        };
        Self {
            true_passes: count(true, true),
            false_failures: count(true, false),
            false_passes: count(false, true),
            true_failures: count(false, false),
        }
    }

    /// Returns the number of labelled trials.
    pub fn count_labels(self) -> usize {
        self.true_passes + self.false_failures + self.false_passes + self.true_failures
    }

    pub(super) fn compute_agreement(self) -> f64 {
        (self.true_passes + self.true_failures) as f64 / self.count_labels() as f64
    }

    /// Returns Cohen's kappa, or `None` if all labels and verdicts are the same.
    pub(super) fn compute_kappa(self) -> Option<f64> {
        let Moments { label_mean, judge_mean, covariance } = self.compute_moments(0.0);
        let chance_disagreement = label_mean * (1.0 - judge_mean) + judge_mean * (1.0 - label_mean);
        (chance_disagreement > 0.0).then(|| 2.0 * covariance / chance_disagreement)
    }

    fn compute_moments(self, pseudo_count: f64) -> Moments {
        let total = self.count_labels() as f64 + 4.0 * pseudo_count;
        let [both, only_label, only_judge] =
            [self.true_passes, self.false_failures, self.false_passes].map(|count| count as f64 + pseudo_count);
        let (label_mean, judge_mean) = ((both + only_label) / total, (both + only_judge) / total);
        Moments { label_mean, judge_mean, covariance: both / total - label_mean * judge_mean }
    }
}

struct Moments {
    label_mean: f64,
    judge_mean: f64,
    covariance: f64,
}

/// The reason why there is no corrected pass rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum EstimateError {
    /// There are too few labels.
    #[error("it needs at least {MIN_LABEL_COUNT} labels")]
    TooFewLabels,
    /// The labelled trials are evidently not a random sample.
    #[error("the judge passes the labelled trials at a different rate than the others; label a random sample")]
    SelectedLabels,
}

/// Estimates the labels' pass rate over all `trials` with PPI++: Angelopoulos, Duchi and Zrnic, "PPI++: Efficient
/// prediction-powered inference" (2023).
///
/// The interval is Wilson's at the number of labels that would give the same variance, with a continuity correction.
pub(super) fn estimate_corrected_rate(trials: &[JudgedTrial]) -> Result<RateEstimate, EstimateError> {
    let matrix = JudgeConfusionMatrix::from_trials(trials);
    if matrix.count_labels() < MIN_LABEL_COUNT {
        return Err(EstimateError::TooFewLabels);
    }
    let (total, labelled_count) = (trials.len() as f64, matrix.count_labels() as f64);
    let (observed, padded) = (matrix.compute_moments(0.0), matrix.compute_moments(PSEUDO_COUNT));
    let judge_mean = trials.iter().filter(|trial| trial.judge_pass).count() as f64 / total;
    let judge_variance = judge_mean * (1.0 - judge_mean) * total / (total - 1.0);

    let (mut weight, mut value, mut unlabelled_variance) = (0.0, observed.label_mean, 0.0);
    let unlabelled = summarize_values(trials, |trial| trial.label.is_none().then(|| f64::from(trial.judge_pass)));
    if let Some((unlabelled, _)) = unlabelled.filter(|_| judge_variance > 0.0) {
        let shift = unlabelled.value - observed.judge_mean;
        let (_, design_effect) =
            summarize_values(trials, |trial| trial.label.map(|_| f64::from(trial.judge_pass))).unzip();
        let shift_variance =
            judge_variance * design_effect.unwrap_or(1.0) * (1.0 / labelled_count + 1.0 / unlabelled.size);
        if shift.abs() > MAX_SELECTION_Z_SCORE * shift_variance.sqrt() {
            return Err(EstimateError::SelectedLabels);
        }
        weight = (observed.covariance / ((1.0 + labelled_count / unlabelled.size) * judge_variance)).clamp(0.0, 1.0);
        value = (value + weight * shift).clamp(0.0, 1.0);
        unlabelled_variance = weight * weight * unlabelled.variance;
    }

    let label_variance = padded.label_mean * (1.0 - padded.label_mean);
    let residual_variance = label_variance - 2.0 * weight * padded.covariance
        + weight * weight * padded.judge_mean * (1.0 - padded.judge_mean);
    let get_residual = |trial: &JudgedTrial| Some(f64::from(trial.label?) - weight * f64::from(trial.judge_pass));
    let design_effect = summarize_values(trials, get_residual).map_or(1.0, |(_, design_effect)| design_effect);
    let effective_count = label_variance / (design_effect * residual_variance / labelled_count + unlabelled_variance);
    let distribution = StudentsT::new(0.0, 1.0, labelled_count - 2.0).expect("there are at least three labels");
    let (low, high) = compute_wilson_interval(value, effective_count, distribution.inverse_cdf(1.0 - ALPHA / 2.0));
    let continuity = 0.25 / effective_count + 0.25 / total;
    Ok(RateEstimate { value, low: (low - continuity).max(0.0), high: (high + continuity).min(1.0) })
}

/// Returns the mean of the trials that have a value, clustered by sample, and its design effect, which is at least 1.
fn summarize_values(
    trials: &[JudgedTrial],
    get_value: impl Fn(&JudgedTrial) -> Option<f64>,
) -> Option<(ClusteredMean, f64)> {
    let to_cluster = |trials: &[JudgedTrial]| {
        let values = || trials.iter().filter_map(&get_value);
        Some(Cluster { sum: values().sum(), size: values().count() as f64 }).filter(|cluster| cluster.size > 0.0)
    };
    let clusters: Vec<_> =
        trials.chunk_by(|one, next| one.sample_index == next.sample_index).filter_map(to_cluster).collect();
    let mean = (!clusters.is_empty()).then(|| ClusteredMean::from_clusters(&clusters))?;
    let squares: f64 = trials.iter().filter_map(&get_value).map(|value| (value - mean.value).powi(2)).sum();
    // `max` ignores the NaN of values without variance.
    Some((mean, (mean.variance * mean.size * mean.size / squares).max(1.0)))
}

#[cfg(test)]
mod tests {
    use super::super::super::simulation::is_full_simulation;
    use super::*;

    /// Builds independent trials from the labelled counts and the judge's passes and failures on the other trials.
    fn build_trials(counts: [usize; 6]) -> Vec<JudgedTrial> {
        let labels = [Some(true), Some(true), Some(false), Some(false), None, None];
        let kinds = labels.into_iter().zip([true, false].into_iter().cycle()).zip(counts);
        let trials = kinds.flat_map(|(kind, count)| std::iter::repeat_n(kind, count)).enumerate();
        trials.map(|(sample_index, (label, judge_pass))| JudgedTrial { sample_index, judge_pass, label }).collect()
    }

    /// The expected values are from `ppi_mean_pointestimate` of ppi-python 0.2.3.
    #[test]
    fn estimate_agrees_with_ppi_python() {
        let cases = [
            ([68, 12, 4, 16, 718, 282], 0.799066590445),
            ([20, 3, 2, 5, 70, 30], 0.753820239003),
            ([10, 9, 6, 5, 480, 520], 0.633333333333),
            ([8, 12, 7, 3, 250, 250], 0.666666666667),
            ([40, 0, 0, 10, 790, 210], 0.790808324206),
        ];
        for (counts, expected) in cases {
            let actual = estimate_corrected_rate(&build_trials(counts)).unwrap().value;
            assert!((actual - expected).abs() < 1e-9, "{counts:?}: {actual}");
        }
    }

    #[test]
    fn labels_of_only_the_judged_failures_give_no_estimate() {
        let estimate = |counts| estimate_corrected_rate(&build_trials(counts));
        assert_eq!(estimate([0, 12, 0, 28, 700, 260]), Err(EstimateError::SelectedLabels));
        assert_eq!(estimate([1, 0, 0, 1, 700, 260]), Err(EstimateError::TooFewLabels));
    }

    #[test]
    fn repeated_trials_of_a_sample_do_not_narrow_the_interval() {
        let single = build_trials([30, 5, 4, 11, 100, 50]);
        let repeated: Vec<_> = single.iter().flat_map(|trial| [*trial; 4]).collect();
        let [single, repeated] = [single, repeated].map(|trials| estimate_corrected_rate(&trials).unwrap());
        assert!(repeated.high - repeated.low > 0.95 * (single.high - single.low), "{single:?} {repeated:?}");
    }

    #[test]
    fn corrected_interval_covers_the_true_rate() {
        // Each judge's pass probability on a true pass and on a true failure. The first is GPT-4 on LLMBar.
        let judges = [("good", [0.85, 0.19]), ("excellent", [0.97, 0.03]), ("useless", [0.5, 0.5])];
        let (label_counts, unlabelled_count, run_count) =
            if is_full_simulation() { (&[30, 100, 300][..], 1_000, 4_000) } else { (&[30][..], 150, 1_500) };
        let mut rng = fastrand::Rng::with_seed(1);
        for (&label_count, (name, pass_probabilities)) in
            label_counts.iter().flat_map(|count| judges.map(|judge| (count, judge)))
        {
            let (mut covered_count, mut widths) = (0, [0.0; 2]);
            for run_index in 0..run_count {
                let true_rate = [0.2, 0.5, 0.8, 0.95][run_index % 4];
                let draw_trial = |sample_index| {
                    let is_pass = rng.f64() < true_rate;
                    let judge_pass = rng.f64() < pass_probabilities[usize::from(!is_pass)];
                    JudgedTrial { sample_index, judge_pass, label: (sample_index < label_count).then_some(is_pass) }
                };
                let trials: Vec<_> = (0..label_count + unlabelled_count).map(draw_trial).collect();
                let Ok(RateEstimate { low, high, .. }) = estimate_corrected_rate(&trials) else { continue };
                let label_mean =
                    JudgeConfusionMatrix::from_trials(&trials[..label_count]).compute_moments(0.0).label_mean;
                let labels_alone = compute_wilson_interval(label_mean, label_count as f64, 1.96);
                covered_count += usize::from((low..=high).contains(&true_rate));
                widths = [widths[0] + high - low, widths[1] + labels_alone.1 - labels_alone.0];
            }
            let (coverage, relative_width) = (covered_count as f64 / run_count as f64, widths[0] / widths[1]);
            println!("{label_count} labels, {name} judge: coverage {coverage:.4}, relative width {relative_width:.3}");
            assert!(coverage >= 0.94 && (name == "useless" || relative_width < 1.0), "{name}, {label_count} labels");
        }
    }
}
