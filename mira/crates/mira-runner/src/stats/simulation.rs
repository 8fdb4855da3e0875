//! Seeded simulations that check the confidence intervals and the baseline gate against their documented guarantees.
//!
//! `MIRA_SIMULATION=full` runs the whole grid and prints the documented figures; use `--release` and `--nocapture`.

use fastrand::Rng;

use super::difference::{Difference, PairedSample};
use super::rate::{Cluster, PassRate};

const RUN_COUNT: usize = 2_000;

/// Distribution of the per-sample pass probabilities around their mean.
#[derive(Clone, Copy, Debug)]
enum Difficulty {
    /// Continuous over the range 0 to 1.
    Graded,
    /// Each sample passes with probability 98% or 2%, so repeated trials add little information.
    Polarised,
}

/// How a relative drop in the pass rate is distributed over the samples.
#[derive(Clone, Copy, Debug)]
enum DegradationKind {
    /// Every sample's pass probability drops by the same fraction.
    Uniform,
    /// That fraction of the samples always fails, and the rest are unaffected.
    Concentrated,
}

#[derive(Clone, Copy, Debug)]
struct Scenario {
    cases: usize,
    /// Trials per case in the baseline run and in the new run.
    trials: [usize; 2],
    targets: usize,
    difficulty: Difficulty,
}

/// Statistics computed from a simulated baseline run and new run.
struct SimulationResult {
    rate: PassRate,
    first_target: Difference,
    gate_fails: bool,
}

impl Scenario {
    /// Simulates both runs on newly drawn samples, whose difficulty is the same on every target. Only the first
    /// target is degraded.
    fn simulate_runs(
        self,
        rng: &mut Rng,
        mean: f64,
        degradation: DegradationKind,
        relative_drop: f64,
    ) -> SimulationResult {
        let mut cells = vec![vec![PairedSample::default(); self.cases]; self.targets];
        let (mut overall, mut passes) = (vec![PairedSample::default(); self.cases], Vec::new());
        let [mut before, mut after] = self.trials.map(|trials| vec![false; trials]);
        for sample in 0..self.cases {
            let probability = match self.difficulty {
                Difficulty::Graded => rng.f64().powf(1.0 / mean - 1.0),
                Difficulty::Polarised => 0.02 + 0.96 * f64::from(rng.f64() < (mean - 0.02) / 0.96),
            };
            let degraded_probability = match degradation {
                DegradationKind::Uniform => probability * (1.0 - relative_drop),
                DegradationKind::Concentrated => probability * f64::from(rng.f64() >= relative_drop),
            };
            for (target, cell) in cells.iter_mut().enumerate() {
                before.fill_with(|| rng.f64() < probability);
                after.fill_with(|| rng.f64() < if target == 0 { degraded_probability } else { probability });
                cell[sample].add_case(&before, &after);
                overall[sample].add_case(&before, &after);
            }
            passes.push(Cluster { sum: before.iter().filter(|pass| **pass).count() as f64, size: before.len() as f64 });
        }
        let mut cells: Vec<_> = cells.iter().map(|cell| Difference::from_samples(cell)).collect();
        let mut overall = Difference::from_samples(&overall);
        Difference::adjust_p_values(1, &mut overall, &mut cells);
        let gate_fails = cells.iter().chain([&overall]).any(|difference| difference.is_significant_drop(super::ALPHA));
        SimulationResult {
            rate: PassRate::from_clusters(&passes).unwrap(),
            first_target: cells.swap_remove(0),
            gate_fails,
        }
    }
}

pub(super) fn is_full_simulation() -> bool {
    std::env::var("MIRA_SIMULATION").is_ok_and(|size| size == "full")
}

/// Builds the scenarios. The quick grid keeps only the small ones, where the methods are least accurate.
fn build_scenario_grid(targets: &[usize]) -> Vec<Scenario> {
    let (sizes, budget) =
        if is_full_simulation() { (&[10, 30, 100, 300, 1_000][..], usize::MAX) } else { (&[10, 30, 100][..], 400) };
    let mut grid = Vec::new();
    for &cases in sizes {
        for trials in [[1, 1], [2, 2], [4, 4], [10, 10], [1, 10], [10, 1]] {
            for &targets in targets.iter().filter(|targets| cases * (trials[0] + trials[1] + 2) * *targets <= budget) {
                let scenario = |difficulty| Scenario { cases, trials, targets, difficulty };
                grid.extend([Difficulty::Graded, Difficulty::Polarised].map(scenario));
            }
        }
    }
    grid
}

/// Returns the fraction of seeded runs for which `predicate` returns true.
fn estimate_probability(scenario: Scenario, mut predicate: impl FnMut(&mut Rng) -> bool) -> f64 {
    let Scenario { cases, trials, targets, .. } = scenario;
    let mut rng = Rng::with_seed((((cases * 100 + trials[0]) * 100 + trials[1]) * 100 + targets) as u64);
    (0..RUN_COUNT).filter(|_| predicate(&mut rng)).count() as f64 / RUN_COUNT as f64
}

/// Draws a true pass rate uniformly from 5% to 95%.
fn generate_pass_rate(rng: &mut Rng) -> f64 {
    0.05 + 0.9 * rng.f64()
}

#[test]
fn gate_false_positive_rate_is_at_most_alpha() {
    let three_standard_errors = 3.0 * (0.05 * 0.95 / RUN_COUNT as f64).sqrt();
    for scenario in build_scenario_grid(&[1, 3, 6]) {
        let false_positive_rate = estimate_probability(scenario, |rng| {
            let mean = generate_pass_rate(rng);
            scenario.simulate_runs(rng, mean, DegradationKind::Uniform, 0.0).gate_fails
        });
        println!("false alarms {false_positive_rate:.4} {scenario:?}");
        assert!(false_positive_rate <= 0.05 + three_standard_errors, "{false_positive_rate} in {scenario:?}");
    }
}

#[test]
fn pass_rate_interval_has_nominal_coverage() {
    for scenario in build_scenario_grid(&[1]).into_iter().filter(|scenario| scenario.trials[0] == scenario.trials[1]) {
        let coverage = estimate_probability(scenario, |rng| {
            let mean = generate_pass_rate(rng);
            let PassRate { low, high, .. } = scenario.simulate_runs(rng, mean, DegradationKind::Uniform, 0.0).rate;
            (low..=high).contains(&mean)
        });
        println!("rate covered {coverage:.4} {scenario:?}");
        assert!(coverage >= 0.93, "{coverage} in {scenario:?}");
    }
}

#[test]
fn difference_interval_has_nominal_coverage() {
    for scenario in build_scenario_grid(&[1]) {
        let coverage = estimate_probability(scenario, |rng| {
            let (mean, relative_drop) = (generate_pass_rate(rng), rng.f64() / 2.0);
            let degradation = if rng.bool() { DegradationKind::Uniform } else { DegradationKind::Concentrated };
            let Difference { low, high, .. } =
                scenario.simulate_runs(rng, mean, degradation, relative_drop).first_target;
            (low..=high).contains(&(-mean * relative_drop))
        });
        println!("difference covered {coverage:.4} {scenario:?}");
        assert!(coverage >= 0.93, "{coverage} in {scenario:?}");
    }
}

#[test]
fn gate_detects_ten_point_drop_on_200_cases_of_4_trials() {
    let targets = if is_full_simulation() { &[1, 6][..] } else { &[1] };
    for &targets in targets {
        for difficulty in [Difficulty::Graded, Difficulty::Polarised] {
            for degradation in [DegradationKind::Uniform, DegradationKind::Concentrated] {
                let scenario = Scenario { cases: 200, trials: [4, 4], targets, difficulty };
                let power = estimate_probability(scenario, |rng| {
                    let mean = 0.3 + 0.65 * rng.f64();
                    scenario.simulate_runs(rng, mean, degradation, 0.1 / mean).gate_fails
                });
                println!("caught {power:.4} {degradation:?} {scenario:?}");
                assert!(power >= 0.9, "{power} of {degradation:?} in {scenario:?}");
            }
        }
    }
}
