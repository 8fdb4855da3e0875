//! Matches the cases on one side of a comparison to those on the other.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::shared_scorers::UnsharedScorers;
use crate::rules::{Counts, Outcome, Row, SampleIdentity};

/// The subset of a run's cases that forms one side of a comparison.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CaseSubset {
    /// All cases.
    All,
    /// The cases whose target has this label.
    Target(String),
    /// The cases with the given value on the given axis.
    Axis {
        /// The axis name.
        name: String,
        /// The axis value.
        value: String,
    },
}

impl CaseSubset {
    /// Returns whether the trial `row` is in this subset.
    pub fn contains(&self, row: &Row) -> bool {
        match self {
            Self::All => true,
            Self::Target(label) => *row.target == **label,
            Self::Axis { name, value } => row.params.get(name) == Some(value),
        }
    }
}

/// One side of a comparison. Both sides should use the same variant of [`CaseSubset`].
#[derive(Clone, Copy, Debug)]
pub struct ComparisonSide<'a> {
    /// The display name.
    pub name: &'a str,
    /// The outcome of the run.
    pub outcome: &'a Outcome,
    /// The cases of the run that belong to this side.
    pub subset: &'a CaseSubset,
}

/// A case key without the component that distinguishes the two sides.
type PairingKey<'a> = (&'a str, &'a str, Option<&'a str>, Vec<(&'a String, &'a String)>);

impl<'a> ComparisonSide<'a> {
    /// Creates a side that contains all cases of `outcome`.
    pub fn from_outcome(name: &'a str, outcome: &'a Outcome) -> Self {
        Self { name, outcome, subset: &CaseSubset::All }
    }

    pub(super) fn get_trials(&self, case: usize) -> &'a [Row] {
        self.outcome.get_trials(&self.outcome.cases[case])
    }

    /// Returns the target of `row`, or `None` if the two sides are targets.
    pub(super) fn get_target(&self, row: &'a Row) -> Option<&'a str> {
        (!matches!(self.subset, CaseSubset::Target(_))).then_some(&row.target)
    }

    /// Returns whether the cell of any of `cases` ended before its last sample.
    pub(super) fn has_stopped_early(&self, cases: impl Iterator<Item = usize> + Clone) -> bool {
        let mut stopped = self.outcome.cells.iter().filter(|cell| cell.stopped.is_some());
        stopped.any(|cell| cases.clone().any(|case| cell.case_indexes.binary_search(&case).is_ok()))
    }

    fn iter_cases(self) -> impl Iterator<Item = (PairingKey<'a>, usize)> {
        (0..self.outcome.cases.len()).filter_map(move |case| {
            let row = self.get_trials(case).first().filter(|row| self.subset.contains(row))?;
            let compared = |axis: &String| matches!(self.subset, CaseSubset::Axis { name, .. } if name == axis);
            let params = row.params.iter().filter(|(axis, _)| !compared(axis)).collect();
            Some(((&*row.eval, &*row.sample, self.get_target(row), params), case))
        })
    }

    fn get_pass_rate(&self, case: usize) -> Option<f64> {
        self.get_trials(case).iter().map(|row| row.verdict).collect::<Counts>().pass_rate()
    }

    fn get_identity(&self, case: usize) -> SampleIdentity {
        get_sample_identity(self.get_trials(case))
    }

    /// Indexes the `cases` that have generated ids by their input. The value is `None` if the input is not unique.
    fn index_by_input(
        self,
        cases: impl Iterator<Item = (PairingKey<'a>, usize)>,
    ) -> HashMap<(PairingKey<'a>, u64), Option<usize>> {
        let mut index = HashMap::new();
        for ((eval, _, target, params), case) in cases.filter(|(key, _)| is_generated_id(key.1)) {
            if let Some(input) = self.get_identity(case).get_input_hash() {
                index.entry(((eval, "", target, params), input)).and_modify(|case| *case = None).or_insert(Some(case));
            }
        }
        index
    }
}

/// Returns the identity of the sample of a case's `trials`. A trial that timed out has no input, so others are preferred.
pub(super) fn get_sample_identity(trials: &[Row]) -> SampleIdentity {
    trials.iter().find(|row| row.sample_identity.get_input_hash().is_some()).unwrap_or(&trials[0]).sample_identity
}

/// Returns whether the case at `index` has one trial, and ran on `sim` or from a recording.
pub(super) fn is_deterministic(outcome: &Outcome, index: usize) -> bool {
    let row = &outcome.get_trials(&outcome.cases[index])[0];
    let targets = outcome.evals.iter().filter(|eval| *eval.name == *row.eval).flat_map(|eval| &eval.targets);
    let on_sim = &*row.target == "sim"
        || targets.filter(|target| *target.label == *row.target).any(|target| target.provider == "sim");
    row.trials <= 1 && (on_sim || row.replayed)
}

/// Returns whether a dataset reader derived `id` from the whole row, so that it changes with the tags and metadata.
pub(super) fn is_generated_id(id: &str) -> bool {
    id.starts_with("row-")
}

/// A case present on both sides, as an index into each side's [`Outcome::cases`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CasePair {
    /// The index in A.
    pub a: usize,
    /// The index in B.
    pub b: usize,
}

/// The cases of both sides, classified by how they match.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Pairing {
    /// Cases that both sides scored on the same sample content, in B's order.
    #[serde(skip)]
    pub paired: Vec<CasePair>,
    /// Paired cases with a lower pass rate in B, largest drop first.
    pub regressed: Vec<CasePair>,
    /// Paired cases with a higher pass rate in B, largest gain first.
    pub fixed: Vec<CasePair>,
    /// Not paired, because the sample's content changed.
    pub changed: Vec<CasePair>,
    /// Not paired, because the case was skipped or N/A on at least one side.
    pub unscored: Vec<CasePair>,
    /// Indexes of the cases present only in A.
    pub only_a: Vec<usize>,
    /// Indexes of the cases present only in B.
    pub only_b: Vec<usize>,
    /// The scorers that only one side has. They are excluded from both sides' verdicts.
    pub unshared_scorers: UnsharedScorers,
    /// The indexes in B of the regressed and fixed cases that are neither deterministic nor part of a significant change.
    #[serde(skip)]
    pub insignificant: BTreeSet<usize>,
}

impl Pairing {
    /// Splits `pairs`, the regressed or the fixed cases, into those that are evidence of a change and the others.
    pub fn split_by_significance(&self, pairs: &[CasePair]) -> (Vec<CasePair>, Vec<CasePair>) {
        pairs.iter().partition(|pair| !self.insignificant.contains(&pair.b))
    }

    pub(super) fn from_sides(a: ComparisonSide<'_>, b: ComparisonSide<'_>) -> Self {
        let (mut pairing, mut changes) = (Self::default(), Vec::new());
        let mut unmatched: HashMap<_, _> = a.iter_cases().collect();
        let (mut matches, mut unmatched_b) = (HashMap::new(), Vec::new());
        for (key, in_b) in b.iter_cases() {
            match unmatched.remove(&key) {
                Some(in_a) => matches.extend([(in_b, in_a)]),
                None => unmatched_b.push((key, in_b)),
            }
        }
        let mut only_a: BTreeSet<_> = unmatched.values().copied().collect();
        let a_by_input = a.index_by_input(unmatched.into_iter());
        for (key, in_b) in b.index_by_input(unmatched_b.into_iter()) {
            if let Some((in_b, in_a)) = in_b.zip(a_by_input.get(&key).copied().flatten()) {
                matches.insert(in_b, in_a);
                only_a.remove(&in_a);
            }
        }
        for (_, in_b) in b.iter_cases() {
            let Some(&in_a) = matches.get(&in_b) else {
                pairing.only_b.push(in_b);
                continue;
            };
            let pair = CasePair { a: in_a, b: in_b };
            if a.get_identity(in_a).differs_from(b.get_identity(in_b)) {
                pairing.changed.push(pair);
            } else if let Some((before, after)) = a.get_pass_rate(in_a).zip(b.get_pass_rate(in_b)) {
                pairing.paired.push(pair);
                changes.extend((before != after).then_some((after - before, pair)));
            } else {
                pairing.unscored.push(pair);
            }
        }
        changes.sort_by(|(one, _), (other, _)| other.abs().total_cmp(&one.abs()));
        for (change, pair) in changes {
            if change < 0.0 { &mut pairing.regressed } else { &mut pairing.fixed }.push(pair);
        }
        pairing.only_a = only_a.into_iter().collect();
        pairing
    }
}
