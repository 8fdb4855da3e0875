//! Derives the verdicts of cases, and of one eval on one target, from the verdicts of trials.

use mira_protocol::listing::EvalInfo;
use mira_protocol::text::pluralize;
use mira_protocol::verdict::{Counts, Verdict};

use super::collector::Row;
use super::early_stop::{EarlyDecision, StoppedCell};
use super::exit::Exit;
use super::gate_check::{CaseVerdicts, GateCheck, GateResult, GateStatus, tolerates_failure};
use super::gates::Gates;

/// One eval on one target: a cell of the matrix.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Cell {
    /// The eval's name.
    pub eval: String,
    /// The target's label.
    pub target: String,
    /// The cell's cases, as indexes into [`Outcome::cases`](super::Outcome::cases).
    pub case_indexes: Vec<usize>,
    /// Number of trials with each verdict.
    pub trials: Counts,
    /// Number of cases with each verdict.
    pub cases: Counts,
    /// Minimum fraction of the scored cases that must pass.
    pub min_pass_rate: Option<f64>,
    /// Whether the pass-rate check is deferred; see [`Gates::rates_deferred`].
    pub rate_deferred: bool,
    /// Whether failed cases are evaluated by the baseline gate instead of failing the cell.
    pub has_baseline: bool,
    /// Number of trials that are N/A because of an outage.
    pub outage_trial_count: usize,
    /// The decision of `--early-stop`, if the cell ended before its last sample.
    pub stopped: Option<StoppedCell>,
    gate_checks: Vec<GateCheck>,
    observed_tolerated_failures: usize,
    min_passing_trials: Option<usize>,
    is_gated: bool,
    /// Whether a judge is known to be unable to run, for example because its API key is not set.
    lacks_judge: bool,
    observed_binding_failures: usize,
    /// The totals if every outage had been a failure.
    worst_case: CaseTotals,
    /// Number of N/A cases that only a judge could still have failed.
    awaiting_judge_count: usize,
    /// Number of `must-pass` cases that are N/A.
    must_pass_na: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct CaseTotals {
    cases: Counts,
    /// Number of failed cases that no gate tolerates.
    binding_failures: usize,
    /// Number of failed cases that a gate rule takes over.
    tolerated_failures: usize,
}

impl Cell {
    /// Creates an empty cell that is evaluated under `gates`.
    pub fn new(eval: &EvalInfo, target: &str, gates: &Gates) -> Self {
        Self {
            eval: eval.name.clone(),
            target: target.to_owned(),
            min_pass_rate: gates.resolve_min_pass_rate(eval),
            min_passing_trials: gates.resolve_min_passing_trials(eval),
            rate_deferred: gates.rates_deferred,
            is_gated: gates.has_gate_on(eval),
            stopped: gates.early_stop.as_ref().and_then(|early_stop| early_stop.find_cell(&eval.name, target)).cloned(),
            gate_checks: gates
                .collect_rules(eval, target)
                .into_iter()
                .map(|rule| GateCheck::new(rule, eval, target))
                .collect(),
            lacks_judge: eval.targets.iter().any(|info| info.label == target && info.unscored),
            ..Self::default()
        }
    }

    /// Adds the case at `index` in the run, and returns its verdict.
    pub fn add_case(&mut self, index: usize, trials: &[Row]) -> Verdict {
        let any = |flag: fn(&Row) -> bool| trials.iter().any(flag);
        let verdicts = CaseVerdicts::from_trials(trials, self.min_passing_trials);
        let (verdict, worst_verdict) = (verdicts.observed, verdicts.worst);
        let is_binding = any(|row| row.must_pass || row.binding_failure);

        self.gate_checks.iter_mut().for_each(|check| check.add_case(verdicts, trials));
        let is_tolerated = |verdict, outages_fail| {
            verdict == Verdict::Fail && !is_binding && tolerates_failure(&self.gate_checks, trials, outages_fail)
        };
        self.observed_tolerated_failures += usize::from(is_tolerated(verdict, false));
        self.worst_case.tolerated_failures += usize::from(is_tolerated(worst_verdict, true));
        self.case_indexes.push(index);
        self.cases.add(verdict);
        self.observed_binding_failures += usize::from(verdict == Verdict::Fail && is_binding);
        self.worst_case.cases.add(worst_verdict);
        self.worst_case.binding_failures += usize::from(worst_verdict == Verdict::Fail && is_binding);
        trials.iter().for_each(|row| self.trials.add(row.verdict));
        self.outage_trial_count += trials.iter().filter(|row| row.outage).count();
        self.awaiting_judge_count += usize::from(verdicts.best != verdict);
        self.must_pass_na += usize::from(verdict == Verdict::Na && any(|row| row.must_pass));
        verdict
    }

    /// Returns the reason why the cell fails, or `None` if it does not.
    pub fn get_failure_reason(&self) -> Option<String> {
        if let Some(stopped) = self.stopped.as_ref().filter(|stopped| stopped.decision == EarlyDecision::LowPassRate) {
            return Some(stopped.to_string());
        }
        let (binding_failures, tolerated_failures) = (self.observed_binding_failures, self.observed_tolerated_failures);
        let observed = CaseTotals { cases: self.cases, binding_failures, tolerated_failures };
        // A missing judge turns only would-be passes into N/A, so the rate of the scored cases is biased downward.
        let passed = self.cases.passed + self.awaiting_judge_count;
        let best_case = CaseTotals { cases: Counts { passed, ..self.cases }, ..observed };
        let failed_cases = self.check_totals(best_case).and_then(|_| self.check_totals(observed));
        self.describe_rules(GateStatus::Failed)
            .into_iter()
            .chain(failed_cases)
            .reduce(|one, next| format!("{one}; {next}"))
    }

    /// Returns whether a gate rule applies to the cell.
    pub fn has_rules(&self) -> bool {
        !self.gate_checks.is_empty()
    }

    pub(super) fn get_gate_checks(&self) -> &[GateCheck] {
        &self.gate_checks
    }

    /// Returns the result of each gate rule. A `change(…)` rule is skipped, since the baseline gate evaluates it.
    pub(super) fn evaluate_rules(&self) -> impl Iterator<Item = GateResult> {
        self.gate_checks.iter().map(|check| match &self.stopped {
            _ if self.rate_deferred => check.skip("the run has only some of the cases"),
            _ if check.rule.needs_baseline() && !self.has_baseline => check.skip("it needs --baseline"),
            Some(stopped) if check.rule.get_min_pass_rate().is_some() => {
                let status = match stopped.decision {
                    EarlyDecision::Passed => GateStatus::Passed,
                    EarlyDecision::LowPassRate if check.evaluate().status == GateStatus::Failed => GateStatus::Failed,
                    _ => GateStatus::Skipped,
                };
                check.build_result(status, stopped.pass_rate.map(|rate| rate.value), stopped.to_string())
            }
            // The samples of a slice run first, and all of them.
            Some(stopped) if check.rule.tags.is_empty() || stopped.decision == EarlyDecision::Undecided => {
                check.skip("the run stopped early")
            }
            _ if check.rule.needs_baseline() => check.skip("no case was scored"),
            _ => check.evaluate(),
        })
    }

    fn describe_rules(&self, status: GateStatus) -> Vec<String> {
        self.evaluate_rules().filter(|result| result.status == status).map(|result| result.to_string()).collect()
    }

    /// Returns the reason why the cell neither passes nor fails, or `None` if it does one of them.
    pub fn get_inconclusive_reason(&self) -> Option<String> {
        let (scored, na) = (self.cases.scored(), self.cases.na);
        if self.get_failure_reason().is_some() {
            None
        } else if let Some(stopped) =
            self.stopped.as_ref().filter(|stopped| stopped.decision == EarlyDecision::Undecided)
        {
            Some(stopped.to_string())
        } else if let reasons @ [_, ..] = &self.describe_rules(GateStatus::Inconclusive)[..] {
            Some(reasons.join("; "))
        } else if self.check_totals(self.worst_case).is_some() {
            let cause = match self.outage_trial_count {
                0 => format!("a judge did not run on {}", pluralize(self.awaiting_judge_count, "case")),
                count => describe_outages(count),
            };
            Some(format!("{scored} scored, {na} n/a: {cause}"))
        } else if self.is_gated && !self.rate_deferred && scored == 0 && na > 0 {
            Some(format!("0 scored, {na} n/a: its gate has no result to evaluate"))
        } else {
            (self.must_pass_na > 0 && !self.lacks_judge)
                .then(|| format!("{} tagged must-pass gave no result", pluralize(self.must_pass_na, "case")))
        }
    }

    /// Returns the exit status for this cell alone.
    pub fn exit_status(&self) -> Exit {
        match (self.get_failure_reason(), self.get_inconclusive_reason()) {
            (Some(_), _) => Exit::Failed,
            (None, Some(_)) => Exit::Inconclusive,
            (None, None) => Exit::Success,
        }
    }

    /// Returns the reason why a cell with these totals would fail.
    fn check_totals(&self, CaseTotals { cases, binding_failures, tolerated_failures }: CaseTotals) -> Option<String> {
        let Some(required_rate) = self.min_pass_rate.or(self.has_baseline.then_some(0.0)) else {
            let (failed_count, suffix) =
                (cases.failed - tolerated_failures, if self.has_rules() { " that no gate tolerates" } else { "" });
            return (failed_count > 0).then(|| format!("{} failed{suffix}", pluralize(failed_count, "case")));
        };
        let is_rate_decisive = !self.rate_deferred && self.stopped.is_none();
        // The epsilon covers rates such as 0.7, which have no exact floating-point representation.
        if let Some(rate) = cases.pass_rate().filter(|rate| is_rate_decisive && rate + 1e-12 < required_rate) {
            return Some(format!(
                "{} of {} cases passed ({:.1}%), and the gate needs {:.1}%",
                cases.passed,
                cases.scored(),
                rate * 100.0,
                required_rate * 100.0
            ));
        }
        (binding_failures > 0).then(|| {
            let cases = pluralize(binding_failures, "case");
            format!("{cases} failed that no gate tolerates (must-pass, a snapshot or a recording)")
        })
    }
}

/// Explains why `trial_count` outages make a run inconclusive.
pub(crate) fn describe_outages(trial_count: usize) -> String {
    format!("{} ended in an outage, which could hide a failure", pluralize(trial_count, "trial"))
}
