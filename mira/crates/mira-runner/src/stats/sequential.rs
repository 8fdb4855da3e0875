//! Tests and intervals that stay valid when the number of samples depends on their results.
//!
//! They use test martingales, as in Waudby-Smith and Ramdas, "Estimating means of bounded random variables by
//! betting" (2024). All values are from 0 to 1.

use super::ALPHA;

/// The step sizes of the martingales that are averaged. Small steps detect small effects, and large steps act sooner.
const STEP_SIZES: [f64; 5] = [0.05, 0.1, 0.2, 0.4, 0.8];
const BISECTION_STEP_COUNT: usize = 24;
/// Absorbs the rounding error of sums of rates.
const TOLERANCE: f64 = 1e-9;

/// The evidence against the hypothesis that the mean is at most a given value. If the hypothesis is true, the
/// probability that the e-value ever reaches `1 / alpha` is at most `alpha`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EValue {
    log_martingales: [f64; STEP_SIZES.len()],
}

impl EValue {
    /// Adds `count` observations of `value`, whose expectation is at most `null_mean` under the hypothesis.
    pub fn add_values(&mut self, value: f64, count: usize, null_mean: f64) {
        let excess = value / null_mean.max(TOLERANCE) - 1.0;
        for (log_martingale, step_size) in self.log_martingales.iter_mut().zip(STEP_SIZES) {
            *log_martingale += count as f64 * (step_size * excess).ln_1p();
        }
    }

    pub fn get_value(self) -> f64 {
        self.log_martingales.iter().map(|log_martingale| log_martingale.exp()).sum::<f64>() / STEP_SIZES.len() as f64
    }
}

/// Tests whether the mean of a finite population exceeds a threshold, from draws without replacement.
#[derive(Clone, Copy, Debug)]
pub(super) struct PopulationTest {
    /// The threshold times the population size, minus the sum of the values drawn.
    remaining_sum: f64,
    remaining_count: usize,
    e_value: EValue,
}

impl PopulationTest {
    pub fn new(threshold: f64, population_size: usize) -> Self {
        let remaining_sum = threshold * population_size as f64;
        Self { remaining_sum, remaining_count: population_size, e_value: EValue::default() }
    }

    /// Adds one member. A member that was not drawn at random counts toward the sum, but is not evidence.
    pub fn add_value(&mut self, value: f64, is_random_draw: bool) {
        if is_random_draw {
            self.e_value.add_values(value, 1, self.remaining_sum / self.remaining_count as f64);
        }
        self.remaining_sum -= value;
        self.remaining_count -= 1;
    }

    /// Returns whether the population's mean is at least the threshold, with an error probability of at most `alpha`.
    pub fn reaches_threshold(&self, alpha: f64) -> bool {
        self.remaining_sum <= TOLERANCE || self.e_value.get_value() >= 1.0 / alpha
    }

    /// Like [`Self::reaches_threshold`], but the mean has to be above the threshold.
    pub fn exceeds_threshold(&self, alpha: f64) -> bool {
        self.remaining_sum < -TOLERANCE || self.e_value.get_value() >= 1.0 / alpha
    }
}

/// A multiset of values, for inference that does not depend on their order.
pub(super) struct BoundedSample(Vec<(f64, usize)>);

impl BoundedSample {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable_by(f64::total_cmp);
        Self(values.chunk_by(|one, next| one == next).map(|equal| (equal[0], equal.len())).collect())
    }

    /// Returns the sample of `1 − value`.
    pub fn reflect(&self) -> Self {
        Self(self.0.iter().map(|(value, count)| (1.0 - value, *count)).collect())
    }

    /// Returns the p-value of the hypothesis that the mean is at most `null_mean`.
    pub fn compute_p_value(&self, null_mean: f64) -> f64 {
        let mut e_value = EValue::default();
        self.0.iter().for_each(|(value, count)| e_value.add_values(*value, *count, null_mean));
        e_value.get_value().recip().clamp(super::exact::MIN_PROBABILITY, 1.0)
    }

    /// Returns the bounds of the 95% confidence sequence for the mean.
    pub fn compute_interval(&self) -> (f64, f64) {
        (self.compute_lower_bound(), 1.0 - self.reflect().compute_lower_bound())
    }

    fn compute_lower_bound(&self) -> f64 {
        let (mut rejected, mut retained) = (0.0, 1.0);
        for _ in 0..BISECTION_STEP_COUNT {
            let middle = f64::midpoint(rejected, retained);
            *(if self.compute_p_value(middle) <= ALPHA / 2.0 { &mut rejected } else { &mut retained }) = middle;
        }
        rejected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interval_covers_the_mean_at_every_sample_count() {
        let mut rng = fastrand::Rng::with_seed(1);
        let is_ever_missed = |_: &usize| {
            let (mean, mut values) = (rng.f64(), Vec::new());
            (0..10).any(|_| {
                values.extend((0..20).map(|_| f64::from(rng.f64() < mean)));
                let (low, high) = BoundedSample::new(values.iter().copied()).compute_interval();
                !(low..=high).contains(&mean)
            })
        };
        assert!((0..300).filter(is_ever_missed).count() <= 15);
    }

    #[test]
    fn population_test_is_exact_once_the_sum_decides() {
        let mut test = PopulationTest::new(0.3, 10);
        (0..3).for_each(|_| test.add_value(1.0, false));
        assert_eq!((test.reaches_threshold(0.05), test.exceeds_threshold(0.05)), (true, false));
        test.add_value(1.0, false);
        assert!(test.exceeds_threshold(0.05));
    }
}
