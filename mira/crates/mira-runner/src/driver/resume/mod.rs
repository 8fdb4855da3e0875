//! `--resume`: continues a saved run in its existing directory.
//!
//! All validation precedes the first write, so a rejected resume leaves the directory unchanged. No transcript is
//! deleted: a result that no longer applies is [superseded](RunDirectory::supersede_trial).

mod classify;
mod error;
mod store;

use std::collections::{BTreeSet, HashSet};

use mira_protocol::RunResult;
use mira_protocol::text::{pluralize, quote_shell_word};
use mira_system::ledger::Ledger;

use self::classify::{ClassifiedResults, Classifier};
pub use self::error::ResumeError;
use self::store::ResumeStore;
use super::prepared_run::CollectedResults;
use super::{Driver, PreparedRun, RunConfig};
use crate::rules::{Exit, Plan, PlanIndex, Problem, TrialIndex};
use crate::store::{Derivation, RunDirectory, RunMeta, SourceSnapshot, StoreError};

/// Maximum number of changed files and base URLs that a message lists.
const MAX_LISTED_CHANGES: usize = 8;

/// The run to resume, and how to treat changes since it ran.
pub struct ResumeRequest<'a> {
    /// The run's directory, with its lock acquired.
    pub directory: &'a RunDirectory,
    /// The run's saved metadata.
    pub previous: &'a RunMeta,
    /// The current state of the code and the base URLs.
    pub sources: SourceSnapshot,
    /// Whether to call subjects even if `sources` differ from those of the saved results.
    pub allow_changes: bool,
    /// Whether the user selected the studies explicitly, instead of using the saved selection.
    pub has_explicit_studies: bool,
}

/// Returns an error if the run `previous` cannot be resumed under `config`. It needs no study, so call it first.
pub fn check_resumable(previous: &RunMeta, config: &RunConfig) -> Result<(), ResumeError> {
    let run_id = previous.run_id.clone();
    let command = match previous.derived.as_ref().filter(|_| !previous.is_complete()) {
        Some(Derivation::Scored(run)) => Some(format!("score {run}")),
        Some(Derivation::Artifacts(directory)) => Some(format!("score --artifacts {}", quote_shell_word(directory))),
        Some(Derivation::Merged(runs)) => Some(format!("merge {}", runs.join(" "))),
        Some(Derivation::Failed(_)) | None => None,
    };
    if let Some(command) = command {
        return Err(ResumeError::Derived { run_id, command });
    }
    let (current, saved) = (&config.selection, &previous.selection);
    let conflicts = [
        ("FILTER", current.filters != saved.filters),
        ("--evals", current.evals != saved.evals),
        ("--samples", current.samples != saved.samples),
        ("--targets", current.targets != saved.targets),
        ("--tag", current.tags != saved.tags),
        ("--axis", current.axes != saved.axes),
        ("--limit", current.limit != saved.limit),
        ("--trials", current.trials != saved.trials),
        ("--seed", current.seed != saved.seed),
        ("--partition", config.partition != previous.partition.as_ref().map(|info| info.partition)),
        ("--record or --replay", config.mode != previous.mode),
    ];
    match conflicts.into_iter().find(|(_, differs)| *differs && previous.selection_known) {
        Some((flag, _)) => Err(ResumeError::SelectionChanged { run_id, flag }),
        None => Ok(()),
    }
}

impl Driver {
    /// Prepares the trials that the saved run lacks, and the scoring of transcripts whose scores are out of date.
    ///
    /// `current` is the result of [`Self::validate_plan`].
    pub fn prepare_resume(
        mut self,
        current: RunMeta,
        request: ResumeRequest<'_>,
    ) -> Result<PreparedRun<'static>, ResumeError> {
        let ResumeRequest { directory, previous, .. } = request;
        let has_other_studies =
            request.has_explicit_studies && previous.studies.is_some() && previous.studies != current.studies;
        let index = PlanIndex::new(&self.plan);
        let mut meta = build_resumed_meta(previous, current, &index);
        let mut results = CollectedResults::new(&self.plan, &meta);
        let saved = Classifier::new(&self, &index, previous, &mut results).classify_results(directory)?;
        if let Some(eval) = saved.removed_eval.clone().filter(|_| has_other_studies || !saved.has_existing_eval) {
            return Err(ResumeError::EvalMissing { run_id: previous.run_id.clone(), eval });
        }

        let needs_subject = |trial_index: &TrialIndex| {
            !results.excluded_trials.contains(trial_index)
                && saved.replaceable.get(trial_index).is_none_or(|trial| !trial.has_valid_transcript)
        };
        let (runnable, unavailable): (Vec<_>, Vec<_>) =
            self.plan.slots().filter(needs_subject).partition(|trial| self.plan.target(trial.case).available);
        meta.planned_trials += saved.unloaded_result_count;
        meta.problems.extend(collect_problems(&self.plan, &saved, &unavailable));
        let sources = check_sources(&self.plan, &request, &saved, &runnable, &mut meta, &mut results)?;

        // A cap that is given again adds to the spend so far. Otherwise the run keeps its last cap.
        let spent_usd = Ledger::new(Some(directory.get_journal_path())).record_resume(saved.spend_usd);
        let raised_cap = self.config.options.max_cost_usd.map(|extra_usd| spent_usd + extra_usd);
        meta.limits.max_cost = raised_cap.map(|cap_usd| (cap_usd * 1e6).round() / 1e6).or(previous.limits.max_cost);
        self.config.options.max_cost_usd = meta.limits.max_cost;

        directory.reopen(&meta)?;
        sources.map_or(Ok(()), |sources| directory.write_sources(&sources))?;
        saved.apply_changes(&self.plan, directory)?;
        results.collector.superseded_spend_usd = directory.sum_superseded_spend()?;
        for trial_index in unavailable {
            let skip_reason = self.plan.target(trial_index.case).skip_reason.clone();
            let mut result = RunResult { skipped: true, skip_reason, ..RunResult::default() };
            self.plan.finalize_result(trial_index, &mut result);
            let name = directory.save_result(&mut result)?;
            results.add_saved_result(&self.plan, trial_index, &result, &name);
        }
        // Every remaining trial of an unavailable target only needs scoring, which does not use the target's key.
        self.plan.evals.iter_mut().flat_map(|eval| &mut eval.info.targets).for_each(|target| target.available = true);
        let store = Box::new(ResumeStore::new(directory.clone(), saved.replaceable));
        Ok(PreparedRun { driver: self, meta, store, results })
    }
}

/// Returns the `current` metadata with the run id, start time, derivation and environment of `previous`.
fn build_resumed_meta(previous: &RunMeta, mut current: RunMeta, index: &PlanIndex) -> RunMeta {
    current.evals.extend(previous.evals.iter().filter(|eval| index.may_have_failed_to_load(&eval.name)).cloned());
    let mut environment = previous.environment.clone();
    let current_git = current.environment.as_ref().and_then(|environment| environment.git.as_ref());
    if let Some(saved_git) = environment.as_mut().and_then(|environment| environment.git.as_mut()) {
        // Results from two different checkouts correspond to neither commit, so mark the run as dirty.
        saved_git.dirty |= current_git.is_some_and(|git| git.dirty || git.commit != saved_git.commit);
    }
    RunMeta {
        run_id: previous.run_id.clone(),
        started_unix: previous.started_unix,
        started_unix_ms: previous.started_ms(),
        derived: previous.derived.clone(),
        mixed: previous.mixed,
        environment,
        ..current
    }
}

fn collect_problems(plan: &Plan, saved: &ClassifiedResults, unavailable: &[TrialIndex]) -> Vec<Problem> {
    let mut problems = Vec::new();
    if saved.unloaded_result_count > 0 && plan.problems.is_empty() {
        let message = "some results belong to an eval that may have failed to load; see `cargo mira doctor`";
        problems.push(Problem::for_run(message, Exit::Usage));
    }
    // A skip in place of an outdated failure would let the run pass without evidence.
    let outdated: Vec<_> = unavailable.iter().filter(|trial| saved.outdated_trials.contains(trial)).collect();
    if let Some(first) = outdated.first() {
        let reason = plan.target(first.case).skip_reason.as_deref().unwrap_or("the target is unavailable");
        let message = format!("{} changed and cannot run again: {reason}", pluralize(outdated.len(), "trial"));
        problems.push(Problem::for_run(message, Exit::Inconclusive));
    }
    problems
}

/// Excludes the `runnable` trials if calling their subjects would mix two versions of an agent in one run.
///
/// Returns the snapshot to save, or `None` if the saved one still describes the run's transcripts.
fn check_sources(
    plan: &Plan,
    request: &ResumeRequest<'_>,
    saved: &ClassifiedResults,
    runnable: &[TrialIndex],
    meta: &mut RunMeta,
    results: &mut CollectedResults,
) -> Result<Option<SourceSnapshot>, StoreError> {
    if runnable.is_empty() {
        return Ok(None);
    }
    let Some(previous) = request.directory.read_sources()?.filter(|_| !saved.cells_with_transcripts.is_empty()) else {
        return Ok(Some(request.sources.clone()));
    };
    let pending_cells: HashSet<_> = runnable.iter().map(|trial| (trial.case.eval, trial.case.target)).collect();
    let to_key = |&(eval, target): &(usize, usize)| {
        let info = &plan.evals[eval].info;
        SourceSnapshot::format_cell_key(info, &info.targets[target])
    };
    let shared_cells: BTreeSet<_> = pending_cells.intersection(&saved.cells_with_transcripts).map(to_key).collect();
    let mut changes = previous.list_changes(&request.sources, &shared_cells);
    if changes.is_empty() || request.allow_changes {
        meta.mixed |= !changes.is_empty();
        let mut sources = request.sources.clone();
        let idle_cells: HashSet<_> = saved.cells_with_transcripts.difference(&pending_cells).map(to_key).collect();
        sources.base_urls.extend(previous.base_urls.into_iter().filter(|(key, _)| idle_cells.contains(key)));
        return Ok(Some(sources));
    }
    if changes.len() > MAX_LISTED_CHANGES {
        let omitted = changes.split_off(MAX_LISTED_CHANGES);
        changes.push(format!("and {} more", omitted.len()));
    }
    let message = format!(
        "{} did not run, because the saved transcripts are from before a change to {}; \
         start a new run, or pass --allow-changes to mix both versions in this one",
        pluralize(runnable.len(), "trial"),
        changes.join(", ")
    );
    meta.problems.push(Problem::for_run(message, Exit::Usage));
    results.excluded_trials.extend(runnable);
    Ok(None)
}
