//! Evaluates the `change(…)` gate rules on the cases that a run shares with its baseline.

use std::collections::HashMap;

use super::CasePair;
use crate::rules::gate_check::{CaseVerdicts, GateCheck};
use crate::rules::trials::scored;
use crate::rules::{GateResult, GateRule, GateStatus, Gates, Outcome};

/// Returns the result of each `change(…)` rule on each cell of `run` that scored a case.
pub(super) fn evaluate_change_gates(
    [baseline, run]: [&Outcome; 2],
    paired: &[CasePair],
    gates: &Gates,
) -> Vec<GateResult> {
    let baseline_indexes: HashMap<_, _> = paired.iter().map(|pair| (pair.b, pair.a)).collect();
    let mut results = Vec::new();
    for cell in run.cells.iter().filter(|cell| cell.cases.scored() > 0 && !gates.rates_deferred) {
        let evals = [baseline, run].map(|outcome| outcome.evals.iter().find(|eval| eval.name == cell.eval));
        let Some(eval) = evals[1] else { continue };
        let min_passing_trials = gates.resolve_min_passing_trials(eval);
        // A cell that stopped early has all samples of each slice, but not of the whole eval.
        let is_evaluated = |rule: &GateRule| rule.needs_baseline() && (cell.stopped.is_none() || !rule.tags.is_empty());
        for rule in gates.collect_rules(eval, &cell.target).into_iter().filter(is_evaluated) {
            let mut checks = evals.map(|side| GateCheck::new(rule.clone(), side.unwrap_or(eval), &cell.target));
            let mut is_applicable = false;
            for &index in &cell.case_indexes {
                let tags = &run.get_trials(&run.cases[index])[0].tags;
                is_applicable |= rule.selects_sample(tags);
                let Some(&baseline_index) = baseline_indexes.get(&index) else { continue };
                let sides = [baseline.get_trials(&baseline.cases[baseline_index]), run.get_trials(&run.cases[index])];
                for (check, trials) in checks.iter_mut().zip(sides) {
                    let mut trials: Vec<_> = scored(trials).cloned().collect();
                    // The current tags define the slice on both sides.
                    trials[0].tags = tags.clone();
                    check.add_case(CaseVerdicts::from_trials(&trials, min_passing_trials), &trials);
                }
            }
            let [before, after] = checks;
            let result = after.evaluate_change(&before);
            let is_empty_slice = !is_applicable && result.status == GateStatus::Inconclusive;
            results.push(if is_empty_slice { after.skip("no case that it applies to ran") } else { result });
        }
    }
    results
}
