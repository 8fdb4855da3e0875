//! Finds the runs at which a series of pass rates changes.
//!
//! Under the null hypothesis, each sample's results are exchangeable between runs. Every split of a set of overlapping
//! intervals is tested (seeded binary segmentation), with a Bonferroni correction for the number of tests.

use std::ops::Range;

use statrs::function::gamma::gamma_lr;

use super::{ALPHA, Finding};

/// One sample's result in one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    /// Identifies the sample across runs. Indexes should be dense.
    pub sample_index: u32,
    /// The fraction of the sample's scored trials that passed.
    pub pass_rate: f32,
}

/// A significant change in a series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChangePoint {
    /// The index of the first run after the change.
    pub run_index: usize,
    /// Whether the runs after the change are better or worse.
    pub finding: Finding,
    /// The mean pass rate since the previous change, over the samples that occur on both sides.
    pub rate_before: f64,
    /// The mean pass rate until the next change, over the same samples.
    pub rate_after: f64,
    /// The two-sided p-value, corrected for the number of tests.
    pub p_adjusted: f64,
}

/// A sample's totals within an interval.
#[derive(Clone, Copy, Default)]
struct SampleTotals {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
    /// Number of its observations before the current split.
    count_before: f64,
}

/// The split of an interval that has the largest test statistic.
struct Split {
    interval: Range<usize>,
    run_index: usize,
    /// The sum of the observations before the split, minus its expected value.
    excess: f64,
    variance: f64,
}

/// Returns the changes in `runs`, in order. The chance of any false change in `series_count` such series together is
/// at most about 5%. A sample is only ever compared with itself, so adding or removing samples causes no change.
pub fn find_change_points(runs: &[&[Observation]], series_count: usize) -> Vec<ChangePoint> {
    let sample_count = runs.iter().copied().flatten().map(|one| one.sample_index as usize + 1).max().unwrap_or(0);
    let (intervals, mut totals) = (list_intervals(runs.len()), vec![SampleTotals::default(); sample_count]);
    let test_count = series_count * intervals.iter().map(|interval| interval.len() - 1).sum::<usize>();
    let splits = intervals.into_iter().filter_map(|interval| find_best_split(runs, interval, &mut totals));
    let mut splits: Vec<_> = splits.map(|split| (split.compute_p_value() * test_count as f64, split)).collect();
    splits.retain(|(p_adjusted, _)| *p_adjusted <= ALPHA);
    splits.sort_by(|(_, a), (_, b)| b.compute_squared_z().total_cmp(&a.compute_squared_z()));

    // An interval that spans an accepted change may be significant only because of that change.
    let mut accepted: Vec<(f64, Split)> = Vec::new();
    for (p_adjusted, split) in splits {
        let Range { start, end } = split.interval;
        if !accepted.iter().any(|(_, other)| start < other.run_index && other.run_index < end) {
            accepted.push((p_adjusted, split));
        }
    }
    accepted.sort_by_key(|(_, split)| split.run_index);
    let boundaries: Vec<_> =
        [0].into_iter().chain(accepted.iter().map(|(_, split)| split.run_index)).chain([runs.len()]).collect();
    let describe_change = |((p_adjusted, split), bounds): ((f64, Split), &[usize])| {
        let segments = [&runs[bounds[0]..bounds[1]], &runs[bounds[1]..bounds[2]]];
        let [rate_before, rate_after] = compute_paired_rates(segments, sample_count);
        let finding = if split.excess > 0.0 { Finding::Worse } else { Finding::Better };
        ChangePoint { run_index: split.run_index, finding, rate_before, rate_after, p_adjusted }
    };
    accepted.into_iter().zip(boundaries.windows(3)).map(describe_change).collect()
}

/// Returns intervals of 2, 4, 8, … runs that overlap by half, up to one that contains all runs.
fn list_intervals(run_count: usize) -> Vec<Range<usize>> {
    let half_lengths = (0..).map(|exponent| 1 << exponent).take_while(|half_length| *half_length < run_count);
    let list_level = |half_length: usize| {
        let starts = (0..run_count - half_length).step_by(half_length);
        starts.map(move |start| start..run_count.min(start + 2 * half_length))
    };
    half_lengths.flat_map(list_level).collect()
}

/// `totals` is scratch space, which is zero before and after the call. Returns `None` if no sample's result varies.
fn find_best_split(runs: &[&[Observation]], interval: Range<usize>, totals: &mut [SampleTotals]) -> Option<Split> {
    let observations = || runs[interval.clone()].iter().copied().flatten();
    for observation in observations() {
        let (sample, value) = (&mut totals[observation.sample_index as usize], f64::from(observation.pass_rate));
        (sample.count, sample.sum) = (sample.count + 1.0, sample.sum + value);
        sample.sum_of_squares += value * value;
    }
    let (mut excess, mut variance, mut best_split) = (0.0, 0.0, None::<Split>);
    for run_index in interval.start + 1..interval.end {
        for observation in runs[run_index - 1] {
            let sample = &mut totals[observation.sample_index as usize];
            if sample.count > 1.0 {
                // The sum of m out of n values has the permutation variance m(n - m) / (n(n - 1)) * Σ(x - mean)².
                let mean = sample.sum / sample.count;
                let weight = (sample.sum_of_squares - sample.sum * mean) / (sample.count * (sample.count - 1.0));
                excess += f64::from(observation.pass_rate) - mean;
                variance += weight * (sample.count - 2.0 * sample.count_before - 1.0);
                sample.count_before += 1.0;
            }
        }
        let split = Split { interval: interval.clone(), run_index, excess, variance };
        if variance > 1e-6
            && best_split.as_ref().is_none_or(|best| split.compute_squared_z() > best.compute_squared_z())
        {
            best_split = Some(split);
        }
    }
    observations().for_each(|observation| totals[observation.sample_index as usize] = SampleTotals::default());
    best_split
}

impl Split {
    fn compute_squared_z(&self) -> f64 {
        self.excess * self.excess / self.variance
    }

    /// Uses the tail of a Poisson distribution with the same variance. A normal tail would make a few rare failures
    /// in one run look significant.
    fn compute_p_value(&self) -> f64 {
        2.0 * gamma_lr(self.variance + self.excess.abs(), self.variance)
    }
}

/// Returns each segment's mean of the per-sample pass rates, over the samples that occur in both.
fn compute_paired_rates(segments: [&[&[Observation]]; 2], sample_count: usize) -> [f64; 2] {
    let mut totals = vec![[(0.0, 0.0); 2]; sample_count];
    for (side, runs) in segments.into_iter().enumerate() {
        for observation in runs.iter().copied().flatten() {
            let (sum, count) = &mut totals[observation.sample_index as usize][side];
            (*sum, *count) = (*sum + f64::from(observation.pass_rate), *count + 1.0);
        }
    }
    totals.retain(|sides| sides.iter().all(|(_, count)| *count > 0.0));
    [0, 1]
        .map(|side| totals.iter().map(|sides| sides[side].0 / sides[side].1).sum::<f64>() / totals.len().max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the changes in a simulated series. `get_probability` takes a run index and a sample index.
    fn simulate_series(
        rng: &mut fastrand::Rng,
        [run_count, sample_count, trial_count]: [usize; 3],
        get_probability: impl Fn(usize, usize) -> f64,
    ) -> Vec<(usize, Finding)> {
        let mut observe = |run: usize, sample: usize| {
            let passed_count = (0..trial_count).filter(|_| rng.f64() < get_probability(run, sample)).count();
            Observation { sample_index: sample as u32, pass_rate: passed_count as f32 / trial_count as f32 }
        };
        let runs: Vec<Vec<_>> =
            (0..run_count).map(|run| (0..sample_count).map(|sample| observe(run, sample)).collect()).collect();
        let changes = find_change_points(&runs.iter().map(Vec::as_slice).collect::<Vec<_>>(), 1);
        changes.iter().map(|change| (change.run_index, change.finding)).collect()
    }

    #[test]
    fn noise_is_marked_in_at_most_five_percent_of_series() {
        let mut rng = fastrand::Rng::with_seed(1);
        let profiles: [fn(usize) -> f64; 3] = [|_| 0.5, |_| 0.98, |sample| [1.0, 0.9, 0.6, 0.0][sample % 4]];
        for shape in [[2, 200, 1], [5, 20, 1], [30, 5, 1], [30, 50, 1], [30, 20, 3]] {
            for profile in profiles {
                let is_marked = |_: &usize| !simulate_series(&mut rng, shape, |_, sample| profile(sample)).is_empty();
                let marked_count = (0..200).filter(is_marked).count();
                println!("{shape:?}: {marked_count} of 200 marked");
                assert!(marked_count <= 10, "{marked_count} of 200 series of shape {shape:?}");
            }
        }
    }

    #[test]
    fn planted_drop_is_located_wherever_it_is() {
        let mut rng = fastrand::Rng::with_seed(2);
        let is_located = |attempt: &usize| {
            let drop_index = 1 + attempt % 29;
            let changes = simulate_series(&mut rng, [30, 100, 1], |run, _| if run < drop_index { 0.85 } else { 0.6 });
            changes == [(drop_index, Finding::Worse)]
        };
        let located_count = (0..290).filter(is_located).count();
        println!("{located_count} of 290 located");
        assert!(located_count >= 260, "{located_count} of 290");
    }

    #[test]
    fn drop_that_is_reverted_after_one_run_has_two_changes() {
        let get_probability = |run, _| if run == 14 { 0.3 } else { 0.9 };
        let changes = simulate_series(&mut fastrand::Rng::with_seed(3), [30, 100, 1], get_probability);
        assert_eq!(changes, [(14, Finding::Worse), (15, Finding::Better)]);
    }

    #[test]
    fn single_failure_is_noise_and_a_lasting_one_is_a_change() {
        let simulate = |first_failure: usize| {
            let get_probability = |run, sample| if sample == 0 && run >= first_failure { 0.0 } else { 1.0 };
            simulate_series(&mut fastrand::Rng::with_seed(4), [60, 50, 1], get_probability)
        };
        assert_eq!([simulate(59), simulate(30)], [vec![], vec![(30, Finding::Worse)]]);
    }

    #[test]
    fn adding_failing_samples_is_no_change() {
        let observe = |sample_index| Observation { sample_index, pass_rate: f32::from(sample_index < 50) };
        let (before, after): (Vec<_>, Vec<_>) = ((0..50).map(observe).collect(), (0..200).map(observe).collect());
        assert_eq!(find_change_points(&[[&before[..]; 10], [&after[..]; 10]].concat(), 1), []);
        assert_eq!([find_change_points(&[], 1), find_change_points(&[&before], 1)], [[], []]);
    }
}
