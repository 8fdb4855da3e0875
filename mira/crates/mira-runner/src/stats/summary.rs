//! Summary statistics of one run: overall, per cell, per target and per group.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use statrs::statistics::Statistics as _;

use super::formatting;
use super::rate::{Cluster, PassRate};
use crate::rules::Counts;
use crate::rules::trials::{compute_mean_and_std_dev, get_percentile, scored};
use crate::rules::{Outcome, Row};

/// The statistics of a run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Statistics {
    /// Statistics over all trials.
    pub overall: SummaryStatistics,
    /// One entry per element of [`Outcome::cells`], in the same order.
    pub cells: Vec<SummaryStatistics>,
    /// One entry per target, in matrix order.
    pub targets: Vec<SummaryStatistics>,
    /// One entry per value of the `--group-by` key, in sorted order.
    pub groups: Vec<SummaryStatistics>,
}

/// Statistics of a set of trials. All fields except `counts` cover only the scored trials.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SummaryStatistics {
    /// The eval name, if this describes a cell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eval: Option<String>,
    /// The target label, if this describes a cell or a target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The `--group-by` value, if this describes a group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Number of trials with each verdict.
    #[serde(flatten)]
    pub counts: Counts,
    /// Number of samples with at least one scored trial.
    pub samples: usize,
    /// The pass rate; `None` if no trial was scored.
    pub pass_rate: Option<PassRate>,
    /// One entry per k, from 1 to the maximum number of scored trials in a case; empty if no case is repeated.
    pub repeats: Vec<PassAtK>,
    /// Mean of the trials' aggregate scores.
    pub score: Option<MeanAndStdDev>,
    /// Mean score, by scorer name.
    pub scorers: BTreeMap<String, MeanAndStdDev>,
    /// Mean value, by metric name.
    pub metrics: BTreeMap<String, MeanAndStdDev>,
    /// Distribution of the per-trial cost, over the trials whose cost is known.
    pub cost_usd: Option<Percentiles>,
    /// Number of trials whose cost is unknown.
    pub cost_unknown: usize,
    /// Distribution of the per-trial duration.
    pub latency_ms: Option<Percentiles>,
}

/// pass@k and pass^k, averaged over the repeated cases that have at least k scored trials.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PassAtK {
    /// Number of trials drawn per case.
    pub k: usize,
    /// Number of cases with at least `k` scored trials.
    pub cases: usize,
    /// pass@k: the probability that at least one of `k` trials passes.
    pub pass_at_k: f64,
    /// pass^k: the probability that all `k` trials pass.
    pub pass_hat_k: f64,
}

/// The mean and standard deviation of a set of values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MeanAndStdDev {
    /// Number of values.
    pub count: usize,
    /// The arithmetic mean.
    pub mean: f64,
    /// The population standard deviation.
    pub std_dev: f64,
}

/// Mean and nearest-rank percentiles. Each percentile is an observed value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentiles {
    /// The mean.
    pub mean: f64,
    /// The median.
    pub p50: f64,
    /// The 90th percentile.
    pub p90: f64,
    /// The 95th percentile.
    pub p95: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The maximum.
    pub max: f64,
}

impl Statistics {
    /// Computes all statistics of `outcome` without reading any transcript.
    pub fn from_outcome(outcome: &Outcome) -> Self {
        let (mut by_target, mut by_group) = (HashMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for row in &outcome.rows {
            by_target.entry(&*row.target).or_default().push(row);
            if let Some(group) = row.group.as_deref() {
                by_group.entry(group).or_default().push(row);
            }
        }
        let stopped: Vec<_> = outcome.cells.iter().filter(|cell| cell.stopped.is_some()).collect();
        let cells = outcome.cells.iter().map(|cell| {
            let rows: Vec<_> =
                cell.case_indexes.iter().flat_map(|case| outcome.get_trials(&outcome.cases[*case])).collect();
            let mut statistics = SummaryStatistics::from_rows(&rows, cell.stopped.is_some());
            if let Some((rate, estimate)) =
                statistics.pass_rate.as_mut().zip(cell.stopped.as_ref().and_then(|stopped| stopped.pass_rate))
            {
                (rate.value, rate.low, rate.high) = (estimate.value, estimate.low, estimate.high);
            }
            SummaryStatistics { eval: Some(cell.eval.clone()), target: Some(cell.target.clone()), ..statistics }
        });
        let targets = outcome.cells.iter().filter_map(|cell| {
            let rows = by_target.remove(cell.target.as_str())?;
            let stopped_early = stopped.iter().any(|stopped| stopped.target == cell.target);
            Some(SummaryStatistics {
                target: Some(cell.target.clone()),
                ..SummaryStatistics::from_rows(&rows, stopped_early)
            })
        });
        let groups = by_group.iter().map(|(group, rows)| SummaryStatistics {
            group: Some((*group).into()),
            ..SummaryStatistics::from_rows(rows, !stopped.is_empty())
        });
        Self {
            overall: SummaryStatistics::from_rows(&outcome.rows.iter().collect::<Vec<_>>(), !stopped.is_empty()),
            cells: cells.collect(),
            targets: targets.collect(),
            groups: groups.collect(),
        }
    }
}

impl SummaryStatistics {
    /// `all` must be in the outcome's order, in which the trials of a sample are contiguous.
    fn from_rows(all: &[&Row], stopped_early: bool) -> Self {
        let rows: Vec<_> = scored(all.iter().copied()).collect();
        let cluster = |trials: &[&Row]| Cluster { sum: counts(trials).passed as f64, size: trials.len() as f64 };
        let samples: Vec<_> = rows.chunk_by(|one, next| one.is_same_sample(next)).map(cluster).collect();
        let known_costs: Vec<_> = rows.iter().filter(|row| !row.cost_unknown).map(|row| row.cost_usd).collect();
        Self {
            eval: None,
            target: None,
            group: None,
            counts: counts(all),
            samples: samples.len(),
            pass_rate: PassRate::from_clusters(&samples)
                .map(|rate| if stopped_early { rate.with_sequential_interval(&samples) } else { rate }),
            repeats: repeats(&rows),
            score: MeanAndStdDev::from_values(&rows.iter().map(|row| row.aggregate).collect::<Vec<_>>()),
            scorers: compute_means(&rows, true),
            metrics: compute_means(&rows, false),
            cost_unknown: rows.len() - known_costs.len(),
            cost_usd: Percentiles::from_values(known_costs),
            latency_ms: Percentiles::from_values(rows.iter().map(|row| row.duration_ms as f64).collect()),
        }
    }

    /// Returns `eval@target`, the target label, the group value, or `overall`.
    pub fn format_name(&self) -> String {
        formatting::format_name(self.eval.as_deref(), self.target.as_deref(), self.group.as_deref())
    }
}

fn counts(rows: &[&Row]) -> Counts {
    rows.iter().map(|row| row.verdict).collect()
}

fn repeats(rows: &[&Row]) -> Vec<PassAtK> {
    let mut means: Vec<PassAtK> = Vec::new();
    for trials in rows.chunk_by(|one, next| one.is_same_case(next)).filter(|trials| trials[0].trials > 1) {
        for (index, (any, all)) in counts(trials).estimate_pass_at_k().enumerate() {
            if index == means.len() {
                means.push(PassAtK { k: index + 1, cases: 0, pass_at_k: 0.0, pass_hat_k: 0.0 });
            }
            let running_mean = &mut means[index];
            running_mean.cases += 1;
            running_mean.pass_at_k += (any - running_mean.pass_at_k) / running_mean.cases as f64;
            running_mean.pass_hat_k += (all - running_mean.pass_hat_k) / running_mean.cases as f64;
        }
    }
    means
}

fn compute_means(rows: &[&Row], select_scorers: bool) -> BTreeMap<String, MeanAndStdDev> {
    let mut values = BTreeMap::<&str, Vec<_>>::new();
    for measure in rows.iter().flat_map(|row| &row.measures).filter(|measure| measure.pass.is_some() == select_scorers)
    {
        values.entry(&measure.name).or_default().push(measure.value);
    }
    values
        .into_iter()
        .filter_map(|(name, values)| Some((name.to_owned(), MeanAndStdDev::from_values(&values)?)))
        .collect()
}

impl MeanAndStdDev {
    fn from_values(values: &[f64]) -> Option<Self> {
        let (mean, std_dev) = compute_mean_and_std_dev(values)?;
        Some(Self { count: values.len(), mean, std_dev })
    }
}

impl Percentiles {
    fn from_values(mut values: Vec<f64>) -> Option<Self> {
        values.sort_unstable_by(f64::total_cmp);
        let max = *values.last()?;
        let [p50, p90, p95, p99] = [50, 90, 95, 99].map(|percent| get_percentile(&values, percent));
        Some(Self { mean: values.iter().mean(), p50, p90, p95, p99, max })
    }
}
