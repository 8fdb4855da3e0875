//! Pairs the cases of a plan with those of a baseline, before any trial runs.

use std::collections::HashMap;

use super::pairing::{get_sample_identity, is_generated_id};
use super::shared_scorers::{UnsharedScorers, exclude_scorers};
use crate::rules::trials::scored;
use crate::rules::{Case, Outcome, Plan, Row, SampleIdentity};
use mira_protocol::Params;

/// The reason why no case of a plan can be compared with the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum BaselineMismatch {
    /// The baseline has none of the plan's cases.
    #[error("has no case in common with this one; name a run of the same evals, samples and targets")]
    Disjoint,
    /// Every common sample has changed.
    #[error("has no case in common with this one, since every sample's content changed; name a run of this dataset")]
    Changed,
    /// The baseline scored no common case with a scorer that the plan has.
    #[error(
        "has no case in common with this one that it scored with a scorer of this one; \
         name another run, or apply the current scorers to it with `cargo mira score`"
    )]
    Unscored,
}

/// Returns an error if no case of `plan` can be compared with `baseline`.
pub fn check_baseline_pairing(plan: &Plan, baseline: &Outcome) -> Result<(), BaselineMismatch> {
    let unshared = UnsharedScorers::from_evals(&baseline.evals, &plan.get_evals_without_samples());
    let baseline = exclude_scorers(baseline, &unshared.only_a);
    let (index, mut closest) = (BaselineIndex::new(&baseline), None);
    for case in &plan.cases {
        let Err(mismatch) = index.find_trials(plan, *case) else { return Ok(()) };
        closest = closest.max(Some(mismatch));
    }
    closest.map_or(Ok(()), Err)
}

/// The trials of a baseline's cases, by eval, sample, target and axis values.
pub(super) struct BaselineIndex<'a> {
    by_id: HashMap<(&'a str, &'a str, &'a str, &'a Params), &'a [Row]>,
    /// The samples with generated ids, by input hash. The value is `None` if several samples have the same input.
    by_input: HashMap<(&'a str, u64, &'a str, &'a Params), Option<&'a [Row]>>,
}

impl<'a> BaselineIndex<'a> {
    pub fn new(baseline: &'a Outcome) -> Self {
        let mut index = Self { by_id: HashMap::new(), by_input: HashMap::new() };
        for trials in baseline.cases.iter().map(|case| baseline.get_trials(case)) {
            let Row { eval, sample, target, params, .. } = &trials[0];
            index.by_id.insert((eval, sample, target, params), trials);
            if let Some(input) = get_sample_identity(trials).get_input_hash().filter(|_| is_generated_id(sample)) {
                let entry = index.by_input.entry((eval, input, target, params));
                entry.and_modify(|trials| *trials = None).or_insert(Some(trials));
            }
        }
        index
    }

    /// Returns the baseline's trials of `case`, if it scored the same version of the sample.
    pub fn find_trials(&self, plan: &Plan, case: Case) -> Result<&'a [Row], BaselineMismatch> {
        let (eval, sample, target, params) =
            (&*plan.eval(case).name, plan.sample(case), &*plan.target(case).label, plan.params(case));
        let identity = SampleIdentity::from_listing(sample);
        let find_by_input = || {
            let input = identity.get_input_hash().filter(|_| is_generated_id(&sample.id))?;
            *self.by_input.get(&(eval, input, target, params))?
        };
        let trials = self.by_id.get(&(eval, &*sample.id, target, params)).copied().or_else(find_by_input);
        match trials.ok_or(BaselineMismatch::Disjoint)? {
            trials if get_sample_identity(trials).differs_from(identity) => Err(BaselineMismatch::Changed),
            trials if scored(trials).next().is_none() => Err(BaselineMismatch::Unscored),
            trials => Ok(trials),
        }
    }
}
