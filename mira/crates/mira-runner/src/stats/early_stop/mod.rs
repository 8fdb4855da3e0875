//! `--early-stop`: runs the samples in a seeded random order, and ends each cell once its gates are decided.
//!
//! Results count in the order of dispatch, because failures may finish sooner or later than passes. A sample that has
//! started runs all its trials. Exempt samples, of which every failure matters, run first and are not evidence.

mod cell_test;
mod race;
#[cfg(test)]
mod simulation;

use std::collections::{BTreeMap, HashMap};

use self::cell_test::{CellTest, DropTest, PassRateTest, SampleResult};
pub use self::race::{DroppedTreatment, TreatmentRace};
use super::baseline_index::BaselineIndex;
use super::shared_scorers::{UnsharedScorers, exclude_scorers};
use crate::driver::StoppingRule;
use crate::rules::gate_check::CaseVerdicts;
use crate::rules::trials::scored;
use crate::rules::{
    Case, EarlyDecision, EarlyStop, GateRule, Gates, Outcome, Plan, Row, StoppedCell, TrialIndex, Verdict,
};
use mira_protocol::key::stable_hash;
use mira_protocol::verdict::has_must_pass_tag;

/// How many samples a run takes from the random order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SampleLimit {
    /// At least this many, and in each cell as many more as its gates need.
    AtLeast(usize),
    /// Exactly this many. The run is undecided until it is resumed.
    Exactly(usize),
}

/// The settings of early stopping.
#[derive(Clone, Copy, Debug)]
pub struct EarlyStopOptions {
    /// The seed of the sample order.
    pub seed: u64,
    /// How many samples to take from that order.
    pub limit: SampleLimit,
}

/// `--early-stop` was requested for a run that has nothing to decide.
#[derive(Debug, thiserror::Error)]
#[error("--early-stop ends a run once a gate is decided; add --min-pass-rate, a `pass_rate >= …` gate or --baseline")]
pub struct MissingGateError;

/// Orders the trials of a run, and determines from their results which of the rest are needed.
pub struct EarlyStopMonitor {
    options: EarlyStopOptions,
    /// By eval index and target index. Unavailable targets have no entry.
    cells: BTreeMap<(usize, usize), CellState>,
    tested_cell_count: usize,
}

struct CellState {
    eval: String,
    target: String,
    min_passing_trials: Option<usize>,
    /// The exempt samples, then the others in random order.
    samples: Vec<SampleState>,
    /// Maps the index of a sample in its eval to its index in `samples`.
    sample_indexes: HashMap<usize, usize>,
    /// Number of leading `samples` that have been added to `test`.
    counted_sample_count: usize,
    test: CellTest,
}

#[derive(Default)]
struct SampleState {
    /// The sample's index in the random order of all evals' samples.
    rank: usize,
    is_exempt: bool,
    has_started: bool,
    remaining_trial_count: usize,
    cases: Vec<CaseState>,
}

struct CaseState {
    combination: usize,
    /// The pass flags of the baseline's scored trials.
    baseline_passes: Vec<bool>,
    rows: Vec<Row>,
}

impl EarlyStopMonitor {
    /// Creates the monitor of `plan`. `is_replay` is whether model responses come from recordings.
    pub fn new(
        plan: &Plan,
        gates: &Gates,
        baseline: Option<&Outcome>,
        is_replay: bool,
        options: EarlyStopOptions,
    ) -> Result<Self, MissingGateError> {
        let unshared =
            baseline.map(|baseline| UnsharedScorers::from_evals(&baseline.evals, &plan.get_evals_without_samples()));
        let UnsharedScorers { only_a, only_b } = unshared.unwrap_or_default();
        let baseline = baseline.map(|baseline| exclude_scorers(baseline, &only_a));
        let (baseline_index, ranks) = (baseline.as_deref().map(BaselineIndex::new), rank_samples(plan, options.seed));
        let mut cases_by_cell = BTreeMap::<_, Vec<_>>::new();
        plan.cases.iter().for_each(|case| cases_by_cell.entry((case.eval, case.target)).or_default().push(*case));

        let (mut cells, mut has_gate) =
            (BTreeMap::new(), baseline.is_some() || options.limit != SampleLimit::AtLeast(0));
        for (key, cases) in cases_by_cell {
            let (eval, target) = (plan.eval(cases[0]), plan.target(cases[0]));
            let mut rules = gates.collect_rules(eval, &target.label);
            rules.retain(|rule| baseline.is_some() || !rule.needs_baseline());
            let min_pass_rates = rules.iter().filter_map(GateRule::get_min_pass_rate);
            let min_pass_rate = min_pass_rates.chain(gates.resolve_min_pass_rate(eval)).reduce(f64::max);
            has_gate |= min_pass_rate.is_some();
            if !target.available {
                continue;
            }
            let mut cell = CellState::new(plan, &cases, &ranks, &rules, baseline_index.as_ref());
            cell.min_passing_trials = gates.resolve_min_passing_trials(eval);
            // In these cells, a single regression can fail the baseline gate.
            let counts_each_regression = gates.max_regressions.is_some()
                || only_b.iter().any(|scorer| scorer.eval == eval.name)
                || (eval.trials <= 1 && (is_replay || target.provider == "sim" || target.label == "sim"));
            let tested_count = cell.samples.iter().filter(|sample| !sample.is_exempt).count();
            let max_case_count = cell.samples.iter().map(|sample| sample.cases.len()).max().unwrap_or(1);
            let test = &mut cell.test;
            test.pass_rate = min_pass_rate.map(|rate| PassRateTest::new(rate, cell.samples.len(), max_case_count));
            test.drop = (baseline.is_some() && !counts_each_regression).then(|| DropTest::new(tested_count));
            // No gate tolerates a missing recording or a snapshot that differs.
            test.needs_all_samples = is_replay
                || eval.scorers.iter().any(|scorer| scorer.starts_with("snapshot"))
                || (baseline.is_some() && counts_each_regression)
                || rules.iter().any(|rule| rule.tags.is_empty() && rule.get_min_pass_rate().is_none());
            test.stops_at_failure = options.limit != SampleLimit::AtLeast(0) && rules.is_empty();
            cells.insert(key, cell);
        }
        let tested_cell_count =
            cells.values().filter(|cell| cell.test.pass_rate.is_some() || cell.test.drop.is_some()).count();
        if has_gate || plan.cases.is_empty() {
            Ok(Self { options, cells, tested_cell_count })
        } else {
            Err(MissingGateError)
        }
    }

    fn find_sample(&self, case: Case) -> Option<(&CellState, &SampleState)> {
        let cell = self.cells.get(&(case.eval, case.target))?;
        Some((cell, &cell.samples[*cell.sample_indexes.get(&case.sample)?]))
    }

    fn is_sample_needed(&self, cell: &CellState, sample: &SampleState) -> bool {
        sample.has_started
            || match self.options.limit {
                SampleLimit::Exactly(count) => sample.rank < count,
                SampleLimit::AtLeast(count) => sample.rank < count || sample.is_exempt || cell.test.decision.is_none(),
            }
    }

    fn describe_stopped_cell(&self, cell: &CellState) -> Option<StoppedCell> {
        let omitted: Vec<_> = cell.samples.iter().filter(|sample| !self.is_sample_needed(cell, sample)).collect();
        let decision = match self.options.limit {
            SampleLimit::Exactly(_) => EarlyDecision::Undecided,
            SampleLimit::AtLeast(_) => cell.test.decision?,
        };
        let exempt_count = cell.samples.iter().filter(|sample| sample.is_exempt).count();
        (!omitted.is_empty()).then(|| StoppedCell {
            eval: cell.eval.clone(),
            target: cell.target.clone(),
            decision,
            samples: cell.samples.len() - omitted.len(),
            planned_samples: cell.samples.len(),
            saved_trials: omitted.iter().map(|sample| sample.remaining_trial_count).sum(),
            pass_rate: cell.test.estimate_pass_rate(exempt_count as f64 / cell.samples.len() as f64),
        })
    }
}

impl StoppingRule for EarlyStopMonitor {
    fn sort_trials(&self, trials: &mut [TrialIndex]) {
        trials.sort_by_cached_key(|trial| {
            self.find_sample(trial.case).map(|(_, sample)| (!sample.is_exempt, sample.rank))
        });
    }

    fn is_needed(&self, trial_index: TrialIndex) -> bool {
        self.find_sample(trial_index.case).is_none_or(|(cell, sample)| self.is_sample_needed(cell, sample))
    }

    fn start_trial(&mut self, case: Case) {
        if let Some(sample) = self.cells.get_mut(&(case.eval, case.target)).and_then(|cell| cell.find_sample(case)) {
            sample.has_started = true;
        }
    }

    fn add_result(&mut self, case: Case, row: &Row) {
        let Some(cell) = self.cells.get_mut(&(case.eval, case.target)) else { return };
        let Some(sample) = cell.find_sample(case) else { return };
        let Some(state) = sample.cases.iter_mut().find(|state| state.combination == case.combination) else { return };
        state.rows.push(row.clone());
        (sample.has_started, sample.remaining_trial_count) = (true, sample.remaining_trial_count.saturating_sub(1));
        cell.count_finished_samples(self.tested_cell_count);
    }

    fn summarize(&self) -> EarlyStop {
        let stopped = self.cells.values().filter_map(|cell| self.describe_stopped_cell(cell)).collect();
        EarlyStop { seed: self.options.seed, stopped }
    }
}

impl CellState {
    /// `cases` are those of one cell, in plan order.
    fn new(
        plan: &Plan,
        cases: &[Case],
        ranks: &HashMap<(usize, usize), usize>,
        rules: &[GateRule],
        baseline: Option<&BaselineIndex<'_>>,
    ) -> Self {
        let build_case = |&case: &Case| {
            let trials = baseline.and_then(|index| index.find_trials(plan, case).ok()).unwrap_or_default();
            let baseline_passes = scored(trials).map(|row| row.verdict == Verdict::Pass).collect();
            CaseState { combination: case.combination, baseline_passes, rows: Vec::new() }
        };
        let build_sample = |cases: &[Case]| {
            let (tags, states) = (&plan.sample(cases[0]).tags, Vec::from_iter(cases.iter().map(build_case)));
            let is_exempt = has_must_pass_tag(tags)
                || rules.iter().any(|rule| !rule.tags.is_empty() && rule.selects_sample(tags))
                || (baseline.is_some() && states.iter().any(|state| state.baseline_passes.is_empty()));
            let (rank, remaining_trial_count) =
                (ranks[&(cases[0].eval, cases[0].sample)], cases.len() * plan.eval(cases[0]).trials);
            (cases[0].sample, SampleState { rank, is_exempt, has_started: false, remaining_trial_count, cases: states })
        };
        let mut samples: Vec<_> = cases.chunk_by(|one, next| one.sample == next.sample).map(build_sample).collect();
        samples.sort_by_key(|(_, sample)| (!sample.is_exempt, sample.rank));
        Self {
            eval: plan.eval(cases[0]).name.clone(),
            target: plan.target(cases[0]).label.clone(),
            min_passing_trials: None,
            sample_indexes: samples.iter().map(|(index_in_eval, _)| *index_in_eval).zip(0..).collect(),
            samples: samples.into_iter().map(|(_, sample)| sample).collect(),
            counted_sample_count: 0,
            test: CellTest::default(),
        }
    }

    fn find_sample(&mut self, case: Case) -> Option<&mut SampleState> {
        Some(&mut self.samples[*self.sample_indexes.get(&case.sample)?])
    }

    /// Adds each finished sample that no unfinished one precedes to the test.
    fn count_finished_samples(&mut self, tested_cell_count: usize) {
        while let Some(sample) = self.samples.get_mut(self.counted_sample_count)
            && sample.remaining_trial_count == 0
        {
            let mut result = SampleResult::default();
            for CaseState { baseline_passes, mut rows, .. } in std::mem::take(&mut sample.cases) {
                rows.sort_by_key(|row| row.trial);
                result.verdicts.push(CaseVerdicts::from_trials(&rows, self.min_passing_trials));
                rows.iter().for_each(|row| result.trials.add(row.verdict));
                for (paired, outages_fail) in [(&mut result.observed, false), (&mut result.worst, true)] {
                    let is_counted = |row: &&Row| {
                        matches!(row.verdict, Verdict::Pass | Verdict::Fail) || (outages_fail && row.outage)
                    };
                    let passes: Vec<_> =
                        rows.iter().filter(is_counted).map(|row| row.verdict == Verdict::Pass).collect();
                    if !passes.is_empty() && !baseline_passes.is_empty() {
                        paired.add_case(&baseline_passes, &passes);
                    }
                }
            }
            self.test.add_sample(&result, sample.is_exempt, tested_cell_count);
            self.counted_sample_count += 1;
        }
    }
}

/// Returns a new seed for the sample order, so that successive runs omit different samples.
pub fn generate_order_seed() -> u64 {
    fastrand::u32(..).into()
}

/// Returns the index of each eval's samples in one random order, which depends only on `seed` and their names.
fn rank_samples(plan: &Plan, seed: u64) -> HashMap<(usize, usize), usize> {
    let mut cases = plan.cases.clone();
    cases.dedup_by_key(|case| (case.eval, case.sample));
    cases.sort_by_cached_key(|&case| stable_hash(&(seed, &plan.eval(case).name, &plan.sample(case).id)));
    cases.iter().map(|case| (case.eval, case.sample)).zip(0..).collect()
}
