//! `score`: applies the current scorers to saved transcripts, as a new run. No subject is called.

mod error;
mod matching;
mod source;
mod store;

use std::collections::BTreeMap;

use mira_protocol::RunResult;
use mira_protocol::rpc::capability;

pub use self::error::RescoreError;
use self::matching::MatchedTrial;
pub use self::source::ScoringSource;
use self::store::RescoreStore;
pub use self::store::VerdictChange;
use super::{Driver, PreparedRun, RunConfig, StudySet};
use crate::rules::{Plan, Selection, TrialIndex};
use crate::store::{PartitionInfo, RunDirectory, RunMeta, StoreError};

/// Saved transcripts, matched to the trials of the current studies.
pub struct RescorePlan {
    /// The metadata of the new run.
    pub meta: RunMeta,
    /// Number of saved trials that the studies do not list or the filter excludes.
    pub unmatched_count: usize,
    driver: Driver,
    source: ScoringSource,
    matches: BTreeMap<TrialIndex, MatchedTrial>,
}

impl RescorePlan {
    /// Matches the trials of `source` whose key contains `filter` to `studies`.
    ///
    /// The selection and partition of `config` are replaced by those of `source`.
    pub fn new(
        studies: StudySet,
        mut config: RunConfig,
        mut source: ScoringSource,
        filter: Option<String>,
    ) -> Result<Self, RescoreError> {
        let (previous, is_filtered, entries) = (&source.meta, filter.is_some(), std::mem::take(&mut source.entries));
        let filters = filter.map_or_else(|| previous.selection.filters.clone(), |filter| vec![filter]);
        let selection = Selection { filters, ..previous.selection.clone() };
        // Ignore the limit and tags: a saved transcript is scored even if its row has moved or lost a tag.
        (config.selection, config.partition) = (Selection { limit: None, tags: Vec::new(), ..selection.clone() }, None);
        let mut driver = Driver::without_gates(studies, config);
        driver.require_capability(capability::SCORE, "use `cargo mira run` to run its subjects again")?;

        let partition = previous.partition.clone().map(|PartitionInfo { partition, plan }| PartitionInfo {
            partition,
            plan: format!("{plan}+{}", driver.plan.compute_digest()),
        });
        let settings_unchanged = matching::restore_eval_settings(&mut driver.plan, &entries, &previous.evals);
        driver.plan.reject_unsatisfiable_gates(&driver.config.gates);
        let derived = Some(source.derivation.clone());
        let mut meta = RunMeta { selection, partition, derived, mixed: previous.mixed, ..driver.validate_plan()? };
        let (matches, unmatched_count) = matching::match_trials(&driver.plan, entries)?;
        if matches.is_empty() && meta.problems.is_empty() && (unmatched_count > 0 || meta.partition.is_none()) {
            return Err(RescoreError::NoMatches);
        }
        let covers_selection = match source.get_run_directory() {
            Some(_) => previous.selection_known,
            None => settings_unchanged && matches.len() == meta.planned_trials,
        };
        meta.selection_known = covers_selection && !is_filtered;
        meta.planned_trials = matches.len() + source.missing_count;
        meta.gates.rates_deferred = meta.partition.is_some();
        if source.get_run_directory().is_some() {
            meta.environment.clone_from(&previous.environment);
        }
        for problem in &previous.problems {
            if !meta.problems.contains(problem) {
                meta.problems.push(problem.clone());
            }
        }
        Ok(Self { meta, unmatched_count, driver, source, matches })
    }

    /// Returns the plan.
    pub fn plan(&self) -> &Plan {
        &self.driver.plan
    }

    /// Prepares the scoring into the new run's `directory`. The run adds each changed verdict to `changes`.
    ///
    /// Trials without a transcript to score, such as skips, outages and timeouts, are copied as they are.
    pub fn prepare_run<'a>(
        self,
        directory: &RunDirectory,
        changes: &'a mut BTreeMap<TrialIndex, VerdictChange>,
    ) -> Result<PreparedRun<'a>, StoreError> {
        let Self { meta, driver, source, mut matches, .. } = self;
        if let Some(sources) = source.get_run_directory().map(RunDirectory::read_sources).transpose()?.flatten() {
            directory.write_sources(&sources)?;
        }
        source.get_run_directory().map_or(Ok(()), |source| directory.copy_scorer_journals_from(source))?;
        let mut results = super::prepared_run::CollectedResults::new(&driver.plan, &meta);
        for (trial_index, trial) in matches.extract_if(.., |_, trial| !trial.can_be_scored) {
            let previous = source.read_result(&trial.name)?;
            let mut result = RunResult {
                rescored: !previous.skipped,
                retry_cost_usd: 0.0,
                reused_cost_usd: 0.0,
                carried_over: None,
                ..previous
            };
            let hashes = (result.fingerprint.clone(), result.subject_fingerprint.clone(), result.setup.clone());
            driver.plan.finalize_result(trial_index, &mut result);
            // The trial was not scored again, so it keeps its hashes for `--resume` to detect changes.
            if !hashes.2.is_empty() {
                (result.fingerprint, result.subject_fingerprint, result.setup) = hashes;
            }
            let name = directory.save_result(&mut result)?;
            results.add_saved_result(&driver.plan, trial_index, &result, &name);
        }
        results.excluded_trials.extend(driver.plan.slots().filter(|trial_index| !matches.contains_key(trial_index)));
        let store = Box::new(RescoreStore::new(source, matches, directory.clone(), changes));
        Ok(PreparedRun { driver, meta, store, results })
    }
}
