//! Matches saved results to the trials of the current plan, and checks whether they are still valid.

use std::collections::HashMap;

use super::planned_eval::compute_setup_hash;
use super::{Case, Plan, TrialIndex};
use crate::store::original::compare_original_result;
use mira_protocol::listing::EvalInfo;
use mira_protocol::{Params, RunResult, TrialId};

/// An index for looking up the trials of a plan by id.
pub struct PlanIndex<'a> {
    plan: &'a Plan,
    /// The evals that loaded successfully, by name.
    evals: HashMap<&'a str, EvalIndex<'a>>,
    has_load_failures: bool,
}

struct EvalIndex<'a> {
    index: usize,
    samples: HashMap<&'a str, usize>,
    combinations: HashMap<&'a Params, usize>,
}

/// How a saved result maps to the current plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanMatch {
    /// The plan contains the trial.
    Planned(TrialIndex),
    /// The eval, sample and target still exist, but the plan does not select the trial.
    Unselected,
    /// The sample or the target no longer exists.
    CaseRemoved,
    /// The eval no longer exists.
    EvalRemoved,
    /// Undetermined, because the eval may be one that failed to load.
    Unknown,
}

impl<'a> PlanIndex<'a> {
    /// Builds the index for `plan`.
    pub fn new(plan: &'a Plan) -> Self {
        let has_problem = |name: &str| plan.problems.iter().any(|problem| problem.name == name);
        let loaded = plan
            .evals
            .iter()
            .enumerate()
            .filter(|(_, eval)| eval.info.error.is_none() && !has_problem(&eval.info.name));
        let evals: HashMap<_, _> = loaded
            .map(|(index, eval)| {
                let samples = eval.info.samples.iter().map(|sample| sample.id.as_str()).zip(0..).collect();
                let combinations = eval.combinations.iter().zip(0..).collect();
                (eval.info.name.as_str(), EvalIndex { index, samples, combinations })
            })
            .collect();
        Self { plan, has_load_failures: evals.len() < plan.evals.len(), evals }
    }

    /// Returns whether `eval` may have failed to load. A failing eval function never reports its eval's name.
    pub fn may_have_failed_to_load(&self, eval: &str) -> bool {
        self.has_load_failures && !self.evals.contains_key(eval)
    }

    /// Returns the index of the trial `id`, if the plan contains it.
    pub fn find_trial_index(&self, id: &TrialId) -> Option<TrialIndex> {
        match self.match_trial(id) {
            PlanMatch::Planned(trial_index) => Some(trial_index),
            _ => None,
        }
    }

    /// Returns how the trial `id` maps to the plan.
    pub fn match_trial(&self, id: &TrialId) -> PlanMatch {
        let Some(eval) = self.evals.get(id.eval.as_str()) else {
            return if self.has_load_failures { PlanMatch::Unknown } else { PlanMatch::EvalRemoved };
        };
        let info = &self.plan.evals[eval.index].info;
        let target = info.targets.iter().position(|target| target.label == id.target);
        let Some((&sample, target)) = eval.samples.get(id.sample.as_str()).zip(target) else {
            return PlanMatch::CaseRemoved;
        };
        let case = |&combination| Case { eval: eval.index, sample, target, combination };
        let case = eval.combinations.get(&id.params).map(case);
        match case.filter(|case| id.trial < info.trials && self.plan.cases.binary_search(case).is_ok()) {
            Some(case) => PlanMatch::Planned(TrialIndex { case, trial: id.trial }),
            None => PlanMatch::Unselected,
        }
    }
}

impl Plan {
    /// Returns whether the saved `result` matches the trial's current definition, as far as the listing shows.
    pub fn is_unchanged(&self, trial_index: TrialIndex, result: &RunResult) -> bool {
        let case = trial_index.case;
        compare_original_result(result, self.eval(case), self.id(trial_index).seed)
            .unwrap_or_else(|| self.has_same_sample(trial_index, result) && result.setup == self.get_setup_hash(case))
    }

    /// Returns whether the transcript of `result` is of the trial's current input, target and seed.
    pub fn has_same_subject(&self, trial_index: TrialIndex, result: &RunResult) -> bool {
        result.subject_fingerprint == self.compute_subject_fingerprint(trial_index)
    }

    /// Returns whether `result` would be unchanged if the eval still had the scorers of `previous`.
    ///
    /// This also covers results that were saved without a subject fingerprint.
    pub fn differs_only_in_scorers(&self, trial_index: TrialIndex, result: &RunResult, previous: &EvalInfo) -> bool {
        let case = trial_index.case;
        self.has_same_sample(trial_index, result)
            && result.setup == compute_setup_hash(self.target(case), previous, self.eval(case).max_turns)
    }

    fn has_same_sample(&self, trial_index: TrialIndex, result: &RunResult) -> bool {
        let (eval, sample) = (self.eval(trial_index.case), self.sample(trial_index.case));
        let seed = eval.seed.map(|seed| seed.wrapping_add(trial_index.trial as u64));
        let has_same_content = match sample.fingerprint.as_str() {
            "" => (&result.tags, &result.metadata) == (&sample.tags, &sample.metadata),
            fingerprint => result.fingerprint == fingerprint,
        };
        has_same_content && (result.seed, result.trials.max(1)) == (seed, eval.trials)
    }
}
