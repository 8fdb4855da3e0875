//! Runs the trials of a validated plan, saves each result and produces the verdict.

use std::collections::HashSet;
use std::sync::Mutex;

use mira_protocol::RunResult;
use mira_protocol::sync::lock;
use mira_protocol::verdict::Verdict;

use super::gate_evaluator::{FinishedCase, GateEvaluator};
use super::{Driver, StoppingRule, TrialStore};
use crate::engine::{Engine, Event, StopReason};
use crate::rules::{Case, Cell, Outcome, Plan, Problem, ResultCollector, Row, TrialIndex};
use crate::store::{RunDirectory, RunMeta, SavedRun, remove_subject_journal};

/// An event that the driver emits to its host.
#[derive(Debug)]
#[non_exhaustive]
pub enum RunEvent<'a> {
    /// The engine started, retried or finished an attempt.
    Progress(&'a Event<'a>),
    /// The result of a trial was saved.
    TrialSaved {
        /// The trial.
        trial_index: TrialIndex,
        /// Its result, whose transcript may be reduced to a summary.
        result: &'a RunResult,
        /// Its summary.
        row: &'a Row,
    },
    /// Every trial of a case has a result.
    CaseFinished {
        /// The case.
        case: Case,
        /// Its verdict under the gates.
        verdict: Verdict,
        /// Its trials, in order of completion.
        rows: &'a [Row],
    },
    /// Every case of an eval on a target has a verdict.
    CellFinished {
        /// The case that finished last, which identifies the eval and the target.
        last_case: Case,
        /// The totals and the gate's verdict.
        cell: &'a Cell,
    },
}

/// A validated run that has not started.
pub struct PreparedRun<'a> {
    pub(super) driver: Driver,
    pub(super) meta: RunMeta,
    pub(super) store: Box<dyn TrialStore + 'a>,
    pub(super) results: CollectedResults,
}

/// The in-memory summary of the results so far.
pub(super) struct CollectedResults {
    pub collector: ResultCollector,
    evaluator: GateEvaluator,
    /// The planned trials that must not start, for example because they have a saved result.
    pub excluded_trials: HashSet<TrialIndex>,
    stopping_rule: Option<Box<dyn StoppingRule>>,
}

/// The result of [`PreparedRun::run`].
#[derive(Debug)]
pub struct FinishedRun {
    /// The final metadata.
    pub meta: RunMeta,
    /// The verdicts and totals. Its exit status is that of the run.
    pub outcome: Outcome,
    /// The most severe reason why the run ended early or could not be saved. It is also one of the outcome's problems.
    pub stop_reason: Option<StopReason>,
}

impl CollectedResults {
    pub fn new(plan: &Plan, meta: &RunMeta) -> Self {
        Self {
            collector: ResultCollector::new(meta.evals.clone(), meta.group_by.clone()),
            evaluator: GateEvaluator::new(plan, &meta.gates),
            excluded_trials: HashSet::new(),
            stopping_rule: None,
        }
    }

    /// Counts `result`, which is already saved as `name`, so that its trial does not start.
    #[cfg(feature = "host")]
    pub fn add_saved_result(&mut self, plan: &Plan, trial_index: TrialIndex, result: &RunResult, name: &str) {
        self.evaluator.add_trial(plan, trial_index.case, self.collector.add_result(result, name));
        self.excluded_trials.insert(trial_index);
    }
}

impl<'a> PreparedRun<'a> {
    pub(super) fn new(driver: Driver, meta: RunMeta, store: Box<dyn TrialStore + 'a>) -> Self {
        Self { results: CollectedResults::new(&driver.plan, &meta), driver, meta, store }
    }

    /// Returns the plan.
    pub fn plan(&self) -> &Plan {
        &self.driver.plan
    }

    /// Lets `rule` order the pending trials and omit those that are not needed. It is given the existing results.
    #[cfg(feature = "host")]
    pub fn set_stopping_rule(&mut self, mut rule: impl StoppingRule + 'static) {
        let index = crate::rules::PlanIndex::new(&self.driver.plan);
        for row in &self.results.collector.rows {
            index.find_trial_index(&row.id()).inspect(|trial_index| rule.add_result(trial_index.case, row));
        }
        self.results.stopping_rule = Some(Box::new(rule));
    }

    /// Returns the number of results that the run has before it starts.
    pub fn count_kept_trials(&self) -> usize {
        self.results.collector.count_results()
    }

    /// Returns the number of trials that the run will start.
    pub fn count_pending_trials(&self) -> usize {
        self.driver.plan.trial_count() - self.results.excluded_trials.len()
    }

    /// Runs the pending trials, shuts down the studies and evaluates the gates.
    ///
    /// The run ends early when `interrupt` completes, a limit is reached, a save fails or `observer` returns an error.
    pub async fn run(
        self,
        interrupt: impl Future<Output = ()>,
        mut observer: impl FnMut(&Plan, RunEvent<'_>) -> Result<(), StopReason>,
    ) -> FinishedRun {
        let Self { driver: Driver { plan, config, studies }, mut meta, store, results } = self;
        let CollectedResults { mut collector, mut evaluator, excluded_trials, stopping_rule } = results;
        let mut pending: Vec<_> = plan.slots().filter(|trial_index| !excluded_trials.contains(trial_index)).collect();
        tracing::info!(run_id = meta.run_id, trial_count = pending.len(), "starting the run");
        let mut options = config.options;
        options.journal_directory = store.get_journal_directory().or(options.journal_directory);
        let _temporary_journal = options.prepare_journal_directory();
        let journal_directory = options.journal_directory.clone();
        stopping_rule.iter().for_each(|rule| rule.sort_trials(&mut pending));
        let (store, stopping_rule) = (Mutex::new(store), Mutex::new(stopping_rule));
        let engine = Engine::new(&plan, studies.executor.clone(), options)
            .with_filter(|trial_index| lock(&stopping_rule).as_ref().is_none_or(|rule| rule.is_needed(trial_index)))
            .with_work(|trial_index| Ok(lock(&store).load_work(trial_index)?));
        let handle_event = |event: Event<'_>| {
            let observed = observer(&plan, RunEvent::Progress(&event));
            if let (Event::Started(trial_index), Some(rule)) = (&event, &mut *lock(&stopping_rule)) {
                rule.start_trial(trial_index.case);
            }
            let Event::Finished { trial_index, mut result } = event else { return observed };
            // The result is saved even if the observer has asked to stop, because its cost is already incurred.
            let Some(name) = lock(&store).save_trial(trial_index, &mut result)? else { return observed };
            journal_directory.iter().for_each(|directory| remove_subject_journal(directory, &result));
            let (case, row) = (trial_index.case, collector.add_result(&result, &name));
            lock(&stopping_rule).iter_mut().for_each(|rule| rule.add_result(case, row));
            let mut observed =
                observed.and(observer(&plan, RunEvent::TrialSaved { trial_index, result: &result, row }));
            if let Some(FinishedCase { verdict, rows, finished_cell }) = evaluator.add_trial(&plan, case, row) {
                observed = observed.and(observer(&plan, RunEvent::CaseFinished { case, verdict, rows: &rows }));
                if let Some(cell) = finished_cell {
                    observed = observed.and(observer(&plan, RunEvent::CellFinished { last_case: case, cell }));
                }
            }
            observed.and_then(|()| Ok(evaluator.check_rule_names(&plan, case)?))
        };
        let engine_result = engine.run(pending, interrupt, handle_event).await;
        let close_result = studies.close().await;

        collector.read_ledger(journal_directory);
        let mut store = lock(&store);
        let collect_result = store.collect_remaining(&mut collector).map_err(StopReason::from);
        let mut stop_reasons: Vec<_> =
            [engine_result, close_result, collect_result].into_iter().filter_map(Result::err).collect();
        stop_reasons.dedup();
        meta.problems.extend(stop_reasons.iter().cloned().map(Problem::from));
        meta.gates.early_stop = lock(&stopping_rule).as_ref().map(|rule| rule.summarize());
        let mut outcome = meta.finish_run(collector);
        if let Err(error) = store.finish_run(&meta).map_err(StopReason::from) {
            outcome.problems.push(error.clone().into());
            stop_reasons.push(error);
        }
        tracing::info!(run_id = meta.run_id, exit = ?outcome.exit_status(), "finished the run");
        FinishedRun { meta, outcome, stop_reason: stop_reasons.into_iter().max_by_key(StopReason::exit_status) }
    }
}

impl FinishedRun {
    /// Combines the run with the `directory` that it was saved in.
    pub fn into_saved_run(self, directory: RunDirectory) -> SavedRun {
        SavedRun { directory, meta: self.meta, outcome: self.outcome }
    }
}
