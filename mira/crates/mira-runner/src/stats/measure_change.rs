//! The paired change of each scorer, metric, cost and latency.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::ALPHA;
use super::exact::{MIN_PROBABILITY, apply_holm_correction};
use super::rate::{Cluster, ClusteredMean};
use super::sequential::BoundedSample;
use crate::rules::Row;
use crate::rules::trials::scored;

/// A smaller change of the mean latency is within the scheduling noise of a machine, which is common to a whole run.
const MIN_LATENCY_CHANGE_MS: f64 = 10.0;

/// What a [`MeasureChange`] measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MeasureKind {
    /// The value of a scorer.
    Scorer,
    /// A metric that the subject reported.
    Metric,
    /// The subject's cost, in US dollars.
    Cost,
    /// The subject's duration, in milliseconds.
    Latency,
    /// The sum of input and output tokens.
    Tokens,
}

/// The conclusion about side B's mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// It is significantly higher than A's.
    Higher,
    /// It is significantly lower than A's.
    Lower,
    /// The difference is not significant.
    Undecided,
}

/// B's mean minus A's, over the paired cases that have the measure on both sides.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MeasureChange {
    /// The name of the scorer or the metric, or `cost_usd`, `latency_ms` or `tokens`.
    pub name: String,
    /// What is measured.
    pub kind: MeasureKind,
    /// The conclusion from `p_adjusted` at the 5% significance level.
    pub finding: Direction,
    /// Number of paired cases.
    pub cases: usize,
    /// The mean of the cases' means in A.
    pub a: f64,
    /// The mean of the cases' means in B.
    pub b: f64,
    /// `b - a`.
    pub difference: f64,
    /// Lower bound of the 95% confidence interval; `None` with only one sample.
    pub low: Option<f64>,
    /// Upper bound of the 95% confidence interval; `None` with only one sample.
    pub high: Option<f64>,
    /// The two-sided p-value.
    pub p_value: f64,
    /// `p_value`, corrected for the number of measures and comparisons.
    pub p_adjusted: f64,
    /// Whether every trial's value equals its verdict, so that the change is that of the pass rate.
    #[serde(skip)]
    pub equals_pass_rate: bool,
}

type MeasureKey<'a> = (MeasureKind, &'a str);

/// The values of one measure.
#[derive(Default)]
struct PairedValues {
    /// The sum of the cases' differences, for each sample.
    samples: Vec<Cluster>,
    last_sample_index: Option<usize>,
    sum_a: f64,
    differs_from_verdict: bool,
}

/// Returns the change of each measure. `samples` yields, for each sample, the trials of A and B of each paired case.
pub(super) fn compute_measure_changes<'a>(
    samples: impl Iterator<Item = impl Iterator<Item = [&'a [Row]; 2]>>,
    stopped_early: bool,
) -> Vec<MeasureChange> {
    let mut measures = BTreeMap::<MeasureKey, PairedValues>::new();
    for (sample_index, cases) in samples.enumerate() {
        for [a, b] in cases.map(|sides| sides.map(compute_case_means)) {
            for (key, mean_a, differs_a) in a {
                let Some((_, mean_b, differs_b)) = b.iter().find(|(other, ..)| *other == key) else { continue };
                let values = measures.entry(key).or_default();
                if values.last_sample_index.replace(sample_index) != Some(sample_index) {
                    values.samples.push(Cluster { sum: 0.0, size: 0.0 });
                }
                let last = values.samples.len() - 1;
                values.samples[last].sum += mean_b - mean_a;
                values.samples[last].size += 1.0;
                values.sum_a += mean_a;
                values.differs_from_verdict |= differs_a || *differs_b;
            }
        }
    }
    let changes = measures.into_iter().map(|(key, values)| MeasureChange::new(key, &values, stopped_early));
    changes.filter(|change| change.kind <= MeasureKind::Metric || change.a != 0.0 || change.b != 0.0).collect()
}

/// Returns the mean of each measure over the scored `trials`, and whether any value differs from its trial's verdict.
fn compute_case_means(trials: &[Row]) -> Vec<(MeasureKey<'_>, f64, bool)> {
    let mut sums: Vec<(MeasureKey, f64, usize, bool)> = Vec::new();
    for row in scored(trials) {
        let built_in = [
            ((MeasureKind::Cost, "cost_usd"), row.get_known_cost()),
            ((MeasureKind::Latency, "latency_ms"), Some(row.duration_ms as f64)),
            ((MeasureKind::Tokens, "tokens"), (!row.unobserved.tokens).then_some(row.tokens as f64)),
        ];
        let named = row.measures.iter().map(|measure| match measure.pass {
            Some(_) => ((MeasureKind::Scorer, &*measure.name), if row.subject_failed { 0.0 } else { measure.value }),
            None => ((MeasureKind::Metric, &*measure.name), measure.value),
        });
        for (key, value) in named.chain(built_in.into_iter().filter_map(|(key, value)| Some((key, value?)))) {
            let differs = value != f64::from(row.verdict == crate::rules::Verdict::Pass);
            match sums.iter_mut().find(|(other, ..)| *other == key) {
                Some(entry) => *entry = (key, entry.1 + value, entry.2 + 1, entry.3 || differs),
                None => sums.push((key, value, 1, differs)),
            }
        }
    }
    sums.into_iter().map(|(key, sum, count, differs)| (key, sum / count as f64, differs)).collect()
}

impl MeasureChange {
    fn new((kind, name): MeasureKey<'_>, values: &PairedValues, stopped_early: bool) -> Self {
        let mean = ClusteredMean::from_clusters(&values.samples);
        // Scores are correlated with the verdicts that ended the run.
        let inference = match stopped_early && kind == MeasureKind::Scorer {
            true => Some(run_sequential_test(&values.samples)),
            false => run_t_test(&values.samples, mean),
        };
        let (a, p_value) = (values.sum_a / mean.size, inference.map_or(1.0, |(_, p_value)| p_value));
        Self {
            name: name.to_owned(),
            kind,
            finding: Direction::Undecided,
            cases: mean.size as usize,
            a,
            b: a + mean.value,
            difference: mean.value,
            low: inference.map(|((low, _), _)| low),
            high: inference.map(|((_, high), _)| high),
            p_value,
            p_adjusted: p_value,
            equals_pass_rate: kind == MeasureKind::Scorer && !values.differs_from_verdict,
        }
    }

    /// Corrects the p-values of `family` as one family of tests, and for `treatment_count` comparisons.
    pub(super) fn adjust_p_values(treatment_count: usize, family: Vec<&mut Self>) {
        let p_values: Vec<_> = family.iter().map(|change| change.p_value * treatment_count as f64).collect();
        for (change, p_adjusted) in family.into_iter().zip(apply_holm_correction(&p_values)) {
            let is_negligible = change.kind == MeasureKind::Latency && change.difference.abs() < MIN_LATENCY_CHANGE_MS;
            change.p_adjusted = p_adjusted;
            change.finding = match change.difference {
                _ if p_adjusted > ALPHA || is_negligible => Direction::Undecided,
                ..0.0 => Direction::Lower,
                _ => Direction::Higher,
            };
        }
    }
}

/// Returns the interval and the p-value of a paired t-test, clustered by sample.
fn run_t_test(samples: &[Cluster], mean: ClusteredMean) -> Option<((f64, f64), f64)> {
    let standard_error = mean.standard_error()?;
    let distribution = StudentsT::new(0.0, 1.0, samples.len() as f64 - 1.0).ok()?;
    let t_p_value = match standard_error > 0.0 {
        true => 2.0 * distribution.sf(mean.value.abs() / standard_error),
        false => f64::from(mean.value == 0.0),
    };
    // A few equal differences have no variance. No p-value is below that of all differences having the same sign.
    let discordant_count = samples.iter().filter(|sample| sample.sum != 0.0).count();
    let p_value = t_p_value.max((1.0 - discordant_count as f64).exp2()).clamp(MIN_PROBABILITY, 1.0);
    let margin = distribution.inverse_cdf(1.0 - ALPHA / 2.0) * standard_error;
    let (low, high) = (mean.value - margin, mean.value + margin);
    Some((if p_value > ALPHA { (low.min(0.0), high.max(0.0)) } else { (low, high) }, p_value))
}

/// Returns the interval and the p-value of differences from −1 to 1, valid at any sample count.
fn run_sequential_test(samples: &[Cluster]) -> ((f64, f64), f64) {
    let scaled = BoundedSample::new(samples.iter().map(|sample| f64::midpoint(1.0, sample.sum / sample.size)));
    let (low, high) = scaled.compute_interval();
    let p_value = 2.0 * scaled.compute_p_value(0.5).min(scaled.reflect().compute_p_value(0.5));
    ((2.0 * low - 1.0, 2.0 * high - 1.0), p_value.min(1.0))
}

impl Direction {
    /// Returns `higher`, `lower` or `undecided`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Higher => "higher",
            Self::Lower => "lower",
            Self::Undecided => "undecided",
        }
    }
}
