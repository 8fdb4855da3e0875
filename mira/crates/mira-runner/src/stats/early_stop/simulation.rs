//! Seeded simulations of early stopping, through the monitor, the outcome and the baseline gate.
//!
//! `MIRA_SIMULATION=full` runs them at the size that gives the documented figures; add `--nocapture` to see those.

use fastrand::Rng;
use serde_json::Value;

use super::super::simulation::is_full_simulation;
use super::*;
use crate::rules::{Exit, Listing, ResultCollector, Selection};
use crate::stats::{Statistics, evaluate_baseline_gate};
use crate::store::RunMeta;
use mira_protocol::listing::{EvalInfo, SampleInfo, TargetInfo};
use mira_protocol::{RunResult, Score, Transcript};

/// The probability that each trial of a sample passes, by sample index and target index.
type PassProbability<'a> = &'a dyn Fn(usize, usize) -> f64;

/// Runs a plan on a simulated clock.
struct Simulator {
    plan: Plan,
    /// A passed trial, a failed trial and an outage.
    template_rows: Vec<Row>,
    outage_probability: f64,
    concurrency: usize,
    /// The duration of a failure, relative to that of a pass.
    failure_duration: f64,
    rng: Rng,
}

impl Simulator {
    fn new(sample_count: usize, target_count: usize, trials: usize) -> Self {
        let target = |index| TargetInfo { label: format!("t{index}"), available: true, ..TargetInfo::default() };
        let eval = EvalInfo {
            name: "e".to_owned(),
            samples: (0..sample_count)
                .map(|index| SampleInfo { id: index.to_string(), ..Default::default() })
                .collect(),
            targets: (0..target_count).map(target).collect(),
            trials,
            ..EvalInfo::default()
        };
        let results = [
            RunResult { scores: vec![Score::pass("s", "")], ..RunResult::default() },
            RunResult { scores: vec![Score::fail("s", "")], ..RunResult::default() },
            RunResult { transcript: Transcript::infra_error("down"), ..RunResult::default() },
        ];
        let mut collector = ResultCollector::default();
        let to_row =
            |result| Row { eval: "e".into(), measures: Box::default(), ..collector.add_result(result, "").clone() };
        Self {
            plan: Plan::new(vec![Listing { study: String::new(), evals: vec![eval] }], &Selection::default()),
            template_rows: results.iter().map(to_row).collect(),
            outage_probability: 0.0,
            concurrency: 1,
            failure_duration: 1.0,
            rng: Rng::with_seed((sample_count * 100 + target_count * 10 + trials) as u64),
        }
    }

    fn draw_row(&mut self, TrialIndex { case, trial }: TrialIndex, pass_probability: PassProbability) -> Row {
        let is_failure = self.rng.f64() >= pass_probability(case.sample, case.target);
        let template = if self.rng.f64() < self.outage_probability { 2 } else { usize::from(is_failure) };
        Row {
            sample: self.plan.sample(case).id.as_str().into(),
            target: self.plan.target(case).label.as_str().into(),
            position: case.sample,
            trial,
            trials: self.plan.eval(case).trials,
            ..self.template_rows[template].clone()
        }
    }

    /// Runs the plan under `gates`, with early stopping if there are `options`.
    fn run_plan(
        &mut self,
        pass_probability: PassProbability,
        mut gates: Gates,
        baseline: Option<&Outcome>,
        options: Option<EarlyStopOptions>,
    ) -> Outcome {
        let mut monitor =
            options.map(|options| EarlyStopMonitor::new(&self.plan, &gates, baseline, false, options).unwrap());
        let mut pending: Vec<_> = self.plan.slots().collect();
        monitor.iter().for_each(|monitor| monitor.sort_trials(&mut pending));
        let mut collector = ResultCollector::new(self.plan.get_evals_without_samples(), None);
        let (mut pending, mut running, mut now) = (pending.into_iter(), Vec::<(f64, Case, Row)>::new(), 0.0);
        loop {
            while running.len() < self.concurrency
                && let Some(trial) =
                    pending.find(|trial| monitor.as_ref().is_none_or(|monitor| monitor.is_needed(*trial)))
            {
                monitor.iter_mut().for_each(|monitor| monitor.start_trial(trial.case));
                let row = self.draw_row(trial, pass_probability);
                let duration =
                    (0.5 + self.rng.f64()) * if row.verdict == Verdict::Pass { 1.0 } else { self.failure_duration };
                running.push((now + duration, trial.case, row));
            }
            let Some(first) = (0..running.len()).min_by(|a, b| running[*a].0.total_cmp(&running[*b].0)) else { break };
            let (end_time, case, row) = running.swap_remove(first);
            monitor.iter_mut().for_each(|monitor| monitor.add_result(case, &row));
            collector.rows.push(row);
            now = end_time;
        }
        gates.early_stop = monitor.map(|monitor| monitor.summarize());
        let mut outcome = collector.into_outcome(&gates, Vec::new());
        if let Some(baseline) = baseline {
            outcome.apply_baseline(evaluate_baseline_gate(&RunMeta::default(), baseline, &outcome, &gates));
        }
        outcome
    }

    fn run_in_full(&mut self, pass_probability: PassProbability) -> Outcome {
        self.run_plan(pass_probability, Gates::default(), None, None)
    }

    fn run_with_early_stop(
        &mut self,
        pass_probability: PassProbability,
        gates: Gates,
        baseline: Option<&Outcome>,
    ) -> Outcome {
        let options = EarlyStopOptions { seed: self.rng.u64(..), limit: SampleLimit::AtLeast(0) };
        self.run_plan(pass_probability, gates, baseline, Some(options))
    }

    /// Calls `simulate` `run_count` times. Returns the fraction of the runs that fail, and of the trials that run.
    fn measure_runs(&mut self, run_count: usize, mut simulate: impl FnMut(&mut Self) -> Outcome) -> (f64, f64) {
        let (mut failed_count, mut trial_count) = (0, 0);
        for _ in 0..run_count {
            let outcome = simulate(self);
            failed_count += usize::from(outcome.exit_status() == Exit::Failed);
            trial_count += outcome.rows.len();
        }
        (failed_count as f64 / run_count as f64, trial_count as f64 / (run_count * self.plan.trial_count()) as f64)
    }
}

fn build_baseline_gates() -> Gates {
    Gates { baseline: Some("baseline".to_owned()), ..Gates::default() }
}

/// Returns the largest fraction of `run_count` runs that is consistent with a probability of 5%.
fn compute_max_error_rate(run_count: usize) -> f64 {
    0.05 + 2.0 * (0.05 * 0.95 / run_count as f64).sqrt()
}

#[test]
fn unchanged_run_rarely_fails_its_baseline_and_needs_half_of_the_trials() {
    let (sample_count, run_count) = if is_full_simulation() { (200, 400) } else { (100, 30) };
    // Targets, trials, the probability of an outage, and the relative duration of a failure.
    let scenarios = [(1, 1, 0.0, 0.2), (1, 1, 0.01, 5.0), (1, 4, 0.0, 5.0), (3, 2, 0.01, 0.2), (6, 1, 0.0, 5.0)];
    let mut false_alarm_sum = 0.0;
    for (target_count, trials, outage_probability, failure_duration) in scenarios {
        let base = Simulator::new(sample_count, target_count, trials);
        let concurrency = if is_full_simulation() { 4 } else { 2 };
        let mut simulator = Simulator { outage_probability, failure_duration, concurrency, ..base };
        let (false_alarms, calls) = simulator.measure_runs(run_count, |simulator| {
            let probabilities: Vec<_> = (0..sample_count).map(|_| simulator.rng.f64().sqrt()).collect();
            let baseline = simulator.run_in_full(&|sample, _| probabilities[sample]);
            simulator.run_with_early_stop(&|sample, _| probabilities[sample], build_baseline_gates(), Some(&baseline))
        });
        println!(
            "no change, {target_count} targets, {trials} trials, outages {outage_probability}, failure duration \
             {failure_duration}: false alarms {false_alarms:.4}, calls {calls:.3}"
        );
        false_alarm_sum += false_alarms;
        let max_calls = 0.5 + 0.6 / (run_count as f64).sqrt();
        assert!(target_count > 1 || calls <= max_calls, "{calls}");
    }
    assert!(false_alarm_sum / scenarios.len() as f64 <= compute_max_error_rate(run_count * scenarios.len()));
}

#[test]
fn pass_rate_decision_rarely_differs_from_that_of_a_full_run() {
    let run_count = if is_full_simulation() { 1_000 } else { 60 };
    for (passing_count, target_count) in [(70, 1), (70, 3), (69, 1)] {
        let mut simulator = Simulator { concurrency: 4, failure_duration: 0.2, ..Simulator::new(100, target_count, 1) };
        let (failed, _) = simulator.measure_runs(run_count, |simulator| {
            let gates = Gates { min_pass_rate: Some(0.7), ..Gates::default() };
            simulator.run_with_early_stop(&|sample, _| f64::from(sample < passing_count), gates, None)
        });
        let errors = if passing_count >= 70 { failed } else { 1.0 - failed };
        println!("{passing_count}% against a gate of 70%, {target_count} targets: wrong verdicts {errors:.4}");
        assert!(errors <= compute_max_error_rate(run_count), "{errors}");
    }
}

#[test]
fn stopped_run_has_an_interval_that_covers_the_true_rate() {
    let (mut simulator, run_count) = (Simulator::new(150, 1, 1), if is_full_simulation() { 1_000 } else { 60 });
    let mut miss_count = 0;
    simulator.measure_runs(run_count, |simulator| {
        let gates = Gates { min_pass_rate: Some(0.5), ..Gates::default() };
        let outcome = simulator.run_with_early_stop(&|_, _| 0.65, gates, None);
        let rate = Statistics::from_outcome(&outcome).cells[0].pass_rate.unwrap();
        miss_count += usize::from(!(rate.low..=rate.high).contains(&0.65));
        outcome
    });
    println!("coverage after stopping {:.4}", 1.0 - miss_count as f64 / run_count as f64);
    assert!(miss_count as f64 / run_count as f64 <= compute_max_error_rate(run_count));
}

const GSM8K_SYSTEMS: [&str; 4] = ["6b_finetuning", "175b_finetuning", "6b_verification", "175b_verification"];

/// Reads whether each of [`GSM8K_SYSTEMS`] solved each problem.
fn read_gsm8k_results() -> Vec<[f64; 4]> {
    let directory = std::env::var("MIRA_REFERENCE_DATA").expect("MIRA_REFERENCE_DATA names the reference data");
    let text = std::fs::read_to_string(format!("{directory}/gsm8k/example_model_solutions.jsonl")).unwrap();
    let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|row| GSM8K_SYSTEMS.map(|system| f64::from(row[system]["is_correct"] == true))).collect()
}

#[test]
#[ignore = "needs the reference data"]
fn reference_gsm8k_gates_are_decided_on_a_small_fraction_of_the_samples() {
    let (results, run_count) = (read_gsm8k_results(), if is_full_simulation() { 300 } else { 30 });
    let mut simulator = Simulator::new(results.len(), 1, 1);
    for (min_pass_rate, expected_failures) in [(0.46, 0.0), (0.66, 1.0)] {
        let (failed, calls) = simulator.measure_runs(run_count, |simulator| {
            let gates = Gates { min_pass_rate: Some(min_pass_rate), ..Gates::default() };
            simulator.run_with_early_stop(&|sample, _| results[sample][3], gates, None)
        });
        println!("175b_verification against {min_pass_rate}: failed {failed:.4}, calls {calls:.3}");
        assert!((failed - expected_failures).abs() <= 0.05 && calls <= 0.15);
    }
    // The second drop, of 4.3 points, shows the power that stopping costs.
    for [before, after] in [[3, 2], [2, 1]].into_iter().take(if is_full_simulation() { 2 } else { 1 }) {
        let baseline = simulator.run_in_full(&|sample, _| results[sample][before]);
        let (failed, calls) = simulator.measure_runs(run_count, |simulator| {
            simulator.run_with_early_stop(&|sample, _| results[sample][after], build_baseline_gates(), Some(&baseline))
        });
        println!("{} to {}: failed {failed:.4}, calls {calls:.3}", GSM8K_SYSTEMS[before], GSM8K_SYSTEMS[after]);
        assert!(before != 3 || (failed >= 0.95 && calls <= 0.12));
    }
}

#[test]
#[ignore = "needs the reference data"]
fn reference_gsm8k_race_finds_the_best_system_on_a_tenth_of_the_samples() {
    let (results, run_count) = (read_gsm8k_results(), if is_full_simulation() { 100 } else { 6 });
    let (mut simulator, mut sample_count) = (Simulator::new(results.len(), 1, 1), 0);
    for seed in 0..run_count {
        let mut race = TreatmentRace::new(GSM8K_SYSTEMS.len());
        loop {
            let remaining = GSM8K_SYSTEMS.iter().enumerate().filter(|(_, name)| !race.is_dropped(name));
            let run_system = |(system, name): (usize, &&'static str)| {
                let options = EarlyStopOptions { seed, limit: SampleLimit::Exactly(race.get_sample_count(name)) };
                (*name, simulator.run_plan(&|sample, _| results[sample][system], Gates::default(), None, Some(options)))
            };
            let runs: Vec<_> = remaining.map(run_system).collect();
            if !race.finish_round(&runs.iter().map(|(name, outcome)| (*name, outcome)).collect::<Vec<_>>()) {
                break;
            }
        }
        assert_eq!(GSM8K_SYSTEMS.map(|name| race.is_dropped(name)), [true, true, true, false]);
        sample_count += GSM8K_SYSTEMS.iter().map(|name| race.get_sample_count(name)).sum::<usize>();
    }
    let calls = sample_count as f64 / (run_count as usize * GSM8K_SYSTEMS.len() * results.len()) as f64;
    println!("best of four: calls {calls:.3}");
    assert!(calls <= 0.10 + if is_full_simulation() { 0.0 } else { 0.03 });
}

#[test]
fn stopping_costs_little_power() {
    let (sample_count, run_count) = if is_full_simulation() { (200, 400) } else { (100, 20) };
    let drop = if is_full_simulation() { 0.1 } else { 0.25 };
    let mut simulator = Simulator::new(sample_count, 1, 2);
    let [full_power, stopped_power] = [false, true].map(|stops_early| {
        // Both variants draw the same sequence of seeds, so each starts from the same samples and baseline.
        let mut seeds = 0..;
        let (power, calls) = simulator.measure_runs(run_count, |simulator| {
            simulator.rng.seed(seeds.next().unwrap());
            let probabilities: Vec<_> = (0..sample_count).map(|_| simulator.rng.f64().sqrt()).collect();
            let baseline = simulator.run_in_full(&|sample, _| probabilities[sample]);
            let options = EarlyStopOptions { seed: simulator.rng.u64(..), limit: SampleLimit::AtLeast(0) };
            let degraded = |sample: usize, _| probabilities[sample] * (1.0 - 1.5 * drop);
            simulator.run_plan(&degraded, build_baseline_gates(), Some(&baseline), stops_early.then_some(options))
        });
        println!("drop of {drop}, early stopping {stops_early}: caught {power:.4}, calls {calls:.3}");
        power
    });
    assert!(stopped_power >= full_power - 0.1, "{stopped_power} against {full_power}");
}
