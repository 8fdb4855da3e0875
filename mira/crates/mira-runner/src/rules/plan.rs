//! Builds the list of cases to run from the studies' listings and a selection.

use serde::{Deserialize, Serialize};

use super::exit::Exit;
use super::planned_eval::{MAX_COMBINATIONS, PlannedEval, expand_combinations, qualify_eval_names};
use super::selection::{Globs, Selection};
use mira_protocol::key::{case_key, fingerprint};
use mira_protocol::listing::{EvalInfo, SampleInfo, TargetInfo};
use mira_protocol::{Params, RunResult, TrialId};

/// Maximum number of trials per run.
const MAX_TRIALS: usize = 10_000_000;

/// All evals of one study, each with all its samples.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The study's name, used to qualify eval names that several studies define.
    pub study: String,
    /// The study's evals.
    pub evals: Vec<EvalInfo>,
}

/// An error that prevents part of a run from producing results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// Name of the affected eval or file.
    pub name: String,
    /// Description of the error and how to fix it.
    pub message: String,
    /// The resulting exit status.
    pub exit: Exit,
}

impl Problem {
    /// The `name` of a problem that concerns the whole run. It is part of the stored format.
    const RUN_NAME: &str = "the run";

    /// Creates a problem that concerns the whole run.
    pub fn for_run(message: impl ToString, exit: Exit) -> Self {
        Self { name: Self::RUN_NAME.to_owned(), message: message.to_string(), exit }
    }

    /// Returns whether the problem was created by [`Self::for_run`].
    pub fn is_for_run(&self) -> bool {
        self.name == Self::RUN_NAME
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.name, self.message)
    }
}

/// A case, as indexes into its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Case {
    /// Index into [`Plan::evals`].
    pub eval: usize,
    /// Index into the eval's samples.
    pub sample: usize,
    /// Index into the eval's targets.
    pub target: usize,
    /// Index into [`PlannedEval::combinations`].
    pub combination: usize,
}

/// The index of a trial in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TrialIndex {
    /// The case.
    pub case: Case,
    /// The zero-based trial number.
    pub trial: usize,
}

/// The evals and cases of a run.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Every listed eval, selected or not.
    pub evals: Vec<PlannedEval>,
    /// The selected cases, in report order.
    pub cases: Vec<Case>,
    /// The errors of selected evals that cannot run.
    pub problems: Vec<Problem>,
}

impl Plan {
    /// Builds the Cartesian product of samples, targets and axes, filtered by `selection`.
    pub fn new(listings: Vec<Listing>, selection: &Selection) -> Self {
        let mut plan = Self { evals: qualify_eval_names(listings), ..Self::default() };
        let has_axis =
            |name: &String| plan.evals.iter().any(|eval| eval.info.axes.iter().any(|axis| axis.name == *name));
        // Otherwise a misspelled axis name would filter nothing, and the excluded cases would run.
        let axes_exist = selection.axes.keys().all(has_axis);
        let (names, mut remaining_trials) = (Globs::new(&selection.evals), MAX_TRIALS);
        for index in 0..plan.evals.len() {
            let eval = &mut plan.evals[index];
            eval.info.trials = selection.trials.unwrap_or(eval.info.trials).max(1);
            eval.info.seed = selection.seed.or(eval.info.seed);
            if !names.matches(&eval.info.name) && !names.matches(&eval.name_in_study) {
                continue;
            }
            if let Some((exit, message)) = eval.find_problem() {
                plan.problems.push(Problem { name: eval.info.name.clone(), message, exit });
            } else if axes_exist {
                plan.add_cases(index, selection, &mut remaining_trials);
            }
        }
        plan
    }

    fn add_cases(&mut self, index: usize, selection: &Selection, remaining_trials: &mut usize) {
        let eval = &mut self.evals[index];
        let (ids, labels) = (Globs::new(&selection.samples), Globs::new(&selection.targets));
        let tagged = |sample: &SampleInfo| {
            selection.tags.is_empty() || sample.tags.iter().any(|tag| selection.tags.contains(tag))
        };
        let too_large = Problem {
            name: eval.info.name.clone(),
            message: format!(
                "a run holds up to {MAX_TRIALS} trials, and an eval up to {MAX_COMBINATIONS} combinations of axis values; select fewer"
            ),
            exit: Exit::Usage,
        };
        let Some(combinations) = expand_combinations(&eval.info, selection) else {
            return self.problems.push(too_large);
        };
        eval.combinations = combinations;

        let info = &eval.info;
        let targets: Vec<_> =
            info.targets.iter().enumerate().filter(|(_, target)| labels.matches(&target.label)).collect();
        let (start, mut remaining_samples) = (self.cases.len(), selection.limit.unwrap_or(usize::MAX));
        for (sample, listed) in
            info.samples.iter().enumerate().filter(|(_, sample)| ids.matches(&sample.id) && tagged(sample))
        {
            if remaining_samples == 0 {
                break;
            }
            let before = self.cases.len();
            for (target, TargetInfo { label, .. }) in &targets {
                for (combination, params) in eval.combinations.iter().enumerate() {
                    if selection.filters.is_empty()
                        || selection.matches_key(&case_key(&info.name, &listed.id, label, params))
                    {
                        self.cases.push(Case { eval: index, sample, target: *target, combination });
                    }
                }
                if (self.cases.len() - start).saturating_mul(info.trials) > *remaining_trials {
                    self.cases.truncate(start);
                    return self.problems.push(too_large);
                }
            }
            remaining_samples -= usize::from(self.cases.len() > before);
        }
        *remaining_trials -= (self.cases.len() - start) * info.trials;
    }

    /// Returns the reasons for a nonzero exit status that are known before the run: the plan's problems, an empty
    /// selection, or a target selection with no available target.
    pub fn collect_problems(&self, selection: &Selection) -> Vec<Problem> {
        let mut problems = self.problems.clone();
        let mut add_problem =
            |exit, message| problems.push(Problem { name: "the selection".to_owned(), message, exit });
        if self.cases.is_empty() && self.problems.is_empty() {
            add_problem(Exit::NothingSelected, self.explain_empty_selection(selection));
        } else if !selection.targets.is_empty() && self.cases.iter().all(|&case| !self.target(case).available) {
            add_problem(Exit::Inconclusive, "it names no target that is available".to_owned());
        }
        problems
    }

    pub(crate) fn explain_empty_selection(&self, selection: &Selection) -> String {
        let evals: Vec<_> = self.evals.iter().map(|eval| &eval.info).filter(|info| info.error.is_none()).collect();
        match &selection.describe_unmatched_patterns(&evals)[..] {
            _ if self.evals.is_empty() => "there are no evals; put `#[eval]` on a function that returns one".to_owned(),
            [] => "each part of it matches something, but no case matches them all".to_owned(),
            messages => messages.join("; "),
        }
    }

    /// Returns every trial of every case, in order.
    pub fn slots(&self) -> impl Iterator<Item = TrialIndex> + '_ {
        self.cases.iter().flat_map(|&case| (0..self.eval(case).trials).map(move |trial| TrialIndex { case, trial }))
    }

    /// Returns the total number of trials.
    pub fn trial_count(&self) -> usize {
        self.cases.iter().map(|&case| self.eval(case).trials).sum()
    }

    /// Returns the evals that have cases, without their samples, as stored in a saved run.
    pub fn get_evals_without_samples(&self) -> Vec<EvalInfo> {
        let mut used = vec![false; self.evals.len()];
        self.cases.iter().for_each(|case| used[case.eval] = true);
        let used = self.evals.iter().zip(used).filter(|(_, used)| *used);
        used.map(|(eval, _)| eval.info.without_samples()).collect()
    }

    /// Returns the eval of `case`.
    pub fn eval(&self, case: Case) -> &EvalInfo {
        &self.evals[case.eval].info
    }

    /// Returns the sample of `case`.
    pub fn sample(&self, case: Case) -> &SampleInfo {
        &self.eval(case).samples[case.sample]
    }

    /// Returns the target of `case`.
    pub fn target(&self, case: Case) -> &TargetInfo {
        &self.eval(case).targets[case.target]
    }

    /// Returns the axis values of `case`.
    pub fn params(&self, case: Case) -> &Params {
        &self.evals[case.eval].combinations[case.combination]
    }

    /// Returns a hash of the target and scoring settings of `case`.
    pub fn get_setup_hash(&self, case: Case) -> &str {
        &self.evals[case.eval].setup_hashes[case.target]
    }

    /// Returns the key of `case`.
    pub fn key(&self, case: Case) -> String {
        case_key(&self.eval(case).name, &self.sample(case).id, &self.target(case).label, self.params(case))
    }

    /// Returns the id of a trial within the run.
    pub fn id(&self, TrialIndex { case, trial }: TrialIndex) -> TrialId {
        let eval = self.eval(case);
        TrialId {
            eval: eval.name.clone(),
            sample: self.sample(case).id.clone(),
            target: self.target(case).label.clone(),
            params: self.params(case).clone(),
            trial,
            trials: if eval.trials > 1 { eval.trials } else { 0 },
            seed: eval.seed.map(|seed| seed.wrapping_add(trial as u64)),
        }
    }

    /// Returns a hash of the trial's input, target and seed, which determine its transcript.
    pub(super) fn compute_subject_fingerprint(&self, TrialIndex { case, trial }: TrialIndex) -> String {
        let (eval, sample, target) = (self.eval(case), self.sample(case), self.target(case));
        let input =
            if sample.subject_fingerprint.is_empty() { &sample.fingerprint } else { &sample.subject_fingerprint };
        let listed_metadata = input.is_empty().then_some(&sample.metadata);
        let seed = eval.seed.map(|seed| seed.wrapping_add(trial as u64));
        let model = (&target.provider, &target.model, &target.metadata);
        fingerprint(&(input, listed_metadata, model, eval.max_turns, seed, eval.trials > 1))
    }

    /// Sets the id and sample metadata of `result` from the plan and recomputes its verdict, overriding the study's.
    pub fn finalize_result(&self, trial_index: TrialIndex, result: &mut RunResult) {
        let sample = self.sample(trial_index.case);
        result.set_id(self.id(trial_index));
        result.allow_errors = self.eval(trial_index.case).allow_errors;
        result.tags.clone_from(&sample.tags);
        result.metadata.clone_from(&sample.metadata);
        result.position = trial_index.case.sample;
        result.fingerprint.clone_from(&sample.fingerprint);
        self.get_setup_hash(trial_index.case).clone_into(&mut result.setup);
        result.subject_fingerprint = self.compute_subject_fingerprint(trial_index);
        result.transcript.normalize();
        result.normalize_result();
    }
}
