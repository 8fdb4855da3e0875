//! One eval within a plan: its name in the run, its validation, and the Cartesian product of its axes.

use std::collections::HashMap;

use super::exit::Exit;
use super::plan::Listing;
use super::selection::{Globs, Selection};
use super::validation;
use mira_protocol::Params;
use mira_protocol::collect_map;
use mira_protocol::key::fingerprint;
use mira_protocol::listing::{EvalInfo, TargetInfo};

/// Maximum number of axis value combinations per eval.
pub(super) const MAX_COMBINATIONS: usize = 100_000;

/// An eval within a plan.
#[derive(Clone, Debug)]
pub struct PlannedEval {
    /// Index of the study listing that contains the eval.
    pub study: usize,
    /// The eval's name within that study.
    pub name_in_study: String,
    /// The eval's listing, with the name, trial count and seed used in this run.
    pub info: EvalInfo,
    /// The selected combinations of axis values.
    pub combinations: Vec<Params>,
    /// For each target, a hash of the target and the scoring settings.
    pub(super) setup_hashes: Vec<String>,
}

impl PlannedEval {
    /// Replaces the target at `index`, for example with the target that produced a saved transcript.
    pub fn set_target(&mut self, index: usize, target: TargetInfo) {
        self.info.targets[index] = target;
        self.setup_hashes = compute_setup_hashes(&self.info);
    }

    fn new(study: usize, mut info: EvalInfo) -> Self {
        if info.targets.is_empty() {
            info.targets.push(TargetInfo { label: "sim".to_owned(), available: true, ..TargetInfo::default() });
        }
        let setup_hashes = compute_setup_hashes(&info);
        Self { study, name_in_study: info.name.clone(), combinations: Vec::new(), setup_hashes, info }
    }

    pub(super) fn find_problem(&self) -> Option<(Exit, String)> {
        let info = &self.info;
        let validation_error =
            || validation::validate_eval(info, info.samples.iter().map(|sample| sample.id.as_str())).err();
        if let Some(error) =
            info.error.clone().or_else(|| validation_error().map(|validation_error| validation_error.to_string()))
        {
            let location = info.origin.as_ref().map(|origin| format!(" ({}:{})", origin.file, origin.line));
            return Some((Exit::Usage, format!("it did not load{}: {error}", location.unwrap_or_default())));
        }
        let empty = "it has no samples; add `.sample(…)`, or rows to its dataset";
        info.samples.is_empty().then(|| (Exit::NothingSelected, empty.to_owned()))
    }
}

/// Returns the evals of all studies. A name used by several studies is qualified as `study::name`.
pub(super) fn qualify_eval_names(listings: Vec<Listing>) -> Vec<PlannedEval> {
    let (mut evals, mut studies) = (Vec::new(), Vec::new());
    for (index, mut listing) in listings.into_iter().enumerate() {
        validation::deduplicate_evals(&mut listing.evals, |info| info);
        evals.extend(listing.evals.into_iter().map(|info| PlannedEval::new(index, info)));
        studies.push(listing.study);
    }
    let mut name_counts: HashMap<String, usize> = HashMap::new();
    evals.iter().for_each(|eval| *name_counts.entry(eval.info.name.clone()).or_default() += 1);
    for eval in evals.iter_mut().filter(|eval| name_counts[&eval.name_in_study] > 1) {
        eval.info.name = mira_protocol::key::qualify_eval_name(&studies[eval.study], &eval.name_in_study);
    }
    evals
}

/// Returns the selected combinations of axis values, or `None` if they exceed [`MAX_COMBINATIONS`].
pub(super) fn expand_combinations(eval: &EvalInfo, selection: &Selection) -> Option<Vec<Params>> {
    let mut combinations = vec![Params::new()];
    for axis in &eval.axes {
        let globs = Globs::new(selection.axes.get(&axis.name).map_or(&[], Vec::as_slice));
        let values: Vec<_> = axis.values.iter().filter(|value| globs.matches(value)).collect();
        if combinations.len() * values.len() > MAX_COMBINATIONS {
            return None;
        }
        let extend = |params: &Params, value: &String| {
            collect_map(params.clone().into_iter().chain([(axis.name.clone(), value.clone())]))
        };
        combinations =
            combinations.iter().flat_map(|params| values.iter().map(|value| extend(params, value))).collect();
    }
    Some(combinations)
}

fn compute_setup_hashes(info: &EvalInfo) -> Vec<String> {
    info.targets.iter().map(|target| compute_setup_hash(target, info, info.max_turns)).collect()
}

/// Returns a hash of `target`, `max_turns`, and the scoring settings of `scoring`.
pub(super) fn compute_setup_hash(target: &TargetInfo, scoring: &EvalInfo, max_turns: usize) -> String {
    fingerprint(&(&target.provider, &target.model, &target.metadata, &scoring.scorers, scoring.allow_errors, max_turns))
}
