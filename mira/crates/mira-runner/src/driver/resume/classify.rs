//! Decides, for each saved result, whether a resumed run keeps it, scores it again, runs it again or moves it aside.

use std::collections::{HashMap, HashSet};

use mira_protocol::RunResult;
use mira_protocol::rpc::capability;

use super::ResumeError;
use super::store::ReplaceableTrial;
use crate::driver::Driver;
use crate::driver::prepared_run::CollectedResults;
use crate::rules::{Plan, PlanIndex, PlanMatch, TrialIndex};
use crate::store::{RunDirectory, RunMeta, StoreError};

/// The changes to make to a run directory.
#[derive(Default)]
pub(super) struct ClassifiedResults {
    /// The trials to score or run again. Their saved results remain until they are replaced.
    pub replaceable: HashMap<TrialIndex, ReplaceableTrial>,
    /// The planned trials whose saved transcript is of another input, model or seed.
    pub outdated_trials: HashSet<TrialIndex>,
    /// The eval index and target index of each cell that keeps a transcript.
    pub cells_with_transcripts: HashSet<(usize, usize)>,
    /// Number of results kept because their eval may have failed to load.
    pub unloaded_result_count: usize,
    /// Whether any result belongs to an eval that still exists.
    pub has_existing_eval: bool,
    /// The name of one eval that has results but no longer exists.
    pub removed_eval: Option<String>,
    /// The spend of all saved results in US dollars, including superseded ones and costs that a new price determines.
    pub spend_usd: f64,
    /// Kept trials whose `result.json` has outdated plan metadata, for example after dataset rows were reordered.
    to_update: Vec<(TrialIndex, String)>,
    to_supersede: Vec<String>,
    /// Skipped trials, which contain nothing to preserve.
    to_remove: Vec<String>,
    /// Superseded results that apply again, for example after an edit was reverted, and their new names.
    to_restore: Vec<(String, String)>,
}

enum Action {
    Keep,
    Score,
    Retry,
    Discard,
}

pub(super) struct Classifier<'a> {
    driver: &'a Driver,
    index: &'a PlanIndex<'a>,
    previous: &'a RunMeta,
    results: &'a mut CollectedResults,
    classified: ClassifiedResults,
}

impl<'a> Classifier<'a> {
    pub fn new(
        driver: &'a Driver,
        index: &'a PlanIndex<'a>,
        previous: &'a RunMeta,
        results: &'a mut CollectedResults,
    ) -> Self {
        Self { driver, index, previous, results, classified: ClassifiedResults::default() }
    }

    /// Classifies the results in `directory` without modifying it, and collects those that are kept.
    pub fn classify_results(mut self, directory: &RunDirectory) -> Result<ClassifiedResults, ResumeError> {
        directory.for_each_result(|name, result| match result {
            Err(error) if error.is_not_found() || error.is_corrupt() => {
                self.classified.to_supersede.push(name.to_owned());
                Ok(())
            }
            result => self.classify_current_result(name, result?),
        })?;
        directory.for_each_superseded_result(|name, result| self.classify_superseded_result(name, result))?;
        Ok(self.classified)
    }

    fn classify_current_result(&mut self, name: &str, result: RunResult) -> Result<(), ResumeError> {
        let plan_match = self.index.match_trial(&result.id());
        self.check_selected(plan_match, &result)?;
        self.classified.spend_usd += result.spend_usd();
        if let PlanMatch::Planned(trial_index) = plan_match {
            self.classified.spend_usd += self.compute_missing_cost(trial_index, &result).unwrap_or(0.0);
        }
        self.classified.has_existing_eval |= plan_match != PlanMatch::EvalRemoved;
        match plan_match {
            PlanMatch::Planned(trial_index) if !self.is_assigned(trial_index) => {
                match self.choose_action(trial_index, &result) {
                    Action::Discard => self.discard_result(name, &result, Some(trial_index)),
                    action => self.assign_result(trial_index, name, result, action),
                }
            }
            PlanMatch::Unknown => {
                self.classified.unloaded_result_count += 1;
                self.results.collector.add_result(&result, name);
            }
            PlanMatch::EvalRemoved => {
                self.discard_result(name, &result, None);
                self.classified.removed_eval = Some(result.eval);
            }
            _ => self.discard_result(name, &result, None),
        }
        Ok(())
    }

    fn classify_superseded_result(&mut self, superseded_name: &str, result: RunResult) {
        self.classified.spend_usd += result.spend_usd();
        let Some(trial_index) = self.index.find_trial_index(&result.id()) else { return };
        if self.is_assigned(trial_index) || result.transcript.outage().is_some() {
            return;
        }
        match self.choose_action(trial_index, &result) {
            action @ (Action::Keep | Action::Score) => {
                let name = mira_protocol::key::file_name(&result.id());
                self.assign_result(trial_index, &name, result, action);
                self.classified.to_restore.push((superseded_name.to_owned(), name));
            }
            Action::Retry | Action::Discard => _ = self.classified.outdated_trials.insert(trial_index),
        }
    }

    fn choose_action(&self, trial_index: TrialIndex, result: &RunResult) -> Action {
        let Driver { plan, studies, .. } = self.driver;
        let target = plan.target(trial_index.case);
        let is_unchanged = plan.is_unchanged(trial_index, result);
        if result.skipped {
            // It is saved again with the current reason if its target is still unavailable.
            return Action::Discard;
        }
        let previous_eval = self.previous.evals.iter().find(|eval| eval.name == result.eval);
        let has_same_subject = is_unchanged
            || plan.has_same_subject(trial_index, result)
            || previous_eval.is_some_and(|eval| plan.differs_only_in_scorers(trial_index, result, eval));
        let can_score = studies.has_capability(plan.evals[trial_index.case.eval].study, capability::SCORE);
        let retry = if target.available { Action::Retry } else { Action::Keep };
        if !has_same_subject {
            Action::Discard
        } else if result.transcript.outage().is_some() {
            // If the target is unavailable, the outage is kept: a skip would let the run pass.
            retry
        } else if can_score && !result.was_aborted() && self.compute_missing_cost(trial_index, result).is_some() {
            // Scoring prices the transcript, and updates the scores that depend on its cost.
            Action::Score
        } else if result.was_aborted() || (is_unchanged && !result.is_awaiting_judge()) {
            Action::Keep
        } else if can_score {
            Action::Score
        } else if !is_unchanged {
            Action::Discard
        } else if result.is_outage() {
            retry
        } else {
            Action::Keep
        }
    }

    fn assign_result(&mut self, trial_index: TrialIndex, name: &str, mut result: RunResult, action: Action) {
        let (plan, case) = (&self.driver.plan, trial_index.case);
        if result.transcript.outage().is_none() {
            self.classified.cells_with_transcripts.insert((case.eval, case.target));
        }
        if !matches!(action, Action::Keep) {
            let trial =
                ReplaceableTrial { name: name.to_owned(), has_valid_transcript: matches!(action, Action::Score) };
            self.classified.replaceable.insert(trial_index, trial);
            return;
        }
        if result.setup != plan.get_setup_hash(case)
            || result.fingerprint != plan.sample(case).fingerprint
            || result.position != case.sample
        {
            plan.finalize_result(trial_index, &mut result);
            self.classified.to_update.push((trial_index, name.to_owned()));
        }
        self.results.add_saved_result(plan, trial_index, &result, name);
    }

    fn discard_result(&mut self, name: &str, result: &RunResult, trial_index: Option<TrialIndex>) {
        if result.skipped && result.spend_usd() == 0.0 {
            self.classified.to_remove.push(name.to_owned());
        } else {
            self.classified.to_supersede.push(name.to_owned());
            self.classified.outdated_trials.extend(trial_index.filter(|_| !result.skipped));
        }
    }

    /// Returns the subject's cost, if it was unknown and the target has since been given a price.
    fn compute_missing_cost(&self, trial_index: TrialIndex, result: &RunResult) -> Option<f64> {
        let pricing = self.driver.plan.target(trial_index.case).get_token_pricing();
        pricing.compute_missing_cost(&result.transcript).filter(|_| !result.transcript.replayed)
    }

    fn is_assigned(&self, trial_index: TrialIndex) -> bool {
        self.results.excluded_trials.contains(&trial_index) || self.classified.replaceable.contains_key(&trial_index)
    }

    /// For a run with no saved selection: fails if the current flags exclude `result`, which suggests they are wrong.
    fn check_selected(&self, plan_match: PlanMatch, result: &RunResult) -> Result<(), ResumeError> {
        let is_excluded = || match plan_match {
            PlanMatch::Planned(trial) => result.seed.is_some() && result.seed != self.driver.plan.id(trial).seed,
            other => other == PlanMatch::Unselected,
        };
        if self.previous.selection_known || !is_excluded() {
            return Ok(());
        }
        Err(ResumeError::ResultExcluded { run_id: self.previous.run_id.clone(), key: result.key() })
    }
}

impl ClassifiedResults {
    /// Moves, removes and updates the trial directories in `directory`.
    pub fn apply_changes(&self, plan: &Plan, directory: &RunDirectory) -> Result<(), StoreError> {
        self.to_supersede.iter().try_for_each(|name| directory.supersede_trial(name))?;
        self.to_remove.iter().try_for_each(|name| directory.remove_trial(name))?;
        self.to_restore
            .iter()
            .try_for_each(|(superseded_name, name)| directory.restore_trial(superseded_name, name))?;
        self.to_update.iter().try_for_each(|(trial_index, name)| {
            let mut result = directory.read_result(name)?;
            plan.finalize_result(*trial_index, &mut result);
            directory.update_result(name, &mut result)
        })
    }
}
