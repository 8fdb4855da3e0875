//! Evaluates cases and cells incrementally, as soon as their last trial has a result.

use std::collections::HashMap;

use mira_protocol::verdict::Verdict;

use crate::rules::gate_scope::check_rule_names;
use crate::rules::{Case, Cell, GateScopeError, Gates, Plan, Row};

/// Number of trials on each target after which a name that none of them reported ends the run.
const UNKNOWN_NAME_TRIAL_COUNT: usize = 5;

pub(super) struct GateEvaluator {
    /// The rows of the cases that still have unfinished trials.
    pending_cases: HashMap<Case, Vec<Row>>,
    /// By eval index and target index.
    cells: HashMap<(usize, usize), PendingCell>,
}

struct PendingCell {
    cell: Cell,
    remaining_case_count: usize,
}

/// A case whose trials all have results.
pub(super) struct FinishedCase<'a> {
    pub verdict: Verdict,
    pub rows: Vec<Row>,
    /// The case's cell, if this was its last case.
    pub finished_cell: Option<&'a Cell>,
}

impl GateEvaluator {
    pub fn new(plan: &Plan, gates: &Gates) -> Self {
        let mut cells = HashMap::new();
        for &case in &plan.cases {
            let create_cell = || PendingCell {
                cell: Cell::new(plan.eval(case), &plan.target(case).label, gates),
                remaining_case_count: 0,
            };
            cells.entry((case.eval, case.target)).or_insert_with(create_cell).remaining_case_count += 1;
        }
        Self { pending_cases: HashMap::new(), cells }
    }

    /// Returns an error if a gate rule of the eval of `case` names something that its trials evidently do not report.
    pub fn check_rule_names(&self, plan: &Plan, case: Case) -> Result<(), GateScopeError> {
        let targets = plan.eval(case).targets.iter().enumerate().filter(|(_, target)| target.available);
        let cells = targets.filter_map(|(target_index, _)| Some(&self.cells.get(&(case.eval, target_index))?.cell));
        if cells.clone().any(|cell| cell.rate_deferred || cell.trials.total() < UNKNOWN_NAME_TRIAL_COUNT) {
            return Ok(());
        }
        check_rule_names(plan.eval(case), cells, UNKNOWN_NAME_TRIAL_COUNT)
    }

    /// Adds one trial of `case`, and returns the case if that was its last trial.
    pub fn add_trial(&mut self, plan: &Plan, case: Case, row: &Row) -> Option<FinishedCase<'_>> {
        let mut rows = self.pending_cases.remove(&case).unwrap_or_default();
        rows.push(row.clone());
        if rows.len() < plan.eval(case).trials {
            self.pending_cases.insert(case, rows);
            return None;
        }
        let pending = self.cells.get_mut(&(case.eval, case.target))?;
        let verdict = pending.cell.add_case(pending.cell.cases.total(), &rows);
        pending.remaining_case_count -= 1;
        Some(FinishedCase {
            verdict,
            rows,
            finished_cell: (pending.remaining_case_count == 0).then_some(&pending.cell),
        })
    }
}
