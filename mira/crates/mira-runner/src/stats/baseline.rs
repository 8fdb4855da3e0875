//! The baseline gate: determines which failures of a run are not accepted by an earlier run.

use std::collections::HashMap;

use super::change_gates::evaluate_change_gates;
use super::formatting::{format_name_list, format_significant_measures, format_test_result};
use super::pairing::is_deterministic;
use super::shared_scorers::exclude_scorers;
use super::{ALPHA, CasePair, Comparison, ComparisonError, ComparisonSide, Contrast, FINAL_DROP_ALPHA};
use crate::rules::{BaselineResult, EarlyDecision, GateStatus, Gates, Outcome, Problem, Row};
use crate::rules::{Exit, Verdict};
use crate::store::RunMeta;
use mira_protocol::text::pluralize;

/// Maximum number of regressed cases listed in a run's `meta.json`.
const MAX_LISTED_REGRESSIONS: usize = 50;

/// Evaluates the baseline gate and the `change(…)` rules for `run` against `baseline`, which `baseline_meta` describes.
pub fn evaluate_baseline_gate(
    baseline_meta: &RunMeta,
    baseline: &Outcome,
    run: &Outcome,
    gates: &Gates,
) -> BaselineResult {
    let result = BaselineResult { run_id: baseline_meta.run_id.clone(), ..BaselineResult::default() };
    let dirty_note = if baseline_meta.is_dirty() { ", which had uncommitted changes" } else { "" };
    let name = format!("the baseline {}", result.run_id);
    let gate = match BaselineGate::new(&name, baseline, run, gates) {
        Ok(gate) => gate,
        Err(error) => {
            let problem = (!gates.rates_deferred).then(|| build_problem(error.to_string(), error.exit_status()));
            let sentence = format!("Nothing could be compared with {name}{dirty_note}.");
            return BaselineResult { sentence, objections: problem.into_iter().collect(), ..result };
        }
    };
    let Comparison { overall, cells, pairing, .. } = &gate.comparison;
    let mut objections: Vec<_> =
        gate.collect_failures().into_iter().map(|message| build_problem(message, Exit::Failed)).collect();
    let sides = [
        exclude_scorers(baseline, &pairing.unshared_scorers.only_a),
        exclude_scorers(run, &pairing.unshared_scorers.only_b),
    ];
    let changes = evaluate_change_gates(sides.each_ref().map(|side| &**side), &pairing.paired, gates);
    for change in &changes {
        let exit = match change.status {
            GateStatus::Failed => Exit::Failed,
            GateStatus::Inconclusive => Exit::Inconclusive,
            GateStatus::Passed | GateStatus::Skipped => continue,
        };
        objections.push(Problem {
            name: format!("{}@{}", change.eval, change.target),
            message: change.to_string(),
            exit,
        });
    }
    if objections.is_empty() {
        objections.extend(gate.check_outages().map(|message| build_problem(message, Exit::Inconclusive)));
    }

    let verdict = match (objections.iter().map(|problem| problem.exit).max(), gates.max_regressions) {
        (Some(Exit::Inconclusive), _) => "is inconclusive against",
        (Some(_), _) => "fails against",
        (None, Some(_)) => "is within --max-regressions of",
        (None, None) if gates.rates_deferred => "leaves it to `merge` to test for a drop from",
        (None, None) => "shows no significant drop from",
    };
    let regressed = pairing.regressed.iter().take(MAX_LISTED_REGRESSIONS);
    BaselineResult {
        sentence: format!(
            "This run {verdict} {name}{dirty_note}: {}.{}{}",
            format_test_result(&overall.difference, "one-sided ", overall.difference.p_drop_adjusted),
            format_significant_measures(overall, cells),
            pairing.unshared_scorers.format_sentence("the baseline", "this run")
        ),
        paired: overall.difference.cases,
        regressions: pairing.regressed.len(),
        fixes: pairing.fixed.len(),
        regressed: regressed.map(|pair| gate.get_first_trial(pair.b).case_key()).collect(),
        objections,
        gates: changes,
        ..result
    }
}

fn build_problem(message: String, exit: Exit) -> Problem {
    Problem { name: BaselineResult::GATE_NAME.to_owned(), message, exit }
}

struct BaselineGate<'a> {
    baseline: &'a Outcome,
    run: &'a Outcome,
    gates: &'a Gates,
    comparison: Comparison,
}

impl<'a> BaselineGate<'a> {
    fn new(name: &str, baseline: &'a Outcome, run: &'a Outcome, gates: &'a Gates) -> Result<Self, ComparisonError> {
        let (a, b) = (ComparisonSide::from_outcome(name, baseline), ComparisonSide::from_outcome("this run", run));
        Ok(Self { baseline, run, gates, comparison: Comparison::compute(a, b)? })
    }

    /// Returns a message for each reason why the gate fails.
    fn collect_failures(&self) -> Vec<String> {
        let mut messages = match self.gates.max_regressions {
            Some(max_regressions) => Vec::from_iter(self.check_max_regressions(max_regressions)),
            None if self.gates.rates_deferred => Vec::from_iter(self.check_deterministic_regressions()),
            None => self.check_significant_drops().into_iter().chain(self.check_deterministic_regressions()).collect(),
        };
        messages.extend(self.check_unpaired_failures().chain(self.check_new_scorers()));
        messages
    }

    /// Returns a message if the gate would have failed had the run's outages been failures.
    fn check_outages(&self) -> Option<String> {
        let outage_count = self.run.cells.iter().map(|cell| cell.outage_trial_count).sum();
        let worst_case = (outage_count > 0).then(|| self.run.with_outages_as_failures())?;
        let gate = BaselineGate::new("", self.baseline, &worst_case, self.gates).ok()?;
        (!gate.collect_failures().is_empty()).then(|| crate::rules::describe_outages(outage_count))
    }

    /// Returns a message for the cases that passed in the baseline and fail only on scorers that it does not have.
    fn check_new_scorers(&self) -> Option<String> {
        let pairing = &self.comparison.pairing;
        let new_scorers = Some(&pairing.unshared_scorers.only_b).filter(|scorers| !scorers.is_empty())?;
        let restricted = exclude_scorers(self.run, new_scorers);
        let is_new_failure = |pair: &&CasePair| {
            self.baseline.cases[pair.a].verdict != Verdict::Fail
                && restricted.get_trials(&restricted.cases[pair.b]).iter().all(|row| row.verdict != Verdict::Fail)
        };
        let cases = self.filter_failed_cases(pairing.paired.iter().filter(is_new_failure).map(|pair| pair.b));
        let message = self.describe_cases(cases.collect(), "failed on a scorer that the baseline does not have")?;
        Some(format!("{message}; `cargo mira score` applies the current scorers to the baseline"))
    }

    fn check_significant_drops(&self) -> Vec<String> {
        let Comparison { overall, cells, .. } = &self.comparison;
        let alpha = if self.gates.early_stop.is_some() { FINAL_DROP_ALPHA } else { ALPHA };
        let is_drop = |cell: &&Contrast| {
            let names = self.gates.early_stop.as_ref().zip(cell.eval.as_ref().zip(cell.target.as_ref()));
            match names.and_then(|(early_stop, (eval, target))| early_stop.find_cell(eval, target)) {
                Some(stopped) => stopped.decision == EarlyDecision::SignificantDrop,
                None => cell.difference.is_significant_drop(alpha),
            }
        };
        let mut drops: Vec<_> = cells.iter().filter(is_drop).collect();
        if drops.is_empty() && cells.len() > 1 && overall.difference.is_significant_drop(alpha) {
            drops.push(overall);
        }
        let message = |drop: &Contrast| {
            let location = if drop.eval.is_some() { format!("on {}", drop.format_name()) } else { drop.format_name() };
            let evidence = format_test_result(&drop.difference, "one-sided ", drop.difference.p_drop_adjusted);
            format!("a significant drop {location}: {evidence}")
        };
        drops.into_iter().map(message).collect()
    }

    fn check_deterministic_regressions(&self) -> Option<String> {
        let cases = self
            .filter_failed_cases(get_current_run_indexes(&self.comparison.pairing.regressed))
            .filter(|case| is_deterministic(self.run, *case));
        self.describe_cases(cases.collect(), "regressed on `sim` or a recording, which noise does not explain")
    }

    fn check_max_regressions(&self, max_regressions: usize) -> Option<String> {
        let cases: Vec<_> =
            self.filter_failed_cases(get_current_run_indexes(&self.comparison.pairing.regressed)).collect();
        let description = format!("regressed, and --max-regressions allows {max_regressions}");
        (cases.len() > max_regressions).then(|| self.describe_cases(cases, &description))?
    }

    /// Returns messages for the failed cases that have no comparable result in the baseline.
    fn check_unpaired_failures(&self) -> impl Iterator<Item = String> {
        let pairing = &self.comparison.pairing;
        let cell = |case| (&*self.get_first_trial(case).eval, &*self.get_first_trial(case).target);
        let mut surplus = HashMap::<_, isize>::new();
        get_current_run_indexes(&pairing.paired).for_each(|case| *surplus.entry(cell(case)).or_default() += 1);
        self.filter_failed_cases(get_current_run_indexes(&pairing.unscored))
            .for_each(|case| *surplus.entry(cell(case)).or_default() -= 1);
        // A few outages in the baseline of a noisy eval must not fail every later run.
        let unscored = self
            .filter_failed_cases(get_current_run_indexes(&pairing.unscored))
            .filter(|case| is_deterministic(self.run, *case) || surplus[&cell(*case)] <= 0);
        [
            self.describe_cases(
                self.filter_failed_cases(pairing.only_b.iter().copied()).collect(),
                "failed that the baseline does not have",
            ),
            self.describe_cases(
                self.filter_failed_cases(get_current_run_indexes(&pairing.changed)).collect(),
                "failed on a sample that has changed",
            ),
            self.describe_cases(unscored.collect(), "failed that the baseline did not score"),
        ]
        .into_iter()
        .flatten()
    }

    fn filter_failed_cases(&self, cases: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
        cases.filter(|case| self.run.cases[*case].verdict == Verdict::Fail)
    }

    fn describe_cases(&self, cases: Vec<usize>, description: &str) -> Option<String> {
        let keys = cases.iter().map(|case| self.get_first_trial(*case).case_key());
        (!cases.is_empty())
            .then(|| format!("{} {description}: {}", pluralize(cases.len(), "case"), format_name_list(keys)))
    }

    fn get_first_trial(&self, case: usize) -> &Row {
        &self.run.rows[self.run.cases[case].rows.start]
    }
}

fn get_current_run_indexes(pairs: &[CasePair]) -> impl Iterator<Item = usize> {
    pairs.iter().map(|pair| pair.b)
}
