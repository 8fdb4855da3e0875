//! The exact paired permutation test, and the multiple-comparison correction.

use std::collections::BTreeMap;

use statrs::distribution::{Binomial, Discrete};

/// Smaller probabilities are dropped, which keeps the cost linear in the sample count. Also the minimum p-value.
pub(super) const MIN_PROBABILITY: f64 = 1e-20;

/// The one-sided p-values of a total gain.
#[derive(Clone, Copy, Debug)]
pub(super) struct TailProbabilities {
    /// Probability of a total less than or equal to the observed one.
    pub worse: f64,
    /// Probability of a total greater than or equal to the observed one.
    pub better: f64,
}

/// Exact permutation test over all sign assignments of `gains`. Under the null hypothesis, each sample's gain is
/// equally likely to have either sign. With one trial per sample, this is the sign test (McNemar's exact test).
pub(super) fn run_sign_flip_test(gains: impl Iterator<Item = isize>) -> TailProbabilities {
    let (mut samples_by_size, mut positive_gain) = (BTreeMap::new(), 0);
    for gain in gains.filter(|gain| *gain != 0) {
        *samples_by_size.entry(gain.unsigned_abs()).or_default() += 1;
        positive_gain += gain.max(0).unsigned_abs();
    }
    let point_mass = Pmf { offset: 0, probabilities: vec![1.0] };
    let totals = samples_by_size
        .into_iter()
        .fold(point_mass, |totals, (size, samples)| totals.convolve_scaled(size, &binomial_pmf(samples)));
    let tail = |keep: &dyn Fn(usize) -> bool| {
        let tail_probabilities = (totals.offset..).zip(&totals.probabilities).filter(|(total, _)| keep(*total));
        tail_probabilities.map(|(_, probability)| probability).sum::<f64>().clamp(MIN_PROBABILITY, 1.0)
    };
    TailProbabilities { worse: tail(&|total| total <= positive_gain), better: tail(&|total| total >= positive_gain) }
}

/// A probability mass function over consecutive integers, starting at `offset`.
struct Pmf {
    offset: usize,
    probabilities: Vec<f64>,
}

impl Pmf {
    fn new_trimmed(offset: usize, mut probabilities: Vec<f64>) -> Self {
        let is_above_minimum = |probability: &f64| *probability > MIN_PROBABILITY;
        probabilities.truncate(probabilities.iter().rposition(is_above_minimum).map_or(0, |last| last + 1));
        let skipped = probabilities.drain(..probabilities.iter().position(is_above_minimum).unwrap_or(0)).count();
        Self { offset: offset + skipped, probabilities }
    }

    /// Returns the distribution of `X + factor * Y`, for independent `X` from `self` and `Y` from `other`.
    fn convolve_scaled(&self, factor: usize, other: &Self) -> Self {
        let mut probabilities = vec![0.0; self.probabilities.len() + factor * other.probabilities.len()];
        for (step, weight) in other.probabilities.iter().enumerate() {
            for (sum, probability) in probabilities[step * factor..].iter_mut().zip(&self.probabilities) {
                *sum += weight * probability;
            }
        }
        Self::new_trimmed(self.offset + factor * other.offset, probabilities)
    }
}

/// Returns the binomial distribution with `trial_count` trials and a success probability of 0.5.
fn binomial_pmf(trial_count: u64) -> Pmf {
    let distribution = Binomial::new(0.5, trial_count).expect("a half is a probability");
    Pmf::new_trimmed(0, (0..=trial_count).map(|successes| distribution.pmf(successes)).collect())
}

/// Returns the Holm-adjusted p-values, which control the family-wise error rate.
pub(super) fn apply_holm_correction(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let (mut adjusted, mut highest) = (vec![1.0; p_values.len()], 0.0_f64);
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max(p_values[index] * (p_values.len() - rank) as f64);
        adjusted[index] = highest.min(1.0);
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sign_flip_test_matches_exhaustive_enumeration() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let gains: Vec<isize> = (0..rng.usize(0..11)).map(|_| rng.isize(-6..=6)).collect();
            let flipped = |signs: u32| {
                (0..).zip(&gains).map(|(bit, gain)| if signs >> bit & 1 == 1 { -gain } else { *gain }).sum()
            };
            let totals: Vec<isize> = (0..1 << gains.len()).map(flipped).collect();
            let fraction = |count: usize| count as f64 / totals.len() as f64;
            let TailProbabilities { worse, better } = run_sign_flip_test(gains.iter().copied());
            assert!((worse - fraction(totals.iter().filter(|total| **total <= totals[0]).count())).abs() < 1e-12);
            assert!((better - fraction(totals.iter().filter(|total| **total >= totals[0]).count())).abs() < 1e-12);
        }
    }

    #[test]
    fn sign_flip_test_approaches_normal_approximation() {
        // 310 losses above the expected 50,000 is 1.96 standard deviations.
        let TailProbabilities { worse, better } =
            run_sign_flip_test((0..100_000).map(|sample| if sample < 50_310 { -1 } else { 1 }));
        assert!((worse - 0.025).abs() < 0.0005 && (better - 0.975).abs() < 0.0005, "{worse} {better}");
    }

    #[test]
    fn holm_correction_scales_by_remaining_tests_and_preserves_order() {
        assert_eq!(apply_holm_correction(&[0.25, 0.0625, 0.3125, 0.75]), [0.75, 0.25, 0.75, 0.75]);
    }
}
