//! Pass rates with 95% confidence intervals, and the clustered mean used for all standard errors.

use serde::Serialize;

use super::sequential::BoundedSample;
use super::{ALPHA, compute_critical_z};

/// One sample's contribution to a mean: the sum of `size` correlated values.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cluster {
    pub sum: f64,
    pub size: f64,
}

/// The mean of the values in a set of clusters.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClusteredMean {
    pub value: f64,
    /// Total number of values.
    pub size: f64,
    /// Variance of `value`, without the small-sample correction.
    pub variance: f64,
    cluster_count: usize,
}

impl ClusteredMean {
    pub fn from_clusters(clusters: &[Cluster]) -> Self {
        Self::from_cluster_iter(clusters.iter())
    }

    /// Computes the mean after adding one pseudo-cluster of average size at each of `extremes`. This prevents
    /// underestimating the variance when a few samples agree by chance.
    pub fn from_padded_clusters(clusters: &[Cluster], extremes: [f64; 2]) -> Self {
        let size = clusters.iter().map(|cluster| cluster.size).sum::<f64>() / clusters.len() as f64;
        Self::from_cluster_iter(clusters.iter().chain(&extremes.map(|value| Cluster { sum: value * size, size })))
    }

    fn from_cluster_iter<'a>(clusters: impl Iterator<Item = &'a Cluster> + Clone) -> Self {
        let size: f64 = clusters.clone().map(|cluster| cluster.size).sum();
        let value = clusters.clone().map(|cluster| cluster.sum).sum::<f64>() / size;
        let squares: f64 = clusters.clone().map(|cluster| (cluster.sum - value * cluster.size).powi(2)).sum();
        Self { value, size, variance: squares / (size * size), cluster_count: clusters.count() }
    }

    /// Returns the cluster-robust standard error, or `None` with fewer than two clusters.
    pub fn standard_error(&self) -> Option<f64> {
        let clusters = self.cluster_count as f64;
        (self.cluster_count > 1).then(|| (self.variance * clusters / (clusters - 1.0)).sqrt())
    }
}

/// The fraction of scored trials that passed. All values range from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PassRate {
    /// Passed trials divided by scored trials.
    pub value: f64,
    /// Lower bound of the 95% confidence interval.
    pub low: f64,
    /// Upper bound of the 95% confidence interval.
    pub high: f64,
    /// Standard error, clustered by sample; `None` with only one sample.
    pub standard_error: Option<f64>,
}

impl PassRate {
    /// Computes the Wilson interval using the effective sample size of the clusters in `samples`.
    /// With one trial per sample, the effective size equals the number of trials.
    pub(super) fn from_clusters(samples: &[Cluster]) -> Option<Self> {
        if samples.is_empty() {
            return None;
        }
        let (mean, padded) =
            (ClusteredMean::from_clusters(samples), ClusteredMean::from_padded_clusters(samples, [0.0, 1.0]));
        let design_effect = padded.variance / (padded.value * (1.0 - padded.value) / padded.size);
        let (rate, trial_count) = (mean.value, mean.size / design_effect.max(1.0));
        let (low, high) = compute_wilson_interval(rate, trial_count, compute_critical_z(ALPHA / 2.0));
        Some(Self { value: rate, low, high, standard_error: mean.standard_error() })
    }

    /// Replaces the interval with one that is valid when the results determined the number of `samples`.
    pub(super) fn with_sequential_interval(self, samples: &[Cluster]) -> Self {
        let (low, high) = BoundedSample::new(samples.iter().map(|sample| sample.sum / sample.size)).compute_interval();
        Self { low: low.min(self.value), high: high.max(self.value), ..self }
    }
}

/// Returns the bounds of Wilson's interval for `rate`, observed in `trial_count` trials, at the critical value `z`.
pub(super) fn compute_wilson_interval(rate: f64, trial_count: f64, z: f64) -> (f64, f64) {
    let shrinkage = z * z / trial_count;
    let centre = (rate + shrinkage / 2.0) / (1.0 + shrinkage);
    let margin = (shrinkage * rate * (1.0 - rate) + shrinkage * shrinkage / 4.0).sqrt() / (1.0 + shrinkage);
    ((centre - margin).clamp(0.0, rate), (centre + margin).clamp(rate, 1.0))
}
