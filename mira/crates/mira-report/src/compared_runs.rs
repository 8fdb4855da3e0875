//! The input of comparison reports: a comparison and its two runs.

use mira_runner::rules::{Row, Verdict};
use mira_runner::stats::{CasePair, Comparison};
use mira_runner::store::SavedRun;

/// A comparison and its runs. `a` and `b` are the same run when targets or axis values are compared.
#[derive(Clone, Debug)]
pub struct ComparedRuns<'a> {
    /// The run of side A.
    pub a: &'a SavedRun,
    /// The run of side B.
    pub b: &'a SavedRun,
    /// The result of the comparison.
    pub comparison: Comparison,
}

/// The paired cases whose pass rate in B differs from that in A.
pub(crate) struct DifferingCases {
    pub regressed: Vec<CasePair>,
    /// Higher, with no failed trial in B.
    pub fixed: Vec<CasePair>,
    /// Higher, with a failed trial in B.
    pub improved: Vec<CasePair>,
    /// Lower, but possibly because of noise.
    pub lower: Vec<CasePair>,
    /// Higher, but possibly because of noise.
    pub higher: Vec<CasePair>,
}

impl<'a> ComparedRuns<'a> {
    /// Classifies the paired cases whose pass rate differs.
    pub(crate) fn classify_differences(&self) -> DifferingCases {
        let pairing = &self.comparison.pairing;
        let [(regressed, lower), (gained, higher)] =
            [&pairing.regressed, &pairing.fixed].map(|pairs| pairing.split_by_significance(pairs));
        let is_fixed = |pair: &CasePair| self.trials_b(pair.b).iter().all(|row| row.verdict != Verdict::Fail);
        let (fixed, improved) = gained.into_iter().partition(is_fixed);
        DifferingCases { regressed, fixed, improved, lower, higher }
    }

    /// Returns the trials of the case at index `case` in run A.
    pub(crate) fn trials_a(&self, case: usize) -> &'a [Row] {
        self.a.outcome.get_trials(&self.a.outcome.cases[case])
    }

    /// Returns the trials of the case at index `case` in run B.
    pub(crate) fn trials_b(&self, case: usize) -> &'a [Row] {
        self.b.outcome.get_trials(&self.b.outcome.cases[case])
    }
}
