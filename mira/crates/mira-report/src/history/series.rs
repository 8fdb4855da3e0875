//! Accumulates the results of one eval on one target over runs, and finds its changes and flaky cases.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use mira_protocol::key::stable_hash;
use mira_runner::stats::{Observation, find_change_points};

use super::summary::{CaseSummary, CellSummary};
use super::{Change, FlakyCase, HistoryRun, Point, Series};

pub(super) struct SeriesBuilder {
    series: Series,
    hasher: RandomState,
    /// The current version of each case, by the hash of its name and scorers.
    case_versions: HashMap<u64, CaseVersion>,
    /// The sample id and the axis suffix of each version of a case.
    case_names: Vec<(String, String)>,
    /// The [`Observation::sample_index`] of each sample, by the hash of its case indexes.
    sample_indexes: HashMap<u64, u32>,
    /// One entry per point of `series`.
    results: Vec<PointResults>,
}

#[derive(Clone, Copy)]
struct CaseVersion {
    case_index: u32,
    input_hash: u32,
}

struct PointResults {
    /// Equal for runs of the same code, environment overrides and model.
    code_hash: u64,
    scorers_fingerprint: String,
    cases: Vec<CaseCounts>,
    observations: Vec<Observation>,
}

#[derive(Clone, Copy)]
struct CaseCounts {
    case_index: u32,
    passed: u32,
    failed: u32,
}

impl SeriesBuilder {
    pub fn new(cell: &CellSummary) -> Self {
        let (eval, target) = (cell.eval.clone(), cell.target.clone());
        Self {
            series: Series { eval, target, replayed: cell.replayed, points: Vec::new(), changes: Vec::new() },
            hasher: RandomState::new(),
            case_versions: HashMap::new(),
            case_names: Vec::new(),
            sample_indexes: HashMap::new(),
            results: Vec::new(),
        }
    }

    /// Adds `cell` from the run at `run_index`, whose code has the hash `code_hash`.
    pub fn add_cell(&mut self, run_index: usize, code_hash: u64, cell: CellSummary) {
        let CellSummary { scorers_fingerprint, model_fingerprint, metrics, .. } = cell;
        let scorers_changed = self.results.last().is_some_and(|last| last.scorers_fingerprint != scorers_fingerprint);
        self.series.points.push(Point { run: run_index, metrics, scorers_changed });

        let (scorers_hash, mut cases, mut observations) = (stable_hash(&scorers_fingerprint), Vec::new(), Vec::new());
        for sample_cases in cell.cases.chunk_by(|one, next| one.0 == next.0) {
            let start = cases.len();
            cases.extend(sample_cases.iter().map(|case| self.resolve_case(case, scorers_hash)));
            observations.push(self.observe_sample(&cases[start..]));
        }
        let code_hash = stable_hash(&(code_hash, model_fingerprint));
        self.results.push(PointResults { code_hash, scorers_fingerprint, cases, observations });
    }

    /// A case gets a new index when its input or its scorers change, so that its earlier results are not compared.
    fn resolve_case(&mut self, case: &CaseSummary, scorers_hash: u64) -> CaseCounts {
        let &CaseSummary(ref sample, ref axes, input_hash, passed, failed) = case;
        let new_version = CaseVersion { case_index: self.case_names.len() as u32, input_hash };
        let version =
            self.case_versions.entry(self.hasher.hash_one((sample, axes, scorers_hash))).or_insert(new_version);
        if version.input_hash == 0 {
            version.input_hash = input_hash;
        } else if input_hash != 0 && input_hash != version.input_hash {
            *version = new_version;
        }
        if version.case_index == new_version.case_index {
            self.case_names.push((sample.clone(), axes.clone()));
        }
        CaseCounts { case_index: version.case_index, passed, failed }
    }

    fn observe_sample(&mut self, cases: &[CaseCounts]) -> Observation {
        let (mut key, mut passed, mut scored) = (0, 0.0, 0.0);
        for case in cases {
            key = self.hasher.hash_one((key, case.case_index));
            (passed, scored) = (passed + case.passed as f32, scored + case.passed as f32 + case.failed as f32);
        }
        let next_index = self.sample_indexes.len() as u32;
        Observation { sample_index: *self.sample_indexes.entry(key).or_insert(next_index), pass_rate: passed / scored }
    }

    /// Returns the series with its changes, corrected for `series_count` series.
    pub fn build_series(&self, runs: &[HistoryRun], series_count: usize) -> Series {
        let mut tested: Vec<_> = self.results.iter().map(|results| &results.observations[..]).enumerate().collect();
        // Replaying a recording again repeats its noise, and is no further evidence.
        tested.dedup_by(|(_, one), (_, previous)| self.series.replayed && one == previous);
        let (point_indexes, observations): (Vec<_>, Vec<_>) = tested.into_iter().unzip();
        let changes = find_change_points(&observations, series_count).into_iter().map(|change| {
            let point = point_indexes[change.run_index];
            let [previous_run, run] = [point - 1, point].map(|point| &runs[self.series.points[point].run]);
            Change {
                point,
                run_id: run.run_id.clone(),
                commit: run.commit.clone(),
                previous_run_id: previous_run.run_id.clone(),
                previous_commit: previous_run.commit.clone(),
                finding: change.finding,
                rate_before: change.rate_before,
                rate_after: change.rate_after,
                p_adjusted: change.p_adjusted,
            }
        });
        Series { changes: changes.collect(), ..self.series.clone() }
    }

    /// Returns the cases that have both passed and failed trials on one version of the code.
    pub fn find_flaky_cases(&self) -> Vec<FlakyCase> {
        let mut point_indexes: Vec<_> = (0..self.results.len()).collect();
        point_indexes.sort_by_key(|index| self.results[*index].code_hash);
        let mut flaky_cases = BTreeMap::<&(String, String), FlakyCase>::new();
        // By case index: the passed and failed counts and the last failing run, within one version of the code.
        let mut totals = vec![(0, 0, 0); self.case_names.len()];
        for group in point_indexes.chunk_by(|one, next| self.results[*one].code_hash == self.results[*next].code_hash) {
            let cases =
                || group.iter().flat_map(|index| self.results[*index].cases.iter().map(move |case| (*index, case)));
            for (point_index, case) in cases() {
                let (passed, failed, failing_run) = &mut totals[case.case_index as usize];
                (*passed, *failed) = (*passed + case.passed as usize, *failed + case.failed as usize);
                *failing_run = if case.failed > 0 { self.series.points[point_index].run } else { *failing_run };
            }
            for (_, case) in cases() {
                let (passed, failed, failing_run) = std::mem::take(&mut totals[case.case_index as usize]);
                if passed > 0 && failed > 0 {
                    let name @ (sample, axes) = &self.case_names[case.case_index as usize];
                    let flaky = flaky_cases.entry(name).or_insert_with(|| FlakyCase {
                        case_key: format!("{}/{sample}@{}{axes}", self.series.eval, self.series.target),
                        replayed: self.series.replayed,
                        ..FlakyCase::default()
                    });
                    (flaky.passed, flaky.failed) = (flaky.passed + passed, flaky.failed + failed);
                    (flaky.code_versions, flaky.last_failed_run) =
                        (flaky.code_versions + 1, flaky.last_failed_run.max(failing_run));
                }
            }
        }
        flaky_cases.into_values().collect()
    }
}
