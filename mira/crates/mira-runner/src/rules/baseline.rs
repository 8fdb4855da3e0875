//! The result of the baseline gate. It is saved with the run, so the verdict can be restored without the baseline.

use serde::{Deserialize, Serialize};

use super::{Exit, GateResult, Outcome, Problem};

/// The result of comparing a run with its baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BaselineResult {
    /// The id of the baseline run.
    pub run_id: String,
    /// A one-sentence summary of the result.
    pub sentence: String,
    /// Number of cases that both runs scored. If it is 0, the baseline accepts no failures.
    pub paired: usize,
    /// Number of paired cases whose pass rate decreased.
    pub regressions: usize,
    /// Number of paired cases whose pass rate increased.
    pub fixes: usize,
    /// The keys of the first 50 regressed cases, largest drop first.
    pub regressed: Vec<String>,
    /// The reasons why the gate fails; empty if it passes.
    pub objections: Vec<Problem>,
    /// The results of the `change(…)` rules.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateResult>,
}

impl BaselineResult {
    /// The [`Problem::name`] of the objections that are about pass rates and failed cases.
    pub const GATE_NAME: &str = "--baseline";

    /// Returns whether the gate failed on pass rates or cases, so that the regressed cases are not just noise.
    pub fn has_unaccepted_regressions(&self) -> bool {
        self.objections.iter().any(|problem| problem.name == Self::GATE_NAME && problem.exit == Exit::Failed)
    }
}

impl Outcome {
    /// Applies `baseline`. Afterwards, failed cases fail the run only through the baseline gate or another gate.
    pub fn apply_baseline(&mut self, baseline: BaselineResult) {
        self.cells.iter_mut().for_each(|cell| cell.has_baseline = baseline.paired > 0);
        self.baseline = Some(baseline);
    }

    /// Returns the result of each gate rule on each cell, including those that the baseline gate evaluated.
    pub fn collect_gate_results(&self) -> Vec<GateResult> {
        let changes = self.baseline.as_ref().map_or(&[][..], |baseline| &baseline.gates);
        let replace_change = |result: GateResult| {
            let key = (&result.eval, &result.target, &result.rule);
            changes.iter().find(|change| (&change.eval, &change.target, &change.rule) == key).cloned().unwrap_or(result)
        };
        self.cells.iter().flat_map(|cell| cell.evaluate_rules()).map(replace_change).collect()
    }
}
